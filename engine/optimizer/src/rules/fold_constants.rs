//! Computes once what is the same for every row.

use tributary_functions::evaluate_constant;
use tributary_plan::{Expr, Op, Settings};

/// What fails is left as it is: its error must wait for a row that needs the value.
pub(crate) fn fold_constants(expr: &Expr, settings: &Settings) -> Option<Expr> {
    let is_foldable = !matches!(expr.op(), Op::Column(_) | Op::Literal(_) | Op::Subquery(..))
        && expr.is_deterministic()
        && expr.args().iter().all(|arg| arg.as_literal().is_some());
    let value = is_foldable
        .then(|| evaluate_constant(expr, settings))?
        .ok()?;
    Some(expr.folded_to(value))
}
