//! Ctrl-C, or a scheduler's SIGTERM, fails the run like any error: what it staged is removed, and
//! lineage gets a FAIL event. Streams first get the chance to commit their current batch and end
//! normally.

use std::time::Duration;

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;
use tributary::{Error, Result, Session};

/// A run that has not ended this long after it was cancelled is stuck, for example on a pipe that
/// nobody reads. The signal then kills the process.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(5);

pub fn cancel_on_signal(session: &Session) -> Result<()> {
    let mut signals = Signals::new([SIGINT, SIGTERM])
        .map_err(|error| Error::plain(format!("cannot listen for signals: {error}")))?;
    let session = session.clone();
    std::thread::spawn(move || {
        let mut signals = signals.forever();
        let mut signal = signals.next();
        if session.stop_streams() {
            log::warn!("ending after the batch in hand; a second signal gives that batch up");
            signal = signals.next();
        }
        if let Some(signal) = signal {
            session.cancel();
            std::thread::sleep(SHUTDOWN_TIMEOUT);
            let _ = emulate_default_handler(signal);
        }
    });
    Ok(())
}
