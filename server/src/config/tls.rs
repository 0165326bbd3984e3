//! Reads the files that the `[tls]` section names: the certificate that both ports present, and the
//! authorities that other nodes are checked against.

use std::path::Path;
use std::sync::Arc;

use arc_swap::ArcSwapOption;
use rustls::ServerConfig;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;

use super::{Config, Tls};
use crate::error::Error;

/// The certificates that new connections use. They are replaced while the server runs.
#[derive(Debug)]
pub struct Certificates {
    presented: ArcSwapOption<CertifiedKey>,
    trusted: ArcSwapOption<hexrank_client::Tls>,
}

impl Certificates {
    pub fn load(config: &Config) -> Result<Self, Error> {
        let presented = presented(&config.tls)?.map(Arc::new).into();
        let trusted = if config.cluster.node_id.is_some() { trusted(&config.tls)? } else { None };
        Ok(Self { presented, trusted: trusted.map(Arc::new).into() })
    }

    /// Whether the server uses TLS.
    pub fn is_on(&self) -> bool {
        self.presented.load().is_some()
    }

    pub fn replace(&self, new: Self) {
        self.presented.store(new.presented.into_inner());
        self.trusted.store(new.trusted.into_inner());
    }

    /// Returns the TLS settings of both ports, unless the server runs without TLS.
    pub fn for_ports(self: &Arc<Self>) -> Option<Arc<ServerConfig>> {
        let builder = ServerConfig::builder_with_provider(provider().into())
            .with_safe_default_protocol_versions()
            .expect("ring has the default versions");
        self.is_on()
            .then(|| Arc::new(builder.with_no_client_auth().with_cert_resolver(self.clone())))
    }

    /// Returns the TLS settings for connecting to the other nodes, which use TLS if this one does.
    pub fn for_peers(&self) -> Option<Arc<hexrank_client::Tls>> {
        self.trusted.load_full()
    }
}

impl ResolvesServerCert for Certificates {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.presented.load_full()
    }
}

fn provider() -> CryptoProvider {
    #[allow(
        deprecated,
        reason = "ring has no post-quantum key exchange; see docs/guides/access.md"
    )]
    rustls::crypto::ring::default_provider()
}

fn presented(Tls { certificate, key, .. }: &Tls) -> Result<Option<CertifiedKey>, Error> {
    let (certificate, key) = match (certificate, key) {
        (Some(certificate), Some(key)) => (certificate, key),
        (None, None) => return Ok(None),
        _ => return Err(Error::Config("TLS needs both a certificate and a key".to_owned())),
    };
    if [certificate, key].iter().any(|path| path.to_string_lossy().contains("-----")) {
        return Err(Error::Config(
            "TLS takes the paths of a certificate and a key, not their text".to_owned(),
        ));
    }
    let chain = read(certificate, "certificate", |text| {
        CertificateDer::from_pem_slice(text)?;
        CertificateDer::pem_slice_iter(text).collect()
    })?;
    let secret = read(key, "unencrypted private key", PrivateKeyDer::from_pem_slice)?;
    CertifiedKey::from_der(chain, secret, &provider()).map(Some).map_err(|error| {
        Error::Config(format!(
            "cannot use {} with {}: {error}",
            certificate.display(),
            key.display()
        ))
    })
}

fn read<T>(
    path: &Path,
    what: &str,
    parse: impl FnOnce(&[u8]) -> Result<T, pem::Error>,
) -> Result<T, Error> {
    let failed = |cause: String| Error::Config(format!("{}: {cause}", path.display()));
    let bytes = std::fs::read(path).map_err(|error| failed(error.to_string()))?;
    // The parser's own message may quote a line of the key.
    parse(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes))
        .map_err(|_| failed(format!("it holds no {what} in PEM form")))
}

fn trusted(Tls { certificate, authority, .. }: &Tls) -> Result<Option<hexrank_client::Tls>, Error> {
    let trusted = match (certificate, authority) {
        (None, _) => return Ok(None),
        (_, None) => hexrank_client::Tls::system(),
        (_, Some(path)) => std::fs::read(path).and_then(|pem| hexrank_client::Tls::trusting(&pem)),
    };
    trusted.map(Some).map_err(|error| Error::Config(format!("tls.authority: {error}")))
}
