//! Turns one courier's fixes into proposals for the engine: dwell, margin, grace and overlap.

use std::sync::Arc;

use hexrank_engine::{
    AreaKey, AreaMembership, Entering, Exit, MembershipState, Now, Tick, Transitions, ticks,
};
use hexrank_protocol::{Id, Millis, Timestamp};

use super::notes::Notes;
use super::{AreaIndex, CompiledArea};
use crate::sphere::Point;

/// An unbroken run of fixes for which one area wins.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct DwellRun {
    pub area: AreaKey,
    pub since: Timestamp,
}

/// What the tracker knows of a courier. By default the courier is nowhere, as most are.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Presence {
    pub run: Option<DwellRun>,
    pub membership: AreaMembership,
    pub notes: Option<Box<Notes>>,
}

/// What one sample leads to.
pub struct Tracked {
    pub run: Option<DwellRun>,
    /// What the engine should do.
    pub transitions: Transitions,
    /// The fix is in an area that the courier could join, but is too vague or came too late for that.
    pub is_vague: bool,
    pub is_late: bool,
}

/// A ping that is newer than the courier's last.
#[derive(Clone, Copy)]
pub struct Sample {
    pub event_ts: Timestamp,
    pub previous_ts: Timestamp,
    pub arrival: Now,
    pub previous_arrival: Tick,
    pub point: Option<Point>,
    pub accuracy_m: f64,
    /// Whether the courier is available, with the ping's own status taken into account.
    pub available: bool,
}

impl Sample {
    fn has_lasted(&self, since: Timestamp, duration: Millis) -> bool {
        self.event_ts.unix_ms().saturating_sub(since.unix_ms()) >= ticks(duration)
    }

    /// The time since the previous ping, by the courier's clock.
    pub(super) fn gap(&self) -> Tick {
        self.event_ts.unix_ms().saturating_sub(self.previous_ts.unix_ms())
    }

    /// The same by the server's clock.
    pub(super) fn silence(&self) -> Tick {
        self.arrival.tick - self.previous_arrival
    }

    pub(super) fn follows_a_gap_for(&self, area: &CompiledArea) -> bool {
        self.gap() > ticks(area.rules.heartbeat)
    }

    fn is_sharp_for(&self, area: &CompiledArea) -> bool {
        self.accuracy_m <= area.rules.max_accuracy_m
    }

    pub(super) fn is_fresh_for(&self, area: &CompiledArea) -> bool {
        self.arrival.age_of(self.event_ts) <= ticks(area.rules.heartbeat)
    }
}

/// An area that requires tags which the courier lacks is ignored.
#[inline(always)]
pub fn track(
    areas: &AreaIndex,
    presence: &Presence,
    sample: &Sample,
    has_tags: impl Fn(&[Id]) -> bool,
) -> Tracked {
    let (membership, mut transitions) = (&presence.membership, Transitions::default());
    let is_eligible = |area: &CompiledArea| has_tags(&area.rules.required_tags);
    let winner =
        sample.point.filter(|_| sample.available).and_then(|at| areas.winner(at, is_eligible));
    // The area of a run or a place is mostly the winner, which spares looking it up.
    let area_with =
        |key| winner.filter(|area| area.key == key).or_else(|| areas.get(key).map(Arc::as_ref));
    let goes_on = |area: &CompiledArea| is_eligible(area) && !sample.follows_a_gap_for(area);
    let mut run =
        presence.run.filter(|run| sample.available && area_with(run.area).is_some_and(goes_on));
    let Some(point) = sample.point else {
        return Tracked { run, transitions, is_vague: false, is_late: false };
    };

    for &key in &membership.barred_from {
        if areas
            .get(key)
            .is_none_or(|area| sample.is_sharp_for(area) && area.is_beyond_margin(point))
        {
            transitions.unbarred.push(key);
        }
    }
    if !sample.available {
        return Tracked { run: None, transitions, is_vague: false, is_late: false };
    }

    let open = winner.filter(|area| !membership.prevents_joining(area.key));
    let is_vague = open.is_some_and(|area| !sample.is_sharp_for(area));
    let is_late = open.is_some_and(|area| !sample.is_fresh_for(area));
    let too_vague = |key| area_with(key).is_some_and(|area| !sample.is_sharp_for(area));
    if !run.is_some_and(|run| too_vague(run.area)) {
        run = open.filter(|area| sample.is_sharp_for(area)).map(|area| {
            let continued = run.filter(|run| run.area == area.key);
            continued.unwrap_or(DwellRun { area: area.key, since: sample.event_ts })
        });
    }
    let mut dwelt_in = open.filter(|area| {
        let dwelt =
            |run: DwellRun| run.area == area.key && sample.has_lasted(run.since, area.rules.dwell);
        run.is_some_and(dwelt) && !is_vague && !is_late
    });

    match membership.state {
        Some(MembershipState::Queued { area: key, leaving_since }) => {
            let Some(own) = area_with(key) else {
                // This index of areas is older than the membership. The writer will judge the ping
                // again with a current one.
                transitions.exit = Some(Exit::Leave);
                return Tracked { run, transitions, is_vague, is_late };
            };
            if !is_eligible(own) {
                // This very ping drops a required tag, and the engine will end the membership.
            } else if !sample.is_sharp_for(own) {
                dwelt_in = None;
            } else if winner.is_some_and(|area| area.key == key) || !own.is_beyond_margin(point) {
                transitions.exit = leaving_since.map(|_| Exit::Return);
                dwelt_in = dwelt_in.filter(|area| area.outranks(own));
            } else if sample
                .has_lasted(leaving_since.unwrap_or(sample.event_ts), own.rules.exit_grace)
                && sample.arrival.tick >= own.keeps_places_until
            {
                transitions.exit = Some(Exit::Leave);
            } else {
                transitions.exit = leaving_since.is_none().then_some(Exit::Begin);
                dwelt_in = None;
            }
        }
        Some(MembershipState::Kept { area: key, until, .. })
            if sample.arrival.healthy_tick() <= until =>
        {
            let is_back = areas.get(key).is_some_and(|area| {
                let usable = sample.is_sharp_for(area) && sample.is_fresh_for(area);
                usable && is_eligible(area) && area.shape.contains(point)
            });
            if is_back {
                transitions.entering = Some(Entering::Restore(key));
                return Tracked { run, transitions, is_vague, is_late };
            }
        }
        _ => {}
    }
    transitions.entering = dwelt_in.map(|area| Entering::Join(area.key));
    Tracked { run, transitions, is_vague, is_late }
}
