//! Thrift's compact protocol, in which Parquet stores its footers and page headers.

use crate::varint::{take_varint, take_zigzag};

// Thrift's types of field.
const TRUE: u8 = 1;
pub(super) const FALSE: u8 = 2;
const BYTE: u8 = 3;
const I16: u8 = 4;
pub(super) const I32: u8 = 5;
const I64: u8 = 6;
const DOUBLE: u8 = 7;
const BINARY: u8 = 8;
const LIST: u8 = 9;
const SET: u8 = 10;
pub(super) const STRUCT: u8 = 12;

/// Parquet's structs nest far less deeply. The limit keeps a damaged file from overflowing the stack.
const DEEPEST_STRUCT: usize = 16;

/// The bytes that have not been read yet. Each method gives `None` if they are damaged or cut short.
pub(super) struct Thrift<'a>(pub &'a [u8]);

impl Thrift<'_> {
    pub fn integer(&mut self) -> Option<i64> {
        take_zigzag(&mut self.0)
    }

    pub fn size(&mut self) -> Option<usize> {
        i32::try_from(self.integer()?).ok()?.try_into().ok()
    }

    /// Moves `id` on to the next field, and gives its type. The inner `None` ends the struct.
    pub fn field(&mut self, id: &mut i64) -> Option<Option<u8>> {
        let byte = *self.0.split_off_first()?;
        match byte >> 4 {
            _ if byte == 0 => return Some(None),
            0 => *id = self.integer()?,
            step => *id = id.checked_add(step.into())?,
        }
        Some(Some(byte & 0xf))
    }

    /// Reads the start of a list, and gives the number and the type of its items.
    pub fn list(&mut self) -> Option<(u64, u8)> {
        let byte = *self.0.split_off_first()?;
        let items = match byte >> 4 {
            0xf => take_varint(&mut self.0)?,
            few => few.into(),
        };
        // In a list, a boolean takes a byte.
        Some((items, (byte & 0xf).max(BYTE)))
    }

    /// Reads a struct to its end. `visit` must read each item of the list in its field `list_id`.
    pub fn for_each_in_list(
        &mut self,
        list_id: i64,
        mut visit: impl FnMut(&mut Self, usize) -> Option<()>,
    ) -> Option<()> {
        let mut id = 0;
        while let Some(kind) = self.field(&mut id)? {
            if (id, kind) == (list_id, LIST) {
                let (items, _) = self.list()?;
                (0..items as usize).try_for_each(|item| visit(self, item))?;
            } else {
                self.skip(kind, 0)?;
            }
        }
        Some(())
    }

    /// Passes over a value of the type `kind`, which lies `depth` levels deep.
    pub fn skip(&mut self, kind: u8, depth: usize) -> Option<()> {
        let bytes = match kind {
            _ if depth > DEEPEST_STRUCT => return None,
            TRUE | FALSE => 0,
            BYTE => 1,
            DOUBLE => 8,
            I16 | I32 | I64 => self.integer().map(|_| 0)?,
            BINARY => take_varint(&mut self.0)?,
            LIST | SET => {
                let (items, item) = self.list()?;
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
