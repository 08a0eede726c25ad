//! Syntax trees: what was written, before any name is looked up.
//!
//! The parser makes them from text, and the DataFrame API makes them from method calls.

mod catalog;
mod expression;
mod query;
pub(crate) mod relation;
mod script;
mod statement;

use std::sync::Arc;

pub use catalog::{
    Alteration, Buckets, ColumnChange, CreateTable, CreateView, DatabaseChange, Files, Listing,
    PartitionSpec, SchemaBinding,
};
pub use expression::{
    Bound, Call, Direction, Expression, FrameSpec, Kind, Mark, Over, Star, TableArgument,
    WindowSpec,
};
pub use query::{
    Arrangement, Body, CommonTable, GroupBy, Grouping, JoinCriteria, LateralView, PipeStep, Pivot,
    Query, Sample, Select, SetOperator, SetStep, Table, TableAlias, TableKind, TableStep, Unpivot,
};
pub use relation::Relation;
pub use script::{Block, Condition, Control, Handler, Labelled, Step};
pub use statement::{
    Assignment, Caching, Constant, FunctionBody, Insert, Markers, Parameter, SqlFunction,
    Statement, StatementKind, Unresolved, ViewDefinition,
};

/// An identifier without its quotes.
pub type Name = Arc<str>;

/// Whether two identifiers are the same, which does not depend on letter case.
pub fn same_name(a: &str, b: &str) -> bool {
    a.eq_ignore_ascii_case(b)
        || !a.is_ascii() && !b.is_ascii() && a.to_lowercase() == b.to_lowercase()
}
