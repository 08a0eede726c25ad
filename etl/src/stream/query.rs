//! One stream output of a job. Each reads its inputs for itself and has its own checkpoint, as a
//! query does in Spark.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use tributary::plan::{Node, Settings};
use tributary::stream::{MicroBatch, StreamSetup};
use tributary::{Action, DataFrame, DataFrameWriter, Error, Result, Session};

use crate::report::print;
use crate::steps::{Views, dataset_id};
use crate::{InputKind, Job, Output, Streaming, Tracking};

/// What is needed to plan and run each batch of one stream output.
pub(super) struct Query<'a> {
    job: &'a Job,
    pub output: &'a Output,
    position: usize,
    /// The settings from the start of the job. Templates take their time from these, so that it is
    /// the same in every batch.
    clock: Arc<Settings>,
    /// For each of the job's inputs, where a batch gets its rows.
    inputs: Vec<InputBinding>,
    /// Which of the job's `show` steps, tracked views and quality checks this query runs.
    pub assignments: Assignments,
    /// Whether the rows must be cast and reordered to match the columns of an existing table.
    is_cast_to_table: bool,
}

enum InputBinding {
    /// The input is the one at this position among the stream's inputs.
    Stream(usize),
    /// The input is opened again for each batch, so that the batch sees the table as it is then.
    Table,
    /// The input is the same in every batch: its rows are generated, or this query does not read
    /// it.
    Fixed(DataFrame),
}

#[derive(Clone, Default)]
pub(super) struct Assignments {
    pub shown: Vec<bool>,
    pub tracked: Vec<bool>,
    pub measured: Vec<bool>,
}

impl Views<'_> {
    /// The positions of the job's inputs that a frame reads.
    fn inputs_of(&self, frame: &DataFrame) -> BTreeSet<usize> {
        let sources = |frame: &DataFrame| {
            let mut sources = BTreeSet::new();
            frame.plan().walk_with_views(&mut |plan| {
                if let Node::Scan(scan) = plan.node() {
                    sources.insert(Arc::as_ptr(&scan.source).addr());
                }
            });
            sources
        };
        let read = sources(frame);
        let is_read = |at: &usize| !sources(&self.inputs[*at]).is_disjoint(&read);
        (0..self.inputs.len()).filter(is_read).collect()
    }

    fn streams_of(&self, frame: &DataFrame) -> BTreeSet<usize> {
        let mut inputs = self.inputs_of(frame);
        inputs.retain(|at| self.streams.contains_key(at));
        inputs
    }

    pub(crate) fn reads_stream(&self, frame: &DataFrame) -> bool {
        !self.streams.is_empty() && !self.streams_of(frame).is_empty()
    }

    /// Keeps only the `show` steps, tracked views and checks that read no stream. The job's batch
    /// run does those.
    pub(crate) fn without_streams(mut self) -> Self {
        let own = self.assignments(|frame, _| !self.reads_stream(frame));
        self.shown = chosen(self.shown, &own.shown).collect();
        self.defined = chosen(self.defined, &own.tracked).collect();
        self.measured = chosen(self.measured, &own.measured).collect();
        self
    }

    /// Whether there is nothing to print or to check.
    pub(crate) fn has_nothing_to_do(&self, is_tracked: bool) -> bool {
        self.shown.is_empty()
            && self.measured.is_empty()
            && (self.defined.is_empty() || !is_tracked)
    }

    /// Picks the `show` steps, tracked views and checks for which `is_own` holds. It is given each
    /// one's frame and, for the check of an output, that output's position.
    pub(super) fn assignments(
        &self,
        is_own: impl Fn(&DataFrame, Option<usize>) -> bool,
    ) -> Assignments {
        let measured = self.measured.iter();
        Assignments {
            shown: self.shown.iter().map(|it| is_own(&it.0, None)).collect(),
            tracked: self.defined.iter().map(|it| is_own(&it.1, None)).collect(),
            measured: measured.map(|(it, of)| is_own(it.row(), *of)).collect(),
        }
    }
}

/// Turns the location of a shutdown folder into a local path.
pub(super) fn local(path: &str) -> Result<PathBuf> {
    match path.split_once("://") {
        Some(("file", path)) => Ok(path.into()),
        Some((scheme, _)) => {
            let what = format!("a stream's shutdown folder on {scheme}://");
            Err(Error::unsupported(what).with_help(
                "give a local or mounted folder; inputs, outputs and checkpoints may be anywhere",
            ))
        }
        None => Ok(path.strip_prefix("file:").unwrap_or(path).into()),
    }
}

