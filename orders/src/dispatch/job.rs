//! Keeps an order and its job on the state server in agreement.
//!
//! The state server decides who has the job, which bears the order's id. The dispatch step compares
//! the two and updates whichever is behind, so a crash between them is repaired like any other
//! difference.

use std::collections::HashSet;
use std::sync::Arc;

use hexrank_client::{
    BaseStatus, CancelOffer, Code, CompleteJob, GetCourier, GetJob, GetOffer, Id, Job, JobState,
    ListJobs, Millis, OfferState, ReleaseJob, Timestamp,
};

use crate::error::{Conflict, Failure, Result};
use crate::model::{Input, OfferMode, Order, OrderId, Rationale, State, Step};
use crate::ordering::{Author, OrderWriter};
use crate::state_server::StateServer;
use crate::store::Store;
use crate::support::time::after;
use crate::zones::Zones;

const AUTHOR: Author<'_> = Author::Step(Step::Dispatch);
const NO_DELAY: Millis = Millis::new(0);
/// A courier who has been silent for this long is lost. The state server reports that far sooner,
/// so this only covers a report that was missed.
const GONE_AFTER: Millis = Millis::from_secs(300);

pub struct JobSync {
    store: Arc<Store>,
    server: Arc<StateServer>,
    writer: Arc<OrderWriter>,
    zones: Arc<Zones>,
    /// An order with a courier raises an alert this long after its promised time.
    overdue_after: Millis,
}

impl JobSync {
    pub fn new(
        store: Arc<Store>,
        server: Arc<StateServer>,
        writer: Arc<OrderWriter>,
        zones: Arc<Zones>,
        overdue_after: Millis,
    ) -> Self {
        Self { store, server, writer, zones, overdue_after }
    }

    /// Has a worker run [`Self::sync`] for the order at once.
    pub async fn schedule_sync(&self, order_id: &OrderId) -> Result<()> {
        self.store.make_due(order_id, Step::Dispatch).await
    }

    /// Does the dispatch step. Returns when to compare the order and its job again, if ever.
    pub async fn sync(&self, order: Order) -> Result<Option<Timestamp>> {
        let settings = self.zones.settings(&order.zone);
        let delay = match self.open_job(&order.order_id).await? {
            None if !order.is_for_courier() => return Ok(None),
            Some(job)
                if !order.is_for_courier() || job.offer_id <= order.delivery.dismissed_offer =>
            {
                // The job may be on offer to other couriers too, which shows only once this offer
                // has ended.
                let is_over = self.end(&order, &job).await? && job.state == JobState::Assigned;
                if is_over && !order.is_for_courier() {
                    return Ok(None);
                }
                NO_DELAY
            }
            Some(Job { state: JobState::Offered, offer_id, .. }) => {
                self.note_offer(order, offer_id, AUTHOR).await?;
                settings.offer_s
            }
            Some(Job { courier_id, offer_id, .. }) => {
                match self.note_assignment(order, &courier_id, offer_id, AUTHOR).await? {
                    None => NO_DELAY,
                    Some(order) if self.is_gone(&courier_id).await? => {
                        self.lose(order, courier_id).await?
                    }
                    Some(order) => {
                        let expected =
                            order.ready_at.unwrap_or(order.promised_at).max(order.promised_at);
                        if after(expected, self.overdue_after) < Timestamp::now() {
                            self.writer.change(order, Input::Overdue, AUTHOR).await?;
                        }
                        settings.check_s
                    }
                }
            }
            None => match order.courier_id().cloned() {
                Some(courier_id) => self.lose(order, courier_id).await?,
                None => self.note_ending(order).await.map(|()| settings.check_s)?,
            },
        };
        Ok(Some(after(Timestamp::now(), delay)))
    }

    /// Records an offer that was found on the state server, unless the coordinator has recorded it
    /// already.
    pub async fn note_offer(
        &self,
        order: Order,
        offer_id: u64,
        author: Author<'_>,
    ) -> Result<Order> {
        let rationale = Box::new(Rationale::new(OfferMode::Recovered));
        self.writer
            .change(order, Input::Offered { offers: vec![offer_id], rationale }, author)
            .await
    }

    /// Records that a courier has accepted an offer. Returns `None` if the order has been cancelled
    /// or taken back since the offer.
    pub async fn note_assignment(
        &self,
        order: Order,
        courier_id: &Id,
        offer_id: u64,
        author: Author<'_>,
    ) -> Result<Option<Order>> {
        let order = self.note_offer(order, offer_id, author).await?;
        match self
            .writer
            .change(order, Input::Assigned { courier_id: courier_id.clone(), offer_id }, author)
            .await
        {
            Err(Failure::Conflict(Conflict::WrongState | Conflict::OfferEnded, _)) => Ok(None),
            changed => changed.map(Some),
        }
    }

