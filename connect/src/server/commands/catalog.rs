//! `spark.catalog`. Each call is answered with rows, whose columns a client reads by position.

use std::collections::BTreeMap;

use tributary::ast::{Alteration, Caching, CreateTable, DatabaseChange, Listing, Name, same_name};
use tributary::names::{identifier, name_parts, qualified};
use tributary::plan::DatasetName;
use tributary::{
    DataFrame, DataType, Error, Field, Result, StatementKind, TableInfo, TableType, Value,
};
use tributary_connect_proto::catalog::{Catalog, CatalogCall, ListInDatabase, NameInDatabase};
use tributary_connect_proto::types as proto;

use super::statements::execute_one;
use super::write::new_table;
use crate::server::planner::{Planner, frame_of_rows};
use crate::types::schema_of;

const CATALOG: &str = "spark_catalog";

/// The columns of each kind of answer.
const DATABASE: &str = "name string, catalog string, description string, locationUri string";
const TABLE: &str = "name string, catalog string, namespace array<string>, description string, tableType string, isTemporary boolean";
const FUNCTION: &str = "name string, catalog string, namespace array<string>, description string, className string, isTemporary boolean";
const COLUMN: &str = "name string, description string, dataType string, nullable boolean, isPartition boolean, isBucket boolean, isCluster boolean";

type Row = Vec<Value>;

