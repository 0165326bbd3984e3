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
        let PingRules { areas, fences, max_speed_mps } = rules;
        let (ping, packed_status) = (self.ping, courier.record.packed_status());
        let previous_ts = courier.record.event_ts();
        let event_ts = ping.event_ts.max(previous_ts);
        let heard_at = self.arrival.tick.max(courier.heard_at());
        let status = ping.availability_status.filter(|status| *status != packed_status.reported());
        let report = |tags, transitions, fence_steps, point, joined_at| {
            Box::new(PingReport {
                courier_id: ping.courier_id.clone(),
                event_ts,
                event_id: ping.event_id.clone(),
                status,
                tags,
                transitions,
                token: None,
                fence_steps,
                point,
                evidence: None,
                joined_at,
            })
        };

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
            return match status.filter(|status| *status > packed_status.reported()) {
                Some(_) => {
                    let update = PositionUpdate::without_fix(ping.event_ts, heard_at);
                    PingEffect::Propose(
                        Accepted { update, notes: None },
                        report(None, Transitions::default(), Vec::new(), None, None),
                    )
                }
                None => PingEffect::Ignore(PingResult::Duplicate),
            };
        }

        if ping.drops_position {
            // A position that has long expired is saved and replicated like any other.
            let fix = Some(TimedPoint { point: Point::NO_FIX, at: heard_at - YEAR_MS });
            let update = PositionUpdate { fix, ..PositionUpdate::without_fix(event_ts, heard_at) };
            let exit = courier.presence().membership.state.map(|_| Exit::Leave);
            let transitions = Transitions { exit, ..Transitions::default() };
            let steps = courier.with_fences(CourierFences::steps_out_of_all);
            let report = report(ping.tags.clone(), transitions, steps, None, None);
            return PingEffect::Propose(Accepted { update, notes: Some(Box::default()) }, report);
        }

        let mut presence = courier.presence();
        let mut notes = presence.notes.take();
        let point = self.point.filter(|point| {
            max_speed_mps.is_none_or(|max| self.is_believed(*point, courier, max, &mut notes))
        });
        let sample = Sample {
            event_ts,
            previous_ts,
            arrival: self.arrival,
            previous_arrival: courier.heard_at(),
            point,
            accuracy_m: ping.accuracy_m.unwrap_or(0.0),
            available: status.unwrap_or(packed_status.base()) == BaseStatus::Available
                && packed_status.has_no_jobs_or_block(),
        };
        let has_tags = |required: &[Id]| match &ping.tags {
            Some(tags) => required.iter().all(|name| tags.contains(name)),
            None => required.is_empty() || courier.with_profile(|own| own.has_tags(required)),
        };
        let mut tracked = track(areas, &presence, &sample, has_tags);
        tracked.is_vague |= max_speed_mps.is_some() && sample.accuracy_m > MIN_ERROR_M;
        if let Some(place) = LatePlace::unexpired(areas, &presence, &sample) {
            notes.get_or_insert_default().late_place.get_or_insert(place);
        }
        let mut joined_at = None;
        if notes.is_some()
            || tracked.is_vague
            || tracked.is_late
            || point.is_some() != ping.position.is_some()
        {
            let notes = notes.get_or_insert_default();
            // A reference to `tracked` would keep it out of registers for every ping.
            (tracked, joined_at) =
                self.take_notes(courier, notes, tracked, (areas, &presence, &sample), &has_tags);
        }
        let Tracked { run, transitions, .. } = tracked;
        let fix = point.map(|point| TimedPoint { point, at: self.fixed_at() });
        let fenced = fix.filter(|_| fences.is_in_use());
        let steps =
            fenced.map(|fix| self.fence_steps(courier, fences, fix, &has_tags)).unwrap_or_default();

        let tags =
            ping.tags.as_ref().filter(|tags| !courier.with_profile(|own| own.has_same_tags(tags)));
        let is_news = status.is_some()
            || tags.is_some()
            || transitions != Transitions::default()
            || !steps.is_empty();
        let update = PositionUpdate { event_ts, heard_at, fix, motion: self.motion, run };
        if is_news || !packed_status.is_known() || packed_status.is_lost() {
            let point = fenced.map(|fix| fix.point.to_bits());
            let report = report(tags.cloned(), transitions, steps, point, joined_at);
            PingEffect::Propose(Accepted { update, notes }, report)
        } else {
            PingEffect::Commit(Accepted { update, notes })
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
        mut tracked: Tracked,
        (areas, presence, sample): (&AreaIndex, &Presence, &Sample),
        has_tags: &dyn Fn(&[Id]) -> bool,
    ) -> (Tracked, Option<Timestamp>) {
        notes.stale_at = None;
        match sample.point {
            Some(_) => notes
                .believe(sample.event_ts, if tracked.is_vague { sample.accuracy_m } else { 0.0 }),
            None => notes.lacks_fix |= self.ping.position.is_some(),
        }
        if notes.late_place.is_some() || tracked.is_late {
            let ends_kept_place;
            (notes.late_place, ends_kept_place) =
                LatePlace::follow(notes.late_place, areas, presence, sample, has_tags);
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
        let taken = notes.late_place.filter(|_| tracked.transitions.entering.is_some());
        (
            tracked,
            taken
                .and_then(|place| place.joined_at)
                .filter(|joined_at| *joined_at < sample.event_ts),
        )
    }

    /// It is not inlined, so that a fleet without fences pays nothing for it.
    #[inline(never)]
    fn fence_steps(
        &self,
        courier: &LockedCourier<'_>,
        fences: &FenceIndex,
        fix: TimedPoint,
        has_tags: &dyn Fn(&[Id]) -> bool,
    ) -> Vec<FenceStep> {
        let previous = courier.record.fix().filter(|previous| fix.at - previous.at <= MAX_PATH_MS);
        let path = Path::new(previous.map(|previous| previous.point), fix.point);
        if fences.is_clear(path, courier.fence_bounds()) {
            return Vec::new();
        }
        courier.with_fences(|own| fences.steps(own, path, self.ping.event_ts, has_tags))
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
