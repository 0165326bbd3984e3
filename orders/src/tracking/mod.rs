//! Telling people what has happened: to open streams, and by webhook.

pub mod streams;
mod subscriptions;
mod webhooks;

pub use subscriptions::{Subscriptions, follow_events};
pub use webhooks::notify;
