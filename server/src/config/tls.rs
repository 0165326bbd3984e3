//! Reads the files that the `[tls]` section names: the certificate that both ports present, and the
//! authorities that other nodes are checked against.

use std::path::Path;
use std::sync::Arc;

use rustls::ServerConfig;
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use super::Tls;
use crate::error::Error;

/// Loads the server's certificate and key. Returns `None` if the server runs without TLS.
pub fn load(Tls { certificate, key, .. }: &Tls) -> Result<Option<Arc<ServerConfig>>, Error> {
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
    #[allow(deprecated, reason = "ring has no post-quantum key exchange; see docs/access.md")]
    let provider = rustls::crypto::ring::default_provider();
    let config = ServerConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, secret));
    config.map(|config| Some(Arc::new(config))).map_err(|error| {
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

/// Returns the TLS settings for connecting to the other nodes, which use TLS if this one does.
pub fn trust(
    Tls { certificate, authority, .. }: &Tls,
) -> Result<Option<hexrank_client::Tls>, Error> {
    let trusted = match (certificate, authority) {
        (None, _) => return Ok(None),
        (_, None) => hexrank_client::Tls::system(),
        (_, Some(path)) => std::fs::read(path).and_then(|pem| hexrank_client::Tls::trusting(&pem)),
    };
    trusted.map(Some).map_err(|error| Error::Config(format!("tls.authority: {error}")))
}
