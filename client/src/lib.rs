//! The async client for hexrank, the dispatch state server.
//!
//! Find the nearest free couriers, and offer an order to the first who can still be won:
//!
//! ```
//! use hexrank_client::{Client, Error, Id, MakeOffer, Ping, Position, Status, Timestamp};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let folder = tempfile::tempdir()?;
//! # let server = hexrank_server::Server::start(hexrank_server::Config::ephemeral(folder.path()))?;
//! # let address = server.listen_address().to_string();
//! let client = Client::connect(address).await?;
//! client.ping(Ping::new(Id::new("ana")?, Timestamp::now()).at(37.7749, -122.4194)).await?;
//! client.ping(Ping::new(Id::new("ben")?, Timestamp::now()).at(37.7765, -122.4133)).await?;
//!
//! let (order, restaurant) = (Id::new("order_17")?, Position::new(37.7879, -122.4074));
//! for candidate in client.nearby(restaurant, 5000.0, 10).await? {
//!     let offer = MakeOffer::builder()
//!         .courier_id(candidate.courier_id)
//!         .expected_version(candidate.version)
//!         .jobs([order.clone()])
//!         .build();
//!     match client.call(offer).await {
//!         Ok(offer) => {
//!             client.accept(offer.offer_id).await?;
//!             break;
//!         }
//!         // Another dispatcher got to this courier first.
//!         Err(Error::Refused(refusal)) if refusal.current.is_some() => continue,
//!         Err(error) => return Err(error.into()),
//!     }
//! }
//!
//! let ben = client.courier(Id::new("ben")?).await?;
//! assert_eq!((ben.status, ben.jobs), (Status::Assigned, vec![order]));
//! # Ok(())
//! # }
//! ```
//!
//! [`Client::call`] takes any [`Operation`]; most other methods are short ways to the common ones.
//! [`Client::subscribe`] and [`Client::positions`] return streams.
//!
//! A [`Client`] is cheap to clone, and its clones share one connection. Calls that are under way at
//! the same time go out in one write and share one sync on the server, so there is nothing to
//! batch by hand. If the connection breaks, the client reconnects and sends them again, and each
//! command still takes effect once. When a call's time is up, its [`Error`] says whether it may
//! have been applied. Given any of a cluster's nodes, it finds the leader and follows it likewise.

mod calls;
mod client;
mod driver;
mod error;
mod link;
mod streams;
mod target;
mod tls;

pub use client::{Client, Options};
pub use error::Error;
pub use hexrank_protocol::*;
pub use streams::{Notice, Subscription};
pub use tls::Tls;

#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
struct Readme;
