//! `DataFrame.write` and `DataFrame.writeTo`.

use std::collections::BTreeMap;
use std::sync::Arc;

use tributary::ast::{CreateTable, Files, Insert, Kind};
use tributary::names::name_parts;
use tributary::plan::{Origin, OverwriteMode};
use tributary::{DataFrame, DataFrameWriter, Error, Result, SaveMode, StatementKind, Value};
use tributary_connect_proto::commands::{
    self as proto, TableSaveMethod, WriteMode, WriteOperation, WriteOperationV2,
};

use super::statements::{execute_one, note_write};
use crate::server::errors::malformed;
use crate::server::planner::{Planner, query_of};
use crate::server::record::Written;

type Options = BTreeMap<String, String>;

pub(super) fn write(planner: &mut Planner, it: WriteOperation) -> Result<Vec<Written>> {
    if it.bucket_by.is_some() || !it.sort_column_names.is_empty() {
        return Err(Error::unsupported("writing a table with buckets")
            .with_help("leave out `bucketBy` and `sortBy`"));
    }
    check_is_plain(&it.clustering_columns, it.with_schema_evolution)?;
    planner.note_options(&it.options);
    let input = planner.planned(&it.input)?;
    let mode = match it.mode() {
        proto::SaveMode::Append => SaveMode::Append,
        proto::SaveMode::Overwrite => SaveMode::Overwrite,
        proto::SaveMode::Ignore => SaveMode::Ignore,
        proto::SaveMode::ErrorIfExists | proto::SaveMode::Unspecified => SaveMode::ErrorIfExists,
    };
    if let Some(table) = it
        .table
        .as_ref()
        .filter(|it| it.save_method() == TableSaveMethod::InsertInto)
    {
        if !it.partitioning_columns.is_empty() {
            return Err(Error::plain(
                "`insertInto` takes the table's own partitions; leave out `partitionBy`",
            ));
        }
        let insert = TableInsert {
            table: &table.table_name,
            overwrite: mode == SaveMode::Overwrite,
            by_name: false,
        };
        return insert.run(planner, &input.frame, it.options);
    }
    let mut writer = input
        .frame
        .write()
        .mode(mode)
        .options(it.options)
        .partition_by(it.partitioning_columns);
    if let Some(format) = it.source.as_deref().filter(|it| !it.is_empty()) {
        writer = writer.format(format);
    }
    if let Some(files) = input.partitions {
        writer = writer.coalesce(files);
    }
    if let Some(path) = it.path {
        writer = writer.option("path", path);
    }
    save(
        planner,
        writer,
        it.table.as_ref().map(|it| it.table_name.as_str()),
    )
}

fn check_is_plain(clustering_columns: &[String], evolves_schema: bool) -> Result<()> {
    match (clustering_columns, evolves_schema) {
        ([], false) => Ok(()),
        ([], true) => Err(Error::unsupported("`withSchemaEvolution`")
            .with_help("a Delta table takes the option `mergeSchema`")),
        _ => Err(Error::unsupported("`clusterBy`")),
    }
}

fn save(
    planner: &mut Planner,
    writer: DataFrameWriter,
    table: Option<&str>,
) -> Result<Vec<Written>> {
    let (frame, mut dataset) = (writer.frame().clone(), None);
    let report = planner.run(&frame, || {
        let writer = table.map_or(Ok(writer.clone()), |name| writer.into_table(name))?;
        writer.output().inspect(|output| dataset = output.dataset())
    })?;
    let written = dataset.filter(|_| report.written.is_some());
    Ok(Vec::from_iter(
        written.map(|it| note_write(planner, &frame, &it)),
    ))
}

/// A write to a table that exists.
struct TableInsert<'a> {
    table: &'a str,
    overwrite: bool,
    by_name: bool,
}

