//! A job's inputs and steps as views of a session, and its outputs as writes. No row is read.

use tributary::functions::{call, col, lit};
use tributary::plan::Node;
use tributary::{DataFrame, Error, Result, Session, ddl, lineage::DatasetId, plan::DatasetName};
use tributary_io::AvroSchema;

use crate::quality::Measured;
use crate::sql::one_query;
use crate::{Conversion, Files, Input, InputKind, Job, Output, Step, StepKind, made, template};

#[derive(Default)]
pub(crate) struct Views<'a> {
    /// Each input and step as it was when it had just been defined.
    pub defined: Vec<(String, DataFrame)>,
    /// What is to be printed, with the most rows and the widest cell.
    pub shown: Vec<(DataFrame, usize, usize)>,
    /// Each with the position of its output, if it is an output's.
    pub measured: Vec<(Measured<'a>, Option<usize>)>,
}

impl Job {
    pub(crate) fn define_views(&self, session: &Session) -> Result<Views<'_>> {
        let mut views = Views::default();
        for input in &self.inputs {
            let frame = input
                .frame(session)
                .map_err(|error| error.at(&input.origin))?;
            frame.create_or_replace_temp_view(&input.id)?;
            views
                .defined
                .push((input.id.clone(), session.table(&input.id)?));
        }
        for step in &self.steps {
            step.define(session, &mut views)
                .map_err(|error| error.at(&step.origin))?;
        }
        for (position, output) in self.outputs.iter().enumerate() {
            if let Some(quality) = &output.quality {
                session
                    .table(&output.id)
                    .map_err(|error| error.at(&output.origin))?;
                views
                    .measured
                    .push((quality.plan(session, &output.id)?, Some(position)));
            }
        }
        Ok(views)
    }
}

impl Files {
    fn without_variables(&self, mut error: Error) -> Error {
        error.hide_variables(&self.format);
        error
    }
}

impl Input {
    fn frame(&self, session: &Session) -> Result<DataFrame> {
        let schema = self.schema.clone().unwrap_or_default();
        match &self.kind {
            InputKind::Table(name) => session.stored_table(name),
            InputKind::Mock(mock) => mock.frame(session, &schema),
            InputKind::Inline(json) => made::inline(session, json, &schema),
            InputKind::Files(files) => {
                let mut reader = session.read().format(&files.format.text);
                if self.schema.is_some() {
                    reader = reader.schema(schema);
                }
                let frame = reader.options(files.options.clone()).load_all([]);
                frame.map_err(|error| files.without_variables(error))
            }
        }
    }
}

impl Step {
    fn define<'a>(&'a self, session: &Session, views: &mut Views<'a>) -> Result<()> {
        let new = match &self.kind {
            StepKind::Sql(query) => Some(one_query(
                session,
                &template::render(query, &session.settings())?,
            )?),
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

/// The dataset whose very rows these are.
fn dataset_read_whole(plan: &tributary::plan::Plan) -> Option<DatasetId> {
    match plan.node() {
        Node::Scan(scan) => scan.source.dataset().map(dataset_id),
        Node::Reference(reference) => dataset_read_whole(&reference.view.plan),
        _ => None,
    }
}

impl Conversion {
    fn frame(&self, session: &Session) -> Result<DataFrame> {
        let mut frame = session.table(&self.view)?;
        for (column, alias) in &self.columns {
            let schema = match (&self.schema, self.function) {
                (Some(schema), "from_json") => ddl(&schema.data_type()),
                (Some(schema), _) => schema.to_avro()?,
                (None, "to_avro") => {
                    AvroSchema::describe(&frame.select([column])?.schema()[0].data_type)?
                }
                (None, _) => return Err(Error::plain("the step needs the option `schema`")),
            };
            frame = frame.with_column(alias, call(self.function, [col(column), lit(&*schema)]))?;
        }
        match self.select.is_empty() {
            true => Ok(frame),
            false => frame.select(&self.select),
        }
    }
}

impl Output {
    pub(crate) fn open(&self, session: &Session) -> Result<tributary::Output<'static>> {
        let frame = session.table(&self.id)?;
        if !self.distribute_by.is_empty() {
            frame.select(&self.distribute_by)?;
        }
        let mut writer = frame
            .write()
            .format(&self.files.format.text)
            .mode(self.mode);
        writer = writer
            .partition_by(&self.partition_by)
            .options(self.files.options.clone());
        if let Some(files) = self.coalesce {
            writer = writer.coalesce(files);
        }
        if let Some(table) = &self.table {
            writer = writer.into_table(table)?;
        }
        let output = writer
            .output()
            .map_err(|error| self.files.without_variables(error))?;
        let output = output.at(&self.origin);
        match &self.schema {
            Some(schema) => schema
                .validate(&frame.schema())
                .map(|()| output.requiring(&schema.required)),
            None => Ok(output),
        }
    }
}
