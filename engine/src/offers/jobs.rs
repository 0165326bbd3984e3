//! Jobs, from the offer that carries them to their end.

use hexrank_protocol::codec::Codec;
use hexrank_protocol::{
    Code, CompleteJob, EventKind, Id, Job, JobState, ListJobs, Page, Reason, ReleaseJob,
};

use super::OfferRecord;
use crate::checks::{not_found, refuse};
use crate::commands::{Definition, Target};
use crate::events::Subject;
use crate::expiring::Expiring;
use crate::map::Map;
use crate::{Engine, Result, Role, Slot, ticks};

pub(crate) const COMPLETE_JOB: Definition<CompleteJob, JobOutcome> = Definition {
    role: Role::Dispatch,
    check: |_, _| Ok(()),
    target: |command| Target::Job(&command.job_id),
    growth: |_, _| None,
    effect: |engine, CompleteJob { job_id, courier_id, .. }| {
        engine.end_job(job_id, courier_id.as_ref(), JobState::Completed, Reason::Completed)
    },
};

pub(crate) const RELEASE_JOB: Definition<ReleaseJob, JobOutcome> = Definition {
    role: Role::Dispatch,
    check: |_, _| Ok(()),
    target: |command| Target::Job(&command.job_id),
    growth: |_, _| None,
    effect: |engine, ReleaseJob { job_id, courier_id, .. }| {
        engine.end_job(job_id, courier_id.as_ref(), JobState::Released, Reason::Released)
    },
};

#[derive(Clone, Default, Codec)]
pub(crate) struct Jobs {
    /// The jobs that are offered or assigned.
    pub open: Map<Id, JobRecord>,
    /// A job that is offered again stays here too, and shows again if that offer comes to nothing.
    pub ended: Expiring<Id, JobRecord>,
}

#[derive(Debug, Clone, Codec)]
pub(crate) struct JobRecord {
    pub state: JobState,
    pub courier_id: Id,
    /// The courier's slot while the job is open. It is looked up again when a state is loaded.
    #[codec(skip)]
    pub slot: Slot,
    pub offer_id: u64,
}

/// A job as a command left it.
#[derive(Debug, Clone, Codec)]
pub struct JobOutcome {
    job_id: Id,
    job: JobRecord,
}

impl From<JobOutcome> for Job {
    fn from(JobOutcome { job_id, job }: JobOutcome) -> Self {
        let JobRecord { state, courier_id, offer_id, .. } = job;
        Self::builder()
            .job_id(job_id)
            .state(state)
            .courier_id(courier_id)
            .offer_id(offer_id)
            .build()
    }
}

impl JobRecord {
    fn outcome(&self, job_id: &Id) -> JobOutcome {
        JobOutcome { job_id: job_id.clone(), job: self.clone() }
    }
}

impl Engine {
    /// Reads a job.
    pub fn get_job(&self, job_id: &Id) -> Result<Job> {
        Ok(self.find_job(job_id)?.outcome(job_id).into())
    }

    /// Lists the offered and assigned jobs in order of id.
    pub fn list_jobs(&self, query: &ListJobs) -> Page<Job> {
        let jobs = self.state.jobs.open.after(query.after.as_ref());
        let jobs = jobs.map(|(job_id, job)| Job::from(job.outcome(job_id)));
        self.page(jobs, query.limit, |job| job.job_id.clone())
    }

    /// Records that the offer's jobs are in this state, with the offer's courier.
    pub(super) fn set_open_jobs(&mut self, offer_id: u64, offer: &OfferRecord, state: JobState) {
        for job_id in &offer.jobs {
            let job = JobRecord {
                state,
                courier_id: offer.courier_id.clone(),
                slot: offer.slot,
                offer_id,
            };
            self.state.jobs.open.insert(job_id.clone(), job);
        }
    }

    fn find_job(&self, job_id: &Id) -> Result<&JobRecord> {
        let Jobs { open, ended } = &self.state.jobs;
        let job = open.get(job_id).or_else(|| ended.get(job_id, self.state.now.tick));
        job.ok_or_else(|| not_found("job", job_id))
    }

    /// Ends an assigned job in the state `end`. A job that has ended so already stays as it is.
    fn end_job(
        &mut self,
        job_id: &Id,
        expected_courier: Option<&Id>,
        end: JobState,
        reason: Reason,
    ) -> Result<JobOutcome> {
        let job = self.find_job(job_id)?;
        let JobRecord { state, courier_id, slot, offer_id } = job.clone();
        if expected_courier.is_some_and(|expected| *expected != courier_id)
            || ![JobState::Assigned, end].contains(&state)
        {
            let message = format!("job {job_id:?} is {state}, with courier {courier_id:?}");
            return refuse(Code::JobNotAssigned, message);
        }
        if state == end {
            return Ok(job.outcome(job_id));
        }

        let was_last_of_offer = self.edit_details(slot, |details| {
            details.jobs.retain(|(held, _)| held != job_id);
            details.lost &= !details.jobs.is_empty();
            details.jobs.iter().all(|(_, other_offer_id)| *other_offer_id != offer_id)
        });
        if was_last_of_offer {
            self.finish_offer(offer_id);
        }
        let jobs = vec![job_id.clone()];
        let subject =
            Subject::Offer { offer_id, courier_id: courier_id.clone(), area_id: None, jobs };
        self.emit(EventKind::Job, reason, subject);
        self.raise_version(slot, reason);

        let ended = JobRecord { state: end, courier_id, slot, offer_id };
        let outcome = ended.outcome(job_id);
        let until = self.state.now.tick + ticks(self.state.settings.remember_offers);
        self.state.jobs.open.remove(job_id);
        self.state.jobs.ended.insert(job_id.clone(), ended, until);
        Ok(outcome)
    }
}
