//! How large a query may be. Each limit lies far above what people and generators write, and
//! keeps planning within its stack and its time.

use tributary_plan::Error;

/// How deeply brackets, subqueries, `CASE`s and prefix operators may nest.
pub const MAX_NESTING: usize = 256;

/// The depth of an expression, to which each operator of `a + b + ...` adds one.
/// `AND` and `OR` chains are lists, and add one in all.
pub const MAX_EXPRESSION_DEPTH: usize = 2_500;

/// How many nodes an expression may have once its aliases, SQL functions and `BETWEEN`s are
/// expanded.
pub const MAX_EXPRESSION_SIZE: usize = 2_000_000;

/// How many operators may lie between a source and the result, counting those inside views.
pub const MAX_PLAN_DEPTH: usize = 4_000;

/// How many operators a correlated CTE may have, since it is copied for each use.
pub const MAX_COPIED_OPERATORS: usize = 10_000;

/// How many tables one `FROM` clause may join.
pub const MAX_JOINED_TABLES: usize = 500;

/// How many grouping sets a query may have. A `CUBE` of 12 keys has this many.
pub const MAX_GROUPING_SETS: usize = 4_096;

pub(crate) fn exceeded(what: &str, limit: usize) -> Error {
    Error::plain(format!("{what} exceeds the limit of {limit}"))
}
