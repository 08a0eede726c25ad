//! Arrays, maps and structs as bytes that compare as the values do.

use tributary_plan::{Flat, StringsBuilder, Values, Vector};

use super::ordinals::of_double;

/// The column as bytes: a string column unchanged, and a nested one encoded. Null rows stay null.
pub(crate) fn as_bytes(vector: &Vector) -> Vector {
    if matches!(vector.base().values, Values::Bytes(_)) {
        return vector.clone();
    }
    let mut strings = StringsBuilder::with_capacity(vector.len());
    let mut bytes = Vec::new();
    for row in 0..vector.len() {
        bytes.clear();
        encode(vector.base(), vector.base_row(row), &mut bytes);
        strings.push(&bytes);
    }
    Flat::new(Values::Bytes(strings.finish()), vector.nulls()).into()
}

/// Appends a value's bytes. No value's bytes are a prefix of another's, so the parts of a nested
/// value can simply follow each other.
fn encode(flat: &Flat, row: usize, out: &mut Vec<u8>) {
    const END: u8 = 0;
    const NULL: u8 = 1;
    const VALUE: u8 = 2;
    if flat.is_null(row) {
        return out.push(NULL);
    }
    out.push(VALUE);
    let mut narrow = |number: i64| out.extend((number ^ i64::MIN).to_be_bytes());
    match &flat.values {
        Values::I8(numbers) => narrow(numbers[row].into()),
        Values::I16(numbers) => narrow(numbers[row].into()),
        Values::I32(numbers) => narrow(numbers[row].into()),
        Values::F32(numbers) => narrow(of_double(numbers[row].into())),
        Values::F64(numbers) => narrow(of_double(numbers[row])),
        // A decimal may come in either width.
        Values::I64(numbers) => out.extend((i128::from(numbers[row]) ^ i128::MIN).to_be_bytes()),
        Values::I128(numbers) => out.extend((numbers[row] ^ i128::MIN).to_be_bytes()),
        Values::Bool(bits) => out.push(bits.value(row).into()),
        Values::Bytes(strings) => {
            for &byte in strings.get(row) {
                out.push(byte);
                if byte == END {
                    out.push(u8::MAX);
                }
            }
            out.extend([END, END]);
        }
        Values::List(list) => {
            list.range(row)
                .for_each(|item| encode(&list.items, item, out));
            out.push(END);
        }
        Values::Struct { fields, .. } => fields.iter().for_each(|field| encode(field, row, out)),
    }
}
