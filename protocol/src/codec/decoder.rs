//! Reading values, and deciding what becomes of the parts that this release does not know.

use std::io;

use super::{Codec, END};
use crate::InvalidId;

/// Why bytes are not a value of the expected type.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum DecodeError {
    /// The bytes end before the value does.
    #[error("it is cut short")]
    CutShort,
    /// The value ends before the bytes do.
    #[error("it has bytes left over")]
    BytesLeftOver,
    /// An id is empty, too long or not UTF-8.
    #[error(transparent)]
    InvalidId(InvalidId),
    /// The bytes break the rule that the text states.
    #[error("{0}")]
    Invalid(&'static str),
    /// The enum of this name has no variant with this code.
    #[error("there is no {0} with the code {1} in this version")]
    UnknownCode(&'static str, u8),
    /// The struct of this name has no field with this tag.
    #[error("{0} has no field with the tag {1} in this release")]
    UnknownTag(&'static str, u8),
}

impl From<DecodeError> for io::Error {
    fn from(error: DecodeError) -> Self {
        Self::new(io::ErrorKind::InvalidData, error)
    }
}

/// Reads the value of the field with a tag, and says whether it knows that tag.
type ReadField<'a> = dyn FnMut(u8, &mut Decoder<'_>) -> Result<bool, DecodeError> + 'a;

/// The bytes that are still to be read.
#[derive(Debug, Clone)]
pub struct Decoder<'a> {
    rest: &'a [u8],
    is_lenient: bool,
    /// How many pointers lead to the value that is being read.
    depth: u8,
}

impl<'a> Decoder<'a> {
    /// Refuses what it does not know. This is for requests and stored data, where a field that was
    /// passed over could be a condition that goes unchecked, or state that is lost.
    #[inline]
    pub fn strict(bytes: &'a [u8]) -> Self {
        Self { rest: bytes, is_lenient: false, depth: 0 }
    }

    /// Passes over what it does not know. This is for replies.
    #[inline]
    pub fn lenient(bytes: &'a [u8]) -> Self {
        Self { rest: bytes, is_lenient: true, depth: 0 }
    }

    /// Whether every byte has been read.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.rest.is_empty()
    }

    /// Reads the next value.
    #[inline]
    pub fn read<T: Codec>(&mut self) -> Result<T, DecodeError> {
        T::decode(self)
    }

    /// Reads a value that must take up all the bytes.
    #[inline]
    pub fn read_whole<T: Codec>(mut self) -> Result<T, DecodeError> {
        // In this form the value is built where the caller wants it, and is not moved.
        let mut value = T::decode(&mut self);
        if value.is_ok() && !self.is_empty() {
            value = Err(DecodeError::BytesLeftOver);
        }
        value
    }

    /// Reads the count or the length that precedes a list or a text.
    #[inline]
    pub fn read_len(&mut self) -> Result<usize, DecodeError> {
        self.read::<u32>().map(|len| len as usize)
    }

    /// Reads so many bytes.
    #[inline]
    pub fn take(&mut self, len: usize) -> Result<&'a [u8], DecodeError> {
        self.rest.split_off(..len).ok_or(DecodeError::CutShort)
    }

    /// Reads a `u32` length, and then so many bytes.
    #[inline]
    pub fn take_with_length(&mut self) -> Result<&'a [u8], DecodeError> {
        let len = self.read_len()?;
        self.take(len)
    }

    #[inline]
    pub(super) fn take_array<const N: usize>(&mut self) -> Result<[u8; N], DecodeError> {
        let (bytes, rest) = self.rest.split_first_chunk().ok_or(DecodeError::CutShort)?;
        self.rest = rest;
        Ok(*bytes)
    }

    /// Reads a value behind a pointer. Only so can a type hold itself, and overflow the stack.
    pub(super) fn read_nested<T: Codec>(&mut self) -> Result<T, DecodeError> {
        const MAX_DEPTH: u8 = 16;
        if self.depth == MAX_DEPTH {
            return Err(DecodeError::Invalid("it is nested too deeply"));
        }
        self.depth += 1;
        let value = self.read();
        self.depth -= 1;
        value
    }

    /// Reads a `u32` length, and has `decode` read exactly so many bytes.
    pub fn within_length<T>(
        &mut self,
        decode: impl FnOnce(&mut Self) -> Result<T, DecodeError>,
    ) -> Result<T, DecodeError> {
        let mut inner = Self { rest: self.take_with_length()?, ..*self };
        let value = decode(&mut inner)?;
        inner.finish().map(|()| value)
    }

    /// Reads the end of a struct that has no tagged fields in this release.
    #[inline]
    pub fn skip_tagged(&mut self, type_name: &'static str) -> Result<(), DecodeError> {
        self.read_tagged(type_name, &mut |_, _| Ok(false))
    }

    /// Reads the tagged fields at the end of a struct.
    #[inline]
    pub fn read_tagged(
        &mut self,
        type_name: &'static str,
        read_field: &mut ReadField<'_>,
    ) -> Result<(), DecodeError> {
        match self.read()? {
            END => Ok(()),
            first_tag => self.read_tagged_from(first_tag, type_name, read_field),
        }
    }

    fn read_tagged_from(
        &mut self,
        mut tag: u8,
        type_name: &'static str,
        read_field: &mut ReadField<'_>,
    ) -> Result<(), DecodeError> {
        loop {
            let mut field = Self { rest: self.take_with_length()?, ..*self };
            if read_field(tag, &mut field)? {
                field.finish()?;
            } else if !self.is_lenient {
                return Err(DecodeError::UnknownTag(type_name, tag));
            }
            match self.read()? {
                END => return Ok(()),
                next_tag if next_tag > tag => tag = next_tag,
                _ => return Err(DecodeError::Invalid("tags must rise")),
            }
        }
    }

    /// Passes over the variant whose unknown `code` has just been read.
    #[cold]
    pub fn skip_variant(
        &mut self,
        type_name: &'static str,
        code: u8,
        has_length: bool,
    ) -> Result<(), DecodeError> {
        match (self.is_lenient, has_length) {
            (false, _) => Err(DecodeError::UnknownCode(type_name, code)),
            (true, true) => self.take_with_length().map(drop),
            (true, false) => Ok(()),
        }
    }

    /// Fails unless every byte has been read.
    #[inline]
    pub fn finish(&self) -> Result<(), DecodeError> {
        if self.is_empty() { Ok(()) } else { Err(DecodeError::BytesLeftOver) }
    }
}
