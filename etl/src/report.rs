//! What a run shows its caller: rows along the way, and what became of each output.

use std::io::Write;

use tributary::lineage::facets::StreamProgress;
use tributary::{DataFrame, DatasetLogger, Error, OutputReport, Result};

/// What became of one of a job's outputs.
#[derive(Clone, Debug)]
pub struct Written {
    pub id: String,
    pub report: OutputReport,
    /// For a stream, where it ended.
    pub stream: Option<StreamProgress>,
}

/// Shows chosen rows after every input and step, before anything is written.
pub struct Tracking<'a> {
    pub logger: &'a DatasetLogger,
    pub print: &'a (dyn Fn(&str) -> Result<()> + Sync),
}

impl Tracking<'_> {
    pub(crate) fn show(&self, views: &[(String, DataFrame)]) -> Result<()> {
        views.iter().try_for_each(|(id, frame)| {
            (self.print)(&self.logger.describe(&format!("After {id}"), frame, id)?)
        })
    }
}

/// Prints the first rows of a frame. A closed pipe, as after `head`, does not fail the job.
pub(crate) fn print(frame: &DataFrame, rows: usize, width: usize) -> Result<()> {
    match std::io::stdout().write_all(frame.preview(rows, width)?.as_bytes()) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => {
            Err(Error::plain(format!("cannot print the rows: {error}")))
        }
        _ => Ok(()),
    }
}
