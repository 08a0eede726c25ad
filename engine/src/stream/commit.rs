//! Computes a batch, and commits its output together with the checkpoint.
//!
//! Disk writes overlap with computing. The new state and the pending position are written while the
//! output is computed, and the position is recorded as done while the next batch is computed.

use std::mem::{replace, take};
use std::sync::Arc;

use parking_lot::Mutex;
use tributary_plan::{DataType, Expr, Flow, Plan, ReadFacts, Result, Source};

use super::batch::{MicroBatch, PlannedBatch};
use super::checkpoint::{InputPosition, Position};
use super::disk::panicked;
use super::incremental::Watermarked;
use super::state::{KeyLookup, NewState, State, StateUpdate};
use crate::frame::DataFrame;
use crate::output::Output;
use crate::output::Target;
use crate::provenance::aggregate;
use crate::run::{Computation, Prepared};

/// What the batch's plan gives besides its output.
struct SideOutputs {
    /// For each state, the keys that the batch looks up in it, if an index can use them.
    lookups: Vec<Option<Mutex<KeyLookup>>>,
    /// For each state, the rows that the batch adds.
    new_state: Vec<Mutex<NewState>>,
    /// For each watermark, the batch's latest event time.
    latest: Mutex<Vec<Option<i64>>>,
}

/// The stream's position and state after the batch. They take effect once its output is committed.
struct PendingCommit {
    position: Position,
    states: Vec<State>,
    /// For each state, how many rows came too late for it.
    late_rows: Vec<u64>,
}

impl PlannedBatch<'_> {
    /// Computes the `checks`, over the rows that [`PlannedBatch::rows_of`] gives, and then computes
    /// and commits the batch. If anything fails, the output does not change and the stream stays
    /// where it was.
    pub fn commit(&mut self, checks: Vec<Output>) -> Result<()> {
        let session = self.batch.session().clone();
        session.install(|| {
            let (prepared, next) = self.prepare(checks)?;
            self.batch.advance(prepared, next)
        })
    }

    /// As [`PlannedBatch::commit`], for a stream whose sink takes no rows. They are computed and kept
    /// for `function`, and the batch is committed once that has returned.
    pub(super) fn hand_over(
        &mut self,
        function: impl FnOnce(&DataFrame) -> Result<()> + Send,
    ) -> Result<()> {
        let session = self.batch.session().clone();
        session.install(|| {
            let earlier_attempt = self.batch.stream.record.pending.clone();
            let (mut prepared, next) = self.prepare(Vec::new())?;
            // A cached frame keeps its plan, so the lineage of what is made of it leads to the inputs.
            let rows = DataFrame::of_plan(&session, self.incremental.plan.clone())?.persist();
            let stream = &mut *self.batch.stream;
            let outcome = match Computation::new(&session, &[rows.plan()]) {
                Ok(filled) => {
                    prepared.reads.extend(filled.reads());
                    stream
                        .checkpoint
                        .check_is_held()
                        .and_then(|()| function(&rows))
                }
                // The function has not seen these rows, so their files may yet be mended.
                Err(error) => {
                    stream.record.pending = earlier_attempt;
                    stream.checkpoint.write(&stream.record).and(Err(error))
                }
            };
            rows.unpersist();
            outcome.and_then(|()| self.batch.advance(prepared, next))
        })
    }

    fn prepare(&mut self, checks: Vec<Output>) -> Result<(Prepared, PendingCommit)> {
        let (session, stores) = (self.batch.session().clone(), &self.incremental.stores);
        let lookups = stores.iter().zip(&self.batch.stream.states);
        let side_outputs = SideOutputs {
            lookups: lookups
                .map(|(store, state)| KeyLookup::new(store, state, &session).map(Mutex::new))
                .collect(),
            new_state: stores
                .iter()
                .map(|store| Mutex::new(NewState::new(store, &session)))
                .collect(),
            latest: Mutex::new(vec![None; self.incremental.watermarks.len()]),
        };
        let mut outputs = self.outputs(checks, &side_outputs)?;
        let this = Mutex::new(self);
        std::thread::scope(|threads| {
            let mut storing = None;
            let prepared = Prepared::new(&session, session.settings(), &mut outputs, &mut || {
                let updates = this.lock().state_updates(&side_outputs)?;
                let (this, latest) = (&this, take(&mut *side_outputs.latest.lock()));
                storing = Some(threads.spawn(move || this.lock().store(updates, &latest)));
                Ok(())
            });
            let stored = storing.and_then(|thread| thread.join().ok());
            Ok((prepared?, stored.ok_or_else(panicked)??))
        })
    }

    /// Lists all that the batch computes, in order: the checks, the side outputs, and last the rows
    /// for the sink.
    fn outputs<'o>(
        &self,
        checks: Vec<Output<'o>>,
        side_outputs: &'o SideOutputs,
    ) -> Result<Vec<Output<'o>>> {
        let (Self { batch, incremental }, mut outputs) = (self, checks);
        for check in &mut outputs {
            check.plan = incremental.over_batch(&check.plan);
        }
        let states = side_outputs.lookups.iter().zip(&side_outputs.new_state);
        for (store, (lookup, new_state)) in incremental.stores.iter().zip(states) {
            if let Some((lookup, (keys, wanted))) = lookup.as_ref().zip(store.lookup.clone()) {
                outputs.push(Output::of_plan(keys, move |keys| lookup.lock().push(&keys)));
                // Outputs are computed in order, so this one marks the end of the keys.
                outputs.push(Output::of_plan(Plan::one_row(), move |_| {
                    lookup.lock().finish(&wanted);
                    Ok(Flow::Continue)
                }));
            }
            outputs.push(Output::of_plan(
                Plan::reference(&store.new_state),
                move |rows| {
                    new_state.lock().push(rows)?;
                    Ok(Flow::Continue)
                },
            ));
        }
        let watermarks = incremental
            .watermarks
            .iter()
            .filter(|_| batch.stream.has_timed_state);
        for (
            number,
            Watermarked {
                view,
                watermark,
                conditions,
                ..
            },
        ) in watermarks.enumerate()
        {
            let own = view.plan.columns();
            let rows = Plan::reference(view).renamed(own);
            let max = aggregate("max", vec![own[watermark.column].expr()])?;
            let max = rows
                .filter(Expr::any(conditions.clone()))
                .aggregate(Vec::new(), vec![max]);
            outputs.push(Output::of_plan(max.fresh_copy(), move |row| {
                let latest = row.columns[0].value(0, &DataType::Timestamp);
                side_outputs.latest.lock()[number] = latest.as_integer();
                Ok(Flow::Continue)
            }));
        }
        let sink = Target::Sink(batch.stream.sink.clone());
        let written = Output::new(incremental.plan.clone(), sink);
        outputs.push(written.at(&batch.stream.setup.origin));
        Ok(outputs)
    }

    fn state_updates(&self, side_outputs: &SideOutputs) -> Result<Vec<StateUpdate>> {
        let Self { batch, incremental } = self;
        let stores = incremental.stores.iter().zip(&batch.stream.states);
        let each = stores.zip(&side_outputs.new_state);
        each.map(|((store, state), new_state)| {
            state.after(batch.session(), store, &mut new_state.lock())
        })
        .collect()
    }

    /// Writes the new state to the checkpoint, and records the position after this batch as
    /// pending.
    fn store(
        &mut self,
        updates: Vec<StateUpdate>,
        latest: &[Option<i64>],
    ) -> Result<PendingCommit> {
        let Self { batch, incremental } = self;
        let (epoch, folder) = (batch.epoch(), batch.stream.checkpoint.state_folder()?);
        let rows_grouped = updates.iter().map(|it| it.rows).max().unwrap_or(0);
        let late_rows = updates.iter().map(|it| it.late_rows).collect();
        let mut states = Vec::new();
        for (number, (state, store)) in updates.into_iter().zip(&incremental.stores).enumerate() {
            let path = folder.join(format!("{number}-{epoch}.arrow"));
            states.push(state.store(&path, &store.layout)?);
        }
        let stream = &mut *batch.stream;
        let inputs = stream.record.done.inputs.iter().zip(&batch.ends);
        let mut inputs = Vec::from_iter(inputs.map(|(old, end)| InputPosition {
            offset: end.clone(),
            ..*old
        }));
        let (mut before, mut latest_of_steps) = (stream.record.done.latest.iter(), Vec::new());
        for (watermark, &latest) in incremental.watermarks.iter().zip(latest) {
            match watermark.input {
                Some(input) => inputs[input].latest = inputs[input].latest.max(latest),
                None => latest_of_steps.push(before.next().copied().flatten().max(latest)),
            }
        }
        let position = Position {
            batches: epoch + 1,
            inputs,
            latest: latest_of_steps,
            closed: Some(batch.context.watermark).filter(|it| *it != i64::MIN),
            rows_grouped: batch.context.first_row + rows_grouped,
            states: states.iter().map(State::files).collect(),
        };
        stream.finish_commit()?;
        let mut inputs = stream.setup.inputs.iter_mut();
        inputs.try_for_each(|input| input.source.persist())?;
        stream.record.pending = Some(position.clone());
        stream.checkpoint.write(&stream.record)?;
        Ok(PendingCommit {
            position,
            states,
            late_rows,
        })
    }
}

