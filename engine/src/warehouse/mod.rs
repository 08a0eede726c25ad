//! Tables that outlive a session.
//!
//! A table is the folder `name`, or `database.db/name`, in `spark.sql.warehouse.dir`, as in Spark.
//! There is no metastore: a table's definition is a file in its folder, so one exchange of folders
//! changes its rows and its definition together. A table with a `LOCATION` has only that file there.
//! Of a Delta table, the log says what its columns are.

mod definition;
mod insert;
mod statements;

use std::path::PathBuf;
use std::sync::Arc;

use tributary_io::Location;
use tributary_plan::{DatasetName, Error, Result, Settings};
use tributary_sql::ast::Name;

pub(crate) use definition::TableDefinition;

use crate::Session;

pub(crate) const DEFAULT_DATABASE: &str = "default";
pub(crate) const DEFINITION_FILE: &str = "_table.json";

/// Where a table is, or would be.
pub(crate) struct TablePlace {
    pub name: String,
    pub folder: Location,
    settings: Arc<Settings>,
}

impl TablePlace {
    fn path(&self) -> PathBuf {
        path_of(&self.folder.dataset())
    }

    fn definition_file(&self) -> Location {
        self.folder.join(DEFINITION_FILE)
    }
}

pub(crate) fn is_delta(format: &str) -> bool {
    format.eq_ignore_ascii_case("delta")
}

/// A dataset as a path, which tells whether it overlaps another.
pub(crate) fn path_of(dataset: &DatasetName) -> PathBuf {
    match dataset.namespace.as_str() {
        "file" => dataset.name.clone().into(),
        _ => dataset.url().into(),
    }
}

/// As [`path_of`], for a path or a URL as it was written.
pub(crate) fn local(path: &str) -> PathBuf {
    let dataset = tributary_io::dataset_at(&[path.into()]);
    dataset.map_or_else(|_| path.into(), |it| path_of(&it))
}

/// Spark's rule, which also keeps a name inside the warehouse.
fn folder_name(name: &str) -> Result<String> {
    if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
        let message = format!("`{name}` must be made of letters, digits and `_`");
        return Err(Error::new("INVALID_SCHEMA_OR_RELATION_NAME", message));
    }
    Ok(name.to_lowercase())
}

impl Session {
    fn database_folder(&self, database: &str) -> Result<Location> {
        let warehouse = self.get("spark.sql.warehouse.dir").unwrap_or_default();
        let warehouse = Location::parse(&warehouse, &self.settings())?.absolute();
        Ok(match folder_name(database)?.as_str() {
            DEFAULT_DATABASE => warehouse,
            name => warehouse.join(format!("{name}.db")),
        })
    }

    pub(crate) fn place(&self, name: &[Name], current_database: &str) -> Result<TablePlace> {
        let (database, table) = match name {
            [table] => (current_database, table),
            [database, table] => (&**database, table),
            [catalog, database, table] if catalog.eq_ignore_ascii_case("spark_catalog") => {
                (&**database, table)
            }
            _ => return Err(Error::unsupported("a catalog other than spark_catalog")),
        };
        Ok(TablePlace {
            name: name.join("."),
            folder: self.database_folder(database)?.join(folder_name(table)?),
            settings: self.settings(),
        })
    }

    pub(crate) fn definition(&self, place: &TablePlace) -> Result<Option<TableDefinition>> {
        self.check_is_committed(&place.path())?;
        if let Some(planned) = self.pending().planned_table(&place.path()) {
            return Ok(planned);
        }
        let file = place.definition_file();
        let read = |text: &[u8]| TableDefinition::from_json(text, &file);
        file.read()?.as_deref().map(read).transpose()
    }

    /// Those of the current database, in order.
    pub(crate) fn table_names(&self) -> Vec<String> {
        let Ok(folder) = self.database_folder(&self.database()) else {
            return Vec::new();
        };
        let is_defined = |name: &String| folder.join(name).join(DEFINITION_FILE).exists();
        let mut names = folder.names().unwrap_or_default();
        names.retain(|name| !name.starts_with('.') && is_defined(name).unwrap_or(false));
        names
    }

    pub(crate) fn no_such_table(&self, place: &TablePlace) -> Error {
        let message = format!("there is no table `{}`", place.name);
        Error::new("TABLE_OR_VIEW_NOT_FOUND", message).suggesting(&place.name, self.table_names())
    }
}

fn already_exists(place: &TablePlace) -> Error {
    let message = format!("the table `{}` already exists", place.name);
    Error::new("TABLE_OR_VIEW_ALREADY_EXISTS", message)
}
