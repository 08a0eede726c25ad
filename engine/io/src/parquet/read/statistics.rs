//! Statistics of chunks and pages, as far as they can be trusted.

use std::ops::Range;

use arrow_schema::{DataType as ArrowType, TimeUnit};
use parquet::basic::Type as Physical;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::page_index::column_index::{ColumnIndexMetaData, PrimitiveColumnIndex};
use parquet::file::page_index::index_reader::{decode_column_index, decode_offset_index};
use tributary_plan::{ColumnStatistics, DataType, Value};

use super::footer::StoredColumn;
use crate::files::OpenFile;
use crate::scan::bounds::enclosing;

pub(super) fn of_chunk(chunk: &ColumnChunkMetaData, column: &StoredColumn) -> ColumnStatistics {
    let Some(stored) = chunk.statistics() else {
        return ColumnStatistics::default();
    };
    // Old writers compared bytes as if they were signed, so their bounds for strings and decimals
    // cannot be trusted.
    let is_bytes = matches!(
        chunk.column_type(),
        Physical::BYTE_ARRAY | Physical::FIXED_LEN_BYTE_ARRAY
    );
    let bounds = stored.min_bytes_opt().zip(stored.max_bytes_opt());
    let bounds = bounds.filter(|_| !(is_bytes && stored.is_min_max_deprecated()));
    let has_no_nan = stored.nan_count_opt() == Some(0);
    let is_required = chunk.column_descr().max_def_level() == 0;
    ColumnStatistics {
        range: bounds.and_then(|bounds| range(bounds, has_no_nan, chunk.column_type(), column)),
        nulls: stored.null_count_opt().or(is_required.then_some(0)),
        distinct: None,
    }
}

/// Gives the rows and the statistics of each page, from the page index. Gives `None` if there is no
/// index or it is damaged, since the pages may still be readable.
pub(super) fn of_pages(
    file: &OpenFile,
    chunk: &ColumnChunkMetaData,
    column: &StoredColumn,
) -> Option<Vec<(Range<usize>, ColumnStatistics)>> {
    let physical = chunk.column_type();
    let index =
        decode_column_index(&file.read(chunk.column_index_range()?).ok()?, physical).ok()?;
    let offsets = decode_offset_index(&file.read(chunk.offset_index_range()?).ok()?).ok()?;
    let firsts = offsets
        .page_locations()
        .iter()
        .map(|page| page.first_row_index);
    let edges = firsts
        .chain([chunk.num_values()])
        .map(|row| usize::try_from(row).ok());
    let edges: Vec<usize> = edges.collect::<Option<_>>()?;
    if edges.len() as u64 != index.num_pages() + 1 || !edges.is_sorted() {
        return None;
    }
    let page = |page: usize| {
        let has_no_nan = index.nan_count(page) == Some(0);
        let bounds = page_bounds(&index, page);
        let statistics = ColumnStatistics {
            range: bounds.and_then(|bounds| range(bounds, has_no_nan, physical, column)),
            nulls: index
                .null_count(page)
                .and_then(|count| count.try_into().ok()),
            distinct: None,
        };
        (edges[page]..edges[page + 1], statistics)
    };
    Some((0..edges.len() - 1).map(page).collect())
}

fn page_bounds(index: &ColumnIndexMetaData, page: usize) -> Option<(&[u8], &[u8])> {
    fn of<T: bytemuck::Pod>(
        index: &PrimitiveColumnIndex<T>,
        page: usize,
    ) -> Option<(&[u8], &[u8])> {
        let (least, greatest) = (index.min_value(page)?, index.max_value(page)?);
        Some((bytemuck::bytes_of(least), bytemuck::bytes_of(greatest)))
    }
    use ColumnIndexMetaData::{BYTE_ARRAY, DOUBLE, FIXED_LEN_BYTE_ARRAY, FLOAT, INT32, INT64};
    match index {
        INT32(index) => of(index, page),
        INT64(index) => of(index, page),
        FLOAT(index) => of(index, page),
        DOUBLE(index) => of(index, page),
        BYTE_ARRAY(index) | FIXED_LEN_BYTE_ARRAY(index) => {
            index.min_value(page).zip(index.max_value(page))
        }
        _ => None,
    }
}

fn range(
    (least, greatest): (&[u8], &[u8]),
    has_no_nan: bool,
    physical: Physical,
    column: &StoredColumn,
) -> Option<(Value, Value)> {
    column.has_known_order.then_some(())?;
    let least = bound(least, physical, &column.arrow_type)?;
    let mut greatest = bound(greatest, physical, &column.arrow_type)?;
    if let Value::Double(double) = least {
        if double.is_nan() {
            return None;
        }
        // Parquet's bounds leave out NaN, which is Spark's greatest number.
        if !has_no_nan {
            greatest = Value::Double(f64::NAN);
        }
    }
    let is_sound =
        least.compare(&greatest).is_le() && column.calendar.keeps(&least, &column.field.data_type);
    is_sound.then_some((least, greatest))
}

fn bound(bytes: &[u8], physical: Physical, arrow_type: &ArrowType) -> Option<Value> {
    use ArrowType::{
        BinaryView, Boolean, Date32, Decimal128, Float32, Float64, Int8, Int16, Int32, Int64,
        Timestamp, Utf8View,
    };
    let integer = || match physical {
        Physical::INT32 => Some(i32::from_le_bytes(bytes.try_into().ok()?).into()),
        Physical::INT64 => Some(i64::from_le_bytes(bytes.try_into().ok()?)),
        _ => None,
    };
    Some(match arrow_type {
        Boolean => Value::Boolean(*bytes.first()? != 0),
        Timestamp(TimeUnit::Millisecond, _) => Value::Integer(integer()?.checked_mul(1000)?),
        Timestamp(TimeUnit::Nanosecond, _) => Value::Integer(integer()?.div_euclid(1000)),
        Int8 | Int16 | Int32 | Int64 | Date32 | Timestamp(..) => Value::Integer(integer()?),
        Float32 => Value::Double(f32::from_le_bytes(bytes.try_into().ok()?).into()),
        Float64 => Value::Double(f64::from_le_bytes(bytes.try_into().ok()?)),
        Decimal128(..) if physical == Physical::FIXED_LEN_BYTE_ARRAY => {
            let sign = i128::from(*bytes.first()? as i8 >> 7);
            Value::Decimal(
                bytes
                    .iter()
                    .fold(sign, |it, &byte| it << 8 | i128::from(byte)),
            )
        }
        Decimal128(..) => Value::Decimal(integer()?.into()),
        Utf8View => str::from_utf8(bytes).ok()?.into(),
        BinaryView => Value::Binary(bytes.into()),
        _ => return None,
    })
}

/// Merges the statistics of several ranges of rows, each given with its count of rows.
pub(super) fn merged(stretches: &[(u64, ColumnStatistics)]) -> ColumnStatistics {
    let with_values = stretches
        .iter()
        .filter(|(rows, it)| it.nulls != Some(*rows));
    ColumnStatistics {
        range: enclosing(with_values.map(|(_, it)| it.range.as_ref())),
        nulls: stretches.iter().map(|(_, it)| it.nulls).sum(),
        distinct: None,
    }
}

/// Whether a bound of one type is the same [`Value`] in the other.
pub(super) fn bounds_carry_over(stored: &DataType, wanted: &DataType) -> bool {
    stored == wanted
        || stored.is_integer() && wanted.is_integer()
        || stored.is_floating() && wanted.is_floating()
}
