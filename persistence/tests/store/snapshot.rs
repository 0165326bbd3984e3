use std::fs;

use hexrank_persistence::{Backend, Error, LogId, Snapshot};

use crate::{Folder, overwrite};

on_each_backend!(the_newest_snapshot_replaces_the_earlier_ones, every_flipped_byte_is_refused);

fn the_newest_snapshot_replaces_the_earlier_ones(backend: Backend) {
    let folder = Folder::new(backend);
    assert!(Snapshot::load(&*folder.disk).unwrap().is_none());
    let large = vec![7; 3 << 20];
    Snapshot::save(&*folder.disk, LogId::new(9), b"old").unwrap();
    Snapshot::save(&*folder.disk, LogId::new(10), &large).unwrap();
    let snapshot = Snapshot::load(&*folder.disk).unwrap().unwrap();
    assert_eq!(snapshot.last_entry(), LogId::new(10));
    assert!(snapshot.state() == large);
    assert_eq!(folder.files("snap").len(), 1);
}

fn every_flipped_byte_is_refused(backend: Backend) {
    let folder = Folder::new(backend);
    Snapshot::save(&*folder.disk, LogId::new(1), b"the whole state").unwrap();
    let path = folder.files("snap").pop().unwrap();
    let original = fs::read(&path).unwrap();
    for (offset, byte) in original.iter().enumerate() {
        overwrite(&path, offset, &[!byte]);
        assert!(matches!(Snapshot::load(&*folder.disk), Err(Error::Damaged { .. })));
        overwrite(&path, offset, &[*byte]);
    }
}
