//! To and from Arrow arrays, sharing buffers where the layouts agree.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{
    ArrowPrimitiveType, ByteViewType, Date32Type, Decimal32Type, Decimal128Type,
    DurationMicrosecondType, Float16Type, Float32Type, Float64Type, Int8Type, Int16Type, Int32Type,
    Int64Type, IntervalMonthDayNanoType, IntervalYearMonthType, Time64MicrosecondType,
    TimestampMicrosecondType, UInt8Type, UInt16Type, UInt32Type, UInt64Type,
};
use arrow_array::{
    Array, ArrayRef, BinaryArray, BinaryViewArray, BooleanArray, GenericByteViewArray, ListArray,
    MapArray, NullArray, PrimitiveArray, StringArray, StringViewArray, StructArray,
};
use arrow_buffer::{BooleanBuffer, Buffer, IntervalMonthDayNano, OffsetBuffer, ScalarBuffer};
use arrow_schema::{DataType as ArrowType, Field as ArrowField, Fields, SchemaRef, TimeUnit};

use super::{Flat, List, Primitive, StringView, Strings, StringsBuilder, Values, split_variants};
use crate::{
    CalendarInterval, DataType, Error, Field, IntervalUnit, MAX_DECIMAL_PRECISION, Result, variant,
};

/// As in Spark, a variant is a struct whose field `metadata` has this key in its own metadata.
const VARIANT_MARK: &str = "variant";

/// The Arrow type of [`to_arrow`]'s arrays.
pub fn arrow_type(data_type: &DataType) -> ArrowType {
    match data_type {
        DataType::Void => ArrowType::Null,
        DataType::Boolean => ArrowType::Boolean,
        DataType::TinyInt => ArrowType::Int8,
        DataType::SmallInt => ArrowType::Int16,
        DataType::Int => ArrowType::Int32,
        DataType::BigInt => ArrowType::Int64,
        DataType::Float => ArrowType::Float32,
        DataType::Double => ArrowType::Float64,
        DataType::Decimal { precision, scale } => ArrowType::Decimal128(*precision, *scale as i8),
        DataType::CalendarInterval => ArrowType::Interval(arrow_schema::IntervalUnit::MonthDayNano),
        DataType::Variant => {
            let part = |name| ArrowField::new(name, ArrowType::BinaryView, false);
            let mark =
                std::collections::HashMap::from([(VARIANT_MARK.to_owned(), "true".to_owned())]);
            ArrowType::Struct(vec![part("value"), part("metadata").with_metadata(mark)].into())
        }
        DataType::String | DataType::Collated(_) => ArrowType::Utf8View,
        DataType::Binary => ArrowType::BinaryView,
        DataType::Date => ArrowType::Date32,
        DataType::Timestamp => ArrowType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
        DataType::TimestampNtz => ArrowType::Timestamp(TimeUnit::Microsecond, None),
        DataType::Time(_) => ArrowType::Time64(TimeUnit::Microsecond),
        DataType::YearMonthInterval(..) => {
            ArrowType::Interval(arrow_schema::IntervalUnit::YearMonth)
        }
        DataType::DayTimeInterval(..) => ArrowType::Duration(TimeUnit::Microsecond),
        DataType::Array(element) => ArrowType::List(Arc::new(ArrowField::new(
            "element",
            arrow_type(element),
            true,
        ))),
        DataType::Map(key, value) => {
            let entry = vec![
                ArrowField::new("key", arrow_type(key), false),
                ArrowField::new("value", arrow_type(value), true),
            ];
            ArrowType::Map(
                Arc::new(ArrowField::new_struct("key_value", entry, false)),
                false,
            )
        }
        DataType::Struct(fields) => ArrowType::Struct(arrow_fields(fields)),
    }
}

fn is_variant(fields: &Fields) -> bool {
    matches!(&fields[..], [_, metadata] if metadata.metadata().contains_key(VARIANT_MARK))
}

fn arrow_fields(fields: &[Field]) -> Fields {
    let convert = |field: &Field| ArrowField::new(&*field.name, arrow_type(&field.data_type), true);
    fields.iter().map(convert).collect()
}

pub fn arrow_schema(fields: &[Field]) -> SchemaRef {
    Arc::new(arrow_schema::Schema::new(arrow_fields(fields)))
}

