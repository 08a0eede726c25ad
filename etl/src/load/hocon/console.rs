//! The format `console`. A batch job's writer of it is a `show` step, and not an output.

use tributary::{Error, Result};

use super::Entry;
use crate::StepKind;

pub(super) const FORMAT: &str = "console";

impl Entry {
    /// Takes the writer's keys. For any other format it gives `None`, and takes nothing.
    pub(super) fn console_step(&mut self, format: &str) -> Result<Option<StepKind>> {
        if format != FORMAT {
            return Ok(None);
        }
        self.take("mode");
        let rows = self.text("numRows")?.map(|it| it.text.parse()).transpose();
        let rows = rows.map_err(|_| Error::plain("`numRows` must be a whole number"))?;
        let truncate = self.text("truncate")?;
        let truncate = truncate.map_or(Ok(true), |it| it.text.to_lowercase().parse());
        let truncate = truncate.map_err(|_| Error::plain("`truncate` must be true or false"))?;
        Ok(Some(StepKind::show(rows, truncate)))
    }
}
