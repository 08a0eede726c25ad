//! Windows for DataFrames.

use tributary_plan::DataType;
use tributary_sql::ast::{Bound, FrameSpec, Kind, Over, WindowSpec};

use super::column::{Column, ColumnOrName, expressions};

/// What follows `OVER`, for [`crate::Column::over`]. The default is all rows as one partition.
///
/// ```
/// use tributary::{Window, functions::count};
///
/// let days = tributary::Session::new()?.sql("VALUES 1, 2, 5 AS days(day)")?;
/// let last_two_days = Window::default().order_by(["day"]).range_between(-1, 0);
/// let counts = days.select([count("*").over(&last_two_days)])?;
/// assert_eq!(counts.rows()?.concat(), [1, 2, 1].map(tributary::Value::Integer));
/// # Ok::<(), tributary::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Window(pub(crate) WindowSpec);

impl Window {
    /// As a frame's start: the partition's first row.
    pub const UNBOUNDED_PRECEDING: i64 = i64::MIN;
    /// In a range frame, that takes in the rows that tie with it.
    pub const CURRENT_ROW: i64 = 0;
    /// As a frame's end: the partition's last row.
    pub const UNBOUNDED_FOLLOWING: i64 = i64::MAX;

    /// A partition for each value of the keys.
    pub fn partition_by(keys: impl IntoIterator<Item = impl ColumnOrName>) -> Self {
        Self(WindowSpec {
            partition_by: expressions(keys),
            ..WindowSpec::default()
        })
    }

    /// The order within each partition.
    pub fn order_by(mut self, keys: impl IntoIterator<Item = impl ColumnOrName>) -> Self {
        self.0.order_by = expressions(keys);
        self
    }

    /// A frame in rows from the current one; those before it are negative.
    pub fn rows_between(self, start: i64, end: i64) -> Self {
        self.framed(false, start, end)
    }

    /// A frame in distances from the current row's sort key.
    pub fn range_between(self, start: i64, end: i64) -> Self {
        self.framed(true, start, end)
    }

    fn framed(mut self, is_range: bool, start: i64, end: i64) -> Self {
        let distance = |offset: i64| Kind::integer(offset.abs(), DataType::BigInt).into();
        let [start, end] = [start, end].map(|offset| match offset {
            Self::UNBOUNDED_PRECEDING => Bound::UnboundedPreceding,
            Self::UNBOUNDED_FOLLOWING => Bound::UnboundedFollowing,
            Self::CURRENT_ROW => Bound::CurrentRow,
            _ if offset < 0 => Bound::Preceding(distance(offset)),
            _ => Bound::Following(distance(offset)),
        });
        self.0.frame = Some(FrameSpec {
            is_range,
            start,
            end,
        });
        self
    }
}

impl Column {
    /// An aggregate or a window function, over a window.
    pub fn over(self, window: &Window) -> Self {
        self.with_call(|call| call.over = Some(Over::Spec(window.0.clone())))
    }
}
