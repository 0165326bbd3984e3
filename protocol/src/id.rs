use std::borrow::Borrow;
use std::cmp::Ordering;
use std::hash::{Hash, Hasher};
use std::num::NonZeroU64;
use std::str::FromStr;
use std::sync::Arc;
use std::{fmt, io};

use borsh::{BorshDeserialize, BorshSerialize};
use bytemuck::NoUninit;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::codec::{Codec, DecodeError, Decoder};

/// The name of a courier, area, job, counter, hold, lease or tag: UTF-8 text of 1 to 64 bytes.
///
/// Ids sort by their bytes. In Rust, cloning one never allocates.
///
/// ```
/// use hexrank_protocol::Id;
///
/// assert_eq!(Id::new("drv_1")?, "drv_1");
/// assert!(Id::new("").is_err());
/// # Ok::<(), hexrank_protocol::InvalidId>(())
/// ```
#[derive(Clone, PartialEq, Eq)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(value_type = String))]
pub struct Id(Text);

const SHORT_LEN: usize = 23;

#[derive(Clone, PartialEq, Eq)]
enum Text {
    Short(Short),
    Long(Arc<str>),
}

/// In memory this is the length, the text and then zeros. Ids are copied, compared and encoded many
/// times for each request, and as whole words they stay in registers meanwhile.
#[derive(Clone, Copy, PartialEq, Eq, NoUninit)]
#[repr(C)]
struct Short(NonZeroU64, u64, u64);

impl Short {
    /// Returns `None` unless the text has 1 to [`SHORT_LEN`] bytes.
    #[inline]
    fn new(text: &[u8]) -> Option<Self> {
        let Some(last) = text.last_chunk().map(|last| u64::from_le_bytes(*last)) else {
            let word = text.iter().rfold(0, |word, byte| word << 8 | u64::from(*byte));
            return Self::from_words([word << 8 | text.len() as u64, 0, 0]);
        };
        // A word that would pass the end of the text is taken from its last eight bytes instead.
        let word = |start: usize| match text.get(start..).and_then(<[u8]>::first_chunk) {
            Some(bytes) => u64::from_le_bytes(*bytes),
            None => last.unbounded_shr(8 * (start + 8 - text.len()) as u32),
        };
        let words = [word(0) << 8 | text.len() as u64, word(7), word(15)];
        Self::from_words(words).filter(|_| text.len() <= SHORT_LEN)
    }

    #[inline]
    fn from_words([first, second, third]: [u64; 3]) -> Option<Self> {
        Some(Self(NonZeroU64::new(first.to_le())?, second.to_le(), third.to_le()))
    }

    #[inline]
    fn len(self) -> usize {
        usize::from(self.0.get().to_ne_bytes()[0]).min(SHORT_LEN)
    }

    #[inline]
    fn is_ascii(self) -> bool {
        (self.0.get() | self.1 | self.2) & u64::from_ne_bytes([0x80; 8]) == 0
    }

    /// The zeros after the text sort before any byte, and where they tie the length decides.
    #[inline]
    fn sort_key(self) -> (u64, u64, u64, usize) {
        (self.0.get().to_be() << 8, self.1.to_be(), self.2.to_be(), self.len())
    }

    #[inline]
    fn encoded(&self) -> &[u8] {
        &bytemuck::bytes_of(self)[..=self.len()]
    }
}

/// Text that is empty, too long or not UTF-8 was given as an [`Id`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("an id must be UTF-8 text of 1 to {} bytes", Id::MAX_LEN)]
#[non_exhaustive]
pub struct InvalidId;

impl Id {
    /// The greatest length in bytes.
    pub const MAX_LEN: usize = 64;

    /// Checks the length of `text`.
    #[inline]
    pub fn new(text: impl AsRef<str>) -> Result<Self, InvalidId> {
        let text = text.as_ref();
        match Short::new(text.as_bytes()) {
            Some(short) => Ok(Self(Text::Short(short))),
            None if (1..=Self::MAX_LEN).contains(&text.len()) => Ok(Self(Text::Long(text.into()))),
            None => Err(InvalidId),
        }
    }

    /// Checks the length of `bytes`, and that they are UTF-8. It is for the server's table of ids,
    /// and may change in any release.
    #[doc(hidden)]
    #[inline(always)]
    pub fn from_utf8(bytes: &[u8]) -> Result<Self, InvalidId> {
        match Short::new(bytes).filter(|short| short.is_ascii()) {
            Some(short) => Ok(Self(Text::Short(short))),
            None => Self::from_other_utf8(bytes),
        }
    }

    fn from_other_utf8(bytes: &[u8]) -> Result<Self, InvalidId> {
        Self::new(str::from_utf8(bytes).map_err(|_| InvalidId)?)
    }

    /// Makes an id of the first `len` bytes of a little-endian number, if they are ASCII and the
    /// others are 0. It is for the server's table of ids, and may change in any release.
    #[doc(hidden)]
    #[inline]
    pub fn from_ascii_number(text: u128, len: u8) -> Option<Self> {
        let short =
            Short::from_words([(text << 8) as u64 | u64::from(len), (text >> 56) as u64, 0])?;
        let is_sound = (1..16).contains(&len) && text >> (8 * len) == 0 && short.is_ascii();
        is_sound.then_some(Self(Text::Short(short)))
    }

