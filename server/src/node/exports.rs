//! The versions of queues that are being read in pages.

use std::collections::VecDeque;

use hexrank_engine::{AreaQueue, Tick};
use hexrank_protocol::Id;
use parking_lot::Mutex;

/// A kept version keeps alive whatever the queue has since dropped, which at worst is a whole copy.
const MAX_KEPT: usize = 64;
const KEPT_FOR_MS: Tick = 60_000;

/// The kept versions, in the order of their last read. The first is dropped when there are too
/// many.
#[derive(Default)]
pub struct Exports(Mutex<VecDeque<KeptVersion>>);

struct KeptVersion {
    area_id: Id,
    queue: AreaQueue,
    until: Tick,
}

impl Exports {
    pub fn find(&self, area_id: &Id, version: u64, now: Tick) -> Option<AreaQueue> {
        self.release_expired(now);
        let all = self.0.lock();
        let kept =
            all.iter().find(|kept| kept.area_id == *area_id && kept.queue.version == version);
        kept.map(|kept| kept.queue.clone())
    }

    pub fn keep(&self, area_id: Id, queue: AreaQueue, now: Tick) {
        let mut all = self.0.lock();
        all.retain(|kept| kept.area_id != area_id || kept.queue.version != queue.version);
        if all.len() == MAX_KEPT {
            all.pop_front();
        }
        all.push_back(KeptVersion { area_id, queue, until: now + KEPT_FOR_MS });
    }

    pub fn release_expired(&self, now: Tick) {
        self.0.lock().retain(|kept| now <= kept.until);
    }
}
