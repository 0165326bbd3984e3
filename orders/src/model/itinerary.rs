//! The pickups and dropoffs that a courier has yet to make, and when they will get to each.

use hexrank_client::Id;

use super::order::{Order, State};
use super::rationale::StopKind;
use crate::config::DispatchSettings;
use crate::support::geo::{Place, travel_minutes};
use crate::support::time::{MinuteClock, in_minutes};

/// A pickup or a dropoff that a courier has yet to make. Its times are minutes from now.
pub struct Visit<'a> {
    pub order: &'a Order,
    pub kind: StopKind,
    pub place: Place,
    pub planned_at: f64,
    pub arrives_at: f64,
    /// When the food changes hands.
    pub at: f64,
    pub leaves_at: f64,
}

/// Lists the visits for the orders that a courier holds, in the sequence of their latest offers,
/// and times them by the straight line.
pub fn visits<'a>(
    mut from: Place,
    held: &'a [Order],
    courier_tags: &[Id],
    settings: &DispatchSettings,
    clock: MinuteClock,
) -> Vec<Visit<'a>> {
    let visit = |order: &'a Order, kind, place| {
        let mut stops = held.iter().rev().flat_map(|order| &order.delivery.stops);
        let stop = stops.find(|stop| stop.order_id == order.order_id && stop.kind == kind);
        let planned_at = clock.minutes_until(stop.map_or(order.promised_at, |stop| stop.at));
        Visit { order, kind, place, planned_at, arrives_at: 0.0, at: 0.0, leaves_at: 0.0 }
    };
    let pickups = held
        .iter()
        .filter(|order| order.state != State::PickedUp)
        .map(|order| visit(order, StopKind::Pickup, order.pickup));
    let mut visits = Vec::from_iter(
        pickups.chain(held.iter().map(|order| visit(order, StopKind::Dropoff, order.dropoff))),
    );
    visits.sort_by(|a, b| a.planned_at.total_cmp(&b.planned_at));
    let (mut minutes, speed_kmh) = (0.0, settings.vehicle(courier_tags).speed_kmh);
    for visit in &mut visits {
        let (stay, ready_at) = match visit.kind {
            StopKind::Pickup => (
                settings.pickup_s,
                visit.order.ready_at.map_or(0.0, |ready_at| clock.minutes_until(ready_at)),
            ),
            StopKind::Dropoff => (settings.dropoff_s, 0.0),
        };
        visit.arrives_at = minutes + travel_minutes(from.distance_m(visit.place), speed_kmh);
        visit.at = ready_at.max(visit.arrives_at + in_minutes(stay) / 2.0);
        visit.leaves_at = visit.at + in_minutes(stay) / 2.0;
        (from, minutes) = (visit.place, visit.leaves_at);
    }
    visits
}
