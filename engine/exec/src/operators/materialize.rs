//! Operators that materialize their input: limits, views that are used several times, and recursive
//! queries.

use std::sync::Arc;

use parking_lot::Mutex;
use tributary_plan::{Batch, Error, Flow, Result, SqlWriter};

use crate::compact::compact;
use crate::context::Context;
use crate::physical::{Operation, Physical};
use crate::pipeline::Pipeline;
use crate::rows::{RowBuffer, Rows};

pub(crate) struct Limit {
    pub offset: usize,
    pub count: usize,
}

impl Operation for Limit {
    fn open<'a>(&'a self, node: &'a Physical, context: &'a Context) -> Result<Pipeline<'a>> {
        if self.count == 0 {
            return Ok(Pipeline::default());
        }
        let buffer = RowBuffer::new(context, &node.metrics);
        let (mut to_skip, mut wanted, mut rows) = (self.offset, self.count, Rows::default());
        let mut take = |batch: Batch| {
            let skipped = to_skip.min(batch.rows);
            let taken = wanted.min(batch.rows - skipped);
            (to_skip, wanted) = (to_skip - skipped, wanted - taken);
            if taken > 0 {
                rows.chunks
                    .push(buffer.store(compact(batch.slice(skipped, taken)))?);
            }
            Ok(if wanted == 0 {
                Flow::Stop
            } else {
                Flow::Continue
            })
        };
        node.inputs[0]
            .open(context)?
            .run_in_order(context, &mut take, &|| Ok(false))?;
        Ok(rows.into_pipeline(context, &node.metrics))
    }
}

/// A view with several uses. It is computed when its first use is opened, and its rows are released
/// when its last one is.
pub(crate) struct Shared {
    plan: Physical,
    state: Mutex<SharedState>,
}

#[derive(Default)]
struct SharedState {
    /// The rows of each morsel are stored apart. A seeded `rand()` depends on the morsel, and must
    /// give the same values whether or not the view is shared.
    rows: Option<Vec<Rows>>,
    uses_left: usize,
}

impl Shared {
    pub fn new(plan: Physical) -> Self {
        Self {
            plan,
            state: Mutex::default(),
        }
    }

    pub fn expect_uses(&self, uses: usize) {
        let mut state = self.state.lock();
        state.uses_left = state.uses_left.saturating_add(uses);
    }
}

pub(crate) struct SharedUse {
    pub shared: Arc<Shared>,
    pub columns: Vec<usize>,
}

impl Operation for SharedUse {
    fn open<'a>(&'a self, node: &'a Physical, context: &'a Context) -> Result<Pipeline<'a>> {
        let known = self.shared.state.lock().rows.take();
        let rows = match known {
            Some(rows) => rows,
            None => RowBuffer::new(context, &node.metrics)
                .collect_by_morsel(self.shared.plan.open(context)?)?,
        };
        let mut state = self.shared.state.lock();
        state.uses_left = state.uses_left.saturating_sub(1);
        state.rows = (state.uses_left > 0).then(|| rows.clone());
        Ok(Pipeline::of_parts(rows, &node.metrics, |rows, emit| {
            rows.emit(context, &mut |batch| emit(batch.project(&self.columns)))
        }))
    }

    fn remark(&self, _: &mut SqlWriter) -> Option<String> {
        Some("computed once".to_owned())
    }

    fn shared_input(&self) -> Option<&Physical> {
        Some(&self.shared.plan)
    }
}

/// The rows that the previous round of a recursive query produced.
pub(crate) type Round = Arc<Mutex<Rows>>;

/// A recursive query. Its inputs are the anchor, which runs once, and the step, which runs until it
/// produces no rows.
pub(crate) struct Recursion {
    pub name: Arc<str>,
    pub round: Round,
    pub max_rounds: usize,
    /// How many rows a `LIMIT` above asks for. The recursion stops there, even if it would never
    /// end by itself.
    pub wanted_rows: usize,
}

impl Operation for Recursion {
    fn open<'a>(&'a self, node: &'a Physical, context: &'a Context) -> Result<Pipeline<'a>> {
        let buffer = RowBuffer::new(context, &node.metrics);
        let mut all = Rows::default();
        let mut newest = buffer.collect(node.inputs[0].open(context)?)?;
        let (mut rounds, mut rows) = (0, 0);
        while newest.count() > 0 {
            rounds += 1;
            rows += newest.count();
            if rounds > self.max_rounds {
                return Err(self.too_deep());
            }
            all.chunks.extend_from_slice(&newest.chunks);
            if rows >= self.wanted_rows {
                break;
            }
            *self.round.lock() = newest;
            newest = buffer.collect(node.inputs[1].open(context)?)?;
        }
        *self.round.lock() = Rows::default();
        Ok(all.into_pipeline(context, &node.metrics))
    }
}

impl Recursion {
    fn too_deep(&self) -> Error {
        let Self {
            name, max_rounds, ..
        } = self;
        let message = format!("`{name}` still made rows after {max_rounds} rounds");
        Error::new("RECURSION_LEVEL_LIMIT_EXCEEDED", message)
            .with_help("give it a condition that ends it, or a higher MAX RECURSION LEVEL")
    }
}

pub(crate) struct PreviousRound(pub Round);

impl Operation for PreviousRound {
    fn open<'a>(&'a self, node: &'a Physical, context: &'a Context) -> Result<Pipeline<'a>> {
        Ok(self.0.lock().clone().into_pipeline(context, &node.metrics))
    }
}
