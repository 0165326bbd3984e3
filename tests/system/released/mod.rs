//! What was written against release 0.1 keeps working, and what that release stored opens whole.
//!
//! The fixtures were recorded from the released program, and never change.

pub mod client;
#[cfg(all(feature = "loadgen", feature = "orders"))]
mod help;
mod library;
pub mod metrics;
pub mod openapi;
mod protocol;
mod settings;
mod stored;
mod transcript;

use std::fs;
use std::path::{Path, PathBuf};

/// Nothing runs out or is forgotten unless a request says so, however old the stored data is.
const SETTINGS: &str = "
    pings.position_ttl_s = 316000000
    couriers = { lost_after_s = 316000000, forget_after_s = 316000000 }
    offers.ttl_s = 3600
    areas = { heartbeat_s = 36000, reservation_s = 7200 }
    remember = { idempotency_keys_s = 36000, sessions_s = 36000 }
    storage.segment_kb = 32
    storage.save_positions_every_s = 0.05
";

pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

/// Whether a fixture that is missing is recorded from the program under test. One that exists is
/// compared all the same.
pub fn is_recording() -> bool {
    std::env::var_os("HEXRANK_TEST_RECORD").is_some()
}

/// The text of a fixture. While recording, a missing one becomes `current`.
pub fn recorded(name: &str, current: &str) -> String {
    if is_recording() && !fixture(name).exists() {
        fs::write(fixture(name), current).unwrap();
    }
    fs::read_to_string(fixture(name)).unwrap()
}

#[track_caller]
pub fn assert_none(breaks: Vec<String>) {
    assert!(breaks.is_empty(), "this breaks with the release:\n{}", breaks.join("\n"));
}
