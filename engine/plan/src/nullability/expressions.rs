//! The nullability of an expression, from that of the columns that it reads.

use std::rc::Rc;

use super::tree::Nullability;
use crate::{
    AggregateCall, Cast, CastMode, ColumnId, Comparison, DataType, Expr, HashMap, NullRule, Op,
    Plan, ScalarFunction, SubqueryKind, WindowCall,
};

/// The nullability of the columns of each plan that has been visited.
pub(super) type Visited<'a> = HashMap<&'a Plan, Rc<[Nullability]>>;

/// What the expressions of one node can read.
pub(super) struct Scope<'a> {
    /// The columns of the node's inputs. One from an outer query is not here, and is nullable.
    columns: HashMap<ColumnId, &'a Nullability>,
    visited: &'a Visited<'a>,
}

impl<'a> Scope<'a> {
    /// The node's inputs and subqueries must have been visited.
    pub fn new(plan: &'a Plan, visited: &'a Visited<'a>) -> Self {
        let columns = plan.inputs().into_iter().flat_map(|input| {
            let ids = input.columns().iter().map(|column| column.id);
            ids.zip(visited[input].iter())
        });
        Self {
            columns: columns.collect(),
            visited,
        }
    }

    pub fn expr(&self, root: &Expr) -> Nullability {
        let (mut pending, mut parents_first) = (vec![root], Vec::new());
        while let Some(expr) = pending.pop() {
            parents_first.push(expr);
            pending.extend(expr.args());
        }
        // In reverse, each expression comes right after its arguments, and those come in order.
        let mut results = Vec::new();
        for expr in parents_first.into_iter().rev() {
            let args = results.split_off(results.len() - expr.args().len());
            results.push(self.operation(expr, &args));
        }
        results.pop().unwrap_or(Nullability::NULLABLE)
    }

    fn operation(&self, expr: &Expr, args: &[Nullability]) -> Nullability {
        let any_is_nullable = |all: &[Nullability]| all.iter().any(|it| it.nullable);
        match expr.op() {
            Op::Column(column) => match self.columns.get(&column.id) {
                Some(&known) => known.clone(),
                None => Nullability::NULLABLE,
            },
            Op::Literal(value) => Nullability::of_value(value),
            Op::Cast(how) => cast(&args[0], expr.args()[0].data_type(), expr.data_type(), how),
            Op::IsNull
            | Op::Compare(Comparison::NullSafeEqual)
            | Op::Subquery(SubqueryKind::Exists, _) => Nullability::NOT_NULL,
            Op::Compare(_) | Op::In | Op::And | Op::Or | Op::Not => {
                Nullability::new(any_is_nullable(args))
            }
            Op::Case => {
                let results = args.iter().skip(1).step_by(2).chain(args.last());
                Nullability::any_of(results.cloned())
            }
            Op::Coalesce => Nullability::any_of(args.iter().cloned())
                .with_nullable(args.iter().all(|arg| arg.nullable)),
            Op::Field(position) => args[0].field(*position),
            Op::Call(function) => call(function, args),
            Op::Subquery(SubqueryKind::Scalar, plan) => {
                Nullability::any_of(self.visited[plan].iter().cloned()).with_nullable(true)
            }
            Op::Subquery(SubqueryKind::In, plan) => {
                Nullability::new(any_is_nullable(args) || any_is_nullable(&self.visited[plan]))
            }
        }
    }

    pub fn aggregate(&self, call: &AggregateCall) -> Nullability {
        // An aggregate that has a result even for no rows, as `count` does, always has one.
        let nullable = (call.function.empty_result().ok()).is_none_or(|result| result.is_null());
        let result = match (&*call.function.name, call.args.first()) {
            ("collect_list" | "collect_set" | "array_agg", Some(value)) => {
                // Only `RESPECT NULLS` adds an argument.
                let keeps_nulls = call.args.len() > 1;
                let item = self.expr(value);
                Nullability::nested([item.clone().with_nullable(item.nullable && keeps_nulls)])
            }
            ("min" | "max" | "min_by" | "max_by" | "any_value", Some(value))
            | ("first" | "first_value" | "last" | "last_value", Some(value)) => self.expr(value),
            _ => Nullability::NULLABLE,
        };
        result.with_nullable(nullable)
    }

    pub fn window_call(&self, call: &WindowCall) -> Nullability {
        match call {
            WindowCall::RowNumber
            | WindowCall::Rank
            | WindowCall::DenseRank
            | WindowCall::PercentRank
            | WindowCall::CumeDist
            | WindowCall::Ntile(_) => Nullability::NOT_NULL,
            WindowCall::Offset { value, default, .. } => {
                self.expr(value).union(&self.expr(default))
            }
            WindowCall::Nth { value, .. } => self.expr(value).with_nullable(true),
            WindowCall::Aggregate { call, .. } => self.aggregate(call),
        }
    }
}

