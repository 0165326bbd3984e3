//! The fixed limits that the server puts on a request. The engine's `checks` has those on a command's
//! fields. The limits that an operator sets are in `config`, and `admission` enforces those.

use hexrank_protocol::Millis;

/// The longest wait for events, and so the longest that a departed subscriber goes unnoticed.
pub const MAX_WAIT: Millis = Millis::from_secs(60);
/// The most items in one reply, which then stays near 10 MB.
pub const MAX_PAGE_LEN: u32 = 100_000;
/// A decoded request may take many times its bytes, so only a load of areas or fences, a whole queue, or a restore may be longer than this.
pub const MAX_REQUEST_LEN: usize = 1 << 20;
/// The most pings in one HTTP body, or features in one GeoJSON document.
pub const MAX_BATCH_LEN: usize = 1_000_000;
pub const MAX_VERTICES: usize = 1_000_000;
pub const MAX_NODES: usize = 9;
pub const MAX_ADDRESS_LEN: usize = 255;
