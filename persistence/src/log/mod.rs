//! An append-only log in preallocated segments, for a single server or for Raft.
//!
//! Segments are numbered in the order in which they were made. Each one overrides whatever earlier
//! ones hold from its first index on, so cutting the end off the log is one atomic rename.

mod format;
mod scan;
mod segment;
mod segment_list;
mod spare;

use std::sync::Arc;

pub use format::Entry;
use format::{RECORD_HEADER_LEN, RecordKind, SEGMENT_HEADER_LEN, SegmentHeader, record_len};
pub use scan::{LogScan, TornWrite};
use segment_list::{SegmentId, SegmentList};
pub use spare::SpareSegment;

use crate::{Disk, Error, File};

/// Every segment keeps room for a seal and for the mark that the log continues elsewhere.
const RESERVED_LEN: usize = 2 * RECORD_HEADER_LEN;

/// A sequence of entries, each durable once [`append`](Self::append) returns.
///
/// After any error but [`Error::NoRoom`] it must not be used again.
pub struct Log {
    /// Every segment of the log. The last is the one that `active` writes to.
    segments: SegmentList,
    spare: Arc<SpareSegment>,
    active: ActiveSegment,
    tear: Option<TornWrite>,
    buffer: Vec<u8>,
}

struct ActiveSegment {
    file: Box<dyn File>,
    header: SegmentHeader,
    offset: usize,
    sealed: bool,
}

/// Segments that are no longer part of the log. Deleting them is slow, so the caller chooses the
/// thread that does it.
#[must_use = "the files stay until `delete` is called"]
pub struct Purged {
    disk: Arc<dyn Disk>,
    names: Vec<String>,
}

impl Purged {
    /// Deletes the files oldest first, so that a crash leaves no hole in the log.
    pub fn delete(self) -> Result<(), Error> {
        self.names.iter().try_for_each(|name| {
            let removed = self.disk.remove(name).and_then(|()| self.disk.sync_folder());
            removed.map_err(Error::io(self.disk.path(name)))
        })
    }
}

impl Log {
    /// Opens the log whose files start with `name`, or creates it, and checks every record.
    pub fn open(disk: Arc<dyn Disk>, name: &str, segment_len: usize) -> Result<Self, Error> {
        Self::resume(LogScan::take(disk, name, 0)?, segment_len)
    }

    /// Creates a log whose first entry will have `first_index`. There must be none of that name.
    pub fn create(
        disk: Arc<dyn Disk>,
        name: &str,
        segment_len: usize,
        first_index: u64,
    ) -> Result<Self, Error> {
        let spare = Arc::new(SpareSegment::new(disk.clone(), name, segment_len));
        let ids = vec![SegmentId { number: 1, first_index }];
        let segments = SegmentList { disk, name: name.to_owned(), ids, next_index: first_index };
        let active = start_segment(&spare, &segments.file_name(1), first_index, 0)?;
        Ok(Self { segments, spare, active, tear: None, buffer: Vec::new() })
    }

    /// Opens a checked log for writing, or creates it if it is absent. A torn write at its end is
    /// zeroed, and any other damage is an error.
    pub fn resume(scan: LogScan, segment_len: usize) -> Result<Self, Error> {
        let LogScan { segments, last, unlinked, tear, .. } = scan.into_sound()?;
        let Some((segment, end)) = last else {
            return Self::create(segments.disk, &segments.name, segment_len, 1);
        };
        let (disk, mut buffer) = (&*segments.disk, Vec::new());
        let mut repair = || {
            let mut file = disk.open(&segments.file_name(segments.last_number()))?;
            if let Some(TornWrite { bytes, .. }) = &tear {
                file.write(bytes.start as u64, &vec![0; bytes.len()])?;
            }
            // A killed process may have left its last batch in the page cache only. It is about to be
            // applied and shown, so it must not vanish in a power cut. A sync alone would not do:
            // after one that failed, the kernel takes those pages for written.
            file.write_and_sync(end.last_offset as u64, segment.last_record(&end))?;
            disk.sync_folder()?;
            // Without the mark, the loss of the last segment would go unnoticed.
            if let Some((number, header, end)) = &unlinked {
                header.write_record(
                    &mut buffer,
                    end.offset,
                    RecordKind::Continued,
                    end.next_index,
                    &[],
                );
                disk.open(&segments.file_name(*number))?
                    .write_and_sync(end.offset as u64, &buffer)?;
            }
            Ok(file)
        };
        let file = repair().map_err(Error::io(segment.path.clone()))?;
        let sealed = end.last_kind == Some(RecordKind::Seal);
        let active = ActiveSegment { file, header: segment.header, offset: end.offset, sealed };
        let spare = Arc::new(SpareSegment::new(segments.disk.clone(), &segments.name, segment_len));
        Ok(Self { segments, spare, active, tear, buffer })
    }

