use anyhow::Result;
use hexrank_client::{CompleteJob, GetJob, Id, ListJobs, ReleaseJob};

use crate::remote::{Paging, Remote};

#[derive(clap::Subcommand)]
pub enum Job {
    /// End a job as done
    Complete(JobFlags),
    /// Take a job from its courier, so that it can be offered again
    Release(JobFlags),
    /// Show a job
    Show { job: Id },
    /// List the offered and assigned jobs
    List(Paging),
}

#[derive(clap::Args)]
pub struct JobFlags {
    job: Id,
    /// Refuse unless this courier has it
    #[arg(long)]
    courier: Option<Id>,
}

impl Job {
    pub fn run(self, remote: &Remote) -> Result<()> {
        match self {
            Self::Complete(flags) => remote.change(
                CompleteJob::builder().job_id(flags.job).maybe_courier_id(flags.courier).build(),
            ),
            Self::Release(flags) => remote.change(
                ReleaseJob::builder().job_id(flags.job).maybe_courier_id(flags.courier).build(),
            ),
            Self::Show { job } => remote.show(GetJob::builder().job_id(job).build()),
            Self::List(page) => {
                remote.show(ListJobs::builder().maybe_after(page.after).limit(page.limit).build())
            }
        }
    }
}
