//! What is estimated of a plan: its rows, and each column's values.

use tributary_plan::{ColumnId, HashMap};

#[derive(Clone, Default)]
pub(super) struct Estimate {
    pub rows: f64,
    pub columns: HashMap<ColumnId, ColumnEstimate>,
}

#[derive(Clone, Copy)]
pub(super) struct ColumnEstimate {
    /// The number of distinct values before conditions on other columns removed some.
    pub domain: f64,
    pub distinct: f64,
    pub range: Option<(f64, f64)>,
    /// The rows of the table that it came from.
    pub table_rows: f64,
}

impl ColumnEstimate {
    pub fn with_distinct(distinct: f64, table_rows: f64) -> Self {
        Self {
            domain: distinct.max(1.0),
            distinct: distinct.max(1.0),
            range: None,
            table_rows,
        }
    }
}
