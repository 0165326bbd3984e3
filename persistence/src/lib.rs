//! The write-ahead log and snapshot files of hexrank. It stores bytes and knows nothing of couriers.
//!
//! Nothing here starts a thread or reads a clock, and every file is reached through [`Disk`].
//! `docs/internals/storage.md` in the repository describes the files.
//!
//! ```
//! use std::sync::Arc;
//! use hexrank_persistence::{Backend, Entry, Log, OsDisk};
//!
//! let folder = tempfile::tempdir()?;
//! let disk = Arc::new(OsDisk::lock(folder.path(), Backend::Auto)?);
//! let mut log = Log::open(disk, "example", 1 << 16)?;
//! log.append(&[Entry::new(log.next_index(), 1, b"on disk when this returns")])?;
//! log.seal()?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod disk;
mod error;
mod header;
mod log;
mod snapshot;

pub use disk::{Backend, Disk, File, OsDisk};
pub use error::Error;
pub use log::{Entry, Log, LogScan, Purged, SpareSegment, TornWrite};
pub use snapshot::{LogId, Snapshot};

/// The format of a log segment's own layout, and of an entry or a snapshot that is given no other.
pub const FORMAT_VERSION: u16 = 1;

/// The newest format that this release reads. A file of a newer one is refused.
pub const NEWEST_FORMAT: u16 = 2;

/// The former name of [`SpareSegment`].
#[deprecated = "use `SpareSegment`"]
pub type Spare = SpareSegment;

/// The former name of [`LogScan`].
#[deprecated = "use `LogScan`"]
pub type Survey = LogScan;

/// The former name of [`TornWrite`].
#[deprecated = "use `TornWrite`"]
pub type Tear = TornWrite;
