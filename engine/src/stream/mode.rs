//! The output modes of a stream, which are Spark's.

use tributary_plan::{Error, Result, SaveMode};

/// Which rows each batch writes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OutputMode {
    /// Those that will never change: an aggregate's groups once the watermark has closed them.
    #[default]
    Append,
    /// Those that are new or have changed.
    Update,
    /// All of an aggregate's, in place of the last batch's.
    Complete,
}

/// How each batch is written.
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
