//! Files of pings, and what became of their rows.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use hexrank_client::{Ping, PingResult};
use hexrank_server::Config;
use hexrank_server::input::{PingOptions, PingReader, Row};
use hexrank_server::replay::{Arrival, Timeline};
use serde::Serialize;

use super::{label, open};
use crate::output::note;
use crate::runtime;

/// Only this many bad rows are printed, and the rest are counted.
const MAX_SHOWN: u64 = 20;
/// A ping that is older than this on arrival joins no queue under the default policy.
pub const MAX_DELAY_MS: i64 = 30_000;

#[derive(clap::Args)]
pub struct PingFlags {
    /// The zone of times that have no offset, such as UTC or America/Los_Angeles
    #[arg(long, value_name = "ZONE")]
    time_zone: Option<String>,
    /// The format of the times, as strptime takes it, such as "%d/%m/%Y %H:%M:%S"
    #[arg(long, value_name = "FORMAT")]
    time_format: Option<String>,
    /// Take a field from the column of this name, as in courier_id=Badge; may be repeated
    #[arg(long = "column", value_name = "FIELD=NAME", value_parser = column)]
    columns: Vec<(String, String)>,
    /// Fail at the end if any row was refused
    #[arg(long)]
    strict: bool,
}

fn column(text: &str) -> Result<(String, String)> {
    let (field, name) = text.split_once('=').context("it must be FIELD=NAME")?;
    Ok((field.to_owned(), name.to_owned()))
}

impl PingFlags {
    pub fn options(&self) -> PingOptions {
        let mut options = PingOptions::default();
        (options.time_zone, options.time_format) =
            (self.time_zone.clone(), self.time_format.clone());
        options.columns.clone_from(&self.columns);
        options
    }

    pub fn counts(&self) -> RowCounts {
        RowCounts { strict: self.strict, ..RowCounts::default() }
    }

    /// Opens a file of pings and returns its rows. From here on, `counts` names this file in its
    /// messages.
    pub fn open(
        &self,
        path: &Path,
        counts: &mut RowCounts,
    ) -> Result<impl Iterator<Item = Result<Row>> + Send + use<>> {
        let (file, reader) = self.reader(path)?;
        counts.file = file.as_str().into();
        Ok(reader.map(move |row| row.with_context(|| file.clone())))
    }

    /// Opens files of pings, and returns their lines in one order.
    pub fn timeline(&self, paths: &[PathBuf], config: &Config) -> Result<Timeline> {
        runtime::raise_descriptor_limit();
        let files = paths.iter().map(|path| self.reader(path)).collect::<Result<_>>()?;
        Ok(Timeline::new(files, config)?)
    }

    fn reader(&self, path: &Path) -> Result<(String, PingReader)> {
        let file = label(path);
        let reader =
            PingReader::with_options(open(path)?, &self.options()).with_context(|| file.clone())?;
        reader.notes().iter().for_each(|text| note(format_args!("{file}: {text}")));
        Ok((file, reader))
    }
}

/// Counts the rows that were read, by their outcome.
#[derive(Clone, Default, Serialize)]
pub struct RowCounts {
    #[serde(skip)]
    file: Arc<str>,
    #[serde(skip)]
    strict: bool,
    /// The number of bad rows since printing them began, or began again.
    #[serde(skip)]
    pub shown: u64,
    #[serde(skip)]
    has_warned_of_disorder: bool,
    #[serde(skip)]
    pub refused_in_a_row: u64,
    rows: u64,
    applied: u64,
    /// The number of applied pings that were late.
    late: u64,
    stale: u64,
    duplicate: u64,
    refused: u64,
}

impl Display for RowCounts {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { rows, applied, late, stale, duplicate, refused, .. } = self;
        write!(
            formatter,
            "{rows} rows: {applied} applied ({late} late), {stale} stale, {duplicate} duplicate, {refused} refused"
        )
    }
}

impl RowCounts {
    /// Counts a row, and returns its line number and ping unless it is malformed.
    pub fn accept(&mut self, row: Row) -> Option<(u64, Ping)> {
        let file = self.file.clone();
        self.accept_at(format_args!("{file}: line {}", row.line), row.ping)
            .map(|ping| (row.line, ping))
    }

    pub fn accept_at(
        &mut self,
        location: impl Display,
        ping: Result<Ping, impl Display>,
    ) -> Option<Ping> {
        self.rows += 1;
        ping.map_err(|cause| self.refuse(location, cause)).ok()
    }

    /// Counts the row of a line that has been replayed, if it has one.
    pub fn count_arrival(&mut self, arrival: &Arrival, result: Option<PingResult>) {
        let Some(Row { line, ping, .. }) = &arrival.row else { return };
        let (file, clock) = (&arrival.file, arrival.at);
        let location = format_args!("{file}: line {line}");
        self.rows += 1;
        match (ping, result) {
            (Ok(Ping { event_ts, .. }), Some(result)) => {
                let is_behind =
                    clock.unix_ms() - event_ts.unix_ms() > MAX_DELAY_MS && !arrival.is_recorded();
                if is_behind && !std::mem::replace(&mut self.has_warned_of_disorder, true) {
                    note(format_args!(
                        "{location}: {event_ts} is far behind the clock at {clock}; replay needs rows in order of time"
                    ));
                }
                self.count_at(location, result);
            }
            (Err(cause), _) => self.refuse(location, cause),
            (Ok(_), None) => unreachable!("a sound ping has a result"),
        }
    }

    pub fn count(&mut self, line: u64, result: PingResult) {
        let file = self.file.clone();
        self.count_at(format_args!("{file}: line {line}"), result);
    }

    pub fn count_at(&mut self, location: impl Display, result: PingResult) {
        if matches!(result, PingResult::Applied { .. } | PingResult::Stale | PingResult::Duplicate)
        {
            self.refused_in_a_row = 0;
        }
        match result {
            PingResult::Applied { late } => {
                (self.applied, self.late) = (self.applied + 1, self.late + u64::from(late))
            }
            PingResult::Stale => self.stale += 1,
            PingResult::Duplicate => self.duplicate += 1,
            PingResult::Refused { cause } => {
                self.refuse(location, format_args!("refused as {cause}"))
            }
            _ => self.refuse(location, "the server stayed too busy for it"),
        }
    }

    #[cfg(feature = "kafka")]
    pub fn by_result(&self) -> [(&'static str, u64); 4] {
        [
            ("applied", self.applied),
            ("stale", self.stale),
            ("duplicate", self.duplicate),
            ("refused", self.refused),
        ]
    }

    pub fn has_sound_row(&self) -> bool {
        self.refused < self.rows
    }

    /// Fails if every row was refused, or if any was under `--strict`. Real data often has a few
    /// bad rows.
    pub fn conclude(&self) -> Result<()> {
        let summary = format!("{} of {} rows refused", self.refused, self.rows);
        if self.refused > 0 {
            ensure!(!self.strict && self.has_sound_row(), summary);
            note(summary);
        }
        Ok(())
    }

    fn refuse(&mut self, location: impl Display, cause: impl Display) {
        (self.refused, self.shown) = (self.refused + 1, self.shown + 1);
        self.refused_in_a_row += 1;
        if self.shown <= MAX_SHOWN {
            note(format_args!("{location}: {cause}"));
        } else if self.shown == MAX_SHOWN + 1 {
            note(format_args!("{location}: this and further bad rows are only counted"));
        }
    }
}
