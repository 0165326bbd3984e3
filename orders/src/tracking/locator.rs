//! Says where an order's courier is, and when they will reach the door.

use std::sync::Arc;

use hexrank_client::{Courier, GetCourier, Id, Millis, Timestamp};
use serde::Serialize;
use utoipa::ToSchema;

use crate::model::{Order, OrderId, itinerary};
use crate::state_server::StateServer;
use crate::store::Store;
use crate::support::geo::{Place, travel_minutes};
use crate::support::time::{MinuteClock, after};
use crate::zones::Zones;

pub struct CourierLocator {
    store: Arc<Store>,
    server: Arc<StateServer>,
    zones: Arc<Zones>,
}

/// Where the courier is, while the order is on its way.
#[derive(Serialize, ToSchema)]
#[schema(as = Whereabouts)]
pub struct CourierPosition {
    lat: f64,
    lng: f64,
    /// How old the position is.
    age_ms: u64,
    /// The expected arrival at the door, by straight lines through any stops before it.
    eta: Timestamp,
}

/// The parts of an order that are needed to say when it will arrive.
pub struct Destination {
    pub order_id: OrderId,
    zone: Id,
    door: Place,
}

impl Destination {
    pub fn of(order: &Order) -> Self {
        Self { order_id: order.order_id.clone(), zone: order.zone.clone(), door: order.dropoff }
    }
}

impl CourierLocator {
    pub fn new(store: Arc<Store>, server: Arc<StateServer>, zones: Arc<Zones>) -> Self {
        Self { store, server, zones }
    }

    /// Returns `None` if the courier has no fresh position, or if the state server does not answer.
    pub async fn locate(&self, courier_id: &Id, to: &Destination) -> Option<CourierPosition> {
        let courier =
            self.server.call(GetCourier::builder().courier_id(courier_id).build()).await.ok()?;
        let (fix, speed_kmh) =
            (courier.position?, self.zones.settings(&to.zone).vehicle(&courier.tags).speed_kmh);
        let here = Place { lat: fix.lat, lng: fix.lng };
        let minutes = self.minutes_by_other_stops(&courier, here, to).await;
        let minutes =
            minutes.unwrap_or_else(|| travel_minutes(here.distance_m(to.door), speed_kmh));
        let eta = after(Timestamp::now(), Millis::new((minutes * 60_000.0) as u64));
        Some(CourierPosition { lat: fix.lat, lng: fix.lng, age_ms: fix.age_ms, eta })
    }

    /// Returns `None` unless the courier has other orders too, and all of them can be read.
    async fn minutes_by_other_stops(
        &self,
        courier: &Courier,
        from: Place,
        to: &Destination,
    ) -> Option<f64> {
        if courier.jobs.len() < 2 {
            return None;
        }
        let held = self.store.orders_held_by(courier).await.ok()??;
        let visits = itinerary::visits(
            from,
            &held,
            &courier.tags,
            self.zones.settings(&to.zone),
            MinuteClock(Timestamp::now()),
        );
        visits
            .iter()
            .rfind(|visit| visit.order.order_id == to.order_id)
            .map(|visit| visit.arrives_at)
    }
}
