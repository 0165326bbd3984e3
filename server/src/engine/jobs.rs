//! Jobs, from the offer that carries them to their end.

use hexrank_protocol::{Code, CompleteJob, EventKind, Id, Job, JobState, Reason, ReleaseJob};
use imbl::OrdMap;

use super::expiring::Expiring;
use super::offers::OfferRecord;
use super::{Engine, Outcome, not_found, refuse};
use crate::clock::ticks;

#[derive(Clone, Default)]
pub struct Jobs {
    /// Offered or assigned.
    pub open: OrdMap<Id, JobRecord>,
    /// A job that is offered again stays here too, and shows again if that offer comes to nothing.
    pub ended: Expiring<Id, JobRecord>,
}

#[derive(Clone)]
pub struct JobRecord {
    pub state: JobState,
    pub courier_id: Id,
    pub offer_id: u64,
}

impl JobRecord {
    pub(super) fn describe(&self, job_id: &Id) -> Job {
        Job::builder()
            .job_id(job_id)
            .state(self.state)
            .courier_id(&self.courier_id)
            .offer_id(self.offer_id)
            .build()
    }
}

impl Engine {
    pub(super) fn open_jobs(&mut self, offer_id: u64, offer: &OfferRecord, state: JobState) {
        for job_id in &offer.jobs {
            let job = JobRecord { state, courier_id: offer.courier_id.clone(), offer_id };
            self.state.jobs.open.insert(job_id.clone(), job);
        }
    }

    pub(super) fn complete_job(&mut self, command: &CompleteJob) -> Outcome<Job> {
        self.end_job(
            &command.job_id,
            command.courier_id.as_ref(),
            JobState::Completed,
            Reason::Completed,
        )
    }

    pub(super) fn release_job(&mut self, command: &ReleaseJob) -> Outcome<Job> {
        self.end_job(
            &command.job_id,
            command.courier_id.as_ref(),
            JobState::Released,
            Reason::Released,
        )
    }

    pub(super) fn get_job(&self, job_id: &Id) -> Outcome<Job> {
        let Jobs { open, ended } = &self.state.jobs;
        let job = open.get(job_id).or_else(|| ended.get(job_id, self.state.now.tick));
        job.map(|job| job.describe(job_id)).ok_or_else(|| not_found("job", job_id))
    }

    fn end_job(
        &mut self,
        job_id: &Id,
        holder: Option<&Id>,
        end: JobState,
        reason: Reason,
    ) -> Outcome<Job> {
        let job = self.get_job(job_id)?;
        let Job { state, courier_id, offer_id, .. } = job.clone();
        if holder.is_some_and(|holder| *holder != courier_id)
            || ![JobState::Assigned, end].contains(&state)
        {
            return refuse(
                Code::JobNotAssigned,
                format!("job {job_id:?} is {state}, with courier {courier_id:?}"),
            );
        }
        if state == end {
            return Ok(job);
        }

        let slot = self.engaged_courier(&courier_id);
        let was_last_of_offer = self.edit(slot, |details| {
            details.jobs.retain(|(held, _)| held != job_id);
            details.lost &= !details.jobs.is_empty();
            details.jobs.iter().all(|(_, carrier)| *carrier != offer_id)
        });
        if was_last_of_offer {
            self.finish_offer(offer_id);
        }
        self.emit(EventKind::Job, reason, |event| {
            event.courier_id = Some(courier_id.clone());
            event.offer_id = Some(offer_id);
            event.jobs = vec![job_id.clone()];
        });
        self.bump(slot, reason);
        let ended = JobRecord { state: end, courier_id, offer_id };
        let (job, until) = (
            ended.describe(job_id),
            self.state.now.tick + ticks(self.state.settings.remember_offers),
        );
        self.state.jobs.open.remove(job_id);
        self.state.jobs.ended.insert(job_id.clone(), ended, until);
        Ok(job)
    }
}
