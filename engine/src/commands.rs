//! The table of the commands that the log can hold, and the table of their outcomes.
//!
//! A command is logged with the fields that its caller sent, under a code of the log's own. A row
//! names the command's [`Definition`], which stands beside its effect. The compiler refuses a command
//! of the protocol that has no row, and a definition that lacks a part.

use std::borrow::Borrow;
use std::sync::Arc;

use hexrank_protocol::codec::Codec;
use hexrank_protocol::{self as protocol, EveryCommand, Id, Operation, Refusal, Reply};

use crate::capacity::{counters, holds};
use crate::checks::CheckContext;
use crate::couriers::{self, blocks, profiles};
use crate::offers::{self, SearchOutdated, jobs, nearest, reservations};
use crate::queues::{areas, operators, passes, rebuild, reinstatement};
use crate::records::Growth;
use crate::registry::fleets;
use crate::{Engine, Result, Role, Slot, erasure, fences, freeze, leases};

/// Everything that the server must know of one command. `C` is the command as it is logged, and `O`
/// is its outcome, from which its reply is made.
pub(crate) struct Definition<C, O, E = Refusal> {
    /// The role that the caller's token must have.
    pub role: Role,
    /// Refuses a command that is wrong in itself, before it reaches the log.
    pub check: fn(&C, &CheckContext) -> Result<()>,
    /// What the command is about. It must wait behind that courier's earlier pings.
    pub target: fn(&C) -> Target<'_>,
    /// The records that the command would add, which count toward the server's limits.
    pub growth: fn(&Engine, &C) -> Growth,
    /// Changes the state, or refuses and changes nothing.
    pub effect: fn(&mut Engine, &C) -> Result<O, E>,
}

/// What leads to the courier that a command is about.
pub(crate) enum Target<'a> {
    Courier(&'a Id),
    Offer(u64),
    Job(&'a Id),
    /// The command is about no courier, or about one that it has yet to choose.
    Nobody,
    /// The command is for the registry's engine, and not for that of the caller's fleet.
    Fleet(&'a Id),
}

/// The error of an effect, as an outcome. Only an offer to the nearest can end without one.
pub(crate) trait Failure {
    fn into_outcome(self) -> Result<Outcome, SearchOutdated>;
}

impl Failure for Refusal {
    fn into_outcome(self) -> Result<Outcome, SearchOutdated> {
        Ok(self.into())
    }
}

impl<C, O: Into<Outcome>, E: Failure> Definition<C, O, E> {
    /// The bounds hold the outcome to the reply that the protocol states for the request `R`.
    #[inline]
    #[allow(clippy::extra_unused_type_parameters, reason = "`R` is there for its bound")]
    fn execute<R: Operation<Output: From<O>>>(
        &self,
        engine: &mut Engine,
        command: &C,
    ) -> Result<Outcome, SearchOutdated> {
        (self.effect)(engine, command).map(Into::into).or_else(E::into_outcome)
    }
}

/// A row is `code Name => DEFINITION`. If the log must hold more than the caller sent, the row names
/// the type that holds both, as in `Name(Logged)`. It names a `Box` for a large command, since every
/// command is moved at the size of the largest.
macro_rules! commands {
    (@logged $name:ident) => { protocol::$name };
    (@logged $name:ident $logged:ty) => { $logged };
    ($($code:literal $name:ident $(($logged:ty))? => $definition:path,)*) => {
        /// A command as the log holds it.
        #[derive(Debug, Clone, Codec)]
        #[repr(u8)]
        pub enum LoggedCommand {
            $(
                #[doc = concat!("See [`protocol::", stringify!($name), "`].")]
                $name(commands!(@logged $name $($logged)?)) = $code,
            )*
        }

        impl From<protocol::Command> for LoggedCommand {
            #[inline]
            fn from(request: protocol::Command) -> Self {
                match request.into() {
                    $(EveryCommand::$name(request) => Self::$name(request.into()),)*
                }
            }
        }

        impl LoggedCommand {
            /// The role that the caller's token must have.
            #[inline]
            pub fn role(&self) -> Role {
                match self {
                    $(Self::$name(_) => $definition.role,)*
                }
            }

            /// The name of the command's type, for the server's log.
            pub fn name(&self) -> &'static str {
                match self {
                    $(Self::$name(_) => stringify!($name),)*
                }
            }

            /// Refuses a command that is wrong in itself. The engine must be given no other.
            pub fn check(&self, context: &CheckContext) -> Result<()> {
                match self {
                    $(Self::$name(command) => ($definition.check)(command, context),)*
                }
            }

            #[inline]
            fn target(&self) -> Target<'_> {
                match self {
                    $(Self::$name(command) => ($definition.target)(command),)*
                }
            }

            /// The command as its caller sent it.
            pub fn to_request(&self) -> protocol::Command {
                match self {
                    $(Self::$name(command) => protocol::$name::clone(command.borrow()).into(),)*
                }
            }
        }

        impl Engine {
            /// The kind and the number of the records that `command` would add if it succeeded.
            pub fn growth(&self, command: &LoggedCommand) -> Growth {
                match command {
                    $(LoggedCommand::$name(command) => ($definition.growth)(self, command),)*
                }
            }

            pub(crate) fn execute(&mut self, command: &LoggedCommand) -> Result<Outcome, SearchOutdated> {
                self.actor = protocol::Actor::Caller;
                match command {
                    $(LoggedCommand::$name(command) => $definition.execute::<protocol::$name>(self, command),)*
                }
            }
        }
    };
}

