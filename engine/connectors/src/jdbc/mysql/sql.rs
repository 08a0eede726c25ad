//! Names and strings in MySQL's SQL, for a session in which a backslash escapes.

use crate::jdbc::database::TableName;

pub(super) fn quote(identifier: &str) -> String {
    format!("`{}`", identifier.replace('`', "``"))
}

pub(super) fn table_sql(table: &TableName) -> String {
    format!("{}.{}", quote(&table.schema), quote(&table.name))
}

pub(super) fn string(text: &str) -> String {
    let mut literal = Vec::new();
    write_string(&mut literal, text.as_bytes());
    String::from_utf8(literal).expect("only ASCII was added")
}

pub(super) fn write_string(out: &mut Vec<u8>, text: &[u8]) {
    out.push(b'\'');
    for &byte in text {
        match byte {
            b'\'' | b'\\' => out.extend([byte, byte]),
            0 => out.extend_from_slice(b"\\0"),
            _ => out.push(byte),
        }
    }
    out.push(b'\'');
}

/// The condition that picks a table's rows from a view of `information_schema`.
pub(super) fn is_table(table: &TableName) -> String {
    let (schema, name) = (string(&table.schema), string(&table.name));
    format!("table_schema = {schema} AND table_name = {name}")
}
