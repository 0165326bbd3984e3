//! Reading all that a folder or a backup holds, as a start would, and changing nothing.

use std::path::Path;
use std::sync::Arc;

use hexrank_engine::FleetKey;
use hexrank_persistence::{self as persistence, Disk, LogScan, OsDisk, Snapshot, TornWrite};
use hexrank_protocol::{Id, Timestamp};
use serde::Serialize;

use crate::error::Error;
use crate::storage::recovery::{LoadedState, missing};
use crate::storage::{DECISION_LOG, Engines, HARD_STATE_LOG, POSITION_LOG, position_log};

/// What [`verify`] found.
#[derive(Debug, Clone, Default, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// What the sound part of the decisions holds, or `None` if none can be read.
    #[serde(flatten)]
    pub contents: Option<Contents>,
    /// What would stop a start, or a restore.
    pub problems: Vec<Problem>,
    /// What a start would warn of before it went on.
    pub warnings: Vec<String>,
}

/// How much a store holds.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Contents {
    /// The time of the last decision.
    pub as_of: Timestamp,
    /// The number of couriers known, in all fleets.
    pub couriers: usize,
    /// The number of pickup areas.
    pub areas: usize,
    /// The sequence number of the last event, in the fleet where it is highest.
    pub event_seq: u64,
    /// The names of the fleets besides `default`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub fleets: Vec<Id>,
}

/// Something that is wrong, and what can be done about it.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Problem {
    /// What is wrong, with the file and the offset.
    pub cause: String,
    /// What the operator can do, in words.
    pub remedy: String,
}

#[derive(Default)]
pub(super) struct Examined {
    pub loaded: Option<LoadedState>,
    /// What is wrong with the decisions.
    pub damage: Vec<Damage>,
    /// What is wrong with the positions or a node's votes, which a restore does without.
    lesser_damage: Option<Damage>,
    warnings: Vec<String>,
}

pub(super) struct Damage {
    pub cause: String,
    /// A remedy other than salvaging, if the bytes may well be sound.
    pub other_remedy: Option<&'static str>,
}

/// Checks a data folder or a backup file. It is an error if a server is using the folder.
pub fn verify(source: &Path) -> Result<Report, Error> {
    Ok(examine(source)?.into_report())
}

pub(super) fn examine(source: &Path) -> Result<Examined, Error> {
    if source.is_dir() {
        return examine_folder(Arc::new(OsDisk::lock_existing(source)?));
    }
    let unreadable = |cause| persistence::Error::Io { path: source.to_owned(), cause };
    let snapshot =
        Snapshot::from_file(source.to_owned(), std::fs::read(source).map_err(unreadable)?);
    let mut examined = Examined::default();
    examined.loaded = examined.note(snapshot.and_then(|snapshot| LoadedState::new(Some(snapshot))));
    Ok(examined)
}

