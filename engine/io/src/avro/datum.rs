//! Avro's binary encoding of one value.

use tributary_plan::text::POWERS_OF_TEN;
use tributary_plan::{DataType, Error, Flat, Result, Value, Values};

use super::schema::{Encoding, Node};
use crate::varint::{take_zigzag, write_zigzag};

/// Nulls and empty records take no bytes, so the length of the input does not limit how many an
/// array claims to have. This limit does.
const MOST_EMPTY_ITEMS: usize = 1 << 16;

/// The values of a recursive type nest as deeply as the data says, but the stack is limited.
const DEEPEST_VALUE: usize = 1000;

/// Takes a length off the front of the input, and then that many bytes.
#[inline]
pub(super) fn take_bytes<'a>(input: &mut &'a [u8]) -> Option<&'a [u8]> {
    let len = usize::try_from(take_zigzag(input)?).ok()?;
    input.split_off(..len)
}

pub(super) fn write_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    write_zigzag(out, bytes.len() as i64);
    out.extend_from_slice(bytes);
}

/// Calls `take_item` for each item of an array or a map, which come in blocks.
pub(super) fn take_items(
    input: &mut &[u8],
    mut take_item: impl FnMut(&mut &[u8]) -> Option<()>,
) -> Option<()> {
    let mut allowed = input.len() + MOST_EMPTY_ITEMS;
    loop {
        let count = take_zigzag(input)?;
        match count {
            0 => return Some(()),
            ..0 => take_zigzag(input).map(drop)?,
            _ => {}
        }
        allowed = allowed.checked_sub(count.unsigned_abs() as usize)?;
        (0..count.unsigned_abs()).try_for_each(|_| take_item(input))?;
    }
}

#[inline]
pub(super) fn take_index(input: &mut &[u8], choices: usize) -> Option<usize> {
    usize::try_from(take_zigzag(input)?)
        .ok()
        .filter(|&index| index < choices)
}

impl Node {
    /// If this node is a union, reads the number of its branch and gives that branch. Otherwise
    /// gives the node itself.
    #[inline]
    pub fn take_branch(&self, input: &mut &[u8]) -> Option<&Self> {
        match &self.encoding {
            Encoding::Union(branches) => Some(&branches[take_index(input, branches.len())?]),
            _ => Some(self),
        }
    }

    /// Decodes one value from the front of the input. Gives `None` if the input is not a value of
    /// this type.
    pub fn take(&self, input: &mut &[u8]) -> Option<Value> {
        Some(match &self.encoding {
            Encoding::Null => Value::Null,
            Encoding::Constant(value) => value.clone(),
            Encoding::Unsupported { .. } => self.skip(input).map(|()| Value::Null)?,
            Encoding::Boolean => {
                Value::Boolean(*input.split_off_first().filter(|it| **it < 2)? == 1)
            }
            Encoding::Integer(factor) => {
                let integer = take_zigzag(input)?.checked_mul(*factor)?;
                let is_int = matches!(
                    self.data_type,
                    DataType::Int | DataType::Date | DataType::YearMonthInterval(..)
                );
                (!is_int || i32::try_from(integer).is_ok()).then_some(Value::Integer(integer))?
            }
            Encoding::Float => {
                Value::Double(f32::from_le_bytes(input.split_off(..4)?.try_into().ok()?).into())
            }
            Encoding::Double => {
                Value::Double(f64::from_le_bytes(input.split_off(..8)?.try_into().ok()?))
            }
            Encoding::Bytes => self.value_of(take_bytes(input)?)?,
            Encoding::Fixed(size) => self.value_of(input.split_off(..*size)?)?,
            Encoding::Enum(symbols) => {
                Value::String(symbols[take_index(input, symbols.len())?].clone())
            }
            Encoding::Array(item) => {
                let mut items = Vec::new();
                take_items(input, |input| item.take(input).map(|it| items.push(it)))?;
                Value::List(items.into())
            }
            Encoding::Map(value) => {
                let mut entries = Vec::new();
                take_items(input, |input| {
                    let key = str::from_utf8(take_bytes(input)?).ok()?.into();
                    value
                        .take(input)
                        .map(|it| entries.push(Value::Struct([key, it].into())))
                })?;
                Value::List(entries.into())
            }
            Encoding::Record(fields) => Value::Struct(
                fields
                    .iter()
                    .map(|it| it.take(input))
                    .collect::<Option<_>>()?,
            ),
            Encoding::Union(_) => self.take_branch(input)?.take(input)?,
            Encoding::Members(branches) => {
                let chosen = take_index(input, branches.len())?;
                let value = branches[chosen].take(input)?;
                let members = branches.iter().enumerate().filter(|(_, it)| !it.is_null());
                let members = members.map(|(at, _)| {
                    if at == chosen {
                        value.clone()
                    } else {
                        Value::Null
                    }
                });
                if value.is_null() {
                    Value::Null
                } else {
                    Value::Struct(members.collect())
                }
            }
        })
    }

