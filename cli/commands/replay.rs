use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};
use hexrank_client::{Area, Event, EventKind, Id, Queue, Reason, Timestamp};
use hexrank_server::input::set_policy;
use hexrank_server::replay::{self, AreaFigures, Summary};
use serde::Serialize;

use crate::files::{self, AreaFlags, PingFlags, RowCounts};
use crate::output::{harmless, table};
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
    /// Print each area's joins, departures and waits instead of its history
    #[arg(long)]
    summary: bool,
    /// Files of pings in order of time, as CSV or JSON Lines, or - for standard input
    #[arg(required = true)]
    pings: Vec<PathBuf>,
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
    Summary(AreaFigures),
}

impl Replay {
    pub fn run(self, remote: &Remote) -> Result<()> {
        let mut replay = replay::Replay::new(files::config(self.config.as_ref())?, self.areas()?)?;
        let mut out = BufWriter::new(io::stdout().lock());
        let mut print = |line: Line<'_>| -> Result<()> {
            let text = if remote.json { serde_json::to_string(&line)? } else { line.to_text() };
            Ok(writeln!(out, "{text}")?)
        };

        let mut summary = self.summary.then(Summary::default);
        let counts = self.play(&mut replay, |event| match &mut summary {
            Some(summary) => {
                summary.add(&event);
                Ok(())
            }
            None => Line::from_event(event).map_or(Ok(()), &mut print),
        })?;
        print(Line::Pings(&counts))?;
        match summary {
            Some(summary) => summary.finish().into_iter().map(Line::Summary).try_for_each(print)?,
            None => replay.queues().into_iter().map(Line::from_queue).try_for_each(print)?,
        }
        out.flush()?;
        counts.conclude()
    }

    fn areas(&self) -> Result<Vec<Area>> {
        let (mut areas, _) = self.area_flags.read(&self.areas)?;
        for setting in &self.set {
            let given = setting.split_once('=').filter(|(_, value)| !value.is_empty());
            let (name, value) = given.context("--set takes KEY=VALUE")?;
            let set = |area: &mut Area| set_policy(&mut area.policy, name, value);
            areas.iter_mut().try_for_each(set).context("--set")?;
        }
        Ok(areas)
    }

    fn play(
        &self,
        replay: &mut replay::Replay,
        mut tell: impl FnMut(Event) -> Result<()>,
    ) -> Result<RowCounts> {
        let (mut counts, mut has_warned) = (self.ping_flags.counts(), false);
        for file in &self.pings {
            for row in self.ping_flags.open(file, &mut counts)? {
                let Some((line, ping)) = counts.accept(row?) else { continue };
                let (time, clock) = (ping.event_ts, replay.clock().unwrap_or(ping.event_ts));
                if clock.unix_ms() - time.unix_ms() > DISORDER_MS && !has_warned {
                    let advice = "replay needs rows in order of time";
                    counts.note(
                        line,
                        format_args!("{time} is far behind the clock at {clock}; {advice}"),
                    );
                    has_warned = true;
                }
                counts.count(line, replay.ping(ping));
                replay.take_events().into_iter().try_for_each(&mut tell)?;
            }
        }
        Ok(counts)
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
        harmless(match self {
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
            Self::Summary(AreaFigures { area_id, joins, restored, departures, .. }) => {
                let rows: Vec<_> = departures.iter().map(|row| serde_json::json!(row)).collect();
                let rows = if rows.is_empty() { "nobody left".to_owned() } else { table(&rows) };
                return format!(
                    "\n{}: {joins} joins, {restored} restored\n{rows}",
                    harmless(area_id)
                );
            }
        })
    }
}
