//! Values in the plain encoding, which dictionaries have too.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::{TimestampMillisecondArray, TimestampNanosecondArray};
use arrow_buffer::{BooleanBuffer, Buffer, ScalarBuffer};
use arrow_schema::{DataType as ArrowType, TimeUnit};
use bytemuck::Pod;
use parquet::basic::Type as Physical;
use parquet::schema::types::ColumnDescriptor;
use tributary_plan::calendar::MICROS_PER_DAY;
use tributary_plan::{Flat, Primitive, Result, Strings, Values, from_arrow};

use crate::parquet::{damaged, too_few_values};
use crate::simd::view_of;

/// The Julian day number of 1970-01-01.
const JULIAN_DAY_OF_1970: i64 = 2_440_588;

/// Whether [`decode`] knows a column that the Arrow reader would give as `arrow_type`.
pub(super) fn can_decode(column: &ColumnDescriptor, arrow_type: &ArrowType) -> bool {
    use ArrowType::{
        BinaryView, Boolean, Date32, Decimal128, Float32, Float64, Int8, Int16, Int32, Int64,
        Timestamp, Utf8View,
    };
    match arrow_type {
        Boolean | Int8 | Int16 | Int32 | Int64 | Float32 | Float64 => true,
        Date32 | Timestamp(..) | Utf8View | BinaryView => true,
        Decimal128(..) => column.physical_type() != Physical::BYTE_ARRAY,
        _ => false,
    }
}

/// Decodes `count` values from `page[bytes]`, and shares the page's memory where it can. `page`
/// must be padded.
pub(super) fn decode(
    page: &Buffer,
    bytes: Range<usize>,
    count: usize,
    column: &ColumnDescriptor,
    arrow_type: &ArrowType,
) -> Result<Flat> {
    let fixed_width = usize::try_from(column.type_length()).unwrap_or(0);
    let least_bytes = match column.physical_type() {
        Physical::BOOLEAN => count.div_ceil(8),
        Physical::INT32 | Physical::FLOAT | Physical::BYTE_ARRAY => count * 4,
        Physical::INT64 | Physical::DOUBLE => count * 8,
        Physical::INT96 => count * 12,
        Physical::FIXED_LEN_BYTE_ARRAY => count * fixed_width,
    };
    if least_bytes > bytes.len() {
        return Err(too_few_values());
    }
    let data = page.slice(bytes.start);
    let ints = || numbers::<i32>(&data, count);
    let values = match (column.physical_type(), arrow_type) {
        (Physical::BOOLEAN, _) => Values::Bool(BooleanBuffer::new(data, 0, count)),
        (Physical::INT32, ArrowType::Int8) => Values::I8(ints().iter().map(|&n| n as i8).collect()),
        (Physical::INT32, ArrowType::Int16) => {
            Values::I16(ints().iter().map(|&n| n as i16).collect())
        }
        (Physical::INT32, ArrowType::Decimal128(..)) => {
            Values::I64(ints().iter().map(|&n| i64::from(n)).collect())
        }
        (Physical::INT32, _) => Values::I32(ints()),
        (_, ArrowType::Timestamp(TimeUnit::Millisecond, _)) => {
            return from_arrow(&TimestampMillisecondArray::new(numbers(&data, count), None));
        }
        (_, ArrowType::Timestamp(TimeUnit::Nanosecond, _)) => {
            return from_arrow(&TimestampNanosecondArray::new(numbers(&data, count), None));
        }
        (Physical::INT64, _) => Values::I64(numbers(&data, count)),
        (Physical::INT96, _) => {
            Values::I64(data.as_chunks().0[..count].iter().map(int96).collect())
        }
        (Physical::FLOAT, _) => Values::F32(numbers(&data, count)),
        (Physical::DOUBLE, _) => Values::F64(numbers(&data, count)),
        (Physical::FIXED_LEN_BYTE_ARRAY, _) => decimals(&data, count, fixed_width),
        (Physical::BYTE_ARRAY, _) => {
            let is_text = *arrow_type == ArrowType::Utf8View;
            Values::Bytes(strings(data, bytes.len(), count, is_text)?)
        }
    };
    Ok(values.into())
}

fn numbers<T: Primitive + Pod>(data: &Buffer, count: usize) -> ScalarBuffer<T> {
    if data.as_ptr().cast::<T>().is_aligned() {
        return ScalarBuffer::new(data.clone(), 0, count);
    }
    let values = data[..count * size_of::<T>()].chunks_exact(size_of::<T>());
    values.map(bytemuck::pod_read_unaligned).collect()
}

/// Converts an INT96, which is the nanoseconds of the day and then the Julian day, to microseconds.
/// Spark wraps around on overflow, so this does too.
fn int96(bytes: &[u8; 12]) -> i64 {
    let nanos: i64 = bytemuck::pod_read_unaligned(&bytes[..8]);
    let day: i32 = bytemuck::pod_read_unaligned(&bytes[8..]);
    let micros = (i64::from(day) - JULIAN_DAY_OF_1970).wrapping_mul(MICROS_PER_DAY);
    micros.wrapping_add(nanos / 1000)
}

/// Decodes decimals that are stored as big-endian numbers of 1 to 16 bytes. They are kept in 64
/// bits if all of them fit.
fn decimals(data: &[u8], count: usize, width: usize) -> Values {
    let digits = |index: usize| {
        let bytes = data[index * width..].first_chunk().expect("a padded page");
        i128::from_be_bytes(*bytes) >> (128 - 8 * width)
    };
    let mut all_fit = true;
    let narrow = (0..count).map(digits).map(|wide| {
        all_fit &= i64::try_from(wide).is_ok();
        wide as i64
    });
    let narrow = narrow.collect();
    match all_fit {
        true => Values::I64(narrow),
        false => Values::I128((0..count).map(digits).collect()),
    }
}

/// Makes views of `count` strings, each of which is stored after its length, without copying them.
fn strings(data: Buffer, bytes: usize, count: usize, is_text: bool) -> Result<Strings> {
    let page = data.as_slice();
    let (mut next, mut length_bits) = (0, 0);
    let view = |_| {
        // After a damaged length, this keeps further reads inside the padding. The error is raised
        // after the loop.
        let at = next.min(bytes);
        let len = bytemuck::pod_read_unaligned::<u32>(&page[at..at + 4]) as usize;
        next = at + 4 + len;
        length_bits |= len;
        view_of(page, at + 4, len)
    };
    let views: Vec<u128> = (0..count).map(view).collect();
    if next > bytes {
        return Err(too_few_values());
    }
    // The bytes of a length below 128 are ASCII, so a page of short strings can be checked for
    // UTF-8 in one call.
    let is_utf8 = |bytes: &[u8]| simdutf8::basic::from_utf8(bytes).is_ok();
    let is_checked = !is_text || length_bits < 0x80 && is_utf8(&page[..next]);
    let strings = Strings {
        views: views.into(),
        buffers: Arc::new([data]),
    };
    match is_checked || strings.iter().all(|text| text.is_ascii() || is_utf8(text)) {
        true => Ok(strings),
        false => Err(damaged("a string is not UTF-8")),
    }
}
