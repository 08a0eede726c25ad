//! The errors for records and values that do not fit the schema, and the modes that tolerate them.

use tributary_plan::{Error, Result};

use crate::options::OptionReader;

/// What becomes of a record that does not fit the schema.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mode {
    /// The record is an error. This is our default, while Spark's is `Permissive`, which loses
    /// values in silence.
    FailFast,
    Permissive,
    DropMalformed,
}

impl Mode {
    pub const HELP: &str = "to go on, set `mode` to PERMISSIVE or DROPMALFORMED";

    /// The mode, and the name of the column for the text of malformed records.
    pub fn read(options: &mut OptionReader) -> Result<(Self, String)> {
        let modes = [
            ("FAILFAST", Self::FailFast),
            ("PERMISSIVE", Self::Permissive),
            ("DROPMALFORMED", Self::DropMalformed),
        ];
        let mode = options.choice("mode", &modes)?.unwrap_or(Self::FailFast);
        let column = options.text("columnNameOfCorruptRecord");
        Ok((mode, column.unwrap_or("_corrupt_record").to_owned()))
    }

    /// The columns that must be converted to read the `wanted` ones. Where malformed rows are
    /// dropped or reported, that is all of them, since whether a row is malformed must not depend
    /// on which columns a query reads.
    pub fn columns_to_convert<'a>(
        self,
        wanted: &'a [usize],
        all: &'a [usize],
        corrupt_column: Option<usize>,
    ) -> &'a [usize] {
        match self {
            Self::DropMalformed => all,
            Self::Permissive if corrupt_column.is_some_and(|it| wanted.contains(&it)) => all,
            _ => wanted,
        }
    }
}

pub(crate) fn malformed(problem: impl Into<String>) -> Error {
    Error::new("MALFORMED_RECORD_IN_PARSING", problem).with_help(Mode::HELP)
}

/// The start of a value or record, for an error's detail.
pub(crate) fn quoted_sample(text: &[u8]) -> String {
    const LONGEST: usize = 120;
    let shown = String::from_utf8_lossy(&text[..text.len().min(LONGEST)]);
    let shown = shown.trim_end().replace(char::is_control, " ");
    format!("'{shown}{}'", if text.len() > LONGEST { "..." } else { "" })
}
