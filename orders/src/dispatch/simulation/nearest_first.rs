//! The usual simple rule, against which the planner is measured.

use crate::dispatch::planner::{Rules, Situation, TravelTimes};

#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    /// Orders take their turns by when they are ready, as soon as they are placed.
    AtPlacement,
    /// They take the same turns, but each is held back until its courier must leave.
    JustInTime,
    /// They are held back too, and the one that can be picked up soonest and nearest goes first.
    /// That keeps couriers from crossing the town for the oldest order when they are short.
    ClosestPairFirst,
}

impl Form {
    pub const ALL: [Self; 3] = [Self::AtPlacement, Self::JustInTime, Self::ClosestPairFirst];
}

/// Gives each order to the nearest idle courier who can pick it up within their shift. Returns the
/// couriers and their orders.
pub fn assign(
    situation: &Situation,
    rules: &Rules,
    travel: &impl TravelTimes,
    form: Form,
) -> Vec<(usize, usize)> {
    let Situation { orders, couriers, .. } = situation;
    let is_idle =
        |number: &usize| couriers[*number].free_at <= 0.0 && couriers[*number].load.is_empty();
    let mut idle = Vec::from_iter((0..couriers.len()).filter(is_idle));
    let nearest = |number: usize, idle: &[usize]| {
        let order = &orders[number];
        let pickups = idle.iter().filter(|courier| !order.excluded_couriers.contains(courier)).map(
            |courier| {
                (
                    travel.minutes(0, couriers[*courier].site, order.pickup)
                        + rules.pickup_minutes / 2.0,
                    *courier,
                )
            },
        );
        let possible =
            pickups.filter(|(at, courier)| at.max(order.ready_at) <= couriers[*courier].shift_end);
        possible.min_by(|a, b| a.0.total_cmp(&b.0))
    };
    let turn = |number: usize| match form {
        Form::ClosestPairFirst => {
            nearest(number, &idle).map_or(f64::INFINITY, |(at, _)| at.max(orders[number].ready_at))
        }
        _ => orders[number].ready_at,
    };
    let is_taken = |order: &usize| couriers.iter().any(|courier| courier.load.contains(order));
    let waiting = (0..orders.len()).filter(|order| !is_taken(order));
    let (mut waiting, mut offers) =
        (Vec::from_iter(waiting.map(|order| (turn(order), order))), Vec::new());
    waiting.sort_by(|a, b| a.0.total_cmp(&b.0));
    for (_, order) in waiting {
        if let Some((at, courier)) = nearest(order, &idle)
            && (form == Form::AtPlacement || orders[order].ready_at - at <= rules.lead_minutes)
        {
            idle.retain(|other| *other != courier);
            offers.push((courier, order));
        }
    }
    offers
}
