//! The statements whose rows tell about the session: `DESCRIBE`, `SHOW`, `SET` and `EXPLAIN`.

use tributary_plan::{Column, DataType, Expr, Origin, Plan, Result, Value};
use tributary_sql::ast::{Listing, Query, Statement};

use super::planning::explain;
use super::query::frame_of;
use crate::frame::DataFrame;
use crate::run::ExplainMode;
use crate::session::Session;

pub(super) fn describe(session: &Session, query: &Query) -> Result<DataFrame> {
    let schema = frame_of(session, query, &Origin::default())?.schema();
    let rows = schema.iter().map(|field| {
        let comment = field
            .metadata
            .comment()
            .map_or(Expr::null(DataType::String), text);
        [text(&field.name), text(&field.declared_type()), comment]
    });
    listing(session, ["col_name", "data_type", "comment"], rows)
}

pub(super) fn show_columns(session: &Session, query: &Query) -> Result<DataFrame> {
    let schema = frame_of(session, query, &Origin::default())?.schema();
    listing(
        session,
        ["col_name"],
        schema.iter().map(|field| [text(&field.name)]),
    )
}

pub(super) fn show(session: &Session, what: Listing, pattern: Option<&str>) -> Result<DataFrame> {
    let views = session.views().names();
    let mut names = match what {
        Listing::Tables => session.relation_names(),
        Listing::Views => views.clone(),
        Listing::Functions => session.function_names(),
        Listing::UserFunctions => session.sql_functions().keys().cloned().collect(),
    };
    names.retain(|name| pattern.is_none_or(|pattern| matches(name, pattern)));
    let name_column = match what {
        Listing::Tables => "tableName",
        Listing::Views => "viewName",
        _ => return listing(session, ["function"], names.iter().map(|name| [text(name)])),
    };
    let row = |name: &String| match views.contains(name) {
        true => [text(""), text(name), Expr::boolean(true)],
        false => [text(&session.database()), text(name), Expr::boolean(false)],
    };
    listing(
        session,
        ["namespace", name_column, "isTemporary"],
        names.iter().map(row),
    )
}

pub(super) fn show_settings(session: &Session, key: Option<String>) -> Result<DataFrame> {
    let all = || {
        session
            .configuration()
            .into_iter()
            .map(|(key, _)| key)
            .collect()
    };
    let keys = key.map_or_else(all, |key| vec![key]);
    let redactor = session.redactor();
    let row = |key: &String| {
        let is_secret = redactor.suggests_secret(key);
        match session.get(key) {
            None => [text(key), text("<undefined>")],
            Some(_) if is_secret => [text(key), text("*********(redacted)")],
            Some(value) => [text(key), text(&redactor.redact(&value))],
        }
    };
    listing(session, ["key", "value"], keys.iter().map(row))
}

pub(super) fn show_plan(
    session: &Session,
    statement: &Statement,
    extended: bool,
) -> Result<DataFrame> {
    let mode = ExplainMode {
        extended,
        analyze: false,
    };
    listing(
        session,
        ["plan"],
        [[text(&explain(session, statement, mode)?)]],
    )
}

fn listing<const WIDTH: usize>(
    session: &Session,
    names: [&str; WIDTH],
    rows: impl IntoIterator<Item = [Expr; WIDTH]>,
) -> Result<DataFrame> {
    let columns = names.map(|name| match name {
        "isTemporary" => Column::new(name, DataType::Boolean),
        _ => Column::new(name, DataType::String),
    });
    let plan = Plan::values(columns.into(), rows.into_iter().map(Vec::from).collect());
    DataFrame::of_plan(session, plan)
}

fn text(text: &str) -> Expr {
    Expr::literal(Value::from(text), DataType::String)
}

/// In a pattern of `SHOW`, `*` is any text and `|` separates choices.
fn matches(name: &str, pattern: &str) -> bool {
    let (name, pattern) = (name.to_lowercase(), pattern.to_lowercase());
    let choices = pattern
        .split('|')
        .map(|choice| glob::Pattern::new(choice.trim()));
    choices.flatten().any(|choice| choice.matches(&name))
}
