//! The backup that is being made or read. There is one at a time, since it is held in memory.

use hexrank_engine::{FleetKey, Tick};
use hexrank_protocol::{BackupPart, Code, ReadBackup, Refusal};
use parking_lot::Mutex;

const PART_LEN: usize = 1 << 20;
const KEPT_FOR_MS: Tick = 10_000;

#[derive(Default)]
pub struct Backups(Mutex<Option<Backup>>);

/// What a backup holds.
#[derive(Clone, Copy, PartialEq)]
pub enum BackupOf {
    Server,
    Fleet(FleetKey),
}

struct Backup {
    /// The caller's number counts only together with what was asked for, which the caller may read.
    id: (u64, BackupOf),
    stage: Stage,
    read_at: Tick,
}

enum Stage {
    Wanted,
    Making,
    /// `sent_len` is how far the file has been read.
    Made {
        file: Vec<u8>,
        sent_len: usize,
    },
}

impl Stage {
    fn is_read(&self) -> bool {
        matches!(self, Self::Made { file, sent_len } if *sent_len == file.len())
    }
}

impl Backups {
    pub fn read(
        &self,
        request: &ReadBackup,
        of: BackupOf,
        now: Tick,
    ) -> Result<BackupPart, Refusal> {
        let (mut current, id) = (self.0.lock(), (request.backup_id, of));
        current.take_if(|backup| backup.id != id && backup.stage.is_read());
        let backup = match &mut *current {
            Some(backup) if backup.id == id => backup,
            _ if request.offset > 0 => {
                return Err(Refusal::new(
                    Code::ExportEnded,
                    "that backup is not held; start again",
                ));
            }
            Some(_) => return Err(Refusal::new(Code::Overloaded, "another backup is under way")),
            none => none.insert(Backup { id, stage: Stage::Wanted, read_at: now }),
        };
        let Stage::Made { file, sent_len } = &mut backup.stage else {
            backup.read_at = now;
            return Ok(BackupPart::builder().bytes(Vec::new()).build());
        };
        let start = file.len().min(request.offset as usize);
        let end = file.len().min(start + PART_LEN);
        // A caller that gets no further must not keep everybody else from making a backup.
        if end > *sent_len {
            (*sent_len, backup.read_at) = (end, now);
        }
        let bytes = file[start..end].to_vec();
        Ok(BackupPart::builder().len(file.len() as u64).bytes(bytes).build())
    }

    /// Says what backup is wanted, if one is. The caller must then have [`finish`](Self::finish) called.
    pub fn begin(&self) -> Option<BackupOf> {
        let mut current = self.0.lock();
        let wanted = current.as_mut().filter(|backup| matches!(backup.stage, Stage::Wanted))?;
        wanted.stage = Stage::Making;
        Some(wanted.id.1)
    }

    pub fn is_making(&self) -> bool {
        matches!(*self.0.lock(), Some(Backup { stage: Stage::Making, .. }))
    }

    /// Takes the backup's file, or `None` if its fleet has been deleted meanwhile.
    pub fn finish(&self, file: Option<Vec<u8>>) {
        let mut current = self.0.lock();
        let stage = file.map(|file| Stage::Made { file, sent_len: 0 });
        *current = current.take().zip(stage).map(|(backup, stage)| Backup { stage, ..backup });
    }

    pub fn release_expired(&self, now: Tick) {
        let is_left = |backup: &Backup| now - backup.read_at > KEPT_FOR_MS;
        self.0.lock().take_if(|backup| !matches!(backup.stage, Stage::Making) && is_left(backup));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_backup_is_kept_only_while_its_reader_gets_further() {
        let backups = Backups::default();
        let read = |backup_id: u64, offset: usize, now| {
            backups.release_expired(now);
            let request = ReadBackup::builder().backup_id(backup_id).offset(offset as u64).build();
            backups.read(&request, BackupOf::Server, now).map(drop).map_err(|refusal| refusal.code)
        };
        read(1, 0, 0).unwrap();
        backups.begin().unwrap();
        backups.finish(Some(vec![0; 3 * PART_LEN]));
        for (offset, now) in [(0, 9000), (PART_LEN, 18_000), (PART_LEN, 27_000)] {
            assert_eq!((read(1, offset, now), read(2, 0, now)), (Ok(()), Err(Code::Overloaded)));
        }
        assert_eq!(read(2, 0, 29_000), Ok(()));
    }
}