/// `arrow_type` comes from [`arrow_type`]. It may have `Utf8` and `Binary` in place of their view
/// types, and then those values are copied.
pub fn to_arrow(flat: &Flat, arrow_type: &ArrowType) -> Result<ArrayRef> {
    fn numbers<T: ArrowPrimitiveType>(
        values: &ScalarBuffer<T::Native>,
        flat: &Flat,
        arrow_type: &ArrowType,
    ) -> ArrayRef {
        let array = PrimitiveArray::<T>::new(values.clone(), flat.nulls.clone());
        Arc::new(array.with_data_type(arrow_type.clone()))
    }
    let nulls = flat.nulls.clone();
    Ok(match (&flat.values, arrow_type) {
        (_, ArrowType::Null) => Arc::new(NullArray::new(flat.len())),
        (_, ArrowType::Decimal128(..)) => {
            numbers::<Decimal128Type>(&flat.wide_decimals(), flat, arrow_type)
        }
        (Values::Bool(bits), _) => Arc::new(BooleanArray::new(bits.clone(), nulls)),
        (Values::I8(values), _) => numbers::<Int8Type>(values, flat, arrow_type),
        (Values::I16(values), _) => numbers::<Int16Type>(values, flat, arrow_type),
        (Values::I32(values), ArrowType::Date32) => numbers::<Date32Type>(values, flat, arrow_type),
        (Values::I32(values), ArrowType::Interval(_)) => {
            numbers::<IntervalYearMonthType>(values, flat, arrow_type)
        }
        (Values::I32(values), _) => numbers::<Int32Type>(values, flat, arrow_type),
        (Values::I64(values), ArrowType::Timestamp(..)) => {
            numbers::<TimestampMicrosecondType>(values, flat, arrow_type)
        }
        (Values::I64(values), ArrowType::Duration(_)) => {
            numbers::<DurationMicrosecondType>(values, flat, arrow_type)
        }
        (Values::I64(values), ArrowType::Time64(_)) => {
            numbers::<Time64MicrosecondType>(values, flat, arrow_type)
        }
        (Values::I64(values), _) => numbers::<Int64Type>(values, flat, arrow_type),
        (Values::F32(values), _) => numbers::<Float32Type>(values, flat, arrow_type),
        (Values::F64(values), _) => numbers::<Float64Type>(values, flat, arrow_type),
        (Values::Bytes(strings), ArrowType::BinaryView) => Arc::new(BinaryViewArray::try_new(
            strings.views.clone(),
            strings.buffers.clone(),
            nulls,
        )?),
        (Values::Bytes(strings), ArrowType::Binary) => Arc::new(contiguous(strings, flat)?),
        (Values::Bytes(strings), ArrowType::Utf8) => {
            let valid = StringArray::try_from_binary(contiguous(strings, flat)?);
            let mended = |_| to_valid_utf8(strings, flat).map(|it| StringArray::from_iter(&it));
            Arc::new(valid.or_else(mended)?)
        }
        (Values::Bytes(intervals), ArrowType::Interval(_)) => {
            numbers::<IntervalMonthDayNanoType>(&in_nanoseconds(intervals)?, flat, arrow_type)
        }
        (Values::Bytes(variants), ArrowType::Struct(_)) => {
            let (fields, rows) = (split_variants(variants).into(), flat.len());
            to_arrow(
                &Flat::new(Values::Struct { fields, rows }, nulls),
                arrow_type,
            )?
        }
        (Values::Bytes(strings), _) => {
            let valid = StringViewArray::try_new(
                strings.views.clone(),
                strings.buffers.clone(),
                nulls.clone(),
            );
            Arc::new(valid.or_else(|_| to_valid_utf8(strings, flat))?)
        }
        (Values::List(list), ArrowType::List(item)) => {
            let items = to_arrow(&list.items, item.data_type())?;
            Arc::new(ListArray::try_new(
                item.clone(),
                list.offsets.clone(),
                items,
                nulls,
            )?)
        }
        (Values::List(list), ArrowType::Map(entry, _)) => {
            let entries = to_arrow(&list.items, entry.data_type())?
                .as_struct()
                .clone();
            Arc::new(MapArray::try_new(
                entry.clone(),
                list.offsets.clone(),
                entries,
                nulls,
                false,
            )?)
        }
        (Values::Struct { fields, rows }, ArrowType::Struct(types)) => {
            let arrays = fields
                .iter()
                .zip(types)
                .map(|(values, field)| to_arrow(values, field.data_type()));
            Arc::new(StructArray::try_new_with_length(
                types.clone(),
                arrays.collect::<Result<_>>()?,
                nulls,
                *rows,
            )?)
        }
        _ => {
            return Err(Error::internal(format!(
                "a column is not of type {arrow_type}"
            )));
        }
    })
}

