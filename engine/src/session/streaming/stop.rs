//! Tells streams to end.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

/// Ends a stream once its current batch is committed. Clones share the signal.
#[derive(Clone, Default)]
pub struct StopSignal(Arc<(Mutex<bool>, Condvar)>);

impl StopSignal {
    /// Tells the stream to stop, and returns without waiting for it.
    pub fn stop(&self) {
        *self.0.0.lock() = true;
        self.0.1.notify_all();
    }

    /// Waits for the signal at most this long, and says whether it has come.
    pub fn wait(&self, timeout: Duration) -> bool {
        let mut is_stopped = self.0.0.lock();
        self.0.1.wait_while_for(&mut is_stopped, |it| !*it, timeout);
        *is_stopped
    }
}

/// The streams of a session, so that a signal can end them all.
#[derive(Default)]
pub(crate) struct RunningStreams {
    is_stopped: bool,
    signals: Vec<StopSignal>,
}

impl RunningStreams {
    pub fn add(&mut self, signal: &StopSignal) {
        if self.is_stopped {
            signal.stop();
        }
        self.signals.push(signal.clone());
    }

    pub fn remove(&mut self, signal: &StopSignal) {
        self.signals.retain(|it| !Arc::ptr_eq(&it.0, &signal.0));
    }

    pub fn stop_all(&mut self) -> bool {
        self.is_stopped = true;
        self.signals.iter().for_each(StopSignal::stop);
        !self.signals.is_empty()
    }
}
