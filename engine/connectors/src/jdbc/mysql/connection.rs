//! Connecting with the Java drivers' properties, and what a connection does.

use std::path::PathBuf;
use std::time::Duration;

use mysql::prelude::Queryable;
use mysql::{ClientIdentity, Conn, DriverError, OptsBuilder, SslOpts, Value};
use tributary_io::OptionReader;
use tributary_plan::{Error, Flow, Result};

use super::insert;
use super::types::Mapping;
use crate::jdbc::database::*;

/// These tune a Java driver, or choose among ways to lose a time's zone or a character.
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

/// A TIMESTAMP travels in UTC. A value that does not fit is an error, and is not cut short. A reader
/// may pause for as long as the rest of its pipeline needs, and its next query sees a new snapshot.
const SETUP: &str = "SET NAMES utf8mb4, time_zone = '+00:00', net_write_timeout = 86400, \
    autocommit = 1, \
    sql_mode = CONCAT_WS(',', NULLIF(REPLACE(REPLACE(@@sql_mode, 'NO_BACKSLASH_ESCAPES', \
    'STRICT_ALL_TABLES'), 'EMPTY_STRING_IS_NULL', 'STRICT_ALL_TABLES'), ''), 'STRICT_ALL_TABLES')";

pub(super) struct Dialer {
    options: OptsBuilder,
    may_be_plain: bool,
    timeout: Duration,
    mapping: Mapping,
}

