//! Names and types as SQL writes them.

use tributary_plan::{DataType, Field};
use tributary_sql::ast::Name;

/// One name, whatever is in it.
pub fn identifier(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

/// A string literal, whatever is in it.
pub fn string_literal(text: &str) -> String {
    format!("'{}'", text.replace('\\', "\\\\").replace('\'', "\\'"))
}

/// A name of several parts, such as a database's and a table's.
pub fn qualified(parts: &[Name]) -> String {
    Vec::from_iter(parts.iter().map(|part| identifier(part))).join(".")
}

/// Splits at dots that are not between backticks.
pub fn name_parts(name: &str) -> Vec<Name> {
    let mut is_quoted = false;
    let parts = name.split(|c| {
        is_quoted ^= c == '`';
        c == '.' && !is_quoted
    });
    let unquote = |part: &str| match part.strip_prefix('`').and_then(|it| it.strip_suffix('`')) {
        Some(quoted) => quoted.replace("``", "`").into(),
        None => part.into(),
    };
    parts.map(unquote).collect()
}

/// A type as `parse_data_type` reads it, whatever the names of its fields.
pub fn ddl(data_type: &DataType) -> String {
    match data_type {
        DataType::Array(element) => format!("array<{}>", ddl(element)),
        DataType::Map(key, value) => format!("map<{}, {}>", ddl(key), ddl(value)),
        DataType::Struct(fields) => {
            let field = |it: &Field| format!("{}: {}", identifier(&it.name), ddl(&it.data_type));
            let fields: Vec<_> = fields.iter().map(field).collect();
            format!("struct<{}>", fields.join(", "))
        }
        _ => data_type.to_string(),
    }
}