commands! {
    0 SetStatus => couriers::SET_STATUS,
    1 SetMaxJobs => couriers::SET_MAX_JOBS,
    2 BlockCourier => blocks::BLOCK_COURIER,
    3 UnblockCourier => blocks::UNBLOCK_COURIER,
    4 PutAreas => areas::PUT_AREAS,
    5 DeleteArea => areas::DELETE_AREA,
    6 ReserveNext(Box<protocol::ReserveNext>) => reservations::RESERVE_NEXT,
    7 RemoveMember => operators::REMOVE_MEMBER,
    8 MakeOffer(Box<protocol::MakeOffer>) => offers::MAKE_OFFER,
    9 AcceptOffer => offers::ACCEPT_OFFER,
    10 DeclineOffer => offers::DECLINE_OFFER,
    11 CancelOffer => offers::CANCEL_OFFER,
    12 CompleteJob => jobs::COMPLETE_JOB,
    13 ReleaseJob => jobs::RELEASE_JOB,
    14 SetCounter => counters::SET_COUNTER,
    15 RaiseCounter => counters::RAISE_COUNTER,
    16 ReconcileCounter => counters::RECONCILE_COUNTER,
    17 DeleteCounter => counters::DELETE_COUNTER,
    18 PlaceHold(Box<protocol::PlaceHold>) => holds::PLACE_HOLD,
    19 ConfirmHold => holds::CONFIRM_HOLD,
    20 ReleaseHold => holds::RELEASE_HOLD,
    21 ConsumeHold => holds::CONSUME_HOLD,
    22 AcquireLease => leases::ACQUIRE_LEASE,
    23 RenewLease => leases::RENEW_LEASE,
    24 ReleaseLease => leases::RELEASE_LEASE,
    25 OfferNearest(Box<nearest::OfferToCandidates>) => nearest::OFFER_NEAREST,
    26 MoveMember => operators::MOVE_MEMBER,
    27 PauseArea => operators::PAUSE_AREA,
    28 ResumeArea => operators::RESUME_AREA,
    29 GrantPass => passes::GRANT_PASS,
    30 RevokePass => passes::REVOKE_PASS,
    31 FreezeExpiry => freeze::FREEZE_EXPIRY,
    32 ThawExpiry => freeze::THAW_EXPIRY,
    33 PutFleet => fleets::PUT_FLEET,
    34 DeleteFleet => fleets::DELETE_FLEET,
    35 RestoreFleet(Arc<protocol::RestoreFleet>) => fleets::RESTORE_FLEET,
    36 UpdateCourier => profiles::UPDATE_COURIER,
    37 EraseCourier => erasure::ERASE_COURIER,
    38 PutFences => fences::PUT_FENCES,
    39 DeleteFence => fences::DELETE_FENCE,
    40 SetQueue(Box<rebuild::QueueToSet>) => rebuild::SET_QUEUE,
    41 Reinstate => reinstatement::REINSTATE,
}