/// Copies the values end to end into one buffer.
fn contiguous(strings: &Strings, flat: &Flat) -> Result<BinaryArray> {
    let total: usize = strings.iter().map(<[u8]>::len).sum();
    if i32::try_from(total).is_err() {
        return Err(Error::unsupported("an Arrow column of 2 GiB or more"));
    }
    let mut bytes = Vec::with_capacity(total);
    strings.iter().for_each(|it| bytes.extend_from_slice(it));
    let offsets = OffsetBuffer::from_lengths(strings.iter().map(<[u8]>::len));
    Ok(BinaryArray::try_new(
        offsets,
        bytes.into(),
        flat.nulls.clone(),
    )?)
}

fn in_nanoseconds(intervals: &Strings) -> Result<ScalarBuffer<IntervalMonthDayNano>> {
    let convert = |bytes| {
        let interval = CalendarInterval::from_bytes(bytes);
        let nanos = interval.micros.checked_mul(1000).ok_or_else(|| {
            let message = "an interval has too many hours to count in Arrow's nanoseconds";
            Error::new("ARITHMETIC_OVERFLOW", message)
        })?;
        Ok(IntervalMonthDayNano::new(
            interval.months,
            interval.days,
            nanos,
        ))
    };
    intervals.iter().map(convert).collect()
}

/// A string cast from binary may hold any bytes, as in Spark, but Arrow's must be UTF-8.
fn to_valid_utf8(strings: &Strings, flat: &Flat) -> Result<StringViewArray> {
    let mut mended = StringsBuilder::with_capacity(strings.len());
    for bytes in strings.iter() {
        mended.push(String::from_utf8_lossy(bytes).as_bytes());
    }
    let mended = mended.finish();
    Ok(StringViewArray::try_new(
        mended.views,
        mended.buffers,
        flat.nulls.clone(),
    )?)
}

/// As [`from_arrow_type`], with the name and the nullability of the field and of a struct's fields.
pub fn from_arrow_field(field: &ArrowField) -> Result<Field> {
    let data_type = match field.data_type() {
        ArrowType::Struct(fields) if !is_variant(fields) => {
            let fields = fields.iter().map(|field| from_arrow_field(field));
            DataType::Struct(fields.collect::<Result<_>>()?)
        }
        other => from_arrow_type(other)?,
    };
    // These two types can hold nulls that Arrow does not check against the field.
    let hides_nulls = matches!(
        field.data_type(),
        ArrowType::Null | ArrowType::Dictionary(..)
    );
    Ok(Field {
        nullable: field.is_nullable() || hides_nulls,
        ..Field::new(field.name().as_str(), data_type)
    })
}

