//! The catalogs, files and connectors that this machine reaches.

use std::sync::Arc;

use tributary_catalog::{TableDefinition, TablePlace};
use tributary_io::{Location, SourceRequest};
use tributary_plan::{Catalog, Error, Result, Settings, Sink, Source, Table};
use tributary_sql::ast::Name;

use super::connector::ConnectorTable;
use super::tables::Tables;
use super::warehouse::WarehouseCatalog;
use super::{OpenedStream, SessionCatalog, StreamReader};
use crate::session::backend::Write;
use crate::session::{Session, pending};

pub(super) struct LocalCatalog<'a> {
    pub session: &'a Session,
}

fn request_for(format: &str, path: &str) -> SourceRequest {
    SourceRequest {
        format: format.to_owned(),
        paths: vec![path.to_owned()],
        ..SourceRequest::default()
    }
}

impl SessionCatalog for LocalCatalog<'_> {
    fn table(
        &self,
        name: &[Name],
        database: &str,
        settings: &Settings,
    ) -> Result<Option<Arc<dyn Table>>> {
        let session = self.session;
        match session.catalog_of(name) {
            Some(catalog) => catalog.table(&name[1..], settings),
            None => WarehouseCatalog { session, database }.table(name, settings),
        }
    }

    fn definition(
        &self,
        name: &[Name],
        database: &str,
    ) -> Result<Option<(TablePlace, TableDefinition)>> {
        match self.session.catalog_of(name) {
            Some(_) => Ok(None),
            None => Tables::of(self.session).find(name, database),
        }
    }

    fn versioned_files(&self, format: &str, path: &str) -> Result<Option<Arc<dyn Table>>> {
        let table = ConnectorTable::new(self.session, request_for(format, path));
        let has_versions = table.capabilities().travels_in_time;
        Ok(has_versions.then(|| Arc::new(table) as _))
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
        ConnectorTable::new(self.session, request.clone()).scan(None, settings)
    }

    fn sink(&self, write: Write) -> Result<Arc<dyn Sink>> {
        (self.session.formats()).sink(write.request, &self.session.settings())
    }

    fn stream(&self, request: &SourceRequest) -> Result<OpenedStream> {
        let session = self.session;
        let source = session.install(|| session.formats().stream(request, &session.settings()))?;
        Ok(OpenedStream {
            format: request.format.clone(),
            written: request.options.get("path").map(String::from),
            reader: StreamReader::Local(source),
        })
    }

    fn table_stream(&self, name: &[Name]) -> Result<OpenedStream> {
        let (name, request) = table_stream_request(self.session, name)?;
        Ok(OpenedStream {
            written: Some(name),
            ..self.stream(&request)?
        })
    }
}

/// The full name of a table of the warehouse, and the request that reads it as a stream.
pub(crate) fn table_stream_request(
    session: &Session,
    name: &[Name],
) -> Result<(String, SourceRequest)> {
    let tables = Tables::of(session);
    let place = tables.place(name)?;
    let table = tables.existing(&place)?;
    if table.relocated_partitions().next().is_some() {
        return Err(Error::unsupported(
            "a stream of a table whose partitions have their own locations",
        ));
    }
    let request = place.source_request(&table)?;
    Ok((place.name, request))
}
