use anyhow::Result;
use hexrank_client::{AreaHistory, CourierHistory, GetPlace, Id, ReadQueue, ReserveNext};

use super::hold::amounts;
use super::offer::OfferFlags;
use crate::remote::{Paging, Remote};
use crate::{output, runtime};

#[derive(clap::Args)]
pub struct Queue {
    area: Id,
    /// How many members to show at most
    #[arg(long, default_value_t = 100)]
    limit: u32,
    /// How many to skip from the head
    #[arg(long, default_value_t = 0)]
    offset: u32,
    /// Export all of it, as of one version
    #[arg(long, conflicts_with_all = ["limit", "offset"])]
    all: bool,
    /// Show those waiting for room instead of the members
    #[arg(long)]
    waitlist: bool,
}

#[derive(clap::Args)]
pub struct Reserve {
    area: Id,
    /// Pass this courier over; may be repeated
    #[arg(long, value_name = "COURIER")]
    exclude: Vec<Id>,
    /// Only a member who has all of these, between commas
    #[arg(long, value_delimiter = ',')]
    tags: Vec<Id>,
    #[command(flatten)]
    terms: OfferFlags,
}

#[derive(clap::Args)]
pub struct Place {
    courier: Id,
}

#[derive(clap::Subcommand)]
pub enum History {
    /// What has lately happened to a courier in queues
    Courier {
        courier: Id,
        #[command(flatten)]
        page: Paging,
    },
    /// What has lately happened to an area and its queue
    Area {
        area: Id,
        #[command(flatten)]
        page: Paging,
    },
}

impl Queue {
    pub fn run(self, remote: &Remote) -> Result<()> {
        if !self.all {
            let read = ReadQueue::builder().area_id(self.area).waitlist(self.waitlist);
            return remote.show(read.limit(self.limit).offset(self.offset).build());
        }
        runtime::block_on(async {
            let client = remote.connect().await?;
            let whole = match self.waitlist {
                true => client.export_waitlist(self.area).await,
                false => client.export_queue(self.area).await,
            };
            output::print(&remote.explain(whole)?, remote.json)
        })
    }
}

impl Reserve {
    pub fn run(self, remote: &Remote) -> Result<()> {
        let OfferFlags { jobs, ttl_s, expected_version, lease, capacity } = self.terms;
        let command = ReserveNext::builder()
            .area_id(self.area)
            .exclude(self.exclude)
            .tags(self.tags)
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

impl Place {
    pub fn run(self, remote: &Remote) -> Result<()> {
        remote.show(GetPlace::builder().courier_id(self.courier).build())
    }
}

impl History {
    pub fn run(self, remote: &Remote) -> Result<()> {
        match self {
            Self::Courier { courier, page } => remote.show(
                CourierHistory::builder()
                    .courier_id(courier)
                    .maybe_after(page.after)
                    .limit(page.limit)
                    .build(),
            ),
            Self::Area { area, page } => remote.show(
                AreaHistory::builder()
                    .area_id(area)
                    .maybe_after(page.after)
                    .limit(page.limit)
                    .build(),
            ),
        }
    }
}
