//! The courier's side of dispatch: pings, and reading and answering offers.

use std::sync::Arc;

use hexrank_client::{
    AcceptOffer, Code, DeclineOffer, GetCourier, GetOffer, Id, Offer, Ping, PingResult, SetMaxJobs,
};

use super::job::JobSync;
use crate::auth::Caller;
use crate::error::{Conflict, Failure, Result, require};
use crate::model::Order;
use crate::ordering::Author;
use crate::state_server::StateServer;
use crate::store::Store;

/// A courier may have a full bundle, and accept the next one on the way.
const MAX_JOBS: u8 = 6;

pub struct CourierService {
    store: Arc<Store>,
    server: Arc<StateServer>,
    jobs: Arc<JobSync>,
}

impl CourierService {
    pub fn new(store: Arc<Store>, server: Arc<StateServer>, jobs: Arc<JobSync>) -> Self {
        Self { store, server, jobs }
    }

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
        courier.map(drop).ok_or(Failure::NotFound("courier; ping first"))
    }

    /// Returns the offer that awaits the courier's answer, if there is one, with its orders.
    pub async fn live_offer(&self, courier_id: &Id) -> Result<Option<(Offer, Vec<Order>)>> {
        let courier =
            self.server.find(GetCourier::builder().courier_id(courier_id).build()).await?;
        let Some(offer_id) = courier.and_then(|courier| courier.offer_id) else { return Ok(None) };
        match self.own_offer(courier_id, offer_id).await {
            // The offer is from another service on the same state server.
            Err(Failure::NotFound(_)) => Ok(None),
            found => found.map(Some),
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
        let mut orders = Vec::new();
        for job_id in &offer.jobs {
            orders.push(self.store.order(&job_id.as_str().parse()?).await?);
        }
        Ok((offer, orders))
    }
}

fn offer_ended() -> Failure {
    Failure::conflict(Conflict::OfferEnded, "the offer has ended")
}
