//! Putting requests and replies into frames, and taking them out.

use std::fmt::Display;
use std::io;

use borsh::{BorshDeserialize, BorshSerialize};

use super::handshake::MAGIC;
use super::{MAX_FRAME_LEN, Version, WireError, version1};
use crate::codec::{Codec, DecodeError, Decoder};
use crate::{Code, InvalidId, Ping, PingRefusal, PingResult, Refusal, Reply, Request};

/// The codes of a ping among the requests, and of its result among the replies.
const PING: u8 = 0;
const PING_RESULT: u8 = 1;

const LENGTH_LEN: usize = size_of::<u32>();
const NUMBER_LEN: usize = size_of::<u64>();
const HEADER_LEN: usize = LENGTH_LEN + NUMBER_LEN;

/// Gathers items into frames, and holds the bytes until they are sent.
#[derive(Debug, Default)]
pub struct FrameWriter {
    bytes: Vec<u8>,
    sent: usize,
    open_frame: Option<usize>,
}

impl FrameWriter {
    /// Starts with a [`Hello`](super::Hello) or a [`Welcome`](super::Welcome), which comes before any frame.
    pub fn after_handshake(message: &impl BorshSerialize) -> Self {
        let fields = borsh::to_vec(message).expect("a handshake holds no floats");
        let bytes = [&MAGIC[..], &(fields.len() as u16).to_le_bytes(), &fields].concat();
        Self { bytes, ..Self::default() }
    }

    /// Adds a request. If it starts a new frame, that frame carries `confirmed`.
    ///
    /// A request that cannot fit in a frame, or that the version cannot express, is refused, and
    /// nothing is added.
    pub fn push_request(
        &mut self,
        version: Version,
        confirmed: u64,
        request_id: u64,
        request: &Request,
    ) -> Result<(), Refusal> {
        match version {
            Version::V1 => self.push(confirmed, request_id, version1::plain_request(request)?),
            Version::V2 => self.push_encoded(confirmed, request_id, request),
        }
    }

    /// Adds a reply, or as much of it as the version can express.
    ///
    /// A reply that cannot fit in a frame is refused, and nothing is added.
    #[inline]
    pub fn push_reply(
        &mut self,
        version: Version,
        request_id: u64,
        reply: &Reply,
    ) -> Result<(), Refusal> {
        match version {
            Version::V1 if reply.has_additions() => {
                self.push(0, request_id, &version1::without_additions(reply))
            }
            Version::V1 => self.push(0, request_id, reply),
            Version::V2 => self.push_encoded(0, request_id, reply),
        }
    }

    /// Does what [`push_reply`](Self::push_reply) does, more quickly, for the commonest reply.
    /// It is for the server, and may change in any release.
    #[doc(hidden)]
    #[inline]
    pub fn push_ping_result(&mut self, version: Version, request_id: u64, result: PingResult) {
        let pushed = match version {
            Version::V1 if result.has_additions() => {
                self.push_reply(version, request_id, &result.into())
            }
            Version::V1 => self.push(0, request_id, &(PING_RESULT, result)),
            Version::V2 => self.push_encoded(0, request_id, &(PING_RESULT, result)),
        };
        pushed.expect("a ping's result is small");
    }

    /// Adds a [`Request`] or a [`Reply`] in version 1. A new frame carries `confirmed`; servers pass 0.
    ///
    /// An item that holds a NaN or cannot fit in a frame is refused, and nothing is added.
    #[inline]
    pub fn push(
        &mut self,
        confirmed: u64,
        request_id: u64,
        body: &impl BorshSerialize,
    ) -> Result<(), Refusal> {
        self.push_with(confirmed, request_id, &|bytes| body.serialize(bytes))
    }

    #[inline]
    fn push_encoded(
        &mut self,
        confirmed: u64,
        request_id: u64,
        body: &impl Codec,
    ) -> Result<(), Refusal> {
        self.push_with(confirmed, request_id, &|bytes| {
            body.encode(bytes);
            Ok(())
        })
    }

