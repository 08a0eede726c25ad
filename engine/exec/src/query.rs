//! What one query owns: its threads, its cancel flag, its progress and its account of memory.

use std::cell::RefCell;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use tributary_plan::{Error, MemoryAccount, MemoryPool, Result};

use crate::allocator::Meter;
use crate::panic::without_panic;
use crate::runtime::Runtime;

thread_local! {
    /// The query that this thread is working for. Work that it starts belongs to that query too.
    static CURRENT: RefCell<Option<Query>> = const { RefCell::new(None) };
}

/// How much work has been done so far.
#[derive(Clone, Copy, Debug, Default)]
pub struct Progress {
    /// The parts of inputs that have been processed.
    pub morsels_done: u64,
    /// The parts that are known of. This grows as each pipeline begins.
    pub morsels: u64,
    /// The rows of the parts that are done.
    pub rows: u64,
    /// The most memory that a finished query has had allocated at once. It is 0 unless the program's
    /// allocator is a [`CountingAllocator`](crate::CountingAllocator).
    pub peak_bytes: usize,
}

#[derive(Default)]
struct Status {
    is_cancelled: AtomicBool,
    morsels: AtomicU64,
    morsels_done: AtomicU64,
    rows: AtomicU64,
    peak_bytes: AtomicUsize,
}

impl Status {
    fn progress(&self) -> Progress {
        Progress {
            morsels_done: self.morsels_done.load(Relaxed),
            morsels: self.morsels.load(Relaxed),
            rows: self.rows.load(Relaxed),
            peak_bytes: self.peak_bytes.load(Relaxed),
        }
    }
}

/// Watches and cancels one query from another thread. Clones stand for the same query.
#[derive(Clone, Default)]
pub struct QueryHandle(Arc<Status>);

impl QueryHandle {
    /// Makes the query fail soon, with nothing written. If it has not begun, it will fail then.
    pub fn cancel(&self) {
        self.0.is_cancelled.store(true, Relaxed);
    }

    /// Fails if the query that the calling thread is working for has been cancelled. A function that
    /// waits for long should ask now and then.
    pub fn check_current() -> Result<()> {
        CURRENT.with_borrow(|query| query.as_ref().map_or(Ok(()), Query::check_cancelled))
    }

    /// How much work the query has done.
    pub fn progress(&self) -> Progress {
        self.0.progress()
    }
}

/// The queries of one session, which can be watched and cancelled together.
#[derive(Clone)]
pub struct QueryGroup(Arc<Group>);

struct Group {
    runtime: Runtime,
    status: Status,
    running: AtomicUsize,
    /// Whether a query has failed because the group was cancelled. Until then, the request stands.
    has_stopped_query: AtomicBool,
}

impl QueryGroup {
    pub fn new(runtime: Runtime) -> Self {
        Self(Arc::new(Group {
            runtime,
            status: Status::default(),
            running: AtomicUsize::new(0),
            has_stopped_query: AtomicBool::new(false),
        }))
    }

    pub fn runtime(&self) -> &Runtime {
        &self.0.runtime
    }

    /// Does `work` on a query's threads, where stacks are deep and a panic becomes an error. That is
    /// the query which this thread is working for, or else a new one.
    pub fn install<T: Send>(&self, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        self.with_query(|_| work())
    }

    /// As [`QueryGroup::install`], always as a new query, which `handle` stands for.
    pub fn install_as<T: Send>(
        &self,
        handle: &QueryHandle,
        work: impl FnOnce() -> Result<T> + Send,
    ) -> Result<T> {
        self.start(handle.clone(), |_| work())
    }

    pub(crate) fn with_query<T: Send>(
        &self,
        work: impl FnOnce(Query) -> Result<T> + Send,
    ) -> Result<T> {
        match self.current() {
            Some(query) => without_panic(|| work(query)),
            None => self.start(QueryHandle::default(), work),
        }
    }

    fn current(&self) -> Option<Query> {
        let current = CURRENT.with_borrow(Clone::clone);
        current.filter(|query| Arc::ptr_eq(&query.0.group.0, &self.0))
    }