/// The type that [`from_arrow`] gives an array. Unsigned integers widen, as in Spark.
pub fn from_arrow_type(arrow_type: &ArrowType) -> Result<DataType> {
    Ok(match arrow_type {
        ArrowType::Null => DataType::Void,
        ArrowType::Boolean => DataType::Boolean,
        ArrowType::Int8 => DataType::TinyInt,
        ArrowType::Int16 | ArrowType::UInt8 => DataType::SmallInt,
        ArrowType::Int32 | ArrowType::UInt16 => DataType::Int,
        ArrowType::Int64 | ArrowType::UInt32 => DataType::BigInt,
        ArrowType::UInt64 => DataType::decimal(20, 0),
        ArrowType::Float16 | ArrowType::Float32 => DataType::Float,
        ArrowType::Float64 => DataType::Double,
        ArrowType::Decimal32(precision, scale)
        | ArrowType::Decimal64(precision, scale)
        | ArrowType::Decimal128(precision, scale)
            if *scale >= 0 && *precision <= MAX_DECIMAL_PRECISION =>
        {
            DataType::decimal(*precision, *scale as u8)
        }
        ArrowType::Utf8 | ArrowType::LargeUtf8 | ArrowType::Utf8View => DataType::String,
        ArrowType::Binary
        | ArrowType::LargeBinary
        | ArrowType::BinaryView
        | ArrowType::FixedSizeBinary(_) => DataType::Binary,
        ArrowType::Date32 | ArrowType::Date64 => DataType::Date,
        ArrowType::Timestamp(_, Some(_)) => DataType::Timestamp,
        ArrowType::Timestamp(_, None) => DataType::TimestampNtz,
        ArrowType::Time64(_) => DataType::TIME,
        ArrowType::Interval(arrow_schema::IntervalUnit::YearMonth) => {
            DataType::YearMonthInterval(IntervalUnit::Year, IntervalUnit::Month)
        }
        ArrowType::Interval(arrow_schema::IntervalUnit::MonthDayNano) => DataType::CalendarInterval,
        ArrowType::Struct(fields) if is_variant(fields) => DataType::Variant,
        ArrowType::Duration(_) => {
            DataType::DayTimeInterval(IntervalUnit::Day, IntervalUnit::Second)
        }
        ArrowType::List(item) | ArrowType::LargeList(item) | ArrowType::FixedSizeList(item, _) => {
            DataType::array(from_arrow_type(item.data_type())?)
        }
        ArrowType::Map(entry, _) => match from_arrow_type(entry.data_type())? {
            DataType::Struct(fields) if fields.len() == 2 => {
                DataType::map(fields[0].data_type.clone(), fields[1].data_type.clone())
            }
            _ => return Err(Error::plain("an Arrow map's entries must be pairs")),
        },
        ArrowType::Struct(fields) => {
            let convert = |field: &Arc<ArrowField>| {
                Ok(Field::new(
                    field.name().as_str(),
                    from_arrow_type(field.data_type())?,
                ))
            };
            DataType::Struct(fields.iter().map(convert).collect::<Result<_>>()?)
        }
        ArrowType::Dictionary(_, values) => from_arrow_type(values)?,
        other => return Err(Error::unsupported(format!("the Arrow type {other}"))),
    })
}

