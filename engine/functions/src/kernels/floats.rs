//! Spark's order of floats: NaN equals itself and lies above all else, and `-0.0` is `0.0`.

use std::cmp::Ordering;

#[inline]
pub(crate) fn order_of_floats(left: f64, right: f64) -> Ordering {
    let order = left.partial_cmp(&right);
    order.unwrap_or_else(|| left.is_nan().cmp(&right.is_nan()))
}

/// The same bits for any two doubles that are equal.
#[inline]
pub(crate) fn canonical_bits(number: f64) -> u64 {
    match number.is_nan() {
        true => f64::NAN.to_bits(),
        false => (number + 0.0).to_bits(),
    }
}
