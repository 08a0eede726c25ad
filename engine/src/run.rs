//! The one way in which rows are ever computed: check, optimize, execute, prepare every output,
//! commit, and tell the listeners.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tributary_io::{Constraints, FolderChange, PreparedOutput};
use tributary_lineage::RunEvent;
use tributary_plan::*;

use crate::backend::Computation;
use crate::events::{self, Recorder};
use crate::hooked::{Hook, HookedSink};
use crate::{DataFrame, Session};

/// What lineage is to know about a run, beyond its plans.
#[derive(Clone, Debug, Default)]
pub struct Action {
    /// The job's name.
    pub name: String,
    /// Its SQL as written, without the values of variables.
    pub sql: Option<String>,
    /// Files that no output may overwrite, such as the job's own.
    pub protected: Vec<PathBuf>,
    /// What is needed to plan the run again.
    pub replay: Option<tributary_lineage::facets::Replay>,
    /// Keep a clone, and add results to it at any time before the run ends.
    pub quality: tributary_lineage::quality::QualityLog,
}

type Consumer<'a> = Box<dyn FnMut(Batch) -> Result<Flow> + Send + 'a>;

/// A frame, and where its rows go.
pub struct Output<'a> {
    pub(crate) plan: Plan,
    pub(crate) target: Target<'a>,
    origin: Origin,
    /// The definition of its table, where that is not in the folder of its rows.
    pub(crate) definition: Option<FolderChange>,
    pub(crate) partition_by: Vec<String>,
}

pub(crate) enum Target<'a> {
    Sink(Arc<dyn Sink>),
    Rows(Consumer<'a>),
}

/// What became of one output.
#[derive(Clone, Debug)]
pub struct OutputReport {
    /// Such as `parquet out/totals`.
    pub description: String,
    /// `None` if nothing was written, as under [`SaveMode::Ignore`].
    pub written: Option<WriteFacts>,
    /// To compute and write it, without the commit.
    pub elapsed: Duration,
}

impl<'a> Output<'a> {
    /// For a sink that the program has made. [`crate::DataFrameWriter::output`] opens one by its format.
    pub fn to_sink(frame: &DataFrame, sink: Arc<dyn Sink>) -> Self {
        Self::new(frame.plan(), Target::Sink(sink))
    }

    /// The rows are handed over in order, and only a few are held at a time.
    pub fn to_rows(
        frame: &DataFrame,
        consume: impl FnMut(Batch) -> Result<Flow> + Send + 'a,
    ) -> Self {
        Self::of_plan(frame.plan(), consume)
    }

    pub(crate) fn of_plan(
        plan: Plan,
        consume: impl FnMut(Batch) -> Result<Flow> + Send + 'a,
    ) -> Self {
        Self::new(plan, Target::Rows(Box::new(consume)))
    }

    /// Makes the write fail at a null in a column of one of these names, or at a path inside one,
    /// such as `address.city` or `items.element.price`.
    pub fn requiring(self, names: &[String]) -> Self {
        let schema = self.plan.schema();
        let is_column = |name: &str| schema.iter().any(|it| it.name.eq_ignore_ascii_case(name));
        let paths = names.iter().map(|name| match is_column(name) {
            true => vec![name.as_str().into()],
            false => crate::names::name_parts(name),
        });
        let plain = Vec::from_iter(
            schema
                .iter()
                .map(|it| Field::new(it.name.clone(), it.data_type.clone())),
        );
        let constraints = Constraints::new(&plain, paths, &self.partition_by);
        self.hooked(Hook::Enforce(constraints))
    }

    pub(crate) fn hooked(mut self, hook: Hook) -> Self {
        if let Target::Sink(outer) = &mut self.target {
            let sink = outer.clone();
            *outer = Arc::new(HookedSink { sink, hook });
        }
        self
    }

    /// What it writes to, if anything.
    pub fn dataset(&self) -> Option<DatasetName> {
        self.sink().map(|sink| sink.dataset())
    }

    pub(crate) fn new(plan: Plan, target: Target<'a>) -> Self {
        Self {
            plan,
            target,
            origin: Origin::default(),
            definition: None,
            partition_by: Vec::new(),
        }
    }

    /// Where the output was asked for, which is where its errors point.
    #[doc(hidden)]
    pub fn at(mut self, origin: &Origin) -> Self {
        self.origin = origin.clone();
        self
    }

