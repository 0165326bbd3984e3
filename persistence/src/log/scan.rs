//! Checking a log without changing it.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use super::Entry;
use super::format::{RecordKind, SegmentHeader};
use super::segment::{Segment, ValidEnd};
use super::segment_list::{SegmentId, SegmentList};
use crate::disk::numbered;
use crate::{Disk, Error};

/// The result of checking a log's files: which entries can be read, and any torn write or damage.
/// [`Log::resume`](crate::Log::resume) opens the log from it.
pub struct LogScan {
    /// The segments that can be read.
    pub(super) segments: SegmentList,
    pub(super) last: Option<(Segment, ValidEnd)>,
    /// The segment before the last, if a crash kept it from being marked as continued.
    pub(super) unlinked: Option<(u64, SegmentHeader, ValidEnd)>,
    pub(super) tear: Option<TornWrite>,
    pub(super) damage: Option<Error>,
}

/// A torn write: the log's last record is incomplete. It was never acknowledged, unless the disk
/// has damaged it since.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct TornWrite {
    /// The path of the segment that ends with the torn write.
    pub path: PathBuf,
    /// The bytes that opening the log zeroes.
    pub bytes: Range<usize>,
}

impl LogScan {
    /// Checks every record of the log whose files start with `name`. Damage ends the entries that
    /// can be read, unless it lies in a segment wholly before index `needed_from`.
    pub fn take(disk: Arc<dyn Disk>, name: &str, needed_from: u64) -> Result<Self, Error> {
        let numbers = numbered(&*disk, name, "log")?;
        let segments = SegmentList { disk, name: name.to_owned(), ids: Vec::new(), next_index: 1 };
        let mut scan = Self { segments, last: None, unlinked: None, tear: None, damage: None };
        let mut is_broken = false;
        for number in numbers {
            let added = Segment::read(&*scan.segments.disk, &scan.segments.file_name(number))
                .and_then(|segment| scan.add(number, segment, needed_from, &mut is_broken));
            if let Err(error) = added {
                is_broken = true;
                scan.damage.get_or_insert(error);
            }
        }
        if let Some((segment, end)) = scan.last.as_ref().filter(|_| scan.damage.is_none()) {
            match segment.torn_bytes(end) {
                Ok(torn) => {
                    scan.tear = torn.map(|bytes| TornWrite { path: segment.path.clone(), bytes })
                }
                Err(error) => scan.damage = Some(error),
            }
        }
        Ok(scan)
    }

    /// Whether the log has no files.
    pub fn is_absent(&self) -> bool {
        self.last.is_none() && self.damage.is_none()
    }

    /// The first damage that was found. A torn write does not count as damage.
    pub fn damage(&self) -> Option<&Error> {
        self.damage.as_ref()
    }

    /// Returns the scan, or its damage as an error.
    pub fn into_sound(mut self) -> Result<Self, Error> {
        self.damage.take().map_or(Ok(self), Err)
    }

    /// The torn write at the end of the log, if there is one.
    pub fn tear(&self) -> Option<&TornWrite> {
        self.tear.as_ref()
    }

    /// Fails if the log ends before `index`, which the caller knows to have been synced.
    pub fn require(&self, index: u64) -> Result<(), Error> {
        let Some((segment, end)) = self.last.as_ref().filter(|(_, end)| end.next_index <= index)
        else {
            return Ok(());
        };
        let cause = format!("entries {} to {index} were synced, and are lost", end.next_index);
        Err(Error::damaged(segment.path.clone(), end.offset, cause))
    }

    /// The indexes of the entries that can be read.
    pub fn indexes(&self) -> Range<u64> {
        self.segments.first_index()..self.segments.next_index
    }

    /// Reads entries as [`Log::read`](crate::Log::read) does, as far as the log is undamaged.
    pub fn read(
        &self,
        from: u64,
        visit: impl FnMut(Entry<'_>) -> Result<(), String>,
    ) -> Result<(), Error> {
        self.segments.read(from, visit)
    }

    fn add(
        &mut self,
        number: u64,
        segment: Segment,
        needed_from: u64,
        is_broken: &mut bool,
    ) -> Result<(), Error> {
        let first_index = segment.header.first_index;
        if let Some((earlier, end)) =
            self.last.as_ref().filter(|(_, end)| end.next_index < first_index)
        {
            let cause = format!("entries {} to {} are lost", end.next_index, first_index - 1);
            self.damage.get_or_insert(Error::damaged(earlier.path.clone(), end.offset, cause));
            *is_broken = true;
        }
        if *is_broken && first_index > needed_from {
            return Ok(());
        }
        let end = segment.walk(|_| Ok(()))?;
        if std::mem::take(is_broken) {
            self.segments.ids.clear();
        }
        let unlinked =
            self.last.take().filter(|(_, end)| end.last_kind != Some(RecordKind::Continued));
        self.unlinked =
            unlinked.map(|(earlier, end)| (self.segments.last_number(), earlier.header, end));
        self.segments.ids.push(SegmentId { number, first_index });
        self.segments.next_index = end.next_index;
        self.last = Some((segment, end));
        Ok(())
    }
}
