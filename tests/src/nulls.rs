//! Checks rows against the nullability that their schema gives.

use tributary::{DataType, Field, Value};

/// The first field, at any depth, that is said not to be nullable and has a null in this row.
pub fn unexpected_null(fields: &[Field], row: &[Value]) -> Option<String> {
    fields
        .iter()
        .zip(row)
        .find_map(|(field, value)| match value {
            Value::Null if !field.nullable => Some(field.name.to_string()),
            _ => unexpected_null_within(&field.data_type, value),
        })
}

fn unexpected_null_within(data_type: &DataType, value: &Value) -> Option<String> {
    match (data_type, value) {
        (DataType::Struct(fields), Value::Struct(values)) => unexpected_null(fields, values),
        (_, Value::List(items)) => {
            let item_type = data_type.item_type()?;
            (items.iter()).find_map(|item| unexpected_null_within(&item_type, item))
        }
        _ => None,
    }
}
