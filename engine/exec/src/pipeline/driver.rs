//! Hands morsels to threads. All scheduling, cancelling and counting happens here.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tributary_plan::{Batch, Emit, Error, Flow, MorselReader, Result, set_current_morsel, working};

use super::{Collector, Operator, Pipeline, Segment, proceed};
use crate::context::Context;
use crate::metrics::Metrics;
use crate::panic::without_panic;
use crate::query::Query;

impl Pipeline<'_> {
    /// Runs the pipeline on all threads, and returns each thread's state of the collector. If
    /// several morsels fail, the error is that of the earliest.
    pub fn run<C: Collector>(self, context: &Context, collector: &C) -> Result<Vec<C::Local>> {
        let mut locals = Vec::new();
        let mut first_morsel = 0;
        for segments in self.segments.chunk_by(|_, next| !next.waits) {
            let phase = Phase::new(segments, first_morsel, &context.query);
            let workers = context.query.threads().min(phase.morsels());
            locals.resize_with(locals.len().max(workers), || collector.local());
            match &mut locals[..workers] {
                [] => {}
                [only] => phase.work(collector, only),
                [first, others @ ..] => rayon::in_place_scope(|scope| {
                    for local in others {
                        scope.spawn(|_| context.query.enter(|| phase.work(collector, local)));
                    }
                    phase.work(collector, first);
                }),
            }
            first_morsel += phase.morsels();
            if let Some((_, error)) = phase.failure.into_inner() {
                return Err(error);
            }
            if phase.stopped.into_inner() {
                break;
            }
        }
        Ok(locals)
    }
}

/// Segments that may all run at once.
struct Phase<'p, 'a> {
    segments: &'p [Segment<'a>],
    /// Where each segment's morsels start within the phase, and where the last one's end.
    starts: Vec<usize>,
    first_morsel: usize,
    query: &'p Query,
    next: AtomicUsize,
    stopped: AtomicBool,
    failure: Mutex<Option<(usize, Error)>>,
}

impl<'p, 'a> Phase<'p, 'a> {
    fn new(segments: &'p [Segment<'a>], first_morsel: usize, query: &'p Query) -> Self {
        let mut starts = vec![0];
        for (index, segment) in segments.iter().enumerate() {
            starts.push(starts[index] + segment.source.morsels());
        }
        query.count_planned(starts[segments.len()]);
        Self {
            segments,
            starts,
            first_morsel,
            query,
            next: AtomicUsize::new(0),
            stopped: AtomicBool::new(false),
            failure: Mutex::new(None),
        }
    }

    fn morsels(&self) -> usize {
        self.starts[self.segments.len()]
    }

    fn work<C: Collector>(&self, collector: &C, local: &mut C::Local) {
        working(|| self.read_morsels(collector, local));
    }

    fn read_morsels<C: Collector>(&self, collector: &C, local: &mut C::Local) {
        let mut current: Option<(usize, Worker)> = None;
        while !self.stopped.load(Relaxed) {
            let index = self.next.fetch_add(1, Relaxed);
            if index >= self.morsels() {
                return;
            }
            let segment = self.starts.partition_point(|start| *start <= index) - 1;
            let morsel = self.first_morsel + index;
            let outcome = without_panic(|| {
                self.query.check_cancelled()?;
                let worker = match current.take() {
                    Some((known, worker)) if known == segment => worker,
                    _ => Worker::new(&self.segments[segment], self.query)?,
                };
                let (_, worker) = current.insert((segment, worker));
                let mut collect = |batch| collector.push(local, morsel, batch);
                worker.read(index - self.starts[segment], &mut collect)
            });
            match collector.end_morsel(morsel, outcome) {
                Ok(Flow::Continue) => continue,
                Ok(Flow::Stop) => {}
                Err(error) => {
                    let mut failure = self.failure.lock();
                    if failure
                        .as_ref()
                        .is_none_or(|(earliest, _)| morsel < *earliest)
                    {
                        *failure = Some((morsel, error));
                    }
                }
            }
            self.stopped.store(true, Relaxed);
        }
    }
}

struct Running<'a> {
    operator: Box<dyn Operator + 'a>,
    metrics: &'a Metrics,
    first_morsel: usize,
}

/// One thread's reader and operators for one segment.
struct Worker<'p, 'a> {
    reader: Box<dyn MorselReader + 'p>,
    metrics: &'a Metrics,
    operators: Vec<Running<'a>>,
    query: &'p Query,
}

impl<'p, 'a> Worker<'p, 'a> {
    fn new(segment: &'p Segment<'a>, query: &'p Query) -> Result<Self> {
        let stages = segment.stages.iter();
        let operators = stages.map(|stage| {
            Ok(Running {
                operator: (stage.make)()?,
                metrics: stage.metrics,
                first_morsel: stage.first_morsel,
            })
        });
        Ok(Self {
            reader: segment.source.reader()?,
            metrics: segment.metrics,
            operators: operators.collect::<Result<_>>()?,
            query,
        })
    }

    fn read(&mut self, morsel: usize, collect: Emit) -> Result<Flow> {
        let mut rows = 0;
        let flow = measured(
            self.metrics,
            |emit| self.reader.read(morsel, emit),
            &mut |batch| {
                rows += batch.rows;
                push(&mut self.operators, morsel, batch, self.query, collect)
            },
        );
        self.query.count_morsel(rows);
        proceed!(flow);
        let mut operators = &mut self.operators[..];
        while let [first, later @ ..] = operators {
            proceed!(measured(
                first.metrics,
                |emit| first.operator.end_morsel(emit),
                &mut |batch| push(later, morsel, batch, self.query, collect),
            ));
            operators = later;
        }
        Ok(Flow::Continue)
    }
}

fn push(
    operators: &mut [Running],
    morsel: usize,
    batch: Batch,
    query: &Query,
    collect: Emit,
) -> Result<Flow> {
    query.check_cancelled()?;
    match operators {
        _ if batch.rows == 0 => Ok(Flow::Continue),
        [] => collect(batch),
        [first, later @ ..] => {
            let number = first.first_morsel + morsel;
            set_current_morsel(number);
            measured(
                first.metrics,
                |emit| first.operator.push(batch, emit),
                &mut |batch| {
                    let flow = push(later, morsel, batch, query, collect);
                    set_current_morsel(number);
                    flow
                },
            )
        }
    }
}

/// Runs `produce`, and adds its rows and its time to the metrics. The time spent in `consume` is
/// not counted.
fn measured(
    metrics: &Metrics,
    produce: impl FnOnce(Emit) -> Result<Flow>,
    consume: Emit,
) -> Result<Flow> {
    let (start, mut consuming, mut rows) = (Instant::now(), Duration::ZERO, 0);
    let flow = produce(&mut |batch| {
        rows += batch.rows;
        let handed_over = Instant::now();
        let flow = consume(batch);
        consuming += handed_over.elapsed();
        flow
    });
    metrics.count(rows, start.elapsed().saturating_sub(consuming));
    flow
}
