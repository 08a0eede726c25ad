//! The numbers that a case is drawn from.

use proptest::prelude::*;

/// When they run out every choice is 0, the simplest, so whatever is being made comes to an end.
pub struct Choices(std::vec::IntoIter<u8>);

pub fn choices(count: std::ops::Range<usize>) -> impl Strategy<Value = Vec<u8>> {
    prop::collection::vec(any::<u8>(), count)
}

impl Choices {
    pub fn new(numbers: Vec<u8>) -> Self {
        Self(numbers.into_iter())
    }

    /// Rises with the number drawn, so that shrinking the one shrinks the other.
    pub fn below(&mut self, bound: usize) -> usize {
        usize::from(self.0.next().unwrap_or(0)) * bound / 256
    }

    /// True about one time in `times`.
    pub fn one_in(&mut self, times: usize) -> bool {
        self.below(times) == times - 1
    }

    pub fn pick<T: Clone>(&mut self, items: &[T]) -> T {
        items[self.below(items.len())].clone()
    }
}
