//! The warehouse's tables, and the files and connectors that this machine reaches.

use std::collections::BTreeSet;
use std::sync::Arc;

use tributary_catalog::{TableDefinition, TablePlace, Warehouse, comparable_path};
use tributary_io::{Location, Removal, SourceRequest};
use tributary_plan::{Error, Result, Settings, Sink, Source};
use tributary_sql::ast::Name;

use super::{Catalog, TimeTravel};
use crate::formats::memory::MemorySource;
use crate::session::backend::Write;
use crate::session::{Session, pending};

/// The tables as a session sees them, with all that its transaction has done to them so far.
#[derive(Clone, Copy)]
pub(crate) struct Tables<'a> {
    session: &'a Session,
}

impl<'a> Tables<'a> {
    pub fn of(session: &'a Session) -> Self {
        Self { session }
    }

    pub fn warehouse(self) -> Result<Warehouse> {
        let path = self.session.get("spark.sql.warehouse.dir");
        Warehouse::at(&path.unwrap_or_default(), self.session.settings())
    }

    /// Where a table is, or would be. A name of one part is in the current database.
    pub fn place(self, name: &[Name]) -> Result<TablePlace> {
        self.warehouse()?.place(name, &self.session.database())
    }

    pub fn definition(self, place: &TablePlace) -> Result<Option<TableDefinition>> {
        pending::commit_writes_at(self.session, &place.path())?;
        match self.session.pending().table_change(place) {
            Some(change) => Ok(change.definition),
            None => place.definition(),
        }
    }

    /// As [`Tables::definition`], where it is an error if there is no such table.
    pub fn existing(self, place: &TablePlace) -> Result<TableDefinition> {
        self.definition(place)?.ok_or_else(|| {
            let message = format!("there is no table `{}`", place.name);
            Error::new("TABLE_OR_VIEW_NOT_FOUND", message)
                .with_name_parameter("relationName", place.name.split('.'))
                .suggesting(&place.name, self.names())
        })
    }

    /// Makes the views and the cache that read a table open it again, wherever its rows are.
    pub fn refresh(self, place: &TablePlace, table: &TableDefinition) {
        self.session.refresh_at(&place.path());
        self.session
            .refresh_at(&comparable_path(&place.rows_path(table)));
    }

    /// Whether the transaction has made this table, whose folder is so not there yet.
    pub fn is_new_and_empty(self, place: &TablePlace) -> bool {
        let change = self.session.pending().table_change(place);
        change.is_some_and(|it| it.empty_table().is_some())
    }

    /// What must go from a table's folder if that table, as it is now, is dropped or replaced.
    pub fn removal_at(self, place: &TablePlace, table: Option<&TableDefinition>) -> Removal {
        match (self.session.pending().table_change(place), table) {
            (Some(change), _) if change.is_new || table.is_none() => change.removes,
            (_, Some(table)) => place.removal_of(table),
            (_, None) => Removal::Nothing,
        }
    }

    /// The names of the current database's tables, in order.
    pub fn names(self) -> Vec<String> {
        let database = self.session.database();
        let committed = self.warehouse().and_then(|it| it.table_names(&database));
        let mut names = BTreeSet::from_iter(committed.unwrap_or_default());
        for change in self.session.pending().table_changes() {
            let name = change.place.folder.name();
            let here = self.place(&[name.as_str().into()]);
            if here.is_ok_and(|it| it.path() == change.place.path()) {
                names.remove(&name);
                names.extend(change.definition.map(|_| name));
            }
        }
        names.into_iter().collect()
    }
}

fn request_for(format: &str, path: &str) -> SourceRequest {
    SourceRequest {
        format: format.to_owned(),
        paths: vec![path.to_owned()],
        ..SourceRequest::default()
    }
}

impl Catalog for Tables<'_> {
    fn table(
        &self,
        name: &[Name],
        database: &str,
        settings: &Settings,
    ) -> Result<Option<Arc<dyn Source>>> {
        // What cannot be a table's name is no table.
        let Ok(place) = self.warehouse().and_then(|it| it.place(name, database)) else {
            return Ok(None);
        };
        let Some(table) = self.definition(&place)? else {
            return Ok(None);
        };
        if self.is_new_and_empty(&place) {
            let description = format!("{} {}", table.format, place.folder);
            let empty = MemorySource::empty(table.schema, description, place.folder.dataset());
            return Ok(Some(Arc::new(empty)));
        }
        let request = place.source_request(&table)?;
        // A write that waits must be committed first, since that drops the table's cached rows.
        pending::prepare_to_read(self.session, &request)?;
        let open = || self.session.formats().source(&request, settings);
        self.session.cache().table(&place.path(), open).map(Some)
    }

    fn table_as_of(
        &self,
        name: &[Name],
        database: &str,
        as_of: TimeTravel,
        settings: &Settings,
    ) -> Result<Arc<dyn Source>> {
        let travels_in_time = |format: &str| self.session.capabilities(format).travels_in_time;
        let is_view = matches!(name, [view] if self.session.views().contains(view));
        let request = match name {
            _ if is_view => None,
            [format, path] if travels_in_time(format) => Some(request_for(format, path)),
            _ => {
                let place = self.warehouse()?.place(name, database)?;
                Some(place.source_request(&self.existing(&place)?)?)
            }
        };
        let mut request = request
            .filter(|it| travels_in_time(&it.format))
            .ok_or_else(|| Error::unsupported("AS OF on a table that keeps no versions"))?;
        request.options.set(as_of.option, as_of.point);
        self.source(&request, settings)
    }

    fn files(
        &self,
        format: &str,
        path: &str,
        settings: &Settings,
    ) -> Result<Option<Arc<dyn Source>>> {
        match self.source(&request_for(format, path), settings) {
            Err(error) if error.class() == Some("DATA_SOURCE_NOT_FOUND") => Ok(None),
            opened => opened.map(Some),
        }
    }

    fn path(&self, path: &str, settings: &Settings) -> Result<Arc<dyn Source>> {
        pending::prepare_to_read_path(self.session, path)?;
        match tributary_io::logged::format_at(&Location::parse(path, settings)?)? {
            Some(format) => self.source(&request_for(format, path), settings),
            None => tributary_io::open_table(path, settings),
        }
    }

    fn source(&self, request: &SourceRequest, settings: &Settings) -> Result<Arc<dyn Source>> {
        pending::prepare_to_read(self.session, request)?;
        self.session.formats().source(request, settings)
    }

    fn sink(&self, write: Write) -> Result<Arc<dyn Sink>> {
        (self.session.formats()).sink(write.request, &self.session.settings())
    }
}
