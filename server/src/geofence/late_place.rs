//! The place that a courier would have, had its pings not come late.
//!
//! A late fix puts nobody in a queue, since the courier may be long gone. So while a backlog is caught
//! up on, the place is followed here by the pings' own times, as a replay would follow it. The first
//! ping that is on time then takes it, with the `joined_at` that was earned.

use hexrank_engine::{AreaKey, AreaMembership, Entering, Exit, MembershipState, Now, Tick, ticks};
use hexrank_protocol::{Id, Timestamp};

use super::AreaIndex;
use super::tracker::{Presence, Sample, track};

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct LatePlace {
    pub area: AreaKey,
    /// `None` stands for the place that the engine has kept for the courier.
    pub joined_at: Option<Timestamp>,
    leaving_since: Option<Timestamp>,
    /// The late pings themselves have a silence, and the place is only kept, until this Unix time.
    kept_until_ms: Option<i64>,
    /// The last ping came at the pace at which it was made, as from a slow clock, and not in a backlog's rush.
    keeps_pace: bool,
}

impl LatePlace {
    /// The place of a member who has expired, if the sample is from before that happened.
    #[inline]
    pub fn unexpired(areas: &AreaIndex, presence: &Presence, sample: &Sample) -> Option<Self> {
        let Some(MembershipState::Kept { area, until, leaving_since }) = presence.membership.state
        else {
            return None;
        };
        let expired_at = until - ticks(areas.get(area)?.rules.rejoin);
        let made_at = sample.arrival.healthy_tick() - sample.arrival.age_of(sample.event_ts).max(0);
        (made_at <= expired_at).then_some(Self {
            area,
            joined_at: None,
            leaving_since,
            kept_until_ms: None,
            keeps_pace: false,
        })
    }

    /// Returns the courier's late place after this sample, given the one before it, and whether the
    /// place that the engine has kept must end.
    pub fn follow(
        place: Option<Self>,
        areas: &AreaIndex,
        presence: &Presence,
        sample: &Sample,
        has_tags: &dyn Fn(&[Id]) -> bool,
    ) -> (Option<Self>, bool) {
        let AreaMembership { state, barred_from } = presence.membership.clone();
        let place = place.and_then(|place| place.before(sample, areas, state, has_tags));
        let membership = AreaMembership { state: place.map(Self::state).or(state), barred_from };
        let age = sample.arrival.age_of(sample.event_ts).max(0);
        let arrival =
            Now { tick: sample.arrival.tick - age, wall: sample.event_ts, ..sample.arrival };
        let as_replayed = Presence { run: presence.run, membership, notes: None };
        let transitions =
            track(areas, &as_replayed, &Sample { arrival, ..*sample }, has_tags).transitions;

        let new = |area, joined_at| Self {
            area,
            joined_at,
            leaving_since: None,
            kept_until_ms: None,
            keeps_pace: false,
        };
        let is_given_up = transitions.exit == Some(Exit::Leave)
            || matches!(transitions.entering, Some(Entering::Join(_)));
        let ends_kept_place = is_given_up && matches!(state, Some(MembershipState::Kept { .. }));
        let place = match (transitions.entering, transitions.exit) {
            (Some(Entering::Join(area)), _) => Some(new(area, Some(sample.event_ts))),
            (Some(Entering::Restore(area)), _) => {
                Some(new(area, place.and_then(|place| place.joined_at)))
            }
            (None, Some(Exit::Leave)) => None,
            (None, Some(Exit::Begin)) => {
                place.map(|place| Self { leaving_since: Some(sample.event_ts), ..place })
            }
            (None, Some(Exit::Return)) => place.map(|place| Self { leaving_since: None, ..place }),
            (None, None) => place,
        };
        let keeps_pace = 2 * sample.silence() >= sample.gap();
        (place.map(|place| Self { keeps_pace, ..place }), ends_kept_place)
    }

    /// How the courier takes the place with this sample, if it can.
    pub fn entering(self, areas: &AreaIndex, sample: &Sample) -> Option<Entering> {
        let area = areas.get(self.area).filter(|area| sample.is_fresh_for(area))?;
        let entering = match self.joined_at {
            Some(_) => (!area.rules.paused).then_some(Entering::Join(self.area)),
            None => Some(Entering::Restore(self.area)),
        };
        entering.filter(|_| self.leaving_since.is_none() && self.kept_until_ms.is_none())
    }

    /// What is left of the place by the sample's time. `state` is what the engine has for the courier.
    fn before(
        mut self,
        sample: &Sample,
        areas: &AreaIndex,
        state: Option<MembershipState>,
        has_tags: &dyn Fn(&[Id]) -> bool,
    ) -> Option<Self> {
        let area = areas
            .get(self.area)
            .filter(|area| sample.available && has_tags(&area.rules.required_tags))?;
        // When a slow clock is put right, its earlier times turn out never to have been true.
        let has_clock_leapt = self.keeps_pace
            && sample.gap().saturating_sub(sample.silence()) > ticks(area.rules.heartbeat);
        if has_clock_leapt && self.joined_at.is_some() {
            return None;
        }
        if self.kept_until_ms.is_none() && sample.follows_a_gap_for(area) {
            let kept_for = ticks(area.rules.heartbeat) + ticks(area.rules.rejoin);
            self.kept_until_ms = Some(sample.previous_ts.unix_ms() + kept_for);
        }
        let is_kept_by_engine =
            matches!(state, Some(MembershipState::Kept { area, .. }) if area == self.area);
        let has_run_out = self.kept_until_ms.is_some_and(|until| until < sample.event_ts.unix_ms());
        (!has_run_out && (self.joined_at.is_some() || is_kept_by_engine)).then_some(self)
    }

    fn state(self) -> MembershipState {
        let Self { area, leaving_since, kept_until_ms, .. } = self;
        match kept_until_ms {
            Some(_) => MembershipState::Kept { area, until: Tick::MAX, leaving_since },
            None => MembershipState::Queued { area, leaving_since },
        }
    }
}
