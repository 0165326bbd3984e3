//! The encoding of protocol 2, which the log and snapshots of storage format 2 use as well.
//!
//! This module is for hexrank's own crates, and its items may change in any release. The bytes may
//! not; `docs/internals/protocol.md` specifies them.
//!
//! ```text
//! struct         its original fields in order | tagged field... | u8 0
//! tagged field   u8 tag | u32 length | value          left out while it has its default value
//! enum           u8 code | the variant's fields       an added variant has a u32 length between
//! ```
//!
//! A type derives [`Codec`], and says with an attribute what it has gained since its release:
//!
//! | `#[codec(..)]` | on | means |
//! | --- | --- | --- |
//! | `tag = N` | a field | It was added. Bytes without it give the default of the field's type. |
//! | `added` | a variant | It was added, and protocol 1 has no code for it. |
//! | `unknown` | a variant | A lenient reader gives it for every code that it does not know. |
//! | `skip` | a field | It is not encoded, and is read as the default of its type. |
//! | `allow_nan` | a field | Its floats may be NaN, which is refused everywhere else. |

mod decoder;
mod std_types;

use std::io;

pub use decoder::{DecodeError, Decoder};
pub use hexrank_derive::{Codec, Version1};

/// The tag that ends a struct.
pub const END: u8 = 0;

/// A value with an encoding.
pub trait Codec: Sized {
    /// Appends the value's bytes.
    fn encode(&self, out: &mut Vec<u8>);

    /// Takes a value off the front of the input.
    fn decode(input: &mut Decoder<'_>) -> Result<Self, DecodeError>;

    /// Whether the value holds a field or a variant that protocol 1 cannot express.
    #[inline]
    fn has_additions(&self) -> bool {
        false
    }

    /// Appends the items of a list. Bytes override it, so that they are copied all at once.
    #[inline]
    fn encode_all(items: &[Self], out: &mut Vec<u8>) {
        items.iter().for_each(|item| item.encode(out));
    }

    /// Takes the items of a list off the front of the input.
    #[inline]
    fn decode_all(count: usize, input: &mut Decoder<'_>) -> Result<Vec<Self>, DecodeError> {
        // The count is the sender's claim, so little memory is taken on trust.
        const TRUSTED_BYTES: usize = 4096;
        let mut items = Vec::with_capacity(count.min(TRUSTED_BYTES / size_of::<Self>().max(1)));
        for _ in 0..count {
            items.push(Self::decode(input)?);
        }
        Ok(items)
    }
}

/// The bytes of one value.
pub fn to_vec(value: &impl Codec) -> Vec<u8> {
    let mut bytes = Vec::new();
    value.encode(&mut bytes);
    bytes
}

/// Appends the count or the length that precedes a list or a text.
#[inline]
pub fn encode_len(len: usize, out: &mut Vec<u8>) {
    len_as_u32(len).encode(out);
}

/// Appends a `u32` length, and then the bytes that `encode` appends.
#[inline]
pub fn with_length(out: &mut Vec<u8>, encode: impl FnOnce(&mut Vec<u8>)) {
    0u32.encode(out);
    let start = out.len();
    encode(out);
    let len = len_as_u32(out.len() - start);
    out[start - size_of::<u32>()..start].copy_from_slice(&len.to_le_bytes());
}

#[inline]
fn len_as_u32(len: usize) -> u32 {
    len.try_into().expect("the limits keep every list and field under 2^32")
}

/// Appends an added field, unless it has its default value.
#[inline]
pub fn encode_tagged<T: Codec + Default + PartialEq>(tag: u8, value: &T, out: &mut Vec<u8>) {
    if !is_default(value) {
        out.push(tag);
        with_length(out, |out| value.encode(out));
    }
}

/// Whether an added field is left out.
#[inline]
pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// The error of protocol 1 for a code that it lacks, in the words that its clients have always got.
#[cold]
pub fn not_in_version_1(code: u8) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("Unexpected variant tag: {code}"))
}

/// Floats as their bits, which lets a NaN through. A ping that holds one must reach the server, so
/// that it is refused and counted there.
pub trait FloatBits {
    /// The same shape, with an integer for each float.
    type Bits;

    /// What is written in place of the value.
    fn to_float_bits(&self) -> Self::Bits;

    /// The value again.
    fn from_float_bits(bits: Self::Bits) -> Self;
}

impl FloatBits for f64 {
    type Bits = u64;

    #[inline]
    fn to_float_bits(&self) -> u64 {
        self.to_bits()
    }

    #[inline]
    fn from_float_bits(bits: u64) -> Self {
        Self::from_bits(bits)
    }
}

impl FloatBits for Option<f64> {
    type Bits = Option<u64>;

    #[inline]
    fn to_float_bits(&self) -> Option<u64> {
        self.map(f64::to_bits)
    }

    #[inline]
    fn from_float_bits(bits: Option<u64>) -> Self {
        bits.map(f64::from_bits)
    }
}