    pub(crate) fn sink(&self) -> Option<&Arc<dyn Sink>> {
        match &self.target {
            Target::Sink(sink) => Some(sink),
            Target::Rows(_) => None,
        }
    }
}

/// Outputs that are written and not yet visible.
pub(crate) struct Prepared {
    pub reports: Vec<OutputReport>,
    pub reads: Vec<(Arc<dyn Source>, ReadFacts)>,
    outputs: Vec<PreparedOutput>,
}

impl Prepared {
    pub fn commit(self, session: &Session, epoch: u64) -> Result<Vec<OutputReport>> {
        session.commit_outputs(self.outputs, epoch)?;
        Ok(self.reports)
    }
}

impl Session {
    /// Computes several outputs as one run. What they share is computed once, and none is committed
    /// until all are written. A failure of `outputs` itself is the run's failure, in lineage too.
    ///
    /// ```
    /// use tributary::{Action, Session, functions::expr};
    ///
    /// let (session, folder) = (Session::new()?, tempfile::tempdir().unwrap());
    /// let good = session.range(0..3)?;
    /// let bad = good.select([expr("1 / id AS share")])?;
    /// let path = |name| folder.path().join(name).display().to_string();
    /// let outcome = session.run(Action::default(), || {
    ///     Ok(vec![
    ///         good.write().option("path", path("good")).output()?,
    ///         bad.write().option("path", path("bad")).output()?,
    ///     ])
    /// });
    /// assert_eq!(outcome.unwrap_err().class(), Some("DIVIDE_BY_ZERO"));
    /// assert!(!folder.path().join("good").exists());
    /// # Ok::<(), tributary::Error>(())
    /// ```
    pub fn run<'a>(
        &self,
        action: Action,
        outputs: impl FnOnce() -> Result<Vec<Output<'a>>> + Send,
    ) -> Result<Vec<OutputReport>> {
        self.run_with(action, outputs, || Ok(Vec::new()))
    }

    /// As [`Session::run`]. `table_changes` are committed with the outputs, and after them.
    pub(crate) fn run_with<'a>(
        &self,
        action: Action,
        outputs: impl FnOnce() -> Result<Vec<Output<'a>>> + Send,
        table_changes: impl FnOnce() -> Result<Vec<PreparedOutput>> + Send,
    ) -> Result<Vec<OutputReport>> {
        let mut recorder = Recorder::new(self, &action);
        let reports = self.runtime().install(|| {
            let mut outputs = outputs()?;
            recorder.start(&outputs);
            self.recover(&outputs, &action.protected)?;
            let reports = self
                .prepare(&mut outputs, &mut || Ok(()))
                .and_then(|mut prepared| {
                    recorder.note_reads(&prepared.reads);
                    prepared.outputs.extend(table_changes()?);
                    prepared.commit(self, 0)
                });
            reports.map_err(|error| events::hide_variables(error, &outputs))
        });
        recorder.finish(&reports);
        reports
    }

    /// The lineage of a run that does not happen: nothing is written, and no listener is told.
    pub fn describe_run<'a>(
        &self,
        action: Action,
        outputs: impl FnOnce() -> Result<Vec<Output<'a>>> + Send,
    ) -> Result<RunEvent> {
        let recorder = Recorder::new(self, &action);
        self.runtime()
            .install(|| Ok(recorder.describe(&outputs()?)))
    }

    /// As [`Session::describe_run`], and fails where the run would be refused before it began.
    pub fn dry_run<'a>(
        &self,
        action: Action,
        outputs: impl FnOnce() -> Result<Vec<Output<'a>>> + Send,
    ) -> Result<RunEvent> {
        let protected = action.protected.clone();
        self.describe_run(action, || {
            let outputs = outputs()?;
            self.check_outputs(&outputs, &protected)?;
            Ok(outputs)
        })
    }

    /// Refuses outputs that could not be written side by side, or that would overwrite a
    /// `protected` file. Nothing is changed.
    #[doc(hidden)]
    pub fn check_outputs(&self, outputs: &[Output], protected: &[PathBuf]) -> Result<()> {
        self.check(outputs, protected.to_vec(), |_| Ok(()))
    }

    /// As [`Session::check_outputs`], once it has finished what dead runs left at the outputs.
    pub(crate) fn recover(&self, outputs: &[Output], protected: &[PathBuf]) -> Result<()> {
        self.check(outputs, protected.to_vec(), |sink| sink.recover())?;
        let sinks: Vec<_> = outputs.iter().filter_map(Output::sink).cloned().collect();
        tributary_io::check_none_is_behind(&sinks, &self.settings())
    }

    pub(crate) fn commit_outputs(&self, outputs: Vec<PreparedOutput>, epoch: u64) -> Result<()> {
        let paths = Vec::from_iter(
            outputs
                .iter()
                .map(|it| tributary_catalog::path_of(&it.dataset)),
        );
        let committed = tributary_io::commit_together(outputs, epoch, &self.settings());
        paths.iter().for_each(|path| self.refresh_views_at(path));
        committed
    }

    /// An action named after the application, for the SQL at `origin` if there is any.
    pub(crate) fn action(&self, origin: &Origin) -> Action {
        let script = origin.span().and_then(|span| span.source.file.as_ref());
        Action {
            name: self.get("spark.app.name").unwrap_or("tributary".into()),
            sql: origin.span().map(Span::as_written),
            protected: Vec::from_iter(script.map(PathBuf::from)),
            ..Action::default()
        }
    }

    pub(crate) fn check(
        &self,
        outputs: &[Output],
        mut protected: Vec<PathBuf>,
        recover: fn(&dyn Sink) -> Result<()>,
    ) -> Result<()> {
        let listeners = self.listeners();
        protected.extend(
            listeners
                .iter()
                .filter_map(|it| it.file().map(PathBuf::from)),
        );
        let sinks: Vec<_> = outputs.iter().filter_map(Output::sink).cloned().collect();
        if sinks.is_empty() {
            return Ok(());
        }
        tributary_io::check_overwrites(&sinks, &events::inputs(outputs), &protected)?;
        for output in outputs {
            if let Some(sink) = output.sink() {
                let checked = recover(&**sink).and_then(|()| sink.check(&output.plan.schema()));
                checked.map_err(|error| error.at(&output.origin))?;
            }
        }
        Ok(())
    }

    /// Dropping a staged output aborts it, so an error at any point leaves nothing behind.
    /// `before_writing` is called when the outputs before a sink are done.
    pub(crate) fn prepare(
        &self,
        outputs: &mut [Output],
        before_writing: &mut dyn FnMut() -> Result<()>,
    ) -> Result<Prepared> {
        let settings = self.settings();
        let roots: Vec<_> = outputs.iter().map(|output| output.plan.clone()).collect();
        let execution = Computation::new(self, &roots)?;
        let (mut reports, mut prepared) = (Vec::new(), Vec::<PreparedOutput>::new());
        for (root, output) in outputs.iter_mut().enumerate() {
            let began = Instant::now();
            let (mut description, mut written) = ("rows".to_owned(), None);
            match &mut output.target {
                Target::Rows(consume) => execution.stream(root, &mut **consume)?,
                Target::Sink(sink) => {
                    before_writing()?;
                    description = sink.describe();
                    let staged = sink.stage(&output.plan.schema(), &settings);
                    if let Some(mut staged) = staged.map_err(|error| error.at(&output.origin))? {
                        execution.write(root, &*staged)?;
                        written = Some(staged.prepare()?);
                        let dataset = sink.dataset();
                        let reads = execution.scans_of(root, &dataset);
                        // The first of several outputs to one dataset answers for what all have read,
                        // since its own commit changes the dataset.
                        match prepared.iter_mut().find(|it| it.dataset == dataset) {
                            Some(first) => first.staged.depends_on(reads),
                            None => staged.depends_on(reads),
                        }
                        prepared.push(PreparedOutput {
                            description: description.clone(),
                            dataset,
                            staged,
                        });
                    }
                    if let Some(change) = &output.definition
                        && (written.is_some() || sink.mode() != SaveMode::Ignore)
                    {
                        let description = format!("the definition of {description}");
                        prepared.extend(change.prepare(description, &settings)?);
                    }
                }
            }
            reports.push(OutputReport {
                description,
                written,
                elapsed: began.elapsed(),
            });
        }
        Ok(Prepared {
            reports,
            reads: execution.reads(),
            outputs: prepared,
        })
    }
}
