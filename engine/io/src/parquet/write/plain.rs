//! Values in Parquet's physical types: their plain encoding, and their bounds.

use arrow_buffer::BooleanBufferBuilder;
use multiversion::multiversion;
use parquet::basic::Type as Physical;
use parquet::data_type::{ByteArray, FixedLenByteArray};
use parquet::file::statistics::{Statistics, ValueStatistics};
use tributary_plan::{Flat, StringView, Strings, Values};

/// A chunk whose least or greatest string is longer than this gets no bounds, which would swell the
/// footer.
const LONGEST_BOUND: usize = 256;

/// Converts values to the width that the column has in the file. They must not include nulls.
pub(super) fn to_physical(flat: Flat, physical: Physical) -> Flat {
    match (&flat.values, physical) {
        (Values::I8(numbers), _) => Values::I32(numbers.iter().map(|&n| i32::from(n)).collect()),
        (Values::I16(numbers), _) => Values::I32(numbers.iter().map(|&n| i32::from(n)).collect()),
        (Values::I64(digits), Physical::INT32) => {
            Values::I32(digits.iter().map(|&n| n as i32).collect())
        }
        (Values::I128(digits), Physical::INT32) => {
            Values::I32(digits.iter().map(|&n| n as i32).collect())
        }
        (Values::I128(digits), Physical::INT64) => {
            Values::I64(digits.iter().map(|&n| n as i64).collect())
        }
        (Values::I64(_), Physical::FIXED_LEN_BYTE_ARRAY) => Values::I128(flat.wide_decimals()),
        _ => flat.values,
    }
    .into()
}

/// About how many bytes the values take in a page.
pub(super) fn plain_bytes(flat: &Flat) -> usize {
    match &flat.values {
        Values::Bytes(strings) => string_bytes(strings),
        _ => flat.bytes(),
    }
}

fn string_bytes(strings: &Strings) -> usize {
    strings
        .views
        .iter()
        .map(|&view| 4 + StringView::len(view))
        .sum()
}

/// Writes a page's values. `fixed_width` is that of a decimal that is too long for an integer.
pub(super) fn write_plain(pieces: &[Flat], fixed_width: usize, out: &mut Vec<u8>) {
    let mut all_bits = BooleanBufferBuilder::new(0);
    for piece in pieces {
        match &piece.values {
            Values::Bool(bits) => all_bits.append_buffer(bits),
            Values::I32(numbers) => out.extend_from_slice(numbers.inner()),
            Values::I64(numbers) => out.extend_from_slice(numbers.inner()),
            Values::F32(numbers) => out.extend_from_slice(numbers.inner()),
            Values::F64(numbers) => out.extend_from_slice(numbers.inner()),
            Values::I128(numbers) => numbers.iter().for_each(|digits| {
                out.extend_from_slice(&digits.to_be_bytes()[16 - fixed_width..]);
            }),
            Values::Bytes(strings) => push_strings(strings, out),
            _ => unreachable!("a leaf has a physical type"),
        }
    }
    out.extend_from_slice(all_bits.as_slice());
}

/// Writes strings in the plain encoding. Each is copied with a fixed size, and the next value
/// overwrites the excess, which is faster than copying exact lengths.
#[multiversion(targets("x86_64+avx2"))]
fn push_strings(strings: &Strings, out: &mut Vec<u8>) {
    const COPY: usize = 64;
    let mut at = out.len();
    out.resize(at + string_bytes(strings) + COPY, 0);
    let page = out.as_mut_slice();
    for &view in strings.views.iter() {
        let len = StringView::len(view);
        // A view starts with the length, and a short value follows that.
        page[at..at + 16].copy_from_slice(&view.to_le_bytes());
        if len > StringView::MAX_INLINE {
            let value = &strings.buffers[(view >> 64) as u32 as usize][(view >> 96) as usize..];
            match value.first_chunk::<COPY>() {
                Some(head) if len <= COPY => page[at + 4..at + 4 + COPY].copy_from_slice(head),
                _ => page[at + 4..at + 4 + len].copy_from_slice(&value[..len]),
            }
        }
        at += 4 + len;
    }
    out.truncate(at);
}

/// The least and the greatest value of a chunk, NaN aside.
#[derive(Default)]
pub(super) struct Bounds {
    integers: Option<(i128, i128)>,
    floats: Option<(f64, f64)>,
    strings: Option<(Vec<u8>, Vec<u8>)>,
    has_nan: bool,
}

#[multiversion(targets("x86_64+avx2"))]
fn least_and_greatest<T: Copy + Ord>(numbers: &[T]) -> Option<(T, T)> {
    let (mut least, mut greatest) = (*numbers.first()?, *numbers.first()?);
    for &number in numbers {
        (least, greatest) = (least.min(number), greatest.max(number));
    }
    Some((least, greatest))
}

/// Maps the bits of a float to an integer that sorts in the same order. Applying it again gives the
/// bits back.
#[inline(always)]
fn sortable(bits: i64) -> i64 {
    bits ^ ((bits >> 63) as u64 >> 1) as i64
}

#[multiversion(targets("x86_64+avx2"))]
fn float_bounds<T: Copy + Into<f64>>(numbers: &[T]) -> (f64, f64) {
    let mut bounds = (i64::MAX, i64::MIN);
    for &number in numbers {
        let key = sortable(number.into().to_bits() as i64);
        bounds = (bounds.0.min(key), bounds.1.max(key));
    }
    let float = |key| f64::from_bits(sortable(key) as u64);
    (float(bounds.0), float(bounds.1))
}

