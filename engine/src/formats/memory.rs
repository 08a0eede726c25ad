//! A source whose batches are in memory. It holds the rows that a program gives, and stands in for
//! sources that have no rows yet.

use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use tributary_plan::{
    Batch, DataType, DatasetName, Error, MadeScan, Result, Scan, ScanRequest, Schema, Source,
    Vector, from_arrow, from_arrow_field,
};

pub(crate) struct MemorySource {
    schema: Schema,
    batches: Vec<Batch>,
    description: String,
    dataset: Option<DatasetName>,
    is_stream: bool,
    enforces_not_null: bool,
}

impl MemorySource {
    pub fn new(schema: &SchemaRef, batches: &[RecordBatch]) -> Result<Self> {
        // Arrow checks a batch for nulls against the batch's own schema. So the NOT NULL marks of
        // `schema` can be trusted only if every batch has that same schema.
        let enforces_not_null =
            (batches.iter()).all(|it| it.schema_ref().fields() == schema.fields());
        let schema = fields_of(schema)?;
        let convert = |batch: &RecordBatch| {
            let fields = fields_of(&batch.schema())?;
            if fields != schema {
                let [found, wanted] = [fields, schema.clone()].map(DataType::Struct);
                return Err(Error::plain(format!("a batch is {found}, not {wanted}")));
            }
            batch_of(batch)
        };
        let batches = batches.iter().map(convert).collect::<Result<_>>()?;
        Ok(Self {
            enforces_not_null,
            ..Self::of_batches(schema, batches)
        })
    }

    pub fn of_batches(schema: Schema, batches: Vec<Batch>) -> Self {
        Self {
            schema,
            batches,
            description: "memory".into(),
            dataset: None,
            is_stream: false,
            enforces_not_null: false,
        }
    }

    /// As [`MemorySource::of_batches`], for batches that have no null where the schema forbids one.
    pub fn checked(schema: Schema, batches: Vec<Batch>) -> Self {
        Self {
            enforces_not_null: true,
            ..Self::of_batches(schema, batches)
        }
    }

    /// Makes an empty source with the columns of a stream, so that a query can be planned before
    /// the first batch.
    pub fn for_stream(schema: Schema, description: String, dataset: Option<DatasetName>) -> Self {
        Self {
            description,
            dataset,
            is_stream: true,
            ..Self::of_batches(schema, Vec::new())
        }
    }

    /// Makes the source of a table that a transaction has created and not yet committed.
    pub fn empty(schema: Schema, description: String, dataset: DatasetName) -> Self {
        Self {
            description,
            dataset: Some(dataset),
            ..Self::of_batches(schema, Vec::new())
        }
    }
}

pub(crate) fn batch_of(batch: &RecordBatch) -> Result<Batch> {
    let columns = batch.columns().iter();
    let columns = columns.map(|array| from_arrow(array).map(Vector::from));
    Ok(Batch::new(
        columns.collect::<Result<_>>()?,
        batch.num_rows(),
    ))
}

fn fields_of(schema: &SchemaRef) -> Result<Schema> {
    let fields = schema.fields().iter();
    fields.map(|field| from_arrow_field(field)).collect()
}

impl Source for MemorySource {
    fn schema(&self) -> &Schema {
        &self.schema
    }

    fn enforces_not_null(&self) -> bool {
        self.enforces_not_null
    }

    fn describe(&self) -> String {
        self.description.clone()
    }

    fn dataset(&self) -> Option<DatasetName> {
        self.dataset.clone()
    }

    fn is_in_memory(&self) -> bool {
        self.dataset.is_none() && !self.is_stream
    }

    fn is_stream(&self) -> bool {
        self.is_stream
    }

    fn estimated_rows(&self) -> f64 {
        self.batches.iter().map(|batch| batch.rows as f64).sum()
    }

    fn scan(&self, request: ScanRequest) -> Result<Box<dyn Scan>> {
        let rows = request.settings.batch_rows;
        let batches: Arc<[Batch]> = self.batches.iter().flat_map(|it| it.chunks(rows)).collect();
        Ok(Box::new(MadeScan {
            request,
            batches: batches.len(),
            make: move |number: usize| batches[number].clone(),
        }))
    }
}
