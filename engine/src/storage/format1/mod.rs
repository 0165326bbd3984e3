//! Storage format 1, as its release wrote it.
//!
//! The types in `types.rs` are frozen. The rest of this module converts between them and today's
//! types, and nothing outside it knows of them. The format is still written, because a cluster that
//! is being upgraded has nodes which read no other.

mod events;
mod load;
mod log;
mod save;
mod types;

pub(super) use load::load_snapshot;
pub(super) use log::{InFormat1, read_entry, write_input, write_time};
pub(super) use save::save_snapshot;

/// The value in Borsh, which for a type of the protocol is its encoding in protocol 1.
fn to_borsh(value: &impl borsh::BorshSerialize) -> Vec<u8> {
    borsh::to_vec(value)
        .expect("a state of format 1 holds no NaN, and nothing that was added later")
}
