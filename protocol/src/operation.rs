//! The tables of operations and replies: each one's code on the wire, and the type of its answer.
//!
//! A row also exports its operation from the crate. A new row takes the next free code, and is marked `#[codec(added)]`.

use hexrank_derive::{Codec, Version1};
use serde::{Deserialize, Serialize};

#[allow(clippy::wildcard_imports, reason = "the tables here name every type of reply")]
use crate::*;

/// Something that the server can be asked, tied to the type of its answer.
pub trait Operation: Into<Request> {
    /// The answer, unless it is refused.
    type Output: TryFrom<Reply, Error = Reply>;
}

/// Any operation.
#[derive(Debug, Clone, PartialEq, Codec, Version1)]
#[repr(u8)]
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
    /// A request that a cluster's node passes on for its own caller.
    #[doc(hidden)]
    #[codec(added)]
    Forwarded(Box<Forwarded>) = 5,
}

/// A request, with the caller for whom a node sends it to the leader. It is for the server, and may
/// change in any release.
#[doc(hidden)]
#[derive(Debug, Clone, PartialEq, Codec)]
pub struct Forwarded {
    pub request: Request,
    /// The name of the caller's token.
    pub token: Option<Id>,
    /// The fleets to which that token is confined, if it is.
    pub token_fleets: Vec<Id>,
    /// The fleet that the caller named, or to which its token leads.
    pub fleet: Option<Id>,
}

