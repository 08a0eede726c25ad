//! Types as Spark's own classes print them.

use tributary_plan::{DataType, Field, type_name};

/// As a Spark type prints itself, such as `LongType`.
pub(super) fn class_name(data_type: &DataType) -> String {
    match data_type {
        DataType::Void => "NullType".into(),
        DataType::TimestampNtz => "TimestampNTZType".into(),
        DataType::Decimal { precision, scale } => format!("DecimalType({precision},{scale})"),
        DataType::YearMonthInterval(..) => "YearMonthIntervalType".into(),
        DataType::DayTimeInterval(..) => "DayTimeIntervalType".into(),
        DataType::Array(item) => format!("ArrayType({},true)", class_name(item)),
        DataType::Map(key, value) => {
            format!("MapType({},{},true)", class_name(key), class_name(value))
        }
        DataType::Struct(fields) => {
            let field = |it: &Field| {
                format!(
                    "StructField({},{},true)",
                    it.name,
                    class_name(&it.data_type)
                )
            };
            format!(
                "StructType({})",
                fields.iter().map(field).collect::<Vec<_>>().join(",")
            )
        }
        plain => capitalized(&type_name(plain)) + "Type",
    }
}

pub(super) fn capitalized(word: &str) -> String {
    let mut letters = word.chars();
    letters
        .next()
        .into_iter()
        .flat_map(char::to_uppercase)
        .chain(letters)
        .collect()
}
