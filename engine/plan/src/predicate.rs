//! A scan's filters in a form that can be pushed down to a database.

use crate::{Comparison, Value};

/// A condition on a source's columns, by their positions in its schema, with Spark's meaning:
/// strings compare by their bytes, and NaN is the greatest double.
///
/// It holds for every row that passes the filter it came from, and may hold for more. It has no NOT,
/// so a source may take any part that it cannot express as true. Either way the source must still
/// apply the filters to the rows that it gets, as a [`crate::Selector`] does.
///
/// A value is not null and is of its column's type, though a number may lie outside the type's range.
#[derive(Clone, Debug, PartialEq)]
pub enum Predicate {
    /// Never [`Comparison::NullSafeEqual`].
    Compare(usize, Comparison, Value),
    /// At least one value.
    In(usize, Vec<Value>),
    StartsWith(usize, String),
    IsNull(usize),
    IsNotNull(usize),
    And(Vec<Predicate>),
    Or(Vec<Predicate>),
}
