//! The thread that serves subscriptions.
//!
//! A subscription is a series of requests, each answered as soon as there is a matching event after
//! its cursor. A subscriber that stalls stops asking, so nothing is buffered for it and it slows
//! nobody. Resuming after a reconnect is the same as asking again.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::{Duration, Instant};

use hexrank_engine::RecentEvents;
use hexrank_engine::checks::page_len;
use hexrank_protocol::{Event, EventBatch, EventFilter, EventKind, Id};

use crate::admission::MemoryCharge;
use crate::error::not_leader;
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
    Kind(EventKind),
    Anything,
}

fn topics(filter: &EventFilter) -> Vec<Topic> {
    match (&filter.courier_ids[..], &filter.area_ids[..]) {
        ([], []) if filter.kinds.is_empty() => vec![Topic::Anything],
        ([], []) => filter.kinds.iter().copied().map(Topic::Kind).collect(),
        ([], areas) => areas.iter().cloned().map(Topic::Area).collect(),
        (couriers, _) => couriers.iter().cloned().map(Topic::Courier).collect(),
    }
}

pub struct Feed {
    node: Arc<Node>,
    mailboxes: Vec<Mailbox>,
    waiters: BTreeMap<WaiterKey, Waiter>,
    by_topic: HashMap<Topic, HashSet<WaiterKey>>,
    last_number: u64,
    /// No waiter has a match among the events up to this sequence number.
    seen: u64,
    replies: Vec<(ReplyTo, Answer)>,
}

impl Feed {
    pub fn new(node: Arc<Node>, mailboxes: Vec<Mailbox>) -> Self {
        let (waiters, by_topic) = Default::default();
        Self { node, mailboxes, waiters, by_topic, last_number: 0, seen: 0, replies: Vec::new() }
    }

    pub fn run(mut self) {
        loop {
            let receiver = &self.node.feed.receiver;
            let first = match self.waiters.first_key_value() {
                Some(((deadline, _), _)) => receiver.recv_deadline(*deadline + EXPIRY_PERIOD).ok(),
                None => receiver.recv().ok(),
            };
            if self.run_once(first).is_break() {
                return;
            }
        }
    }

    fn run_once(&mut self, first: Option<FeedMessage>) -> ControlFlow<()> {
        let (node, mut is_stopping) = (self.node.clone(), false);
        let queue = &node.feed;
        let messages: Vec<FeedMessage> =
            first.into_iter().chain(queue.receiver.try_iter().take(1024)).collect();
        // This comes before the journal is read, so that any later event is announced.
        let requests =
            messages.iter().filter(|message| matches!(message, FeedMessage::Request(..))).count();
        queue.set_wants_wakeup(requests > 0 || !self.waiters.is_empty());
        let recent_events = node.fleet.published.recent_events.load_full();

        self.catch_up(&recent_events);
        for message in messages {
            match message {
                FeedMessage::Request(request, reply_to) => {
                    self.serve(request, reply_to, &recent_events, EVENTS_PER_RUN / requests)
                }
                FeedMessage::NewEvents => {}
                FeedMessage::Stop => is_stopping = true,
            }
        }
        let (now, is_deposed) = (Instant::now(), !node.is_leading());
        while let Some((&key, _)) = self
            .waiters
            .first_key_value()
            .filter(|((deadline, _), _)| is_stopping || is_deposed || *deadline <= now)
        {
            self.answer(key, Vec::new(), 0, self.seen);
        }
        if is_deposed {
            // This node may have applied more than the new leader, which would then refuse the
            // cursor.
            for (_, answer) in &mut self.replies {
                *answer = Answer::Subscription(Box::new(not_leader().into()));
            }
        }
        node.admission.subscriptions.used.subtract(self.replies.len() as i64);
        deliver(&mut self.replies, &self.mailboxes);
        if is_stopping { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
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
        let Subscriber(request, _charge) = subscriber;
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
        let key = (Instant::now() + request.wait.into(), self.last_number);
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

    #[test]
    fn a_node_that_no_longer_leads_keeps_no_subscriber() {
        let config = Config::from_toml("[cluster]\nnode_id = 1\npeers = '1=node:1'").unwrap();
        let node = Arc::new(Node::new(config, Arc::default(), Now::START));
        let request =
            AwaitEvents::builder().filter(EventFilter::default()).wait(Duration::from_secs(60));
        let (sender, mut reply) = oneshot::channel();
        let subscriber = Subscriber::new(request.build(), &node.admission.memory).unwrap();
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
                let node = Arc::new(Node::new(Default::default(), Arc::default(), Now::START));
                let request = AwaitEvents::builder()
                    .filter(EventFilter::default())
                    .after(0)
                    .wait(Duration::from_secs(60));
                node.feed.submit(
                    Subscriber::new(request.build(), &node.admission.memory).unwrap(),
                    ReplyTo::Driver,
                );
                (node.clone(), Mutex::new(Feed::new(node, Vec::new())), one_event())
            },
            &[
                |(_, feed, _): &(Arc<Node>, Mutex<Feed>, Arc<RecentEvents>)| {
                    assert!(feed.lock().run_once(None).is_continue())
                },
                |(node, _, events)| {
                    node.fleet.published.recent_events.store(events.clone());
                    node.feed.announce_events();
                },
            ],
            |(node, feed, _)| {
                assert!(feed.lock().waiters.is_empty() || !node.feed.receiver.is_empty())
            },
        );
    }
}
