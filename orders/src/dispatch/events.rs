//! Follows the state server's events about offers and jobs. They only make things quicker: if one
//! is missed, the order's dispatch step finds the change the next time it runs.

use futures_util::TryStreamExt;
use hexrank_client::{Event, EventFilter, EventKind, Notice, Reason};

use super::job::JobSync;
use crate::error::{Failure, Result};
use crate::model::OrderId;
use crate::state_server::StateServer;

const MAX_CONCURRENT_EVENTS: usize = 32;

/// It ends only by failing.
pub async fn follow_jobs(server: &StateServer, jobs: &JobSync) -> Result<()> {
    let filter = EventFilter::builder()
        .kinds([EventKind::Offer, EventKind::Job, EventKind::CourierLost])
        .build();
    let notices = server.client().await?.subscribe(filter, None).await?;
    let on_notice = |notice| async move {
        if let Notice::Event(event) = notice {
            handle(jobs, &event).await;
        }
        Ok(())
    };
    notices.map_err(Failure::from).try_for_each_concurrent(MAX_CONCURRENT_EVENTS, on_notice).await
}

async fn handle(jobs: &JobSync, event: &Event) {
    let order_ids = Vec::from_iter(
        event.jobs.iter().filter_map(|job_id| job_id.as_str().parse::<OrderId>().ok()),
    );
    for order_id in order_ids {
        let outcome = match (event.kind, event.reason, &event.courier_id) {
            (EventKind::Offer, Reason::Offered, _) | (EventKind::Job, Reason::Completed, _) => {
                Ok(())
            }
            (EventKind::CourierLost, _, Some(courier_id)) => {
                jobs.report_lost(&order_id, courier_id).await
            }
            _ => jobs.schedule_sync(&order_id).await,
        };
        // An order that is not in these databases belongs to another service on the same state
        // server. After any other failure, the order's dispatch step finds the change.
        if let Err(failure) = outcome {
            tracing::debug!(cause = ?failure.to_string(), "cannot follow an event about an order");
        }
    }
}
