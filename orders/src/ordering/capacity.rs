//! An order's hold on its restaurant's and its zone's counters.
//!
//! The hold is placed before the order is written and confirmed afterwards, so a hold whose order
//! was never written runs out by itself. The id of a hold that has ended cannot be used again, so
//! an id includes the number of the attempt.

use std::collections::HashSet;
use std::sync::Arc;

use hexrank_client::{Code, ConfirmHold, Error, HoldState, Id, Millis, PlaceHold, ReleaseHold};

use super::admission::Admission;
use crate::catalog::Listing;
use crate::error::{Failure, Result};
use crate::model::{Order, OrderId, Step};
use crate::state_server::StateServer;
use crate::store::Store;
use crate::support::health::Watch;

const PREFIX: &str = "order:";
const MAX_ATTEMPTS: u32 = 100;

pub struct CapacityHolds {
    store: Arc<Store>,
    server: Arc<StateServer>,
    admission: Arc<Admission>,
    /// A hold runs out after this long unless it is confirmed.
    ttl: Millis,
    watch: Watch,
}

fn hold_id(order_id: &OrderId, attempt: u32) -> Id {
    Id::new(format!("{PREFIX}{}:{attempt}", order_id.as_str())).expect("it is short")
}

impl CapacityHolds {
    pub fn new(
        store: Arc<Store>,
        server: Arc<StateServer>,
        admission: Arc<Admission>,
        step_timeout: Millis,
        watch: Watch,
    ) -> Self {
        // A hold must last until another instance has taken over the step that confirms it.
        Self { store, server, admission, ttl: Millis::new(2 * step_timeout.get()), watch }
    }

    pub async fn hold(&self, order: &Order, attempt: u32) -> Result<(), Error> {
        let amounts = hexrank_client::Amounts::from_iter(
            order.counters.iter().map(|counter_id| (counter_id.clone(), 1)),
        );
        let hold = PlaceHold::builder()
            .hold_id(hold_id(&order.order_id, attempt))
            .amounts(amounts)
            .ttl(self.ttl);
        let placed = self.server.call(hold.build()).await;
        let is_about_the_order = |error: &Error| {
            matches!(error.code(), Some(Code::NoCapacity | Code::NotFound | Code::HoldEnded))
        };
        if !placed.as_ref().is_err_and(is_about_the_order) {
            self.watch.note(&placed);
        }
        self.admission.forget_usage(&order.restaurant_id);
        placed.map(drop)
    }

    pub async fn release(&self, order: &Order) -> Result<()> {
        self.server
            .call(ReleaseHold::builder().hold_id(hold_id(&order.order_id, 0)).build())
            .await?;
        self.admission.forget_usage(&order.restaurant_id);
        Ok(())
    }

    /// Does the capacity step: confirms an open order's hold, or releases an ended order's. What it
    /// cannot do for lack of room, and the release of later attempts' holds, is left to
    /// [`Self::reconcile`].
    pub async fn settle(&self, order: &Order) -> Result<()> {
        if !order.state.is_open() {
            return self.release(order).await;
        }
        for attempt in 0..MAX_ATTEMPTS {
            let confirm = || {
                self.server
                    .call(ConfirmHold::builder().hold_id(hold_id(&order.order_id, attempt)).build())
            };
            match confirm().await.map(drop) {
                Err(error) if error.code() == Some(Code::HoldEnded) => {}
                Err(error) if error.code() == Some(Code::NotFound) => {
                    // The state server may have lost the counters too.
                    if let Some(record) = self.store.restaurant(&order.restaurant_id).await? {
                        self.admission.caps(&Listing::new(record)?).await?;
                    }
                    return match self.hold(order, attempt).await {
                        Err(error)
                            if matches!(error.code(), Some(Code::NoCapacity | Code::NotFound)) =>
                        {
                            Ok(())
                        }
                        Err(error) => Err(error.into()),
                        Ok(()) => Ok(confirm().await.map(drop)?),
                    };
                }
                outcome => return Ok(outcome?),
            }
        }
        Err(Failure::unavailable("capacity", "something keeps ending the order's holds"))
    }

    /// Makes the holds, and so the counters, agree with the open orders.
    pub async fn reconcile(&self) -> Result<()> {
        // The holds are listed first, so that an order with a confirmed hold is certain to be in
        // the database by the time that is read.
        let holds =
            Vec::from_iter(self.server.holds(PREFIX).await?.into_iter().filter_map(|hold| {
                let order_id: OrderId =
                    hold.hold_id.as_str().strip_prefix(PREFIX)?.split(':').next()?.parse().ok()?;
                Some((order_id, hold.hold_id, hold.state))
            }));
        let open: HashSet<OrderId> = self.store.open_order_ids().await?.into_iter().collect();
        for (order_id, hold_id, state) in &holds {
            if *state == HoldState::Confirmed && !open.contains(order_id) {
                self.server.call(ReleaseHold::builder().hold_id(hold_id).build()).await?;
            }
        }
        let held: HashSet<&OrderId> = holds.iter().map(|(order_id, ..)| order_id).collect();
        for order_id in open.iter().filter(|order_id| !held.contains(order_id)) {
            self.store.make_due(order_id, Step::Capacity).await?;
        }
        Ok(())
    }
}
