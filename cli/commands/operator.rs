//! What an operator does by hand, always with an author and a reason.

use anyhow::Result;
use hexrank_client::{
    FreezeExpiry, GetExpiry, GrantPass, Id, Millis, MoveMember, PauseArea, Reinstate, RemoveMember,
    ResumeArea, RevokePass, ThawExpiry,
};

use crate::remote::Remote;

#[derive(clap::Args)]
pub struct AuthorAndReason {
    /// Who asks for it
    #[arg(long)]
    pub author: Id,
    /// Why
    #[arg(long)]
    pub reason: String,
}

#[derive(clap::Args)]
pub struct OnArea {
    area: Id,
    #[command(flatten)]
    by: AuthorAndReason,
}

#[derive(clap::Args)]
pub struct OnMember {
    area: Id,
    courier: Id,
    #[command(flatten)]
    by: AuthorAndReason,
}

#[derive(clap::Subcommand)]
pub enum Action {
    /// Take a courier out of a queue
    Remove(OnMember),
    /// Put a member at another position
    Move {
        #[command(flatten)]
        member: OnMember,
        /// 1 for the head; past the end means the tail
        position: u32,
    },
    /// Give a courier back the place that they last lost
    Reinstate {
        #[command(flatten)]
        member: OnMember,
        /// 1 for the head [default: where the courier's time of joining belongs]
        #[arg(long)]
        position: Option<u32>,
    },
    /// Stop joining, expiry and reservation in an area
    Pause {
        #[command(flatten)]
        area: OnArea,
        /// Let members who drive out keep their places, as when a lot is cleared
        #[arg(long)]
        keep_places: bool,
    },
    /// Let a paused area's queue run again
    Resume(OnArea),
    /// Grant and revoke priority passes
    #[command(subcommand)]
    Pass(Pass),
    /// Freeze and thaw expiry for the whole server
    #[command(subcommand)]
    Expiry(Expiry),
}

#[derive(clap::Subcommand)]
pub enum Pass {
    /// Let a courier's next join go ahead of the ordinary members
    Grant {
        #[command(flatten)]
        member: OnMember,
        /// The time that the courier has to come back
        #[arg(long, value_name = "SECONDS")]
        ttl_s: Millis,
    },
    /// Take an unused pass back
    Revoke(OnMember),
}

#[derive(clap::Subcommand)]
pub enum Expiry {
    /// Stop silence from costing anybody a place
    Freeze {
        #[command(flatten)]
        by: AuthorAndReason,
        /// How long it lasts [default: until thawed]
        #[arg(long, value_name = "SECONDS")]
        ttl_s: Option<Millis>,
    },
    /// End a freeze; silence counts from now
    Thaw(AuthorAndReason),
    /// Show whether expiry is frozen
    Show,
}

impl Action {
    pub fn run(self, remote: &Remote) -> Result<()> {
        match self {
            Self::Remove(OnMember { area, courier, by }) => {
                let command = RemoveMember::builder().area_id(area).courier_id(courier);
                remote.change(command.author(by.author).reason(by.reason).build())
            }
            Self::Move { member: OnMember { area, courier, by }, position } => {
                let command = MoveMember::builder().area_id(area).courier_id(courier);
                remote
                    .change(command.position(position).author(by.author).reason(by.reason).build())
            }
            Self::Reinstate { member: OnMember { area, courier, by }, position } => {
                let command =
                    Reinstate::builder().area_id(area).courier_id(courier).maybe_position(position);
                remote.change(command.author(by.author).reason(by.reason).build())
            }
            Self::Pause { area: OnArea { area, by }, keep_places } => {
                let command = PauseArea::builder().area_id(area).keep_places(keep_places);
                remote.change(command.author(by.author).reason(by.reason).build())
            }
            Self::Resume(OnArea { area, by }) => remote.change(
                ResumeArea::builder().area_id(area).author(by.author).reason(by.reason).build(),
            ),
            Self::Pass(Pass::Grant { member: OnMember { area, courier, by }, ttl_s }) => {
                let command = GrantPass::builder().area_id(area).courier_id(courier).ttl(ttl_s);
                remote.change(command.author(by.author).reason(by.reason).build())
            }
            Self::Pass(Pass::Revoke(OnMember { area, courier, by })) => {
                let command = RevokePass::builder().area_id(area).courier_id(courier);
                remote.change(command.author(by.author).reason(by.reason).build())
            }
            Self::Expiry(Expiry::Freeze { by, ttl_s }) => remote.change(
                FreezeExpiry::builder()
                    .maybe_ttl(ttl_s)
                    .author(by.author)
                    .reason(by.reason)
                    .build(),
            ),
            Self::Expiry(Expiry::Thaw(by)) => {
                remote.change(ThawExpiry::builder().author(by.author).reason(by.reason).build())
            }
            Self::Expiry(Expiry::Show) => remote.show(GetExpiry::default()),
        }
    }
}
