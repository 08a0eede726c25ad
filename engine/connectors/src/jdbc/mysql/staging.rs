//! The staging table of a MySQL write. A transaction does not cover tables, so it is created on a
//! connection of its own, and renamed into place after the commit.

use tributary_plan::Result;

use super::sql::{is_table, quote, string, table_sql};
use crate::jdbc::database::{
    Alteration, Connection, Definition, LOCK_TIMEOUT_SECONDS, NewTable, StagingTable, TableName,
    is_referenced,
};
use crate::naming::digest;

/// How the server refuses to drop a table that a foreign key refers to: MariaDB, then MySQL.
const IS_REFERENCED: [&str; 2] = [
    "a foreign key constraint fails",
    "referenced by a foreign key",
];

fn name_prefix(table: &TableName) -> String {
    format!("_tributary_{}_", digest(&table.name))
}

pub(super) struct MySqlStaging {
    owner: Box<dyn Connection>,
    name: TableName,
    /// The table that the staging table will become.
    table: TableName,
    /// The name that the old table has from the swap until it is dropped, if there is an old table.
    replaced: Option<TableName>,
}

impl MySqlStaging {
    pub fn create(mut owner: Box<dyn Connection>, table: NewTable) -> Result<Self> {
        let id = owner
            .query_value("SELECT CONNECTION_ID()")?
            .unwrap_or_default();
        let beside = |suffix: &str| TableName {
            schema: table.name.schema.clone(),
            name: format!("{}{id}{suffix}", name_prefix(table.name)),
        };
        let name = beside("");
        // The lock ends with the connection, and so tells a table in use from an abandoned one.
        owner.execute(&format!("DO GET_LOCK({}, 0)", string(&name.name)))?;
        owner.execute(&format!("SET lock_wait_timeout = {LOCK_TIMEOUT_SECONDS}"))?;
        let replaces = match table.definition {
            Definition::Fresh { replaces, .. } => replaces,
            Definition::Kept { .. } => true,
        };
        let mut staging = Self {
            owner,
            name,
            table: table.name.clone(),
            replaced: replaces.then(|| beside("_old")),
        };
        staging.define(&table.definition)?;
        Ok(staging)
    }

    fn define(&mut self, definition: &Definition) -> Result<()> {
        let (new, own) = (table_sql(&self.name), table_sql(&self.table));
        let changes = match definition {
            Definition::Fresh { sql, comment, .. } => {
                self.owner.execute(&format!("CREATE TABLE {new} {sql}"))?;
                Vec::from_iter(comment.map(|it| format!("COMMENT = {}", string(it))))
            }
            Definition::Kept { alterations, .. } => {
                self.owner
                    .execute(&format!("CREATE TABLE {new} LIKE {own}"))?;
                let required = self.owner.query_rows(&format!(
                    "SELECT column_name FROM information_schema.columns \
                     WHERE {} AND is_nullable = 'NO'",
                    is_table(&self.table)
                ))?;
                let required = required.concat();
                let sql = |alteration| alteration_sql(alteration, &required);
                alterations.iter().map(sql).collect()
            }
        };
        if changes.is_empty() {
            return Ok(());
        }
        self.owner
            .execute(&format!("ALTER TABLE {new} {}", changes.join(", ")))
    }
}

/// `MODIFY` redefines the whole column, so it must repeat NOT NULL for those in `required`.
fn alteration_sql(alteration: &Alteration, required: &[String]) -> String {
    match alteration {
        Alteration::Add { name, sql_type } => format!("ADD COLUMN {} {sql_type}", quote(name)),
        Alteration::Retype { name, sql_type } if required.contains(name) => {
            let sql_type = sql_type.trim_end_matches(" NULL");
            format!("MODIFY COLUMN {} {sql_type} NOT NULL", quote(name))
        }
        Alteration::Retype { name, sql_type } => {
            format!("MODIFY COLUMN {} {sql_type}", quote(name))
        }
        Alteration::Drop { name } => format!("DROP COLUMN {}", quote(name)),
    }
}

impl StagingTable for MySqlStaging {
    fn name(&self) -> &TableName {
        &self.name
    }

    fn dry_run(&mut self, _: &mut dyn Connection) -> Result<()> {
        self.owner.execute("DO 1")
    }

    fn after_commit(&mut self) -> Result<()> {
        let (own, new) = (table_sql(&self.table), table_sql(&self.name));
        let Some(old) = self.replaced.as_ref().map(table_sql) else {
            return self.owner.execute(&format!("RENAME TABLE {new} TO {own}"));
        };
        self.owner
            .execute(&format!("RENAME TABLE {own} TO {old}, {new} TO {own}"))?;
        // A foreign key that the catalog hid from us has followed the old table to its new name, and
        // shows itself only now. After any other failure, the next write drops the old table.
        let dropped = self.owner.execute(&format!("DROP TABLE {old}"));
        let server_message = dropped.err().map(|it| it.to_string()).unwrap_or_default();
        if IS_REFERENCED
            .iter()
            .any(|words| server_message.contains(words))
        {
            self.owner
                .execute(&format!("RENAME TABLE {own} TO {new}, {old} TO {own}"))?;
            return Err(is_referenced("a table that this login cannot see"));
        }
        Ok(())
    }
}

impl Drop for MySqlStaging {
    fn drop(&mut self) {
        // If this fails, the next write of the table drops it.
        let name = table_sql(&self.name);
        let _ = self.owner.execute(&format!("DROP TABLE IF EXISTS {name}"));
    }
}

/// Drops the staging tables of this table that a killed process left.
pub(super) fn drop_orphans(server: &mut dyn Connection, table: &TableName) -> Result<()> {
    let orphans = server.query_rows(&format!(
        "SELECT table_name FROM information_schema.tables WHERE table_schema = {} \
         AND INSTR(table_name, '{}') = 1 AND IS_FREE_LOCK(REPLACE(table_name, '_old', ''))",
        string(&table.schema),
        name_prefix(table)
    ))?;
    for name in orphans.concat() {
        let (schema, name) = (quote(&table.schema), quote(&name));
        server.execute(&format!("DROP TABLE IF EXISTS {schema}.{name}"))?;
    }
    Ok(())
}
