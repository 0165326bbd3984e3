use std::borrow::Borrow;
use std::str::FromStr;
use std::{fmt, io};

use borsh::{BorshDeserialize, BorshSerialize};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use smol_str::SmolStr;

use crate::codec::{Codec, DecodeError, Decoder};

/// The name of a courier, area, job, counter, hold, lease or tag: UTF-8 text of 1 to 64 bytes.
///
/// Cloning one never allocates. Ids sort by their bytes.
///
/// ```
/// use hexrank_protocol::Id;
///
/// assert_eq!(Id::new("drv_1")?, "drv_1");
/// assert!(Id::new("").is_err());
/// # Ok::<(), hexrank_protocol::InvalidId>(())
/// ```
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(value_type = String))]
pub struct Id(SmolStr);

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
        match text.len() {
            1..=Self::MAX_LEN => Ok(Self(SmolStr::new(text))),
            _ => Err(InvalidId),
        }
    }

    /// The id as text.
    #[inline]
    pub fn as_str(&self) -> &str {
        &self.0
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
        Self(smol_str::format_smolstr!("{number}"))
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
        self.as_str() == *other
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
        out.push(self.0.len() as u8);
        out.extend_from_slice(self.0.as_bytes());
    }

    #[inline]
    fn decode(input: &mut Decoder<'_>) -> Result<Self, DecodeError> {
        let len = input.read::<u8>()?;
        let text = str::from_utf8(input.take(len.into())?).map_err(|_| InvalidId);
        text.and_then(Self::new).map_err(DecodeError::InvalidId)
    }
}

impl BorshSerialize for Id {
    #[inline]
    fn serialize<W: io::Write>(&self, writer: &mut W) -> io::Result<()> {
        writer.write_all(&[self.0.len() as u8])?;
        writer.write_all(self.0.as_bytes())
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
        str::from_utf8(bytes).ok().and_then(|text| Self::new(text).ok()).ok_or_else(invalid)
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
