//! Judging a ping: what it changes here, and what the engine has to decide.

use hexrank_engine::checks::MAX_TAGS;
use hexrank_engine::{Engine, Exit, FenceStep, Now, PingReport, Slot, Tick, Transitions};
use hexrank_protocol::{BaseStatus, Id, Ping, PingRefusal, PingResult, Timestamp};

use super::{CourierRecord, LockedCourier, Motion, PositionUpdate, TimedPoint};
use crate::geofence::AreaIndex;
use crate::geofence::fences::{CourierFences, FenceIndex, Path};
use crate::geofence::late_place::LatePlace;
use crate::geofence::notes::{Estimate, MIN_ERROR_M, Notes};
use crate::geofence::tracker::{Presence, Sample, Tracked, track};
use crate::sphere::Point;

/// A courier may have gone any way between two positions that are further apart in time than this.
const MAX_PATH_MS: Tick = 300_000;
/// A ping that is this much older than its courier's last one comes from a clock that has been reset.
const YEAR_MS: Tick = 365 * 86_400_000;

/// A ping whose fields have been checked. It is borrowed, unless it must go to the writer.
pub struct CheckedPing<P = Ping> {
    pub ping: P,
    pub point: Option<Point>,
    motion: Motion,
    pub arrival: Now,
}

/// What a fleet's pings are judged against.
#[derive(Clone, Copy)]
pub struct PingRules<'a> {
    pub areas: &'a AreaIndex,
    pub fences: &'a FenceIndex,
    pub max_speed_mps: Option<f64>,
}

/// What a ping changes outside the engine.
pub struct Accepted {
    pub update: PositionUpdate,
    /// The courier's new notes, unless it neither had nor needs any.
    pub notes: Option<Box<Notes>>,
}

pub enum PingEffect {
    /// The ping changes nothing.
    Ignore(PingResult),
    /// The ping is stale, and is noted since it may explain a lost place. If a wrong clock has made it
    /// so, it also ends the courier's silence.
    Stale { is_sign_of_life: bool },
    /// The ping changes only the courier's position record.
    Commit(Accepted),
    /// The engine must apply the report first. Until then the ping changes nothing, so that a crash
    /// or a full disk cannot keep its time and lose its status.
    Propose(Accepted, Box<PingReport>),
}

impl CheckedPing {
    pub fn as_ref(&self) -> CheckedPing<&Ping> {
        CheckedPing {
            ping: &self.ping,
            point: self.point,
            motion: self.motion,
            arrival: self.arrival,
        }
    }
}

impl<'a> CheckedPing<&'a Ping> {
    #[inline(always)]
    pub fn new(ping: &'a Ping, arrival: Now, max_ahead: Tick) -> Result<Self, PingRefusal> {
        let point = ping.position.map(Point::from_position).transpose()?;
        match ping.accuracy_m {
            Some(accuracy_m) if !accuracy_m.is_finite() => return Err(PingRefusal::NotFinite),
            Some(accuracy_m) if accuracy_m < 0.0 => return Err(PingRefusal::Malformed),
            _ if ping.event_ts.unix_ms() < 0 => return Err(PingRefusal::Malformed),
            _ if arrival.age_of(ping.event_ts) < -max_ahead => return Err(PingRefusal::InFuture),
            _ if ping.tags.as_ref().is_some_and(|tags| tags.len() > MAX_TAGS) => {
                return Err(PingRefusal::TooManyTags);
            }
            _ => {}
        }
        let point = point.filter(|point| *point != Point::NO_FIX);
        Ok(Self { ping, point, motion: Motion::new(ping.heading_deg, ping.speed_mps), arrival })
    }

    pub fn to_owned(&self) -> CheckedPing {
        CheckedPing {
            ping: self.ping.clone(),
            point: self.point,
            motion: self.motion,
            arrival: self.arrival,
        }
    }

