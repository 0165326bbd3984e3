//! The header that segments and snapshots both start with: fields in Borsh, and then their CRC-32.

use borsh::{BorshDeserialize, BorshSerialize};

pub(crate) fn encode(fields: &impl BorshSerialize) -> Vec<u8> {
    let mut header = borsh::to_vec(fields).expect("integers can always be written to memory");
    header.extend(crc32fast::hash(&header).to_le_bytes());
    header
}

/// Decodes the first `len` bytes of `file`, if they are a header that passes its checksum.
pub(crate) fn decode<T: BorshDeserialize>(file: &[u8], len: usize) -> Option<T> {
    let (fields, crc) = file.get(..len)?.split_last_chunk()?;
    borsh::from_slice(fields).ok().filter(|_| crc32fast::hash(fields).to_le_bytes() == *crc)
}
