//! Comparisons, by Spark's order: NaN equals itself and lies above all else, and `-0.0` is `0.0`.

use std::cmp::Ordering;

use arrow_buffer::{BooleanBuffer, NullBuffer};
use tributary_plan::{Comparison, Flat, StringView, Strings, Values, Vector};

use super::{Cell, booleans, mask_of, mask_of_pairs};

/// The integers, or a decimal's digits, from `low` to `high`. Every comparison of an integer with
/// a constant is such a range or its complement, and so is a `BETWEEN`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct IntegerRange {
    low: i128,
    high: i128,
}

impl IntegerRange {
    /// Returns `None` for a comparison, such as `<>`, whose passing values are not one range.
    pub fn new(comparison: Comparison, constant: i128) -> Option<Self> {
        let (low, high) = match comparison {
            Comparison::Equal => (constant, constant),
            Comparison::Less => (i128::MIN, constant - 1),
            Comparison::LessOrEqual => (i128::MIN, constant),
            Comparison::Greater => (constant + 1, i128::MAX),
            Comparison::GreaterOrEqual => (constant, i128::MAX),
            Comparison::NotEqual | Comparison::NullSafeEqual => return None,
        };
        Some(Self { low, high })
    }

    pub fn between(low: i128, high: i128) -> Self {
        Self { low, high }
    }

    pub fn intersect(self, other: Self) -> Self {
        Self {
            low: self.low.max(other.low),
            high: self.high.min(other.high),
        }
    }

    pub fn test(self, values: &Values) -> BooleanBuffer {
        macro_rules! within {
            ($numbers:expr, $signed:ty, $unsigned:ty) => {{
                let low = self.low.max(<$signed>::MIN.into());
                let high = self.high.min(<$signed>::MAX.into());
                if low > high {
                    return BooleanBuffer::new_unset($numbers.len());
                }
                let (low, span) = (low as $signed, high.wrapping_sub(low) as $unsigned);
                mask_of($numbers, move |number| {
                    number.wrapping_sub(low) as $unsigned <= span
                })
            }};
        }
        match values {
            Values::I8(numbers) => within!(numbers, i8, u8),
            Values::I16(numbers) => within!(numbers, i16, u16),
            Values::I32(numbers) => within!(numbers, i32, u32),
            Values::I64(numbers) => within!(numbers, i64, u64),
            Values::I128(numbers) => within!(numbers, i128, u128),
            _ => unreachable!("a range is of integers"),
        }
    }
}

/// The two tests that all comparisons come down to, by exchanging sides and negating.
#[derive(Clone, Copy)]
enum Test {
    Equal,
    Less,
}

/// Compares two vectors of one type.
pub(crate) fn compare(left: &Vector, comparison: Comparison, right: &Vector) -> Vector {
    let bits = match comparison {
        Comparison::Equal | Comparison::NullSafeEqual => run(left, Test::Equal, right),
        Comparison::NotEqual => !&run(left, Test::Equal, right),
        Comparison::Less => run(left, Test::Less, right),
        Comparison::GreaterOrEqual => !&run(left, Test::Less, right),
        Comparison::Greater => run(right, Test::Less, left),
        Comparison::LessOrEqual => !&run(right, Test::Less, left),
    };
    let (left_nulls, right_nulls) = (left.nulls(), right.nulls());
    let nulls = NullBuffer::union(left_nulls.as_ref(), right_nulls.as_ref());
    match (comparison, nulls) {
        (Comparison::NullSafeEqual, Some(nulls)) => {
            let mut equal = &bits & nulls.inner();
            if let (Some(left), Some(right)) = (left_nulls, right_nulls) {
                equal = &equal | &!&(left.inner() | right.inner());
            }
            booleans(equal, None)
        }
        (_, nulls) => booleans(bits, nulls),
    }
}

fn run(left: &Vector, test: Test, right: &Vector) -> BooleanBuffer {
    let with_constant = match (left, test, right) {
        (_, Test::Equal, Vector::Constant { value, .. }) => {
            against_constant(left, Comparison::Equal, value)
        }
        (Vector::Constant { value, .. }, Test::Equal, _) => {
            against_constant(right, Comparison::Equal, value)
        }
        (_, Test::Less, Vector::Constant { value, .. }) => {
            against_constant(left, Comparison::Less, value)
        }
        (Vector::Constant { value, .. }, Test::Less, _) => {
            against_constant(right, Comparison::Greater, value)
        }
        _ => None,
    };
    with_constant.unwrap_or_else(|| between_columns(left, test, right))
}

