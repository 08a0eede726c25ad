//! PostgreSQL. Rows go both ways by `COPY`, and a transaction covers all that a write does.

mod connection;
mod copy;
mod types;

use tributary_io::OptionReader;
use tributary_plan::{Batch, DataType, DatasetName, Error, Result};

use self::connection::Dialer;
use super::column::RemoteColumn;
use super::database::*;
use crate::naming::digest;
use crate::naming::identifier::Identifier;

pub(super) struct Postgres {
    login: Login,
    dialer: Dialer,
}

impl Postgres {
    pub fn new(login: Login, options: &mut OptionReader) -> Result<Self> {
        if login.user.is_none() {
            return Err(Error::plain("PostgreSQL needs the option `user`"));
        }
        let dialer = Dialer::new(&login, options)?;
        Ok(Self { login, dialer })
    }

    fn database(&self) -> &str {
        self.login.address.database.as_deref().unwrap_or_default()
    }

    fn oid(&self, table: &TableName) -> String {
        format!("to_regclass({})", string(&table.sql(self)))
    }
}

fn quote(identifier: &str) -> String {
    format!("\"{}\"", identifier.replace('"', "\"\""))
}

fn string(text: &str) -> String {
    format!("E'{}'", text.replace('\\', "\\\\").replace('\'', "''"))
}

impl Database for Postgres {
    fn login(&self) -> &Login {
        &self.login
    }

    fn dial(&self) -> Result<Box<dyn Connection>> {
        Ok(Box::new(self.dialer.connect(&self.login)?))
    }

    fn quote(&self, identifier: &str) -> String {
        quote(identifier)
    }

    fn string(&self, text: &str) -> String {
        string(text)
    }

    fn bytewise(&self, expression: &str, text: &str) -> (String, String) {
        (format!("{expression} COLLATE \"C\""), string(text))
    }

    fn resolve(&self, server: &mut dyn Connection, parts: &[Identifier]) -> Result<TableName> {
        let (schema, name) = match parts {
            [name] => {
                let on_path = format!(
                    "SELECT coalesce((SELECT nspname FROM pg_class c JOIN pg_namespace n \
                     ON n.oid = relnamespace WHERE c.oid = to_regclass({})), current_schema())",
                    string(&quote(&name.folded()))
                );
                let no_schema = || Error::plain("no schema of the search path exists");
                (server.text(&on_path)?.ok_or_else(no_schema)?, name)
            }
            [schema, name] => (schema.folded(), name),
            [database, schema, name] if database.folded() == self.database() => {
                (schema.folded(), name)
            }
            _ => {
                return Err(Error::plain(
                    "`dbtable` names a table outside the URL's database",
                ));
            }
        };
        let name = name.folded();
        Ok(TableName { schema, name })
    }

    fn dataset(&self, TableName { schema, name }: &TableName) -> DatasetName {
        DatasetName {
            namespace: self.login.address.namespace(),
            name: format!("{}.{schema}.{name}", self.database()),
        }
    }

    fn facts(&self, server: &mut dyn Connection, table: &TableName) -> Result<Option<TableFacts>> {
        let query = format!(
            "SELECT reltuples, relkind FROM pg_class WHERE oid = {}",
            self.oid(table)
        );
        Ok(server.texts(&query)?.first().map(|row| TableFacts {
            estimated_rows: row[0].parse().ok().filter(|&rows| rows > 0.0),
            is_view: matches!(&*row[1], "v" | "m"),
            has_transactions: true,
        }))
    }

    fn referrer(&self, server: &mut dyn Connection, table: &TableName) -> Result<Option<String>> {
        server.text(&format!(
            "SELECT conrelid::regclass FROM pg_constraint WHERE confrelid = {} AND conrelid <> confrelid",
            self.oid(table)
        ))
    }

    /// Partitions hold the table's own rows. Tables that inherit from it do not, and keep theirs.
    fn delete_rows(&self, transaction: &mut dyn Connection, table: &TableName) -> Result<()> {
        let kind = format!(
            "SELECT relkind FROM pg_class WHERE oid = {}",
            self.oid(table)
        );
        let is_partitioned = transaction.text(&kind)?.is_some_and(|it| it == "p");
        let only = if is_partitioned { "" } else { "ONLY " };
        transaction.execute(&format!("DELETE FROM {only}{}", table.sql(self)))
    }

    fn column_type(&self, data_type: &DataType) -> Option<String> {
        types::column_type(data_type)
    }

    fn encode(&self, batches: &[Batch], columns: &[(DataType, RemoteColumn)]) -> Result<Vec<u8>> {
        copy::encode(batches, columns, &self.login.zone)
    }

    fn draft(&self, transaction: &mut dyn Connection, table: NewTable) -> Result<Box<dyn Draft>> {
        let mut name = table.name.clone();
        let mut swap = None;
        // A table that is new to the database is hidden by the transaction alone.
        if table.replaces {
            name.name = format!("_tributary_{}", digest(&table.name.name));
            let (old, draft, own) = (
                table.name.sql(self),
                name.sql(self),
                quote(&table.name.name),
            );
            swap = Some(format!(
                "SET LOCAL lock_timeout = '{SWAP_WAIT_SECONDS}s'; DROP TABLE {old}; \
                 ALTER TABLE {draft} RENAME TO {own}"
            ));
        }
        let draft = name.sql(self);
        transaction.execute(&format!("CREATE TABLE {draft} {}", table.definition))?;
        if let Some(comment) = table.comment {
            transaction.execute(&format!("COMMENT ON TABLE {draft} IS {}", string(comment)))?;
        }
        Ok(Box::new(PostgresDraft { name, swap }))
    }

    fn check_deferred(&self, transaction: &mut dyn Connection) -> Result<()> {
        transaction.execute("SET CONSTRAINTS ALL IMMEDIATE")
    }
}

struct PostgresDraft {
    name: TableName,
    swap: Option<String>,
}

impl Draft for PostgresDraft {
    fn name(&self) -> &TableName {
        &self.name
    }

    /// The rollback also gives up the locks, since a later output may still read the old table.
    fn rehearse(&mut self, transaction: &mut dyn Connection) -> Result<()> {
        let Some(swap) = &self.swap else {
            return Ok(());
        };
        let rehearsal = format!("SAVEPOINT rehearsal; {swap}; ROLLBACK TO rehearsal");
        transaction.execute(&rehearsal).map_err(|error| {
            error.with_help("with the option `truncate`, the table stays and only its rows change")
        })
    }

    fn before_commit(&mut self, transaction: &mut dyn Connection) -> Result<()> {
        self.swap
            .iter()
            .try_for_each(|swap| transaction.execute(swap))
    }
}
