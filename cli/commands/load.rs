use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail};
use hexrank_client::Millis;
use hexrank_loadgen::{FleetLoad, Pace, Progress, Report, Runner};
use indicatif::ProgressBar;

use super::load_orders::LoadOrders;
use super::load_sale::LoadSale;
use crate::files::PingFlags;
use crate::remote::Remote;
use crate::{output, runtime};

const FLEET_DURATION: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Load {
    #[command(subcommand)]
    target: Option<Target>,
    /// How long to run [default: 10, or all of a trace]
    #[arg(long, value_name = "SECONDS")]
    duration_s: Option<Millis>,
    /// Send the same mix as fast as the server answers, instead of on time
    #[arg(long)]
    flat_out: bool,
    /// Operations in flight on each connection
    #[arg(long, default_value_t = 256, requires = "flat_out", value_name = "N")]
    in_flight: usize,
    /// Connections to the server
    #[arg(long, default_value_t = 4, value_name = "N")]
    connections: usize,
    #[command(flatten, next_help_heading = "A simulated fleet")]
    fleet: Fleet,
    /// Send the pings of this CSV or JSON Lines file, shifted to now, instead of a fleet's
    #[arg(long, value_name = "FILE", conflicts_with = "Fleet", help_heading = "A recorded trace")]
    trace: Option<PathBuf>,
    /// How many times faster than it was recorded
    #[arg(long, default_value_t = 1.0, requires = "trace", help_heading = "A recorded trace")]
    speed: f64,
    #[command(flatten, next_help_heading = "A recorded trace")]
    trace_flags: PingFlags,
}

#[derive(clap::Subcommand)]
enum Target {
    /// Put load on the order API instead
    Orders(LoadOrders),
    /// Run a flash sale of one product on its shipment routing, and count what is sold
    Sale(LoadSale),
}

#[derive(clap::Args)]
struct Fleet {
    /// Couriers, named drv_0000000 and up, over 30 by 30 km; a tenth of them stand in queues
    #[arg(long, default_value_t = 10_000, value_name = "N")]
    couriers: usize,
    /// Pickup areas, named lot_000000 and up
    #[arg(long, default_value_t = 100, value_name = "N")]
    areas: usize,
    /// Subscriptions to keep open meanwhile, one of them stalled
    #[arg(long, default_value_t = 0, value_name = "N")]
    subscriptions: usize,
    /// Half the fleet pings once before the run and never again, and so expires all together
    #[arg(long)]
    half_silent: bool,
    /// The same seed gives the same places and moves
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Pings a second
    #[arg(long, default_value_t = 10_000.0, value_name = "RATE")]
    pings: f64,
    /// Reads of a queue's first 20, a second
    #[arg(long, default_value_t = 0.0, value_name = "RATE")]
    queue_reads: f64,
    /// Reads of a queued courier's place, a second
    #[arg(long, default_value_t = 0.0, value_name = "RATE")]
    place_reads: f64,
    /// Searches for the nearest 10 within 2 km, a second
    #[arg(long, default_value_t = 0.0, value_name = "RATE")]
    searches: f64,
    /// Offers a second, each then accepted and completed
    #[arg(long, default_value_t = 0.0, value_name = "RATE")]
    offers: f64,
    /// Queue joins plus leaves a second; sets dwell and grace to 0
    #[arg(long, default_value_t = 0.0, value_name = "RATE")]
    churn: f64,
}

impl Load {
    pub fn run(self, remote: &Remote) -> Result<()> {
        match self.target {
            Some(Target::Orders(orders)) => return orders.run(remote),
            Some(Target::Sale(sale)) => return sale.run(remote),
            None => {}
        }
        let spinner = ProgressBar::new_spinner().with_message("preparing");
        let report = runtime::block_on(self.measure(
            remote,
            |Progress { elapsed, done, errors, .. }| {
                let seconds = elapsed.as_secs_f64();
                spinner.set_message(format!(
                    "{seconds:.0} s, {done} operations, {:.0} a second, {errors} errors",
                    done as f64 / seconds
                ));
                spinner.tick();
            },
        ));
        spinner.finish_and_clear();
        let report = report?;
        output::print(&report, remote.json)?;
        match report.first_error {
            Some(first) => bail!("some operations failed; the first was {first}"),
            None => Ok(()),
        }
    }

    async fn measure(&self, remote: &Remote, progress: impl FnMut(Progress)) -> Result<Report> {
        let pace = if self.flat_out { Pace::FlatOut(self.in_flight) } else { Pace::OpenLoop };
        let duration =
            self.duration_s.map(Duration::from).or(self.trace.is_none().then_some(FLEET_DURATION));
        let mut clients = Vec::new();
        for _ in 0..self.connections.max(1) {
            clients.push(remote.connect().await?);
        }
        let runner = Runner::new(clients, pace, duration);
        let Some(trace) = &self.trace else {
            return Ok(runner.run_fleet(self.fleet.load(), progress).await?);
        };

        let mut counts = self.trace_flags.counts();
        let rows = self.trace_flags.open(trace, &mut counts)?;
        let mut read = Ok(());
        let rows = rows.map_while(|row| row.map_err(|error| read = Err(error)).ok());
        let pings = rows.filter_map(|row| counts.accept(row)).map(|(_, ping)| ping);
        let report = runner.run_trace(pings, self.speed, progress).await?;
        read.and(counts.conclude()).map(|()| report)
    }
}

impl Fleet {
    fn load(&self) -> FleetLoad {
        let mut load = FleetLoad::default();
        (load.couriers, load.areas, load.seed) = (self.couriers, self.areas, self.seed);
        (load.subscriptions, load.half_silent) = (self.subscriptions, self.half_silent);
        let rates = &mut load.rates;
        (rates.pings, rates.queue_reads, rates.searches) =
            (self.pings, self.queue_reads, self.searches);
        (rates.offers, rates.churn, rates.place_reads) =
            (self.offers, self.churn, self.place_reads);
        load
    }
}