pub fn from_arrow(array: &dyn Array) -> Result<Flat> {
    fn shared<T: Primitive>(array: &dyn Array) -> ScalarBuffer<T> {
        let data = array.to_data();
        ScalarBuffer::new(data.buffers()[0].clone(), data.offset(), data.len())
    }
    fn widened<T: ArrowPrimitiveType, Wide: Primitive + From<T::Native>>(
        array: &dyn Array,
    ) -> Values {
        Wide::wrap(
            array
                .as_primitive::<T>()
                .values()
                .iter()
                .map(|&narrow| Wide::from(narrow))
                .collect(),
        )
    }
    let values = match array.data_type() {
        ArrowType::Null => Values::Bool(BooleanBuffer::new_unset(array.len())),
        ArrowType::Boolean => Values::Bool(array.as_boolean().values().clone()),
        ArrowType::Int8 => Values::I8(shared(array)),
        ArrowType::Int16 => Values::I16(shared(array)),
        ArrowType::Int32
        | ArrowType::Date32
        | ArrowType::Interval(arrow_schema::IntervalUnit::YearMonth) => Values::I32(shared(array)),
        ArrowType::Int64 | ArrowType::Decimal64(..) => Values::I64(shared(array)),
        ArrowType::Decimal128(..) => Values::I128(shared(array)),
        ArrowType::Float32 => Values::F32(shared(array)),
        ArrowType::Float64 => Values::F64(shared(array)),
        ArrowType::UInt8 => widened::<UInt8Type, i16>(array),
        ArrowType::UInt16 => widened::<UInt16Type, i32>(array),
        ArrowType::UInt32 => widened::<UInt32Type, i64>(array),
        ArrowType::UInt64 => widened::<UInt64Type, i128>(array),
        ArrowType::Float16 => widened::<Float16Type, f32>(array),
        ArrowType::Decimal32(..) => widened::<Decimal32Type, i64>(array),
        ArrowType::Date64 => Values::I32(
            shared::<i64>(array)
                .iter()
                .map(|millis| millis.div_euclid(86_400_000) as i32)
                .collect(),
        ),
        ArrowType::Timestamp(unit, _) | ArrowType::Duration(unit) | ArrowType::Time64(unit) => {
            Values::I64(microseconds(shared(array), *unit, array)?)
        }
        ArrowType::Utf8View => shared_views(array.as_string_view()),
        ArrowType::BinaryView => shared_views(array.as_binary_view()),
        ArrowType::Utf8 => views_into(
            array.as_string::<i32>().values(),
            array.as_string::<i32>().offsets(),
        ),
        ArrowType::Binary => views_into(
            array.as_binary::<i32>().values(),
            array.as_binary::<i32>().offsets(),
        ),
        ArrowType::LargeUtf8 => copied(
            array
                .as_string::<i64>()
                .iter()
                .map(|text| text.map(str::as_bytes)),
        ),
        ArrowType::LargeBinary => copied(array.as_binary::<i64>().iter()),
        ArrowType::FixedSizeBinary(_) => copied(array.as_fixed_size_binary().iter()),
        ArrowType::List(_) => list(
            array.as_list::<i32>().offsets().clone(),
            array.as_list::<i32>().values(),
        )?,
        ArrowType::Map(..) => list(array.as_map().offsets().clone(), array.as_map().entries())?,
        ArrowType::LargeList(_) => {
            let large = array.as_list::<i64>();
            let offsets: Result<Vec<i32>, _> =
                large.offsets().iter().map(|&end| end.try_into()).collect();
            let offsets =
                offsets.map_err(|_| Error::unsupported("a batch with 2^31 list items or more"))?;
            list(OffsetBuffer::new(offsets.into()), large.values())?
        }
        ArrowType::FixedSizeList(_, size) => {
            let offsets = OffsetBuffer::from_repeated_length(*size as usize, array.len());
            list(offsets, array.as_fixed_size_list().values())?
        }
        ArrowType::Interval(arrow_schema::IntervalUnit::MonthDayNano) => calendar_intervals(array),
        ArrowType::Struct(fields) if is_variant(fields) => variants(array.as_struct())?,
        ArrowType::Struct(_) => Values::Struct {
            fields: array
                .as_struct()
                .columns()
                .iter()
                .map(|field| from_arrow(field))
                .collect::<Result<_>>()?,
            rows: array.len(),
        },
        ArrowType::Dictionary(_, value_type) => {
            let dictionary = array.as_any_dictionary();
            if dictionary.values().is_empty() {
                return Ok(Flat::null(&from_arrow_type(value_type)?, array.len()));
            }
            let codes: Vec<u32> = dictionary
                .normalized_keys()
                .into_iter()
                .map(|code| code as u32)
                .collect();
            from_arrow(dictionary.values())?.take(&codes).values
        }
        other => return Err(Error::unsupported(format!("the Arrow type {other}"))),
    };
    Ok(Flat::new(values, array.logical_nulls()))
}

/// Nanoseconds are cut to whole microseconds, which is all that Spark's types hold.
fn microseconds(
    times: ScalarBuffer<i64>,
    unit: TimeUnit,
    array: &dyn Array,
) -> Result<ScalarBuffer<i64>> {
    let factor = match unit {
        TimeUnit::Microsecond => return Ok(times),
        TimeUnit::Nanosecond => {
            return Ok(times.iter().map(|nanos| nanos.div_euclid(1000)).collect());
        }
        TimeUnit::Millisecond => 1000,
        TimeUnit::Second => 1_000_000,
    };
    let scale = |(row, time): (usize, &i64)| match time.checked_mul(factor) {
        None if array.is_valid(row) => Err(Error::new(
            "DATETIME_OVERFLOW",
            "a time is too far from 1970 to count in microseconds",
        )),
        scaled => Ok(scaled.unwrap_or(0)),
    };
    times.iter().enumerate().map(scale).collect()
}

fn calendar_intervals(array: &dyn Array) -> Values {
    let mut intervals = StringsBuilder::with_capacity(array.len());
    for given in array.as_primitive::<IntervalMonthDayNanoType>().values() {
        let interval = CalendarInterval {
            months: given.months,
            days: given.days,
            micros: given.nanoseconds / 1000,
        };
        intervals.push(&interval.to_bytes());
    }
    Values::Bytes(intervals.finish())
}

