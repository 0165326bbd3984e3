//! Every way in which an order can change. It reads no clock and does no I/O.
//!
//! Repeating an input changes nothing, so callers may retry and steps may be done twice.

use hexrank_client::{Id, Timestamp};

use super::handover::{DeliveryProof, Handover};
use super::order::{Alert, Order, Reason, State};
use super::payment::{Dispute, FailedCall, Intent};
use super::rationale::{OfferMode, Rationale};
use super::refund::ReportedRefund;
use crate::config::{DispatchSettings, SagaSettings};
use crate::error::{Conflict, Failure, Result};
use crate::support::time::after;

/// An order remembers no more couriers than this as having been tried.
const MAX_TRIED: usize = 100;

/// Something that has happened to an order, or that somebody asks of it.
#[derive(Debug, Clone)]
pub enum Input {
    /// The payment provider has reported the payment's present state.
    PaymentUpdated(Intent),
    RefundsUpdated(Vec<ReportedRefund>),
    Disputed(Dispute),
    /// A call under the idempotency keys of this round has failed for good.
    PaymentCallFailed {
        call: FailedCall,
        key_round: u32,
    },
    /// The provider could not be asked, so whatever was unknown still is.
    PaymentAwaited,
    RetryPayment,
    Refund {
        key: String,
        amount_minor: Option<i64>,
        reason: Option<String>,
    },
    /// The restaurant accepts the order or, if it has already, changes the time to prepare it.
    Accept {
        prep_minutes: Option<u32>,
        default_minutes: u32,
    },
    Reject,
    Ready,
    /// The order is in one offer, or in several that were made together. Their ids are in rising
    /// order.
    Offered {
        offers: Vec<u64>,
        rationale: Box<Rationale>,
    },
    /// These offers have ended, and none was accepted.
    OffersEnded {
        offers: Vec<u64>,
        missed_by: Vec<Id>,
    },
    /// The state server does not know this offer, and so may have started numbering offers afresh.
    OfferForgotten(u64),
    /// The order has a courier, who is taking far too long.
    Overdue,
    Assigned {
        courier_id: Id,
        offer_id: u64,
    },
    GiveBack(Id),
    CourierLost(Id),
    Reassign(Option<Id>),
    PickUp(Handover),
    /// This courier has delivered the order or, with `None`, an operator says that it has arrived.
    Deliver(Option<Handover>, DeliveryProof),
    Cancel(Reason),
    /// Ends this alert or, with `None`, the most urgent one.
    DismissAlert(Option<Alert>),
    TimePassed,
    /// The customer's personal details are to be erased.
    Erase,
}