    /// Works out what the ping does. The courier must have nothing pending that comes before this
    /// ping.
    #[inline(always)]
    pub fn judge(&self, courier: &LockedCourier<'_>, rules: PingRules<'_>) -> PingEffect {
        let (ping, packed_status) = (self.ping, courier.record.packed_status());
        let previous_ts = courier.record.event_ts();
        if ping.drops_position && !packed_status.is_known() {
            return PingEffect::Ignore(PingResult::Duplicate);
        }
        if ping.event_ts < previous_ts && !ping.is_latest {
            let is_clock_wrong = previous_ts > self.arrival.wall
                || previous_ts.unix_ms() - ping.event_ts.unix_ms() > YEAR_MS;
            return if is_clock_wrong {
                PingEffect::Stale { is_sign_of_life: true }
            } else if courier.presence().membership.state.is_some() {
                PingEffect::Stale { is_sign_of_life: false }
            } else {
                PingEffect::Ignore(PingResult::Stale)
            };
        }
        if ping.event_ts == previous_ts && !ping.is_latest {
            return match ping
                .availability_status
                .filter(|status| *status > packed_status.reported())
            {
                Some(_) => {
                    let accepted =
                        Accepted { update: self.update_without_fix(courier), notes: None };
                    PingEffect::Propose(accepted, self.report(courier))
                }
                None => PingEffect::Ignore(PingResult::Duplicate),
            };
        }

        if ping.drops_position {
            return self.drop_position(courier);
        }

        // Most pings need no notes. They are judged apart, so that all their values stay in registers.
        let presence = courier.presence();
        if presence.notes.is_none()
            && rules.max_speed_mps.is_none()
            && self.point.is_some() == ping.position.is_some()
        {
            let sample = self.sample(courier, self.point);
            let tracked =
                track(rules.areas, &presence, &sample, |tags| self.has_tags(courier, tags));
            if !tracked.is_vague
                && !tracked.is_late
                && LatePlace::unexpired(rules.areas, &presence, &sample).is_none()
            {
                return self.effect(courier, rules.fences, self.point, tracked, None, None);
            }
        }
        self.judge_with_notes(courier, rules)
    }

    #[inline(never)]
    fn judge_with_notes(
        &self,
        courier: &LockedCourier<'_>,
        PingRules { areas, fences, max_speed_mps }: PingRules<'_>,
    ) -> PingEffect {
        let mut presence = courier.presence();
        let mut notes = presence.notes.take();
        let point = self.point.filter(|point| {
            max_speed_mps.is_none_or(|max| self.is_believed(*point, courier, max, &mut notes))
        });
        let sample = self.sample(courier, point);
        let mut tracked = track(areas, &presence, &sample, |tags| self.has_tags(courier, tags));
        tracked.is_vague |= max_speed_mps.is_some() && sample.accuracy_m > MIN_ERROR_M;
        if let Some(place) = LatePlace::unexpired(areas, &presence, &sample) {
            notes.get_or_insert_default().late_place.get_or_insert(place);
        }
        if tracked.is_vague || tracked.is_late || point.is_some() != self.ping.position.is_some() {
            notes.get_or_insert_default();
        }
        let joined_at = notes.as_mut().and_then(|notes| {
            self.take_notes(courier, notes, &mut tracked, (areas, &presence, &sample))
        });
        self.effect(courier, fences, point, tracked, notes, joined_at)
    }

    #[cold]
    fn drop_position(&self, courier: &LockedCourier<'_>) -> PingEffect {
        let (mut update, mut report) = (self.update_without_fix(courier), self.report(courier));
        // A position that has long expired is saved and replicated like any other.
        update.fix = Some(TimedPoint { point: Point::NO_FIX, at: update.heard_at - YEAR_MS });
        report.tags.clone_from(&self.ping.tags);
        report.transitions.exit = courier.presence().membership.state.map(|_| Exit::Leave);
        report.fence_steps = courier.with_fences(CourierFences::steps_out_of_all);
        PingEffect::Propose(Accepted { update, notes: Some(Box::default()) }, report)
    }

