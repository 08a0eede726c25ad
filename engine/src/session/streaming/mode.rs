//! The output modes of a stream, which are Spark's.

use tributary_plan::{Error, Result, SaveMode};

/// Which rows each batch writes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OutputMode {
    /// The rows that will never change. For an aggregate, these are the groups that the watermark
    /// has closed.
    #[default]
    Append,
    /// The rows that are new or have changed.
    Update,
    /// All the rows of an aggregate, which replace those of the last batch.
    Complete,
}

/// Gives the save mode with which each batch is written.
impl From<OutputMode> for SaveMode {
    fn from(mode: OutputMode) -> Self {
        match mode {
            OutputMode::Append | OutputMode::Update => Self::Append,
            OutputMode::Complete => Self::Overwrite,
        }
    }
}

impl std::str::FromStr for OutputMode {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name.to_lowercase().as_str() {
            "append" => Ok(Self::Append),
            "update" => Ok(Self::Update),
            "complete" => Ok(Self::Complete),
            _ => Err(Error::plain(format!("a stream has no mode `{name}`"))
                .with_help("its modes are append, update and complete")),
        }
    }
}
