//! The loop that runs a stream's batches, at the times that its trigger sets.

use std::time::{Duration, Instant};

use tributary_lineage::facets::StreamProgress;
use tributary_plan::{Error, Result};

use super::Stream;
use super::batch::MicroBatch;
use super::report::StreamEvent;
use crate::events::StreamRecorder;
use crate::output::Output;
use crate::output::Target;
use crate::session::streaming::{StopSignal, Trigger};

impl Stream {
    /// Gives a signal with which another thread can end the stream.
    pub fn stop_signal(&self) -> StopSignal {
        self.stop.clone()
    }

    /// Describes the stream's output, such as `parquet out/totals`.
    pub fn describe(&self) -> String {
        self.sink.describe()
    }

    /// Runs batches until the trigger or a signal ends the stream, or a batch fails. `each` must
    /// build the query on a batch's inputs, and commit it. Lineage records all the batches as one
    /// run.
    pub fn run(self, mut each: impl FnMut(MicroBatch) -> Result<()>) -> Result<StreamProgress> {
        self.run_watched(&mut each, &mut |_| ())
    }

    /// As [`Stream::run`], and tells `watch` what the stream is doing.
    pub(super) fn run_watched(
        mut self,
        each: &mut dyn FnMut(MicroBatch) -> Result<()>,
        watch: &mut dyn FnMut(StreamEvent),
    ) -> Result<StreamProgress> {
        let mut recorder = StreamRecorder::start(&self.session, &self.setup.action, self.output());
        let outcome = self.run_batches(each, watch, &mut recorder);
        let outcome =
            outcome.map_err(|error| crate::events::hide_variables(error, &[self.output()]));
        recorder.finish(&self.progress, &outcome);
        outcome.map(|()| std::mem::take(&mut self.progress))
    }

    fn output(&self) -> Output<'static> {
        Output::new(self.plan.clone(), Target::Sink(self.sink.clone()))
    }

    fn run_batches(
        &mut self,
        each: &mut dyn FnMut(MicroBatch) -> Result<()>,
        watch: &mut dyn FnMut(StreamEvent),
        recorder: &mut StreamRecorder,
    ) -> Result<()> {
        let trigger = self.setup.trigger;
        if matches!(trigger, Trigger::Once | Trigger::AvailableNow) {
            for (input, position) in self.setup.inputs.iter_mut().zip(&self.record.done.inputs) {
                input.source.freeze(&position.offset)?;
            }
        }
        let mut pause = Some(Duration::ZERO);
        while pause.is_some_and(|pause| !self.stop.wait(pause)) {
            let (began, epoch) = (Instant::now(), self.record.done.batches);
            let before = self.progress.clone();
            watch(StreamEvent::LookingForData);
            let batch = self.next_batch()?;
            let found_data = batch.is_some();
            if let Some(batch) = batch {
                let (session, looking) = (batch.session().clone(), began.elapsed());
                watch(StreamEvent::BatchStarted);
                recorder.note_quality(batch.quality());
                session.with_one_clock(|| each(batch))?;
                if self.record.done.batches == epoch {
                    return Err(Error::plain("a batch of the stream was not committed"));
                }
                self.settle_state()?;
                watch(StreamEvent::BatchCommitted(self.report(
                    before,
                    looking,
                    began.elapsed(),
                )));
            } else {
                watch(StreamEvent::NoData);
            }
            pause = trigger.pause(began, found_data);
            if pause != Some(Duration::ZERO) {
                self.finish_commit()?;
            }
            recorder.tick(&self.progress, pause.unwrap_or_default());
        }
        self.finish_commit()
    }

    /// Fits the state to the memory limit. The last batch must be gone by now, since its plans hold
    /// on to the state that came before it.
    fn settle_state(&mut self) -> Result<()> {
        let memory = self.session.settings().memory.clone();
        let mut states = self.states.iter_mut().zip(&self.layouts);
        states.try_for_each(|(state, layout)| state.settle(layout, &memory))
    }

    /// Waits until the checkpoint records the last batch as done, and then lets the inputs release
    /// what they kept for it.
    pub(super) fn finish_commit(&mut self) -> Result<()> {
        self.checkpoint.wait_for_commit()?;
        let mut inputs = self.setup.inputs.iter_mut().zip(&self.record.done.inputs);
        inputs.try_for_each(|(input, done)| input.source.release(&done.offset))
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        self.session.streams().remove(&self.stop);
    }
}
