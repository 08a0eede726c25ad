//! Opens a stream. Before the first batch, we check that the query can run as a stream and fits its
//! checkpoint, and find out whether the last run's final batch reached the output.

use tributary_lineage::facets::{StreamProgress, StreamedInput};
use tributary_plan::{Error, Result, Sink};

use super::checkpoint::{Checkpoint, InputPosition, Position, Record};
use super::identity::{Identity, checkpoint_id};
use super::input::StreamInput;
use super::setup::StreamSetup;
use super::spark::{self, SparkProgress};
use super::state::State;
use super::state_store::StateStore;
use super::{Arrivals, Stream};
use crate::frame::DataFrameWriter;
use crate::session::streaming::OutputMode;
use crate::session::streaming::StopSignal;

impl Stream {
    /// Opens a stream. `writer` holds the query, built on the [`super::StreamInput::frame`] of each
    /// input, and says where its rows go.
    pub fn open(setup: StreamSetup, writer: DataFrameWriter) -> Result<Self> {
        Self::open_with(setup, writer, false)
    }

    /// If the output `needs_same_batch`, a batch that was begun and not committed is run again with the
    /// same rows, whatever has arrived since.
    pub(super) fn open_with(
        mut setup: StreamSetup,
        writer: DataFrameWriter,
        needs_same_batch: bool,
    ) -> Result<Self> {
        let session = writer.frame().session().clone();
        StreamSetup::check_side_by_side([&setup])?;
        let incremental = setup.plan_empty_batch(&writer)?;
        let stores = incremental.stores;
        let checkpoint = Checkpoint::open(setup.checkpoint.as_deref(), &session.settings())?;
        let (query, read) = (writer.frame().plan(), setup.input_datasets());
        let identity = || Identity::new(setup.name.as_deref(), &query, &read);
        let identity = session.install(|| Ok(identity()))?;
        let stored = checkpoint.read()?;
        let is_new_checkpoint = stored.is_none();
        let mut record = stored.unwrap_or_else(|| Record {
            id: identity.new_id(),
            ..Record::default()
        });
        let from_spark = progress_of_spark(&record, &checkpoint)?;
        if writer.request.companion.is_some() && record.pending.is_none() {
            // The stream will create a table. If the table's folder exists already, it holds
            // someone else's files, and this check refuses it.
            session.check_outputs(&[writer.clone().output()?], &[])?;
        }
        let output = setup.output(writer, &record.id)?;
        let sink = output.sink().cloned();
        let sink = sink.ok_or_else(|| Error::internal("a writer has no sink"))?;
        let mut protected = setup.action.protected.clone();
        protected.extend(checkpoint.place().as_local().map(Into::into));
        let plan = output.plan.clone();
        session.install(|| {
            let outputs = [output];
            crate::run::check(&session, &outputs, &protected, |sink| {
                sink.recover(&session.settings())
            })
        })?;
        // In the mode `complete`, the first batch replaces all that the output has.
        if is_new_checkpoint && setup.mode != OutputMode::Complete && !setup.allows_new_checkpoint {
            identity.check_is_new_to(&*sink, from_spark.is_some())?;
        }
        if from_spark.is_some() && !stores.is_empty() {
            let why = "it is one of Spark's without state, and the query has state".into();
            return Err(incompatible_state(&checkpoint, why));
        }
        resolve_pending(&mut record, &*sink, &checkpoint)?;
        record.pending.take_if(|_| !needs_same_batch);
        check_state_schema(&mut record, &stores, &checkpoint)?;
        session.install(|| check_formulas(&mut record, &stores, &checkpoint))?;
        let own_watermarks = incremental
            .watermarks
            .iter()
            .filter(|it| it.input.is_none());
        let delays = Vec::from_iter(own_watermarks.map(|it| it.watermark.delay));
        if record.done.latest.len() != delays.len() {
            record.done.latest = vec![None; delays.len()];
        }
        resume_inputs(&mut setup.inputs, &mut record, &checkpoint, from_spark)?;
        let unfinished = (record.pending.as_ref())
            .map(|pending| session.install(|| repeat(&mut setup.inputs, &record.done, pending)))
            .transpose()?;
        checkpoint.remove_orphaned_segments(&record.done)?;
        let (folder, memory) = (
            checkpoint.state_folder()?,
            session.settings().memory.clone(),
        );
        let states = stores.iter().zip(&record.done.states);
        let states =
            states.map(|(store, files)| State::load(&store.layout, &folder, files, &memory));
        let states = session.install(|| states.collect())?;
        let progress = setup.inputs.iter().map(|input| StreamedInput {
            name: input.name.to_string(),
            ..StreamedInput::default()
        });
        let mut stream = Self {
            states,
            layouts: stores.iter().map(|it| it.layout.clone()).collect(),
            operators: stores.iter().map(|it| (it.operator, 0)).collect(),
            has_timed_state: stores.iter().any(|it| it.has_watermark),
            delays,
            unfinished,
            progress: StreamProgress {
                id: checkpoint_id(&record.id).to_owned(),
                inputs: progress.collect(),
                ..StreamProgress::default()
            },
            stop: StopSignal::default(),
            session,
            setup,
            plan,
            sink,
            checkpoint,
            record,
        };
        stream.update_progress();
        stream.session.streams().add(&stream.stop);
        Ok(stream)
    }
}

