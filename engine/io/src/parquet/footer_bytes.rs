//! The few things that we read or change in an encoded footer, since the `parquet` crate has no
//! way to. The numbers are the ids of fields in the format's `parquet.thrift`.

use super::thrift::{I32, STRUCT, Thrift};
use crate::varint::write_zigzag;

/// In `FileMetaData`.
const ROW_GROUPS: i64 = 4;
/// In `RowGroup`.
const COLUMNS: i64 = 1;
/// In `ColumnChunk`.
const META_DATA: i64 = 3;
const CRYPTO_METADATA: i64 = 8;
/// In `ColumnMetaData`.
const BLOOM_FILTER_LENGTH: i64 = 15;
/// An id that the format does not use, so that readers skip the field.
const UNKNOWN_FIELD: i64 = 10_000;

/// The members of the union `ColumnOrder`, as they are encoded. Each is an empty struct.
const TYPE_DEFINED_ORDER: [u8; 3] = [1 << 4 | STRUCT, 0, 0];
const IEEE_754_TOTAL_ORDER: [u8; 3] = [2 << 4 | STRUCT, 0, 0];

/// A footer that is not encrypted, of a file with encrypted columns, is followed by a signature.
const SIGNATURE_BYTES: usize = 28;

/// Calls `visit` to read each column chunk's struct, with the number of its leaf column.
fn for_each_chunk(
    footer: &[u8],
    mut visit: impl FnMut(&mut Thrift, usize) -> Option<()>,
) -> Option<()> {
    Thrift(footer).for_each_in_list(ROW_GROUPS, |group, _| {
        group.for_each_in_list(COLUMNS, |chunk, leaf| visit(chunk, leaf))
    })
}

/// The leaf columns whose pages are encrypted.
pub(super) fn encrypted_leaves(footer: &[u8]) -> Vec<usize> {
    let mut leaves = Vec::new();
    // A struct ends in a zero. Most footers have none where a signed one would end.
    if footer.iter().nth_back(SIGNATURE_BYTES) != Some(&0) {
        return leaves;
    }
    for_each_chunk(footer, |chunk, leaf| {
        let mut id = 0;
        while let Some(kind) = chunk.field(&mut id)? {
            if id == CRYPTO_METADATA && !leaves.contains(&leaf) {
                leaves.push(leaf);
            }
            chunk.skip(kind, 0)?;
        }
        Some(())
    });
    leaves
}

/// Dremio used the id of `bloom_filter_length` for a list of its own, before the format gave it
/// out. Thrift's readers skip a field of the wrong type, but the `parquet` crate fails on it.
/// Gives the footer with those fields renumbered, or `None` if it has none.
pub(super) fn without_foreign_fields(footer: &[u8]) -> Option<Vec<u8>> {
    let (mut repaired, mut copied) = (Vec::new(), 0);
    let mut repair_column = |column: &mut Thrift| {
        let mut id = 0;
        loop {
            let start = footer.len() - column.0.len();
            let Some(kind) = column.field(&mut id)? else {
                return Some(());
            };
            if id == BLOOM_FILTER_LENGTH && kind != I32 {
                repaired.extend_from_slice(&footer[copied..start]);
                repaired.push(kind);
                write_zigzag(&mut repaired, UNKNOWN_FIELD);
                copied = footer.len() - column.0.len();
            }
            column.skip(kind, 0)?;
        }
    };
    for_each_chunk(footer, |chunk, _| {
        let mut id = 0;
        while let Some(kind) = chunk.field(&mut id)? {
            match (id, kind) {
                (META_DATA, STRUCT) => repair_column(chunk)?,
                _ => chunk.skip(kind, 0)?,
            }
        }
        Some(())
    })?;
    (copied > 0).then(|| [&repaired, &footer[copied..]].concat())
}

/// The `parquet` crate declares the IEEE 754 total order for floats, and readers that are older
/// than that order refuse the whole file. Our statistics follow the type-defined order, which
/// all readers know. `file_end` is a footer with its length and magic number.
///
/// Gives `None` if the footer does not end in an order for each of its `leaves`.
pub(super) fn use_type_defined_order(file_end: &mut [u8], leaves: usize) -> Option<()> {
    const STOP_LENGTH_AND_MAGIC: usize = 9;
    let end = file_end.len().checked_sub(STOP_LENGTH_AND_MAGIC)?;
    let start = end.checked_sub(leaves * TYPE_DEFINED_ORDER.len())?;
    for order in file_end[start..end].as_chunks_mut().0 {
        match *order {
            TYPE_DEFINED_ORDER | IEEE_754_TOTAL_ORDER => *order = TYPE_DEFINED_ORDER,
            _ => return None,
        }
    }
    Some(())
}
