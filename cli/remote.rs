//! The options that all commands share, and calling a server with them.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use clap::builder::FalseyValueParser;
use futures_util::future::LocalBoxFuture;
use hexrank_client::{Client, Command, Error, Id, Keyed, Millis, Operation, Options, Tls, Token};
use serde::Serialize;

use crate::{output, runtime};

/// How long to wait for a server to start listening, since a script may have started it on the line
/// before.
const START_UP_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
#[command(next_help_heading = "For commands that call a server")]
pub struct Remote {
    /// The server's binary port, or those of a cluster's nodes with commas between
    #[arg(
        long,
        global = true,
        env = "HEXRANK_SERVER",
        default_value = "127.0.0.1:7440",
        value_name = "HOST:PORT"
    )]
    pub server: String,
    /// A bearer token. Prefer the variable, since other users can see arguments
    #[arg(long, global = true, env = "HEXRANK_TOKEN", hide_env_values = true)]
    token: Option<String>,
    /// The fleet to work in [default: HEXRANK_FLEET, the token's only fleet, or `default`]
    #[arg(long = "fleet", global = true, value_delimiter = ',', value_name = "NAME")]
    pub named_fleets: Vec<Id>,
    /// Use TLS, and trust the system's authorities
    #[arg(long, global = true, env = "HEXRANK_TLS", value_parser = FalseyValueParser::new())]
    tls: bool,
    /// Use TLS, and trust only the certificates in this PEM file
    #[arg(long, global = true, env = "HEXRANK_TLS_CA", value_name = "FILE")]
    tls_ca: Option<PathBuf>,
    /// Print JSON
    #[arg(long, global = true, help_heading = "Output")]
    pub json: bool,
    /// How long a call may take, retries included
    #[arg(long, global = true, default_value = "10", value_name = "SECONDS")]
    timeout_s: Millis,
    /// Repeating a change under this key within 10 minutes gets its first outcome
    #[arg(long, global = true, value_name = "KEY")]
    pub idempotency_key: Option<String>,
}

/// Which page of a list.
#[derive(clap::Args)]
pub struct Paging {
    /// Start after this id: the `next` of the page before
    #[arg(long)]
    pub after: Option<Id>,
    /// The size of the page
    #[arg(long, default_value_t = 100)]
    pub limit: u32,
}

/// The secret that the order API's tokens are signed with. It is empty if the variable is not set.
#[cfg(any(feature = "loadgen", feature = "orders"))]
pub fn jwt_secret() -> String {
    std::env::var("HEXRANK_JWT_SECRET").unwrap_or_default()
}

/// Tries again for a moment while `attempt` finds nobody listening.
pub async fn retry_during_start_up<T, E, F: Future<Output = Result<T, E>>>(
    attempt: impl Fn() -> F,
    is_down: impl Fn(&E) -> bool,
) -> Result<T, E> {
    let started = Instant::now();
    loop {
        match attempt().await {
            Err(error) if is_down(&error) && started.elapsed() < START_UP_TIMEOUT => {
                tokio::time::sleep(START_UP_TIMEOUT / 20).await
            }
            outcome => return outcome,
        }
    }
}

impl Remote {
    pub fn has_token(&self) -> bool {
        self.token.as_ref().is_some_and(|token| !token.is_empty())
    }

    pub fn wants_tls(&self) -> bool {
        self.tls || self.tls_ca.is_some()
    }

    /// The fleet that the flag names.
    pub fn named_fleet(&self) -> Result<Option<Id>> {
        match &self.named_fleets[..] {
            [_, _, ..] => bail!("--fleet takes one name, unless it is for `hexrank token`"),
            names => Ok(names.first().cloned()),
        }
    }

    /// The variable is read here and not by clap, since `token` and `restore` take only the flag.
    pub fn fleet(&self) -> Result<Option<Id>> {
        let variable = std::env::var_os("HEXRANK_FLEET").filter(|name| !name.is_empty());
        match (self.named_fleet()?, variable) {
            (None, Some(name)) => {
                Id::new(name.to_string_lossy()).map(Some).context("HEXRANK_FLEET")
            }
            (named, _) => Ok(named),
        }
    }

    pub fn options(&self) -> Result<Options> {
        let mut options = Options::default();
        options.fleet = self.fleet()?;
        options.timeout = self.timeout_s.into();
        options.token =
            self.token.as_ref().filter(|_| self.has_token()).map(Token::new).transpose()?;
        options.tls = match &self.tls_ca {
            Some(path) => {
                let trusted = std::fs::read(path).and_then(|pem| Tls::trusting(&pem));
                Some(trusted.with_context(|| path.display().to_string())?)
            }
            None => self.tls.then(Tls::system).transpose()?,
        };
        Ok(options)
    }

    /// The future is boxed, so that its code is compiled once and not into each command's future.
    pub fn connect(&self) -> LocalBoxFuture<'_, Result<Client>> {
        Box::pin(async {
            let options = self.options()?;
            let connect = || Client::connect_with(&self.server, options.clone());
            self.explain(
                retry_during_start_up(connect, |error| matches!(error, Error::NotApplied(_))).await,
            )
        })
    }

    pub fn call<O: Operation>(&self, operation: O) -> Result<O::Output> {
        runtime::block_on(async { self.explain(self.connect().await?.call(operation).await) })
    }

    /// Turns a refusal into an error that names its code. With `--json` it also prints the refusal,
    /// for the calling script.
    pub fn explain<T>(&self, outcome: Result<T, Error>) -> Result<T> {
        outcome.map_err(|error| self.explain_error(error))
    }

    pub fn explain_error(&self, error: Error) -> anyhow::Error {
        let Error::Refused(refusal) = error else { return error.into() };
        let printed = if self.json { output::print(&refusal, true) } else { Ok(()) };
        printed.err().unwrap_or_else(|| anyhow!("{refusal} ({})", refusal.code))
    }

    pub fn call_once<C: Operation + Into<Command>>(&self, command: C) -> Result<C::Output> {
        match &self.idempotency_key {
            Some(key) => self.call(Keyed::new(key, command)),
            None => self.call(command),
        }
    }

    /// Prints the answer to a read.
    pub fn show<Q: Operation<Output: Serialize>>(&self, query: Q) -> Result<()> {
        output::print(&self.call(query)?, self.json)
    }

    /// Prints the outcome of a command.
    pub fn change<C: Operation<Output: Serialize> + Into<Command>>(
        &self,
        command: C,
    ) -> Result<()> {
        output::print(&self.call_once(command)?, self.json)
    }
}
