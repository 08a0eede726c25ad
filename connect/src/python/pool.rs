//! The idle workers of one session.

use std::num::NonZero;
use std::path::PathBuf;

use parking_lot::Mutex;
use tributary::Result;

use super::worker::Worker;

/// A pipeline may hold a worker for each of several functions, but few hold more than this many.
const IDLE_WORKERS_PER_CORE: usize = 2;

/// A thread that finds no idle worker starts one, so no query ever waits for another's.
pub(super) struct Pool {
    /// The folder of the session's artifacts.
    pub artifacts: PathBuf,
    idle: Mutex<Vec<Worker>>,
    most_idle: usize,
}

impl Pool {
    pub fn new(artifacts: PathBuf) -> Self {
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
        Self {
            artifacts,
            idle: Mutex::default(),
            most_idle: cores * IDLE_WORKERS_PER_CORE,
        }
    }

    /// Takes a worker, and prefers one that has this call loaded.
    pub fn take(&self, call: u64) -> Result<Worker> {
        loop {
            let mut idle = self.idle.lock();
            let has_call = |worker: &Worker| worker.loaded.iter().any(|(id, _)| *id == call);
            let position = idle
                .iter()
                .rposition(has_call)
                .or(idle.len().checked_sub(1));
            let worker = position.map(|position| idle.remove(position));
            drop(idle);
            match worker {
                Some(worker) if worker.has_exited() => {}
                Some(worker) => return Ok(worker),
                None => return Worker::start(),
            }
        }
    }

    /// Takes back a worker that has ended its run.
    pub fn give_back(&self, mut worker: Worker) {
        worker.deadline = None;
        let mut idle = self.idle.lock();
        if idle.len() < self.most_idle {
            idle.push(worker);
        }
    }
}
