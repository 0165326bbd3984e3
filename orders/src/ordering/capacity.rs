//! An order's hold on its restaurant's and its zone's counters.
//!
//! The hold is placed before the order is written and confirmed afterwards, so one whose order never
//! came to be runs out by itself. An ended hold's id cannot be used again, hence the round in it.

use std::collections::HashSet;

use hexrank_client::{Code, ConfirmHold, Error, HoldState, Id, Millis, PlaceHold, ReleaseHold};

use super::{Order, OrderId, Step};
use crate::catalog::Listing;
use crate::problem::{Problem, Result};
use crate::service::Tier;

const PREFIX: &str = "order:";
const MAX_ROUNDS: u32 = 100;

fn hold_id(order_id: &OrderId, round: u32) -> Id {
    Id::new(format!("{PREFIX}{}:{round}", order_id.as_str())).expect("it is short")
}

pub async fn hold(tier: &Tier, order: &Order, round: u32) -> Result<(), Error> {
    let amounts = hexrank_client::Amounts::from_iter(
        order.counters.iter().map(|counter_id| (counter_id.clone(), 1)),
    );
    // Long enough for another instance to take over the step that confirms it.
    let life = Millis::new(2 * tier.config.saga.step_s.get());
    let hold =
        PlaceHold::builder().hold_id(hold_id(&order.order_id, round)).amounts(amounts).ttl(life);
    let placed = tier.state.call(hold.build()).await;
    tier.forget_fill(&order.restaurant_id);
    placed.map(drop)
}

pub async fn release(tier: &Tier, order: &Order) -> Result<()> {
    tier.state.call(ReleaseHold::builder().hold_id(hold_id(&order.order_id, 0)).build()).await?;
    tier.forget_fill(&order.restaurant_id);
    Ok(())
}

/// The step. What it cannot do for lack of room, and the release of later rounds, is left to [`reconcile`].
pub async fn settle(tier: &Tier, order: &Order) -> Result<()> {
    if !order.state.is_open() {
        return release(tier, order).await;
    }
    for round in 0..MAX_ROUNDS {
        let confirm = || {
            tier.state.call(ConfirmHold::builder().hold_id(hold_id(&order.order_id, round)).build())
        };
        match confirm().await.map(drop) {
            Err(error) if error.code() == Some(Code::HoldEnded) => {}
            Err(error) if error.code() == Some(Code::NotFound) => {
                // The state server may have lost the counters too.
                if let Some(record) = tier.store.restaurant(&order.restaurant_id).await? {
                    tier.caps(&Listing::new(record)?).await?;
                }
                return match hold(tier, order, round).await {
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
    Err(Problem::unavailable("capacity", "something keeps ending the order's holds"))
}

/// Makes the holds, and so the counters, agree with the open orders.
pub async fn reconcile(tier: &Tier) -> Result<()> {
    // Holds are listed first: an order that has a confirmed one is then certainly in the database.
    let holds = Vec::from_iter(tier.state.holds(PREFIX).await?.into_iter().filter_map(|hold| {
        let order_id: OrderId =
            hold.hold_id.as_str().strip_prefix(PREFIX)?.split(':').next()?.parse().ok()?;
        Some((order_id, hold.hold_id, hold.state))
    }));
    let open: HashSet<OrderId> = tier.store.open_order_ids().await?.into_iter().collect();
    for (order_id, hold_id, state) in &holds {
        if *state == HoldState::Confirmed && !open.contains(order_id) {
            tier.state.call(ReleaseHold::builder().hold_id(hold_id).build()).await?;
        }
    }
    let held: HashSet<&OrderId> = holds.iter().map(|(order_id, ..)| order_id).collect();
    for order_id in open.iter().filter(|order_id| !held.contains(order_id)) {
        tier.store.make_due(order_id, Step::Capacity).await?;
    }
    Ok(())
}
