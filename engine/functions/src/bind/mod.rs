//! From a call as written to a bound expression.

pub(crate) mod closure;

mod adaptor;
mod argument;
mod builtins;
mod call;
mod nullable;
mod output;

pub use adaptor::Function;
pub use argument::{Argument, Date, Local, Timestamp};
pub(crate) use argument::{Raw, Text};
pub(crate) use builtins::{Binder, Builtins};
pub(crate) use call::{Call, int, string};
pub use output::Output;

use tributary_plan::Result;

/// Caches what a kernel last compiled, such as a pattern, with its text. A constant is therefore
/// compiled only once.
#[derive(Clone)]
pub(crate) struct Compiled<T>(Option<(Box<[u8]>, T)>);

impl<T> Default for Compiled<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<T> Compiled<T> {
    pub fn last(&self) -> Option<&T> {
        self.0.as_ref().map(|(_, compiled)| compiled)
    }

    #[inline]
    pub fn get(&mut self, source: Text, compile: impl FnOnce(&str) -> Result<T>) -> Result<&mut T> {
        self.0.take_if(|(known, _)| **known != *source.0);
        match &mut self.0 {
            Some((_, compiled)) => Ok(compiled),
            empty => Ok(&mut empty.insert((source.0.into(), compile(source.as_str())?)).1),
        }
    }
}
