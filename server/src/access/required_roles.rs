//! Which role each operation needs.

use hexrank_protocol::{Command, Query};

use super::Role;

impl Role {
    pub(crate) fn for_query(query: &Query) -> Self {
        if matches!(query, Query::ReadBackup(_)) { Self::Admin } else { Self::Read }
    }

    /// A new command needs `admin` until it is listed here.
    #[inline]
    pub(crate) fn for_command(command: &Command) -> Self {
        match command {
            Command::SetStatus(_)
            | Command::SetMaxJobs(_)
            | Command::ReserveNext(_)
            | Command::MakeOffer(_)
            | Command::OfferNearest(_)
            | Command::AcceptOffer(_)
            | Command::DeclineOffer(_)
            | Command::CancelOffer(_)
            | Command::CompleteJob(_)
            | Command::ReleaseJob(_)
            | Command::SetCounter(_)
            | Command::RaiseCounter(_)
            | Command::ReconcileCounter(_)
            | Command::DeleteCounter(_)
            | Command::PlaceHold(_)
            | Command::ConfirmHold(_)
            | Command::ReleaseHold(_)
            | Command::ConsumeHold(_)
            | Command::AcquireLease(_)
            | Command::RenewLease(_)
            | Command::ReleaseLease(_) => Self::Dispatch,
            _ => Self::Admin,
        }
    }
}
