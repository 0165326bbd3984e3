use anyhow::Result;
use hexrank_client::{AreaHistory, CourierHistory, GetPlace, Id, ReadQueue, ReserveNext};

use super::hold::amounts;
use super::offer::OfferFlags;
use super::search::ProfileFlags;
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
    #[command(flatten)]
    profile: ProfileFlags,
    #[command(flatten)]
    terms: OfferFlags,
}

#[derive(clap::Args)]
pub struct Place {
    courier: Id,
}

#[derive(clap::Subcommand)]
pub enum History {
    /// A courier's latest queue events, offers and jobs
    Courier {
        courier: Id,
        /// Leave out the jobs, and the offers other than missed reservations
        #[arg(long)]
        queues_only: bool,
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
        let OfferFlags { jobs, ttl_s, expected_version, lease, capacity, payload } = self.terms;
        let command = ReserveNext::builder()
            .area_id(self.area)
            .exclude(self.exclude)
            .tags(self.profile.tags)
            .any_tags(self.profile.any_tags)
            .not_tags(self.profile.not_tags)
            .conditions(self.profile.conditions)
            .maybe_payload(payload)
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
            Self::Courier { courier, queues_only, page } => remote.show(
                CourierHistory::builder()
                    .courier_id(courier)
                    .queues_only(queues_only)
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
