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

// The derive macros name this crate as other crates do.
extern crate self as hexrank_protocol;

mod area;
mod attribute;
mod audit;
mod backup;
mod capacity;
mod cluster;
#[doc(hidden)]
pub mod codec;
mod courier;
mod derives;
mod embedded_json;
mod event;
mod fence;
mod fleet;
mod id;
mod lease;
mod offer;
#[cfg(feature = "openapi")]
#[doc(hidden)]
pub mod openapi;
mod operation;
mod operator;
mod page;
mod ping;
mod place;
mod queue;
mod rebuild;
mod refusal;
mod search;
mod time;
mod token;
pub mod wire;

pub use area::{
    Area, AreaStatus, AreaSummary, AreasLoaded, AreasTried, Loss, OnMiss, Outline, Policy,
    QueuesFound, Ring,
};
#[doc(hidden)]
pub use attribute::Comparison;
pub use attribute::{AttributeValue, Condition, InvalidCondition};
pub use audit::AuditEntry;
pub use backup::BackupPart;
pub use capacity::{Amounts, Counter, Hold, HoldState, Reconciled};
pub use cluster::{Aged, Cluster, ClusterNode, NodeRole, Stale};
pub use courier::{BaseStatus, Block, Courier, Erasure, Fix, Status, Tag};
pub use event::{
    Actor, Cause, Event, EventBatch, EventFilter, EventKind, Events, FieldChange, Reason,
};
pub use fence::{CourierInFence, FenceSummary, FencesLoaded, Geofence};
pub use fleet::{CourierSettings, Fleet, FleetLimits, FleetSettings, PingSettings};
pub use id::{Id, InvalidId};
#[allow(deprecated, reason = "released programs use this name")]
pub use lease::Fence;
pub use lease::{Lease, LeaseGuard};
pub use offer::{Job, JobState, NearestOffers, Offer, OfferMade, OfferState};
pub use operation::*;
pub use operator::Expiry;
pub use page::Page;
pub use ping::{Ping, PingRefusal, PingResult, Position};
pub use place::{Evidence, HeldBack, Pass, Place, PlaceState, WhyNot};
pub use queue::{Member, MemberState, Queue, Reservation};
pub use rebuild::{ListedCourier, PlaceChange, PlaceChangeKind, QueueChanges};
pub use refusal::{Code, Refusal};
pub use search::{Bounds, CellCount, CellCounts, Filter, Located, NearbyCourier, Nearest, Region};
pub use time::{InvalidTime, Millis, Timestamp};
pub use token::{InvalidToken, Token};

// An alias of the type would not let a caller import its variants, as a re-export does.
#[deprecated = "use `ClusterOperation`"]
pub use operation::ClusterOperation as Steering;
