//! The public items of `hexrank-protocol`.

use std::borrow::Borrow;
use std::collections::BTreeMap;
use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::io;
use std::str::FromStr;
use std::time::{Duration, SystemTime};

use borsh::{BorshDeserialize, BorshSerialize};
use hexrank_protocol::{
    AcceptOffer, AcquireLease, Actor, AddNode, Aged, Amounts, Area, AreaHistory, AreaStatus,
    AreaSummary, AreasLoaded, AwaitEvents, BackupPart, BaseStatus, Block, BlockCourier, Bounds,
    CancelOffer, CellCount, CellCounts, Cluster, ClusterNode, Code, Command, CompleteJob,
    ConfirmHold, ConsumeHold, CountCouriers, Counter, Courier, CourierHistory, CouriersWithin,
    DeclineOffer, DeleteArea, DeleteCounter, Event, EventBatch, EventFilter, EventKind, Events,
    Expiry, ExportQueue, Fence, Filter, FindQueues, Fix, FreezeExpiry, GetArea, GetCluster,
    GetCounter, GetCourier, GetExpiry, GetHold, GetJob, GetLease, GetOffer, GetPlace, GrantPass,
    Hold, HoldState, Id, InvalidId, InvalidTime, InvalidToken, Job, JobState, Keyed, Lease,
    ListAreas, ListCounters, ListEvents, ListHolds, ListJobs, ListLeases, ListOffers, Located,
    MakeOffer, Member, MemberState, Millis, MoveMember, Nearby, NearbyCourier, Nearest,
    NearestOffers, NodeRole, Offer, OfferMade, OfferNearest, OfferState, OnMiss, Operation,
    Outline, Page, Pass, PauseArea, Ping, PingRefusal, PingResult, Place, PlaceHold, PlaceState,
    Policy, Position, PutAreas, Query, Queue, QueuesFound, RaiseCounter, ReadBackup, ReadQueue,
    Reason, ReconcileCounter, Reconciled, Refusal, Region, ReleaseHold, ReleaseJob, ReleaseLease,
    RemoveMember, RemoveNode, RenewLease, Reply, Request, Reservation, ReserveNext, ResumeArea,
    RevokePass, Ring, SetCounter, SetMaxJobs, SetStatus, Stale, Status, Steering, ThawExpiry,
    Timestamp, Token, TransferLeader, UnblockCourier, wire,
};
use serde::Serialize;
use serde::de::DeserializeOwned;
use utoipa::ToSchema;

use super::AutoTraits;