fn variants(array: &StructArray) -> Result<Values> {
    let parts = (from_arrow(array.column(0))?, from_arrow(array.column(1))?);
    let (Values::Bytes(values), Values::Bytes(metadata)) = (parts.0.values, parts.1.values) else {
        return Err(variant::malformed("its parts are not binary"));
    };
    let (mut variants, mut bytes) = (StringsBuilder::with_capacity(array.len()), Vec::new());
    for row in 0..array.len() {
        bytes.clear();
        if array.is_valid(row) {
            variant::join(&mut bytes, metadata.get(row), values.get(row))?;
        }
        variants.push(&bytes);
    }
    Ok(Values::Bytes(variants.finish()))
}

fn shared_views<T: ByteViewType>(array: &GenericByteViewArray<T>) -> Values {
    Values::Bytes(Strings {
        views: array.views().clone(),
        buffers: array.data_buffers().clone(),
    })
}

fn views_into(bytes: &Buffer, offsets: &[i32]) -> Values {
    let view =
        |ends: &[i32]| StringView::new(bytes, 0, ends[0] as usize, (ends[1] - ends[0]) as usize);
    Values::Bytes(Strings {
        views: offsets.windows(2).map(view).collect(),
        buffers: Arc::new([bytes.clone()]),
    })
}

fn copied<'a>(values: impl Iterator<Item = Option<&'a [u8]>>) -> Values {
    let mut strings = StringsBuilder::default();
    values.for_each(|value| strings.push(value.unwrap_or_default()));
    Values::Bytes(strings.finish())
}

fn list(offsets: OffsetBuffer<i32>, items: &dyn Array) -> Result<Values> {
    Ok(Values::List(List {
        offsets,
        items: Arc::new(from_arrow(items)?),
    }))
}

#[cfg(test)]
mod tests {
    use arrow_array::{DictionaryArray, TimestampNanosecondArray};

    use super::*;
    use crate::Value;

    #[test]
    fn nested_values_come_back_from_arrow() {
        let data_type = DataType::map(DataType::String, DataType::array(DataType::decimal(9, 2)));
        let amounts = Value::List([Value::Decimal(150), Value::Null].into());
        let entry = Value::Struct(["a key of more than twelve bytes".into(), amounts].into());
        let values = [Value::List([entry].into()), Value::Null];
        let array = to_arrow(
            &Flat::from_values(&data_type, &values),
            &arrow_type(&data_type),
        )
        .unwrap();
        assert_eq!(from_arrow_type(array.data_type()).unwrap(), data_type);
        let flat = from_arrow(&array).unwrap();
        assert_eq!(
            [flat.value(0, &data_type), flat.value(1, &data_type)],
            values
        );
    }

    #[test]
    fn times_intervals_variants_and_empty_maps_come_back_from_arrow() {
        let mut json = Vec::new();
        let mut writer = variant::VariantWriter::default();
        writer.encode(&mut json, |it| it.copy(&"a".into())).unwrap();
        let interval = CalendarInterval::checked(-1, 2, -3_500_000).unwrap();
        for (value, data_type) in [
            (Value::Integer(45_000_000_001), DataType::TIME),
            (interval.into(), DataType::CalendarInterval),
            (Value::Binary(json.into()), DataType::Variant),
            (
                Value::List([].into()),
                DataType::map(DataType::Void, DataType::Void),
            ),
        ] {
            let values = [value, Value::Null];
            let flat = Flat::from_values(&data_type, &values);
            let array = to_arrow(&flat, &arrow_type(&data_type)).unwrap();
            assert_eq!(from_arrow_type(array.data_type()).unwrap(), data_type);
            let flat = from_arrow(&array).unwrap();
            assert_eq!([0, 1].map(|row| flat.value(row, &data_type)), values);
        }
    }

    #[test]
    fn other_layouts_become_ours() {
        let words: DictionaryArray<Int8Type> = [Some("a"), None, Some("b"), Some("a")]
            .into_iter()
            .collect();
        let flat = from_arrow(&words.slice(1, 3)).unwrap();
        let read: Vec<_> = (0..3)
            .map(|row| flat.value(row, &DataType::String))
            .collect();
        assert_eq!(read, [Value::Null, "b".into(), "a".into()]);
        let times =
            from_arrow(&TimestampNanosecondArray::from(vec![-1, 2500]).slice(1, 1)).unwrap();
        assert_eq!(times.value(0, &DataType::TimestampNtz), Value::Integer(2));
    }
}
