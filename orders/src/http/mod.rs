//! The HTTP routes. Each group of routes is given only the parts that its handlers call.
//!
//! Each handler declares its own part of the OpenAPI document, so the two cannot differ.
#![allow(unused_qualifications, reason = "utoipa's macros write them")]

pub mod couriers;
mod extract;
pub mod health;
mod listener;
pub mod metrics;
pub mod operators;
pub mod orders;
pub mod payments;
mod problem;
mod requests;
pub mod restaurants;
mod router;
pub mod routing;
pub mod streams;
mod views;

pub use listener::{bind, serve};
pub use requests::RequestMetrics;
pub use router::router;
