//! The conversion of structs to messages, whose fields are matched by name.

use prost_reflect::{
    Cardinality, DynamicMessage, FieldDescriptor, Kind, MessageDescriptor, Value as Proto,
};
use tributary_plan::calendar::MICROS_PER_SECOND;
use tributary_plan::{DataType as T, Error, Field, Result, Value};

use super::schema::{MessageSchema, as_time, declared_fields, wrapped_field};

/// It is never given a null.
type Convert<To> = Box<dyn Fn(&Value) -> Result<To> + Send + Sync>;

/// A null leaves its field out, or gives the default to one that is required.
pub(super) fn message_converter(
    schema: &MessageSchema,
    message: &MessageDescriptor,
    fields: &[Field],
) -> Result<Convert<DynamicMessage>> {
    let mut members = Vec::new();
    for Field {
        name, data_type, ..
    } in fields
    {
        let any_case = || {
            message
                .fields()
                .find(|it| it.name().eq_ignore_ascii_case(name))
        };
        let Some(field) = message.get_field_by_name(name).or_else(any_case) else {
            let problem = format!(
                "the message `{}` has no field `{name}`",
                message.full_name()
            );
            let names = Vec::from_iter(message.fields().map(|it| it.name().to_owned()));
            return Err(Error::new("PROTOBUF_FIELD_MISSING", problem).suggesting(name, names));
        };
        members.push((field_converter(schema, &field, data_type)?, field));
    }
    let is_required = |field: &FieldDescriptor| field.cardinality() == Cardinality::Required;
    let mut required = message.fields().filter(is_required);
    if let Some(lacking) = required.find(|it| members.iter().all(|(_, field)| field != it)) {
        let problem = format!("the struct lacks the required `{}`", lacking.full_name());
        return Err(Error::new("PROTOBUF_FIELD_MISSING_IN_SQL_SCHEMA", problem));
    }
    let descriptor = message.clone();
    Ok(Box::new(move |value| {
        let mut message = DynamicMessage::new(descriptor.clone());
        for ((convert, field), value) in members.iter().zip(parts(value)) {
            if !value.is_null() {
                check_oneof_is_free(&message, field)?;
                message.set_field(field, convert(value)?);
            } else if is_required(field) {
                message.set_field(field, Proto::default_value_for_field(field));
            }
        }
        Ok(message)
    }))
}

/// Spark keeps only the last of several values for a `oneof`, and so loses the others.
fn check_oneof_is_free(message: &DynamicMessage, field: &FieldDescriptor) -> Result<()> {
    match field.containing_oneof() {
        Some(oneof) if oneof.fields().any(|it| message.has_field(&it)) => {
            let name = oneof.full_name();
            Err(Error::plain(format!(
                "a row has several values for the oneof `{name}`"
            )))
        }
        _ => Ok(()),
    }
}

fn parts(value: &Value) -> &[Value] {
    match value {
        Value::List(parts) | Value::Struct(parts) => parts,
        _ => &[],
    }
}

fn field_converter(
    schema: &MessageSchema,
    field: &FieldDescriptor,
    data_type: &T,
) -> Result<Convert<Proto>> {
    let item = match (data_type, field.kind()) {
        _ if !field.is_list() || *data_type == T::Void => return single(schema, field, data_type),
        (T::Map(key, value), Kind::Message(entry)) if schema.is_map(field) => {
            let pairs = declared_fields(&entry).into_iter().zip([key, value]);
            let fields = pairs.map(|(it, data_type)| Field::new(it.name(), T::clone(data_type)));
            single(schema, field, &T::Struct(fields.collect()))?
        }
        (T::Array(element), _) => single(schema, field, element)?,
        _ => return Err(mismatch(field, data_type)),
    };
    let name = field.full_name().to_owned();
    Ok(Box::new(move |list| {
        let items = parts(list).iter().map(|value| match value {
            Value::Null => Err(Error::plain(format!(
                "the repeated `{name}` cannot hold a null"
            ))),
            _ => item(value),
        });
        items.collect::<Result<_>>().map(Proto::List)
    }))
}

