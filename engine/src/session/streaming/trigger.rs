//! When a stream runs its batches.

use std::str::FromStr;
use std::time::{Duration, Instant};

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

impl Trigger {
    /// How long to wait before the next look for data, if the last look began at `began`. It gives
    /// `None` if the stream should end.
    pub(crate) fn pause(self, began: Instant, found_data: bool) -> Option<Duration> {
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