impl Dialer {
    pub fn new(login: &Login, options: &mut OptionReader) -> Result<Self> {
        options.accept(TUNING_PROPERTIES);
        let millis = options.number("connectTimeout")?.filter(|&it| it > 0);
        let timeout = millis.map_or(CONNECT_TIMEOUT, Duration::from_millis);
        let security = read_security(options)?;
        let tls = read_tls(options, security)?;
        // The client takes the process's provider. One that is there already serves as well.
        let _ = crate::crypto_provider().install_default();
        let builder = OptsBuilder::new()
            .user(login.user.clone())
            .pass(login.password.clone())
            .db_name(login.address.database.clone())
            .prefer_socket(false)
            .stmt_cache_size(0)
            .tcp_connect_timeout(Some(timeout))
            .tcp_keepalive_time_ms(Some(KEEPALIVE.as_millis() as u32))
            .tcp_keepalive_probe_interval_secs(Some(KEEPALIVE.as_secs() as u32))
            .tcp_keepalive_probe_count(Some(3))
            .ssl_opts((security != Security::Disable).then_some(tls));
        Ok(Self {
            options: builder,
            may_be_plain: security == Security::Prefer,
            timeout,
            mapping: Mapping::read(login, options)?,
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
        };
        connection.execute(SETUP)?;
        if let Some(seconds) = login.query_timeout {
            let version = connection.text("SELECT VERSION()")?.unwrap_or_default();
            connection.execute(&match version.contains("MariaDB") {
                true => format!("SET max_statement_time = {seconds}"),
                false => format!("SET max_execution_time = {seconds}000"),
            })?;
        }
        if let Some(statement) = &login.init_statement {
            connection.execute(statement)?;
        }
        Ok(connection)
    }

    /// On a thread of its own, since the client's timeout does not cover the handshake.
    fn connect_to(&self, host: &str, port: u16) -> Result<Conn> {
        let options = self
            .options
            .clone()
            .ip_or_hostname(Some(host))
            .tcp_port(port);
        let may_be_plain = self.may_be_plain;
        let (sender, receiver) = std::sync::mpsc::channel();
        std::thread::spawn(move || {
            let _ = sender.send(match Conn::new(options.clone()) {
                Err(mysql::Error::DriverError(DriverError::TlsNotSupported)) if may_be_plain => {
                    Conn::new(options.ssl_opts(None))
                }
                outcome => outcome,
            });
        });
        let outcome = receiver.recv_timeout(self.timeout);
        outcome.map_err(|_| no_answer(self.timeout))?.map_err(error)
    }
}

fn read_security(options: &mut OptionReader) -> Result<Security> {
    // Connector/J's words, then MariaDB's.
    let modes = [
        ("DISABLED", Security::Disable),
        ("PREFERRED", Security::Prefer),
        ("REQUIRED", Security::Require),
        ("VERIFY_CA", Security::VerifyIssuer),
        ("VERIFY_IDENTITY", Security::VerifyFull),
        ("disable", Security::Disable),
        ("trust", Security::Require),
        ("verify-ca", Security::VerifyIssuer),
        ("verify-full", Security::VerifyFull),
    ];
    let (is_used, is_required) = (options.flag("useSSL")?, options.is_on("requireSSL")?);
    let by_flags = match (is_used, options.is_on("verifyServerCertificate")?) {
        (Some(false), _) => Security::Disable,
        (_, true) => Security::VerifyIssuer,
        _ if is_required || is_used.is_some() => Security::Require,
        _ => Security::Prefer,
    };
    Ok(options.choice("sslMode", &modes)?.unwrap_or(by_flags))
}

fn read_tls(options: &mut OptionReader, security: Security) -> Result<SslOpts> {
    for store in [
        "trustCertificateKeyStoreUrl",
        "clientCertificateKeyStoreUrl",
    ] {
        if options.text(store).is_some() {
            return Err(
                Error::unsupported(format!("a Java key store, as `{store}` names,"))
                    .with_help("give PEM files in `sslrootcert`, `sslcert` and `sslkey`"),
            );
        }
    }
    let identity = client_identity(options)?.map(|(certificate, key)| {
        ClientIdentity::new(PathBuf::from(certificate), PathBuf::from(key))
    });
    let roots = options.either("sslrootcert", "serverSslCert");
    Ok(SslOpts::default()
        .with_root_cert_path(roots.map(PathBuf::from))
        .with_client_identity(identity)
        .with_danger_accept_invalid_certs(security < Security::VerifyIssuer)
        .with_danger_skip_domain_validation(security < Security::VerifyFull))
}

fn error(error: mysql::Error) -> Error {
    use mysql::Error::*;
    Error::plain(match error {
        MySqlError(said) => return server_error(&said.state, said.message),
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
    mapping: Mapping,
}

impl Connection for MySqlConnection {
    fn execute(&mut self, sql: &str) -> Result<()> {
        self.server.query_drop(sql).map_err(error)
    }

    fn read(&mut self, query: &str, take: TakeRow) -> Result<Flow> {
        let mut rows = self.server.query_iter(query).map_err(error)?;
        while let Some(row) = rows.next() {
            let values = row.map_err(error)?.unwrap();
            let cells = values.iter().map(|value| match value {
                Value::Bytes(text) => Some(&text[..]),
                _ => None,
            });
            let outcome = take(&cells.collect::<Vec<_>>());
            if !matches!(outcome, Ok(Flow::Continue)) {
                // Dropping the result would first read all the rows that are left.
                std::mem::forget(rows);
                return outcome;
            }
        }
        Ok(Flow::Continue)
    }

    fn describe(&mut self, query: &str) -> Result<Description> {
        let statement = self.server.prep(query).map_err(error)?;
        let described = statement.columns();
        self.server.close(statement).map_err(error)?;
        let table_of = |column: &mysql::Column| {
            (column.org_name_ref() == column.name_ref()).then(|| TableName {
                schema: column.schema_str().into_owned(),
                name: column.org_table_str().into_owned(),
            })
        };
        let mut tables = described.iter().map(table_of);
        Ok(Description {
            columns: described.iter().map(|it| self.mapping.column(it)).collect(),
            table: tables
                .next()
                .flatten()
                .filter(|first| tables.all(|it| it.as_ref() == Some(first))),
        })
    }

    fn load(&mut self, target: &str, rows: Vec<u8>) -> Result<()> {
        for values in insert::statements(&rows) {
            let values =
                str::from_utf8(values).map_err(|_| Error::plain("a string is not UTF-8"))?;
            self.execute(&format!("INSERT INTO {target} VALUES {values}"))?;
        }
        Ok(())
    }
}
