//! A write and its sync as two linked io_uring operations.
//!
//! This is the only `unsafe` code in hexrank. The kernel reads the buffer after `push` returns, so
//! the buffer and the descriptor must outlive both operations. `write_and_sync` borrows both, and
//! neither returns nor unwinds until it has reaped both completions. No memory is shared between
//! threads here, so there is nothing for a model checker to explore.
#![allow(unsafe_code, reason = "submitting to io_uring is unsafe by nature; see above")]

use std::os::fd::AsRawFd;
use std::{fs, io};

use io_uring::types::{Fd, FsyncFlags};
use io_uring::{IoUring, Probe, opcode, squeue};

use super::File;

const WRITE: u64 = 0;
const SYNC: u64 = 1;

pub(super) fn probe() -> io::Result<()> {
    let mut probe = Probe::new();
    IoUring::new(2)?.submitter().register_probe(&mut probe)?;
    let supported = [opcode::Write::CODE, opcode::Fsync::CODE].map(|op| probe.is_supported(op));
    if supported == [true; 2] { Ok(()) } else { Err(io::ErrorKind::Unsupported.into()) }
}

pub(super) struct RingFile {
    file: fs::File,
    ring: IoUring,
}

impl RingFile {
    pub(super) fn new(file: fs::File) -> io::Result<Self> {
        Ok(Self { file, ring: IoUring::new(2)? })
    }

    /// Waits for the write and the sync to complete, and returns their results.
    fn reap(&mut self) -> [i32; 2] {
        let mut results = [0; 2];
        let mut outstanding = results.len();
        while outstanding > 0 {
            match self.ring.submit_and_wait(outstanding) {
                Ok(_) => {}
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => {
                    // Returning would free a buffer that the kernel may still be reading.
                    tracing::error!(%error, "io_uring failed with a write in flight");
                    std::process::abort();
                }
            }
            for completion in self.ring.completion() {
                results[usize::from(completion.user_data() == SYNC)] = completion.result();
                outstanding -= 1;
            }
        }
        results
    }
}

impl File for RingFile {
    fn write(&mut self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.file.write(offset, bytes)
    }

    fn sync(&mut self) -> io::Result<()> {
        self.file.sync()
    }

    fn write_and_sync(&mut self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let fd = Fd(self.file.as_raw_fd());
        let len = u32::try_from(bytes.len()).map_err(io::Error::other)?;
        let write = opcode::Write::new(fd, bytes.as_ptr(), len).offset(offset).build();
        let sync = opcode::Fsync::new(fd).flags(FsyncFlags::DATASYNC).build();
        let linked = [write.flags(squeue::Flags::IO_LINK).user_data(WRITE), sync.user_data(SYNC)];
        // SAFETY: `bytes` and `self.file` stay borrowed until `reap` has seen both completions.
        // `push_multiple` queues both operations or, if it fails, neither.
        unsafe { self.ring.submission().push_multiple(&linked) }.map_err(io::Error::other)?;

        let [written, synced] = self.reap().map(|result| {
            usize::try_from(result).map_err(|_| io::Error::from_raw_os_error(-result))
        });
        match written? {
            // A short write breaks the link, so the sync did not run.
            short if short < bytes.len() => {
                self.file.write_and_sync(offset + short as u64, &bytes[short..])
            }
            _ => synced.map(drop),
        }
    }
}
