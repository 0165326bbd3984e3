//! What nodes ask each other, and openraft's messages in those terms.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use crate::storage::SavedState;
use borsh::{BorshDeserialize, BorshSerialize};
use hexrank_engine::storage::Format;
use hexrank_persistence::LogId;
use openraft::errors::{RPCError, ReplicationClosed, StreamingError, Unreachable};
use openraft::network::RPCOption;
use openraft::raft::{
    AppendEntriesRequest, AppendEntriesResponse, SnapshotResponse, TransferLeaderRequest,
    TransferLeaderResponse, VoteRequest, VoteResponse,
};
use openraft::{RaftNetworkFactory, RaftNetworkV2, Snapshot, SnapshotMeta};

use super::bootstrap::FolderContents;
use super::link::{Dialler, Link};
use super::positions::PositionBatch;
use super::records::{RaftVote, StoredEntry, StoredMembers, Vote, our_id, raft_id};
use super::state_machine::RaftSnapshot;
use super::{Raft, Types};

/// The most time allowed for loading and saving a snapshot, on top of the time that it takes to
/// send.
pub const SNAPSHOT_TIMEOUT: Duration = Duration::from_secs(60);

/// Nodes of two releases meet in an upgrade, so a new variant goes last and none changes.
#[derive(BorshSerialize, BorshDeserialize)]
pub enum PeerRequest {
    FolderContents,
    Positions {
        node_id: u64,
        all: bool,
    },
    Append {
        vote: Vote,
        after: Option<LogId>,
        records: Vec<StoredEntry>,
        committed: Option<LogId>,
    },
    Vote {
        is_pre_vote: bool,
        vote: Vote,
        last: Option<LogId>,
        is_transfer: bool,
    },
    /// A snapshot of format 1.
    Install(SentSnapshot),
    Transfer {
        vote: Vote,
        node_id: u64,
        last: Option<LogId>,
    },
    /// A node that reads only format 1 does not know the requests from here on, and hangs up.
    NewestFormat,
    InstallInFormat(u16, SentSnapshot),
    HurryScrubs,
    SyncedIndexes,
    /// The node that is asked has synced the entry of this index.
    ExpectEntry(u64),
    HttpAddress,
}

#[derive(BorshSerialize, BorshDeserialize)]
pub struct SentSnapshot {
    vote: Vote,
    last: Option<LogId>,
    members: StoredMembers,
    state: Vec<u8>,
}

#[derive(BorshSerialize, BorshDeserialize)]
pub enum PeerReply {
    FolderContents(FolderContents),
    /// The positions, or `None` if the node that was asked is not leading.
    Positions(Option<PositionBatch>),
    Appended,
    AppendedUpTo(Option<LogId>),
    Conflict,
    Outvoted(Vote),
    Voted {
        vote: Vote,
        is_granted: bool,
        last: Option<LogId>,
    },
    Installed(Vote),
    Transferred(bool),
    NewestFormat(u16),
    Done,
    SyncedIndexes(BTreeMap<u64, u64>),
    HttpAddress(Option<String>),
}

pub struct Network {
    pub dialler: Arc<Dialler>,
    pub cluster_id: u128,
}

/// Hands another node's request to this node's openraft.
pub async fn answer(raft: &Raft, ask: PeerRequest) -> io::Result<PeerReply> {
    Ok(match ask {
        PeerRequest::Append { vote, after, records, committed } => {
            let request = AppendEntriesRequest {
                vote: vote.into(),
                prev_log_id: after.map(raft_id),
                entries: records
                    .into_iter()
                    .map(StoredEntry::into_raft)
                    .collect::<io::Result<_>>()?,
                leader_commit: committed.map(raft_id),
            };
            match raft.append_entries(request).await.map_err(io::Error::other)? {
                AppendEntriesResponse::Success => PeerReply::Appended,
                AppendEntriesResponse::PartialSuccess(last) => {
                    PeerReply::AppendedUpTo(last.map(our_id))
                }
                AppendEntriesResponse::Conflict => PeerReply::Conflict,
                AppendEntriesResponse::HigherVote(vote) => PeerReply::Outvoted(vote.into()),
            }
        }
        PeerRequest::Vote { is_pre_vote, vote, last, is_transfer } => {
            let request = VoteRequest {
                vote: vote.into(),
                last_log_id: last.map(raft_id),
                leadership_transfer: is_transfer,
            };
            let response =
                if is_pre_vote { raft.pre_vote(request).await } else { raft.vote(request).await };
            let VoteResponse { vote, vote_granted, last_log_id } =
                response.map_err(io::Error::other)?;
            PeerReply::Voted {
                vote: vote.into(),
                is_granted: vote_granted,
                last: last_log_id.map(our_id),
            }
        }
        PeerRequest::Install(sent) => install(raft, Format::V1.number(), sent).await?,
        PeerRequest::InstallInFormat(format, sent) => install(raft, format, sent).await?,
        PeerRequest::NewestFormat => PeerReply::NewestFormat(Format::NEWEST.number()),
        PeerRequest::Transfer { vote, node_id, last } => {
            let request = TransferLeaderRequest::new(vote.into(), node_id, last.map(raft_id));
            PeerReply::Transferred(
                raft.handle_transfer_leader(request).await.map_err(io::Error::other)?.is_ok(),
            )
        }
        PeerRequest::FolderContents
        | PeerRequest::Positions { .. }
        | PeerRequest::HurryScrubs
        | PeerRequest::SyncedIndexes
        | PeerRequest::ExpectEntry(_)
        | PeerRequest::HttpAddress => {
            return Err(io::Error::other("it is not for openraft"));
        }
    })
}

