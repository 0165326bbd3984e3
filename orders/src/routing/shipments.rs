//! A shipment's life. Its hold is placed before its row is written, so a crash between the two leaves
//! only a hold that runs out; and its row is cancelled before its hold is released.

use std::sync::Arc;
use std::time::{Duration, Instant};

use hexrank_client::{Code, ConfirmHold, GetHold, HoldState, Id, Millis, ReleaseHold, Timestamp};

use super::Day;
use super::network::{Network, Tables};
use super::remote_counters::{self, RemoteCounters};
use super::selector::{CounterStore, HoldOutcome, OptionSelector};
use super::shipment::{Fallback, ParcelOrder, RoutedOrder, Shipment, ShipmentStatus};
use crate::problem::{Problem, Result, require, require_text};
use crate::service::Tier;
use crate::store::DocumentKind;
use crate::time::after;

/// Off the order path, where nobody is waiting.
const TIMEOUT: Duration = Duration::from_secs(2);

/// Returns the network's version, and how many pairs of warehouse and product are new.
pub async fn load_network(tier: &Tier, tables: Tables) -> Result<(i64, usize)> {
    let network =
        Network::new(tables).map_err(|row_error| Problem::invalid(row_error.to_string()))?;
    tier.routing.refresh(&tier.store).await?;
    tier.routing.documents().rules.check_safety(&network)?;
    // The counters come first, or another instance might find none and turn orders away.
    let opened = remote_counters::open_stock(tier, &network).await?;
    remote_counters::maintain_departures(tier, &network).await?;
    let version = tier.store.publish_document(DocumentKind::Network, &network.tables).await?;
    remote_counters::read_availability(tier).await?;
    tier.routing.refresh(&tier.store).await.map(|()| (version, opened))
}

/// Returns the decision for this order id, whether this call made it or an earlier one.
pub async fn route(tier: &Arc<Tier>, request: ParcelOrder) -> Result<Shipment> {
    let (started, order_id) = (Instant::now(), request.order_id.clone());
    require_text("order_id", order_id.as_str(), Id::MAX_LEN)?;
    let _guard = tier.routing.order_locks.lock(order_id.clone()).await;
    if let Some(first) = tier.store.shipment(&order_id).await? {
        return Ok(first);
    }
    let (documents, settings) = (tier.routing.documents(), &tier.config.routing);
    let (network, counter_store) =
        (documents.network()?, RemoteCounters { tier, timeout: settings.state_s.into() });
    let order = RoutedOrder::new(request, network)?;
    let shipment = OptionSelector::new(settings, network, &documents, Timestamp::now())
        .decide(order, &counter_store)
        .await;
    // If the outcome of the write is unknown, so is whether the hold is wanted.
    if tier.store.write_shipment(&shipment).await? {
        tier.metrics.routing.count_decision(&shipment, started.elapsed());
        return Ok(shipment);
    }
    shipment.hold_id.into_iter().for_each(|hold_id| counter_store.abandon(hold_id));
    find(tier, &order_id).await
}

pub async fn find(tier: &Tier, order_id: &Id) -> Result<Shipment> {
    let is_valid = require_text("order_id", order_id.as_str(), Id::MAX_LEN).is_ok();
    let found = if is_valid { tier.store.shipment(order_id).await? } else { None };
    found.ok_or_else(|| Problem::not_found("shipment"))
}

/// Applies `edit` to the shipment as it now stands.
async fn change(
    tier: &Tier,
    mut before: Shipment,
    edit: impl Fn(&mut Shipment) -> Result<()>,
) -> Result<Shipment> {
    loop {
        let mut shipment = before.clone();
        edit(&mut shipment)?;
        if shipment == before {
            return Ok(shipment);
        }
        shipment.version += 1;
        if tier.store.write_shipment(&shipment).await? {
            tier.metrics.routing.count_change(&before, &shipment);
            return Ok(shipment);
        }
        before = find(tier, &before.order.order_id).await?;
    }
}

fn require_status(shipment: &Shipment, statuses: &[ShipmentStatus]) -> Result<()> {
    let wrong = || Problem::conflict("wrong_state", format!("the shipment is {}", shipment.status));
    statuses.contains(&shipment.status).then_some(()).ok_or_else(wrong)
}

/// Ends the wait for the pick, one way or the other.
async fn conclude(tier: &Tier, shipment: Shipment, status: ShipmentStatus) -> Result<Shipment> {
    let conclude = |it: &mut Shipment| {
        if it.status == ShipmentStatus::Reserved {
            (it.status, it.reserved_until) = (status, None);
        }
        Ok(())
    };
    change(tier, shipment, conclude).await
}

pub async fn confirm(tier: &Tier, mut shipment: Shipment) -> Result<Shipment> {
    if let (ShipmentStatus::Reserved, Some(hold_id)) = (shipment.status, &shipment.hold_id) {
        let confirm = ConfirmHold::builder().hold_id(hold_id).build();
        let held = tier.state.call_unless(confirm, &[Code::HoldEnded, Code::NotFound]).await?;
        shipment = conclude(
            tier,
            shipment,
            held.map_or(ShipmentStatus::Expired, |_| ShipmentStatus::Confirmed),
        )
        .await?;
    }
    require_status(&shipment, &[ShipmentStatus::Confirmed, ShipmentStatus::Delivered])
        .map(|()| shipment)
}

