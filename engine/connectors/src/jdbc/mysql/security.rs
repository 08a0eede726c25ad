//! The TLS properties of Connector/J and of MariaDB's driver.

use std::path::PathBuf;
use std::sync::Arc;

use mysql::{ClientIdentity, SslOpts};
use rustls::ClientConfig;
use tributary_io::OptionReader;
use tributary_plan::{Error, Result};

use crate::jdbc::database::{Login, TlsMode, client_identity};
use crate::tls::{Tls, crypto_provider};

/// How a connection is encrypted.
#[derive(Clone)]
pub(super) enum Encryption {
    None,
    /// The client library encrypts the connection, and does not check the server's certificate.
    Unverified {
        options: SslOpts,
        is_required: bool,
    },
    /// Our own tunnel encrypts the connection, and checks the certificate as this configuration
    /// says.
    Verified(Arc<ClientConfig>),
}

impl Encryption {
    pub fn read(login: &Login, options: &mut OptionReader) -> Result<Self> {
        for store in [
            "trustCertificateKeyStoreUrl",
            "clientCertificateKeyStoreUrl",
            "trustStore",
            "keyStore",
        ] {
            if options.text(store).is_some() {
                return Err(
                    Error::unsupported(format!("a Java key store, as `{store}` names,"))
                        .with_help("give PEM files in `sslrootcert`, `sslcert` and `sslkey`"),
                );
            }
        }
        let roots = options.either("sslrootcert", "serverSslCert");
        let identity = client_identity(options)?;
        let security = read_tls_mode(login, options, roots.is_some())?;
        if security == TlsMode::Disable {
            return Ok(Self::None);
        }
        if security >= TlsMode::VerifyIssuer {
            let tls = Tls {
                checks_issuer: true,
                checks_name: security == TlsMode::VerifyFull,
                roots,
                identity,
            };
            return Ok(Self::Verified(Arc::new(tls.config()?)));
        }
        // The client library uses the process's default crypto provider. If the program has
        // installed one already, that one stays.
        let _ = crypto_provider().install_default();
        let identity = identity.map(|(certificate, key)| {
            ClientIdentity::new(PathBuf::from(certificate), PathBuf::from(key))
        });
        Ok(Self::Unverified {
            options: SslOpts::default()
                .with_client_identity(identity)
                .with_danger_accept_invalid_certs(true),
            is_required: security == TlsMode::Require,
        })
    }
}

fn read_tls_mode(login: &Login, options: &mut OptionReader, has_roots: bool) -> Result<TlsMode> {
    // The first five names are Connector/J's, and the others are MariaDB's.
    let modes = [
        ("DISABLED", TlsMode::Disable),
        ("PREFERRED", TlsMode::Prefer),
        ("REQUIRED", TlsMode::Require),
        ("VERIFY_CA", TlsMode::VerifyIssuer),
        ("VERIFY_IDENTITY", TlsMode::VerifyFull),
        ("disable", TlsMode::Disable),
        ("trust", TlsMode::Require),
        ("verify-ca", TlsMode::VerifyIssuer),
        ("verify-full", TlsMode::VerifyFull),
    ];
    let (is_used, is_required) = (options.flag("useSSL")?, options.is_on("requireSSL")?);
    let is_verified = options.flag("verifyServerCertificate")?;
    let trusts_anyone = options.flag("trustServerCertificate")?;
    let skips_name = options.flag("disableSslHostnameVerification")?;
    let driver = options.text("driver").unwrap_or_default();
    // MariaDB's driver also accepts `jdbc:mysql:` URLs. We then recognise it by its class name, or
    // by a property that only it has.
    let is_mariadb_driver = login.address.is_mariadb_url
        || driver.starts_with("org.mariadb.")
        || options.text("permitMysqlScheme").is_some()
        || options.text("serverSslCert").is_some()
        || trusts_anyone.or(skips_name).is_some();
    let by_flags = match is_used {
        Some(false) => TlsMode::Disable,
        Some(true) if is_mariadb_driver => match (trusts_anyone, skips_name) {
            (Some(true), _) => TlsMode::Require,
            (_, Some(true)) => TlsMode::VerifyIssuer,
            _ => TlsMode::VerifyFull,
        },
        // Whoever names an issuer and no mode expects that issuer to be checked.
        _ if is_verified.unwrap_or(has_roots) => TlsMode::VerifyIssuer,
        _ if is_required || is_used.is_some() => TlsMode::Require,
        _ => TlsMode::Prefer,
    };
    Ok(match options.choice("sslMode", &modes)? {
        // MariaDB's driver lets `useSsl=true` outrank `sslMode`, so a weaker mode must not win here.
        Some(mode) if is_mariadb_driver && is_used == Some(true) && mode < by_flags => by_flags,
        mode => mode.unwrap_or(by_flags),
    })
}