implement! {
    AcceptOffer, AcquireLease, Actor, AddNode, Area, AreaHistory, AreaSummary, AreasLoaded,
    AwaitEvents, BackupPart, Block, BlockCourier, CancelOffer, CellCount, CellCounts, Cluster,
    ClusterNode, CompleteJob, ConfirmHold, ConsumeHold, CountCouriers, Counter, Courier,
    CourierHistory, CouriersWithin, DeclineOffer, DeleteArea, DeleteCounter, Event, EventBatch,
    Events, Expiry, ExportQueue, Fence, FindQueues, FreezeExpiry, GetArea, GetCluster, GetCounter,
    GetCourier, GetHold, GetJob, GetLease, GetOffer, GetPlace, GrantPass, Hold, Job, Lease, Located,
    MakeOffer, Member, MoveMember, Nearby, NearbyCourier, Nearest, NearestOffers, Offer, OfferMade,
    OfferNearest, Outline, Page<Event>, Pass, PauseArea, Place, PlaceHold, PutAreas, Queue,
    QueuesFound, RaiseCounter, ReadBackup, ReadQueue, ReconcileCounter, Reconciled, Region,
    ReleaseHold, ReleaseJob, ReleaseLease, RemoveMember, RemoveNode, RenewLease, Reservation,
    ReserveNext, ResumeArea, RevokePass, SetCounter, SetMaxJobs, SetStatus, ThawExpiry,
    TransferLeader, UnblockCourier:
        [AutoTraits + BorshDeserialize + BorshSerialize + Clone + Debug + DeserializeOwned +
        PartialEq + Serialize + ToSchema]
    Command, Steering, Query:
        [AutoTraits + BorshDeserialize + BorshSerialize + Clone + Debug + DeserializeOwned +
        PartialEq]
    Request, Ping, wire::Hello, wire::Welcome:
        [AutoTraits + BorshDeserialize + BorshSerialize + Clone + Debug + PartialEq]
    Aged<Nearest>, Reply:
        [AutoTraits + BorshDeserialize + BorshSerialize + Clone + Debug + PartialEq + Serialize]
    AreaStatus, Code, EventKind, HoldState, JobState, MemberState, NodeRole, OfferState, OnMiss,
    PlaceState, Reason:
        [AutoTraits + BorshDeserialize + BorshSerialize + Clone + Copy + Debug + DeserializeOwned +
        Display + Eq + Hash + PartialEq + Serialize + ToSchema]
    BaseStatus:
        [AutoTraits + BorshDeserialize + BorshSerialize + Clone + Copy + Debug + Default +
        DeserializeOwned + Display + Eq + Hash + Ord + PartialEq + PartialOrd + Serialize +
        ToSchema]
    Status, PingRefusal, Timestamp:
        [AutoTraits + BorshDeserialize + BorshSerialize + Clone + Copy + Debug + DeserializeOwned +
        Display + Eq + Hash + Ord + PartialEq + PartialOrd + Serialize + ToSchema]
    Bounds, Fix, Position:
        [AutoTraits + BorshDeserialize + BorshSerialize + Clone + Copy + Debug + DeserializeOwned +
        PartialEq + Serialize + ToSchema]
    EventFilter, Filter, GetExpiry, ListAreas, ListCounters, ListEvents, ListHolds, ListJobs,
    ListLeases, ListOffers, Policy:
        [AutoTraits + BorshDeserialize + BorshSerialize + Clone + Debug + Default + DeserializeOwned
        + PartialEq + Serialize + ToSchema]
    Id:
        [AutoTraits + BorshDeserialize + BorshSerialize + Clone + Debug + DeserializeOwned + Display
        + Eq + Hash + Ord + PartialEq + PartialOrd + Serialize + ToSchema]
    InvalidId, InvalidTime, InvalidToken, wire::WireError:
        [AutoTraits + Clone + Copy + Debug + Display + Eq + PartialEq + std::error::Error]
    Keyed<SetCounter>, Stale<Nearby>: [AutoTraits + Clone + Debug + PartialEq]
    Millis:
        [AutoTraits + BorshDeserialize + BorshSerialize + Clone + Copy + Debug + Default +
        DeserializeOwned + Eq + Hash + Ord + PartialEq + PartialOrd + Serialize + ToSchema]
    PingResult:
        [AutoTraits + BorshDeserialize + BorshSerialize + Clone + Copy + Debug + DeserializeOwned +
        Eq + PartialEq + Serialize + ToSchema]
    Refusal:
        [AutoTraits + BorshDeserialize + BorshSerialize + Clone + Debug + DeserializeOwned + Display
        + PartialEq + Serialize + ToSchema + std::error::Error]
    Token: [AutoTraits + BorshDeserialize + BorshSerialize + Clone + Debug + Eq + PartialEq]
    wire::FrameReader: [AutoTraits + Clone + Debug + Default]
    wire::FrameWriter: [AutoTraits + Debug + Default]
    wire::Item<'static>: [AutoTraits + Clone + Copy + Debug]
    AcceptOffer: [Operation<Output = Offer>]
    Command: [
        From<AcceptOffer> + From<AcquireLease> + From<BlockCourier> + From<CancelOffer> +
        From<CompleteJob> + From<ConfirmHold> + From<ConsumeHold> + From<DeclineOffer> +
        From<DeleteArea> + From<DeleteCounter> + From<FreezeExpiry> + From<GrantPass> +
        From<MakeOffer> + From<MoveMember> + From<OfferNearest> + From<PauseArea> +
        From<PlaceHold> + From<PutAreas> + From<RaiseCounter> + From<ReconcileCounter> +
        From<ReleaseHold> + From<ReleaseJob> + From<ReleaseLease> + From<RemoveMember> +
        From<RenewLease> + From<ReserveNext> + From<ResumeArea> + From<RevokePass> +
        From<SetCounter> + From<SetMaxJobs> + From<SetStatus> + From<ThawExpiry> +
        From<UnblockCourier>
    ]
    Request: [
        From<AcceptOffer> + From<AcquireLease> + From<AddNode> + From<AreaHistory> +
        From<AwaitEvents> + From<BlockCourier> + From<CancelOffer> + From<Command> +
        From<CompleteJob> + From<ConfirmHold> + From<ConsumeHold> + From<CountCouriers> +
        From<CourierHistory> + From<CouriersWithin> + From<DeclineOffer> + From<DeleteArea> +
        From<DeleteCounter> + From<ExportQueue> + From<FindQueues> + From<FreezeExpiry> +
        From<GetArea> + From<GetCluster> + From<GetCounter> + From<GetCourier> +
        From<GetExpiry> + From<GetHold> + From<GetJob> + From<GetLease> + From<GetOffer> +
        From<GetPlace> + From<GrantPass> + From<Keyed<SetCounter>> + From<ListAreas> +
        From<ListCounters> + From<ListEvents> + From<ListHolds> + From<ListJobs> +
        From<ListLeases> + From<ListOffers> + From<MakeOffer> + From<MoveMember> +
        From<Nearby> + From<OfferNearest> + From<PauseArea> + From<Ping> + From<PlaceHold> +
        From<PutAreas> + From<Query> + From<RaiseCounter> + From<ReadBackup> + From<ReadQueue> +
        From<ReconcileCounter> + From<ReleaseHold> + From<ReleaseJob> + From<ReleaseLease> +
        From<RemoveMember> + From<RemoveNode> + From<RenewLease> + From<ReserveNext> +
        From<ResumeArea> + From<RevokePass> + From<SetCounter> + From<SetMaxJobs> +
        From<SetStatus> + From<Steering> + From<ThawExpiry> + From<TransferLeader> +
        From<UnblockCourier>
    ]
    AcquireLease: [Operation<Output = Lease>]
    AddNode: [Operation<Output = Cluster>]
    Steering: [From<AddNode> + From<GetCluster> + From<RemoveNode> + From<TransferLeader>]
    Aged<Nearest>: [TryFrom<Reply, Error = Reply>]
    Request: [From<Stale<Nearby>>]
    Reply: [From<Result<Courier, Refusal>>]
    Box<Aged<Reply>>: [TryFrom<Reply, Error = Reply>]
    Area: [TryFrom<Reply, Error = Reply>]
    Box<Area>: [TryFrom<Reply, Error = Reply>]
    Reply: [
        From<Area> + From<AreaSummary> + From<AreasLoaded> + From<BackupPart> +
        From<Box<Aged<Reply>>> + From<Box<Area>> + From<CellCounts> + From<Cluster> +
        From<Counter> + From<Courier> + From<EventBatch> + From<Events> + From<Expiry> +
        From<Hold> + From<Job> + From<Lease> + From<Nearest> + From<NearestOffers> +
        From<Offer> + From<Page<AreaSummary>> + From<Page<Counter>> + From<Page<Event>> +
        From<Page<Hold>> + From<Page<Job>> + From<Page<Lease>> + From<Page<Located>> +
        From<Page<Offer>> + From<PingResult> + From<Place> + From<Queue> + From<QueuesFound> +
        From<Reconciled> + From<Refusal> + From<Reservation>
    ]
    AreaHistory: [Operation<Output = Page<Event>>]
    Query: [
        From<AreaHistory> + From<AwaitEvents> + From<CountCouriers> + From<CourierHistory> +
        From<CouriersWithin> + From<ExportQueue> + From<FindQueues> + From<GetArea> +
        From<GetCounter> + From<GetCourier> + From<GetExpiry> + From<GetHold> + From<GetJob> +
        From<GetLease> + From<GetOffer> + From<GetPlace> + From<ListAreas> +
        From<ListCounters> + From<ListEvents> + From<ListHolds> + From<ListJobs> +
        From<ListLeases> + From<ListOffers> + From<Nearby> + From<ReadBackup> + From<ReadQueue>
    ]
    AreaStatus: [FromStr<Err = serde::de::value::Error>]
    AreaSummary: [TryFrom<Reply, Error = Reply>]
    AreasLoaded: [TryFrom<Reply, Error = Reply>]
    AwaitEvents: [Operation<Output = EventBatch>]
    BackupPart: [TryFrom<Reply, Error = Reply>]
    BaseStatus: [FromStr<Err = serde::de::value::Error>]
    Status: [From<BaseStatus> + FromStr<Err = serde::de::value::Error>]
    BlockCourier: [Operation<Output = Courier>]
    CancelOffer: [Operation<Output = Offer>]
    CellCounts: [TryFrom<Reply, Error = Reply>]
    Cluster: [TryFrom<Reply, Error = Reply>]
    Code: [FromStr<Err = serde::de::value::Error>]
    CompleteJob: [Operation<Output = Job>]
    ConfirmHold: [Operation<Output = Hold>]
    ConsumeHold: [Operation<Output = Hold>]
    CountCouriers: [Operation<Output = CellCounts>]
    Counter: [TryFrom<Reply, Error = Reply>]
    Courier: [TryFrom<Reply, Error = Reply>]
    CourierHistory: [Operation<Output = Page<Event>>]
    CouriersWithin: [Operation<Output = Page<Located>>]
    DeclineOffer: [Operation<Output = Offer>]
    DeleteArea: [Operation<Output = AreaSummary>]
    DeleteCounter: [Operation<Output = Counter>]
    EventBatch: [TryFrom<Reply, Error = Reply>]
    EventKind: [FromStr<Err = serde::de::value::Error>]
    Events: [TryFrom<Reply, Error = Reply>]
    Expiry: [TryFrom<Reply, Error = Reply>]
    ExportQueue: [Operation<Output = Queue>]
    Fence: [From<&'static Lease>]
    FindQueues: [Operation<Output = QueuesFound>]
    FreezeExpiry: [Operation<Output = Expiry>]
    GetArea: [Operation<Output = Area>]
    GetCluster: [Operation<Output = Cluster>]
    GetCounter: [Operation<Output = Counter>]
    GetCourier: [Operation<Output = Courier>]
    GetExpiry: [Operation<Output = Expiry>]
    GetHold: [Operation<Output = Hold>]
    GetJob: [Operation<Output = Job>]
    GetLease: [Operation<Output = Lease>]
    GetOffer: [Operation<Output = Offer>]
    GetPlace: [Operation<Output = Place>]
    GrantPass: [Operation<Output = Place>]
    Hold: [TryFrom<Reply, Error = Reply>]
    HoldState: [FromStr<Err = serde::de::value::Error>]
    Id: [
        AsRef<str> + Borrow<str> + From<&'static Id> + From<u64> + FromStr<Err = InvalidId> +
        PartialEq<&'static str>
    ]
    Job: [TryFrom<Reply, Error = Reply>]
    JobState: [FromStr<Err = serde::de::value::Error>]
    Keyed<SetCounter>: [Operation<Output = Counter>]
    Lease: [TryFrom<Reply, Error = Reply>]
    ListAreas: [Operation<Output = Page<AreaSummary>>]
    ListCounters: [Operation<Output = Page<Counter>>]
    ListEvents: [Operation<Output = Events>]
    ListHolds: [Operation<Output = Page<Hold>>]
    ListJobs: [Operation<Output = Page<Job>>]
    ListLeases: [Operation<Output = Page<Lease>>]
    ListOffers: [Operation<Output = Page<Offer>>]
    MakeOffer: [Operation<Output = Offer>]
    MemberState: [FromStr<Err = serde::de::value::Error>]
    Millis: [From<Duration> + FromStr<Err = serde::de::value::Error>]
    Duration: [From<Millis>]
    MoveMember: [Operation<Output = Place>]
    Nearby: [Operation<Output = Nearest>]
    Nearest: [TryFrom<Reply, Error = Reply>]
    NearestOffers: [TryFrom<Reply, Error = Reply>]
    NodeRole: [FromStr<Err = serde::de::value::Error>]
    Offer: [TryFrom<Reply, Error = Reply>]
    OfferNearest: [Operation<Output = NearestOffers>]
    OfferState: [FromStr<Err = serde::de::value::Error>]
    OnMiss: [FromStr<Err = serde::de::value::Error>]
    Page<Event>: [TryFrom<Reply, Error = Reply>]
    Page<Located>: [TryFrom<Reply, Error = Reply>]
    Page<AreaSummary>: [TryFrom<Reply, Error = Reply>]
    Page<Offer>: [TryFrom<Reply, Error = Reply>]
    Page<Job>: [TryFrom<Reply, Error = Reply>]
    Page<Counter>: [TryFrom<Reply, Error = Reply>]
    Page<Hold>: [TryFrom<Reply, Error = Reply>]
    Page<Lease>: [TryFrom<Reply, Error = Reply>]
    PauseArea: [Operation<Output = AreaSummary>]
    Ping: [Operation<Output = PingResult>]
    PingRefusal: [FromStr<Err = serde::de::value::Error>]
    PingResult: [TryFrom<Reply, Error = Reply>]
    Place: [TryFrom<Reply, Error = Reply>]
    PlaceHold: [Operation<Output = Hold>]
    PlaceState: [FromStr<Err = serde::de::value::Error>]
    PutAreas: [Operation<Output = AreasLoaded>]
    Queue: [TryFrom<Reply, Error = Reply>]
    QueuesFound: [TryFrom<Reply, Error = Reply>]
    RaiseCounter: [Operation<Output = Counter>]
    ReadBackup: [Operation<Output = BackupPart>]
    ReadQueue: [Operation<Output = Queue>]
    Reason: [FromStr<Err = serde::de::value::Error>]
    ReconcileCounter: [Operation<Output = Reconciled>]
    Reconciled: [TryFrom<Reply, Error = Reply>]
    Refusal: [TryFrom<Reply, Error = Reply>]
    ReleaseHold: [Operation<Output = Hold>]
    ReleaseJob: [Operation<Output = Job>]
    ReleaseLease: [Operation<Output = Lease>]
    RemoveMember: [Operation<Output = Courier>]
    RemoveNode: [Operation<Output = Cluster>]
    RenewLease: [Operation<Output = Lease>]
    Reservation: [TryFrom<Reply, Error = Reply>]
    ReserveNext: [Operation<Output = Reservation>]
    ResumeArea: [Operation<Output = AreaSummary>]
    RevokePass: [Operation<Output = Place>]
    SetCounter: [Operation<Output = Counter>]
    SetMaxJobs: [Operation<Output = Courier>]
    SetStatus: [Operation<Output = Courier>]
    Stale<Nearby>: [Operation<Output = Aged<Nearest>>]
    ThawExpiry: [Operation<Output = Expiry>]
    Timestamp: [From<SystemTime> + FromStr<Err = InvalidTime>]
    TransferLeader: [Operation<Output = Cluster>]
    UnblockCourier: [Operation<Output = Courier>]
}

fields! {
    AcceptOffer { offer_id: u64 }
    AcquireLease { name: Id, holder: Id, ttl: Millis }
    AddNode { node_id: u64, address: String }
    Aged<Nearest> { staleness_ms: u64, answer: Nearest }
    Area {
        area_id: Id, name: Option<String>, city_id: Option<Id>, policy: Policy,
        outline: Outline, serves: Option<Outline>
    }
    AreaHistory { area_id: Id, after: Option<Id>, limit: Option<u32> }
    AreaSummary {
        area_id: Id, name: Option<String>, city_id: Option<Id>, status: AreaStatus,
        queue_length: u32, queue_version: u64
    }
    AreasLoaded { created: u32, replaced: u32, unchanged: u32 }
    AwaitEvents { after: Option<u64>, filter: EventFilter, limit: Option<u32>, wait: Millis }
    BackupPart { len: Option<u64>, bytes: Vec<u8> }
    Block { author: Id, reason: String, expires_at: Option<Timestamp> }
    BlockCourier { courier_id: Id, author: Id, reason: String, ttl: Option<Millis> }
    Bounds { south: f64, west: f64, north: f64, east: f64 }
    CancelOffer { offer_id: u64 }
    CellCount { cell: String, status: Status, couriers: u32 }
    CellCounts { counts: Vec<CellCount> }
    Cluster {
        node_id: u64, leader: Option<u64>, term: u64, applied: u64, staleness_ms: Option<u64>,
        nodes: Vec<ClusterNode>
    }
    ClusterNode {
        node_id: u64, address: String, role: NodeRole, behind: Option<u64>,
        silent_ms: Option<u64>
    }
    CompleteJob { job_id: Id, courier_id: Option<Id> }
    ConfirmHold { hold_id: Id }
    ConsumeHold { hold_id: Id }
    CountCouriers { resolution: u8, region: Option<Region> }
    Counter { counter_id: Id, limit: u64, used: u64, held: u64, confirmed: u64 }
    Courier {
        courier_id: Id, status: Status, base_status: BaseStatus, version: u64, jobs: Vec<Id>,
        max_jobs: u8, offer_id: Option<u64>, tags: Vec<Id>, area_id: Option<Id>,
        block: Option<Box<Block>>, position: Option<Fix>, last_ping_at: Option<Timestamp>
    }
    CourierHistory { courier_id: Id, after: Option<Id>, limit: Option<u32> }
    CouriersWithin { region: Region, filter: Filter, after: Option<Id>, limit: Option<u32> }
    DeclineOffer { offer_id: u64 }
    DeleteArea { area_id: Id }
    DeleteCounter { counter_id: Id }
    Event {
        seq: u64, at: Timestamp, kind: EventKind, reason: Reason, by: Actor,
        courier_id: Option<Id>, area_id: Option<Id>, offer_id: Option<u64>, jobs: Vec<Id>,
        name: Option<Id>, status: Option<Status>, version: Option<u64>, position: Option<u32>,
        joined_at: Option<Timestamp>
    }
    EventBatch { events: Vec<Event>, missed: u64, cursor: u64 }
    EventFilter { kinds: Vec<EventKind>, area_ids: Vec<Id>, courier_ids: Vec<Id> }
    Events { events: Vec<Event>, missed: u64, event_seq: u64 }
    Expiry {
        frozen: bool, by: Option<Actor>, frozen_at: Option<Timestamp>,
        thaws_at: Option<Timestamp>
    }
    ExportQueue {
        area_id: Id, queue_version: Option<u64>, limit: Option<u32>, offset: u32, waitlist: bool
    }
    Fence { name: Id, token: u64 }
    Filter {
        status: Vec<Status>, tags: Vec<Id>, max_age: Option<Millis>, queued: Option<bool>,
        with_room: bool
    }
    FindQueues { lat: f64, lng: f64 }
    Fix { lat: f64, lng: f64, age_ms: u64 }
    FreezeExpiry { author: Id, reason: String, ttl: Option<Millis> }
    GetArea { area_id: Id }
    GetCluster { any_node: bool }
    GetCounter { counter_id: Id }
    GetCourier { courier_id: Id }
    GetHold { hold_id: Id }
    GetJob { job_id: Id }
    GetLease { name: Id }
    GetOffer { offer_id: u64 }
    GetPlace { courier_id: Id }
    GrantPass { area_id: Id, courier_id: Id, ttl: Millis, author: Id, reason: String }
    Hold { hold_id: Id, state: HoldState, amounts: Amounts, expires_at: Option<Timestamp> }
    Job { job_id: Id, state: JobState, courier_id: Id, offer_id: u64 }
    Lease { name: Id, holder: Id, token: u64, expires_at: Timestamp }
    ListAreas { city_id: Option<Id>, after: Option<Id>, limit: Option<u32> }
    ListCounters { after: Option<Id>, limit: Option<u32> }
    ListEvents { after: u64, limit: Option<u32> }
    ListHolds { after: Option<Id>, limit: Option<u32> }
    ListJobs { after: Option<Id>, limit: Option<u32> }
    ListLeases { after: Option<Id>, limit: Option<u32> }
    ListOffers { after: Option<Id>, limit: Option<u32> }
    Located { courier_id: Id, lat: f64, lng: f64, status: Status, version: u64, age_ms: u64 }
    MakeOffer {
        courier_id: Id, jobs: Vec<Id>, ttl: Option<Millis>, expected_version: Option<u64>,
        lease: Option<Fence>, capacity: Amounts
    }
    Member {
        courier_id: Id, position: u32, joined_at: Timestamp, state: MemberState, with_pass: bool
    }
    MoveMember { area_id: Id, courier_id: Id, position: u32, author: Id, reason: String }
    Nearby { position: Position, radius_m: f64, limit: Option<u32>, filter: Filter }
    NearbyCourier {
        courier_id: Id, lat: f64, lng: f64, distance_m: f64, status: Status, version: u64,
        age_ms: u64
    }
    Nearest { couriers: Vec<NearbyCourier> }
    NearestOffers {
        nearest: OfferMade, others: Vec<OfferMade>, area_id: Option<Id>, expires_at: Timestamp
    }
    Offer {
        offer_id: u64, courier_id: Id, jobs: Vec<Id>, state: OfferState, area_id: Option<Id>,
        capacity: Amounts, expires_at: Timestamp
    }
    OfferMade { offer_id: u64, courier_id: Id, distance_m: Option<f64> }
    OfferNearest {
        lat: f64, lng: f64, radius_m: f64, count: Option<u8>, filter: Filter, exclude: Vec<Id>,
        jobs: Vec<Id>, ttl: Option<Millis>, lease: Option<Fence>, capacity: Amounts
    }
    Page<Event> { items: Vec<Event>, next: Option<Id>, event_seq: u64 }
    Pass { area_id: Id, expires_at: Timestamp }
    PauseArea { area_id: Id, author: Id, reason: String }
    Ping {
        courier_id: Id, event_ts: Timestamp, position: Option<Position>,
        availability_status: Option<BaseStatus>, accuracy_m: Option<f64>, tags: Option<Vec<Id>>,
        event_id: Option<Id>
    }
    Place {
        courier_id: Id, state: PlaceState, area_id: Option<Id>, position: Option<u32>,
        queue_length: Option<u32>, queue_version: Option<u64>, joined_at: Option<Timestamp>,
        estimated_wait: Option<Millis>, misses: u32, cooldown_until: Option<Timestamp>,
        kept_until: Option<Timestamp>, passes: Vec<Pass>, last_departure: Option<Box<Event>>
    }
    PlaceHold { hold_id: Id, amounts: Amounts, ttl: Option<Millis> }
    Policy {
        dwell: Option<Millis>, exit_margin_m: Option<f64>, exit_grace: Option<Millis>,
        heartbeat: Option<Millis>, rejoin: Option<Millis>, max_accuracy_m: Option<f64>,
        reservation: Option<Millis>, cooldown: Option<Millis>, priority: Option<i32>,
        status: Option<AreaStatus>, on_miss: Option<OnMiss>, back_places: Option<u32>,
        max_misses: Option<u32>, required_tags: Option<Vec<Id>>, max_length: Option<u32>,
        queue_only: Option<bool>
    }
    Position { lat: f64, lng: f64 }
    PutAreas { areas: Vec<Area> }
    Queue {
        area_id: Id, queue_version: u64, generated_at: Timestamp, queue_length: u32,
        waitlist_length: u32, couriers: Vec<Member>
    }
    QueuesFound { area_ids: Vec<Id> }
    RaiseCounter { counter_id: Id, amount: u64 }
    ReadBackup { backup_id: u64, offset: u64 }
    ReadQueue { area_id: Id, limit: Option<u32>, offset: u32, waitlist: bool }
    ReconcileCounter { counter_id: Id, confirmed: u64 }
    Reconciled { drift: i64, counter: Counter }
    Refusal { code: Code, message: String, current: Option<Box<Courier>> }
    ReleaseHold { hold_id: Id }
    ReleaseJob { job_id: Id, courier_id: Option<Id> }
    ReleaseLease { name: Id, token: u64 }
    RemoveMember { area_id: Id, courier_id: Id, author: Id, reason: String }
    RemoveNode { node_id: u64 }
    RenewLease { name: Id, token: u64, ttl: Millis }
    Reservation {
        area_id: Id, queue_version: u64, courier_id: Id, offer_id: u64,
        reservation_expires_at: Timestamp
    }
    ReserveNext {
        area_id: Id, exclude: Vec<Id>, tags: Vec<Id>, jobs: Vec<Id>, ttl: Option<Millis>,
        expected_version: Option<u64>, lease: Option<Fence>, capacity: Amounts
    }
    ResumeArea { area_id: Id, author: Id, reason: String }
    RevokePass { area_id: Id, courier_id: Id, author: Id, reason: String }
    SetCounter { counter_id: Id, limit: u64 }
    SetMaxJobs { courier_id: Id, max_jobs: u8 }
    SetStatus {
        courier_id: Id, status: BaseStatus, expected_version: Option<u64>,
        expected_status: Option<Status>
    }
    ThawExpiry { author: Id, reason: String }
    TransferLeader { node_id: u64 }
    UnblockCourier { courier_id: Id, author: Id }
    wire::Hello {
        min_version: u16, max_version: u16, session: u128, token: Option<Token>, any_node: bool
    }
    wire::Item { request_id: u64, confirmed: u64 }
    wire::Welcome { version: u16, refusal: Option<Refusal>, node_id: u64, nodes: Vec<String> }
}

builders! {
    AcceptOffer { offer_id: u64 }
    AcquireLease { name: impl Into<Id>, holder: impl Into<Id>, ttl: impl Into<Millis> }
    AddNode { node_id: u64, address: impl Into<String> }
    Area {
        area_id: impl Into<Id>, outline: Outline; name maybe_name: impl Into<String>,
        city_id maybe_city_id: impl Into<Id>, policy maybe_policy: Policy,
        serves maybe_serves: Outline
    }
    AreaHistory {
        area_id: impl Into<Id>; after maybe_after: impl Into<Id>, limit maybe_limit: u32
    }
    AreaSummary {
        area_id: impl Into<Id>, status: AreaStatus, queue_length: u32,
        queue_version: u64; name maybe_name: impl Into<String>,
        city_id maybe_city_id: impl Into<Id>
    }
    AreasLoaded { created: u32, replaced: u32, unchanged: u32 }
    AwaitEvents {
        wait: impl Into<Millis>; after maybe_after: u64, filter maybe_filter: EventFilter,
        limit maybe_limit: u32
    }
    BackupPart { bytes: Vec<u8>; len maybe_len: u64 }
    Block {
        author: impl Into<Id>, reason: impl Into<String>; expires_at maybe_expires_at: Timestamp
    }
    BlockCourier {
        courier_id: impl Into<Id>, author: impl Into<Id>,
        reason: impl Into<String>; ttl maybe_ttl: impl Into<Millis>
    }
    Bounds { south: f64, west: f64, north: f64, east: f64 }
    CancelOffer { offer_id: u64 }
    CellCount { cell: impl Into<String>, status: Status, couriers: u32 }
    CellCounts { counts: Vec<CellCount> }
    Cluster {
        node_id: u64, term: u64, applied: u64,
        nodes: Vec<ClusterNode>; leader maybe_leader: u64, staleness_ms maybe_staleness_ms: u64
    }
    ClusterNode {
        node_id: u64, address: impl Into<String>, role: NodeRole; behind maybe_behind: u64,
        silent_ms maybe_silent_ms: u64
    }
    CompleteJob { job_id: impl Into<Id>; courier_id maybe_courier_id: impl Into<Id> }
    ConfirmHold { hold_id: impl Into<Id> }
    ConsumeHold { hold_id: impl Into<Id> }
    CountCouriers { resolution: u8; region maybe_region: Region }
    Counter { counter_id: impl Into<Id>, limit: u64, used: u64, held: u64, confirmed: u64 }
    Courier {
        courier_id: impl Into<Id>, status: Status, base_status: BaseStatus, version: u64,
        max_jobs: u8; jobs maybe_jobs: Vec<Id>, offer_id maybe_offer_id: u64,
        tags maybe_tags: Vec<Id>, area_id maybe_area_id: impl Into<Id>,
        block maybe_block: Box<Block>, position maybe_position: Fix,
        last_ping_at maybe_last_ping_at: Timestamp
    }
    CourierHistory {
        courier_id: impl Into<Id>; after maybe_after: impl Into<Id>, limit maybe_limit: u32
    }
    CouriersWithin {
        region: Region; filter maybe_filter: Filter, after maybe_after: impl Into<Id>,
        limit maybe_limit: u32
    }
    DeclineOffer { offer_id: u64 }
    DeleteArea { area_id: impl Into<Id> }
    DeleteCounter { counter_id: impl Into<Id> }
    Event {
        seq: u64, at: Timestamp, kind: EventKind, reason: Reason,
        by: Actor; courier_id maybe_courier_id: impl Into<Id>,
        area_id maybe_area_id: impl Into<Id>, offer_id maybe_offer_id: u64,
        jobs maybe_jobs: Vec<Id>, name maybe_name: impl Into<Id>, status maybe_status: Status,
        version maybe_version: u64, position maybe_position: u32,
        joined_at maybe_joined_at: Timestamp
    }
    EventBatch { events: Vec<Event>, missed: u64, cursor: u64 }
    EventFilter {
        ; kinds maybe_kinds: impl Into<Vec<EventKind>>,
        area_ids maybe_area_ids: impl Into<Vec<Id>>,
        courier_ids maybe_courier_ids: impl Into<Vec<Id>>
    }
    Events { events: Vec<Event>, missed: u64, event_seq: u64 }
    Expiry {
        frozen: bool; by maybe_by: Actor, frozen_at maybe_frozen_at: Timestamp,
        thaws_at maybe_thaws_at: Timestamp
    }
    ExportQueue {
        area_id: impl Into<Id>; queue_version maybe_queue_version: u64, limit maybe_limit: u32,
        offset maybe_offset: u32, waitlist maybe_waitlist: bool
    }
    Fence { name: impl Into<Id>, token: u64 }
    Filter {
        ; status maybe_status: impl Into<Vec<Status>>, tags maybe_tags: impl Into<Vec<Id>>,
        max_age maybe_max_age: impl Into<Millis>, queued maybe_queued: bool,
        with_room maybe_with_room: bool
    }
    FindQueues { lat: f64, lng: f64 }
    Fix { lat: f64, lng: f64, age_ms: u64 }
    FreezeExpiry {
        author: impl Into<Id>, reason: impl Into<String>; ttl maybe_ttl: impl Into<Millis>
    }
    GetArea { area_id: impl Into<Id> }
    GetCluster { ; any_node maybe_any_node: bool }
    GetCounter { counter_id: impl Into<Id> }
    GetCourier { courier_id: impl Into<Id> }
    GetExpiry {  }
    GetHold { hold_id: impl Into<Id> }
    GetJob { job_id: impl Into<Id> }
    GetLease { name: impl Into<Id> }
    GetOffer { offer_id: u64 }
    GetPlace { courier_id: impl Into<Id> }
    GrantPass {
        area_id: impl Into<Id>, courier_id: impl Into<Id>, ttl: impl Into<Millis>,
        author: impl Into<Id>, reason: impl Into<String>
    }
    Hold {
        hold_id: impl Into<Id>, state: HoldState,
        amounts: Amounts; expires_at maybe_expires_at: Timestamp
    }
    Job { job_id: impl Into<Id>, state: JobState, courier_id: impl Into<Id>, offer_id: u64 }
    Lease { name: impl Into<Id>, holder: impl Into<Id>, token: u64, expires_at: Timestamp }
    ListAreas {
        ; city_id maybe_city_id: impl Into<Id>, after maybe_after: impl Into<Id>,
        limit maybe_limit: u32
    }
    ListCounters { ; after maybe_after: impl Into<Id>, limit maybe_limit: u32 }
    ListEvents { ; after maybe_after: u64, limit maybe_limit: u32 }
    ListHolds { ; after maybe_after: impl Into<Id>, limit maybe_limit: u32 }
    ListJobs { ; after maybe_after: impl Into<Id>, limit maybe_limit: u32 }
    ListLeases { ; after maybe_after: impl Into<Id>, limit maybe_limit: u32 }
    ListOffers { ; after maybe_after: impl Into<Id>, limit maybe_limit: u32 }
    Located {
        courier_id: impl Into<Id>, lat: f64, lng: f64, status: Status, version: u64, age_ms: u64
    }
    MakeOffer {
        courier_id: impl Into<Id>; jobs maybe_jobs: impl Into<Vec<Id>>,
        ttl maybe_ttl: impl Into<Millis>, expected_version maybe_expected_version: u64,
        lease maybe_lease: Fence, capacity maybe_capacity: impl Into<Amounts>
    }
    Member {
        courier_id: impl Into<Id>, position: u32, joined_at: Timestamp,
        state: MemberState; with_pass maybe_with_pass: bool
    }
    MoveMember {
        area_id: impl Into<Id>, courier_id: impl Into<Id>, position: u32, author: impl Into<Id>,
        reason: impl Into<String>
    }
    Nearby {
        position: Position, radius_m: f64; limit maybe_limit: u32, filter maybe_filter: Filter
    }
    NearbyCourier {
        courier_id: impl Into<Id>, lat: f64, lng: f64, distance_m: f64, status: Status,
        version: u64, age_ms: u64
    }
    Nearest { couriers: Vec<NearbyCourier> }
    NearestOffers {
        nearest: OfferMade, others: Vec<OfferMade>,
        expires_at: Timestamp; area_id maybe_area_id: impl Into<Id>
    }
    Offer {
        offer_id: u64, courier_id: impl Into<Id>, jobs: Vec<Id>, state: OfferState,
        capacity: Amounts, expires_at: Timestamp; area_id maybe_area_id: impl Into<Id>
    }
    OfferMade { offer_id: u64, courier_id: impl Into<Id>; distance_m maybe_distance_m: f64 }
    OfferNearest {
        lat: f64, lng: f64, radius_m: f64; count maybe_count: u8, filter maybe_filter: Filter,
        exclude maybe_exclude: impl Into<Vec<Id>>, jobs maybe_jobs: impl Into<Vec<Id>>,
        ttl maybe_ttl: impl Into<Millis>, lease maybe_lease: Fence,
        capacity maybe_capacity: impl Into<Amounts>
    }
    Page<Event> { items: Vec<Event>, event_seq: u64; next maybe_next: Id }
    Pass { area_id: impl Into<Id>, expires_at: Timestamp }
    PauseArea { area_id: impl Into<Id>, author: impl Into<Id>, reason: impl Into<String> }
    Place {
        courier_id: impl Into<Id>, state: PlaceState; area_id maybe_area_id: impl Into<Id>,
        position maybe_position: u32, queue_length maybe_queue_length: u32,
        queue_version maybe_queue_version: u64, joined_at maybe_joined_at: Timestamp,
        estimated_wait maybe_estimated_wait: impl Into<Millis>, misses maybe_misses: u32,
        cooldown_until maybe_cooldown_until: Timestamp, kept_until maybe_kept_until: Timestamp,
        passes maybe_passes: Vec<Pass>, last_departure maybe_last_departure: Box<Event>
    }
    PlaceHold {
        hold_id: impl Into<Id>, amounts: impl Into<Amounts>; ttl maybe_ttl: impl Into<Millis>
    }
    Policy {
        ; dwell maybe_dwell: impl Into<Millis>, exit_margin_m maybe_exit_margin_m: f64,
        exit_grace maybe_exit_grace: impl Into<Millis>,
        heartbeat maybe_heartbeat: impl Into<Millis>, rejoin maybe_rejoin: impl Into<Millis>,
        max_accuracy_m maybe_max_accuracy_m: f64,
        reservation maybe_reservation: impl Into<Millis>,
        cooldown maybe_cooldown: impl Into<Millis>, priority maybe_priority: i32,
        status maybe_status: AreaStatus, on_miss maybe_on_miss: OnMiss,
        back_places maybe_back_places: u32, max_misses maybe_max_misses: u32,
        required_tags maybe_required_tags: impl Into<Vec<Id>>, max_length maybe_max_length: u32,
        queue_only maybe_queue_only: bool
    }
    PutAreas { areas: impl Into<Vec<Area>> }
    Queue {
        area_id: impl Into<Id>, queue_version: u64, generated_at: Timestamp, queue_length: u32,
        couriers: Vec<Member>; waitlist_length maybe_waitlist_length: u32
    }
    QueuesFound { area_ids: Vec<Id> }
    RaiseCounter { counter_id: impl Into<Id>, amount: u64 }
    ReadBackup { backup_id: u64, offset: u64 }
    ReadQueue {
        area_id: impl Into<Id>; limit maybe_limit: u32, offset maybe_offset: u32,
        waitlist maybe_waitlist: bool
    }
    ReconcileCounter { counter_id: impl Into<Id>, confirmed: u64 }
    Reconciled { drift: i64, counter: Counter }
    ReleaseHold { hold_id: impl Into<Id> }
    ReleaseJob { job_id: impl Into<Id>; courier_id maybe_courier_id: impl Into<Id> }
    ReleaseLease { name: impl Into<Id>, token: u64 }
    RemoveMember {
        area_id: impl Into<Id>, courier_id: impl Into<Id>, author: impl Into<Id>,
        reason: impl Into<String>
    }
    RemoveNode { node_id: u64 }
    RenewLease { name: impl Into<Id>, token: u64, ttl: impl Into<Millis> }
    Reservation {
        area_id: impl Into<Id>, queue_version: u64, courier_id: impl Into<Id>, offer_id: u64,
        reservation_expires_at: Timestamp
    }
    ReserveNext {
        area_id: impl Into<Id>; exclude maybe_exclude: impl Into<Vec<Id>>,
        tags maybe_tags: impl Into<Vec<Id>>, jobs maybe_jobs: impl Into<Vec<Id>>,
        ttl maybe_ttl: impl Into<Millis>, expected_version maybe_expected_version: u64,
        lease maybe_lease: Fence, capacity maybe_capacity: impl Into<Amounts>
    }
    ResumeArea { area_id: impl Into<Id>, author: impl Into<Id>, reason: impl Into<String> }
    RevokePass {
        area_id: impl Into<Id>, courier_id: impl Into<Id>, author: impl Into<Id>,
        reason: impl Into<String>
    }
    SetCounter { counter_id: impl Into<Id>, limit: u64 }
    SetMaxJobs { courier_id: impl Into<Id>, max_jobs: u8 }
    SetStatus {
        courier_id: impl Into<Id>,
        status: BaseStatus; expected_version maybe_expected_version: u64,
        expected_status maybe_expected_status: Status
    }
    ThawExpiry { author: impl Into<Id>, reason: impl Into<String> }
    TransferLeader { node_id: u64 }
    UnblockCourier { courier_id: impl Into<Id>, author: impl Into<Id> }
}

codes! {
    AreaStatus { Active, Paused }
    BaseStatus { Available, OnTrip, Offline }
    Code {
        Invalid, TooLarge, NotFound, VersionMismatch, StatusMismatch, CourierUnavailable,
        CourierBlocked, CourierHasOffer, NoRoom, JobTaken, LeaseLost, LeaseHeld, NoCapacity,
        NobodyFree, AreaPaused, OfferEnded, JobNotAssigned, HoldMismatch, HoldEnded, NotQueued,
        KeyReused, AlreadyConfirmed, Overloaded, Unavailable, ExportEnded, Unauthenticated,
        Forbidden, NotLeader, InDoubt, TooStale
    }
    EventKind {
        Courier, CourierLost, Joined, Left, Member, Offer, Job, Hold, Counter, Lease, Area,
        Waitlisted, LeftWaitlist, Pass, Expiry, Forfeited
    }
    HoldState { Held, Confirmed, Released, Consumed, Expired }
    JobState { Offered, Assigned, Completed, Released }
    MemberState { Waiting, Reserved, Leaving }
    NodeRole { Leader, Follower, Learner }
    OfferState { Live, Accepted, Declined, Cancelled, Expired, Withdrawn }
    OnMiss { Keep, Back, Tail }
    PingRefusal { NotFinite, OffGlobe, BadId, InFuture, TooManyTags, Malformed, FleetFull }
    PlaceState { Waiting, Reserved, Leaving, Waitlisted, Kept, NotQueued }
    Reason {
        Created, Changed, Deleted, Expired, Reported, Blocked, Unblocked, Dwelled, Restored,
        Leaving, Returned, LeftArea, Offline, Matched, Ineligible, Manual, AreaRemoved, Offered,
        Accepted, Declined, Cancelled, Withdrawn, Completed, Released, Confirmed, Consumed,
        Reconciled, Renewed, WithPass, Admitted, Missed, Paused, Resumed, Frozen, Thawed
    }
    Status { Available, OnTrip, Offline, Offered, Assigned }
    wire::WireError { NotHexrank, FrameTooLong, BadLength }
}

variants! {
    Actor {
        Server, Ping { event_id: Option<Id> }, Caller, Operator { author: Id, note: String }
    }
    Command {
        SetStatus(SetStatus), SetMaxJobs(SetMaxJobs), BlockCourier(BlockCourier),
        UnblockCourier(UnblockCourier), PutAreas(PutAreas), DeleteArea(DeleteArea),
        ReserveNext(ReserveNext), RemoveMember(RemoveMember), MakeOffer(MakeOffer),
        AcceptOffer(AcceptOffer), DeclineOffer(DeclineOffer), CancelOffer(CancelOffer),
        CompleteJob(CompleteJob), ReleaseJob(ReleaseJob), SetCounter(SetCounter),
        RaiseCounter(RaiseCounter), ReconcileCounter(ReconcileCounter),
        DeleteCounter(DeleteCounter), PlaceHold(PlaceHold), ConfirmHold(ConfirmHold),
        ReleaseHold(ReleaseHold), ConsumeHold(ConsumeHold), AcquireLease(AcquireLease),
        RenewLease(RenewLease), ReleaseLease(ReleaseLease), OfferNearest(OfferNearest),
        MoveMember(MoveMember), PauseArea(PauseArea), ResumeArea(ResumeArea),
        GrantPass(GrantPass), RevokePass(RevokePass), FreezeExpiry(FreezeExpiry),
        ThawExpiry(ThawExpiry)
    }
    Outline {
        Circle { lat: f64, lng: f64, radius_m: f64 }, Polygon { coordinates: Vec<Ring> },
        MultiPolygon { coordinates: Vec<Vec<Ring>> }
    }
    PingResult {
        Applied { late: bool }, Stale, Duplicate, Refused { cause: PingRefusal }, Busy
    }
    Query {
        Nearby(Nearby), CouriersWithin(CouriersWithin), CountCouriers(CountCouriers),
        GetCourier(GetCourier), ReadQueue(ReadQueue), GetArea(GetArea), ListAreas(ListAreas),
        GetOffer(GetOffer), ListOffers(ListOffers), GetJob(GetJob), ListJobs(ListJobs),
        GetCounter(GetCounter), ListCounters(ListCounters), GetHold(GetHold),
        ListHolds(ListHolds), GetLease(GetLease), ListLeases(ListLeases),
        ListEvents(ListEvents), AwaitEvents(AwaitEvents), ExportQueue(ExportQueue),
        GetPlace(GetPlace), CourierHistory(CourierHistory), AreaHistory(AreaHistory),
        GetExpiry(GetExpiry), ReadBackup(ReadBackup), FindQueues(FindQueues)
    }
    Region { Cell(String), Box(Bounds), Outline(Outline) }
    Reply {
        Refused(Refusal), Ping(PingResult), Nearest(Nearest), LocatedPage(Page<Located>),
        CellCounts(CellCounts), Courier(Courier), Queue(Queue), Reservation(Reservation),
        Area(Box<Area>), AreaSummary(AreaSummary), AreaPage(Page<AreaSummary>),
        AreasLoaded(AreasLoaded), Offer(Offer), OfferPage(Page<Offer>), Job(Job),
        JobPage(Page<Job>), Counter(Counter), CounterPage(Page<Counter>),
        Reconciled(Reconciled), Hold(Hold), HoldPage(Page<Hold>), Lease(Lease),
        LeasePage(Page<Lease>), Events(Events), NearestOffers(NearestOffers),
        EventBatch(EventBatch), Place(Place), EventPage(Page<Event>), Expiry(Expiry),
        BackupPart(BackupPart), QueuesFound(QueuesFound), Aged(Box<Aged<Reply>>),
        Cluster(Cluster)
    }
    Request {
        Ping(Ping), Query(Query), Command(Option<String>, Command), Stale(Millis, Box<Query>),
        Steering(Steering)
    }
    Steering {
        GetCluster(GetCluster), AddNode(AddNode), RemoveNode(RemoveNode),
        TransferLeader(TransferLeader)
    }
}

functions! {
    Code {
        fn is_transient(this: Code) -> bool;
        fn wants_leader(this: Code) -> bool;
    }
    EventFilter {
        fn matches(this: &EventFilter, event: &Event) -> bool;
    }
    Id {
        fn new(text: impl AsRef<str>) -> Result<Id, InvalidId>;
        fn as_str(this: &Id) -> &str;
    }
    Keyed {
        fn new [C: Into<Command>] (key: impl Into<String>, command: C) -> Keyed<C>;
    }
    Millis {
        const fn new(millis: u64) -> Millis;
        const fn from_secs(seconds: u32) -> Millis;
        const fn get(this: Millis) -> u64;
    }
    Ping {
        fn new(courier_id: impl Into<Id>, event_ts: Timestamp) -> Ping;
        fn at(this: Ping, lat: f64, lng: f64) -> Ping;
        fn status(this: Ping, status: BaseStatus) -> Ping;
        fn accuracy_m(this: Ping, accuracy_m: f64) -> Ping;
        fn tags(this: Ping, tags: impl IntoIterator<Item = Id>) -> Ping;
    }
    PingResult {
        fn is_applied(this: PingResult) -> bool;
    }
    Position {
        const fn new(lat: f64, lng: f64) -> Position;
    }
    Refusal {
        fn new(code: Code, message: impl Into<String>) -> Refusal;
    }
    Reply {
        fn aged(this: Reply, staleness_ms: u64) -> Reply;
        fn is_transient(this: &Reply) -> bool;
    }
    Request {
        fn is_read(this: &Request) -> bool;
    }
    Stale {
        fn new [Q: Into<Query>] (max_staleness: impl Into<Millis>, query: Q) -> Stale<Q>;
    }
    Timestamp {
        fn now() -> Timestamp;
        const fn from_unix_ms(unix_ms: i64) -> Timestamp;
        const fn unix_ms(this: Timestamp) -> i64;
    }
    Token {
        fn new(text: impl AsRef<str>) -> Result<Token, InvalidToken>;
        fn expose(this: &Token) -> &str;
    }
    wire::FrameReader {
        fn next_item ['a] (
            this: &mut wire::FrameReader, input: &mut &'a [u8]
        ) -> Result<Option<wire::Item<'a>>, wire::WireError>;
        fn awaited(this: &wire::FrameReader, input: &[u8]) -> Option<(u64, usize)>;
        fn skip(this: &mut wire::FrameReader, len: usize);
    }
    wire::FrameWriter {
        fn after_handshake(message: &impl BorshSerialize) -> wire::FrameWriter;
        fn push(
            this: &mut wire::FrameWriter, confirmed: u64, request_id: u64,
            body: &impl BorshSerialize
        ) -> Result<(), Refusal>;
        fn unsent(this: &mut wire::FrameWriter) -> &[u8];
        fn unsent_len(this: &wire::FrameWriter) -> usize;
        fn mark_sent(this: &mut wire::FrameWriter, len: usize);
    }
    wire::Hello {
        fn new(session: u128) -> wire::Hello;
        fn welcome(this: &wire::Hello) -> wire::Welcome;
    }
    wire::Item {
        fn bytes ['a] (this: &wire::Item<'a>) -> &'a [u8];
        fn request ['a] (this: &wire::Item<'a>) -> Result<Request, Box<Reply>>;
        fn reply ['a] (this: &wire::Item<'a>) -> io::Result<Reply>;
    }
    wire::Welcome {
        fn refusing(refusal: Refusal) -> wire::Welcome;
    }
    wire {
        fn read_handshake [M: BorshDeserialize] (
            input: &mut &[u8]
        ) -> Result<Option<M>, wire::WireError>;
    }
}

const _: fn(Amounts) -> BTreeMap<Id, u64> = |same| same;
const _: usize = Id::MAX_LEN;
const _: fn(Ring) -> Vec<[f64; 2]> = |same| same;
const _: &[Status] = Status::ALL;
const _: usize = wire::MAX_FRAME_LEN;
const _: u16 = wire::VERSION;

/// A caller's own operation needs no more than this.
struct Own(Request);

impl From<Own> for Request {
    fn from(Own(request): Own) -> Self {
        request
    }
}

impl Operation for Own {
    type Output = Courier;
}

fn perform<O: Operation>(operation: O, reply: Reply) -> (Request, Result<O::Output, Reply>) {
    (operation.into(), reply.try_into())
}
