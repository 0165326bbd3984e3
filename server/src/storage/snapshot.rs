//! The states of all engines, to and from the bytes of one snapshot.
//!
//! ```text
//! format 1   the default fleet's state
//! format 2   for each engine: u32 key | u64 length | its state
//! ```

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use hexrank_engine::storage::{Format, save_snapshot};
use hexrank_engine::{FleetKey, FleetRecord, State};
use hexrank_persistence::{LogId, Snapshot};
use hexrank_protocol::codec::{Codec, Decoder};

use super::engines::{Engines, new_engine};
use crate::node::BackupOf;
use crate::positions::Roster;

/// Every engine's state at one moment. No courier may be forgotten until it has been saved, because
/// the ids are read from the rosters.
pub struct StateCopy(pub(super) BTreeMap<FleetKey, FleetCopy>);

pub(super) struct FleetCopy {
    pub state: State,
    pub roster: Arc<Roster>,
}

/// The state as a snapshot holds it.
#[derive(Debug, Clone)]
pub struct SavedState {
    /// The format of the bytes, which they do not state themselves.
    pub format: Format,
    pub bytes: Vec<u8>,
}

impl StateCopy {
    /// Encodes it in the format of the last log entry, which every node is known to read.
    pub fn save(&self) -> SavedState {
        let (default, mut bytes) = (&self.0[&FleetKey::DEFAULT], Vec::new());
        let format = default.state.format();
        if format == Format::V1 {
            save_snapshot(format, &default.state, &*default.roster, &mut bytes);
            return SavedState { format, bytes };
        }
        for (key, FleetCopy { state, roster }) in &self.0 {
            (*key, 0u64).encode(&mut bytes);
            let start = bytes.len();
            save_snapshot(format, state, &**roster, &mut bytes);
            let len = (bytes.len() - start) as u64;
            bytes[start - size_of::<u64>()..start].copy_from_slice(&len.to_le_bytes());
        }
        SavedState { format, bytes }
    }

    /// Returns the state of a server that has this fleet and nothing of any other.
    pub fn of_only(mut self, key: FleetKey) -> Option<Self> {
        let (now, registry) = (self.0[&FleetKey::DEFAULT].state.now, &self.0[&FleetKey::REGISTRY]);
        let record = registry.state.fleets().find(|record| record.key == key)?;
        let without_couriers = |state| FleetCopy { state, roster: Arc::default() };
        Some(Self(BTreeMap::from([
            (FleetKey::DEFAULT, without_couriers(State::empty_at(now))),
            (FleetKey::REGISTRY, without_couriers(registry.state.registry_of_only(&record))),
            (key, self.0.remove(&key)?),
        ])))
    }

    /// Makes the file of a backup, from a copy that has applied the log through `index`.
    pub fn into_backup(self, of: BackupOf, index: u64) -> Option<Vec<u8>> {
        let SavedState { format, bytes } = match of {
            BackupOf::Server => self.save(),
            BackupOf::Fleet(key) => self.of_only(key)?.save(),
        };
        let file = Snapshot::to_file_in_format(format.number(), LogId::new(index), &bytes);
        tracing::info!(index, bytes = file.len(), "made a backup");
        Some(file)
    }
}

/// Builds the engines that a snapshot's bytes hold. `load` builds one state, and gives its roster.
pub fn load_engines(
    format: Format,
    bytes: &[u8],
    load: impl Fn(FleetKey, &[u8]) -> io::Result<(State, Arc<Roster>)>,
) -> io::Result<Engines> {
    let (mut parts, mut input) = (BTreeMap::new(), Decoder::strict(bytes));
    while format > Format::V1 && !input.is_empty() {
        let (key, len) = input.read::<(FleetKey, u64)>()?;
        parts.insert(key, input.take(len as usize)?);
    }
    let open = |record: FleetRecord| {
        let lacking = || io::Error::other(format!("it lacks the state of {:?}", record.name));
        let (state, roster) = match (format, record.key) {
            (Format::V1, FleetKey::DEFAULT) => load(record.key, bytes)?,
            (Format::V1, _) => Default::default(),
            (Format::V2, key) => load(key, parts.get(&key).ok_or_else(lacking)?)?,
        };
        io::Result::Ok((record.key, new_engine(record, state, roster)))
    };
    let registry = open(FleetRecord::of_registry())?;
    let fleets = Vec::from_iter(registry.1.engine.state().fleets().map(open));
    fleets.into_iter().chain([Ok(registry)]).collect::<io::Result<_>>().map(Engines)
}

/// Does what [`load_engines`] does, with a new roster for each.
pub fn load_new_engines(format: Format, bytes: &[u8]) -> io::Result<Engines> {
    load_engines(format, bytes, |_, bytes| {
        let roster = Arc::new(Roster::default());
        Ok((roster.load_state(format, bytes)?, roster))
    })
}
