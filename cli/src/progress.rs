//! The progress line on the terminal.

use std::io::IsTerminal;
use std::time::{Duration, Instant};

use crossbeam_channel::RecvTimeoutError;
use indicatif::{HumanCount, ProgressBar};
use tributary::Session;

const REFRESH: Duration = Duration::from_millis(150);

/// Runs `work` and shows its progress. Nothing is shown if the work is quick, or if standard error
/// is no terminal.
pub fn with_spinner<T>(session: &Session, work: impl FnOnce() -> T) -> T {
    if !std::io::stderr().is_terminal() {
        return work();
    }
    let (working, done) = crossbeam_channel::bounded::<()>(0);
    std::thread::scope(|threads| {
        threads.spawn(move || {
            let line = ProgressBar::new_spinner();
            let began = Instant::now();
            let before = session.progress();
            while done.recv_timeout(REFRESH) == Err(RecvTimeoutError::Timeout) {
                let now = session.progress();
                line.set_message(format!(
                    "{} rows, {} of {} parts, {:.1} s",
                    HumanCount(now.rows - before.rows),
                    now.morsels_done - before.morsels_done,
                    now.morsels - before.morsels,
                    began.elapsed().as_secs_f64()
                ));
                line.tick();
            }
            line.finish_and_clear();
        });
        let result = work();
        drop(working);
        result
    })
}
