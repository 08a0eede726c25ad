//! Encodes one variant after another in the same memory.
//!
//! `parquet_variant`'s builder makes a hash table for each variant and for each object in it, which
//! takes several times as long as parsing the JSON does.

use foldhash::HashMap;
use parquet_variant::Variant;

use super::{DEEPEST_NESTING, malformed, micros_since_midnight};
use crate::{Error, Result};

const SHORT_STRING: u8 = 1;
const OBJECT: u8 = 2;
const ARRAY: u8 = 3;
const LONGEST_SHORT_STRING: usize = 63;
const METADATA_VERSION: u8 = 1;

/// Keys are remembered from one variant to the next, so that the usual ones are copied only once.
const MOST_KNOWN_KEYS: usize = 10_000;

/// The primitive types, by their numbers in the encoding.
#[derive(Clone, Copy)]
enum Primitive {
    Null = 0,
    True = 1,
    False = 2,
    Int8 = 3,
    Int16 = 4,
    Int32 = 5,
    Int64 = 6,
    Double = 7,
    Decimal4 = 8,
    Decimal8 = 9,
    Decimal16 = 10,
    Date = 11,
    Timestamp = 12,
    TimestampNtz = 13,
    Float = 14,
    Binary = 15,
    String = 16,
    Time = 17,
    TimestampNanos = 18,
    TimestampNtzNanos = 19,
    Uuid = 20,
}

#[derive(Clone, Default)]
pub struct VariantWriter {
    dictionary: Dictionary,
    value: Vec<u8>,
    /// The members of the open arrays and objects, outermost first.
    members: Vec<Member>,
    header: Vec<u8>,
    /// How many calls of [`Self::array`] and [`Self::object`] lie around the next value.
    depth: usize,
}

#[derive(Clone, Copy)]
struct Member {
    /// The key's position in the dictionary; 0 for an array's item.
    key: usize,
    start: usize,
}

/// An array or an object whose members are being written.
pub(crate) struct Container {
    first_member: usize,
    start: usize,
}

impl VariantWriter {
    /// Adds to `out` the variant whose one value `write` writes.
    pub fn encode(
        &mut self,
        out: &mut Vec<u8>,
        write: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        self.start();
        write(self).map(|()| self.finish(out))
    }

    /// Writes an array. `write` must write one value for each item.
    pub fn array<T>(
        &mut self,
        items: impl IntoIterator<Item = T>,
        mut write: impl FnMut(&mut Self, T) -> Result<()>,
    ) -> Result<()> {
        let array = self.open();
        for item in items {
            self.start_item();
            self.nested(|writer| write(writer, item))?;
        }
        self.close_array(array);
        Ok(())
    }

    /// Writes an object. `write` must write one value for each field.
    pub fn object<T>(
        &mut self,
        fields: impl IntoIterator<Item = (impl AsRef<str>, T)>,
        mut write: impl FnMut(&mut Self, T) -> Result<()>,
    ) -> Result<()> {
        let object = self.open();
        for (key, value) in fields {
            self.start_field(key.as_ref());
            self.nested(|writer| write(writer, value))?;
        }
        let duplicate = || Error::new("VARIANT_DUPLICATE_KEY", "an object has a key twice");
        self.close_object(object).ok_or_else(duplicate)
    }

    fn nested(&mut self, write: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        if self.depth == DEEPEST_NESTING {
            return Err(malformed(format!(
                "it nests deeper than {DEEPEST_NESTING} levels"
            )));
        }
        self.depth += 1;
        let written = write(self);
        self.depth -= 1;
        written
    }