    /// Records that the order's courier is lost. The report can come before their acceptance has
    /// been recorded, so that is recorded first.
    pub async fn report_lost(&self, order_id: &OrderId, courier_id: &Id) -> Result<()> {
        let (order, author) = (self.store.order(order_id).await?, Author::StateServer);
        if let Some(job) = self.open_job(order_id).await?
            && (job.state, &job.courier_id) == (JobState::Assigned, courier_id)
            && let Some(order) =
                self.note_assignment(order, courier_id, job.offer_id, author).await?
        {
            self.writer.change(order, Input::CourierLost(job.courier_id), author).await?;
        }
        Ok(())
    }

    async fn open_job(&self, order_id: &OrderId) -> Result<Option<Job>> {
        let get = GetJob::builder().job_id(order_id.job_id()).build();
        let job = self.server.find(get).await?;
        Ok(job.filter(|job| matches!(job.state, JobState::Offered | JobState::Assigned)))
    }

    /// Records that the order's offers have ended. An offer that was taken back, as when another
    /// order of its bundle is cancelled, is held against nobody.
    async fn note_ending(&self, order: Order) -> Result<()> {
        let own_offer = async |offer_id| {
            let offer = self.server.find(GetOffer::builder().offer_id(offer_id).build());
            Ok::<_, Failure>(
                offer.await?.filter(|offer| offer.jobs.contains(&order.order_id.job_id())),
            )
        };
        let (offers, last, mut missed_by) =
            (order.delivery.offers.clone(), order.delivery.last_offer, Vec::new());
        for offer_id in &offers {
            let offer = own_offer(*offer_id).await?;
            let missed = offer
                .filter(|offer| matches!(offer.state, OfferState::Declined | OfferState::Expired));
            missed_by.extend(missed.map(|offer| offer.courier_id));
        }
        let is_forgotten = last > 0 && own_offer(last).await?.is_none();
        let order =
            self.writer.change(order, Input::OffersEnded { offers, missed_by }, AUTHOR).await?;
        if is_forgotten {
            self.writer.change(order, Input::OfferForgotten(last), AUTHOR).await?;
        }
        Ok(())
    }

    /// Cancels, completes or releases the job, as the order requires. Returns false if the job has
    /// changed meanwhile.
    async fn end(
        &self,
        order: &Order,
        Job { job_id, courier_id, offer_id, state, .. }: &Job,
    ) -> Result<bool> {
        let (server, changed) = (&self.server, [Code::OfferEnded, Code::JobNotAssigned]);
        Ok(if *state == JobState::Offered {
            let cancel = CancelOffer::builder().offer_id(*offer_id).build();
            server.call_unless(cancel, &changed).await?.is_some()
        } else if order.state == State::Delivered {
            let complete = CompleteJob::builder().job_id(job_id).courier_id(courier_id).build();
            server.call_unless(complete, &changed).await?.is_some()
        } else {
            let release = ReleaseJob::builder().job_id(job_id).courier_id(courier_id).build();
            server.call_unless(release, &changed).await?.is_some()
        })
    }

    async fn is_gone(&self, courier_id: &Id) -> Result<bool> {
        let courier =
            self.server.call(GetCourier::builder().courier_id(courier_id).build()).await?;
        let is_silent =
            courier.last_ping_at.is_some_and(|at| after(at, GONE_AFTER) < Timestamp::now());
        Ok(is_silent || courier.base_status == BaseStatus::Offline)
    }

    async fn lose(&self, order: Order, courier_id: Id) -> Result<Millis> {
        let order = self.writer.change(order, Input::CourierLost(courier_id), AUTHOR).await?;
        let awaits_operator = order.courier_id().is_some();
        Ok(if awaits_operator { self.zones.settings(&order.zone).check_s } else { NO_DELAY })
    }

    /// Schedules the dispatch step for each job whose order has ended. A coordinator may have
    /// offered the order just as it ended, and then crashed.
    pub async fn reconcile(&self) -> Result<()> {
        let list = |after, limit| ListJobs::builder().after(after).limit(limit).build();
        let jobs = self.server.list(OrderId::PREFIX, list, |job: &Job| &job.job_id).await?;
        let jobs = Vec::from_iter(
            jobs.iter().filter_map(|job| job.job_id.as_str().parse::<OrderId>().ok()),
        );
        let open: HashSet<OrderId> = self.store.open_order_ids().await?.into_iter().collect();
        for order_id in jobs
            .iter()
            .filter(|order_id| !open.contains(order_id) && self.store.shard_of(order_id).is_ok())
        {
            self.schedule_sync(order_id).await?;
        }
        Ok(())
    }
}
