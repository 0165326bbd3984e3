//! Tells people what has happened to an order, over open streams and by webhook.

mod locator;
mod streams;
mod subscriptions;
mod webhooks;

pub use locator::{CourierLocator, CourierPosition, Destination};
pub use streams::{OrderUpdate, RestaurantUpdate, Streams};
pub use subscriptions::{Subscription, Subscriptions, follow_events, follow_offers};
pub use webhooks::Webhooks;
