use std::fs;

use hexrank_persistence::{Backend, Entry, Error, OsDisk};

use crate::{Folder, SEGMENT_LEN, append, assert_entries, end_of_records, overwrite, payload};

on_each_backend!(
    entries_come_back_across_segments_and_restarts,
    entries_keep_their_raft_fields,
    a_batch_larger_than_a_segment_gets_its_own,
    half_a_record_is_a_tear_and_later_writes_survive,
    a_last_batch_whose_end_was_written_before_its_start_is_a_tear,
    zeros_added_to_the_file_lose_nothing,
    a_flipped_byte_in_a_sealed_log_is_refused_or_loses_nothing,
    a_missing_or_shortened_segment_is_refused,
    the_end_can_be_cut_and_the_start_purged,
);

fn entries_come_back_across_segments_and_restarts(backend: Backend) {
    let folder = Folder::new(backend);
    append(&mut folder.open().unwrap(), 1..=200);
    let mut log = folder.open().unwrap();
    assert!(folder.files("log").len() > 2);
    assert_eq!(log.tear(), None);
    append(&mut log, 201..=210);
    assert_entries(&log, 1, 1..=210);
    assert_entries(&log, 150, 150..=210);
    assert_entries(&log, 211, []);
}

fn entries_keep_their_raft_fields(backend: Backend) {
    let folder = Folder::new(backend);
    let mut written = Entry::new(1, 7, b"x");
    (written.term, written.leader) = (3, 2);
    folder.open().unwrap().append(&[written]).unwrap();
    let mut seen = 0;
    let check = |entry: Entry<'_>| {
        assert_eq!(entry, written);
        seen += 1;
        Ok(())
    };
    folder.open().unwrap().read(1, check).unwrap();
    assert_eq!(seen, 1);
}

fn a_batch_larger_than_a_segment_gets_its_own(backend: Backend) {
    let folder = Folder::new(backend);
    let payloads: Vec<_> = (1..=300).map(payload).collect();
    let batch: Vec<_> = (1..).zip(&payloads).map(|(at, bytes)| Entry::new(at, 1, bytes)).collect();
    let mut log = folder.open().unwrap();
    log.append(&batch).unwrap();
    log.seal().unwrap();
    append(&mut folder.open().unwrap(), [301]);
    assert_entries(&folder.open().unwrap(), 1, 1..=301);
}

fn half_a_record_is_a_tear_and_later_writes_survive(backend: Backend) {
    for kept in [1, 10, 24, 25, 150] {
        let folder = Folder::new(backend);
        let mut log = folder.open().unwrap();
        append(&mut log, 1..=100);
        let last = folder.files("log").pop().unwrap();
        let start = end_of_records(&last);
        append(&mut log, [999]);
        overwrite(&last, start + kept, &[0; 400]);

        let mut log = folder.open().unwrap();
        assert_eq!(log.tear().map(|tear| (&tear.path, tear.bytes.start)), Some((&last, start)));
        assert_entries(&log, 1, 1..=100);
        append(&mut log, 101..=102);
        let log = folder.open().unwrap();
        assert_eq!(log.tear(), None);
        assert_entries(&log, 1, 1..=102);
    }
}

fn a_last_batch_whose_end_was_written_before_its_start_is_a_tear(backend: Backend) {
    let folder = Folder::new(backend);
    let mut log = folder.open().unwrap();
    append(&mut log, 1..=3);
    let last = folder.files("log").pop().unwrap();
    let start = end_of_records(&last);
    // The payload imitates a record, by being a copy of the first one.
    let imitation = fs::read(&last).unwrap()[40..start].to_vec();
    log.append(&[Entry::new(4, 1, &imitation)]).unwrap();
    overwrite(&last, start, &[0; 32]);

    let log = folder.open().unwrap();
    assert!(log.tear().is_some());
    assert_entries(&log, 1, 1..=3);
}

fn zeros_added_to_the_file_lose_nothing(backend: Backend) {
    let folder = Folder::new(backend);
    append(&mut folder.open().unwrap(), 1..=100);
    overwrite(&folder.files("log").pop().unwrap(), SEGMENT_LEN, &[0; 4096]);
    append(&mut folder.open().unwrap(), 101..=200);
    assert_entries(&folder.open().unwrap(), 1, 1..=200);
}

fn a_flipped_byte_in_a_sealed_log_is_refused_or_loses_nothing(backend: Backend) {
    let folder = Folder::new(backend);
    let mut log = folder.open().unwrap();
    append(&mut log, 1..=70);
    log.seal().unwrap();
    let mut refused = 0;
    for path in folder.files("log") {
        let original = fs::read(&path).unwrap();
        for offset in (0..end_of_records(&path)).step_by(37) {
            overwrite(&path, offset, &[!original[offset]]);
            match folder.open() {
                Ok(log) => assert_entries(&log, 1, 1..=70),
                Err(Error::Damaged { path: named, offset: at, .. }) => {
                    assert_eq!(named, path);
                    assert!((offset.saturating_sub(300)..=offset).contains(&(at as usize)));
                    refused += 1;
                }
                Err(other) => panic!("{other}"),
            }
            overwrite(&path, 0, &original);
        }
    }
    assert!(refused > 450, "{refused}");
}

fn a_missing_or_shortened_segment_is_refused(backend: Backend) {
    let folder = Folder::new(backend);
    append(&mut folder.open().unwrap(), 1..=150);
    for path in folder.files("log") {
        let original = fs::read(&path).unwrap();
        let read_all = || folder.open().and_then(|log| log.read(1, |_| Ok(())));
        fs::write(&path, &original[..1000]).unwrap();
        assert!(matches!(read_all(), Err(Error::Damaged { offset: 1000, .. })));
        fs::remove_file(&path).unwrap();
        assert!(matches!(read_all(), Err(Error::Damaged { .. })), "{path:?}");
        fs::write(&path, original).unwrap();
    }
}

fn the_end_can_be_cut_and_the_start_purged(backend: Backend) {
    let folder = Folder::new(backend);
    let mut log = folder.open().unwrap();
    append(&mut log, 1..=200);
    log.cut(71).unwrap();
    assert_entries(&folder.open().unwrap(), 1, 1..=70);
    append(&mut log, 1071..=1200);
    assert_entries(&folder.open().unwrap(), 1, (1..=70).chain(1071..=1200));

    let before = folder.files("log").len();
    log.purge(100).delete().unwrap();
    let log = folder.open().unwrap();
    assert!(folder.files("log").len() < before);
    assert_eq!(log.first_index(), 71);
    assert_entries(&log, 71, 1071..=1200);
    assert!(log.read(70, |_| Ok(())).is_err());
}

#[test]
fn a_folder_serves_one_server_at_a_time() {
    let dir = tempfile::tempdir().unwrap();
    let folder = dir.path().join("new/nested");
    let first = OsDisk::lock(&folder, Backend::Auto).unwrap();
    assert_ne!(first.backend(), Backend::Auto);
    assert!(matches!(OsDisk::lock(&folder, Backend::Auto), Err(Error::Locked { .. })));
    drop(first);
    OsDisk::lock(&folder, Backend::Auto).unwrap();
}
