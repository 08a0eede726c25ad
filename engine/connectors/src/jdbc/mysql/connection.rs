//! Opens connections to MySQL with the Java drivers' properties, and runs statements on them.

use std::collections::HashMap;
use std::time::Duration;

use mysql::prelude::Queryable;
use mysql::{Conn, DriverError, OptsBuilder, Value};
use tributary_io::OptionReader;
use tributary_plan::{Error, Flow, Result};

use super::security::Encryption;
use super::sql::is_table;
use super::tunnel::Tunnel;
use super::types::TypeMapping;
use super::zone::{ZoneOptions, Zones};
use super::{catalog, insert};
use crate::jdbc::column::RemoteColumn;
use crate::jdbc::database::{
    CONNECT_TIMEOUT, Connection, Destination, KEEPALIVE, Login, RowConsumer, StoredColumn,
    TableName, no_answer, server_error,
};

/// These properties tune a Java driver, and we accept and ignore them. Our sessions always use
/// utf8mb4, which loses no character.
const TUNING_PROPERTIES: &[&str] = &[
    "allowMultiQueries",
    "allowPublicKeyRetrieval",
    "autoReconnect",
    "cachePrepStmts",
    "characterEncoding",
    "defaultFetchSize",
    "enabledTLSProtocols",
    "permitMysqlScheme",
    "prepStmtCacheSize",
    "prepStmtCacheSqlLimit",
    "rewriteBatchedStatements",
    "socketTimeout",
    "tcpKeepAlive",
    "useCompression",
    "useCursorFetch",
    "useJDBCCompliantTimezoneShift",
    "useLegacyDatetimeCode",
    "useServerPrepStmts",
    "useUnicode",
];

/// Session settings that the user may change. They let a reader pause for as long as the rest of
/// its pipeline needs, and lift any row limit that the server has by default.
const SESSION_DEFAULTS: &str =
    "SET NAMES utf8mb4, net_write_timeout = 86400, sql_select_limit = 18446744073709551615";
/// Session settings that we rely on, and therefore set after the user's `sessionInitStatement`.
/// Each query sees a new snapshot, a backslash escapes, and a value that does not fit is an error
/// instead of being cut short.
const SESSION_RULES: &str = "SET NAMES utf8mb4, autocommit = 1, sql_quote_show_create = 1, \
    sql_mode = CONCAT_WS(',', NULLIF(REPLACE(REPLACE(@@sql_mode, 'NO_BACKSLASH_ESCAPES', \
    'STRICT_ALL_TABLES'), 'EMPTY_STRING_IS_NULL', 'STRICT_ALL_TABLES'), ''), 'STRICT_ALL_TABLES')";

pub(super) struct ConnectionFactory {
    options: OptsBuilder,
    encryption: Encryption,
    timeout: Duration,
    mapping: TypeMapping,
    zones: ZoneOptions,
}

impl ConnectionFactory {
    pub fn new(login: &Login, options: &mut OptionReader) -> Result<Self> {
        options.accept(TUNING_PROPERTIES);
        let millis = options.number("connectTimeout")?.filter(|&it| it > 0);
        let timeout = millis.map_or(CONNECT_TIMEOUT, Duration::from_millis);
        let builder = OptsBuilder::new()
            .user(login.user.clone())
            .pass(login.password.clone())
            .db_name(login.address.database.clone())
            .prefer_socket(false)
            .stmt_cache_size(0)
            .tcp_connect_timeout(Some(timeout))
            .tcp_keepalive_time_ms(Some(KEEPALIVE.as_millis() as u32))
            .tcp_keepalive_probe_interval_secs(Some(KEEPALIVE.as_secs() as u32))
            .tcp_keepalive_probe_count(Some(3));
        Ok(Self {
            options: builder,
            encryption: Encryption::read(login, options)?,
            timeout,
            mapping: TypeMapping::read(login, options)?,
            zones: ZoneOptions::read(login, options)?,
        })
    }

    pub fn connect(&self, login: &Login) -> Result<MySqlConnection> {
        let mut connected = Err(no_answer(self.timeout));
        for (host, port) in &login.address.hosts {
            connected = connected.or_else(|_| self.connect_to(host, *port));
        }
        let mut connection = MySqlConnection {
            server: connected?,
            mapping: self.mapping.clone(),
            zones: Zones {
                connection_zone: login.zone.clone(),
                server_clocks_change: true,
            },
        };
        connection.execute(SESSION_DEFAULTS)?;
        self.zones.set_session_zone(&mut connection)?;
        if let Some(seconds) = login.query_timeout {
            let limit = match catalog::is_mariadb(&mut connection)? {
                true => format!("SET max_statement_time = {seconds}"),
                false => format!("SET max_execution_time = {seconds}000"),
            };
            connection.execute(&limit)?;
        }
        if let Some(statement) = &login.init_statement {
            connection.execute(statement)?;
        }
        connection.execute(SESSION_RULES)?;
        connection.zones = self.zones.resolve(&mut connection)?;
        Ok(connection)
    }

