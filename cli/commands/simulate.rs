use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Result;

use super::orders::read_config;
use crate::output;
use crate::remote::Remote;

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
}

impl Simulate {
    pub fn run(self, remote: &Remote) -> Result<()> {
        let Self::Dispatch { instance_dir, config } = self;
        let day = hexrank_orders::simulate_dispatch(&instance_dir, &read_config(config)?)?;
        if remote.json {
            return output::print(&day, true);
        }
        let mut out = io::stdout().lock();
        day.plan.iter().try_for_each(|instruction| writeln!(out, "{instruction}"))?;
        let mean = day.click_to_door.map(|it| format!(", {it:.2} minutes from click to door"));
        output::note(format_args!(
            "{} orders, {} undelivered{}",
            day.orders,
            day.undelivered,
            mean.unwrap_or_default()
        ));
        Ok(())
    }
}
