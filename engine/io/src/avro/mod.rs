//! Avro: files of blocks between sync markers, and single values such as messages.

mod codec;
mod column;
mod datum;
mod defaults;
mod read;
mod resolve;
mod schema;
mod write;

use tributary_plan::{DataType, Error, Flat, Result, Value};

pub(crate) use self::read::AvroTable;
pub use self::resolve::AvroResolution;
use self::schema::Node;
pub(crate) use self::write::AvroEncoder;
use crate::scan::{can_conform, conform, find_field};

const MAGIC: &[u8] = b"Obj\x01";
const SYNC_BYTES: usize = 16;
const RECORD_NAME: &str = "topLevelRecord";

/// An Avro schema, which decodes and encodes single values.
#[derive(Clone, Debug)]
pub struct AvroSchema(Node);

impl AvroSchema {
    pub fn parse(json: &str) -> Result<Self> {
        Node::parse(json).map(Self)
    }

    /// Gives, as JSON, the Avro schema that Spark writes for a type in which every part may be
    /// null.
    pub fn describe(data_type: &DataType) -> Result<String> {
        Ok(schema::describe(data_type, RECORD_NAME, "")?.to_string())
    }

    pub fn data_type(&self) -> &DataType {
        &self.0.data_type
    }

    /// The paths of the fields, at any depth, that cannot be null; see [`crate::Constraints`].
    pub fn required_paths(&self) -> Vec<Vec<String>> {
        self.0.required()
    }

    /// Decodes one value. Gives `None` if the bytes are not exactly one value of this schema.
    pub fn decode(&self, mut bytes: &[u8]) -> Option<Value> {
        self.0.take(&mut bytes).filter(|_| bytes.is_empty())
    }

    /// Refuses a type that cannot be encoded with this schema, or only with loss.
    pub fn check_holds(&self, data_type: &DataType) -> Result<()> {
        if can_conform(data_type, self.data_type()) && has_all_fields(self.data_type(), data_type) {
            return Ok(());
        }
        let (given, wanted) = (data_type.sql(), self.data_type().sql());
        Err(Error::plain(format!(
            "{given} does not fit the Avro schema, which is {wanted}"
        )))
    }

    /// Gives `take` each row's bytes, or `None` for a null. The type must have been checked.
    pub fn encode(
        &self,
        column: Flat,
        data_type: &DataType,
        mut take: impl FnMut(Option<&[u8]>) -> Result<()>,
    ) -> Result<()> {
        let (column, mut bytes) = (conform(column, data_type, self.data_type()), Vec::new());
        for row in 0..column.len() {
            bytes.clear();
            match column.is_null(row) {
                true => take(None)?,
                false => self
                    .0
                    .write(&mut bytes, &column, row)
                    .and_then(|()| take(Some(&bytes)))?,
            }
        }
        Ok(())
    }
}

fn has_all_fields(holder: &DataType, given: &DataType) -> bool {
    match (holder, given, holder.item_type().zip(given.item_type())) {
        (DataType::Struct(places), DataType::Struct(fields), _) => fields.iter().all(|field| {
            let place = find_field(places, &field.name);
            place.is_some_and(|at| has_all_fields(&places[at].data_type, &field.data_type))
        }),
        (.., items) => items.is_none_or(|(holder, given)| has_all_fields(&holder, &given)),
    }
}
