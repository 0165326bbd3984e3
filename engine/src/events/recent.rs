//! The latest events of a fleet, up to a number of bytes.

use std::collections::VecDeque;
use std::sync::Arc;

use hexrank_protocol::Event;
use hexrank_protocol::codec::{Codec, DecodeError, Decoder, encode_len};

use super::{EventRecord, decode_event};

/// Old events are dropped this many bytes at a time.
const CHUNK_BYTES: usize = CHUNK_CAPACITY - 256;
/// This is one of the allocator's sizes, and leaves room for the usual last event.
const CHUNK_CAPACITY: usize = 16 << 10;

/// The latest events, encoded. A clone is cheap, so subscribers read from their own.
#[derive(Clone, Default)]
pub struct RecentEvents {
    /// The chunks that are full. They are shared, because a clone is made after every log entry.
    full: Arc<VecDeque<Arc<Chunk>>>,
    full_bytes: u64,
    newest: Chunk,
}

#[derive(Clone, Default)]
struct Chunk {
    /// The sequence number before that of its first event.
    after_seq: u64,
    bytes: Vec<u8>,
    /// Where in `bytes` each event ends.
    ends: Vec<u32>,
}

impl Chunk {
    fn encoded_after(&self, seq: u64) -> impl Iterator<Item = &[u8]> {
        let skipped = seq.saturating_sub(self.after_seq).min(self.ends.len() as u64) as usize;
        (skipped..self.ends.len()).map(|index| {
            let start = index.checked_sub(1).map_or(0, |before| self.ends[before]);
            &self.bytes[start as usize..self.ends[index] as usize]
        })
    }
}

impl RecentEvents {
    /// No events, with the next one to follow `seq`.
    pub(crate) fn starting_after(seq: u64) -> Self {
        Self { newest: Chunk { after_seq: seq, ..Chunk::default() }, ..Self::default() }
    }

    /// The same for a snapshot, which must leave enough sequence numbers for its `count` events.
    pub(crate) fn with_room_for(count: usize, after_seq: u64) -> Result<Self, DecodeError> {
        let overflow = DecodeError::Invalid("the sequence numbers of its events overflow");
        after_seq.checked_add(count as u64).map(|_| Self::starting_after(after_seq)).ok_or(overflow)
    }

    /// The sequence number of the latest event.
    #[inline]
    pub fn last_seq(&self) -> u64 {
        self.newest.after_seq + self.newest.ends.len() as u64
    }

    /// The sequence number of the newest event that is no longer kept.
    pub fn dropped_through(&self) -> u64 {
        self.full.front().map_or(self.newest.after_seq, |chunk| chunk.after_seq)
    }

    /// The events after `seq` that are still kept.
    pub fn events_after(&self, seq: u64) -> impl Iterator<Item = Event> {
        self.encoded_after(seq).map(decode_event)
    }

    pub(super) fn encoded_after(&self, seq: u64) -> impl Iterator<Item = &[u8]> {
        let first = self.full.partition_point(|chunk| chunk.after_seq <= seq).saturating_sub(1);
        let chunks = self.full.range(first..).map(Arc::as_ref).chain([&self.newest]);
        chunks.flat_map(move |chunk| chunk.encoded_after(seq))
    }

    /// Adds the next event, and drops the oldest ones if more than `max_bytes` are then kept.
    #[inline]
    pub(crate) fn push(&mut self, event: &EventRecord, max_bytes: u64) {
        event.encode(&mut self.newest.bytes);
        self.end_event(max_bytes);
    }

    /// Puts whatever `replace` returns for an encoded event in that event's place.
    pub(crate) fn rewrite(&mut self, replace: impl Fn(&[u8]) -> Option<Vec<u8>>) {
        let mut rewritten = Self::starting_after(self.dropped_through());
        for bytes in self.encoded_after(0) {
            rewritten.newest.bytes.extend_from_slice(replace(bytes).as_deref().unwrap_or(bytes));
            rewritten.end_event(u64::MAX);
        }
        *self = rewritten;
    }

    fn end_event(&mut self, max_bytes: u64) {
        self.newest.ends.push(self.newest.bytes.len() as u32);
        if self.newest.bytes.len() < CHUNK_BYTES {
            return;
        }
        let next = Chunk {
            after_seq: self.last_seq(),
            bytes: Vec::with_capacity(CHUNK_CAPACITY),
            ends: Vec::with_capacity(self.newest.ends.len() + 16),
        };
        self.full_bytes += self.newest.bytes.len() as u64;
        let full = Arc::make_mut(&mut self.full);
        full.push_back(Arc::new(std::mem::replace(&mut self.newest, next)));
        while self.full_bytes > max_bytes
            && let Some(oldest) = full.pop_front()
        {
            self.full_bytes -= oldest.bytes.len() as u64;
        }
    }
}

/// The bytes are `dropped_through`, a count, and then each event after its length.
impl Codec for RecentEvents {
    fn encode(&self, out: &mut Vec<u8>) {
        self.dropped_through().encode(out);
        encode_len((self.last_seq() - self.dropped_through()) as usize, out);
        for bytes in self.encoded_after(0) {
            encode_len(bytes.len(), out);
            out.extend_from_slice(bytes);
        }
    }

    fn decode(input: &mut Decoder<'_>) -> Result<Self, DecodeError> {
        let (dropped_through, count) = (input.read()?, input.read_len()?);
        let mut events = Self::with_room_for(count, dropped_through)?;
        for _ in 0..count {
            events.newest.bytes.extend_from_slice(input.take_with_length()?);
            events.end_event(u64::MAX);
        }
        Ok(events)
    }
}
