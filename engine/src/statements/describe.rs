//! `DESCRIBE` and `SHOW CREATE TABLE`, laid out as Spark does.

use tributary_catalog::{TableDefinition, TableKind, TablePlace};
use tributary_plan::{DataType, Error, Expr, Field, Origin, Result, Schema};
use tributary_sql::ast::{FunctionBody, Name, Query, same_name};

use super::listing::{listing, shown_value, text};
use super::query::frame_of;
use super::{databases, routines};
use crate::frame::DataFrame;
use crate::session::Session;
use crate::session::catalog::{self, Tables};
use crate::session::names::{identifier, string_literal};

const COLUMNS: [&str; 3] = ["col_name", "data_type", "comment"];

/// Gives `None` for a temporary view, and for a table of another catalog.
pub(super) fn definition(
    session: &Session,
    name: &[Name],
) -> Result<Option<(TablePlace, TableDefinition)>> {
    match name {
        [view] if session.views().contains(view) => Ok(None),
        _ => catalog::of(session).definition(name, &session.database()),
    }
}

/// The columns as they are declared, without a look at the files where the definition has them.
pub(super) fn columns(session: &Session, name: &[Name]) -> Result<Schema> {
    let follows_query = |table: &TableDefinition| {
        table
            .sql
            .as_ref()
            .is_some_and(|it| it.binding.contains("EVOLUTION"))
    };
    match definition(session, name)? {
        Some((_, table))
            if !session.capabilities(&table.format).has_log && !follows_query(&table) =>
        {
            Ok(table.schema)
        }
        _ => Ok(DataFrame::resolved(session, |resolver| resolver.named_table(name))?.schema()),
    }
}

fn column_row(field: &Field) -> [Expr; 3] {
    let comment = field
        .metadata
        .comment()
        .map_or(Expr::null(DataType::String), text);
    [text(&field.name), text(&field.declared_type()), comment]
}

pub(super) fn query(session: &Session, query: &Query) -> Result<DataFrame> {
    let schema = frame_of(session, query, &Origin::default())?.schema();
    listing(session, COLUMNS, schema.iter().map(column_row))
}

pub(super) fn table(session: &Session, name: &[Name], extended: bool) -> Result<DataFrame> {
    let schema = columns(session, name)?;
    let mut rows = Vec::from_iter(schema.iter().map(column_row));
    let line = |first: &str, second: &str| [first, second, ""].map(text);
    if let Some((place, table)) = definition(session, name)? {
        if !table.partition_by.is_empty() {
            rows.extend([
                line("# Partition Information", ""),
                ["# col_name", "data_type", "comment"].map(text),
            ]);
            rows.extend(table.key_fields().iter().map(column_row));
        }
        if extended {
            rows.extend([line("", ""), line("# Detailed Table Information", "")]);
            rows.extend(
                details(session, &place, &table)
                    .iter()
                    .map(|(key, value)| line(key, value)),
            );
        }
    }
    let default_row = |field: &Field| {
        Some(
            [
                &*field.name,
                &field.declared_type(),
                field.metadata.default_value()?,
            ]
            .map(text),
        )
    };
    let defaults = Vec::from_iter(schema.iter().filter_map(default_row));
    if !defaults.is_empty() {
        rows.extend(
            [line("", ""), line("# Column Default Values", "")]
                .into_iter()
                .chain(defaults),
        );
    }
    listing(session, COLUMNS, rows)
}

/// The `information` of `SHOW TABLE EXTENDED`.
pub(super) fn information(session: &Session, name: &[Name]) -> Result<String> {
    let mut lines = match definition(session, name)? {
        Some((place, table)) => details(session, &place, &table),
        None => vec![("Table", name.join(".")), ("Type", "VIEW".into())],
    };
    let field = |it: &Field| {
        format!(
            "\n |-- {}: {} (nullable = {})",
            it.name,
            tributary_plan::type_name(&it.data_type),
            it.nullable
        )
    };
    lines.push((
        "Schema",
        format!(
            "root{}",
            String::from_iter(columns(session, name)?.iter().map(field))
        ),
    ));
    Ok(lines
        .iter()
        .map(|(key, value)| format!("{key}: {value}\n"))
        .collect())
}