impl Request {
    /// Whether it can change nothing.
    pub fn is_read(&self) -> bool {
        match self {
            Self::Query(_) | Self::Stale(..) | Self::Steering(ClusterOperation::GetCluster(_)) => {
                true
            }
            Self::Forwarded(forwarded) => forwarded.request.is_read(),
            _ => false,
        }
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
    (
        $(#[$meta:meta])* $class:ident, exhaustively $exhaustive:ident {
            $($(#[$added:meta])? $code:literal $module:ident::$name:ident -> $output:ty,)*
        }
    ) => {
        $(pub use crate::$module::$name;)*

        $(#[$meta])*
        ///
        /// In JSON it is an object with one field: the operation's name in snake case.
        #[derive(Debug, Clone, PartialEq, Codec, Version1, Deserialize)]
        #[serde(rename_all = "snake_case")]
        #[repr(u8)]
        #[non_exhaustive]
        pub enum $class {
            $(
                #[doc = concat!("See [`", stringify!($name), "`](crate::", stringify!($name), ").")]
                $(#[$added])?
                $name($name) = $code,
            )*
        }

        /// The same operations without `#[non_exhaustive]`, so that the compiler tells the server
        /// which ones it does not handle yet. It is for hexrank's own crates, and grows in any release.
        #[doc(hidden)]
        #[repr(u8)]
        pub enum $exhaustive {
            $($name($name) = $code,)*
        }

        impl $class {
            /// The operation's code on the wire, and its name. It is for hexrank's own crates.
            #[doc(hidden)]
            #[inline]
            pub fn code_and_name(&self) -> (u8, &'static str) {
                match self {
                    $(Self::$name(_) => ($code, stringify!($name)),)*
                }
            }
        }

        impl From<$class> for $exhaustive {
            #[inline]
            fn from(operation: $class) -> Self {
                match operation {
                    $($class::$name(operation) => Self::$name(operation),)*
                }
            }
        }

        $(
            impl From<$name> for $class {
                #[inline]
                fn from(operation: $name) -> Self {
                    Self::$name(operation)
                }
            }

            impl From<$name> for Request {
                #[inline]
                fn from(operation: $name) -> Self {
                    $class::$name(operation).into()
                }
            }

            impl Operation for $name {
                type Output = $output;
            }
        )*
    };
}

operations! {
    /// An operation that changes nothing.
    Query, exhaustively EveryQuery {
        0 search::Nearby -> Nearest,
        1 search::CouriersWithin -> Page<Located>,
        2 search::CountCouriers -> CellCounts,
        3 courier::GetCourier -> Courier,
        4 queue::ReadQueue -> Queue,
        5 area::GetArea -> Area,
        6 area::ListAreas -> Page<AreaSummary>,
        7 offer::GetOffer -> Offer,
        8 offer::ListOffers -> Page<Offer>,
        9 offer::GetJob -> Job,
        10 offer::ListJobs -> Page<Job>,
        11 capacity::GetCounter -> Counter,
        12 capacity::ListCounters -> Page<Counter>,
        13 capacity::GetHold -> Hold,
        14 capacity::ListHolds -> Page<Hold>,
        15 lease::GetLease -> Lease,
        16 lease::ListLeases -> Page<Lease>,
        17 event::ListEvents -> Events,
        18 event::AwaitEvents -> EventBatch,
        19 queue::ExportQueue -> Queue,
        20 place::GetPlace -> Place,
        21 place::CourierHistory -> Page<Event>,
        22 place::AreaHistory -> Page<Event>,
        23 operator::GetExpiry -> Expiry,
        24 backup::ReadBackup -> BackupPart,
        25 area::FindQueues -> QueuesFound,
        #[codec(added)] 26 fleet::GetFleet -> Fleet,
        #[codec(added)] 27 fleet::ListFleets -> Page<Fleet>,
        #[codec(added)] 28 audit::ListAudit -> Page<AuditEntry>,
        #[codec(added)] 29 courier::ListTags -> Page<Tag>,
        #[codec(added)] 30 fence::GetFence -> FenceSummary,
        #[codec(added)] 31 fence::ListFences -> Page<FenceSummary>,
        #[codec(added)] 32 fence::CouriersInFence -> Page<CourierInFence>,
        #[codec(added)] 33 area::TryAreas -> AreasTried,
    }
}

operations! {
    /// An operation that is on disk before it is answered.
    Command, exhaustively EveryCommand {
        0 courier::SetStatus -> Courier,
        1 courier::SetMaxJobs -> Courier,
        2 courier::BlockCourier -> Courier,
        3 courier::UnblockCourier -> Courier,
        4 area::PutAreas -> AreasLoaded,
        5 area::DeleteArea -> AreaSummary,
        6 queue::ReserveNext -> Reservation,
        7 operator::RemoveMember -> Courier,
        8 offer::MakeOffer -> Offer,
        9 offer::AcceptOffer -> Offer,
        10 offer::DeclineOffer -> Offer,
        11 offer::CancelOffer -> Offer,
        12 offer::CompleteJob -> Job,
        13 offer::ReleaseJob -> Job,
        14 capacity::SetCounter -> Counter,
        15 capacity::RaiseCounter -> Counter,
        16 capacity::ReconcileCounter -> Reconciled,
        17 capacity::DeleteCounter -> Counter,
        18 capacity::PlaceHold -> Hold,
        19 capacity::ConfirmHold -> Hold,
        20 capacity::ReleaseHold -> Hold,
        21 capacity::ConsumeHold -> Hold,
        22 lease::AcquireLease -> Lease,
        23 lease::RenewLease -> Lease,
        24 lease::ReleaseLease -> Lease,
        25 offer::OfferNearest -> NearestOffers,
        26 operator::MoveMember -> Place,
        27 operator::PauseArea -> AreaSummary,
        28 operator::ResumeArea -> AreaSummary,
        29 operator::GrantPass -> Place,
        30 operator::RevokePass -> Place,
        31 operator::FreezeExpiry -> Expiry,
        32 operator::ThawExpiry -> Expiry,
        #[codec(added)] 33 fleet::PutFleet -> Fleet,
        #[codec(added)] 34 fleet::DeleteFleet -> Fleet,
        #[codec(added)] 35 fleet::RestoreFleet -> Fleet,
        #[codec(added)] 36 courier::UpdateCourier -> Courier,
        #[codec(added)] 37 courier::EraseCourier -> Erasure,
        #[codec(added)] 38 fence::PutFences -> FencesLoaded,
        #[codec(added)] 39 fence::DeleteFence -> FenceSummary,
        #[codec(added)] 40 rebuild::SetQueue -> QueueChanges,
        #[codec(added)] 41 operator::Reinstate -> Place,
    }
}

operations! {
    /// An operation on the cluster. Each is safe to repeat.
    ClusterOperation, exhaustively EveryClusterOperation {
        0 cluster::GetCluster -> Cluster,
        1 cluster::AddNode -> Cluster,
        2 cluster::RemoveNode -> Cluster,
        3 cluster::TransferLeader -> Cluster,
    }
}

macro_rules! replies {
    ($($(#[$added:meta])? $code:literal $name:ident($output:ty),)*) => {
        /// The answer to any [`Request`]. In JSON it is just what it holds.
        #[derive(Debug, Clone, PartialEq, Codec, Version1, Serialize)]
        #[serde(untagged)]
        #[repr(u8)]
        #[non_exhaustive]
        pub enum Reply {
            $(
                #[doc = concat!("A `", stringify!($output), "`.")]
                $(#[$added])?
                $name($output) = $code,
            )*
            /// A later server has sent a kind of reply that this release does not know.
            #[codec(unknown)]
            Unknown = 255,
        }

        $(
            impl From<$output> for Reply {
                #[inline]
                fn from(output: $output) -> Self {
                    Self::$name(output)
                }
            }

            impl TryFrom<Reply> for $output {
                type Error = Reply;

                #[inline]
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
    #[codec(added)] 33 Fleet(Fleet),
    #[codec(added)] 34 FleetPage(Page<Fleet>),
    #[codec(added)] 35 AuditPage(Page<AuditEntry>),
    #[codec(added)] 36 TagPage(Page<Tag>),
    #[codec(added)] 37 Erasure(Erasure),
    #[codec(added)] 38 FencesLoaded(FencesLoaded),
    #[codec(added)] 39 FenceSummary(FenceSummary),
    #[codec(added)] 40 FencePage(Page<FenceSummary>),
    #[codec(added)] 41 CourierInFencePage(Page<CourierInFence>),
    #[codec(added)] 42 QueueChanges(QueueChanges),
    #[codec(added)] 43 AreasTried(AreasTried),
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
