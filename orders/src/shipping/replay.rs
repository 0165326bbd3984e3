//! Works out what a rule set would have done to the decisions in the log.

use hexrank_client::{Id, Timestamp};
use serde::Serialize;
use utoipa::ToSchema;

use crate::config::RoutingSettings;
use crate::error::Result;
use crate::routing::Documents;
use crate::routing::rules::{Rule, RuleSet, winner};
use crate::routing::selector::OptionSelector;
use crate::routing::shipment::{Shipment, ShippingOption};
use crate::store::{ShipmentCursor, Store};

const PAGE_LEN: usize = 500;
const MAX_EXAMPLES: usize = 20;

/// Compares a rule set with the one in force, on the options, prices and stock that each decision
/// had.
#[derive(Default, Serialize, ToSchema)]
pub struct Replay {
    decisions: u64,
    changed: u64,
    /// The number of changed decisions that would have no option left, and would go to the fallback
    /// or be unfilled.
    lose_all_options: u64,
    /// The number of changed decisions that have no option now, and would have one.
    gain_an_option: u64,
    /// The change in the cost of shipping. This and the on-time rates count only decisions that
    /// have an option either way.
    shipping_change_minor: i64,
    /// The change in the cost of shipping plus the expected penalty, over the same decisions.
    cost_change_minor: i64,
    on_time_before: Option<f64>,
    on_time_after: Option<f64>,
    /// The order ids of the latest decisions that would change.
    examples: Vec<Id>,
}

/// Replays the latest `limit` decisions. A rule counts unless it has ended, even if it has not
/// begun.
pub async fn replay(
    store: &Store,
    documents: &Documents,
    settings: &RoutingSettings,
    proposed: &RuleSet,
    limit: usize,
) -> Result<Replay> {
    let now = Timestamp::now();
    let selector = OptionSelector::new(settings, documents.network()?, documents, now);
    let sets: [Vec<&Rule>; 2] = [&*documents.rules, proposed].map(|set| {
        let lasting = set.rules.iter().filter(|rule| rule.until.is_none_or(|until| now < until));
        lasting.chain(selector.overrides_in_force()).collect()
    });
    let (mut report, mut compared, mut on_time, mut cost_change) =
        (Replay::default(), 0.0, [0.0; 2], 0.0);
    let mut cursor = None;
    while let page @ [.., last] = &store
        .list_shipments(None, cursor.as_ref(), PAGE_LEN.min(limit - report.decisions as usize))
        .await?[..]
    {
        cursor = Some(ShipmentCursor::at(last));
        for Shipment { order, options, .. } in page {
            let [before, after] = sets.each_ref().map(|rules| winner(rules, order, options));
            report.decisions += 1;
            if before != after {
                report.changed += 1;
                report
                    .examples
                    .extend((report.examples.len() < MAX_EXAMPLES).then(|| order.order_id.clone()));
            }
            match (before, after) {
                (Some(before), Some(after)) => {
                    let cost = |option: &ShippingOption| {
                        option.cost_minor(settings.late_penalty_minor.into())
                    };
                    report.shipping_change_minor += after.shipping_minor - before.shipping_minor;
                    cost_change += cost(after) - cost(before);
                    (compared, on_time) =
                        (compared + 1.0, [on_time[0] + before.on_time, on_time[1] + after.on_time]);
                }
                (Some(_), None) => report.lose_all_options += 1,
                (None, Some(_)) => report.gain_an_option += 1,
                (None, None) => {}
            }
        }
    }
    let [on_time_before, on_time_after] =
        on_time.map(|sum| (compared > 0.0).then(|| sum / compared));
    Ok(Replay {
        cost_change_minor: cost_change.round() as i64,
        on_time_before,
        on_time_after,
        ..report
    })
}