    /// Writes a copy of a value, which may be a part of another variant.
    pub fn copy(&mut self, variant: &Variant) -> Result<()> {
        let copy = |writer: &mut Self, part: Variant| writer.copy(&part);
        let mut eight_bytes = |primitive, number: Option<i64>| {
            let number = number.ok_or_else(|| malformed("a time is out of range"))?;
            self.primitive(primitive, &number.to_le_bytes());
            Ok::<_, Error>(())
        };
        match variant {
            Variant::TimestampMicros(at) => {
                eight_bytes(Primitive::Timestamp, Some(at.timestamp_micros()))?
            }
            Variant::TimestampNtzMicros(at) => eight_bytes(
                Primitive::TimestampNtz,
                Some(at.and_utc().timestamp_micros()),
            )?,
            Variant::TimestampNanos(at) => {
                eight_bytes(Primitive::TimestampNanos, at.timestamp_nanos_opt())?
            }
            Variant::TimestampNtzNanos(at) => eight_bytes(
                Primitive::TimestampNtzNanos,
                at.and_utc().timestamp_nanos_opt(),
            )?,
            Variant::Time(time) => eight_bytes(Primitive::Time, Some(micros_since_midnight(time)))?,
            Variant::List(items) => self.array(items.iter(), copy)?,
            Variant::Object(fields) => self.object(fields.iter(), copy)?,
            Variant::Null => self.null(),
            Variant::BooleanTrue => self.boolean(true),
            Variant::BooleanFalse => self.boolean(false),
            Variant::Int8(number) => self.integer((*number).into()),
            Variant::Int16(number) => self.integer((*number).into()),
            Variant::Int32(number) => self.integer((*number).into()),
            Variant::Int64(number) => self.integer(*number),
            Variant::Decimal4(number) => self.decimal(number.integer().into(), number.scale()),
            Variant::Decimal8(number) => self.decimal(number.integer().into(), number.scale()),
            Variant::Decimal16(number) => self.decimal(number.integer(), number.scale()),
            Variant::Float(number) => self.primitive(Primitive::Float, &number.to_le_bytes()),
            Variant::Double(number) => self.double(*number),
            Variant::Date(date) => {
                self.primitive(Primitive::Date, &date.to_epoch_days().to_le_bytes())
            }
            Variant::Binary(bytes) => {
                self.primitive(Primitive::Binary, &(bytes.len() as u32).to_le_bytes());
                self.value.extend_from_slice(bytes);
            }
            Variant::String(text) => self.string(text),
            Variant::ShortString(text) => self.string(text.as_str()),
            Variant::Uuid(id) => self.primitive(Primitive::Uuid, id.as_bytes()),
        }
        Ok(())
    }

    pub(crate) fn start(&mut self) {
        self.dictionary.clear();
        self.value.clear();
        self.members.clear();
    }

    pub(crate) fn finish(&self, out: &mut Vec<u8>) {
        self.dictionary.write(out);
        out.extend_from_slice(&self.value);
    }

    fn primitive(&mut self, primitive: Primitive, bytes: &[u8]) {
        self.value.push((primitive as u8) << 2);
        self.value.extend_from_slice(bytes);
    }

    pub(crate) fn null(&mut self) {
        self.primitive(Primitive::Null, &[]);
    }

    pub(crate) fn boolean(&mut self, boolean: bool) {
        match boolean {
            true => self.primitive(Primitive::True, &[]),
            false => self.primitive(Primitive::False, &[]),
        }
    }

    /// In the fewest bytes that hold it.
    pub(crate) fn integer(&mut self, integer: i64) {
        let bytes = integer.to_le_bytes();
        match integer {
            -0x80..0x80 => self.primitive(Primitive::Int8, &bytes[..1]),
            -0x8000..0x8000 => self.primitive(Primitive::Int16, &bytes[..2]),
            -0x8000_0000..0x8000_0000 => self.primitive(Primitive::Int32, &bytes[..4]),
            _ => self.primitive(Primitive::Int64, &bytes),
        }
    }

    pub(crate) fn double(&mut self, number: f64) {
        self.primitive(Primitive::Double, &number.to_le_bytes());
    }

    /// In the fewest bytes that hold it.
    pub(crate) fn decimal(&mut self, digits: i128, scale: u8) {
        let (primitive, width) = match (digits.unsigned_abs(), scale) {
            (..1_000_000_000, ..=9) => (Primitive::Decimal4, 4),
            (..1_000_000_000_000_000_000, ..=18) => (Primitive::Decimal8, 8),
            _ => (Primitive::Decimal16, 16),
        };
        self.primitive(primitive, &[scale]);
        self.value.extend_from_slice(&digits.to_le_bytes()[..width]);
    }

    pub(crate) fn string(&mut self, text: &str) {
        match text.len() {
            len @ ..=LONGEST_SHORT_STRING => self.value.push((len as u8) << 2 | SHORT_STRING),
            len => self.primitive(Primitive::String, &(len as u32).to_le_bytes()),
        }
        self.value.extend_from_slice(text.as_bytes());
    }

    pub(crate) fn open(&self) -> Container {
        Container {
            first_member: self.members.len(),
            start: self.value.len(),
        }
    }

