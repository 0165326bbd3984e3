use std::time::Duration;

use anyhow::{Context, Result, bail};
use hexrank_client::{AddNode, Client, NodeRole, RemoveNode, TransferLeader};

use crate::remote::Remote;
use crate::{output, runtime};

/// If the leader has not answered in this time, any node is asked, though it knows less.
const LEADER_TIMEOUT: Duration = Duration::from_secs(2);
const POLL_INTERVAL: Duration = Duration::from_millis(100);

#[derive(clap::Subcommand)]
pub enum Cluster {
    /// Show the nodes, who leads, and how far each is behind
    Status,
    /// Add a node that has been started on an empty folder, and wait until it has its vote
    Add {
        node_id: u64,
        /// Its binary port
        #[arg(value_name = "HOST:PORT")]
        address: String,
    },
    /// Take a node out; it may be down
    Remove { node_id: u64 },
    /// Make another node the leader
    Transfer {
        /// [default: the follower that was last heard from]
        node_id: Option<u64>,
    },
}

impl Cluster {
    pub fn run(self, remote: &Remote) -> Result<()> {
        let cluster = runtime::block_on(async {
            match self {
                Self::Status => status(remote).await,
                Self::Add { node_id, address } => add(remote, node_id, address).await,
                Self::Remove { node_id } => remove(remote, node_id).await,
                Self::Transfer { node_id } => transfer(remote, node_id).await,
            }
        })?;
        output::print(&cluster, remote.json)
    }
}

async fn status(remote: &Remote) -> Result<hexrank_client::Cluster> {
    let ask_leader = async { remote.explain(remote.connect().await?.cluster().await) };
    if let Ok(outcome) = tokio::time::timeout(LEADER_TIMEOUT, ask_leader).await {
        return outcome;
    }
    let mut options = remote.options()?;
    options.any_node = true;
    remote.explain(
        async { Client::connect_with(&remote.server, options).await?.cluster().await }.await,
    )
}

async fn add(remote: &Remote, node_id: u64, address: String) -> Result<hexrank_client::Cluster> {
    let (client, started) = (remote.connect().await?, tokio::time::Instant::now());
    let mut cluster = remote
        .explain(client.call(AddNode::builder().node_id(node_id).address(address).build()).await)?;
    while let Some(learner) =
        cluster.nodes.iter().find(|node| node.node_id == node_id && node.role == NodeRole::Learner)
    {
        if started.elapsed() > remote.options()?.timeout {
            let state = if learner.silent_ms.is_some() {
                "is catching up"
            } else {
                "has not answered; the leader's log says why"
            };
            bail!("node {node_id} {state}. It gets its vote by itself, unless you remove it");
        }
        tokio::time::sleep(POLL_INTERVAL).await;
        cluster = remote.explain(client.cluster().await)?;
    }
    Ok(cluster)
}

async fn remove(remote: &Remote, node_id: u64) -> Result<hexrank_client::Cluster> {
    let client = remote.connect().await?;
    let nodes = remote.explain(client.cluster().await)?.nodes;
    // The server would take an unknown id for a repeated removal, and hide a typing mistake.
    if nodes.iter().all(|node| node.node_id != node_id) {
        bail!("there is no node {node_id}");
    }
    remote.explain(client.call(RemoveNode::builder().node_id(node_id).build()).await)
}

async fn transfer(remote: &Remote, node_id: Option<u64>) -> Result<hexrank_client::Cluster> {
    let client = remote.connect().await?;
    let nodes = remote.explain(client.cluster().await)?.nodes.into_iter();
    let followers = nodes.filter(|node| node.role == NodeRole::Follower);
    let successor = followers.min_by_key(|node| node.silent_ms.unwrap_or(u64::MAX));
    let node_id = node_id.or(successor.map(|node| node.node_id)).context("there is no follower")?;
    remote.explain(client.call(TransferLeader::builder().node_id(node_id).build()).await)
}
