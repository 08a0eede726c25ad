//! `from_protobuf` and `to_protobuf`, for a message whose type is in a set of file descriptors, as
//! `protoc --descriptor_set_out` writes it.
//!
//! `schema` loads that set. `read` and `write` then each make a tree of converters, one for each
//! field, between the crate's dynamic messages and our values.

mod read;
mod schema;
mod write;

use std::sync::Arc;

use prost_reflect::DynamicMessage;
use prost_reflect::prost::Message;
use tributary_plan::{DataType as T, Error, Expr, FlatBuilder, Result, Value};

use self::read::ReadOptions;
use self::schema::MessageSchema;
use super::text_options::pairs;
use crate::bind::{Builtins, Call};
use crate::budget::Budget;
use crate::kernels::{self, Cell};

pub(super) fn register(functions: &mut Builtins) {
    functions.binder("from_protobuf", from_protobuf);
    functions.binder("to_protobuf", to_protobuf);
}

/// Reads the arguments after the first: the message's name, the descriptors, and the options.
fn schema_and_options(call: &Call) -> Result<(MessageSchema, ReadOptions)> {
    call.arity(2..=4)?;
    let name = call.constant_string(1)?;
    let descriptors = match call.args.get(2).map(|_| call.constant(2)).transpose()? {
        Some(Value::Binary(bytes)) => bytes.to_vec(),
        Some(Value::String(path)) => std::fs::read(&*path).map_err(|cause| {
            let message = format!("cannot read the Protobuf descriptors in {path}: {cause}");
            Error::new("PROTOBUF_DESCRIPTOR_FILE_NOT_FOUND", message)
        })?,
        _ => {
            let error = Error::unsupported(format!("`{}` with a Java class", call.name));
            return Err(error.with_help(
                "after the message's name, pass the path or the bytes of what \
                 `protoc --include_imports --descriptor_set_out` writes",
            ));
        }
    };
    let options = match call.args.get(3).map(Expr::data_type) {
        None | Some(T::Void) => Vec::new(),
        Some(_) => pairs(call, 3)?,
    };
    let schema = MessageSchema::load(&descriptors, &name)?;
    Ok((schema, ReadOptions::parse(&options)?))
}

fn from_protobuf(mut call: Call) -> Result<Expr> {
    let (schema, options) = schema_and_options(&call)?;
    call.require(0, &T::Binary)?;
    let (data_type, convert) = read::converter(&schema, options)?;
    let convert = Arc::new(convert);
    let call = call.can_fail(!options.is_permissive);
    call.kernel(data_type.clone(), move |args, rows| {
        let decode = |bytes: &[u8]| {
            let message = DynamicMessage::decode(schema.message.clone(), bytes);
            let message = message.map_err(read::malformed)?;
            convert(&prost_reflect::Value::Message(message))
        };
        let (mut messages, budget) = (FlatBuilder::new(&data_type), Budget::current());
        for row in 0..rows {
            let bytes = Cell::at(&args[0], row).non_null();
            match bytes.map(|it| decode(it.bytes())) {
                Some(Ok(message)) => messages.push(&message),
                Some(Err(error)) if !options.is_permissive => return Err(error),
                _ => messages.push_nulls(1),
            }
            budget.check(messages.bytes())?;
        }
        Ok(messages.finish().into())
    })
}

fn to_protobuf(mut call: Call) -> Result<Expr> {
    let (schema, _) = schema_and_options(&call)?;
    call.type_nulls(0, &T::Struct([].into()))?;
    let data_type = call.type_of(0).clone();
    let T::Struct(fields) = &data_type else {
        return Err(call.wrong_type(0, "a struct"));
    };
    let convert = Arc::new(write::message_converter(&schema, &schema.message, fields)?);
    call.can_fail(true).kernel(T::Binary, move |args, rows| {
        let written = kernels::write_rows(rows, args[0].nulls(), |out, row| {
            let message = convert(&Cell::at(&args[0], row).value(&data_type))?;
            message.encode(out).map_err(Error::internal)
        });
        Ok(written?.into())
    })
}