    /// The torn write that was dropped when the log was opened, if there was one.
    pub fn tear(&self) -> Option<&TornWrite> {
        self.tear.as_ref()
    }

    /// The index of the oldest entry that can still be read.
    pub fn first_index(&self) -> u64 {
        self.segments.first_index()
    }

    /// The index that the next entry must have.
    pub fn next_index(&self) -> u64 {
        self.segments.next_index
    }

    /// Returns the spare segment, so that another thread can prepare it.
    pub fn spare(&self) -> Arc<SpareSegment> {
        self.spare.clone()
    }

    /// Writes and syncs `entries` as one batch: after a crash all of them are there, or none.
    ///
    /// # Panics
    /// If their indexes do not count on from [`next_index`](Self::next_index).
    pub fn append(&mut self, entries: &[Entry<'_>]) -> Result<(), Error> {
        assert!(
            entries
                .iter()
                .zip(self.segments.next_index..)
                .all(|(entry, index)| entry.index == index)
        );
        let needed = record_len(entries) + RESERVED_LEN;
        if (self.active.offset + needed) as u64 > self.active.header.file_len {
            self.roll(self.segments.next_index, needed)?;
        }
        self.write(RecordKind::Batch, entries)
    }

    /// Marks a clean stop. After it, a bad last batch is reported as damage and not dropped as a
    /// torn write.
    pub fn seal(&mut self) -> Result<(), Error> {
        if self.active.sealed { Ok(()) } else { self.write(RecordKind::Seal, &[]) }
    }

    /// Calls `visit` with each entry from index `from` to the end. An error from `visit` is
    /// reported as damage at that entry's offset.
    pub fn read(
        &self,
        from: u64,
        visit: impl FnMut(Entry<'_>) -> Result<(), String>,
    ) -> Result<(), Error> {
        self.segments.read(from, visit)
    }

    /// Drops the entries from index `from` on.
    ///
    /// # Panics
    /// If `from` is before [`first_index`](Self::first_index).
    pub fn cut(&mut self, from: u64) -> Result<(), Error> {
        assert!(from >= self.first_index());
        if from < self.segments.next_index { self.roll(from, 0) } else { Ok(()) }
    }

    /// Ends the present segment, so that all entries up to now can be [purged](Self::purge).
    pub fn end_segment(&mut self) -> Result<(), Error> {
        self.roll(self.segments.next_index, 0)
    }

    /// Removes the oldest segments from the log, as far as they hold nothing after index `through`.
    pub fn purge(&mut self, through: u64) -> Purged {
        let segments = &mut self.segments;
        let closed = 0..segments.ids.len() - 1;
        let count = closed.take_while(|at| segments.overridden_from(*at) <= through + 1).count();
        let names = segments.ids[..count].iter().map(|id| segments.file_name(id.number)).collect();
        segments.ids.drain(..count);
        Purged { disk: segments.disk.clone(), names }
    }

    fn roll(&mut self, first_index: u64, room: usize) -> Result<(), Error> {
        let number = self.segments.last_number() + 1;
        let next = start_segment(&self.spare, &self.segments.file_name(number), first_index, room)?;
        self.write(RecordKind::Continued, &[])?;
        self.segments.ids.push(SegmentId { number, first_index });
        (self.active, self.segments.next_index) = (next, first_index);
        Ok(())
    }

    fn write(&mut self, kind: RecordKind, entries: &[Entry<'_>]) -> Result<(), Error> {
        const KEPT_CAPACITY: usize = 4 << 20;
        let next_index = self.segments.next_index + entries.len() as u64;
        let ActiveSegment { file, header, offset, sealed } = &mut self.active;
        header.write_record(&mut self.buffer, *offset, kind, next_index, entries);
        if let Err(cause) = file.write_and_sync(*offset as u64, &self.buffer) {
            let name = self.segments.file_name(self.segments.last_number());
            return Err(Error::Io { path: self.segments.disk.path(&name), cause });
        }
        *offset += self.buffer.len();
        *sealed = kind == RecordKind::Seal;
        self.segments.next_index = next_index;
        self.buffer.clear();
        self.buffer.shrink_to(KEPT_CAPACITY);
        Ok(())
    }
}

/// Makes a new segment with at least `room` bytes for records.
fn start_segment(
    spare: &SpareSegment,
    name: &str,
    first_index: u64,
    room: usize,
) -> Result<ActiveSegment, Error> {
    let mut header = SegmentHeader::new(first_index);
    let file = spare.activate(name, SEGMENT_HEADER_LEN + room.max(RESERVED_LEN), |file_len| {
        header.file_len = file_len as u64;
        header.to_bytes()
    })?;
    Ok(ActiveSegment { file, header, offset: SEGMENT_HEADER_LEN, sealed: false })
}