/// The converter of one value of a field, which may be repeated.
fn single(
    schema: &MessageSchema,
    field: &FieldDescriptor,
    data_type: &T,
) -> Result<Convert<Proto>> {
    let kind = field.kind();
    let is_narrow = matches!(data_type, T::TinyInt | T::SmallInt | T::Int | T::Date);
    let fits = match (&kind, data_type) {
        (_, T::Void) => true,
        (Kind::Message(message), _) => return nested(schema, field, message, data_type),
        (Kind::Int32 | Kind::Sint32 | Kind::Sfixed32 | Kind::Fixed32, _) => is_narrow,
        (Kind::Uint32, _) => is_narrow || *data_type == T::BigInt,
        (Kind::Uint64, T::Decimal { scale, .. }) => *scale == 0,
        (Kind::Int64 | Kind::Sint64 | Kind::Sfixed64 | Kind::Uint64 | Kind::Fixed64, T::BigInt)
        | (Kind::Enum(_), T::String | T::Int)
        | (Kind::Float, T::Float)
        | (Kind::Double, T::Double)
        | (Kind::Bool, T::Boolean)
        | (Kind::String, T::String)
        | (Kind::Bytes, T::Binary) => true,
        _ => false,
    };
    if !fits {
        return Err(mismatch(field, data_type));
    }
    let name = field.full_name().to_owned();
    Ok(Box::new(move |value| {
        scalar(value, &kind, is_narrow).ok_or_else(|| {
            let class = match kind {
                Kind::Enum(_) => "CANNOT_CONVERT_SQL_VALUE_TO_PROTOBUF_ENUM_TYPE",
                _ => "CAST_OVERFLOW",
            };
            Error::new(class, format!("`{name}` cannot hold a value of a row"))
        })
    }))
}

/// `None` if the field cannot hold the value. An integer of the field's own width keeps its bits.
fn scalar(value: &Value, kind: &Kind, is_narrow: bool) -> Option<Proto> {
    Some(match (value, kind) {
        (Value::String(name), Kind::Enum(names)) => {
            Proto::EnumNumber(names.get_value_by_name(name)?.number())
        }
        (Value::Integer(number), Kind::Enum(names)) => {
            Proto::EnumNumber(names.get_value(*number as i32)?.number())
        }
        (Value::Integer(number), Kind::Uint32 | Kind::Fixed32) if is_narrow => {
            Proto::U32(*number as u32)
        }
        (Value::Integer(number), Kind::Uint32) => Proto::U32((*number).try_into().ok()?),
        (Value::Integer(number), Kind::Uint64 | Kind::Fixed64) => {
            Proto::U64(number.cast_unsigned())
        }
        (Value::Integer(number), _) if is_narrow => Proto::I32(*number as i32),
        (Value::Integer(number), _) => Proto::I64(*number),
        (Value::Decimal(number), _) => Proto::U64((*number).try_into().ok()?),
        (Value::Double(number), Kind::Float) => Proto::F32(*number as f32),
        (Value::Double(number), _) => Proto::F64(*number),
        (Value::Boolean(boolean), _) => Proto::Bool(*boolean),
        (Value::String(text), _) => Proto::String(text.to_string()),
        (Value::Binary(bytes), _) => Proto::Bytes(bytes.to_vec().into()),
        (Value::Null | Value::List(_) | Value::Struct(_), _) => return None,
    })
}

fn nested(
    schema: &MessageSchema,
    field: &FieldDescriptor,
    message: &MessageDescriptor,
    data_type: &T,
) -> Result<Convert<Proto>> {
    let descriptor = message.clone();
    let with_fields = move |values: Vec<(&FieldDescriptor, Proto)>| {
        let mut message = DynamicMessage::new(descriptor.clone());
        for (field, value) in values {
            message.set_field(field, value);
        }
        Proto::Message(message)
    };
    Ok(
        match (data_type, as_time(message), wrapped_field(message)) {
            (T::Struct(fields), ..) => {
                let convert = message_converter(schema, message, fields)?;
                Box::new(move |value| convert(value).map(Proto::Message))
            }
            (T::Timestamp, Some((own @ T::Timestamp, [seconds, nanos])), _)
            | (T::DayTimeInterval(..), Some((own @ T::DayTimeInterval(..), [seconds, nanos])), _) =>
            {
                Box::new(move |value| {
                    let micros = value.as_integer().unwrap_or_default();
                    // The nanoseconds of an instant count forwards, and those of a duration have its sign.
                    let rest = match own {
                        T::Timestamp => micros.rem_euclid(MICROS_PER_SECOND),
                        _ => micros % MICROS_PER_SECOND,
                    };
                    let whole =
                        (i128::from(micros) - i128::from(rest)) / i128::from(MICROS_PER_SECOND);
                    Ok(with_fields(vec![
                        (&seconds, Proto::I64(whole as i64)),
                        (&nanos, Proto::I32(rest as i32 * 1000)),
                    ]))
                })
            }
            (_, _, Some(inner)) => {
                let convert = single(schema, &inner, data_type)?;
                Box::new(move |value| Ok(with_fields(vec![(&inner, convert(value)?)])))
            }
            _ => return Err(mismatch(field, data_type)),
        },
    )
}

fn mismatch(field: &FieldDescriptor, data_type: &T) -> Error {
    let (name, data_type) = (field.full_name(), data_type.sql());
    let message = format!("the Protobuf field `{name}` cannot hold a value of type {data_type}");
    Error::new("CANNOT_CONVERT_SQL_TYPE_TO_PROTOBUF_FIELD_TYPE", message)
}
