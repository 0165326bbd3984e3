//! Turns one courier's fixes into proposals for the engine: dwell, margin, grace and overlap.

use std::sync::Arc;

use hexrank_protocol::{Id, Millis, Timestamp};

use super::{Fence, Fences};
use crate::clock::{Now, ticks};
use crate::engine::{AreaKey, Entering, Exit, Foothold, Moves, Ties};
use crate::sphere::Point;

/// An unbroken run of fixes for which one area wins.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Run {
    pub area: AreaKey,
    pub since: Timestamp,
}

/// What the tracker knows of a courier. Most couriers, most of the time, are [`NOWHERE`].
#[derive(Debug, PartialEq)]
pub struct Presence {
    pub run: Option<Run>,
    pub ties: Ties,
}

pub static NOWHERE: Presence =
    Presence { run: None, ties: Ties { foothold: None, barred_from: Vec::new() } };

/// A ping that is newer than the courier's last.
pub struct Sample {
    pub event_ts: Timestamp,
    pub previous_ts: Timestamp,
    pub arrival: Now,
    pub point: Option<Point>,
    pub accuracy_m: f64,
    /// With the ping's own status taken into account.
    pub available: bool,
}

impl Sample {
    fn has_lasted(&self, since: Timestamp, duration: Millis) -> bool {
        self.event_ts.unix_ms().saturating_sub(since.unix_ms()) >= ticks(duration)
    }

    fn follows_a_gap_for(&self, fence: &Fence) -> bool {
        let gap = self.event_ts.unix_ms().saturating_sub(self.previous_ts.unix_ms());
        gap > ticks(fence.rules.heartbeat)
    }

    fn is_sharp_for(&self, fence: &Fence) -> bool {
        self.accuracy_m <= fence.rules.max_accuracy_m
    }

    fn is_fresh_for(&self, fence: &Fence) -> bool {
        self.arrival.age_of(self.event_ts) <= ticks(fence.rules.heartbeat)
    }
}

/// The run after this sample, and what the engine should do about it. An area that requires tags
/// which the courier lacks is as good as not there.
#[inline]
pub fn track(
    fences: &Fences,
    presence: &Presence,
    sample: &Sample,
    has_tags: impl Fn(&[Id]) -> bool,
) -> (Option<Run>, Moves) {
    let (ties, mut moves) = (&presence.ties, Moves::default());
    let is_eligible = |fence: &Fence| has_tags(&fence.rules.required_tags);
    let goes_on = |fence: &Arc<Fence>| is_eligible(fence) && !sample.follows_a_gap_for(fence);
    let mut run =
        presence.run.filter(|run| sample.available && fences.get(run.area).is_some_and(goes_on));
    let Some(point) = sample.point else { return (run, moves) };

    moves.unbarred.extend(ties.barred_from.iter().filter(|area| {
        fences.get(**area).is_none_or(|fence| sample.is_sharp_for(fence) && is_beyond(fence, point))
    }));
    if !sample.available {
        return (None, moves);
    }

    let winner = fences.winner(point, is_eligible);
    let open = winner.filter(|fence| !ties.closes(fence.key));
    let too_vague = |area| fences.get(area).is_some_and(|fence| !sample.is_sharp_for(fence));
    if !run.is_some_and(|run| too_vague(run.area)) {
        run = open.filter(|fence| sample.is_sharp_for(fence)).map(|fence| {
            let continued = run.filter(|run| run.area == fence.key);
            continued.unwrap_or(Run { area: fence.key, since: sample.event_ts })
        });
    }
    let mut dwelt_in = open.filter(|fence| {
        let dwelt =
            |run: Run| run.area == fence.key && sample.has_lasted(run.since, fence.rules.dwell);
        run.is_some_and(dwelt) && sample.is_sharp_for(fence) && sample.is_fresh_for(fence)
    });

    match ties.foothold {
        Some(Foothold::Taken { area, leaving_since }) => {
            let Some(own) = fences.get(area) else {
                // These fences are older than the membership. The writer's are not.
                moves.exit = Some(Exit::Leave);
                return (run, moves);
            };
            let is_winner = winner.is_some_and(|fence| fence.key == area);
            if !is_eligible(own) {
                // This very ping drops a required tag, and the engine will end the membership.
            } else if !sample.is_sharp_for(own) {
                dwelt_in = None;
            } else if is_winner || !is_beyond(own, point) {
                moves.exit = leaving_since.map(|_| Exit::Return);
                dwelt_in = dwelt_in.filter(|fence| fence.outranks(own));
            } else if sample
                .has_lasted(leaving_since.unwrap_or(sample.event_ts), own.rules.exit_grace)
            {
                moves.exit = Some(Exit::Leave);
            } else {
                moves.exit = leaving_since.is_none().then_some(Exit::Begin);
                dwelt_in = None;
            }
        }
        Some(Foothold::Kept { area, until }) if sample.arrival.healthy_tick() <= until => {
            let is_back = fences.get(area).is_some_and(|fence| {
                let usable = sample.is_sharp_for(fence) && sample.is_fresh_for(fence);
                usable && is_eligible(fence) && fence.shape.contains(point)
            });
            if is_back {
                moves.entering = Some(Entering::Restore(area));
                return (run, moves);
            }
        }
        _ => {}
    }
    moves.entering = dwelt_in.map(|fence| Entering::Join(fence.key));
    (run, moves)
}

fn is_beyond(fence: &Fence, point: Point) -> bool {
    !fence.shape.is_near(point, fence.rules.exit_margin_m)
}
