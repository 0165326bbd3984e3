//! What a node is told of its cluster, and what openraft is told in turn.

use std::net::SocketAddr;

use openraft::SnapshotPolicy;

use crate::config::Config;

const MIN_SECRET_LEN: usize = 32;
const HEARTBEATS_PER_ELECTION: u64 = 10;

pub fn check(Config { cluster, access, .. }: &Config, listen: SocketAddr) -> Result<(), String> {
    let is_exposed = !listen.ip().to_canonical().is_loopback() && !access.allow_no_tokens;
    let fault = match (cluster.node_id, &cluster.secret) {
        (None, _) if cluster.peers.0.is_empty() => return Ok(()),
        (None, _) => "--peers needs --node-id",
        (Some(node_id), _) if !cluster.peers.0.contains_key(&node_id) => {
            "--peers must list every node, this one included"
        }
        (_, Some(secret)) if secret.expose().len() < MIN_SECRET_LEN => {
            "HEXRANK_CLUSTER_SECRET must be at least 32 bytes long"
        }
        (_, None) if is_exposed || access.has_tokens() => {
            "set HEXRANK_CLUSTER_SECRET, the same on every node"
        }
        _ => return Ok(()),
    };
    Err(fault.to_owned())
}

/// Returns openraft's settings. Before an election, a follower waits out the leader's lease of
/// `election_s`, and then up to as long again.
pub fn tuning(config: &Config) -> openraft::Config {
    let election = config.cluster.election.get();
    openraft::Config {
        election_timeout_min: election / 2,
        election_timeout_max: election,
        heartbeat_interval: election / HEARTBEATS_PER_ELECTION,
        // Elections are enabled once the node has the entries from before it joined.
        enable_elect: false,
        // A node that was cut off must not depose a sound leader when it is back.
        enable_pre_vote: Some(true),
        // A leader without a majority falls silent, or the followers that it still reaches would elect nobody.
        quorum_loss_probe_interval: Some(3 * election),
        // An entry is a round of any size, so snapshots and purges are asked for by bytes and not by entries.
        snapshot_policy: SnapshotPolicy::Never,
        max_in_snapshot_log_to_keep: u64::MAX,
        install_snapshot_timeout: super::network::SNAPSHOT_TIMEOUT.as_millis() as u64,
        backoff: "50ms 100ms ...200ms".to_owned(),
        // A leader may have sent an entry that it had not synced, and must not reuse its id after a crash.
        enable_leader_restore: Some(false),
        ..openraft::Config::default()
    }
}
