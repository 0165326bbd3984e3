//! One client's socket and buffers.

use std::io;

use bytes::{Buf, BytesMut};
use hexrank_engine::{FleetKey, SessionRequest, Tick};
use hexrank_protocol::wire::{
    FrameReader, FrameWriter, Hello, Version, Welcome, WireError, read_handshake,
};
use hexrank_protocol::{Code, Query, Refusal, Reply, Request};

use super::long_requests;
use super::prefetch::prefetch_couriers;
use crate::access::digest;
use crate::admission::{ALLOWANCE, ConnectionPermit, MemoryCharge};
use crate::error::not_leader;
use crate::handoff::{Answer, ReplyTo, push_reply};
use crate::limits::MAX_REQUEST_LEN;
use crate::net::scheduling::{
    MAX_IN_FLIGHT_LEN, MAX_TURN_MS, MAX_UNSENT_LEN, NextAction, ServeContext, THROTTLED_PER_PAUSE,
};
use crate::net::timeouts::{Overdue, Timeouts, Wait};
use crate::net::transport::Transport;
use crate::node::{Leadership, Node, Scope};
use crate::positions::{LikelySlots, PREFETCH_LEN};
use crate::router::{Caller, Routed, Router};

/// So many bytes of each request do not count toward that, since small ones are bounded by their number.
const SMALL_LEN: usize = 1024;
/// A connection that has waited this long for each of `LATE_TURNS` turns in a row has its pings
/// shed. A single late turn may be caused by a large request, or by the machine.
const LATE_TURN_MS: Tick = 100;
const LATE_TURNS: u8 = 3;

pub struct Connection {
    pub stream: Transport,
    permit: ConnectionPermit,
    charge: MemoryCharge,
    timeouts: Timeouts,
    /// Bytes that were read and not yet served. It is nearly always empty.
    input: BytesMut,
    /// The length of a long request that is on its way, if there is room for it.
    admitted_len: usize,
    /// How many bytes of a refused request are still to arrive and be dropped.
    refused_len: usize,
    reader: FrameReader,
    output: FrameWriter,
    /// The version of the protocol that the handshake has agreed.
    version: Version,
    /// The client's session, which is `None` before the handshake.
    session: Option<u128>,
    /// It is `None` before the handshake, and while the connection's input is being served.
    scope: Option<Scope>,
    /// How many requests were over the allowance since the last pause.
    throttled: u32,
    in_flight: usize,
    /// The bytes of the requests deferred since none was last in flight, and of their likely
    /// replies.
    in_flight_len: usize,
    late_turns: u8,
    /// `input` may hold whole requests, left there when a limit was reached.
    is_stalled: bool,
    is_closing: bool,
}

impl Connection {
    pub fn new(stream: Transport, permit: ConnectionPermit, node: &Node) -> Self {
        Self {
            stream,
            permit,
            charge: node.admission.memory.charge(0),
            timeouts: Timeouts::new(node.clock.uptime()),
            input: BytesMut::new(),
            admitted_len: 0,
            refused_len: 0,
            reader: FrameReader::default(),
            output: FrameWriter::default(),
            version: Version::V1,
            session: None,
            scope: None,
            throttled: 0,
            in_flight: 0,
            in_flight_len: 0,
            late_turns: 0,
            is_stalled: false,
            is_closing: false,
        }
    }

    pub fn fleet(&self) -> FleetKey {
        self.scope.as_ref().map_or(FleetKey::DEFAULT, |scope| scope.fleet.key)
    }

    pub fn answer(&mut self, request_id: u64, answer: Answer, node: &Node) {
        if let Answer::Subscription(reply) = answer {
            if !self.renew_scope(node) {
                return;
            }
            // Subscriptions are not counted as in flight, so their answers need a bound of their own.
            let unsent_len = self.output.unsent_len();
            self.update_charge();
            if unsent_len >= 16 * MAX_UNSENT_LEN || !node.admission.memory.has_room_for(unsent_len)
            {
                let refusal = Refusal::new(Code::Overloaded, "earlier replies are still unread");
                return self.send(request_id, &refusal.into());
            }
            return self.send(request_id, &reply);
        }
        self.end_flight();
        self.send(request_id, &answer.into());
    }