pub(in crate::server) fn call(planner: &mut Planner, call: Catalog) -> Result<DataFrame> {
    use CatalogCall as C;
    use StatementKind as S;
    let call = call
        .kind
        .ok_or_else(|| Error::unsupported("a call of the catalog of a later version of Spark"))?;
    let mut catalog = Calls(planner);
    match call {
        C::CurrentCatalog(()) => catalog.one(CATALOG.into(), DataType::String),
        C::SetCurrentCatalog(it) if same_name(&it.text, CATALOG) => catalog.run(S::Use(None)),
        C::SetCurrentCatalog(it) => Err(Error::new(
            "CATALOG_NOT_FOUND",
            format!("there is no catalog `{}`", it.text),
        )),
        C::ListCatalogs(it) => {
            let mut names = catalog.list(Listing::Catalogs)?;
            names.retain(|row| {
                it.text
                    .as_ref()
                    .is_none_or(|pattern| matches(pattern, &text(&row[0])))
            });
            catalog.rows(
                "name string, description string",
                names
                    .into_iter()
                    .map(|row| vec![row[0].clone(), Value::Null])
                    .collect(),
            )
        }

        C::CurrentDatabase(()) => {
            let name = catalog.current_database()?;
            catalog.one(name.as_str().into(), DataType::String)
        }
        C::SetCurrentDatabase(it) => catalog.run(S::Use(Some(database_name(&it.text)))),
        C::ListDatabases(it) => {
            let names = catalog.list(Listing::Databases { pattern: it.text })?;
            let rows = names
                .iter()
                .map(|row| catalog.database(&identifier(&text(&row[0]))))
                .collect::<Result<_>>()?;
            catalog.rows(DATABASE, rows)
        }
        C::GetDatabase(it) => catalog
            .database(&it.text)
            .and_then(|row| catalog.rows(DATABASE, vec![row])),
        C::DatabaseExists(it) => {
            let found = catalog.database(&it.text);
            catalog.exists(found)
        }
        C::CreateDatabase(it) => catalog.run(S::CreateDatabase {
            name: database_name(&it.db_name),
            if_not_exists: it.if_not_exists,
            details: vec![DatabaseChange::SetProperties(
                it.properties.into_iter().collect(),
            )],
        }),
        C::DropDatabase(it) => catalog.run(S::DropDatabase {
            name: database_name(&it.db_name),
            if_exists: it.if_exists,
            cascades: it.cascade,
        }),

        C::ListTables(ListInDatabase { db_name, pattern }) => catalog.tables(Listing::Tables {
            database: db_name.as_deref().map(database_name),
            pattern,
            extended: false,
        }),
        C::ListViews(ListInDatabase { db_name, pattern }) => catalog.tables(Listing::Views {
            database: db_name.as_deref().map(database_name),
            pattern,
        }),
        C::GetTable(it) => catalog.rows(TABLE, vec![table_row(catalog.info(&it)?)]),
        C::TableExists(it) => catalog.exists(catalog.info(&it)),
        C::ListColumns(it) => catalog.rows(COLUMN, column_rows(&catalog.info(&it)?)),
        C::ListPartitions(it) => catalog.run(S::Show(Listing::Partitions(
            name_parts(&it.text),
            Vec::new(),
        ))),
        C::GetTableProperties(it) => {
            catalog.run(S::Show(Listing::Properties(name_parts(&it.text), None)))
        }
        C::GetCreateTableString(it) if it.as_serde => {
            Err(Error::unsupported("SHOW CREATE TABLE AS SERDE"))
        }
        C::GetCreateTableString(it) => {
            catalog.run(S::Show(Listing::CreateTable(name_parts(&it.table_name))))
        }
        C::CreateTable(it) => {
            let table = declared(&it.table_name, it.source, it.path, it.schema, it.options)?;
            catalog.run(S::CreateTable(CreateTable {
                comment: it.description,
                ..table
            }))
        }
        C::CreateExternalTable(it) => catalog.run(S::CreateTable(declared(
            &it.table_name,
            it.source,
            it.path,
            it.schema,
            it.options,
        )?)),
        C::DropTable(it) => catalog.run(S::DropTable {
            name: name_parts(&it.table_name),
            if_exists: it.if_exists,
        }),
        C::DropView(it) => catalog.run(S::DropView {
            name: name_parts(&it.view_name),
            if_exists: it.if_exists,
        }),
        C::DropTempView(it) => catalog.drop_temporary(name_parts(&it.text)),
        C::DropGlobalTempView(it) => {
            catalog.drop_temporary([vec!["global_temp".into()], name_parts(&it.text)].concat())
        }
        C::TruncateTable(it) => catalog.run(S::Truncate(name_parts(&it.text), Vec::new())),
        C::AnalyzeTable(it) => {
            catalog.run(S::Analyze(Some(name_parts(&it.table_name)), Vec::new()))
        }
        C::RecoverPartitions(it) => catalog.run(S::Alter {
            name: name_parts(&it.text),
            is_view: false,
            change: Alteration::RecoverPartitions,
        }),

        C::ListFunctions(ListInDatabase { db_name, pattern }) => {
            let database = db_name.as_deref().map(database_name);
            let names = catalog.list(Listing::Functions {
                database,
                pattern,
                built_in: true,
                users: true,
            })?;
            catalog.rows(
                FUNCTION,
                names
                    .iter()
                    .map(|row| function_row(&text(&row[0])))
                    .collect(),
            )
        }
        C::GetFunction(it) => catalog
            .function(&it)
            .and_then(|row| catalog.rows(FUNCTION, vec![row])),
        C::FunctionExists(it) => {
            let found = catalog.function(&it);
            catalog.exists(found)
        }

        C::IsCached(it) => catalog.one(
            Value::Boolean(catalog.0.session.table_info(&it.text)?.is_cached),
            DataType::Boolean,
        ),
        C::CacheTable(it) => catalog.run(S::Cache(it.table_name.into(), Caching::Lazy)),
        C::UncacheTable(it) => catalog.run(S::Uncache {
            name: it.text.into(),
            if_exists: false,
        }),
        C::ClearCache(()) => catalog.run(S::ClearCache),
        C::RefreshTable(it) => catalog.run(S::Refresh(it.text.into())),
        C::RefreshByPath(it) => {
            let path = std::path::absolute(it.text.strip_prefix("file:").unwrap_or(&it.text))
                .unwrap_or_default();
            let session = &catalog.0.session;
            session.refresh_at(&path);
            catalog.0.client.frames().note_write(&DatasetName {
                namespace: "file".into(),
                name: path.display().to_string(),
            });
            catalog.rows_of([].into(), Vec::new())
        }
    }
}

struct Calls<'p, 'a>(&'p mut Planner<'a>);

