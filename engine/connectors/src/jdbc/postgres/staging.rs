//! The staging table of a PostgreSQL write, and the statements that put its rows in place.

use tributary_plan::Result;

use super::sql::{quote, string, table_sql};
use crate::jdbc::database::{
    Alteration, Connection, Definition, LOCK_TIMEOUT_SECONDS, NewTable, StagingTable, TableName,
};
use crate::naming::digest;

pub(super) struct PostgresStaging {
    name: TableName,
    /// The statements that put the rows in place, unless they are loaded there directly.
    swap: Option<String>,
}

impl PostgresStaging {
    pub fn create(transaction: &mut dyn Connection, table: NewTable) -> Result<Self> {
        match table.definition {
            Definition::Fresh {
                sql,
                comment,
                replaces,
            } => Self::fresh(transaction, table.name, &sql, comment, replaces),
            Definition::Kept {
                columns,
                alterations,
            } => Self::kept(transaction, table.name, &columns, &alterations),
        }
    }

    fn fresh(
        transaction: &mut dyn Connection,
        table: &TableName,
        definition: &str,
        comment: Option<&str>,
        replaces: bool,
    ) -> Result<Self> {
        let mut name = table.clone();
        // A table that is new to the database needs no other name, since the transaction hides it.
        if replaces {
            name.name = format!("_tributary_{}", digest(&table.name));
        }
        let (old, new, own_name) = (table_sql(table), table_sql(&name), quote(&table.name));
        transaction.execute(&format!("CREATE TABLE {new} {definition}"))?;
        if let Some(comment) = comment {
            transaction.execute(&format!("COMMENT ON TABLE {new} IS {}", string(comment)))?;
        }
        let swap = format!("DROP TABLE {old}; ALTER TABLE {new} RENAME TO {own_name}");
        Ok(Self {
            name,
            swap: replaces.then_some(swap),
        })
    }

    /// `TRUNCATE` and `ALTER TABLE` lock out readers, and the job itself may be reading the table.
    /// So the rows wait in a temporary table until the commit.
    fn kept(
        transaction: &mut dyn Connection,
        table: &TableName,
        columns: &[String],
        alterations: &[Alteration],
    ) -> Result<Self> {
        let own = table_sql(table);
        let name = TableName {
            schema: "pg_temp".to_owned(),
            name: format!("_tributary_{}", digest(&own)),
        };
        let staged = table_sql(&name);
        let selected = |column: &String| {
            let new_type = alterations.iter().find_map(|alteration| match alteration {
                Alteration::Add { name, sql_type } | Alteration::Retype { name, sql_type } => {
                    (name == column).then_some(sql_type)
                }
                Alteration::Drop { .. } => None,
            });
            match new_type {
                Some(sql_type) => format!("NULL::{sql_type} AS {}", quote(column)),
                None => quote(column),
            }
        };
        let selected: Vec<_> = columns.iter().map(selected).collect();
        transaction.execute(&format!(
            "CREATE TEMP TABLE {staged} ON COMMIT DROP AS SELECT {} FROM {own} WITH NO DATA",
            selected.join(", ")
        ))?;
        let mut swap = vec![format!("TRUNCATE {}", own_rows(transaction, table)?)];
        let alter = |alteration| format!("ALTER TABLE {own} {}", alteration_sql(alteration));
        swap.extend(alterations.iter().map(alter));
        let names: Vec<_> = columns.iter().map(|it| quote(it)).collect();
        let names = names.join(", ");
        swap.push(format!("INSERT INTO {own} ({names}) TABLE {staged}"));
        Ok(Self {
            name,
            swap: Some(swap.join("; ")),
        })
    }

    fn run_swap(&self, transaction: &mut dyn Connection) -> Result<()> {
        let Some(swap) = &self.swap else {
            return Ok(());
        };
        transaction.execute(&format!(
            "SET LOCAL lock_timeout = '{LOCK_TIMEOUT_SECONDS}s'; {swap}"
        ))
    }
}

/// Names a table for `DELETE`, `TRUNCATE` or `LOCK`. Partitions hold the table's own rows, but
/// tables that inherit from it do not, and must keep theirs.
pub(super) fn own_rows(server: &mut dyn Connection, table: &TableName) -> Result<String> {
    let name = table_sql(table);
    let kind = format!(
        "SELECT relkind FROM pg_class WHERE oid = to_regclass({})",
        string(&name)
    );
    Ok(match server.query_value(&kind)?.as_deref() {
        Some("p") => name,
        _ => format!("ONLY {name}"),
    })
}

fn alteration_sql(alteration: &Alteration) -> String {
    match alteration {
        Alteration::Add { name, sql_type } => format!("ADD COLUMN {} {sql_type}", quote(name)),
        // The table is empty by then, so no value needs to be converted.
        Alteration::Retype { name, sql_type } => {
            format!("ALTER COLUMN {} TYPE {sql_type} USING NULL", quote(name))
        }
        Alteration::Drop { name } => format!("DROP COLUMN {}", quote(name)),
    }
}

impl StagingTable for PostgresStaging {
    fn name(&self) -> &TableName {
        &self.name
    }

    /// Does the swap and rolls it back. The rollback also releases the swap's locks, which matters
    /// because a later output may still read the old table.
    fn dry_run(&mut self, transaction: &mut dyn Connection) -> Result<()> {
        transaction.execute("SAVEPOINT dry_run")?;
        self.run_swap(transaction)?;
        transaction.execute("ROLLBACK TO dry_run")
    }

    fn before_commit(&mut self, transaction: &mut dyn Connection) -> Result<()> {
        self.run_swap(transaction)
    }
}
