use std::path::PathBuf;

use anyhow::Result;
use hexrank_client::{CouriersInFence, DeleteFence, GetFence, Id, ListFences, PutFences};

use crate::files::{AreaFlags, Loaded};
use crate::output;
use crate::remote::{Paging, Remote};

#[derive(clap::Subcommand)]
pub enum Fences {
    /// Create or replace the fences of a GeoJSON file, all or none
    Load {
        /// The file, or - for standard input
        file: PathBuf,
        #[command(flatten)]
        flags: AreaFlags,
    },
    /// List fences with the number of couriers inside
    List {
        /// Only those that are for this one courier
        #[arg(long)]
        courier: Option<Id>,
        #[command(flatten)]
        page: Paging,
    },
    /// Show a fence's properties and outline
    Show { fence: Id },
    /// List the couriers who are inside a fence
    Couriers {
        fence: Id,
        #[command(flatten)]
        page: Paging,
    },
    /// Delete a fence; whoever is inside leaves it
    Delete { fence: Id },
}

impl Fences {
    pub fn run(self, remote: &Remote) -> Result<()> {
        match self {
            Self::Load { file, flags } => {
                let (fences, skipped) = flags.read_fences(&file)?;
                let loaded = remote.call_once(PutFences::builder().fences(fences).build())?;
                output::print(&Loaded { loaded, skipped }, remote.json)
            }
            Self::List { courier, page } => {
                let list = ListFences::builder().maybe_courier_id(courier);
                remote.show(list.maybe_after(page.after).limit(page.limit).build())
            }
            Self::Show { fence } => remote.show(GetFence::builder().fence_id(fence).build()),
            Self::Couriers { fence, page } => {
                let list = CouriersInFence::builder().fence_id(fence);
                remote.show(list.maybe_after(page.after).limit(page.limit).build())
            }
            Self::Delete { fence } => remote.change(DeleteFence::builder().fence_id(fence).build()),
        }
    }
}