async fn install(raft: &Raft, format: u16, sent: SentSnapshot) -> io::Result<PeerReply> {
    let unknown = || io::Error::other(format!("this release cannot read format {format}"));
    let format = Format::from_number(format).ok_or_else(unknown)?;
    let SentSnapshot { vote, last, members, state } = sent;
    let meta =
        SnapshotMeta { last_log_id: last.map(raft_id), last_membership: members.into_raft()? };
    let snapshot = Snapshot { meta, snapshot: SavedState { format, bytes: state } };
    let response = raft.install_full_snapshot(vote.into(), snapshot).await;
    Ok(PeerReply::Installed(response.map_err(io::Error::other)?.vote.into()))
}

impl RaftNetworkFactory<Types> for Network {
    type Network = Link;

    async fn new_client(&mut self, node_id: u64, address: &String) -> Link {
        Link::new(self.dialler.clone(), self.cluster_id, node_id, address.clone())
    }
}

/// Reports a node as unreachable, which makes openraft pause before it tries that node again.
fn unreachable(outcome: io::Result<PeerReply>) -> Unreachable<Types> {
    Unreachable::new(&outcome.err().unwrap_or_else(|| io::Error::other("it did not do as asked")))
}

impl Link {
    async fn request_vote(
        &mut self,
        is_pre_vote: bool,
        request: VoteRequest<Types>,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        let (last, is_transfer) = (request.last_log_id.map(our_id), request.leadership_transfer);
        match self
            .ask(
                PeerRequest::Vote { is_pre_vote, vote: request.vote.into(), last, is_transfer },
                Duration::ZERO,
            )
            .await
        {
            Ok(PeerReply::Voted { vote, is_granted, last }) => Ok(VoteResponse {
                vote: vote.into(),
                vote_granted: is_granted,
                last_log_id: last.map(raft_id),
            }),
            other => Err(unreachable(other).into()),
        }
    }
}

impl RaftNetworkV2<Types> for Link {
    type SnapshotData = SavedState;

    async fn append_entries(
        &mut self,
        request: AppendEntriesRequest<Types>,
        _: RPCOption,
    ) -> Result<AppendEntriesResponse<Types>, RPCError<Types>> {
        let ask = PeerRequest::Append {
            vote: request.vote.into(),
            after: request.prev_log_id.map(our_id),
            records: request.entries.iter().map(StoredEntry::new).collect(),
            committed: request.leader_commit.map(our_id),
        };
        match self.ask(ask, Duration::ZERO).await {
            Ok(PeerReply::Appended) => Ok(AppendEntriesResponse::Success),
            Ok(PeerReply::AppendedUpTo(last)) => {
                Ok(AppendEntriesResponse::PartialSuccess(last.map(raft_id)))
            }
            Ok(PeerReply::Conflict) => Ok(AppendEntriesResponse::Conflict),
            Ok(PeerReply::Outvoted(vote)) => Ok(AppendEntriesResponse::HigherVote(vote.into())),
            other => Err(unreachable(other).into()),
        }
    }

    async fn vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        self.request_vote(false, request).await
    }

    async fn pre_vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        self.request_vote(true, request).await
    }

    async fn full_snapshot(
        &mut self,
        vote: RaftVote,
        Snapshot { meta, snapshot }: RaftSnapshot,
        cancel: impl Future<Output = ReplicationClosed> + Send + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<Types>, StreamingError<Types>> {
        // A small snapshot is not worth a long wait on a connection that may be dead.
        let time_limit = Duration::from_micros(snapshot.bytes.len() as u64).min(SNAPSHOT_TIMEOUT);
        let (last, members) =
            (meta.last_log_id.map(our_id), StoredMembers::new(&meta.last_membership));
        let sent = SentSnapshot { vote: vote.into(), last, members, state: snapshot.bytes };
        let request = match snapshot.format {
            Format::V1 => PeerRequest::Install(sent),
            newer => PeerRequest::InstallInFormat(newer.number(), sent),
        };
        tokio::select! {
            closed = cancel => Err(closed.into()),
            outcome = self.ask(request, time_limit) => match outcome {
                Ok(PeerReply::Installed(vote)) => Ok(SnapshotResponse { vote: vote.into() }),
                other => Err(unreachable(other).into()),
            },
        }
    }

    async fn transfer_leader(
        &mut self,
        request: TransferLeaderRequest<Types>,
        _: RPCOption,
    ) -> Result<TransferLeaderResponse<Types>, RPCError<Types>> {
        let (vote, last) =
            ((*request.from_leader()).into(), request.last_log_id().copied().map(our_id));
        match self
            .ask(
                PeerRequest::Transfer { vote, node_id: *request.to_node_id(), last },
                Duration::ZERO,
            )
            .await
        {
            Ok(PeerReply::Transferred(true)) => Ok(Ok(())),
            other => Err(unreachable(other).into()),
        }
    }
}
