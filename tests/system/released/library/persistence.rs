//! The public items of `hexrank-persistence`.

use std::fmt::{Debug, Display};
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use borsh::{BorshDeserialize, BorshSerialize};
use hexrank_persistence::{
    Backend, Disk, Entry, Error, FORMAT_VERSION, File, Log, LogId, OsDisk, Purged, Snapshot, Spare,
    Survey, Tear,
};

use super::AutoTraits;

implement! {
    Backend: [AutoTraits + Clone + Copy + Debug + Eq + PartialEq]
    Entry<'static>: [AutoTraits + BorshSerialize + Clone + Copy + Debug + Eq + PartialEq]
    Error: [Send + Sync + Unpin + Debug + Display + std::error::Error]
    Log: [Send + Unpin]
    LogId:
        [AutoTraits + BorshDeserialize + BorshSerialize + Clone + Copy + Debug + Default + Eq +
        PartialEq]
    OsDisk: [AutoTraits + Debug + Disk]
    Purged, Spare, Survey: [Send + Sync + Unpin]
    Snapshot: [AutoTraits + Debug]
    Tear: [AutoTraits + Clone + Debug + Eq + PartialEq]
}

fields! {
    Entry<'static> {
        format: u16, kind: u16, term: u64, leader: u64, index: u64, payload: &'static [u8]
    }
    LogId { term: u64, leader: u64, index: u64 }
    Tear { path: PathBuf, bytes: Range<usize> }
}

codes! {
    Backend { Auto, IoUring, Syscalls }
}

variants! {
    Error {
        NoRoom { path: PathBuf, cause: io::Error }, Io { path: PathBuf, cause: io::Error },
        Damaged { path: PathBuf, offset: u64, cause: String }, Missing { path: PathBuf },
        NewerFormat { path: PathBuf, version: u16 }, Locked { path: PathBuf }
    }
}

functions! {
    Entry {
        fn new ['a] (index: u64, kind: u16, payload: &'a [u8]) -> Entry<'a>;
    }
    Log {
        fn open(disk: Arc<dyn Disk>, name: &str, segment_len: usize) -> Result<Log, Error>;
        fn create(
            disk: Arc<dyn Disk>, name: &str, segment_len: usize, first_index: u64
        ) -> Result<Log, Error>;
        fn resume(survey: Survey, segment_len: usize) -> Result<Log, Error>;
        fn tear(this: &Log) -> Option<&Tear>;
        fn first_index(this: &Log) -> u64;
        fn next_index(this: &Log) -> u64;
        fn spare(this: &Log) -> Arc<Spare>;
        fn append(this: &mut Log, entries: &[Entry<'_>]) -> Result<(), Error>;
        fn seal(this: &mut Log) -> Result<(), Error>;
        fn read(
            this: &Log, from: u64, visit: impl FnMut(Entry<'_>) -> Result<(), String>
        ) -> Result<(), Error>;
        fn cut(this: &mut Log, from: u64) -> Result<(), Error>;
        fn purge(this: &mut Log, through: u64) -> Purged;
    }
    LogId {
        fn new(index: u64) -> LogId;
    }
    OsDisk {
        fn lock(folder: &Path, backend: Backend) -> Result<OsDisk, Error>;
        fn lock_existing(folder: &Path) -> Result<OsDisk, Error>;
        fn backend(this: &OsDisk) -> Backend;
    }
    Purged {
        fn delete(this: Purged) -> Result<(), Error>;
    }
    Snapshot {
        fn save(disk: &dyn Disk, last_entry: LogId, state: &[u8]) -> Result<(), Error>;
        fn load(disk: &dyn Disk) -> Result<Option<Snapshot>, Error>;
        fn to_file(last_entry: LogId, state: &[u8]) -> Vec<u8>;
        fn from_file(path: PathBuf, bytes: Vec<u8>) -> Result<Snapshot, Error>;
        fn last_entry(this: &Snapshot) -> LogId;
        fn state(this: &Snapshot) -> &[u8];
        fn damaged(this: &Snapshot, cause: String) -> Error;
    }
    Spare {
        fn prepare(this: &Spare) -> Result<(), Error>;
    }
    Survey {
        fn take(disk: Arc<dyn Disk>, name: &str, needed_from: u64) -> Result<Survey, Error>;
        fn is_absent(this: &Survey) -> bool;
        fn damage(this: &Survey) -> Option<&Error>;
        fn into_sound(this: Survey) -> Result<Survey, Error>;
        fn tear(this: &Survey) -> Option<&Tear>;
        fn require(this: &Survey, index: u64) -> Result<(), Error>;
        fn indexes(this: &Survey) -> Range<u64>;
        fn read(
            this: &Survey, from: u64, visit: impl FnMut(Entry<'_>) -> Result<(), String>
        ) -> Result<(), Error>;
    }
}

const _: u16 = FORMAT_VERSION;

/// A caller's own disk and file need no more than these methods.
struct Own<T>(T);

impl Disk for Own<Box<dyn Disk>> {
    fn path(&self, name: &str) -> PathBuf {
        self.0.path(name)
    }
    fn list(&self) -> io::Result<Vec<String>> {
        self.0.list()
    }
    fn read(&self, name: &str) -> io::Result<Vec<u8>> {
        self.0.read(name)
    }
    fn create(&self, name: &str) -> io::Result<Box<dyn File>> {
        self.0.create(name)
    }
    fn open(&self, name: &str) -> io::Result<Box<dyn File>> {
        self.0.open(name)
    }
    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        self.0.rename(from, to)
    }
    fn remove(&self, name: &str) -> io::Result<()> {
        self.0.remove(name)
    }
    fn sync_folder(&self) -> io::Result<()> {
        self.0.sync_folder()
    }
}

impl File for Own<Box<dyn File>> {
    fn write(&mut self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.0.write_and_sync(offset, bytes)
    }
    fn sync(&mut self) -> io::Result<()> {
        self.0.sync()
    }
}
