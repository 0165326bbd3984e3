//! The fixed limits on what a request may hold. The limits that an operator sets are in `config`,
//! and `admission` enforces those.

use hexrank_protocol::{Code, Millis, Refusal};

/// The greatest integer that a JSON reader in any language reads exactly.
pub const MAX_AMOUNT: u64 = (1 << 53) - 1;
/// Ten years is longer than any real deadline, and far from overflowing a sum of times.
const MAX_DURATION: Millis = Millis::from_secs(10 * 366 * 86_400);
/// The longest wait for events, and so the longest that a departed subscriber goes unnoticed.
pub const MAX_WAIT: Millis = Millis::from_secs(60);
/// The most items in one reply, which then stays near 10 MB.
pub const MAX_PAGE_LEN: u32 = 100_000;
pub const DEFAULT_PAGE_LEN: u32 = 100;
/// The most counters in one hold, exclusions in one command, or items in a subscriber's filter or
/// batch.
pub const MAX_LIST_LEN: usize = 1000;
/// A decoded request may take many times its bytes, so only a load of areas may be longer than this.
pub const MAX_REQUEST_LEN: usize = 1 << 20;
/// The most pings or areas in one HTTP body, or areas in one file.
pub const MAX_BATCH_LEN: usize = 1_000_000;
pub const MAX_VERTICES: usize = 1_000_000;
/// The most couriers who are offered one job at once. None of them can get another offer meanwhile.
pub const MAX_RIVALS: u8 = 16;
pub const MAX_TEXT_LEN: usize = 1024;
pub const MAX_KEY_LEN: usize = 255;
/// An exit margin is measured on a flat map, which is accurate only near the point.
pub const MAX_MARGIN_M: f64 = 100_000.0;
pub const MAX_NODES: usize = 9;
pub const MAX_ADDRESS_LEN: usize = 255;

pub fn page_len(limit: Option<u32>) -> usize {
    limit.unwrap_or(DEFAULT_PAGE_LEN) as usize
}

pub fn check_duration(name: &str, duration: Millis) -> Result<(), String> {
    if duration <= MAX_DURATION { Ok(()) } else { Err(format!("{name} must be at most ten years")) }
}

pub fn check_life(name: &str, life: Millis) -> Result<(), String> {
    if life.get() == 0 {
        Err(format!("{name} must be at least 0.001"))
    } else {
        check_duration(name, life)
    }
}

pub fn at_most(what: &str, count: usize, max: usize) -> Result<(), Refusal> {
    if count <= max {
        return Ok(());
    }
    Err(Refusal::new(Code::TooLarge, format!("{what}: {count} is over the limit of {max}")))
}
