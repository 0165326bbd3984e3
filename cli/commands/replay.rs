use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};
use hexrank_client::{Event, EventKind, Id, Queue, Reason, Timestamp};
use hexrank_server::input::set_policy;
use serde::Serialize;

use crate::files::{self, AreaFlags, PingFlags, RowCounts};
use crate::output::harmless;
use crate::remote::Remote;

/// A row this far behind cannot join a queue under the default policy.
const DISORDER_MS: i64 = 30_000;

#[derive(clap::Args)]
pub struct Replay {
    /// The pickup areas, as GeoJSON
    #[arg(long, value_name = "FILE")]
    areas: PathBuf,
    #[command(flatten)]
    area_flags: AreaFlags,
    /// Change every area's policy, as in dwell_s=10; may be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// A server's config file, for its defaults
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The pings, as CSV or JSON Lines, or - for standard input
    pings: PathBuf,
    #[command(flatten)]
    ping_flags: PingFlags,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Line<'a> {
    Joined { area_id: Id, courier_id: Id, at: Timestamp, restored: bool },
    Left { area_id: Id, courier_id: Id, at: Timestamp, reason: Reason },
    Queue { area_id: Id, couriers: Vec<Id> },
    Pings(&'a RowCounts),
}

impl Replay {
    pub fn run(self, remote: &Remote) -> Result<()> {
        let (mut areas, _) = self.area_flags.read(&self.areas)?;
        for setting in &self.set {
            let (name, value) = setting
                .split_once('=')
                .filter(|(_, value)| !value.is_empty())
                .context("--set takes KEY=VALUE")?;
            areas
                .iter_mut()
                .try_for_each(|area| set_policy(&mut area.policy, name, value))
                .context("--set")?;
        }
        let mut replay = hexrank_server::Replay::new(files::config(self.config.as_ref())?, areas)?;
        let (rows, mut counts) = self.ping_flags.open(&self.pings)?;

        let mut out = BufWriter::new(io::stdout().lock());
        let mut print = |line: Line<'_>| -> Result<()> {
            let text =
                if remote.json { serde_json::to_string(&line)? } else { harmless(line.to_text()) };
            Ok(writeln!(out, "{text}")?)
        };
        let mut has_warned = false;
        for row in rows {
            if let Some((line, ping)) = counts.accept(row?) {
                if let Some(clock) = replay.clock().filter(|clock| {
                    !has_warned && clock.unix_ms() - ping.event_ts.unix_ms() > DISORDER_MS
                }) {
                    counts.note(line, format_args!("{} is far behind the clock at {clock}; replay needs rows in order of time", ping.event_ts));
                    has_warned = true;
                }
                counts.count(line, replay.ping(ping));
                replay
                    .take_events()
                    .into_iter()
                    .filter_map(Line::from_event)
                    .try_for_each(&mut print)?;
            }
        }
        print(Line::Pings(&counts))?;
        replay.queues().into_iter().map(Line::from_queue).try_for_each(&mut print)?;
        out.flush()?;
        counts.conclude()
    }
}

impl Line<'_> {
    fn from_event(Event { kind, reason, at, area_id, courier_id, .. }: Event) -> Option<Self> {
        let (area_id, courier_id) = area_id.zip(courier_id)?;
        match kind {
            EventKind::Joined => {
                Some(Self::Joined { area_id, courier_id, at, restored: reason == Reason::Restored })
            }
            EventKind::Left => Some(Self::Left { area_id, courier_id, at, reason }),
            _ => None,
        }
    }

    fn from_queue(queue: Queue) -> Self {
        Self::Queue {
            area_id: queue.area_id,
            couriers: queue.couriers.into_iter().map(|it| it.courier_id).collect(),
        }
    }

    fn to_text(&self) -> String {
        match self {
            Self::Joined { area_id, courier_id, at, restored } => {
                format!(
                    "{at}  {area_id}  joined  {courier_id}{}",
                    if *restored { " (restored)" } else { "" }
                )
            }
            Self::Left { area_id, courier_id, at, reason } => {
                format!("{at}  {area_id}  left    {courier_id} ({reason})")
            }
            Self::Queue { area_id, couriers } => {
                format!(
                    "queue of {area_id}: {}",
                    couriers.iter().map(Id::as_str).collect::<Vec<_>>().join(", ")
                )
            }
            Self::Pings(counts) => counts.to_string(),
        }
    }
}
