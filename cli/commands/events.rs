use anyhow::Result;
use hexrank_client::ListEvents;

use crate::remote::Remote;

#[derive(clap::Args)]
pub struct Events {
    /// Start after this sequence number [default: show the latest]
    #[arg(long, value_name = "SEQ")]
    after: Option<u64>,
    /// How many to show at most
    #[arg(long, default_value_t = 20)]
    limit: u32,
}

impl Events {
    pub fn run(self, remote: &Remote) -> Result<()> {
        let after = match self.after {
            Some(after) => after,
            None => remote
                .call(ListEvents::builder().limit(0).build())?
                .event_seq
                .saturating_sub(self.limit.into()),
        };
        remote.show(ListEvents::builder().after(after).limit(self.limit).build())
    }
}
