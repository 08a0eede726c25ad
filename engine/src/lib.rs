//! Spark SQL and DataFrames on a parallel columnar engine, with column lineage.
//!
//! ```
//! use tributary::functions::{col, sum};
//! use tributary::Session;
//!
//! let session = Session::new()?;
//! let orders = session.sql(
//!     "VALUES ('Oslo', 10), ('Lima', 4), ('Oslo', 5) AS orders(city, amount)",
//! )?;
//! let totals = orders
//!     .group_by(["city"])
//!     .agg([sum("amount").alias("total")])?
//!     .filter(col("total").gt(10))?;
//! assert_eq!(totals.count()?, 1);
//! totals.show(20)?;
//! # Ok::<(), tributary::Error>(())
//! ```
//!
//! Each step is resolved when it is made, so a mistake is reported by the call that holds it. No
//! row is read until an action asks for it, and every action goes through [`Session::run`].

#![warn(missing_docs)]

// What readers and writers a format's name stands for.
mod formats;
// The names and settings that queries are resolved against.
mod session;
// A plan together with the place that its rows go to.
mod output;
// The lineage events of a run.
mod events;
// Computes outputs and commits them.
mod run;
// DataFrames, which build plans and start runs.
mod frame;
// SQL statements, and the transaction that they run in.
mod statements;
// Where a row came from, and why a row is missing.
mod provenance;
// Queries that run on batch after batch. Each module uses only those that are listed above it.
pub mod stream;

pub use arrow_array;
pub use arrow_schema;
pub use tributary_exec::{CountingAllocator, Progress, QueryHandle};
pub use tributary_io::{
    Capabilities, Connector, HiveStorage, Offset, OptionReader, Options, SinkRequest,
    SourceRequest, StreamSource, TextEncoder,
};
pub use tributary_lineage as lineage;
/// Types, values, batches and plans, for those who work with the engine's own forms.
pub use tributary_plan as plan;
pub use tributary_plan::{DataType, Error, Field, Result, SaveMode, Schema, Value};
/// Syntax trees, for front ends that make a [`Column`] of something other than SQL text.
pub use tributary_sql::ast;
pub use tributary_sql::ast::{Statement, StatementKind};
pub use tributary_sql::{Arguments, parse_expression_in};

pub use frame::{
    Column, ColumnOrName, DataFrame, DataFrameReader, DataFrameWriter, GroupedData, JoinType,
    Subquery, Window, functions,
};
pub use output::{Action, Output, OutputReport};
pub use provenance::{DatasetLogger, Dropped, Fate, InputRow};
pub use run::ExplainMode;
pub use session::{Session, SessionBuilder, backend, expand_script, names};
pub use statements::{Executed, TableInfo, TableType, Transaction};
