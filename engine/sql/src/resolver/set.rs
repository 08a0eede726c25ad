//! `UNION`, `INTERSECT` and `EXCEPT`.

use tributary_plan::{DataType, Error, Named, Origin, Plan, Result, SetKind};

use super::collated::{check_comparable, has_collation};
use super::{Relation, Resolver};
use crate::ast::relation::Attribute;
use crate::ast::{Body, SetOperator, SetStep};

impl Resolver<'_> {
    /// A run of unions of one kind becomes one node, however long it is.
    pub(super) fn set_operations(&mut self, first: &Body, steps: &[SetStep]) -> Result<Relation> {
        if self
            .settings
            .is_set_to("spark.sql.legacy.setopsPrecedence.enabled", "true")
            && let Some(steps) = from_left_to_right(steps)
        {
            return self.set_operations(first, &steps);
        }
        let mut relation = self.body(first)?;
        let continues = |a: &SetStep, b: &SetStep| a.operator == b.operator && is_union(a.operator);
        for run in steps.chunk_by(continues) {
            let mut inputs = vec![relation];
            for step in run {
                inputs.push(self.body(&step.right)?);
            }
            relation = self.set_operation(run[0].operator, &inputs, &run[0].origin)?;
        }
        Ok(relation)
    }

    /// Makes one set operation. Its inputs must share no column id, and only a union takes more
    /// than two.
    pub fn set_operation(
        &self,
        operator: SetOperator,
        inputs: &[Relation],
        origin: &Origin,
    ) -> Result<Relation> {
        let (kind, name) = match operator {
            SetOperator::UnionDistinct | SetOperator::Plain(SetKind::UnionAll) => {
                (SetKind::UnionAll, "UNION")
            }
            SetOperator::Plain(kind @ (SetKind::Except | SetKind::ExceptAll)) => (kind, "EXCEPT"),
            SetOperator::Plain(kind) => (kind, "INTERSECT"),
        };
        let plans: Vec<_> = inputs.iter().map(Relation::plan).collect();
        let types = self.common_column_types(&plans, name);
        let types = types.map_err(|error| error.at(origin))?;
        let plans = plans.iter().map(|plan| self.cast_columns(plan, &types));
        let plans = plans.collect::<Result<Vec<_>>>()?;
        if operator != SetOperator::Plain(SetKind::UnionAll) {
            check_comparable(plans[0].columns()).map_err(|error| error.at(origin))?;
        }
        let mut plan = match &plans[..] {
            [left, right] if kind != SetKind::UnionAll && has_collation(left.columns()) => {
                self.set_operation_by_keys(kind, left, right)?.at(origin)
            }
            _ => Plan::set_operation(kind, plans).at(origin),
        };
        if operator == SetOperator::UnionDistinct {
            plan = self.distinct_rows(&plan)?.at(origin);
        }
        let attributes = plan.columns().iter().zip(inputs[0].visible());
        let attributes = attributes.map(|(column, first)| Attribute {
            column: column.clone(),
            ..first.clone()
        });
        let attributes = attributes.collect();
        let relation = Relation { plan, attributes };
        relation.with_repeats(&inputs[0].repeats()).within_limits()
    }

    pub(super) fn common_column_types(&self, plans: &[Plan], name: &str) -> Result<Vec<DataType>> {
        let first = plans[0].columns();
        let mut types: Vec<_> = first
            .iter()
            .map(|column| column.data_type.clone())
            .collect();
        for (plan, number) in plans.iter().zip(1..).skip(1) {
            let (wanted, found) = (first.len(), plan.columns().len());
            if found != wanted {
                let message = format!(
                    "input 1 of {name} has {wanted} columns, but input {number} has {found}"
                );
                return Err(Error::new("NUM_COLUMNS_MISMATCH", message));
            }
            for ((so_far, column), named) in types.iter_mut().zip(plan.columns()).zip(first) {
                *so_far = self
                    .common_type([&*so_far, &column.data_type])
                    .ok_or_else(|| {
                        let (before, now) = (so_far.sql(), column.data_type.sql());
                        let message = format!(
                            "column `{}` of {name} is {before}, but in input {number} it is {now}",
                            named.name
                        );
                        Error::new("INCOMPATIBLE_COLUMN_TYPE", message)
                    })?;
            }
        }
        Ok(types)
    }

    pub(super) fn cast_columns(&self, plan: &Plan, types: &[DataType]) -> Result<Plan> {
        let columns = plan.columns().iter().zip(types);
        let outputs = columns.map(|(column, to)| match column.data_type == *to {
            true => Ok(Named::kept(column)),
            false => {
                let value = self.cast(column.expr(), to)?.at(plan.origin());
                Ok(Named::new(column.name.clone(), value))
            }
        });
        let outputs = outputs.collect::<Result<Vec<_>>>()?;
        Ok(match outputs.iter().all(Named::is_kept) {
            true => plan.clone(),
            false => plan.project(outputs).at(plan.origin()),
        })
    }
}

/// The operations as Spark 2 ordered them, where `INTERSECT` does not come before the others. `None`
/// if they are in that order already.
fn from_left_to_right(steps: &[SetStep]) -> Option<Vec<SetStep>> {
    let mut flat = Vec::new();
    for step in steps {
        match &step.right {
            Body::Set(right, later) => {
                let right = Body::clone(right);
                flat.push(SetStep {
                    right,
                    ..step.clone()
                });
                flat.extend_from_slice(later);
            }
            _ => flat.push(step.clone()),
        }
    }
    (flat.len() > steps.len()).then_some(flat)
}

fn is_union(operator: SetOperator) -> bool {
    matches!(
        operator,
        SetOperator::UnionDistinct | SetOperator::Plain(SetKind::UnionAll)
    )
}
