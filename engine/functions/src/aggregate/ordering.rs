//! Maps numbers of any type to integers that have the same order, so that one loop compares them all.

use arrow_buffer::ScalarBuffer;
use tributary_plan::Values;

use crate::kernels;
use crate::kernels::map_numbers;

/// Turns a double's bits into an integer that sorts as the double does. Applying it again gives the
/// bits back.
pub(super) fn flip_negative(bits: i64) -> i64 {
    bits ^ (bits >> 63 & i64::MAX)
}

/// Booleans, floats, or integers that fit 64 bits, as integers in the same order.
pub(super) fn ordered_integers(values: &Values) -> ScalarBuffer<i64> {
    let key = |number: f64| {
        flip_negative(if number.is_nan() { f64::NAN } else { number }.to_bits() as i64)
    };
    match values {
        Values::F64(numbers) => map_numbers(numbers, key).into(),
        Values::F32(numbers) => map_numbers(numbers, |number| key(number.into())).into(),
        Values::I128(digits) => map_numbers(digits, |digits| digits as i64).into(),
        integers => kernels::widen_integers(integers),
    }
}
