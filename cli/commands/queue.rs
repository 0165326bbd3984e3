use anyhow::Result;
use hexrank_client::{Id, ReadQueue, RemoveMember, ReserveNext};

use super::hold::amounts;
use super::offer::Terms;
use crate::remote::Remote;

#[derive(clap::Args)]
pub struct Queue {
    area: Id,
    /// How many members to show at most
    #[arg(long, default_value_t = 100)]
    limit: u32,
    /// How many to skip from the head
    #[arg(long, default_value_t = 0)]
    offset: u32,
}

#[derive(clap::Args)]
pub struct Reserve {
    area: Id,
    /// Pass this courier over; may be repeated
    #[arg(long, value_name = "COURIER")]
    exclude: Vec<Id>,
    #[command(flatten)]
    terms: Terms,
}

#[derive(clap::Args)]
pub struct Remove {
    area: Id,
    courier: Id,
    /// Who asks for it
    #[arg(long)]
    author: Id,
    /// Why
    #[arg(long)]
    reason: String,
}

impl Queue {
    pub fn run(self, remote: &Remote) -> Result<()> {
        remote.show(
            ReadQueue::builder().area_id(self.area).limit(self.limit).offset(self.offset).build(),
        )
    }
}

impl Reserve {
    pub fn run(self, remote: &Remote) -> Result<()> {
        let Terms { jobs, ttl_s, expected_version, lease, capacity } = self.terms;
        let command = ReserveNext::builder()
            .area_id(self.area)
            .exclude(self.exclude)
            .jobs(jobs)
            .maybe_ttl(ttl_s);
        remote.change(
            command
                .maybe_expected_version(expected_version)
                .maybe_lease(lease)
                .capacity(amounts(capacity)?)
                .build(),
        )
    }
}

impl Remove {
    pub fn run(self, remote: &Remote) -> Result<()> {
        let command = RemoveMember::builder().area_id(self.area).courier_id(self.courier);
        remote.change(command.author(self.author).reason(self.reason).build())
    }
}
