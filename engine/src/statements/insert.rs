//! Plans an `INSERT`: which value goes into which column, and which partitions are replaced.
//!
//! As in Spark, a partition key is static if `PARTITION (...)` gives its value, and dynamic if the
//! value comes from the rows.

use tributary_catalog::{TableDefinition, TableKind, TablePlace};
use tributary_io::SourceRequest;
use tributary_plan::{Error, Field, Origin, Result, SaveMode, Schema};
use tributary_sql::ast::{Expression, Insert, Name, same_name};

use super::query::frame_of;
use crate::frame::writer::assignment::{assign_columns, cast};
use crate::frame::writer::table::OVERWRITE_MODE;
use crate::frame::{DataFrame, DataFrameWriter};
use crate::session::Session;
use crate::session::backend::TableWrite;
use crate::session::catalog::{Catalog, RemoteCatalog, Tables};
use crate::session::views::Definition;

fn columns_of(session: &Session, table: &TableDefinition, place: &TablePlace) -> Result<Schema> {
    if Tables::of(session).is_new_and_empty(place) {
        return Ok(table.schema.clone());
    }
    let files = place.source_request(table)?;
    match files.schema {
        Some(schema) => Ok(schema),
        None => Ok(Tables::of(session)
            .source(&files, &session.settings())?
            .schema()
            .clone()),
    }
}

pub(super) fn writer(session: &Session, insert: &Insert) -> Result<DataFrameWriter> {
    if let [view] = &insert.table[..]
        && let Some(request) = connector_view(session, view)
    {
        return view_writer(session, insert, view, &request);
    }
    let place = Tables::of(session).place(&insert.table)?;
    let table = Tables::of(session).existing(&place)?;
    let schema = columns_of(session, &table, &place)?;
    let frame = frame_of(session, &insert.query, &insert.query_origin)?;
    let static_values = static_keys(insert, &table, &schema)?;
    let values = named_values(insert, &frame, &schema, &static_values)?;
    let writer = assign_columns(&frame, values, &schema, &place.name)?.write();
    let mut writer = writer
        .mode(save_mode(insert))
        .into_existing(&table, &place)?;
    if !session.capabilities(&table.format).has_log {
        writer.declared = Some(schema.clone());
    }
    let has_dynamic_keys = static_values.len() < table.partition_by.len();
    if has_dynamic_keys && table.kind == Some(TableKind::Hive) {
        check_hive_allows_dynamic_keys(session, &table, static_values.is_empty())?;
        writer = writer.option(OVERWRITE_MODE, "dynamic");
    }
    if !insert.overwrite || has_dynamic_keys && writer.is_dynamic() {
        return Ok(writer);
    }
    if has_dynamic_keys && !insert.partition.is_empty() {
        check_kind_is_known(session, &table, &place)?;
    }
    if !static_values.is_empty() {
        let (names, keys): (Vec<_>, Vec<_>) = static_values.into_iter().unzip();
        let keys = session
            .range(0..1)?
            .project_strictly(keys)?
            .rows_unrecorded()?;
        let as_stored = |(name, value): (&Name, _)| {
            let column = schema.iter().find(|it| same_name(&it.name, name))?;
            Some(tributary_io::as_stored(value, column))
        };
        let keys = names.iter().zip(keys.iter().flatten());
        writer.request.replaced_partition = keys.filter_map(as_stored).collect();
        writer = writer.option(OVERWRITE_MODE, "dynamic");
    }
    Ok(writer)
}

