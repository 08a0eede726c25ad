//! How large a query may be. Each limit lies far above what people and generators write, and
//! keeps planning within its stack and its time.

use tributary_plan::Error;

/// Brackets, subqueries, `CASE`s and prefix operators inside each other.
pub const MAX_NESTING: usize = 256;

/// The depth of an expression, to which each operator of `a + b + ...` adds one.
/// `AND` and `OR` chains are lists, and add one in all.
pub const MAX_EXPRESSION_DEPTH: usize = 2_500;

/// The nodes of an expression once aliases, functions and `BETWEEN`s are written out.
pub const MAX_EXPRESSION_SIZE: usize = 2_000_000;

/// The operators between a source and the result, through views too.
pub const MAX_PLAN_DEPTH: usize = 4_000;

/// The operators of a correlated CTE, which is copied for each use.
pub const MAX_COPIED_OPERATORS: usize = 10_000;

/// The tables of one `FROM` clause.
pub const MAX_JOINED_TABLES: usize = 500;

/// As many as a `CUBE` of 12 keys has.
pub const MAX_GROUPING_SETS: usize = 4_096;

pub(crate) fn exceeded(what: &str, limit: usize) -> Error {
    Error::plain(format!("{what} exceeds the limit of {limit}"))
}
