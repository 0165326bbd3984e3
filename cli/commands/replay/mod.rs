mod lines;

use std::collections::VecDeque;
use std::io::{self, BufWriter, StdoutLock, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};
use hexrank_client::{Area, EventKind, Timestamp};
use hexrank_server::Config;
use hexrank_server::input::{Step, set_policy};
use hexrank_server::replay::{self, Summary};

use crate::files::{self, AreaFlags, PingFlags, RowCounts};
use crate::output;
use crate::remote::Remote;
use lines::Line;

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
    /// Print every event, and not only the changes of place
    #[arg(long, conflicts_with = "summary")]
    events: bool,
    /// Commands and reads to perform among the pings, as JSON Lines
    #[arg(long, value_name = "FILE")]
    script: Option<PathBuf>,
    /// Files of pings in order of time, as CSV or JSON Lines, or - for standard input
    #[arg(required = true)]
    pings: Vec<PathBuf>,
    #[command(flatten)]
    ping_flags: PingFlags,
}

struct Replayer {
    replay: replay::Replay,
    script: VecDeque<Step>,
    summary: Option<Summary>,
    shows_events: bool,
    json: bool,
    out: BufWriter<StdoutLock<'static>>,
}

impl Replay {
    pub fn run(self, remote: &Remote) -> Result<()> {
        let (config, areas) =
            (files::config(self.config.as_deref(), Config::from_toml)?, self.areas()?);
        let mut replayer = Replayer {
            replay: replay::Replay::new(config.clone(), areas)?,
            script: self
                .script
                .as_deref()
                .map(files::script)
                .transpose()?
                .unwrap_or_default()
                .into(),
            summary: self.summary.then(Summary::default),
            shows_events: self.events,
            json: remote.json,
            out: BufWriter::new(io::stdout().lock()),
        };
        let mut counts = self.ping_flags.counts();
        for arrival in self.ping_flags.timeline(&self.pings, &config)? {
            let arrival = arrival?;
            replayer.perform_while(|at| at < arrival.at)?;
            counts.count_arrival(&arrival, replayer.replay.take(&arrival));
            replayer.report_events()?;
        }
        replayer.finish(&counts)?;
        counts.conclude()
    }

    fn areas(&self) -> Result<Vec<Area>> {
        let (mut areas, _) = self.area_flags.read(&self.areas)?;
        for setting in &self.set {
            let (name, value) = files::policy_change(setting)?;
            let set = |area: &mut Area| set_policy(&mut area.policy, &name, &value);
            areas.iter_mut().try_for_each(set).context("--set")?;
        }
        Ok(areas)
    }
}

impl Replayer {
    fn perform_while(&mut self, is_due: impl Fn(Timestamp) -> bool) -> Result<()> {
        while let Some(Step { line, at, request, .. }) =
            self.script.pop_front_if(|step| is_due(step.at))
        {
            let reply = self.replay.perform(at, request);
            self.report_events()?;
            match Line::from_reply(line, at, reply) {
                line if self.summary.is_none() => self.print(line)?,
                line @ Line::Refused { .. } => output::note(line.to_text()),
                _ => {}
            }
        }
        Ok(())
    }

    fn report_events(&mut self) -> Result<()> {
        for event in self.replay.take_events() {
            match &mut self.summary {
                Some(summary) => summary.add(&event),
                // Freezes of expiry are always shown, since they explain why nobody expires.
                None if self.shows_events || event.kind == EventKind::Expiry => {
                    self.print(Line::Event { event })?
                }
                None => Line::from_event(&event).map_or(Ok(()), |line| self.print(line))?,
            }
        }
        Ok(())
    }

    fn finish(mut self, counts: &RowCounts) -> Result<()> {
        self.perform_while(|_| true)?;
        self.print(Line::Pings(counts))?;
        let last: Vec<Line<'_>> = match self.summary.take() {
            Some(summary) => summary.finish().into_iter().map(Line::Summary).collect(),
            None => self.replay.queues().into_iter().map(Line::from_queue).collect(),
        };
        last.into_iter().try_for_each(|line| self.print(line))?;
        Ok(self.out.flush()?)
    }

    fn print(&mut self, line: Line<'_>) -> Result<()> {
        let text = if self.json {
            output::escape_json_for_terminal(&serde_json::to_string(&line)?)
        } else {
            line.to_text()
        };
        Ok(writeln!(self.out, "{text}")?)
    }
}
