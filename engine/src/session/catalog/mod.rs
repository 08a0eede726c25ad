//! Where names and paths lead: to the warehouse folder and this machine's connectors, or to a
//! backend's own catalog. All of them show what a transaction's earlier statements have done.

mod remote;
mod warehouse;

use std::sync::Arc;

use tributary_io::SourceRequest;
use tributary_plan::{Origin, Plan, Result, Settings, Sink, Source};
use tributary_sql::ast::Name;

pub(crate) use remote::RemoteCatalog;
pub(crate) use warehouse::Tables;

use super::Session;
use super::backend::Write;

pub(crate) trait Catalog {
    /// Opens a table, and gives `None` if there is none. A name of one part is in `database`.
    fn table(
        &self,
        name: &[Name],
        database: &str,
        settings: &Settings,
    ) -> Result<Option<Arc<dyn Source>>>;

    /// Opens an earlier version of a table.
    fn table_as_of(
        &self,
        name: &[Name],
        database: &str,
        as_of: TimeTravel,
        settings: &Settings,
    ) -> Result<Arc<dyn Source>>;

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

    /// Tells a catalog that keeps views of its own about a temporary view that has been planned.
    fn mirror_view(&self, _name: &str, _plan: &Plan, _statement: Option<&Origin>) -> Result<()> {
        Ok(())
    }

    /// Refuses a query that reads the clock, if a time that the user has set would not reach it.
    fn check_clock_can_be_set(&self) -> Result<()> {
        Ok(())
    }
}

/// `VERSION AS OF` or `TIMESTAMP AS OF`, as the reader's option that means the same.
#[derive(Clone, Copy)]
pub(crate) struct TimeTravel<'a> {
    pub option: &'a str,
    pub point: &'a str,
}

/// The catalog that a session's names lead to.
pub(crate) fn of(session: &Session) -> Box<dyn Catalog + '_> {
    match RemoteCatalog::of(session) {
        Some(remote) => Box::new(remote),
        None => Box::new(Tables::of(session)),
    }
}
