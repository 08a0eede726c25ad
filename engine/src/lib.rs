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

mod avro;
#[doc(hidden)]
pub mod backend;
mod column;
mod console;
mod events;
mod explain;
mod frame;
pub mod functions;
mod hooked;
mod memory;
#[doc(hidden)]
pub mod names;
mod provenance;
mod rate;
mod reader;
mod run;
mod session;
pub mod stream;
mod substitution;
mod table;
mod transaction;
mod warehouse;
mod window;
mod writer;

pub use arrow_array;
pub use arrow_schema;
pub use tributary_exec::Progress;
pub use tributary_io::{
    Capabilities, Connector, Offset, OptionReader, Options, SinkRequest, SourceRequest,
    StreamSource, TextEncoder,
};
pub use tributary_lineage as lineage;
/// Types, values, batches and plans, for those who work with the engine's own forms.
pub use tributary_plan as plan;
pub use tributary_plan::{DataType, Error, Field, Result, SaveMode, Schema, Value};

pub use column::{Column, ColumnOrName};
pub use explain::ExplainMode;
pub use frame::{DataFrame, GroupedData, JoinType, Subquery};
pub use provenance::{DatasetLogger, Dropped, Fate, InputRow};
pub use reader::DataFrameReader;
pub use run::{Action, Output, OutputReport};
pub use session::{Session, SessionBuilder};
pub use transaction::{Executed, Transaction};
pub use window::Window;
pub use writer::DataFrameWriter;

// What is hidden serves the job runner and the command, and changes with them.
#[doc(hidden)]
pub use {
    names::ddl,
    substitution::expand_script,
    tributary_sql::ast::{Statement, StatementKind},
};
