//! The threshold of a top-k sort: the last value of the first sort key that can still be among the
//! first k rows. The threads tighten it as they go, and the scans below skip the rows, and the row
//! groups, that sort after it.

use std::sync::Arc;

use arrow_buffer::BooleanBuffer;
use parking_lot::Mutex;
use tributary_plan::{ColumnStatistics, Comparison, DataType, Source, Value, Values, Vector};

use super::KeyColumn;
use crate::keys::{is_number, ordinals};
use crate::operators::{ColumnTest, RuntimeFilterSource, may_hold};

pub(crate) struct TopKBound {
    key: KeyColumn,
    data_type: DataType,
    /// A vector of one row. It is `None` until some thread has seen k rows.
    threshold: Mutex<Option<Vector>>,
}

impl TopKBound {
    pub fn new(key: KeyColumn, data_type: DataType) -> Self {
        Self {
            key,
            data_type,
            threshold: Mutex::new(None),
        }
    }

    pub(super) fn clear(&self) {
        *self.threshold.lock() = None;
    }

    pub(super) fn tighten(&self, key: Vector) {
        let mut threshold = self.threshold.lock();
        let within = threshold
            .as_ref()
            .and_then(|threshold| not_after(&key, threshold, self.key));
        if within.is_none_or(|within| within.value(0)) {
            *threshold = Some(key);
        }
    }

    /// Which rows may still be among the first k. `None` if any of them may be.
    pub(super) fn rows_within(&self, keys: &Vector) -> Option<BooleanBuffer> {
        let threshold = self.threshold.lock().clone()?;
        not_after(keys, &threshold, self.key)
    }
}

/// Which rows' keys do not sort after `threshold`. `None` for a type where that is slow to tell.
fn not_after(column: &Vector, threshold: &Vector, key: KeyColumn) -> Option<BooleanBuffer> {
    let valid = column.nulls().map(|nulls| nulls.into_inner());
    if threshold.nulls().is_some() {
        let all_valid = || BooleanBuffer::new_set(column.len());
        return key.nulls_first.then(|| !&valid.unwrap_or_else(all_valid));
    }
    let rejected = match key.descending {
        true => std::cmp::Ordering::Less,
        false => std::cmp::Ordering::Greater,
    };
    let keep = match (&column.base().values, &threshold.base().values) {
        (Values::I128(_), _) | (_, Values::I128(_)) => return None,
        (Values::Bytes(strings), Values::Bytes(bound)) => {
            let bound = bound.get(threshold.base_row(0));
            let order = |row| strings.get(column.base_row(row)).cmp(bound);
            BooleanBuffer::collect_bool(column.len(), |row| order(row) != rejected)
        }
        _ if is_number(column.base()) => {
            let (numbers, bound) = (ordinals(column), ordinals(threshold)[0]);
            BooleanBuffer::collect_bool(column.len(), |row| numbers[row].cmp(&bound) != rejected)
        }
        _ => return None,
    };
    Some(match valid {
        Some(valid) if key.nulls_first => &keep | &!&valid,
        Some(valid) => &keep & &valid,
        None => keep,
    })
}

impl RuntimeFilterSource for TopKBound {
    fn name(&self) -> &'static str {
        "top-k bound"
    }

    fn filter_for(self: Arc<Self>, _: &dyn Source, _: usize) -> Option<Arc<dyn ColumnTest>> {
        Some(self)
    }
}

impl ColumnTest for TopKBound {
    fn may_match(&self, rows: u64, statistics: &ColumnStatistics) -> bool {
        let TopKBound {
            key,
            data_type,
            threshold,
        } = self;
        let threshold = threshold
            .lock()
            .as_ref()
            .map_or(Value::Null, |threshold| threshold.value(0, data_type));
        let within = match key.descending {
            true => Comparison::GreaterOrEqual,
            false => Comparison::LessOrEqual,
        };
        threshold.is_null()
            || key.nulls_first && statistics.nulls != Some(0)
            || may_hold(statistics, rows, within, &threshold)
    }

    fn matches(&self, column: &Vector) -> BooleanBuffer {
        let within = self.rows_within(column);
        within.unwrap_or_else(|| BooleanBuffer::new_set(column.len()))
    }
}
