//! Finding each accepted order a courier.
//!
//! ```text
//!  coordinator ─► density ─► queues ─► survey ─► planner ─► offers ─► the state server's guard
//!  (one a zone)                          travel                              │ events
//!                                                  the order's row ◄─ job ◄──┘
//! ```

mod coordinator;
#[cfg(any(test, feature = "rig"))]
pub mod crowd;
mod density;
mod itinerary;
mod job;
mod news;
mod offers;
pub mod planner;
mod queues;
mod rationale;
pub mod simulation;
mod survey;
mod travel;

use hexrank_client::{Millis, Timestamp};

pub use coordinator::coordinate;
pub use density::ZoneReport;
pub use itinerary::minutes_to_door;
pub use job::{attend, note_assignment, note_offer, reconcile};
pub use news::follow_couriers;
pub use rationale::{Rationale, Stop, Way};

use crate::config::Dispatch;
use density::Mode;
use planner::Rules;

fn in_minutes(duration: Millis) -> f64 {
    duration.get() as f64 / 60_000.0
}

/// The planner's time: minutes from one moment.
#[derive(Clone, Copy)]
pub struct Clock(Timestamp);

impl Clock {
    fn minutes_until(self, time: Timestamp) -> f64 {
        (time.unix_ms() - self.0.unix_ms()) as f64 / 60_000.0
    }

    fn time_in(self, minutes: f64) -> Timestamp {
        Timestamp::from_unix_ms(self.0.unix_ms() + (minutes * 60_000.0) as i64)
    }
}

fn rules(settings: &Dispatch, mode: Mode) -> Rules {
    let (max_trips, max_bundle, collect_minutes) = match mode {
        Mode::Single => (1, 1, 0.0),
        Mode::Batch => (2, settings.max_bundle.into(), in_minutes(settings.collect_s)),
    };
    Rules {
        max_trips,
        max_bundle,
        bundle_m: settings.bundle_m,
        bundle_minutes: in_minutes(settings.bundle_s),
        bundle_degrees: settings.bundle_degrees,
        pickup_minutes: in_minutes(settings.pickup_s),
        dropoff_minutes: in_minutes(settings.dropoff_s),
        lead_minutes: in_minutes(settings.lead_s),
        collect_minutes,
    }
}
