use macro_rules_attribute::apply;

use crate::Courier;
use crate::derives::{names, value};

/// The server's reason for not doing something. Nothing was changed, unless the code is `InDoubt`.
#[apply(value!)]
#[derive(thiserror::Error)]
#[error("{message}")]
pub struct Refusal {
    /// Which condition failed, for programs.
    pub code: Code,
    /// Which condition failed, for people. Its wording may change.
    pub message: String,
    /// The courier's current record, if the condition was about a courier.
    pub current: Option<Box<Courier>>,
}

impl Refusal {
    /// A refusal without a courier's record.
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), current: None }
    }
}

/// Which condition failed.
#[apply(names!)]
pub enum Code {
    /// The request is wrong in itself. Correct it.
    Invalid = 0,
    /// The request is past a stated limit. Split it.
    TooLarge = 1,
    /// There is no such courier, area, fence, offer, job, counter, hold or lease.
    NotFound = 2,
    /// The courier's version is not the expected one. Decide again from the current record.
    VersionMismatch = 3,
    /// The courier's status is not the expected one. Decide again from the current record.
    StatusMismatch = 4,
    /// The courier's base status is not `available`. Try another.
    CourierUnavailable = 5,
    /// The courier is blocked. Try another.
    CourierBlocked = 6,
    /// The courier has a live offer. Try another.
    CourierHasOffer = 7,
    /// The jobs would take the courier past `max_jobs`. Try another.
    NoRoom = 8,
    /// A job is already offered or assigned. Look it up.
    JobTaken = 9,
    /// The lease has run out or has a newer token. Stop acting under it.
    LeaseLost = 10,
    /// Somebody else holds the lease. Try after it runs out.
    LeaseHeld = 11,
    /// A counter has too little left.
    NoCapacity = 12,
    /// Nobody in the queue, or in range, can take the offer now.
    NobodyFree = 13,
    /// The area is paused.
    AreaPaused = 14,
    /// The offer has ended in another way.
    OfferEnded = 15,
    /// The job is not assigned, or not to the named courier.
    JobNotAssigned = 16,
    /// The hold exists with other amounts.
    HoldMismatch = 17,
    /// The hold has ended. Use a new id.
    HoldEnded = 18,
    /// The courier is not in that queue.
    NotQueued = 19,
    /// The idempotency key was used for another request.
    KeyReused = 20,
    /// The session has already confirmed this request, so it is a stray copy.
    AlreadyConfirmed = 21,
    /// The server has too much waiting. Retry after a pause.
    Overloaded = 22,
    /// The server is stopping, or cannot write its log. Retry after a pause.
    Unavailable = 23,
    /// The server no longer holds that version of the queue, or that backup. Start again.
    ExportEnded = 24,
    /// The token is missing, or the server does not know it.
    Unauthenticated = 25,
    /// The token lacks the role or the fleet, or a web page of another origin is asking.
    Forbidden = 26,
    /// This node is not the cluster's leader. Send it to the one that is.
    NotLeader = 27,
    /// The leader lost the lead with the command under way, and so it may yet take effect. Send it
    /// to the next leader in the same session or under the same key.
    InDoubt = 28,
    /// This follower is further behind than the read allows. Ask the leader.
    TooStale = 29,
    /// The call's fleet has not been created, or has been deleted.
    #[codec(added)]
    UnknownFleet = 30,
    /// The fleet exists and cannot be restored over, or holds something and its deletion is not confirmed.
    #[codec(added)]
    FleetInUse = 31,
    /// The courier has a job or is on an accepted trip. End that first, or force the erasure.
    #[codec(added)]
    CourierHasJobs = 32,
    /// A later server has given a code that this release does not know. The message says what failed.
    #[codec(unknown)]
    #[serde(skip_deserializing)]
    Unknown = 255,
}

impl Code {
    /// Whether the same request may be taken later. The server does not remember such refusals.
    pub fn is_transient(self) -> bool {
        matches!(self, Self::Overloaded | Self::Unavailable) || self.wants_leader()
    }

    /// Whether the request must be sent to the cluster's leader, which has to be found first.
    pub fn wants_leader(self) -> bool {
        matches!(self, Self::NotLeader | Self::InDoubt)
    }
}
