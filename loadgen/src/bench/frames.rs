//! Hexrank's protocol as the driver speaks it, with safe retries on.

use std::io;

use hexrank_client::wire::{
    FrameReader, FrameWriter, Hello, Item, Version, Welcome, read_handshake,
};
use hexrank_client::{Id, Reply, Request, Timestamp};

use super::driver::Codec;

pub struct Frames {
    version: Version,
    writer: FrameWriter,
    reader: FrameReader,
    is_welcome: bool,
    first_id: u64,
    next_id: u64,
    /// When the batch was begun.
    pub now: Timestamp,
}

impl Frames {
    /// Makes the frames of a connection to a fleet other than the default one.
    pub fn in_fleet(fleet: Id) -> Self {
        let mut hello = Hello::offering(Version::V2..=Version::V2, rand::random::<u128>() | 1);
        hello.fleet = Some(fleet);
        Self { writer: FrameWriter::after_handshake(&hello), ..Self::new(Version::V2) }
    }

    /// Tells the server that the requests before the one with this number have been answered.
    pub fn confirm_before(&mut self, number: usize) {
        self.first_id = number as u64 + 1;
    }

    pub fn add(&mut self, request: impl Into<Request>) {
        let pushed =
            self.writer.push_request(self.version, self.first_id, self.next_id, &request.into());
        pushed.expect("a benchmark's requests are sound");
        self.next_id += 1;
    }
}

impl Codec for Frames {
    type Reply<'a> = RawReply<'a>;
    type Settings = Version;

    fn new(version: Version) -> Self {
        let hello = Hello::offering(version..=version, rand::random::<u128>() | 1);
        Self {
            version,
            writer: FrameWriter::after_handshake(&hello),
            reader: FrameReader::default(),
            is_welcome: false,
            first_id: 1,
            next_id: 1,
            now: Timestamp::now(),
        }
    }

    fn begin_batch(&mut self, first: usize) {
        let first_id = first as u64 + 1;
        (self.first_id, self.next_id, self.now) = (first_id, first_id, Timestamp::now());
    }

    fn send(&mut self, write: impl FnOnce(&[u8]) -> io::Result<usize>) -> io::Result<()> {
        write(self.writer.unsent()).map(|len| self.writer.mark_sent(len))
    }

    fn receive<'a>(&mut self, input: &mut &'a [u8]) -> io::Result<Option<(usize, RawReply<'a>)>> {
        if !self.is_welcome {
            let welcome = read_handshake::<Welcome>(input).map_err(io::Error::other)?;
            let Some(_) = welcome else { return Ok(None) };
            self.is_welcome = true;
        }
        let item = self.reader.next_item(input).map_err(io::Error::other)?;
        let version = self.version;
        Ok(item
            .map(|item| (item.request_id.saturating_sub(1) as usize, RawReply { item, version })))
    }
}

/// The bytes of one reply.
#[derive(Clone, Copy)]
pub struct RawReply<'a> {
    pub item: Item<'a>,
    version: Version,
}

impl RawReply<'_> {
    pub fn decode(self) -> io::Result<Reply> {
        self.item.read_reply(self.version)
    }

    /// Decodes the reply, and fails unless it has the type `T` and passes `is_right`.
    pub fn expect<T>(self, is_right: impl FnOnce(&T) -> bool) -> io::Result<T>
    where
        T: TryFrom<Reply, Error = Reply> + Into<Reply>,
    {
        let wrong = match T::try_from(self.decode()?) {
            Ok(reply) if is_right(&reply) => return Ok(reply),
            Ok(reply) => reply.into(),
            Err(reply) => reply,
        };
        Err(io::Error::other(format!("hexrank has answered {wrong:?}")))
    }
}
