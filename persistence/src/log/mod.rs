//! An append-only log in preallocated segments, ready to serve as a Raft log.
//!
//! Segments are numbered in the order in which they were made. Each one overrides whatever earlier
//! ones hold from its first index on, so cutting the end off the log is one atomic rename.

mod format;
mod segment;
mod spare;

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

pub use format::Entry;
use format::{RECORD_HEADER_LEN, RecordKind, SEGMENT_HEADER_LEN, SegmentHeader, record_len};
use segment::Segment;
pub use spare::Spare;

use crate::disk::numbered;
use crate::{Disk, Error, File};

/// Every segment keeps room for a seal and for the mark that the log continues elsewhere.
const RESERVED_LEN: usize = 2 * RECORD_HEADER_LEN;

/// A sequence of entries, each durable once [`append`](Self::append) returns.
///
/// After any error but [`Error::NoRoom`] it must not be used again.
pub struct Log {
    disk: Arc<dyn Disk>,
    name: String,
    spare: Arc<Spare>,
    /// Oldest first; the last is `active`.
    segments: Vec<SegmentId>,
    active: Active,
    next_index: u64,
    tear: Option<Tear>,
    buffer: Vec<u8>,
}

#[derive(Debug, Clone, Copy)]
struct SegmentId {
    number: u64,
    first_index: u64,
}

struct Active {
    file: Box<dyn File>,
    header: SegmentHeader,
    offset: usize,
    sealed: bool,
}

/// An interrupted last write that opening the log dropped. It had never been acknowledged.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Tear {
    /// The segment.
    pub path: PathBuf,
    /// The bytes that were zeroed.
    pub bytes: Range<usize>,
}

/// Segments that the log has let go of. Deleting them is slow, so it is left to the caller's choice
/// of thread.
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

fn file_name(log_name: &str, number: u64) -> String {
    format!("{log_name}-{number:010}.log")
}

impl Log {
    /// Opens the log whose files start with `name`, or creates it, and checks every record.
    pub fn open(disk: Arc<dyn Disk>, name: &str, segment_len: usize) -> Result<Self, Error> {
        let spare = Arc::new(Spare::new(disk.clone(), name, segment_len));
        let mut segments = Vec::new();
        let mut last: Option<(Segment, segment::End)> = None;
        for number in numbered(&*disk, name, "log")? {
            let segment = Segment::read(&*disk, &file_name(name, number))?;
            let first_index = segment.header.first_index;
            if let Some((earlier, end)) = last.take_if(|(_, end)| end.next_index < first_index) {
                let cause = format!("entries {} to {} are lost", end.next_index, first_index - 1);
                return Err(Error::damaged(earlier.path, end.offset, cause));
            }
            segments.push(SegmentId { number, first_index });
            let end = segment.walk(|_| Ok(()))?;
            last = Some((segment, end));
        }

        let (active, next_index, tear) = match last.zip(segments.last()) {
            Some(((segment, end), id)) => {
                let (active, tear) = resume(&*disk, &file_name(name, id.number), &segment, &end)?;
                (active, end.next_index, tear)
            }
            None => {
                segments.push(SegmentId { number: 1, first_index: 1 });
                (begin(&spare, &file_name(name, 1), 1, 0)?, 1, None)
            }
        };
        let name = name.to_owned();
        Ok(Self { disk, name, spare, segments, active, next_index, tear, buffer: Vec::new() })
    }

    /// What opening dropped, if anything.
    pub fn tear(&self) -> Option<&Tear> {
        self.tear.as_ref()
    }

    /// The index of the oldest entry that can still be read.
    pub fn first_index(&self) -> u64 {
        self.segments.iter().fold(self.next_index, |first, id| first.min(id.first_index))
    }

    /// The index that the next entry must have.
    pub fn next_index(&self) -> u64 {
        self.next_index
    }

    /// The next segment, for preparing it on another thread.
    pub fn spare(&self) -> Arc<Spare> {
        self.spare.clone()
    }

