use std::fs::{self, TryLockError};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

#[cfg(target_os = "linux")]
use super::uring::RingFile;
use super::{Disk, File};
use crate::Error;

/// How log records reach the disk.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Backend {
    /// Uses io_uring where the system allows it, and else plain system calls.
    Auto,
    /// Uses a linked write and sync through io_uring.
    IoUring,
    /// Uses `pwrite` and `fdatasync`.
    Syscalls,
}

/// A real folder, locked against other processes for as long as this lives.
#[derive(Debug)]
pub struct OsDisk {
    folder: PathBuf,
    backend: Backend,
    /// The open folder, which holds the lock. Syncs use it too, so that they cannot fail for lack
    /// of descriptors.
    handle: fs::File,
}

impl OsDisk {
    /// Creates the folder if need be, and takes its lock.
    pub fn lock(folder: &Path, backend: Backend) -> Result<Self, Error> {
        let failed = || Error::io(folder.to_owned());
        create_durably(&std::path::absolute(folder).map_err(failed())?).map_err(failed())?;
        let backend = match backend {
            Backend::Auto => probe_uring().map_or(Backend::Syscalls, |()| Backend::IoUring),
            Backend::IoUring => probe_uring().map(|()| backend).map_err(failed())?,
            Backend::Syscalls => backend,
        };
        Self::take_lock(folder, backend)
    }

    /// Takes the lock of a folder that is there already, and which need not be writable.
    pub fn lock_existing(folder: &Path) -> Result<Self, Error> {
        Self::take_lock(folder, Backend::Syscalls)
    }

    fn take_lock(folder: &Path, backend: Backend) -> Result<Self, Error> {
        let failed = || Error::io(folder.to_owned());
        let handle = fs::File::open(folder).map_err(failed())?;
        handle.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => Error::Locked { path: folder.to_owned() },
            TryLockError::Error(cause) => failed()(cause),
        })?;
        Ok(Self { folder: folder.to_owned(), backend, handle })
    }

    /// The backend in use, which is never [`Backend::Auto`].
    pub fn backend(&self) -> Backend {
        self.backend
    }
}

impl Drop for OsDisk {
    /// Unlocks explicitly. Closing would keep the lock while a child that another thread has forked
    /// shares the descriptor.
    fn drop(&mut self) {
        let _ = self.handle.unlock();
    }
}

/// Creates a folder and syncs its name in its parent, or else a power cut could lose the whole
/// store.
fn create_durably(folder: &Path) -> io::Result<()> {
    if folder.is_file() {
        return Err(io::ErrorKind::NotADirectory.into());
    }
    let missing: Vec<&Path> = folder.ancestors().take_while(|path| !path.exists()).collect();
    fs::create_dir_all(folder)?;
    let mut parents = missing.iter().filter_map(|path| path.parent());
    parents.try_for_each(|parent| fs::File::open(parent)?.sync_all())
}

fn probe_uring() -> io::Result<()> {
    #[cfg(target_os = "linux")]
    let probed = super::uring::probe();
    #[cfg(not(target_os = "linux"))]
    let probed = Err(io::Error::from(io::ErrorKind::Unsupported));
    probed.map_err(|cause| io::Error::other(format!("io_uring is not available: {cause}")))
}

impl Disk for OsDisk {
    fn path(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    fn list(&self) -> io::Result<Vec<String>> {
        let entries = fs::read_dir(&self.folder)?;
        entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
    }

    fn read(&self, name: &str) -> io::Result<Vec<u8>> {
        fs::read(self.path(name))
    }

    fn create(&self, name: &str) -> io::Result<Box<dyn File>> {
        Ok(Box::new(fs::File::create(self.path(name))?))
    }

    fn open(&self, name: &str) -> io::Result<Box<dyn File>> {
        let file = fs::File::options().write(true).open(self.path(name))?;
        #[cfg(target_os = "linux")]
        if self.backend == Backend::IoUring {
            return Ok(Box::new(RingFile::new(file)?));
        }
        Ok(Box::new(file))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        fs::rename(self.path(from), self.path(to))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        fs::remove_file(self.path(name))
    }

    fn free_bytes(&self) -> Option<u64> {
        let space = rustix::fs::fstatvfs(&self.handle).ok()?;
        // Some file systems report no blocks at all.
        (space.f_blocks > 0).then(|| space.f_bavail.saturating_mul(space.f_frsize))
    }

    fn sync_folder(&self) -> io::Result<()> {
        self.handle.sync_all()
    }
}

impl File for fs::File {
    fn write(&mut self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.write_all_at(bytes, offset)
    }

    fn sync(&mut self) -> io::Result<()> {
        self.sync_data()
    }
}
