//! Wakes the streams that a change of an order or of an offer concerns, whichever instance made it.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::TryStreamExt;
use hexrank_client::{EventFilter, EventKind, Id, Notice};
use parking_lot::Mutex;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use tokio::sync::broadcast;

use crate::auth::{Caller, Role};
use crate::error::{Failure, Result};
use crate::model::OrderId;
use crate::state_server::StateServer;
use crate::store::Store;
use crate::support::health::Watch;
use crate::support::metrics::add;

const POLL_INTERVAL: Duration = Duration::from_millis(100);
const BATCH_DELAY: Duration = Duration::from_millis(10);
/// PostgreSQL numbers an event before it commits, so a lower number can show up later, or never.
const GAP_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Topic {
    Order(OrderId),
    Restaurant(Id),
    Courier(Id),
}

/// The open streams of this instance, by what each one follows.
pub struct Subscriptions {
    subscribers: Mutex<Subscribers>,
    max_per_caller: u32,
    open_streams: Gauge,
    offer_streams: Gauge,
}

#[derive(Default)]
struct Subscribers {
    topics: HashMap<Topic, broadcast::Sender<Option<OrderId>>>,
    streams: HashMap<(Role, Id), u32>,
}

/// One stream's subscription, which ends when this is dropped.
pub struct Subscription {
    subscriptions: Arc<Subscriptions>,
    topic: Topic,
    caller: (Role, Id),
    changes: broadcast::Receiver<Option<OrderId>>,
}

impl Subscriptions {
    pub fn new(max_per_caller: u32, registry: &mut Registry) -> Self {
        let open_streams = add(registry, "streams", "Open streams of orders", Gauge::default());
        let offer_streams =
            add(registry, "offer_streams", "Open streams of offers", Gauge::default());
        Self { subscribers: Mutex::default(), max_per_caller, open_streams, offer_streams }
    }

    fn gauge(&self, topic: &Topic) -> &Gauge {
        if matches!(topic, Topic::Courier(_)) { &self.offer_streams } else { &self.open_streams }
    }

    pub fn subscribe(self: &Arc<Self>, topic: Topic, caller: &Caller) -> Result<Subscription> {
        let (mut all, caller) = (self.subscribers.lock(), (caller.role, caller.id.clone()));
        let streams = all.streams.entry(caller.clone()).or_default();
        if *streams >= self.max_per_caller && caller.0 != Role::Operator {
            return Err(Failure::RateLimited("open streams"));
        }
        *streams += 1;
        self.gauge(&topic).inc();
        let backlog = if matches!(topic, Topic::Restaurant(_)) { 64 } else { 1 };
        let changes = all
            .topics
            .entry(topic.clone())
            .or_insert_with(|| broadcast::Sender::new(backlog))
            .subscribe();
        Ok(Subscription { subscriptions: self.clone(), topic, caller, changes })
    }

    fn announce(&self, order_id: OrderId, restaurant_id: Id) {
        let all = self.subscribers.lock();
        for topic in [Topic::Order(order_id.clone()), Topic::Restaurant(restaurant_id)] {
            let _ = all.topics.get(&topic).map(|listeners| listeners.send(Some(order_id.clone())));
        }
    }

    /// Wakes one courier's streams or, with `None`, every courier's.
    fn wake_courier(&self, courier_id: Option<Id>) {
        let topics = &self.subscribers.lock().topics;
        let wake = |listeners: &broadcast::Sender<_>| drop(listeners.send(None));
        match courier_id {
            Some(courier_id) => topics.get(&Topic::Courier(courier_id)).into_iter().for_each(wake),
            None => topics
                .iter()
                .filter(|(topic, _)| matches!(topic, Topic::Courier(_)))
                .for_each(|(_, listeners)| wake(listeners)),
        }
    }
}

impl Subscription {
    /// Waits to be woken. Returns the order that has changed, or `None` if that is not known.
    pub async fn next(&mut self) -> Option<OrderId> {
        self.changes.recv().await.ok().flatten()
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.subscriptions.gauge(&self.topic).dec();
        let mut all = self.subscriptions.subscribers.lock();
        if all.topics.get(&self.topic).is_some_and(|listeners| listeners.receiver_count() == 1) {
            all.topics.remove(&self.topic);
        }
        // The receiver is dropped while the lock is still held, so that the next subscription to
        // end counts correctly.
        self.changes = broadcast::channel(1).1;
        if let Some(streams) = all.streams.remove(&self.caller).filter(|streams| *streams > 1) {
            all.streams.insert(self.caller.clone(), streams - 1);
        }
    }
}

/// Tracks which of a database's events have been seen.
struct EventCursor {
    /// Every event up to this number has been seen, or has been given up on.
    floor: i64,
    above: BTreeMap<i64, Instant>,
}

impl EventCursor {
    fn is_new(&mut self, seq: i64, now: Instant) -> bool {
        let known = self.above.len();
        self.above.entry(seq).or_insert(now);
        self.above.len() > known
    }

    fn advance(&mut self, now: Instant) {
        while let Some(next) = self.above.first_entry()
            && (*next.key() == self.floor + 1 || now - *next.get() > GAP_TIMEOUT)
        {
            self.floor = next.remove_entry().0;
        }
    }
}

/// Reads one database's events after the number `floor`, for ever, and wakes the streams that they
/// concern.
pub async fn follow_events(
    store: Arc<Store>,
    subscriptions: Arc<Subscriptions>,
    shard: usize,
    floor: i64,
    watch: Watch,
) {
    let (shard, mut cursor) = (&store.shards[shard], EventCursor { floor, above: BTreeMap::new() });
    loop {
        let _ = tokio::time::timeout(POLL_INTERVAL, shard.signals.has_events.notified()).await;
        tokio::time::sleep(BATCH_DELAY).await;
        // An error is not logged here, since the workers report a database that cannot be read.
        let events = shard.events_after(cursor.floor).await;
        watch.note(&events);
        let (events, now) = (events.unwrap_or_default(), Instant::now());
        for (seq, concerns) in events {
            if let (true, Some((order_id, restaurant_id))) = (cursor.is_new(seq, now), concerns) {
                subscriptions.announce(order_id, restaurant_id);
            }
        }
        cursor.advance(now);
    }
}

/// Reads the state server's events about offers and jobs, and wakes the couriers' streams. It ends
/// only by failing. It has a subscription of its own, so that no write to a database delays it.
pub async fn follow_offers(server: &StateServer, subscriptions: &Subscriptions) -> Result<()> {
    let filter = EventFilter::builder().kinds([EventKind::Offer, EventKind::Job]).build();
    let notices = server.client().await?.subscribe(filter, None).await?;
    subscriptions.wake_courier(None);
    let wake = |notice| {
        subscriptions.wake_courier(if let Notice::Event(event) = notice {
            event.courier_id
        } else {
            None
        });
        std::future::ready(Ok(()))
    };
    Ok(notices.try_for_each(wake).await?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_event_that_commits_late_is_waited_for_but_not_for_ever() {
        let (mut cursor, now) = (EventCursor { floor: 0, above: BTreeMap::new() }, Instant::now());
        assert_eq!([1, 3, 5, 3].map(|seq| cursor.is_new(seq, now)), [true, true, true, false]);
        cursor.advance(now);
        assert!(cursor.floor == 1 && cursor.is_new(2, now));
        cursor.advance(now);
        assert_eq!(cursor.floor, 3);
        cursor.advance(now + 2 * GAP_TIMEOUT);
        assert_eq!(cursor.floor, 5);
    }
}
