//! The vocabulary of hexrank: value types, operations, replies, events and their bytes on the wire.
//!
//! This crate does no I/O. Most programs use it through `hexrank-client`, which re-exports it.
//! Each operation is a struct that implements [`Operation`], and most are made with a builder:
//!
//! ```
//! use hexrank_protocol::{BaseStatus, Id, SetStatus};
//!
//! let command = SetStatus::builder()
//!     .courier_id(Id::new("drv_1")?)
//!     .status(BaseStatus::Offline)
//!     .expected_version(7)
//!     .build();
//! assert_eq!(command.expected_status, None);
//! # Ok::<(), hexrank_protocol::InvalidId>(())
//! ```

mod area;
mod backup;
mod capacity;
mod cluster;
mod courier;
mod derives;
mod event;
mod id;
mod lease;
mod offer;
mod operation;
mod operator;
mod page;
mod ping;
mod place;
mod queue;
mod refusal;
mod search;
mod time;
mod token;
pub mod wire;

pub use area::{
    Area, AreaStatus, AreaSummary, AreasLoaded, DeleteArea, FindQueues, GetArea, ListAreas, OnMiss,
    Outline, Policy, PutAreas, QueuesFound, Ring,
};
pub use backup::{BackupPart, ReadBackup};
pub use capacity::{
    Amounts, ConfirmHold, ConsumeHold, Counter, DeleteCounter, GetCounter, GetHold, Hold,
    HoldState, ListCounters, ListHolds, PlaceHold, RaiseCounter, ReconcileCounter, Reconciled,
    ReleaseHold, SetCounter,
};
pub use cluster::{
    AddNode, Aged, Cluster, ClusterNode, GetCluster, NodeRole, RemoveNode, Stale, TransferLeader,
};
pub use courier::{
    BaseStatus, Block, BlockCourier, Courier, Fix, GetCourier, SetMaxJobs, SetStatus, Status,
    UnblockCourier,
};
pub use event::{
    Actor, AwaitEvents, Event, EventBatch, EventFilter, EventKind, Events, ListEvents, Reason,
};
pub use id::{Id, InvalidId};
pub use lease::{
    AcquireLease, Fence, GetLease, Lease, LeaseGuard, ListLeases, ReleaseLease, RenewLease,
};
pub use offer::{
    AcceptOffer, CancelOffer, CompleteJob, DeclineOffer, GetJob, GetOffer, Job, JobState, ListJobs,
    ListOffers, MakeOffer, NearestOffers, Offer, OfferMade, OfferNearest, OfferState, ReleaseJob,
};
pub use operation::{ClusterOperation, Command, Keyed, Operation, Query, Reply, Request, Steering};
pub use operator::{
    Expiry, FreezeExpiry, GetExpiry, GrantPass, MoveMember, PauseArea, RemoveMember, ResumeArea,
    RevokePass, ThawExpiry,
};
pub use page::Page;
pub use ping::{Ping, PingRefusal, PingResult, Position};
pub use place::{AreaHistory, CourierHistory, GetPlace, Pass, Place, PlaceState};
pub use queue::{ExportQueue, Member, MemberState, Queue, ReadQueue, Reservation, ReserveNext};
pub use refusal::{Code, Refusal};
pub use search::{
    Bounds, CellCount, CellCounts, CountCouriers, CouriersWithin, Filter, Located, Nearby,
    NearbyCourier, Nearest, Region,
};
pub use time::{InvalidTime, Millis, Timestamp};
pub use token::{InvalidToken, Token};