/// Compares two strings. It is inlined, which beats a call to `memcmp` on short strings that share
/// a prefix.
#[inline(always)]
fn is_less(a: &[u8], b: &[u8]) -> bool {
    let (mut at, shared) = (0, a.len().min(b.len()));
    while let (Some(a), Some(b)) = (a[at..].first_chunk(), b[at..].first_chunk()) {
        if a != b {
            return u64::from_be_bytes(*a) < u64::from_be_bytes(*b);
        }
        at += 8;
    }
    let differing = (at..shared).find(|&at| a[at] != b[at]);
    differing.map_or(a.len() < b.len(), |at| a[at] < b[at])
}

impl Bounds {
    pub fn update(&mut self, flat: &Flat) {
        match &flat.values {
            _ if flat.is_empty() => {}
            Values::Bool(bits) => {
                let set = bits.count_set_bits();
                self.widen_integers(Some((set == bits.len(), set > 0)));
            }
            Values::I32(numbers) => self.widen_integers(least_and_greatest(numbers)),
            Values::I64(numbers) => self.widen_integers(least_and_greatest(numbers)),
            Values::I128(numbers) => self.widen_integers(least_and_greatest(numbers)),
            Values::F32(numbers) => self.widen_floats(float_bounds(numbers)),
            Values::F64(numbers) => self.widen_floats(float_bounds(numbers)),
            Values::Bytes(strings) => self.widen_strings(strings),
            _ => unreachable!("a leaf has a physical type"),
        }
    }

    fn widen_integers<T: Into<i128>>(&mut self, bounds: Option<(T, T)>) {
        if let Some((low, high)) = bounds.map(|(low, high)| (low.into(), high.into())) {
            let (least, greatest) = self.integers.unwrap_or((low, high));
            self.integers = Some((least.min(low), greatest.max(high)));
        }
    }

    fn widen_floats(&mut self, (low, high): (f64, f64)) {
        self.has_nan |= low.is_nan() || high.is_nan();
        let (least, greatest) = self.floats.unwrap_or((low, high));
        self.floats = Some((least.min(low), greatest.max(high)));
    }

    fn widen_strings(&mut self, strings: &Strings) {
        let first = || (strings.get(0).to_vec(), strings.get(0).to_vec());
        let (least, greatest) = self.strings.get_or_insert_with(first);
        // A view's first four bytes settle most comparisons.
        let prefix =
            |text: &[u8]| u32::from_be_bytes(std::array::from_fn(|at| *text.get(at).unwrap_or(&0)));
        let (mut low, mut high) = (prefix(least), prefix(greatest));
        for view in strings.views.iter() {
            let start = ((*view >> 32) as u32).swap_bytes();
            if start <= low && is_less(strings.resolve(view), least) {
                strings.resolve(view).clone_into(least);
                low = start;
            }
            if start >= high && is_less(greatest, strings.resolve(view)) {
                strings.resolve(view).clone_into(greatest);
                high = start;
            }
        }
    }

    pub fn into_statistics(self, physical: Physical, fixed_width: usize, nulls: u64) -> Statistics {
        fn of<T, U>(
            bounds: Option<(T, T)>,
            nulls: u64,
            convert: impl Fn(T) -> U,
        ) -> ValueStatistics<U> {
            let (least, greatest) = bounds
                .map(|(low, high)| (convert(low), convert(high)))
                .unzip();
            ValueStatistics::new(least, greatest, None, Some(nulls), false)
        }
        // Readers disagree on what bounds mean in a chunk with a NaN, so such a chunk gets none.
        // The format asks for a lower bound of zero to be -0.0, and an upper one +0.0.
        let both_zeros =
            |(low, high): (f64, f64)| (if low == 0.0 { -0.0 } else { low }, high + 0.0);
        let floats = self.floats.filter(|_| !self.has_nan).map(both_zeros);
        let nans = (!self.has_nan).then_some(0);
        let fixed = |digits: i128| {
            FixedLenByteArray::from(digits.to_be_bytes()[16 - fixed_width..].to_vec())
        };
        let strings = self
            .strings
            .filter(|(low, high)| low.len().max(high.len()) <= LONGEST_BOUND);
        match physical {
            Physical::BOOLEAN => Statistics::Boolean(of(self.integers, nulls, |bit| bit == 1)),
            Physical::INT32 => Statistics::Int32(
                of(self.integers, nulls, |n| n as i32).with_backwards_compatible_min_max(true),
            ),
            Physical::INT64 | Physical::INT96 => Statistics::Int64(
                of(self.integers, nulls, |n| n as i64).with_backwards_compatible_min_max(true),
            ),
            Physical::FLOAT => {
                Statistics::Float(of(floats, nulls, |n| n as f32).with_nan_count(nans))
            }
            Physical::DOUBLE => Statistics::Double(of(floats, nulls, |n| n).with_nan_count(nans)),
            Physical::BYTE_ARRAY => Statistics::ByteArray(of(strings, nulls, ByteArray::from)),
            Physical::FIXED_LEN_BYTE_ARRAY => {
                Statistics::FixedLenByteArray(of(self.integers, nulls, fixed))
            }
        }
    }
}
