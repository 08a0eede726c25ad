//! Small plans and expressions that the stateful operators share.

use std::sync::Arc;

use tributary_functions::Registry;
use tributary_plan::{
    Column, Comparison, DataType, Error, Expr, JoinKind, Named, Op, Plan, Result, SetKind,
    Settings, Value, View,
};

use super::event_time::EventTime;

pub(super) fn bigint(value: i64) -> Expr {
    Expr::literal(Value::Integer(value), DataType::BigInt)
}

pub(super) fn call(name: &str, args: Vec<Expr>) -> Result<Expr> {
    Registry::builtin().bind_scalar(name, args, &Settings::default())
}

/// A bigint, with `default` in place of null.
pub(super) fn or_else(value: Expr, default: i64) -> Expr {
    Expr::new(Op::Coalesce, vec![value, bigint(default)], DataType::BigInt)
}

/// An event time, or the end of a window, in microseconds since 1970.
pub(super) fn micros(kind: EventTime, time: &Expr) -> Result<Expr> {
    match kind {
        EventTime::Window => call("unix_micros", vec![time.field(1)]),
        EventTime::Instant => call("unix_micros", vec![time.clone()]),
    }
}

pub(super) fn last_column(plan: &Plan) -> &Column {
    &plan.columns()[plan.columns().len() - 1]
}

/// Keeps the rows of state for which `closing time <comparison> time` holds.
pub(super) fn closing(states: &Plan, comparison: Comparison, time: i64) -> Plan {
    let closes = last_column(states).expr();
    states.filter(closes.compare(comparison, &bigint(time)))
}

pub(super) fn union(inputs: impl IntoIterator<Item = Plan>) -> Plan {
    match Vec::from_iter(inputs) {
        mut inputs if inputs.len() == 1 => inputs.remove(0),
        inputs => Plan::set_operation(SetKind::UnionAll, inputs),
    }
}

/// A plan whose columns are these values, under new ids.
pub(super) fn select(input: &Plan, values: impl IntoIterator<Item = Expr>) -> Plan {
    input.project(
        values
            .into_iter()
            .map(|it| Named::new("state", it))
            .collect(),
    )
}

/// Makes a view of a plan that a batch reads several times.
pub(super) fn shared(name: &str, plan: &Plan) -> Arc<View> {
    Arc::new(View {
        name: name.into(),
        plan: plan.fresh_copy(),
    })
}

/// Joins rows on pairs of columns, in which two nulls are equal.
pub(super) fn matching(
    left: (&Plan, &[Column]),
    kind: JoinKind,
    right: (&Plan, &[Column]),
) -> Plan {
    let equal = |(left, right): (&Column, &Column)| {
        left.expr()
            .compare(Comparison::NullSafeEqual, &right.expr())
    };
    let condition = Expr::all(left.1.iter().zip(right.1).map(equal));
    left.0.join(kind, right.0, condition)
}

/// An expression over `columns`, as one over the columns at the same positions in `rows`.
pub(super) fn over(expr: &Expr, columns: &[Column], rows: &Plan) -> Expr {
    let ids = columns.iter().map(|it| it.id);
    expr.substitute(&ids.zip(rows.columns().iter().map(Column::expr)).collect())
}

pub(super) fn unsupported(what: &str) -> Error {
    let message = format!("this cannot run as a stream: {what}");
    Error::new("UNSUPPORTED_FEATURE", message)
}

/// The same view over another plan, or that very view if the plan is its own.
pub(super) fn view_like(old: &Arc<View>, plan: Plan) -> Arc<View> {
    match plan.is(&old.plan) {
        true => old.clone(),
        false => Arc::new(View {
            name: old.name.clone(),
            plan,
        }),
    }
}

pub(super) fn map_subqueries(plan: &Plan, map: &mut dyn FnMut(&Plan) -> Plan) -> Plan {
    plan.map_exprs(|expr| {
        expr.transform(&mut |part| match part.op() {
            Op::Subquery(_, inner) => Some(part.with_subquery(map(inner))),
            _ => None,
        })
    })
}
