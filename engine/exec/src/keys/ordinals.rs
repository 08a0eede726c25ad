//! Fixed-width values as 64-bit integers with SQL's equality and order.

use arrow_buffer::{ArrowNativeType, BooleanBuffer, ScalarBuffer};
use multiversion::multiversion;
use tributary_plan::{DataType, Flat, Primitive, Values, Vector};

/// Whether [`ordinals`] can take the column.
pub(crate) fn is_number(flat: &Flat) -> bool {
    !matches!(
        flat.values,
        Values::Bytes(_) | Values::List(_) | Values::Struct { .. }
    )
}

/// The ordinal of each row. That of a null row is arbitrary. A 128-bit decimal gives its low half:
/// see [`high_ordinals`].
pub(crate) fn ordinals(vector: &Vector) -> ScalarBuffer<i64> {
    match (&vector.base().values, vector) {
        (Values::I64(numbers), Vector::Flat(_)) => numbers.clone(),
        (Values::I8(numbers), _) => convert(vector, numbers, i64::from),
        (Values::I16(numbers), _) => convert(vector, numbers, i64::from),
        (Values::I32(numbers), _) => convert(vector, numbers, i64::from),
        (Values::I64(numbers), _) => convert(vector, numbers, i64::from),
        (Values::I128(numbers), _) => convert(vector, numbers, |wide| wide as i64),
        (Values::F32(numbers), _) => convert(vector, numbers, |float| of_double(float.into())),
        (Values::F64(numbers), _) => convert(vector, numbers, of_double),
        (Values::Bool(bits), _) => {
            let bit = |row| i64::from(bits.value(vector.base_row(row)));
            (0..vector.len()).map(bit).collect()
        }
        _ => unreachable!("only numbers have ordinals"),
    }
}

/// What a 128-bit decimal has beyond its signed low half, in units of 2^64. That is 0 for a value
/// that fits 64 bits, so both widths agree. `None` for a column of any other width.
pub(crate) fn high_ordinals(vector: &Vector) -> Option<ScalarBuffer<i64>> {
    let Values::I128(numbers) = &vector.base().values else {
        return None;
    };
    let high = |wide: i128| (wide.wrapping_sub(i128::from(wide as i64)) >> 64) as i64;
    Some(convert(vector, numbers, high))
}

#[inline(always)]
fn convert<T: ArrowNativeType>(
    vector: &Vector,
    base: &[T],
    ordinal: impl Fn(T) -> i64,
) -> ScalarBuffer<i64> {
    let ordinals: Vec<i64> = match vector {
        Vector::Flat(_) => base.iter().map(|number| ordinal(*number)).collect(),
        Vector::Constant { rows, .. } => vec![ordinal(base[0]); *rows],
        Vector::Dictionary { codes, .. } => codes
            .iter()
            .map(|code| ordinal(base[*code as usize]))
            .collect(),
    };
    ordinals.into()
}

/// The ordinal of a double. The two zeros have the same one, and so do all NaNs, which sort last.
pub(super) fn of_double(double: f64) -> i64 {
    let canonical = if double.is_nan() {
        f64::NAN
    } else {
        double + 0.0
    };
    mirror_negative(canonical.to_bits() as i64)
}

/// Flips the magnitude bits of a negative double, so that the bits sort as signed integers.
/// Applying it twice gives the input back.
fn mirror_negative(bits: i64) -> i64 {
    bits ^ ((bits >> 63) as u64 >> 1) as i64
}

/// The values that have these ordinals.
pub(super) fn from_ordinals(low: Vec<i64>, high: Option<Vec<i64>>, data_type: &DataType) -> Values {
    fn narrow<T: Primitive>(ordinals: &[i64], value: impl Fn(i64) -> T) -> Values {
        ordinals
            .iter()
            .copied()
            .map(value)
            .collect::<Vec<T>>()
            .into()
    }
    let double = |ordinal| f64::from_bits(mirror_negative(ordinal) as u64);
    if let Some(high) = high {
        let wide = |(low, high): (i64, i64)| (i128::from(high) << 64).wrapping_add(low.into());
        return low
            .into_iter()
            .zip(high)
            .map(wide)
            .collect::<Vec<_>>()
            .into();
    }
    match Flat::null(data_type, 0).values {
        Values::Bool(_) => {
            Values::Bool(BooleanBuffer::collect_bool(low.len(), |row| low[row] != 0))
        }
        Values::I8(_) => narrow(&low, |ordinal| ordinal as i8),
        Values::I16(_) => narrow(&low, |ordinal| ordinal as i16),
        Values::I32(_) => narrow(&low, |ordinal| ordinal as i32),
        Values::F32(_) => narrow(&low, |ordinal| double(ordinal) as f32),
        Values::F64(_) => narrow(&low, double),
        _ => low.into(),
    }
}

/// The least and the greatest ordinal. For no ordinals it is `(i64::MAX, i64::MIN)`.
#[multiversion(targets("x86_64+avx2"))]
pub(crate) fn bounds(ordinals: &[i64]) -> (i64, i64) {
    let (mut least, mut greatest) = (i64::MAX, i64::MIN);
    for &ordinal in ordinals {
        least = least.min(ordinal);
        greatest = greatest.max(ordinal);
    }
    (least, greatest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn doubles_are_in_sparks_order() {
        let rising = [
            f64::NEG_INFINITY,
            -1.5,
            -1e-300,
            0.0,
            2.0,
            f64::INFINITY,
            f64::NAN,
        ];
        assert!(rising.map(of_double).is_sorted_by(|a, b| a < b));
        assert_eq!(of_double(-0.0), of_double(0.0));
        assert_eq!(of_double(-f64::NAN), of_double(f64::NAN));
    }
}
