//! Short names for keys, baskets, menus and URLs.

use ring::digest;

/// Hashes the bytes. The result must be the same in every release, since stored data depends on it.
pub fn fingerprint(bytes: impl AsRef<[u8]>) -> u64 {
    let digest = digest::digest(&digest::SHA256, bytes.as_ref());
    u64::from_be_bytes(*digest.as_ref().first_chunk().expect("SHA-256 is 32 bytes long"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fingerprint_is_the_start_of_the_digest() {
        assert_eq!(fingerprint("abc"), 0xba78_16bf_8f01_cfea);
    }
}
