//! The thread that serves subscriptions.
//!
//! A subscription is a series of requests, each answered as soon as there is a matching event after
//! its cursor. A subscriber that stalls stops asking, so nothing is buffered for it and it slows
//! nobody. Resuming after a reconnect is the same as asking again.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::{Duration, Instant};

use hexrank_engine::checks::page_len;
use hexrank_engine::{FleetKey, RecentEvents};
use hexrank_protocol::{Event, EventBatch, EventFilter, EventKind, Id};

use crate::admission::MemoryCharge;
use crate::error::{fleet_deleted, not_leader};
use crate::handoff::{Answer, FeedMessage, Mailbox, ReplyTo, Subscriber, deliver};
use crate::node::Node;

/// One request looks at no more events than this, about a millisecond's worth. A subscriber far
/// behind gets a later cursor and asks again, behind everybody else.
const MAX_SCAN_LEN: usize = 10_000;
/// One run of the loop hands out this many events to all subscribers together. When there are many
/// subscribers, each gets fewer than it asked for, and asks again.
const EVENTS_PER_RUN: usize = 1 << 16;
/// A wait may end this much too late, which lets many end together.
const EXPIRY_PERIOD: Duration = Duration::from_millis(100);

struct Waiter {
    filter: EventFilter,
    limit: usize,
    reply_to: ReplyTo,
    _charge: MemoryCharge,
}

/// A waiter's deadline, and a number that tells apart waiters with the same one.
type WaiterKey = (Instant, u64);

/// Waiters are indexed by topic, so that an event is matched only against those whom it may
/// concern.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Topic {
    Courier(Id),
    Area(Id),
    Fence(Id),
    Kind(EventKind),
    Anything,
}

fn topics(filter: &EventFilter) -> Vec<Topic> {
    match (&filter.courier_ids[..], &filter.area_ids[..], &filter.fence_ids[..]) {
        ([], [], []) if filter.kinds.is_empty() => vec![Topic::Anything],
        ([], [], []) => filter.kinds.iter().copied().map(Topic::Kind).collect(),
        ([], [], fences) => fences.iter().cloned().map(Topic::Fence).collect(),
        ([], areas, _) => areas.iter().cloned().map(Topic::Area).collect(),
        (couriers, ..) => couriers.iter().cloned().map(Topic::Courier).collect(),
    }
}

pub struct Feed {
    node: Arc<Node>,
    mailboxes: Vec<Mailbox>,
    /// Only the fleets that have waiters are here.
    fleets: BTreeMap<FleetKey, FleetFeed>,
}

/// One fleet's waiters.
#[derive(Default)]
struct FleetFeed {
    /// The requests that have come since the last run.
    arrived: Vec<(Subscriber, ReplyTo)>,
    waiters: BTreeMap<WaiterKey, Waiter>,
    by_topic: HashMap<Topic, HashSet<WaiterKey>>,
    last_number: u64,
    /// No waiter has a match among the events up to this sequence number.
    seen: u64,
    replies: Vec<(ReplyTo, Answer)>,
}

impl Feed {
    pub fn new(node: Arc<Node>, mailboxes: Vec<Mailbox>) -> Self {
        Self { node, mailboxes, fleets: BTreeMap::new() }
    }

    pub fn run(mut self) {
        loop {
            let receiver = &self.node.feed.receiver;
            let first =
                match self.fleets.values().filter_map(|fleet| fleet.waiters.keys().next()).min() {
                    Some((deadline, _)) => receiver.recv_deadline(*deadline + EXPIRY_PERIOD).ok(),
                    None => receiver.recv().ok(),
                };
            if self.run_once(first).is_break() {
                return;
            }
        }
    }

