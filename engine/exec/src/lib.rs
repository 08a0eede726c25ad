//! Runs optimized plans on all cores.
//!
//! - `planner` turns a plan into a tree of `physical` nodes, which know columns by position.
//! - Opening a node runs what it must see whole, and gives a `pipeline`: numbered morsels, and the
//!   operators that their batches are pushed through.
//! - `rows` holds what operators keep, in `memory` or on disk, and cuts it into partitions.
//! - `keys` turns the keys of groups and joins into dense numbers.
//! - `aggregate`, `join`, `sort` and `window` are the large operators, `operators` the small ones.
//!
//! The order of rows never depends on the number of threads.

mod aggregate;
mod compact;
mod context;
mod join;
mod keys;
mod memory;
mod metrics;
mod operators;
mod physical;
mod pipeline;
mod planner;
mod rows;
mod runtime;
mod sort;
mod window;
mod write;

use std::sync::Arc;

use tributary_plan::{Batch, Flow, Plan, ReadFacts, Result, Settings, Source, Staged};

use context::Context;
use physical::Physical;
pub use runtime::{Progress, Runtime};

/// The optimized roots of one job. What they share is computed once.
pub struct Execution {
    roots: Vec<Physical>,
    context: Context,
}

impl Execution {
    pub fn new(runtime: &Runtime, roots: &[Plan], settings: Arc<Settings>) -> Result<Self> {
        Ok(Self {
            roots: planner::plan_roots(roots)?,
            context: Context::new(runtime.clone(), settings),
        })
    }

    /// The physical plan; with `analyze`, what each operator has done so far too.
    pub fn explain(&self, root: usize, analyze: bool) -> String {
        self.roots[root].explain(analyze)
    }

    /// Hands over the rows in order, holding few at a time.
    pub fn stream(
        &self,
        root: usize,
        consume: &mut (dyn FnMut(Batch) -> Result<Flow> + Send),
    ) -> Result<()> {
        self.context.runtime.install(|| {
            let pipeline = self.roots[root].open(&self.context)?;
            pipeline.run_in_order(&self.context, consume, &|| Ok(false))
        })
    }

    /// Encodes the rows on all cores and appends them in order. The caller prepares and commits.
    pub fn write(&self, root: usize, staged: &dyn Staged) -> Result<()> {
        self.context.runtime.install(|| {
            let pipeline = self.roots[root].open(&self.context)?;
            write::write(pipeline, staged, &self.context)
        })
    }

    /// What each scan has read so far.
    pub fn reads(&self) -> Vec<(Arc<dyn Source>, ReadFacts)> {
        self.context.reads.lock().clone()
    }
}
