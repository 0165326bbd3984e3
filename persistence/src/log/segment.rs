//! Reading one segment, and telling a torn end from damage.

use std::ops::Range;
use std::path::PathBuf;

use super::format::{ALIGNMENT, Entry, RecordKind, SEGMENT_HEADER_LEN, SegmentHeader};
use crate::{Disk, Error, NEWEST_FORMAT};

pub(super) struct Segment {
    pub path: PathBuf,
    pub header: SegmentHeader,
    bytes: Vec<u8>,
}

/// Where the valid records of a segment stop.
pub(super) struct ValidEnd {
    pub offset: usize,
    pub next_index: u64,
    pub last_kind: Option<RecordKind>,
    /// The offset of the last valid record.
    pub last_offset: usize,
}

impl Segment {
    pub fn read(disk: &dyn Disk, name: &str) -> Result<Self, Error> {
        let path = disk.path(name);
        let bytes = disk.read(name).map_err(Error::io(path.clone()))?;
        let Some(header) = SegmentHeader::read(&bytes) else {
            return Err(Error::damaged(path, 0, "its header fails its checksum"));
        };
        if header.format > NEWEST_FORMAT {
            return Err(Error::NewerFormat { path, version: header.format });
        }
        if (bytes.len() as u64) < header.file_len {
            let cause = format!("it ends there, and should be {} bytes long", header.file_len);
            return Err(Error::damaged(path, bytes.len(), cause));
        }
        Ok(Self { path, header, bytes })
    }

    /// Calls `visit` with each entry, up to the first record that is not valid.
    pub fn walk(
        &self,
        mut visit: impl FnMut(Entry<'_>) -> Result<(), String>,
    ) -> Result<ValidEnd, Error> {
        let next_index = self.header.first_index;
        let (offset, last_offset) = (SEGMENT_HEADER_LEN, SEGMENT_HEADER_LEN);
        let mut end = ValidEnd { offset, next_index, last_kind: None, last_offset };
        while let Some(record) = self.header.read_record(&self.bytes, end.offset)
            && let Some(mut body) = record.body
        {
            let damaged = |cause| Error::damaged(self.path.clone(), end.offset, cause);
            while let Some(entry) = Entry::read(&mut body)
                && entry.index == end.next_index
            {
                visit(entry).map_err(damaged)?;
                end.next_index += 1;
            }
            if record.next_index != end.next_index {
                return Err(damaged("its entries are out of sequence".to_owned()));
            }
            (end.last_offset, end.offset) = (end.offset, record.end);
            end.last_kind = Some(record.kind);
        }
        Ok(end)
    }

    pub fn last_record(&self, end: &ValidEnd) -> &[u8] {
        &self.bytes[end.last_offset..end.offset.min(self.bytes.len())]
    }

    /// The bytes that an interrupted write left after `end`, in the last segment.
    ///
    /// Only one batch is ever unsynced. So a bad record with any record after it had been synced,
    /// and perhaps acknowledged, and dropping it would lose data.
    pub fn torn_bytes(&self, end: &ValidEnd) -> Result<Option<Range<usize>>, Error> {
        let damaged = |cause| Err(Error::damaged(self.path.clone(), end.offset, cause));
        if end.last_kind == Some(RecordKind::Continued) {
            return damaged("the segment that follows it is missing");
        }
        let tail = self.bytes.get(end.offset..).unwrap_or_default();
        // Most of a segment is zeros, and a whole page of them is quick to compare.
        let blank_pages = tail.rchunks_exact(4096).take_while(|page| *page == [0; 4096]).count();
        let tail = &tail[..tail.len() - blank_pages * 4096];
        let Some(last) = tail.iter().rposition(|byte| *byte != 0) else { return Ok(None) };
        let torn = end.offset..end.offset + last + 1;
        let mut later = torn.clone().step_by(ALIGNMENT).skip(1);
        if later.any(|offset| self.header.read_record(&self.bytes, offset).is_some()) {
            return damaged("a record fails its checksum, and it is not the last one");
        }
        Ok(Some(torn))
    }
}