impl MicroBatch<'_> {
    fn advance(&mut self, prepared: Prepared, next: PendingCommit) -> Result<()> {
        let written = prepared.reports.last().and_then(|it| it.written.as_ref());
        let (rows, bytes) = written.map_or((0, 0), |facts| (facts.rows, facts.bytes));
        let read = |source: &Option<_>| {
            let source = source.as_ref();
            source.map_or(0, |it| rows_read(it, &prepared.reads))
        };
        let read: Vec<_> = self.sources.iter().map(read).collect();
        self.stream.checkpoint.check_is_held()?;
        prepared.commit(&self.stream.session, self.epoch())?;

        let stream = &mut *self.stream;
        let before = replace(&mut stream.record.done, next.position);
        (stream.record.pending, stream.states) = (None, next.states);
        stream
            .checkpoint
            .start_commit(stream.record.clone(), before)?;

        let (progress, late_rows) = (&mut stream.progress, next.late_rows.iter().sum::<u64>());
        for ((_, late_rows), now) in stream.operators.iter_mut().zip(next.late_rows) {
            *late_rows = now;
        }
        if progress.late_rows == 0 && late_rows > 0 {
            let output = stream.sink.describe();
            log::warn!("rows for {output} came after the watermark had passed them");
        }
        progress.batches += 1;
        progress.late_rows += late_rows;
        progress.rows_written += rows;
        progress.bytes_written += bytes;
        for (input, rows) in progress.inputs.iter_mut().zip(read) {
            input.rows += rows;
        }
        stream.update_progress();
        Ok(())
    }
}

/// How many rows a batch read from a source. If it scanned the source several times, the largest
/// scan counts. A source without a dataset, such as `rate`, generates its rows and knows their
/// exact number.
fn rows_read(source: &Arc<dyn Source>, reads: &[(Arc<dyn Source>, ReadFacts)]) -> u64 {
    let Some(dataset) = source.dataset() else {
        return source.estimated_rows() as u64;
    };
    let scans = reads.iter();
    let own = scans.filter(|(scanned, _)| scanned.dataset().as_ref() == Some(&dataset));
    own.map(|(_, facts)| facts.rows).max().unwrap_or(0)
}