    #[inline]
    fn push_with(
        &mut self,
        confirmed: u64,
        request_id: u64,
        write_body: &impl Fn(&mut Vec<u8>) -> io::Result<()>,
    ) -> Result<(), Refusal> {
        let start = self.bytes.len();
        let frame = self.open_frame.unwrap_or_else(|| self.begin(confirmed));
        let item = self.begin(request_id);
        if write_body(&mut self.bytes).is_err() {
            self.bytes.truncate(start);
            return Err(Refusal::new(Code::Invalid, "a number is NaN"));
        }
        if self.bytes.len() - frame - LENGTH_LEN > MAX_FRAME_LEN {
            self.bytes.truncate(start);
            return match self.open_frame.take() {
                Some(_) => self.push_with(confirmed, request_id, write_body),
                None => Err(Refusal::new(Code::TooLarge, WireError::FrameTooLong.to_string())),
            };
        }
        self.end(item);
        self.end(frame);
        self.open_frame = Some(frame);
        Ok(())
    }

    /// Adds the frames of a writer from which nothing has been sent. It is for the server, and may
    /// change in any release.
    #[doc(hidden)]
    pub fn append(&mut self, other: Self) {
        if self.bytes.is_empty() {
            *self = other;
        } else {
            self.bytes.extend_from_slice(&other.bytes);
            self.open_frame = None;
        }
    }

    /// The bytes to send. Later items go into a new frame.
    pub fn unsent(&mut self) -> &[u8] {
        self.open_frame = None;
        &self.bytes[self.sent..]
    }

    /// How many bytes wait to be sent.
    #[inline]
    pub fn unsent_len(&self) -> usize {
        self.bytes.len() - self.sent
    }

    /// Drops the first `len` of the [`unsent`](Self::unsent) bytes.
    pub fn mark_sent(&mut self, len: usize) {
        const KEPT_CAPACITY: usize = 1 << 20;
        self.open_frame = None;
        self.sent += len;
        // Moving the rest only once it is the smaller part keeps the cost linear.
        if self.sent >= self.unsent_len() {
            self.bytes.drain(..self.sent);
            self.bytes.shrink_to(KEPT_CAPACITY);
            self.sent = 0;
        }
    }

    #[inline]
    fn begin(&mut self, number: u64) -> usize {
        let start = self.bytes.len();
        let mut header = [0; HEADER_LEN];
        header[LENGTH_LEN..].copy_from_slice(&number.to_le_bytes());
        self.bytes.extend_from_slice(&header);
        start
    }

    #[inline]
    fn end(&mut self, start: usize) {
        let len = (self.bytes.len() - start - LENGTH_LEN) as u32;
        self.bytes[start..start + LENGTH_LEN].copy_from_slice(&len.to_le_bytes());
    }
}

/// Splits a stream of frames into items, without waiting for a frame to be complete.
#[derive(Debug, Clone, Default)]
pub struct FrameReader {
    left_in_frame: usize,
    confirmed: u64,
}

/// One request or reply, not yet decoded.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Item<'a> {
    /// The client's number for the request.
    pub request_id: u64,
    /// The client needs no outcome below this request id any more.
    pub confirmed: u64,
    body: &'a [u8],
}

impl FrameReader {
    /// Takes the next item off the front of `input`, once all of it is there.
    #[inline]
    pub fn next_item<'a>(&mut self, input: &mut &'a [u8]) -> Result<Option<Item<'a>>, WireError> {
        while self.left_in_frame == 0 {
            let Some((len, confirmed)) = read_header(input)? else { return Ok(None) };
            (self.left_in_frame, self.confirmed) = (len, confirmed);
            *input = &input[HEADER_LEN..];
        }
        let Some((len, request_id)) = read_header(input)? else { return Ok(None) };
        let item_len = HEADER_LEN + len;
        let left = self.left_in_frame.checked_sub(item_len).ok_or(WireError::BadLength)?;
        let Some((item, rest)) = input.split_at_checked(item_len) else { return Ok(None) };
        (self.left_in_frame, *input) = (left, rest);
        Ok(Some(Item { request_id, confirmed: self.confirmed, body: &item[HEADER_LEN..] }))
    }

    /// After [`next_item`](Self::next_item) has found none: the request id and the whole length of
    /// the item at the front of `input`, if its header is there.
    pub fn awaited(&self, input: &[u8]) -> Option<(u64, usize)> {
        let (len, request_id) =
            read_header(input).ok().flatten().filter(|_| self.left_in_frame > 0)?;
        Some((request_id, HEADER_LEN + len))
    }

    /// Passes over the [`awaited`](Self::awaited) item, whose `len` bytes the caller will drop.
    pub fn skip(&mut self, len: usize) {
        self.left_in_frame = self.left_in_frame.saturating_sub(len);
    }
}

