//! The memory limit, and how it is divided. All the queries of a runtime share one [`MemoryPool`],
//! which scans, sinks and functions find in their settings.
//!
//! | Share of the limit | What it is for |
//! |---|---|
//! | 3/8 | Rows that are buffered between pipelines or cached. They hold a [`Reservation`] |
//! | 1/8 | Further reservations, by readers, writers and stream state |
//! | 3/8 | What threads work on: batches, partitions, hash tables. Each thread has a fixed share |
//! | 1/8 | The program itself, and the allocator's slack |
//!
//! Whatever grows with the data either stays within a thread's share or reserves first. If the
//! reservation is refused, it spills, works in slices, or fails with [`MemoryPool::exceeded`].

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bytesize::ByteSize;
use tributary_data::{Error, Result};

/// The class of the error for something that cannot fit. It says nothing about the data, so no
/// `try_` function or lenient mode may turn it into a null.
pub const OUT_OF_MEMORY: &str = "UNABLE_TO_ACQUIRE_MEMORY";

/// A thread's share is never less than this, so that a tiny limit causes no division by zero.
const MIN_WORKER_BYTES: usize = 256;

/// A thread holds a batch for each operator of its pipeline, and for each part of an expression.
const BATCHES_PER_WORKER: usize = 8;

/// Larger batches would be no faster, however much memory there is.
const MAX_BATCH_BYTES: usize = 32 << 20;

/// A value is copied a few times between the function that makes it and the file that gets it.
const VALUES_PER_LIMIT: usize = 8;

/// A value of this size is never refused, since the program itself takes more.
const ALWAYS_ALLOWED_VALUE_BYTES: usize = 4 << 20;

/// The memory of one runtime. Clones stand for the same pool. The default has no limit.
#[derive(Clone, Debug)]
pub struct MemoryPool(Arc<Pool>);

#[derive(Debug)]
struct Pool {
    limit: usize,
    threads: usize,
    reserved: AtomicUsize,
    /// How many queries have an open [`MemoryAccount`].
    queries: AtomicUsize,
}

impl Default for MemoryPool {
    fn default() -> Self {
        Self::new(usize::MAX, 1)
    }
}

impl MemoryPool {
    /// A pool of `limit` bytes, for queries that have `threads` threads each.
    pub fn new(limit: usize, threads: usize) -> Self {
        Self(Arc::new(Pool {
            limit,
            threads: threads.max(1),
            reserved: AtomicUsize::new(0),
            queries: AtomicUsize::new(0),
        }))
    }

    /// Whether both stand for the same pool.
    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// How many threads each query has.
    pub fn threads(&self) -> usize {
        self.0.threads
    }

    pub fn limit(&self) -> usize {
        self.0.limit
    }

    /// The bytes that all reservations hold now.
    pub fn reserved_bytes(&self) -> usize {
        self.0.reserved.load(Relaxed)
    }

    fn sixteenths(&self, count: usize) -> usize {
        self.0.limit / 16 * count
    }

    /// What one thread may use without a reservation. It shrinks when another query begins, so it
    /// should be read again for each piece of work.
    pub fn worker_bytes(&self) -> usize {
        let workers = self.0.threads * self.0.queries.load(Relaxed).max(1);
        (self.sixteenths(6) / workers).max(MIN_WORKER_BYTES)
    }

    /// The most bytes that a batch of several rows should have, as
    /// [`Batch::expanded_bytes`](crate::Batch::expanded_bytes) counts them.
    pub fn batch_bytes(&self) -> usize {
        (self.worker_bytes() / BATCHES_PER_WORKER).min(MAX_BATCH_BYTES)
    }

    /// The size of the largest single value. It depends on the limit alone, so that whether a query
    /// succeeds does not depend on the threads or on other queries.
    pub fn max_value_bytes(&self) -> usize {
        (self.0.limit / VALUES_PER_LIMIT).max(ALWAYS_ALLOWED_VALUE_BYTES)
    }

    /// Refuses a single value that cannot fit. Call it before the value is allocated. `what` begins
    /// the error's sentence, as "a line" does, and must hold no data.
    #[inline]
    pub fn check_value(&self, what: impl fmt::Display, bytes: usize) -> Result<()> {
        if bytes <= self.max_value_bytes() {
            return Ok(());
        }
        let needed = ByteSize(bytes.saturating_mul(VALUES_PER_LIMIT) as u64);
        Err(self.exceeded(what, bytes).with_help(format!(
            "one value may take an eighth of the limit; raise --memory-limit to {} or more",
            needed.display().si()
        )))
    }

    /// The error for something that needs `bytes` at once, and can neither spill nor be cut.
    #[cold]
    pub fn exceeded(&self, what: impl fmt::Display, bytes: usize) -> Error {
        let [size, limit] = [bytes, self.0.limit].map(|it| ByteSize(it as u64).display().si());
        let message = format!(
            "{what} needs at least {size}, which the memory limit of {limit} does not allow"
        );
        Error::new(OUT_OF_MEMORY, message)
            .with_parameter("requestedBytes", bytes)
            .with_help("raise --memory-limit")
    }

    /// A reservation of no bytes, to be grown.
    pub fn empty_reservation(&self) -> Reservation {
        Reservation {
            pool: self.clone(),
            bytes: 0,
        }
    }

