//! Sums up a history of queues in figures, for comparing one policy with another.

use std::collections::{BTreeMap, HashMap};

use hexrank_protocol::{Event, EventKind, Id, Reason};
use serde::Serialize;

/// Adds up joins and departures, area by area.
#[derive(Debug, Default)]
pub struct Summary {
    areas: BTreeMap<Id, AreaCounts>,
}

#[derive(Debug, Default)]
struct AreaCounts {
    joins: u64,
    restored: u64,
    waitlisted: u64,
    waits_ms: HashMap<Reason, Vec<i64>>,
}

/// What happened in one area's queue.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct AreaFigures {
    /// The area's id.
    pub area_id: Id,
    /// How many couriers joined, from the waitlist or directly.
    pub joins: u64,
    /// How many places were given back after a silence.
    pub restored: u64,
    /// How many couriers found the queue full.
    pub waitlisted: u64,
    /// The departures for each reason that occurred, the most common first.
    pub departures: Vec<Departures>,
}

/// The departures for one reason, and how long after joining they came.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Departures {
    /// Why the couriers left.
    pub reason: Reason,
    /// How many couriers left for this reason.
    pub count: u64,
    /// The median time from joining to leaving.
    pub median_wait_s: f64,
    /// The 90th percentile of the time from joining to leaving.
    pub p90_wait_s: f64,
    /// The longest wait.
    pub max_wait_s: f64,
}

impl Summary {
    /// Takes the next event. Any but an arrival or a departure is passed over.
    pub fn add(&mut self, event: &Event) {
        let (Some(area_id), Some(joined_at)) = (&event.area_id, event.joined_at) else { return };
        let counts = self.areas.entry(area_id.clone()).or_default();
        match (event.kind, event.reason) {
            (EventKind::Joined | EventKind::Waitlisted, Reason::Restored) => counts.restored += 1,
            (EventKind::Joined, _) => counts.joins += 1,
            (EventKind::Waitlisted, _) => counts.waitlisted += 1,
            (EventKind::Left, reason) => {
                // A phone's clock dates the join, and may be ahead of the server's.
                let wait_ms = (event.at.unix_ms() - joined_at.unix_ms()).max(0);
                counts.waits_ms.entry(reason).or_default().push(wait_ms);
            }
            _ => {}
        }
    }

    /// Returns the figures of the areas that anybody joined, in order of id.
    pub fn finish(self) -> Vec<AreaFigures> {
        let figures = |(area_id, AreaCounts { joins, restored, waitlisted, waits_ms })| {
            let mut departures: Vec<Departures> = waits_ms.into_iter().map(departures).collect();
            departures.sort_by_key(|departures| {
                (std::cmp::Reverse(departures.count), departures.reason as u8)
            });
            AreaFigures { area_id, joins, restored, waitlisted, departures }
        };
        self.areas.into_iter().map(figures).collect()
    }
}

fn departures((reason, mut waits_ms): (Reason, Vec<i64>)) -> Departures {
    waits_ms.sort_unstable();
    let [median_wait_s, p90_wait_s, max_wait_s] = [50, 90, 100]
        .map(|percent| waits_ms[(waits_ms.len() * percent).div_ceil(100) - 1] as f64 / 1e3);
    Departures { reason, count: waits_ms.len() as u64, median_wait_s, p90_wait_s, max_wait_s }
}

#[cfg(test)]
mod tests {
    use hexrank_protocol::{Actor, Timestamp};

    use super::*;

    #[test]
    fn a_wait_runs_from_the_join_through_a_restored_place() {
        let mut summary = Summary::default();
        let mut add = |courier: u64, seconds: i64, kind, reason| {
            let event = Event::builder()
                .seq(0)
                .at(Timestamp::from_unix_ms(seconds * 1000))
                .kind(kind)
                .reason(reason);
            summary.add(
                &event
                    .by(Actor::Server)
                    .area_id(Id::from(1))
                    .courier_id(Id::from(courier))
                    .joined_at(Timestamp::from_unix_ms(100_000))
                    .build(),
            );
        };
        (1..=10).for_each(|courier| add(courier, 100, EventKind::Joined, Reason::Dwelled));
        add(10, 130, EventKind::Left, Reason::Expired);
        add(10, 150, EventKind::Joined, Reason::Restored);
        add(10, 160, EventKind::Member, Reason::Leaving);
        (1..=10).for_each(|courier| {
            add(courier, 100 + 60 * courier as i64, EventKind::Left, Reason::Matched)
        });

        let [area] = &summary.finish()[..] else { panic!() };
        let rows = area.departures.iter().map(|departures| {
            (
                departures.reason,
                departures.count,
                departures.median_wait_s,
                departures.p90_wait_s,
                departures.max_wait_s,
            )
        });
        assert_eq!((area.joins, area.restored), (10, 1));
        assert_eq!(
            rows.collect::<Vec<_>>(),
            [(Reason::Matched, 10, 300.0, 540.0, 600.0), (Reason::Expired, 1, 30.0, 30.0, 30.0)]
        );
    }
}
