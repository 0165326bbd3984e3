//! A line of a recording: a ping, or something else that has changed a queue.

use hexrank_engine::{PackedStatus, Profile};
use hexrank_protocol::{
    BaseStatus, Command, FreezeExpiry, GrantPass, Id, MoveMember, PauseArea, Ping, Position,
    Reinstate, RemoveMember, ResumeArea, RevokePass, ThawExpiry, Timestamp,
};
use serde::{Deserialize, Serialize, Serializer};

/// No line names more than one courier, and that one comes first, where `recorder/blanking.rs` looks for it.
#[derive(Serialize)]
pub struct Line {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub courier_id: Option<Id>,
    #[serde(flatten, serialize_with = "ping_fields")]
    pub ping: Option<Ping>,
    pub recorded: Recorded,
}

/// What the server adds to a line.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Recorded {
    /// When the ping arrived, or the fact came about.
    pub at: Timestamp,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub standing: Option<Standing>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fact: Option<Fact>,
    /// These are fields of the ping that only the binary and the Redis protocols can give.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_latest: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub drops_position: bool,
}

/// Whether a courier may stand in a queue, whatever pings or commands have made it so. Every ping's
/// line has it, since the line that changed it may be in a file that has been deleted.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Standing {
    /// The courier's version, which orders lines that different threads have recorded.
    pub version: u64,
    /// A courier with a job counts as on a trip, and a blocked one as offline.
    pub status: BaseStatus,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tags: Vec<Id>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fact {
    /// The courier sent a ping that was refused.
    Heard,
    /// The courier missed a reservation.
    Missed,
    /// The server has started, or has become the leader. It was down since then.
    Started {
        since: Timestamp,
    },
    /// The server may not have heard pings since then.
    Trouble {
        since: Timestamp,
    },
    /// The courier is the next in the order that the following `Rebuilt` installs.
    Listed {
        joined_at: Timestamp,
    },
    Rebuilt {
        area_id: Id,
    },
    Action(Box<Action>),
}

macro_rules! actions {
    ($($name:ident),*) => {
        /// An operator's command that has a bearing on queues.
        #[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
        #[serde(rename_all = "snake_case")]
        pub enum Action {
            $($name($name),)*
        }

        impl Action {
            pub fn of(command: Command) -> Option<Self> {
                match command {
                    $(Command::$name(command) => Some(Self::$name(command)),)*
                    _ => None,
                }
            }
        }

        impl From<Action> for Command {
            fn from(action: Action) -> Self {
                match action {
                    $(Action::$name(command) => command.into(),)*
                }
            }
        }
    };
}

actions!(
    RemoveMember,
    MoveMember,
    Reinstate,
    PauseArea,
    ResumeArea,
    GrantPass,
    RevokePass,
    FreezeExpiry,
    ThawExpiry
);

impl Standing {
    pub fn new(packed_status: PackedStatus, profile: &Profile) -> Self {
        let status = match packed_status.base() {
            _ if packed_status.is_blocked() => BaseStatus::Offline,
            BaseStatus::Available if !packed_status.is_available() => BaseStatus::OnTrip,
            base => base,
        };
        Self { version: packed_status.version(), status, tags: profile.tags.clone() }
    }

    pub fn is_like(&self, other: &Self) -> bool {
        (self.status, &self.tags) == (other.status, &other.tags)
    }
}

impl Recorded {
    fn at(at: Timestamp) -> Self {
        Self { at, standing: None, fact: None, is_latest: false, drops_position: false }
    }
}

impl Line {
    /// `standing` is the courier's after the ping.
    pub fn of_ping(ping: Ping, at: Timestamp, standing: Standing) -> Self {
        let Ping { is_latest, drops_position, .. } = ping;
        let recorded =
            Recorded { standing: Some(standing), is_latest, drops_position, ..Recorded::at(at) };
        Self { courier_id: Some(ping.courier_id.clone()), ping: Some(ping), recorded }
    }

    pub fn of_standing(courier_id: Option<Id>, at: Timestamp, standing: Standing) -> Self {
        Self {
            courier_id,
            ping: None,
            recorded: Recorded { standing: Some(standing), ..Recorded::at(at) },
        }
    }

    pub fn of_fact(courier_id: Option<Id>, at: Timestamp, fact: Fact) -> Self {
        Self { courier_id, ping: None, recorded: Recorded { fact: Some(fact), ..Recorded::at(at) } }
    }
}

fn ping_fields<S: Serializer>(ping: &Option<Ping>, serializer: S) -> Result<S::Ok, S::Error> {
    #[derive(Serialize)]
    struct Fields<'a> {
        event_ts: Timestamp,
        #[serde(flatten)]
        position: Option<Position>,
        #[serde(skip_serializing_if = "Option::is_none")]
        availability_status: Option<BaseStatus>,
        #[serde(skip_serializing_if = "Option::is_none")]
        accuracy_m: Option<f64>,
        #[serde(skip_serializing_if = "Option::is_none")]
        tags: Option<&'a [Id]>,
        #[serde(skip_serializing_if = "Option::is_none")]
        event_id: Option<&'a Id>,
        #[serde(skip_serializing_if = "Option::is_none")]
        heading_deg: Option<f64>,
        #[serde(skip_serializing_if = "Option::is_none")]
        speed_mps: Option<f64>,
    }
    let fields = ping.as_ref().map(|ping| Fields {
        event_ts: ping.event_ts,
        position: ping.position,
        availability_status: ping.availability_status,
        accuracy_m: ping.accuracy_m,
        tags: ping.tags.as_deref(),
        event_id: ping.event_id.as_ref(),
        heading_deg: ping.heading_deg,
        speed_mps: ping.speed_mps,
    });
    fields.serialize(serializer)
}
