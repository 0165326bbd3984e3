//! A courier's id in the form in which it is stored and compared.
//!
//! The first two words, the *head*, lie in the courier's record. The top byte of the second says
//! what they hold:
//!
//! | top byte | the head holds |
//! | --- | --- |
//! | 0 | nothing, since the slot is free |
//! | 1 to 64 | that length, and the first 15 bytes of the text. Any others are in the *tail* |
//! | 128 or more | a whole UUID, whose variant bits are `10`, or `11` if it is written in capitals |

use hexrank_protocol::Id;
use uuid::fmt::Hyphenated;
use uuid::{Uuid, Variant};

pub const HEAD_TEXT_LEN: usize = 15;
pub const TAIL_WORDS: usize = (Id::MAX_LEN - HEAD_TEXT_LEN).div_ceil(8);

const LEN_SHIFT: u32 = 56;
const IS_UUID: u64 = 1 << 63;
const IS_IN_CAPITALS: u64 = 1 << 62;

#[derive(Clone, Copy)]
pub struct Key<'a> {
    pub head: [u64; 2],
    pub tail: &'a [u8],
}

impl<'a> Key<'a> {
    /// Text that is no valid id gives a key too, which is good only for a guess.
    #[inline]
    pub fn new(text: &'a [u8]) -> Self {
        if text.len() == Hyphenated::LENGTH
            && let Some(head) = pack_uuid(text)
        {
            return Self { head, tail: &[] };
        }
        let (front, tail) = text.split_at(text.len().min(HEAD_TEXT_LEN));
        // Two loads that overlap are much quicker than a copy whose length varies.
        let [first, second] = match front.first_chunk().zip(front.last_chunk()) {
            Some((first, last)) => {
                let overlap_bits = 8 * (HEAD_TEXT_LEN - front.len());
                [u64::from_le_bytes(*first), u64::from_le_bytes(*last) >> 8 >> overlap_bits]
            }
            None => [word_of(front), 0],
        };
        Self { head: [first, second | (text.len() as u64) << LEN_SHIFT], tail }
    }

    #[inline]
    pub fn of(id: &'a Id) -> Self {
        Self::new(id.as_bytes())
    }

    /// How many bytes of tail belong to a stored head.
    #[inline]
    pub fn tail_len(head: [u64; 2]) -> usize {
        let len = if head[1] & IS_UUID == 0 { head[1] >> LEN_SHIFT } else { 0 };
        (len as usize).saturating_sub(HEAD_TEXT_LEN)
    }

    #[inline]
    pub fn tail_words(self) -> impl Iterator<Item = u64> {
        self.tail.chunks(8).map(word_of)
    }

    /// Returns `None` for a free slot's key.
    #[inline]
    pub fn to_id(self) -> Option<Id> {
        let [first, second] = self.head;
        let (text, len) =
            (u128::from(second << 8 >> 8) << 64 | u128::from(first), (second >> LEN_SHIFT) as u8);
        Id::from_ascii_number(text, len).or_else(|| self.to_other_id(text, len.into()))
    }

    #[inline(never)]
    fn to_other_id(self, head_text: u128, len: usize) -> Option<Id> {
        if self.head[1] & IS_UUID != 0 {
            return unpack_uuid(self.head);
        }
        let mut text = [0; Id::MAX_LEN];
        text[..16].copy_from_slice(&head_text.to_le_bytes());
        text[HEAD_TEXT_LEN..][..self.tail.len()].copy_from_slice(self.tail);
        Id::from_utf8(text.get(..len)?).ok()
    }
}

/// Makes a little-endian word of up to eight bytes.
#[inline]
fn word_of(bytes: &[u8]) -> u64 {
    bytes.iter().rfold(0, |word, byte| word << 8 | u64::from(*byte))
}

/// Packs a UUID, if unpacking would give exactly this text again.
fn pack_uuid(text: &[u8]) -> Option<[u64; 2]> {
    let uuid = Uuid::try_parse_ascii(text).ok()?;
    let has =
        |is_of_case: fn(&u8) -> bool| text.iter().fold(false, |has, byte| has | is_of_case(byte));
    let is_in_capitals = has(u8::is_ascii_uppercase);
    let is_mixed = is_in_capitals && has(u8::is_ascii_lowercase);
    let (first, second) = uuid.as_u64_pair();
    (uuid.get_variant() == Variant::RFC4122 && !is_mixed)
        .then_some([first, if is_in_capitals { second | IS_IN_CAPITALS } else { second }])
}

fn unpack_uuid([first, second]: [u64; 2]) -> Option<Id> {
    let uuid = Uuid::from_u64_pair(first, second & !IS_IN_CAPITALS).hyphenated();
    let text = &mut [0; Hyphenated::LENGTH];
    let is_in_capitals = second & IS_IN_CAPITALS != 0;
    Id::new(if is_in_capitals { uuid.encode_upper(text) } else { uuid.encode_lower(text) }).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_uuid_is_an_id_of_its_own_and_the_usual_ones_need_no_tail() {
        let spellings = [
            ("67e55044-10b1-426f-9247-bb680e5fe0c8", true),
            ("67E55044-10B1-426F-9247-BB680E5FE0C8", true),
            ("00000000-0000-4000-8000-000000000000", true),
            ("67e55044-10b1-426f-9247-BB680E5FE0C8", false),
            ("67e55044-10b1-426f-d247-bb680e5fe0c8", false),
            ("00000000-0000-0000-0000-000000000000", false),
            ("67e5504410b1426f9247bb680e5fe0c8", false),
            ("67e55044_10b1_426f_9247_bb680e5fe0c8", false),
        ];
        for (text, is_packed) in spellings {
            let key = Key::new(text.as_bytes());
            assert_eq!(key.to_id().unwrap(), text);
            assert_eq!((key.tail.is_empty(), Key::tail_len(key.head)), (is_packed, key.tail.len()));
        }
    }

    #[test]
    fn text_of_every_length_comes_back() {
        let text: String = ('0'..).take(Id::MAX_LEN).collect();
        for len in 1..=Id::MAX_LEN {
            assert_eq!(Key::new(&text.as_bytes()[..len]).to_id().unwrap(), &text[..len]);
        }
    }
}
