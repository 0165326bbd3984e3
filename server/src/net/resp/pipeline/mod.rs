//! Runs a connection's commands in order, and gets their requests to the router or to the leader.

mod batch;
#[cfg(feature = "rig")]
pub mod offline;
mod single_moves;

use std::collections::VecDeque;

use hexrank_engine::Now;
use hexrank_protocol::{Query, Reply, Request};

use super::commands;
use super::error::{Error, Result};
use super::output::Output;
use super::session::Session;
use super::step::{Ask, Call, Overlap, Step, Then};
use super::words::Words;
use crate::handoff::ReplyTo;
use crate::http::Relay;
use crate::net::scheduling::{
    MAX_IN_FLIGHT_LEN, MAX_TURN_MS, MAX_UNSENT_LEN, ServeContext, THROTTLED_PER_PAUSE,
};
use crate::node::Node;
use crate::router::{Caller, Router};
use batch::Batch;

pub struct Pipeline {
    pub session: Session,
    pub out: Output,
    relay: Option<Relay>,
    /// The commands that have begun and are yet to be answered, the oldest first.
    waiting: VecDeque<Waiting>,
    next_request_id: u64,
    /// The bytes of those commands.
    pub in_flight_len: usize,
    /// The next command cannot begin until those are answered.
    is_held_up: bool,
    /// How many requests were over the allowance since the last pause.
    pub throttled: u32,
}

struct Waiting {
    /// The id of the first request. The others follow it.
    request_id: u64,
    replies: Vec<Option<Reply>>,
    missing: usize,
    overlap: Option<Overlap>,
    is_relayed: bool,
    awaits_events: bool,
    then: Then,
}

impl Pipeline {
    pub fn new(session: Session, relay: Option<Relay>) -> Self {
        let (out, waiting, next_request_id, in_flight_len, is_held_up, throttled) =
            Default::default();
        Self { session, out, relay, waiting, next_request_id, in_flight_len, is_held_up, throttled }
    }

    pub fn is_owed(&self) -> bool {
        !self.waiting.is_empty()
    }

    pub fn awaits_events(&self) -> bool {
        self.waiting.front().is_some_and(|waiting| waiting.awaits_events)
    }

    #[inline]
    pub fn may_serve(&self, node: &Node) -> bool {
        let unsent_len = self.out.unsent().len();
        let in_flight =
            self.waiting.front().map_or(0, |first| self.next_request_id - first.request_id);
        !self.session.has_quit
            && !self.is_held_up
            && in_flight < node.config.limits.in_flight_per_connection.get().into()
            && self.in_flight_len < MAX_IN_FLIGHT_LEN
            && unsent_len < MAX_UNSENT_LEN
            && node.admission.memory.has_room_for(self.in_flight_len + unsent_len)
    }

    pub fn answer(&mut self, request_id: u64, reply: Reply) {
        let index = self.waiting.partition_point(|waiting| waiting.request_id <= request_id);
        // The command may have been given up.
        if let Some(waiting) = index.checked_sub(1).map(|index| &mut self.waiting[index]) {
            waiting.replies[(request_id - waiting.request_id) as usize] = Some(reply);
            waiting.missing -= 1;
        }
    }

    /// Gives up what is waiting, and makes this error the last thing that is sent.
    pub fn end_with(&mut self, error: &Error) {
        self.waiting.clear();
        self.out.error(error);
        self.session.has_quit = true;
    }

    /// Goes on with the commands whose replies have come.
    pub fn resume(&mut self, context: &mut ServeContext<'_>) {
        while let Some(Waiting { replies, then, .. }) =
            self.waiting.pop_front_if(|waiting| waiting.missing == 0)
        {
            let now = context.node.clock.now();
            let step =
                then(replies.into_iter().flatten().collect(), &mut self.call(context.node, now));
            self.follow(step, context, now);
        }
        if self.waiting.is_empty() {
            (self.in_flight_len, self.is_held_up) = (0, false);
        }
    }

