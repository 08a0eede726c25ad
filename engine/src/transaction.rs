//! A script as a transaction: its writes and its changes to tables wait, and are committed together.
//!
//! A statement may need what an earlier one writes, in order to read it or to write there again. The
//! writes that wait are then committed first, as a run of their own. A table that was dropped stays
//! on the disk until the end, or until the table that takes its place has its rows.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use tributary_catalog::{overlaps, path_of};
use tributary_io::{PreparedOutput, Removal};
use tributary_plan::{DatasetName, Error, Origin, Result};
use tributary_sql::ast::{Statement, StatementKind};

use crate::warehouse::TableChange;
use crate::{Action, DataFrame, Output, OutputReport, Session};

/// Settings that rows are computed under, which so must not change while a write waits.
const READ_WHILE_RUNNING: [&str; 2] = ["spark.sql.ansi.enabled", "spark.sql.session.timeZone"];

/// Statements whose effects are committed together. To drop it is to roll back what still waits.
///
/// ```
/// use tributary::plan::SourceText;
/// use tributary::{Action, Session, Transaction};
///
/// let folder = tempfile::tempdir().unwrap();
/// let warehouse = folder.path().display().to_string();
/// let session = Session::builder().config("spark.sql.warehouse.dir", warehouse).build()?;
/// session.sql("CREATE TABLE t AS SELECT 1 AS n")?;
///
/// let script = "DROP TABLE t; CREATE TABLE t AS SELECT 1 / id AS n FROM range(2)";
/// let transaction = Transaction::deferred(&session, Action::default());
/// for statement in session.parse(&SourceText::new(script))? {
///     transaction.execute(&statement)?;
/// }
/// assert!(transaction.commit().is_err());
/// assert_eq!(session.table("t")?.count()?, 1);
/// # Ok::<(), tributary::Error>(())
/// ```
pub struct Transaction {
    /// A handle that sees what waits here.
    session: Session,
    pending: Arc<Pending>,
}

/// What a statement has given.
pub enum Executed {
    /// It was a command.
    Nothing,
    /// It was a query, whose rows are not computed yet.
    Rows(DataFrame),
    /// It writes these rows to this dataset. Each such statement has a report from the commit.
    Write(DataFrame, Option<DatasetName>),
}

#[derive(Clone)]
enum Mode {
    /// Writes wait, and each commit is a run of this action in lineage.
    Deferred(Box<Action>),
    /// Each write is a run of its own at once.
    Immediate,
    DryRun,
}

/// What a transaction has planned and not committed.
pub(crate) struct Pending {
    mode: Mode,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    outputs: Vec<Output<'static>>,
    /// The datasets and tables that the outputs change, and those that they read.
    written: Vec<PathBuf>,
    read: Vec<PathBuf>,
    /// By the tables' folders.
    tables: BTreeMap<PathBuf, TableChange>,
    /// The `DROP TABLE` statements that are for a backend, by their tables' datasets.
    backend_drops: Vec<(DatasetName, Origin)>,
    reports: Vec<OutputReport>,
    /// Whether a run has failed, and lineage knows of that.
    has_failed_run: bool,
}

impl Transaction {
    fn new(session: &Session, mode: Mode) -> Self {
        let state = Mutex::default();
        let pending = Arc::new(Pending { mode, state });
        let session = session.within(pending.clone());
        Self { session, pending }
    }

    /// As for a job: the writes are one plan, and lineage knows their runs as `action`.
    pub fn deferred(session: &Session, action: Action) -> Self {
        Self::new(session, Mode::Deferred(action.into()))
    }

    /// As for a shell: each statement takes effect at once, unless it drops a table.
    pub fn immediate(session: &Session) -> Self {
        Self::new(session, Mode::Immediate)
    }

    /// Statements are only planned. One that makes a table takes it that the table is not there yet,
    /// and one that drops a table takes it that it is.
    pub fn dry_run(session: &Session) -> Self {
        let transaction = Self::new(session, Mode::DryRun);
        if let Some(outer) = session.pending() {
            transaction.pending.state.lock().tables = outer.state.lock().tables.clone();
        }
        transaction
    }

    /// The session as the next statement will find it, with the tables that were made and dropped.
    pub fn session(&self) -> &Session {
        &self.session
    }

    /// Runs a command, makes a frame of a query, or adds a write.
    pub fn execute(&self, statement: &Statement) -> Result<Executed> {
        let executed = self.session.runtime().install(|| {
            // A `DROP TABLE` computes no rows, and would not notice.
            self.session.runtime().check_cancelled()?;
            match statement.query_origin() {
                Some(query_origin) => self.write(statement, query_origin),
                None => self.command(statement),
            }
        });
        executed.map_err(|error| error.at(&statement.origin))
    }

