use anyhow::{Context, Result, ensure};
use hexrank_client::{
    Amounts, ConfirmHold, ConsumeHold, GetHold, Id, ListHolds, Millis, PlaceHold, ReleaseHold,
};

use crate::remote::{Paging, Remote};

#[derive(clap::Subcommand)]
pub enum Hold {
    /// Take amounts from counters, from all or from none
    Place {
        hold: Id,
        /// What to take from each counter
        #[arg(required = true, value_name = "COUNTER=AMOUNT", value_parser = named_number)]
        amounts: Vec<(Id, u64)>,
        /// How long it lasts unless confirmed [default: until released]
        #[arg(long, value_name = "SECONDS")]
        ttl_s: Option<Millis>,
    },
    /// Stop a hold from expiring
    Confirm { hold: Id },
    /// Give it back
    Release { hold: Id },
    /// End it by lowering both use and limit
    Consume { hold: Id },
    /// Show a hold
    Show { hold: Id },
    /// List the held and confirmed holds
    List(Paging),
}

pub fn named_number(text: &str) -> Result<(Id, u64)> {
    let (name, number) = text.rsplit_once('=').context("it takes a name, = and a number")?;
    Ok((name.parse()?, number.parse()?))
}

pub fn amounts(pairs: Vec<(Id, u64)>) -> Result<Amounts> {
    let (given, amounts) = (pairs.len(), Amounts::from_iter(pairs));
    ensure!(amounts.len() == given, "a counter is named twice");
    Ok(amounts)
}

impl Hold {
    pub fn run(self, remote: &Remote) -> Result<()> {
        match self {
            Self::Place { hold, amounts: pairs, ttl_s } => remote.change(
                PlaceHold::builder()
                    .hold_id(hold)
                    .amounts(amounts(pairs)?)
                    .maybe_ttl(ttl_s)
                    .build(),
            ),
            Self::Confirm { hold } => remote.change(ConfirmHold::builder().hold_id(hold).build()),
            Self::Release { hold } => remote.change(ReleaseHold::builder().hold_id(hold).build()),
            Self::Consume { hold } => remote.change(ConsumeHold::builder().hold_id(hold).build()),
            Self::Show { hold } => remote.show(GetHold::builder().hold_id(hold).build()),
            Self::List(page) => {
                remote.show(ListHolds::builder().maybe_after(page.after).limit(page.limit).build())
            }
        }
    }
}