    fn run_once(&mut self, first: Option<FeedMessage>) -> ControlFlow<()> {
        let (node, mut is_stopping) = (&*self.node, false);
        for message in first.into_iter().chain(node.feed.receiver.try_iter().take(1024)) {
            match message {
                FeedMessage::Request(subscriber, reply_to) => self
                    .fleets
                    .entry(subscriber.0)
                    .or_default()
                    .arrived
                    .push((subscriber, reply_to)),
                FeedMessage::NewEvents => {}
                FeedMessage::Stop => is_stopping = true,
            }
        }
        // This comes before the events are read, so that any later one is announced.
        node.feed.set_wants_wakeup(!self.fleets.is_empty());
        let mut replies = Vec::new();
        self.fleets.retain(|key, own| {
            let events =
                node.fleets.get(*key).map(|fleet| fleet.published.recent_events.load_full());
            let refusal = match &events {
                None => Some(fleet_deleted()),
                // This node may have applied more than the new leader, which would then refuse the cursor.
                Some(_) => (!node.is_leading()).then(not_leader),
            };
            own.run_once(&events.unwrap_or_default(), is_stopping || refusal.is_some());
            replies.extend(own.replies.drain(..).map(|(reply_to, answer)| match &refusal {
                Some(refusal) => (reply_to, Answer::Subscription(Box::new(refusal.clone().into()))),
                None => (reply_to, answer),
            }));
            !own.waiters.is_empty()
        });
        node.admission.subscriptions.used.subtract(replies.len() as i64);
        deliver(&mut replies, &self.mailboxes);
        if is_stopping { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }
}

impl FleetFeed {
    fn run_once(&mut self, recent_events: &RecentEvents, ends_every_wait: bool) {
        self.catch_up(recent_events);
        let (arrived, now) = (std::mem::take(&mut self.arrived), Instant::now());
        let share = EVENTS_PER_RUN / arrived.len().max(1);
        for (subscriber, reply_to) in arrived {
            self.serve(subscriber, reply_to, recent_events, share);
        }
        while let Some(&key) =
            (self.waiters.keys().next()).filter(|(deadline, _)| ends_every_wait || *deadline <= now)
        {
            self.answer(key, Vec::new(), 0, self.seen);
        }
    }

    /// Answers the waiters whom the events since the last look concern.
    fn catch_up(&mut self, recent_events: &RecentEvents) {
        let (from, head) =
            (std::mem::replace(&mut self.seen, recent_events.last_seq()), recent_events.last_seq());
        let dropped_through = recent_events.dropped_through();
        if from < dropped_through {
            while let Some(&key) = self.waiters.keys().next() {
                self.answer(key, Vec::new(), dropped_through - from, dropped_through);
            }
        }
        if self.waiters.is_empty() {
            return;
        }
        let share = (EVENTS_PER_RUN / self.waiters.len()).max(1);
        let mut found: HashMap<WaiterKey, Vec<Event>> = HashMap::default();
        for event in recent_events.events_after(from) {
            let topics = [
                event.courier_id.clone().map(Topic::Courier),
                event.area_id.clone().map(Topic::Area),
                event.fence_id.clone().map(Topic::Fence),
                Some(Topic::Kind(event.kind)),
                Some(Topic::Anything),
            ];
            for key in
                topics.iter().flatten().filter_map(|topic| self.by_topic.get(topic)).flatten()
            {
                let waiter = &self.waiters[key];
                if waiter.filter.matches(&event)
                    && found.get(key).is_none_or(|events| events.len() < waiter.limit.min(share))
                {
                    found.entry(*key).or_default().push(event.clone());
                }
            }
        }
        for (key, events) in found {
            let is_full = events.len() == self.waiters[&key].limit.min(share);
            let cursor = events.last().filter(|_| is_full).map_or(head, |last| last.seq);
            self.answer(key, events, 0, cursor);
        }
    }

    fn serve(
        &mut self,
        subscriber: Subscriber,
        reply_to: ReplyTo,
        recent_events: &RecentEvents,
        share: usize,
    ) {
        let Subscriber(_, request, _charge) = subscriber;
        let (after, limit) =
            (request.after.unwrap_or(recent_events.last_seq()), page_len(request.limit));
        let (missed, mut cursor) = (
            recent_events.dropped_through().saturating_sub(after),
            after.max(recent_events.dropped_through()),
        );
        let scanned = recent_events
            .events_after(after)
            .take(MAX_SCAN_LEN)
            .inspect(|event| cursor = event.seq);
        let events: Vec<Event> =
            scanned.filter(|event| request.filter.matches(event)).take(limit.min(share)).collect();
        if !events.is_empty()
            || missed > 0
            || cursor < recent_events.last_seq()
            || request.wait.get() == 0
        {
            return self.replies.push((reply_to, batch(events, missed, cursor)));
        }
        self.last_number += 1;
        let key = (Instant::now() + Duration::from(request.wait), self.last_number);
        for topic in topics(&request.filter) {
            self.by_topic.entry(topic).or_default().insert(key);
        }
        self.waiters.insert(key, Waiter { filter: request.filter, limit, reply_to, _charge });
    }

