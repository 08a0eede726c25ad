//! Runs the statements that write no rows, on our own engine.

use std::sync::Arc;

use tributary_io::SourceRequest;
use tributary_plan::{Error, Plan, Result};
use tributary_sql::ast::{Name, SqlFunction, Statement, StatementKind, ViewDefinition};

use super::query::frame_of;
use super::{caching, listing, tables};
use crate::frame::DataFrame;
use crate::session::views::Definition;
use crate::session::{Session, lookup};

/// Gives the frame of a statement that has rows. The session must be in a transaction.
pub(super) fn run(session: &Session, statement: &Statement) -> Result<Option<DataFrame>> {
    let frame = match &statement.kind {
        StatementKind::Query(query) => frame_of(session, query, &statement.origin),
        StatementKind::Describe(query) => listing::describe(session, query),
        StatementKind::ShowColumns(query) => listing::show_columns(session, query),
        StatementKind::Show(what, like) => listing::show(session, *what, like.as_deref()),
        StatementKind::ShowSetting(key) => listing::show_settings(session, key.clone()),
        StatementKind::Explain {
            statement,
            extended,
        } => listing::show_plan(session, statement, *extended),
        command => return change(session, command).map(|()| None),
    };
    frame.map(Some)
}

fn change(session: &Session, command: &StatementKind) -> Result<()> {
    match command {
        StatementKind::CreateView {
            name,
            replace,
            definition,
            caching,
        } => {
            lookup::define_view(session, name, view_definition(definition), *replace)?;
            caching.map_or(Ok(()), |caching| caching::cache(session, name, caching))
        }
        StatementKind::DropView { name, if_exists } => drop_view(session, name, *if_exists),
        StatementKind::CreateFunction { function, replace } => {
            create_function(session, function, *replace)
        }
        StatementKind::DropFunction { name, if_exists } => drop_function(session, name, *if_exists),
        StatementKind::CreateTable(table) => tables::create_table(session, table),
        StatementKind::DropTable { name, if_exists } => {
            drop_view_or_table(session, name, *if_exists)
        }
        StatementKind::CreateDatabase {
            name,
            if_not_exists,
        } => tables::create_database(session, name, *if_not_exists),
        StatementKind::Use(database) => tables::use_database(session, database),
        StatementKind::Set(key, value) => session.set(key, value),
        StatementKind::Reset(key) => session.reset(key.as_deref()),
        StatementKind::Cache(name, caching) => caching::cache(session, name, *caching),
        StatementKind::Uncache { name, if_exists } => caching::uncache(session, name, *if_exists),
        StatementKind::ClearCache => {
            caching::clear(session);
            Ok(())
        }
        StatementKind::Refresh(name) => caching::refresh(session, name),
        StatementKind::Unparsed(error) => Err(error.clone()),
        StatementKind::WriteDirectory { .. }
        | StatementKind::Insert(_)
        | StatementKind::Query(_)
        | StatementKind::Describe(_)
        | StatementKind::ShowColumns(_)
        | StatementKind::Show(..)
        | StatementKind::ShowSetting(_)
        | StatementKind::Explain { .. } => Err(Error::internal(
            "a statement with rows was taken for a command",
        )),
    }
}

fn drop_view(session: &Session, name: &str, if_exists: bool) -> Result<()> {
    if session.drop_view(name) || if_exists {
        return Ok(());
    }
    // This fails if the name is not a table's either.
    session.table(name)?;
    let message = format!("`{name}` is a table, not a view");
    Err(Error::new("WRONG_COMMAND_FOR_OBJECT_TYPE", message).with_help("use DROP TABLE"))
}

fn drop_view_or_table(session: &Session, name: &[Name], if_exists: bool) -> Result<()> {
    if let [view] = name
        && session.drop_view(view)
    {
        return Ok(());
    }
    let may_be_missing = if_exists || session.pending().is_dry_run();
    match tables::drop_table(session, name) {
        Err(error) if may_be_missing && error.class() == Some("TABLE_OR_VIEW_NOT_FOUND") => Ok(()),
        dropped => dropped,
    }
}

fn create_function(session: &Session, function: &Arc<SqlFunction>, replace: bool) -> Result<()> {
    let key = function.name.to_lowercase();
    if session.has_function(&key) && !replace {
        let message = format!("the function `{}` already exists", function.name);
        return Err(Error::new("ROUTINE_ALREADY_EXISTS", message));
    }
    lookup::resolve(session, &session.settings(), |resolver| {
        resolver.check_function(function)?;
        Ok(Plan::one_row().into())
    })?;
    session.sql_functions().insert(key, function.clone());
    Ok(())
}

fn drop_function(session: &Session, name: &str, if_exists: bool) -> Result<()> {
    let dropped = session.sql_functions().remove(&name.to_lowercase());
    if dropped.is_none() && !if_exists {
        let message = format!("there is no temporary function `{name}`");
        return Err(Error::new("ROUTINE_NOT_FOUND", message));
    }
    Ok(())
}

fn view_definition(written: &ViewDefinition) -> Definition {
    match written {
        ViewDefinition::Query(query, names) => Definition::Query(query.clone(), names.clone()),
        ViewDefinition::Files(files, schema) => Definition::Files(SourceRequest {
            format: files.format.clone(),
            paths: Vec::new(),
            options: files.options.iter().cloned().collect(),
            schema: schema.clone(),
        }),
    }
}
