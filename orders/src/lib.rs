//! The order API of hexrank: from a search for food to its delivery, and the routing of parcels.
//!
//! ```text
//!  HTTP ─► catalog (in memory)
//!    └───► a transition: order + event + steps, in one transaction ─► database
//!                                                                       │ steps that are due
//!          payment, dispatch, capacity, timers, webhooks ◄──────────────┘
//! ```
//!
//! A step looks at the order as it stands and does what is still missing, so doing one twice or
//! late does no harm. Couriers, offers and capacity live in the state server.

/// Displays each variant of these enums by its name in JSON.
macro_rules! display_by_name {
    ($($name:ident),*) => {
        $(impl std::fmt::Display for $name {
            fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                serde::Serialize::serialize(self, formatter)
            }
        })*
    };
}

mod auth;
mod catalog;
mod config;
mod dispatch;
mod error;
mod http;
mod model;
mod ordering;
mod payments;
mod retention;
mod routing;
mod service;
mod shipping;
mod state_server;
mod store;
mod support;
mod tracking;
mod worker;
mod zones;

pub use auth::{ExtraClaims, Role, token, token_with_claims};
pub use catalog::import::{ImportDefaults, Imported, import};
pub use config::Config;
pub use dispatch::simulation::{
    DispatchConditions, DispatchDay, Instruction, simulate_dispatch, simulate_dispatch_with,
    simulate_nearest_first,
};
#[cfg(feature = "rig")]
#[doc(hidden)]
pub use dispatch::synthetic::SyntheticZone;
pub use error::Error;
pub use routing::network::read_network;
pub use routing::simulation::{RoutingDay, simulate_routing};
pub use service::Service;
pub use store::migrate;
#[doc(hidden)]
pub use support::{http_client::http_client, signature::sign as sign_webhook};

#[cfg(feature = "rig")]
#[doc(hidden)]
#[deprecated = "use `SyntheticZone`"]
pub type Crowd = SyntheticZone;