    /// Serves the whole commands at the front of `input`. Returns whether it has stopped at a limit, and
    /// not for want of another.
    pub fn serve(&mut self, context: &mut ServeContext<'_>, input: &mut &[u8], now: Now) -> bool {
        let (node, mut batch, mut served) = (context.node, Batch::default(), 0);
        while self.may_serve(node) && self.throttled < THROTTLED_PER_PAUSE {
            if served == batch.len() {
                served = 0;
                match batch.read(input) {
                    Ok(()) if batch.len() == 0 => return false,
                    Ok(()) => {}
                    Err(_) if self.is_owed() => self.is_held_up = true,
                    Err(error) => self.end_with(&error),
                }
                continue;
            }
            let moved = self.serve_moves(batch.from(served), context, now);
            let (words, _) = batch.from(served).next().expect("it has been read");
            let count =
                if moved > 0 { moved } else { usize::from(self.begin(words, context, now)) };
            let len: usize = batch.from(served).take(count).map(|(_, len)| len).sum();
            (*input, served) = (&input[len..], served + count);
            self.in_flight_len += if self.is_owed() { len } else { 0 };
            if moved == 0 && node.clock.tick() - now.tick >= MAX_TURN_MS && !input.is_empty() {
                break;
            }
        }
        !input.is_empty()
    }

    fn call<'a>(&'a mut self, node: &'a Node, now: Now) -> Call<'a> {
        let is_behind = self.is_owed();
        Call { node, now, session: &mut self.session, out: &mut self.out, is_behind }
    }

    /// Returns false, and changes nothing, if the command must wait for those before it.
    fn begin(&mut self, words: &[&[u8]], context: &mut ServeContext<'_>, now: Now) -> bool {
        let Some((name, arguments)) = words.split_first() else { return true };
        let step = commands::begin(name, Words(arguments), &mut self.call(context.node, now));
        let overlap = if let Some(Ok(Step::Ask(ask))) = &step { ask.overlap } else { None };
        self.is_held_up =
            self.waiting.back().is_some_and(|last| overlap.is_none() || overlap != last.overlap);
        if let Some(step) = step.filter(|_| !self.is_held_up) {
            self.follow(step, context, now);
        }
        !self.is_held_up
    }

    /// Takes a command's steps for as long as their replies come at once.
    fn follow(&mut self, mut step: Result<Step>, context: &mut ServeContext<'_>, now: Now) {
        loop {
            let waiting = match step {
                Ok(Step::Done) => return,
                Ok(Step::Ask(ask)) => self.perform(ask, context, now),
                Err(error) => return self.out.error(&error),
            };
            if waiting.missing > 0 || self.is_owed() {
                return self.waiting.push_back(waiting);
            }
            step = (waiting.then)(
                waiting.replies.into_iter().flatten().collect(),
                &mut self.call(context.node, now),
            );
        }
    }

    fn perform(
        &mut self,
        Ask { fleet, requests, overlap, then }: Ask,
        context: &mut ServeContext<'_>,
        now: Now,
    ) -> Waiting {
        let (node, request_id, io_thread, connection) =
            (context.node, self.next_request_id, context.io_thread, context.token);
        self.next_request_id += requests.len().max(1) as u64;
        let reply_to = |offset: usize| ReplyTo::Socket {
            io_thread,
            connection,
            request_id: request_id + offset as u64,
            version: None,
        };
        let awaits_events = matches!(requests[..], [Request::Query(Query::AwaitEvents(ref query))] if query.wait.get() > 0);
        let is_relayed = self.must_relay(node);
        let replies =
            match (self.session.scope(node, &fleet), self.relay.as_ref().filter(|_| is_relayed)) {
                (Err(refusal), _) => vec![Some(refusal.into()); requests.len()],
                (Ok(scope), Some(relay)) => {
                    let len = requests.len();
                    relay.submit(scope, requests, (0..len).map(reply_to).collect());
                    vec![None; len]
                }
                (Ok(scope), None) => {
                    let (mut router, has_allowance) =
                        (Router::new(node, now, &scope), scope.has_allowance());
                    let mut caller = Caller { is_waiting: self.is_owed(), ..Caller::default() };
                    let route = |(offset, request)| {
                        let charged =
                            if has_allowance { scope.charge(node, &request) } else { Ok(()) };
                        self.throttled += u32::from(charged.is_err());
                        let reply = router
                            .route(charged.map(|()| request), caller)
                            .or_defer(context.batch, || reply_to(offset));
                        caller.is_waiting |= reply.is_none();
                        reply
                    };
                    requests.into_iter().enumerate().map(route).collect()
                }
            };
        let missing = replies.iter().filter(|reply| reply.is_none()).count();
        Waiting { request_id, replies, missing, overlap, is_relayed, awaits_events, then }
    }

    /// A node that has just become the leader must not overtake what it has sent to the last one.
    fn must_relay(&self, node: &Node) -> bool {
        !node.is_leading() || self.waiting.back().is_some_and(|last| last.is_relayed)
    }
}
