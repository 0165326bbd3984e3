use anyhow::{Result, bail};
use hexrank_client::{BaseStatus, Id, Ping, PingResult, Position, Timestamp};

use crate::output;
use crate::remote::Remote;

#[derive(clap::Args)]
#[command(allow_negative_numbers = true)]
pub struct SendPing {
    courier: Id,
    /// Latitude in degrees
    #[arg(requires = "lng")]
    lat: Option<f64>,
    /// Longitude in degrees
    lng: Option<f64>,
    /// available, on_trip or offline
    #[arg(long)]
    status: Option<BaseStatus>,
    /// How far off the position may be
    #[arg(long, value_name = "METRES")]
    accuracy_m: Option<f64>,
    /// The direction of travel, clockwise from north
    #[arg(long, value_name = "DEGREES")]
    heading_deg: Option<f64>,
    /// The speed in metres a second
    #[arg(long, value_name = "SPEED")]
    speed_mps: Option<f64>,
    /// All of the courier's tags, between commas; give none to clear them
    #[arg(long, value_delimiter = ',', num_args = 0..=1)]
    tags: Option<Vec<Id>>,
    /// RFC 3339, or Unix seconds or milliseconds [default: now]
    #[arg(long, value_name = "TIME")]
    event_ts: Option<Timestamp>,
}

impl SendPing {
    pub fn run(self, remote: &Remote) -> Result<()> {
        let mut ping = Ping::new(self.courier, self.event_ts.unwrap_or_else(Timestamp::now));
        ping.position = self.lat.zip(self.lng).map(|(lat, lng)| Position::new(lat, lng));
        (ping.availability_status, ping.accuracy_m, ping.tags) =
            (self.status, self.accuracy_m, self.tags);
        (ping.heading_deg, ping.speed_mps) = (self.heading_deg, self.speed_mps);
        let result = remote.call(ping)?;
        output::print(&result, remote.json)?;
        match result {
            PingResult::Refused { cause } => bail!("the ping was refused as {cause}"),
            PingResult::Busy => bail!("the server is too busy for the ping; send it again"),
            _ => Ok(()),
        }
    }
}
