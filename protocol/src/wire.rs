//! Handshake and framing. `docs/protocol.md` in the repository is the specification.
//!
//! ```text
//! hello, welcome   "HXRK" | u16 length | fields
//! frame            u32 length | u64 confirmed | item...
//! item             u32 length | u64 request id | Request or Reply
//! ```
//!
//! Numbers are little-endian, and each length counts the bytes that follow it.

use std::io;

use borsh::{BorshDeserialize, BorshSerialize};

use crate::{Code, InvalidId, PingRefusal, PingResult, Refusal, Reply, Request, Token};

/// The protocol version that this crate speaks.
pub const VERSION: u16 = 1;

/// The greatest value of a frame's length field. It is sized for loading 100,000 areas at once.
pub const MAX_FRAME_LEN: usize = 64 << 20;

const MAGIC: [u8; 4] = *b"HXRK";
const LENGTH_LEN: usize = size_of::<u32>();
const NUMBER_LEN: usize = size_of::<u64>();
const HEADER_LEN: usize = LENGTH_LEN + NUMBER_LEN;

/// Bytes after which a connection cannot go on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum WireError {
    /// The first bytes are not a handshake.
    #[error("the peer does not speak hexrank's binary protocol")]
    NotHexrank,
    /// A frame is longer than [`MAX_FRAME_LEN`].
    #[error("a frame is longer than {MAX_FRAME_LEN} bytes")]
    FrameTooLong,
    /// Lengths do not add up.
    #[error("the lengths in a frame do not add up")]
    BadLength,
}

/// The client's first message.
#[derive(Debug, Clone, PartialEq, BorshSerialize, BorshDeserialize)]
#[non_exhaustive]
pub struct Hello {
    /// The oldest version that the client speaks.
    pub min_version: u16,
    /// The newest.
    pub max_version: u16,
    /// A random number that the client keeps across reconnects, or 0 to go without safe retries.
    pub session: u128,
    /// For a server that has tokens.
    pub token: Option<Token>,
    /// A cluster's follower will do, though it answers only stale reads and `GetCluster`.
    pub any_node: bool,
}

impl Hello {
    /// Offers this crate's version, without a token.
    pub fn new(session: u128) -> Self {
        Self { min_version: VERSION, max_version: VERSION, session, token: None, any_node: false }
    }

    /// The answer of a server that has no other reason to refuse.
    pub fn welcome(&self) -> Welcome {
        let Self { min_version, max_version, .. } = *self;
        if (min_version..=max_version).contains(&VERSION) {
            return Welcome { version: VERSION, refusal: None, node_id: 0, nodes: Vec::new() };
        }
        let message = format!(
            "the server speaks protocol version {VERSION}, and the client {min_version} to {max_version}"
        );
        Welcome::refusing(Refusal::new(Code::Invalid, message))
    }
}

/// The server's first message.
#[derive(Debug, Clone, PartialEq, BorshSerialize, BorshDeserialize)]
#[non_exhaustive]
pub struct Welcome {
    /// The version that both will speak, or 0 if the server is closing the connection.
    pub version: u16,
    /// Why it is.
    pub refusal: Option<Refusal>,
    /// In a cluster, and otherwise 0.
    pub node_id: u64,
    /// The addresses of a cluster's nodes, the leader's first if it is known. A single server has none.
    pub nodes: Vec<String>,
}

impl Welcome {
    /// Turns a client away.
    pub fn refusing(refusal: Refusal) -> Self {
        Self { version: 0, refusal: Some(refusal), node_id: 0, nodes: Vec::new() }
    }
}

/// Takes a [`Hello`] or a [`Welcome`] off the front of `input`, once all of it is there.
///
/// Fields that a later version adds at its end are skipped.
pub fn read_handshake<M: BorshDeserialize>(input: &mut &[u8]) -> Result<Option<M>, WireError> {
    if !input.iter().zip(MAGIC).all(|(byte, expected)| *byte == expected) {
        return Err(WireError::NotHexrank);
    }
    let Some(([.., low, high], rest)) = input.split_first_chunk::<6>() else { return Ok(None) };
    let len = usize::from(u16::from_le_bytes([*low, *high]));
    let Some((mut fields, rest)) = rest.split_at_checked(len) else { return Ok(None) };
    *input = rest;
    M::deserialize(&mut fields).map(Some).map_err(|_| WireError::BadLength)
}

/// Gathers items into frames, and holds the bytes until they are sent.
#[derive(Debug, Default)]
pub struct FrameWriter {
    bytes: Vec<u8>,
    sent: usize,
    open_frame: Option<usize>,
}

impl FrameWriter {
    /// Starts with a [`Hello`] or a [`Welcome`], which comes before any frame.
    pub fn after_handshake(message: &impl BorshSerialize) -> Self {
        let fields = borsh::to_vec(message).expect("a handshake holds no floats");
        let bytes = [&MAGIC[..], &(fields.len() as u16).to_le_bytes(), &fields].concat();
        Self { bytes, ..Self::default() }
    }

    /// Adds a [`Request`] or a [`Reply`]. A new frame carries `confirmed`; servers pass 0.
    ///
    /// An item that holds a NaN or cannot fit in a frame is refused, and nothing is added.
    #[inline]
    pub fn push(
        &mut self,
        confirmed: u64,
        request_id: u64,
        body: &impl BorshSerialize,
    ) -> Result<(), Refusal> {
        let start = self.bytes.len();
        let frame = self.open_frame.unwrap_or_else(|| self.begin(confirmed));
        let item = self.begin(request_id);
        if body.serialize(&mut self.bytes).is_err() {
            self.bytes.truncate(start);
            return Err(Refusal::new(Code::Invalid, "a number is NaN"));
        }
        if self.bytes.len() - frame - LENGTH_LEN > MAX_FRAME_LEN {
            self.bytes.truncate(start);
            return match self.open_frame.take() {
                Some(_) => self.push(confirmed, request_id, body),
                None => Err(Refusal::new(Code::TooLarge, WireError::FrameTooLong.to_string())),
            };
        }
        self.end(item);
        self.end(frame);
        self.open_frame = Some(frame);
        Ok(())
    }

    /// The bytes to send. Later items go into a new frame.
    pub fn unsent(&mut self) -> &[u8] {
        self.open_frame = None;
        &self.bytes[self.sent..]
    }

    /// How many bytes wait to be sent.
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
        self.bytes.extend_from_slice(&[0; LENGTH_LEN]);
        self.bytes.extend_from_slice(&number.to_le_bytes());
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
    pub fn bytes(&self) -> &'a [u8] {
        self.body
    }

    /// Decodes a request, or gives the reply that tells its sender why not.
    #[inline]
    pub fn request(&self) -> Result<Request, Box<Reply>> {
        borsh::from_slice(self.body).map_err(|error| Box::new(self.complaint(&error)))
    }

    /// Decodes a reply.
    #[inline]
    pub fn reply(&self) -> io::Result<Reply> {
        borsh::from_slice(self.body)
    }

    #[cold]
    fn complaint(&self, error: &io::Error) -> Reply {
        const PING: u8 = 0;
        if self.body.first() != Some(&PING) {
            return Refusal::new(Code::Invalid, format!("cannot read the request: {error}")).into();
        }
        let bad_id = error.get_ref().is_some_and(|inner| inner.is::<InvalidId>());
        let cause = if bad_id { PingRefusal::BadId } else { PingRefusal::Malformed };
        PingResult::Refused { cause }.into()
    }
}
