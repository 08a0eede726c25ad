//! Subqueries in expressions. Their plans may read outer columns; the optimizer makes them joins.

use tributary_functions::{coerce, evaluate_constant};
use tributary_plan::{
    Column, Comparison, DataType, Error, Expr, JoinKind, Named, Node, Op, Plan, Result, Settings,
    SubqueryKind,
};

use super::Resolver;
use super::binder::{Binder, Clause, OuterAggregates};
use crate::ast::{Expression, Query};

impl Binder<'_, '_> {
    pub fn exists(&mut self, query: &Query) -> Result<Expr> {
        let exists = Op::Subquery(SubqueryKind::Exists, self.subquery(query)?);
        Ok(Expr::new(exists, Vec::new(), DataType::Boolean))
    }

    pub fn scalar_subquery(&mut self, query: &Query) -> Result<Expr> {
        let plan = self.subquery(query)?;
        let [column] = plan.columns() else {
            let width = plan.columns().len();
            return Err(Error::new(
                "INVALID_SUBQUERY_EXPRESSION.SCALAR_SUBQUERY_RETURN_MORE_THAN_ONE_OUTPUT_COLUMN",
                format!("a subquery used as a value must have one column, not {width}"),
            ));
        };
        let data_type = column.data_type.clone();
        let op = Op::Subquery(SubqueryKind::Scalar, plan);
        Ok(Expr::new(op, Vec::new(), data_type))
    }

    fn subquery(&mut self, query: &Query) -> Result<Plan> {
        let resolve = |resolver: &mut Resolver| resolver.query(query);
        let is_having = matches!(self.clause, Clause::Having { .. }) && !self.in_aggregate;
        let lent = is_having.then(|| OuterAggregates {
            input: self.input.iter().map(|it| it.column.id).collect(),
            calls: std::mem::take(&mut self.aggregates),
        });
        let earlier = std::mem::replace(&mut self.resolver.outer_aggregates, lent);
        let relation = self.resolver.inside(self.input.clone(), resolve);
        if let Some(returned) = std::mem::replace(&mut self.resolver.outer_aggregates, earlier) {
            self.aggregates = returned.calls;
        }
        Ok(relation?.plan())
    }

    pub fn in_query(&mut self, value: &Expression, query: &Query) -> Result<Expr> {
        let plan = self.subquery(query)?;
        let width = plan.columns().len();
        let values = match value.as_call() {
            Some(row) if row.name == "struct" => self.bind_all(&row.args)?,
            _ => vec![self.bind(value)?],
        };
        if values.len() != width {
            let given = values.len();
            let message = format!("IN has {given} values on its left, and {width} on its right");
            let class = "DATATYPE_MISMATCH.IN_SUBQUERY_LENGTH_MISMATCH";
            return Err(Error::new(class, message));
        }
        let (mut args, mut outputs) = (Vec::new(), Vec::new());
        for (value, column) in values.into_iter().zip(plan.columns()) {
            let mut sides = [value, column.expr()];
            coerce::align_collations(&mut sides, self.settings())?;
            let [left, right] = sides.each_ref().map(Expr::data_type);
            let common = self.resolver.common_type([left, right]);
            let is_orderable = |it: &DataType| it.with_strings(&DataType::String).is_orderable();
            let common = common.filter(is_orderable).ok_or_else(|| {
                let message = format!("IN cannot compare {} with {}", left.sql(), right.sql());
                Error::new("DATATYPE_MISMATCH.IN_SUBQUERY_DATA_TYPE_MISMATCH", message)
            })?;
            let [value, found] =
                sides.map(|it| coerce::comparison_key(self.resolver.cast(it, &common)?));
            args.push(value?);
            outputs.push(match found? {
                same if same.as_column().is_some() => Named::kept(column),
                found => Named::new(column.name.clone(), found.at(plan.origin())),
            });
        }
        let plan = match outputs.iter().all(Named::is_kept) {
            true => plan,
            false => plan.project(outputs).at(plan.origin()),
        };
        let op = Op::Subquery(SubqueryKind::In, plan);
        Ok(Expr::new(op, args, DataType::Boolean))
    }

    /// Whether this is `NULL IN (subquery)`.
    pub fn seeks_null(&self, found: &Expr) -> bool {
        matches!(found.args(), [value] if self.is_always_null(value))
    }

