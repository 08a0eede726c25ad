//! Jobs: inputs, SQL steps and outputs, run as one plan and committed together.
//!
//! `yaml`, `hocon` and `script` `load` into the one `model`. `views` plans it in a session, with
//! `quality` beside it, and `run` computes and commits it. `stream` runs its stream outputs, `remote`
//! has Spark compute it, and `replay` plans a past run again.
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
mod conversion;
mod fakers;
mod hocon;
mod init;
mod load;
mod made;
mod marked;
mod model;
mod quality;
mod remote;
mod replay;
mod run;
mod schemas;
mod script;
mod sql;
mod stream;
mod template;
mod variables;
mod views;
mod yaml;

pub use compare::{Comparison, Side};
pub use init::first_job;
pub use load::read_source;
pub use model::{
    Conversion, Files, Input, InputKind, Job, Mock, Output, Setting, Step, StepKind, Streaming,
    Watermark,
};
pub use quality::Quality;
pub use remote::{Address, Spark};
pub use replay::Replay;
pub use run::{Tracking, Written, run_file};
pub use schemas::{DeclaredSchema, Framing};
pub use variables::Variables;
pub use yaml::json_schema;

use model::{comma_list, parse};
