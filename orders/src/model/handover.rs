//! The pickup and the delivery of an order, and the checks that each took place.

use hexrank_client::Id;

use super::order::{Alert, Order, State};
use crate::error::{Conflict, Failure, Result};
use crate::support::geo::Place;

/// A courier who guesses gets in for one order in 1,800.
const MAX_WRONG_PINS: u8 = 5;

/// A courier who says that the food has changed hands.
#[derive(Debug, Clone)]
pub struct Handover {
    pub courier_id: Id,
    /// It is `None` if the state server has no position for the courier, or did not answer.
    pub last_seen: Option<LastSeen>,
}

#[derive(Debug, Clone, Copy)]
pub struct LastSeen {
    pub place: Place,
    /// How far the courier can have gone since.
    pub reach_m: f64,
}

#[derive(Clone, Default)]
pub struct DeliveryProof {
    pub pin: Option<String>,
    pub photo_url: Option<String>,
}

/// Shows nothing, so that the PIN stays out of logs.
impl std::fmt::Debug for DeliveryProof {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("DeliveryProof")
    }
}

pub fn random_pin() -> String {
    rand::random_range(1000..=9999).to_string()
}

impl Handover {
    fn is_far_from(&self, place: Place, far_m: f64) -> bool {
        self.last_seen.is_some_and(|seen| seen.place.distance_m(place) - seen.reach_m > far_m)
    }
}

impl Order {
    pub(super) fn pick_up(&mut self, handover: &Handover, far_m: f64) -> Result<()> {
        self.require_courier(&handover.courier_id)?;
        if self.state.is_in_kitchen() && handover.is_far_from(self.pickup, far_m) {
            self.alerts.insert(Alert::PickupFar);
        }
        self.move_to(&[State::Preparing, State::Ready], State::PickedUp)
    }

    /// Without a handover, an operator says that the order has arrived, and needs no PIN. A wrong
    /// PIN is no error here, since it must be counted: the order just stays on its way.
    pub(super) fn deliver(
        &mut self,
        handover: Option<&Handover>,
        proof: &DeliveryProof,
        far_m: f64,
    ) -> Result<()> {
        if let Some(handover) = handover {
            self.require_courier(&handover.courier_id)?;
            if self.state == State::PickedUp {
                if !self.try_pin(proof.pin.as_deref())? {
                    return Ok(());
                }
                if handover.is_far_from(self.dropoff, far_m) {
                    self.alerts.insert(Alert::DeliveryFar);
                }
            }
        }
        self.move_to(&[State::PickedUp], State::Delivered)?;
        self.alerts.retain(|alert| !alert.ends_with_order());
        // An app may repeat the delivery once its photo is uploaded.
        if self.personal.photo_url.is_none() {
            self.personal.photo_url.clone_from(&proof.photo_url);
        }
        Ok(())
    }

    fn try_pin(&mut self, given: Option<&str>) -> Result<bool> {
        let Some(pin) = &self.personal.pin else { return Ok(true) };
        if self.alerts.contains(&Alert::PinLocked) {
            let detail = "too many wrong PINs have been tried, and an operator has been told";
            return Err(Failure::conflict(Conflict::PinLocked, detail));
        }
        let given = given.ok_or_else(|| {
            Failure::conflict(Conflict::PinRequired, "this delivery needs the customer's pin")
        })?;
        if given.trim() == pin {
            return Ok(true);
        }
        self.delivery.wrong_pins = (self.delivery.wrong_pins + 1) % MAX_WRONG_PINS;
        if self.delivery.wrong_pins == 0 {
            self.alerts.insert(Alert::PinLocked);
        }
        Ok(false)
    }
}