impl Order {
    pub fn apply(
        &mut self,
        input: &Input,
        saga: &SagaSettings,
        dispatch: &DispatchSettings,
        now: Timestamp,
    ) -> Result<()> {
        let (waited_for, was_owed_back) = (self.waits_for(), self.is_owed_back());
        let (was_open, preparation) = (self.state.is_open(), self.preparation);
        match input {
            Input::PaymentUpdated(intent) => self.follow_payment(intent),
            Input::RefundsUpdated(refunds) => self.follow_refunds(refunds, now),
            Input::Disputed(dispute) => self.follow_dispute(dispute),
            Input::PaymentCallFailed { call, key_round } => self.note_failed_call(call, *key_round),
            Input::PaymentAwaited => {}
            Input::RetryPayment => self.retry_payment()?,
            Input::Refund { key, amount_minor, reason } => {
                let (reason, taken_minor) = (reason.as_deref(), self.taken_minor());
                self.payment.refunds.request(key, *amount_minor, reason, taken_minor, now)?
            }
            Input::Accept { prep_minutes, .. }
                if self.ready_at.is_some() && self.state != State::Cancelled =>
            {
                prep_minutes
                    .map_or(Ok(()), |minutes| self.revise_preparation(minutes, dispatch, now))?
            }
            Input::Accept { prep_minutes, default_minutes } => {
                self.accept(prep_minutes.unwrap_or(*default_minutes), dispatch, now)?
            }
            Input::Reject => self.cancel(Reason::RestaurantRejected)?,
            Input::Ready if self.state.has_left() => {}
            Input::Ready => {
                self.move_to(&[State::Preparing], State::Ready)?;
                self.ready_at = self.ready_at.min(Some(now));
            }
            Input::Offered { offers, rationale } => self.note_offers(offers, rationale),
            Input::OffersEnded { offers, missed_by } if *offers == self.delivery.offers => {
                self.delivery.offers.clear();
                missed_by.iter().for_each(|courier_id| self.note_tried(courier_id, dispatch, now));
            }
            Input::OfferForgotten(offer_id) if *offer_id == self.delivery.last_offer => {
                (self.delivery.last_offer, self.delivery.dismissed_offer) = (0, 0);
            }
            Input::Overdue if self.is_for_courier() && !self.delivery.was_overdue => {
                self.delivery.was_overdue = true;
                self.alerts.insert(Alert::Overdue);
            }
            Input::OffersEnded { .. } | Input::OfferForgotten(_) | Input::Overdue => {}
            Input::Assigned { courier_id, offer_id } => self.assign(courier_id, *offer_id)?,
            Input::GiveBack(courier_id)
                if self.delivery.was_given_back && self.courier_id() == Some(courier_id) => {}
            Input::GiveBack(courier_id) => {
                self.require_courier(courier_id)?;
                self.require(self.is_for_courier())?;
                self.delivery.was_given_back = self.state == State::PickedUp;
                self.lose_courier(dispatch, now);
            }
            Input::CourierLost(courier_id)
                if self.is_for_courier() && self.courier_id() == Some(courier_id) =>
            {
                self.lose_courier(dispatch, now)
            }
            Input::CourierLost(_) => {}
            Input::Reassign(preferred)
                if preferred.is_some()
                    && preferred.as_ref() == self.courier_id()
                    && !self.delivery.was_given_back => {}
            Input::Reassign(preferred) => {
                self.require(self.is_for_courier())?;
                self.dismiss_courier(dispatch, now);
                self.delivery.dismissed_offer = self.delivery.last_offer;
                self.delivery.preferred.clone_from(preferred);
                // An order that has been picked up keeps an alert until a courier has it again.
                if self.state == State::PickedUp {
                    self.lose_courier(dispatch, now);
                }
            }
            Input::PickUp(handover) => self.pick_up(handover, saga.far_m)?,
            Input::Deliver(handover, proof) => {
                self.deliver(handover.as_ref(), proof, saga.far_m)?
            }
            Input::Erase => self.is_erasure_requested = true,
            Input::Cancel(reason) => self.cancel(*reason)?,
            Input::DismissAlert(named) => {
                let chosen = named.or(self.alerts.first().copied());
                if let Some(alert) = chosen.and_then(|alert| self.alerts.take(&alert)) {
                    self.give_up_calls(alert, saga.payment_unknown_s, now);
                }
            }
            Input::TimePassed => {
                let overdue =
                    waited_for.filter(|_| self.deadline.is_some_and(|deadline| deadline <= now));
                overdue.map_or(Ok(()), |reason| self.cancel(reason))?;
            }
        }
        // This happens once. If the refund fails, it is for an operator to ask again.
        if self.is_owed_back() && !was_owed_back {
            let owed_minor = self.total_minor - self.kept_minor();
            self.payment.refunds.request_the_rest(owed_minor, self.total_minor, now);
        }
        self.review_unknown_calls(saga.payment_unknown_s, now);
        if was_open && !self.state.is_open() {
            self.ended_at = Some(now);
        }
        if self.is_erased() {
            self.erase();
        }
        if self.waits_for() != waited_for || self.preparation != preparation {
            self.set_deadline(saga, now);
        }
        let is_waiting =
            self.is_for_courier() && self.courier_id().is_none() && self.delivery.offers.is_empty();
        self.delivery.waiting_since =
            self.delivery.waiting_since.or(Some(now)).filter(|_| is_waiting);
        Ok(())
    }

    pub fn set_deadline(&mut self, saga: &SagaSettings, now: Timestamp) {
        self.deadline = self.waits_for().map(|reason| match reason {
            Reason::PaymentTimeout => after(now, saga.payment_s),
            Reason::RestaurantTimeout => after(now, saga.restaurant_s),
            _ => after(self.ready_at.unwrap_or(now).max(now), saga.courier_s),
        });
    }

