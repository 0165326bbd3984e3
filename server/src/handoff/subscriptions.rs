//! What the feed's thread is given to do.

use std::sync::atomic::Ordering::SeqCst;

use crossbeam_channel::{Receiver, Sender};
use hexrank_engine::FleetKey;
use hexrank_protocol::{AwaitEvents, Refusal};

use super::ReplyTo;
use crate::admission::{MemoryBudget, MemoryCharge};
use crate::sync::AtomicBool;

/// A request for one fleet's events, with the memory that it will take while it waits.
pub struct Subscriber(pub FleetKey, pub AwaitEvents, pub MemoryCharge);

impl Subscriber {
    pub fn new(
        fleet: FleetKey,
        request: AwaitEvents,
        budget: &MemoryBudget,
    ) -> Result<Self, Refusal> {
        const ID_LEN: usize = 256;
        let ids = request.filter.area_ids.len() + request.filter.courier_ids.len();
        Ok(Self(fleet, request, budget.reserve(ids * ID_LEN, 8 * ID_LEN)?))
    }
}

pub enum FeedMessage {
    Request(Subscriber, ReplyTo),
    NewEvents,
    Stop,
}

/// The way to the feed. The router bounds what waits in it, at `limits.subscriptions`.
pub struct FeedQueue {
    sender: Sender<FeedMessage>,
    pub receiver: Receiver<FeedMessage>,
    /// The feed has waiters, and has not been told of new events since it last looked.
    wants_wakeup: AtomicBool,
}

impl Default for FeedQueue {
    fn default() -> Self {
        let (sender, receiver) = crossbeam_channel::unbounded();
        Self { sender, receiver, wants_wakeup: AtomicBool::new(false) }
    }
}

impl FeedQueue {
    pub fn submit(&self, request: Subscriber, reply_to: ReplyTo) {
        self.send(FeedMessage::Request(request, reply_to));
    }

    /// Says whether the feed is to be woken by the next events. The feed must call this before it
    /// reads the journal, or an event that is published in between would go unannounced.
    pub fn set_wants_wakeup(&self, wants_wakeup: bool) {
        self.wants_wakeup.store(wants_wakeup, SeqCst);
    }

    /// Wakes the feed if subscribers are waiting. The writer calls this once it has published
    /// events.
    pub fn announce_events(&self) {
        if self.wants_wakeup.swap(false, SeqCst) {
            self.send(FeedMessage::NewEvents);
        }
    }

    /// Tells the feed to answer everybody who is waiting, and end.
    pub fn stop(&self) {
        self.send(FeedMessage::Stop);
    }

    fn send(&self, message: FeedMessage) {
        self.sender.send(message).expect("the queue holds a receiver");
    }
}
