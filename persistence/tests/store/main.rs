//! The log and snapshots on a real folder, through both ways of writing.

/// Makes a test of each function with plain system calls, and one test of them all with io_uring.
macro_rules! on_each_backend {
    ($($test:ident),+ $(,)?) => {
        mod with_plain_system_calls {
            $(
                #[test]
                fn $test() {
                    super::$test(super::Backend::Syscalls);
                }
            )+
        }

        #[test]
        #[ignore = "it needs io_uring"]
        fn with_io_uring() {
            $($test(Backend::IoUring);)+
        }
    };
}

mod faults;
mod log;
mod snapshot;

use std::fs;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use hexrank_persistence::{Backend, Disk, Entry, Error, Log, OsDisk};

const SEGMENT_LEN: usize = 16 << 10;

struct Folder {
    disk: Arc<dyn Disk>,
    dir: tempfile::TempDir,
}

impl Folder {
    fn new(backend: Backend) -> Self {
        let dir = tempfile::tempdir().unwrap();
        Self { disk: Arc::new(OsDisk::lock(dir.path(), backend).unwrap()), dir }
    }

    fn open(&self) -> Result<Log, Error> {
        Log::open(self.disk.clone(), "test", SEGMENT_LEN)
    }

    fn files(&self, extension: &str) -> Vec<PathBuf> {
        let paths = fs::read_dir(self.dir.path()).unwrap().map(|entry| entry.unwrap().path());
        let mut paths: Vec<_> =
            paths.filter(|path| path.extension().is_some_and(|e| e == extension)).collect();
        paths.sort();
        paths
    }
}

fn payload(number: u64) -> Vec<u8> {
    format!("command {number} ").repeat(20).into_bytes()
}

fn append(log: &mut Log, numbers: impl IntoIterator<Item = u64>) {
    for number in numbers {
        log.append(&[Entry::new(log.next_index(), 1, &payload(number))]).unwrap();
    }
}

#[track_caller]
fn assert_entries(log: &Log, from: u64, numbers: impl IntoIterator<Item = u64>) {
    let mut found = Vec::new();
    log.read(from, |entry| {
        found.push(entry.payload.to_vec());
        Ok(())
    })
    .unwrap();
    assert!(found == numbers.into_iter().map(payload).collect::<Vec<_>>(), "{}", found.len());
}

fn overwrite(path: &Path, offset: usize, bytes: &[u8]) {
    let file = fs::File::options().write(true).open(path).unwrap();
    file.write_all_at(bytes, offset as u64).unwrap();
}

/// Where the next record of a segment will go.
fn end_of_records(path: &Path) -> usize {
    let last = fs::read(path).unwrap().iter().rposition(|byte| *byte != 0).unwrap();
    (last + 1).next_multiple_of(8)
}
