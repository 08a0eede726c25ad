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
pub use expr::*;
pub use field::{Field, Metadata, Schema};
pub use function::*;
pub use made_scan::MadeScan;
pub use origin::{Origin, SourceText, Span, Substitution};
pub use plan::*;
pub use predicate::Predicate;
pub use random::{Seeds, current_morsel, set_current_morsel};
pub use selector::Selector;
pub use settings::{KeyValues, Settings};
pub use sink::*;
pub use source::*;
pub use type_json::{
    parse_schema_json, parse_type_json, parse_type_json_text, type_json, type_name,
};
pub use types::*;
pub use value::Value;
pub use vector::*;

/// Hash containers with a fast hasher.
pub use foldhash::{HashMap, HashMapExt, HashSet, HashSetExt};
