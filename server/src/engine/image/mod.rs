//! The state to and from the bytes of a snapshot.

mod load;
mod save;
mod v1;

pub use load::load;
pub use save::save;
