//! What a log entry holds: the inputs of the state machine.

use hexrank_protocol::codec::Codec;
use hexrank_protocol::{BaseStatus, Evidence, FieldChange, Id, Reason, Timestamp};

use crate::{AreaKey, FenceKey, LoggedCommand, Settings, Tick};

/// One thing for the engine to apply.
#[derive(Debug, Clone, Codec)]
#[repr(u8)]
pub enum Input {
    /// The server has started, or a node has become the leader, with these settings.
    Start(Box<Settings>) = 0,
    /// A ping changes more than its courier's position.
    Report(Box<PingReport>) = 1,
    /// A courier has missed a deadline for its next ping.
    Silence(Box<Silence>) = 2,
    /// This courier has not pinged for so long that its record can go.
    Forget(Id) = 3,
    /// A caller has sent a command.
    Call(Box<CommandCall>) = 4,
    /// The whole fleet has fallen silent (true), or has been heard from again (false).
    Outage(bool) = 5,
    /// These settings hold from now on. It follows a change to the fleet's own settings, and a
    /// cluster's move to a newer format, since the older one may have lacked some of them.
    #[codec(added)]
    Settings(Box<Settings>) = 6,
    /// The leader is about to change the cluster, which the registry puts in the audit.
    #[codec(added)]
    NodeChange(Box<NodeChange>) = 7,
    /// The traces of the couriers who were erased up to this time are to be removed now.
    #[codec(added)]
    Scrub(Tick) = 8,
}

impl Input {
    /// The courier whose record this may remove.
    pub fn courier_to_remove(&self) -> Option<&Id> {
        match self {
            Self::Forget(courier_id) => Some(courier_id),
            Self::Call(call) => match &call.command {
                LoggedCommand::EraseCourier(command) => Some(&command.courier_id),
                _ => None,
            },
            _ => None,
        }
    }

    /// Leaves out what only explains the input, since format 1 has no room for that.
    pub fn forget_explanations(&mut self) {
        match self {
            Self::Report(report) => (report.token, report.evidence) = (None, None),
            Self::Silence(silence) => silence.heard_at = None,
            Self::Call(call) => call.token = None,
            _ => {}
        }
    }
}

/// A change that a caller has asked for in a cluster.
#[derive(Debug, Clone, Codec)]
pub struct NodeChange {
    /// The node concerned.
    pub node_id: u64,
    /// Whether the node is added, removed or made the leader.
    pub reason: Reason,
    /// The node's address, or who leads.
    pub change: FieldChange,
    /// The name of the caller's token.
    pub token: Option<Id>,
}

/// The part of a ping that needs a decision.
#[derive(Debug, Clone, Codec)]
pub struct PingReport {
    /// The courier who sent the ping.
    pub courier_id: Id,
    /// The ping's time, by the sender's clock.
    pub event_ts: Timestamp,
    /// The sender's name for the ping.
    pub event_id: Option<Id>,
    /// The reported status, if it differs from the one that the courier reported before.
    pub status: Option<BaseStatus>,
    /// The reported tags, if they differ from the courier's.
    pub tags: Option<Vec<Id>>,
    /// What the ping's position means for the courier's place in a queue.
    pub transitions: Transitions,
    /// The name of the sender's token.
    #[codec(tag = 1)]
    pub token: Option<Id>,
    /// What the ping's position means for the fences, in the order in which to apply it.
    #[codec(tag = 2)]
    pub fence_steps: Vec<FenceStep>,
    /// The ping's point in the server's own form, if the fleet has fences.
    #[codec(tag = 3)]
    pub point: Option<u64>,
    /// The fix, if it ends the courier's place.
    #[codec(tag = 4)]
    pub evidence: Option<Box<Evidence>>,
    /// When a courier who joins would have done so, had its earlier pings not come late.
    #[codec(tag = 5)]
    pub joined_at: Option<Timestamp>,
}

/// What the geofence proposes. The engine checks the status and the area again before it agrees.
#[derive(Debug, Clone, Default, PartialEq, Codec)]
pub struct Transitions {
    /// Areas that the courier was removed from, and may join again now that it has been outside.
    pub unbarred: Vec<AreaKey>,
    /// A step towards or away from leaving the courier's present queue.
    pub exit: Option<Exit>,
    /// A queue for the courier to enter.
    pub entering: Option<Entering>,
}

/// A step of a member's departure from an area.
#[derive(Debug, Clone, Copy, PartialEq, Codec)]
pub enum Exit {
    /// The member went beyond the margin.
    Begin = 0,
    /// The member came back in time.
    Return = 1,
    /// The grace ran out.
    Leave = 2,
}

/// A way into an area's queue.
#[derive(Debug, Clone, Copy, PartialEq, Codec)]
#[repr(u8)]
pub enum Entering {
    /// The courier has dwelt in the area for long enough.
    Join(AreaKey) = 0,
    /// The courier has come back to a place that was kept for it.
    Restore(AreaKey) = 1,
}

/// What the server has found that a ping does at one fence. The order is that of the events.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Codec)]
#[repr(u8)]
pub enum FenceStep {
    /// The courier was in the fence, or dwelling there, and has moved out.
    Leave(FenceKey) = 0,
    /// The courier's path has passed through the fence.
    Cross(FenceKey) = 1,
    /// The courier has come into the fence.
    Arrive(FenceKey) = 2,
    /// The courier has stayed for the fence's dwell.
    CompleteDwell(FenceKey) = 3,
}

/// The deadlines for a ping that a courier has missed.
#[derive(Debug, Clone, Codec)]
pub struct Silence {
    /// The silent courier.
    pub courier_id: Id,
    /// The deadline for keeping its place in a queue, if it has missed that one.
    pub expired_at: Option<Tick>,
    /// The deadline for a courier with jobs, if it has missed that one.
    pub lost_at: Option<Tick>,
    /// The deadline for staying in fences, if it has missed that one.
    #[codec(tag = 1)]
    pub exited_at: Option<Tick>,
    /// When a member who expires was last heard.
    #[codec(tag = 2)]
    pub heard_at: Option<Tick>,
}

/// A command, with what makes it safe to retry.
#[derive(Debug, Clone, Codec)]
pub struct CommandCall {
    /// Its number in the client's session, if the client has one.
    pub session_request: Option<SessionRequest>,
    /// The caller's idempotency key, if it gave one.
    pub key: Option<String>,
    /// What is to be done.
    pub command: LoggedCommand,
    /// The name of the caller's token.
    #[codec(tag = 1)]
    pub token: Option<Id>,
}

/// Names one request of a client's session. Every copy of a resent request has the same name.
#[derive(Debug, Clone, Copy, PartialEq, Codec)]
pub struct SessionRequest {
    /// The random number that the client keeps across reconnects.
    pub session: u128,
    /// The request's id within the session.
    pub sequence: u64,
    /// The client needs no outcome below this sequence number any more.
    pub confirmed: u64,
}
