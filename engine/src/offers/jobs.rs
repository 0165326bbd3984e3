//! Jobs, from the offer that carries them to their end.

use hexrank_protocol::codec::Codec;
use hexrank_protocol::{
    Code, CompleteJob, EventKind, Id, Job, JobState, ListJobs, Page, Reason, ReleaseJob, Timestamp,
};

use super::OfferRecord;
use crate::checks::{not_found, refuse};
use crate::commands::{Definition, Target};
use crate::ended::Ended;
use crate::events::Subject;
use crate::map::Map;
use crate::storage::Format;
use crate::{Engine, Result, Role, Slot, State, ticks};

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
    pub ended: Ended<Id, JobRecord>,
}

#[derive(Debug, Clone, Codec)]
pub(crate) struct JobRecord {
    pub state: JobState,
    pub courier_id: Id,
    /// The courier's slot while the job is open. It is looked up again when a state is loaded.
    #[codec(skip)]
    pub slot: Slot,
    pub offer_id: u64,
    #[codec(tag = 1)]
    pub times: JobTimes,
}

/// A job that began in format 1 lacks the times from then.
#[derive(Debug, Clone, Copy, Default, PartialEq, Codec)]
pub(crate) struct JobTimes {
    offered_at: Option<Timestamp>,
    accepted_at: Option<Timestamp>,
    ended_at: Option<Timestamp>,
}

/// A job as a command left it.
#[derive(Debug, Clone, Codec)]
pub struct JobOutcome {
    job_id: Id,
    job: JobRecord,
}

impl From<JobOutcome> for Job {
    fn from(JobOutcome { job_id, job }: JobOutcome) -> Self {
        let JobRecord { state, courier_id, offer_id, times, .. } = job;
        Self::builder()
            .job_id(job_id)
            .state(state)
            .courier_id(courier_id)
            .offer_id(offer_id)
            .maybe_offered_at(times.offered_at)
            .maybe_accepted_at(times.accepted_at)
            .maybe_ended_at(times.ended_at)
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
        let now = self.time_for_jobs();
        for job_id in &offer.jobs {
            let job = self.state.jobs.open.entry(job_id.clone()).or_insert_with(|| JobRecord {
                state,
                courier_id: offer.courier_id.clone(),
                slot: offer.slot,
                offer_id,
                times: JobTimes { offered_at: now, ..JobTimes::default() },
            });
            (job.state, job.slot, job.offer_id) = (state, offer.slot, offer_id);
            job.courier_id.clone_from(&offer.courier_id);
            job.times.accepted_at = now.filter(|_| state == JobState::Assigned);
        }
    }

    pub(crate) fn release_all_jobs(&mut self, slot: Slot) {
        for job_id in self.details(slot).job_ids() {
            let released = self.end_job(&job_id, None, JobState::Released, Reason::Released);
            released.expect("the job is assigned");
        }
    }

    /// The present time, unless the format has no room for it.
    fn time_for_jobs(&self) -> Option<Timestamp> {
        (self.state.format > Format::V1).then_some(self.state.now.wall)
    }

    fn find_job(&self, job_id: &Id) -> Result<JobRecord> {
        let Jobs { open, ended } = &self.state.jobs;
        let job = open.get(job_id).cloned().or_else(|| ended.get(job_id, self.state.now.tick));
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
        let JobRecord { state, courier_id, slot, offer_id, times } = job.clone();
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
        let subject = Subject::Offer {
            offer_id,
            courier_id: courier_id.clone(),
            area_id: None,
            jobs: vec![job_id.clone()],
            payload: None,
            decline_reason: None,
        };
        self.end_fences_of(&courier_id, |fence| fence.definition.job_id.as_ref() == Some(job_id));
        if was_last_of_offer {
            self.finish_offer(offer_id);
        }
        let event = self.emit(EventKind::Job, reason, subject);
        self.add_to_work_history(&event, slot);
        self.raise_version(slot, reason);

        let times = JobTimes { ended_at: self.time_for_jobs(), ..times };
        let ended = JobRecord { state: end, courier_id, slot, offer_id, times };
        let outcome = ended.outcome(job_id);
        let State { jobs, now, settings, .. } = &mut self.state;
        let until = now.tick + ticks(settings.remember_offers);
        jobs.open.remove(job_id);
        jobs.ended.insert(job_id.clone(), &ended, until, now.tick, settings);
        Ok(outcome)
    }
}
