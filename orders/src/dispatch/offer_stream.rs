//! Works out what a courier's stream of offers says next.
//!
//! The stream compares the courier's record on the state server with what it has said so far. The
//! server's events only wake it, so one that is missed delays a message and loses none.

use std::sync::Arc;
use std::time::{Duration, Instant};

use hexrank_client::{GetOffer, Id, OfferState};

use super::couriers::{CourierService, LiveOffer};
use crate::error::Result;
use crate::model::OrderId;
use crate::tracking::Subscription;

/// An offer's stops are stored a moment after it is made. It is held back this long for them, and
/// is otherwise sent both without them and with them.
const WAIT_FOR_STOPS: Duration = Duration::from_millis(30);
const FIRST_PAUSE: Duration = Duration::from_millis(10);

pub enum OfferUpdate {
    Offer(LiveOffer),
    OfferEnded {
        offer_id: u64,
        state: OfferState,
    },
    /// The courier has delivered the order, or it has been taken from them.
    JobEnded(OrderId),
}

pub struct OfferStream {
    couriers: Arc<CourierService>,
    subscription: Subscription,
    courier_id: Id,
    /// A stream that nothing wakes looks again after this long.
    tick: Duration,
    /// The offer that the courier has been told of, until they are told of its ending.
    told_of: Option<u64>,
    /// The live offer, if there is nothing more to say about it.
    complete: Option<u64>,
    /// The live offer and when it was first seen, while its stops are not stored.
    incomplete: Option<(u64, Instant)>,
    jobs: Vec<Id>,
    has_begun: bool,
}

impl LiveOffer {
    fn has_stops(&self) -> bool {
        self.orders.iter().any(|order| {
            order.delivery.offers.contains(&self.offer.offer_id) && !order.delivery.stops.is_empty()
        })
    }
}

impl OfferStream {
    /// `told_of` is an offer that an earlier stream has sent, and whose ending it has not.
    pub fn new(
        couriers: Arc<CourierService>,
        subscription: Subscription,
        courier_id: Id,
        tick: Duration,
        told_of: Option<u64>,
    ) -> Self {
        let (complete, incomplete, jobs, has_begun) = Default::default();
        Self {
            couriers,
            subscription,
            courier_id,
            tick,
            told_of,
            complete,
            incomplete,
            jobs,
            has_begun,
        }
    }

    /// Returns what there is to say, which after a quiet tick is nothing. Returns `None` if the
    /// state server or the database fails; the caller can then resume.
    pub async fn next(&mut self) -> Option<Vec<OfferUpdate>> {
        loop {
            let is_first = !std::mem::replace(&mut self.has_begun, true);
            if !is_first {
                let waited = self.incomplete.map(|(_, since)| since.elapsed() / 2);
                let pause =
                    waited.map_or(self.tick, |waited| waited.max(FIRST_PAUSE).min(self.tick));
                let _ = tokio::time::timeout(pause, self.subscription.next()).await;
            }
            let updates = Box::pin(self.read_updates()).await.ok()?;
            if !updates.is_empty() || self.incomplete.is_none() {
                return Some(updates);
            }
        }
    }

    async fn read_updates(&mut self) -> Result<Vec<OfferUpdate>> {
        let record = self.couriers.record(&self.courier_id).await?;
        let (live, jobs) =
            record.map(|courier| (courier.offer_id, courier.jobs)).unwrap_or_default();
        let mut updates = Vec::new();
        if let Some(offer_id) = self.told_of.take_if(|offer_id| live != Some(*offer_id)) {
            updates.push(OfferUpdate::OfferEnded { offer_id, state: self.ending(offer_id).await? });
        }
        let earlier_jobs = std::mem::replace(&mut self.jobs, jobs);
        let ended = earlier_jobs.iter().filter(|job_id| !self.jobs.contains(job_id));
        updates.extend(ended.flat_map(|job_id| job_id.as_str().parse()).map(OfferUpdate::JobEnded));
        self.incomplete.take_if(|(offer_id, _)| live != Some(*offer_id));
        if let Some(offer_id) = live.filter(|_| live != self.complete) {
            updates.extend(self.read_offer(offer_id).await?.map(OfferUpdate::Offer));
        }
        Ok(updates)
    }

    /// An offer that the state server has forgotten, or that is not this courier's, counts as
    /// withdrawn.
    async fn ending(&self, offer_id: u64) -> Result<OfferState> {
        let offer =
            self.couriers.server.find(GetOffer::builder().offer_id(offer_id).build()).await?;
        let own = offer.filter(|offer| offer.courier_id == self.courier_id);
        Ok(own.map_or(OfferState::Withdrawn, |offer| offer.state))
    }

    /// Returns the live offer if it is to be sent now.
    async fn read_offer(&mut self, offer_id: u64) -> Result<Option<LiveOffer>> {
        let (_, since) = *self.incomplete.get_or_insert((offer_id, Instant::now()));
        let offer = self.couriers.find_offer(&self.courier_id, offer_id).await?;
        if offer.as_ref().is_none_or(LiveOffer::has_stops) {
            (self.complete, self.incomplete) = (Some(offer_id), None);
        } else if self.told_of.is_some() || since.elapsed() < WAIT_FOR_STOPS {
            return Ok(None);
        }
        self.told_of = offer.as_ref().map(|_| offer_id);
        Ok(offer)
    }
}
