//! Telling people what has happened: to open streams, and by webhook.

mod hub;
pub mod streams;
mod webhooks;

pub use hub::{Hub, follow_events};
pub use webhooks::notify;
