//! Exact arithmetic on a decimal's digits.

use arrow_buffer::i256;
use tributary_plan::text::{self, POWERS_OF_TEN};
use tributary_plan::{DataType, MAX_DECIMAL_PRECISION};

/// Integers below 2⁵³ and these powers are exact as doubles, so one division rounds right.
const EXACT_POWERS: [f64; 23] = [
    1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16,
    1e17, 1e18, 1e19, 1e20, 1e21, 1e22,
];

/// A decimal's precision and scale, or those of the decimal that holds any value of an integer type.
pub(crate) fn shape(data_type: &DataType) -> Option<(i32, i32)> {
    match data_type {
        DataType::Decimal { precision, scale } => Some(((*precision).into(), (*scale).into())),
        DataType::TinyInt => Some((3, 0)),
        DataType::SmallInt => Some((5, 0)),
        DataType::Int => Some((10, 0)),
        DataType::BigInt => Some((20, 0)),
        _ => None,
    }
}

/// Returns the decimal type with this precision and scale, each capped at 38.
pub(crate) fn bounded(precision: i32, scale: i32) -> DataType {
    let limit = |digits: i32| digits.clamp(0, MAX_DECIMAL_PRECISION.into()) as u8;
    DataType::decimal(limit(precision).max(1), limit(scale))
}

#[inline]
pub(crate) fn power_of_ten(exponent: i32) -> i128 {
    POWERS_OF_TEN[exponent as usize]
}

/// Returns ten to the `exponent`, or `None` if that needs more than 64 bits.
pub(crate) fn narrow_power_of_ten(exponent: i32) -> Option<i64> {
    i64::try_from(*POWERS_OF_TEN.get(exponent as usize)?).ok()
}

/// `digits` times ten to the `exponent`; `None` past 256 bits.
pub(crate) fn shift_wide(digits: i256, exponent: i32) -> Option<i256> {
    let first = exponent.min(MAX_DECIMAL_PRECISION.into());
    let shifted = digits.checked_mul(i256::from_i128(power_of_ten(first)))?;
    match exponent - first {
        0 => Some(shifted),
        rest => shift_wide(shifted, rest),
    }
}

#[inline]
pub(crate) fn fit(digits: i128, precision: i32) -> Option<i128> {
    (digits.unsigned_abs() < power_of_ten(precision) as u128).then_some(digits)
}

/// The quotient, rounded half away from zero. The divisor is not zero.
#[inline]
pub(crate) fn divide_rounding(dividend: i128, divisor: i128) -> i128 {
    let (top, bottom) = (dividend.unsigned_abs(), divisor.unsigned_abs());
    let (quotient, rest) = match (u64::try_from(top), u64::try_from(bottom)) {
        // A 64-bit division is one instruction, whereas a 128-bit one is a library call.
        (Ok(top), Ok(bottom)) => (u128::from(top / bottom), u128::from(top % bottom)),
        _ => {
            let quotient = top / bottom;
            (quotient, top - quotient * bottom)
        }
    };
    let magnitude = (quotient + u128::from(rest >= bottom - rest)) as i128;
    match (dividend < 0) == (divisor < 0) {
        true => magnitude,
        false => magnitude.wrapping_neg(),
    }
}

/// As [`divide_rounding`]; `None` if the quotient has more than 128 bits.
pub(crate) fn divide_rounding_wide(dividend: i256, divisor: i256) -> Option<i128> {
    if let (Some(dividend), Some(divisor)) = (dividend.to_i128(), divisor.to_i128()) {
        return Some(divide_rounding(dividend, divisor));
    }
    let (top, bottom) = (dividend.wrapping_abs(), divisor.wrapping_abs());
    let (quotient, rest) = (top / bottom, top % bottom);
    let rounds_up = rest >= bottom - rest;
    let magnitude = quotient.to_i128()?.checked_add(rounds_up.into())?;
    Some(match dividend.is_negative() == divisor.is_negative() {
        true => magnitude,
        false => -magnitude,
    })
}

/// The same number with `places` more digits after the point, or fewer if it is negative.
#[inline]
pub(crate) fn rescale(digits: i128, places: i32) -> Option<i128> {
    match places {
        0 => Some(digits),
        1.. => digits.checked_mul(power_of_ten(places)),
        _ => Some(divide_rounding(digits, power_of_ten(-places))),
    }
}

/// The nearest double.
#[inline]
pub(crate) fn to_double(digits: i128, scale: u8) -> f64 {
    match EXACT_POWERS.get(usize::from(scale)) {
        Some(power) if digits.unsigned_abs() < 1 << 53 => digits as i64 as f64 / power,
        _ => through_text(digits, scale, text::parse_double),
    }
}

pub(crate) fn to_float(digits: i128, scale: u8) -> f32 {
    through_text(digits, scale, text::parse_float)
}

fn through_text<F: Default>(digits: i128, scale: u8, parse: fn(&[u8]) -> Option<F>) -> F {
    let mut written = Vec::with_capacity(48);
    text::write_decimal(&mut written, digits, scale);
    parse(&written).unwrap_or_default()
}

/// A finite double as the digits that it prints with, and the places after their point.
pub(crate) fn printed_digits(number: f64) -> (i128, i32) {
    let (magnitude, places) = text::printed_digits(number);
    let sign = if number < 0.0 { -1 } else { 1 };
    (sign * i128::from(magnitude), places)
}

/// A fast path that rounds a double to `scale`. It returns `None` near a tie, where the result
/// depends on the digits that the double prints with.
#[inline]
pub(crate) fn round_far_from_tie(number: f64, scale: i32) -> Option<i64> {
    let scaled = number * EXACT_POWERS.get(scale as usize)?;
    let rounded = (scaled + 0.5f64.copysign(scaled)) as i64;
    (scaled.abs() < 1e12 && (scaled - rounded as f64).abs() < 0.499).then_some(rounded)
}

/// A finite double's printed digits at `scale`, rounded half up; `None` past 128 bits.
#[inline]
pub(crate) fn from_double(number: f64, scale: i32) -> Option<i128> {
    if let Some(digits) = round_far_from_tie(number, scale) {
        return Some(digits.into());
    }
    match printed_digits(number) {
        (0, _) => Some(0),
        (digits, places) => match scale - places {
            ..-38 => Some(0),
            39.. => None,
            more => rescale(digits, more),
        },
    }
}
