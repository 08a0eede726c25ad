//! What each database supplies: its SQL, its types, and a connection.

use std::time::Duration;

use jiff::tz::TimeZone;
use tributary_io::OptionReader;
use tributary_plan::{Batch, DataType, DatasetName, Error, Flow, Result, Settings};

use super::column::RemoteColumn;
use crate::naming::address::Address;
use crate::naming::identifier::Identifier;

/// For a server to accept a connection and the login.
pub(super) const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// A peer that has vanished is noticed after this much silence and three unanswered probes.
pub(super) const KEEPALIVE: Duration = Duration::from_secs(10);
/// How long a replacement waits for those who use the old table. New readers queue behind it.
pub(super) const LOCK_TIMEOUT_SECONDS: u32 = 60;

/// How much TLS a connection needs.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum TlsMode {
    Disable,
    Prefer,
    Require,
    VerifyIssuer,
    VerifyFull,
}

/// Who connects to where, and how the session is set up.
#[derive(Clone, PartialEq)]
pub(super) struct Login {
    pub address: Address,
    pub user: Option<String>,
    pub password: Option<String>,
    pub init_statement: Option<String>,
    /// Seconds.
    pub query_timeout: Option<u32>,
    pub prefers_ntz: bool,
    pub zone: TimeZone,
}

impl Login {
    pub fn read(address: Address, options: &mut OptionReader, settings: &Settings) -> Result<Self> {
        Ok(Self {
            address,
            user: options.text("user").map(String::from),
            password: options.text("password").map(String::from),
            init_statement: options.text("sessionInitStatement").map(String::from),
            query_timeout: options.number("queryTimeout")?.filter(|&it| it > 0),
            prefers_ntz: options.is_on("preferTimestampNTZ")?,
            zone: settings.time_zone.clone(),
        })
    }

    /// The type of a column that holds a wall clock's time.
    pub fn wall_clock_type(&self) -> DataType {
        match self.prefers_ntz {
            true => DataType::TimestampNtz,
            false => DataType::Timestamp,
        }
    }
}

/// The paths of the client's certificate and of its key.
pub(super) fn client_identity<'a>(
    options: &mut OptionReader<'a>,
) -> Result<Option<(&'a str, &'a str)>> {
    match (options.text("sslcert"), options.text("sslkey")) {
        (Some(_), None) | (None, Some(_)) => Err(Error::plain(
            "`sslcert` and `sslkey` must be given together",
        )),
        (certificate, key) => Ok(certificate.zip(key)),
    }
}

pub(super) fn no_answer(timeout: Duration) -> Error {
    Error::plain(format!("no answer within {} s", timeout.as_secs_f32()))
}

/// What a server says may quote a row, so lineage gets only the code.
pub(super) fn server_error(state: &str, message: String) -> Error {
    let cause = match state.get(..2) {
        Some("08" | "57" | "70") => "the server ended the connection or the statement",
        Some("22") => "a value does not fit",
        Some("23") => "a row breaks a constraint",
        Some("28") => "the login was refused",
        _ => "the server refused",
    };
    Error::plain(format!("{cause} (SQLSTATE {state})")).with_detail(message)
}

/// `referrer` says whose foreign key it is, such as "`orders`".
pub(super) fn is_referenced(referrer: &str) -> Error {
    Error::plain(format!(
        "it cannot be overwritten, since a foreign key of {referrer} refers to it"
    ))
}

/// The cells of a row as text; `None` is null.
pub(super) type RowConsumer<'a> = &'a mut dyn FnMut(&[Option<&[u8]>]) -> Result<Flow>;

pub(super) trait Connection: Send {
    fn execute(&mut self, sql: &str) -> Result<()>;

    /// Streams a query's rows. After a stop or an error the connection is of no more use.
    fn read(&mut self, query: &str, take: RowConsumer) -> Result<Flow>;

    /// A query's columns. It is not run.
    fn describe(&mut self, query: &str) -> Result<Vec<RemoteColumn>>;

    /// For each of a query's columns, the stored column that it is a plain copy of, if there is one.
    fn origins(&mut self, query: &str) -> Result<Vec<Option<StoredColumn>>>;

    /// Adds rows that [`Database::encode`] has encoded for the same destination.
    fn load(&mut self, destination: &Destination, rows: Vec<u8>) -> Result<()>;

    /// A small result, with nulls as empty text.
    fn query_rows(&mut self, query: &str) -> Result<Vec<Vec<String>>> {
        let mut rows = Vec::new();
        let text = |cell: &Option<&[u8]>| String::from_utf8_lossy(cell.unwrap_or(b"")).into_owned();
        let _all = self.read(query, &mut |cells| {
            rows.push(cells.iter().map(text).collect());
            Ok(Flow::Continue)
        })?;
        Ok(rows)
    }

