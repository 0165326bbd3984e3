//! The table of operations: each one's code on the wire and the type of its answer.

use borsh::{BorshDeserialize, BorshSerialize};
use serde::{Deserialize, Serialize};

use crate::{
    Aged, Area, AreaSummary, AreasLoaded, BackupPart, CellCounts, Cluster, Counter, Courier, Event,
    EventBatch, Events, Expiry, Hold, Job, Lease, Located, Millis, Nearest, NearestOffers, Offer,
    Page, Ping, PingResult, Place, Queue, QueuesFound, Reconciled, Refusal, Reservation,
};

/// Something that the server can be asked, tied to the type of its answer.
pub trait Operation: Into<Request> {
    /// The answer, unless it is refused.
    type Output: TryFrom<Reply, Error = Reply>;
}

/// Any operation.
#[derive(Debug, Clone, PartialEq, BorshSerialize, BorshDeserialize)]
#[repr(u8)]
#[borsh(use_discriminant = true)]
#[non_exhaustive]
pub enum Request {
    /// A courier's report.
    Ping(Ping) = 0,
    /// A read.
    Query(Query) = 1,
    /// A decision, with the caller's idempotency key if it has one.
    Command(Option<String>, Command) = 2,
    /// A read that a follower may answer, if it is no further behind than this.
    Stale(Millis, Box<Query>) = 3,
    /// A look at the cluster, or a change to it.
    Steering(ClusterOperation) = 4,
}

impl Request {
    /// Whether it can change nothing.
    pub fn is_read(&self) -> bool {
        matches!(
            self,
            Self::Query(_) | Self::Stale(..) | Self::Steering(ClusterOperation::GetCluster(_))
        )
    }
}

impl From<ClusterOperation> for Request {
    fn from(operation: ClusterOperation) -> Self {
        Self::Steering(operation)
    }
}

impl From<Ping> for Request {
    fn from(ping: Ping) -> Self {
        Self::Ping(ping)
    }
}

impl Operation for Ping {
    type Output = PingResult;
}

impl From<Query> for Request {
    fn from(query: Query) -> Self {
        Self::Query(query)
    }
}

impl From<Command> for Request {
    fn from(command: Command) -> Self {
        Self::Command(None, command)
    }
}

/// A command under the caller's own idempotency key, which makes it safe to repeat from another
/// process or after a crash.
#[derive(Debug, Clone, PartialEq)]
pub struct Keyed<C> {
    key: String,
    command: C,
}

impl<C: Into<Command>> Keyed<C> {
    /// The key is 1 to 255 bytes long. The server remembers its outcome for ten minutes.
    pub fn new(key: impl Into<String>, command: C) -> Self {
        Self { key: key.into(), command }
    }
}

impl<C: Into<Command>> From<Keyed<C>> for Request {
    fn from(keyed: Keyed<C>) -> Self {
        Self::Command(Some(keyed.key), keyed.command.into())
    }
}

impl<C: Operation + Into<Command>> Operation for Keyed<C> {
    type Output = C::Output;
}

