//! The warehouse's tables as a session's statements see and change them.

mod change;
mod insert;
mod statements;

use tributary_catalog::{TableDefinition, TablePlace, Warehouse};
use tributary_io::Removal;
use tributary_plan::{Error, Result};
use tributary_sql::ast::Name;

pub(crate) use self::change::TableChange;
use crate::Session;

impl Session {
    fn warehouse(&self) -> Result<Warehouse> {
        let path = self.get("spark.sql.warehouse.dir").unwrap_or_default();
        Warehouse::at(&path, self.settings())
    }

    pub(crate) fn place(&self, name: &[Name], current_database: &str) -> Result<TablePlace> {
        self.warehouse()?.place(name, current_database)
    }

    /// With all that earlier statements of the transaction have done to the table.
    pub(crate) fn definition(&self, place: &TablePlace) -> Result<Option<TableDefinition>> {
        self.commit_writes_at(&place.path())?;
        match self.table_change(&place.path()) {
            Some(change) => Ok(change.definition),
            None => place.definition(),
        }
    }

    /// What must go from a table's folder if that table, as it is now, is dropped or replaced.
    fn removal_at(&self, place: &TablePlace, table: Option<&TableDefinition>) -> Removal {
        match (self.table_change(&place.path()), table) {
            (Some(change), _) if change.is_new || table.is_none() => change.removes,
            (_, Some(table)) => place.removal_of(table),
            (_, None) => Removal::Nothing,
        }
    }

    /// Those of the current database, in order.
    pub(crate) fn table_names(&self) -> Vec<String> {
        let (database, warehouse) = (self.database(), self.warehouse());
        let committed = warehouse.and_then(|it| it.table_names(&database));
        let mut names = std::collections::BTreeSet::from_iter(committed.unwrap_or_default());
        for change in self.table_changes() {
            let name = change.place.folder.name();
            let here = self.place(&[name.as_str().into()], &database);
            if here.is_ok_and(|it| it.path() == change.place.path()) {
                names.remove(&name);
                names.extend(change.definition.map(|_| name));
            }
        }
        names.into_iter().collect()
    }

    pub(crate) fn no_such_table(&self, place: &TablePlace) -> Error {
        let message = format!("there is no table `{}`", place.name);
        Error::new("TABLE_OR_VIEW_NOT_FOUND", message)
            .with_name_parameter("relationName", place.name.split('.'))
            .suggesting(&place.name, self.table_names())
    }
}
