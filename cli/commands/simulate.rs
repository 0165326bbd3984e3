use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Result;
use hexrank_orders::{Config, DispatchDay};

use crate::remote::Remote;
use crate::{files, output};

#[derive(clap::Subcommand)]
pub enum Simulate {
    /// Run the live planner on a day of Grubhub's meal delivery benchmark, and print its plan
    Dispatch {
        /// With restaurants.txt, orders.txt, couriers.txt and instance_parameters.txt
        instance_dir: PathBuf,
        /// The order API's settings, of which [dispatch] counts
        #[arg(long, value_name = "FILE")]
        config: Option<PathBuf>,
    },
    /// Route a seeded day of parcels with and without shadow prices, and compare with hindsight
    Routing {
        /// The same seed gives the same network and orders
        #[arg(long, default_value_t = 1)]
        seed: u64,
        /// Orders in the day; stock and capacity are scaled to suit
        #[arg(long, default_value_t = 100_000, value_name = "N")]
        orders: usize,
        /// The order API's settings, of which [routing] counts
        #[arg(long, value_name = "FILE")]
        config: Option<PathBuf>,
    },
}

impl Simulate {
    pub fn run(self, remote: &Remote) -> Result<()> {
        match self {
            Self::Dispatch { instance_dir, config } => {
                let config = files::config(config.as_deref(), Config::from_toml)?;
                let day = hexrank_orders::simulate_dispatch(&instance_dir, &config)?;
                if remote.json { output::print(&day, true) } else { print_plan(&day) }
            }
            Self::Routing { seed, orders, config } => {
                let config = files::config(config.as_deref(), Config::from_toml)?;
                output::print(
                    &hexrank_orders::simulate_routing(orders, seed, &config)?,
                    remote.json,
                )
            }
        }
    }
}

fn print_plan(day: &DispatchDay) -> Result<()> {
    let mut out = io::stdout().lock();
    day.plan.iter().try_for_each(|instruction| writeln!(out, "{instruction}"))?;
    let mean =
        day.click_to_door.map(|minutes| format!(", {minutes:.2} minutes from click to door"));
    output::note(format_args!(
        "{} orders, {} undelivered{}",
        day.orders,
        day.undelivered,
        mean.unwrap_or_default()
    ));
    Ok(())
}
