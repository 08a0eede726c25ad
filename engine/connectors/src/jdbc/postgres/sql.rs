//! Names and strings in PostgreSQL's SQL.

use crate::jdbc::database::TableName;

pub(super) fn quote(identifier: &str) -> String {
    format!("\"{}\"", identifier.replace('"', "\"\""))
}

pub(super) fn string(text: &str) -> String {
    format!("E'{}'", text.replace('\\', "\\\\").replace('\'', "''"))
}

pub(super) fn table_sql(table: &TableName) -> String {
    format!("{}.{}", quote(&table.schema), quote(&table.name))
}

/// An expression for a table's id in the catalog, which is null if there is no such table.
pub(super) fn oid(table: &TableName) -> String {
    format!("to_regclass({})", string(&table_sql(table)))
}
