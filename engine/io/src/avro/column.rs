//! Decodes the values of one field, row after row, into a column.
//!
//! Most fields are numbers or strings, perhaps in a union with null. Those go straight into a buffer
//! of their type. Any other field goes by way of a [`tributary_plan::Value`] for each row.

use arrow_buffer::{BooleanBufferBuilder, NullBufferBuilder};
use tributary_plan::text::POWERS_OF_TEN;
use tributary_plan::{DataType, Flat, FlatBuilder, StringsBuilder, Values};

use super::datum::{take_bytes, take_index};
use super::schema::{Encoding, Node};
use crate::varint::take_zigzag;

/// A decimal of at most this many digits fits in 64 bits.
const NARROW_DECIMAL_DIGITS: u8 = 18;

pub(super) enum FieldDecoder<'a> {
    /// The query does not read this field.
    Skipped(&'a Node),
    Typed {
        /// The position of null among the two branches, if the field is such a union.
        null_branch: Option<usize>,
        nulls: NullBufferBuilder,
        buffer: TypedBuffer,
    },
    General(&'a Node, FlatBuilder),
}

pub(super) enum TypedBuffer {
    Booleans(BooleanBufferBuilder),
    Ints(Vec<i32>),
    /// The factor turns milliseconds into microseconds.
    Longs(Vec<i64>, i64),
    Floats(Vec<f32>),
    Doubles(Vec<f64>),
    Decimals {
        digits: Vec<i64>,
        /// The least magnitude that is too large for the type.
        limit: u64,
        /// The length of each value, unless each is preceded by its own.
        fixed_size: Option<usize>,
    },
    Strings(StringsBuilder),
}

impl<'a> FieldDecoder<'a> {
    /// `rows` is how many rows to make room for.
    pub fn new(field: &'a Node, rows: usize) -> Self {
        let (null_branch, value) = match &field.encoding {
            Encoding::Union(branches) => match &branches[..] {
                [null, value] if null.is_null() => (Some(0), value),
                [value, null] if null.is_null() => (Some(1), value),
                _ => (None, field),
            },
            _ => (None, field),
        };
        match TypedBuffer::new(value, rows).filter(|_| value.data_type == field.data_type) {
            Some(buffer) => Self::Typed {
                null_branch,
                nulls: NullBufferBuilder::new(rows),
                buffer,
            },
            None => Self::General(field, FlatBuilder::new(&field.data_type)),
        }
    }

    /// Takes one value off the front of the input. Gives `None` if that is not of the field's type.
    #[inline(always)]
    pub fn decode(&mut self, input: &mut &[u8]) -> Option<()> {
        match self {
            Self::Skipped(field) => field.skip(input),
            Self::Typed {
                null_branch,
                nulls,
                buffer,
            } => {
                let is_null = null_branch.is_some() && Some(take_index(input, 2)?) == *null_branch;
                if is_null {
                    nulls.append_null();
                    buffer.push_placeholder();
                    return Some(());
                }
                nulls.append_non_null();
                buffer.decode(input)
            }
            Self::General(field, builder) => decode_value(field, builder, input),
        }
    }

    /// Gives `None` for a field that was skipped.
    pub fn finish(self) -> Option<Flat> {
        match self {
            Self::Skipped(_) => None,
            Self::Typed {
                mut nulls, buffer, ..
            } => Some(Flat::new(buffer.finish(), nulls.finish())),
            Self::General(_, builder) => Some(builder.finish()),
        }
    }
}

fn decode_value(field: &Node, builder: &mut FlatBuilder, input: &mut &[u8]) -> Option<()> {
    builder.push(&field.take_branch(input)?.take(input)?);
    Some(())
}

impl TypedBuffer {
    fn new(node: &Node, rows: usize) -> Option<Self> {
        let decimals = |precision: u8, fixed_size| Self::Decimals {
            digits: Vec::with_capacity(rows),
            limit: POWERS_OF_TEN[usize::from(precision)] as u64,
            fixed_size,
        };
        Some(match (&node.encoding, &node.data_type) {
            (Encoding::Boolean, DataType::Boolean) => {
                Self::Booleans(BooleanBufferBuilder::new(rows))
            }
            (Encoding::Integer(1), DataType::Int | DataType::Date) => {
                Self::Ints(Vec::with_capacity(rows))
            }
            (
                Encoding::Integer(factor),
                DataType::BigInt | DataType::Timestamp | DataType::TimestampNtz,
            ) => Self::Longs(Vec::with_capacity(rows), *factor),
            (Encoding::Float, DataType::Float) => Self::Floats(Vec::with_capacity(rows)),
            (Encoding::Double, DataType::Double) => Self::Doubles(Vec::with_capacity(rows)),
            (Encoding::Bytes, DataType::String) => {
                Self::Strings(StringsBuilder::with_capacity(rows))
            }
            (_, DataType::Decimal { precision, .. }) if *precision > NARROW_DECIMAL_DIGITS => {
                return None;
            }
            (Encoding::Bytes, DataType::Decimal { precision, .. }) => decimals(*precision, None),
            (Encoding::Fixed(size), DataType::Decimal { precision, .. }) => {
                decimals(*precision, Some(*size))
            }
            _ => return None,
        })
    }

    #[inline(always)]
    fn decode(&mut self, input: &mut &[u8]) -> Option<()> {
        match self {
            Self::Booleans(bits) => {
                bits.append(*input.split_off_first().filter(|it| **it < 2)? == 1)
            }
            Self::Ints(numbers) => numbers.push(take_zigzag(input)?.try_into().ok()?),
            Self::Longs(numbers, factor) => numbers.push(take_zigzag(input)?.checked_mul(*factor)?),
            Self::Floats(numbers) => numbers.push(f32::from_le_bytes(take_array(input)?)),
            Self::Doubles(numbers) => numbers.push(f64::from_le_bytes(take_array(input)?)),
            Self::Decimals {
                digits,
                limit,
                fixed_size,
            } => {
                let bytes = match fixed_size {
                    Some(size) => input.split_off(..*size)?,
                    None => take_bytes(input)?,
                };
                digits.push(big_endian(bytes).filter(|it| it.unsigned_abs() < *limit)?);
            }
            Self::Strings(strings) => {
                let bytes = take_bytes(input)?;
                // Most strings are short and ASCII, which is much quicker to check than UTF-8.
                (bytes.is_ascii() || str::from_utf8(bytes).is_ok()).then_some(())?;
                strings.push(bytes);
            }
        }
        Some(())
    }

    /// Fills the slot of a null.
    fn push_placeholder(&mut self) {
        match self {
            Self::Booleans(bits) => bits.append(false),
            Self::Ints(numbers) => numbers.push(0),
            Self::Longs(numbers, _)
            | Self::Decimals {
                digits: numbers, ..
            } => numbers.push(0),
            Self::Floats(numbers) => numbers.push(0.0),
            Self::Doubles(numbers) => numbers.push(0.0),
            Self::Strings(strings) => strings.push(b""),
        }
    }

    fn finish(self) -> Values {
        match self {
            Self::Booleans(mut bits) => Values::Bool(bits.finish()),
            Self::Ints(numbers) => numbers.into(),
            Self::Longs(numbers, _)
            | Self::Decimals {
                digits: numbers, ..
            } => numbers.into(),
            Self::Floats(numbers) => numbers.into(),
            Self::Doubles(numbers) => numbers.into(),
            Self::Strings(strings) => Values::Bytes(strings.finish()),
        }
    }
}

fn take_array<const LEN: usize>(input: &mut &[u8]) -> Option<[u8; LEN]> {
    input.split_off(..LEN)?.try_into().ok()
}

/// Reads a two's complement number of any length. Gives `None` if it does not fit in 64 bits.
fn big_endian(bytes: &[u8]) -> Option<i64> {
    let sign = bytes
        .first()
        .map_or(0, |&first| i64::from(first as i8 >> 7));
    let shift_in = |number: i64, &byte: &u8| Some(number.checked_mul(256)? | i64::from(byte));
    bytes.iter().try_fold(sign, shift_in)
}

#[cfg(test)]
mod tests {
    use super::{FieldDecoder, Node, decode_value};
    use tributary_plan::FlatBuilder;

    /// On any bytes, a typed buffer takes what the general way takes, and gives the same value.
    #[test]
    fn typed_buffers_agree_with_values() {
        let decimal = r#""logicalType": "decimal", "precision": 4, "scale": 1"#;
        let types = [
            r#""boolean""#.to_owned(),
            r#""int""#.into(),
            r#""long""#.into(),
            r#""float""#.into(),
            r#""double""#.into(),
            r#""string""#.into(),
            r#"{"type": "long", "logicalType": "timestamp-millis"}"#.into(),
            format!(r#"{{"type": "bytes", {decimal}}}"#),
            format!(r#"{{"type": "fixed", "name": "f", "size": 2, {decimal}}}"#),
        ];
        let unions = |it: &String| {
            [
                it.clone(),
                format!(r#"["null", {it}]"#),
                format!(r#"[{it}, "null"]"#),
            ]
        };
        let mut random = fastrand::Rng::with_seed(1);
        for schema in types.iter().flat_map(unions) {
            let (node, mut decoded) = (Node::parse(&schema).unwrap(), 0);
            for _ in 0..2000 {
                let byte = |_| match random.bool() {
                    true => random.u8(..5),
                    false => random.u8(..),
                };
                let bytes = Vec::from_iter((0..12).map(byte));
                let (mut typed_input, mut general_input) = (&bytes[..], &bytes[..]);
                let mut typed = FieldDecoder::new(&node, 1);
                assert!(matches!(typed, FieldDecoder::Typed { .. }), "{schema}");
                let mut general = FlatBuilder::new(&node.data_type);
                let outcome = typed.decode(&mut typed_input);
                assert_eq!(
                    outcome,
                    decode_value(&node, &mut general, &mut general_input)
                );
                if outcome.is_some() {
                    let columns = [typed.finish().unwrap(), general.finish()];
                    let [typed, general] = columns.map(|it| it.value(0, &node.data_type));
                    assert_eq!((typed, typed_input), (general, general_input), "{schema}");
                    decoded += 1;
                }
            }
            assert!(decoded > 100, "{schema}");
        }
    }
}
