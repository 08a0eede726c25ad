//! Converts between Spark's types, literals and rows and ours.

mod data_types;
mod literals;
mod rows;

pub(crate) use data_types::{
    metadata_of, schema_ddl, schema_of, schema_of_json, schema_to_proto, type_of, type_to_proto,
};
pub(crate) use literals::{constant_of, literal_of};
pub(crate) use rows::{
    batches, ipc_stream, ipc_stream_of, plain_arrow_schema, read_ipc_stream, without_view_arrays,
};