    /// Logs in on a thread of its own, since the client's timeout does not cover the handshake.
    fn connect_to(&self, host: &str, port: u16) -> Result<Conn> {
        let direct = self
            .options
            .clone()
            .ip_or_hostname(Some(host))
            .tcp_port(port);
        let (mut tunnel, mut fallback) = (None, None);
        let options = match &self.encryption {
            Encryption::None => direct,
            Encryption::Unverified {
                options,
                is_required,
            } => {
                fallback = (!is_required).then(|| direct.clone());
                direct.ssl_opts(options.clone())
            }
            Encryption::Verified(tls) => {
                let (tunnel, _) = tunnel.insert((Tunnel::listen()?, tls.clone()));
                direct.socket(Some(tunnel.path().display().to_string()))
            }
        };
        let (sender, receiver) = crossbeam_channel::bounded(1);
        std::thread::spawn(move || {
            let _ = sender.send(match (Conn::new(options), fallback) {
                (Err(mysql::Error::DriverError(DriverError::TlsNotSupported)), Some(plain)) => {
                    Conn::new(plain)
                }
                (outcome, _) => outcome,
            });
        });
        if let Some((tunnel, tls)) = tunnel {
            tunnel.connect((host, port), tls, self.timeout)?;
        }
        let outcome = receiver.recv_timeout(self.timeout);
        outcome.map_err(|_| no_answer(self.timeout))?.map_err(error)
    }
}

fn error(error: mysql::Error) -> Error {
    use mysql::Error::{CodecError, DriverError, IoError, MySqlError, TlsError};
    Error::plain(match error {
        MySqlError(server_message) => {
            return server_error(&server_message.state, server_message.message);
        }
        DriverError(mysql::DriverError::CouldNotConnect(Some((_, cause, _)))) => cause,
        DriverError(cause) => cause.to_string(),
        IoError(cause) => format!("the connection failed: {cause}"),
        CodecError(cause) => format!("the connection failed: {cause}"),
        TlsError(cause) => format!("TLS failed: {cause}"),
        other => return Error::plain("the client failed").with_detail(other.to_string()),
    })
}

pub(super) struct MySqlConnection {
    server: Conn,
    mapping: TypeMapping,
    zones: Zones,
}

impl MySqlConnection {
    fn result_columns(&mut self, query: &str) -> Result<Vec<mysql::Column>> {
        let statement = self.server.prep(query).map_err(error)?;
        let columns = statement.columns().to_vec();
        self.server.close(statement).map_err(error)?;
        Ok(columns)
    }
}

impl Connection for MySqlConnection {
    fn execute(&mut self, sql: &str) -> Result<()> {
        // Dropping the results unread would hide the failure of any statement after the first.
        let mut results = self.server.query_iter(sql).map_err(error)?;
        while let Some(mut rows) = results.iter() {
            rows.try_for_each(|row| row.map(drop)).map_err(error)?;
        }
        Ok(())
    }

    fn read(&mut self, query: &str, take: RowConsumer) -> Result<Flow> {
        let mut rows = self.server.query_iter(query).map_err(error)?;
        while let Some(row) = rows.next() {
            let values = row.map_err(error)?.unwrap();
            let cells = values.iter().map(|value| match value {
                Value::Bytes(text) => Some(&text[..]),
                _ => None,
            });
            let outcome = take(&cells.collect::<Vec<_>>());
            if !matches!(outcome, Ok(Flow::Continue)) {
                // Dropping the result would read all its remaining rows first. We leak it instead,
                // and the caller closes the connection.
                std::mem::forget(rows);
                return outcome;
            }
        }
        Ok(Flow::Continue)
    }

    fn describe(&mut self, query: &str) -> Result<Vec<RemoteColumn>> {
        let columns = self.result_columns(query)?;
        let mapped = columns
            .iter()
            .map(|it| self.mapping.column(it, &self.zones));
        Ok(mapped.collect())
    }

    fn origins(&mut self, query: &str) -> Result<Vec<Option<StoredColumn>>> {
        let (mut origins, mut stored_names) = (Vec::new(), HashMap::new());
        for column in self.result_columns(query)? {
            let table = TableName {
                schema: column.schema_str().into_owned(),
                name: column.org_table_str().into_owned(),
            };
            // The server reports a derived table as if it were a stored one, so we ask the catalog.
            if !stored_names.contains_key(&table) {
                let names = self.query_rows(&format!(
                    "SELECT column_name FROM information_schema.columns WHERE {}",
                    is_table(&table)
                ))?;
                stored_names.insert(table.clone(), names.concat());
            }
            let name = column.org_name_str().into_owned();
            let is_stored = stored_names[&table].contains(&name);
            origins.push(is_stored.then_some(StoredColumn { table, name }));
        }
        Ok(origins)
    }

    fn load(&mut self, destination: &Destination, rows: Vec<u8>) -> Result<()> {
        let target = &destination.target;
        for values in insert::statements(&rows) {
            let values =
                str::from_utf8(values).map_err(|_| Error::plain("a string is not UTF-8"))?;
            self.execute(&format!("INSERT INTO {target} VALUES {values}"))?;
        }
        Ok(())
    }
}