    fn command(&self, statement: &Statement) -> Result<Executed> {
        let needs_writes_done = match &statement.kind {
            StatementKind::Set(key, _) => READ_WHILE_RUNNING.contains(&key.as_str()),
            StatementKind::Reset(_) | StatementKind::Explain { .. } => true,
            _ => false,
        };
        if needs_writes_done {
            self.session.commit_writes()?;
        }
        let rows = self.session.execute_command(statement)?;
        if matches!(self.pending.mode, Mode::Immediate) {
            let changes = self.take_table_changes(|it| it.removes == Removal::Nothing);
            self.session.commit_table_changes(&changes)?;
        }
        Ok(rows.map_or(Executed::Nothing, Executed::Rows))
    }

    fn write(&self, statement: &Statement, query_origin: &Origin) -> Result<Executed> {
        let (session, mut executed) = (&self.session, Executed::Nothing);
        let mut plan = || -> Result<_> {
            let Some(writer) = session.writer(statement)? else {
                return Ok(None);
            };
            let (frame, table) = (writer.frame().clone(), writer.table_folder.clone());
            let output = writer.output()?.at(&statement.origin);
            self.make_way_for(&output, table)?;
            executed = Executed::Write(frame, output.dataset());
            Ok(Some(output))
        };
        match self.pending.mode {
            Mode::Immediate => {
                let reports =
                    session.run(session.action(query_origin), || Ok(Vec::from_iter(plan()?)));
                self.pending.state.lock().forget_writes();
                self.pending.state.lock().reports.extend(reports?);
            }
            _ => {
                let output = plan()?;
                self.pending.state.lock().outputs.extend(output);
            }
        }
        Ok(executed)
    }

    /// Commits what must be done before an output is, and notes what the output changes. It takes
    /// over any change to its own table, which is in the folder `table`.
    fn make_way_for(&self, output: &Output, table: Option<PathBuf>) -> Result<()> {
        let (session, state) = (&self.session, &self.pending.state);
        let Some(dataset) = output.dataset() else {
            return Ok(());
        };
        let written = path_of(&dataset);
        session.commit_writes_at(&written)?;
        // One run refuses to overwrite a folder that holds its other inputs.
        let is_inside = |input: &PathBuf| input.starts_with(&written) && *input != written;
        if state.lock().read.iter().any(is_inside) {
            session.commit_writes()?;
        }
        if let Some(table) = &table {
            state.lock().tables.remove(table);
        }
        state
            .lock()
            .backend_drops
            .retain(|(dropped, _)| *dropped != dataset);
        let in_the_way = self.take_table_changes(|it| overlaps(&it.place.path(), &written));
        if !in_the_way.is_empty() && !session.is_dry_run() {
            session.commit_writes()?;
            session.commit_table_changes(&in_the_way)?;
        }
        session.refresh_views_at(&written);
        session.refresh_views_of_server(&dataset.namespace);
        let read = crate::events::inputs(std::slice::from_ref(output));
        let state = &mut *state.lock();
        state.read.extend(read.iter().map(path_of));
        state.written.extend([written].into_iter().chain(table));
        Ok(())
    }

    fn take_table_changes(&self, is_taken: impl Fn(&TableChange) -> bool) -> Vec<TableChange> {
        let tables = &mut self.pending.state.lock().tables;
        let taken = tables.extract_if(.., |_, change| is_taken(change));
        taken.map(|(_, change)| change).collect()
    }

    /// Commits all that waits. It gives a report for each write of the transaction, in order.
    pub fn commit(self) -> Result<Vec<OutputReport>> {
        let (session, changes) = (&self.session, self.take_table_changes(|_| true));
        match &self.pending.mode {
            Mode::Deferred(action) => session.run_pending(action, &changes)?,
            Mode::Immediate => session.commit_table_changes(&changes)?,
            Mode::DryRun => return Err(Error::plain("a dry run cannot be committed")),
        }
        session.commit_backend_drops()?;
        Ok(std::mem::take(&mut self.pending.state.lock().reports))
    }

    /// Rolls back for the sake of `error`, and has lineage record that as a failed run.
    pub fn fail(self, error: Error) -> Error {
        if let Mode::Deferred(action) = &self.pending.mode
            && !self.pending.state.lock().has_failed_run
        {
            let _ = self.session.run(*action.clone(), || Err(error.clone()));
        }
        error
    }

    /// The writes that wait, for a look at their plans or their lineage.
    pub fn into_outputs(self) -> Vec<Output<'static>> {
        std::mem::take(&mut self.pending.state.lock().outputs)
    }
}

