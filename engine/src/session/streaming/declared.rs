//! The source that stands for a stream in a DataFrame's plan, until a query over it is started.

use std::any::Any;
use std::sync::Arc;

use tributary_io::SourceRequest;
use tributary_plan::{
    DatasetName, Error, Field, FileColumn, Node, Plan, Result, Scan, ScanRequest, Schema, Source,
};

/// It holds what each query needs to open the stream for itself, and has no rows.
#[derive(Clone)]
pub(crate) struct DeclaredStream {
    pub request: SourceRequest,
    /// The path or the table's name, as the user wrote it.
    pub written: Option<String>,
    pub schema: Schema,
    pub dataset: Option<DatasetName>,
}

impl DeclaredStream {
    /// The stream that this very node reads, if it is a scan of one.
    pub fn scanned_by(plan: &Plan) -> Option<&Self> {
        match plan.node() {
            Node::Scan(scan) => (&*scan.source as &dyn Any).downcast_ref(),
            _ => None,
        }
    }

    /// Whether both ask for the same rows, so that one query can read them once.
    pub fn is_like(&self, other: &Self) -> bool {
        let (own, others) = (&self.request, &other.request);
        (&own.format, &own.paths, &self.schema) == (&others.format, &others.paths, &other.schema)
            && own.options.iter().eq(others.options.iter())
    }
}

impl Source for DeclaredStream {
    fn schema(&self) -> &Schema {
        &self.schema
    }

    fn describe(&self) -> String {
        match &self.dataset {
            Some(dataset) => format!("{} {}, as a stream", self.request.format, dataset.name),
            None => format!("{}, as a stream", self.request.format),
        }
    }

    fn dataset(&self) -> Option<DatasetName> {
        self.dataset.clone()
    }

    fn is_stream(&self) -> bool {
        true
    }

    fn estimated_rows(&self) -> f64 {
        1.0
    }

    /// This lets `explain` plan the frame. Whether the rows do come from files shows in the first batch.
    fn with_file_column(&self, column: FileColumn) -> Option<Arc<dyn Source>> {
        let field = Field::new("_file", column.data_type());
        Some(Arc::new(Self {
            schema: self.schema.iter().cloned().chain([field]).collect(),
            ..self.clone()
        }))
    }

    fn scan(&self, _: ScanRequest) -> Result<Box<dyn Scan>> {
        Err(stream_outside_query())
    }
}

/// The error for an action on a streaming frame. Programs look for Spark's words in it.
pub(super) fn stream_outside_query() -> Error {
    let message = "Queries with streaming sources must be executed with writeStream.start()";
    Error::new("UNSUPPORTED_FEATURE", message)
}
