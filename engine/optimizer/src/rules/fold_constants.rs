//! Constant folding: evaluates once, while planning, what is the same for every row.

use tributary_functions::evaluate_constant;
use tributary_plan::{Expr, Op, Settings};

/// An expression that fails is not folded, since its error must be raised only if some row needs
/// the value.
pub(crate) fn fold_constants(expr: &Expr, settings: &Settings) -> Option<Expr> {
    let is_foldable = !matches!(expr.op(), Op::Column(_) | Op::Literal(_) | Op::Subquery(..))
        && expr.is_deterministic()
        && !expr.has_external_call()
        && expr.args().iter().all(|arg| arg.as_literal().is_some());
    let value = is_foldable
        .then(|| evaluate_constant(expr, settings))?
        .ok()?;
    Some(expr.folded_to(value))
}
