use std::collections::BTreeMap;

use anyhow::{Context, Result};
use hexrank_client::{
    AttributeValue, BaseStatus, BlockCourier, EraseCourier, GetCourier, Id, Millis, SetMaxJobs,
    SetStatus, Status, UnblockCourier, UpdateCourier,
};

use super::operator::AuthorAndReason;
use crate::remote::Remote;

#[derive(clap::Subcommand)]
pub enum Courier {
    /// Show a courier's record and position
    Show { courier: Id },
    /// Set a courier's tags, attributes or base status, and create the courier if it is new
    Set {
        courier: Id,
        /// A number or else a text; put a number in double quotes to keep it as text, and give nothing to remove the attribute
        #[arg(value_name = "ATTRIBUTE=VALUE", value_parser = attribute)]
        attributes: Vec<(Id, Option<AttributeValue>)>,
        /// All of the courier's tags, between commas; give none to clear them
        #[arg(long, value_delimiter = ',', num_args = 0..=1)]
        tags: Option<Vec<Id>>,
        /// available, on_trip or offline
        #[arg(long)]
        status: Option<BaseStatus>,
        /// Refuse unless the courier has this version
        #[arg(long, value_name = "VERSION")]
        expected_version: Option<u64>,
    },
    /// Remove a courier, and soon after every trace of it in the server's memory and files
    Erase {
        courier: Id,
        /// Release the courier's jobs and end its trip, if it has any
        #[arg(long)]
        force: bool,
    },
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

fn attribute(text: &str) -> Result<(Id, Option<AttributeValue>)> {
    let (name, value) = text.split_once('=').context("write it as in seats=4")?;
    let parsed = || serde_json::from_str(value).unwrap_or_else(|_| value.into());
    Ok((name.parse()?, (!value.is_empty()).then(parsed)))
}

impl Courier {
    pub fn run(self, remote: &Remote) -> Result<()> {
        match self {
            Self::Show { courier } => {
                remote.show(GetCourier::builder().courier_id(courier).build())
            }
            Self::Set { courier, attributes, tags, status, expected_version } => {
                let update = UpdateCourier::builder()
                    .courier_id(courier)
                    .attributes(BTreeMap::from_iter(attributes));
                remote.change(
                    update
                        .maybe_tags(tags)
                        .maybe_status(status)
                        .maybe_expected_version(expected_version)
                        .build(),
                )
            }
            Self::Erase { courier, force } => {
                remote.change(EraseCourier::builder().courier_id(courier).force(force).build())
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
