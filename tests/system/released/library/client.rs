//! The public items of `hexrank-client`.

use std::fmt::{Debug, Display};
use std::io;
use std::time::Duration;

use futures_util::Stream;
use hexrank_client::{Client, Error, Notice, Options, Subscription, Tls};
use hexrank_protocol as protocol;

use super::AutoTraits;

implement! {
    Client, Tls: [Send + Sync + Unpin + Clone + Debug]
    Error: [AutoTraits + Clone + Debug + Display + PartialEq + std::error::Error]
    Notice: [AutoTraits + Clone + Debug + PartialEq]
    Options: [Send + Sync + Unpin + Clone + Debug + Default]
    Subscription<Notice>: [Send + Unpin + Debug]
    Subscription<Notice>: [Stream<Item = Result<Notice, Error>>]
}

fields! {
    Options {
        timeout: Duration, stall_timeout: Duration, max_in_flight: usize,
        token: Option<protocol::Token>, tls: Option<Tls>, any_node: bool
    }
}

variants! {
    Error { Refused(protocol::Refusal), NotApplied(String), Unknown(String) }
    Notice { Event(Box<protocol::Event>), Gap(u64) }
}

functions! {
    Client {
        async fn connect(address: impl Into<String> + Send) -> Result<Client, Error>;
        async fn connect_with(
            address: impl Into<String> + Send, options: Options
        ) -> Result<Client, Error>;
        fn with_timeout(this: &Client, timeout: Duration) -> Client;
        async fn call [O: protocol::Operation + Send] (
            this: &Client, operation: O
        ) -> Result<O::Output, Error>;
        async fn read_stale [Q: protocol::Operation + Into<protocol::Query> + Clone + Send] (
            this: &Client, max_staleness: Duration, query: Q
        ) -> Result<protocol::Aged<Q::Output>, Error>;
        async fn cluster(this: &Client) -> Result<protocol::Cluster, Error>;
        async fn ping(this: &Client, ping: protocol::Ping) -> Result<protocol::PingResult, Error>;
        async fn ping_all(
            this: &Client, pings: impl IntoIterator<Item = protocol::Ping, IntoIter: Send> + Send
        ) -> Vec<Result<protocol::PingResult, Error>>;
        async fn nearby(
            this: &Client, position: protocol::Position, radius_m: f64, limit: u32
        ) -> Result<Vec<protocol::NearbyCourier>, Error>;
        async fn courier(
            this: &Client, courier_id: impl Into<protocol::Id> + Send
        ) -> Result<protocol::Courier, Error>;
        async fn queue(
            this: &Client, area_id: impl Into<protocol::Id> + Send, limit: u32
        ) -> Result<protocol::Queue, Error>;
        async fn export_queue(
            this: &Client, area_id: impl Into<protocol::Id> + Send
        ) -> Result<protocol::Queue, Error>;
        async fn export_waitlist(
            this: &Client, area_id: impl Into<protocol::Id> + Send
        ) -> Result<protocol::Queue, Error>;
        async fn place(
            this: &Client, courier_id: impl Into<protocol::Id> + Send
        ) -> Result<protocol::Place, Error>;
        async fn accept(this: &Client, offer_id: u64) -> Result<protocol::Offer, Error>;
        async fn decline(this: &Client, offer_id: u64) -> Result<protocol::Offer, Error>;
        async fn cancel(this: &Client, offer_id: u64) -> Result<protocol::Offer, Error>;
        async fn complete(
            this: &Client, job_id: impl Into<protocol::Id> + Send
        ) -> Result<protocol::Job, Error>;
        async fn backup(this: &Client) -> Result<Vec<u8>, Error>;
        async fn subscribe(
            this: &Client, filter: protocol::EventFilter, after: Option<u64>
        ) -> Result<Subscription<Notice>, Error>;
        fn positions(
            this: &Client, courier_id: impl Into<protocol::Id>, interval: Duration
        ) -> Subscription<Option<protocol::Fix>>;
    }
    Error {
        fn code(this: &Error) -> Option<protocol::Code>;
    }
    Tls {
        fn system() -> io::Result<Tls>;
        fn trusting(pem: &[u8]) -> io::Result<Tls>;
    }
}

#[allow(unused_imports, reason = "they only have to exist")]
mod re_exports {
    use hexrank_client::{
        AcceptOffer, AcquireLease, Actor, AddNode, Aged, Amounts, Area, AreaHistory, AreaStatus,
        AreaSummary, AreasLoaded, AwaitEvents, BackupPart, BaseStatus, Block, BlockCourier, Bounds,
        CancelOffer, CellCount, CellCounts, Cluster, ClusterNode, Code, Command, CompleteJob,
        ConfirmHold, ConsumeHold, CountCouriers, Counter, Courier, CourierHistory, CouriersWithin,
        DeclineOffer, DeleteArea, DeleteCounter, Event, EventBatch, EventFilter, EventKind, Events,
        Expiry, ExportQueue, Fence, Filter, FindQueues, Fix, FreezeExpiry, GetArea, GetCluster,
        GetCounter, GetCourier, GetExpiry, GetHold, GetJob, GetLease, GetOffer, GetPlace,
        GrantPass, Hold, HoldState, Id, InvalidId, InvalidTime, InvalidToken, Job, JobState, Keyed,
        Lease, ListAreas, ListCounters, ListEvents, ListHolds, ListJobs, ListLeases, ListOffers,
        Located, MakeOffer, Member, MemberState, Millis, MoveMember, Nearby, NearbyCourier,
        Nearest, NearestOffers, NodeRole, Offer, OfferMade, OfferNearest, OfferState, OnMiss,
        Operation, Outline, Page, Pass, PauseArea, Ping, PingRefusal, PingResult, Place, PlaceHold,
        PlaceState, Policy, Position, PutAreas, Query, Queue, QueuesFound, RaiseCounter,
        ReadBackup, ReadQueue, Reason, ReconcileCounter, Reconciled, Refusal, Region, ReleaseHold,
        ReleaseJob, ReleaseLease, RemoveMember, RemoveNode, RenewLease, Reply, Request,
        Reservation, ReserveNext, ResumeArea, RevokePass, Ring, SetCounter, SetMaxJobs, SetStatus,
        Stale, Status, Steering, ThawExpiry, Timestamp, Token, TransferLeader, UnblockCourier,
        wire,
    };
}

const _: fn(hexrank_client::Request) -> protocol::Request = |same| same;
