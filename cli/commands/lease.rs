use anyhow::Result;
use hexrank_client::{AcquireLease, GetLease, Id, ListLeases, Millis, ReleaseLease, RenewLease};

use crate::remote::{Paging, Remote};

#[derive(clap::Subcommand)]
pub enum Lease {
    /// Take a free lease, and get its fencing token
    Acquire {
        name: Id,
        /// Who takes it
        #[arg(long)]
        holder: Id,
        /// How long it lasts unless renewed
        #[arg(long, value_name = "SECONDS")]
        ttl_s: Millis,
    },
    /// Give it a new life
    Renew {
        name: Id,
        /// The token of the grant
        #[arg(long)]
        fencing_token: u64,
        /// The new life, from now
        #[arg(long, value_name = "SECONDS")]
        ttl_s: Millis,
    },
    /// Give it up
    Release {
        name: Id,
        /// The token of the grant
        #[arg(long)]
        fencing_token: u64,
    },
    /// Show a lease
    Show { name: Id },
    /// List the leases that are held
    List(Paging),
}

impl Lease {
    pub fn run(self, remote: &Remote) -> Result<()> {
        match self {
            Self::Acquire { name, holder, ttl_s } => {
                remote.change(AcquireLease::builder().name(name).holder(holder).ttl(ttl_s).build())
            }
            Self::Renew { name, fencing_token, ttl_s } => remote
                .change(RenewLease::builder().name(name).token(fencing_token).ttl(ttl_s).build()),
            Self::Release { name, fencing_token } => {
                remote.change(ReleaseLease::builder().name(name).token(fencing_token).build())
            }
            Self::Show { name } => remote.show(GetLease::builder().name(name).build()),
            Self::List(page) => {
                remote.show(ListLeases::builder().maybe_after(page.after).limit(page.limit).build())
            }
        }
    }
}
