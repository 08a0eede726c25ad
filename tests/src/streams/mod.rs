//! Stream jobs, through the library.

mod checkpoints;
mod cleaning;
mod cuts;
mod frames;
mod joins;
mod memory;
mod queries;
mod restarts;
mod spark;
mod stores;

use std::cell::Cell;
use std::sync::{Arc, Mutex};

use tributary::lineage::facets::StreamProgress;
use tributary::plan::text::format_value;
use tributary::plan::{Batch, Chunk, DatasetName, Settings, Sink, Staged, WriteFacts};
use tributary::{Connector, Error, Result, SaveMode, Schema, Session, SinkRequest};

use crate::support::{Folder, session, sorted_lines};

const SCHEMA: &str = "ts TIMESTAMP, k STRING, n INT";

/// A folder of events, a table `names`, and a job with one stream output.
struct Project {
    folder: Folder,
    files: Cell<usize>,
    /// The output that the format `memory` writes to.
    memory: Memory,
    query: String,
    mode: &'static str,
    format: &'static str,
    trigger: &'static str,
    files_per_batch: usize,
}

/// A line of JSON for an event that happens `seconds` after noon.
fn event(seconds: i64, key: &str, number: i64) -> String {
    let time = 1_777_636_800 + seconds;
    format!("{{\"ts\": {time}, \"k\": {key:?}, \"n\": {number}}}\n")
}

impl Project {
    fn new(query: &str, mode: &'static str) -> Self {
        let folder = Folder::new();
        std::fs::create_dir(folder.path("in")).unwrap();
        folder.write("names.csv", "k,name\na,Ada\nb,Bo\nb,Bea\n");
        Self {
            folder,
            files: Cell::new(0),
            memory: Memory::default(),
            query: query.to_owned(),
            mode,
            format: "memory",
            trigger: "availableNow",
            files_per_batch: 1,
        }
    }

    fn arrive(&self, events: &[String]) {
        let number = self.files.replace(self.files.get() + 1);
        let name = format!("in/{number:04}.json");
        self.folder.write(&name, &events.concat());
    }

    fn job(&self) -> String {
        let Self {
            query,
            mode,
            format,
            trigger,
            files_per_batch,
            ..
        } = self;
        format!(
            "schemas: [{{id: event, options: {{value: '{SCHEMA}'}}}}]
inputs:
  - {{id: events, kind: stream, format: json, schema: event,
     options: {{path: '${{DIR}}/in', maxFilesPerTrigger: {files_per_batch}}},
     watermark: {{eventTime: ts, delayThreshold: 1 minute}}}}
  - {{id: names, format: csv, options: {{path: '${{DIR}}/names.csv', header: true}}}}
steps: [{{id: result, options: {{query: {query:?}}}}}]
outputs:
  - {{id: result, kind: stream, format: {format}, mode: {mode}, trigger: {trigger},
     options: {{path: '${{DIR}}/out', checkpointLocation: '${{DIR}}/checkpoint'}}}}
"
        )
    }

    fn run_in(&self, session: &Session, job: &str) -> Result<Vec<StreamProgress>> {
        session.register_format("memory", self.memory.clone());
        let path = self.folder.write("job.yaml", job);
        let variables = [("DIR".into(), self.folder.path(""))].into_iter().collect();
        let written = tributary_etl::run_file(session, path.as_ref(), &variables, None)?;
        Ok(written.into_iter().filter_map(|it| it.stream).collect())
    }

    /// Runs the job in a new session, so each call is a restart of the stream.
    fn run(&self) -> Result<StreamProgress> {
        Ok(self.run_in(&session(), &self.job())?.remove(0))
    }

    /// Runs a job that must fail, and gives its error with the detail.
    fn refusal(&self) -> String {
        let error = self.run().unwrap_err();
        format!("{} {}", error.summary(), error.detail().unwrap_or_default())
    }

    fn parquet(&self, name: &str) -> Vec<String> {
        sorted_lines(&session().read().parquet(&self.folder.path(name)).unwrap())
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Crash {
    BeforeCommit,
    AfterCommit,
}

/// An output that keeps each batch's rows as lines, and can fail as a killed process would.
#[derive(Clone, Default)]
struct Memory {
    batches: Arc<Mutex<Vec<Vec<String>>>>,
    crash: Arc<Mutex<Option<Crash>>>,
}

impl Memory {
    /// The rows of each batch that had any, in order.
    fn batches(&self) -> Vec<Vec<String>> {
        let mut batches = self.batches.lock().unwrap().clone();
        batches.retain(|rows| !rows.is_empty());
        batches.iter_mut().for_each(|rows| rows.sort());
        batches
    }
}

impl Connector for Memory {
    fn sink(&self, _: SinkRequest, _: &Settings) -> Result<Arc<dyn Sink>> {
        Ok(Arc::new(self.clone()))
    }
}

impl Sink for Memory {
    fn describe(&self) -> String {
        "memory".into()
    }

    fn dataset(&self) -> DatasetName {
        let (namespace, name) = ("memory".into(), "rows".into());
        DatasetName { namespace, name }
    }

    fn mode(&self) -> SaveMode {
        SaveMode::Append
    }

    fn committed_epoch(&self) -> Result<Option<u64>> {
        Ok((self.batches.lock().unwrap().len() as u64).checked_sub(1))
    }

    fn stage(&self, schema: &Schema, settings: &Arc<Settings>) -> Result<Option<Box<dyn Staged>>> {
        Ok(Some(Box::new(Lines {
            memory: self.clone(),
            schema: schema.clone(),
            settings: settings.clone(),
            lines: Mutex::default(),
        })))
    }
}

struct Lines {
    memory: Memory,
    schema: Schema,
    settings: Arc<Settings>,
    lines: Mutex<Vec<String>>,
}

struct Appended;

impl Chunk for Appended {
    fn append(self: Box<Self>) -> Result<()> {
        Ok(())
    }
}

impl Staged for Lines {
    fn chunk_rows(&self) -> usize {
        1000
    }

    fn encode(&self, batches: &[Batch]) -> Result<Box<dyn Chunk + '_>> {
        for batch in batches {
            for row in 0..batch.rows {
                let values = batch.row(row, &self.schema);
                let texts = values.iter().zip(self.schema.iter()).map(|(value, field)| {
                    format_value(value, &field.data_type, &self.settings.time_zone)
                });
                let line = texts.collect::<Vec<_>>().join(" ");
                self.lines.lock().unwrap().push(line);
            }
        }
        Ok(Box::new(Appended))
    }

    fn prepare(&mut self) -> Result<WriteFacts> {
        Ok(WriteFacts {
            rows: self.lines.lock().unwrap().len() as u64,
            ..WriteFacts::default()
        })
    }

    fn commit(self: Box<Self>, epoch: u64) -> Result<()> {
        let crash = self.memory.crash.lock().unwrap().take();
        if crash != Some(Crash::BeforeCommit) {
            let mut batches = self.memory.batches.lock().unwrap();
            assert_eq!(epoch, batches.len() as u64);
            batches.push(self.lines.into_inner().unwrap());
        }
        crash.map_or(Ok(()), |_| Err(Error::plain("crashed")))
    }
}
