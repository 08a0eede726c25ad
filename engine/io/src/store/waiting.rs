//! Threads for work that mostly waits for a server, and so needs more of them than there are cores.
//!
//! The calling thread blocks, and does not wait as rayon does. That would run other jobs of its
//! pool meanwhile, and deadlock if one of them wanted a lock that the caller holds.

use std::panic::resume_unwind;
use std::sync::{Mutex, OnceLock, PoisonError};
use std::thread;

use rayon::{ThreadPool, ThreadPoolBuilder};

const REQUESTS_AT_ONCE: usize = 24;
/// Schema inference runs on these threads and recurses into nested values, so they need a large
/// stack.
const STACK_BYTES: usize = 16 << 20;

/// Runs `work` so that its parallel iterators have a thread for each request under way.
pub(crate) fn with_many_threads<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    static POOL: OnceLock<Option<ThreadPool>> = OnceLock::new();
    let start = || {
        let builder = ThreadPoolBuilder::new().num_threads(REQUESTS_AT_ONCE);
        builder.stack_size(STACK_BYTES).build().ok()
    };
    match POOL.get_or_init(start) {
        Some(pool) if pool.current_thread_index().is_none() => {
            let outcome = thread::scope(|scope| scope.spawn(|| pool.install(work)).join());
            outcome.unwrap_or_else(|panic| resume_unwind(panic))
        }
        _ => work(),
    }
}

/// Works on several items at once, and takes up no more after one has failed.
pub(crate) fn for_each_at_once<T: Send, E: Send>(
    items: Vec<T>,
    most: usize,
    work: impl Fn(T) -> Result<(), E> + Sync,
) -> Result<(), E> {
    let helpers = items.len().min(most).saturating_sub(1);
    let queue = Mutex::new(items.into_iter());
    let left = || queue.lock().unwrap_or_else(PoisonError::into_inner);
    let next = || left().next();
    let drain = || {
        let outcome = std::iter::from_fn(next).try_for_each(&work);
        outcome.inspect_err(|_| *left() = Vec::new().into_iter())
    };
    thread::scope(|scope| {
        let helpers = Vec::from_iter((0..helpers).map(|_| scope.spawn(drain)));
        let own = drain();
        let joined = helpers.into_iter().map(|helper| helper.join());
        joined.fold(own, |outcome, other| {
            outcome.and(other.unwrap_or_else(|panic| resume_unwind(panic)))
        })
    })
}
