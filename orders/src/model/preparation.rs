//! The time that the kitchen needs, and what follows when the restaurant changes it.

use hexrank_client::Timestamp;
use serde::{Deserialize, Serialize};

use super::order::{Order, State};
use super::rationale::StopKind;
use crate::config::DispatchSettings;
use crate::error::Result;
use crate::support::geo::travel_minutes;
use crate::support::time::{MinuteClock, after, before, minutes};

/// Both numbers of minutes count from the acceptance, so that repeating a request changes nothing.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Preparation {
    pub accepted_at: Timestamp,
    pub minutes: u32,
    first_minutes: u32,
}

impl Preparation {
    fn delay_minutes(self) -> u32 {
        self.minutes.saturating_sub(self.first_minutes)
    }
}

impl Order {
    pub(super) fn accept(
        &mut self,
        prep_minutes: u32,
        dispatch: &DispatchSettings,
        now: Timestamp,
    ) -> Result<()> {
        self.move_to(&[State::AwaitingRestaurant], State::Preparing)?;
        let ready_at = after(now, minutes(prep_minutes));
        let ride = travel_minutes(self.pickup.distance_m(self.dropoff), dispatch.speed_kmh);
        self.promised_at = self.promised_at.max(MinuteClock(ready_at).time_in(ride));
        self.ready_at = Some(ready_at);
        self.preparation = Some(Preparation {
            accepted_at: now,
            minutes: prep_minutes,
            first_minutes: prep_minutes,
        });
        Ok(())
    }

    /// Changes the time of an order that has been accepted. The promise moves with it, but never to
    /// before where it stood at the acceptance.
    pub(super) fn revise_preparation(
        &mut self,
        prep_minutes: u32,
        dispatch: &DispatchSettings,
        now: Timestamp,
    ) -> Result<()> {
        let earlier = match self.preparation {
            Some(earlier) if earlier.minutes == prep_minutes => return Ok(()),
            Some(earlier) => earlier,
            // The first release did not record the acceptance, so its minutes count from now.
            None if self.state == State::Preparing => {
                return self.accept(prep_minutes, dispatch, now);
            }
            None => return Ok(()),
        };
        self.require(self.state == State::Preparing)?;
        let revised = Preparation { minutes: prep_minutes, ..earlier };
        let first_promise = before(self.promised_at, minutes(earlier.delay_minutes()));
        self.promised_at = after(first_promise, minutes(revised.delay_minutes()));
        let ready_at = after(revised.accepted_at, minutes(prep_minutes));
        (self.preparation, self.ready_at) = (Some(revised), Some(ready_at));
        if prep_minutes > earlier.minutes
            && ready_at > after(self.planned_pickup().unwrap_or(now).max(now), dispatch.max_wait_s)
        {
            // The order is planned anew, and that is not held against the courier.
            self.delivery.assignment = None;
            self.delivery.dismissed_offer = self.delivery.last_offer;
        }
        Ok(())
    }

    fn planned_pickup(&self) -> Option<Timestamp> {
        let mut own = self.delivery.stops.iter().filter(|stop| stop.order_id == self.order_id);
        own.find(|stop| stop.kind == StopKind::Pickup).map(|stop| stop.at)
    }
}
