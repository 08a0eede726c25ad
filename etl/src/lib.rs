//! Jobs: inputs, SQL steps and outputs, run as one plan and committed together.
//!
//! A file format, such as `yaml`, loads into the one `model`, which `run` gives to a session.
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

mod model;
mod replay;
mod run;
mod variables;
mod yaml;

pub use model::{Files, Input, Job, Output, Setting, Step, StepKind};
pub use replay::Replay;
pub use run::{Tracking, Written, run_file};
pub use variables::Variables;
