//! One Redis client's socket and buffers.

use std::io;

use hexrank_engine::{FleetKey, Tick};
use hexrank_protocol::Refusal;

use super::error::error;
use super::pipeline::Pipeline;
use super::session::Session;
use crate::admission::{ALLOWANCE, ConnectionPermit, MemoryCharge};
use crate::handoff::Answer;
use crate::http::Relay;
use crate::net::scheduling::{NextAction, ServeContext, THROTTLED_PER_PAUSE};
use crate::net::timeouts::{Overdue, Timeouts, Wait};
use crate::net::transport::Transport;
use crate::node::Node;

pub struct Connection {
    pub stream: Transport,
    permit: ConnectionPermit,
    charge: MemoryCharge,
    timeouts: Timeouts,
    /// Bytes that were read and not yet served.
    input: Vec<u8>,
    pipeline: Pipeline,
    /// `input` may hold whole commands, left there when a limit was reached.
    is_stalled: bool,
    /// Nothing more is read, and the connection ends once it is owed nothing.
    is_closing: bool,
}

impl Connection {
    pub fn new(
        stream: Transport,
        permit: ConnectionPermit,
        node: &Node,
        client_id: i64,
        relay: Relay,
    ) -> Self {
        Self {
            stream,
            permit,
            charge: node.admission.memory.charge(0),
            timeouts: Timeouts::new(node.clock.uptime()),
            input: Vec::new(),
            pipeline: Pipeline::new(Session::new(node, client_id), Some(relay)),
            is_stalled: false,
            is_closing: false,
        }
    }

    pub fn fleet(&self) -> FleetKey {
        self.pipeline.session.fleet.unwrap_or(FleetKey::DEFAULT)
    }

    pub fn answer(&mut self, request_id: u64, answer: Answer) {
        self.pipeline.answer(request_id, answer.into());
    }

    pub fn stop_reading(&mut self) {
        self.is_closing = true;
    }

    pub fn check_timeouts(&mut self, node: &Node, now: Tick) -> NextAction {
        if let Err(refusal) = self.pipeline.session.renew(node) {
            self.close_with(refusal, node);
            return NextAction::Again;
        }
        if self.timeouts.is_quiet() && self.is_flushed() {
            self.pipeline.out.shrink();
            self.input.shrink_to_fit();
        }
        let has_part = !self.input.is_empty() && !self.is_stalled && self.may_serve(node);
        let wait = Wait {
            is_incomplete: !self.is_closing
                && (has_part || !self.pipeline.session.is_authenticated()),
            has_unread: !self.is_flushed(),
            is_owed: self.pipeline.is_owed(),
        };
        match self.timeouts.check(wait, &node.config.limits, now) {
            Some(Overdue::Request(refusal)) => self.close_with(refusal, node),
            Some(Overdue::Client) => return NextAction::Close,
            // Memory may have been freed since the connection last had to wait for some.
            None if self.is_stalled && self.may_serve(node) => {}
            None => return NextAction::Wait,
        }
        NextAction::Again
    }

    pub fn take_turn(&mut self, context: &mut ServeContext<'_>, scratch: &mut [u8]) -> NextAction {
        if let Err(error) = self.receive(context, scratch).and_then(|()| self.flush()) {
            tracing::debug!(%error, "lost a connection");
            return NextAction::Close;
        }
        let pipeline = &self.pipeline;
        self.charge.set(self.input.len() + pipeline.in_flight_len + pipeline.out.unsent().len());
        let is_ending = (self.is_closing || pipeline.session.has_quit) && !pipeline.is_owed();
        if (is_ending && self.is_flushed()) || (self.stream.has_hung_up && pipeline.awaits_events())
        {
            NextAction::Close
        } else if pipeline.throttled >= THROTTLED_PER_PAUSE {
            self.pipeline.throttled = 0;
            NextAction::Pause
        } else if self.may_serve(context.node) && (self.stream.is_readable || self.is_stalled) {
            NextAction::Again
        } else {
            NextAction::Wait
        }
    }

    fn may_serve(&self, node: &Node) -> bool {
        !self.is_closing && self.pipeline.may_serve(node)
    }

    fn is_flushed(&self) -> bool {
        self.pipeline.out.unsent().is_empty() && self.stream.is_flushed()
    }

    fn close_with(&mut self, refusal: Refusal, node: &Node) {
        node.metrics.count_refusal(refusal.code);
        self.pipeline.end_with(&refusal.into());
        (self.input, self.is_closing) = (Vec::new(), true);
    }

    fn receive(&mut self, context: &mut ServeContext<'_>, scratch: &mut [u8]) -> io::Result<()> {
        let node = context.node;
        if let Err(refusal) = self.pipeline.session.renew(node) {
            self.close_with(refusal, node);
        }
        self.pipeline.resume(context);
        if !self.may_serve(node) {
            return Ok(());
        }
        let received =
            if self.is_stalled { Some(&[][..]) } else { self.stream.receive(scratch)? };
        self.is_closing |= received.is_none();
        let fresh = received.unwrap_or_default();
        if fresh.is_empty() && !self.is_stalled {
            return Ok(());
        }
        if self.permit.check().is_err() {
            node.metrics.count_refusal(hexrank_protocol::Code::Overloaded);
            self.pipeline.end_with(&error("max number of clients reached"));
            return Ok(());
        }

        let is_kept = !self.input.is_empty();
        if is_kept {
            self.input.extend_from_slice(fresh);
        }
        let whole = if is_kept { &self.input } else { fresh };
        let mut rest = whole;
        self.is_stalled = self.pipeline.serve(context, &mut rest, node.clock.now());
        let served_len = whole.len() - rest.len();
        match is_kept {
            true => drop(self.input.drain(..served_len)),
            false => self.input.extend_from_slice(&fresh[served_len..]),
        }
        // Some commands were answered at once, but behind others.
        self.pipeline.resume(context);
        self.timeouts.has_served |= served_len > 0 && self.pipeline.session.is_authenticated();
        self.weigh_input(node);
        Ok(())
    }

    /// Ends the connection if a long command is on its way, and there is no room for it.
    fn weigh_input(&mut self, node: &Node) {
        if self.input.len() > ALLOWANCE && !self.is_stalled {
            let is_known = self.pipeline.session.scope(node, &None);
            if let Err(refusal) = is_known.and(node.admission.memory.check(self.input.len())) {
                self.close_with(refusal, node);
            }
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        while !self.is_flushed()
            && let Some(len) = self.stream.send(self.pipeline.out.unsent())?
        {
            self.pipeline.out.mark_sent(len);
            self.timeouts.has_sent = true;
        }
        Ok(())
    }
}
