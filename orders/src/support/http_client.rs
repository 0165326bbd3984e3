//! The client for outgoing HTTP calls.

use rustls::ClientConfig;
use rustls_platform_verifier::BuilderVerifierExt;

/// Starts an HTTP client that trusts the authorities that the operating system trusts.
///
/// It names its own cryptography, so it neither needs nor sets rustls's default for the process.
/// `reqwest::Client::builder()` alone would panic without that default.
pub fn http_client() -> Result<reqwest::ClientBuilder, rustls::Error> {
    #[allow(
        deprecated,
        reason = "ring has no post-quantum key exchange; see docs/guides/access.md"
    )]
    let provider = rustls::crypto::ring::default_provider();
    let mut tls = ClientConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()?
        .with_platform_verifier()?
        .with_no_client_auth();
    tls.alpn_protocols = vec![b"http/1.1".to_vec()];
    Ok(reqwest::Client::builder().tls_backend_preconfigured(tls))
}
