//! Python, which always runs in processes of its own.
//!
//! - An [`Interpreter`] turns a client's pickled functions into the library's external functions.
//!   `eval_type` says what kinds there are, and `call` binds one to its arguments.
//! - A `runner` feeds a call's batches to a `worker`, which it borrows from the session's `pool`.
//! - A `stream_worker` runs the function of a stream's `foreachBatch` or `foreach`.
//! - The `launcher` starts a user's program.
//! - `sources` holds the Python side of these, from the folder `_tributary`.

mod call;
mod eval_type;
mod interpreter;
mod launcher;
mod pool;
mod runner;
mod sources;
mod stream_worker;
mod table_function;
mod worker;

pub(crate) use interpreter::Interpreter;
pub use launcher::Launch;
pub(crate) use stream_worker::{Callback, StreamWorker};
