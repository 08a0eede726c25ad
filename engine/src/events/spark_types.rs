//! Writes types as Spark's Scala classes print them, which is how the log entry has them.

use tributary_plan::{DataType, Field, type_name};

/// Gives a name such as `LongType` or `ArrayType(StringType,true)`.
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
