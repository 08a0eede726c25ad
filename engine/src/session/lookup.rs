//! The session as the resolver sees it.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::sync::Arc;

use tributary_io::SourceRequest;
use tributary_plan::{Error, Result, Settings, Source, View};
use tributary_sql::ast::{Name, SqlFunction};
use tributary_sql::{Relation, Resolver};

use super::Session;
use crate::memory::MemorySource;

/// It notes which views were asked for.
pub(super) struct Lookup<'a> {
    session: &'a Session,
    settings: &'a Settings,
    database: String,
    pub reads: RefCell<BTreeSet<String>>,
    pub reads_clock: Cell<bool>,
}

impl<'a> Lookup<'a> {
    pub fn new(session: &'a Session, settings: &'a Settings, database: String) -> Self {
        Self {
            session,
            settings,
            database,
            reads: RefCell::default(),
            reads_clock: Cell::new(false),
        }
    }

    pub fn resolve(
        &self,
        resolve: impl FnOnce(&mut Resolver) -> Result<Relation>,
    ) -> Result<Relation> {
        let functions = self.session.0.functions.read().clone();
        resolve(&mut Resolver::new(self, &functions, self.settings))
    }
}

impl tributary_sql::Catalog for Lookup<'_> {
    fn view(&self, name: &str) -> Result<Option<Arc<View>>> {
        let key = name.to_lowercase();
        let Some(entry) = self.session.current_view(&key, self.settings.now)? else {
            return Ok(None);
        };
        self.reads.borrow_mut().insert(key);
        self.reads_clock.update(|reads| reads || entry.reads_clock);
        Ok(entry.view)
    }

    fn view_names(&self) -> Vec<String> {
        self.session.relation_names()
    }

    fn function(&self, name: &str) -> Option<Arc<SqlFunction>> {
        self.session.0.catalog.lock().functions.get(name).cloned()
    }

    fn note_clock_is_read(&self) {
        self.reads_clock.set(true);
    }

    fn table(&self, name: &[Name]) -> Result<Option<Arc<dyn Source>>> {
        if let Some(backend) = self.session.backend() {
            return self.session.catalog_table(&**backend, name);
        }
        // What cannot be a table's name is no table.
        let Ok(place) = self.session.place(name, &self.database) else {
            return Ok(None);
        };
        let Some(table) = self.session.definition(&place)? else {
            return Ok(None);
        };
        let change = self.session.table_change(&place.path());
        if change.is_some_and(|it| it.empty_table().is_some()) {
            let description = format!("{} {}", table.format, place.folder);
            let empty = MemorySource::empty(table.schema, description, place.folder.dataset());
            return Ok(Some(Arc::new(empty)));
        }
        (self
            .session
            .open(&place.source_request(&table)?, self.settings))
        .map(Some)
    }

    fn table_as_of(&self, name: &[Name], option: &str, point: &str) -> Result<Arc<dyn Source>> {
        let session = self.session;
        if session.has_backend() {
            let help = format!("read the table with the option `{option}`");
            return Err(Error::unsupported("AS OF on a cluster").with_help(help));
        }
        let travels_in_time = |format: &str| session.capabilities(format).travels_in_time;
        let files = match name {
            [view] if session.0.catalog.lock().has_view(view) => None,
            [format, path] if travels_in_time(format) => Some(SourceRequest {
                format: format.to_string(),
                paths: vec![path.to_string()],
                ..SourceRequest::default()
            }),
            _ => {
                let place = session.place(name, &self.database)?;
                let table = session.definition(&place)?;
                let table = table.ok_or_else(|| session.no_such_table(&place))?;
                Some(place.source_request(&table)?)
            }
        };
        let refusal = || Error::unsupported("AS OF on a table that keeps no versions");
        let mut files = files
            .filter(|it| travels_in_time(&it.format))
            .ok_or_else(refusal)?;
        files.options.set(option, point);
        session.open(&files, self.settings)
    }

    fn files(&self, format: &str, path: &str) -> Result<Option<Arc<dyn Source>>> {
        if let Some(backend) = self.session.backend() {
            self.session.make_current(path)?;
            return backend.files(self.session, format, path);
        }
        let files = SourceRequest {
            format: format.to_owned(),
            paths: vec![path.to_owned()],
            ..SourceRequest::default()
        };
        match self.session.open(&files, self.settings) {
            Err(error) if error.class() == Some("DATA_SOURCE_NOT_FOUND") => Ok(None),
            opened => opened.map(Some),
        }
    }
}
