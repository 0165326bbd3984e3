//! The server's own ping path and engine, run offline on a clock that the pings set.

#[cfg(feature = "rig")]
#[doc(hidden)]
pub mod rig;
mod summary;

use std::sync::Arc;

use hexrank_engine::checks::invalid;
use hexrank_engine::{ListKind, Now, Tick};
use hexrank_protocol::{
    Area, Event, Ping, PingResult, PutAreas, Query, Queue, Refusal, Reply, Request, Timestamp,
};

pub use summary::{AreaFigures, Departures, Summary};

use crate::config::Config;
use crate::handoff::ReplyTo;
use crate::node::{Node, Scope};
use crate::positions::ping::CheckedPing;
use crate::router::{Caller, Router};
use crate::storage::Engines;
use crate::writer::RoundRunner;

/// Shows what a server would have made of a history of pings. Nothing is stored.
///
/// The clock, and each ping's arrival, is the greatest `event_ts` so far.
pub struct Replay {
    node: Arc<Node>,
    scope: Scope,
    rounds: RoundRunner,
    now: Now,
    events: Vec<Event>,
    events_taken_through: u64,
}

impl Replay {
    /// Starts with no couriers and these areas.
    pub fn new(config: Config, areas: Vec<Area>) -> Result<Self, Refusal> {
        let node = Arc::new(Node::new(config, Now::START));
        let mut rounds = RoundRunner::new(node.clone(), Engines::default());
        rounds.start(Now::START, |_| true);
        let (scope, now) = (Scope::unrestricted(&node, None), Now::START);
        let mut replay =
            Self { node, scope, rounds, now, events: Vec::new(), events_taken_through: 0 };
        match replay.call(PutAreas::builder().areas(areas).build().into()) {
            Reply::Refused(refusal) => Err(refusal),
            _ => {
                replay.events.clear();
                Ok(replay)
            }
        }
    }

    /// Runs the expiries that are overdue at the ping's time, and then the ping.
    pub fn ping(&mut self, ping: Ping) -> PingResult {
        // A ping that is refused changes nothing, not even the clock.
        if ping.event_ts > self.now.wall && CheckedPing::new(&ping, self.now, Tick::MAX).is_ok() {
            self.advance_to(ping.event_ts);
        }
        self.call(ping.into()).try_into().expect("a ping is answered with its result")
    }

    /// Performs a command or a read at `at`, or at the clock's time if that is later.
    pub fn perform(&mut self, at: Timestamp, request: Request) -> Reply {
        if matches!(request, Request::Query(Query::AwaitEvents(_))) {
            return invalid("a replay cannot wait; use list_events").into();
        }
        self.advance_to(at.max(self.now.wall));
        self.call(request)
    }

    /// Returns the greatest time so far, if there has been any.
    pub fn clock(&self) -> Option<Timestamp> {
        Some(self.now.wall).filter(|_| self.now != Now::START)
    }

    /// Returns the events since the last call.
    pub fn take_events(&mut self) -> Vec<Event> {
        std::mem::take(&mut self.events)
    }

    /// Returns every queue that has members, whole, in order of area id.
    pub fn queues(&self) -> Vec<Queue> {
        let areas =
            self.rounds.engine().areas().filter(|area| area.queue.len_of(ListKind::Members) > 0);
        areas
            .map(|area| {
                area.queue.read(
                    area.definition.area_id.clone(),
                    ListKind::Members,
                    0,
                    usize::MAX,
                    self.now.wall,
                )
            })
            .collect()
    }

    fn advance_to(&mut self, wall: Timestamp) {
        let until = Now { tick: wall.unix_ms(), wall, ..self.now };
        while self.rounds.wake_before(until, |_| true) {
            self.collect_events();
        }
        self.rounds.pass_time(until);
        self.now = until;
    }

    fn call(&mut self, request: Request) -> Reply {
        let mut works = Vec::new();
        let routed =
            Router::new(&self.node, self.now, &self.scope).route(Ok(request), Caller::default());
        routed.or_defer(&mut works, || ReplyTo::Driver).unwrap_or_else(|| {
            self.rounds.accept(works);
            loop {
                self.rounds.round(self.now, |_| true);
                self.collect_events();
                if let Some((_, answer)) = self.rounds.answers().pop() {
                    return answer.into();
                }
            }
        })
    }

    fn collect_events(&mut self) {
        let engine = self.rounds.engine();
        self.events.extend(engine.recent_events().events_after(self.events_taken_through));
        self.events_taken_through = engine.last_event_seq();
    }
}
