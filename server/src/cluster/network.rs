//! What nodes ask each other, and openraft's messages in those terms.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use borsh::{BorshDeserialize, BorshSerialize};
use hexrank_persistence::LogId;
use openraft::errors::{RPCError, ReplicationClosed, StreamingError, Unreachable};
use openraft::network::RPCOption;
use openraft::raft::{
    AppendEntriesRequest, AppendEntriesResponse, SnapshotResponse, TransferLeaderRequest,
    TransferLeaderResponse, VoteRequest, VoteResponse,
};
use openraft::{RaftNetworkFactory, RaftNetworkV2, Snapshot, SnapshotMeta};

use super::founding::Holding;
use super::link::{Dialler, Link};
use super::machine::Image;
use super::positions::Positions;
use super::records::{Members, RaftVote, Record, Vote, our_id, raft_id};
use super::{Raft, Types};

/// For loading and saving one, on top of the time that it takes to send.
pub const SNAPSHOT_PATIENCE: Duration = Duration::from_secs(60);

/// Nodes of two releases meet in an upgrade, so a new variant goes last and none changes.
#[derive(BorshSerialize, BorshDeserialize)]
pub enum Ask {
    Holding,
    Positions { node_id: u64, all: bool },
    Append { vote: Vote, after: Option<LogId>, records: Vec<Record>, committed: Option<LogId> },
    Vote { is_trial: bool, vote: Vote, last: Option<LogId>, is_heir: bool },
    Install { vote: Vote, last: Option<LogId>, members: Members, image: Vec<u8> },
    Transfer { vote: Vote, node_id: u64, last: Option<LogId> },
}

#[derive(BorshSerialize, BorshDeserialize)]
pub enum Answer {
    Holding(Holding),
    /// `None` unless it is leading.
    Positions(Option<Positions>),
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
}

pub struct Network {
    pub dialler: Arc<Dialler>,
    pub cluster_id: u128,
}

/// Hands a question to this node's openraft.
pub async fn answer(raft: &Raft, ask: Ask) -> io::Result<Answer> {
    Ok(match ask {
        Ask::Append { vote, after, records, committed } => {
            let request = AppendEntriesRequest {
                vote: vote.into(),
                prev_log_id: after.map(raft_id),
                entries: records.into_iter().map(Record::into_raft).collect::<io::Result<_>>()?,
                leader_commit: committed.map(raft_id),
            };
            match raft.append_entries(request).await.map_err(io::Error::other)? {
                AppendEntriesResponse::Success => Answer::Appended,
                AppendEntriesResponse::PartialSuccess(last) => {
                    Answer::AppendedUpTo(last.map(our_id))
                }
                AppendEntriesResponse::Conflict => Answer::Conflict,
                AppendEntriesResponse::HigherVote(vote) => Answer::Outvoted(vote.into()),
            }
        }
        Ask::Vote { is_trial, vote, last, is_heir } => {
            let request = VoteRequest {
                vote: vote.into(),
                last_log_id: last.map(raft_id),
                leadership_transfer: is_heir,
            };
            let response =
                if is_trial { raft.pre_vote(request).await } else { raft.vote(request).await };
            let VoteResponse { vote, vote_granted, last_log_id } =
                response.map_err(io::Error::other)?;
            Answer::Voted {
                vote: vote.into(),
                is_granted: vote_granted,
                last: last_log_id.map(our_id),
            }
        }
        Ask::Install { vote, last, members, image } => {
            let meta = SnapshotMeta {
                last_log_id: last.map(raft_id),
                last_membership: members.into_raft()?,
            };
            let response =
                raft.install_full_snapshot(vote.into(), Snapshot { meta, snapshot: image }).await;
            Answer::Installed(response.map_err(io::Error::other)?.vote.into())
        }
        Ask::Transfer { vote, node_id, last } => {
            let request = TransferLeaderRequest::new(vote.into(), node_id, last.map(raft_id));
            Answer::Transferred(
                raft.handle_transfer_leader(request).await.map_err(io::Error::other)?.is_ok(),
            )
        }
        Ask::Holding | Ask::Positions { .. } => {
            return Err(io::Error::other("it is not for openraft"));
        }
    })
}

impl RaftNetworkFactory<Types> for Network {
    type Network = Link;

    async fn new_client(&mut self, node_id: u64, address: &String) -> Link {
        Link::new(self.dialler.clone(), self.cluster_id, node_id, address.clone())
    }
}

/// openraft pauses before it tries such a node again.
fn unreachable(outcome: io::Result<Answer>) -> Unreachable<Types> {
    Unreachable::new(&outcome.err().unwrap_or_else(|| io::Error::other("it did not do as asked")))
}

impl Link {
    async fn canvass(
        &mut self,
        is_trial: bool,
        request: VoteRequest<Types>,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        let (last, is_heir) = (request.last_log_id.map(our_id), request.leadership_transfer);
        match self
            .ask(Ask::Vote { is_trial, vote: request.vote.into(), last, is_heir }, Duration::ZERO)
            .await
        {
            Ok(Answer::Voted { vote, is_granted, last }) => Ok(VoteResponse {
                vote: vote.into(),
                vote_granted: is_granted,
                last_log_id: last.map(raft_id),
            }),
            other => Err(unreachable(other).into()),
        }
    }
}

impl RaftNetworkV2<Types> for Link {
    type SnapshotData = Vec<u8>;

    async fn append_entries(
        &mut self,
        request: AppendEntriesRequest<Types>,
        _: RPCOption,
    ) -> Result<AppendEntriesResponse<Types>, RPCError<Types>> {
        let ask = Ask::Append {
            vote: request.vote.into(),
            after: request.prev_log_id.map(our_id),
            records: request.entries.iter().map(Record::new).collect(),
            committed: request.leader_commit.map(our_id),
        };
        match self.ask(ask, Duration::ZERO).await {
            Ok(Answer::Appended) => Ok(AppendEntriesResponse::Success),
            Ok(Answer::AppendedUpTo(last)) => {
                Ok(AppendEntriesResponse::PartialSuccess(last.map(raft_id)))
            }
            Ok(Answer::Conflict) => Ok(AppendEntriesResponse::Conflict),
            Ok(Answer::Outvoted(vote)) => Ok(AppendEntriesResponse::HigherVote(vote.into())),
            other => Err(unreachable(other).into()),
        }
    }

    async fn vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        self.canvass(false, request).await
    }

    async fn pre_vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        self.canvass(true, request).await
    }

    async fn full_snapshot(
        &mut self,
        vote: RaftVote,
        Snapshot { meta, snapshot }: Image,
        cancel: impl Future<Output = ReplicationClosed> + Send + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<Types>, StreamingError<Types>> {
        // A small one is not worth a long wait on a connection that may be dead.
        let patience = Duration::from_micros(snapshot.len() as u64).min(SNAPSHOT_PATIENCE);
        let (last, members) = (meta.last_log_id.map(our_id), Members::new(&meta.last_membership));
        tokio::select! {
            closed = cancel => Err(closed.into()),
            outcome = self.ask(Ask::Install { vote: vote.into(), last, members, image: snapshot }, patience) => match outcome {
                Ok(Answer::Installed(vote)) => Ok(SnapshotResponse { vote: vote.into() }),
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
            .ask(Ask::Transfer { vote, node_id: *request.to_node_id(), last }, Duration::ZERO)
            .await
        {
            Ok(Answer::Transferred(true)) => Ok(Ok(())),
            other => Err(unreachable(other).into()),
        }
    }
}
