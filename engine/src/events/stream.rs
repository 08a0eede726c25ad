//! Reports a stream as one run: a START event, a RUNNING event now and then, and COMPLETE or FAIL.

use std::time::{Duration, Instant};

use tributary_lineage::EventType;
use tributary_lineage::facets::{self, StreamProgress};
use tributary_lineage::quality::QualityLog;
use tributary_plan::Result;

use super::Recorder;
use crate::output::{Action, Output};
use crate::session::Session;

/// The first batch is reported at once. Then the time between events doubles, within these bounds.
const SHORTEST_INTERVAL: Duration = Duration::from_secs(1);
const LONGEST_INTERVAL: Duration = Duration::from_secs(60);

pub(crate) struct StreamRecorder {
    recorder: Recorder,
    batches_reported: u64,
    last_reported: Instant,
    interval: Duration,
}

impl StreamRecorder {
    pub fn start(session: &Session, action: &Action, output: Output) -> Self {
        let mut recorder = Recorder::new(session, action);
        recorder
            .event
            .job
            .facets
            .insert(super::job_type("STREAMING"));
        let _ = session.install(|| {
            recorder.start(&[output]);
            Ok(())
        });
        Self {
            recorder,
            batches_reported: 0,
            last_reported: Instant::now(),
            interval: Duration::ZERO,
        }
    }

    /// Makes later events carry this batch's quality results, in the place of the previous batch's.
    pub fn note_quality(&mut self, log: &QualityLog) {
        self.recorder.quality = log.clone();
    }

    /// Sends a RUNNING event if there are new batches and an event is due. `pause` is how long the
    /// stream is about to sleep; an event that would fall due during that time is sent now.
    pub fn tick(&mut self, progress: &StreamProgress, pause: Duration) {
        let is_due = self.last_reported.elapsed().saturating_add(pause) >= self.interval;
        if progress.batches > self.batches_reported && is_due {
            (self.batches_reported, self.last_reported) = (progress.batches, Instant::now());
            self.interval = (self.interval * 2).clamp(SHORTEST_INTERVAL, LONGEST_INTERVAL);
            self.note(progress);
            self.recorder.event.advance(EventType::Running);
            self.recorder.send();
        }
    }

    pub fn finish(mut self, progress: &StreamProgress, outcome: &Result<()>) {
        self.note(progress);
        self.recorder.end(outcome.as_ref().err());
    }

    fn note(&mut self, progress: &StreamProgress) {
        let event = &mut self.recorder.event;
        event.run.facets.insert(progress.clone());
        for (output, (_, sink)) in event.outputs.iter_mut().zip(&self.recorder.sinks) {
            super::note_version(output, sink.committed_version());
            let statistics = facets::Statistics {
                row_count: progress.rows_written,
                size: Some(progress.bytes_written).filter(|bytes| *bytes > 0),
                ..facets::Statistics::default()
            };
            output
                .output_facets
                .insert(facets::OutputStatistics(statistics));
        }
    }
}
