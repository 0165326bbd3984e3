use std::sync::{Arc, Mutex, PoisonError};

use crate::disk::{CHUNK_LEN, write_new};
use crate::{Disk, Error, File};

/// The log's next segment, filled with zeros ahead of time.
///
/// Syncing a write into zeros changes no file metadata, which about halves its cost, and a full
/// disk is met here, where it does no harm. Call [`prepare`](Self::prepare) from another thread to
/// keep this work out of [`Log::append`](crate::Log::append), which otherwise does it.
pub struct SpareSegment {
    disk: Arc<dyn Disk>,
    name: String,
    segment_len: usize,
    /// The length of the file, or 0 while there is none.
    ready_len: Mutex<usize>,
}

impl SpareSegment {
    pub(super) fn new(disk: Arc<dyn Disk>, log_name: &str, segment_len: usize) -> Self {
        Self { disk, name: format!("{log_name}.spare"), segment_len, ready_len: Mutex::new(0) }
    }

    /// Makes the spare segment, unless it is there.
    pub fn prepare(&self) -> Result<(), Error> {
        self.fill(&mut self.ready_len.lock().unwrap_or_else(PoisonError::into_inner), 0)
    }

    /// Turns the spare into the segment `name`, at least `min_len` long. `header` makes its first
    /// bytes from its length. The segment appears whole or not at all.
    pub(super) fn activate(
        &self,
        name: &str,
        min_len: usize,
        header: impl FnOnce(usize) -> Vec<u8>,
    ) -> Result<Box<dyn File>, Error> {
        let mut ready_len = self.ready_len.lock().unwrap_or_else(PoisonError::into_inner);
        self.fill(&mut ready_len, min_len)?;
        let no_room = |cause| Error::NoRoom { path: self.disk.path(&self.name), cause };
        let header = header(std::mem::take(&mut ready_len));
        let mut file = self.disk.open(&self.name).map_err(no_room)?;
        file.write_and_sync(0, &header)
            .and_then(|()| self.disk.rename(&self.name, name))
            .and_then(|()| self.disk.sync_folder())
            .map_err(Error::io(self.disk.path(name)))?;
        Ok(file)
    }

    fn fill(&self, ready_len: &mut usize, min_len: usize) -> Result<(), Error> {
        let len = self.segment_len.max(min_len);
        if *ready_len < len {
            *ready_len = 0;
            let zeros = vec![0; CHUNK_LEN];
            let chunks = (0..len).step_by(CHUNK_LEN).map(|at| &zeros[..CHUNK_LEN.min(len - at)]);
            write_new(&*self.disk, &self.name, chunks)?;
            *ready_len = len;
        }
        Ok(())
    }
}
