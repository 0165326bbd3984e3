//! The metrics of placing and changing orders.

use prometheus_client::registry::Registry;

use crate::model::Order;
use crate::support::metrics::{Labelled, labelled};

#[derive(Clone)]
pub struct OrderMetrics {
    pub(super) transitions: Labelled,
    pub(super) refused_placements: Labelled,
    offer_answers: Labelled,
}

impl OrderMetrics {
    pub fn register(registry: &mut Registry) -> Self {
        Self {
            transitions: labelled(
                registry,
                "transitions",
                "Orders that came into a state",
                "state",
            ),
            refused_placements: labelled(
                registry,
                "refused_placements",
                "Orders not taken",
                "code",
            ),
            offer_answers: labelled(
                registry,
                "offer_answers",
                "What came of offering an order",
                "answer",
            ),
        }
    }

    pub(super) fn count_change(&self, before: &Order, order: &Order) {
        if order.state != before.state {
            self.transitions.count(order.state);
        }
        let (before, now) = (&before.delivery, &order.delivery);
        if now.assignment.is_some() && now.assignment != before.assignment {
            self.offer_answers.count("accepted");
        } else if now.offers.is_empty() && !before.offers.is_empty() {
            self.offer_answers.count(if now.tried == before.tried {
                "withdrawn"
            } else {
                "missed"
            });
        }
    }
}
