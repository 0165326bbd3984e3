use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Result;
use hexrank_orders::{
    Config, DispatchConditions, DispatchDay, simulate_dispatch_with, simulate_nearest_first,
};
use serde_json::json;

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
        #[command(flatten)]
        conditions: Conditions,
        /// Also say how the day goes if each order is given to the nearest idle courier
        #[arg(long)]
        compare: bool,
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

#[derive(clap::Args)]
pub struct Conditions {
    /// How many orders a courier takes on one trip
    #[arg(long, default_value_t = 3, value_name = "N")]
    max_jobs: u8,
    /// The share of offers that are declined, such as 0.2
    #[arg(long, default_value_t = 0.0, value_name = "SHARE")]
    declines: f64,
    /// The mean time that a courier takes to answer an offer
    #[arg(long, default_value_t = 0.0, value_name = "SECONDS")]
    answer_s: f64,
    /// How far real travel times stray from the expected ones; 0.2 is about 20%
    #[arg(long, default_value_t = 0.0, value_name = "SHARE")]
    travel_noise: f64,
    /// How far real preparation times stray from the expected ones
    #[arg(long, default_value_t = 0.0, value_name = "SHARE")]
    prep_noise: f64,
    /// Hide when couriers' shifts begin and end
    #[arg(long)]
    unknown_shifts: bool,
    /// The same seed gives the same declines, delays and noise
    #[arg(long, default_value_t = 1)]
    seed: u64,
}

impl From<Conditions> for DispatchConditions {
    fn from(given: Conditions) -> Self {
        let mut conditions = Self::default();
        (conditions.max_jobs, conditions.seed) = (given.max_jobs, given.seed);
        (conditions.declines, conditions.answer_s) = (given.declines, given.answer_s);
        (conditions.travel_noise, conditions.prep_noise) = (given.travel_noise, given.prep_noise);
        conditions.has_unknown_shifts = given.unknown_shifts;
        conditions
    }
}

impl Simulate {
    pub fn run(self, remote: &Remote) -> Result<()> {
        match self {
            Self::Dispatch { instance_dir, config, conditions, compare } => {
                let config = files::config(config.as_deref(), Config::from_toml)?;
                let conditions = conditions.into();
                let day = simulate_dispatch_with(&instance_dir, &config, &conditions)?;
                let nearest_first =
                    compare.then(|| simulate_nearest_first(&instance_dir, &config, &conditions));
                print_day(&day, nearest_first.transpose()?, remote.json)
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

fn print_day(day: &DispatchDay, nearest_first: Option<DispatchDay>, is_json: bool) -> Result<()> {
    if is_json {
        let mut report = json!(day);
        if let Some(DispatchDay { undelivered, click_to_door, .. }) = nearest_first {
            report["nearest_first"] =
                json!({ "undelivered": undelivered, "click_to_door": click_to_door });
        }
        return output::print(&report, true);
    }
    let mut out = io::stdout().lock();
    day.plan.iter().try_for_each(|instruction| writeln!(out, "{instruction}"))?;
    output::note(format_args!("{} orders, {}", day.orders, describe(day)));
    if let Some(day) = nearest_first {
        output::note(format_args!("nearest courier first: {}", describe(&day)));
    }
    Ok(())
}

fn describe(day: &DispatchDay) -> String {
    let mean =
        day.click_to_door.map(|minutes| format!(", {minutes:.2} minutes from click to door"));
    format!("{} undelivered{}", day.undelivered, mean.unwrap_or_default())
}