fn incompatible_state(checkpoint: &Checkpoint, why: String) -> Error {
    let folder = checkpoint.place();
    Error::new(
        "STATE_STORE_INCOMPATIBLE",
        format!("the query does not fit the checkpoint {folder}"),
    )
    .with_detail(why)
    .with_help(
        "undo the change, or give a new `checkpointLocation` and a new output to start again",
    )
}

fn check_state_schema(
    record: &mut Record,
    stores: &[StateStore],
    checkpoint: &Checkpoint,
) -> Result<()> {
    let needed: Vec<_> = stores
        .iter()
        .map(|it| it.meaning.signature.clone())
        .collect();
    if record.done.batches == 0 {
        record.signatures.clone_from(&needed);
        record.done.states = vec![Vec::new(); needed.len()];
    }
    if needed == record.signatures {
        return Ok(());
    }
    let [held, needed] = [&record.signatures, &needed].map(|signatures| match &signatures[..] {
        [] => "no state".to_owned(),
        _ => signatures.concat().join("; "),
    });
    let why = format!("it holds: {held}\nthe query needs: {needed}");
    Err(incompatible_state(checkpoint, why))
}

/// Refuses a formula that is not the one that the state was computed with. A checkpoint that has no
/// formulas yet takes the present ones.
fn check_formulas(
    record: &mut Record,
    stores: &[StateStore],
    checkpoint: &Checkpoint,
) -> Result<()> {
    let present: Vec<_> = stores.iter().map(StateStore::fingerprints).collect();
    let stored = record.formulas.iter().filter(|_| record.done.batches > 0);
    for ((stored, present), store) in stored.zip(&present).zip(stores) {
        if let Some(at) = present.first_change_since(stored) {
            // The signature's first entry is the kind of state, and its columns follow.
            let column = &store.meaning.signature[at + 1];
            let why = format!("it holds {column}, computed by another formula than the query's");
            return Err(incompatible_state(checkpoint, why));
        }
    }
    record.formulas = present;
    Ok(())
}

/// Resolves the batch that was being committed when the last run ended. It counts as done if the
/// output has it, and otherwise stays pending.
fn resolve_pending(record: &mut Record, sink: &dyn Sink, checkpoint: &Checkpoint) -> Result<()> {
    let committed = sink.committed_epoch()?.map_or(0, |epoch| epoch + 1);
    if let Some(pending) = record.pending.take_if(|it| it.batches == committed) {
        record.done = pending;
    }
    if committed > record.done.batches {
        let (output, folder) = (sink.describe(), checkpoint.place());
        return Err(Error::plain(format!(
            "{output} has {committed} of this stream's batches, and the checkpoint {folder} knows \
             of {}: to go on would write rows twice",
            record.done.batches
        ))
        .with_help("restore the checkpoint that was last in use"));
    }
    Ok(())
}

