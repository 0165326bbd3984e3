//! A courier's version and status in one word, so that a reader always sees a matching pair.
//!
//! ```text
//! bit  63..16   14       13       12    11          10    9        8     7       6     5      4        3..2      1..0
//!      version  several  profile  kept  waitlisted  lost  details  room  queued  jobs  offer  blocked  reported  base
//! ```

use hexrank_protocol::{BaseStatus, Status};

/// A courier's version, its status, and flags for what else its record holds.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct PackedStatus(u64);

#[derive(Clone, Copy)]
pub(crate) enum Flag {
    Blocked = 4,
    HasOffer,
    HasJobs,
    Queued,
    HasRoom,
    HasDetails,
    Lost,
    Waitlisted,
    /// The courier has a pass, or a profile that a command has set.
    Kept,
    HasProfile,
    HasRoomForSeveral,
}

const VERSION_SHIFT: u32 = 16;
const FLAGS_SHIFT: u32 = Flag::Blocked as u32;
const REPORTED_SHIFT: u32 = 2;

impl PackedStatus {
    /// The value for a courier that the engine does not know. Its status reads as `available`.
    pub const UNKNOWN: Self = Self(0);

    #[inline]
    pub(crate) fn new(version: u64, base: BaseStatus, reported: BaseStatus) -> Self {
        Self(version << VERSION_SHIFT | (reported as u64) << REPORTED_SHIFT | base as u64)
    }

    /// The 52 bits that are left without the flags.
    #[inline]
    pub(crate) fn to_bits_without_flags(self) -> u64 {
        self.version() << FLAGS_SHIFT | self.0 & ((1 << FLAGS_SHIFT) - 1)
    }

    #[inline]
    pub(crate) fn from_bits_without_flags(bits: u64) -> Self {
        Self(bits >> FLAGS_SHIFT << VERSION_SHIFT | bits & ((1 << FLAGS_SHIFT) - 1))
    }

    #[inline]
    pub(crate) fn with(self, flag: Flag, is_set: bool) -> Self {
        Self(self.0 | u64::from(is_set) << flag as u32)
    }

    #[inline]
    pub(crate) fn with_room(self, jobs: usize) -> Self {
        self.with(Flag::HasRoom, jobs > 0).with(Flag::HasRoomForSeveral, jobs > 1)
    }

    /// The value that [`Self::to_bits`] gave these bits for.
    #[inline]
    pub fn from_bits(bits: u64) -> Self {
        Self(bits)
    }

    /// The word to store in an atomic.
    #[inline]
    pub fn to_bits(self) -> u64 {
        self.0
    }

    /// Whether the engine has a record of the courier.
    #[inline]
    pub fn is_known(self) -> bool {
        self.version() != 0
    }

    /// The courier's version, which is 0 if the courier is not known.
    #[inline]
    pub fn version(self) -> u64 {
        self.0 >> VERSION_SHIFT
    }

    /// The status beneath any offer or jobs.
    #[inline]
    pub fn base(self) -> BaseStatus {
        base_status(self.0)
    }

    /// The status in the courier's last ping that had one.
    #[inline]
    pub fn reported(self) -> BaseStatus {
        base_status(self.0 >> REPORTED_SHIFT)
    }

    /// The status that reads show.
    #[inline]
    pub fn status(self) -> Status {
        if self.has(Flag::HasJobs) {
            Status::Assigned
        } else if self.has(Flag::HasOffer) {
            Status::Offered
        } else {
            self.base().into()
        }
    }

    /// Whether an operator has blocked the courier.
    #[inline]
    pub fn is_blocked(self) -> bool {
        self.has(Flag::Blocked)
    }

    /// Whether the courier has no jobs and no block.
    #[inline]
    pub fn has_no_jobs_or_block(self) -> bool {
        !self.has(Flag::HasJobs) && !self.is_blocked()
    }

    /// Whether the courier may stand in a queue.
    #[inline]
    pub fn is_available(self) -> bool {
        self.base() == BaseStatus::Available && self.has_no_jobs_or_block()
    }

    /// Whether the courier is a member of a queue. One on a waitlist is not.
    #[inline]
    pub fn is_queued(self) -> bool {
        self.has(Flag::Queued)
    }

    /// Whether the courier could be offered one more job now, unless it is blocked.
    #[inline]
    pub fn has_room(self) -> bool {
        self.has(Flag::HasRoom)
    }

    /// The same for two or more jobs at once.
    #[inline]
    pub fn has_room_for_several(self) -> bool {
        self.has(Flag::HasRoomForSeveral)
    }

    /// Whether the courier has any tags or attributes.
    #[inline]
    pub fn has_profile(self) -> bool {
        self.has(Flag::HasProfile)
    }

    /// Whether there is more to the record than this word and the profile.
    #[inline]
    pub fn has_details(self) -> bool {
        self.has(Flag::HasDetails)
    }

    /// Whether the courier has jobs, and its silence has been reported.
    #[inline]
    pub fn is_lost(self) -> bool {
        self.has(Flag::Lost)
    }

    /// Whether the courier's silence would have consequences.
    #[inline]
    pub fn is_watched(self) -> bool {
        self.is_queued()
            || self.has(Flag::Waitlisted)
            || (self.has(Flag::HasJobs) && !self.is_lost())
    }

    /// Whether the courier has a job or an offer.
    #[inline]
    pub fn has_work(self) -> bool {
        self.has(Flag::HasJobs) || self.has(Flag::HasOffer)
    }

    /// Whether the courier has work, a place, a pass, a block or a profile from a command, and so must not be forgotten.
    #[inline]
    pub fn must_be_remembered(self) -> bool {
        self.has_work() || self.is_watched() || self.has(Flag::Kept) || self.is_blocked()
    }

    #[inline]
    fn has(self, flag: Flag) -> bool {
        self.0 >> flag as u32 & 1 == 1
    }
}

#[inline]
fn base_status(bits: u64) -> BaseStatus {
    match bits & 0b11 {
        0 => BaseStatus::Available,
        1 => BaseStatus::OnTrip,
        _ => BaseStatus::Offline,
    }
}
