//! Defines a job's inputs and steps as views of a session, and opens its outputs. No row is read.
//!
//! `generated` has the inputs that read no files, with `fakers` for their values, and `conversion`
//! has the steps that encode or decode a column.

mod conversion;
mod fakers;
mod generated;

use std::collections::BTreeMap;

use tributary::plan::{Node, Settings, Span};
use tributary::stream::StreamInput;
use tributary::{
    DataFrame, DataFrameReader, DataFrameWriter, Error, Result, Session, lineage::DatasetId,
    plan::DatasetName,
};

use crate::load::template;
use crate::quality::MetricsQuery;
use crate::sql::one_query;
use crate::{Files, Input, InputKind, Job, Mock, Output, Step, StepKind};

#[derive(Default)]
pub(crate) struct Views<'a> {
    /// The rows of each input, in the job's order.
    pub inputs: Vec<DataFrame>,
    /// The stream inputs, by position. Their views have no rows.
    pub streams: BTreeMap<usize, StreamInput>,
    /// Each input and step as it was when it had just been defined.
    pub defined: Vec<(String, DataFrame)>,
    /// The `show` steps: each one's rows, how many to print, and the width of a cell.
    pub shown: Vec<(DataFrame, usize, usize)>,
    /// The quality checks. One that belongs to an output comes with that output's position.
    pub measured: Vec<(MetricsQuery<'a>, Option<usize>)>,
}

impl Job {
    /// Applies the job's settings, apart from those that the session has set already.
    pub(crate) fn configure(&self, session: &Session) -> Result<()> {
        self.settings.iter().try_for_each(|setting| {
            let set = session.set_if_unset(&setting.key, &setting.value);
            set.map_err(|error| error.at(&setting.origin))
        })
    }

    pub(crate) fn define_views(&self, session: &Session) -> Result<Views<'_>> {
        let mut streams = BTreeMap::new();
        let views = self.define_views_over(session, &session.settings(), |position, input| {
            if !input.is_stream {
                return input.frame(session);
            }
            let stream = streams.entry(position).or_insert(input.stream(session)?);
            input.typed(stream.frame())
        })?;
        Ok(Views { streams, ..views })
    }

    /// Defines the views with each input's rows taken from `rows_of`. Templates read the time from
    /// `clock`.
    pub(crate) fn define_views_over(
        &self,
        session: &Session,
        clock: &Settings,
        mut rows_of: impl FnMut(usize, &Input) -> Result<DataFrame>,
    ) -> Result<Views<'_>> {
        let mut views = Views::default();
        for (position, input) in self.inputs.iter().enumerate() {
            let frame = rows_of(position, input).map_err(|error| error.at(&input.origin))?;
            frame.create_or_replace_temp_view(&input.id)?;
            views.inputs.push(frame);
            views
                .defined
                .push((input.id.clone(), session.table(&input.id)?));
        }
        for (position, step) in self.steps.iter().enumerate() {
            let defined = step.define(session, clock, &mut views);
            let later = &self.steps[position + 1..];
            defined.map_err(|error| with_help_on_order(error, later).at(&step.origin))?;
        }
        for (position, output) in self.outputs.iter().enumerate() {
            if let Some(quality) = &output.quality {
                output.frame(session)?;
                views
                    .measured
                    .push((quality.plan(session, &output.id)?, Some(position)));
            }
        }
        Ok(views)
    }
}

/// Adds a hint to an error about a missing view, if one of the `later` steps defines that view.
fn with_help_on_order(error: Error, later: &[Step]) -> Error {
    let name = error.origin().span().map(Span::as_written);
    let is_named = |step: &Step| {
        name.as_ref()
            .is_some_and(|it| it.eq_ignore_ascii_case(&step.id))
    };
    match error.class() == Some("TABLE_OR_VIEW_NOT_FOUND") && later.iter().any(is_named) {
        true => error.with_help("a later step defines it, and a step sees only those before it"),
        false => error,
    }
}

impl Files {
    fn without_variables(&self, mut error: Error) -> Error {
        error.hide_variables(&self.format);
        error
    }
}

impl Input {
    pub(crate) fn frame(&self, session: &Session) -> Result<DataFrame> {
        let schema = self.schema.clone().unwrap_or_default();
        match &self.kind {
            InputKind::Table(name) => session.stored_table(name),
            InputKind::Mock(mock) => mock.frame(session, &schema),
            InputKind::Inline(json) => generated::inline(session, json, &schema),
            InputKind::Files(files) => {
                let frame = self.reader(session, files).load_all([]);
                frame.map_err(|error| files.without_variables(error))
            }
        }
    }

    fn reader(&self, session: &Session, files: &Files) -> DataFrameReader {
        let reader = session.read().format(&files.format.text);
        let reader = self
            .schema
            .iter()
            .cloned()
            .fold(reader, DataFrameReader::schema);
        reader.options(files.options.clone())
    }

