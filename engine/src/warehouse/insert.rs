//! Writing to a table: which column goes where, and Spark's ANSI rules for storing a value.

use tributary_catalog::{TableDefinition, TableKind, TablePlace, comparable_path};
use tributary_io::{NewTable, Removal, SourceRequest};
use tributary_plan::{DataType, Error, Field, Result, SaveMode, Schema};
use tributary_sql::ast::{CreateTable, Expression, Insert, Kind, Name, same_name};

use super::TableChange;
use crate::backend::TableWrite;
use crate::names::name_parts;
use crate::{DataFrame, DataFrameWriter, Session};

const OVERWRITE_MODE: &str = "partitionOverwriteMode";

impl DataFrameWriter {
    /// Makes the warehouse table `name` or `database.name` the place to write to. An append matches
    /// columns by name. So does a dynamic overwrite; any other defines the table anew.
    /// With the option `path`, the rows are kept there.
    pub fn into_table(self, name: &str) -> Result<Self> {
        self.into_table_named(&name_parts(name), None)
    }

    pub(super) fn into_table_named(
        mut self,
        name: &[Name],
        statement: Option<&CreateTable>,
    ) -> Result<Self> {
        let session = self.frame.session().clone();
        if session.has_backend() {
            self.table = Some(TableWrite {
                name: name.to_vec(),
                insert: None,
            });
            return Ok(self);
        }
        let place = session.place(name, &session.database())?;
        self.table_folder = Some(place.path());
        let (mode, existing) = (self.request.mode, session.definition(&place)?);
        let is_committed = session
            .table_change(&place.path())
            .is_none_or(|it| !it.is_new);
        let has_log = |format: &str| session.capabilities(format).has_log;
        let keeps_definition = |table: &TableDefinition| match mode {
            // The log records the new columns, and keeps the earlier versions.
            SaveMode::Overwrite if has_log(&table.format) => {
                let is_alike = self.request.format.eq_ignore_ascii_case(&table.format);
                is_committed && is_alike && self.request.options.get("path").is_none()
            }
            SaveMode::Overwrite => self.is_dynamic() && !self.request.partition_by.is_empty(),
            _ => mode == SaveMode::Append,
        };
        let properties = statement
            .map(|it| session.log_properties(it))
            .unwrap_or_default();
        match &existing {
            Some(_) if mode == SaveMode::ErrorIfExists => Err(place.already_exists()),
            Some(table) if mode == SaveMode::Ignore => self.into_existing(table, &place),
            Some(table) if keeps_definition(table) && statement.is_none() => {
                self.adding_to(table, &place)
            }
            Some(table) if keeps_definition(table) => {
                let mut new = self.new_definition(statement)?;
                new.location.clone_from(&table.location);
                self.definition = Some(place.change(Removal::Nothing, Some(&new))?);
                self.options(properties).adding_to(table, &place)
            }
            _ => (self.options(properties)).into_new(&place, existing.as_ref(), statement),
        }
    }

    fn new_definition(&self, statement: Option<&CreateTable>) -> Result<TableDefinition> {
        let (session, request) = (self.frame.session(), &self.request);
        // As in Spark, all columns of a table that is made from a query are nullable.
        let schema = self.frame.relation().schema();
        if let Some(statement) = statement {
            return session.declared_table(statement, &schema, &request.partition_by);
        }
        let options = request.options.iter();
        let options = options.map(|(key, value)| (key.into(), value.into()));
        let format = (&*request.format, session.capabilities(&request.format));
        TableDefinition::new(format, &schema, &request.partition_by, options)
    }

