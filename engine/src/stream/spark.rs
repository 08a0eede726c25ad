//! Reads how far a stream of Spark's has got, so that ours can go on from there.
//!
//! Before each batch, Spark writes `offsets/N`: a version, a line of settings, and then a line of
//! JSON for each input. Once the output has the batch, it writes `commits/N`. None of Spark's files is
//! changed here.

use tributary_io::{Location, Offset};
use tributary_plan::{Error, Result};

/// What the folder of a checkpoint of Spark's holds.
pub(super) const NAMES: [&str; 5] = ["commits", "metadata", "offsets", "sources", "state"];
const VERSION_LINE: &str = "v1";
/// The line of an input that has had no rows yet.
const NO_OFFSET: &str = "-";

pub(super) struct SparkProgress {
    pub batches: u64,
    /// Where each input's last batch ended, in the order in which Spark's query reads them.
    pub offsets: Vec<Option<Offset>>,
}

fn refusal(place: &Location, why: &str) -> Error {
    Error::new(
        "UNSUPPORTED_FEATURE",
        format!("{place} is a checkpoint of Spark's {why}"),
    )
}

/// Spark has a numbered folder for each stateful operator, where we have files.
pub(super) fn check_has_no_state(place: &Location) -> Result<()> {
    match count(&place.join("state"))? {
        None => Ok(()),
        Some(_) => Err(refusal(
            place,
            "with state, of which only the offsets could be taken over",
        )
        .with_help("give a new `checkpointLocation` and a new output, to compute the state anew")),
    }
}

/// One more than the highest number that names something in the folder.
fn count(folder: &Location) -> Result<Option<u64>> {
    let names = folder.names()?;
    Ok(names
        .iter()
        .filter_map(|it| it.parse::<u64>().ok()?.checked_add(1))
        .max())
}

/// How many batches Spark has begun here, if any.
pub(super) fn batches_begun(place: &Location) -> Result<Option<u64>> {
    count(&place.join("offsets"))
}

/// The folder in which Spark's input at this position keeps its own records.
pub(super) fn source_log(place: &Location, input: usize) -> Location {
    place.join("sources").join(input.to_string())
}

impl SparkProgress {
    /// It gives `None` if Spark has run no batch here.
    pub fn read(place: &Location) -> Result<Option<Self>> {
        let Some(batches) = batches_begun(place)? else {
            return Ok(None);
        };
        check_has_no_state(place)?;
        let last = batches - 1;
        if count(&place.join("commits"))? != Some(batches) {
            let why = format!(
                "whose batch {last} was begun and not committed, so the output may have its rows or not"
            );
            return Err(refusal(place, &why).with_help(format!(
                "let Spark finish it, with the trigger availableNow; or, if the output lacks those rows, \
                 delete offsets/{last}"
            )));
        }
        let unreadable = || {
            refusal(
                place,
                &format!("whose offsets/{last} is not in the format {VERSION_LINE}"),
            )
        };
        let bytes = place.join("offsets").join(last.to_string()).read()?;
        let text = bytes
            .and_then(|it| String::from_utf8(it).ok())
            .ok_or_else(unreadable)?;
        let mut lines = text.lines();
        if lines.next() != Some(VERSION_LINE) {
            return Err(unreadable());
        }
        let offset = |line| match line {
            NO_OFFSET => Ok(None),
            json => serde_json::from_str(json)
                .map(Some)
                .map_err(|_| unreadable()),
        };
        let offsets = lines.skip(1).map(offset).collect::<Result<_>>()?;
        Ok(Some(Self { batches, offsets }))
    }
}
