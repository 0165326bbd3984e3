//! Making a new data folder, in a new epoch, from a backup or another folder.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use hexrank_engine::storage::{SavedState, save_snapshot};
use hexrank_engine::{Engine, LAST_EPOCH, epoch_at};
use hexrank_persistence::{Backend, Disk, Log, LogId, OsDisk, Snapshot};
use hexrank_protocol::Timestamp;
use serde::Serialize;

use super::verify::{Contents, Examined, examine};
use crate::error::Error;
use crate::storage::recovery::LoadedState;
use crate::storage::{DECISION_LOG, POSITION_LOG};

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
    let mut loaded = usable(examine(source)?, options.salvage)?;
    let (contents, now) = (Contents::of(&loaded), Timestamp::now());
    let epoch = choose_epoch(&loaded.engine, now, options.epoch).map_err(Error::Refused)?;
    loaded.engine.begin_epoch(epoch, now);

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
    let SavedState { format, bytes } = save_snapshot(loaded.engine.state(), &*loaded.roster);
    Snapshot::save_in_format(&*disk, format.number(), LogId::new(1), &bytes)?;
    // No number is used before this second is over, so the next restore has a later epoch.
    std::thread::sleep(Duration::from_millis(1000 - now.unix_ms().rem_euclid(1000) as u64));
    Ok(Restored { contents, epoch })
}

fn usable(Examined { loaded, damage, .. }: Examined, salvage: bool) -> Result<LoadedState, Error> {
    let must_stop =
        !salvage || loaded.is_none() || damage.iter().any(|damage| damage.other_remedy.is_some());
    match damage.first().filter(|_| must_stop) {
        Some(first) => {
            Err(Error::Refused(format!("{}; `hexrank verify` says what can be done", first.cause)))
        }
        None => Ok(loaded.expect("a source is either read or damaged")),
    }
}

fn choose_epoch(engine: &Engine, now: Timestamp, given: Option<u64>) -> Result<u64, String> {
    let (reached, as_of) = (engine.epoch(), engine.state().now.wall);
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
