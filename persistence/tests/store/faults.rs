//! Each way in which the disk can fail.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use hexrank_persistence::{Backend, Disk, Entry, Error, File, Log, LogId, Snapshot};

use crate::{Folder, SEGMENT_LEN, append, assert_entries, payload};

#[derive(Default)]
struct Faults {
    full: AtomicBool,
    syncs_fail: AtomicBool,
}

struct FaultyDisk(Arc<dyn Disk>, Arc<Faults>);

struct FaultyFile {
    file: Box<dyn File>,
    faults: Arc<Faults>,
    is_new: bool,
}

impl Disk for FaultyDisk {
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
        Ok(Box::new(FaultyFile {
            file: self.0.create(name)?,
            faults: self.1.clone(),
            is_new: true,
        }))
    }
    fn open(&self, name: &str) -> io::Result<Box<dyn File>> {
        Ok(Box::new(FaultyFile { file: self.0.open(name)?, faults: self.1.clone(), is_new: false }))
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

impl File for FaultyFile {
    fn write(&mut self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        if self.is_new && self.faults.full.load(SeqCst) {
            return Err(io::ErrorKind::StorageFull.into());
        }
        self.file.write(offset, bytes)
    }
    fn sync(&mut self) -> io::Result<()> {
        if self.faults.syncs_fail.load(SeqCst) {
            return Err(io::Error::other("the device is gone"));
        }
        self.file.sync()
    }
}

on_each_backend!(
    a_full_disk_refuses_appends_until_there_is_room,
    a_prepared_spare_outlasts_a_full_disk,
    a_failed_sync_is_fatal,
    a_snapshot_that_does_not_fit_leaves_the_previous_one,
);

fn a_full_disk_refuses_appends_until_there_is_room(backend: Backend) {
    let folder = Folder::new(backend);
    let faults = Arc::new(Faults::default());
    let disk = Arc::new(FaultyDisk(folder.disk.clone(), faults.clone()));
    let mut log = Log::open(disk, "test", SEGMENT_LEN).unwrap();
    faults.full.store(true, SeqCst);
    let mut results =
        (1..1000).map(|index| (index, log.append(&[Entry::new(index, 1, &payload(index))])));
    let (refused, result) = results.find(|(_, result)| result.is_err()).unwrap();
    assert!(matches!(result, Err(Error::NoRoom { .. })));
    assert_eq!(log.next_index(), refused);
    assert!(folder.files("spare").is_empty());
    log.seal().unwrap();

    faults.full.store(false, SeqCst);
    append(&mut log, refused..=100);
    assert_entries(&folder.open().unwrap(), 1, 1..=100);
}

fn a_prepared_spare_outlasts_a_full_disk(backend: Backend) {
    let folder = Folder::new(backend);
    let faults = Arc::new(Faults::default());
    let disk = Arc::new(FaultyDisk(folder.disk.clone(), faults.clone()));
    let mut log = Log::open(disk, "test", SEGMENT_LEN).unwrap();
    log.spare().prepare().unwrap();
    faults.full.store(true, SeqCst);
    append(&mut log, 1..=100);
    assert_eq!(folder.files("log").len(), 2);
}

fn a_failed_sync_is_fatal(backend: Backend) {
    let folder = Folder::new(backend);
    let faults = Arc::new(Faults::default());
    let disk = Arc::new(FaultyDisk(folder.disk.clone(), faults.clone()));
    let mut log = Log::open(disk, "test", SEGMENT_LEN).unwrap();
    faults.syncs_fail.store(true, SeqCst);
    assert!(matches!(log.append(&[Entry::new(1, 1, b"x")]), Err(Error::Io { .. })));
}

fn a_snapshot_that_does_not_fit_leaves_the_previous_one(backend: Backend) {
    let folder = Folder::new(backend);
    let faults = Arc::new(Faults::default());
    let disk = FaultyDisk(folder.disk.clone(), faults.clone());
    Snapshot::save(&disk, LogId::new(1), b"old").unwrap();
    faults.full.store(true, SeqCst);
    assert!(matches!(Snapshot::save(&disk, LogId::new(2), b"new"), Err(Error::NoRoom { .. })));
    assert_eq!(Snapshot::load(&disk).unwrap().unwrap().state(), b"old");
}
