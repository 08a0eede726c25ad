//! Printing a query's rows.

use std::io::{ErrorKind, IsTerminal, Write};

use arrow_ipc::writer::StreamWriter;
use tributary::lineage::printable;
use tributary::plan::{Flow, to_record_batch};
use tributary::{DataFrame, Error, Result, TextEncoder};

use crate::arguments::Format;
use crate::progress;

const TABLE_ROWS: usize = 1_000;

pub fn print_rows(frame: &DataFrame, format: Format) -> Result<()> {
    let (schema, settings) = (frame.schema(), frame.session().settings());
    match format {
        Format::Table => {
            let table = progress::with_spinner(frame.session(), || frame.show_string(TABLE_ROWS));
            print_text(&table?)
        }
        Format::Csv => print_encoded(frame, TextEncoder::csv(&schema, &settings)?),
        Format::Json => print_encoded(frame, TextEncoder::json(&schema, &settings)?),
        Format::Arrow => print_arrow(frame),
    }
}

/// Prints text that is for people to read, or JSON.
pub fn print_text(text: &str) -> Result<()> {
    print_document(&printable(text))
}

/// Prints the contents of a file, such as a page or a job, whose own format escapes what it holds.
pub fn print_document(text: &str) -> Result<()> {
    print(&mut text.into()).map(drop)
}

/// The header waits for the first rows, so that a query that fails at once prints nothing.
fn print_encoded(frame: &DataFrame, encoder: TextEncoder) -> Result<()> {
    let mut pending = encoder.header();
    let is_terminal = std::io::stdout().is_terminal();
    // A file or a pipe gets the values exactly.
    let print_pending = |pending: &mut Vec<u8>| {
        if is_terminal {
            *pending = printable(&String::from_utf8_lossy(pending)).into();
        }
        print(pending)
    };
    frame.stream(|batch| {
        encoder.encode(&batch, &mut pending)?;
        print_pending(&mut pending)
    })?;
    print_pending(&mut pending).map(drop)
}

fn print_arrow(frame: &DataFrame) -> Result<()> {
    let schema = frame.arrow_schema();
    let mut writer = StreamWriter::try_new(Vec::new(), &schema)?;
    frame.stream(|batch| {
        writer.write(&to_record_batch(&batch, &schema)?)?;
        print(writer.get_mut())
    })?;
    print(&mut writer.into_inner()?).map(drop)
}

/// Prints `bytes` and clears them. A closed pipe, as after `head`, stops the query without an
/// error.
pub fn print(bytes: &mut Vec<u8>) -> Result<Flow> {
    let mut stdout = std::io::stdout().lock();
    let printed = stdout.write_all(bytes).and_then(|()| stdout.flush());
    bytes.clear();
    match printed {
        Ok(()) => Ok(Flow::Continue),
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(Flow::Stop),
        Err(error) => Err(Error::plain(format!("cannot print the result: {error}"))),
    }
}