impl TableInsert<'_> {
    fn run(
        &self,
        planner: &mut Planner,
        frame: &DataFrame,
        mut options: Options,
    ) -> Result<Vec<Written>> {
        // An insert has no options, and a plain writer does what one with options asks for.
        let mode = options
            .extract_if(.., |key, _| key.eq_ignore_ascii_case(OverwriteMode::OPTION))
            .last();
        let info = planner.session.table_info(self.table)?;
        let is_partial = self.overwrite && !info.partition_by.is_empty();
        let is_dynamic = mode
            .as_ref()
            .is_some_and(|(_, it)| it.eq_ignore_ascii_case("dynamic"));
        if let Some(format) = info
            .format
            .filter(|_| is_partial && is_dynamic || !self.overwrite && !options.is_empty())
        {
            let renamed = match self.by_name {
                true => frame.clone(),
                false => frame.to_df(info.schema.iter().map(|it| &*it.name))?,
            };
            let writer = renamed
                .write()
                .format(&format)
                .options(options)
                .options(mode)
                .partition_by(info.partition_by);
            let mode = if self.overwrite {
                SaveMode::Overwrite
            } else {
                SaveMode::Append
            };
            return save(planner, writer.mode(mode), Some(self.table));
        }
        let is_session_dynamic =
            OverwriteMode::of(None, &planner.session.settings()) == OverwriteMode::Dynamic;
        let overridden = mode.filter(|_| is_partial && is_session_dynamic != is_dynamic);
        if let Some((key, _)) = options.into_iter().chain(overridden).next() {
            return Err(Error::unsupported(format!(
                "the option `{key}` on this insert"
            )));
        }
        let insert = Insert {
            table: name_parts(self.table),
            overwrite: self.overwrite,
            partition: Vec::new(),
            columns: Vec::new(),
            by_name: self.by_name,
            query: Arc::new(query_of(frame)),
            query_origin: Origin::default(),
        };
        Ok(execute_one(planner, StatementKind::Insert(insert))?.1)
    }
}

pub(super) fn write_to(planner: &mut Planner, mut it: WriteOperationV2) -> Result<Vec<Written>> {
    check_is_plain(&it.clustering_columns, it.with_schema_evolution)?;
    planner.note_options(&it.options);
    let (frame, mode) = (planner.frame(&it.input)?, it.mode());
    let mut overwrite_mode =
        |mode: &str| it.options.insert(OverwriteMode::OPTION.into(), mode.into());
    match mode {
        WriteMode::Create | WriteMode::Replace | WriteMode::CreateOrReplace => {
            return create(planner, &frame, it);
        }
        WriteMode::Append => None,
        WriteMode::OverwritePartitions => overwrite_mode("dynamic"),
        WriteMode::Overwrite => match planner.expression(&it.overwrite_condition)?.kind() {
            Kind::Literal(Value::Boolean(true), _) => overwrite_mode("static"),
            _ => {
                return Err(Error::unsupported(
                    "overwriting the rows that meet a condition",
                ));
            }
        },
        WriteMode::Unspecified => return Err(malformed("a write has no mode")),
    };
    let insert = TableInsert {
        table: &it.table_name,
        overwrite: mode != WriteMode::Append,
        by_name: true,
    };
    insert.run(planner, &frame, it.options)
}

fn create(planner: &mut Planner, frame: &DataFrame, it: WriteOperationV2) -> Result<Vec<Written>> {
    if it.mode() == WriteMode::Replace {
        planner.session.table_info(&it.table_name)?;
    }
    let mut partition_by = Vec::new();
    for key in planner.expressions(&it.partitioning_columns)? {
        match key.kind() {
            Kind::Name(parts) => partition_by.push(parts.join(".")),
            Kind::Marked(_, name) => partition_by.push(name.to_string()),
            _ => {
                return Err(Error::unsupported(
                    "partitioning by anything but a plain column",
                ));
            }
        }
    }
    let table = CreateTable {
        replace: it.mode() != WriteMode::Create,
        partition_by,
        properties: it.table_properties.into_iter().collect(),
        query: Some((Arc::new(query_of(frame)), Origin::default())),
        ..new_table(&it.table_name, it.provider, it.options)
    };
    Ok(execute_one(planner, StatementKind::CreateTable(table))?.1)
}

/// A `CREATE TABLE` that says no more than this.
pub(super) fn new_table(name: &str, format: Option<String>, options: Options) -> CreateTable {
    CreateTable {
        name: name_parts(name),
        replace: false,
        if_not_exists: false,
        columns: Vec::new(),
        like: None,
        has_format: format.is_some(),
        files: Files {
            format: format.unwrap_or_else(|| "parquet".into()).to_lowercase(),
            options: options.into_iter().collect(),
        },
        is_hive: false,
        partition_by: Vec::new(),
        buckets: None,
        comment: None,
        properties: Vec::new(),
        query: None,
    }
}
