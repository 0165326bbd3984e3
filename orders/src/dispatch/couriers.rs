//! The courier's side of dispatch: pings, and reading and answering offers.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::try_join_all;
use hexrank_client::{
    AcceptOffer, Code, Courier, DeclineOffer, GetCourier, GetOffer, GetPlace, Id, Offer, Ping,
    PingResult, SetMaxJobs,
};

use super::job::JobSync;
use crate::auth::Caller;
use crate::error::{Conflict, Failure, Result, require};
use crate::model::{Handover, LastSeen, Order, OrderId};
use crate::ordering::Author;
use crate::state_server::StateServer;
use crate::store::Store;
use crate::support::geo::Place;
use crate::zones::Zones;

/// A courier may have a full bundle, and accept the next one on the way.
const MAX_JOBS: u8 = 6;
/// A pickup or a delivery waits this long for the courier's position, and then goes unchecked.
const POSITION_TIMEOUT: Duration = Duration::from_millis(500);
/// Since their last position, a courier in a town can have gone this far each second.
const TOP_SPEED_MPS: f64 = 15.0;
const NOT_KNOWN: Failure = Failure::NotFound("courier; ping first");

/// An offer of this service, with its orders.
pub struct LiveOffer {
    pub offer: Offer,
    pub orders: Vec<Order>,
}

pub struct CourierService {
    pub store: Arc<Store>,
    pub server: Arc<StateServer>,
    pub jobs: Arc<JobSync>,
    pub zones: Arc<Zones>,
}

impl CourierService {
    pub async fn ping(&self, ping: Ping) -> Result<PingResult> {
        match self.server.call(ping).await? {
            PingResult::Refused { cause } => {
                Err(Failure::invalid(format!("the ping is refused as {cause}")))
            }
            result => Ok(result),
        }
    }

    pub async fn set_max_jobs(&self, courier_id: Id, max_jobs: u8) -> Result<()> {
        require((1..=MAX_JOBS).contains(&max_jobs), "max_jobs must be from 1 to 6")?;
        let set = SetMaxJobs::builder().courier_id(courier_id).max_jobs(max_jobs).build();
        let courier = self.server.call_unless(set, &[Code::NotFound]).await?;
        courier.map(drop).ok_or(NOT_KNOWN)
    }

    pub(super) async fn record(&self, courier_id: &Id) -> Result<Option<Courier>> {
        Ok(self.server.find(GetCourier::builder().courier_id(courier_id).build()).await?)
    }

    pub async fn place(&self, courier_id: &Id) -> Result<hexrank_client::Place> {
        self.server.find(GetPlace::builder().courier_id(courier_id).build()).await?.ok_or(NOT_KNOWN)
    }

    pub async fn handover(&self, courier_id: &Id) -> Handover {
        let record = tokio::time::timeout(POSITION_TIMEOUT, self.record(courier_id)).await;
        let fix = record.ok().and_then(|record| record.ok()??.position);
        let last_seen = fix.map(|fix| LastSeen {
            place: Place { lat: fix.lat, lng: fix.lng },
            reach_m: fix.age_ms as f64 / 1000.0 * TOP_SPEED_MPS,
        });
        Handover { courier_id: courier_id.clone(), last_seen }
    }

    /// Fails unless the courier has the tags that the order requires.
    pub async fn require_tags(&self, courier_id: &Id, order_id: &OrderId) -> Result<()> {
        let order = self.store.order(order_id).await?;
        let settings = self.zones.settings(&order.zone);
        let required = order.required_tags(settings);
        if required.is_empty()
            || self
                .record(courier_id)
                .await?
                .is_some_and(|courier| order.suits(&courier.tags, settings))
        {
            return Ok(());
        }
        Err(Failure::conflict(
            Conflict::MissingTags,
            format!("the order's courier must have the tags {required:?}"),
        ))
    }

    /// Returns the offer that awaits the courier's answer, if there is one.
    pub async fn live_offer(&self, courier_id: &Id) -> Result<Option<LiveOffer>> {
        match self.record(courier_id).await?.and_then(|courier| courier.offer_id) {
            Some(offer_id) => self.find_offer(courier_id, offer_id).await,
            None => Ok(None),
        }
    }

    /// Returns `None` if the offer is from another service on the same state server.
    pub(super) async fn find_offer(
        &self,
        courier_id: &Id,
        offer_id: u64,
    ) -> Result<Option<LiveOffer>> {
        match self.own_offer(courier_id, offer_id).await {
            Err(Failure::NotFound(_)) => Ok(None),
            found => found.map(|(offer, orders)| Some(LiveOffer { offer, orders })),
        }
    }

    /// Accepts an offer, and returns the orders that the courier now has by it.
    pub async fn accept(&self, courier: &Caller, offer_id: u64) -> Result<Vec<Order>> {
        let (_, offered) = self.own_offer(&courier.id, offer_id).await?;
        let accept = AcceptOffer::builder().offer_id(offer_id).build();
        self.server.call_unless(accept, &[Code::OfferEnded]).await?.ok_or_else(offer_ended)?;
        let (mut assigned, author) = (Vec::new(), Author::Caller(courier));
        for order in offered {
            let order_id = order.order_id.clone();
            match self.jobs.note_assignment(order, &courier.id, offer_id, author).await? {
                Some(order) => assigned.push(order),
                // This order's job is released, and the courier keeps the rest of the bundle.
                None => self.jobs.schedule_sync(&order_id).await?,
            }
        }
        if assigned.is_empty() { Err(offer_ended()) } else { Ok(assigned) }
    }

    pub async fn decline(&self, courier: &Caller, offer_id: u64) -> Result<()> {
        // The offer is recorded first, or a courier who declines quickly could be offered the order
        // again.
        let (_, offered) = self.own_offer(&courier.id, offer_id).await?;
        for order in offered {
            self.jobs.note_offer(order, offer_id, Author::Caller(courier)).await?;
        }
        let decline = DeclineOffer::builder().offer_id(offer_id).build();
        self.server
            .call_unless(decline, &[Code::OfferEnded])
            .await?
            .map(drop)
            .ok_or_else(offer_ended)
    }

    /// Reads an offer and its orders, if this service made it to this courier.
    async fn own_offer(&self, courier_id: &Id, offer_id: u64) -> Result<(Offer, Vec<Order>)> {
        let offer = self.server.find(GetOffer::builder().offer_id(offer_id).build()).await?;
        let offer = offer
            .filter(|offer| offer.courier_id == *courier_id && !offer.jobs.is_empty())
            .ok_or(Failure::NotFound("offer"))?;
        let read =
            offer.jobs.iter().map(async |job_id| self.store.order(&job_id.as_str().parse()?).await);
        let orders = try_join_all(Vec::from_iter(read)).await?;
        Ok((offer, orders))
    }
}

fn offer_ended() -> Failure {
    Failure::conflict(Conflict::OfferEnded, "the offer has ended")
}