impl Calls<'_, '_> {
    /// Gives the statement's rows, or a frame without any.
    fn run(&mut self, statement: StatementKind) -> Result<DataFrame> {
        let executed = execute_one(self.0, statement);
        self.0.client.note_change();
        executed?
            .0
            .map_or_else(|| self.rows_of([].into(), Vec::new()), Ok)
    }

    fn list(&mut self, listing: Listing) -> Result<Vec<Row>> {
        let (rows, _) = execute_one(self.0, StatementKind::Show(listing))?;
        rows.map_or(Ok(Vec::new()), |it| it.rows_unrecorded())
    }

    fn rows(&self, columns: &str, rows: Vec<Row>) -> Result<DataFrame> {
        self.rows_of(tributary::plan::parse_schema(columns)?, rows)
    }

    fn rows_of(&self, schema: tributary::Schema, rows: Vec<Row>) -> Result<DataFrame> {
        frame_of_rows(&self.0.session, schema, &rows)
    }

    fn one(&self, value: Value, data_type: DataType) -> Result<DataFrame> {
        self.rows_of([Field::new("value", data_type)].into(), vec![vec![value]])
    }

    /// Only an error that says that there is no such thing means no. Any other is passed on, so
    /// that a program does not create again what merely could not be read.
    fn exists<T>(&self, found: Result<T>) -> Result<DataFrame> {
        const ABSENT: [&str; 3] = [
            "SCHEMA_NOT_FOUND",
            "TABLE_OR_VIEW_NOT_FOUND",
            "UNRESOLVED_ROUTINE",
        ];
        match found {
            Err(error) if !error.class().is_some_and(|it| ABSENT.contains(&it)) => Err(error),
            found => self.one(Value::Boolean(found.is_ok()), DataType::Boolean),
        }
    }

    fn current_database(&mut self) -> Result<String> {
        Ok(self
            .list(Listing::CurrentDatabase)?
            .first()
            .map(|row| text(&row[1]))
            .unwrap_or_default())
    }

    fn database(&mut self, name: &str) -> Result<Row> {
        let lines = self.list(Listing::DescribeDatabase {
            name: database_name(name),
            extended: false,
        })?;
        let value = |key: &str| {
            lines
                .iter()
                .find(|row| text(&row[0]) == key)
                .map_or(Value::Null, |row| row[1].clone())
        };
        let comment = match (text(&value("Namespace Name")).as_str(), value("Comment")) {
            ("default", comment) if text(&comment).is_empty() => "default database".into(),
            (_, comment) => comment,
        };
        Ok(vec![
            value("Namespace Name"),
            CATALOG.into(),
            comment,
            value("Location"),
        ])
    }

    fn info(&self, it: &NameInDatabase) -> Result<TableInfo> {
        self.0.session.table_info(&qualified(&full_name(it)))
    }

    /// `listing` gives each one's database and name.
    fn tables(&mut self, listing: Listing) -> Result<DataFrame> {
        let mut rows = Vec::new();
        for listed in self.list(listing)? {
            let (database, name) = (text(&listed[0]), identifier(&text(&listed[1])));
            let db_name = (!database.is_empty()).then(|| identifier(&database));
            rows.push(table_row(self.info(&NameInDatabase { name, db_name })?));
        }
        self.rows(TABLE, rows)
    }

    fn drop_temporary(&mut self, name: Vec<Name>) -> Result<DataFrame> {
        let (database, view) = match &name[..] {
            [database, view] => (Some(database.clone()), view),
            _ => (None, &name[name.len() - 1]),
        };
        let is_it = |row: &Row| {
            row[2] == Value::Boolean(true)
                && same_name(&text(&row[1]), view)
                && text(&row[0]).is_empty() == database.is_none()
        };
        let exists = self
            .list(Listing::Views {
                database: database.clone(),
                pattern: None,
            })?
            .iter()
            .any(is_it);
        if exists {
            self.run(StatementKind::DropView {
                name,
                if_exists: true,
            })?;
        }
        self.one(Value::Boolean(exists), DataType::Boolean)
    }

