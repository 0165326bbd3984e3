use anyhow::Result;
use hexrank_client::{
    BaseStatus, BlockCourier, GetCourier, Id, Millis, SetMaxJobs, SetStatus, Status, UnblockCourier,
};

use super::operator::AuthorAndReason;
use crate::remote::Remote;

#[derive(clap::Subcommand)]
pub enum Courier {
    /// Show a courier's record and position
    Show { courier: Id },
    /// Set the base status by compare-and-set
    #[command(group = clap::ArgGroup::new("expectation").required(true).multiple(true))]
    Status {
        courier: Id,
        /// available, on_trip or offline
        status: BaseStatus,
        /// Refuse unless the courier has this version
        #[arg(long, group = "expectation", value_name = "VERSION")]
        expected_version: Option<u64>,
        /// Refuse unless the courier shows this status
        #[arg(long, group = "expectation", value_name = "STATUS")]
        expected_status: Option<Status>,
    },
    /// Set how many jobs a courier may have at once
    MaxJobs { courier: Id, max_jobs: u8 },
    /// Bar a courier from searches, offers and queues
    Block {
        courier: Id,
        #[command(flatten)]
        by: AuthorAndReason,
        /// How long it lasts [default: until lifted]
        #[arg(long, value_name = "SECONDS")]
        ttl_s: Option<Millis>,
    },
    /// Lift a block
    Unblock {
        courier: Id,
        /// Who asks for it
        #[arg(long)]
        author: Id,
    },
}

impl Courier {
    pub fn run(self, remote: &Remote) -> Result<()> {
        match self {
            Self::Show { courier } => {
                remote.show(GetCourier::builder().courier_id(courier).build())
            }
            Self::Status { courier, status, expected_version, expected_status } => {
                let command = SetStatus::builder().courier_id(courier).status(status);
                remote.change(
                    command
                        .maybe_expected_version(expected_version)
                        .maybe_expected_status(expected_status)
                        .build(),
                )
            }
            Self::MaxJobs { courier, max_jobs } => {
                remote.change(SetMaxJobs::builder().courier_id(courier).max_jobs(max_jobs).build())
            }
            Self::Block { courier, by: AuthorAndReason { author, reason }, ttl_s } => remote
                .change(
                    BlockCourier::builder()
                        .courier_id(courier)
                        .author(author)
                        .reason(reason)
                        .maybe_ttl(ttl_s)
                        .build(),
                ),
            Self::Unblock { courier, author } => {
                remote.change(UnblockCourier::builder().courier_id(courier).author(author).build())
            }
        }
    }
}
