//! `UNION`, `INTERSECT` and `EXCEPT`.

use tributary_plan::{DataType, Error, Named, Origin, Plan, Result, SetKind};

use super::{Relation, Resolver};
use crate::ast::relation::{Attribute, check_comparable};
use crate::ast::{Body, SetOperator, SetStep};

impl Resolver<'_> {
    /// A run of unions of one kind becomes one node, however long it is.
    pub(super) fn set_operations(&mut self, first: &Body, steps: &[SetStep]) -> Result<Relation> {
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
        let mut plan = Plan::set_operation(kind, plans.collect::<Result<_>>()?).at(origin);
        if operator != SetOperator::Plain(SetKind::UnionAll) {
            check_comparable(plan.columns()).map_err(|error| error.at(origin))?;
        }
        if operator == SetOperator::UnionDistinct {
            plan = plan.distinct().at(origin);
        }
        let attributes = plan.columns().iter().zip(inputs[0].visible());
        let attributes = attributes.map(|(column, first)| Attribute {
            column: column.clone(),
            ..first.clone()
        });
        let attributes = attributes.collect();
        Relation { plan, attributes }.within_limits()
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

fn is_union(operator: SetOperator) -> bool {
    matches!(
        operator,
        SetOperator::UnionDistinct | SetOperator::Plain(SetKind::UnionAll)
    )
}