    fn function(&mut self, it: &NameInDatabase) -> Result<Row> {
        let (mut parts, current) = (full_name(it), self.current_database()?);
        let name = parts.pop().unwrap_or_default();
        let listing = Listing::Functions {
            database: parts.last().cloned(),
            pattern: None,
            built_in: true,
            users: true,
        };
        let stored = format!(
            "{CATALOG}.{}.{name}",
            parts.last().map_or(&*current, |it| it)
        );
        let names = Vec::from_iter(self.list(listing)?.iter().map(|row| text(&row[0])));
        let found = names
            .iter()
            .find(|it| parts.is_empty() && same_name(it, &name) || same_name(it, &stored));
        found.map(|it| function_row(it)).ok_or_else(|| {
            Error::new(
                "UNRESOLVED_ROUTINE",
                format!("there is no function `{name}`"),
            )
        })
    }
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

/// Whether a name matches one of the alternatives of a `SHOW` pattern.
fn matches(pattern: &str, name: &str) -> bool {
    let expression =
        Vec::from_iter(pattern.trim().split('|').map(|it| it.replace('*', ".*"))).join("|");
    fancy_regex::Regex::new(&format!("(?i)^(?:{expression})$"))
        .is_ok_and(|it| it.is_match(name).unwrap_or(false))
}

/// A database's name, without our catalog's before it.
fn database_name(name: &str) -> Name {
    match &name_parts(name)[..] {
        [catalog, database] if same_name(catalog, CATALOG) => database.clone(),
        parts => parts.join(".").into(),
    }
}

fn full_name(it: &NameInDatabase) -> Vec<Name> {
    let database = it.db_name.as_deref().map(database_name);
    database.into_iter().chain(name_parts(&it.name)).collect()
}

fn declared(
    name: &str,
    format: Option<String>,
    path: Option<String>,
    schema: Option<proto::DataType>,
    mut options: BTreeMap<String, String>,
) -> Result<CreateTable> {
    options.extend(path.map(|it| ("path".into(), it)));
    let columns = schema
        .as_ref()
        .map(schema_of)
        .transpose()?
        .map(|it| it.to_vec());
    Ok(CreateTable {
        columns: columns.unwrap_or_default(),
        ..new_table(name, format, options)
    })
}

fn optional(text: Option<&str>) -> Value {
    text.map_or(Value::Null, Value::from)
}

fn table_row(info: TableInfo) -> Row {
    let is_temporary = info.table_type == TableType::Temporary;
    vec![
        info.name.as_str().into(),
        optional((!is_temporary).then_some(CATALOG)),
        Value::List(info.database.iter().map(|it| it.as_str().into()).collect()),
        optional(info.comment.as_deref()),
        format!("{:?}", info.table_type)
            .to_uppercase()
            .as_str()
            .into(),
        Value::Boolean(is_temporary),
    ]
}

fn column_rows(info: &TableInfo) -> Vec<Row> {
    let row = |field: &Field| {
        let is_among =
            |names: &[String]| Value::Boolean(names.iter().any(|it| same_name(it, &field.name)));
        vec![
            Value::String(field.name.clone()),
            optional(field.metadata.comment()),
            field.declared_type().as_str().into(),
            Value::Boolean(field.nullable),
            is_among(&info.partition_by),
            is_among(&info.bucket_by),
            Value::Boolean(false),
        ]
    };
    info.schema.iter().map(row).collect()
}

/// `listed` is the name as `SHOW FUNCTIONS` has it, which for a stored one has its database.
fn function_row(listed: &str) -> Row {
    let stored = listed
        .strip_prefix(CATALOG)
        .and_then(|it| it.strip_prefix('.')?.split_once('.'));
    vec![
        stored.map_or(listed, |(_, name)| name).into(),
        optional(stored.map(|_| CATALOG)),
        stored.map_or(Value::Null, |(database, _)| {
            Value::List([database.into()].into())
        }),
        Value::Null,
        Value::Null,
        Value::Boolean(stored.is_none()),
    ]
}
