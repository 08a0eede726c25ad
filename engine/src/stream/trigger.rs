//! When a stream runs its batches, and when it ends.

use std::str::FromStr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use tributary_plan::{Error, Result};

/// When a stream runs its batches, and whether it ends by itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trigger {
    /// A batch at most this often, for as long as the stream is not stopped.
    Every(Duration),
    /// All that has arrived, in batches of the sizes that the inputs allow.
    AvailableNow,
    /// All that has arrived, in one batch.
    Once,
}

/// As data arrives.
impl Default for Trigger {
    fn default() -> Self {
        Self::Every(Duration::ZERO)
    }
}

impl FromStr for Trigger {
    type Err = Error;

    /// `once`, `availableNow`, `processingTime(500)` or `continuous(1 second)`.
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

/// Ends a stream once the batch in hand is committed. Clones share the signal.
#[derive(Clone, Default)]
pub struct StopSignal(Arc<(Mutex<bool>, Condvar)>);

impl StopSignal {
    /// Returns at once.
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
    /// How long to wait after a look for data that began at `began`. `None` ends the stream.
    pub(super) fn pause(self, began: Instant, found_data: bool) -> Option<Duration> {
        const SHORTEST_POLL: Duration = Duration::from_millis(20);
        const LONGEST_POLL: Duration = Duration::from_secs(5);
        let spent = began.elapsed();
        match self {
            Self::Every(interval) if found_data => Some(interval.saturating_sub(spent)),
            // An idle stream spends a tenth of its time looking, however large its folder is.
            Self::Every(interval) => {
                let poll = (spent * 9).clamp(SHORTEST_POLL, LONGEST_POLL);
                Some(interval.saturating_sub(spent).max(poll))
            }
            Self::AvailableNow | Self::Once => found_data.then_some(Duration::ZERO),
        }
    }
}
