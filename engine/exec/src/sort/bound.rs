//! The worst first key that a top-k still wants. Its threads tighten it as they go, and the scans
//! below skip the rows, and the row groups, that lie beyond it.

use std::sync::Arc;

use arrow_buffer::BooleanBuffer;
use parking_lot::Mutex;
use tributary_plan::{ColumnStatistics, Comparison, DataType, Source, Value, Values, Vector};

use super::KeyColumn;
use crate::keys::{is_number, ordinals};
use crate::operators::{ColumnTest, FilterSlot, may_hold};

pub(crate) struct Bound {
    key: KeyColumn,
    data_type: DataType,
    /// One row; none until a thread has seen enough.
    worst: Mutex<Option<Vector>>,
}

impl Bound {
    pub fn new(key: KeyColumn, data_type: DataType) -> Self {
        Self {
            key,
            data_type,
            worst: Mutex::new(None),
        }
    }

    pub(super) fn clear(&self) {
        *self.worst.lock() = None;
    }

    pub(super) fn tighten(&self, key: Vector) {
        let mut worst = self.worst.lock();
        let within = worst
            .as_ref()
            .and_then(|worst| no_worse(&key, worst, self.key));
        if within.is_none_or(|within| within.value(0)) {
            *worst = Some(key);
        }
    }

    /// `None` if any row may be.
    pub(super) fn rows_within(&self, keys: &Vector) -> Option<BooleanBuffer> {
        let worst = self.worst.lock().clone()?;
        no_worse(keys, &worst, self.key)
    }
}

/// The rows whose key does not come after `worst`, if that is quick to tell.
fn no_worse(column: &Vector, worst: &Vector, key: KeyColumn) -> Option<BooleanBuffer> {
    let valid = column.nulls().map(|nulls| nulls.into_inner());
    if worst.nulls().is_some() {
        let all_valid = || BooleanBuffer::new_set(column.len());
        return key.nulls_first.then(|| !&valid.unwrap_or_else(all_valid));
    }
    let rejected = match key.descending {
        true => std::cmp::Ordering::Less,
        false => std::cmp::Ordering::Greater,
    };
    let keep = match (&column.base().values, &worst.base().values) {
        (Values::I128(_), _) | (_, Values::I128(_)) => return None,
        (Values::Bytes(strings), Values::Bytes(bound)) => {
            let bound = bound.get(worst.base_row(0));
            let order = |row| strings.get(column.base_row(row)).cmp(bound);
            BooleanBuffer::collect_bool(column.len(), |row| order(row) != rejected)
        }
        _ if is_number(column.base()) => {
            let (numbers, bound) = (ordinals(column), ordinals(worst)[0]);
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

impl FilterSlot for Bound {
    fn name(&self) -> &'static str {
        "top-k bound"
    }

    fn filter_for(self: Arc<Self>, _: &dyn Source, _: usize) -> Option<Arc<dyn ColumnTest>> {
        Some(self)
    }
}

impl ColumnTest for Bound {
    fn may_match(&self, rows: u64, statistics: &ColumnStatistics) -> bool {
        let Bound {
            key,
            data_type,
            worst,
        } = self;
        let worst = worst
            .lock()
            .as_ref()
            .map_or(Value::Null, |worst| worst.value(0, data_type));
        let within = match key.descending {
            true => Comparison::GreaterOrEqual,
            false => Comparison::LessOrEqual,
        };
        worst.is_null()
            || key.nulls_first && statistics.nulls != Some(0)
            || may_hold(statistics, rows, within, &worst)
    }

    fn matches(&self, column: &Vector) -> BooleanBuffer {
        let within = self.rows_within(column);
        within.unwrap_or_else(|| BooleanBuffer::new_set(column.len()))
    }
}
