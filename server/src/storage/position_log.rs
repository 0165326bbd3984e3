//! The log of positions. Each save writes the latest position of every courier that has pinged
//! since the previous save.
//!
//! Each save also notes how far the decisions have been synced. Their own log cannot show that its
//! end has been lost, since that looks just like a crash before it was written.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Acquire;

use borsh::BorshDeserialize;
use hexrank_engine::{AreaKey, Engine, FleetKey, Now, Slot, Tick};
use hexrank_persistence::{Entry, Error, Log, LogScan};
use hexrank_protocol::codec::{Codec, Decoder, Version1, with_length};
use hexrank_protocol::{Id, Timestamp};

use super::decision_log::stored_len;
use super::{POSITIONS, POSITIONS_IN_FORMAT_1, SYNCED_INDEX, new_entry, payload};
use crate::geofence::tracker::DwellRun;
use crate::node::{Fleet, Node};
use crate::positions::{Loader, LockedCourier, Motion, PositionUpdate, TimedPoint};
use crate::sphere::Point;

/// Each entry is synced by itself, so that no sync keeps the disk from the decisions for long.
const ENTRY_LEN: usize = 256 << 10;

/// One courier's record. An entry's payload is any number of runs, each a fleet's key, a `u32` length
/// and that fleet's records. Format 1 has only the default fleet's records, in the encoding of protocol 1.
#[derive(Codec, Version1)]
struct SavedPosition {
    courier_id: Id,
    event_ts: Timestamp,
    heard_at: Tick,
    /// The point, and its time by the wall clock, because a position ages while the server is down.
    fix: Option<(u64, Timestamp)>,
    /// The key of the area in which the courier is dwelling, and since when.
    run: Option<(u64, Timestamp)>,
    /// The H3 cell in which the courier was indexed, which spares a start most of its work.
    cell: Option<u64>,
    /// The heading and the speed.
    #[codec(tag = 1)]
    motion: u32,
}

pub struct PositionLog {
    log: Log,
    node: Arc<Node>,
    synced_index: u64,
    /// The bytes in the log, and the bytes that one record for each courier would take.
    len: usize,
    live_len: usize,
    /// A save failed, so it is not known who is unsaved.
    must_rewrite: bool,
    /// A rewrite must leave no earlier record behind, not even in the segment that is being written.
    has_erased: bool,
}

impl SavedPosition {
    fn new(courier: &LockedCourier<'_>, now: Now, with_cell: bool) -> Option<Self> {
        let PositionUpdate { event_ts, heard_at, fix, motion, run } = courier.last_update();
        Some(Self {
            courier_id: courier.id().filter(|_| courier.record.packed_status().is_known())?,
            event_ts,
            heard_at,
            fix: fix.map(|fix| (fix.point.to_bits(), now.wall_at(fix.at))),
            run: run.map(|run| (run.area.0, run.since)),
            cell: with_cell.then(|| courier.cell()).flatten().map(u64::from),
            motion: motion.0,
        })
    }

    fn to_update(&self, now: Now) -> PositionUpdate {
        let fix = |(bits, at)| TimedPoint {
            point: Point::from_bits(bits),
            at: now.tick - now.age_of(at).max(0),
        };
        PositionUpdate {
            event_ts: self.event_ts,
            heard_at: self.heard_at.min(now.tick),
            fix: self.fix.map(fix),
            motion: Motion(self.motion),
            run: self.run.map(|(area, since)| DwellRun { area: AreaKey(area), since }),
        }
    }
}

struct Totals {
    /// The index of the last decision that is known to have been synced.
    synced_index: u64,
    /// The bytes of all records.
    len: usize,
}

