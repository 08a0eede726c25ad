//! Making and dropping tables and databases.

use tributary_catalog::{TableDefinition, TableKind, TablePlace, comparable_path, path_of};
use tributary_io::{PreparedOutput, Removal, SinkRequest, SourceRequest};
use tributary_plan::{Error, Field, Result, SaveMode, Schema, Source};
use tributary_sql::ast::{CreateTable, Name};

use super::TableChange;
use crate::{DataFrameWriter, Session};

impl Session {
    /// `CREATE TABLE` without a query.
    pub(crate) fn create_table(&self, statement: &CreateTable) -> Result<()> {
        let place = self.place(&statement.name, &self.database())?;
        let existing = self.definition(&place)?;
        match &existing {
            Some(table) if statement.if_not_exists => {
                self.learn_kind(&place, table, statement);
                return Ok(());
            }
            Some(_) if !statement.replace && !self.is_dry_run() => {
                return Err(place.already_exists());
            }
            _ => {}
        }
        let (columns, keys) = self.columns_and_keys(statement)?;
        let table = self.declared_table(statement, &columns, &keys)?;
        let has_log = self.capabilities(&table.format).has_log;
        let mut log_options = self.log_properties(statement);
        let options = statement.files.options.iter().cloned();
        log_options.extend(options.filter(|(key, _)| has_log && !key.eq_ignore_ascii_case("path")));
        let change = TableChange {
            removes: self.removal_at(&place, existing.as_ref()),
            definition: Some(table.clone()),
            is_new: true,
            place,
            log_options,
        };
        change.check()?;
        if existing.is_some() && table.location.is_some() && change.empty_table().is_some() {
            return Err(change.would_remove_location());
        }
        let mut request = change.first_log_entry(&table);
        if change.empty_table().is_some() {
            change.include_in(&mut request, has_log)?;
        }
        // A sink refuses an unknown format, a repeated name and a type that cannot be stored.
        if tributary_io::is_writable(&table.format) {
            self.open_sink(request.clone())?.check(&table.schema)?;
        }
        // A log at a `LOCATION` is begun at once, if none is there. That takes nothing away.
        if has_log && change.empty_table().is_none() && !self.is_dry_run() {
            let log = self.prepare_no_rows(request, &table.schema, String::new())?;
            self.commit_outputs(Vec::from_iter(log), 0)?;
        }
        self.change_table(change);
        Ok(())
    }

    /// Those that the statement declares, or else those of the files at its `LOCATION`.
    fn columns_and_keys(&self, statement: &CreateTable) -> Result<(Vec<Field>, Vec<String>)> {
        if !statement.columns.is_empty() {
            return Ok((statement.columns.clone(), statement.partition_by.clone()));
        }
        let options = statement.files.options.iter().cloned();
        let files = SourceRequest {
            format: statement.files.format.clone(),
            options: options.filter(|(key, _)| !is_overwrite_mode(key)).collect(),
            ..SourceRequest::default()
        };
        let source = self.open(&files, &self.settings())?;
        let keys = match statement.partition_by.is_empty() {
            true => partition_keys(&*source),
            false => statement.partition_by.clone(),
        };
        Ok((source.schema().to_vec(), keys))
    }

    pub(super) fn declared_table(
        &self,
        statement: &CreateTable,
        columns: &[Field],
        keys: &[String],
    ) -> Result<TableDefinition> {
        let (format, options) = (&*statement.files.format, &statement.files.options);
        let capabilities = self.capabilities(format);
        let table = TableDefinition::new((format, capabilities), columns, keys, options.clone())?;
        let mut table = table.with_properties(&statement.properties)?;
        // As in Spark, a table's own mode holds for every insert, whatever the session's is.
        let mode = options.iter().filter(|(key, _)| is_overwrite_mode(key));
        table.options.extend(mode.cloned());
        table.kind = Some(kind_of(statement));
        Ok(table)
    }

    /// The statement's properties that its format keeps in its log.
    pub(super) fn log_properties(&self, statement: &CreateTable) -> Vec<(String, String)> {
        let prefix = self.capabilities(&statement.files.format).property_prefix;
        let properties = statement.properties.iter().cloned();
        Vec::from_iter(properties.filter(|(key, _)| prefix.is_some_and(|it| key.starts_with(it))))
    }

    /// A definition of the first release does not say whether it is a Hive table's. A script that
    /// makes the table if it is missing does say.
    fn learn_kind(&self, place: &TablePlace, table: &TableDefinition, statement: &CreateTable) {
        if table.kind.is_none() {
            let mut table = table.clone();
            table.kind = Some(kind_of(statement));
            self.change_table(TableChange {
                place: place.clone(),
                removes: Removal::Nothing,
                definition: Some(table),
                is_new: false,
                log_options: Vec::new(),
            });
        }
    }