    /// The first cell of a result, unless it is null or empty.
    fn query_value(&mut self, query: &str) -> Result<Option<String>> {
        let first = self.query_rows(query)?.into_iter().flatten().next();
        Ok(first.filter(|it| !it.is_empty()))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct TableName {
    /// In MySQL, the database.
    pub schema: String,
    pub name: String,
}

impl TableName {
    pub fn sql(&self, database: &dyn Database) -> String {
        format!(
            "{}.{}",
            database.quote(&self.schema),
            database.quote(&self.name)
        )
    }
}

/// A column of a table or a view.
#[derive(Clone)]
pub(super) struct StoredColumn {
    pub table: TableName,
    pub name: String,
}

/// The table and the columns that an output's rows are loaded into.
pub(super) struct Destination {
    /// The table with its list of columns, as it follows `INSERT INTO`.
    pub target: String,
    /// The type of each of the output's columns, and the table's column that it goes into.
    pub columns: Vec<(DataType, RemoteColumn)>,
    /// Whether the database's bulk load would store something other than an `INSERT` does.
    pub needs_insert: bool,
}

/// What a table has besides its columns and rows, all of which would be lost if it were dropped.
pub(super) struct DependentObjects {
    /// Such as indexes, constraints, defaults, grants, policies, triggers and dependent views.
    pub has_objects: bool,
    pub has_comment: bool,
    /// Whether it has storage options, of the kind that `createTableOptions` gives.
    pub has_options: bool,
    /// The columns that one of those objects depends on.
    pub depended_on_columns: Vec<String>,
}

/// A change to one of a table's columns. `sql_type` is in the database's own words.
#[derive(Clone, PartialEq)]
pub(super) enum Alteration {
    Add { name: String, sql_type: String },
    Retype { name: String, sql_type: String },
    Drop { name: String },
}

/// What the catalog says of a table or view.
pub(super) struct TableInfo {
    pub estimated_rows: Option<f64>,
    pub is_view: bool,
    /// Whether a rollback undoes what was written to it.
    pub has_transactions: bool,
}

/// A table whose rows are first loaded into a staging table, and put in place at the commit.
pub(super) struct NewTable<'a> {
    pub name: &'a TableName,
    pub definition: Definition<'a>,
}

pub(super) enum Definition<'a> {
    /// The table is created from the output's columns.
    Fresh {
        /// The columns in brackets, and the user's options.
        sql: String,
        comment: Option<&'a str>,
        replaces: bool,
    },
    /// The table keeps its present definition, apart from these alterations.
    Kept {
        /// The columns that the output fills, by their names in the altered table.
        columns: Vec<String>,
        alterations: Vec<Alteration>,
    },
}

/// The table in which a [`NewTable`] is filled. Dropping it before the swap leaves no trace, once
/// the transaction has ended.
pub(super) trait StagingTable: Send {
    fn name(&self) -> &TableName;

    /// Fails now if the swap is bound to.
    fn dry_run(&mut self, _transaction: &mut dyn Connection) -> Result<()> {
        Ok(())
    }

    /// For a database whose transactions cover the swap.
    fn before_commit(&mut self, _transaction: &mut dyn Connection) -> Result<()> {
        Ok(())
    }

    /// For one whose transactions do not.
    fn after_commit(&mut self) -> Result<()> {
        Ok(())
    }
}

pub(super) trait Database: Send + Sync {
    fn login(&self) -> &Login;

    /// Logs in, and sets the session up.
    fn open_connection(&self) -> Result<Box<dyn Connection>>;

    fn connect(&self) -> Result<Box<dyn Connection>> {
        let server = self.login().address.namespace();
        let connection = self.open_connection();
        connection.map_err(|error| error.context(format!("cannot connect to {server}")))
    }

    fn quote(&self, identifier: &str) -> String;

    /// A string as a literal, whatever the session's rules for escapes.
    fn string(&self, text: &str) -> String;

    /// A string expression and a constant in forms that compare byte by byte, whatever the collation.
    fn bytewise(&self, expression: &str, text: &str) -> (String, String);

    /// The table that a dotted name means in this session, whether it exists or not.
    fn resolve(&self, connection: &mut dyn Connection, parts: &[Identifier]) -> Result<TableName>;

    /// OpenLineage's name for a table.
    fn dataset(&self, table: &TableName) -> DatasetName;

    /// `None` if there is no such table.
    fn table_info(
        &self,
        connection: &mut dyn Connection,
        table: &TableName,
    ) -> Result<Option<TableInfo>>;

    fn dependent_objects(
        &self,
        server: &mut dyn Connection,
        table: &TableName,
    ) -> Result<DependentObjects>;

    /// Refuses a table that another's foreign key refers to. To empty it would leave those keys
    /// dangling, or would take the other table's rows with it.
    fn check_unreferenced(&self, server: &mut dyn Connection, table: &TableName) -> Result<()>;

    /// Whether [`Database::delete_rows`] would do just what Spark's `TRUNCATE` does: remove every
    /// row, and fire no trigger or rule for it.
    fn can_delete_rows(&self, server: &mut dyn Connection, table: &TableName) -> Result<bool>;

    /// Refuses to stage a table as a [`Definition::Kept`] with these alterations, if the table would
    /// lose something or another would change.
    fn check_can_keep(
        &self,
        server: &mut dyn Connection,
        table: &TableName,
        alterations: &[Alteration],
    ) -> Result<()>;

    /// Removes a table's rows. TRUNCATE would block readers in PostgreSQL, and could not be undone in
    /// MySQL.
    fn delete_rows(&self, transaction: &mut dyn Connection, table: &TableName) -> Result<()>;

    /// The type of a new column; `None` if the database has none for it.
    fn column_type(&self, data_type: &DataType) -> Option<String>;

    /// Decides [`Destination::needs_insert`].
    fn needs_insert(
        &self,
        server: &mut dyn Connection,
        table: &TableName,
        columns: &[(DataType, RemoteColumn)],
    ) -> Result<bool>;

    /// Encodes rows for [`Connection::load`].
    fn encode(&self, batches: &[Batch], destination: &Destination) -> Result<Vec<u8>>;

    fn create_staging(
        &self,
        transaction: &mut dyn Connection,
        table: NewTable,
    ) -> Result<Box<dyn StagingTable>>;

    /// Drops the drafts of a table that a killed process left.
    fn drop_orphaned_staging(&self, _: &mut dyn Connection, _table: &TableName) -> Result<()> {
        Ok(())
    }

    /// Makes the checks that would otherwise wait for the commit.
    fn check_deferred(&self, _transaction: &mut dyn Connection) -> Result<()> {
        Ok(())
    }
}
