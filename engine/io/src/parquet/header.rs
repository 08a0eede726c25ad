//! Page headers, in Thrift's compact protocol. The `parquet` crate keeps its own private.

use crate::varint::{take_varint, take_zigzag, write_zigzag};

pub(super) const PLAIN: i64 = 0;
pub(super) const PLAIN_DICTIONARY: i64 = 2;
pub(super) const RLE: i64 = 3;
pub(super) const RLE_DICTIONARY: i64 = 8;

pub(super) const DATA_PAGE: i64 = 0;
pub(super) const DICTIONARY_PAGE: i64 = 2;
pub(super) const DATA_PAGE_V2: i64 = 3;

// Thrift's types of field.
const TRUE: u8 = 1;
const FALSE: u8 = 2;
const BYTE: u8 = 3;
const I16: u8 = 4;
const I32: u8 = 5;
const I64: u8 = 6;
const DOUBLE: u8 = 7;
const BINARY: u8 = 8;
const LIST: u8 = 9;
const SET: u8 = 10;
const STRUCT: u8 = 12;

/// Page headers nest three deep.
const DEEPEST_STRUCT: usize = 16;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct PageHeader {
    pub kind: i64,
    pub plain_bytes: usize,
    pub stored_bytes: usize,
    /// With the nulls.
    pub values: usize,
    pub encoding: i64,
    /// Version 1 alone: how the definition levels are encoded.
    pub level_encoding: i64,
    /// Version 2 alone: the levels come first, and are not compressed.
    pub repetition_bytes: usize,
    pub definition_bytes: usize,
    pub is_uncompressed: bool,
}

impl PageHeader {
    /// The header and its length. `None` if it is damaged, or longer than `bytes`.
    pub fn parse(bytes: &[u8]) -> Option<(Self, usize)> {
        let (mut header, mut input) = (Self::default(), Thrift(bytes));
        let mut id = 0;
        while let Some(kind) = input.field(&mut id)? {
            match (id, kind) {
                (1, I32) => header.kind = input.integer()?,
                (2, I32) => header.plain_bytes = input.size()?,
                (3, I32) => header.stored_bytes = input.size()?,
                (5 | 7 | 8, STRUCT) => header.parse_details(&mut input, id == 8)?,
                _ => input.skip(kind, 0)?,
            }
        }
        Some((header, bytes.len() - input.0.len()))
    }

    fn parse_details(&mut self, input: &mut Thrift, is_v2: bool) -> Option<()> {
        let mut id = 0;
        while let Some(kind) = input.field(&mut id)? {
            match (is_v2, id, kind) {
                (_, 1, I32) => self.values = input.size()?,
                (false, 2, I32) | (true, 4, I32) => self.encoding = input.integer()?,
                (false, 3, I32) => self.level_encoding = input.integer()?,
                (true, 5, I32) => self.definition_bytes = input.size()?,
                (true, 6, I32) => self.repetition_bytes = input.size()?,
                (true, 7, FALSE) => self.is_uncompressed = true,
                _ => input.skip(kind, 0)?,
            }
        }
        Some(())
    }

    /// Writes the header of a dictionary page, or of a data page of version 1.
    pub fn write(&self, out: &mut Vec<u8>) {
        let next_field = |out: &mut Vec<u8>, number: i64| {
            out.push(1 << 4 | I32);
            write_zigzag(out, number);
        };
        next_field(out, self.kind);
        next_field(out, self.plain_bytes as i64);
        next_field(out, self.stored_bytes as i64);
        let fields_on = if self.kind == DATA_PAGE { 2 } else { 4 };
        out.push(fields_on << 4 | STRUCT);
        next_field(out, self.values as i64);
        next_field(out, self.encoding);
        if self.kind == DATA_PAGE {
            next_field(out, RLE);
            next_field(out, RLE);
        }
        out.extend([0, 0]);
    }
}

struct Thrift<'a>(&'a [u8]);

impl Thrift<'_> {
    fn integer(&mut self) -> Option<i64> {
        take_zigzag(&mut self.0)
    }

    fn size(&mut self) -> Option<usize> {
        i32::try_from(self.integer()?).ok()?.try_into().ok()
    }

    /// Moves `id` on to the next field, and gives its type. The inner `None` ends the struct.
    fn field(&mut self, id: &mut i64) -> Option<Option<u8>> {
        let byte = *self.0.split_off_first()?;
        match byte >> 4 {
            _ if byte == 0 => return Some(None),
            0 => *id = self.integer()?,
            step => *id = id.checked_add(step.into())?,
        }
        Some(Some(byte & 0xf))
    }

    fn skip(&mut self, kind: u8, depth: usize) -> Option<()> {
        let bytes = match kind {
            _ if depth > DEEPEST_STRUCT => return None,
            TRUE | FALSE => 0,
            BYTE => 1,
            DOUBLE => 8,
            I16 | I32 | I64 => self.integer().map(|_| 0)?,
            BINARY => take_varint(&mut self.0)?,
            LIST | SET => {
                let byte = *self.0.split_off_first()?;
                let items = match byte >> 4 {
                    0xf => take_varint(&mut self.0)?,
                    few => few.into(),
                };
                // In a list, a boolean takes a byte.
                let item = (byte & 0xf).max(BYTE);
                return (0..items).try_for_each(|_| self.skip(item, depth + 1));
            }
            STRUCT => {
                while let Some(kind) = self.field(&mut 0)? {
                    self.skip(kind, depth + 1)?;
                }
                0
            }
            _ => return None,
        };
        self.0.split_off(..bytes as usize).map(drop)
    }
}
