//! MySQL and MariaDB. Their transactions cover rows but not tables, so a new table is made on a
//! second connection, and renamed into place after the commit.

mod connection;
mod insert;
mod types;

use data_encoding::HEXUPPER;
use tributary_io::OptionReader;
use tributary_plan::{Batch, DataType, DatasetName, Error, Result};

use self::connection::Dialer;
use super::column::RemoteColumn;
use super::database::*;
use crate::naming::digest;
use crate::naming::identifier::Identifier;

pub(super) struct MySql {
    login: Login,
    dialer: Dialer,
}

impl MySql {
    pub fn new(login: Login, options: &mut OptionReader) -> Result<Self> {
        let dialer = Dialer::new(&login, options)?;
        Ok(Self { login, dialer })
    }
}

fn quote(identifier: &str) -> String {
    format!("`{}`", identifier.replace('`', "``"))
}

/// For a session as [`Dialer`] sets it up, in which a backslash escapes.
fn string(text: &str) -> String {
    let mut literal = Vec::new();
    insert::write_string(&mut literal, text.as_bytes());
    String::from_utf8(literal).expect("only ASCII was added")
}

fn draft_prefix(table: &TableName) -> String {
    format!("_tributary_{}_", digest(&table.name))
}

impl Database for MySql {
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
        let bytes = format!("CAST(CONVERT({expression} USING utf8mb4) AS BINARY)");
        (bytes, format!("X'{}'", HEXUPPER.encode(text.as_bytes())))
    }

    fn resolve(&self, _: &mut dyn Connection, parts: &[Identifier]) -> Result<TableName> {
        let (schema, name) = match (parts, &self.login.address.database) {
            ([database, name], _) => (database.text.clone(), name.text.clone()),
            ([name], Some(database)) => (database.clone(), name.text.clone()),
            _ => {
                return Err(Error::plain(
                    "name a database once, in the URL or in `dbtable`",
                ));
            }
        };
        Ok(TableName { schema, name })
    }

    fn dataset(&self, TableName { schema, name }: &TableName) -> DatasetName {
        DatasetName {
            namespace: self.login.address.namespace(),
            name: format!("{schema}.{name}"),
        }
    }

    fn facts(&self, server: &mut dyn Connection, table: &TableName) -> Result<Option<TableFacts>> {
        let rows = server.texts(&format!(
            "SELECT table_rows, table_type, transactions FROM information_schema.tables \
             LEFT JOIN information_schema.engines USING (engine) \
             WHERE table_schema = {} AND table_name = {}",
            string(&table.schema),
            string(&table.name)
        ))?;
        Ok(rows.first().map(|row| TableFacts {
            estimated_rows: row[0].parse().ok().filter(|&rows| rows > 0.0),
            is_view: row[1].ends_with("VIEW"),
            has_transactions: row[2] != "NO",
        }))
    }

    fn referrer(&self, server: &mut dyn Connection, table: &TableName) -> Result<Option<String>> {
        server.text(&format!(
            "SELECT table_name FROM information_schema.referential_constraints \
             WHERE unique_constraint_schema = {} AND referenced_table_name = {} \
             AND (constraint_schema, table_name) <> (unique_constraint_schema, referenced_table_name)",
            string(&table.schema),
            string(&table.name)
        ))
    }

    fn delete_rows(&self, transaction: &mut dyn Connection, table: &TableName) -> Result<()> {
        transaction.execute(&format!("DELETE FROM {}", table.sql(self)))
    }

    fn column_type(&self, data_type: &DataType) -> Option<String> {
        types::column_type(data_type)
    }

    fn encode(&self, batches: &[Batch], columns: &[(DataType, RemoteColumn)]) -> Result<Vec<u8>> {
        insert::encode(batches, columns, &self.login.zone)
    }

    fn draft(&self, _: &mut dyn Connection, table: NewTable) -> Result<Box<dyn Draft>> {
        let mut owner = self.connect()?;
        let id = owner.text("SELECT CONNECTION_ID()")?.unwrap_or_default();
        let beside = |suffix: &str| TableName {
            schema: table.name.schema.clone(),
            name: format!("{}{id}{suffix}", draft_prefix(table.name)),
        };
        let name = beside("");
        let (own, new, old) = (
            table.name.sql(self),
            name.sql(self),
            beside("_old").sql(self),
        );
        // The lock ends with the connection, and so tells a live draft from an abandoned one.
        owner.execute(&format!("DO GET_LOCK({}, 0)", string(&name.name)))?;
        owner.execute(&format!("SET lock_wait_timeout = {SWAP_WAIT_SECONDS}"))?;
        let mut draft = MySqlDraft {
            owner,
            name,
            swap: match table.replaces {
                true => format!("RENAME TABLE {own} TO {old}, {new} TO {own}"),
                false => format!("RENAME TABLE {new} TO {own}"),
            },
            clean_up: format!("DROP TABLE IF EXISTS {new}, {old}"),
        };
        draft
            .owner
            .execute(&format!("CREATE TABLE {new} {}", table.definition))?;
        if let Some(comment) = table.comment {
            draft
                .owner
                .execute(&format!("ALTER TABLE {new} COMMENT = {}", string(comment)))?;
        }
        Ok(Box::new(draft))
    }

    fn drop_abandoned_drafts(&self, server: &mut dyn Connection, table: &TableName) -> Result<()> {
        let abandoned = server.texts(&format!(
            "SELECT table_name FROM information_schema.tables WHERE table_schema = {} \
             AND INSTR(table_name, '{}') = 1 AND IS_FREE_LOCK(REPLACE(table_name, '_old', ''))",
            string(&table.schema),
            draft_prefix(table)
        ))?;
        for name in abandoned.concat() {
            let (schema, name) = (quote(&table.schema), quote(&name));
            server.execute(&format!("DROP TABLE IF EXISTS {schema}.{name}"))?;
        }
        Ok(())
    }
}

struct MySqlDraft {
    owner: Box<dyn Connection>,
    name: TableName,
    swap: String,
    clean_up: String,
}

impl Draft for MySqlDraft {
    fn name(&self) -> &TableName {
        &self.name
    }

    fn rehearse(&mut self, _: &mut dyn Connection) -> Result<()> {
        self.owner.execute("DO 1")
    }

    fn after_commit(&mut self) -> Result<()> {
        self.owner.execute(&self.swap)
    }
}

impl Drop for MySqlDraft {
    fn drop(&mut self) {
        // If this fails, the next write of the table cleans up.
        let _ = self.owner.execute(&self.clean_up);
    }
}