/// Compares a column with a constant. `comparison` must be equal, less or greater. Returns `None`
/// for a type that has no specialised loop.
fn against_constant(
    vector: &Vector,
    comparison: Comparison,
    constant: &Flat,
) -> Option<BooleanBuffer> {
    Some(match &constant.values {
        Values::Bool(_) | Values::F32(_) | Values::List(_) | Values::Struct { .. } => return None,
        Values::F64(constant) => {
            let (flat, constant) = (vector.flat(), constant[0]);
            let numbers = super::numbers::<f64>(&flat);
            match comparison {
                _ if constant.is_nan() => return None,
                Comparison::Equal => mask_of(numbers, move |number| *number == constant),
                Comparison::Less => mask_of(numbers, move |number| *number < constant),
                _ => !&mask_of(numbers, move |number| *number <= constant),
            }
        }
        Values::Bytes(constant) => {
            let flat = vector.flat();
            strings_against(super::strings(&flat), comparison, constant)
        }
        integers => {
            let constant = super::integer_at(integers, 0).clamp(-i128::MAX, i128::MAX - 1);
            IntegerRange::new(comparison, constant)?.test(&vector.flat().values)
        }
    })
}

/// A view's first four bytes, as a number in the order of the strings.
#[inline(always)]
pub(crate) fn prefix(view: u128) -> u32 {
    ((view >> 32) as u32).swap_bytes()
}

#[inline(always)]
fn order_of_views(left: (&Strings, &u128), right: (&Strings, &u128)) -> Ordering {
    let by_prefix = prefix(*left.1).cmp(&prefix(*right.1));
    by_prefix.then_with(|| left.0.resolve(left.1).cmp(right.0.resolve(right.1)))
}

#[inline(always)]
fn views_are_equal(left: (&Strings, &u128), right: (&Strings, &u128)) -> bool {
    match StringView::len(*right.1) <= StringView::MAX_INLINE {
        true => left.1 == right.1,
        false => {
            *left.1 as u64 == *right.1 as u64 && left.0.resolve(left.1) == right.0.resolve(right.1)
        }
    }
}

fn strings_against(strings: &Strings, comparison: Comparison, constant: &Strings) -> BooleanBuffer {
    let view = constant.views[0];
    let constant = (constant, &view);
    match comparison {
        Comparison::Equal if StringView::len(view) <= StringView::MAX_INLINE => {
            mask_of(&strings.views, move |other| *other == view)
        }
        Comparison::Equal => mask_of(&strings.views, |view| {
            views_are_equal((strings, view), constant)
        }),
        _ => {
            let wanted = match comparison {
                Comparison::Less => Ordering::Less,
                _ => Ordering::Greater,
            };
            mask_of(&strings.views, |view| {
                order_of_views((strings, view), constant) == wanted
            })
        }
    }
}

fn between_columns(left: &Vector, test: Test, right: &Vector) -> BooleanBuffer {
    fn integers<T: Ord>(left: &[T], test: Test, right: &[T]) -> BooleanBuffer {
        match test {
            Test::Equal => mask_of_pairs(left, right, T::eq),
            Test::Less => mask_of_pairs(left, right, T::lt),
        }
    }
    if let Values::List(_) | Values::Struct { .. } = left.base().values {
        return cell_by_cell(left, test, right);
    }
    let (left, right) = (left.flat(), right.flat());
    match (&left.values, test, &right.values) {
        (Values::I32(left), _, Values::I32(right)) => integers(left, test, right),
        (Values::I64(left), _, Values::I64(right)) => integers(left, test, right),
        (Values::I128(_), ..) | (.., Values::I128(_)) => {
            integers(&left.wide_decimals(), test, &right.wide_decimals())
        }
        (Values::F64(left), Test::Equal, Values::F64(right)) => {
            mask_of_pairs(left, right, |a, b| (a == b) | (a.is_nan() & b.is_nan()))
        }
        (Values::F64(left), Test::Less, Values::F64(right)) => {
            mask_of_pairs(left, right, |a, b| (a < b) | (!a.is_nan() & b.is_nan()))
        }
        (Values::Bool(left), Test::Equal, Values::Bool(right)) => !&(left ^ right),
        (Values::Bool(left), Test::Less, Values::Bool(right)) => &!left & right,
        (Values::Bytes(left), Test::Equal, Values::Bytes(right)) => {
            mask_of_pairs(&left.views, &right.views, |a, b| {
                views_are_equal((left, a), (right, b))
            })
        }
        (Values::Bytes(left), Test::Less, Values::Bytes(right)) => {
            mask_of_pairs(&left.views, &right.views, |a, b| {
                order_of_views((left, a), (right, b)).is_lt()
            })
        }
        _ => cell_by_cell(&left.into_owned().into(), test, &right.into_owned().into()),
    }
}

fn cell_by_cell(left: &Vector, test: Test, right: &Vector) -> BooleanBuffer {
    let wanted = match test {
        Test::Equal => Ordering::Equal,
        Test::Less => Ordering::Less,
    };
    BooleanBuffer::collect_bool(left.len(), |row| {
        Cell::at(left, row).cmp(&Cell::at(right, row)) == wanted
    })
}
