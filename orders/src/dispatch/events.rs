//! What the state server's events mean for orders. They only make things quicker: one that is
//! missed is made up for when the order's step next looks.

use std::sync::Arc;
use std::time::Duration;

use futures_util::TryStreamExt;
use hexrank_client::{Event, EventFilter, EventKind, Notice, Reason};

use super::job::report_lost;
use crate::ordering::{OrderId, Step};
use crate::problem::{Problem, Result};
use crate::service::Tier;

const AT_ONCE: usize = 32;

pub async fn follow_couriers(tier: Arc<Tier>) {
    loop {
        if let Err(problem) = follow(&tier).await {
            tracing::debug!(cause = ?problem.to_string(), "cannot follow the state server's events");
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

async fn follow(tier: &Tier) -> Result<()> {
    let filter = EventFilter::builder()
        .kinds([EventKind::Offer, EventKind::Job, EventKind::CourierLost])
        .build();
    let notices = tier.state.client().await?.subscribe(filter, None).await?;
    let take = |notice| async move {
        if let Notice::Event(event) = notice { take_in(tier, &event).await } else { Ok(()) }
    };
    notices.map_err(Problem::from).try_for_each_concurrent(AT_ONCE, take).await
}

async fn take_in(tier: &Tier, event: &Event) -> Result<()> {
    let order_ids = Vec::from_iter(
        event.jobs.iter().filter_map(|job_id| job_id.as_str().parse::<OrderId>().ok()),
    );
    for order_id in order_ids {
        let taken = match (event.kind, event.reason, &event.courier_id) {
            (EventKind::Offer, Reason::Offered, _) | (EventKind::Job, Reason::Completed, _) => {
                Ok(())
            }
            (EventKind::CourierLost, _, Some(courier_id)) => {
                report_lost(tier, &order_id, courier_id).await
            }
            _ => tier.store.make_due(&order_id, Step::Dispatch).await,
        };
        taken.or_else(|problem| if problem.code == "not_found" { Ok(()) } else { Err(problem) })?;
    }
    Ok(())
}
