//! The catalog of a backend, with the changes that a transaction has not yet sent there.

use std::sync::Arc;

use tributary_catalog::path_of;
use tributary_io::SourceRequest;
use tributary_plan::{Error, Origin, Plan, Result, Settings, Sink, Source};
use tributary_sql::ast::Name;

use super::{Catalog, TimeTravel};
use crate::session::backend::{Connection, Input, Write};
use crate::session::{Session, pending};

pub(crate) struct RemoteCatalog<'a> {
    pub session: &'a Session,
    pub connection: Box<dyn Connection>,
    /// See [`crate::backend::Backend::is_planned`].
    pub is_planned: bool,
}

impl<'a> RemoteCatalog<'a> {
    /// Gives `None` for a session that computes its own rows.
    pub fn of(session: &'a Session) -> Option<Self> {
        session.backend().map(|backend| Self {
            session,
            connection: backend.connect(session),
            is_planned: backend.is_planned(),
        })
    }

    /// As [`RemoteCatalog::of`], for work that only a backend does.
    pub fn needed(session: &'a Session) -> Result<Self> {
        Self::of(session).ok_or_else(|| Error::plain("the session has no backend"))
    }

    /// Whether the backend is the one to read or write a format. The console is always ours.
    pub fn handles(&self, format: &str) -> Result<bool> {
        let formats = self.session.formats();
        if formats.is_registered(format) {
            let what = format!("the program's own format `{format}` on another engine");
            return Err(Error::unsupported(what));
        }
        Ok(!formats.capabilities(format).only_prints)
    }

    /// Opens an input that is there, or is an error of the backend's.
    pub fn open(&self, input: Input) -> Result<Arc<dyn Source>> {
        let source = self.session.install(|| self.connection.open(input))?;
        source.ok_or_else(|| Error::internal("a backend has opened nothing, and given no reason"))
    }

    pub fn find_table(&self, name: &[Name]) -> Result<Option<Arc<dyn Source>>> {
        // To ask for the table's dataset takes a request, so it is done only where it can matter.
        if self.session.pending().has_writes()
            && let Ok(dataset) = self.connection.table_dataset(name)
        {
            pending::commit_writes_at(self.session, &path_of(&dataset))?;
        }
        match self.is_dropped(name) {
            true => Ok(None),
            false => self.connection.open(Input::Table(name)),
        }
    }

    /// Whether the transaction has dropped a table that the backend still has.
    pub fn is_dropped(&self, name: &[Name]) -> bool {
        let dropped = self.session.pending().dropped_on_backend();
        !dropped.is_empty()
            && (self.connection.table_dataset(name)).is_ok_and(|it| dropped.contains(&it))
    }

    /// Sends the `DROP TABLE` statements that wait.
    pub fn commit_drops(&self) -> Result<()> {
        for statement in self.session.pending().take_backend_drops() {
            self.connection.command(&statement)?;
        }
        Ok(())
    }
}

impl Catalog for RemoteCatalog<'_> {
    fn table(&self, name: &[Name], _: &str, _: &Settings) -> Result<Option<Arc<dyn Source>>> {
        self.find_table(name)
    }

    fn table_as_of(
        &self,
        _: &[Name],
        _: &str,
        as_of: TimeTravel,
        _: &Settings,
    ) -> Result<Arc<dyn Source>> {
        let help = format!("read the table with the option `{}`", as_of.option);
        Err(Error::unsupported("AS OF on a cluster").with_help(help))
    }

    fn files(&self, format: &str, path: &str, _: &Settings) -> Result<Option<Arc<dyn Source>>> {
        pending::prepare_to_read_path(self.session, path)?;
        self.connection.open(Input::Files { format, path })
    }

    fn path(&self, path: &str, _: &Settings) -> Result<Arc<dyn Source>> {
        pending::prepare_to_read_path(self.session, path)?;
        self.open(Input::Path(path))
    }

    fn source(&self, request: &SourceRequest, settings: &Settings) -> Result<Arc<dyn Source>> {
        pending::prepare_to_read(self.session, request)?;
        match self.handles(&request.format)? {
            true => self.open(Input::Source(request)),
            false => self.session.formats().source(request, settings),
        }
    }

    fn sink(&self, write: Write) -> Result<Arc<dyn Sink>> {
        let session = self.session;
        match self.handles(&write.request.format)? {
            true => session.install(|| self.connection.sink(write)),
            false => session.formats().sink(write.request, &session.settings()),
        }
    }

    fn mirror_view(&self, name: &str, plan: &Plan, statement: Option<&Origin>) -> Result<()> {
        self.connection.mirror_view(name, plan, statement)
    }

    fn check_clock_can_be_set(&self) -> Result<()> {
        let error = Error::unsupported("setting the clock of another engine");
        Err(error.with_help("take the time from a template or a variable"))
    }
}
