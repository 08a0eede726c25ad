//! The id by which an output knows a stream, and whether an earlier stream was this same one.
//!
//! Each checkpoint has a new id, and an output records the ids of the streams that wrote to it. So
//! that a stream can recognise itself after its checkpoint was lost, an id also holds hashes of the
//! stream's name, its query and its inputs: `UUID_NAME_QUERY_INPUT_INPUT...`. The ids that release
//! 0.1.0 made are bare UUIDs, as are those of Spark's streams in a Delta table.

use std::collections::BTreeSet;

use tributary_plan::{DatasetName, Error, Plan, Result, Sink};
use uuid::Uuid;

use super::fingerprint::{hash, query_hash};

const SEPARATOR: char = '_';
/// An id becomes part of a file's name, which limits its length.
const MAX_INPUTS: usize = 12;

/// What tells one stream from another, each part as a short hash.
pub(super) struct Identity {
    /// The hash of the stream's name, or an empty string if it has none.
    name: String,
    query: String,
    inputs: BTreeSet<String>,
}

fn short(hash: u64) -> String {
    format!("{:08x}", hash >> 32)
}

/// The part of a stream's id that is unique to its checkpoint.
pub(super) fn checkpoint_id(id: &str) -> &str {
    id.split_once(SEPARATOR).map_or(id, |(uuid, _)| uuid)
}

impl Identity {
    pub fn new(name: Option<&str>, query: &Plan, inputs: &[DatasetName]) -> Self {
        Self {
            name: name.map(|it| short(hash(it, []))).unwrap_or_default(),
            query: short(query_hash(query)),
            inputs: inputs.iter().map(|it| short(hash(&it.url(), []))).collect(),
        }
    }

    /// The id for a new checkpoint.
    pub fn new_id(&self) -> String {
        let mut id = Uuid::new_v4().to_string();
        let inputs = self.inputs.iter().take(MAX_INPUTS);
        for part in [&self.name, &self.query].into_iter().chain(inputs) {
            id.push(SEPARATOR);
            id.push_str(part);
        }
        id
    }

    /// Refuses a new checkpoint if the output already has this stream's rows. One that `follows_spark`
    /// expects to find those that Spark wrote.
    pub fn check_is_new_to(&self, sink: &dyn Sink, follows_spark: bool) -> Result<()> {
        // An input such as `rate` makes new rows on every run.
        if self.inputs.is_empty() {
            return Ok(());
        }
        let (earlier, output) = (sink.stream_ids()?, sink.describe());
        let problem = if earlier.iter().any(|id| self.is_named_by(id)) {
            format!("{output} already has rows of this stream, and its checkpoint is new")
        } else if follows_spark {
            return Ok(());
        } else if earlier.iter().any(|id| Uuid::parse_str(id).is_ok()) {
            format!("{output} has rows of a stream that may be this one, and its checkpoint is new")
        } else if sink.has_rows_of_unknown_origin()? {
            let problem = format!(
                "{output} has rows that this stream may have written, and its checkpoint is new: \
                 to go on could write rows twice, or skip those that have arrived since"
            );
            return Err(Error::plain(problem).with_help(
                "restore the old checkpoint; or, if the stream is new or you have chosen where it \
                 starts, set the output's option `allowNewCheckpoint` to true for its first run",
            ));
        } else {
            return Ok(());
        };
        Err(
            Error::plain(format!("{problem}: to go on would write those rows twice")).with_help(
                "restore the old checkpoint, or give a new output too; if the rows that are now to \
                 be read are not in the output, set its option `allowNewCheckpoint` to true",
            ),
        )
    }

    /// Whether `id` belongs to an earlier run of this stream. Two different streams may copy
    /// different rows of one input into one output, but they then differ in both their names and
    /// their queries.
    fn is_named_by(&self, id: &str) -> bool {
        let parts: Vec<_> = id.split(SEPARATOR).collect();
        let [_uuid, name, query, inputs @ ..] = &parts[..] else {
            return false;
        };
        let has_same_name = !name.is_empty() && *name == self.name;
        (has_same_name || *query == self.query) && inputs.iter().any(|it| self.inputs.contains(*it))
    }
}