    /// The value that is written next is the open array's.
    pub(crate) fn start_item(&mut self) {
        let start = self.value.len();
        self.members.push(Member { key: 0, start });
    }

    /// The value that is written next is the open object's.
    pub(crate) fn start_field(&mut self, key: &str) {
        let (key, start) = (self.dictionary.position(key), self.value.len());
        self.members.push(Member { key, start });
    }

    pub(crate) fn close_array(&mut self, array: Container) {
        self.close(array, None);
    }

    /// `None` if the object has a key twice.
    pub(crate) fn close_object(&mut self, object: Container) -> Option<()> {
        let fields = &mut self.members[object.first_member..];
        fields.sort_unstable_by_key(|field| self.dictionary.key(field.key));
        if fields.windows(2).any(|pair| pair[0].key == pair[1].key) {
            return None;
        }
        let largest_key = fields.iter().map(|field| field.key).max();
        self.close(object, Some(width_of(largest_key.unwrap_or(0))));
        Some(())
    }

    /// Puts a header before the members' values, since only now are its numbers and their widths
    /// known. An array has no `key_width`.
    fn close(&mut self, container: Container, key_width: Option<usize>) {
        let (members, header) = (&self.members[container.first_member..], &mut self.header);
        let (start, end) = (container.start, self.value.len());
        let (is_large, offset_width) = (members.len() > 0xff, width_of(end - start));
        let (large_bit, offset_bits) = (u8::from(is_large), offset_width as u8 - 1);
        header.clear();
        header.push(match key_width {
            Some(width) => large_bit << 6 | (width as u8 - 1) << 4 | offset_bits << 2 | OBJECT,
            None => large_bit << 4 | offset_bits << 2 | ARRAY,
        });
        write_number(header, members.len(), if is_large { 4 } else { 1 });
        if let Some(width) = key_width {
            for member in members {
                write_number(header, member.key, width);
            }
        }
        for member in members {
            write_number(header, member.start - start, offset_width);
        }
        write_number(header, end - start, offset_width);

        self.value.resize(end + header.len(), 0);
        self.value.copy_within(start..end, start + header.len());
        self.value[start..][..header.len()].copy_from_slice(header);
        self.members.truncate(container.first_member);
    }
}

/// The keys of one variant, in the order of their first use.
#[derive(Clone, Default)]
struct Dictionary {
    bytes: Vec<u8>,
    ends: Vec<usize>,
    /// For each key, the last variant that had it, and its position there.
    known: HashMap<Box<str>, (u64, usize)>,
    variant: u64,
}

impl Dictionary {
    fn clear(&mut self) {
        self.bytes.clear();
        self.ends.clear();
        self.variant += 1;
        if self.known.len() > MOST_KNOWN_KEYS {
            self.known = HashMap::default();
        }
    }

    fn position(&mut self, key: &str) -> usize {
        let next = self.ends.len();
        match self.known.get_mut(key) {
            Some((variant, position)) if *variant == self.variant => return *position,
            Some(earlier) => *earlier = (self.variant, next),
            None => {
                self.known.insert(key.into(), (self.variant, next));
            }
        }
        self.bytes.extend_from_slice(key.as_bytes());
        self.ends.push(self.bytes.len());
        next
    }

    fn key(&self, position: usize) -> &[u8] {
        let start = position.checked_sub(1).map_or(0, |at| self.ends[at]);
        &self.bytes[start..self.ends[position]]
    }

    fn write(&self, out: &mut Vec<u8>) {
        let width = width_of(self.bytes.len().max(self.ends.len()));
        out.push((width as u8 - 1) << 6 | METADATA_VERSION);
        write_number(out, self.ends.len(), width);
        write_number(out, 0, width);
        for end in &self.ends {
            write_number(out, *end, width);
        }
        out.extend_from_slice(&self.bytes);
    }
}

/// How many bytes a number needs.
fn width_of(number: usize) -> usize {
    match number {
        ..0x100 => 1,
        0x100..0x1_0000 => 2,
        0x1_0000..0x100_0000 => 3,
        _ => 4,
    }
}

#[inline]
fn write_number(out: &mut Vec<u8>, number: usize, width: usize) {
    match width {
        1 => out.push(number as u8),
        _ => out.extend_from_slice(&number.to_le_bytes()[..width]),
    }
}
