//! Making and dropping tables and databases.

use std::fs;

use tributary_io::{Location, SinkRequest, SourceRequest};
use tributary_plan::{Error, Field, Result, SaveMode, Schema, Source};
use tributary_sql::ast::{CreateTable, Name};

use super::{
    DEFAULT_DATABASE, TableDefinition, TablePlace, already_exists, is_delta, local, path_of,
};
use crate::{DataFrameWriter, Session};

/// Makes a database's folder be there, in a store that has no empty ones.
const DATABASE_MARK: &str = "_database";

impl Session {
    /// `CREATE TABLE` without a query, which stores only the definition.
    pub(crate) fn create_table(&self, table: &CreateTable) -> Result<()> {
        let place = self.place(&table.name, &self.database())?;
        let replaces = match self.definition(&place)? {
            Some(_) if table.if_not_exists => return Ok(()),
            Some(_) if table.replace || self.pending().is_rehearsal() => true,
            Some(_) => return Err(already_exists(&place)),
            None => false,
        };
        let (format, options) = (&table.files.format, &table.files.options);
        let (mut columns, mut keys) = (table.columns.clone(), table.partition_by.clone());
        if columns.is_empty() {
            let files = SourceRequest {
                format: format.clone(),
                options: options.iter().cloned().collect(),
                ..SourceRequest::default()
            };
            let source = self.open(&files, &self.settings())?;
            columns = source.schema().to_vec();
            if keys.is_empty() {
                keys = partition_keys(&*source);
            }
        }
        let definition = TableDefinition::new(format, &columns, &keys, options.clone())?;
        let definition = definition.with_properties(&table.properties);
        let is_new_delta = is_delta(format) && !table.columns.is_empty();
        let mut request = definition.request(&place, SaveMode::Ignore);
        let for_delta = [options.clone(), definition.delta_options(&table.properties)].concat();
        let for_delta = for_delta
            .into_iter()
            .filter(|(key, _)| is_new_delta && key != "path");
        for_delta.for_each(|(key, value)| request.options.set(key, value));
        // A sink refuses an unknown format, a repeated name and a type that cannot be stored.
        if !definition.format.eq_ignore_ascii_case("orc") {
            self.open_sink(request.clone())?
                .check(&definition.schema()?)?;
        }
        if replaces {
            check_is_elsewhere(&definition, &place)?;
            if is_new_delta {
                self.try_out(&request, &columns)?;
            }
            self.drop_table(&table.name)?;
        }
        if self.pending().plan_table(&place.path(), Some(&definition)) {
            return Ok(());
        }
        check_is_free(&place)?;
        if is_new_delta {
            self.write_no_rows(request, &columns.into())?;
        }
        place
            .definition_file()
            .write(definition.to_json()?.as_bytes())
    }

    /// Delta finds some mistakes only as it writes, and by then the table that it replaces is gone.
    fn try_out(&self, request: &SinkRequest, columns: &[Field]) -> Result<()> {
        let folder = tempfile::tempdir();
        let folder =
            folder.map_err(|error| Error::plain(format!("cannot make a folder: {error}")))?;
        let mut request = request.clone();
        request.path = folder.path().join("trial").display().to_string();
        request.options.set("path", &request.path);
        self.write_no_rows(request, &columns.into())
    }

    fn write_no_rows(&self, request: SinkRequest, columns: &Schema) -> Result<()> {
        match self.open_sink(request)?.stage(columns, &self.settings())? {
            Some(mut staged) => staged.prepare().and_then(|_| staged.commit(0)),
            None => Ok(()),
        }
    }

    /// `CREATE TABLE ... AS`, or `None` if the table is there and is to be left alone.
    pub(crate) fn create_table_as(&self, table: &CreateTable) -> Result<Option<DataFrameWriter>> {
        let Some((query, origin)) = &table.query else {
            return Ok(None);
        };
        if !table.columns.is_empty() {
            return Err(Error::plain(
                "a table made by a query takes its columns from it",
            ));
        }
        let exists = match self.backend() {
            Some(backend) => self.catalog_table(&**backend, &table.name)?.is_some(),
            None => self
                .definition(&self.place(&table.name, &self.database())?)?
                .is_some(),
        };
        let mode = match table.replace || exists && self.pending().is_rehearsal() {
            true => SaveMode::Overwrite,
            false if exists && table.if_not_exists => return Ok(None),
            false => SaveMode::ErrorIfExists,
        };
        let writer = self.query(query, origin)?.write().mode(mode);
        let writer = writer
            .format(&table.files.format)
            .options(table.files.options.clone());
        let writer = writer.option("partitionOverwriteMode", "static");
        let writer = writer.partition_by(&table.partition_by);
        let writer = match is_delta(&table.files.format) && mode == SaveMode::Overwrite {
            true => writer.option("overwriteSchema", true),
            false => writer,
        };
        writer
            .into_table_named(&table.name, &table.properties)
            .map(Some)
    }

