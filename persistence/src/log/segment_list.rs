//! The segments of a log, and reading entries from them.

use std::sync::Arc;

use super::Entry;
use super::segment::Segment;
use crate::{Disk, Error};

pub(super) struct SegmentList {
    pub disk: Arc<dyn Disk>,
    pub name: String,
    /// The segments, oldest first.
    pub ids: Vec<SegmentId>,
    pub next_index: u64,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct SegmentId {
    pub number: u64,
    pub first_index: u64,
}

impl SegmentList {
    pub fn file_name(&self, number: u64) -> String {
        format!("{}-{number:010}.log", self.name)
    }

    pub fn last_number(&self) -> u64 {
        self.ids.last().map_or(0, |id| id.number)
    }

    pub fn first_index(&self) -> u64 {
        self.ids.iter().fold(self.next_index, |first, id| first.min(id.first_index))
    }

    /// The first index at which a later segment overrides the one at `position`.
    pub fn overridden_from(&self, position: usize) -> u64 {
        self.ids[position + 1..].iter().fold(self.next_index, |end, id| end.min(id.first_index))
    }

    pub fn read(
        &self,
        from: u64,
        mut visit: impl FnMut(Entry<'_>) -> Result<(), String>,
    ) -> Result<(), Error> {
        if !(self.first_index()..=self.next_index).contains(&from) {
            let path = self.disk.path(&self.file_name(self.ids.first().map_or(1, |id| id.number)));
            let (first, last) = (self.first_index(), self.next_index.saturating_sub(1));
            let cause = format!(
                "a file is missing: entry {from} is needed, and the log runs from {first} to {last}"
            );
            return Err(Error::damaged(path, 0, cause));
        }
        for (position, id) in self.ids.iter().enumerate() {
            let wanted = from.max(id.first_index)..self.overridden_from(position);
            if !wanted.is_empty() {
                let segment = Segment::read(&*self.disk, &self.file_name(id.number))?;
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
}
