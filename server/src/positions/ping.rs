//! Judging a ping: what it changes here, and what the engine has to decide.

use hexrank_engine::{Now, PingReport, TagNames, Tick, Transitions};
use hexrank_protocol::{BaseStatus, Id, Ping, PingRefusal, PingResult};

use super::{LockedCourier, PositionUpdate, TimedPoint};
use crate::geofence::AreaIndex;
use crate::geofence::tracker::{Sample, track};
use crate::sphere::Point;

/// A ping whose fields have been checked. It is borrowed, unless it must go to the writer.
pub struct CheckedPing<P = Ping> {
    ping: P,
    point: Option<Point>,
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
        CheckedPing { ping: &self.ping, point: self.point, arrival: self.arrival }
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
            _ if ping.tags.as_ref().is_some_and(|tags| tags.len() > TagNames::MAX) => {
                return Err(PingRefusal::TooManyTags);
            }
            _ => {}
        }
        Ok(Self { ping, point, arrival })
    }

    pub fn to_owned(&self) -> CheckedPing {
        CheckedPing { ping: self.ping.clone(), point: self.point, arrival: self.arrival }
    }

    /// Works out what the ping does. The courier must have nothing pending that comes before this
    /// ping.
    #[inline(always)]
    pub fn judge(
        &self,
        courier: &LockedCourier<'_>,
        areas: &AreaIndex,
        tag_names: &TagNames,
    ) -> PingEffect {
        let (ping, packed_status) = (self.ping, courier.record.packed_status());
        let previous_ts = courier.record.event_ts();
        let heard_at = self.arrival.tick.max(courier.heard_at());
        let status = ping.availability_status.filter(|status| *status != packed_status.reported());
        let report = |tags, transitions| {
            Box::new(PingReport {
                courier_id: ping.courier_id.clone(),
                event_ts: ping.event_ts,
                event_id: ping.event_id.clone(),
                status,
                tags,
                transitions,
                token: None,
            })
        };

        if ping.event_ts < previous_ts {
            return PingEffect::Ignore(PingResult::Stale);
        }
        if ping.event_ts == previous_ts {
            return match status.filter(|status| *status > packed_status.reported()) {
                Some(_) => {
                    let update =
                        PositionUpdate { event_ts: ping.event_ts, heard_at, fix: None, run: None };
                    PingEffect::Propose(update, report(None, Transitions::default()))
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
            None => tag_names.includes(courier.tags(), required),
        };
        let (run, transitions) = track(areas, &courier.presence(), &sample, has_tags);
        let at = self.arrival.tick - self.arrival.age_of(ping.event_ts).max(0);
        let fix = self.point.map(|point| TimedPoint { point, at });
        let update = PositionUpdate { event_ts: ping.event_ts, heard_at, fix, run };

        let tags = ping.tags.as_ref().filter(|tags| tag_names.mask(tags) != Some(courier.tags()));
        let is_news = status.is_some() || tags.is_some() || transitions != Transitions::default();
        if is_news || !packed_status.is_known() || packed_status.is_lost() {
            PingEffect::Propose(update, report(tags.cloned(), transitions))
        } else {
            PingEffect::Commit(update)
        }
    }
}

impl PositionUpdate {
    /// Returns the result of the ping that made this update.
    pub fn result(&self, position_ttl: Tick) -> PingResult {
        let late = self.fix.is_some_and(|fix| fix.at <= self.heard_at - position_ttl);
        PingResult::Applied { late }
    }
}
