//! `NOT NULL` on an output. The rows are looked at on their way out, so the plan and its lineage
//! stay as the user wrote them.

use std::sync::Arc;

use tributary_plan::*;

pub(crate) struct RequiringSink {
    pub sink: Arc<dyn Sink>,
    /// Each column's position and name.
    pub columns: Vec<(usize, String)>,
}

struct RequiringStaged {
    staged: Box<dyn Staged>,
    columns: Vec<(usize, String)>,
    output: String,
}

impl Sink for RequiringSink {
    fn describe(&self) -> String {
        self.sink.describe()
    }

    fn dataset(&self) -> DatasetName {
        self.sink.dataset()
    }

    fn mode(&self) -> SaveMode {
        self.sink.mode()
    }

    fn check(&self, schema: &Schema) -> Result<()> {
        self.sink.check(schema)
    }

    fn recover(&self) -> Result<()> {
        self.sink.recover()
    }

    fn stage(&self, schema: &Schema, settings: &Arc<Settings>) -> Result<Option<Box<dyn Staged>>> {
        Ok(self.sink.stage(schema, settings)?.map(|staged| {
            Box::new(RequiringStaged {
                staged,
                columns: self.columns.clone(),
                output: self.describe(),
            }) as _
        }))
    }
}

impl Staged for RequiringStaged {
    fn chunk_rows(&self) -> usize {
        self.staged.chunk_rows()
    }

    fn encode(&self, batches: &[Batch]) -> Result<Box<dyn Chunk + '_>> {
        for (position, name) in &self.columns {
            let mut nulls = batches
                .iter()
                .filter_map(|it| it.columns[*position].nulls());
            if nulls.any(|nulls| nulls.null_count() > 0) {
                let output = &self.output;
                let message = format!("`{name}` has a null, which the schema of {output} forbids");
                return Err(Error::new("NOT_NULL_ASSERT_VIOLATION", message));
            }
        }
        self.staged.encode(batches)
    }

    fn prepare(&mut self) -> Result<WriteFacts> {
        self.staged.prepare()
    }

    fn journal_entry(&self) -> Result<Option<String>> {
        self.staged.journal_entry()
    }

    fn commit(self: Box<Self>, epoch: u64) -> Result<()> {
        self.staged.commit(epoch)
    }

    fn abort(self: Box<Self>) {
        self.staged.abort();
    }
}
