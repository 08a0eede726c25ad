//! A line on the terminal that shows that work goes on.

use std::io::IsTerminal;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use indicatif::{HumanCount, ProgressBar};
use tributary::Session;

const REFRESH: Duration = Duration::from_millis(150);

/// Shows nothing unless standard error is a terminal, and nothing for quick work.
pub fn while_showing<T>(session: &Session, work: impl FnOnce() -> T) -> T {
    if !std::io::stderr().is_terminal() {
        return work();
    }
    let (working, done) = mpsc::channel::<()>();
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