    pub fn answer_scan(&mut self, frames: FrameWriter, likely_reply_len: usize) {
        self.in_flight_len = self.in_flight_len.saturating_sub(likely_reply_len - SMALL_LEN);
        self.end_flight();
        self.output.append(frames);
    }

    #[inline]
    fn end_flight(&mut self) {
        self.in_flight -= 1;
        if self.in_flight == 0 {
            self.in_flight_len = 0;
        }
    }

    pub fn stop_reading(&mut self) {
        self.is_closing = true;
    }

    pub fn check_timeouts(&mut self, node: &Node, now: Tick) -> NextAction {
        if self.scope.is_some() && !self.renew_scope(node) {
            return NextAction::Again;
        }
        if self.timeouts.is_quiet() && self.is_flushed() {
            // An idle connection gives back the memory of its last burst.
            self.output = FrameWriter::default();
        }
        let has_part =
            self.input.len() + self.refused_len > 0 && !self.is_stalled && self.may_serve(node);
        let wait = Wait {
            is_incomplete: !self.is_closing && (self.session.is_none() || has_part),
            has_unread: !self.is_flushed(),
            is_owed: self.in_flight > 0,
        };
        match self.timeouts.check(wait, &node.config.limits, now) {
            Some(Overdue::Request(refusal)) => self.close_with(refusal, node),
            Some(Overdue::Client) => return NextAction::Close,
            None => return NextAction::Wait,
        }
        NextAction::Again
    }

    pub fn take_turn(&mut self, context: &mut ServeContext<'_>, scratch: &mut [u8]) -> NextAction {
        if let Err(error) = self.receive(context, scratch).and_then(|()| self.flush()) {
            tracing::debug!(%error, "lost a connection");
            return NextAction::Close;
        }
        self.update_charge();
        if self.is_closing && self.in_flight == 0 && self.is_flushed() {
            NextAction::Close
        } else if self.throttled >= THROTTLED_PER_PAUSE {
            self.throttled = 0;
            NextAction::Pause
        } else if self.may_serve(context.node) && (self.stream.is_readable || self.is_stalled) {
            NextAction::Again
        } else {
            NextAction::Wait
        }
    }

    #[inline]
    fn update_charge(&mut self) {
        let input_len = self.input.len().max(self.admitted_len);
        self.charge.set(input_len + self.in_flight_len + self.output.unsent_len());
    }

    #[inline]
    fn may_serve(&self, node: &Node) -> bool {
        !self.is_closing
            && self.in_flight < node.config.limits.in_flight_per_connection.get().into()
            && self.in_flight_len < MAX_IN_FLIGHT_LEN
            && self.output.unsent_len() < MAX_UNSENT_LEN
            && node.admission.memory.has_room_for(self.in_flight_len + self.output.unsent_len())
    }

    fn is_flushed(&self) -> bool {
        self.output.unsent_len() == 0 && self.stream.is_flushed()
    }

    /// Closes the connection if its token or its fleet is gone. Returns whether it has a scope still.
    #[inline]
    fn renew_scope(&mut self, node: &Node) -> bool {
        if let Some(Err(refusal)) = self.scope.as_mut().map(|scope| scope.renew(node)) {
            self.scope = None;
            self.close_with(refusal, node);
        }
        self.scope.is_some()
    }

    fn close_with(&mut self, refusal: Refusal, node: &Node) {
        tracing::debug!(cause = %refusal, "closing a connection");
        node.metrics.count_refusal(refusal.code);
        if self.session.is_some() {
            self.send(0, &refusal.into());
        }
        (self.input, self.admitted_len, self.is_closing) = (BytesMut::new(), 0, true);
    }