/// Refuses dynamic partition keys where Hive's settings forbid them. Spark writes Hive's Parquet
/// and ORC tables with its own writer, and so applies these settings only to other formats.
fn check_hive_allows_dynamic_keys(
    session: &Session,
    table: &TableDefinition,
    are_all_dynamic: bool,
) -> Result<()> {
    let settings = session.settings();
    let is_set =
        |key, value| (settings.given.get(key)).is_some_and(|it| it.eq_ignore_ascii_case(value));
    let forbidding = match &*table.format {
        "parquet" | "orc" => None,
        _ if is_set("hive.exec.dynamic.partition", "false") => Some("hive.exec.dynamic.partition"),
        _ if are_all_dynamic && is_set("hive.exec.dynamic.partition.mode", "strict") => {
            Some("hive.exec.dynamic.partition.mode")
        }
        _ => None,
    };
    forbidding.map_or(Ok(()), |key| {
        let message = format!("`{key}` forbids taking these partitions from the rows");
        Err(Error::plain(message).with_help("give their values in PARTITION (...)"))
    })
}

/// Refuses an overwrite with dynamic keys if an old definition does not say whether the table is a
/// Hive table. A Hive table keeps the partitions that get no rows and any other table loses them,
/// so a wrong guess could delete data.
fn check_kind_is_known(
    session: &Session,
    table: &TableDefinition,
    place: &TablePlace,
) -> Result<()> {
    let mode = "spark.sql.sources.partitionOverwriteMode";
    let may_be_hive = table.kind.is_none() && ["avro", "orc", "parquet"].contains(&&*table.format);
    if !may_be_hive || session.settings().given.get(mode).is_some() {
        return Ok(());
    }
    let message = format!(
        "`{}` was made by a release that did not record whether it is a Hive table, whose other \
             partitions this overwrite would keep",
        place.name
    );
    Err(Error::plain(message).with_help(format!(
        "run its CREATE TABLE again with IF NOT EXISTS, or set `{mode}`"
    )))
}

/// Plans an `INSERT` into a view of a connector, such as a JDBC table. Columns that are given no
/// value are left out, so that the database gives them their defaults.
fn view_writer(
    session: &Session,
    insert: &Insert,
    view: &str,
    request: &SourceRequest,
) -> Result<DataFrameWriter> {
    if !insert.partition.is_empty() {
        return Err(Error::unsupported("PARTITION in an INSERT into a view"));
    }
    let frame = frame_of(session, &insert.query, &insert.query_origin)?;
    let mut schema = session.table(view)?.schema().to_vec();
    let values = named_values(insert, &frame, &schema, &[])?;
    schema.retain(|field| values.iter().any(|(name, _)| same_name(name, &field.name)));
    let mut writer = assign_columns(&frame, values, &schema, view)?.write();
    // An overwrite would otherwise drop and recreate the table, and INSERT may only change its rows.
    if let Some(option) = session.capabilities(&request.format).keeps_definition_with {
        writer = writer.option(option, true);
    }
    let options = request
        .options
        .iter()
        .map(|(key, value)| (key.into(), value.into()));
    Ok(writer
        .format(&request.format)
        .mode(save_mode(insert))
        .options(options))
}

/// The format and options of a view that was made `USING` a connector.
fn connector_view(session: &Session, name: &str) -> Option<SourceRequest> {
    let Definition::Files(request) = session.views().get(name)?.definition.clone() else {
        return None;
    };
    matches!(session.formats().connector(&request.format), Ok(Some(_))).then_some(request)
}

