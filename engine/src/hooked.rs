//! A sink with more to do: to refuse nulls, or to define a table once its rows are committed.
//!
//! The rows are looked at on their way out, so the plan and its lineage stay as the user wrote them.

use std::sync::Arc;

use tributary_io::{Location, NotNull};
use tributary_plan::*;

#[derive(Clone)]
pub(crate) enum Hook {
    NotNull(NotNull),
    /// A file, and the text that it gets after the commit.
    Define(Location, String),
}

pub(crate) struct HookedSink {
    pub sink: Arc<dyn Sink>,
    pub hook: Hook,
}

struct HookedStaged {
    staged: Box<dyn Staged>,
    hook: Hook,
    output: String,
}

impl Sink for HookedSink {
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

    fn committed_epoch(&self) -> Result<Option<u64>> {
        self.sink.committed_epoch()
    }

    fn stream_ids(&self) -> Result<Vec<String>> {
        self.sink.stream_ids()
    }

    fn note_version_read(&self, version: u64) -> Result<()> {
        self.sink.note_version_read(version)
    }

    fn committed_version(&self) -> Option<u64> {
        self.sink.committed_version()
    }

    fn stage(&self, schema: &Schema, settings: &Arc<Settings>) -> Result<Option<Box<dyn Staged>>> {
        Ok(self.sink.stage(schema, settings)?.map(|staged| {
            Box::new(HookedStaged {
                staged,
                hook: self.hook.clone(),
                output: self.describe(),
            }) as _
        }))
    }
}

impl HookedStaged {
    fn violation(&self, name: &str) -> Error {
        let output = &self.output;
        let message = format!("`{name}` has a null, which the schema of {output} forbids");
        Error::new("NOT_NULL_ASSERT_VIOLATION", message)
    }
}

impl Staged for HookedStaged {
    fn chunk_rows(&self) -> usize {
        self.staged.chunk_rows()
    }

    fn encode(&self, batches: &[Batch]) -> Result<Box<dyn Chunk + '_>> {
        if let Hook::NotNull(places) = &self.hook
            && let Some(name) = places.violated_by(batches)
        {
            return Err(self.violation(name));
        }
        self.staged.encode(batches)
    }

    fn computed_nulls(&self) -> Option<&[usize]> {
        self.staged.computed_nulls()
    }

    fn prepare(&mut self) -> Result<WriteFacts> {
        if let (Hook::NotNull(places), Some(columns)) = (&self.hook, self.computed_nulls()) {
            if let Some(name) = places.violated_in(columns) {
                return Err(self.violation(name));
            }
            if places.has_nested() {
                let what = format!("checking NOT NULL inside the columns of {}", self.output);
                return Err(Error::unsupported(format!("on another engine, {what}")));
            }
        }
        self.staged.prepare()
    }

    fn journal_entry(&self) -> Result<Option<String>> {
        self.staged.journal_entry()
    }

    fn commit(self: Box<Self>, epoch: u64) -> Result<()> {
        self.staged.commit(epoch)?;
        match &self.hook {
            Hook::Define(file, text) if file.read()?.as_deref() != Some(text.as_bytes()) => {
                file.write(text.as_bytes())
            }
            _ => Ok(()),
        }
    }

    fn abort(self: Box<Self>) {
        self.staged.abort();
    }
}
