//! Checks a request and answers it on the thread that read it, or else hands it to the writer, the
//! scanner, the feed or the cluster. Every protocol's requests come through here.

mod dry_run;
mod queries;
mod reads;
mod searches;
mod server_reads;

use hexrank_engine::checks::invalid;
use hexrank_engine::{CommandCall, FleetKey, Now, Role, SessionRequest, Slot, checks};
use hexrank_protocol::{
    AwaitEvents, ClusterOperation, Code, EveryClusterOperation, Forwarded, Id, Ping, PingRefusal,
    PingResult, Refusal, Reply, Request,
};

use crate::error::not_leader;
use crate::geofence::AreaIndex;
use crate::geofence::fences::FenceIndex;
use crate::handoff::{
    ClusterAdminQueue, ClusterCall, FeedQueue, ReplyTo, SearchStage, Subscriber, Task, Work,
};
use crate::input::recorded::{Fact, Line, Standing};
use crate::metrics::{BatchCounts, Latencies, Stopwatch};
use crate::node::{Fleet, Node, Scan, ScanQueue, Scope};
use crate::positions::ping::{CheckedPing, PingEffect, PingRules};
use crate::positions::{LockedCourier, PositionStore};
use crate::validation::{check_context, check_node};
use reads::FleetReader;

/// Serves one batch of requests. It must be made after their bytes were read, so that it sees
/// everything that their senders had been told before.
pub struct Router<'a, 's> {
    node: &'a Node,
    /// The server's time, and the fleet's.
    server_now: Now,
    now: Now,
    scope: &'s Scope,
    is_leading: bool,
    /// The thread is too far behind to take pings.
    pub sheds_pings: bool,
    reader: FleetReader<'s>,
    counts: BatchCounts,
    latencies: Option<&'a Latencies>,
    to_record: Vec<Line>,
}

#[derive(Clone, Copy, Default)]
pub struct Caller {
    pub session_request: Option<SessionRequest>,
    /// An earlier request of the same connection is still with the writer.
    pub is_waiting: bool,
    /// A guess at the slot of the courier that the request names, which spares looking it up.
    pub likely_slot: Option<Slot>,
}