    pub fn value_of(&self, bytes: &[u8]) -> Option<Value> {
        match self.data_type {
            DataType::String => str::from_utf8(bytes).ok().map(Value::from),
            DataType::Decimal { precision, .. } => {
                let sign = bytes
                    .first()
                    .map_or(0, |&first| i128::from(first as i8 >> 7));
                let shift_in =
                    |digits: i128, &byte: &u8| Some(digits.checked_mul(256)? | i128::from(byte));
                let digits = bytes.iter().try_fold(sign, shift_in)?;
                (digits.checked_abs()? < POWERS_OF_TEN[usize::from(precision)])
                    .then_some(Value::Decimal(digits))
            }
            _ => Some(Value::Binary(bytes.into())),
        }
    }

    #[inline]
    pub fn skip(&self, input: &mut &[u8]) -> Option<()> {
        self.skip_at(0, input)
    }

    /// Skips a value that lies `depth` levels deep in the one being skipped.
    fn skip_at(&self, depth: usize, input: &mut &[u8]) -> Option<()> {
        let skip = |inner: &Self, input: &mut &[u8]| inner.skip_at(depth + 1, input);
        match &self.encoding {
            Encoding::Bytes => take_bytes(input).map(drop),
            Encoding::Fixed(size) => input.split_off(..*size).map(drop),
            Encoding::Array(item) => take_items(input, |input| skip(item, input)),
            Encoding::Map(value) => take_items(input, |input| {
                take_bytes(input).and_then(|_| skip(value, input))
            }),
            Encoding::Record(fields) => fields.iter().try_for_each(|field| skip(field, input)),
            Encoding::Union(branches) | Encoding::Members(branches) => {
                skip(&branches[take_index(input, branches.len())?], input)
            }
            Encoding::Unsupported { .. } if depth > DEEPEST_VALUE => None,
            Encoding::Unsupported { stored, .. } => skip(stored.upgrade()?.get()?, input),
            _ => self.take(input).map(drop),
        }
    }