    /// The write that makes a table, in the place of the `old` one if there is one.
    fn into_new(
        mut self,
        place: &TablePlace,
        old: Option<&TableDefinition>,
        statement: Option<&CreateTable>,
    ) -> Result<Self> {
        let (session, table) = (
            self.frame.session().clone(),
            self.new_definition(statement)?,
        );
        let has_log = session.capabilities(&table.format).has_log;
        let is_in_own_folder = comparable_path(&place.rows_path(&table)) == place.path();
        let mut change = TableChange {
            place: place.clone(),
            removes: session.removal_at(place, old),
            definition: Some(table.clone()),
            is_new: true,
            log_options: Vec::new(),
        };
        // An overwrite in the old table's own format is all that it takes to replace that table.
        let is_overwritten = |old: &TableDefinition| {
            is_in_own_folder && (old.format == table.format || self.request.stream.is_some())
        };
        if old.is_some_and(is_overwritten) && session.table_change(&place.path()).is_none() {
            change.removes = Removal::Nothing;
        } else if table.location.is_some() || old.is_some() {
            change.check()?;
        } else if change.removes != Removal::All {
            // A folder that is not a table is not ours to change.
            self.request.mode = match session.is_dry_run() {
                true => SaveMode::Overwrite,
                false => SaveMode::ErrorIfExists,
            };
        }
        let drops_folder = is_in_own_folder && change.removes == Removal::All;
        if drops_folder {
            self.request.mode = SaveMode::Overwrite;
            self.request.new_table = Some(NewTable {
                drops_folder,
                columns: None,
            });
        }
        match drops_folder || is_in_own_folder && !has_log {
            true => self.request.companion = Some(TablePlace::definition_file(&table)?),
            false => self.definition = Some(place.change(change.removes, Some(&table))?),
        }
        let options = table.options.iter().cloned();
        let options = options.filter(|(key, _)| !key.eq_ignore_ascii_case(OVERWRITE_MODE));
        Ok(self
            .options(options)
            .option("path", place.rows_path(&table)))
    }

    fn adding_to(mut self, table: &TableDefinition, place: &TablePlace) -> Result<Self> {
        let (asked, name) = (&self.request, &place.name);
        let own_path = comparable_path(&place.rows_path(table));
        if (asked.options.get("path")).is_some_and(|path| comparable_path(path) != own_path) {
            let message = format!("`{name}` is at {}, not at the `path`", own_path.display());
            return Err(Error::plain(message));
        }
        let is_alike = asked.format.eq_ignore_ascii_case(&table.format);
        // Its log holds a write to its columns and partitions.
        if is_alike && self.frame.session().capabilities(&table.format).has_log {
            return Ok(self.option("path", place.rows_path(table)));
        }
        let keys = table.partition_by.join(", ");
        let same_keys = asked.partition_by.join(", ").eq_ignore_ascii_case(&keys);
        if !is_alike || !same_keys && !asked.partition_by.is_empty() {
            let format = &table.format;
            let message =
                format!("`{name}` is {format} partitioned by ({keys}), and this write is not");
            return Err(Error::plain(message));
        }
        let values = self.frame.relation().columns();
        let values = values.map(|(name, value)| (name.clone(), value)).collect();
        self.frame = stored(&self.frame, values, &table.schema, &place.name)?;
        self.declared = Some(table.schema.clone());
        self.into_existing(table, place)
    }

    /// The table's own options win, since its files are all read by them.
    fn into_existing(mut self, table: &TableDefinition, place: &TablePlace) -> Result<Self> {
        let session = self.frame.session().clone();
        let request = place.sink_request(table, self.request.mode);
        for (key, value) in request.options.iter() {
            match key.eq_ignore_ascii_case(OVERWRITE_MODE) {
                true => self.request.options.set_default(key, value),
                false => self.request.options.set(key, value),
            }
        }
        (self.request.format, self.table_folder) = (request.format, Some(place.path()));
        let has_log = session.capabilities(&table.format).has_log;
        if !has_log {
            self.request.partition_by = request.partition_by;
            if comparable_path(&request.path) == place.path() {
                self.request.companion = Some(TablePlace::definition_file(table)?);
            }
        }
        match session.table_change(&place.path()) {
            Some(change) if change.empty_table().is_some() => {
                change.include_in(&mut self.request, has_log)?;
            }
            Some(change) => self.definition = Some(place.change(change.removes, Some(table))?),
            None => {}
        }
        Ok(self)
    }
}

impl Session {
    fn columns_of(&self, table: &TableDefinition, place: &TablePlace) -> Result<Schema> {
        let change = self.table_change(&place.path());
        if change.is_some_and(|it| it.empty_table().is_some()) {
            return Ok(table.schema.clone());
        }
        let files = place.source_request(table)?;
        match files.schema {
            Some(schema) => Ok(schema),
            None => Ok(self.open(&files, &self.settings())?.schema().clone()),
        }
    }

