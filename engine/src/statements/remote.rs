//! Runs the statements that write no rows in a session that has a backend. Their text goes to the
//! backend as it was written, and they run here too where our planner must know of them.

use tributary_catalog::path_of;
use tributary_plan::{Error, Result};
use tributary_sql::ast::{Statement, StatementKind, ViewDefinition};

use super::commands;
use crate::frame::DataFrame;
use crate::session::catalog::{RemoteCatalog, SessionCatalog};
use crate::session::{lookup, pending};

/// Deals with the statements that we would have to take apart before the backend could run them. They
/// are refused if we plan for lineage, and otherwise sent as they are.
pub(super) fn admit(statement: Statement, is_planned: bool) -> Result<Statement> {
    let needs_hive = |format: &str| {
        let in_hive = tributary_io::file_capabilities(format).in_hive;
        in_hive.is_some_and(|it| it.serde.is_some())
    };
    let what = match &statement.kind {
        _ if statement.has_unresolved_names() => "a computed IDENTIFIER",
        StatementKind::Script(_) => "a script",
        StatementKind::ExecuteImmediate { .. } => "EXECUTE IMMEDIATE",
        StatementKind::MultiInsert(_) => "FROM before INSERT",
        StatementKind::DeclareVariables { .. }
        | StatementKind::SetVariables(..)
        | StatementKind::DropVariable { .. } => "a variable",
        StatementKind::CreateView {
            is_global: true, ..
        } => "a global view",
        StatementKind::CreateFunction {
            stored_as: Some(_), ..
        } => "a stored function",
        StatementKind::WriteDirectory { files, .. } if needs_hive(&files.format) => {
            "Hive's text format"
        }
        StatementKind::CreateTable(table)
            if table.query.is_some()
                && (needs_hive(&table.files.format) || table.buckets.is_some()) =>
        {
            "making a table of Hive's text format, or with buckets, from a query"
        }
        _ => return Ok(statement),
    };
    let error =
        Error::unsupported(format!("{what} on a backend, with lineage,")).at(&statement.origin);
    match is_planned {
        true => Err(error),
        false => Ok(Statement {
            kind: StatementKind::Unparsed(error),
            unresolved: None,
            ..statement
        }),
    }
}

/// Runs a statement on the backend, here, or both. It gives the frame of a statement that has rows.
pub(super) fn run(remote: &RemoteCatalog, statement: &Statement) -> Result<Option<DataFrame>> {
    use StatementKind::{
        Alter, AlterDatabase, Analyze, Cache, ClearCache, CreateDatabase, CreateFunction,
        CreateStoredView, CreateTable, CreateView, DropDatabase, DropFunction, DropTable, DropView,
        Query, Refresh, Reset, Set, Show, ShowSetting, Truncate, Uncache, Use,
    };
    let (session, connection) = (remote.session, &remote.connection);
    let changes_catalog = matches!(
        statement.kind,
        CreateTable(_)
            | DropTable { .. }
            | CreateDatabase { .. }
            | CreateStoredView(_)
            | DropView { .. }
            | Alter { .. }
            | Truncate(..)
            | Analyze(..)
            | AlterDatabase(..)
            | DropDatabase { .. }
    );
    match &statement.kind {
        // These are not sent as commands. The backend gets a query when its rows are needed, and
        // the settings with each request. A cache has no effect on the plans that the backend computes.
        Query(_) | Reset(_) | ShowSetting(_) | Cache(..) | Uncache { .. } | ClearCache => {
            return commands::run(session, statement);
        }
        CreateView {
            definition: ViewDefinition::Files(..),
            ..
        } => return commands::run(session, statement),
        Set(..) => match commands::run(session, statement) {
            Err(error) if error.class() == Some("UNSUPPORTED_FEATURE") && !remote.is_planned => {}
            set => return set,
        },
        CreateView { .. } | CreateFunction { .. } | DropFunction { .. } if remote.is_planned => {
            commands::run(session, statement)?;
        }
        CreateView { name, .. } => drop(session.drop_view(name)),
        DropView { name, .. } if matches!(&name[..], [view] if session.drop_view(view)) => {}
        DropTable { name, .. } if matches!(&name[..], [view] if session.drop_view(view)) => {}
        _ if changes_catalog && session.pending().is_dry_run() => {
            return Ok(None);
        }
        // Only our planner can hide the table from later statements while its drop waits.
        DropTable { name, .. } if remote.is_planned && remote.find_table(name)?.is_some() => {
            let table = connection.table_dataset(name)?;
            session.refresh_at(&path_of(&table));
            session
                .pending()
                .drop_on_backend_later(table, &statement.origin);
            return Ok(None);
        }
        _ if changes_catalog => {
            pending::commit_writes(session)?;
            remote.commit_drops()?;
        }
        Use(_) | Show(..) if !session.pending().dropped_on_backend().is_empty() => {
            pending::commit_writes(session)?;
            remote.commit_drops()?;
        }
        Refresh(name) => session.views().refresh(name),
        _ => {}
    }
    lookup::reopen_views(session)?;
    let result = connection.command(&statement.origin)?;
    if let CreateView { name, .. } = &statement.kind {
        note_view(remote, name, statement)?;
    }
    let rows = result.filter(|_| statement.gives_rows());
    rows.map(|plan| DataFrame::of_plan(session, plan))
        .transpose()
}

/// Remembers the statement that has defined a view on the backend, which is sent again if the view
/// must be defined anew.
fn note_view(remote: &RemoteCatalog, name: &str, statement: &Statement) -> Result<()> {
    let view = remote.session.views().get_mut(name).and_then(|entry| {
        entry.statement = Some(statement.origin.clone());
        entry.view.clone()
    });
    view.map_or(Ok(()), |view| {
        (remote.connection).mirror_view(name, &view.plan, Some(&statement.origin))
    })
}
