//! Starts a micro-batch: asks the inputs what has arrived, and plans the query over those rows.

use std::sync::Arc;

use tributary_io::Offset;
use tributary_lineage::quality::QualityLog;
use tributary_plan::{DatasetName, Error, Plan, Result, Source};

use super::incremental::{Incremental, InputView};
use super::state::State;
use super::state_store::BatchContext;
use super::{Arrivals, Stream};
use crate::frame::DataFrame;
use crate::session::Session;
use crate::session::streaming::Trigger;

/// The rows that have arrived for one batch of a stream.
pub struct MicroBatch<'a> {
    pub(super) stream: &'a mut Stream,
    session: Session,
    pub(super) views: Vec<InputView>,
    pub(super) ends: Vec<Offset>,
    /// The new rows of each input, or `None` for an input that has none.
    pub(super) sources: Vec<Option<Arc<dyn Source>>>,
    pub(super) context: BatchContext,
    quality: QualityLog,
}

/// A batch with its query, not yet computed.
pub struct PlannedBatch<'a> {
    pub(super) batch: MicroBatch<'a>,
    pub(super) incremental: Incremental,
}

impl Stream {
    /// Asks each input what has arrived.
    fn arrivals(&mut self) -> Result<Arrivals> {
        let (done, is_single_batch) = (&self.record.done, self.setup.trigger == Trigger::Once);
        let inputs = self.setup.inputs.iter_mut().zip(&done.inputs);
        let mut arrivals = Vec::new();
        for ((input, position), progress) in inputs.zip(&mut self.progress.inputs) {
            let (source, from) = (&mut input.source, &position.offset);
            let (end, rows) = self.session.install(|| {
                let (mut end, mut next) = (from.clone(), source.next_end(from)?);
                while next != end {
                    end = next.clone();
                    if is_single_batch {
                        next = source.next_end(&end)?;
                    }
                }
                let rows = (end != *from).then(|| source.batch(from, &end));
                Ok((end, rows.transpose()?))
            })?;
            progress.lag = source.lag(&end);
            arrivals.push((end, rows));
        }
        Ok(arrivals)
    }

    /// Starts the next batch. It gives `None` if nothing has arrived and the watermark has not
    /// advanced.
    pub(super) fn next_batch(&mut self) -> Result<Option<MicroBatch<'_>>> {
        let closes_groups = self.watermark() != self.record.done.closed;
        let arrivals = match self.unfinished.take() {
            Some(same) if closes_groups || same.iter().any(|(_, rows)| rows.is_some()) => same,
            _ => self.arrivals()?,
        };
        let (ends, sources): (Vec<_>, Vec<_>) = arrivals.into_iter().unzip();
        let done = &self.record.done;
        let context = BatchContext {
            epoch: done.batches,
            first_row: done.rows_grouped,
            closed: done.closed.unwrap_or(i64::MIN),
            watermark: self.watermark().unwrap_or(i64::MIN),
        };
        if sources.iter().all(Option::is_none) && !closes_groups {
            return Ok(None);
        }
        let inputs = self.setup.inputs.iter().zip(&sources);
        let views = inputs.map(|(input, rows)| match rows {
            Some(rows) => input.view(rows),
            None => Ok(input.empty_view()),
        });
        Ok(Some(MicroBatch {
            session: self.session.fork(),
            views: views.collect::<Result<_>>()?,
            ends,
            sources,
            context,
            quality: QualityLog::default(),
            stream: self,
        }))
    }

    /// The watermark for the next batch. It follows the slowest input, and never goes back.
    fn watermark(&self) -> Option<i64> {
        let inputs = self.setup.inputs.iter().zip(&self.record.done.inputs);
        let of_inputs =
            inputs.filter_map(|(input, position)| Some((position.latest, input.watermark?.delay)));
        let of_steps = self
            .record
            .done
            .latest
            .iter()
            .copied()
            .zip(self.delays.iter().copied());
        let each = of_inputs.chain(of_steps).map(|(latest, delay)| {
            // Spark keeps watermarks in milliseconds.
            latest.map(|latest| (latest - latest.rem_euclid(1000)).saturating_sub(delay))
        });
        let slowest = each.min().flatten().filter(|_| self.has_timed_state);
        slowest.max(self.record.done.closed)
    }

    pub(super) fn update_progress(&mut self) {
        let (progress, done) = (&mut self.progress, &self.record.done);
        progress.epoch = done.batches.checked_sub(1);
        progress.state_rows = self.states.iter().map(State::rows).sum();
        progress.watermark = done.closed.and_then(|micros| {
            let time = jiff::Timestamp::from_microsecond(micros).ok()?;
            Some(time.to_string())
        });
        for (input, position) in progress.inputs.iter_mut().zip(&done.inputs) {
            input.offset = position.offset.clone();
        }
    }
}

impl<'a> MicroBatch<'a> {
    /// A copy of the stream's session, whose views and clock are this batch's own.
    pub fn session(&self) -> &Session {
        &self.session
    }

    /// The batch's rows of the input at this position in [`super::StreamSetup::inputs`].
    pub fn input(&self, position: usize) -> DataFrame {
        let plan = Plan::reference(&self.views[position].view);
        DataFrame::new(&self.session, &plan.into())
    }

    /// What the stream writes to.
    pub fn dataset(&self) -> DatasetName {
        self.stream.sink.dataset()
    }

    /// The batch's number. A stream's batches are numbered from 0, across all its runs.
    pub fn epoch(&self) -> u64 {
        self.stream.record.done.batches
    }

    /// Whether it reads nothing, and runs only to write the groups that the watermark has closed.
    pub fn only_closes_groups(&self) -> bool {
        self.sources.iter().all(Option::is_none)
    }

    /// The log of this batch's quality checks. What is added to it goes into the stream's next
    /// lineage event.
    pub fn quality(&self) -> &QualityLog {
        &self.quality
    }

    /// Plans the batch. `frame` must be the query that the stream was opened with, built on this
    /// batch's inputs.
    pub fn plan(self, frame: &DataFrame) -> Result<PlannedBatch<'a>> {
        let Stream {
            setup,
            states,
            record,
            plan: first,
            ..
        } = &*self.stream;
        let (plan, mode, origin) = (frame.plan(), setup.mode, &setup.origin);
        let incremental = self.session.install(|| {
            let incremental = Incremental::of(&plan, &self.views, mode, states, self.context)?;
            let signatures = incremental.stores.iter().map(|it| &it.meaning.signature);
            if plan.schema() != first.schema() || signatures.ne(&record.signatures) {
                let message = "the query's columns or their types have changed while it ran";
                return Err(Error::plain(message).at(origin));
            }
            Ok(incremental)
        })?;
        Ok(PlannedBatch {
            batch: self,
            incremental,
        })
    }
}

impl PlannedBatch<'_> {
    /// Gives what a frame over the query's views holds in this batch. A view that is an aggregate
    /// holds the groups that this batch emits.
    pub fn rows_of(&self, frame: &DataFrame) -> Result<DataFrame> {
        let (session, incremental) = (&self.batch.session, &self.incremental);
        DataFrame::resolved(session, |_| {
            Ok(incremental.over_batch(&frame.plan()).into())
        })
    }
}
