//! The type that Spark gives a message, and the conversion of messages to it.

use prost_reflect::{
    Cardinality, DynamicMessage, FieldDescriptor, Kind, MessageDescriptor, Value as Proto,
};
use tributary_plan::calendar::MICROS_PER_SECOND;
use tributary_plan::{DataType as T, Error, Field, Result, Value};

use super::schema::{MessageSchema, as_time, declared_fields, wrapped_field};

/// A type may be used in many fields, so a short schema can expand to a vast number of them.
const MOST_FIELDS: usize = 100_000;
/// A repeated message is two levels of a type, which may have 100.
const DEEPEST_NESTING: usize = 49;
const DEPTH_OPTION: &str = "recursive.fields.max.depth";
/// A struct needs a field, so Spark gives this one to a message that has none.
const PLACEHOLDER_FIELD: &str = "__dummy_field_in_empty_struct";

#[derive(Clone, Copy, Default)]
pub(super) struct ReadOptions {
    pub is_permissive: bool,
    /// How often a type may occur on a path into a message. Without it, recursion is refused.
    recursion_depth: Option<usize>,
    emits_defaults: bool,
    enums_as_ints: bool,
    widens_unsigned: bool,
    unwraps_wrappers: bool,
    keeps_empty_messages: bool,
}

impl ReadOptions {
    pub fn parse(given: &[(String, String)]) -> Result<Self> {
        let mut options = Self::default();
        for (key, value) in given {
            let invalid = |allowed| Error::plain(format!("the option `{key}` must be {allowed}"));
            let value = value.to_lowercase();
            let flag = || value.parse::<bool>().map_err(|_| invalid("true or false"));
            match key.as_str() {
                "mode" if matches!(&*value, "permissive" | "failfast") => {
                    options.is_permissive = value == "permissive";
                }
                "mode" => return Err(invalid("FAILFAST or PERMISSIVE")),
                DEPTH_OPTION => match value.parse::<i32>() {
                    Ok(depth @ 1..=10) => options.recursion_depth = Some(depth as usize),
                    Ok(-1 | 0) => {}
                    _ => return Err(invalid("from 1 to 10")),
                },
                "emit.default.values" => options.emits_defaults = flag()?,
                "enums.as.ints" => options.enums_as_ints = flag()?,
                "upcast.unsigned.ints" => options.widens_unsigned = flag()?,
                "unwrap.primitive.wrapper.types" => options.unwraps_wrappers = flag()?,
                "retain.empty.message.types" => options.keeps_empty_messages = flag()?,
                "convert.any.fields.to.json" if !flag()? => {}
                _ => return Err(Error::unsupported(format!("the Protobuf option `{key}`"))),
            }
        }
        Ok(options)
    }
}

type Convert = Box<dyn Fn(&Proto) -> Result<Value> + Send + Sync>;

pub(super) fn converter(schema: &MessageSchema, options: ReadOptions) -> Result<(T, Convert)> {
    let mut builder = Builder {
        schema,
        options,
        path: Vec::new(),
        fields: 0,
    };
    let root = builder.message(&schema.message)?;
    Ok(root.unwrap_or_else(|| structure(Vec::new(), options)))
}

pub(super) fn malformed(cause: impl ToString) -> Error {
    let message = "a message does not fit its Protobuf type";
    Error::new("MALFORMED_PROTOBUF_MESSAGE", message)
        .with_detail(cause.to_string())
        .with_help("to get null for it, pass map('mode', 'PERMISSIVE')")
}

/// Each method gives `None` for what has no column: an empty message, or one past the recursion's depth.
struct Builder<'a> {
    schema: &'a MessageSchema,
    options: ReadOptions,
    /// The messages that lie around the current field.
    path: Vec<MessageDescriptor>,
    fields: usize,
}

