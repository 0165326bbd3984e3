//! The kinds of step, and which of them a change calls for.

use std::fmt;

use hexrank_client::Millis;

use super::{Event, EventKind, Order};
use crate::fingerprint::fingerprint;
use crate::service::Tier;
use crate::store::{ScheduledStep, WorkerPool};
use crate::time::after;

/// Its text is stored.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Step {
    Payment,
    Dispatch,
    Capacity,
    Timer,
    /// Brings the restaurant's copy up to date.
    RestaurantCopy,
    /// Sends the event of this version to the URL of this fingerprint.
    Notify {
        version: i64,
        url: u64,
    },
}

impl Step {
    const PLAIN: [(Self, &str); 5] = [
        (Self::Payment, "payment"),
        (Self::Dispatch, "dispatch"),
        (Self::Capacity, "capacity"),
        (Self::Timer, "timer"),
        (Self::RestaurantCopy, "copy"),
    ];

    pub fn parse(text: &str) -> Option<Self> {
        let Some((version, url)) =
            text.strip_prefix("notify/").and_then(|rest| rest.split_once('/'))
        else {
            return Self::PLAIN.into_iter().find(|(_, name)| *name == text).map(|(step, _)| step);
        };
        Some(Self::Notify {
            version: version.parse().ok()?,
            url: u64::from_str_radix(url, 16).ok()?,
        })
    }

    pub fn worker_pool(self) -> WorkerPool {
        match self {
            Self::Payment => WorkerPool::Payments,
            Self::Notify { .. } => WorkerPool::Webhooks,
            _ => WorkerPool::Internal,
        }
    }
}

impl fmt::Display for Step {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Notify { version, url } => write!(formatter, "notify/{version}/{url:x}"),
            plain => Self::PLAIN
                .iter()
                .filter(|(step, _)| step == plain)
                .try_for_each(|(_, name)| formatter.write_str(name)),
        }
    }
}

pub(super) fn following(
    tier: &Tier,
    before: Option<&Order>,
    order: &Order,
    event: &Event,
) -> Vec<ScheduledStep> {
    fn differs<T: PartialEq>(
        before: Option<&Order>,
        order: &Order,
        aspect: impl Fn(&Order) -> T,
    ) -> bool {
        before.is_none_or(|before| aspect(before) != aspect(order))
    }
    let at_once = [
        (
            Step::Payment,
            differs(before, order, Order::next_payment_action)
                && order.next_payment_action().is_some(),
        ),
        (Step::Capacity, differs(before, order, |it| it.state.is_open())),
        (Step::RestaurantCopy, tier.store.shards.len() > 1 && order.was_sent && event.is_status()),
    ];
    let notifications = tier.config.webhooks.iter().map(|url| {
        (
            Step::Notify { version: order.version, url: fingerprint(url) },
            event.kind != EventKind::Detail,
        )
    });
    let timer = differs(before, order, |it| it.deadline).then_some((Step::Timer, order.deadline));
    let called_for = at_once.into_iter().chain(notifications).filter(|(_, is_needed)| *is_needed);
    let dispatch = before.and_then(|before| next_look_at_job(tier, before, order));
    let dispatch = dispatch.map(|pause| (Step::Dispatch, Some(after(event.at, pause))));
    called_for.map(|(step, _)| (step, Some(event.at))).chain(timer).chain(dispatch).collect()
}

/// At once if the state server may have something to undo. Otherwise its events say when, and the
/// pause is for one that is missed.
fn next_look_at_job(tier: &Tier, before: &Order, order: &Order) -> Option<Millis> {
    let (settings, at_once) = (tier.config.dispatch_in(&order.zone), Millis::new(0));
    let is_offered = order.delivery.last_offer > before.delivery.last_offer;
    match (before.is_for_courier(), order.is_for_courier()) {
        (false, true) => Some(settings.check_s),
        (true, false) => Some(at_once),
        (false, false) => is_offered.then_some(at_once),
        _ if order.delivery.dismissed_offer != before.delivery.dismissed_offer => Some(at_once),
        _ => (is_offered && !order.delivery.offers.is_empty()).then_some(settings.offer_s),
    }
}
