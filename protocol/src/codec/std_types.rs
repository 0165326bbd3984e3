//! The encodings of numbers, texts and containers. They are those of Borsh.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;

use super::{Codec, DecodeError, Decoder, encode_len};

macro_rules! integers {
    ($($integer:ty)*) => {$(
        impl Codec for $integer {
            #[inline]
            fn encode(&self, out: &mut Vec<u8>) {
                out.extend_from_slice(&self.to_le_bytes());
            }

            #[inline]
            fn decode(input: &mut Decoder<'_>) -> Result<Self, DecodeError> {
                input.take_array().map(Self::from_le_bytes)
            }
        }
    )*};
}

integers!(u16 u32 u64 u128 i32 i64);

impl Codec for u8 {
    #[inline]
    fn encode(&self, out: &mut Vec<u8>) {
        out.push(*self);
    }

    #[inline]
    fn decode(input: &mut Decoder<'_>) -> Result<Self, DecodeError> {
        input.take_array().map(Self::from_le_bytes)
    }

    #[inline]
    fn encode_all(items: &[Self], out: &mut Vec<u8>) {
        out.extend_from_slice(items);
    }

    #[inline]
    fn decode_all(count: usize, input: &mut Decoder<'_>) -> Result<Vec<Self>, DecodeError> {
        input.take(count).map(<[u8]>::to_vec)
    }
}

impl Codec for bool {
    #[inline]
    fn encode(&self, out: &mut Vec<u8>) {
        out.push(u8::from(*self));
    }

    #[inline]
    fn decode(input: &mut Decoder<'_>) -> Result<Self, DecodeError> {
        match input.read::<u8>()? {
            0 => Ok(false),
            1 => Ok(true),
            _ => Err(DecodeError::Invalid("a flag must be 0 or 1")),
        }
    }
}

impl Codec for f64 {
    #[inline]
    fn encode(&self, out: &mut Vec<u8>) {
        self.to_bits().encode(out);
    }

    #[inline]
    fn decode(input: &mut Decoder<'_>) -> Result<Self, DecodeError> {
        let number = Self::from_bits(input.read()?);
        if number.is_nan() { Err(DecodeError::Invalid("a number is NaN")) } else { Ok(number) }
    }
}

fn encode_text(text: &str, out: &mut Vec<u8>) {
    encode_len(text.len(), out);
    out.extend_from_slice(text.as_bytes());
}

fn decode_text<'a>(input: &mut Decoder<'a>) -> Result<&'a str, DecodeError> {
    str::from_utf8(input.take_with_length()?)
        .map_err(|_| DecodeError::Invalid("a text must be UTF-8"))
}

macro_rules! texts {
    ($($text:ty),*) => {$(
        impl Codec for $text {
            fn encode(&self, out: &mut Vec<u8>) {
                encode_text(self, out);
            }

            fn decode(input: &mut Decoder<'_>) -> Result<Self, DecodeError> {
                decode_text(input).map(Self::from)
            }
        }
    )*};
}

texts!(String, Arc<str>);

macro_rules! pointers {
    ($($pointer:ident)*) => {$(
        impl<T: Codec> Codec for $pointer<T> {
            #[inline]
            fn encode(&self, out: &mut Vec<u8>) {
                T::encode(self, out);
            }

            fn decode(input: &mut Decoder<'_>) -> Result<Self, DecodeError> {
                input.read_nested().map(Self::new)
            }

            #[inline]
            fn has_additions(&self) -> bool {
                T::has_additions(self)
            }
        }
    )*};
}

pointers!(Box Arc);

impl<T: Codec> Codec for Option<T> {
    #[inline]
    fn encode(&self, out: &mut Vec<u8>) {
        self.is_some().encode(out);
        if let Some(value) = self {
            value.encode(out);
        }
    }

    #[inline]
    fn decode(input: &mut Decoder<'_>) -> Result<Self, DecodeError> {
        if input.read()? { input.read().map(Some) } else { Ok(None) }
    }

    #[inline]
    fn has_additions(&self) -> bool {
        self.as_ref().is_some_and(T::has_additions)
    }
}

impl<T: Codec> Codec for Vec<T> {
    #[inline]
    fn encode(&self, out: &mut Vec<u8>) {
        encode_len(self.len(), out);
        T::encode_all(self, out);
    }

    #[inline]
    fn decode(input: &mut Decoder<'_>) -> Result<Self, DecodeError> {
        match input.read_len()? {
            0 => Ok(Self::new()),
            count => T::decode_all(count, input),
        }
    }

    #[inline]
    fn has_additions(&self) -> bool {
        self.iter().any(T::has_additions)
    }
}

impl<T: Codec> Codec for VecDeque<T> {
    fn encode(&self, out: &mut Vec<u8>) {
        let (front, back) = self.as_slices();
        encode_len(self.len(), out);
        T::encode_all(front, out);
        T::encode_all(back, out);
    }

    fn decode(input: &mut Decoder<'_>) -> Result<Self, DecodeError> {
        input.read::<Vec<T>>().map(Self::from)
    }

    fn has_additions(&self) -> bool {
        self.iter().any(T::has_additions)
    }
}

impl<K: Codec + Ord, V: Codec> Codec for BTreeMap<K, V> {
    fn encode(&self, out: &mut Vec<u8>) {
        encode_len(self.len(), out);
        for (key, value) in self {
            key.encode(out);
            value.encode(out);
        }
    }

    fn decode(input: &mut Decoder<'_>) -> Result<Self, DecodeError> {
        let entries: Vec<(K, V)> = input.read()?;
        match entries.is_sorted_by(|(earlier, _), (later, _)| earlier < later) {
            true => Ok(Self::from_iter(entries)),
            false => Err(DecodeError::Invalid("the keys of a map must rise")),
        }
    }

    fn has_additions(&self) -> bool {
        self.iter().any(|(key, value)| key.has_additions() || value.has_additions())
    }
}

impl<A: Codec, B: Codec> Codec for (A, B) {
    #[inline]
    fn encode(&self, out: &mut Vec<u8>) {
        self.0.encode(out);
        self.1.encode(out);
    }

    #[inline]
    fn decode(input: &mut Decoder<'_>) -> Result<Self, DecodeError> {
        Ok((input.read()?, input.read()?))
    }

    #[inline]
    fn has_additions(&self) -> bool {
        self.0.has_additions() || self.1.has_additions()
    }
}

impl Codec for [f64; 2] {
    #[inline]
    fn encode(&self, out: &mut Vec<u8>) {
        f64::encode_all(self, out);
    }

    #[inline]
    fn decode(input: &mut Decoder<'_>) -> Result<Self, DecodeError> {
        Ok([input.read()?, input.read()?])
    }
}

impl Codec for Range<u64> {
    fn encode(&self, out: &mut Vec<u8>) {
        (self.start, self.end).encode(out);
    }

    fn decode(input: &mut Decoder<'_>) -> Result<Self, DecodeError> {
        Ok(input.read()?..input.read()?)
    }
}
