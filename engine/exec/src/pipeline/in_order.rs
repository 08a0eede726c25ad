//! Puts the batches of morsels that run side by side back in order.
//!
//! The earliest unfinished morsel passes its batches straight on. Later ones keep theirs, errors
//! too, until their turn: a limit never reports the error of a row that it did not need.

use std::collections::BTreeMap;

use parking_lot::{Condvar, Mutex, MutexGuard};
use tributary_plan::{Batch, Flow, Result};

use super::{Collector, Pipeline};
use crate::physical::Context;
use crate::rows::estimated_bytes;
use crate::runtime::without_panic;

/// How far a thread may run ahead: about a large row group.
const MOST_BYTES_AHEAD: usize = 48 << 20;

type Consume<'c> = &'c mut (dyn FnMut(Batch) -> Result<Flow> + Send);

/// Does a piece of the work that consuming has left, and says whether there was any.
type Help<'c> = &'c (dyn Fn() -> Result<bool> + Sync);

impl Pipeline<'_> {
    /// `consume` runs under a lock, so it should leave heavy work to `help`, which does not.
    pub fn run_in_order(self, context: &Context, consume: Consume, help: Help) -> Result<()> {
        let bytes_each = MOST_BYTES_AHEAD.min(context.worker_bytes() / 4);
        let collector = InOrder {
            queue: Mutex::new(Queue {
                consume,
                turn: 0,
                early: BTreeMap::new(),
                early_bytes: 0,
                ended: None,
            }),
            changed: Condvar::new(),
            help,
            most_early_bytes: bytes_each * context.runtime.threads(),
        };
        self.run(context, &collector)?;
        collector.queue.into_inner().ended.unwrap_or(Ok(()))
    }
}

struct InOrder<'c> {
    queue: Mutex<Queue<'c>>,
    changed: Condvar,
    help: Help<'c>,
    most_early_bytes: usize,
}

struct Queue<'c> {
    consume: Consume<'c>,
    turn: usize,
    early: BTreeMap<usize, Early>,
    early_bytes: usize,
    ended: Option<Result<()>>,
}

#[derive(Default)]
struct Early {
    batches: Vec<Batch>,
    bytes: usize,
    outcome: Option<Result<Flow>>,
}

impl Queue<'_> {
    fn note(&mut self, outcome: Result<Flow>) {
        if !matches!(outcome, Ok(Flow::Continue)) {
            self.ended.get_or_insert(outcome.map(drop));
        }
    }

    /// Passes on all that no longer waits for anything.
    fn advance(&mut self) {
        while let Some(early) = self.early.remove(&self.turn) {
            self.early_bytes -= early.bytes;
            for batch in early.batches {
                if self.ended.is_none() {
                    let outcome = without_panic(|| (self.consume)(batch));
                    self.note(outcome);
                }
            }
            let Some(outcome) = early.outcome else { return };
            self.note(outcome);
            self.turn += 1;
        }
    }
}

impl<'c> InOrder<'c> {
    /// Advances, helps, and waits while this thread is too far ahead.
    fn settle(&self, mut queue: MutexGuard<Queue<'c>>, morsel: usize) -> Flow {
        queue.advance();
        self.changed.notify_all();
        while queue.ended.is_none() {
            match MutexGuard::unlocked(&mut queue, || without_panic(self.help)) {
                Ok(true) => {}
                Ok(false) if morsel <= queue.turn => return Flow::Continue,
                Ok(false) if queue.early_bytes <= self.most_early_bytes => return Flow::Continue,
                Ok(false) if queue.ended.is_none() => self.changed.wait(&mut queue),
                Ok(false) => {}
                Err(error) => queue.note(Err(error)),
            }
        }
        self.changed.notify_all();
        Flow::Stop
    }
}

impl Collector for InOrder<'_> {
    type Local = ();

    fn local(&self) {}

    fn push(&self, _: &mut (), morsel: usize, batch: Batch) -> Result<Flow> {
        let bytes = estimated_bytes(&batch);
        let mut queue = self.queue.lock();
        queue.early_bytes += bytes;
        let early = queue.early.entry(morsel).or_default();
        early.bytes += bytes;
        early.batches.push(batch);
        Ok(self.settle(queue, morsel))
    }

    fn end_morsel(&self, morsel: usize, outcome: Result<Flow>) -> Result<Flow> {
        let failed = outcome.is_err();
        let mut queue = self.queue.lock();
        queue.early.entry(morsel).or_default().outcome = Some(outcome);
        let flow = self.settle(queue, morsel);
        Ok(if failed { Flow::Stop } else { flow })
    }
}