fn call(function: &ScalarFunction, args: &[Nullability]) -> Nullability {
    let nullable = match function.null_rule {
        NullRule::Always => true,
        NullRule::Never => false,
        NullRule::IfAny => args.iter().any(|arg| arg.nullable),
        NullRule::IfAll => args.iter().all(|arg| arg.nullable),
        NullRule::IfAnyOf(positions) => (args.iter().zip(0..u8::BITS))
            .any(|(arg, position)| arg.nullable && (positions >> position) & 1 == 1),
    };
    let every_other_from = |first| args.iter().skip(first).step_by(2).cloned();
    let result = match (&*function.name, args) {
        ("named_struct", _) => Nullability::nested(every_other_from(1)),
        ("array", _) => Nullability::nested([Nullability::any_of(args.iter().cloned())]),
        ("map", _) => {
            // A null key is an error.
            let key = Nullability::any_of(every_other_from(0)).with_nullable(false);
            let value = Nullability::any_of(every_other_from(1));
            Nullability::nested([Nullability::nested([key, value])])
        }
        ("sequence" | "split", _) => Nullability::nested([Nullability::NOT_NULL]),
        (
            "array_distinct" | "array_except" | "array_remove" | "array_sort" | "filter"
            | "map_entries" | "map_filter" | "reverse" | "shuffle" | "slice" | "sort_array",
            [list, ..],
        ) => list.clone(),
        ("array_union" | "concat" | "map_concat", _) => Nullability::any_of(args.iter().cloned()),
        ("map_values", [map]) => Nullability::nested([map.child(0).child(1)]),
        _ => Nullability::NULLABLE,
    };
    result.with_nullable(nullable)
}

fn cast(value: &Nullability, from: &DataType, to: &DataType, how: &Cast) -> Nullability {
    if !from.is_nested() || !to.is_nested() {
        let is_null_literal = *from == DataType::Void;
        return Nullability::new(
            value.nullable || is_null_literal || cast_is_nullable(from, to, how),
        );
    }
    // A cast that the user wrote has the type that was written, in which all is nullable.
    if !how.is_implicit {
        return Nullability::new(value.nullable || how.mode == CastMode::Try);
    }
    let child = |position, from, to| cast(&value.child(position), from, to, how);
    let result = match (from, to) {
        (DataType::Array(from), DataType::Array(to)) => Nullability::nested([child(0, from, to)]),
        (DataType::Struct(from), DataType::Struct(to)) => {
            let pairs = from.iter().zip(to.iter()).enumerate();
            Nullability::nested(pairs.map(|(at, (a, b))| child(at, &a.data_type, &b.data_type)))
        }
        _ => Nullability::NULLABLE,
    };
    result.with_nullable(value.nullable)
}

/// Whether a cast between two types that are not nested is nullable even if its argument is not.
/// Spark calls it so in ANSI mode too, where a value that does not fit is an error.
fn cast_is_nullable(from: &DataType, to: &DataType, how: &Cast) -> bool {
    use DataType as T;
    match (from, to) {
        _ if from == to => false,
        (T::Variant, _) => true,
        (_, T::String | T::Collated(_)) => false,
        (T::Collated(_), _) => cast_is_nullable(&T::String, to, how),
        (_, T::Decimal { precision, scale }) => {
            let whole = precision - scale;
            !decimal_digits(from).is_some_and(|(own_whole, own_scale)| {
                // Rounding to fewer places can carry into one more digit before the point.
                whole >= own_whole + u8::from(*scale < own_scale)
            })
        }
        _ if how.mode == CastMode::Try => !widens(from, to),
        (T::String, _) => *to != T::Binary,
        (T::Timestamp, T::TinyInt | T::SmallInt | T::Int) => true,
        (T::Timestamp, T::Date) => false,
        // Without ANSI, we give null for a date that is beyond the range of a timestamp.
        (T::Date, T::Timestamp) => how.mode == CastMode::Legacy,
        (T::Float | T::Double, T::Timestamp) | (T::Date, _) | (_, T::Date) => true,
        _ => (from.is_floating() || from.is_decimal()) && to.is_integer(),
    }
}

/// The most digits that a value of an exact type has before the decimal point, and after it.
fn decimal_digits(data_type: &DataType) -> Option<(u8, u8)> {
    Some(match data_type {
        DataType::Boolean => (1, 0),
        DataType::TinyInt => (3, 0),
        DataType::SmallInt => (5, 0),
        DataType::Int => (10, 0),
        DataType::BigInt => (20, 0),
        DataType::Decimal { precision, scale } => (precision - scale, *scale),
        _ => return None,
    })
}

/// Whether both types are numbers, and `to` has the larger range.
fn widens(from: &DataType, to: &DataType) -> bool {
    use DataType::{BigInt, Double, Float, Int, SmallInt, TinyInt};
    let by_range = [TinyInt, SmallInt, Int, BigInt, Float, Double];
    let rank = |data_type| by_range.iter().position(|it| it == data_type);
    rank(from).zip(rank(to)).is_some_and(|(from, to)| from < to)
}
