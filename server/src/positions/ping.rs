//! Judging a ping: what it changes here, and what the engine has to decide.

use hexrank_engine::checks::MAX_TAGS;
use hexrank_engine::{Engine, FenceStep, Now, PingReport, Slot, Tick, Transitions};
use hexrank_protocol::{BaseStatus, Id, Ping, PingRefusal, PingResult, Timestamp};

use super::{CourierRecord, LockedCourier, Motion, PositionUpdate, TimedPoint};
use crate::geofence::AreaIndex;
use crate::geofence::fences::{FenceIndex, Path};
use crate::geofence::tracker::{Sample, track};
use crate::sphere::Point;

/// A courier may have gone any way between two positions that are further apart in time than this.
const MAX_PATH_MS: Tick = 300_000;

/// A ping whose fields have been checked. It is borrowed, unless it must go to the writer.
pub struct CheckedPing<P = Ping> {
    ping: P,
    point: Option<Point>,
    motion: Motion,
    arrival: Now,
}

pub enum PingEffect {
    /// The ping changes nothing.
    Ignore(PingResult),
    /// The ping changes only the courier's position record.
    Commit(PositionUpdate),
    /// The engine must apply the report first. Until then the ping changes nothing, so that a crash
    /// or a full disk cannot keep its time and lose its status.
    Propose(PositionUpdate, Box<PingReport>),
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
    #[inline]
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
        Ok(Self { ping, point, motion: Motion::new(ping.heading_deg, ping.speed_mps)?, arrival })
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
    pub fn judge(
        &self,
        courier: &LockedCourier<'_>,
        areas: &AreaIndex,
        fences: &FenceIndex,
    ) -> PingEffect {
        let (ping, packed_status) = (self.ping, courier.record.packed_status());
        let previous_ts = courier.record.event_ts();
        let heard_at = self.arrival.tick.max(courier.heard_at());
        let status = ping.availability_status.filter(|status| *status != packed_status.reported());
        let report = |tags, transitions, fence_steps, point| {
            Box::new(PingReport {
                courier_id: ping.courier_id.clone(),
                event_ts: ping.event_ts,
                event_id: ping.event_id.clone(),
                status,
                tags,
                transitions,
                token: None,
                fence_steps,
                point,
            })
        };

        if ping.event_ts < previous_ts {
            return PingEffect::Ignore(PingResult::Stale);
        }
        if ping.event_ts == previous_ts {
            return match status.filter(|status| *status > packed_status.reported()) {
                Some(_) => {
                    let update = PositionUpdate::without_fix(ping.event_ts, heard_at);
                    PingEffect::Propose(
                        update,
                        report(None, Transitions::default(), Vec::new(), None),
                    )
                }
                None => PingEffect::Ignore(PingResult::Duplicate),
            };
        }

        let sample = Sample {
            event_ts: ping.event_ts,
            previous_ts,
            arrival: self.arrival,
            point: self.point,
            accuracy_m: ping.accuracy_m.unwrap_or(0.0),
            available: status.unwrap_or(packed_status.base()) == BaseStatus::Available
                && packed_status.has_no_jobs_or_block(),
        };
        let has_tags = |required: &[Id]| match &ping.tags {
            Some(tags) => required.iter().all(|name| tags.contains(name)),
            None => required.is_empty() || courier.with_profile(|own| own.has_tags(required)),
        };
        let (run, transitions) = track(areas, &courier.presence(), &sample, has_tags);
        let at = self.arrival.tick - self.arrival.age_of(ping.event_ts).max(0);
        let fix = self.point.map(|point| TimedPoint { point, at });
        let update =
            PositionUpdate { event_ts: ping.event_ts, heard_at, fix, motion: self.motion, run };
        let fenced = fix.filter(|_| fences.is_in_use());
        let steps =
            fenced.map(|fix| self.fence_steps(courier, fences, fix, &has_tags)).unwrap_or_default();

        let tags =
            ping.tags.as_ref().filter(|tags| !courier.with_profile(|own| own.has_same_tags(tags)));
        let is_news = status.is_some()
            || tags.is_some()
            || transitions != Transitions::default()
            || !steps.is_empty();
        if is_news || !packed_status.is_known() || packed_status.is_lost() {
            let point = fenced.map(|fix| fix.point.to_bits());
            PingEffect::Propose(update, report(tags.cloned(), transitions, steps, point))
        } else {
            PingEffect::Commit(update)
        }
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

    /// Returns the result of the ping that made this update.
    pub fn result(&self, position_ttl: Tick) -> PingResult {
        let late = self.fix.is_some_and(|fix| fix.at <= self.heard_at - position_ttl);
        PingResult::Applied { late }
    }
}