impl Builder<'_> {
    fn message(&mut self, message: &MessageDescriptor) -> Result<Option<(T, Convert)>> {
        let occurrences = self.path.iter().filter(|it| *it == message).count();
        match self.options.recursion_depth {
            None if occurrences > 0 => {
                let message = format!("the message `{}` contains itself", message.full_name());
                let error = Error::new("RECURSIVE_PROTOBUF_SCHEMA", message);
                return Err(error.with_help(format!("set the option `{DEPTH_OPTION}`")));
            }
            Some(depth) if occurrences >= depth => return Ok(None),
            _ => {}
        }
        self.path.push(message.clone());
        let mut members = Vec::new();
        for field in declared_fields(message) {
            members.extend(self.field(&field)?.map(|column| (field, column)));
        }
        self.path.pop();
        let has_column = !members.is_empty() || self.options.keeps_empty_messages;
        Ok(has_column.then(|| structure(members, self.options)))
    }

    fn field(&mut self, field: &FieldDescriptor) -> Result<Option<(T, Convert)>> {
        self.fields += 1;
        if self.fields > MOST_FIELDS || self.path.len() > DEEPEST_NESTING {
            return Err(Error::plain(format!(
                "a Protobuf message may have {MOST_FIELDS} fields in all, and nest \
                 {DEEPEST_NESTING} deep"
            )));
        }
        let single = match field.kind() {
            Kind::Message(entry) if self.schema.is_map(field) => self.map_entry(&entry)?,
            kind => self.single(kind)?,
        };
        let Some((data_type, convert)) = single else {
            return Ok(None);
        };
        let data_type = match data_type {
            T::Map(..) => data_type,
            item if field.is_list() => T::array(item),
            _ => return Ok(Some((data_type, convert))),
        };
        let list = move |list: &Proto| {
            let items = list.as_list().unwrap_or_default().iter().map(&convert);
            items.collect::<Result<_>>().map(Value::List)
        };
        Ok(Some((data_type, Box::new(list))))
    }

    /// Gives the map's type, and the converter of one entry. A key or a value that the entry leaves
    /// out has its default.
    fn map_entry(&mut self, entry: &MessageDescriptor) -> Result<Option<(T, Convert)>> {
        let fields = declared_fields(entry);
        let (key, value) = (
            self.single(fields[0].kind())?,
            self.single(fields[1].kind())?,
        );
        let Some(((key_type, key), (value_type, value))) = key.zip(value) else {
            return Ok(None);
        };
        let convert = of_message(move |entry| {
            let key = key(&entry.get_field(&fields[0]))?;
            Ok(Value::Struct(
                [key, value(&entry.get_field(&fields[1]))?].into(),
            ))
        });
        Ok(Some((T::map(key_type, value_type), convert)))
    }

    /// The type and the converter of one value of a field, which may be repeated.
    fn single(&mut self, kind: Kind) -> Result<Option<(T, Convert)>> {
        let options = self.options;
        let data_type = match kind {
            Kind::Message(message) => return self.nested(&message),
            Kind::Enum(names) if !options.enums_as_ints => {
                let convert = move |value: &Proto| {
                    let number = value.as_enum_number().unwrap_or_default();
                    Ok(match names.get_value(number) {
                        Some(known) => known.name().into(),
                        // This is the name that Java's library makes up.
                        None => (&*format!("UNKNOWN_ENUM_VALUE_{}_{number}", names.name())).into(),
                    })
                };
                return Ok(Some((T::String, Box::new(convert))));
            }
            Kind::Uint32 if options.widens_unsigned => T::BigInt,
            Kind::Uint64 if options.widens_unsigned => T::decimal(20, 0),
            Kind::Int32
            | Kind::Sint32
            | Kind::Sfixed32
            | Kind::Uint32
            | Kind::Fixed32
            | Kind::Enum(_) => T::Int,
            Kind::Int64 | Kind::Sint64 | Kind::Sfixed64 | Kind::Uint64 | Kind::Fixed64 => T::BigInt,
            Kind::Float => T::Float,
            Kind::Double => T::Double,
            Kind::Bool => T::Boolean,
            Kind::String => T::String,
            Kind::Bytes => T::Binary,
        };
        let wanted = data_type.clone();
        let convert = Box::new(move |value: &Proto| Ok(scalar(value, &wanted)));
        Ok(Some((data_type, convert)))
    }

    fn nested(&mut self, message: &MessageDescriptor) -> Result<Option<(T, Convert)>> {
        let options = self.options;
        if let Some((data_type, [seconds, nanos])) = as_time(message) {
            let convert = of_message(move |time| {
                let seconds = time.get_field(&seconds).as_i64().unwrap_or_default();
                let nanos = time.get_field(&nanos).as_i32().unwrap_or_default();
                let micros = seconds.checked_mul(MICROS_PER_SECOND);
                let micros = micros.and_then(|it| it.checked_add(i64::from(nanos / 1000)));
                (micros.map(Value::Integer)).ok_or_else(|| malformed("a time is out of range"))
            });
            return Ok(Some((data_type, convert)));
        }
        if let Some(field) = wrapped_field(message).filter(|_| options.unwraps_wrappers)
            && let Some((data_type, inner)) = self.single(field.kind())?
        {
            let convert = of_message(move |wrapper| member(wrapper, &field, &inner, options));
            return Ok(Some((data_type, convert)));
        }
        self.message(message)
    }
}

