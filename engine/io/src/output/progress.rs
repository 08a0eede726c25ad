//! What a dataset remembers of a stream that writes to it. It is committed with each batch.

use serde::{Deserialize, Serialize};
use tributary_plan::{Error, Result};

use crate::files::{Location, escape, is_hidden};

pub(super) const PROGRESS: &str = ".tributary-stream-";
const VERSION: u32 = 1;

/// A stream's last committed batch. It also holds what the next batch would otherwise have to list
/// the dataset for.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Progress {
    version: u32,
    pub epoch: u64,
    /// The number of the next batch's first part file.
    pub next_number: u64,
    pub partition_by: Vec<String>,
}

fn file_name(stream: &str) -> String {
    format!("{PROGRESS}{}", escape(stream))
}

/// The streams that have written to a dataset. One whose files have all been removed has none.
pub(super) fn stream_ids(dataset: &Location) -> Result<Vec<String>> {
    let names = dataset.names()?;
    if names.iter().all(|name| is_hidden(name)) {
        return Ok(Vec::new());
    }
    let ids = names.iter().filter_map(|name| name.strip_prefix(PROGRESS));
    Ok(ids.map(String::from).collect())
}

impl Progress {
    pub fn new(epoch: u64, next_number: u64, partition_by: &[&str]) -> Self {
        Self {
            version: VERSION,
            epoch,
            next_number,
            partition_by: partition_by.iter().map(|&it| it.to_owned()).collect(),
        }
    }

    pub fn read(dataset: &Location, stream: &str) -> Result<Option<Self>> {
        let file = dataset.join(file_name(stream));
        let Some(text) = file.read()? else {
            return Ok(None);
        };
        match serde_json::from_slice::<Self>(&text) {
            Ok(progress) if progress.version == VERSION => Ok(Some(progress)),
            _ => Err(Error::plain(format!(
                "{file} is damaged, or was written by a later version"
            ))),
        }
    }

    /// The name and the text of the hidden file that stores this.
    pub fn to_file(&self, stream: &str) -> Result<(String, String)> {
        let text = serde_json::to_string(self).map_err(Error::internal)?;
        Ok((file_name(stream), text))
    }
}
