//! Expressions, on one row. A part that a row does not reach is not evaluated.

use tributary::plan::*;
use tributary_functions::evaluate_constant;

use super::{Naive, Row};

fn truth(value: &Value) -> Option<bool> {
    match value {
        Value::Boolean(boolean) => Some(*boolean),
        _ => None,
    }
}

fn compare(left: &Value, comparison: Comparison, right: &Value) -> Value {
    if comparison != Comparison::NullSafeEqual && (left.is_null() || right.is_null()) {
        return Value::Null;
    }
    Value::Boolean(comparison.holds(left.compare(right)))
}

/// AND or OR: `deciding` as soon as a term is, else null if a term is.
fn connect(deciding: bool, terms: impl Iterator<Item = Result<Value>>) -> Result<Value> {
    let mut result = Value::Boolean(!deciding);
    for term in terms {
        match truth(&term?) {
            Some(term) if term == deciding => return Ok(Value::Boolean(deciding)),
            Some(_) => {}
            None => result = Value::Null,
        }
    }
    Ok(result)
}

impl Naive<'_> {
    pub(super) fn holds(&self, predicate: &Expr, row: &Row) -> Result<bool> {
        Ok(truth(&self.value(predicate, row)?) == Some(true))
    }

    pub(super) fn all<'e>(
        &self,
        exprs: impl IntoIterator<Item = &'e Expr>,
        row: &Row,
    ) -> Result<Vec<Value>> {
        exprs
            .into_iter()
            .map(|expr| self.value(expr, row))
            .collect()
    }

    pub(super) fn value(&self, expr: &Expr, row: &Row) -> Result<Value> {
        let args = expr.args();
        let of = |expr: &Expr| self.value(expr, row);
        let is_among = |value: &Value, items: &[Value]| {
            connect(
                true,
                items
                    .iter()
                    .map(|item| Ok(compare(value, Comparison::Equal, item))),
            )
        };
        Ok(match expr.op() {
            Op::Column(column) => row[&column.id].clone(),
            Op::Literal(value) => value.clone(),
            Op::Compare(comparison) => compare(&of(&args[0])?, *comparison, &of(&args[1])?),
            Op::In => is_among(&of(&args[0])?, &self.all(&args[1..], row)?)?,
            Op::And => connect(false, args.iter().map(of))?,
            Op::Or => connect(true, args.iter().map(of))?,
            Op::Not => truth(&of(&args[0])?).map_or(Value::Null, |truth| Value::Boolean(!truth)),
            Op::IsNull => Value::Boolean(of(&args[0])?.is_null()),
            Op::Case => {
                let mut branches = args.chunks_exact(2);
                while let Some([when, then]) = branches.next() {
                    if self.holds(when, row)? {
                        return of(then);
                    }
                }
                of(&branches.remainder()[0])?
            }
            Op::Coalesce => {
                let first = args
                    .iter()
                    .map(of)
                    .find(|value| !matches!(value, Ok(Value::Null)));
                first.unwrap_or(Ok(Value::Null))?
            }
            Op::Cast(_) | Op::Field(_) | Op::Call(_) => {
                let literal = |arg: &Expr| Ok(Expr::literal(of(arg)?, arg.data_type().clone()));
                let literals = args.iter().map(literal).collect::<Result<_>>()?;
                evaluate_constant(&expr.with_args(literals), self.settings)?
            }
            Op::Subquery(kind, plan) => {
                let rows = self.values(plan, row)?;
                match kind {
                    SubqueryKind::Exists => Value::Boolean(!rows.is_empty()),
                    SubqueryKind::In => is_among(&of(&args[0])?, &rows.concat())?,
                    SubqueryKind::Scalar if rows.len() > 1 => {
                        return Err(Error::plain("several rows"));
                    }
                    SubqueryKind::Scalar => rows.concat().pop().unwrap_or(Value::Null),
                }
            }
        })
    }
}
