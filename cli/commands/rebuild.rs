use std::io;
use std::path::PathBuf;

use anyhow::{Context, Result};
use hexrank_client::{Client, Error, Id, Reply, Request};
use hexrank_server::replay::{self, LiveServer, RebuildError, RebuildOptions};
use tokio::runtime::Runtime;

use crate::files::{PingFlags, policy_change};
use crate::output;
use crate::remote::Remote;

#[derive(clap::Args)]
pub struct Rebuild {
    area: Id,
    /// The server's recordings, or other files of pings in order of time; - for standard input
    #[arg(required = true)]
    files: Vec<PathBuf>,
    /// Replay under another policy, as in heartbeat_s=120; may be repeated. The area keeps its own
    #[arg(long, value_name = "KEY=VALUE", value_parser = policy_change)]
    set: Vec<(String, String)>,
    /// Leave out the operators' actions in the recordings, earlier rebuilds among them
    #[arg(long)]
    ignore_operators: bool,
    /// Give the live queue the order that results
    #[arg(long, requires_all = ["author", "reason"])]
    apply: bool,
    /// Who asks for it
    #[arg(long)]
    author: Option<Id>,
    /// Why
    #[arg(long)]
    reason: Option<String>,
    /// Fail unless the queue still has this version, which a run without --apply has shown
    #[arg(long, value_name = "VERSION")]
    queue_version: Option<u64>,
    #[command(flatten)]
    ping_flags: PingFlags,
}

/// The replay runs on this thread, and the client on one of its own.
struct Connection {
    runtime: Runtime,
    client: Client,
}

impl LiveServer for Connection {
    fn perform(&mut self, request: Request) -> io::Result<Reply> {
        match self.runtime.block_on(self.client.call_raw(request)) {
            Ok(reply) => Ok(reply),
            Err(Error::Refused(refusal)) => Ok(refusal.into()),
            Err(error) => Err(io::Error::other(error)),
        }
    }
}

impl Rebuild {
    pub fn run(self, remote: &Remote) -> Result<()> {
        let explain = |error| match error {
            RebuildError::Refused(refusal) => remote.explain_error(Error::Refused(refusal)),
            RebuildError::Policy(error) => anyhow::Error::from(error).context("--set"),
            other => other.into(),
        };
        let mut options = RebuildOptions::default();
        (options.fleet, options.policy) = (remote.fleet()?, self.set);
        (options.ignores_operators, options.queue_version) =
            (self.ignore_operators, self.queue_version);
        options.applied_by = self.author.zip(self.reason).filter(|_| self.apply);
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        let mut connection = Connection { client: runtime.block_on(remote.connect())?, runtime };
        let mut rebuild =
            replay::Rebuild::new(&mut connection, self.area, options).map_err(explain)?;

        let mut counts = self.ping_flags.counts();
        for arrival in self.ping_flags.timeline(&self.files, rebuild.config())? {
            let arrival = arrival?;
            counts.count_arrival(&arrival, rebuild.take(&arrival).map_err(explain)?);
        }
        counts.conclude().context("the queue is unchanged")?;
        output::print(&rebuild.finish().map_err(explain)?, remote.json)?;
        if !remote.json {
            output::note(&counts);
            if !self.apply {
                output::note("the queue is unchanged; --apply installs this order");
            }
        }
        Ok(())
    }
}