/// Frames that were made in it may outlive it, and are then to see the tables as they are.
impl Drop for Transaction {
    fn drop(&mut self) {
        let state = std::mem::take(&mut *self.pending.state.lock());
        let changed = state.tables.values().flat_map(TableChange::paths);
        for path in changed.chain(state.written) {
            self.session.refresh_views_at(&path);
        }
    }
}

impl State {
    fn forget_writes(&mut self) {
        self.written.clear();
        self.read.clear();
    }
}

/// What planning asks of the transaction that a session's handle is in. Outside one, nothing waits.
impl Session {
    fn with_pending<T: Default>(&self, work: impl FnOnce(&mut State) -> T) -> T {
        (self.pending()).map_or_else(T::default, |it| work(&mut it.state.lock()))
    }

    pub(crate) fn is_dry_run(&self) -> bool {
        (self.pending()).is_some_and(|it| matches!(it.mode, Mode::DryRun))
    }

    pub(crate) fn has_pending_writes(&self) -> bool {
        self.with_pending(|state| !state.outputs.is_empty())
    }

    /// Whether a write or a table that waits is in this folder.
    pub(crate) fn has_pending_in(&self, folder: &Path) -> bool {
        self.with_pending(|state| {
            let mut paths = state.written.iter().chain(state.tables.keys());
            paths.any(|path| path.starts_with(folder))
        })
    }

    /// Commits the writes that wait, if one of them changes what is at `path`.
    pub(crate) fn commit_writes_at(&self, path: &Path) -> Result<()> {
        match self.with_pending(|state| state.written.iter().any(|it| overlaps(it, path))) {
            true => self.commit_writes(),
            false => Ok(()),
        }
    }

    pub(crate) fn commit_writes(&self) -> Result<()> {
        match self
            .pending()
            .filter(|_| self.has_pending_writes())
            .map(|it| &it.mode)
        {
            Some(Mode::Deferred(action)) => self.run_pending(action, &[]),
            Some(Mode::DryRun) => Err(Error::unsupported(
                "planning a script that commits in stages",
            )
            .with_help("this statement needs an earlier write to be done; make two jobs of it")),
            Some(Mode::Immediate) | None => Ok(()),
        }
    }

    fn run_pending(&self, action: &Action, changes: &[TableChange]) -> Result<()> {
        let outputs = self.with_pending(|state| {
            state.forget_writes();
            std::mem::take(&mut state.outputs)
        });
        let prepare_changes = || self.prepare_table_changes(changes);
        let reports = self.run_with(action.clone(), || Ok(outputs), prepare_changes);
        self.with_pending(|state| state.has_failed_run = reports.is_err());
        let reports = reports?;
        self.with_pending(|state| state.reports.extend(reports));
        Ok(())
    }

    fn prepare_table_changes(&self, changes: &[TableChange]) -> Result<Vec<PreparedOutput>> {
        let prepared = changes.iter().map(|change| change.prepare(self));
        prepared.filter_map(Result::transpose).collect()
    }

    /// With no rows to compute, this is no run in lineage.
    fn commit_table_changes(&self, changes: &[TableChange]) -> Result<()> {
        self.commit_outputs(self.prepare_table_changes(changes)?, 0)
    }

    /// What waits to be done to the table in this folder.
    pub(crate) fn table_change(&self, folder: &Path) -> Option<TableChange> {
        self.with_pending(|state| state.tables.get(folder).cloned())
    }

    pub(crate) fn table_changes(&self) -> Vec<TableChange> {
        self.with_pending(|state| state.tables.values().cloned().collect())
    }

    /// It takes the place of any earlier change to that table.
    pub(crate) fn change_table(&self, change: TableChange) {
        change.paths().for_each(|path| self.refresh_views_at(&path));
        self.with_pending(|state| drop(state.tables.insert(change.place.path(), change)));
    }

    pub(crate) fn drop_on_backend_later(&self, table: DatasetName, statement: &Origin) {
        self.with_pending(|state| state.backend_drops.push((table, statement.clone())));
    }

    /// The datasets of the backend's tables whose drop waits.
    pub(crate) fn dropped_on_backend(&self) -> Vec<DatasetName> {
        self.with_pending(|state| state.backend_drops.iter().map(|it| it.0.clone()).collect())
    }

    pub(crate) fn commit_backend_drops(&self) -> Result<()> {
        for (_, statement) in self.with_pending(|it| std::mem::take(&mut it.backend_drops)) {
            self.needed_backend()?.command(self, &statement)?;
        }
        Ok(())
    }
}
