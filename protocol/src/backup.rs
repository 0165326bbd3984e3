use macro_rules_attribute::apply;

use crate::derives::{record, request};

/// Reads part of a copy of all decisions. The first request under a new id makes the copy.
#[apply(request!)]
pub struct ReadBackup {
    /// A random number, the same for every part.
    pub backup_id: u64,
    /// How many bytes the caller has.
    pub offset: u64,
}

/// The next bytes of a backup.
#[apply(record!)]
pub struct BackupPart {
    /// The length of the whole. While it is absent the copy is being made: ask again shortly.
    pub len: Option<u64>,
    /// At most 1 MiB.
    pub bytes: Vec<u8>,
}
