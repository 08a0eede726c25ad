//! Rows, which travel as Arrow IPC streams.

use std::sync::Arc;

use arrow_ipc::reader::StreamReader;
use arrow_ipc::writer::StreamWriter;
use tributary::arrow_array::{ArrayRef, RecordBatch};
use tributary::arrow_schema::{
    DataType as ArrowType, FieldRef, Fields, Schema as ArrowSchema, SchemaRef,
};
use tributary::plan::{Batch, Vector, arrow_schema, from_arrow, to_record_batch};
use tributary::{Field, Result};

/// Decodes a whole Arrow IPC stream.
pub(crate) fn batches(stream: &[u8]) -> Result<Vec<Batch>> {
    Ok(read_ipc_stream(stream)?.1)
}

/// As [`batches`], with the stream's schema.
pub(crate) fn read_ipc_stream(stream: &[u8]) -> Result<(SchemaRef, Vec<Batch>)> {
    let reader = StreamReader::try_new(stream, None)?;
    let schema = reader.schema();
    let batches = reader.map(|batch| batch_of(&batch?));
    Ok((schema, batches.collect::<Result<_>>()?))
}

fn batch_of(batch: &RecordBatch) -> Result<Batch> {
    let column = |array: &ArrayRef| from_arrow(&**array).map(Vector::from);
    let columns = batch.columns().iter().map(column).collect::<Result<_>>()?;
    Ok(Batch::new(columns, batch.num_rows()))
}

/// Encodes a batch as a whole Arrow IPC stream. `schema` comes from [`plain_arrow_schema`].
pub(crate) fn ipc_stream(batch: &Batch, schema: &SchemaRef) -> Result<Vec<u8>> {
    ipc_stream_of(std::slice::from_ref(batch), schema)
}

/// As [`ipc_stream`], for any number of batches.
pub(crate) fn ipc_stream_of(batches: &[Batch], schema: &SchemaRef) -> Result<Vec<u8>> {
    /// Room for the schema, and for the padding of the buffers.
    const FRAMING_BYTES: usize = 4096;
    let batches = batches
        .iter()
        .map(|it| to_record_batch(it, schema))
        .collect::<Result<Vec<_>>>()?;
    let size: usize = batches.iter().map(RecordBatch::get_array_memory_size).sum();
    let mut writer = StreamWriter::try_new(Vec::with_capacity(size + FRAMING_BYTES), schema)?;
    batches.iter().try_for_each(|it| writer.write(it))?;
    Ok(writer.into_inner()?)
}

/// The Arrow schema in which Spark and PySpark expect these columns. It has plain arrays where we
/// keep strings and bytes in view arrays.
pub(crate) fn plain_arrow_schema(fields: &[Field]) -> SchemaRef {
    without_views(&arrow_schema(fields))
}

/// Converts a batch to the types that [`plain_arrow_schema`] has.
pub(crate) fn without_view_arrays(batch: RecordBatch) -> Result<RecordBatch> {
    to_record_batch(&batch_of(&batch)?, &without_views(&batch.schema()))
}

fn without_views(schema: &ArrowSchema) -> SchemaRef {
    Arc::new(ArrowSchema::new(Fields::from_iter(
        schema.fields().iter().map(plain_field),
    )))
}

fn plain_field(field: &FieldRef) -> FieldRef {
    let data_type = match field.data_type() {
        ArrowType::Utf8View => ArrowType::Utf8,
        ArrowType::BinaryView => ArrowType::Binary,
        ArrowType::List(item) => ArrowType::List(plain_field(item)),
        ArrowType::Map(entry, is_sorted) => ArrowType::Map(plain_field(entry), *is_sorted),
        ArrowType::Struct(fields) => ArrowType::Struct(with_distinct_names(fields)),
        _ => return field.clone(),
    };
    Arc::new(field.as_ref().clone().with_data_type(data_type))
}

/// PySpark looks a struct's fields up by name, and so expects those that share one to be numbered.
fn with_distinct_names(fields: &Fields) -> Fields {
    let field = |(position, field): (usize, &FieldRef)| {
        let count =
            |among: &[FieldRef]| among.iter().filter(|it| it.name() == field.name()).count();
        let plain = plain_field(field);
        match count(fields) {
            1 => plain,
            _ => {
                let name = format!("{}_{}", field.name(), count(&fields[..position]));
                Arc::new(plain.as_ref().clone().with_name(name))
            }
        }
    };
    fields.iter().enumerate().map(field).collect()
}
