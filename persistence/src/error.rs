use std::io;
use std::path::PathBuf;

use crate::NEWEST_FORMAT;

/// Why the store cannot do what was asked.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A new file could not be prepared, most often for lack of space. Nothing stored was touched,
    /// so the call may be tried again.
    #[error("cannot prepare {}: {cause}", .path.display())]
    NoRoom {
        /// The new file.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// A read, write or sync failed. What is on disk is unknown, so the process should end.
    #[error("cannot use {}: {cause}", .path.display())]
    Io {
        /// The file or folder.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// Stored bytes are not what was written.
    #[error("{} is damaged at offset {offset}: {cause}", .path.display())]
    Damaged {
        /// The file.
        path: PathBuf,
        /// Where the first bad record starts.
        offset: u64,
        /// What is wrong there.
        cause: String,
    },
    /// The folder has held a store, and every file of one of its logs is gone.
    #[error("{} is missing", .path.display())]
    Missing {
        /// The path that the log's files would have.
        path: PathBuf,
    },
    /// A later release wrote the file.
    #[error("{} has format {version}, and this release reads up to {NEWEST_FORMAT}", .path.display())]
    NewerFormat {
        /// The file.
        path: PathBuf,
        /// Its format version.
        version: u16,
    },
    /// Another process is using the folder.
    #[error("{} is in use by another hexrank server", .path.display())]
    Locked {
        /// The folder.
        path: PathBuf,
    },
}

impl Error {
    pub(crate) fn io(path: PathBuf) -> impl FnOnce(io::Error) -> Self {
        |cause| Self::Io { path, cause }
    }

    pub(crate) fn damaged(path: PathBuf, offset: usize, cause: impl Into<String>) -> Self {
        Self::Damaged { path, offset: offset as u64, cause: cause.into() }
    }
}
