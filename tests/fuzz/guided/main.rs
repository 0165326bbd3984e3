//! The target that `HEXRANK_FUZZ` names, under libFuzzer.
#![no_main]

#[path = "../targets.rs"]
mod targets;

use std::sync::LazyLock;

static TARGET: LazyLock<targets::Target> = LazyLock::new(|| {
    let wanted = std::env::var("HEXRANK_FUZZ").unwrap_or_default();
    targets::TARGETS.iter().find(|(name, _)| *name == wanted).expect("HEXRANK_FUZZ names a target").1
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| TARGET(bytes));