    fn receive(&mut self, context: &mut ServeContext<'_>, scratch: &mut [u8]) -> io::Result<()> {
        if !self.may_serve(context.node) {
            return Ok(());
        }
        let received =
            if self.is_stalled { Some(&[][..]) } else { self.stream.receive(scratch)? };
        self.is_closing |= received.is_none();
        let mut fresh = received.unwrap_or_default();
        if self.input.is_empty() {
            self.serve(context, &mut fresh);
            self.input.extend_from_slice(fresh);
        } else {
            let mut input = std::mem::take(&mut self.input);
            input.extend_from_slice(fresh);
            let mut rest = &input[..];
            self.serve(context, &mut rest);
            let served_len = input.len() - rest.len();
            if rest.is_empty() || served_len > ALLOWANCE {
                self.input = rest.into();
            } else {
                input.advance(served_len);
                self.input = input;
            }
        }
        Ok(())
    }

    /// Serves the whole requests at the front of `input`, as far as the limits allow.
    fn serve(&mut self, context: &mut ServeContext<'_>, input: &mut &[u8]) {
        self.is_stalled = false;
        if input.is_empty() {
            return;
        }
        if let Err(error) = self.try_serve(context, input) {
            let code =
                if error == WireError::FrameTooLong { Code::TooLarge } else { Code::Invalid };
            self.close_with(Refusal::new(code, error.to_string()), context.node);
        }
    }

    fn greet(&mut self, hello: &Hello, node: &Node) {
        let token = hello.token.as_ref().map(|token| digest(token.expose()));
        let scope = self.permit.check().and(Scope::open(node, token, hello.fleet.clone()));
        let mut welcome = match scope
            .as_ref()
            .map(|scope| scope.denial().filter(|_| hello.fleet.is_some()))
        {
            Err(refusal) => Welcome::refusing(refusal.clone()),
            Ok(Some(denial)) if denial.code == Code::Forbidden => Welcome::refusing(denial.clone()),
            Ok(_) if !hello.any_node && !node.is_leading() => Welcome::refusing(not_leader()),
            Ok(_) => hello.welcome_among(Version::ALL),
        };
        if let Ok(scope) = scope {
            self.scope = Some(scope);
            welcome.node_id = node.config.cluster.node_id.unwrap_or(0);
            welcome.nodes = node.leadership.as_ref().map(Leadership::addresses).unwrap_or_default();
        }
        self.output = FrameWriter::after_handshake(&welcome);
        self.version = Version::from_number(welcome.version).unwrap_or(self.version);
        self.timeouts.has_served = true;
        match welcome.refusal {
            Some(refusal) => self.close_with(refusal, node),
            None => self.session = Some(hello.session),
        }
    }

    fn try_serve(
        &mut self,
        context: &mut ServeContext<'_>,
        input: &mut &[u8],
    ) -> Result<(), WireError> {
        if self.session.is_none()
            && let Some(hello) = read_handshake(input)?
        {
            self.greet(&hello, context.node);
        }
        let Some(session) = self.session else { return Ok(()) };
        self.renew_scope(context.node);
        let Some(scope) = self.scope.take() else { return Ok(()) };
        self.drop_refused(input);
        let served = self.serve_requests(context, input, session, &scope);
        self.scope = Some(scope);
        served
    }

