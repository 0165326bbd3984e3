//! The part of the configuration on which the engine's outcomes depend.

use hexrank_protocol::Millis;
use hexrank_protocol::codec::Codec;

use crate::Rules;

/// The settings in force. They are logged at each start, so a changed config cannot change the past.
#[derive(Debug, Clone, Default, PartialEq, Codec)]
pub struct Settings {
    /// How many jobs a courier may have at once, unless a command has set another number.
    pub max_jobs: u8,
    /// How long a courier with jobs may be silent before it is reported lost.
    pub lost_after: Millis,
    /// The life of an offer that states none.
    pub offer_ttl: Millis,
    /// How long an offer or a job can be read after it has ended.
    pub remember_offers: Millis,
    /// How long a hold can be read after it has ended.
    pub remember_holds: Millis,
    /// How long the outcome under an idempotency key is kept.
    pub remember_keys: Millis,
    /// How long the outcomes of an idle session are kept.
    pub remember_sessions: Millis,
    /// How many bytes of recent events are kept.
    pub event_bytes: u64,
    /// How many events each courier's history keeps.
    pub courier_history: u32,
    /// How many events each area's history keeps.
    pub area_history: u32,
    /// The rules that apply wherever an area's policy is silent.
    pub area_defaults: Rules,
    /// How long the audit keeps an entry.
    #[codec(tag = 1)]
    pub remember_audit: Millis,
    /// How long a courier may be silent and still count as inside a fence.
    #[codec(tag = 2)]
    pub exit_after: Millis,
    /// The memory for ended offers, and as much for ended jobs and for ended holds. 0 is no limit.
    #[codec(tag = 3)]
    pub ended_bytes: u64,
    /// How long they are kept even when that memory is used up.
    #[codec(tag = 4)]
    pub ended_at_least: Millis,
}