fn examine_folder(disk: Arc<dyn Disk>) -> Result<Examined, Error> {
    let mut examined = Examined::default();
    let loaded = examined.note(Snapshot::load(&*disk).and_then(LoadedState::new));
    // Without its snapshot, a log that has never been compacted still has everything.
    let mut loaded = loaded.map_or_else(|| LoadedState::new(None), Ok)?;
    let log = LogScan::take(disk.clone(), DECISION_LOG, loaded.needed_from())?;
    let position_log = LogScan::take(disk.clone(), POSITION_LOG, 0)?;
    let has_snapshot = loaded.needed_from() > 1;

    if log.is_absent() && position_log.is_absent() && !has_snapshot && examined.damage.is_empty() {
        let folder = disk.path("");
        return Err(Error::Refused(format!("{} holds no hexrank data", folder.display())));
    } else if log.is_absent() {
        examined.damage.push(Damage::new(&missing(&*disk, DECISION_LOG)));
    }
    examined.damage.extend(log.damage().map(Damage::new));
    // Other damage may well leave the log out of step with the snapshot, and is the better message.
    let synced_index = position_log::synced_index(&position_log);
    if let Err(error) = loaded.replay(&log).and(log.require(*synced_index.as_ref().unwrap_or(&0)))
        && examined.damage.is_empty()
    {
        examined.damage.push(Damage::new(&error));
    }
    examined.loaded = Some(loaded).filter(|loaded| {
        has_snapshot || loaded.progress.logged_len > 0 || examined.damage.is_empty()
    });

    examined.lesser_damage = position_log.damage().or(synced_index.as_ref().err()).map(Damage::new);
    // A later release may keep more there than positions.
    let is_newer = matches!(position_log.damage(), Some(persistence::Error::NewerFormat { .. }));
    examined.damage.extend(examined.lesser_damage.take_if(|_| is_newer));
    examined.warnings.extend([log.tear(), position_log.tear()].into_iter().flatten().map(torn));
    let hard_state_log = LogScan::take(disk.clone(), HARD_STATE_LOG, 0)?;
    if let Some(error) = hard_state_log.damage() {
        let other_remedy =
            Some("`hexrank cluster remove` this node, empty its folder, and add it again");
        examined.lesser_damage = Some(Damage { cause: error.to_string(), other_remedy });
    } else if position_log.is_absent() && hard_state_log.is_absent() {
        examined.warnings.push(missing(&*disk, POSITION_LOG).to_string());
    }
    Ok(examined)
}

fn torn(TornWrite { path, bytes, .. }: &TornWrite) -> String {
    format!(
        "{} ends in a torn write of {} bytes at offset {}, which a start drops; that is normal after \
         a crash, and it was never acknowledged unless the disk has spoilt it since; if you suspect \
         the disk, `hexrank restore` this folder instead, so that no number is used twice",
        path.display(),
        bytes.len(),
        bytes.start
    )
}

impl Damage {
    fn new(error: &persistence::Error) -> Self {
        let other_remedy = match error {
            persistence::Error::NewerFormat { .. } => {
                Some("use the release that wrote it, or a later one")
            }
            persistence::Error::Io { .. } => Some("check the file's permissions, and the disk"),
            _ => None,
        };
        Self { cause: error.to_string(), other_remedy }
    }

    fn with(self, remedy: &str) -> Problem {
        Problem { cause: self.cause, remedy: self.other_remedy.unwrap_or(remedy).to_owned() }
    }
}

impl Examined {
    fn note<T>(&mut self, outcome: Result<T, persistence::Error>) -> Option<T> {
        outcome.inspect_err(|error| self.damage.push(Damage::new(error))).ok()
    }

    fn into_report(self) -> Report {
        let contents = self.loaded.as_ref().map(|loaded| Contents::of(&loaded.engines));
        let remedy = match &contents {
            Some(Contents { as_of, .. }) => format!(
                "`hexrank restore --salvage` copies the decisions up to {as_of} from here into a new \
                 folder; restore a backup instead if you have a later one"
            ),
            None => "nothing can be saved from here; `hexrank restore` a sound backup".to_owned(),
        };
        let for_positions =
            "delete every positions-*.log file; couriers are found again at their next ping";
        let problems = self.damage.into_iter().map(|damage| damage.with(&remedy));
        let problems = problems.chain(self.lesser_damage.map(|damage| damage.with(for_positions)));
        Report { contents, problems: problems.collect(), warnings: self.warnings }
    }
}

impl Contents {
    pub(super) fn of(engines: &Engines) -> Self {
        let fleets = || engines.0.values().filter(|own| own.record.key != FleetKey::REGISTRY);
        let others = fleets().filter(|own| own.record.key != FleetKey::DEFAULT);
        Self {
            as_of: engines.default_engine().state().now.wall,
            couriers: fleets().map(|own| own.engine.counts().couriers).sum(),
            areas: fleets().map(|own| own.engine.counts().areas).sum(),
            event_seq: fleets().map(|own| own.engine.last_event_seq()).max().unwrap_or(0),
            fleets: others.map(|own| own.record.name.clone()).collect(),
        }
    }
}
