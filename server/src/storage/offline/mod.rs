//! Checking and restoring a data folder or a backup file, with no server running on it.

mod restore;
mod verify;

pub use restore::{RestoreOptions, Restored, read_fleet, restore};
pub use verify::{Contents, Problem, Report, verify};
