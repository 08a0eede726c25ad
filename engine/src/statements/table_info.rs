//! What `DESCRIBE` says of a table or a view, for a program to read.

use tributary_plan::{Result, Schema};

use super::describe;
use crate::session::names::name_parts;
use crate::session::{Session, lookup};

/// From [`Session::table_info`].
#[derive(Clone, Debug)]
pub struct TableInfo {
    /// Its name, without the database's.
    pub name: String,
    /// `None` for a temporary view that is not global.
    pub database: Option<String>,
    /// What kind of relation it is.
    pub table_type: TableType,
    /// The format of a table of the warehouse.
    pub format: Option<String>,
    /// What `COMMENT` has said of it.
    pub comment: Option<String>,
    /// Its columns as they were declared.
    pub schema: Schema,
    /// The columns that its folders are named after.
    pub partition_by: Vec<String>,
    /// The columns of its `CLUSTERED BY`.
    pub bucket_by: Vec<String>,
    /// Whether `CACHE TABLE` has asked for its rows to be kept.
    pub is_cached: bool,
}

/// The kinds of relation that a name can stand for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TableType {
    /// A table whose files are in the warehouse, and are removed with it.
    Managed,
    /// A table with a location of its own, or in a catalog that the program has registered.
    External,
    /// A view that is stored in the warehouse.
    View,
    /// A temporary view, global or not.
    Temporary,
}

impl Session {
    /// Describes the table or the view `name` or `database.name`.
    pub fn table_info(&self, name: &str) -> Result<TableInfo> {
        let parts = name_parts(name);
        let mut from_last = parts.iter().rev().map(ToString::to_string);
        let mut info = TableInfo {
            name: from_last.next().unwrap_or_default(),
            database: from_last.next(),
            table_type: TableType::External,
            format: None,
            comment: None,
            schema: describe::columns(self, &parts)?,
            partition_by: Vec::new(),
            bucket_by: Vec::new(),
            is_cached: false,
        };
        if let Some((place, table)) = describe::definition(self, &parts)? {
            info.table_type = match (&table.sql, &table.location) {
                (Some(_), _) => TableType::View,
                (_, Some(_)) => TableType::External,
                _ => TableType::Managed,
            };
            info.format = table.sql.is_none().then_some(table.format);
            info.is_cached = self.cache().has_table(&place.path());
            (info.name, info.database) = (place.folder.name(), Some(place.database));
            (info.comment, info.partition_by) = (table.comment, table.partition_by);
            info.bucket_by = table.buckets.map(|it| it.columns).unwrap_or_default();
        } else if parts.len() == 1 || lookup::global_key(&parts).is_some() {
            info.table_type = TableType::Temporary;
            info.is_cached = self.views().get(name).is_some_and(|it| it.is_cached);
        }
        Ok(info)
    }
}