fn details(
    session: &Session,
    place: &TablePlace,
    table: &TableDefinition,
) -> Vec<(&'static str, String)> {
    let names = |names: &[String]| {
        format!(
            "[{}]",
            Vec::from_iter(names.iter().map(|it| identifier(it))).join(", ")
        )
    };
    let pairs = |pairs: &[(String, String)]| {
        let shown = pairs
            .iter()
            .map(|(key, value)| format!("{key}={}", shown_value(session, key, value)));
        (!pairs.is_empty()).then(|| format!("[{}]", Vec::from_iter(shown).join(", ")))
    };
    let (view, buckets) = (table.sql.as_ref(), table.buckets.as_ref());
    let kind = match (view, &table.location) {
        (Some(_), _) => "VIEW",
        (_, Some(_)) => "EXTERNAL",
        _ => "MANAGED",
    };
    let provider = if table.kind == Some(TableKind::Hive) {
        "hive"
    } else {
        &table.format
    };
    let lines = [
        ("Catalog", Some("spark_catalog".into())),
        ("Database", Some(place.database.clone())),
        ("Table", Some(place.folder.name())),
        ("Type", Some(kind.into())),
        ("Provider", view.is_none().then(|| provider.into())),
        ("Num Buckets", buckets.map(|it| it.count.to_string())),
        ("Bucket Columns", buckets.map(|it| names(&it.columns))),
        ("Sort Columns", buckets.map(|it| names(&it.sorted_by))),
        ("Comment", table.comment.clone()),
        ("View Text", view.map(|it| it.text.clone())),
        ("View Schema Mode", view.map(|it| it.binding.clone())),
        (
            "View Catalog and Namespace",
            view.map(|it| format!("spark_catalog.{}", it.database)),
        ),
        ("Table Properties", pairs(&table.properties)),
        (
            "Location",
            view.is_none()
                .then(|| shown_value(session, "", &place.rows_path(table))),
        ),
        ("Storage Properties", pairs(&table.options)),
    ];
    lines
        .into_iter()
        .filter_map(|(key, value)| Some((key, value?)))
        .collect()
}

pub(super) fn column(session: &Session, table: &[Name], name: &[Name]) -> Result<DataFrame> {
    let schema = columns(session, table)?;
    let Some(field) = schema
        .iter()
        .find(|it| same_name(&it.name, &name[name.len() - 1]))
    else {
        let (name, known) = (name.join("."), schema.iter().map(|it| &it.name));
        let message = format!("`{}` has no column `{name}`", table.join("."));
        return Err(
            Error::new("UNRESOLVED_COLUMN.WITH_SUGGESTION", message).suggesting(&name, known)
        );
    };
    let values = [
        &*field.name,
        &field.declared_type(),
        field.metadata.comment().unwrap_or("NULL"),
    ];
    let rows = COLUMNS
        .into_iter()
        .zip(values)
        .map(|(key, value)| [text(key), text(value)]);
    listing(session, ["info_name", "info_value"], rows)
}

pub(super) fn database(session: &Session, name: &str, extended: bool) -> Result<DataFrame> {
    databases::check_exists(session, name)?;
    let warehouse = Tables::of(session).warehouse()?;
    let database = warehouse.database(name)?;
    let mut rows = vec![
        ("Catalog Name", "spark_catalog".to_owned()),
        ("Namespace Name", name.to_lowercase()),
        ("Comment", database.comment.unwrap_or_default()),
        ("Location", warehouse.database_folder(name)?.url()),
    ];
    if extended {
        let pairs = database
            .properties
            .iter()
            .map(|(key, value)| format!("({key},{})", shown_value(session, key, value)));
        let pairs = Vec::from_iter(pairs).join(", ");
        rows.push((
            "Properties",
            if pairs.is_empty() {
                pairs
            } else {
                format!("({pairs})")
            },
        ));
    }
    listing(
        session,
        ["info_name", "info_value"],
        rows.iter().map(|(key, value)| [text(key), text(value)]),
    )
}

pub(super) fn function(session: &Session, name: &[Name]) -> Result<Vec<String>> {
    let mut lines = vec![format!("Function: {}", name.join("."))];
    let function = match routines::existing(session, name) {
        Err(_)
            if session
                .function_names()
                .contains(&name.join(".").to_lowercase()) =>
        {
            lines.push("Usage: built in, as in Spark".into());
            return Ok(lines);
        }
        found => found?,
    };
    let (kind, returns) = match &function.body {
        FunctionBody::Scalar(_, returns) => ("SCALAR", returns.clone()),
        FunctionBody::Table(_, columns) => ("TABLE", columns.clone().map(DataType::Struct)),
        FunctionBody::External(_) => {
            lines.push("Usage: registered by the program".into());
            return Ok(lines);
        }
    };
    let inputs = function
        .parameters
        .iter()
        .map(|it| format!("{} {}", it.name, it.data_type.sql()));
    lines.extend([
        format!("Type:     {kind}"),
        format!("Input:    {}", Vec::from_iter(inputs).join(", ")),
    ]);
    lines.extend(returns.map(|it| format!("Returns:  {}", it.sql())));
    lines.extend(
        function
            .comment
            .as_ref()
            .map(|it| format!("Comment:  {it}")),
    );
    Ok(lines)
}

