//! Takes a shipment from its decision to its delivery.
//!
//! Its hold is placed before its row is written, so a crash between the two leaves only a hold that
//! runs out. Likewise, its row is cancelled before its hold is released.

use std::sync::Arc;
use std::time::{Duration, Instant};

use hexrank_client::{Code, ConfirmHold, GetHold, HoldState, Id, Millis, ReleaseHold, Timestamp};

use super::document_cache::DocumentCache;
use super::metrics::ShippingMetrics;
use super::remote_counters::RemoteCounters;
use crate::config::RoutingSettings;
use crate::error::{Conflict, Failure, Result, require, require_text};
use crate::routing::Day;
use crate::routing::selector::{CounterStore, HoldOutcome, OptionSelector};
use crate::routing::shipment::{
    Fallback, ParcelOrder, RoutedOrder, Shipment, ShipmentKey, ShipmentStatus,
};
use crate::state_server::StateServer;
use crate::store::{ShipmentCursor, Store};
use crate::support::keyed_locks::KeyedLocks;
use crate::support::time::after;

/// A late reservation waits this long for the state server, since no caller is waiting for it.
const TIMEOUT: Duration = Duration::from_secs(2);
const NOT_FOUND: Failure = Failure::NotFound("shipment");

pub struct ShipmentService {
    store: Arc<Store>,
    server: Arc<StateServer>,
    documents: Arc<DocumentCache>,
    counters: Arc<RemoteCounters>,
    settings: RoutingSettings,
    metrics: ShippingMetrics,
    order_locks: KeyedLocks<ShipmentKey>,
}

impl ShipmentService {
    pub fn new(
        store: Arc<Store>,
        server: Arc<StateServer>,
        documents: Arc<DocumentCache>,
        counters: Arc<RemoteCounters>,
        settings: RoutingSettings,
        metrics: ShippingMetrics,
    ) -> Self {
        Self {
            store,
            server,
            documents,
            counters,
            settings,
            metrics,
            order_locks: KeyedLocks::default(),
        }
    }

    /// Returns the decision for this order id, whether this call made it or an earlier one.
    pub async fn route(&self, shop: Option<Id>, request: ParcelOrder) -> Result<Shipment> {
        require_text("order_id", request.order_id.as_str(), Id::MAX_LEN)?;
        let (started, key) = (Instant::now(), ShipmentKey::new(shop.as_ref(), &request.order_id));
        let _guard = self.order_locks.lock(key.clone()).await;
        if let Some(first) = self.store.shipment(key.clone()).await? {
            return Ok(first);
        }
        let (documents, settings) = (self.documents.current(), &self.settings);
        let (network, counter_store) =
            (documents.network()?, self.counters.with_timeout(settings.state_s.into()));
        let order = RoutedOrder { shop, ..RoutedOrder::new(request, network)? };
        let shipment = OptionSelector::new(settings, network, &documents, Timestamp::now())
            .decide(order, &counter_store)
            .await;
        // If the write fails its outcome is unknown, so the hold is kept in case it is wanted.
        if self.store.write_shipment(&shipment).await? {
            self.metrics.count_decision(&shipment, started.elapsed());
            return Ok(shipment);
        }
        shipment.hold_id.into_iter().for_each(|hold_id| counter_store.abandon(hold_id));
        self.read(key).await
    }

    /// Finds a shop's shipment. Without a shop it finds the one that has no shop, or else that of
    /// the only shop that has used the id.
    pub async fn find(&self, shop: Option<&Id>, order_id: &Id) -> Result<Shipment> {
        require_text("order_id", order_id.as_str(), Id::MAX_LEN).map_err(|_| NOT_FOUND)?;
        match self.read(ShipmentKey::new(shop, order_id)).await {
            Err(Failure::NotFound(_)) if shop.is_none() => {}
            found => return found,
        }
        let mut found = self.store.shops_shipments(order_id).await?;
        if found.len() > 1 {
            let detail = "several shops have this order id; name one with ?shop=";
            return Err(Failure::conflict(Conflict::AmbiguousId, detail));
        }
        found.pop().ok_or(NOT_FOUND)
    }

