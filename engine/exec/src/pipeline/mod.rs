//! Pipelines. A pipeline's source is cut into numbered morsels, which are the units of work that
//! threads take. Each batch of a morsel is pushed through the pipeline's operators and into a
//! collector.

mod driver;
mod in_order;

use std::sync::Arc;

use parking_lot::Mutex;
use tributary_plan::{Batch, Emit, Flow, MorselReader, Result, Scan, Settings};

use crate::metrics::Metrics;

/// A streaming step of a pipeline, such as a filter. Each thread has its own instance. For each
/// batch that it gets, it may pass on any number of batches; the driver drops empty ones.
pub(crate) trait Operator: Send {
    fn push(&mut self, batch: Batch, next: Emit) -> Result<Flow>;

    /// Called after a morsel's last batch, for an operator that holds rows back.
    fn end_morsel(&mut self, _next: Emit) -> Result<Flow> {
        Ok(Flow::Continue)
    }
}

/// The sink of a pipeline. Each thread fills its own `Local` state, and sees its morsels in rising
/// order.
pub(crate) trait Collector: Sync {
    type Local: Send;

    fn local(&self) -> Self::Local;

    fn push(&self, local: &mut Self::Local, morsel: usize, batch: Batch) -> Result<Flow>;

    /// Called at the end of every morsel that was started, whether or not it produced rows.
    fn end_morsel(&self, _morsel: usize, outcome: Result<Flow>) -> Result<Flow> {
        outcome
    }
}

/// The segments that produce a node's rows, in the order of those rows. There are several after a
/// union, or after a join that emits its unmatched build rows last.
#[derive(Default)]
pub(crate) struct Pipeline<'a> {
    segments: Vec<Segment<'a>>,
}

/// A source, and the operators that its batches pass through.
struct Segment<'a> {
    source: Box<dyn Scan + 'a>,
    metrics: &'a Metrics,
    stages: Vec<Stage<'a>>,
    /// Whether it may start only when all the segments before it have ended.
    waits: bool,
}

#[derive(Clone)]
struct Stage<'a> {
    make: Arc<dyn Fn() -> Result<Box<dyn Operator + 'a>> + Send + Sync + 'a>,
    metrics: &'a Metrics,
    /// The number of the segment's first morsel, counted over all the segments that pass through
    /// this stage. It seeds the stage's random functions.
    first_morsel: usize,
}

impl<'a> Pipeline<'a> {
    pub fn of_scan(source: impl Scan + 'a, metrics: &'a Metrics) -> Self {
        let segment = Segment {
            source: Box::new(source),
            metrics,
            stages: Vec::new(),
            waits: false,
        };
        Self {
            segments: vec![segment],
        }
    }

    pub fn morsels(&self) -> usize {
        self.segments.iter().map(|it| it.source.morsels()).sum()
    }

    /// A pipeline with one morsel for each part. A part is dropped, and its memory freed, as soon
    /// as it has been read.
    pub fn of_parts<T: Send + 'a>(
        parts: impl IntoIterator<Item = T>,
        metrics: &'a Metrics,
        read: impl Fn(T, Emit) -> Result<Flow> + Send + Sync + 'a,
    ) -> Self {
        let parts = parts.into_iter().map(Some).map(Mutex::new).collect();
        Self::of_scan(Parts { parts, read }, metrics)
    }

    /// Adds an operator, which `make` builds for each thread.
    pub fn through<O: Operator + 'a>(
        mut self,
        metrics: &'a Metrics,
        make: impl Fn() -> Result<O> + Send + Sync + 'a,
    ) -> Self {
        let mut stage = Stage {
            first_morsel: 0,
            make: Arc::new(move || Ok(Box::new(make()?))),
            metrics,
        };
        for segment in &mut self.segments {
            segment.stages.push(stage.clone());
            stage.first_morsel += segment.source.morsels();
        }
        self
    }

    /// This pipeline's rows followed by the other's. Both may be computed at the same time.
    pub fn chain(mut self, other: Self) -> Self {
        self.segments.extend(other.segments);
        self
    }

    /// This pipeline's rows followed by the other's, which does not start until this one has
    /// finished.
    pub fn and_afterwards(self, mut other: Self) -> Self {
        if let Some(first) = other.segments.first_mut() {
            first.waits = true;
        }
        self.chain(other)
    }
}

struct Parts<T, F> {
    parts: Vec<Mutex<Option<T>>>,
    read: F,
}

impl<T: Send, F: Fn(T, Emit) -> Result<Flow> + Send + Sync> Scan for Parts<T, F> {
    fn morsels(&self) -> usize {
        self.parts.len()
    }

    fn reader(&self) -> Result<Box<dyn MorselReader + '_>> {
        Ok(Box::new(self))
    }
}

impl<T: Send, F: Fn(T, Emit) -> Result<Flow> + Send + Sync> MorselReader for &Parts<T, F> {
    fn read(&mut self, morsel: usize, emit: Emit) -> Result<Flow> {
        let part = self.parts[morsel].lock().take();
        (self.read)(part.expect("a morsel is read once"), emit)
    }
}

/// Returns from the enclosing function if the consumer needs no more rows.
macro_rules! proceed {
    ($flow:expr) => {
        if $flow? == tributary_plan::Flow::Stop {
            return Ok(tributary_plan::Flow::Stop);
        }
    };
}
pub(crate) use proceed;

/// Emits a batch of any size in batches that are bounded in rows and in bytes.
pub(crate) fn emit_in_chunks(batch: &Batch, settings: &Settings, emit: Emit) -> Result<Flow> {
    for chunk in batch.chunks(settings.batch_rows) {
        proceed!(emit_in_slices(chunk, settings.memory.batch_bytes(), emit));
    }
    Ok(Flow::Continue)
}

/// Emits a batch whose rows may be large in slices of at most `max_bytes`.
pub(crate) fn emit_in_slices(batch: Batch, max_bytes: usize, emit: Emit) -> Result<Flow> {
    for slice in batch.slices(max_bytes) {
        proceed!(emit(slice));
    }
    Ok(Flow::Continue)
}

/// Numbers the rows of a pipeline's output so that the numbers rise in row order, whichever thread
/// computes them. The morsel is in the high bits.
#[derive(Default)]
pub(crate) struct Positions {
    next: i64,
}

impl Positions {
    /// The low bits count the rows of a morsel. This allows 8 million morsels of a trillion rows
    /// each.
    const ROW_BITS: u32 = 40;

    /// Adds the rows' positions to the batch, as a bigint column.
    pub fn append_to(&mut self, batch: &mut Batch, morsel: usize) {
        let first = self.next.max((morsel as i64) << Self::ROW_BITS);
        self.next = first + batch.rows as i64;
        let positions: Vec<i64> = (first..self.next).collect();
        batch
            .columns
            .push(tributary_plan::Flat::from(positions).into());
    }
}
