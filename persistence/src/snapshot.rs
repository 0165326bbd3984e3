//! Snapshot files. Numbers are little-endian, and checksums are CRC-32.
//!
//! ```text
//! "HXRKSNAP" | u16 format | u64 term | u64 leader | u64 index | u32 state crc | u32 crc | state
//! ```
//!
//! The format version stands outside the state, whose encoding cannot describe itself.

use std::path::PathBuf;

use borsh::{BorshDeserialize, BorshSerialize};

use crate::disk::{CHUNK_LEN, numbered, write_new};
use crate::{Disk, Error, FORMAT_VERSION, NEWEST_FORMAT, header};

const MAGIC: [u8; 8] = *b"HXRKSNAP";
const HEADER_LEN: usize = 42;
const UNFINISHED: &str = "snapshot.unfinished";

/// Names one entry of the log.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
#[non_exhaustive]
pub struct LogId {
    /// The Raft term; 0 on a single node.
    pub term: u64,
    /// The Raft leader's node id; 0 on a single node.
    pub leader: u64,
    /// The entry's index.
    pub index: u64,
}

impl LogId {
    /// The entry at `index` of a single node's log.
    pub fn new(index: u64) -> Self {
        Self { index, ..Self::default() }
    }
}

/// The state as it stood after some entry of the log.
#[derive(Debug)]
pub struct Snapshot {
    format: u16,
    last_entry: LogId,
    path: PathBuf,
    bytes: Vec<u8>,
}

#[derive(BorshSerialize, BorshDeserialize)]
struct Header {
    magic: [u8; 8],
    format: u16,
    last_entry: LogId,
    state_crc: u32,
}

fn file_name(index: u64) -> String {
    format!("snapshot-{index:020}.snap")
}

impl Snapshot {
    /// Writes a snapshot, and once it is safe deletes the earlier ones.
    pub fn save(disk: &dyn Disk, last_entry: LogId, state: &[u8]) -> Result<(), Error> {
        Self::save_in_format(disk, FORMAT_VERSION, last_entry, state)
    }

    /// Does what [`save`](Self::save) does, for a state whose bytes have the given format.
    pub fn save_in_format(
        disk: &dyn Disk,
        format: u16,
        last_entry: LogId,
        state: &[u8],
    ) -> Result<(), Error> {
        let header = write_header(format, last_entry, state);
        write_new(disk, UNFINISHED, [&header[..]].into_iter().chain(state.chunks(CHUNK_LEN)))?;

        let name = file_name(last_entry.index);
        let placed = disk.rename(UNFINISHED, &name).and_then(|()| disk.sync_folder());
        placed.map_err(Error::io(disk.path(&name)))?;
        // If the folder cannot be listed just now, the next snapshot deletes them.
        let indexes = numbered(disk, "snapshot", "snap").unwrap_or_default();
        let mut earlier =
            indexes.into_iter().filter(|index| *index < last_entry.index).map(file_name);
        earlier.try_for_each(|name| disk.remove(&name).map_err(Error::io(disk.path(&name))))
    }

    /// Reads and checks the newest snapshot, if there is one.
    pub fn load(disk: &dyn Disk) -> Result<Option<Self>, Error> {
        let Some(index) = numbered(disk, "snapshot", "snap")?.pop() else { return Ok(None) };
        let (name, path) = (file_name(index), disk.path(&file_name(index)));
        let bytes = disk.read(&name).map_err(Error::io(path.clone()))?;
        Self::from_file(path, bytes).map(Some)
    }

    /// Encodes a snapshot file without writing it, as for a backup.
    pub fn to_file(last_entry: LogId, state: &[u8]) -> Vec<u8> {
        Self::to_file_in_format(FORMAT_VERSION, last_entry, state)
    }

    /// Does what [`to_file`](Self::to_file) does, for a state whose bytes have the given format.
    pub fn to_file_in_format(format: u16, last_entry: LogId, state: &[u8]) -> Vec<u8> {
        [&write_header(format, last_entry, state), state].concat()
    }

    /// Checks the bytes of a snapshot file. `path` is only used in error messages.
    pub fn from_file(path: PathBuf, bytes: Vec<u8>) -> Result<Self, Error> {
        let Some(Header { format, last_entry, state_crc, .. }) = read_header(&bytes) else {
            let cause = match bytes.starts_with(&MAGIC) {
                true => "its header fails its checksum",
                false => "it does not start as a hexrank snapshot or backup does",
            };
            return Err(Error::damaged(path, 0, cause));
        };
        if format > NEWEST_FORMAT {
            return Err(Error::NewerFormat { path, version: format });
        }
        if crc32fast::hash(&bytes[HEADER_LEN..]) != state_crc {
            return Err(Error::damaged(path, HEADER_LEN, "the state fails its checksum"));
        }
        Ok(Self { format, last_entry, path, bytes })
    }

    /// The last entry that the state includes.
    pub fn last_entry(&self) -> LogId {
        self.last_entry
    }

    /// The format of the state's bytes.
    pub fn format(&self) -> u16 {
        self.format
    }

    /// The state, as the caller encoded it.
    pub fn state(&self) -> &[u8] {
        &self.bytes[HEADER_LEN..]
    }

    /// The error for a state that passes its checksum but makes no sense to the caller.
    pub fn damaged(&self, cause: String) -> Error {
        Error::damaged(self.path.clone(), HEADER_LEN, cause)
    }
}

fn write_header(format: u16, last_entry: LogId, state: &[u8]) -> Vec<u8> {
    let state_crc = crc32fast::hash(state);
    header::encode(&Header { magic: MAGIC, format, last_entry, state_crc })
}

fn read_header(file: &[u8]) -> Option<Header> {
    header::decode::<Header>(file, HEADER_LEN).filter(|header| header.magic == MAGIC)
}