    fn answer(&mut self, key: WaiterKey, events: Vec<Event>, missed: u64, cursor: u64) {
        let Some(waiter) = self.waiters.remove(&key) else { return };
        for topic in topics(&waiter.filter) {
            if self
                .by_topic
                .get_mut(&topic)
                .is_some_and(|filed| filed.remove(&key) && filed.is_empty())
            {
                self.by_topic.remove(&topic);
            }
        }
        self.replies.push((waiter.reply_to, batch(events, missed, cursor)));
    }
}

fn batch(events: Vec<Event>, missed: u64, cursor: u64) -> Answer {
    let batch = EventBatch::builder().events(events).missed(missed).cursor(cursor).build();
    Answer::Subscription(Box::new(batch.into()))
}

#[cfg(test)]
mod tests {
    use hexrank_engine::Now;
    use hexrank_protocol::{AwaitEvents, Code, Reply};
    use tokio::sync::oneshot;

    use super::*;
    use crate::config::Config;
    use crate::writer::RoundRunner;

    #[test]
    fn a_node_that_no_longer_leads_keeps_no_subscriber() {
        let config = Config::from_toml("[cluster]\nnode_id = 1\npeers = '1=node:1'").unwrap();
        let node = Arc::new(Node::new(config, Now::START));
        RoundRunner::new(node.clone(), Default::default());
        let request =
            AwaitEvents::builder().filter(EventFilter::default()).wait(Duration::from_secs(60));
        let (sender, mut reply) = oneshot::channel();
        let subscriber =
            Subscriber::new(FleetKey::DEFAULT, request.build(), &node.admission.memory).unwrap();
        node.feed.submit(subscriber, ReplyTo::Http(sender));
        assert!(Feed::new(node, Vec::new()).run_once(None).is_continue());
        assert!(
            matches!(reply.try_recv().map(Reply::from), Ok(Reply::Refused(refusal)) if refusal.code == Code::NotLeader)
        );
    }
}

#[cfg(test)]
mod races {
    use hexrank_engine::{Engine, Input, Now, State};
    use hexrank_protocol::AwaitEvents;
    use parking_lot::Mutex;

    use super::*;
    use crate::positions::Roster;
    use crate::sync::explore;
    use crate::writer::RoundRunner;

    fn one_event() -> Arc<RecentEvents> {
        let mut engine = Engine::new(State::default(), Arc::new(Roster::default()));
        engine.apply(&Input::Outage(true));
        assert_eq!(engine.last_event_seq(), 1);
        Arc::new(engine.recent_events().clone())
    }

    #[test]
    fn an_event_that_is_published_as_a_subscriber_arrives_wakes_it() {
        explore(
            || {
                let node = Arc::new(Node::new(Default::default(), Now::START));
                RoundRunner::new(node.clone(), Default::default());
                let request = AwaitEvents::builder()
                    .filter(EventFilter::default())
                    .after(0)
                    .wait(Duration::from_secs(60));
                node.feed.submit(
                    Subscriber::new(FleetKey::DEFAULT, request.build(), &node.admission.memory)
                        .unwrap(),
                    ReplyTo::Driver,
                );
                (node.clone(), Mutex::new(Feed::new(node, Vec::new())), one_event())
            },
            &[
                |(_, feed, _): &(Arc<Node>, Mutex<Feed>, Arc<RecentEvents>)| {
                    assert!(feed.lock().run_once(None).is_continue())
                },
                |(node, _, events)| {
                    let fleet = node.fleets.get(FleetKey::DEFAULT).unwrap();
                    fleet.published.recent_events.store(events.clone());
                    node.feed.announce_events();
                },
            ],
            |(node, feed, _)| {
                assert!(feed.lock().fleets.is_empty() || !node.feed.receiver.is_empty())
            },
        );
    }
}