    pub(super) fn prepare_no_rows(
        &self,
        request: SinkRequest,
        columns: &Schema,
        description: String,
    ) -> Result<Option<PreparedOutput>> {
        let sink = self.open_sink(request)?;
        sink.recover()?;
        let Some(mut staged) = sink.stage(columns, &self.settings())? else {
            return Ok(None);
        };
        staged.prepare()?;
        Ok(Some(PreparedOutput {
            description,
            dataset: sink.dataset(),
            staged,
        }))
    }

    /// `CREATE TABLE ... AS`, or `None` if the table is there and is to be left alone.
    pub(crate) fn create_table_as(
        &self,
        statement: &CreateTable,
    ) -> Result<Option<DataFrameWriter>> {
        let Some((query, origin)) = &statement.query else {
            return Ok(None);
        };
        if !statement.columns.is_empty() {
            return Err(Error::plain(
                "a table made by a query takes its columns from it",
            ));
        }
        let (exists, is_dropped) = match self.backend() {
            Some(backend) => (
                self.catalog_table(&**backend, &statement.name)?.is_some(),
                self.is_dropped_on(&**backend, &statement.name),
            ),
            None => {
                let place = self.place(&statement.name, &self.database())?;
                let table = self.definition(&place)?;
                if let Some(table) = table.as_ref().filter(|_| statement.if_not_exists) {
                    self.learn_kind(&place, table, statement);
                }
                (table.is_some(), false)
            }
        };
        let mode = match statement.replace || is_dropped || exists && self.is_dry_run() {
            true => SaveMode::Overwrite,
            false if exists && statement.if_not_exists => return Ok(None),
            false => SaveMode::ErrorIfExists,
        };
        let writer = self.query(query, origin)?.write().mode(mode);
        let mut writer = writer
            .format(&statement.files.format)
            .options(statement.files.options.clone())
            .option("partitionOverwriteMode", "static")
            .partition_by(&statement.partition_by);
        if self.capabilities(&statement.files.format).has_log && mode == SaveMode::Overwrite {
            writer = writer.option("overwriteSchema", true);
        }
        (writer.into_table_named(&statement.name, Some(statement))).map(Some)
    }

    /// Rows at a `LOCATION` stay where they are.
    pub(crate) fn drop_table(&self, name: &[Name]) -> Result<()> {
        let place = self.place(name, &self.database())?;
        let table = self.definition(&place)?;
        let table = table.ok_or_else(|| self.no_such_table(&place))?;
        self.refresh_views_at(&comparable_path(&place.rows_path(&table)));
        self.change_table(TableChange {
            removes: self.removal_at(&place, Some(&table)),
            definition: None,
            is_new: false,
            place,
            log_options: Vec::new(),
        });
        Ok(())
    }

    pub(crate) fn create_database(&self, name: &str, if_not_exists: bool) -> Result<()> {
        match self.is_dry_run() {
            true => Ok(()),
            false => self.warehouse()?.create_database(name, if_not_exists),
        }
    }

    pub(crate) fn check_database_exists(&self, name: &str) -> Result<()> {
        let warehouse = self.warehouse()?;
        // To make a table makes its database too.
        if self.is_dry_run()
            || warehouse.has_database(name)?
            || self.has_pending_in(&warehouse.database_path(name)?)
        {
            return Ok(());
        }
        let message = format!("there is no database `{name}`");
        Err(Error::new("SCHEMA_NOT_FOUND", message).with_help("make it with CREATE DATABASE"))
    }
}

fn kind_of(statement: &CreateTable) -> TableKind {
    match statement.is_hive {
        true => TableKind::Hive,
        false => TableKind::DataSource,
    }
}

fn is_overwrite_mode(option: &str) -> bool {
    option.eq_ignore_ascii_case("partitionOverwriteMode")
}

/// The names in the folders `name=value` between a dataset's root and its files.
fn partition_keys(source: &dyn Source) -> Vec<String> {
    let root = source.dataset().map(|it| path_of(&it)).unwrap_or_default();
    let file = source.files().pop().map(|it| comparable_path(&it.path));
    let folders = file
        .as_deref()
        .and_then(|it| it.strip_prefix(root).ok()?.parent());
    let keys = folders.into_iter().flatten();
    let keys = keys.filter_map(|folder| Some(folder.to_str()?.split_once('=')?.0));
    keys.map(String::from).collect()
}
