use macro_rules_attribute::apply;

use crate::derives::{record, request};

/// Reads part of a copy of the decisions: those of the call's fleet, or those of every fleet if the
/// call names none and its token is confined to none. The first request under a new id makes the copy.
#[apply(request!)]
pub struct ReadBackup {
    /// A random number that names the backup, and is the same for every part.
    pub backup_id: u64,
    /// How many bytes of the backup the caller has already.
    pub offset: u64,
}

/// The next bytes of a backup.
#[apply(record!)]
pub struct BackupPart {
    /// The length of the whole backup. While it is absent the copy is being made, so ask again shortly.
    pub len: Option<u64>,
    /// The next bytes, at most 1 MiB of them.
    pub bytes: Vec<u8>,
}
