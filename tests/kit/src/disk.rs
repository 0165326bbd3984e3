//! A folder in memory that keeps only the promises that a file system makes.
//!
//! In a power cut, each piece of an unsynced write is kept, lost or garbled on its own, and so is
//! each unsynced change of a name; bytes that a write does not change are safe. A failed sync drops
//! writes that later reads still show, and that no later sync will try again, as Linux does.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use hexrank_persistence::{Disk, File};
use parking_lot::{Mutex, MutexGuard};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

/// A write is torn in pieces of this size. It is far smaller than a sector, so that short records
/// tear too.
const PIECE_LEN: usize = 64;

/// The panic payload with which a simulated process ends. It says which step was interrupted.
#[derive(Debug)]
pub struct Halt(pub String);

#[derive(Clone)]
pub struct SimulatedDisk(Arc<Mutex<DiskState>>);

struct DiskState {
    random: StdRng,
    inodes: Vec<Inode>,
    names: BTreeMap<String, usize>,
    durable_names: BTreeMap<String, usize>,
    unsynced_names: Vec<NameChange>,
    /// This and `fail_sync_in` count down, and their fault happens at 0.
    halt_in: Option<u64>,
    fail_sync_in: Option<u64>,
    is_full: bool,
    failures: u64,
}

#[derive(Default)]
struct Inode {
    cached: Vec<u8>,
    durable: Vec<u8>,
    unsynced: Vec<(usize, Vec<u8>)>,
}

/// A create, a rename or a removal.
struct NameChange {
    inode: usize,
    from: Option<String>,
    to: Option<String>,
}

struct Handle(SimulatedDisk, usize, String);

fn put(file: &mut Vec<u8>, offset: usize, bytes: &[u8]) {
    file.resize(file.len().max(offset + bytes.len()), 0);
    file[offset..][..bytes.len()].copy_from_slice(bytes);
}

fn count_down(countdown: &mut Option<u64>) -> bool {
    let is_due = *countdown == Some(0);
    *countdown = countdown.and_then(|left| left.checked_sub(1));
    is_due
}

impl NameChange {
    fn apply(&self, names: &mut BTreeMap<String, usize>) {
        names.retain(|name, inode| (Some(name), *inode) != (self.from.as_ref(), self.inode));
        names.extend(self.to.clone().map(|name| (name, self.inode)));
    }
}

impl Inode {
    fn write_back_some(&mut self, random: &mut StdRng) {
        let share = [0.0, 0.5, 0.95, 1.0][random.random_range(0..4)];
        for (offset, bytes) in std::mem::take(&mut self.unsynced) {
            for (at, piece) in (offset..).step_by(PIECE_LEN).zip(bytes.chunks(PIECE_LEN)) {
                if random.random_bool(share) {
                    put(&mut self.durable, at, piece);
                } else if random.random_bool(share / 5.0)
                    && self.durable.get(at..at + piece.len()) != Some(piece)
                {
                    put(&mut self.durable, at, &random.random::<[u8; PIECE_LEN]>()[..piece.len()]);
                }
            }
        }
    }
}

impl DiskState {
    fn change_name(&mut self, change: NameChange) {
        change.apply(&mut self.names);
        self.unsynced_names.push(change);
    }

    fn find(&self, name: &str) -> io::Result<usize> {
        self.names.get(name).copied().ok_or(io::ErrorKind::NotFound.into())
    }

    fn fail_if(&mut self, fails: bool, kind: io::ErrorKind) -> io::Result<()> {
        self.failures += u64::from(fails);
        if fails { Err(kind.into()) } else { Ok(()) }
    }

    fn try_sync(&mut self) -> io::Result<()> {
        let fails = count_down(&mut self.fail_sync_in);
        self.fail_if(fails, io::ErrorKind::Other)
    }
}

impl SimulatedDisk {
    pub fn new(seed: u64) -> Self {
        Self(Arc::new(Mutex::new(DiskState {
            random: StdRng::seed_from_u64(seed),
            inodes: Default::default(),
            names: Default::default(),
            durable_names: Default::default(),
            unsynced_names: Default::default(),
            halt_in: None,
            fail_sync_in: None,
            is_full: false,
            failures: Default::default(),
        })))
    }

    /// Lets `steps` more changes and syncs succeed, and then ends the process instead of making the
    /// next.
    pub fn halt_in(&self, steps: Option<u64>) {
        self.0.lock().halt_in = steps;
    }

