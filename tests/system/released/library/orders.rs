//! The public items of `hexrank-orders`.

use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::io;
use std::io::Read;
use std::net::SocketAddr;
use std::path::Path;
use std::str::FromStr;
use std::time::Duration;

use hexrank_orders::{
    Config, DispatchDay, Error, ImportDefaults, Imported, Instruction, Role, RoutingDay, Service,
};
use hexrank_protocol as protocol;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::AutoTraits;

implement! {
    Config: [Send + Sync + Unpin + Clone + Default + DeserializeOwned]
    DispatchDay, Imported: [AutoTraits + Clone + Debug + Default + Serialize]
    Error: [Send + Sync + Unpin + Debug + Display + std::error::Error]
    ImportDefaults: [AutoTraits + Clone + Debug + Default]
    Instruction: [AutoTraits + Clone + Debug + Display + Serialize]
    Role:
        [AutoTraits + Clone + Copy + Debug + DeserializeOwned + Display + Eq + Hash + PartialEq +
        Serialize]
    RoutingDay: [AutoTraits + Clone + Debug + Serialize]
    Service: [Send + Sync + Unpin]
    Role: [FromStr<Err = serde::de::value::Error>]
}

fields! {
    Config {
        databases: Vec<String>, listen: String, server: String,
        server_options: hexrank_client::Options, jwt_secret: String,
        webhook_secret: Option<String>, stripe_key: Option<String>,
        stripe_webhook_secret: Option<String>
    }
    DispatchDay {
        orders: usize, undelivered: usize, click_to_door: Option<f64>, plan: Vec<Instruction>
    }
    ImportDefaults {
        currency: Option<String>, time_zone: Option<String>, delivery_radius_m: Option<f64>,
        skip_invalid: bool
    }
    Imported { created: usize, replaced: usize, unchanged: usize, skipped: Vec<String> }
    Instruction { minute: u32, courier: String, restaurant: String, orders: Vec<String> }
    RoutingDay {
        orders: usize, on_time_rate: f64, predicted_on_time_rate: f64, oversold: u64,
        cost_per_order: f64, cost_without_prices: f64, cost_lower_bound: f64, p99_ms: f64,
        unfilled: usize, split_rate: f64, fallback_rate: f64, conflict_rate: f64,
        top_penalty: f64, failed_plans: usize
    }
}

codes! {
    Role { Customer, Restaurant, Courier, Operator, Shipper }
}

variants! {
    Error { Config(String), Data(String) }
}

functions! {
    Config {
        fn from_toml(text: &str) -> Result<Config, Error>;
    }
    Service {
        async fn start(config: Config) -> Result<Service, Error>;
        fn address(this: &Service) -> SocketAddr;
        async fn shut_down(this: Service);
    }
    hexrank_orders {
        async fn import(
            databases: &[String], input: impl Read + Send, defaults: &ImportDefaults
        ) -> Result<Imported, Error>;
        fn read_network(folder: &Path) -> Result<serde_json::Value, Error>;
        fn simulate_dispatch(folder: &Path, config: &Config) -> Result<DispatchDay, Error>;
        fn simulate_routing(orders: usize, seed: u64, config: &Config) -> Result<RoutingDay, Error>;
        fn token(
            secret: &str, role: Role, subject: protocol::Id, life: Duration
        ) -> Result<String, Error>;
    }
}

/// A caller can match this variant, and cannot make it.
fn cannot_listen(error: Error) -> Option<(String, io::Error)> {
    if let Error::Listen { address, cause, .. } = error { Some((address, cause)) } else { None }
}
