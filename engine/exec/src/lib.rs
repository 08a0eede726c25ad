//! Runs optimized plans on all cores.
//!
//! - `planner` turns a plan into a tree of `physical` nodes, which know columns by position.
//! - Opening a node runs what it must see whole, and gives a `pipeline`: numbered morsels, and the
//!   operators that their batches are pushed through.
//! - `rows` holds what operators keep, in memory or on disk, and cuts it into partitions.
//! - `keys` turns the keys of groups and joins into dense numbers.
//! - `aggregate`, `join`, `map_rows`, `sort` and `window` are the large operators, `operators` the small ones.
//!
//! The order of rows never depends on the number of threads.

mod aggregate;
mod allocator;
mod cache;
mod compact;
mod context;
mod join;
mod keys;
mod map_rows;
mod metrics;
mod operators;
mod panic;
mod physical;
mod pipeline;
mod planner;
mod query;
mod rows;
mod runtime;
mod sort;
mod threads;
mod window;
mod write;

use std::sync::Arc;

use tributary_plan::{Batch, Flow, Plan, ReadFacts, Result, Schema, Settings, Source, Staged};

pub use allocator::CountingAllocator;
use cache::CachedSource;
use context::{Context, Reads};
use metrics::Metrics;
use physical::Physical;
use pipeline::Pipeline;
pub use query::{Progress, QueryGroup, QueryHandle};
use rows::RowBuffer;
pub use runtime::Runtime;

/// The optimized roots of one job. What they share is computed once.
pub struct Execution {
    roots: Vec<Physical>,
    queries: QueryGroup,
    settings: Arc<Settings>,
    reads: Reads,
}

impl Execution {
    pub fn new(queries: &QueryGroup, roots: &[Plan], settings: Arc<Settings>) -> Result<Self> {
        Ok(Self {
            roots: planner::plan_roots(roots)?,
            queries: queries.clone(),
            settings,
            reads: Reads::default(),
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
        self.run(root, |pipeline, context| {
            pipeline.run_in_order(context, consume, &|| Ok(false))
        })
    }

    /// Encodes the rows on all cores and appends them in order. The caller prepares and commits.
    pub fn write(&self, root: usize, staged: &dyn Staged) -> Result<()> {
        self.run(root, |pipeline, context| {
            write::write(pipeline, &self.roots[root].types(), staged, context)
        })
    }

    /// Keeps the rows, within the memory limit, and gives a source that reads them.
    pub fn cache(
        &self,
        root: usize,
        schema: Schema,
        description: String,
    ) -> Result<Arc<dyn Source>> {
        let runs = self.run(root, |pipeline, context| {
            let rows = RowBuffer::new(context, &Metrics::default()).collect(pipeline)?;
            Ok(rows.into_runs(context.morsel_rows(), usize::MAX).into())
        })?;
        Ok(Arc::new(CachedSource {
            schema,
            description,
            runs,
        }))
    }

    /// What each scan has read so far.
    pub fn reads(&self) -> Vec<(Arc<dyn Source>, ReadFacts)> {
        self.reads.lock().clone()
    }

    /// Opens a root on a query's threads, and gives its pipeline to `consume`.
    fn run<T: Send>(
        &self,
        root: usize,
        consume: impl FnOnce(Pipeline, &Context) -> Result<T> + Send,
    ) -> Result<T> {
        self.queries.with_query(|query| {
            query.open_account();
            let context = Context {
                query,
                settings: self.settings.clone(),
                reads: self.reads.clone(),
            };
            consume(self.roots[root].open(&context)?, &context)
        })
    }
}