/// The length of what follows the header, and the header's number.
#[inline]
fn read_header(input: &[u8]) -> Result<Option<(usize, u64)>, WireError> {
    let Some((len, rest)) = input.split_first_chunk() else { return Ok(None) };
    let len = u32::from_le_bytes(*len) as usize;
    if len > MAX_FRAME_LEN {
        return Err(WireError::FrameTooLong);
    }
    let len = len.checked_sub(NUMBER_LEN).ok_or(WireError::BadLength)?;
    Ok(rest.first_chunk().map(|number| (len, u64::from_le_bytes(*number))))
}

impl<'a> Item<'a> {
    /// The request or reply as it is encoded.
    #[inline]
    pub fn bytes(&self) -> &'a [u8] {
        self.body
    }

    /// Decodes a request as a server must, or gives the reply that tells its sender why not.
    #[inline]
    pub fn read_request(&self, version: Version) -> Result<Request, Box<Reply>> {
        match version {
            Version::V1 => self.request().map(version1::adapt_request),
            Version::V2 => Decoder::strict(self.body)
                .read_whole()
                .map_err(|error| self.refusal(&error, matches!(error, DecodeError::InvalidId(_)))),
        }
    }

    /// Shows `take` the request if it is a well-formed ping, which is quicker than
    /// [`read_request`](Self::read_request). It is for the server, and may change in any release.
    #[doc(hidden)]
    #[inline]
    pub fn with_ping<T>(&self, version: Version, take: impl FnOnce(&Ping) -> T) -> Option<T> {
        // The ping is shown where it was decoded, since moving it would cost as much again.
        let mut fields = self.body.strip_prefix(&[PING])?;
        match version {
            Version::V1 => {
                let ping = Ping::deserialize(&mut fields);
                ping.as_ref().ok().filter(|_| fields.is_empty()).map(take)
            }
            Version::V2 => {
                let mut fields = Decoder::strict(fields);
                Ping::decode(&mut fields).as_ref().ok().filter(|_| fields.is_empty()).map(take)
            }
        }
    }

    /// Decodes a reply. In version 2 it passes over the fields and kinds that it does not know.
    pub fn read_reply(&self, version: Version) -> io::Result<Reply> {
        match version {
            Version::V1 => self.reply(),
            Version::V2 => Ok(Decoder::lenient(self.body).read_whole()?),
        }
    }

    /// Decodes a request of version 1, or gives the reply that tells its sender why not.
    #[inline]
    pub fn request(&self) -> Result<Request, Box<Reply>> {
        borsh::from_slice(self.body).map_err(|error| {
            self.refusal(&error, error.get_ref().is_some_and(|inner| inner.is::<InvalidId>()))
        })
    }

    /// Decodes a reply of version 1.
    #[inline]
    pub fn reply(&self) -> io::Result<Reply> {
        borsh::from_slice(self.body)
    }

    /// The reply to a request that cannot be read.
    #[cold]
    fn refusal(&self, error: &dyn Display, has_bad_id: bool) -> Box<Reply> {
        let cause = if has_bad_id { PingRefusal::BadId } else { PingRefusal::Malformed };
        Box::new(match self.body.first() {
            Some(&PING) => PingResult::Refused { cause }.into(),
            _ => Refusal::new(Code::Invalid, format!("cannot read the request: {error}")).into(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Id, Timestamp};

    #[test]
    fn the_quick_ways_for_pings_agree_with_the_general_ones() {
        let ping =
            Ping::new(Id::from(7), Timestamp::from_unix_ms(9)).at(1.0, 2.0).tags([Id::from(1)]);
        let refused = PingResult::Refused { cause: PingRefusal::InFuture };
        for version in [Version::V1, Version::V2] {
            let mut frames = FrameWriter::default();
            frames.push_request(version, 0, 1, &ping.clone().into()).unwrap();
            let item = FrameReader::default().next_item(&mut frames.unsent()).unwrap().unwrap();
            assert_eq!(item.with_ping(version, Ping::clone), Some(ping.clone()));

            let [mut quick, mut general] = [(); 2].map(|()| FrameWriter::default());
            for result in [PingResult::Applied { late: true }, PingResult::Stale, refused] {
                quick.push_ping_result(version, 1, result);
                general.push_reply(version, 1, &result.into()).unwrap();
            }
            assert_eq!(quick.unsent(), general.unsent());
        }
    }
}