/// An `INSERT` into a backend's table. The backend puts the query's columns in their places, and
/// they are given the table's names only for lineage's sake.
pub(super) fn remote_writer(
    remote: &RemoteCatalog,
    insert: &Insert,
    text: &Origin,
) -> Result<DataFrameWriter> {
    let (session, shown) = (remote.session, insert.table.join("."));
    if matches!(&insert.table[..], [name] if session.views().contains(name)) {
        return Err(Error::unsupported(
            "on another engine, INSERT into a temporary view",
        ));
    }
    let table = remote.find_table(&insert.table)?;
    let missing = || {
        Error::new(
            "TABLE_OR_VIEW_NOT_FOUND",
            format!("there is no table `{shown}`"),
        )
    };
    let schema = table.ok_or_else(missing)?.schema().clone();
    let mut frame = frame_of(session, &insert.query, &insert.query_origin)?;
    if !insert.by_name {
        let is_static = |name: &Name| {
            let mut keys = insert.partition.iter();
            keys.any(|(key, value)| value.is_some() && same_name(key, name))
        };
        let names: Vec<&Name> = match &insert.columns[..] {
            [] => schema
                .iter()
                .map(|it| &it.name)
                .filter(|it| !is_static(it))
                .collect(),
            listed => listed.iter().collect(),
        };
        check_arity(insert, names.len(), frame.schema().len())?;
        frame = frame.to_df(names.into_iter().map(|name| &**name))?;
    }
    let head = text.span().zip(insert.query_origin.span());
    let head =
        head.and_then(|(all, query)| all.source.text.get(all.range.start..query.range.start));
    let head = head.ok_or_else(|| Error::internal("an INSERT has no text"))?;
    let mut writer = frame.write().mode(save_mode(insert));
    writer.table = Some(TableWrite {
        name: insert.table.clone(),
        insert: Some(head.to_owned()),
    });
    Ok(writer)
}

fn check_arity(insert: &Insert, wanted: usize, given: usize) -> Result<()> {
    if wanted == given {
        return Ok(());
    }
    let table = insert.table.join(".");
    let message = format!("`{table}` takes {wanted} columns here, and the query has {given}");
    Err(Error::new("INSERT_COLUMN_ARITY_MISMATCH", message))
}

fn save_mode(insert: &Insert) -> SaveMode {
    match insert.overwrite {
        true => SaveMode::Overwrite,
        false => SaveMode::Append,
    }
}

/// Pairs the query's columns and the static keys' values with the names of the columns that they go
/// into.
fn named_values(
    insert: &Insert,
    frame: &DataFrame,
    schema: &[Field],
    static_values: &[(Name, Expression)],
) -> Result<Vec<(Name, Expression)>> {
    let is_from_query = |name: &&Name| !static_values.iter().any(|(key, _)| same_name(key, name));
    let given: Vec<_> = frame.relation().columns().collect();
    let names: Vec<&Name> = match &insert.columns[..] {
        [] if insert.by_name => given.iter().map(|(name, _)| *name).collect(),
        [] => schema
            .iter()
            .map(|it| &it.name)
            .filter(is_from_query)
            .collect(),
        listed => listed.iter().collect(),
    };
    check_arity(insert, names.len(), given.len())?;
    let values = given.iter().map(|(_, it)| it.clone());
    let values = names.into_iter().cloned().zip(values);
    Ok(values.chain(static_values.iter().cloned()).collect())
}

/// Gives the values in `PARTITION (...)`, cast to their columns' types. The static keys must come
/// before all the dynamic ones.
fn static_keys(
    insert: &Insert,
    table: &TableDefinition,
    schema: &[Field],
) -> Result<Vec<(Name, Expression)>> {
    let column = |key: &String| schema.iter().find(|it| same_name(&it.name, key));
    let keys = Vec::from_iter(table.partition_by.iter().filter_map(column));
    let is_key = |name: &Name| keys.iter().any(|key| same_name(&key.name, name));
    if let Some((name, _)) = insert.partition.iter().find(|(name, _)| !is_key(name)) {
        let message = format!("the table is not partitioned by `{name}`");
        return Err(
            Error::new("NON_PARTITION_COLUMN", message).suggesting(name, &table.partition_by)
        );
    }
    let static_values = keys.iter().map_while(|key| {
        let (_, value) = insert
            .partition
            .iter()
            .find(|it| same_name(&it.0, &key.name))?;
        Some((key.name.clone(), cast(value.clone()?, &key.data_type)))
    });
    let static_values: Vec<_> = static_values.collect();
    match static_values.len() == insert.partition.iter().filter(|it| it.1.is_some()).count() {
        true => Ok(static_values),
        false => Err(Error::plain(
            "a partition key with a value may not follow one without",
        )),
    }
}