    /// The effect of a ping that is applied, and whose position is believed to be `point`.
    #[inline(always)]
    fn effect(
        &self,
        courier: &LockedCourier<'_>,
        fences: &FenceIndex,
        point: Option<Point>,
        Tracked { run, transitions, .. }: Tracked,
        notes: Option<Box<Notes>>,
        joined_at: Option<Timestamp>,
    ) -> PingEffect {
        let fix = point.map(|point| TimedPoint { point, at: self.fixed_at() });
        let fenced = fix.filter(|_| fences.is_in_use());
        let steps = fenced.map(|fix| self.fence_steps(courier, fences, fix)).unwrap_or_default();
        let tags = self
            .ping
            .tags
            .as_ref()
            .filter(|tags| !courier.with_profile(|own| own.has_same_tags(tags)));
        let packed_status = courier.record.packed_status();
        let is_news = self.new_status(courier).is_some()
            || tags.is_some()
            || transitions != Transitions::default()
            || !steps.is_empty();
        let update =
            PositionUpdate { fix, motion: self.motion, run, ..self.update_without_fix(courier) };
        if !is_news && packed_status.is_known() && !packed_status.is_lost() {
            return PingEffect::Commit(Accepted { update, notes });
        }
        let mut report = self.report(courier);
        (report.tags, report.transitions, report.fence_steps) = (tags.cloned(), transitions, steps);
        (report.point, report.joined_at) = (fenced.map(|fix| fix.point.to_bits()), joined_at);
        PingEffect::Propose(Accepted { update, notes }, report)
    }

    /// A report of nothing but the ping's time and status.
    fn report(&self, courier: &LockedCourier<'_>) -> Box<PingReport> {
        Box::new(PingReport {
            courier_id: self.ping.courier_id.clone(),
            event_ts: self.event_ts(courier),
            event_id: self.ping.event_id.clone(),
            status: self.new_status(courier),
            tags: None,
            transitions: Transitions::default(),
            token: None,
            fence_steps: Vec::new(),
            point: None,
            evidence: None,
            joined_at: None,
        })
    }

    #[inline(always)]
    fn sample(&self, courier: &LockedCourier<'_>, point: Option<Point>) -> Sample {
        let packed_status = courier.record.packed_status();
        Sample {
            event_ts: self.event_ts(courier),
            previous_ts: courier.record.event_ts(),
            arrival: self.arrival,
            previous_arrival: courier.heard_at(),
            point,
            accuracy_m: self.ping.accuracy_m.unwrap_or(0.0),
            available: self.new_status(courier).unwrap_or(packed_status.base())
                == BaseStatus::Available
                && packed_status.has_no_jobs_or_block(),
        }
    }

    #[inline(always)]
    fn update_without_fix(&self, courier: &LockedCourier<'_>) -> PositionUpdate {
        PositionUpdate::without_fix(
            self.event_ts(courier),
            self.arrival.tick.max(courier.heard_at()),
        )
    }

    /// A courier's time never goes back, even by a ping that counts as its latest whatever its time.
    #[inline(always)]
    fn event_ts(&self, courier: &LockedCourier<'_>) -> Timestamp {
        self.ping.event_ts.max(courier.record.event_ts())
    }

    #[inline(always)]
    fn new_status(&self, courier: &LockedCourier<'_>) -> Option<BaseStatus> {
        self.ping
            .availability_status
            .filter(|status| *status != courier.record.packed_status().reported())
    }

    #[inline]
    fn has_tags(&self, courier: &LockedCourier<'_>, required: &[Id]) -> bool {
        match &self.ping.tags {
            Some(tags) => required.iter().all(|name| tags.contains(name)),
            None => required.is_empty() || courier.with_profile(|own| own.has_tags(required)),
        }
    }

    #[inline]
    fn fixed_at(&self) -> Tick {
        self.arrival.tick - self.arrival.age_of(self.ping.event_ts).max(0)
    }

    /// Whether the courier can have got to `point`, or has been seen there often enough.
    #[inline(never)]
    fn is_believed(
        &self,
        point: Point,
        courier: &LockedCourier<'_>,
        max_speed_mps: f64,
        notes: &mut Option<Box<Notes>>,
    ) -> bool {
        let (Some(previous), event_ts) = (courier.record.fix(), self.ping.event_ts) else {
            return true;
        };
        // Fixes from a fast clock count as made on arrival, and several may arrive together.
        let elapsed_ms = (self.fixed_at() - previous.at)
            .max(event_ts.unix_ms().saturating_sub(courier.record.event_ts().unix_ms()));
        let from = Estimate {
            point: previous.point,
            accuracy_m: notes.as_ref().map_or(0.0, |notes| notes.accuracy_m),
        };
        let to = Estimate { point, accuracy_m: self.ping.accuracy_m.unwrap_or(0.0) };
        let speed_mps = from.speed_to(to, elapsed_ms);
        speed_mps <= max_speed_mps
            || !notes.get_or_insert_default().holds_back(to, event_ts, speed_mps, max_speed_mps)
    }

