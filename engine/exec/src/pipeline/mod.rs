//! Numbered morsels, and the operators that their batches are pushed through.

mod driver;
mod in_order;

use std::sync::Arc;

use parking_lot::Mutex;
use tributary_plan::{Batch, Emit, Flow, MorselReader, Result, Scan};

use crate::physical::Metrics;

/// One for each thread. It may pass on any number of batches; empty ones go no further.
pub(crate) trait Operator: Send {
    fn push(&mut self, batch: Batch, next: Emit) -> Result<Flow>;
}

/// Ends a pipeline. Each thread fills a state of its own, and sees its morsels in rising order.
pub(crate) trait Collector: Sync {
    type Local: Send;

    fn local(&self) -> Self::Local;

    fn push(&self, local: &mut Self::Local, morsel: usize, batch: Batch) -> Result<Flow>;

    /// Told of every morsel that was started, whether it gave rows or not.
    fn end_morsel(&self, _morsel: usize, outcome: Result<Flow>) -> Result<Flow> {
        outcome
    }
}

/// Segments in row order: several after a union, or after a join that ends with unmatched rows.
#[derive(Default)]
pub(crate) struct Pipeline<'a> {
    segments: Vec<Segment<'a>>,
}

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
    /// The number of the segment's first morsel among all that pass this stage.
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

    /// A morsel for each part, whose memory is free as soon as it has been read.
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

    /// These rows and then the other's; both may be computed at once.
    pub fn chain(mut self, other: Self) -> Self {
        self.segments.extend(other.segments);
        self
    }

    /// These rows and then the other's, which are not computed until all of these are.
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

/// Leaves the function if a consumer wants no more rows.
macro_rules! proceed {
    ($flow:expr) => {
        if $flow? == tributary_plan::Flow::Stop {
            return Ok(tributary_plan::Flow::Stop);
        }
    };
}
pub(crate) use proceed;

/// Emits a batch of any size, `rows` at a time.
pub(crate) fn emit_in_chunks(batch: &Batch, rows: usize, emit: Emit) -> Result<Flow> {
    for chunk in batch.chunks(rows) {
        proceed!(emit(chunk));
    }
    Ok(Flow::Continue)
}

/// Where a row stands in a pipeline's output, as a number that grows from row to row.
#[derive(Default)]
pub(crate) struct Positions {
    next: i64,
}

impl Positions {
    /// That leaves room for 8 million morsels of a trillion rows.
    const ROW_BITS: u32 = 40;

    /// Adds a bigint column.
    pub fn append_to(&mut self, batch: &mut Batch, morsel: usize) {
        let first = self.next.max((morsel as i64) << Self::ROW_BITS);
        self.next = first + batch.rows as i64;
        let positions: Vec<i64> = (first..self.next).collect();
        batch
            .columns
            .push(tributary_plan::Flat::from(positions).into());
    }
}
