//! The threads and the memory that a session's queries share.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};

use rayon::{ThreadPool, ThreadPoolBuilder};
use tributary_plan::{Error, Result};

use crate::memory::MemoryPool;

/// Planning recurses once for each level of a query. Pages that are never touched cost nothing.
const STACK_BYTES: usize = 256 << 20;

#[derive(Clone)]
pub struct Runtime(Arc<Shared>);

struct Shared {
    pool: ThreadPool,
    memory: Arc<MemoryPool>,
    /// How many calls of [`Runtime::install`] are under way.
    busy: AtomicUsize,
    cancelled: AtomicBool,
    /// Whether any work has failed for that. Until then, the request stands.
    has_stopped_work: AtomicBool,
    morsels: AtomicU64,
    morsels_done: AtomicU64,
    rows: AtomicU64,
}

/// Totals since the runtime started. `morsels` grows as each pipeline begins.
#[derive(Clone, Copy, Debug, Default)]
pub struct Progress {
    pub morsels_done: u64,
    pub morsels: u64,
    pub rows: u64,
}

impl Runtime {
    /// By default: every core, and a share of the machine's or the container's memory.
    pub fn new(threads: Option<usize>, memory_limit: Option<usize>) -> Result<Self> {
        let cores = || std::thread::available_parallelism().map_or(1, usize::from);
        let threads = threads.unwrap_or_else(cores).max(1);
        let pool = ThreadPoolBuilder::new()
            .num_threads(threads)
            .stack_size(STACK_BYTES)
            .thread_name(|index| format!("tributary-{index}"))
            .build()
            .map_err(|error| Error::plain(format!("cannot start {threads} threads: {error}")))?;
        Ok(Self(Arc::new(Shared {
            pool,
            memory: Arc::new(MemoryPool::new(memory_limit, threads)),
            busy: AtomicUsize::new(0),
            cancelled: AtomicBool::new(false),
            has_stopped_work: AtomicBool::new(false),
            morsels: AtomicU64::new(0),
            morsels_done: AtomicU64::new(0),
            rows: AtomicU64::new(0),
        })))
    }

    /// Does the work on the pool, where stacks are deep and a panic becomes an error.
    pub fn install<T: Send>(&self, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        self.0.busy.fetch_add(1, Relaxed);
        let result = self.0.pool.install(|| without_panic(work));
        if self.0.busy.fetch_sub(1, Relaxed) == 1 && self.0.has_stopped_work.load(Relaxed) {
            self.resume();
        }
        result
    }

    /// Makes all that is computing rows fail soon, or if nothing is, the next work that does.
    pub fn cancel(&self) {
        self.0.cancelled.store(true, Relaxed);
    }

    /// Takes back a [`Runtime::cancel`].
    pub fn resume(&self) {
        self.0.cancelled.store(false, Relaxed);
        self.0.has_stopped_work.store(false, Relaxed);
    }

    pub fn progress(&self) -> Progress {
        Progress {
            morsels_done: self.0.morsels_done.load(Relaxed),
            morsels: self.0.morsels.load(Relaxed),
            rows: self.0.rows.load(Relaxed),
        }
    }

    pub fn threads(&self) -> usize {
        self.0.pool.current_num_threads()
    }

    pub(crate) fn memory(&self) -> &Arc<MemoryPool> {
        &self.0.memory
    }

    pub fn check_cancelled(&self) -> Result<()> {
        if self.0.cancelled.load(Relaxed) {
            self.0.has_stopped_work.store(true, Relaxed);
            return Err(Error::plain("the query was cancelled"));
        }
        Ok(())
    }

    pub(crate) fn count_planned(&self, morsels: usize) {
        self.0.morsels.fetch_add(morsels as u64, Relaxed);
    }

    pub(crate) fn count_morsel(&self, rows: usize) {
        self.0.morsels_done.fetch_add(1, Relaxed);
        self.0.rows.fetch_add(rows as u64, Relaxed);
    }
}

pub(crate) fn without_panic<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| Err(panic_error(panic)))
}

fn panic_error(panic: Box<dyn Any + Send>) -> Error {
    let message = match panic.downcast::<String>() {
        Ok(message) => *message,
        Err(panic) => panic.downcast_ref::<&str>().unwrap_or(&"").to_string(),
    };
    Error::internal("the engine met a fault of its own").with_detail(message)
}