pub enum Routed<'a> {
    Answered(Reply),
    /// Work for the writer. It must get there, or its courier stays pending for ever.
    Deferred(FleetKey, Task, Option<Slot>),
    Scanned(&'a ScanQueue, Scan),
    Subscribed(&'a FeedQueue, Subscriber),
    ClusterAdmin(&'a ClusterAdminQueue, Box<ClusterCall>),
    /// Work for another thread, which is timed until it is answered.
    Timed(Box<(Stopwatch, Routed<'a>)>),
}

impl Routed<'_> {
    /// Roughly how many bytes the reply may have, if another thread is to answer a query. Otherwise 0.
    #[inline]
    pub fn likely_reply_len(&self) -> usize {
        match self {
            Self::Deferred(_, Task::Query { likely_reply_len, .. }, _)
            | Self::Scanned(_, Scan { likely_reply_len, .. }) => *likely_reply_len,
            Self::Timed(timed) => timed.1.likely_reply_len(),
            _ => 0,
        }
    }

    /// Returns the reply if there is one already. Otherwise it adds the work to `batch`, or hands
    /// it to the scanner, the feed or the cluster.
    #[inline(always)]
    pub fn or_defer(
        self,
        batch: &mut Vec<Work>,
        reply_to: impl FnOnce() -> ReplyTo,
    ) -> Option<Reply> {
        match self {
            Self::Answered(reply) => return Some(reply),
            Self::Scanned(scans, scan) => scans.submit(scan, reply_to()),
            Self::Subscribed(feed, request) => feed.submit(request, reply_to()),
            Self::ClusterAdmin(queue, request) => queue.submit(*request, reply_to()),
            Self::Deferred(fleet, task, pending_slot) => {
                batch.push(Work { fleet, task, pending_slot, reply_to: reply_to() })
            }
            Self::Timed(timed) => timed.1.defer_timed(timed.0, batch, reply_to()),
        }
        None
    }

    #[cold]
    fn defer_timed(self, stopwatch: Stopwatch, batch: &mut Vec<Work>, reply_to: ReplyTo) {
        self.or_defer(batch, || ReplyTo::Timed(Box::new((stopwatch, reply_to))));
    }

    /// Stops the stopwatch if there is an answer already, and otherwise sends it along.
    #[cold]
    fn timed(self, stopwatch: Stopwatch) -> Self {
        match self {
            Self::Deferred(..) | Self::Scanned(..) => Self::Timed(Box::new((stopwatch, self))),
            _ => self,
        }
    }
}

fn answer<'a>(reply: impl Into<Reply>) -> Routed<'a> {
    Routed::Answered(reply.into())
}

impl<'a, 's> Router<'a, 's> {
    pub fn new(node: &'a Node, server_now: Now, scope: &'s Scope) -> Self {
        let now = scope.fleet.clock.at(server_now);
        Self {
            node,
            server_now,
            now,
            scope,
            is_leading: node.is_leading(),
            sheds_pings: false,
            reader: FleetReader::new(&scope.fleet, now),
            counts: BatchCounts::default(),
            latencies: node.metrics.latencies.get(),
            to_record: Vec::new(),
        }
    }

    /// Returns the positions, areas and fences that this batch's pings are judged against.
    pub fn positions(&self) -> (&PositionStore, &AreaIndex, &FenceIndex) {
        (&self.reader.fleet.positions, &self.reader.areas, &self.reader.fences)
    }

    /// Routes one request. One that could not be decoded is passed as `Err` with its reply, so that
    /// it is counted.
    #[inline]
    pub fn route(&mut self, request: Result<Request, Box<Reply>>, caller: Caller) -> Routed<'a> {
        let timed = self.latencies.zip(request.as_ref().ok());
        let stopwatch =
            timed.and_then(|(latencies, request)| latencies.time(request, self.server_now.tick));
        let routed = match request {
            Ok(Request::Ping(ping)) => {
                return self.route_ping(&ping, caller).map_or_else(|routed| *routed, answer);
            }
            Ok(Request::Query(query)) => {
                self.counts.queries += 1;
                self.query(query, caller, None).unwrap_or_else(answer)
            }
            Ok(Request::Command(key, command)) => {
                self.counts.commands += 1;
                self.flush_recording();
                let (session_request, token) = (caller.session_request, self.token());
                let call =
                    Box::new(CommandCall { session_request, key, command: command.into(), token });
                self.command(call, caller.likely_slot).unwrap_or_else(answer)
            }
            Ok(Request::Stale(max_staleness, query)) => {
                self.counts.queries += 1;
                self.query(*query, caller, Some(max_staleness)).unwrap_or_else(answer)
            }
            Ok(Request::Steering(request)) => self.cluster_admin(request).unwrap_or_else(answer),
            Ok(Request::Forwarded(forwarded)) => return self.route_forwarded(*forwarded, caller),
            Ok(_) => answer(invalid("this server does not know the kind of request")),
            Err(reply) => answer(*reply),
        };
        if let Routed::Answered(reply) = &routed {
            self.node.metrics.count(&mut self.counts, reply);
        }
        match stopwatch {
            Some(stopwatch) => routed.timed(stopwatch),
            None => routed,
        }
    }

    #[inline(never)]
    fn route_forwarded(&mut self, forwarded: Forwarded, caller: Caller) -> Routed<'a> {
        let (scope, request) = match self.scope.unwrap(self.node, forwarded) {
            Ok(unwrapped) => unwrapped,
            Err(refusal) => return self.route(Err(Box::new(refusal.into())), caller),
        };
        let mut router = Router::new(self.node, self.server_now, &scope);
        router.sheds_pings = self.sheds_pings;
        let charged = match request {
            Request::Ping(_) => scope.charge(self.node, &request),
            _ => Ok(()),
        };
        router.route(charged.map(|()| request), Caller { likely_slot: None, ..caller })
    }

    /// Does what [`route`](Self::route) does for a ping. The usual outcome is `Ok`, and is far
    /// smaller than a reply.
    pub fn route_ping(
        &mut self,
        ping: &Ping,
        caller: Caller,
    ) -> Result<PingResult, Box<Routed<'a>>> {
        let stopwatch =
            self.latencies.and_then(|latencies| latencies.time_ping(self.server_now.tick));
        let routed = self.judge_ping(ping, caller);
        match routed.as_ref().map_err(Box::as_ref) {
            Ok(result) => self.node.metrics.count_ping(&mut self.counts, *result),
            Err(Routed::Answered(reply)) => self.node.metrics.count(&mut self.counts, reply),
            Err(_) => {}
        }
        match stopwatch {
            Some(stopwatch) => routed.map_err(|routed| routed.timed(stopwatch).into()),
            None => routed,
        }
    }

    #[inline]
    fn judge_ping(&mut self, ping: &Ping, caller: Caller) -> Result<PingResult, Box<Routed<'a>>> {
        let (node, fleet, position_ttl) =
            (self.node, self.reader.fleet, self.reader.config.position_ttl);
        self.require(Role::Ingest).map_err(answer)?;
        if self.sheds_pings {
            return Ok(self.shed());
        }
        let checked = match CheckedPing::new(ping, self.now, self.reader.config.max_ahead) {
            Ok(checked) => checked,
            Err(cause) => return Ok(self.refuse_ping(ping, cause)),
        };
        let courier_id = &ping.courier_id;
        // A command on an offer or a job does not name its courier, and so cannot mark it as
        // pending.
        let must_follow = |courier: &LockedCourier<'_>| {
            courier.is_pending() || (caller.is_waiting && courier.record.packed_status().has_work())
        };
        if let Some(mut courier) = fleet.positions.lock_known(courier_id, caller.likely_slot)
            && !must_follow(&courier)
        {
            let FleetReader { areas, fences, config, .. } = &self.reader;
            let result = match checked
                .judge(&courier, PingRules { areas, fences, max_speed_mps: config.max_speed_mps })
            {
                PingEffect::Ignore(result) => Some(result),
                PingEffect::Stale { is_sign_of_life } => {
                    courier.note_stale(self.now.tick, is_sign_of_life);
                    Some(PingResult::Stale)
                }
                PingEffect::Commit(accepted) => {
                    Some(fleet.commit_ping(&mut courier, accepted, self.now.tick, position_ttl))
                }
                PingEffect::Propose(..) => None,
            };
            if let Some(result) = result {
                if node.recorder.get().is_some() {
                    self.record_ping(ping, &courier);
                }
                return Ok(result);
            }
        }
        self.flush_recording();
        if !node.admission.has_room_for_pings(&fleet.backlog) {
            return Ok(self.shed());
        }
        match self.mark_pending(Some(courier_id), caller.likely_slot) {
            Ok(Some(slot)) => {
                let task = Task::Ping(Box::new((checked.to_owned(), self.token())));
                Err(self.defer(fleet, task, Some(slot)).into())
            }
            Ok(None) => Ok(PingResult::Refused { cause: PingRefusal::FleetFull }),
            Err(_) => Ok(self.shed()),
        }
    }

    /// A courier whose device sends a wrong value is not silent, and must not lose a place by it.
    #[cold]
    fn refuse_ping(&mut self, Ping { courier_id, .. }: &Ping, cause: PingRefusal) -> PingResult {
        if let Some(mut courier) = self.reader.fleet.positions.lock_known(courier_id, None) {
            courier.note_sign_of_life(self.now.tick);
            if self.node.recorder.get().is_some() {
                self.to_record.push(Line::of_fact(
                    Some(courier_id.clone()),
                    self.now.wall,
                    Fact::Heard,
                ));
            }
        }
        PingResult::Refused { cause }
    }

    /// The writer records the pings that go to it, in the order in which it applies them.
    #[inline(never)]
    fn record_ping(&mut self, ping: &Ping, courier: &LockedCourier<'_>) {
        let standing =
            courier.with_profile(|profile| Standing::new(courier.record.packed_status(), profile));
        self.to_record.push(Line::of_ping(ping.clone(), self.now.wall, standing));
    }

    /// It must come before anything goes to the writer, whose lines belong after these.
    #[inline]
    fn flush_recording(&mut self) {
        if !self.to_record.is_empty()
            && let Some(recorder) = self.node.recorder.get()
        {
            recorder.record(&self.reader.fleet.name, std::mem::take(&mut self.to_record));
        }
    }

    fn shed(&self) -> PingResult {
        self.reader.fleet.clock.note_trouble(self.now.tick, self.now.tick);
        PingResult::Busy
    }

    fn cluster_admin(&self, request: ClusterOperation) -> Result<Routed<'a>, Refusal> {
        let (rights, as_admin) = (self.scope.grant.rights, self.scope.require_server_admin());
        let check = match request.clone().into() {
            EveryClusterOperation::GetCluster(request) if request.any_node => {
                rights.require(Role::Read).map(Ok)
            }
            EveryClusterOperation::GetCluster(_) => {
                self.on_leader(rights.require(Role::Read)).map(Ok)
            }
            EveryClusterOperation::AddNode(node) => {
                self.on_leader(as_admin).map(|()| check_node(node.node_id, &node.address))
            }
            EveryClusterOperation::RemoveNode(_) | EveryClusterOperation::TransferLeader(_) => {
                self.on_leader(as_admin).map(Ok)
            }
        }?;
        if self.node.leadership.is_none() {
            return Err(invalid("this server is not in a cluster"));
        }
        check.map_err(invalid)?;
        if !self.node.admission.backlog.has_room() {
            return Err(too_much_waiting());
        }
        self.node.admission.backlog.used.add(1);
        let call = ClusterCall { operation: request, token: self.token() };
        Ok(Routed::ClusterAdmin(&self.node.cluster_admin, Box::new(call)))
    }

    #[inline]
    fn token(&self) -> Option<Id> {
        self.scope.grant.name.clone()
    }

    /// Only the leader can tell that a fleet does not exist.
    #[inline]
    fn require(&self, role: Role) -> Result<(), Refusal> {
        if self.is_leading {
            self.scope.require(role)
        } else {
            self.on_leader(self.scope.permit(role))
        }
    }

    /// The caller's rights come first, since a follower forwards what it refuses for not leading.
    fn on_leader(&self, permission: Result<(), Refusal>) -> Result<(), Refusal> {
        permission?;
        if self.is_leading { Ok(()) } else { Err(not_leader()) }
    }

    fn subscribe(&self, request: AwaitEvents) -> Result<Routed<'a>, Refusal> {
        let (node, latest) =
            (self.node, self.reader.fleet.published.recent_events.load().last_seq());
        if request.after.is_some_and(|after| after > latest) {
            return Err(invalid(format!(
                "the latest event is {latest}; is the cursor from another server?"
            )));
        }
        if node.is_stopping() {
            return Err(Refusal::new(Code::Unavailable, "the server is stopping"));
        }
        if !node.admission.subscriptions.has_room() {
            return Err(Refusal::new(Code::Overloaded, "limits.subscriptions is reached"));
        }
        let subscriber = Subscriber::new(self.reader.fleet.key, request, &node.admission.memory)?;
        node.admission.subscriptions.used.add(1);
        Ok(Routed::Subscribed(&node.feed, subscriber))
    }

    /// The command's role and check are those of its definition in the engine.
    fn command(
        &self,
        call: Box<CommandCall>,
        likely_slot: Option<Slot>,
    ) -> Result<Routed<'a>, Refusal> {
        let registry;
        let fleet = if call.command.named_fleet().is_some() {
            self.on_leader(self.scope.require_server_admin())?;
            registry = self.node.fleets.registry();
            &registry
        } else {
            self.require(call.command.role())?;
            self.reader.fleet
        };
        checks::idempotency_key(call.key.as_deref())?;
        call.command.check(&check_context(self.node.config.offers.max_jobs.get()))?;
        self.admit(fleet)?;
        let pending_slot = self.mark_pending(call.command.named_courier(), likely_slot)?;
        Ok(self.defer(fleet, Task::Command { call, search: SearchStage::default() }, pending_slot))
    }

    fn admit(&self, fleet: &Fleet) -> Result<(), Refusal> {
        let has_room = self.node.admission.has_room_for_commands(&fleet.backlog);
        if has_room { Ok(()) } else { Err(too_much_waiting()) }
    }

    /// Returns the courier's slot, unless no courier is named or there is no slot left for it.
    #[inline]
    fn mark_pending(
        &self,
        courier_id: Option<&Id>,
        likely: Option<Slot>,
    ) -> Result<Option<Slot>, Refusal> {
        match courier_id.and_then(|id| self.reader.fleet.positions.lock_or_add(id, likely)) {
            Some(courier) if !courier.has_room_for_pending() => Err(too_much_waiting()),
            courier => Ok(courier.map(|mut courier| courier.mark_pending())),
        }
    }

    fn defer(&self, fleet: &Fleet, task: Task, pending_slot: Option<Slot>) -> Routed<'a> {
        self.node.admission.backlog.used.add(1);
        fleet.backlog.add(1);
        Routed::Deferred(fleet.key, task, pending_slot)
    }
}

#[cold]
fn too_much_waiting() -> Refusal {
    Refusal::new(Code::Overloaded, "the server has too much waiting; try again shortly")
}

impl Drop for Router<'_, '_> {
    fn drop(&mut self) {
        self.reader.fleet.metrics.flush(&mut self.counts);
        self.flush_recording();
    }
}
