//! Finding each accepted order a courier.
//!
//! ```text
//!  coordinator ─► density ─► queues ─► survey ─► planner ─► offers ─► the state server's guard
//!  (one a zone)                          travel                              │ events
//!                                                  the order's row ◄─ job ◄──┘
//! ```

mod coordinator;
mod events;
mod itinerary;
mod job;
mod mode;
mod offers;
pub mod planner;
mod queues;
mod rationale;
pub mod simulation;
mod snapshot;
#[cfg(any(test, feature = "rig"))]
pub mod synthetic;
mod travel;

use hexrank_client::{Millis, Timestamp};

pub use coordinator::coordinate;
pub use events::follow_couriers;
pub use itinerary::minutes_to_door;
pub use job::{note_assignment, note_offer, reconcile, sync_job};
pub use mode::ZoneReport;
pub use rationale::{OfferMode, Rationale, Stop};

use crate::config::DispatchSettings;
use mode::Mode;
use planner::Rules;

fn in_minutes(duration: Millis) -> f64 {
    duration.get() as f64 / 60_000.0
}

/// The planner's time: minutes from one moment.
#[derive(Clone, Copy)]
pub struct MinuteClock(Timestamp);

impl MinuteClock {
    fn minutes_until(self, time: Timestamp) -> f64 {
        (time.unix_ms() - self.0.unix_ms()) as f64 / 60_000.0
    }

    fn time_in(self, minutes: f64) -> Timestamp {
        Timestamp::from_unix_ms(self.0.unix_ms() + (minutes * 60_000.0) as i64)
    }
}

fn rules(settings: &DispatchSettings, mode: Mode) -> Rules {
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
