//! Spark's output `memory`: a table that a stream's batches are kept in, for queries to read.

use std::sync::Arc;

use parking_lot::Mutex;
use tributary_io::{Connector, OptionReader, SinkRequest};
use tributary_plan::{
    Batch, Chunk, DatasetName, Error, Field, FlatBuilder, OUT_OF_MEMORY, Reservation, Result,
    SaveMode, Scan, ScanRequest, Schema, Settings, Sink, Source, Staged, Vector, WriteFacts,
};

use crate::formats::memory::MemorySource;
use crate::frame::{DataFrame, DataFrameWriter};

/// A table in memory, for a [`super::StreamingQuery`] to write to. Its rows count against the memory
/// limit, and never spill.
pub struct MemoryTable {
    frame: DataFrame,
    table: Table,
}

#[derive(Clone)]
struct Table {
    name: String,
    schema: Schema,
    mode: SaveMode,
    batches: Arc<Mutex<Vec<(Batch, Reservation)>>>,
}

impl MemoryTable {
    /// What Spark's programs call this sink.
    pub const FORMAT: &str = "memory";

    /// An empty table for the rows of a streaming frame. `name` is its name in lineage.
    pub fn new(name: &str, frame: &DataFrame) -> Self {
        let table = Table {
            name: name.to_owned(),
            schema: frame.plan().schema(),
            mode: SaveMode::Append,
            batches: Arc::default(),
        };
        Self {
            frame: frame.clone(),
            table,
        }
    }

    /// The write of the frame's rows to the table.
    pub fn writer(&self) -> DataFrameWriter {
        let session = self.frame.session().fork();
        session.register_format(Self::FORMAT, self.table.clone());
        session.adopt(&self.frame).write().format(Self::FORMAT)
    }

    /// A frame of the table. Each action on it reads the batches that are committed by then.
    pub fn rows(&self) -> Result<DataFrame> {
        self.frame
            .session()
            .from_source(Arc::new(self.table.clone()))
    }
}

impl Table {
    fn name_in_lineage(&self) -> DatasetName {
        let (namespace, name) = (MemoryTable::FORMAT.into(), self.name.clone());
        DatasetName { namespace, name }
    }
}

impl Source for Table {
    fn schema(&self) -> &Schema {
        &self.schema
    }

    fn describe(&self) -> String {
        format!("{} {}", MemoryTable::FORMAT, self.name)
    }

    fn dataset(&self) -> Option<DatasetName> {
        Some(self.name_in_lineage())
    }

    fn estimated_rows(&self) -> f64 {
        self.batches
            .lock()
            .iter()
            .map(|(batch, _)| batch.rows as f64)
            .sum()
    }

    fn scan(&self, request: ScanRequest) -> Result<Box<dyn Scan>> {
        let batches = self
            .batches
            .lock()
            .iter()
            .map(|(batch, _)| batch.clone())
            .collect();
        MemorySource::of_batches(self.schema.clone(), batches).scan(request)
    }
}

impl Connector for Table {
    fn sink(&self, request: SinkRequest, _: &Settings) -> Result<Arc<dyn Sink>> {
        OptionReader::new(&request.options).finish("writing to memory")?;
        Ok(Arc::new(Self {
            mode: request.mode,
            ..self.clone()
        }))
    }
}

impl Sink for Table {
    fn describe(&self) -> String {
        Source::describe(self)
    }

    fn dataset(&self) -> DatasetName {
        self.name_in_lineage()
    }

    fn mode(&self) -> SaveMode {
        self.mode
    }

    fn stage(&self, _: &Schema, settings: &Arc<Settings>) -> Result<Option<Box<dyn Staged>>> {
        Ok(Some(Box::new(NewRows {
            table: self.clone(),
            settings: settings.clone(),
            batches: Mutex::default(),
        })))
    }
}

struct NewRows {
    table: Table,
    settings: Arc<Settings>,
    batches: Mutex<Vec<(Batch, Reservation)>>,
}

impl Staged for NewRows {
    fn chunk_rows(&self) -> usize {
        self.settings.batch_rows
    }

    fn encode(&self, batches: &[Batch]) -> Result<Box<dyn Chunk + '_>> {
        // The rows are copied, so that they do not keep the buffers of the input in memory.
        let copy = |(at, field): (usize, &Field)| {
            let mut builder = FlatBuilder::new(&field.data_type);
            batches
                .iter()
                .for_each(|batch| builder.extend(&batch.columns[at]));
            Vector::from(builder.finish())
        };
        let columns = self.table.schema.iter().enumerate().map(copy).collect();
        let batch = Batch::new(columns, batches.iter().map(|it| it.rows).sum());
        let room = self
            .settings
            .memory
            .try_reserve_rows(batch.expanded_bytes())
            .ok_or_else(|| {
                Error::new(
                    OUT_OF_MEMORY,
                    format!(
                        "the table `{}` has outgrown the memory limit",
                        self.table.name
                    ),
                )
                .with_help("write the stream to files, or raise --memory-limit")
            })?;
        Ok(Box::new(Copied(self, batch, room)))
    }

    fn prepare(&mut self) -> Result<WriteFacts> {
        Ok(WriteFacts {
            rows: self
                .batches
                .get_mut()
                .iter()
                .map(|(batch, _)| batch.rows as u64)
                .sum(),
            ..WriteFacts::default()
        })
    }

    fn commit(self: Box<Self>, _epoch: u64) -> Result<()> {
        let mut batches = self.table.batches.lock();
        if self.table.mode == SaveMode::Overwrite {
            batches.clear();
        }
        batches.append(&mut self.batches.lock());
        Ok(())
    }
}

struct Copied<'a>(&'a NewRows, Batch, Reservation);

impl Chunk for Copied<'_> {
    fn append(self: Box<Self>) -> Result<()> {
        let Self(rows, batch, room) = *self;
        rows.batches.lock().push((batch, room));
        Ok(())
    }
}
