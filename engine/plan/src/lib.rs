//! Plans, and the traits at which the other crates meet.
//!
//! - [`Expr`] and [`Plan`] are resolved: each column is an id, and each expression has a type.
//! - [`Source`] and [`Sink`] are where formats plug in, [`Catalog`] and [`Table`] where names do, and
//!   [`Kernel`] and [`Accumulator`] where functions do.
//!
//! All of `tributary-data` is here too, so that a plug-in needs this crate alone.

pub mod settings;

mod activity;
mod catalog;
mod comparison;
mod conflict;
mod edges;
mod external;
mod file_column;
mod logical;
mod made_scan;
mod mapper;
mod memory;
mod nullability;
mod predicate;
mod pushdown;
mod random;
mod selector;
mod sink;
mod source;

pub use tributary_data::{
    Batch, CalendarInterval, Collation, DataType, DdlReader, Error, Field, Flat, FlatBuilder, Flow,
    HashMap, HashMapExt, HashSet, HashSetExt, IntervalUnit, LengthLimit, List,
    MAX_DECIMAL_PRECISION, Metadata, NameIndex, Origin, Primitive, Result, Schema, SourceText,
    Span, StringView, Strings, StringsBuilder, Substitution, Value, Values, Vector, WrittenType,
    append_to_variant, arrow_schema, arrow_type, by_similarity, calendar, from_arrow,
    from_arrow_field, from_arrow_type, gather, gather_bits, match_values, nearest, parse_data_type,
    parse_schema, parse_schema_json, parse_type_json, parse_type_json_text, quoted_name,
    ranges_within, some_nulls, split_variants, text, to_arrow, to_record_batch, true_rows,
    type_json, type_name, variant,
};

pub use activity::{Activity, waiting, working};
pub use catalog::{AsOf, Catalog, InsertShape, OverwriteMode, Replaces, Table, TableCapabilities};
pub use comparison::Comparison;
pub use conflict::Read;
pub use edges::{ColumnLineage, Condition, Edge, EdgeKind, Edges, Formula, Formulas};
pub use external::{
    Bind, ExternalArgument, ExternalBody, ExternalFunction, MakeKernel, TableCall, TableDemands,
};
pub use file_column::FileColumn;
pub use logical::expr::{
    Cast, CastMode, Column, ColumnId, ColumnNames, ColumnSet, Expr, Layout, Op, SqlWriter,
    SubqueryKind,
};
pub use logical::function::{
    Accumulator, AggregateCall, AggregateFunction, Groups, Holistic, Kernel, Lambda, Notation,
    NullRule, ScalarFunction, SortedScan, StateOrder,
};
pub use logical::plan::{
    Aggregate, Expand, Filter, Frame, FrameBound, Generate, InlineRows, Join, JoinKind, Limit,
    MapRows, Named, Node, Partitioning, Plan, PreviousRound, Project, Recursion, Reference,
    SetKind, SetOperation, Side, Sort, SortKey, TableScan, View, Window, WindowCall, explain,
};
pub use made_scan::MadeScan;
pub use mapper::{MakeMapping, Mapper, Mapping};
pub use memory::{MemoryAccount, MemoryPool, OUT_OF_MEMORY, Reservation};
pub use predicate::Predicate;
pub use random::{Seeds, current_morsel, set_current_morsel};
pub use selector::Selector;
pub use settings::{KeyValues, Settings, Transactions};
pub use sink::{Chunk, SaveMode, Sink, Staged, WriteFacts};
pub use source::{
    ChangedFile, ColumnStatistics, DatasetName, Emit, FileIdentity, MorselReader, ReadFacts,
    RowTest, Scan, ScanFilter, ScanPurpose, ScanRequest, Source,
};
