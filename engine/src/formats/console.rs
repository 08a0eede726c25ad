//! The format `console`, which prints the first rows of what is written to it.

use std::io::Write;
use std::sync::Arc;

use parking_lot::Mutex;
use tributary_io::{Capabilities, Connector, OptionReader, SinkRequest};
use tributary_plan::{
    Batch, Chunk, DatasetName, Error, Result, SaveMode, Schema, Settings, Sink, Staged, Value,
    WriteFacts,
};

use super::show;

const ROWS: usize = 20;
const CELL_WIDTH: usize = 20;

pub(crate) struct Console;

#[derive(Clone, Copy)]
struct ConsoleSink {
    rows: usize,
    width: usize,
    is_stream: bool,
}

struct Preview {
    sink: ConsoleSink,
    schema: Schema,
    settings: Arc<Settings>,
    /// The rows to show, and how many there are in all.
    rows: Mutex<(Vec<Vec<Value>>, usize)>,
}

impl Connector for Console {
    fn capabilities(&self) -> Capabilities {
        Capabilities {
            only_prints: true,
            ..Capabilities::default()
        }
    }

    fn sink(&self, request: SinkRequest, _: &Settings) -> Result<Arc<dyn Sink>> {
        let mut options = OptionReader::new(&request.options);
        let sink = ConsoleSink {
            rows: options.number("numRows")?.unwrap_or(ROWS),
            width: match options.flag("truncate")? {
                Some(false) => usize::MAX,
                _ => CELL_WIDTH,
            },
            is_stream: request.stream.is_some(),
        };
        options.finish("writing to the console")?;
        Ok(Arc::new(sink))
    }
}

impl Sink for ConsoleSink {
    fn describe(&self) -> String {
        "console".into()
    }

    fn dataset(&self) -> DatasetName {
        let (namespace, name) = ("console".into(), "stdout".into());
        DatasetName { namespace, name }
    }

    fn mode(&self) -> SaveMode {
        SaveMode::Append
    }

    fn stage(&self, schema: &Schema, settings: &Arc<Settings>) -> Result<Option<Box<dyn Staged>>> {
        Ok(Some(Box::new(Preview {
            sink: *self,
            schema: schema.clone(),
            settings: settings.clone(),
            rows: Mutex::default(),
        })))
    }
}

impl Staged for Preview {
    fn chunk_rows(&self) -> usize {
        self.settings.batch_rows
    }

    fn encode(&self, batches: &[Batch]) -> Result<Box<dyn Chunk + '_>> {
        Ok(Box::new(Rows(self, batches.to_vec())))
    }

    fn prepare(&mut self) -> Result<WriteFacts> {
        Ok(WriteFacts {
            rows: self.rows.get_mut().1 as u64,
            ..WriteFacts::default()
        })
    }

    fn commit(self: Box<Self>, epoch: u64) -> Result<()> {
        let (shown, all) = self.rows.into_inner();
        let mut text = match self.sink.is_stream {
            true => format!("{rule}\nBatch: {epoch}\n{rule}\n", rule = "-".repeat(43)),
            false => String::new(),
        };
        text += &show::render_within(&self.schema, &shown, &self.settings, self.sink.width);
        if all > shown.len() {
            text += &format!("only showing the first {} of {all} rows\n", shown.len());
        }
        let printed = std::io::stdout().write_all(text.as_bytes());
        printed.map_err(|error| Error::plain(format!("cannot print the rows: {error}")))
    }
}

struct Rows<'a>(&'a Preview, Vec<Batch>);

impl Chunk for Rows<'_> {
    fn append(self: Box<Self>) -> Result<()> {
        let Self(preview, batches) = *self;
        let (shown, all) = &mut *preview.rows.lock();
        for batch in batches {
            let rows = (0..batch.rows).take(preview.sink.rows - shown.len());
            shown.extend(rows.map(|row| batch.row(row, &preview.schema)));
            *all += batch.rows;
        }
        Ok(())
    }
}
