//! `etl serve`.

use std::path::Path;

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use tributary::{Error, Result, Session};
use tributary_connect::server::{Options, Server, Tls};

use crate::arguments::Serve;
use crate::results::print_text;

/// The variable from which Spark's own server and PySpark take a token.
const TOKEN_VARIABLE: &str = "SPARK_CONNECT_AUTHENTICATE_TOKEN";

/// Serves until Ctrl-C or SIGTERM. What is running then fails, with nothing written.
pub fn serve(session: &Session, arguments: &Serve) -> Result<()> {
    let mut signals = Signals::new([SIGINT, SIGTERM])
        .map_err(|error| Error::plain(format!("cannot listen for signals: {error}")))?;
    let tls = match (&arguments.tls_certificate, &arguments.tls_key) {
        (Some(certificate), Some(key)) => Some(Tls {
            certificate: read(certificate)?,
            key: read(key)?,
        }),
        _ => None,
    };
    let options = Options {
        host: Some(arguments.host.clone()),
        port: arguments.port,
        token: std::env::var(TOKEN_VARIABLE).ok(),
        tls,
        program: None,
    };
    let server = Server::start(session, options)?;
    print_text(&format!("{}\n", server.address()))?;
    signals.forever().next();
    Ok(())
}

fn read(path: &Path) -> Result<Vec<u8>> {
    std::fs::read(path)
        .map_err(|error| Error::plain(format!("cannot read {}: {error}", path.display())))
}