    /// The id as text.
    #[inline]
    pub fn as_str(&self) -> &str {
        match &self.0 {
            Text::Short(_) => {
                str::from_utf8(self.as_bytes()).expect("it was checked when it was made")
            }
            Text::Long(text) => text,
        }
    }

    /// The id as UTF-8, which is quicker to get than [`as_str`](Self::as_str).
    #[inline]
    pub fn as_bytes(&self) -> &[u8] {
        match &self.0 {
            Text::Short(short) => &short.encoded()[1..],
            Text::Long(text) => text.as_bytes(),
        }
    }
}

impl Ord for Id {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        match (&self.0, &other.0) {
            (Text::Short(ours), Text::Short(theirs)) => ours.sort_key().cmp(&theirs.sort_key()),
            _ => self.as_bytes().cmp(other.as_bytes()),
        }
    }
}

impl PartialOrd for Id {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// An id hashes as its text does, so that a map of ids can be searched with a `&str`.
impl Hash for Id {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.as_str().hash(state);
    }
}

impl FromStr for Id {
    type Err = InvalidId;

    fn from_str(text: &str) -> Result<Self, InvalidId> {
        Self::new(text)
    }
}

impl From<&Id> for Id {
    #[inline]
    fn from(id: &Id) -> Self {
        id.clone()
    }
}

impl From<u64> for Id {
    fn from(number: u64) -> Self {
        Self::new(number.to_string()).expect("a number is short")
    }
}

impl AsRef<str> for Id {
    #[inline]
    fn as_ref(&self) -> &str {
        self.as_str()
    }
}

impl Borrow<str> for Id {
    #[inline]
    fn borrow(&self) -> &str {
        self.as_str()
    }
}

impl PartialEq<&str> for Id {
    #[inline]
    fn eq(&self, other: &&str) -> bool {
        self.as_bytes() == other.as_bytes()
    }
}

impl fmt::Display for Id {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(formatter)
    }
}

impl fmt::Debug for Id {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(formatter)
    }
}

impl Codec for Id {
    #[inline]
    fn encode(&self, out: &mut Vec<u8>) {
        match &self.0 {
            Text::Short(short) => {
                let end = out.len() + 1 + short.len();
                out.extend_from_slice(bytemuck::bytes_of(short));
                out.truncate(end);
            }
            Text::Long(text) => {
                out.push(text.len() as u8);
                out.extend_from_slice(text.as_bytes());
            }
        }
    }

    #[inline(always)]
    fn decode(input: &mut Decoder<'_>) -> Result<Self, DecodeError> {
        let len = input.read::<u8>()?;
        Self::from_utf8(input.take(len.into())?).map_err(DecodeError::InvalidId)
    }
}

impl BorshSerialize for Id {
    #[inline]
    fn serialize<W: io::Write>(&self, writer: &mut W) -> io::Result<()> {
        match &self.0 {
            Text::Short(short) => writer.write_all(short.encoded()),
            Text::Long(text) => {
                writer.write_all(&[text.len() as u8])?;
                writer.write_all(text.as_bytes())
            }
        }
    }
}

impl BorshDeserialize for Id {
    #[inline]
    fn deserialize_reader<R: io::Read>(reader: &mut R) -> io::Result<Self> {
        let invalid = || io::Error::new(io::ErrorKind::InvalidData, InvalidId);
        let mut buffer = [0; Self::MAX_LEN];
        let len = usize::from(u8::deserialize_reader(reader)?);
        let bytes = buffer.get_mut(..len).ok_or_else(invalid)?;
        reader.read_exact(bytes)?;
        Self::from_utf8(bytes).map_err(|_| invalid())
    }
}

impl Serialize for Id {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

/// Whole numbers are taken too, since many systems number their couriers and orders.
impl<'de> Deserialize<'de> for Id {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor;

        impl de::Visitor<'_> for Visitor {
            type Value = Id;

            fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                formatter.write_str("an id")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Id, E> {
                Id::new(text).map_err(E::custom)
            }

            fn visit_u64<E: de::Error>(self, number: u64) -> Result<Id, E> {
                Ok(number.into())
            }
        }

        deserializer.deserialize_any(Visitor)
    }
}

#[cfg(test)]
mod tests {
    use std::hash::{BuildHasher, RandomState};

    use super::*;

    #[test]
    fn ids_of_every_length_compare_hash_and_encode_as_their_text_does() {
        let ends = ["\0", "\0\0", "a", "b", "é"];
        let texts = Vec::from_iter((0..=62).flat_map(|len| ends.map(|end| "a".repeat(len) + end)));
        let hasher = RandomState::new();
        for text in &texts {
            let id = Id::new(text).unwrap();
            assert_eq!((id.as_str(), hasher.hash_one(&id)), (text.as_str(), hasher.hash_one(text)));
            let bytes = [&[text.len() as u8], text.as_bytes()].concat();
            assert!(crate::codec::to_vec(&id) == bytes && borsh::to_vec(&id).unwrap() == bytes);
            assert_eq!(Decoder::strict(&bytes).read_whole(), Ok(id.clone()));
            for other in &texts {
                let other_id = Id::new(other).unwrap();
                assert_eq!((id.cmp(&other_id), id == other_id), (text.cmp(other), text == other));
            }
        }
    }
}
