//! TLS for the clients that take a rustls configuration.

use std::fmt::Display;
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use tributary_plan::{Error, Result};

#[expect(
    deprecated,
    reason = "ring lacks post-quantum key exchange, but builds in seconds"
)]
pub(crate) fn crypto_provider() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// What a TLS client checks of the server, and how it identifies itself. Certificates and keys are
/// given by the paths of their files.
pub(crate) struct Tls<'a> {
    pub checks_issuer: bool,
    pub checks_name: bool,
    /// The only issuers that are trusted. Without this file, those of the system are.
    pub roots: Option<&'a str>,
    /// The client's certificate and its key.
    pub identity: Option<(&'a str, &'a str)>,
}

impl Tls<'_> {
    pub fn config(&self) -> Result<ClientConfig> {
        let provider = Arc::new(crypto_provider());
        let verifier = Verifier {
            roots: self.checks_issuer.then(|| self.roots()).transpose()?,
            checks_name: self.checks_name,
            algorithms: provider.signature_verification_algorithms,
        };
        let builder = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(Error::internal)?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        let Some((certificate, key_path)) = self.identity else {
            return Ok(builder.with_no_client_auth());
        };
        let bytes = std::fs::read(key_path).map_err(|error| unusable(key_path, error))?;
        // PostgreSQL's Java driver needs its key in DER, so users have such files too.
        let key = PrivateKeyDer::from_pem_slice(&bytes).or_else(|_| bytes.try_into());
        let key = key.map_err(|_| unusable(key_path, "it holds no unencrypted private key"))?;
        let config = builder.with_client_auth_cert(certificates(certificate)?, key);
        config.map_err(|error| unusable(key_path, error))
    }

    fn roots(&self) -> Result<RootCertStore> {
        let mut store = RootCertStore::empty();
        store.add_parsable_certificates(match self.roots {
            Some(path) => certificates(path)?,
            None => rustls_native_certs::load_native_certs().certs,
        });
        Ok(store)
    }
}

/// The certificates of a PEM file, or the one certificate of a DER file.
fn certificates(path: &str) -> Result<Vec<CertificateDer<'static>>> {
    let bytes = std::fs::read(path).map_err(|error| unusable(path, error))?;
    let found: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(&bytes).collect();
    let mut found = found.map_err(|error| unusable(path, error))?;
    if found.is_empty() {
        let whole = CertificateDer::from(bytes);
        ParsedCertificate::try_from(&whole)
            .map_err(|_| unusable(path, "it holds no certificate"))?;
        found.push(whole);
    }
    Ok(found)
}

fn unusable(path: &str, why: impl Display) -> Error {
    Error::plain(format!("cannot use {path} for TLS: {why}"))
}

/// Checks a server's certificate. We need our own verifier because databases have TLS modes that
/// skip the check of the name, or of the issuer too.
#[derive(Debug)]
struct Verifier {
    roots: Option<RootCertStore>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        chain: &[CertificateDer],
        name: &ServerName,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if let Some(roots) = &self.roots {
            let parsed = ParsedCertificate::try_from(certificate)?;
            let algorithms = self.algorithms.all;
            verify_server_cert_signed_by_trust_anchor(&parsed, roots, chain, now, algorithms)?;
        }
        if self.checks_name {
            verify_server_name(&ParsedCertificate::try_from(certificate)?, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