    fn is_always_null(&self, value: &Expr) -> bool {
        if value.is_constant() {
            return evaluate_constant(value, self.settings()).is_ok_and(|value| value.is_null());
        }
        let propagates_nulls = match value.op() {
            Op::Call(function) => function.propagates_nulls,
            op => matches!(op, Op::Cast(_)),
        };
        propagates_nulls && value.args().iter().any(|arg| self.is_always_null(arg))
    }
}

pub(super) fn is_uncorrelated(found: &Expr) -> bool {
    matches!(found.op(), Op::Subquery(_, plan) if plan.outer_columns().is_empty())
}

/// Whether Spark would compute this `IN (subquery)` of a join's condition first, and test each row
/// against its values. It then keeps to the standard. By default it makes a join of it.
pub(super) fn is_tested_by_row(found: &Expr, settings: &Settings) -> bool {
    let setting = "spark.sql.optimizer.optimizeUncorrelatedInSubqueriesInJoinCondition.enabled";
    settings.is_set_to(setting, "false") && is_uncorrelated(found)
}

/// The condition of a join, with Spark's meaning for each `IN (subquery)` in it.
///
/// A term that reads one side alone becomes a filter of that side where the kind of join allows,
/// and follows the standard as a `WHERE` does. In any other term, Spark asks only whether the value
/// is found, so `NOT IN` is true where the standard says that it is unknown.
pub(super) fn with_sparks_in(
    condition: Expr,
    kind: &JoinKind,
    sides: &[Plan; 2],
    settings: &Settings,
) -> Expr {
    if !condition.has_subquery() {
        return condition;
    }
    let [left, right] = sides.each_ref().map(Plan::column_ids);
    let becomes_filter = |term: &Expr| {
        let (is_of_left, is_of_right) = (!term.reads_any(&right), !term.reads_any(&left));
        match kind {
            JoinKind::Inner | JoinKind::Semi => is_of_left || is_of_right,
            JoinKind::Left | JoinKind::Anti => is_of_right,
            JoinKind::Right => is_of_left,
            _ => false,
        }
    };
    let mut found_or_false = |expr: &Expr| {
        let is_in = matches!(expr.op(), Op::Subquery(SubqueryKind::In, _));
        if is_in && is_tested_by_row(expr, settings) {
            let ([value], true) = (expr.args(), settings.null_in_empty_list_is_null()) else {
                return None;
            };
            return Some((value.is_null()).choose(Expr::null(DataType::Boolean), expr.clone()));
        }
        (is_in && !reads_only_constants(expr, sides)).then(|| {
            let is_found = expr.compare(Comparison::NullSafeEqual, &Expr::boolean(true));
            is_found.at(expr.origin())
        })
    };
    let terms = condition
        .conjuncts()
        .iter()
        .map(|term| match becomes_filter(term) {
            true => term.clone(),
            false => term.transform(&mut found_or_false),
        });
    Expr::all(terms).at(condition.origin())
}

/// Whether each column that `expr` reads is one that a select list under `inputs` sets to a
/// constant. Spark's optimizer puts the constant in such a column's place.
pub(super) fn reads_only_constants(expr: &Expr, inputs: &[Plan]) -> bool {
    let mut all = true;
    expr.for_each_column(&mut |column| {
        all &= inputs.iter().any(|input| is_constant_column(input, column));
    });
    all
}

fn is_constant_column(plan: &Plan, column: &Column) -> bool {
    match plan.node() {
        Node::Project(project) => {
            let output = project.outputs.iter().find(|it| it.column == *column);
            output.is_some_and(|it| match it.value.as_column() {
                Some(source) => is_constant_column(&project.input, source),
                None => it.value.is_constant(),
            })
        }
        Node::Reference(reference) => {
            let (view, mut columns) = (&reference.view.plan, reference.columns.iter());
            let output = columns.find(|it| it.column == *column);
            output.is_some_and(|it| is_constant_column(view, &view.columns()[it.value]))
        }
        Node::Filter(_) | Node::Sort(_) | Node::Limit(_) => {
            is_constant_column(plan.inputs()[0], column)
        }
        _ => false,
    }
}
