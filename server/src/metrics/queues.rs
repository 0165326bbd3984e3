//! The length and the wait of each of the longest queues.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use hexrank_engine::{AreaQueue, ListKind};
use hexrank_protocol::{Id, Timestamp};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use super::{Labels, add};

/// A server may have a million areas, and each series costs Prometheus memory.
const MAX_QUEUES: usize = 200;

#[derive(Default)]
pub struct LongestQueues(BinaryHeap<Reverse<QueueReading>>);

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct QueueReading {
    length: usize,
    fleet: Id,
    area_id: Id,
    wait_s: i64,
}

impl LongestQueues {
    pub fn consider(&mut self, fleet: &Id, area_id: &Id, queue: &AreaQueue, now: Timestamp) {
        let length = queue.len_of(ListKind::Members);
        if self.0.len() == MAX_QUEUES
            && self.0.peek().is_some_and(|shortest| length < shortest.0.length)
        {
            return;
        }
        let wait_s =
            queue.first_joined_at().map_or(0, |at| (now.unix_ms() - at.unix_ms()).max(0) / 1000);
        self.0.push(Reverse(QueueReading {
            length,
            fleet: fleet.clone(),
            area_id: area_id.clone(),
            wait_s,
        }));
        if self.0.len() > MAX_QUEUES {
            self.0.pop();
        }
    }

    pub(super) fn report(&self, all: &mut Registry) {
        let lengths: Family<Labels, Gauge> = add(all, "queue_length", "Members of the queue");
        let waits: Family<Labels, Gauge> =
            add(all, "queue_wait_seconds", "Since its first member joined");
        for Reverse(queue) in &self.0 {
            let labels =
                vec![("fleet", queue.fleet.to_string()), ("area", queue.area_id.to_string())];
            lengths.get_or_create(&labels).set(queue.length as i64);
            waits.get_or_create(&labels).set(queue.wait_s);
        }
    }
}
