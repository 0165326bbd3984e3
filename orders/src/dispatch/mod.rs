//! Finding each accepted order a courier: the nearest free one, and then the next.
//!
//! The state server decides who has the job, which bears the order's id. The step compares the two
//! and mends whichever is behind, so a crash between them is repaired like any other difference.

mod news;

use hexrank_client::{
    BaseStatus, CancelOffer, Code, CompleteJob, GetCourier, GetJob, Id, Job, JobState, MakeOffer,
    Millis, OfferNearest, ReleaseJob, Timestamp,
};

pub use news::follow_couriers;

use crate::ordering::{Author, Input, Order, State, Step, after};
use crate::problem::Result;
use crate::service::Tier;

const AUTHOR: Author<'_> = Author::Step(Step::Dispatch);
/// The state server reports a lost courier far sooner. This is for when that report was missed.
const GONE_AFTER: Millis = Millis::from_secs(300);
const NOBODY: [Code; 7] = [
    Code::NobodyFree,
    Code::JobTaken,
    Code::NotFound,
    Code::CourierUnavailable,
    Code::CourierBlocked,
    Code::CourierHasOffer,
    Code::NoRoom,
];

/// The step. Returns when to look again, if ever.
pub async fn attend(tier: &Tier, order: Order) -> Result<Option<Timestamp>> {
    let job = tier
        .state
        .call_unless(GetJob::builder().job_id(order.order_id.job_id()).build(), &[Code::NotFound])
        .await?;
    let (job, settings) = (
        job.filter(|job| matches!(job.state, JobState::Offered | JobState::Assigned)),
        &tier.config.dispatch,
    );
    let pause = match job {
        None if !order.is_for_courier() => return Ok(None),
        Some(job) if !order.is_for_courier() || job.offer_id <= order.delivery.dismissed_offer => {
            let has_ended = end(tier, &order, &job).await?;
            if has_ended && !order.is_for_courier() {
                return Ok(None);
            }
            Millis::new(0)
        }
        Some(Job { state: JobState::Offered, courier_id, offer_id, .. }) => {
            tier.change(order, Input::Offered { courier_id, offer_id }, AUTHOR).await?;
            settings.offer_s
        }
        Some(Job { courier_id, offer_id, .. }) => {
            let order = match tier
                .change(order, Input::Assigned { courier_id: courier_id.clone(), offer_id }, AUTHOR)
                .await
            {
                Err(problem) if problem.status == 409 => return Ok(Some(Timestamp::now())),
                changed => changed?,
            };
            if is_gone(tier, &courier_id).await? {
                lose(tier, order, courier_id).await?
            } else {
                settings.check_s
            }
        }
        None => match order.courier_id().cloned() {
            Some(courier_id) => lose(tier, order, courier_id).await?,
            None => offer(tier, order).await?,
        },
    };
    Ok(Some(after(Timestamp::now(), pause)))
}

/// False if the job has changed meanwhile.
async fn end(
    tier: &Tier,
    order: &Order,
    Job { job_id, courier_id, offer_id, state, .. }: &Job,
) -> Result<bool> {
    let (server, changed) = (&tier.state, [Code::OfferEnded, Code::JobNotAssigned]);
    Ok(match (state, order.state) {
        (JobState::Offered, _) => server
            .call_unless(CancelOffer::builder().offer_id(*offer_id).build(), &changed)
            .await?
            .is_some(),
        (_, State::Delivered) => server
            .call_unless(
                CompleteJob::builder().job_id(job_id).courier_id(courier_id).build(),
                &changed,
            )
            .await?
            .is_some(),
        _ => server
            .call_unless(
                ReleaseJob::builder().job_id(job_id).courier_id(courier_id).build(),
                &changed,
            )
            .await?
            .is_some(),
    })
}

async fn is_gone(tier: &Tier, courier_id: &Id) -> Result<bool> {
    let courier = tier.state.call(GetCourier::builder().courier_id(courier_id).build()).await?;
    let is_silent = courier.last_ping_at.is_some_and(|at| after(at, GONE_AFTER) < Timestamp::now());
    Ok(is_silent || courier.base_status == BaseStatus::Offline)
}

async fn lose(tier: &Tier, order: Order, courier_id: Id) -> Result<Millis> {
    let awaits_operator =
        tier.change(order, Input::Lost(courier_id), AUTHOR).await?.courier_id().is_some();
    Ok(if awaits_operator { tier.config.dispatch.check_s } else { Millis::new(0) })
}

/// An operator's choice is tried first, and if that courier cannot take it, the nearest.
async fn offer(tier: &Tier, order: Order) -> Result<Millis> {
    let (settings, jobs, now) =
        (&tier.config.dispatch, [order.order_id.job_id()], Timestamp::now());
    let mut made = None;
    if let Some(courier_id) = &order.delivery.preferred {
        let offer =
            MakeOffer::builder().courier_id(courier_id).jobs(jobs.clone()).ttl(settings.offer_s);
        made = tier
            .state
            .call_unless(offer.build(), &NOBODY)
            .await?
            .map(|offer| (offer.courier_id, offer.offer_id));
    }
    if made.is_none() {
        let lately =
            order.delivery.tried.iter().filter(|(_, at)| now < after(*at, settings.offer_again_s));
        let offer = OfferNearest::builder()
            .lat(order.pickup.lat)
            .lng(order.pickup.lng)
            .radius_m(settings.radius_m);
        let offer = offer
            .exclude(Vec::from_iter(lately.map(|(courier_id, _)| courier_id.clone())))
            .jobs(jobs)
            .ttl(settings.offer_s);
        made = tier
            .state
            .call_unless(offer.build(), &NOBODY)
            .await?
            .map(|it| (it.nearest.courier_id, it.nearest.offer_id));
    }
    let Some((courier_id, offer_id)) = made else { return Ok(settings.search_again_s) };
    tier.change(order, Input::Offered { courier_id, offer_id }, AUTHOR).await?;
    Ok(settings.offer_s)
}
