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
    Made { file: Vec<u8>, is_read: bool },
}

impl Backups {
    pub fn read(
        &self,
        request: &ReadBackup,
        of: BackupOf,
        now: Tick,
    ) -> Result<BackupPart, Refusal> {
        let (mut current, id) = (self.0.lock(), (request.backup_id, of));
        current.take_if(|backup| {
            backup.id != id && matches!(backup.stage, Stage::Made { is_read: true, .. })
        });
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
        backup.read_at = now;
        let Stage::Made { file, is_read } = &mut backup.stage else {
            return Ok(BackupPart::builder().bytes(Vec::new()).build());
        };
        let rest = file.get(request.offset as usize..).unwrap_or_default();
        *is_read = rest.len() <= PART_LEN;
        let bytes = rest[..rest.len().min(PART_LEN)].to_vec();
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
        let stage = file.map(|file| Stage::Made { file, is_read: false });
        *current = current.take().zip(stage).map(|(backup, stage)| Backup { stage, ..backup });
    }

    pub fn release_expired(&self, now: Tick) {
        let is_left = |backup: &Backup| now - backup.read_at > KEPT_FOR_MS;
        self.0.lock().take_if(|backup| !matches!(backup.stage, Stage::Making) && is_left(backup));
    }
}
