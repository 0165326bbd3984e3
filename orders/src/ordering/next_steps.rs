//! Works out which steps a change of an order calls for.

use hexrank_client::Millis;

use crate::config::DispatchSettings;
use crate::model::{Event, Order, ScheduledStep, Step};
use crate::support::time::after;

/// Decides the steps that follow a change, by how the service is deployed.
pub struct NextSteps {
    /// With several databases, restaurants list their orders from copies.
    pub has_restaurant_copies: bool,
    /// The fingerprints of the URLs that are notified.
    pub webhook_urls: Vec<u64>,
}

impl NextSteps {
    /// `before` is `None` for an order that is being placed.
    pub fn following(
        &self,
        before: Option<&Order>,
        order: &Order,
        event: &Event,
        dispatch: &DispatchSettings,
    ) -> Vec<ScheduledStep> {
        let at_once = [
            (
                Step::Payment,
                differs(before, order, Order::next_payment_action)
                    && order.next_payment_action().is_some(),
            ),
            (Step::Capacity, differs(before, order, |order| order.state.is_open())),
            (
                Step::RestaurantCopy,
                self.has_restaurant_copies
                    && order.was_sent
                    && (event.is_status() || differs(before, order, Order::is_erased)),
            ),
        ];
        let notifications = self
            .webhook_urls
            .iter()
            .map(|&url| (Step::Notify { version: order.version, url }, event.is_for_webhooks()));
        let timer =
            differs(before, order, |order| order.deadline).then_some((Step::Timer, order.deadline));
        let needed = at_once.into_iter().chain(notifications).filter(|(_, is_needed)| *is_needed);
        let job_sync = before.and_then(|before| delay_of_job_sync(before, order, dispatch));
        let job_sync = job_sync.map(|delay| (Step::Dispatch, Some(after(event.at, delay))));
        needed.map(|(step, _)| (step, Some(event.at))).chain(timer).chain(job_sync).collect()
    }
}

fn differs<T: PartialEq>(
    before: Option<&Order>,
    order: &Order,
    aspect: impl Fn(&Order) -> T,
) -> bool {
    before.is_none_or(|before| aspect(before) != aspect(order))
}

/// Returns how soon the order must be compared with its job on the state server. That is at once if
/// the server may have something to undo. Otherwise the server's events prompt the comparison, and
/// the delay only covers an event that is missed.
fn delay_of_job_sync(before: &Order, order: &Order, settings: &DispatchSettings) -> Option<Millis> {
    let at_once = Millis::new(0);
    let is_offered = order.delivery.last_offer > before.delivery.last_offer;
    match (before.is_for_courier(), order.is_for_courier()) {
        (false, true) => Some(settings.check_s),
        (true, false) => Some(at_once),
        (false, false) => is_offered.then_some(at_once),
        _ if order.delivery.dismissed_offer != before.delivery.dismissed_offer => Some(at_once),
        _ => (is_offered && !order.delivery.offers.is_empty()).then_some(settings.offer_s),
    }
}