    /// Writes one row of a column that has this node's type.
    pub fn write(&self, out: &mut Vec<u8>, flat: &Flat, row: usize) -> Result<()> {
        let mismatch = |what: &str| {
            Err(Error::plain(format!(
                "the Avro schema has no place for {what}"
            )))
        };
        match (&self.encoding, &flat.values) {
            (Encoding::Null, _) => {}
            (Encoding::Union(branches) | Encoding::Members(branches), _) if flat.is_null(row) => {
                match branches.iter().position(Self::is_null) {
                    Some(null) => write_zigzag(out, null as i64),
                    None => return mismatch("a null"),
                }
            }
            _ if flat.is_null(row) => return mismatch("a null"),
            (Encoding::Union(branches), _) => {
                let chosen = branches
                    .iter()
                    .position(|it| it.data_type == self.data_type)
                    .unwrap_or(0);
                write_zigzag(out, chosen as i64);
                branches[chosen].write(out, flat, row)?;
            }
            (Encoding::Members(branches), Values::Struct { fields, .. }) => {
                let members = branches.iter().enumerate().filter(|(_, it)| !it.is_null());
                let mut given = members
                    .zip(fields.iter())
                    .filter(|(_, values)| !values.is_null(row));
                let (Some(((chosen, branch), values)), None) = (given.next(), given.next()) else {
                    return mismatch("a union without exactly one member");
                };
                write_zigzag(out, chosen as i64);
                branch.write(out, values, row)?;
            }
            (Encoding::Boolean, Values::Bool(bits)) => out.push(bits.value(row).into()),
            (Encoding::Integer(_), Values::I32(numbers)) => write_zigzag(out, numbers[row].into()),
            (Encoding::Integer(factor), Values::I64(numbers)) => {
                write_zigzag(out, numbers[row].div_euclid(*factor))
            }
            (Encoding::Float, Values::F32(numbers)) => out.extend(numbers[row].to_le_bytes()),
            (Encoding::Double, Values::F64(numbers)) => out.extend(numbers[row].to_le_bytes()),
            (Encoding::Bytes, Values::Bytes(strings)) => write_bytes(out, strings.get(row)),
            (Encoding::Fixed(size), Values::Bytes(strings)) => match strings.get(row) {
                bytes if bytes.len() == *size => out.extend_from_slice(bytes),
                _ => return mismatch("bytes of another length"),
            },
            (Encoding::Enum(symbols), Values::Bytes(strings)) => {
                match symbols
                    .iter()
                    .position(|it| it.as_bytes() == strings.get(row))
                {
                    Some(index) => write_zigzag(out, index as i64),
                    None => return mismatch("a string that is not in its enum"),
                }
            }
            (_, Values::I64(digits)) => self.write_decimal(out, digits[row].into())?,
            (_, Values::I128(digits)) => self.write_decimal(out, digits[row])?,
            (Encoding::Array(inner) | Encoding::Map(inner), Values::List(list)) => {
                if !list.range(row).is_empty() {
                    write_zigzag(out, list.range(row).len() as i64);
                }
                for item in list.range(row) {
                    match (&self.encoding, &list.items.values) {
                        (Encoding::Map(_), Values::Struct { fields, .. }) => {
                            if let Values::Bytes(keys) = &fields[0].values {
                                write_bytes(out, keys.get(item));
                            }
                            inner.write(out, &fields[1], item)?;
                        }
                        _ => inner.write(out, &list.items, item)?,
                    }
                }
                out.push(0);
            }
            (Encoding::Record(nodes), Values::Struct { fields, .. }) => {
                for (index, (node, values)) in nodes.iter().zip(fields.iter()).enumerate() {
                    node.write(out, values, row)
                        .map_err(|error| match &self.data_type {
                            DataType::Struct(names) => {
                                error.context(format!("`{}`", names[index].name))
                            }
                            _ => error,
                        })?;
                }
            }
            _ => return Err(Error::internal("a column does not have its Avro type")),
        }
        Ok(())
    }

    fn write_decimal(&self, out: &mut Vec<u8>, digits: i128) -> Result<()> {
        let needed = (128 - (digits ^ digits >> 127).leading_zeros() as usize) / 8 + 1;
        let bytes = &digits.to_be_bytes()[16 - needed..];
        match self.encoding {
            Encoding::Fixed(size) if size < needed => {
                return Err(Error::plain("a decimal is too long for its Avro type"));
            }
            Encoding::Fixed(size) => out.resize(out.len() + size - needed, (digits >> 127) as u8),
            _ => write_zigzag(out, needed as i64),
        }
        out.extend_from_slice(bytes);
        Ok(())
    }
}