    /// Rows at a `LOCATION` stay where they are.
    pub(crate) fn drop_table(&self, name: &[Name]) -> Result<()> {
        let place = self.place(name, &self.database())?;
        let definition = self.definition(&place)?;
        let definition = definition.ok_or_else(|| self.no_such_table(&place))?;
        self.check_is_unread(&place.path())?;
        if !self.pending().plan_table(&place.path(), None) {
            remove(&place)?;
        }
        self.refresh_views_at(&local(&definition.path(&place)));
        Ok(())
    }

    pub(crate) fn create_database(&self, name: &str, if_not_exists: bool) -> Result<()> {
        let folder = self.database_folder(name)?;
        if self.pending().is_rehearsal() {
            return Ok(());
        }
        if folder.exists()? && !if_not_exists {
            let message = format!("the database `{name}` already exists");
            return Err(Error::new("SCHEMA_ALREADY_EXISTS", message));
        }
        match folder.as_local() {
            Some(path) => fs::create_dir_all(path).map_err(cannot("make", &folder)),
            None => folder.join(DATABASE_MARK).write(b""),
        }
    }

    pub(crate) fn check_database_exists(&self, name: &str) -> Result<()> {
        let is_given = name.eq_ignore_ascii_case(DEFAULT_DATABASE) || self.pending().is_rehearsal();
        if is_given || self.database_folder(name)?.exists()? {
            return Ok(());
        }
        let message = format!("there is no database `{name}`");
        Err(Error::new("SCHEMA_NOT_FOUND", message).with_help("make it with CREATE DATABASE"))
    }
}

/// The names in the folders `name=value` between a dataset's root and its files.
fn partition_keys(source: &dyn Source) -> Vec<String> {
    let root = source.dataset().map(|it| path_of(&it)).unwrap_or_default();
    let file = source.files().pop().map(|it| local(&it.path));
    let folders = file
        .as_deref()
        .and_then(|it| it.strip_prefix(root).ok()?.parent());
    let keys = folders.into_iter().flatten();
    let keys = keys.filter_map(|folder| Some(folder.to_str()?.split_once('=')?.0));
    keys.map(String::from).collect()
}

fn cannot<'a>(verb: &'a str, place: &'a Location) -> impl Fn(std::io::Error) -> Error + 'a {
    move |error| Error::plain(format!("cannot {verb} {place}: {error}"))
}

/// To replace a table is to remove its folder.
fn check_is_elsewhere(new: &TableDefinition, place: &TablePlace) -> Result<()> {
    let location = new.location.as_deref().map(local);
    match location.is_some_and(|it| it.starts_with(place.path())) {
        true => Err(Error::plain(format!(
            "to replace `{}` would remove the files at its new location",
            place.name
        ))),
        false => Ok(()),
    }
}

fn check_is_free(place: &TablePlace) -> Result<()> {
    let folder = &place.folder;
    // A store may go on listing a folder that has become empty.
    for name in folder.names()?.iter().filter(|it| !it.starts_with('.')) {
        if folder.join(name).exists()? {
            let message = format!("{folder} holds files that are no table's");
            return Err(Error::new("LOCATION_ALREADY_EXISTS", message));
        }
    }
    Ok(())
}

/// The table goes in one step; its files can then take their time.
fn remove(place: &TablePlace) -> Result<()> {
    let folder = &place.folder;
    let Some(path) = folder.as_local() else {
        return place
            .definition_file()
            .remove()
            .and_then(|()| folder.remove());
    };
    if local(".").starts_with(path) {
        let name = &place.name;
        return Err(Error::plain(format!(
            "`{name}` holds the working directory"
        )));
    }
    let dropped = path.with_file_name(format!(".{}.dropped", folder.name()));
    let _ = fs::remove_dir_all(&dropped);
    fs::rename(path, &dropped).map_err(cannot("drop", folder))?;
    Location::local(dropped).remove()
}