impl Output {
    /// The folder of this output's checkpoint. Only a stream to the console may have none, since
    /// its rows are not kept anyway.
    fn checkpoint(&self, streaming: &Streaming, session: &Session) -> Result<Option<PathBuf>> {
        let name = streaming.query_name.as_ref().unwrap_or(&self.id);
        let shared = session.get("spark.sql.streaming.checkpointLocation");
        match (&streaming.checkpoint, shared) {
            (Some(own), _) => Ok(Some(own.into())),
            (None, Some(shared)) => Ok(Some(
                PathBuf::from(shared).join(name.replace(['/', '.'], "_")),
            )),
            (None, None) if session.capabilities(&self.files.format.text).only_prints => Ok(None),
            (None, None) => Err(Error::plain(format!(
                "the stream `{}` needs the option `checkpointLocation`",
                self.id
            ))
            .with_help("it names a folder where the stream notes how far it has got")),
        }
    }
}

fn chosen<T>(all: Vec<T>, flags: &[bool]) -> impl Iterator<Item = T> {
    let pairs = all.into_iter().zip(flags);
    pairs.filter_map(|(item, is_chosen)| is_chosen.then_some(item))
}

impl<'a> Query<'a> {
    /// Plans the stream output at `position` in the job. Nothing is written, and no checkpoint is
    /// touched.
    pub fn plan(
        job: &'a Job,
        position: usize,
        streaming: &Streaming,
        session: &Session,
        action: Action,
    ) -> Result<(Self, StreamSetup, DataFrameWriter)> {
        let (output, session) = (&job.outputs[position], session.fork());
        let mut views = job.define_views(&session)?;
        let (frame, writer) = (session.table(&output.id)?, output.writer(&session)?);
        let streams = views.streams_of(&frame);
        let assignments = views.assignments(|frame, checked_output| {
            let read = views.streams_of(frame);
            !read.is_empty()
                && read.is_subset(&streams)
                && checked_output.is_none_or(|it| it == position)
        });
        let frames = views.defined.iter().map(|(_, frame)| frame).collect();
        let mut read = views.inputs_of(&frame);
        read.extend(chosen(frames, &assignments.tracked).flat_map(|it| views.inputs_of(it)));
        let name = streaming.query_name.as_ref().unwrap_or(&output.id);
        let mut setup = StreamSetup {
            name: Some(format!("{}/{name}", job.name)),
            allows_new_checkpoint: streaming.allows_new_checkpoint,
            action,
            inputs: Vec::new(),
            mode: streaming.mode,
            trigger: streaming.trigger,
            checkpoint: output.checkpoint(streaming, &session)?,
            required: output.required(&frame)?,
            origin: output.origin.clone(),
        };
        let mut inputs = Vec::new();
        for (at, (input, frame)) in job.inputs.iter().zip(views.inputs).enumerate() {
            let is_stored = matches!(input.kind, InputKind::Files(_) | InputKind::Table(_));
            inputs.push(match views.streams.remove(&at) {
                Some(stream) if streams.contains(&at) => {
                    setup.inputs.push(stream);
                    InputBinding::Stream(setup.inputs.len() - 1)
                }
                None if is_stored && read.contains(&at) => InputBinding::Table,
                _ => InputBinding::Fixed(frame),
            });
        }
        let query = Self {
            job,
            output,
            position,
            clock: session.settings(),
            inputs,
            assignments,
            is_cast_to_table: writer.frame().schema() != frame.schema(),
        };
        Ok((query, setup, writer))
    }

    pub fn run_batch(&self, batch: MicroBatch, tracking: Option<&Tracking>) -> Result<()> {
        let session = batch.session().clone();
        let views = self
            .job
            .define_views_over(&session, &self.clock, |at, input| match &self.inputs[at] {
                InputBinding::Stream(position) => input.typed(batch.input(*position)),
                InputBinding::Table => input.frame(&session),
                InputBinding::Fixed(frame) => Ok(session.adopt(frame)),
            })?;
        let frame = match self.is_cast_to_table {
            true => self.output.writer(&session)?.frame().clone(),
            false => session.table(&self.output.id)?,
        };
        let (log, has_input) = (batch.quality().clone(), !batch.only_closes_groups());
        let written = batch.dataset();
        let mut batch = batch.plan(&frame)?;
        if let Some(tracking) = tracking {
            let tracked = chosen(views.defined, &self.assignments.tracked);
            let tracked = tracked.map(|(id, frame)| Ok((id, batch.rows_of(&frame)?)));
            tracking.show(&tracked.collect::<Result<Vec<_>>>()?)?;
        }
        for (frame, rows, width) in chosen(views.shown, &self.assignments.shown) {
            print(&batch.rows_of(&frame)?, rows, width)?;
        }
        let measured = chosen(views.measured, &self.assignments.measured);
        let measured = measured.map(|(mut measured, output)| {
            measured.checks_size = has_input;
            if output == Some(self.position) {
                measured.dataset = Some(dataset_id(written.clone()));
            }
            Arc::new(measured)
        });
        let measured: Vec<_> = measured.collect();
        let checks = measured.iter().map(|it| it.output(&log)).collect();
        batch.commit(checks).map_err(|error| {
            let failing_sample = measured
                .iter()
                .find_map(|it| it.failing_sample_in(|rows| batch.rows_of(rows)));
            failing_sample.into_iter().fold(error, Error::with_detail)
        })
    }
}