/// Shows `visit` each record.
fn read(log: &LogScan, mut visit: impl FnMut(FleetKey, SavedPosition)) -> Result<Totals, Error> {
    let (mut synced_index, mut len) = (0, 0);
    log.read(log.indexes().start, |entry| {
        if entry.kind == SYNCED_INDEX {
            synced_index = borsh::from_slice(payload(&entry, SYNCED_INDEX)?)
                .map_err(|error| error.to_string())?;
            return Ok(());
        }
        len += entry.payload.len();
        read_records(&entry, &mut visit)
    })?;
    Ok(Totals { synced_index, len })
}

fn read_records(
    entry: &Entry<'_>,
    mut visit: impl FnMut(FleetKey, SavedPosition),
) -> Result<(), String> {
    if entry.kind == POSITIONS_IN_FORMAT_1 {
        let mut records = payload(entry, POSITIONS_IN_FORMAT_1)?;
        while !records.is_empty() {
            let saved = SavedPosition::deserialize(&mut records);
            visit(FleetKey::DEFAULT, saved.map_err(|error| error.to_string())?);
        }
    } else {
        let mut runs = Decoder::strict(payload(entry, POSITIONS)?);
        let mut read_runs = || {
            while !runs.is_empty() {
                let (fleet, mut records) =
                    (runs.read()?, Decoder::strict(runs.take_with_length()?));
                while !records.is_empty() {
                    visit(fleet, records.read()?);
                }
            }
            std::io::Result::Ok(())
        };
        read_runs().map_err(|error| error.to_string())?;
    }
    Ok(())
}

pub fn synced_index(log: &LogScan) -> Result<u64, Error> {
    Ok(read(log, |_, _| {})?.synced_index)
}

/// What a start has learned about the log of positions.
pub struct RecoveredPositions {
    pub synced_index: u64,
    len: usize,
    live_len: usize,
}

/// Puts one fleet's saved positions back.
struct FleetLoader<'a> {
    fleet: &'a Fleet,
    engine: &'a Engine,
    now: Now,
    loader: Loader<'a>,
    /// Positions and snapshots are both written in order of slot.
    next_slot: Slot,
}

impl<'a> FleetLoader<'a> {
    fn new(fleet: &'a Fleet, engine: &'a Engine) -> Self {
        let (now, loader) = (fleet.clock.now(), Loader::new(&fleet.positions));
        Self { fleet, engine, now, loader, next_slot: Slot(0) }
    }

    fn is_known(&self, slot: Slot) -> bool {
        self.fleet.positions.record(slot).packed_status().is_known()
    }

    #[inline]
    fn store(&mut self, saved: &SavedPosition) {
        let found = self.fleet.positions.find_near(&saved.courier_id, self.next_slot);
        if let Some(slot) = found.filter(|slot| self.is_known(*slot)) {
            let cell = saved.cell.and_then(|cell| cell.try_into().ok());
            self.loader.store(slot, saved.to_update(self.now), cell);
            self.next_slot = Slot(slot.0 + 1);
        }
    }

    fn finish(mut self) {
        for slot in self.fleet.positions.slots() {
            let record = self.fleet.positions.record(slot);
            if let Some(update) = PositionUpdate::from_log(self.engine, slot, record, self.now) {
                self.loader.amend(slot, update);
            }
        }
        self.loader.finish(self.now.tick - self.fleet.position_ttl());
    }
}

impl PositionLog {
    pub fn new(
        log: Log,
        node: Arc<Node>,
        RecoveredPositions { synced_index, len, live_len }: RecoveredPositions,
    ) -> Self {
        Self { log, node, synced_index, len, live_len, must_rewrite: false, has_erased: false }
    }

