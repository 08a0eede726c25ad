//! Where a session's names and paths lead. Every answer shows what the transaction's earlier
//! statements have done.
//!
//! - `local` goes to the catalogs that the program has registered, the `warehouse` and the formats.
//! - `remote` goes to a backend's own catalog. [`of`] chooses between the two, so that the code
//!   above need not ask whether there is a backend.
//! - `tables` is the warehouse's definitions, and `connector` a table that needs none.
//! - `partitions` reads a table whose partitions have locations of their own.

mod connector;
mod local;
mod partitions;
mod remote;
mod tables;
mod warehouse;

use std::sync::Arc;

use tributary_catalog::{TableDefinition, TablePlace};
use tributary_io::{SinkRequest, SourceRequest, StreamSource};
use tributary_plan::{
    Origin, OverwriteMode, Plan, Replaces, Result, SaveMode, Settings, Sink, Source, Table,
};
use tributary_sql::Relation;
use tributary_sql::ast::Name;

pub(crate) use connector::ConnectorTable;
pub(crate) use local::table_stream_request;
pub(crate) use remote::RemoteCatalog;
pub(crate) use tables::Tables;
pub(crate) use warehouse::WarehouseTable;

use super::Session;
use super::backend::{TableWrite, Write};
use local::LocalCatalog;

pub(crate) trait SessionCatalog {
    /// Finds a table. A name of one part is in `database`.
    fn table(
        &self,
        name: &[Name],
        database: &str,
        settings: &Settings,
    ) -> Result<Option<Arc<dyn Table>>>;

    /// Finds a table or a view that the warehouse defines.
    fn definition(
        &self,
        _name: &[Name],
        _database: &str,
    ) -> Result<Option<(TablePlace, TableDefinition)>> {
        Ok(None)
    }

    /// The table that ``format.`path` `` names, if the format keeps earlier versions of it.
    fn versioned_files(&self, format: &str, path: &str) -> Result<Option<Arc<dyn Table>>>;

    /// Whether the transaction has dropped a table that a write must still replace.
    fn has_waiting_drop(&self, _name: &[Name]) -> bool {
        false
    }

    /// Sends the drops that wait, if they are not committed with the transaction's writes.
    fn commit_drops(&self) -> Result<()> {
        Ok(())
    }

    /// Opens what ``format.`path` `` reads in a query, and gives `None` if `format` is not one.
    fn files(
        &self,
        format: &str,
        path: &str,
        settings: &Settings,
    ) -> Result<Option<Arc<dyn Source>>>;

    /// Opens a path in the format that its files show.
    fn path(&self, path: &str, settings: &Settings) -> Result<Arc<dyn Source>>;

    fn source(&self, request: &SourceRequest, settings: &Settings) -> Result<Arc<dyn Source>>;

    fn sink(&self, write: Write) -> Result<Arc<dyn Sink>>;

    fn stream(&self, request: &SourceRequest) -> Result<OpenedStream>;

    fn table_stream(&self, name: &[Name]) -> Result<OpenedStream>;

    /// Whether SQL goes through our planner. If it does not, it need not be SQL that we can parse.
    fn plans_queries(&self) -> bool {
        true
    }

    /// Gives a plan that reads a query's rows from elsewhere, unless they are computed here. `ours`
    /// is our own plan for the query that is written at `text`, if we have made one.
    fn delegate_query(
        &self,
        _text: &dyn Fn() -> Origin,
        _ours: Option<&Relation>,
    ) -> Result<Option<Plan>> {
        Ok(None)
    }

    /// Names a table for [`SessionCatalog::sink`], if it is made and written elsewhere.
    fn delegate_write(&self, _table: &[Name]) -> Option<TableWrite> {
        None
    }

    /// Tells a catalog that keeps views of its own about a temporary view that has been planned.
    fn mirror_view(&self, _name: &str, _plan: &Plan, _statement: Option<&Origin>) -> Result<()> {
        Ok(())
    }

    /// Refuses a query that reads the clock, if a time that the user has set would not reach it.
    fn check_clock_can_be_set(&self) -> Result<()> {
        Ok(())
    }
}

/// The input of a stream.
pub(crate) struct OpenedStream {
    pub format: String,
    /// The path or the table's name, as the user wrote it.
    pub written: Option<String>,
    pub reader: StreamReader,
}

pub(crate) enum StreamReader {
    Local(Box<dyn StreamSource>),
    /// A backend reads the stream and keeps its offsets. The source has only its name and columns.
    Backend(Arc<dyn Source>),
}

/// The catalog that a session's names lead to.
pub(crate) fn of(session: &Session) -> Box<dyn SessionCatalog + '_> {
    match RemoteCatalog::of(session) {
        Some(remote) => Box::new(remote),
        None => Box::new(LocalCatalog { session }),
    }
}

/// Finds a table, and fails if there is none. A name of one part is in `database`.
pub(crate) fn existing_table(
    session: &Session,
    name: &[Name],
    database: &str,
) -> Result<Arc<dyn Table>> {
    let table = of(session).table(name, database, &session.settings())?;
    table.ok_or_else(|| Tables::of(session).not_found(&name.join(".")))
}

/// Sets the mode and the options by which a format's sink replaces these rows.
fn apply_replaces(request: &mut SinkRequest, replaces: Replaces, has_log: bool) {
    let is_by_partition = match replaces {
        Replaces::Nothing => {
            request.mode = SaveMode::Append;
            return;
        }
        Replaces::Matching(values) => {
            request.replaced_partition = values;
            !request.replaced_partition.is_empty()
        }
        // A table with a log may have partitions that the request does not know of.
        Replaces::WrittenPartitions => has_log || !request.partition_by.is_empty(),
    };
    request.mode = SaveMode::Overwrite;
    if is_by_partition {
        request.options.set(OverwriteMode::OPTION, "dynamic");
    }
}
