use std::path::PathBuf;

use anyhow::{Context, Result};
use hexrank_client::Token;
use hexrank_server::{Config, LogFormat, Peers, Server};

use crate::remote::Remote;
use crate::{files, runtime};

#[derive(Clone, clap::Args)]
pub struct Serve {
    /// The folder for the log and snapshots [default: hexrank-data]
    #[arg(long, value_name = "FOLDER")]
    data_dir: Option<PathBuf>,
    /// The address of the binary protocol [default: 127.0.0.1:7440]
    #[arg(long, value_name = "HOST:PORT")]
    listen: Option<String>,
    /// The address of the HTTP API [default: 127.0.0.1:7441]
    #[arg(long, value_name = "HOST:PORT")]
    http: Option<String>,
    /// Also speak the Redis protocol, at this address
    #[arg(long, value_name = "HOST:PORT")]
    resp: Option<String>,
    /// This node's number in a cluster; the nodes know each other by HEXRANK_CLUSTER_SECRET
    #[arg(long, value_name = "N")]
    node_id: Option<u64>,
    /// The binary port of every node, this one included
    #[arg(long, value_name = "1=HOST:PORT,...")]
    peers: Option<Peers>,
    /// Serve all ports over TLS, with the certificates in this PEM file
    #[arg(long, value_name = "FILE")]
    tls_certificate: Option<PathBuf>,
    /// The PEM file of the certificate's private key
    #[arg(long, value_name = "FILE")]
    tls_key: Option<PathBuf>,
    /// Trust only the certificates in this PEM file for the other nodes
    #[arg(long, value_name = "FILE")]
    tls_authority: Option<PathBuf>,
    /// Listen beyond loopback without tokens, and so let anybody who can connect do anything
    #[arg(long)]
    allow_no_tokens: bool,
    /// Record the pings that arrive in this folder, for `replay`
    #[arg(long, value_name = "FOLDER")]
    record_pings: Option<PathBuf>,
    /// A TOML file of settings; these flags override it. SIGHUP reloads its tokens, and the certificates
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

impl Serve {
    pub fn run(self, remote: &Remote) -> Result<()> {
        let mut config = self.clone().read_config()?;
        if remote.json {
            config.log.format = LogFormat::Json;
        }
        runtime::start_logging(&config.log);
        if remote.wants_tls() && config.tls.certificate.is_none() {
            tracing::warn!(
                "serving without TLS: --tls and --tls-ca are for clients; see --tls-certificate"
            );
        }
        if remote.has_token() && !config.access.has_tokens() {
            tracing::warn!("asking for no token: --token is for clients; see `hexrank token`");
        }
        runtime::raise_descriptor_limit();
        runtime::block_on(async {
            let signals = runtime::ServerSignals::catch()?;
            let server = Server::start(config)?;
            let reload = || Ok(server.reload(&self.clone().read_config()?)?);
            signals.until_stopped(reload).await;
            Ok(server.shut_down()?)
        })
    }

    fn read_config(self) -> Result<Config> {
        let mut config = files::config(self.config.as_deref(), Config::from_toml)?;
        config.data_dir = self.data_dir.unwrap_or(config.data_dir);
        config.listen = self.listen.unwrap_or(config.listen);
        config.http = self.http.unwrap_or(config.http);
        config.resp = self.resp.or(config.resp);
        config.record.folder = self.record_pings.or(config.record.folder);
        config.tls.certificate = self.tls_certificate.or(config.tls.certificate);
        config.tls.key = self.tls_key.or(config.tls.key);
        config.tls.authority = self.tls_authority.or(config.tls.authority);
        config.cluster.node_id = self.node_id.or(config.cluster.node_id);
        config.cluster.peers = self.peers.unwrap_or(config.cluster.peers);
        let secret =
            std::env::var("HEXRANK_CLUSTER_SECRET").ok().filter(|secret| !secret.is_empty());
        config.cluster.secret =
            secret.map(Token::new).transpose().context("HEXRANK_CLUSTER_SECRET")?;
        config.access.allow_no_tokens |= self.allow_no_tokens;
        Ok(config)
    }
}