fn of_message(
    convert: impl Fn(&DynamicMessage) -> Result<Value> + Send + Sync + 'static,
) -> Convert {
    Box::new(move |value| value.as_message().map_or(Ok(Value::Null), &convert))
}

fn structure(members: Vec<(FieldDescriptor, (T, Convert))>, options: ReadOptions) -> (T, Convert) {
    if members.is_empty() && options.keeps_empty_messages {
        let data_type = T::Struct([Field::new(PLACEHOLDER_FIELD, T::String)].into());
        return (
            data_type,
            Box::new(|_| Ok(Value::Struct([Value::Null].into()))),
        );
    }
    let fields = members.iter();
    let fields = fields.map(|(field, (data_type, _))| Field::new(field.name(), data_type.clone()));
    let data_type = T::Struct(fields.collect());
    let convert = of_message(move |message| {
        let values = members.iter();
        let values = values.map(|(field, (_, convert))| member(message, field, convert, options));
        values.collect::<Result<_>>().map(Value::Struct)
    });
    (data_type, convert)
}

/// As in Spark, a field that is not on the wire is null unless it declares a default. That includes a
/// zero or an empty string in proto3, which writers leave out.
fn member(
    message: &DynamicMessage,
    field: &FieldDescriptor,
    convert: &Convert,
    options: ReadOptions,
) -> Result<Value> {
    let is_written = message.has_field(field);
    if !is_written && field.cardinality() == Cardinality::Required {
        return Err(malformed(format!("it lacks `{}`", field.full_name())));
    }
    let has_value = is_written
        || field.is_list()
        || field.field_descriptor_proto().default_value.is_some()
        || options.emits_defaults && !field.supports_presence();
    match has_value {
        true => convert(&message.get_field(field)),
        false => Ok(Value::Null),
    }
}

/// As in Spark, an unsigned number keeps its bits in a signed type of the same width.
fn scalar(value: &Proto, data_type: &T) -> Value {
    match (value, data_type) {
        (Proto::Bool(boolean), _) => Value::Boolean(*boolean),
        (Proto::I32(number) | Proto::EnumNumber(number), _) => Value::Integer((*number).into()),
        (Proto::I64(number), _) => Value::Integer(*number),
        (Proto::U32(number), T::Int) => Value::Integer(number.cast_signed().into()),
        (Proto::U32(number), _) => Value::Integer((*number).into()),
        (Proto::U64(number), T::BigInt) => Value::Integer(number.cast_signed()),
        (Proto::U64(number), _) => Value::Decimal((*number).into()),
        (Proto::F32(number), _) => Value::Double((*number).into()),
        (Proto::F64(number), _) => Value::Double(*number),
        (Proto::String(text), _) => text.as_str().into(),
        (Proto::Bytes(bytes), _) => Value::Binary(bytes[..].into()),
        (Proto::Message(_) | Proto::List(_) | Proto::Map(_), _) => Value::Null,
    }
}
