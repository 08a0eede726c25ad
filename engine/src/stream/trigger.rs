//! When a stream runs its batches, and when it ends.

use std::str::FromStr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use tributary_plan::{Error, Result};

/// When a stream runs its batches, and whether it ends by itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trigger {
    /// Runs a batch at most this often, until the stream is stopped.
    Every(Duration),
    /// Reads all that has arrived, in batches of the sizes that the inputs allow, and then ends.
    AvailableNow,
    /// Reads all that has arrived in one batch, and then ends.
    Once,
}

/// By default, a batch runs as soon as data arrives.
impl Default for Trigger {
    fn default() -> Self {
        Self::Every(Duration::ZERO)
    }
}

impl FromStr for Trigger {
    type Err = Error;

    /// Parses `once`, `availableNow`, `processingTime(500)` or `continuous(1 second)`.
    fn from_str(text: &str) -> Result<Self> {
        let lower = text.trim().to_lowercase();
        let (name, interval) = match lower.strip_suffix(')').and_then(|it| it.split_once('(')) {
            Some((name, interval)) => (name.trim(), interval.trim().trim_matches(['\'', '"'])),
            None => (lower.as_str(), ""),
        };
        match (name, interval) {
            ("once", "") => Ok(Self::Once),
            ("availablenow", "") => Ok(Self::AvailableNow),
            ("processingtime" | "continuous", interval) if !interval.is_empty() => {
                let interval = match interval.parse() {
                    Ok(millis) => Duration::from_millis(millis),
                    Err(_) => u64::try_from(tributary_sql::parse_duration(interval)?)
                        .map(Duration::from_micros)
                        .map_err(|_| Error::plain("a trigger's interval cannot be negative"))?,
                };
                Ok(Self::Every(interval))
            }
            _ => Err(Error::plain("unknown trigger")
                .with_detail(format!("it is '{text}'"))
                .with_help(
                    "the triggers are once, availableNow, processingTime(MILLIS) and \
                     continuous(MILLIS)",
                )),
        }
    }
}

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
pub(crate) struct Running {
    is_stopped: bool,
    signals: Vec<StopSignal>,
}

impl Running {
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

impl Trigger {
    /// How long to wait before the next look for data, if the last look began at `began`. It gives
    /// `None` if the stream should end.
    pub(super) fn pause(self, began: Instant, found_data: bool) -> Option<Duration> {
        const SHORTEST_POLL: Duration = Duration::from_millis(20);
        const LONGEST_POLL: Duration = Duration::from_secs(5);
        let spent = began.elapsed();
        match self {
            Self::Every(interval) if found_data => Some(interval.saturating_sub(spent)),
            // An idle stream waits nine times as long as a look for data took, so that listing a
            // large folder uses about a tenth of its time.
            Self::Every(interval) => {
                let poll = (spent * 9).clamp(SHORTEST_POLL, LONGEST_POLL);
                Some(interval.saturating_sub(spent).max(poll))
            }
            Self::AvailableNow | Self::Once => found_data.then_some(Duration::ZERO),
        }
    }
}
