//! The one folder that holds a store, behind a trait so that tests can make it fail.

mod os;
#[cfg(target_os = "linux")]
mod uring;

use std::io;
use std::path::PathBuf;

pub use os::{Backend, OsDisk};

/// A folder of files. A change to its names is durable only after [`sync_folder`](Self::sync_folder).
pub trait Disk: Send + Sync {
    /// Returns the path of a file, for use in messages.
    fn path(&self, name: &str) -> PathBuf;
    /// Lists the names of the files, in any order.
    fn list(&self) -> io::Result<Vec<String>>;
    /// Reads a whole file.
    fn read(&self, name: &str) -> io::Result<Vec<u8>>;
    /// Makes an empty file, in place of any of that name.
    fn create(&self, name: &str) -> io::Result<Box<dyn File>>;
    /// Opens an existing file for writing.
    fn open(&self, name: &str) -> io::Result<Box<dyn File>>;
    /// Renames a file atomically.
    fn rename(&self, from: &str, to: &str) -> io::Result<()>;
    /// Deletes a file.
    fn remove(&self, name: &str) -> io::Result<()>;
    /// Makes every earlier create, rename and remove durable.
    fn sync_folder(&self) -> io::Result<()>;

    /// How many more bytes there is room for, if that is known.
    fn free_bytes(&self) -> Option<u64> {
        None
    }
}

/// A file open for writing. A write is durable only after a sync.
pub trait File: Send {
    /// Writes all of `bytes` at `offset`.
    fn write(&mut self, offset: u64, bytes: &[u8]) -> io::Result<()>;
    /// Makes every earlier write durable.
    fn sync(&mut self) -> io::Result<()>;

    /// Writes and then syncs, in one system call where that can be done.
    fn write_and_sync(&mut self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.write(offset, bytes)?;
        self.sync()
    }
}

/// Fills a new file with `chunks`, and deletes it again if that fails.
///
/// It syncs as it goes: one sync of a large file would hold up the log's own syncs meanwhile.
pub(crate) fn write_new<'a>(
    disk: &dyn Disk,
    name: &str,
    chunks: impl IntoIterator<Item = &'a [u8]>,
) -> Result<(), crate::Error> {
    let write = || {
        let mut file = disk.create(name)?;
        let mut offset = 0;
        for chunk in chunks {
            file.write(offset, chunk)?;
            file.sync()?;
            offset += chunk.len() as u64;
        }
        Ok(())
    };
    write().map_err(|cause| {
        // If this fails too, the leftover is overwritten by the next attempt.
        let _ = disk.remove(name);
        crate::Error::NoRoom { path: disk.path(name), cause }
    })
}

/// The size of the chunks that [`write_new`] should be given.
pub(crate) const CHUNK_LEN: usize = 1 << 20;

/// The numbers of the files named `<prefix>-<number>.<extension>`, ascending.
pub(crate) fn numbered(
    disk: &dyn Disk,
    prefix: &str,
    extension: &str,
) -> Result<Vec<u64>, crate::Error> {
    let number = |name: &String| {
        let stem = name.strip_prefix(prefix)?.strip_suffix(extension)?;
        stem.strip_prefix('-')?.strip_suffix('.')?.parse().ok()
    };
    let names = disk.list().map_err(crate::Error::io(disk.path("")))?;
    let mut numbers: Vec<u64> = names.iter().filter_map(number).collect();
    numbers.sort_unstable();
    Ok(numbers)
}
