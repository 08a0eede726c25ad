//! Plans the statements that write rows, and explains them.

use tributary_plan::{Error, Result, SaveMode};
use tributary_sql::ast::{Statement, StatementKind};

use super::query::frame_of;
use super::{insert, tables};
use crate::frame::DataFrameWriter;
use crate::run::ExplainMode;
use crate::session::Session;
use crate::session::catalog::RemoteCatalog;

/// The write that a statement stands for, not yet run. Gives `None` if it has no rows to write.
pub(super) fn writer(session: &Session, statement: &Statement) -> Result<Option<DataFrameWriter>> {
    let remote = RemoteCatalog::of(session);
    let writer = session.install(|| match (&statement.kind, &remote) {
        (
            StatementKind::WriteDirectory {
                files,
                query,
                query_origin,
            },
            _,
        ) => {
            let writer = frame_of(session, query, query_origin)?.write();
            let writer = writer.format(&files.format).mode(SaveMode::Overwrite);
            Ok(Some(writer.options(files.options.iter().cloned())))
        }
        (StatementKind::Insert(insert), None) => insert::writer(session, insert).map(Some),
        (StatementKind::Insert(insert), Some(remote)) => {
            insert::remote_writer(remote, insert, &statement.origin).map(Some)
        }
        (StatementKind::CreateTable(table), remote) => {
            tables::create_table_as(session, remote.as_ref(), table)
        }
        _ => Ok(None),
    });
    writer.map_err(|error| error.at(&statement.origin))
}

pub(super) fn explain(
    session: &Session,
    statement: &Statement,
    mode: ExplainMode,
) -> Result<String> {
    if let StatementKind::Query(query) = &statement.kind {
        return frame_of(session, query, &statement.origin)?.explain(mode);
    }
    let dry_run = session.within(session.pending().dry_run(None));
    match writer(&dry_run, statement)? {
        Some(writer) => session.explain_outputs(&[writer.output()?], mode),
        None => Err(Error::plain("only a query or a write has a plan").at(&statement.origin)),
    }
}
