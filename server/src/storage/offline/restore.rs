//! Making a new data folder, in a new epoch, from a backup or another folder, and taking one fleet
//! out of either.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use hexrank_engine::storage::{Format, save_snapshot};
use hexrank_engine::{LAST_EPOCH, epoch_at};
use hexrank_persistence::{Backend, Disk, Log, LogId, OsDisk, Snapshot};
use hexrank_protocol::{Id, RestoreFleet, Timestamp};
use serde::Serialize;

use super::verify::{Contents, Examined, examine};
use crate::error::Error;
use crate::node::FleetEngine;
use crate::storage::snapshot::load_new_engines;
use crate::storage::{DECISION_LOG, Engines, POSITION_LOG, SavedState};

/// The length of a restored folder's first segments. The later ones have the length in the server's
/// settings.
const FIRST_SEGMENT_LEN: usize = 64 << 10;
/// Two machines' clocks may differ by this much without either being wrong.
const SKEW_MS: i64 = 60_000;

/// How to [`restore`]. Start from the default.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct RestoreOptions {
    /// Whether to take what is sound of a damaged folder, and lose the rest.
    pub salvage: bool,
    /// The new epoch, for when a clock has been wrong. The default is the seconds since the start
    /// of 2026 UTC.
    pub epoch: Option<u64>,
    /// The one fleet to take. The default is every fleet that the source has.
    pub fleet: Option<Id>,
}

/// What [`restore`] has made.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Restored {
    /// What the source held.
    #[serde(flatten)]
    pub contents: Contents,
    /// The new epoch.
    pub epoch: u64,
}

/// Makes `data_dir`, which must hold no data, from a backup file or a data folder.
///
/// Its versions, offer ids, fencing tokens and event numbers are above any that were handed out
/// after the source was written. The server that handed them out must have stopped.
pub fn restore(
    source: &Path,
    data_dir: &Path,
    options: &RestoreOptions,
) -> Result<Restored, Error> {
    let mut engines = usable(examine(source)?, options.salvage)?;
    if let Some(name) = &options.fleet {
        let only = engines.copy_state().of_only(find_fleet(&engines, name)?.record.key);
        let SavedState { format, bytes } = only.expect("it has just been found").save();
        engines = load_new_engines(format, &bytes)?;
    }
    let reached = engines.0.values().map(|own| own.engine.epoch()).max().unwrap_or(0);
    // A fleet that was restored or made again a moment ago has begun the present epoch, or the next.
    let ahead_s = (reached + 1).saturating_sub(epoch_at(Timestamp::now()));
    if options.epoch.is_none() && ahead_s <= 3 {
        std::thread::sleep(Duration::from_secs(ahead_s));
    }
    let (contents, now) = (Contents::of(&engines), Timestamp::now());
    let epoch =
        choose_epoch(reached, contents.as_of, now, options.epoch).map_err(Error::Refused)?;
    engines.0.values_mut().for_each(|own| own.engine.begin_epoch(epoch, now));

    let disk = Arc::new(OsDisk::lock(data_dir, Backend::Syscalls)?);
    if disk.list()?.iter().any(|name| name.ends_with(".log") || name.ends_with(".snap")) {
        let folder = data_dir.display();
        return Err(Error::Refused(format!(
            "{folder} holds data already; restore into a new folder"
        )));
    }
    // The log starts after the snapshot, so that a folder which lacks either will not start.
    Log::create(disk.clone(), DECISION_LOG, FIRST_SEGMENT_LEN, 2)?.seal()?;
    Log::create(disk.clone(), POSITION_LOG, FIRST_SEGMENT_LEN, 1)?.seal()?;
    let SavedState { format, bytes } = engines.copy_state().save();
    Snapshot::save_in_format(&*disk, format.number(), LogId::new(1), &bytes)?;
    // No number is used before this second is over, so the next restore has a later epoch.
    std::thread::sleep(Duration::from_millis(1000 - now.unix_ms().rem_euclid(1000) as u64));
    Ok(Restored { contents, epoch })
}

/// Makes the command that creates, on a running server, a copy of one fleet of a backup file or a data
/// folder. The copy gets the same name, unless the caller changes it.
pub fn read_fleet(source: &Path, name: &Id) -> Result<RestoreFleet, Error> {
    let (mut engines, mut state) = (usable(examine(source)?, false)?, Vec::new());
    let (key, now) = (find_fleet(&engines, name)?.record.key, engines.default_engine().state().now);
    let FleetEngine { record, engine, roster } = engines.0.get_mut(&key).expect("it was found");
    engine.catch_up(now);
    save_snapshot(Format::V2, engine.state(), &**roster, &mut state);
    let settings = record.settings.as_ref().clone();
    Ok(RestoreFleet::builder().name(name).settings(settings).state(state).build())
}

fn find_fleet<'a>(engines: &'a Engines, name: &Id) -> Result<&'a FleetEngine, Error> {
    let listed = Vec::from_iter(engines.registry().state().fleets());
    let found = listed.iter().find(|record| record.name == *name);
    found.map(|record| &engines.0[&record.key]).ok_or_else(|| {
        let names = Vec::from_iter(listed.iter().map(|record| &record.name));
        Error::Refused(format!("there is no fleet {name:?} to restore, only {names:?}"))
    })
}

fn usable(Examined { loaded, damage, .. }: Examined, salvage: bool) -> Result<Engines, Error> {
    let must_stop =
        !salvage || loaded.is_none() || damage.iter().any(|damage| damage.other_remedy.is_some());
    match damage.first().filter(|_| must_stop) {
        Some(first) => {
            Err(Error::Refused(format!("{}; `hexrank verify` says what can be done", first.cause)))
        }
        None => Ok(loaded.expect("a source is either read or damaged").engines),
    }
}

fn choose_epoch(
    reached: u64,
    as_of: Timestamp,
    now: Timestamp,
    given: Option<u64>,
) -> Result<u64, String> {
    let epoch = given.unwrap_or(epoch_at(now));
    if given.is_none() && (as_of.unix_ms() - now.unix_ms() > SKEW_MS || epoch <= reached) {
        let least = reached.max(epoch_at(as_of));
        return Err(format!(
            "the clock says {now}, which is before the data was written; set it, or give an --epoch \
             above {least} and above that of any earlier restore"
        ));
    }
    if !(reached + 1..=LAST_EPOCH).contains(&epoch) {
        return Err(format!("the epoch must be from {} to {LAST_EPOCH}", reached + 1));
    }
    Ok(epoch)
}