    /// Reserves memory for a reader's or a writer's buffers, or for state. `None` means that the
    /// caller must do without: flush, spill or refuse.
    pub fn try_reserve(&self, bytes: usize) -> Option<Reservation> {
        let mut reservation = self.empty_reservation();
        reservation.try_grow(bytes).then_some(reservation)
    }

    /// Reserves memory for rows that can just as well be spilled. They are refused sooner, so that
    /// a full buffer leaves room for the writer that it feeds.
    pub fn try_reserve_rows(&self, bytes: usize) -> Option<Reservation> {
        self.reserve_below(self.sixteenths(6), bytes)
    }

    /// Reserves memory for a join's hash table. Without it the join must partition both inputs,
    /// which is so much slower that a table may take part of the threads' share, and a small one is
    /// never refused.
    pub fn try_reserve_table(&self, bytes: usize) -> Option<Reservation> {
        let ceiling = match bytes <= self.worker_bytes() / 4 {
            true => usize::MAX,
            false => self.sixteenths(9),
        };
        self.reserve_below(ceiling, bytes)
    }

    fn reserve_below(&self, ceiling: usize, bytes: usize) -> Option<Reservation> {
        let mut reservation = self.empty_reservation();
        reservation
            .grow_below(ceiling, bytes)
            .then_some(reservation)
    }

    /// Counts a query as running until the account is dropped. The running queries divide the
    /// threads' share among them.
    pub fn open_account(&self) -> MemoryAccount {
        self.0.queries.fetch_add(1, Relaxed);
        MemoryAccount(self.clone())
    }
}

/// Memory that is counted as in use until this is dropped.
#[derive(Debug)]
pub struct Reservation {
    pool: MemoryPool,
    bytes: usize,
}

impl Reservation {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Adds `bytes` if the pool has room for them, and returns whether it had.
    #[must_use]
    pub fn try_grow(&mut self, bytes: usize) -> bool {
        self.grow_below(self.pool.sixteenths(8), bytes)
    }

    /// Grows or shrinks to `bytes`, and returns whether it could. Shrinking always succeeds.
    #[must_use]
    pub fn try_resize(&mut self, bytes: usize) -> bool {
        if bytes > self.bytes {
            return self.try_grow(bytes - self.bytes);
        }
        self.resize(bytes);
        true
    }

    /// Grows or shrinks to `bytes`, even if the pool has no room. It is for memory that is in use
    /// already: counting it makes others spill.
    pub fn resize(&mut self, bytes: usize) {
        let reserved = &self.pool.0.reserved;
        match bytes > self.bytes {
            true => reserved.fetch_add(bytes - self.bytes, Relaxed),
            false => reserved.fetch_sub(self.bytes - bytes, Relaxed),
        };
        self.bytes = bytes;
    }

    fn grow_below(&mut self, ceiling: usize, bytes: usize) -> bool {
        let grow = |reserved: usize| reserved.checked_add(bytes).filter(|all| *all <= ceiling);
        let has_room = (self.pool.0.reserved)
            .fetch_update(Relaxed, Relaxed, grow)
            .is_ok();
        if has_room {
            self.bytes += bytes;
        }
        has_room
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.resize(0);
    }
}

/// Marks one query as running. See [`MemoryPool::open_account`].
#[derive(Debug)]
pub struct MemoryAccount(MemoryPool);

impl Drop for MemoryAccount {
    fn drop(&mut self) {
        self.0.0.queries.fetch_sub(1, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn room_comes_back_when_a_reservation_is_dropped() {
        let pool = MemoryPool::new(1600, 1);
        let first = pool.try_reserve_rows(400);
        assert!(first.is_some());
        assert!(pool.try_reserve_rows(201).is_none());
        drop(first);
        assert!(pool.try_reserve_rows(600).is_some());
    }

    #[test]
    fn a_writer_has_room_when_rows_have_none() {
        let pool = MemoryPool::new(1600, 1);
        let _rows = pool.try_reserve_rows(600).unwrap();
        let mut buffer = pool.try_reserve(100).unwrap();
        assert!(buffer.try_grow(100));
        assert!(!buffer.try_resize(201));
        assert!(buffer.try_resize(50));
        assert_eq!(pool.reserved_bytes(), 650);
    }

    #[test]
    fn shares_follow_the_queries_that_run() {
        let pool = MemoryPool::new(64 << 20, 2);
        let _first = pool.open_account();
        assert_eq!(pool.worker_bytes(), 12 << 20);
        let second = pool.open_account();
        assert_eq!(pool.worker_bytes(), 6 << 20);
        drop(second);
        assert_eq!(pool.worker_bytes(), 12 << 20);
    }

    #[test]
    fn a_value_that_cannot_fit_is_refused_with_the_limit() {
        let pool = MemoryPool::new(256_000_000, 2);
        assert!(pool.check_value("a line", 32_000_000).is_ok());
        let error = pool.check_value("a line", 50_000_000).unwrap_err();
        assert_eq!(
            error.summary(),
            "[UNABLE_TO_ACQUIRE_MEMORY] a line needs at least 50.0 MB, which the memory limit of \
             256.0 MB does not allow"
        );
        assert!(error.help().unwrap().contains("--memory-limit to 400.0 MB"));
    }
}
