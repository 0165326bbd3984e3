use anyhow::Result;
use hexrank_client::{
    DeleteCounter, GetCounter, Id, ListCounters, RaiseCounter, ReconcileCounter, SetCounter,
};

use crate::remote::{Paging, Remote};

#[derive(clap::Subcommand)]
pub enum Counter {
    /// Create a counter or set its limit
    Set { counter: Id, limit: u64 },
    /// Raise its limit by an amount
    Raise { counter: Id, amount: u64 },
    /// Adjust its confirmed use to an outside figure, and report the drift
    Reconcile {
        counter: Id,
        /// The true confirmed use
        confirmed: u64,
    },
    /// Delete a counter
    Delete { counter: Id },
    /// Show a counter
    Show { counter: Id },
    /// List the counters
    List(Paging),
}

impl Counter {
    pub fn run(self, remote: &Remote) -> Result<()> {
        match self {
            Self::Set { counter, limit } => {
                remote.change(SetCounter::builder().counter_id(counter).limit(limit).build())
            }
            Self::Raise { counter, amount } => {
                remote.change(RaiseCounter::builder().counter_id(counter).amount(amount).build())
            }
            Self::Reconcile { counter, confirmed } => remote.change(
                ReconcileCounter::builder().counter_id(counter).confirmed(confirmed).build(),
            ),
            Self::Delete { counter } => {
                remote.change(DeleteCounter::builder().counter_id(counter).build())
            }
            Self::Show { counter } => {
                remote.show(GetCounter::builder().counter_id(counter).build())
            }
            Self::List(page) => remote
                .show(ListCounters::builder().maybe_after(page.after).limit(page.limit).build()),
        }
    }
}
