//! Derives from a filter's expression the predicate that a source can apply by itself.

use crate::{Comparison, DataType, Expr, Layout, Op, Predicate, Value};

impl Predicate {
    /// Returns a predicate that holds whenever `condition` is true, if one can be expressed in this
    /// form.
    pub fn implied_by(condition: &Expr, positions: &Layout) -> Option<Self> {
        Self::implied(condition, true, positions)
    }

    /// Returns a predicate that holds whenever `expr` has the value `truth`.
    fn implied(expr: &Expr, truth: bool, positions: &Layout) -> Option<Self> {
        let position = |expr: &Expr| {
            positions
                .get(&without_widening_cast(expr).as_column()?.id)
                .copied()
        };
        let each = |expr: &Expr| Self::implied(expr, truth, positions);
        match (expr.op(), expr.args(), truth) {
            (Op::Not, [inner], _) => Self::implied(inner, !truth, positions),
            (Op::And, terms, true) | (Op::Or, terms, false) => {
                Self::all(terms.iter().filter_map(each).collect())
            }
            (Op::Or, terms, true) | (Op::And, terms, false) => {
                terms.iter().map(each).collect::<Option<_>>().map(Self::Or)
            }
            (Op::IsNull, [value], true) => position(value).map(Self::IsNull),
            (Op::IsNull, [value], false) => position(value).map(Self::IsNotNull),
            (Op::Column(_), ..) => {
                let value = Value::Boolean(truth);
                Some(Self::Compare(position(expr)?, Comparison::Equal, value))
            }
            (Op::Compare(comparison), [left, right], _) => match right.as_literal() {
                Some(value) => Self::compared(position(left)?, *comparison, value, truth),
                None => {
                    let (column, value) = (position(right)?, left.as_literal()?);
                    Self::compared(column, comparison.flipped(), value, truth)
                }
            },
            (Op::In, [value, items @ ..], _) => {
                let column = position(value)?;
                let values = items.iter().map(|item| item.as_literal().cloned());
                let mut values: Vec<Value> = values.collect::<Option<_>>()?;
                values.retain(|value| !value.is_null());
                let differs = |value| Self::Compare(column, Comparison::NotEqual, value);
                match truth {
                    true => (!values.is_empty()).then_some(Self::In(column, values)),
                    false => Self::all(values.into_iter().map(differs).collect()),
                }
            }
            (Op::Call(function), [value, pattern], true) => {
                let pattern = pattern.as_literal()?.as_str()?;
                let prefix = match &*function.name {
                    "startswith" => pattern,
                    "like" => pattern.split(['%', '_', '\\']).next()?,
                    _ => return None,
                };
                Some(Self::StartsWith(position(value)?, prefix.to_owned()))
            }
            _ => None,
        }
    }

    fn compared(column: usize, comparison: Comparison, value: &Value, truth: bool) -> Option<Self> {
        let compare = |comparison| Self::Compare(column, comparison, value.clone());
        if comparison != Comparison::NullSafeEqual {
            let holding = if truth {
                comparison
            } else {
                comparison.negated()?
            };
            return (!value.is_null()).then(|| compare(holding));
        }
        Some(match (value.is_null(), truth) {
            (true, true) => Self::IsNull(column),
            (true, false) => Self::IsNotNull(column),
            (false, true) => compare(Comparison::Equal),
            (false, false) => Self::Or(vec![Self::IsNull(column), compare(Comparison::NotEqual)]),
        })
    }

    fn all(mut terms: Vec<Self>) -> Option<Self> {
        match terms.len() {
            0 | 1 => terms.pop(),
            _ => Some(Self::And(terms)),
        }
    }
}

/// Looks through a cast that changes no [`Value`].
fn without_widening_cast(expr: &Expr) -> &Expr {
    let (Op::Cast(_), [inner]) = (expr.op(), expr.args()) else {
        return expr;
    };
    let keeps_values = match (inner.data_type(), expr.data_type()) {
        (DataType::TinyInt, DataType::SmallInt)
        | (DataType::TinyInt | DataType::SmallInt, DataType::Int)
        | (DataType::TinyInt | DataType::SmallInt | DataType::Int, DataType::BigInt) => true,
        (
            &DataType::Decimal { precision, scale },
            &DataType::Decimal {
                precision: wider,
                scale: same,
            },
        ) => precision <= wider && scale == same,
        _ => false,
    };
    if keeps_values { inner } else { expr }
}