    fn start<T: Send>(
        &self,
        handle: QueryHandle,
        work: impl FnOnce(Query) -> Result<T> + Send,
    ) -> Result<T> {
        self.0.running.fetch_add(1, Relaxed);
        let result = self.0.runtime.on_own_pool(|meter| {
            let query = Query(Arc::new(Running {
                group: self.clone(),
                handle,
                meter,
                account: OnceLock::new(),
            }));
            let result = query.enter(|| without_panic(|| work(query.clone())));
            for status in query.statuses() {
                status.peak_bytes.fetch_max(query.0.meter.peak(), Relaxed);
            }
            result
        });
        if self.0.running.fetch_sub(1, Relaxed) == 1 && self.0.has_stopped_query.load(Relaxed) {
            self.resume();
        }
        result
    }

    /// Makes every query that is computing rows fail soon, or if none is, the next that does.
    pub fn cancel(&self) {
        self.0.status.is_cancelled.store(true, Relaxed);
    }

    /// Takes back a [`QueryGroup::cancel`].
    pub fn resume(&self) {
        self.0.status.is_cancelled.store(false, Relaxed);
        self.0.has_stopped_query.store(false, Relaxed);
    }

    /// The totals of all the group's queries, finished or not.
    pub fn progress(&self) -> Progress {
        self.0.status.progress()
    }

    /// The most memory that the query which this thread is working for has had allocated so far.
    pub fn current_peak_bytes(&self) -> usize {
        self.current().map_or(0, |query| query.0.meter.peak())
    }

    /// Fails if the group has been cancelled, or the query that this thread is working for.
    pub fn check_cancelled(&self) -> Result<()> {
        match self.current() {
            Some(query) => query.check_cancelled(),
            None => self.check_group(),
        }
    }

    fn check_group(&self) -> Result<()> {
        if self.0.status.is_cancelled.load(Relaxed) {
            self.0.has_stopped_query.store(true, Relaxed);
            return Err(cancelled());
        }
        Ok(())
    }
}

/// A query that is running.
#[derive(Clone)]
pub(crate) struct Query(Arc<Running>);

struct Running {
    group: QueryGroup,
    handle: QueryHandle,
    /// What the query's threads have allocated.
    meter: Arc<Meter>,
    /// It is opened when the first rows are computed, so that planning takes no share of memory.
    account: OnceLock<MemoryAccount>,
}

impl Query {
    /// Marks this thread as working for the query while `work` runs. `work` must not panic.
    pub fn enter<T>(&self, work: impl FnOnce() -> T) -> T {
        let outer = CURRENT.replace(Some(self.clone()));
        let result = work();
        CURRENT.set(outer);
        result
    }

    pub fn threads(&self) -> usize {
        self.0.group.runtime().threads()
    }

    pub fn memory(&self) -> &MemoryPool {
        self.0.group.runtime().memory()
    }

    /// Counts the query among those that divide the threads' share of memory, until it ends.
    pub fn open_account(&self) {
        self.0.account.get_or_init(|| self.memory().open_account());
    }

    pub fn check_cancelled(&self) -> Result<()> {
        if self.0.handle.0.is_cancelled.load(Relaxed) {
            return Err(cancelled());
        }
        self.0.group.check_group()?;
        self.0.group.runtime().check_allocated(&self.0.meter)
    }

    pub fn count_planned(&self, morsels: usize) {
        for status in self.statuses() {
            status.morsels.fetch_add(morsels as u64, Relaxed);
        }
    }

    pub fn count_morsel(&self, rows: usize) {
        for status in self.statuses() {
            status.morsels_done.fetch_add(1, Relaxed);
            status.rows.fetch_add(rows as u64, Relaxed);
        }
    }

    fn statuses(&self) -> [&Status; 2] {
        [&self.0.handle.0, &self.0.group.0.status]
    }
}

fn cancelled() -> Error {
    Error::plain("the query was cancelled")
}
