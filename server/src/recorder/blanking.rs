//! Takes erased couriers out of the recordings, by overwriting their lines with spaces.
//!
//! That needs no room on the disk, and pings can be appended meanwhile. Readers skip blank lines.

use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind};
use std::os::unix::fs::FileExt;
use std::path::Path;

use hexrank_protocol::Id;
use serde::Deserialize;

use super::{folder_of, numbered_file, numbers_in};

/// Blanks the lines of the erased couriers in all of one fleet's recordings.
pub fn blank_out(root: &Path, fleet: &Id, is_erased: &dyn Fn(&Id) -> bool) {
    // A fleet may have no recordings, and the oldest file may be deleted at any moment.
    let report = |path: &Path, error: io::Error| {
        if error.kind() != ErrorKind::NotFound {
            tracing::error!(%error, path = %path.display(), "erased couriers may still be recorded here; delete it");
        }
    };
    let folder = folder_of(root, fleet);
    for number in numbers_in(&folder).map_err(|error| report(&folder, error)).unwrap_or_default() {
        let path = numbered_file(&folder, number);
        blank_file(&path, is_erased).unwrap_or_else(|error| report(&path, error));
    }
}

fn blank_file(path: &Path, is_erased: &dyn Fn(&Id) -> bool) -> io::Result<()> {
    let file = File::options().read(true).write(true).open(path)?;
    let (mut lines, mut line, mut offset) =
        (BufReader::with_capacity(1 << 20, &file), Vec::new(), 0);
    while lines.read_until(b'\n', &mut line)? > 0 {
        if courier_in(&line).is_some_and(|courier_id| is_erased(&courier_id)) {
            file.write_all_at(&vec![b' '; line.trim_ascii_end().len()], offset)?;
        }
        offset += line.len() as u64;
        line.clear();
    }
    file.sync_data()
}

fn courier_in(line: &[u8]) -> Option<Id> {
    let rest = line.strip_prefix(br#"{"courier_id":"#)?;
    Id::deserialize(&mut serde_json::Deserializer::from_slice(rest)).ok()
}