    /// Brings the notes up to date. If the courier now takes a late place, it changes `tracked` to say
    /// so, and returns the earlier time at which the courier would have joined.
    #[cold]
    fn take_notes(
        &self,
        courier: &LockedCourier<'_>,
        notes: &mut Notes,
        tracked: &mut Tracked,
        (areas, presence, sample): (&AreaIndex, &Presence, &Sample),
    ) -> Option<Timestamp> {
        notes.stale_at = None;
        match sample.point {
            Some(_) => notes
                .believe(sample.event_ts, if tracked.is_vague { sample.accuracy_m } else { 0.0 }),
            None => notes.lacks_fix |= self.ping.position.is_some(),
        }
        if notes.late_place.is_some() || tracked.is_late {
            let ends_kept_place;
            let has_tags = |tags: &[Id]| self.has_tags(courier, tags);
            (notes.late_place, ends_kept_place) =
                LatePlace::follow(notes.late_place, areas, presence, sample, &has_tags);
            // The ping may be from a time when the courier was on a trip, or the area was paused.
            let is_too_early = |area| {
                let is_before_resuming =
                    areas.get(area).is_some_and(|area| area.resumed_at > self.fixed_at().max(0));
                tracked.is_late
                    && (is_before_resuming || sample.event_ts < courier.made_available_at())
            };
            notes.late_place.take_if(|place| {
                place.joined_at == Some(sample.event_ts) && is_too_early(place.area)
            });
            tracked.run = tracked.run.filter(|run| !is_too_early(run.area));
            tracked.transitions.exit =
                tracked.transitions.exit.or(ends_kept_place.then_some(Exit::Leave));
            tracked.transitions.entering =
                notes.late_place.and_then(|place| place.entering(areas, sample));
        }
        let taken = notes.late_place.filter(|_| tracked.transitions.entering.is_some())?;
        taken.joined_at.filter(|joined_at| *joined_at < sample.event_ts)
    }

    /// It is not inlined, so that a fleet without fences pays nothing for it.
    #[inline(never)]
    fn fence_steps(
        &self,
        courier: &LockedCourier<'_>,
        fences: &FenceIndex,
        fix: TimedPoint,
    ) -> Vec<FenceStep> {
        let previous = courier.record.fix().filter(|previous| fix.at - previous.at <= MAX_PATH_MS);
        let path = Path::new(previous.map(|previous| previous.point), fix.point);
        if fences.is_clear(path, courier.fence_bounds()) {
            return Vec::new();
        }
        let has_tags = |tags: &[Id]| self.has_tags(courier, tags);
        courier.with_fences(|own| fences.steps(own, path, self.ping.event_ts, &has_tags))
    }
}

impl PositionUpdate {
    /// Makes an update that leaves the position as it is, and ends any dwell run.
    pub fn without_fix(event_ts: Timestamp, heard_at: Tick) -> Self {
        Self { event_ts, heard_at, fix: None, motion: Motion::UNKNOWN, run: None }
    }

    /// Returns the update of a courier's last logged ping, if its record is from before that ping.
    /// Such a ping stays the latest even if its own update was lost, or has yet to come.
    #[inline]
    pub fn from_log(engine: &Engine, slot: Slot, record: &CourierRecord, now: Now) -> Option<Self> {
        let event_ts = engine.reported_at(slot);
        if !record.packed_status().is_known() || event_ts <= record.event_ts() {
            return None;
        }
        let logged = engine.reported_fix(slot).filter(|fix| fix.event_ts > record.event_ts());
        let fix = logged.map(|fix| TimedPoint {
            point: Point::from_bits(fix.point),
            at: now.tick - now.age_of(fix.event_ts).max(0),
        });
        Some(Self { fix, ..Self::without_fix(event_ts, now.tick) })
    }
}