/// How far Spark has got in this checkpoint, if the stream is to go on from there.
fn progress_of_spark(record: &Record, checkpoint: &Checkpoint) -> Result<Option<SparkProgress>> {
    let place = checkpoint.place();
    if record.done.batches == 0 && record.pending.is_none() {
        return SparkProgress::read(place);
    }
    match spark::batches_begun(place)? {
        Some(batches) if record.spark_batches != Some(batches) => {
            let problem = format!("Spark has run in the checkpoint {place} since we took it over");
            Err(
                Error::plain(format!("{problem}: to go on would write rows twice"))
                    .with_help("give a new `checkpointLocation` and a new output to start again"),
            )
        }
        _ => Ok(None),
    }
}

/// Opens the rows of the batch that would have led from `done` to `pending`.
fn repeat(inputs: &mut [StreamInput], done: &Position, pending: &Position) -> Result<Arrivals> {
    let arrivals = inputs.iter_mut().zip(&done.inputs).map(|(input, from)| {
        let end = pending
            .inputs
            .iter()
            .find(|it| it.folder == from.folder)
            .unwrap_or(from);
        let rows = (end.offset != from.offset)
            .then(|| input.source.repeat_batch(&from.offset, &end.offset));
        Ok((end.offset.clone(), rows.transpose()?))
    });
    arrivals.collect()
}

/// Gives each input its stored offset, or a starting one if it is new. Inputs are matched by their
/// datasets, so their order and their ids may have changed.
fn resume_inputs(
    inputs: &mut [StreamInput],
    record: &mut Record,
    checkpoint: &Checkpoint,
    from_spark: Option<SparkProgress>,
) -> Result<()> {
    let mut spark_offsets = Vec::new();
    if let Some(SparkProgress { offsets, .. }) = &from_spark {
        if offsets.len() != inputs.len() {
            let why = format!(
                "Spark's stream had {} inputs, and the query has {}",
                offsets.len(),
                inputs.len()
            );
            return Err(incompatible_state(checkpoint, why));
        }
        spark_offsets.clone_from(offsets);
        record.inputs.clear();
    }
    let folders = record.done.inputs.iter().map(|it| it.folder + 1);
    let mut new_folders = folders.max().unwrap_or(0)..;
    let mut known: Vec<_> = record.inputs.iter().zip(&record.done.inputs).collect();
    let mut take = |input: &StreamInput| {
        let at = known.iter().position(|(name, _)| input.name.is(name))?;
        Some(known.remove(at).1.clone())
    };
    let found: Vec<_> = inputs.iter().map(&mut take).collect();
    if let Some((name, _)) = known.first().filter(|_| record.done.batches > 0) {
        let why = format!("it has been reading {name}, and the query does not");
        return Err(incompatible_state(checkpoint, why));
    }
    checkpoint.write(record)?;
    record.inputs = inputs.iter().map(|input| input.name.clone()).collect();
    record.done.inputs.clear();
    for (at, (StreamInput { source, .. }, found)) in inputs.iter_mut().zip(found).enumerate() {
        let folder = found
            .as_ref()
            .map(|it| it.folder)
            .or_else(|| new_folders.next())
            .unwrap_or(0);
        let offset = found.as_ref().map(|it| &it.offset);
        source.resume(&checkpoint.input_folder(folder)?, offset)?;
        let mut start = || match spark_offsets.get(at) {
            Some(Some(offset)) => {
                let place = checkpoint.place();
                let start = source.start_after_spark(offset, &spark::source_log(place, at));
                start.map_err(|error| error.context(format!("in Spark's checkpoint {place}")))
            }
            _ => source.start(),
        };
        record.done.inputs.push(match found {
            Some(position) => position,
            None => InputPosition {
                folder,
                offset: start()?,
                latest: None,
            },
        });
    }
    // The batches are numbered on from Spark's, since a program may tell by that what it has written.
    if let Some(SparkProgress { batches, .. }) = from_spark {
        (record.done.batches, record.spark_batches) = (batches, Some(batches));
    }
    checkpoint.write(record)
}