    /// Returns the reason for which the order will be cancelled if nothing happens.
    fn waits_for(&self) -> Option<Reason> {
        match self.state {
            State::Created => Some(Reason::PaymentTimeout),
            State::AwaitingRestaurant => Some(Reason::RestaurantTimeout),
            State::Preparing | State::Ready if self.courier_id().is_none() => {
                Some(Reason::NoCourier)
            }
            _ => None,
        }
    }

    fn cancel(&mut self, reason: Reason) -> Result<()> {
        let may = match reason {
            Reason::OperatorCancelled => self.state != State::Delivered,
            Reason::RestaurantRejected => self.was_sent && !self.state.has_left(),
            _ => !self.state.has_left(),
        };
        self.require(may)?;
        if self.state.is_open() {
            (self.state, self.reason) = (State::Cancelled, Some(reason));
            self.alerts.retain(|alert| !alert.ends_with_order() && *alert != Alert::PaymentLost);
        }
        Ok(())
    }

    /// Records offers. One may be found on the state server a moment before the coordinator reports
    /// its stops and the offers that were made with it, so those are filled in when they come.
    fn note_offers(&mut self, offers: &[u64], rationale: &Rationale) {
        let (delivery, last) = (&mut self.delivery, offers.last().copied().unwrap_or_default());
        if last > delivery.last_offer {
            delivery.last_offer = last;
            delivery.stops.clear();
            if delivery.assignment.is_none() {
                delivery.offers = offers.to_vec();
            }
        }
        if last == delivery.last_offer && delivery.stops.is_empty() {
            delivery.stops.clone_from(&rationale.stops);
            if !delivery.offers.is_empty() && offers.len() > 1 {
                delivery.offers = offers.to_vec();
            }
            delivery.preferred.take_if(|_| rationale.mode == OfferMode::Operator);
        }
    }

    fn assign(&mut self, courier_id: &Id, offer_id: u64) -> Result<()> {
        let known = self.delivery.assignment.as_ref().map_or(0, |(_, offer_id)| *offer_id);
        if offer_id != known {
            self.require(self.is_for_courier())?;
            if offer_id < known || offer_id <= self.delivery.dismissed_offer {
                return Err(Failure::conflict(
                    Conflict::OfferEnded,
                    "the order has been taken back since that offer",
                ));
            }
            self.delivery.assignment = Some((courier_id.clone(), offer_id));
            (self.delivery.offers, self.delivery.preferred) = (Vec::new(), None);
            self.delivery.was_given_back = false;
            self.alerts.remove(&Alert::CourierLost);
        }
        Ok(())
    }

    /// Takes the order from its courier or, once the food has left, raises an alert, since only a
    /// person can tell what to do.
    fn lose_courier(&mut self, dispatch: &DispatchSettings, now: Timestamp) {
        if self.state == State::PickedUp {
            self.alerts.insert(Alert::CourierLost);
        } else {
            self.dismiss_courier(dispatch, now);
        }
    }

    fn dismiss_courier(&mut self, dispatch: &DispatchSettings, now: Timestamp) {
        if let Some((courier_id, offer_id)) = self.delivery.assignment.take() {
            self.delivery.dismissed_offer = offer_id;
            self.note_tried(&courier_id, dispatch, now);
        }
    }

    fn note_tried(&mut self, courier_id: &Id, dispatch: &DispatchSettings, now: Timestamp) {
        let (tried, pause) = (&mut self.delivery.tried, dispatch.offer_again_s);
        tried.retain(|(other, at)| other != courier_id && now < after(*at, pause));
        tried.drain(..tried.len().saturating_sub(MAX_TRIED - 1));
        tried.push((courier_id.clone(), now));
    }

    pub(super) fn move_to(&mut self, from: &[State], to: State) -> Result<()> {
        self.require(self.state == to || from.contains(&self.state))?;
        self.state = to;
        Ok(())
    }

    pub(super) fn require(&self, holds: bool) -> Result<()> {
        if holds {
            Ok(())
        } else {
            Err(Failure::conflict(Conflict::WrongState, format!("the order is {}", self.state)))
        }
    }

    pub(super) fn require_courier(&self, courier_id: &Id) -> Result<()> {
        if self.courier_id() != Some(courier_id) {
            return Err(Failure::NotFound("order"));
        }
        if self.delivery.was_given_back {
            return Err(Failure::conflict(Conflict::WrongState, "the order has been given back"));
        }
        Ok(())
    }
}