macro_rules! operations {
    ($(#[$meta:meta])* $class:ident { $($code:literal $name:ident -> $output:ty,)* }) => {
        $(#[$meta])*
        ///
        /// In JSON it is an object with one field: the operation's name in snake case.
        #[derive(Debug, Clone, PartialEq, BorshSerialize, BorshDeserialize, Deserialize)]
        #[serde(rename_all = "snake_case")]
        #[repr(u8)]
        #[borsh(use_discriminant = true)]
        #[non_exhaustive]
        pub enum $class {
            $(
                #[doc = concat!("See [`", stringify!($name), "`](crate::", stringify!($name), ").")]
                $name(crate::$name) = $code,
            )*
        }

        $(
            impl From<crate::$name> for $class {
                fn from(operation: crate::$name) -> Self {
                    Self::$name(operation)
                }
            }

            impl From<crate::$name> for Request {
                fn from(operation: crate::$name) -> Self {
                    $class::$name(operation).into()
                }
            }

            impl Operation for crate::$name {
                type Output = $output;
            }
        )*
    };
}

operations! {
    /// An operation that changes nothing.
    Query {
        0 Nearby -> Nearest,
        1 CouriersWithin -> Page<Located>,
        2 CountCouriers -> CellCounts,
        3 GetCourier -> Courier,
        4 ReadQueue -> Queue,
        5 GetArea -> Area,
        6 ListAreas -> Page<AreaSummary>,
        7 GetOffer -> Offer,
        8 ListOffers -> Page<Offer>,
        9 GetJob -> Job,
        10 ListJobs -> Page<Job>,
        11 GetCounter -> Counter,
        12 ListCounters -> Page<Counter>,
        13 GetHold -> Hold,
        14 ListHolds -> Page<Hold>,
        15 GetLease -> Lease,
        16 ListLeases -> Page<Lease>,
        17 ListEvents -> Events,
        18 AwaitEvents -> EventBatch,
        19 ExportQueue -> Queue,
        20 GetPlace -> Place,
        21 CourierHistory -> Page<Event>,
        22 AreaHistory -> Page<Event>,
        23 GetExpiry -> Expiry,
        24 ReadBackup -> BackupPart,
        25 FindQueues -> QueuesFound,
    }
}

operations! {
    /// An operation that is on disk before it is answered.
    Command {
        0 SetStatus -> Courier,
        1 SetMaxJobs -> Courier,
        2 BlockCourier -> Courier,
        3 UnblockCourier -> Courier,
        4 PutAreas -> AreasLoaded,
        5 DeleteArea -> AreaSummary,
        6 ReserveNext -> Reservation,
        7 RemoveMember -> Courier,
        8 MakeOffer -> Offer,
        9 AcceptOffer -> Offer,
        10 DeclineOffer -> Offer,
        11 CancelOffer -> Offer,
        12 CompleteJob -> Job,
        13 ReleaseJob -> Job,
        14 SetCounter -> Counter,
        15 RaiseCounter -> Counter,
        16 ReconcileCounter -> Reconciled,
        17 DeleteCounter -> Counter,
        18 PlaceHold -> Hold,
        19 ConfirmHold -> Hold,
        20 ReleaseHold -> Hold,
        21 ConsumeHold -> Hold,
        22 AcquireLease -> Lease,
        23 RenewLease -> Lease,
        24 ReleaseLease -> Lease,
        25 OfferNearest -> NearestOffers,
        26 MoveMember -> Place,
        27 PauseArea -> AreaSummary,
        28 ResumeArea -> AreaSummary,
        29 GrantPass -> Place,
        30 RevokePass -> Place,
        31 FreezeExpiry -> Expiry,
        32 ThawExpiry -> Expiry,
    }
}

operations! {
    /// An operation on the cluster. Each is safe to repeat.
    ClusterOperation {
        0 GetCluster -> Cluster,
        1 AddNode -> Cluster,
        2 RemoveNode -> Cluster,
        3 TransferLeader -> Cluster,
    }
}

// An alias of the type would not let a caller import its variants, as a re-export does.
#[deprecated = "use `ClusterOperation`"]
pub use ClusterOperation as Steering;

macro_rules! replies {
    ($($code:literal $name:ident($output:ty),)*) => {
        /// The answer to any [`Request`]. In JSON it is just what it holds.
        #[derive(Debug, Clone, PartialEq, BorshSerialize, BorshDeserialize, Serialize)]
        #[serde(untagged)]
        #[repr(u8)]
        #[borsh(use_discriminant = true)]
        #[non_exhaustive]
        pub enum Reply {
            $(
                #[doc = concat!("A `", stringify!($output), "`.")]
                $name($output) = $code,
            )*
        }

        $(
            impl From<$output> for Reply {
                fn from(output: $output) -> Self {
                    Self::$name(output)
                }
            }

            impl TryFrom<Reply> for $output {
                type Error = Reply;

                fn try_from(reply: Reply) -> Result<Self, Reply> {
                    match reply {
                        Reply::$name(output) => Ok(output),
                        other => Err(other),
                    }
                }
            }
        )*
    };
}

replies! {
    0 Refused(Refusal),
    1 Ping(PingResult),
    2 Nearest(Nearest),
    3 LocatedPage(Page<Located>),
    4 CellCounts(CellCounts),
    5 Courier(Courier),
    6 Queue(Queue),
    7 Reservation(Reservation),
    8 Area(Box<Area>),
    9 AreaSummary(AreaSummary),
    10 AreaPage(Page<AreaSummary>),
    11 AreasLoaded(AreasLoaded),
    12 Offer(Offer),
    13 OfferPage(Page<Offer>),
    14 Job(Job),
    15 JobPage(Page<Job>),
    16 Counter(Counter),
    17 CounterPage(Page<Counter>),
    18 Reconciled(Reconciled),
    19 Hold(Hold),
    20 HoldPage(Page<Hold>),
    21 Lease(Lease),
    22 LeasePage(Page<Lease>),
    23 Events(Events),
    24 NearestOffers(NearestOffers),
    25 EventBatch(EventBatch),
    26 Place(Place),
    27 EventPage(Page<Event>),
    28 Expiry(Expiry),
    29 BackupPart(BackupPart),
    30 QueuesFound(QueuesFound),
    31 Aged(Box<Aged<Reply>>),
    32 Cluster(Cluster),
}

// An area is boxed, since it would make every reply nearly twice as large to move.
impl From<Area> for Reply {
    fn from(area: Area) -> Self {
        Box::new(area).into()
    }
}

impl TryFrom<Reply> for Area {
    type Error = Reply;

    fn try_from(reply: Reply) -> Result<Self, Reply> {
        Box::<Self>::try_from(reply).map(|area| *area)
    }
}

impl<T: Into<Reply>> From<Result<T, Refusal>> for Reply {
    fn from(outcome: Result<T, Refusal>) -> Self {
        outcome.map_or_else(Self::Refused, Into::into)
    }
}

impl Reply {
    /// Whether this is a refusal after which the same request may yet be taken.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Refused(refusal) if refusal.code.is_transient())
    }
}
