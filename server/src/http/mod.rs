//! The HTTP API. It turns JSON into the operations of the binary protocol, and takes the same path
//! through the server from there.

mod console;
mod context;
mod endpoint;
mod forward;
mod geojson;
mod guard;
mod nearby;
mod openapi;
mod pings;
mod problem;
mod relay;
mod routes;
mod service;
mod streams;
mod tickets;

pub use context::ApiContext;
use context::Shared;
pub use endpoint::json;
pub use forward::Forwarder;
pub use problem::Problem;
pub use relay::Relay;
pub use service::Service;