pub async fn cancel(tier: &Arc<Tier>, shipment: Shipment) -> Result<Shipment> {
    let cancel = |it: &mut Shipment| {
        require_status(
            it,
            &[
                ShipmentStatus::Reserved,
                ShipmentStatus::Unreserved,
                ShipmentStatus::Confirmed,
                ShipmentStatus::Cancelled,
            ],
        )?;
        (it.status, it.reserved_until, it.needs_review) = (ShipmentStatus::Cancelled, None, false);
        Ok(())
    };
    let cancelled = change(tier, shipment, cancel).await?;
    // The chores will do it if this fails.
    Ok(settle(tier, cancelled.clone()).await.unwrap_or(cancelled))
}

/// A later report corrects an earlier one.
pub async fn deliver(tier: &Tier, shipment: Shipment, day: Day) -> Result<Shipment> {
    let (decided_on, _) = Day::at(shipment.decided_at, &tier.config.routing.time_zone);
    require(day >= decided_on.plus(-1), "delivered_on is before the order")?;
    let deliver = |it: &mut Shipment| {
        require_status(it, &[ShipmentStatus::Confirmed, ShipmentStatus::Delivered])?;
        (it.status, it.delivered_on) = (ShipmentStatus::Delivered, Some(day));
        Ok(())
    };
    change(tier, shipment, deliver).await
}

pub async fn mark_reviewed(tier: &Tier, shipment: Shipment) -> Result<Shipment> {
    let mark = |it: &mut Shipment| {
        it.needs_review = false;
        Ok(())
    };
    change(tier, shipment, mark).await
}

/// Does whatever is still missing of a shipment's hold.
pub async fn settle(tier: &Arc<Tier>, shipment: Shipment) -> Result<Shipment> {
    let Some(hold_id) = shipment.hold_id.clone() else { return Ok(shipment) };
    match shipment.status {
        ShipmentStatus::Unreserved => reserve_late(tier, shipment, hold_id).await,
        ShipmentStatus::Cancelled => {
            tier.state
                .call_unless(ReleaseHold::builder().hold_id(hold_id).build(), &[Code::HoldEnded])
                .await?;
            let forget = |it: &mut Shipment| {
                it.hold_id = None;
                Ok(())
            };
            change(tier, shipment, forget).await
        }
        ShipmentStatus::Reserved => {
            let hold = tier.state.find(GetHold::builder().hold_id(hold_id).build()).await?;
            match hold.map(|it| (it.state, it.expires_at)) {
                // The state server's clock stands still while it is down.
                Some((HoldState::Held, expires_at)) => {
                    let until = expires_at.max(Some(after(Timestamp::now(), Millis::from_secs(1))));
                    let extend = |it: &mut Shipment| {
                        it.reserved_until = it.reserved_until.and(until);
                        Ok(())
                    };
                    change(tier, shipment, extend).await
                }
                Some((HoldState::Confirmed | HoldState::Consumed, _)) => {
                    conclude(tier, shipment, ShipmentStatus::Confirmed).await
                }
                _ => conclude(tier, shipment, ShipmentStatus::Expired).await,
            }
        }
        _ => Ok(shipment),
    }
}

/// If what was chosen is gone by now, or has left, it falls back again.
async fn reserve_late(tier: &Arc<Tier>, before: Shipment, hold_id: Id) -> Result<Shipment> {
    let (documents, counter_store, now) =
        (tier.routing.documents(), RemoteCounters { tier, timeout: TIMEOUT }, Timestamp::now());
    let (network, mut shipment) = (documents.network()?, before.clone());
    let selector = OptionSelector::new(&tier.config.routing, network, &documents, now);
    let held =
        match before.choice.as_ref().filter(|it| selector.is_still_possible(&before.order, it)) {
            Some(choice) => counter_store.hold(&hold_id, &choice.hold_amounts()).await,
            None => HoldOutcome::Conflict,
        };
    match held {
        HoldOutcome::Placed => selector.mark_reserved(&mut shipment),
        HoldOutcome::Unanswered => {
            return Err(Problem::unavailable("the state server", "it did not answer"));
        }
        HoldOutcome::Conflict => {
            tier.state.call(ReleaseHold::builder().hold_id(&hold_id).build()).await?;
            counter_store.read_again(selector.counters(&shipment)).await;
            selector
                .fall_back(
                    &mut shipment,
                    before.fallback.unwrap_or(Fallback::Timeout),
                    &counter_store,
                )
                .await;
        }
    }
    shipment.version += 1;
    if tier.store.write_shipment(&shipment).await? {
        tier.metrics.routing.count_change(&before, &shipment);
        return Ok(shipment);
    }
    shipment
        .hold_id
        .into_iter()
        .filter(|it| *it != hold_id)
        .for_each(|it| counter_store.abandon(it));
    Ok(before)
}
