//! Writing to a table: which column goes where, and Spark's ANSI rules for storing a value.

use tributary_io::SourceRequest;
use tributary_plan::{DataType, Error, Field, Result, SaveMode, Schema};
use tributary_sql::ast::{Expression, Insert, Kind, Name, same_name};

use super::{DEFINITION_FILE, TableDefinition, TablePlace, already_exists, is_delta, local};
use crate::backend::TableWrite;
use crate::hooked::Hook;
use crate::names::name_parts;
use crate::{DataFrame, DataFrameWriter, Session};

impl DataFrameWriter {
    /// Makes the warehouse table `name` or `database.name` the place to write to. An append matches
    /// columns by name. So does a dynamic overwrite; any other defines the table anew.
    /// With the option `path`, the rows are kept there.
    pub fn into_table(self, name: &str) -> Result<Self> {
        self.into_table_named(&name_parts(name), &[])
    }

    pub(super) fn into_table_named(
        mut self,
        name: &[Name],
        properties: &[(String, String)],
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
        let (mode, path) = (self.request.mode, self.request.options.get("path"));
        let existing = session.definition(&place)?;
        let keeps_definition = |table: &TableDefinition| match mode {
            SaveMode::Overwrite if is_delta(&table.format) => {
                is_delta(&self.request.format) && path.is_none()
            }
            SaveMode::Overwrite => self.is_dynamic() && !self.request.partition_by.is_empty(),
            _ => mode == SaveMode::Append,
        };
        match existing {
            Some(_) if mode == SaveMode::ErrorIfExists => return Err(already_exists(&place)),
            Some(table) if mode == SaveMode::Ignore => return self.into_existing(&table, &place),
            Some(table) if keeps_definition(&table) => {
                return self
                    .options(table.delta_options(properties))
                    .adding_to(&table, &place);
            }
            Some(_) => {}
            None if path.is_some() => {}
            None if session.pending().is_rehearsal() => self.request.mode = SaveMode::Overwrite,
            // A folder that is not a table is not ours to change.
            None => self.request.mode = SaveMode::ErrorIfExists,
        }
        let request = &self.request;
        let options = request
            .options
            .iter()
            .map(|(key, value)| (key.into(), value.into()));
        let schema = self.frame.schema();
        let table = TableDefinition::new(&request.format, &schema, &request.partition_by, options)?;
        let table = table.with_properties(properties);
        match table.location.is_some() || is_delta(&table.format) {
            true => self.hook = Some(Hook::Define(place.definition_file(), table.to_json()?)),
            false => self.request.companion = Some((DEFINITION_FILE.into(), table.to_json()?)),
        }
        let options = [table.options.clone(), table.delta_options(properties)].concat();
        Ok(self.options(options).option("path", table.path(&place)))
    }

    fn adding_to(mut self, table: &TableDefinition, place: &TablePlace) -> Result<Self> {
        let (asked, name) = (&self.request, &place.name);
        let own_path = table.path(place);
        if (asked.options.get("path")).is_some_and(|path| local(path) != local(&own_path)) {
            let message = format!(
                "`{name}` is at {}, not at the `path`",
                local(&own_path).display()
            );
            return Err(Error::plain(message));
        }
        // Its log holds a write to its columns and partitions.
        if is_delta(&table.format) && is_delta(&asked.format) {
            return Ok(self.option("path", own_path));
        }
        let keys = table.partition_by.join(", ");
        let same_keys = asked.partition_by.join(", ").eq_ignore_ascii_case(&keys);
        if !asked.format.eq_ignore_ascii_case(&table.format)
            || !same_keys && !asked.partition_by.is_empty()
        {
            let format = &table.format;
            let message =
                format!("`{name}` is {format} partitioned by ({keys}), and this write is not");
            return Err(Error::plain(message));
        }
        let values = self.frame.relation().columns();
        let values = values.map(|(name, value)| (name.clone(), value)).collect();
        self.frame = stored(&self.frame, values, &table.schema()?, &place.name)?;
        self.into_existing(table, place)
    }

    /// The table's own options win, since its files are all read by them.
    fn into_existing(mut self, table: &TableDefinition, place: &TablePlace) -> Result<Self> {
        let request = table.request(place, self.request.mode);
        for (key, value) in request.options.iter() {
            self.request.options.set(key, value);
        }
        if is_delta(&table.format) {
            return Ok(self.format(&request.format));
        }
        if table.location.is_none() {
            self.request.companion = Some((DEFINITION_FILE.into(), table.to_json()?));
        }
        Ok(self
            .format(&request.format)
            .partition_by(request.partition_by))
    }
}

impl Session {
    fn columns_of(&self, table: &TableDefinition, place: &TablePlace) -> Result<Schema> {
        let files = table.files(place)?;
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
        let mode = save_mode(insert);
        let writer = stored(&frame, values, &schema, &place.name)?
            .write()
            .mode(mode);
        let mut writer = writer.into_existing(&table, &place)?;
        let has_free_keys = fixed.len() < table.partition_by.len();
        if insert.overwrite && !fixed.is_empty() && !(has_free_keys && writer.is_dynamic()) {
            let keys = fixed.into_iter().map(|(_, value)| value).collect();
            let keys = self
                .range(0..1)?
                .project_strictly(keys)?
                .rows_unrecorded()?;
            writer.request.replaced_partition = keys.concat();
            writer = writer.option("partitionOverwriteMode", "dynamic");
        }
        Ok(writer)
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
        if request.format.eq_ignore_ascii_case("jdbc") {
            // An INSERT changes a table's rows, and not its definition.
            writer = writer.option("truncate", true);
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
    let (to, is_try) = (to.clone(), false);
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