    /// Writes and syncs `entries` as one batch: after a crash all of them are there, or none.
    ///
    /// # Panics
    /// If their indexes do not count on from [`next_index`](Self::next_index).
    pub fn append(&mut self, entries: &[Entry<'_>]) -> Result<(), Error> {
        assert!(entries.iter().zip(self.next_index..).all(|(entry, index)| entry.index == index));
        let needed = record_len(entries) + RESERVED_LEN;
        if (self.active.offset + needed) as u64 > self.active.header.file_len {
            self.roll(self.next_index, needed)?;
        }
        self.write(RecordKind::Batch, entries)
    }

    /// Marks a clean stop, after which damage to the last batch is no longer taken for a tear.
    pub fn seal(&mut self) -> Result<(), Error> {
        if self.active.sealed { Ok(()) } else { self.write(RecordKind::Seal, &[]) }
    }

    /// Shows `visit` the entries from index `from` to the end. If it fails, that is reported as
    /// damage at the entry's place.
    pub fn read(
        &self,
        from: u64,
        mut visit: impl FnMut(Entry<'_>) -> Result<(), String>,
    ) -> Result<(), Error> {
        if !(self.first_index()..=self.next_index).contains(&from) {
            let path = self.disk.path(&file_name(&self.name, self.segments[0].number));
            let (first, last) = (self.first_index(), self.next_index - 1);
            let cause = format!(
                "a file is missing: entry {from} is needed, and the log runs from {first} to {last}"
            );
            return Err(Error::damaged(path, 0, cause));
        }
        for (position, id) in self.segments.iter().enumerate() {
            let wanted = from.max(id.first_index)..self.overridden_from(position);
            if !wanted.is_empty() {
                let segment = Segment::read(&*self.disk, &file_name(&self.name, id.number))?;
                let end = segment.walk(|entry| {
                    if wanted.contains(&entry.index) { visit(entry) } else { Ok(()) }
                })?;
                if end.next_index < wanted.end {
                    let cause = "a record fails its checksum";
                    return Err(Error::damaged(segment.path, end.offset, cause));
                }
            }
        }
        Ok(())
    }

    /// Drops the entries from index `from` on.
    ///
    /// # Panics
    /// If `from` is before [`first_index`](Self::first_index).
    pub fn cut(&mut self, from: u64) -> Result<(), Error> {
        assert!(from >= self.first_index());
        if from < self.next_index { self.roll(from, 0) } else { Ok(()) }
    }

    /// Lets go of the oldest segments, as far as they hold nothing after index `through`.
    pub fn purge(&mut self, through: u64) -> Purged {
        let closed = 0..self.segments.len() - 1;
        let count = closed.take_while(|at| self.overridden_from(*at) <= through + 1).count();
        let names = self.segments.drain(..count).map(|id| file_name(&self.name, id.number));
        Purged { disk: self.disk.clone(), names: names.collect() }
    }

    /// The first index for which a later segment speaks in place of the one at `position`.
    fn overridden_from(&self, position: usize) -> u64 {
        self.segments[position + 1..]
            .iter()
            .fold(self.next_index, |end, id| end.min(id.first_index))
    }

    fn active_name(&self) -> String {
        file_name(&self.name, self.segments.last().map_or(0, |id| id.number))
    }

    fn roll(&mut self, first_index: u64, room: usize) -> Result<(), Error> {
        let number = self.segments.last().map_or(1, |id| id.number + 1);
        let next = begin(&self.spare, &file_name(&self.name, number), first_index, room)?;
        self.write(RecordKind::Continued, &[])?;
        self.segments.push(SegmentId { number, first_index });
        (self.active, self.next_index) = (next, first_index);
        Ok(())
    }

    fn write(&mut self, kind: RecordKind, entries: &[Entry<'_>]) -> Result<(), Error> {
        const KEPT_CAPACITY: usize = 4 << 20;
        let next_index = self.next_index + entries.len() as u64;
        let Active { file, header, offset, sealed } = &mut self.active;
        header.write_record(&mut self.buffer, *offset, kind, next_index, entries);
        if let Err(cause) = file.write_and_sync(*offset as u64, &self.buffer) {
            return Err(Error::Io { path: self.disk.path(&self.active_name()), cause });
        }
        *offset += self.buffer.len();
        *sealed = kind == RecordKind::Seal;
        self.next_index = next_index;
        self.buffer.clear();
        self.buffer.shrink_to(KEPT_CAPACITY);
        Ok(())
    }
}

/// Makes a new segment with at least `room` bytes for records.
fn begin(spare: &Spare, name: &str, first_index: u64, room: usize) -> Result<Active, Error> {
    let mut header = SegmentHeader::new(first_index);
    let file = spare.activate(name, SEGMENT_HEADER_LEN + room.max(RESERVED_LEN), |file_len| {
        header.file_len = file_len as u64;
        header.to_bytes()
    })?;
    Ok(Active { file, header, offset: SEGMENT_HEADER_LEN, sealed: false })
}

/// Opens the last segment for writing, with any tear zeroed.
fn resume(
    disk: &dyn Disk,
    name: &str,
    segment: &Segment,
    end: &segment::End,
) -> Result<(Active, Option<Tear>), Error> {
    let torn = segment.torn_bytes(end)?;
    let repair = || {
        let mut file = disk.open(name)?;
        if let Some(torn) = &torn {
            file.write(torn.start as u64, &vec![0; torn.len()])?;
        }
        // A killed process may have left its last batch in the page cache only. It is about to be
        // applied and shown, so it must not vanish in a power cut.
        file.sync()?;
        disk.sync_folder()?;
        Ok(file)
    };
    let file = repair().map_err(Error::io(segment.path.clone()))?;
    let sealed = end.last_kind == Some(RecordKind::Seal);
    let active = Active { file, header: segment.header, offset: end.offset, sealed };
    Ok((active, torn.map(|bytes| Tear { path: segment.path.clone(), bytes })))
}