    /// Gives every courier that its fleet's engine knows its last saved position.
    pub fn recover<'a>(
        log: &LogScan,
        fleets: impl Iterator<Item = (&'a Fleet, &'a Engine)>,
    ) -> Result<RecoveredPositions, Error> {
        let mut loaders = BTreeMap::from_iter(
            fleets.map(|(fleet, engine)| (fleet.key, FleetLoader::new(fleet, engine))),
        );
        let mut count = 0;
        let Totals { synced_index, len } = read(log, |fleet, saved| {
            count += 1;
            // The fleet may have been deleted since.
            if let Some(loader) = loaders.get_mut(&fleet) {
                loader.store(&saved);
            }
        })?;
        let couriers: usize = loaders.values().map(|loader| loader.engine.counts().couriers).sum();
        loaders.into_values().for_each(FleetLoader::finish);
        Ok(RecoveredPositions { synced_index, len, live_len: len / count.max(1) * couriers })
    }

    /// Makes the next save that succeeds remove every record of a courier who is no longer known.
    pub fn note_erasure(&mut self) {
        (self.must_rewrite, self.has_erased) = (true, true);
    }

    /// Saves what has changed or, once the log is mostly old records, everything in place of them.
    pub fn save(&mut self) -> Result<(), Error> {
        let is_bloated = self.len > self.node.config.storage.segment_len().max(4 * self.live_len);
        let rewrite = std::mem::replace(&mut self.must_rewrite, true) || is_bloated;
        if self.has_erased {
            self.log.end_segment()?;
        }
        let (fleets, first_index) = (self.node.fleets.all(), self.log.next_index());

        let logged = self.node.logged_through.load(Acquire).to_le_bytes();
        let mut index_to_save =
            Some(&logged).filter(|_| rewrite || logged != self.synced_index.to_le_bytes());
        let mut to_save = Vec::from_iter(fleets.iter().map(|fleet| {
            let unsaved = fleet.positions.take_unsaved();
            let slots: Box<dyn Iterator<Item = _>> =
                if rewrite { Box::new(fleet.positions.slots()) } else { Box::new(unsaved) };
            (fleet, slots.peekable())
        }));
        let (mut entry, mut written) = (Vec::new(), 0);
        loop {
            while entry.len() < ENTRY_LEN
                && let Some((fleet, slots)) = to_save.last_mut()
            {
                match slots.peek() {
                    Some(_) => add_run(&mut entry, fleet, slots, rewrite),
                    None => drop(to_save.pop()),
                }
            }
            let parts = [
                (SYNCED_INDEX, index_to_save.take().map_or(&[][..], |index| index)),
                (POSITIONS, &entry),
            ];
            let parts = parts.into_iter().filter(|(_, payload)| !payload.is_empty());
            let batch = Vec::from_iter(
                (self.log.next_index()..)
                    .zip(parts)
                    .map(|(index, (kind, bytes))| new_entry(index, kind, bytes)),
            );
            if batch.is_empty() {
                break;
            }
            self.log.append(&batch)?;
            written += batch.iter().map(|entry| stored_len(entry.payload)).sum::<usize>();
            entry.clear();
        }

        (self.len, self.synced_index) = (self.len + written, u64::from_le_bytes(logged));
        if rewrite {
            self.log.purge(first_index - 1).delete()?;
            (self.len, self.live_len) = (written, written);
        }
        (self.must_rewrite, self.has_erased) = (false, false);
        Ok(())
    }

    /// Saves every position and seals the log, after the last ping has been applied. If the disk
    /// has room, it also rewrites the log into the form that is quickest to start from.
    pub fn close(mut self) -> Result<(), Error> {
        self.save()?;
        self.must_rewrite = true;
        match self.save() {
            Ok(()) | Err(Error::NoRoom { .. }) => {}
            Err(error) => return Err(error),
        }
        self.log.seal()
    }
}

/// Adds the records of these couriers, as far as the entry has room.
fn add_run(
    entry: &mut Vec<u8>,
    fleet: &Fleet,
    slots: impl Iterator<Item = Slot>,
    with_cells: bool,
) {
    let now = fleet.clock.now();
    fleet.key.encode(entry);
    with_length(entry, |entry| {
        for slot in slots {
            SavedPosition::new(&fleet.positions.lock(slot), now, with_cells)
                .inspect(|saved| saved.encode(entry));
            if entry.len() >= ENTRY_LEN {
                break;
            }
        }
    });
}
