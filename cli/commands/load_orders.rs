use std::time::Duration;

use anyhow::{Result, bail};
use hexrank_client::Millis;
use hexrank_loadgen::OrderLoad;
use indicatif::ProgressBar;

use crate::remote::{Remote, jwt_secret};
use crate::{output, runtime};

#[derive(clap::Args)]
pub struct LoadOrders {
    /// The order API, which must use the sandbox; tokens are signed with HEXRANK_JWT_SECRET
    #[arg(long, env = "HEXRANK_API", default_value = "127.0.0.1:7442", value_name = "HOST:PORT")]
    api: String,
    /// How long to measure
    #[arg(long, default_value = "10", value_name = "SECONDS")]
    duration_s: Millis,
    /// Orders a second, each placed, accepted, dispatched, tracked, delivered and paid
    #[arg(long, default_value_t = 230.0, value_name = "RATE")]
    orders: f64,
    /// Searches and menus a second, half each
    #[arg(long, default_value_t = 0.0, value_name = "RATE")]
    reads: f64,
    /// Orders to keep on their way meanwhile, each with its own courier and tracking stream
    #[arg(long, default_value_t = 0, value_name = "N")]
    streams: usize,
    /// Restaurants, named load_restaurant_0 and up, over 30 by 30 km
    #[arg(long, default_value_t = 1000, value_name = "N")]
    restaurants: usize,
    /// Couriers who are free for new orders
    #[arg(long, default_value_t = 1000, value_name = "N")]
    couriers: usize,
    /// The same seed gives the same restaurants, baskets and searches
    #[arg(long, default_value_t = 1)]
    seed: u64,
}

impl LoadOrders {
    pub fn run(self, remote: &Remote) -> Result<()> {
        let mut load = OrderLoad::default();
        load.jwt_secret = jwt_secret();
        (load.api, load.duration, load.seed) = (self.api, self.duration_s.into(), self.seed);
        (load.orders, load.reads, load.streams) = (self.orders, self.reads, self.streams);
        (load.restaurants, load.couriers) = (self.restaurants, self.couriers);

        runtime::raise_descriptor_limit();
        let spinner = ProgressBar::new_spinner();
        spinner.enable_steady_tick(Duration::from_millis(250));
        let report =
            runtime::block_on(async { Ok(load.run(|doing| spinner.set_message(doing)).await?) });
        spinner.finish_and_clear();
        let report = report?;
        output::print(&report, remote.json)?;
        match report.first_error {
            Some(first) => bail!("some calls failed; the first was {first}"),
            None => Ok(()),
        }
    }
}
