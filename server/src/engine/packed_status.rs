//! A courier's version and status in one word, so that a reader always sees a matching pair.
//!
//! ```text
//! bit  63..16   13    12    11          10    9        8     7       6     5      4        3..2      1..0
//!      version  tags  pass  waitlisted  lost  details  room  queued  jobs  offer  blocked  reported  base
//! ```

use hexrank_protocol::{BaseStatus, Status};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct PackedStatus(u64);

#[derive(Clone, Copy)]
pub(super) enum Flag {
    Blocked = 4,
    HasOffer,
    HasJobs,
    Queued,
    HasRoom,
    HasDetails,
    Lost,
    Waitlisted,
    HasPass,
    HasTags,
}

const VERSION_SHIFT: u32 = 16;
const REPORTED_SHIFT: u32 = 2;

impl PackedStatus {
    /// Of a courier that the engine does not know, who would be `available` if it did.
    pub const UNKNOWN: Self = Self(0);

    pub(super) fn new(version: u64, base: BaseStatus, reported: BaseStatus) -> Self {
        Self(version << VERSION_SHIFT | (reported as u64) << REPORTED_SHIFT | base as u64)
    }

    pub(super) fn raise_version(&mut self) {
        self.0 += 1 << VERSION_SHIFT;
    }

    pub(super) fn with(self, flag: Flag, is_set: bool) -> Self {
        Self(self.0 | u64::from(is_set) << flag as u32)
    }

    pub fn from_bits(bits: u64) -> Self {
        Self(bits)
    }

    pub fn to_bits(self) -> u64 {
        self.0
    }

    pub fn is_known(self) -> bool {
        self.version() != 0
    }

    pub fn version(self) -> u64 {
        self.0 >> VERSION_SHIFT
    }

    pub fn base(self) -> BaseStatus {
        base_status(self.0)
    }

    /// The status in the courier's last ping that had one.
    pub fn reported(self) -> BaseStatus {
        base_status(self.0 >> REPORTED_SHIFT)
    }

    pub fn status(self) -> Status {
        if self.has(Flag::HasJobs) {
            Status::Assigned
        } else if self.has(Flag::HasOffer) {
            Status::Offered
        } else {
            self.base().into()
        }
    }

    pub fn is_blocked(self) -> bool {
        self.has(Flag::Blocked)
    }

    /// No jobs and no block.
    pub fn has_no_jobs_or_block(self) -> bool {
        !self.has(Flag::HasJobs) && !self.is_blocked()
    }

    /// Fit to stand in a queue.
    pub fn is_available(self) -> bool {
        self.base() == BaseStatus::Available && self.has_no_jobs_or_block()
    }

    pub fn is_queued(self) -> bool {
        self.has(Flag::Queued)
    }

    /// Could be offered one more job now.
    pub fn has_room(self) -> bool {
        self.has(Flag::HasRoom)
    }

    pub fn has_tags(self) -> bool {
        self.has(Flag::HasTags)
    }

    /// There is more to the record than this word and the tags.
    pub fn has_details(self) -> bool {
        self.has(Flag::HasDetails)
    }

    /// Has jobs, and has been reported silent.
    pub fn is_lost(self) -> bool {
        self.has(Flag::Lost)
    }

    /// Silence would have consequences.
    pub fn is_watched(self) -> bool {
        self.is_queued()
            || self.has(Flag::Waitlisted)
            || (self.has(Flag::HasJobs) && !self.is_lost())
    }

    /// Has a job or an offer.
    pub fn has_work(self) -> bool {
        self.has(Flag::HasJobs) || self.has(Flag::HasOffer)
    }

    /// Has work, a place, a pass or a block.
    pub fn must_be_remembered(self) -> bool {
        self.has_work() || self.is_watched() || self.has(Flag::HasPass) || self.is_blocked()
    }

    fn has(self, flag: Flag) -> bool {
        self.0 >> flag as u32 & 1 == 1
    }
}

fn base_status(bits: u64) -> BaseStatus {
    match bits & 0b11 {
        0 => BaseStatus::Available,
        1 => BaseStatus::OnTrip,
        _ => BaseStatus::Offline,
    }
}