    pub fn is_yet_to_halt(&self) -> bool {
        self.0.lock().halt_in.is_some()
    }

    pub fn fail_sync_in(&self, syncs: Option<u64>) {
        self.0.lock().fail_sync_in = syncs;
    }

    /// While the disk is full, no file can grow, and creating one may fail.
    pub fn set_full(&self, is_full: bool) {
        self.0.lock().is_full = is_full;
    }

    /// How many calls have failed.
    pub fn failures(&self) -> u64 {
        self.0.lock().failures
    }

    pub fn cut_power(&self) {
        let DiskState { random, inodes, names, durable_names, unsynced_names, .. } =
            &mut *self.0.lock();
        for change in unsynced_names.drain(..).filter(|_| random.random()) {
            change.apply(durable_names);
        }
        names.clone_from(durable_names);
        for inode in inodes {
            inode.write_back_some(random);
            inode.cached.clone_from(&inode.durable);
        }
    }

    fn step(&self, action: &str, name: &str) -> MutexGuard<'_, DiskState> {
        let mut state = self.0.lock();
        if count_down(&mut state.halt_in) {
            let kind: String =
                name.chars().filter(|character| !character.is_ascii_digit()).collect();
            std::panic::resume_unwind(Box::new(Halt(format!("{action} {kind}"))));
        }
        state
    }
}

impl Disk for SimulatedDisk {
    fn path(&self, name: &str) -> PathBuf {
        name.into()
    }

    fn list(&self) -> io::Result<Vec<String>> {
        Ok(self.0.lock().names.keys().cloned().collect())
    }

    fn read(&self, name: &str) -> io::Result<Vec<u8>> {
        let state = self.0.lock();
        Ok(state.inodes[state.find(name)?].cached.clone())
    }

    fn create(&self, name: &str) -> io::Result<Box<dyn File>> {
        let mut state = self.step("create", name);
        let lacks_room = state.is_full && state.random.random();
        state.fail_if(lacks_room, io::ErrorKind::StorageFull)?;
        // A file of that name is emptied in place, under whatever other name a power cut gives it.
        let inode = state.find(name).unwrap_or_else(|_| {
            let inode = state.inodes.len();
            state.inodes.push(Inode::default());
            state.change_name(NameChange { inode, from: None, to: Some(name.to_owned()) });
            inode
        });
        state.inodes[inode] = Inode::default();
        Ok(Box::new(Handle(self.clone(), inode, name.to_owned())))
    }

    fn open(&self, name: &str) -> io::Result<Box<dyn File>> {
        Ok(Box::new(Handle(self.clone(), self.0.lock().find(name)?, name.to_owned())))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let mut state = self.step("rename", from);
        let inode = state.find(from)?;
        state.change_name(NameChange {
            inode,
            from: Some(from.to_owned()),
            to: Some(to.to_owned()),
        });
        Ok(())
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        let mut state = self.step("remove", name);
        let inode = state.find(name)?;
        state.change_name(NameChange { inode, from: Some(name.to_owned()), to: None });
        Ok(())
    }

    fn sync_folder(&self) -> io::Result<()> {
        let mut state = self.step("sync", "folder");
        state.try_sync()?;
        state.unsynced_names.clear();
        state.durable_names = state.names.clone();
        Ok(())
    }
}

impl File for Handle {
    fn write(&mut self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let (mut state, offset) = (self.0.step("write", &self.2), offset as usize);
        let lacks_room = state.is_full && offset + bytes.len() > state.inodes[self.1].cached.len();
        state.fail_if(lacks_room, io::ErrorKind::StorageFull)?;
        let inode = &mut state.inodes[self.1];
        put(&mut inode.cached, offset, bytes);
        inode.unsynced.push((offset, bytes.to_vec()));
        Ok(())
    }

    fn sync(&mut self) -> io::Result<()> {
        let state = &mut *self.0.step("sync", &self.2);
        let (outcome, inode) = (state.try_sync(), &mut state.inodes[self.1]);
        if outcome.is_err() {
            inode.write_back_some(&mut state.random);
        }
        inode
            .unsynced
            .drain(..)
            .for_each(|(offset, bytes)| put(&mut inode.durable, offset, &bytes));
        outcome
    }
}