    fn stream(&self, session: &Session) -> Result<StreamInput> {
        let stream = match &self.kind {
            InputKind::Table(name) => session.stream_table(name),
            InputKind::Mock(_) if session.backend().is_some() => {
                Err(unsupported_in_remote_stream("a `mock` stream"))
            }
            InputKind::Mock(mock) => mock.stream(session, &self.schema.clone().unwrap_or_default()),
            InputKind::Inline(_) => Err(Error::unsupported("reading inline rows as a stream")),
            InputKind::Files(files) => {
                let stream = self.reader(session, files).stream();
                stream.map_err(|error| files.without_variables(error))
            }
        }?;
        match &self.watermark {
            Some(watermark) => stream.with_watermark(&watermark.event_time, &watermark.delay),
            None => Ok(stream),
        }
    }

    /// Casts the rows of a `mock` stream to the declared types. Other inputs have those types
    /// already.
    pub(crate) fn typed(&self, rows: DataFrame) -> Result<DataFrame> {
        match (&self.kind, &self.schema) {
            (InputKind::Mock(_), Some(schema)) => Mock::typed(&rows, schema),
            _ => Ok(rows),
        }
    }
}

impl Step {
    fn define<'a>(
        &'a self,
        session: &Session,
        clock: &Settings,
        views: &mut Views<'a>,
    ) -> Result<()> {
        let new = match &self.kind {
            StepKind::Sql(query) => Some(one_query(session, &template::render(query, clock)?)?),
            StepKind::Convert(conversion) => Some(conversion.frame(session)?),
            StepKind::Cache | StepKind::Show { .. } => None,
        };
        if let Some(frame) = new {
            frame.create_or_replace_temp_view(&self.id)?;
        }
        let frame = session.table(&self.id)?;
        if let StepKind::Show { rows, width } = self.kind {
            views.shown.push((frame.clone(), rows, width));
        }
        if let Some(quality) = &self.quality {
            let mut measured = quality.plan(session, &self.id)?;
            measured.dataset = dataset_read_whole(&frame.plan());
            views.measured.push((measured, None));
        }
        views.defined.push((self.id.clone(), frame));
        Ok(())
    }
}

pub(crate) fn dataset_id(DatasetName { namespace, name }: DatasetName) -> DatasetId {
    DatasetId { namespace, name }
}

/// Gives the dataset that a plan reads, if the plan does nothing else to its rows.
fn dataset_read_whole(plan: &tributary::plan::Plan) -> Option<DatasetId> {
    match plan.node() {
        Node::Scan(scan) => scan.source.dataset().map(dataset_id),
        Node::Reference(reference) => dataset_read_whole(&reference.view.plan),
        _ => None,
    }
}

impl Output {
    /// The rows that this output writes.
    pub(crate) fn frame(&self, session: &Session) -> Result<DataFrame> {
        let frame = session.table(&self.id);
        frame.map_err(|error| error.at(&self.origin))
    }

    pub(crate) fn open(&self, session: &Session) -> Result<tributary::Output<'static>> {
        let writer = self.writer(session)?;
        let required = self.required(&session.table(&self.id)?)?;
        let output = writer
            .output()
            .map_err(|error| self.files.without_variables(error))?;
        let output = output.at(&self.origin);
        Ok(match required.is_empty() {
            true => output,
            false => output.requiring(&required),
        })
    }

    pub(crate) fn writer(&self, session: &Session) -> Result<DataFrameWriter> {
        let frame = session.table(&self.id)?;
        if !self.distribute_by.is_empty() {
            frame.select(&self.distribute_by)?;
        }
        let mode = self.stream.as_ref().map_or(self.mode, |it| it.mode.into());
        let mut writer = frame.write().format(&self.files.format.text).mode(mode);
        writer = writer
            .partition_by(&self.partition_by)
            .options(self.files.options.clone());
        if let Some(files) = self.coalesce {
            writer = writer.coalesce(files);
        }
        match &self.table {
            Some(table) => writer.into_table(table),
            None => Ok(writer),
        }
    }

    /// Checks a frame against the output's schema, and gives the columns that may hold no null.
    pub(crate) fn required(&self, frame: &DataFrame) -> Result<Vec<String>> {
        let Some(schema) = &self.schema else {
            return Ok(Vec::new());
        };
        schema.validate(&frame.schema())?;
        Ok(schema.required_paths())
    }
}

/// The error for a feature that needs to see each batch's rows, in a stream that runs on Spark. Its
/// batches never pass through this process.
pub(crate) fn unsupported_in_remote_stream(what: &str) -> Error {
    Error::unsupported(format!("{what} that runs on Spark"))
}
