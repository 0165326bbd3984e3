//! What is remembered of a courier whose fixes are doubtful. Most couriers have no notes, and they
//! are neither saved nor replicated.

use hexrank_engine::Tick;
use hexrank_protocol::{HeldBack, Timestamp};

use super::late_place::LatePlace;
use crate::sphere::{Origin, Point};

/// Even a fix that claims to be exact may be off by this much.
pub const MIN_ERROR_M: f64 = 25.0;
/// No device that has a position at all is further off than this, whatever accuracy it reports.
const MAX_ERROR_M: f64 = 10_000.0;
/// This many fixes in a row that agree with each other are believed, however far they have jumped.
const AGREEING_FIXES: u8 = 3;
/// Fixes that were held back are shown for this long.
const SHOWN_MS: Tick = 3_600_000;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Notes {
    /// The courier's latest position could not be true, so its record has an earlier one.
    pub lacks_fix: bool,
    /// The accuracy of the position in the record if that is poor enough to matter, and otherwise 0.
    pub accuracy_m: f64,
    /// When a stale ping arrived, if none has been applied since.
    pub stale_at: Option<Tick>,
    pub held: Option<HeldFixes>,
    pub late_place: Option<LatePlace>,
}

/// A position, and how far off it may be.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Estimate {
    pub point: Point,
    pub accuracy_m: f64,
}

/// The fixes that have been held back for the speed that they imply.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct HeldFixes {
    count: u32,
    /// How many of the latest agree with each other. It is 0 once a fix has been believed.
    agreeing: u8,
    latest: Estimate,
    pub event_ts: Timestamp,
    speed_mps: f64,
}

impl Estimate {
    /// The least speed at which a courier can have come from here to `next`.
    #[inline]
    pub fn speed_to(self, next: Self, elapsed_ms: Tick) -> f64 {
        let error_m = [self, next]
            .map(|fix| fix.accuracy_m.clamp(MIN_ERROR_M, MAX_ERROR_M))
            .iter()
            .sum::<f64>();
        let distance_m = Origin::new(self.point).distance_to(next.point).metres();
        (distance_m - error_m).max(0.0) * 1e3 / elapsed_ms.max(1) as f64
    }
}

impl Notes {
    /// Takes a fix that implies `speed_mps`, which is too great, and returns whether it is held back.
    pub fn holds_back(
        &mut self,
        fix: Estimate,
        event_ts: Timestamp,
        speed_mps: f64,
        max_speed_mps: f64,
    ) -> bool {
        let agrees = |held: &HeldFixes| {
            held.latest.speed_to(fix, event_ts.unix_ms() - held.event_ts.unix_ms()) <= max_speed_mps
        };
        let agreeing = self.held.filter(agrees).map_or(0, |held| held.agreeing) + 1;
        if agreeing < AGREEING_FIXES {
            let count = self.held.map_or(0, |held| held.count).saturating_add(1);
            self.held = Some(HeldFixes { count, agreeing, latest: fix, event_ts, speed_mps });
        }
        agreeing < AGREEING_FIXES
    }

    /// Takes a fix that has been believed. `accuracy_m` is 0 unless it matters.
    pub fn believe(&mut self, event_ts: Timestamp, accuracy_m: f64) {
        (self.lacks_fix, self.accuracy_m) = (false, accuracy_m);
        let shown = self.held.filter(|held| held.is_shown_at(event_ts));
        self.held = shown.map(|held| HeldFixes { agreeing: 0, ..held });
    }
}

impl HeldFixes {
    pub fn is_shown_at(&self, time: Timestamp) -> bool {
        time.unix_ms() - self.event_ts.unix_ms() < SHOWN_MS
    }

    pub fn describe(&self) -> HeldBack {
        let (point, held) =
            (self.latest.point, HeldBack::builder().fixes(self.count).event_ts(self.event_ts));
        held.lat(point.lat()).lng(point.lng()).speed_mps(self.speed_mps.round()).build()
    }
}