/// A row is `code Name(Outcome) => Reply`. An outcome in an `Arc` is one that is large or rare.
macro_rules! outcomes {
    (
        inline { $($code:literal $name:ident($outcome:ty) => $reply:ty,)* }
        in an Arc { $($arc_code:literal $arc_name:ident($arc_outcome:ty) => $arc_reply:ty,)* }
    ) => {
        /// What became of a command. It is what a retry is given again, so it is small and its clone
        /// allocates nothing. The thread that serves the caller makes the reply from it.
        #[derive(Debug, Clone, Codec)]
        #[repr(u8)]
        #[allow(missing_docs, reason = "each variant is named for the reply that it gives")]
        pub enum Outcome {
            $($name($outcome) = $code,)*
            $($arc_name(Arc<$arc_outcome>) = $arc_code,)*
        }

        impl From<Outcome> for Reply {
            fn from(outcome: Outcome) -> Self {
                match outcome {
                    $(Outcome::$name(outcome) => <$reply>::from(outcome).into(),)*
                    $(Outcome::$arc_name(outcome) => <$arc_reply>::from(Arc::unwrap_or_clone(outcome)).into(),)*
                }
            }
        }

        $(impl From<$outcome> for Outcome {
            #[inline]
            fn from(outcome: $outcome) -> Self {
                Self::$name(outcome)
            }
        })*

        $(impl From<$arc_outcome> for Outcome {
            fn from(outcome: $arc_outcome) -> Self {
                Self::$arc_name(Arc::new(outcome))
            }
        })*
    };
}

outcomes! {
    inline {
        0 Courier(couriers::CourierOutcome) => protocol::Courier,
        1 Offer(offers::OfferOutcome) => protocol::Offer,
        3 Counter(counters::CounterOutcome) => protocol::Counter,
        4 Lease(leases::LeaseOutcome) => protocol::Lease,
        5 Reservation(reservations::ReservationOutcome) => protocol::Reservation,
        6 NearestOffers(nearest::NearestOffersOutcome) => protocol::NearestOffers,
        7 AreasLoaded(protocol::AreasLoaded) => protocol::AreasLoaded,
        16 FencesLoaded(protocol::FencesLoaded) => protocol::FencesLoaded,
    }
    in an Arc {
        2 Job(jobs::JobOutcome) => protocol::Job,
        8 Hold(holds::HoldOutcome) => protocol::Hold,
        9 Reconciled(counters::ReconciledOutcome) => protocol::Reconciled,
        // These are rare, and a record of their own would only repeat the protocol's.
        10 Refused(Refusal) => Refusal,
        11 AreaSummary(protocol::AreaSummary) => protocol::AreaSummary,
        12 Place(protocol::Place) => protocol::Place,
        13 Expiry(protocol::Expiry) => protocol::Expiry,
        // Format 1 remembered whole replies, and a scrub leaves one in place of an outcome.
        14 WholeReply(Reply) => Reply,
        15 Fleet(protocol::Fleet) => protocol::Fleet,
        17 FenceSummary(protocol::FenceSummary) => protocol::FenceSummary,
        18 Erasure(protocol::Erasure) => protocol::Erasure,
        19 QueueChanges(protocol::QueueChanges) => protocol::QueueChanges,
    }
}

impl Outcome {
    /// The refusal, if the command was refused.
    #[inline]
    pub fn refusal(&self) -> Option<&Refusal> {
        if let Self::Refused(refusal) = self {
            Some(refusal)
        } else if let Self::WholeReply(reply) = self
            && let Reply::Refused(refusal) = &**reply
        {
            Some(refusal)
        } else {
            None
        }
    }
}

impl LoggedCommand {
    /// The fleet that the command creates, changes or deletes. Such a command is for the registry.
    #[inline]
    pub fn named_fleet(&self) -> Option<&Id> {
        if let Target::Fleet(name) = self.target() { Some(name) } else { None }
    }

    /// Whether the command may change an area's rules, or the places of couriers whom it does not name.
    #[inline]
    pub fn changes_whole_area(&self) -> bool {
        matches!(
            self,
            Self::PutAreas(_)
                | Self::DeleteArea(_)
                | Self::PauseArea(_)
                | Self::ResumeArea(_)
                | Self::SetQueue(_)
        )
    }

    /// The courier that the command names, if it names one.
    #[inline]
    pub fn named_courier(&self) -> Option<&Id> {
        if let Target::Courier(courier_id) = self.target() { Some(courier_id) } else { None }
    }
}

impl Engine {
    /// The courier who has the offer or the job that a command names.
    pub fn implied_courier(&self, command: &LoggedCommand) -> Option<Slot> {
        match command.target() {
            Target::Offer(offer_id) => Some(self.state.offers.live.get(&offer_id)?.slot),
            Target::Job(job_id) => Some(self.state.jobs.open.get(job_id)?.slot),
            Target::Courier(_) | Target::Nobody | Target::Fleet(_) => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_outcome_is_far_smaller_than_a_reply() {
        assert!(size_of::<Outcome>() <= 72, "{}", size_of::<Outcome>());
        assert!(2 * size_of::<Outcome>() < size_of::<Reply>());
    }

    #[test]
    fn a_logged_command_is_small() {
        assert!(size_of::<LoggedCommand>() <= 112, "{}", size_of::<LoggedCommand>());
    }
}
