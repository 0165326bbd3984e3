//! The backup that is being made or read. There is one at a time, since it is held in memory.

use hexrank_engine::storage::{SavedState, save_snapshot};
use hexrank_engine::{State, Tick};
use hexrank_persistence::{LogId, Snapshot};
use hexrank_protocol::{BackupPart, Code, ReadBackup, Refusal};
use parking_lot::Mutex;

use crate::positions::Roster;

const PART_LEN: usize = 1 << 20;
const KEPT_FOR_MS: Tick = 10_000;

#[derive(Default)]
pub struct Backups(Mutex<Option<Backup>>);

struct Backup {
    id: u64,
    stage: Stage,
    read_at: Tick,
}

enum Stage {
    Wanted,
    Making,
    Made { file: Vec<u8>, is_read: bool },
}

impl Backups {
    pub fn read(&self, request: &ReadBackup, now: Tick) -> Result<BackupPart, Refusal> {
        let mut current = self.0.lock();
        current.take_if(|backup| {
            backup.id != request.backup_id
                && matches!(backup.stage, Stage::Made { is_read: true, .. })
        });
        let backup = match &mut *current {
            Some(backup) if backup.id == request.backup_id => backup,
            _ if request.offset > 0 => {
                return Err(Refusal::new(
                    Code::ExportEnded,
                    "that backup is not held; start again",
                ));
            }
            Some(_) => return Err(Refusal::new(Code::Overloaded, "another backup is under way")),
            none => {
                none.insert(Backup { id: request.backup_id, stage: Stage::Wanted, read_at: now })
            }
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

    /// Says whether a backup is wanted. If so, the caller must have [`make`](Self::make) called.
    pub fn begin(&self) -> bool {
        let mut current = self.0.lock();
        let wanted = current.as_mut().filter(|backup| matches!(backup.stage, Stage::Wanted));
        wanted.map(|backup| backup.stage = Stage::Making).is_some()
    }

    pub fn is_making(&self) -> bool {
        matches!(*self.0.lock(), Some(Backup { stage: Stage::Making, .. }))
    }

    /// Makes the backup from `state`, which has applied the log through `index`.
    pub fn make(&self, index: u64, state: &State, roster: &Roster) {
        let SavedState { format, bytes } = save_snapshot(state, roster);
        let file = Snapshot::to_file_in_format(format.number(), LogId::new(index), &bytes);
        drop(bytes);
        tracing::info!(index, bytes = file.len(), "made a backup");
        if let Some(backup) = &mut *self.0.lock() {
            backup.stage = Stage::Made { file, is_read: false };
        }
    }

    pub fn release_expired(&self, now: Tick) {
        let is_left = |backup: &Backup| now - backup.read_at > KEPT_FOR_MS;
        self.0.lock().take_if(|backup| !matches!(backup.stage, Stage::Making) && is_left(backup));
    }
}
