//! Jobs: inputs, SQL steps and outputs, run as one plan and committed together.
//!
//! A job goes through these modules in order:
//!
//! 1. `load` reads a YAML, HOCON or SQL file into the one `model`.
//! 2. `steps` defines the job's inputs and steps as views of a session, and `quality` plans their
//!    checks. For a SQL job, `script` does this statement by statement.
//! 3. `run` computes and commits the batch outputs, and hands the others to `stream`.
//!
//! `replay` plans a past run again, and `compare` computes a job both here and on Spark.
//!
//! ```no_run
//! use tributary_etl::{Variables, run_file};
//!
//! let session = tributary::Session::new()?;
//! let variables = Variables::from_iter([("YEAR".to_owned(), "2026".to_owned())]);
//! for output in run_file(&session, "job.yaml".as_ref(), &variables, None)? {
//!     println!("{}: {:?}", output.id, output.report.written);
//! }
//! # Ok::<(), tributary::Error>(())
//! ```

mod compare;
mod init;
mod load;
mod model;
mod quality;
mod replay;
mod report;
mod run;
mod schema;
mod script;
mod sql;
mod steps;
mod stream;
mod substitutions;

pub use compare::{Comparison, Side};
pub use init::first_job;
pub use load::{Variables, json_schema, read_source};
pub use model::{
    Conversion, Files, Input, InputKind, Job, Mock, Output, Setting, Step, StepKind, Streaming,
    Watermark,
};
pub use quality::Quality;
pub use replay::Replay;
pub use report::{Tracking, Written};
pub use run::run_file;
pub use schema::{DeclaredSchema, Framing};
pub use tributary_connect::client::{Address, Spark};