    async fn read(&self, key: ShipmentKey) -> Result<Shipment> {
        self.store.shipment(key).await?.ok_or(NOT_FOUND)
    }

    pub async fn list(
        &self,
        shop: Option<&Id>,
        after: Option<&ShipmentCursor>,
        limit: usize,
    ) -> Result<Vec<Shipment>> {
        self.store.list_shipments(shop, after, limit).await
    }

    /// Lists the shipments that are marked for review, by key and starting after `after`.
    pub async fn for_review(&self, after: &str, limit: usize) -> Result<Vec<Shipment>> {
        self.store.shipments_for_review(after, limit).await
    }

    /// Applies `edit` to the shipment as it now stands.
    async fn change(
        &self,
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
            if self.store.write_shipment(&shipment).await? {
                self.metrics.count_change(&before, &shipment);
                return Ok(shipment);
            }
            before = self.read(before.order.key()).await?;
        }
    }

    /// Moves a shipment that is still reserved to `status`, which ends the wait for its pick.
    async fn conclude(&self, shipment: Shipment, status: ShipmentStatus) -> Result<Shipment> {
        let conclude = |shipment: &mut Shipment| {
            if shipment.status == ShipmentStatus::Reserved {
                (shipment.status, shipment.reserved_until) = (status, None);
            }
            Ok(())
        };
        self.change(shipment, conclude).await
    }

    pub async fn confirm(&self, mut shipment: Shipment) -> Result<Shipment> {
        if let (ShipmentStatus::Reserved, Some(hold_id)) = (shipment.status, &shipment.hold_id) {
            let confirm = ConfirmHold::builder().hold_id(hold_id).build();
            let held = self.server.call_unless(confirm, &[Code::HoldEnded, Code::NotFound]).await?;
            shipment = self
                .conclude(
                    shipment,
                    held.map_or(ShipmentStatus::Expired, |_| ShipmentStatus::Confirmed),
                )
                .await?;
        }
        require_status(&shipment, &[ShipmentStatus::Confirmed, ShipmentStatus::Delivered])
            .map(|()| shipment)
    }

    pub async fn cancel(&self, shipment: Shipment) -> Result<Shipment> {
        let cancel = |shipment: &mut Shipment| {
            require_status(
                shipment,
                &[
                    ShipmentStatus::Reserved,
                    ShipmentStatus::Unreserved,
                    ShipmentStatus::Confirmed,
                    ShipmentStatus::Cancelled,
                ],
            )?;
            (shipment.status, shipment.reserved_until, shipment.needs_review) =
                (ShipmentStatus::Cancelled, None, false);
            Ok(())
        };
        let cancelled = self.change(shipment, cancel).await?;
        // If the hold cannot be released now, maintenance releases it later.
        Ok(self.settle(cancelled.clone()).await.unwrap_or(cancelled))
    }

    /// Records the day of delivery. A later report corrects an earlier one.
    pub async fn deliver(&self, shipment: Shipment, day: Day) -> Result<Shipment> {
        let (decided_on, _) = Day::at(shipment.decided_at, &self.settings.time_zone);
        require(day >= decided_on.plus(-1), "delivered_on is before the order")?;
        let documents = self.documents.current();
        let zones = documents.network()?.warehouses.values().map(|warehouse| &warehouse.zone);
        let has_begun = |zone| day <= Day::at(Timestamp::now(), zone).0;
        require(
            zones.chain([&self.settings.time_zone]).any(has_begun),
            "delivered_on is in the future, in routing.time_zone and at every warehouse",
        )?;
        let deliver = |shipment: &mut Shipment| {
            require_status(shipment, &[ShipmentStatus::Confirmed, ShipmentStatus::Delivered])?;
            (shipment.status, shipment.delivered_on) = (ShipmentStatus::Delivered, Some(day));
            Ok(())
        };
        self.change(shipment, deliver).await
    }

    pub async fn mark_reviewed(&self, shipment: Shipment) -> Result<Shipment> {
        let mark = |shipment: &mut Shipment| {
            shipment.needs_review = false;
            Ok(())
        };
        self.change(shipment, mark).await
    }

    /// Brings a shipment and its hold into agreement.
    pub async fn settle(&self, shipment: Shipment) -> Result<Shipment> {
        let Some(hold_id) = shipment.hold_id.clone() else { return Ok(shipment) };
        match shipment.status {
            ShipmentStatus::Unreserved => self.reserve_late(shipment, hold_id).await,
            ShipmentStatus::Cancelled => {
                self.server
                    .call_unless(
                        ReleaseHold::builder().hold_id(hold_id).build(),
                        &[Code::HoldEnded],
                    )
                    .await?;
                let forget = |shipment: &mut Shipment| {
                    shipment.hold_id = None;
                    Ok(())
                };
                self.change(shipment, forget).await
            }
            ShipmentStatus::Reserved => {
                let hold = self.server.find(GetHold::builder().hold_id(hold_id).build()).await?;
                match hold.map(|hold| (hold.state, hold.expires_at)) {
                    // The hold can outlast `reserved_until`, since the state server's clock stands
                    // still while it is down.
                    Some((HoldState::Held, expires_at)) => {
                        let until =
                            expires_at.max(Some(after(Timestamp::now(), Millis::from_secs(1))));
                        let extend = |shipment: &mut Shipment| {
                            shipment.reserved_until = shipment.reserved_until.and(until);
                            Ok(())
                        };
                        self.change(shipment, extend).await
                    }
                    Some((HoldState::Confirmed | HoldState::Consumed, _)) => {
                        self.conclude(shipment, ShipmentStatus::Confirmed).await
                    }
                    _ => self.conclude(shipment, ShipmentStatus::Expired).await,
                }
            }
            _ => Ok(shipment),
        }
    }

    /// Reserves a shipment that was left unreserved. If its option is gone by now, or has left, it
    /// takes the fallback again.
    async fn reserve_late(&self, before: Shipment, hold_id: Id) -> Result<Shipment> {
        let (documents, counter_store, now) =
            (self.documents.current(), self.counters.with_timeout(TIMEOUT), Timestamp::now());
        let (network, mut shipment) = (documents.network()?, before.clone());
        let selector = OptionSelector::new(&self.settings, network, &documents, now);
        let held = match before
            .choice
            .as_ref()
            .filter(|choice| selector.is_still_possible(&before.order, choice))
        {
            Some(choice) => counter_store.hold(&hold_id, &choice.hold_amounts()).await,
            None => HoldOutcome::Conflict,
        };
        match held {
            HoldOutcome::Placed => selector.mark_reserved(&mut shipment),
            HoldOutcome::Unanswered => {
                return Err(Failure::unavailable("the state server", "it did not answer"));
            }
            HoldOutcome::Conflict => {
                self.server.call(ReleaseHold::builder().hold_id(&hold_id).build()).await?;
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
        if self.store.write_shipment(&shipment).await? {
            self.metrics.count_change(&before, &shipment);
            return Ok(shipment);
        }
        shipment
            .hold_id
            .into_iter()
            .filter(|new_id| *new_id != hold_id)
            .for_each(|new_id| counter_store.abandon(new_id));
        Ok(before)
    }
}

fn require_status(shipment: &Shipment, statuses: &[ShipmentStatus]) -> Result<()> {
    let wrong =
        || Failure::conflict(Conflict::WrongState, format!("the shipment is {}", shipment.status));
    statuses.contains(&shipment.status).then_some(()).ok_or_else(wrong)
}
