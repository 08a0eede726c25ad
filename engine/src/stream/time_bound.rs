//! Finds in the condition of a join of two streams how long each side's rows can find a match.

use tributary_functions::evaluate_constant;
use tributary_plan::{ColumnSet, Comparison, DataType, Expr, Op, Settings};

use super::event_time::{EventTime, EventTimes};

/// Spark keeps watermarks in milliseconds, and waits one more for a bound that allows equality.
const MILLISECOND: i64 = 1000;

/// Says that a row matches no row of the other side whose event time is after `own + slack`.
#[derive(Clone)]
pub(super) struct TimeBound {
    pub kind: EventTime,
    pub own: Expr,
    /// In microseconds.
    pub slack: i64,
    /// The other side's time.
    pub other: Expr,
}

/// One side of a join.
#[derive(Clone, Copy)]
pub(super) struct TimedSide<'a> {
    pub columns: &'a ColumnSet,
    pub times: &'a EventTimes,
}

impl TimeBound {
    /// The bound on the rows of `own`. As in Spark, an equality with an event time on either side
    /// comes first, and of several inequalities the loosest counts.
    pub fn of(terms: &[Expr], own: TimedSide, other: TimedSide) -> Option<Self> {
        let is_of = |side: TimedSide, time: &Expr| {
            time.reads_any(side.columns) && time.reads_only(side.columns)
        };
        let comparisons = terms.iter().filter_map(Expr::as_comparison);
        let mut equalities = comparisons
            .clone()
            .filter(|(_, it, _)| *it == Comparison::Equal);
        let by_key = equalities.find_map(|(left, _, right)| {
            let (key, other_key) = if is_of(own, left) {
                (left, right)
            } else {
                (right, left)
            };
            (is_of(own, key) && is_of(other, other_key)).then_some(())?;
            Some(Self {
                kind: other.times.of(other_key).or(own.times.of(key))?,
                own: key.clone(),
                slack: 0,
                other: other_key.clone(),
            })
        });
        let by_range = comparisons.filter_map(|(left, comparison, right)| {
            let (earlier, later, wait) = match comparison {
                Comparison::Less => (left, right, 0),
                Comparison::LessOrEqual => (left, right, MILLISECOND),
                Comparison::Greater => (right, left, 0),
                Comparison::GreaterOrEqual => (right, left, MILLISECOND),
                _ => return None,
            };
            let ((other_time, other_shift), (time, shift)) = (shifted(earlier)?, shifted(later)?);
            let is_watermarked = other.times.of(other_time) == Some(EventTime::Instant);
            (is_of(own, time) && is_of(other, other_time) && is_watermarked).then_some(())?;
            Some(Self {
                kind: EventTime::Instant,
                own: time.clone(),
                slack: shift.checked_sub(other_shift)?.checked_add(wait)?,
                other: other_time.clone(),
            })
        });
        by_key.or_else(|| by_range.max_by_key(|it| it.slack))
    }
}

/// Splits an expression into a timestamp and the microseconds that constant intervals add to it.
fn shifted(expr: &Expr) -> Option<(&Expr, i64)> {
    let interval = |constant: &Expr| {
        let is_interval = matches!(constant.data_type(), DataType::DayTimeInterval(..));
        (is_interval && constant.is_constant()).then_some(())?;
        evaluate_constant(constant, &Settings::default())
            .ok()?
            .as_integer()
    };
    if *expr.data_type() != DataType::Timestamp {
        return None;
    }
    let (inner, added) = match (expr.op(), expr.args()) {
        (Op::Column(_) | Op::Field(_), _) => return Some((expr, 0)),
        (Op::Cast(_), [inner]) => (inner, 0),
        (Op::Call(function), [left, right, ..]) => match (&*function.name, interval(left)) {
            ("+", Some(added)) => (right, added),
            ("+", None) => (left, interval(right)?),
            ("-", None) => (left, interval(right)?.checked_neg()?),
            _ => return None,
        },
        _ => return None,
    };
    let (time, shift) = shifted(inner)?;
    Some((time, shift.checked_add(added)?))
}
