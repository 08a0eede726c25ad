//! The rows, time and memory of one physical node, which `explain --analyze` shows.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

#[derive(Default)]
pub(crate) struct Metrics {
    rows: AtomicUsize,
    /// Summed over threads.
    nanos: AtomicUsize,
    peak_bytes: AtomicUsize,
    spilled_bytes: AtomicUsize,
}

impl Metrics {
    pub fn count(&self, rows: usize, time: Duration) {
        self.rows.fetch_add(rows, Relaxed);
        self.nanos.fetch_add(time.as_nanos() as usize, Relaxed);
    }

    pub fn timed<T>(&self, work: impl FnOnce() -> T) -> T {
        let start = Instant::now();
        let result = work();
        self.count(0, start.elapsed());
        result
    }

    pub fn note_memory(&self, bytes: usize) {
        self.peak_bytes.fetch_max(bytes, Relaxed);
    }

    pub fn count_spill(&self, bytes: usize) {
        self.spilled_bytes.fetch_add(bytes, Relaxed);
    }

    pub fn time(&self) -> Duration {
        Duration::from_nanos(self.nanos.load(Relaxed) as u64)
    }

    /// Writes the figures for `explain`, with `time` in place of the node's own.
    pub fn describe(&self, time: Duration) -> String {
        let megabytes = |bytes: &AtomicUsize| bytes.load(Relaxed) as f64 / f64::from(1 << 20);
        format!(
            "  {{rows={} time={:.1}ms memory={:.1}MB spill={:.1}MB}}",
            self.rows.load(Relaxed),
            time.as_secs_f64() * 1000.0,
            megabytes(&self.peak_bytes),
            megabytes(&self.spilled_bytes),
        )
    }
}
