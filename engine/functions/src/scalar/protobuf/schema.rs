//! Finds a message's type in a set of file descriptors.

use prost_reflect::prost::Message;
use prost_reflect::prost_types::{DescriptorProto, FileDescriptorSet};
use prost_reflect::{DescriptorPool, FieldDescriptor, MessageDescriptor};
use tributary_plan::{DataType as T, Error, HashSet, IntervalUnit, Result};

#[derive(Clone)]
pub(super) struct MessageSchema {
    pub message: MessageDescriptor,
    /// The full names of the types of maps' entries. The descriptors have them as plain repeated
    /// messages, which is the same on the wire, because the crate's maps lose the entries' order.
    map_entries: HashSet<String>,
}

impl MessageSchema {
    /// `name` may leave the package out.
    pub fn load(descriptors: &[u8], name: &str) -> Result<Self> {
        let mut set = FileDescriptorSet::decode(descriptors).map_err(unreadable)?;
        let mut map_entries = HashSet::default();
        for file in &mut set.file {
            let package = file.package().to_owned();
            unmark_map_entries(&mut file.message_type, &package, &mut map_entries);
        }
        let pool = DescriptorPool::from_file_descriptor_set(set).map_err(unreadable)?;
        let by_short_name = || {
            let mut messages = pool.all_messages();
            messages.find(|it| it.name() == name && it.parent_message().is_none())
        };
        let Some(message) = pool.get_message_by_name(name).or_else(by_short_name) else {
            let names = Vec::from_iter(pool.all_messages().map(|it| it.name().to_owned()));
            let message = format!("the Protobuf descriptors have no message `{name}`");
            return Err(Error::new("PROTOBUF_MESSAGE_NOT_FOUND", message).suggesting(name, names));
        };
        Ok(Self {
            message,
            map_entries,
        })
    }

    pub fn is_map(&self, field: &FieldDescriptor) -> bool {
        let kind = field.kind();
        let is_entry = |it: &MessageDescriptor| {
            self.map_entries.contains(it.full_name()) && it.fields().len() == 2
        };
        field.is_list() && kind.as_message().is_some_and(is_entry)
    }
}

fn unmark_map_entries(messages: &mut [DescriptorProto], scope: &str, found: &mut HashSet<String>) {
    for message in messages {
        let name = match scope {
            "" => message.name().to_owned(),
            _ => format!("{scope}.{}", message.name()),
        };
        unmark_map_entries(&mut message.nested_type, &name, found);
        if message.options.as_mut().and_then(|it| it.map_entry.take()) == Some(true) {
            found.insert(name);
        }
    }
}

fn unreadable(cause: impl std::fmt::Display) -> Error {
    let message = format!("cannot read the Protobuf descriptors: {cause}");
    Error::new("CANNOT_PARSE_PROTOBUF_DESCRIPTOR", message)
        .with_help("write them with `protoc --include_imports --descriptor_set_out`")
}

/// In the order of their declaration, which need not be that of their numbers.
pub(super) fn declared_fields(message: &MessageDescriptor) -> Vec<FieldDescriptor> {
    let declared = message.descriptor_proto().field.iter();
    (declared.filter_map(|it| message.get_field(it.number() as u32))).collect()
}

/// If the message is a `Timestamp` or a `Duration`, our type for it, and its seconds and nanoseconds.
pub(super) fn as_time(message: &MessageDescriptor) -> Option<(T, [FieldDescriptor; 2])> {
    let data_type = match message.name() {
        "Timestamp" => T::Timestamp,
        "Duration" => T::DayTimeInterval(IntervalUnit::Day, IntervalUnit::Second),
        _ => return None,
    };
    let fields: [_; 2] = declared_fields(message).try_into().ok()?;
    let is_field = |at: usize, name, kind| {
        fields[at].name() == name && fields[at].kind() == kind && !fields[at].is_list()
    };
    let is_standard = is_field(0, "seconds", prost_reflect::Kind::Int64)
        && is_field(1, "nanos", prost_reflect::Kind::Int32);
    is_standard.then_some((data_type, fields))
}

/// If the message only wraps a scalar, as `google.protobuf.Int32Value` does, the field of that.
pub(super) fn wrapped_field(message: &MessageDescriptor) -> Option<FieldDescriptor> {
    let is_wrapper =
        message.package_name() == "google.protobuf" && message.name().ends_with("Value");
    let field = message.get_field_by_name("value").filter(|_| is_wrapper)?;
    (field.kind().as_message().is_none() && !field.is_list()).then_some(field)
}
