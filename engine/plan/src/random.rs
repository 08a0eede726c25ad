//! Seeds for random functions. A random value depends on the seed and on its row's morsel, never on
//! the thread that computes it, so a query with a seed is repeatable.

use std::cell::Cell;
use std::hash::BuildHasher;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

thread_local! {
    static MORSEL: Cell<usize> = const { Cell::new(0) };
}

/// The number of the morsel that this thread is working on. A generator starts anew with each, as
/// Spark's does with each partition.
pub fn current_morsel() -> usize {
    MORSEL.get()
}

pub fn set_current_morsel(morsel: usize) {
    MORSEL.set(morsel);
}

/// Seeds for the random functions that are given none. Clones draw from the same series.
#[derive(Clone, Debug)]
pub struct Seeds(Arc<AtomicU64>);

impl Default for Seeds {
    fn default() -> Self {
        Self(Arc::new(std::hash::RandomState::new().hash_one(0).into()))
    }
}

impl Seeds {
    /// Returns a new seed. Successive seeds are far apart, because a generator adds its morsel's
    /// number to its seed, and two functions must not get the same sum.
    pub fn draw(&self) -> u64 {
        const STEP: u64 = 0x9e37_79b9_7f4a_7c15;
        self.0.fetch_add(STEP, Relaxed)
    }

    /// Returns the seed that [`Seeds::draw`] will give next.
    pub fn peek(&self) -> u64 {
        self.0.load(Relaxed)
    }

    pub fn restart(&self, next: u64) {
        self.0.store(next, Relaxed);
    }
}
