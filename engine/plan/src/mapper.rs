//! Code that turns a run of batches into any number of others.

use std::fmt;
use std::sync::Arc;

use crate::{Batch, Emit, Flow, Result, Schema};

/// What a [`MapRows`](crate::MapRows) node applies, bound to the types of its arguments.
pub struct Mapper {
    pub name: Arc<str>,
    /// The columns that it makes.
    pub schema: Schema,
    pub is_deterministic: bool,
    pub mapping: MakeMapping,
}

/// Makes the state for one thread.
pub type MakeMapping = Box<dyn Fn() -> Box<dyn Mapping> + Send + Sync>;

/// One thread's use of a [`Mapper`]. It is given one partition after another: some calls of `push`,
/// and then one of `finish`.
///
/// If the node has a partitioning, each batch of arguments has one more column, a boolean that is
/// true on the first row of each group. If the node keeps its input, each batch that is emitted
/// must have one more column, an int that says which row of the latest batch of arguments each row
/// was made from.
pub trait Mapping: Send {
    fn push(&mut self, args: Batch, emit: Emit) -> Result<Flow>;
    fn finish(&mut self, emit: Emit) -> Result<Flow>;
}

impl fmt::Debug for Mapper {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}
