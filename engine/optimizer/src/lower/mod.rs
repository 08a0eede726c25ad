//! Lowering: rewrites the constructs that the executor does not implement into those that it does.

mod correlation;
mod distinct;
mod domain;
mod file_names;
mod lateral;
mod pull_up;
mod set_operations;
mod subqueries;

use tributary_plan::{AggregateCall, Column, Comparison, DataType, Expr, Op, Result, Value};

pub(crate) use distinct::distinct_aggregates;
pub(crate) use file_names::file_names;
pub(crate) use set_operations::set_operations;
pub(crate) use subqueries::subqueries;

/// The conjuncts that say that each column of `left` equals the one at its position in `right`, or
/// that both are null.
fn same_values(left: &[Column], right: &[Column]) -> Vec<Expr> {
    let same = |(left, right): (&Column, &Column)| {
        left.expr()
            .compare(Comparison::NullSafeEqual, &right.expr())
    };
    left.iter().zip(right).map(same).collect()
}

fn int(value: usize) -> Expr {
    Expr::literal(
        Value::Integer(value.min(i32::MAX as usize) as i64),
        DataType::Int,
    )
}

/// `column`, with each null replaced by what the aggregate returns for no rows, such as a count's
/// 0.
fn or_empty_result(column: &Column, call: &AggregateCall) -> Result<Expr> {
    let data_type = &column.data_type;
    Ok(match call.function.empty_result()? {
        Value::Null => column.expr(),
        empty => {
            let args = vec![column.expr(), Expr::literal(empty, data_type.clone())];
            Expr::new(Op::Coalesce, args, data_type.clone())
        }
    })
}
