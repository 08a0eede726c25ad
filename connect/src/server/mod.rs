//! The Spark Connect server behind `etl serve` and `etl run job.py`.
//!
//! `service` takes the gRPC calls, and finds each one's session in `registry`. Work that may take
//! long runs on a thread of its own: `analysis` answers questions about a plan, and `execution`
//! runs one, as an `operation` whose responses the client can fetch again. Both have the `planner`
//! turn relations into DataFrames, so that PySpark goes through the same resolver as SQL.

// Each module uses only those that are listed above it.
mod errors;
mod limits;
mod private;
mod threads;

mod artifacts;
mod frames;
mod operation;
mod program;
mod record;
mod stream_manager;

mod session;

mod config;
mod planner;
mod results;

mod analysis;
mod commands;
mod streams;

mod execution;
mod registry;
mod replay;
mod service;

use std::io::ErrorKind;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinHandle;
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Identity, ServerTlsConfig};
use tributary::{Error, Result, Session};

pub use program::Program;
pub use replay::{ReplayedWrite, replay};

use registry::Registry;
use service::Service;
use session::Shared;

/// How often sessions and operations are looked over for those that their clients have left.
const EXPIRY_INTERVAL: Duration = Duration::from_secs(10);

/// How the server is reached. By default, that is on a free port of the loopback interface, with a
/// token that it makes up.
#[derive(Default)]
pub struct Options {
    /// Any host other than the loopback interface needs `tls`.
    pub host: Option<String>,
    pub port: u16,
    pub token: Option<String>,
    pub tls: Option<Tls>,
    /// The one program that the server is started for.
    pub program: Option<Program>,
}

/// A certificate chain and its private key, both in PEM.
pub struct Tls {
    pub certificate: Vec<u8>,
    pub key: Vec<u8>,
}

/// A server that is running. Dropping it cancels its clients' work, and waits for that to end.
pub struct Server {
    shared: Arc<Shared>,
    registry: Arc<Registry>,
    tasks: Vec<JoinHandle<()>>,
}

impl Server {
    /// Each client's session starts with the settings and the listeners that `session` has then.
    pub fn start(session: &Session, options: Options) -> Result<Self> {
        let host = options.host.as_deref().unwrap_or("localhost");
        let token = options
            .token
            .map_or_else(private::random_name, checked_token)?;
        let listeners = listen(host, options.port, options.tls.is_some())?;
        let port = listeners[0]
            .local_addr()
            .map_err(cannot_listen(host))?
            .port();
        let host = match host.parse() {
            Ok(IpAddr::V6(_)) => format!("[{host}]"),
            _ => host.to_owned(),
        };
        let tls = if options.tls.is_some() {
            ";use_ssl=true"
        } else {
            ""
        };
        let shared = Arc::new(Shared {
            session: session.clone(),
            address: format!("sc://{host}:{port}/{tls}"),
            token,
            program: options.program,
        });
        let registry = Arc::new(Registry::new(shared.clone()));
        let mut server = Self {
            shared,
            registry,
            tasks: Vec::new(),
        };
        let runtime = tributary_io::runtime_handle()?;
        let _context = runtime.enter();
        for listener in listeners {
            server.serve(listener, options.tls.as_ref())?;
        }
        let registry = server.registry.clone();
        server.tasks.push(tokio::spawn(async move {
            loop {
                tokio::time::sleep(EXPIRY_INTERVAL).await;
                registry.expire();
            }
        }));
        Ok(server)
    }

    fn serve(&mut self, listener: TcpListener, tls: Option<&Tls>) -> Result<()> {
        let listener = (listener.set_nonblocking(true))
            .and_then(|()| tokio::net::TcpListener::from_std(listener))
            .map_err(cannot_listen(&self.shared.address))?;
        let mut transport = tonic::transport::Server::builder()
            .initial_stream_window_size(limits::RECEIVE_WINDOW_BYTES)
            .initial_connection_window_size(limits::RECEIVE_WINDOW_BYTES);
        if let Some(Tls { certificate, key }) = tls {
            let config = ServerTlsConfig::new().identity(Identity::from_pem(certificate, key));
            transport = transport.tls_config(config).map_err(|error| {
                let cause = std::error::Error::source(&error).map(ToString::to_string);
                Error::plain("the TLS certificate and key cannot be used")
                    .with_detail(cause.unwrap_or_else(|| error.to_string()))
            })?;
        }
        let service = Service::new(self.shared.clone(), self.registry.clone());
        let service = tower::service_fn(move |request| service.clone().route(request));
        let connections = TcpIncoming::from(listener).with_nodelay(Some(true));
        self.tasks.push(tokio::spawn(async move {
            if let Err(error) = transport.serve_with_incoming(service, connections).await {
                log::warn!("the server has stopped taking connections: {error}");
            }
        }));
        Ok(())
    }

    /// What a client connects to, token included.
    pub fn address(&self) -> String {
        format!("{};token={}", self.shared.address, self.shared.token)
    }

    /// The address without the token.
    pub fn public_address(&self) -> &str {
        &self.shared.address
    }

    pub fn token(&self) -> &str {
        &self.shared.token
    }

    /// Makes all work that is running fail soon, with nothing written.
    pub fn interrupt(&self) {
        self.registry.interrupt_all();
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.tasks.iter().for_each(JoinHandle::abort);
        self.registry.close_all();
        self.shared.program.iter().for_each(Program::finish);
    }
}

/// A token stands in an address and in a header, and must need no escaping in either.
fn checked_token(token: String) -> Result<String> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-._~".contains(c);
    match !token.is_empty() && token.chars().all(is_plain) {
        true => Ok(token),
        false => Err(Error::plain(
            "a token must consist of letters, digits, `-`, `.`, `_` and `~`",
        )),
    }
}

fn cannot_listen(host: &str) -> impl Fn(std::io::Error) -> Error {
    move |error| Error::plain(format!("cannot listen on {host}: {error}"))
}

fn listen(host: &str, port: u16, has_tls: bool) -> Result<Vec<TcpListener>> {
    let failed = cannot_listen(host);
    if host == "localhost" {
        return listen_on_loopback(port)
            .map_err(|error| cannot_listen(&format!("{host}:{port}"))(error));
    }
    let addresses: Vec<SocketAddr> = (host, port).to_socket_addrs().map_err(&failed)?.collect();
    if !has_tls && !addresses.iter().all(|it| it.ip().is_loopback()) {
        let message = format!("{host} can be reached from other machines, and so needs TLS");
        return Err(Error::plain(message).with_help("pass --tls-certificate and --tls-key"));
    }
    Ok(vec![TcpListener::bind(&addresses[..]).map_err(&failed)?])
}

/// A client may take `localhost` for either loopback address. We hold the port on both, so that no
/// other user of the machine can listen on one of them and be sent the token.
fn listen_on_loopback(port: u16) -> std::io::Result<Vec<TcpListener>> {
    loop {
        let first = TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
        match TcpListener::bind((Ipv6Addr::LOCALHOST, first.local_addr()?.port())) {
            Ok(second) => return Ok(vec![first, second]),
            Err(error) if error.kind() == ErrorKind::AddrInUse && port == 0 => {}
            Err(error) if error.kind() == ErrorKind::AddrInUse => return Err(error),
            // The machine has no IPv6.
            Err(_) => return Ok(vec![first]),
        }
    }
}