    fn serve_requests(
        &mut self,
        context: &mut ServeContext<'_>,
        input: &mut &[u8],
        session: u128,
        scope: &Scope,
    ) -> Result<(), WireError> {
        let (now, has_allowance) = (context.node.clock.now(), scope.has_allowance());
        let mut router = Router::new(context.node, now, scope);
        let is_late = context.waited_ms > LATE_TURN_MS;
        self.late_turns = if is_late { self.late_turns.saturating_add(1) } else { 0 };
        router.sheds_pings = self.late_turns >= LATE_TURNS;
        let mut likely_slots = LikelySlots::default();
        for served in 0.. {
            if !self.may_serve(context.node) || self.throttled >= THROTTLED_PER_PAUSE {
                break;
            }
            if served % PREFETCH_LEN == 0 {
                likely_slots = prefetch_couriers(self.reader.clone(), input, &router);
            }
            let len_before = input.len();
            let Some(item) = self.reader.next_item(input)? else {
                self.weigh_awaited(input, context.node, scope);
                return Ok(());
            };
            let (session_request, is_waiting) = (None, self.in_flight > 0);
            let caller = Caller {
                session_request,
                is_waiting,
                likely_slot: likely_slots[served % PREFETCH_LEN],
            };
            (self.timeouts.has_served, self.admitted_len) = (true, 0);
            let (item_len, is_long) =
                (len_before - input.len(), item.bytes().len() > MAX_REQUEST_LEN);
            if !is_long
                && !has_allowance
                && let Some(routed) =
                    item.with_ping(self.version, |ping| router.route_ping(ping, caller))
            {
                match routed {
                    Ok(result) => {
                        self.output.push_ping_result(self.version, item.request_id, result)
                    }
                    Err(routed) => {
                        self.answer_or_defer(*routed, item.request_id, item_len, context)
                    }
                }
                continue;
            }
            let mut request = match is_long {
                true => long_requests::read(&item, self.version),
                false => item.read_request(self.version),
            };
            if has_allowance
                && let Some(reply) = request
                    .as_ref()
                    .ok()
                    .and_then(|request| scope.charge(context.node, request).err())
            {
                (request, self.throttled) = (Err(reply), self.throttled + 1);
            }
            let may_be_slow = request.as_ref().is_ok_and(may_be_slow);
            let (sequence, confirmed) = (item.request_id, item.confirmed);
            let session_request =
                (session != 0).then_some(SessionRequest { session, sequence, confirmed });
            let routed = router.route(request, Caller { session_request, ..caller });
            self.answer_or_defer(routed, item.request_id, item_len, context);
            if may_be_slow && context.node.clock.tick() - now.tick >= MAX_TURN_MS {
                break;
            }
        }
        self.is_stalled = true;
        Ok(())
    }

    #[inline(always)]
    fn answer_or_defer(
        &mut self,
        routed: Routed<'_>,
        request_id: u64,
        request_len: usize,
        context: &mut ServeContext<'_>,
    ) {
        // Subscriptions wait for events and not for the writer, and have a limit of their own.
        let is_subscription = matches!(routed, Routed::Subscribed(..));
        let (len, version) = (request_len + routed.likely_reply_len(), self.version);
        let (io_thread, connection) = (context.io_thread, context.token);
        let reply_to =
            || ReplyTo::Socket { io_thread, connection, request_id, version: Some(version) };
        match routed.or_defer(context.batch, reply_to) {
            Some(reply) => self.send(request_id, &reply),
            None if is_subscription => {}
            None => {
                self.in_flight += 1;
                self.in_flight_len += len.saturating_sub(SMALL_LEN);
            }
        }
    }

    /// Makes room for a long request as soon as its length is known, or else refuses it then.
    fn weigh_awaited(&mut self, input: &mut &[u8], node: &Node, scope: &Scope) {
        let awaited =
            self.reader.awaited(input).filter(|(_, len)| *len > self.admitted_len.max(ALLOWANCE));
        let Some((request_id, len)) = awaited else { return };
        match long_requests::admit(len, scope.grant.rights, &node.admission.memory) {
            Ok(()) => self.admitted_len = len,
            Err(refusal) => {
                node.metrics.count_refusal(refusal.code);
                self.send(request_id, &refusal.into());
                self.reader.skip(len);
                self.refused_len = len;
                self.drop_refused(input);
            }
        }
    }

    fn drop_refused(&mut self, input: &mut &[u8]) {
        let len = self.refused_len.min(input.len());
        (self.refused_len, *input) = (self.refused_len - len, &input[len..]);
    }

    #[inline]
    fn send(&mut self, request_id: u64, reply: &Reply) {
        push_reply(&mut self.output, self.version, request_id, reply);
    }

    fn flush(&mut self) -> io::Result<()> {
        while !self.is_flushed()
            && let Some(len) = self.stream.send(self.output.unsent())?
        {
            self.output.mark_sent(len);
            self.timeouts.has_sent = true;
        }
        Ok(())
    }
}

#[inline]
fn may_be_slow(request: &Request) -> bool {
    match request {
        Request::Query(query) => !matches!(query, Query::ReadQueue(_)),
        Request::Forwarded(forwarded) => may_be_slow(&forwarded.request),
        other => matches!(other, Request::Stale(..)),
    }
}
