//! The certificates that the client trusts, and the TLS handshake.

use std::io;
use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::{ClientConfig, RootCertStore};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

/// TLS for [`Options`](crate::Options). The server's certificate must be for the host in its address.
#[derive(Debug, Clone)]
pub struct Tls(Arc<ClientConfig>);

impl Tls {
    /// Trusts the authorities that the operating system trusts.
    pub fn system() -> io::Result<Self> {
        Self::with_roots(rustls_native_certs::load_native_certs().certs)
    }

    /// Trusts only the certificates in this PEM text: an authority's, or the server's own.
    pub fn trusting(pem: &[u8]) -> io::Result<Self> {
        let pem = pem.strip_prefix("\u{feff}".as_bytes()).unwrap_or(pem);
        let certificates = CertificateDer::pem_slice_iter(pem).collect::<Result<_, _>>();
        Self::with_roots(certificates.map_err(io::Error::other)?)
    }

    fn with_roots(certificates: Vec<CertificateDer<'static>>) -> io::Result<Self> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(certificates);
        if roots.is_empty() {
            return Err(io::Error::other("found no certificate to trust"));
        }
        #[allow(
            deprecated,
            reason = "ring has no post-quantum key exchange; see docs/guides/access.md"
        )]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let builder = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(io::Error::other)?;
        Ok(Self(Arc::new(builder.with_root_certificates(roots).with_no_client_auth())))
    }

    /// Starts TLS on a stream. It is public for the connections between a cluster's nodes, and may
    /// change in any release.
    #[doc(hidden)]
    pub async fn start(
        &self,
        address: &str,
        stream: TcpStream,
    ) -> io::Result<TlsStream<TcpStream>> {
        let host = address.rsplit_once(':').map_or(address, |(host, _)| host);
        let name = ServerName::try_from(host.trim_matches(['[', ']'])).map_err(io::Error::other)?;
        TlsConnector::from(self.0.clone()).connect(name.to_owned(), stream).await
    }
}