/// A name, in backticks only if it needs them.
fn plain_name(name: &str) -> String {
    let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        && !name.starts_with(|c: char| c.is_ascii_digit());
    if is_plain && !name.is_empty() {
        name.to_owned()
    } else {
        identifier(name)
    }
}

/// A statement that would make the table or the view again.
pub(super) fn create_statement(session: &Session, name: &[Name]) -> Result<String> {
    let schema = columns(session, name)?;
    let Some((place, table)) = definition(session, name)? else {
        return Err(Error::new(
            "EXPECT_PERMANENT_VIEW_NOT_TEMP",
            format!("`{}` has no stored definition", name.join(".")),
        ));
    };
    let is_view = table.sql.is_some();
    let column = |field: &Field| {
        let declared = field.declared_type();
        let parts = [
            Some(plain_name(&field.name)),
            (!is_view).then(|| match &field.data_type {
                nested if nested.is_nested() && declared == nested.to_string() => {
                    crate::session::names::ddl(nested)
                }
                nested if nested.is_nested() => declared,
                _ => declared.to_uppercase(),
            }),
            (!field.nullable && !is_view).then(|| "NOT NULL".into()),
            field
                .metadata
                .default_value()
                .map(|it| format!("DEFAULT {it}")),
            field
                .metadata
                .comment()
                .map(|it| format!("COMMENT {}", string_literal(it))),
        ];
        format!(
            "  {}",
            Vec::from_iter(parts.into_iter().flatten()).join(" ")
        )
    };
    let names = |names: &[String]| Vec::from_iter(names.iter().map(|it| plain_name(it))).join(", ");
    let pairs = |keyword: &str, pairs: &[(String, String)]| {
        let pair = |(key, value): &(String, String)| {
            format!(
                "  {} = {}",
                string_literal(key),
                string_literal(&shown_value(session, key, value))
            )
        };
        (!pairs.is_empty()).then(|| {
            format!(
                "{keyword} (\n{})",
                Vec::from_iter(pairs.iter().map(pair)).join(",\n")
            )
        })
    };
    // `USING` would make a Hive table one whose overwrite removes the other partitions.
    let in_hive = tributary_io::file_capabilities(&table.format).in_hive;
    let in_hive = in_hive.filter(|_| table.kind == Some(TableKind::Hive));
    let serde = in_hive.and_then(|it| it.serde);
    let with_serde = serde.and_then(|class| {
        let clause = format!("ROW FORMAT SERDE '{class}'\nWITH SERDEPROPERTIES");
        pairs(&clause, &table.options)
    });
    let format = with_serde.unwrap_or_else(|| match in_hive {
        Some(storage) => format!("STORED AS {}", storage.keyword),
        None => format!("USING {}", table.format),
    });
    let (buckets, view) = (table.buckets.as_ref(), table.sql.as_ref());
    let columns = Vec::from_iter(schema.iter().map(column)).join(",\n");
    let lines = [
        Some(format!(
            "CREATE {} {} (\n{columns})",
            if is_view { "VIEW" } else { "TABLE" },
            place.full_name().join(".")
        )),
        (!is_view).then_some(format),
        pairs("OPTIONS", &table.options).filter(|_| serde.is_none()),
        (!table.partition_by.is_empty())
            .then(|| format!("PARTITIONED BY ({})", names(&table.partition_by))),
        buckets.map(|it| format!("CLUSTERED BY ({})", names(&it.columns))),
        buckets
            .filter(|it| !it.sorted_by.is_empty())
            .map(|it| format!("SORTED BY ({})", names(&it.sorted_by))),
        buckets.map(|it| format!("INTO {} BUCKETS", it.count)),
        table
            .comment
            .as_ref()
            .map(|it| format!("COMMENT {}", string_literal(it))),
        table
            .location
            .as_ref()
            .map(|it| format!("LOCATION {}", string_literal(&shown_value(session, "", it)))),
        pairs("TBLPROPERTIES", &table.properties),
        view.map(|it| format!("WITH SCHEMA {}\nAS {}", it.binding, it.text)),
    ];
    Ok(lines
        .into_iter()
        .flatten()
        .map(|line| line + "\n")
        .collect())
}
