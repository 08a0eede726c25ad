//! Running a job. All of it is resolved before anything is read or written.

use std::path::Path;
use std::sync::Arc;

use tributary::lineage::RunEvent;
use tributary::plan::SourceText;
use tributary::{
    Action, DataFrame, DatasetLogger, Error, ExplainMode, OutputReport, Result, Session,
};

use crate::{Input, Job, Output, Step, StepKind, Variables, yaml};

/// What became of one of a job's outputs.
#[derive(Clone, Debug)]
pub struct Written {
    pub id: String,
    pub report: OutputReport,
}

/// Shows chosen rows after every input and step, before anything is written.
pub struct Tracking<'a> {
    pub logger: &'a DatasetLogger,
    pub print: &'a (dyn Fn(&str) -> Result<()> + Sync),
}

impl Tracking<'_> {
    fn show(&self, views: &[(String, DataFrame)]) -> Result<()> {
        self.logger.check(views)?;
        views.iter().try_for_each(|(id, frame)| {
            (self.print)(&self.logger.describe(&format!("After {id}"), frame, id)?)
        })
    }
}

/// Loads a job and runs it. A file that does not load is a failed run in lineage too.
pub fn run_file(
    session: &Session,
    path: &Path,
    variables: &Variables,
    tracking: Option<Tracking>,
) -> Result<Vec<Written>> {
    match Job::load(path, variables) {
        Ok(job) => job.run(session, tracking),
        Err(error) => {
            let action = Action {
                name: name_of(path),
                ..Action::default()
            };
            session.run(action, || Err(error)).map(|_| Vec::new())
        }
    }
}

/// The name of a job that does not give its own.
pub(crate) fn name_of(path: &Path) -> String {
    path.file_stem()
        .unwrap_or_default()
        .to_string_lossy()
        .into()
}

impl Job {
    pub fn load(path: &Path, variables: &Variables) -> Result<Self> {
        let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
        if extension == "conf" || extension == "sql" {
            let kind = format!("a job in a .{} file", extension.display());
            return Err(Error::unsupported(kind).with_help("a job is a YAML file"));
        }
        let text = std::fs::read_to_string(path)
            .map_err(|error| Error::plain(format!("cannot read {}: {error}", path.display())))?;
        let job = yaml::load(path, text.clone(), variables)?;
        Ok(Self {
            text,
            variables: variables.take_read(),
            ..job
        })
    }

    /// No output is committed unless all are written. Keys that the session has set win over the
    /// job's own.
    pub fn run(&self, session: &Session, tracking: Option<Tracking>) -> Result<Vec<Written>> {
        session.with_one_clock(|| self.run_now(session, tracking))
    }

    fn run_now(&self, session: &Session, tracking: Option<Tracking>) -> Result<Vec<Written>> {
        let configured = self.configure(session);
        let action = Action {
            replay: Some(self.replay_facet(session, &uuid::Uuid::new_v4().to_string())),
            ..self.bare_action()
        };
        let reports = session.run(action, || {
            configured.and_then(|()| self.resolve(session, tracking))
        })?;
        let ids = self.outputs.iter().map(|output| output.id.clone());
        Ok(ids
            .zip(reports)
            .map(|(id, report)| Written { id, report })
            .collect())
    }

    /// The job's lineage, as the event that its run would start with. Nothing is written.
    pub fn describe(&self, session: &Session) -> Result<RunEvent> {
        self.configure(session)?;
        session.describe_run(self.bare_action(), || self.resolve(session, None))
    }

    /// As [`Job::describe`], and fails where the run would be refused.
    pub fn dry_run(&self, session: &Session) -> Result<RunEvent> {
        self.configure(session)?;
        session.dry_run(self.bare_action(), || self.resolve(session, None))
    }

    fn bare_action(&self) -> Action {
        Action {
            name: self.name.clone(),
            sql: self.sql(),
            protected: self.file.iter().cloned().collect(),
            ..Action::default()
        }
    }

    /// The plan of each output. Nothing is written.
    pub fn explain(&self, session: &Session, mode: ExplainMode) -> Result<String> {
        self.configure(session)?;
        session.explain_outputs(&self.resolve(session, None)?, mode)
    }

    pub(crate) fn configure(&self, session: &Session) -> Result<()> {
        self.settings.iter().try_for_each(|setting| {
            let set = session.set_if_unset(&setting.key, &setting.value);
            set.map_err(|error| error.at(&setting.origin))
        })
    }

    /// The steps as a script, without the values of variables.
    fn sql(&self) -> Option<String> {
        let steps = self.steps.iter().filter_map(|step| match &step.kind {
            StepKind::Sql(query) => {
                let written = query.as_written(0..query.text.len());
                Some(format!(
                    "-- {}\n{}",
                    step.id,
                    written.trim().trim_end_matches(';')
                ))
            }
            StepKind::Cache => None,
        });
        Some(steps.collect::<Vec<_>>().join("\n;\n")).filter(|script| !script.is_empty())
    }

    /// Gives each input and step as it is when it has just been defined.
    pub(crate) fn define_views(&self, session: &Session) -> Result<Vec<(String, DataFrame)>> {
        let mut views = Vec::new();
        for input in &self.inputs {
            input
                .define(session)
                .map_err(|error| error.at(&input.origin))?;
            views.push((input.id.clone(), session.table(&input.id)?));
        }
        for step in &self.steps {
            step.define(session)
                .map_err(|error| error.at(&step.origin))?;
            views.push((step.id.clone(), session.table(&step.id)?));
        }
        Ok(views)
    }

    fn resolve(
        &self,
        session: &Session,
        tracking: Option<Tracking>,
    ) -> Result<Vec<tributary::Output<'static>>> {
        let views = session.with_one_clock(|| self.define_views(session))?;
        let open = |output: &Output| {
            output
                .open(session)
                .map_err(|error| error.at(&output.origin))
        };
        let outputs = self.outputs.iter().map(open).collect::<Result<_>>()?;
        tracking.map_or(Ok(()), |tracking| tracking.show(&views))?;
        Ok(outputs)
    }
}

impl Input {
    fn define(&self, session: &Session) -> Result<()> {
        let mut reader = session.read().format(&self.files.format);
        if let Some(schema) = &self.schema {
            reader = reader.schema(schema.clone());
        }
        let frame = reader.options(self.files.options.clone()).load_all([])?;
        frame.create_or_replace_temp_view(&self.id)
    }
}

impl Step {
    fn define(&self, session: &Session) -> Result<()> {
        match &self.kind {
            StepKind::Sql(query) => {
                one_query(session, query)?.create_or_replace_temp_view(&self.id)
            }
            StepKind::Cache => session.table(&self.id).map(drop),
        }
    }
}

/// A command could write before the rest of the job is checked, so a step may not hold one.
fn one_query(session: &Session, text: &Arc<SourceText>) -> Result<tributary::DataFrame> {
    let frame = match &session.parse(text)?[..] {
        [statement] if statement.gives_rows() => session.execute(statement)?,
        _ => None,
    };
    frame.ok_or_else(|| Error::plain("a `sql` step must hold exactly one query"))
}

impl Output {
    fn open(&self, session: &Session) -> Result<tributary::Output<'static>> {
        let mut writer = session.table(&self.id)?.write().format(&self.files.format);
        if let Some(files) = self.coalesce {
            writer = writer.coalesce(files);
        }
        let writer = writer.mode(self.mode).partition_by(&self.partition_by);
        Ok(writer
            .options(self.files.options.clone())
            .output()?
            .at(&self.origin))
    }
}
