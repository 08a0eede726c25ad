//! One memory budget for everything that operators hold.
//!
//! A quarter of the limit is left to readers, writers and the allocator. Half of the rest is for
//! rows that are buffered between pipelines, and rows that do not fit there are spilled to disk.
//! The other half is divided among the threads, and partitions are sized to fit one thread's share.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use sysinfo::{MemoryRefreshKind, RefreshKind, System};

/// The default limit, as a share of the machine's memory. The rest is left to the page cache, to
/// readers' buffers and to other programs.
const DEFAULT_SHARE_OF_MEMORY: f64 = 0.7;

/// A thread's share is never less than this, so that a tiny limit causes no division by zero.
const LEAST_WORKER_BYTES: usize = 1 << 10;

pub(crate) struct MemoryPool {
    limit: usize,
    threads: usize,
    used: AtomicUsize,
    /// How many queries have an open [`MemoryAccount`].
    accounts: AtomicUsize,
}

impl MemoryPool {
    pub fn new(limit: Option<usize>, threads: usize) -> Self {
        Self {
            limit: limit.unwrap_or_else(default_limit) / 4 * 3,
            threads,
            used: AtomicUsize::new(0),
            accounts: AtomicUsize::new(0),
        }
    }

    /// Gives a query its share of the threads' half, which it divides with those that run already.
    pub fn open_account(self: &Arc<Self>) -> MemoryAccount {
        let queries = self.accounts.fetch_add(1, Relaxed) + 1;
        MemoryAccount {
            pool: self.clone(),
            worker_bytes: (self.worker_bytes() / queries).max(LEAST_WORKER_BYTES),
        }
    }

    /// What one thread may use when its query is the only one.
    fn worker_bytes(&self) -> usize {
        (self.limit / 2 / self.threads).max(LEAST_WORKER_BYTES)
    }

    /// Reserves memory for buffered rows. `None` means that the caller must spill them.
    pub fn reserve_for_rows(self: &Arc<Self>, bytes: usize) -> Option<Reservation> {
        self.reserve_below(self.limit / 2, bytes)
    }

    /// Reserves memory for a join's hash table. Without it the join must partition both inputs,
    /// which is so much slower that a table may take part of the threads' share, and a small one is
    /// never refused.
    pub fn reserve_for_table(self: &Arc<Self>, bytes: usize) -> Option<Reservation> {
        let is_small = bytes <= self.worker_bytes() / 4;
        let ceiling = if is_small {
            usize::MAX
        } else {
            self.limit / 4 * 3
        };
        self.reserve_below(ceiling, bytes)
    }

    fn reserve_below(self: &Arc<Self>, ceiling: usize, bytes: usize) -> Option<Reservation> {
        let grow = |used: usize| used.checked_add(bytes).filter(|total| *total <= ceiling);
        self.used.fetch_update(Relaxed, Relaxed, grow).ok()?;
        Some(Reservation {
            pool: self.clone(),
            bytes,
        })
    }
}

/// Memory that is counted as in use until this is dropped.
pub(crate) struct Reservation {
    pool: Arc<MemoryPool>,
    bytes: usize,
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.pool.used.fetch_sub(self.bytes, Relaxed);
    }
}

/// One query's share of the memory that threads work in. It stays the same while the query runs,
/// because operators size their partitions by it.
pub(crate) struct MemoryAccount {
    pool: Arc<MemoryPool>,
    worker_bytes: usize,
}

impl MemoryAccount {
    pub fn worker_bytes(&self) -> usize {
        self.worker_bytes
    }
}

impl Drop for MemoryAccount {
    fn drop(&mut self) {
        self.pool.accounts.fetch_sub(1, Relaxed);
    }
}

fn default_limit() -> usize {
    let wanted = RefreshKind::nothing().with_memory(MemoryRefreshKind::nothing().with_ram());
    let Ok(system) = System::new_with_specifics(wanted) else {
        return usize::MAX;
    };
    let container = system.cgroup_limits().map(|limits| limits.total_memory);
    (container.unwrap_or(system.total_memory()) as f64 * DEFAULT_SHARE_OF_MEMORY) as usize
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn room_comes_back_when_a_reservation_is_dropped() {
        let pool = Arc::new(MemoryPool::new(Some(1336), 1));
        let first = pool.reserve_for_rows(400);
        assert!(first.is_some());
        assert!(pool.reserve_for_rows(102).is_none());
        drop(first);
        assert!(pool.reserve_for_rows(500).is_some());
    }
}
