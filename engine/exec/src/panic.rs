//! Turns a panic into an error, so that a fault of ours fails one query and not the process.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};

use tributary_plan::{Error, Result};

pub(crate) fn without_panic<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| Err(panic_error(panic)))
}

fn panic_error(panic: Box<dyn Any + Send>) -> Error {
    let message = match panic.downcast::<String>() {
        Ok(message) => *message,
        Err(panic) => panic.downcast_ref::<&str>().unwrap_or(&"").to_string(),
    };
    Error::internal("the engine met a fault of its own").with_detail(message)
}