    pub(crate) fn insert_writer(&self, insert: &Insert) -> Result<DataFrameWriter> {
        if let [view] = &insert.table[..]
            && let Some(request) = self.connector_view(view)
        {
            return self.view_writer(insert, view, &request);
        }
        let place = self.place(&insert.table, &self.database())?;
        let table = self.definition(&place)?;
        let table = table.ok_or_else(|| self.no_such_table(&place))?;
        let schema = self.columns_of(&table, &place)?;
        let frame = self.query(&insert.query, &insert.query_origin)?;
        let fixed = fixed_keys(insert, &table, &schema)?;
        let values = named_values(insert, &frame, &schema, &fixed)?;
        let writer = stored(&frame, values, &schema, &place.name)?.write();
        let mut writer = writer
            .mode(save_mode(insert))
            .into_existing(&table, &place)?;
        if !self.capabilities(&table.format).has_log {
            writer.declared = Some(schema.clone());
        }
        let has_free_keys = fixed.len() < table.partition_by.len();
        if has_free_keys && table.kind == Some(TableKind::Hive) {
            self.check_hive_allows_free_keys(&table, fixed.is_empty())?;
            writer = writer.option(OVERWRITE_MODE, "dynamic");
        }
        if !insert.overwrite || has_free_keys && writer.is_dynamic() {
            return Ok(writer);
        }
        if has_free_keys && !insert.partition.is_empty() {
            self.check_kind_is_known(&table, &place)?;
        }
        if !fixed.is_empty() {
            let (names, keys): (Vec<_>, Vec<_>) = fixed.into_iter().unzip();
            let keys = self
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

    /// Spark writes Hive's Parquet and ORC tables itself, and heeds these settings only for others.
    fn check_hive_allows_free_keys(
        &self,
        table: &TableDefinition,
        are_all_free: bool,
    ) -> Result<()> {
        let settings = self.settings();
        let is_set =
            |key, value| (settings.given.get(key)).is_some_and(|it| it.eq_ignore_ascii_case(value));
        let forbidding = match &*table.format {
            "parquet" | "orc" => None,
            _ if is_set("hive.exec.dynamic.partition", "false") => {
                Some("hive.exec.dynamic.partition")
            }
            _ if are_all_free && is_set("hive.exec.dynamic.partition.mode", "strict") => {
                Some("hive.exec.dynamic.partition.mode")
            }
            _ => None,
        };
        forbidding.map_or(Ok(()), |key| {
            let message = format!("`{key}` forbids taking these partitions from the rows");
            Err(Error::plain(message).with_help("give their values in PARTITION (...)"))
        })
    }

    /// Hive's way to overwrite some partitions would drop all the others from any other table.
    fn check_kind_is_known(&self, table: &TableDefinition, place: &TablePlace) -> Result<()> {
        let mode = "spark.sql.sources.partitionOverwriteMode";
        let may_be_hive =
            table.kind.is_none() && ["avro", "orc", "parquet"].contains(&&*table.format);
        if !may_be_hive || self.settings().given.get(mode).is_some() {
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

    /// Columns that are given no value are left out, so that a database gives them their defaults.
    fn view_writer(
        &self,
        insert: &Insert,
        view: &str,
        request: &SourceRequest,
    ) -> Result<DataFrameWriter> {
        if !insert.partition.is_empty() {
            return Err(Error::unsupported("PARTITION in an INSERT into a view"));
        }
        let frame = self.query(&insert.query, &insert.query_origin)?;
        let mut schema = self.table(view)?.schema().to_vec();
        let values = named_values(insert, &frame, &schema, &[])?;
        schema.retain(|field| values.iter().any(|(name, _)| same_name(name, &field.name)));
        let mut writer = stored(&frame, values, &schema, view)?.write();
        // An INSERT changes a table's rows, and not its definition.
        if let Some(option) = self.capabilities(&request.format).keeps_definition_with {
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
}

fn save_mode(insert: &Insert) -> SaveMode {
    match insert.overwrite {
        true => SaveMode::Overwrite,
        false => SaveMode::Append,
    }
}

/// The query's columns and the fixed values, each with the name of the column that it goes into.
fn named_values(
    insert: &Insert,
    frame: &DataFrame,
    schema: &[Field],
    fixed: &[(Name, Expression)],
) -> Result<Vec<(Name, Expression)>> {
    let is_free = |name: &&Name| !fixed.iter().any(|(key, _)| same_name(key, name));
    let given: Vec<_> = frame.relation().columns().collect();
    let names: Vec<&Name> = match &insert.columns[..] {
        [] if insert.by_name => given.iter().map(|(name, _)| *name).collect(),
        [] => schema.iter().map(|it| &it.name).filter(is_free).collect(),
        listed => listed.iter().collect(),
    };
    if names.len() != given.len() {
        let (name, wanted, given) = (insert.table.join("."), names.len(), given.len());
        let message = format!("`{name}` takes {wanted} columns here, and the query has {given}");
        return Err(Error::new("INSERT_COLUMN_ARITY_MISMATCH", message));
    }
    let values = given.iter().map(|(_, it)| it.clone());
    let values = names.into_iter().cloned().zip(values);
    Ok(values.chain(fixed.iter().cloned()).collect())
}

/// The values that `PARTITION (...)` gives, which must be those of the table's first keys.
fn fixed_keys(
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
    let fixed = keys.iter().map_while(|key| {
        let (_, value) = insert
            .partition
            .iter()
            .find(|it| same_name(&it.0, &key.name))?;
        Some((key.name.clone(), cast(value.clone()?, &key.data_type)))
    });
    let fixed: Vec<_> = fixed.collect();
    match fixed.len() == insert.partition.iter().filter(|it| it.1.is_some()).count() {
        true => Ok(fixed),
        false => Err(Error::plain(
            "a partition key with a value may not follow one without",
        )),
    }
}

fn cast(value: Expression, to: &DataType) -> Expression {
    let (to, is_try) = (to.without_declarations(), false);
    Kind::Cast { value, to, is_try }.into()
}

/// The frame with the table's columns and types. A column that is given no value is null.
fn stored(
    frame: &DataFrame,
    values: Vec<(Name, Expression)>,
    schema: &[Field],
    table: &str,
) -> Result<DataFrame> {
    let given = frame.project_strictly(values.iter().map(|(_, it)| it.clone()).collect())?;
    let mut items = vec![None; schema.len()];
    for ((name, value), from) in values.into_iter().zip(given.schema().iter()) {
        let Some(position) = schema.iter().position(|it| same_name(&it.name, &name)) else {
            let message = format!("`{table}` has no column `{name}`");
            let error = Error::new("INCOMPATIBLE_DATA_FOR_TABLE.EXTRA_COLUMNS", message);
            return Err(error.suggesting(&name, schema.iter().map(|it| &it.name)));
        };
        let (from, to) = (&from.data_type, &schema[position].data_type);
        if !can_store(from, to) {
            let message = format!("`{name}` of `{table}` is {to}, and cannot safely take {from}");
            let error = Error::new("INCOMPATIBLE_DATA_FOR_TABLE.CANNOT_SAFELY_CAST", message);
            return Err(error.with_help("write the CAST"));
        }
        let value = if from == to { value } else { cast(value, to) };
        if items[position].replace(value).is_some() {
            let message = format!("`{name}` of `{table}` is given two values");
            return Err(Error::new("COLUMN_ALREADY_EXISTS", message));
        }
    }
    let items = items.into_iter().zip(schema).map(|(value, field)| {
        let null = || cast(crate::functions::expr("NULL").0, &field.data_type);
        value.unwrap_or_else(null).aliased(field.name.clone())
    });
    frame.project_strictly(items.collect())
}

fn can_store(from: &DataType, to: &DataType) -> bool {
    use DataType::*;
    match (from, to) {
        _ if from == to => true,
        (Void, _) => true,
        (Array(from), Array(to)) => can_store(from, to),
        (Map(key, value), Map(to_key, to)) => can_store(key, to_key) && can_store(value, to),
        (Struct(from), Struct(to)) => {
            // A cast goes by position, which would silently swap fields that are in another order.
            let is_elsewhere = |(from, beside): (&Field, &Field)| {
                let has = |field: &Field| same_name(&field.name, &from.name);
                !has(beside) && to.iter().any(has)
            };
            let pairs = || from.iter().zip(to.iter());
            from.len() == to.len()
                && !pairs().any(is_elsewhere)
                && pairs().all(|(from, to)| can_store(&from.data_type, &to.data_type))
        }
        (_, String) => !from.is_nested(),
        (Date | Timestamp | TimestampNtz, Date | Timestamp | TimestampNtz) => true,
        _ => from.is_numeric() && to.is_numeric(),
    }
}
