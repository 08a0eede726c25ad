//! What every other part of Tributary shares.
//!
//! - [`DataType`] and [`Value`] say what data means; [`Vector`] and [`Batch`] say how it travels.
//! - [`Expr`] and [`Plan`] are resolved: each column is an id, and each expression has a type.
//! - [`Source`], [`Sink`], [`Kernel`] and [`Accumulator`] are where formats and functions plug in.

pub mod calendar;
pub mod settings;
pub mod text;

mod batch;
mod conflict;
mod ddl;
mod edges;
mod error;
mod expr;
mod field;
mod function;
mod made_scan;
mod nullability;
mod origin;
mod plan;
mod predicate;
mod random;
mod selector;
mod sink;
mod source;
mod sql_state;
mod type_json;
mod types;
mod value;
mod vector;

pub use batch::{Batch, Flow, Layout};
pub use conflict::{ChangedFile, Read};
pub use ddl::{DdlReader, LengthLimit, parse_data_type, parse_schema};
pub use edges::{ColumnLineage, Condition, Edge, EdgeKind, Edges, Formula, Formulas};
pub use error::{Error, Result, by_similarity, nearest, quoted_name};
pub use expr::{
    Cast, CastMode, Column, ColumnId, ColumnNames, ColumnSet, Comparison, Expr, Op, SqlWriter,
    SubqueryKind,
};
pub use field::{Field, Metadata, Schema};
pub use function::{
    Accumulator, AggregateCall, AggregateFunction, Groups, Kernel, Lambda, Notation, NullRule,
    ScalarFunction,
};
pub use made_scan::MadeScan;
pub use origin::{Origin, SourceText, Span, Substitution};
pub use plan::{
    Aggregate, Expand, Filter, Frame, FrameBound, Generate, InlineRows, Join, JoinKind, Limit,
    Named, Node, Plan, PreviousRound, Project, Recursion, Reference, SetKind, SetOperation, Side,
    Sort, SortKey, TableScan, View, Window, WindowCall, explain,
};
pub use predicate::Predicate;
pub use random::{Seeds, current_morsel, set_current_morsel};
pub use selector::Selector;
pub use settings::{KeyValues, Settings};
pub use sink::{Chunk, SaveMode, Sink, Staged, Transactions, WriteFacts};
pub use source::{
    ColumnStatistics, DatasetName, Emit, FileIdentity, MorselReader, ReadFacts, RowTest, Scan,
    ScanFilter, ScanRequest, Source,
};
pub use type_json::{
    parse_schema_json, parse_type_json, parse_type_json_text, type_json, type_name,
};
pub use types::{DataType, IntervalUnit, MAX_DECIMAL_PRECISION};
pub use value::Value;
pub use vector::{
    Flat, FlatBuilder, List, Primitive, StringView, Strings, StringsBuilder, Values, Vector,
    arrow_schema, arrow_type, from_arrow, from_arrow_field, from_arrow_type, gather, gather_bits,
    some_nulls, to_arrow, to_record_batch, true_rows,
};

/// Hash containers with a fast hasher.
pub use foldhash::{HashMap, HashMapExt, HashSet, HashSetExt};
