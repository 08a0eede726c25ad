//! Estimates the share of rows that pass a condition. Values are assumed to be spread evenly, and
//! columns to be independent.

use tributary_plan::{Comparison, DataType, Expr, Op, Value};

use super::statistics::{ColumnEstimate, Estimate};

const SHARE_UNKNOWN: f64 = 0.3;
const SHARE_MATCHING_A_PATTERN: f64 = 0.1;
const SHARE_NULL: f64 = 0.05;

/// A column without statistics that is compared with a constant is assumed to have at most this
/// many values, since such a column is rarely unique.
const MOST_VALUES_IF_UNKNOWN: f64 = 100.0;

pub(super) fn as_number(value: &Value, data_type: &DataType) -> Option<f64> {
    match (value, data_type) {
        (Value::Integer(integer), _) => Some(*integer as f64),
        (Value::Double(double), _) => Some(*double).filter(|double| double.is_finite()),
        (Value::Decimal(digits), DataType::Decimal { scale, .. }) => {
            Some(*digits as f64 / 10_f64.powi((*scale).into()))
        }
        _ => None,
    }
}

/// How many distinct join keys there are, given the estimate of each key column on both sides. A
/// pair of rows matches with a chance of one in that many.
pub(super) fn key_values(keys: &[[ColumnEstimate; 2]]) -> f64 {
    let values =
        |[a, b]: &[ColumnEstimate; 2]| a.domain.min(b.domain).max(a.distinct).max(b.distinct);
    let widest = keys.iter().map(values).fold(1.0, f64::max);
    // The columns of a compound key are far from independent: together they are usually one table's
    // key, and so have about as many combinations as it has rows.
    let table_rows = |side: usize| {
        keys.iter()
            .map(|key| key[side].table_rows)
            .fold(1.0, f64::max)
    };
    let combinations = keys
        .iter()
        .map(values)
        .product::<f64>()
        .min((table_rows(0) * table_rows(1)).sqrt());
    widest.max(combinations)
}

impl Estimate {
    pub fn filtered(mut self, conjuncts: &[Expr]) -> Self {
        let share: f64 = conjuncts
            .iter()
            .map(|conjunct| self.narrow(conjunct))
            .product();
        let rows = self.rows * share;
        self.with_rows(rows)
    }

    /// Returns the conjunct's selectivity, and narrows its column's estimate to what passes. The
    /// two ends of a range are then not treated as independent.
    fn narrow(&mut self, conjunct: &Expr) -> f64 {
        let share = self.selectivity(conjunct);
        if let [id] = Vec::from_iter(conjunct.column_ids())[..] {
            let range = self.range_left_by(conjunct);
            if let Some(column) = self.columns.get_mut(&id) {
                column.distinct = (column.distinct * share).max(1.0);
                column.domain = (column.domain * share).max(1.0);
                column.range = range.or(column.range);
            }
        }
        share
    }

    fn range_left_by(&self, predicate: &Expr) -> Option<(f64, f64)> {
        let (value, comparison, bound) = predicate.as_comparison()?;
        let (least, greatest) = self.of(value).range?;
        let bound = as_number(bound.as_literal()?, bound.data_type())?
            .max(least)
            .min(greatest);
        match comparison {
            Comparison::Less | Comparison::LessOrEqual => Some((least, bound)),
            Comparison::Greater | Comparison::GreaterOrEqual => Some((bound, greatest)),
            _ => None,
        }
    }

    pub fn selectivity(&self, predicate: &Expr) -> f64 {
        let args = predicate.args();
        let one_value = |expr: &Expr| match self.of(expr) {
            known if known.range.is_none() && known.distinct >= known.table_rows => {
                1.0 / known.distinct.min(MOST_VALUES_IF_UNKNOWN)
            }
            known => 1.0 / known.distinct,
        };
        let equal = || one_value(&args[0]).min(one_value(&args[1]));
        match predicate.op() {
            Op::And => {
                let read = predicate.column_ids().into_iter();
                let columns = read
                    .filter_map(|id| Some((id, *self.columns.get(&id)?)))
                    .collect();
                let mut narrowed = Self {
                    rows: self.rows,
                    columns,
                };
                args.iter().map(|term| narrowed.narrow(term)).product()
            }
            Op::Or => {
                1.0 - args
                    .iter()
                    .map(|term| 1.0 - self.selectivity(term))
                    .product::<f64>()
            }
            Op::Not => (1.0 - self.selectivity(&args[0])).max(SHARE_NULL),
            Op::IsNull => SHARE_NULL,
            Op::In => (one_value(&args[0]) * (args.len() - 1) as f64).min(1.0),
            Op::Compare(Comparison::Equal | Comparison::NullSafeEqual) => equal(),
            Op::Compare(Comparison::NotEqual) => (1.0 - equal()).max(SHARE_UNKNOWN),
            Op::Compare(_) => match self.range_left_by(predicate).zip(self.of(&args[0]).range) {
                Some((left, whole)) if whole.1 > whole.0 => {
                    ((left.1 - left.0) / (whole.1 - whole.0) + one_value(&args[0])).min(1.0)
                }
                _ => SHARE_UNKNOWN,
            },
            Op::Call(_) => SHARE_MATCHING_A_PATTERN,
            _ => SHARE_UNKNOWN,
        }
    }
}
