//! Arithmetic loops over one or two columns of numbers.

use arrow_buffer::ScalarBuffer;
use multiversion::multiversion;
use tributary_plan::{Primitive, Vector, gather};

use super::widen_integers;

/// A vector's numbers without its nulls.
pub(crate) enum Operand<T: Primitive> {
    Constant(T),
    Each(ScalarBuffer<T>),
}

impl<T: Primitive> Operand<T> {
    /// `None` if the vector has another width.
    pub fn try_new(vector: &Vector) -> Option<Self> {
        let numbers = T::unwrap(&vector.base().values)?;
        Some(match vector {
            Vector::Flat(_) => Self::Each(numbers.clone()),
            Vector::Constant { .. } => Self::Constant(numbers[0]),
            Vector::Dictionary { codes, .. } => Self::Each(gather(numbers, codes)),
        })
    }

    pub fn new(vector: &Vector) -> Self {
        Self::try_new(vector).expect("a column has the width of its type")
    }

    #[inline(always)]
    pub fn get(&self, row: usize) -> T {
        match self {
            Self::Constant(number) => *number,
            Self::Each(numbers) => numbers[row],
        }
    }

    /// Returns the result for each row, and whether `compute` reported an overflow for any. One
    /// flag for the batch keeps the loop free of branches, and the caller looks for the row only if
    /// it is set.
    pub fn zip<R: Primitive>(
        &self,
        other: &Self,
        rows: usize,
        compute: impl Fn(T, T) -> (R, bool),
    ) -> (Vec<R>, bool) {
        match (self, other) {
            (Self::Each(left), Self::Each(right)) => zip_flagged(left, right, compute),
            (Self::Each(left), &Self::Constant(right)) => {
                map_flagged(left, move |left| compute(left, right))
            }
            (&Self::Constant(left), Self::Each(right)) => {
                map_flagged(right, move |right| compute(left, right))
            }
            (&Self::Constant(left), &Self::Constant(right)) => {
                let (result, flag) = compute(left, right);
                (vec![result; rows], flag)
            }
        }
    }

    /// As [`Operand::zip`], for one operand.
    pub fn map(&self, compute: impl Fn(T) -> (T, bool)) -> (Self, bool) {
        match self {
            Self::Constant(number) => {
                let (result, flag) = compute(*number);
                (Self::Constant(result), flag)
            }
            Self::Each(numbers) => {
                let (results, flag) = map_flagged(numbers, compute);
                (Self::Each(results.into()), flag)
            }
        }
    }
}

impl Operand<i64> {
    /// Integers of any width up to 64 bits.
    pub fn widened(vector: &Vector) -> Self {
        match vector {
            Vector::Constant { value, .. } => Self::Constant(widen_integers(&value.values)[0]),
            _ => Self::Each(widen_integers(&vector.flat().values)),
        }
    }
}

#[multiversion(targets("x86_64+avx2+bmi2"))]
fn zip_flagged<T: Copy, R: Primitive, F: Fn(T, T) -> (R, bool)>(
    left: &[T],
    right: &[T],
    compute: F,
) -> (Vec<R>, bool) {
    let mut results = vec![R::default(); left.len()];
    let mut any_flag = false;
    for ((result, &left), &right) in results.iter_mut().zip(left).zip(right) {
        let (value, flag) = compute(left, right);
        *result = value;
        any_flag |= flag;
    }
    (results, any_flag)
}

#[multiversion(targets("x86_64+avx2+bmi2"))]
fn map_flagged<T: Copy, R: Primitive, F: Fn(T) -> (R, bool)>(
    numbers: &[T],
    compute: F,
) -> (Vec<R>, bool) {
    let mut results = vec![R::default(); numbers.len()];
    let mut any_flag = false;
    for (result, &number) in results.iter_mut().zip(numbers) {
        let (value, flag) = compute(number);
        *result = value;
        any_flag |= flag;
    }
    (results, any_flag)
}

pub(crate) fn map_numbers<T: Copy, R>(numbers: &[T], compute: impl Fn(T) -> R) -> Vec<R> {
    numbers.iter().map(|&number| compute(number)).collect()
}
