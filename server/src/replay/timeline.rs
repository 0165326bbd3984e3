//! Puts the lines of several files in one order, each with the time at which it arrived.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use hexrank_engine::{Tick, ticks};
use hexrank_protocol::{Id, Ping, Timestamp};

use crate::config::Config;
use crate::input::recorded::Recorded;
use crate::input::{FileLine, InputError, PingReader, Row};

/// So many of the following rows say whether a row's time can be believed.
const LOOKAHEAD: usize = 16;

/// The lines of some files, in order of arrival.
///
/// A server's recording says when each line arrived. In any other file a row arrives at its
/// `event_ts`, or with the row before it if that is later. A row that is dated ahead of the rows
/// around it arrives with them, and is judged as a server would have judged it then.
pub struct Timeline {
    /// Each file that has lines left, under the time of its next one and its own number.
    files: BTreeMap<(Timestamp, usize), File>,
    max_ahead: Tick,
}

/// One line of a [`Timeline`].
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Arrival {
    /// The name of its file.
    pub file: Arc<str>,
    /// When it arrived.
    pub at: Timestamp,
    /// Its row, unless it is a line of a recording that is no ping.
    pub row: Option<Row>,
    pub(super) recorded: Option<(Option<Id>, Recorded)>,
}

struct File {
    name: Arc<str>,
    reader: PingReader,
    /// The lines that have been read. All but the first still have the time that they claim.
    next: VecDeque<Arrival>,
    clock: Timestamp,
}

impl Arrival {
    /// Whether a server has recorded the line, with the true time of its arrival.
    pub fn is_recorded(&self) -> bool {
        self.recorded.is_some()
    }

    /// The row's ping, or what stands in for it.
    pub(super) fn ping(&self) -> Option<&Ping> {
        let row = self.row.as_ref()?;
        row.ping.as_ref().ok().or(row.sign_of_life.as_ref())
    }
}

impl Timeline {
    /// Takes each file with its name, for a server with this config.
    pub fn new(files: Vec<(String, PingReader)>, config: &Config) -> Result<Self, InputError> {
        let mut timeline =
            Self { files: BTreeMap::new(), max_ahead: ticks(config.pings.max_ahead) };
        for (number, (name, reader)) in files.into_iter().enumerate() {
            let clock = Timestamp::from_unix_ms(0);
            timeline.line_up(
                number,
                File { name: name.into(), reader, next: VecDeque::new(), clock },
            )?;
        }
        Ok(timeline)
    }

    fn line_up(&mut self, number: usize, mut file: File) -> Result<(), InputError> {
        if let Some(at) = file.date_next(self.max_ahead)? {
            self.files.insert((at, number), file);
        }
        Ok(())
    }
}

impl Iterator for Timeline {
    type Item = Result<Arrival, InputError>;

    fn next(&mut self) -> Option<Self::Item> {
        let ((_, number), mut file) = self.files.pop_first()?;
        let arrival = file.next.pop_front()?;
        Some(self.line_up(number, file).map(|()| arrival))
    }
}

impl File {
    fn read_until(&mut self, len: usize) -> Result<(), InputError> {
        while self.next.len() < len {
            let line = self.reader.next_line().map_err(|error| error.at(&self.name))?;
            let Some(FileLine { row, recorded }) = line else { break };
            let mut arrival = Arrival { file: self.name.clone(), at: self.clock, row, recorded };
            let recorded_at = arrival.recorded.as_ref().map(|(_, recorded)| recorded.at);
            arrival.at = recorded_at
                .or(arrival.ping().map(|ping| ping.event_ts))
                .unwrap_or(Timestamp::from_unix_ms(0));
            self.next.push_back(arrival);
        }
        Ok(())
    }

    /// Decides when the next line arrived, if there is one.
    fn date_next(&mut self, max_ahead: Tick) -> Result<Option<Timestamp>, InputError> {
        self.read_until(1)?;
        let Some(&Arrival { mut at, ref recorded, .. }) = self.next.front() else {
            return Ok(None);
        };
        if recorded.is_none() && at > self.clock {
            self.read_until(1 + LOOKAHEAD)?;
            at = self.time_of_later_rows(at, max_ahead).unwrap_or(at);
        }
        self.clock = self.clock.max(at);
        self.next[0].at = self.clock;
        Ok(Some(self.clock))
    }

    /// Returns the time from which the file goes on, if the next row's `claimed` one is ahead of it.
    fn time_of_later_rows(&self, claimed: Timestamp, max_ahead: Tick) -> Option<Timestamp> {
        let later = self.next.iter().skip(1).map(|arrival| arrival.at);
        let between = Vec::from_iter(
            later.filter(|at| at.unix_ms() > 0 && (self.clock..claimed).contains(at)),
        );
        let is_outvoted = between.len() >= 2
            && 2 * between.len() >= self.next.len()
            && between.first() <= between.last();
        // Later rows cannot show that of a file's last one.
        let now_ms = Timestamp::now().unix_ms();
        let is_yet_to_come = (1..=now_ms).contains(&self.clock.unix_ms())
            && claimed.unix_ms() - max_ahead > now_ms
            && self.next.iter().skip(1).all(|later| later.at < claimed);
        between.first().copied().filter(|_| is_outvoted).or(is_yet_to_come.then_some(self.clock))
    }
}
