//! The latest events, encoded, up to a number of bytes.

use std::collections::VecDeque;
use std::sync::Arc;

use borsh::BorshSerialize;
use hexrank_protocol::{Event, EventKind, Reason};

use super::Engine;

/// Old events are dropped this many bytes at a time.
const CHUNK_BYTES: usize = 16 << 10;

#[derive(Clone, Default)]
pub struct RecentEvents {
    /// Shared, since the journal is cloned for readers after every round.
    closed: Arc<VecDeque<Arc<Chunk>>>,
    open: Chunk,
    closed_bytes: u64,
    pub last_seq: u64,
}

#[derive(Clone, Default)]
struct Chunk {
    /// The sequence number before its first event.
    after_seq: u64,
    bytes: Vec<u8>,
    ends: Vec<u32>,
}

impl Chunk {
    fn events_after(&self, seq: u64) -> impl Iterator<Item = &[u8]> {
        let skipped = seq.saturating_sub(self.after_seq).min(self.ends.len() as u64) as usize;
        (skipped..self.ends.len()).map(|at| {
            let start = at.checked_sub(1).map_or(0, |before| self.ends[before]);
            &self.bytes[start as usize..self.ends[at] as usize]
        })
    }
}

impl RecentEvents {
    pub fn starting_after(seq: u64) -> Self {
        Self {
            last_seq: seq,
            open: Chunk { after_seq: seq, ..Chunk::default() },
            ..Self::default()
        }
    }

    /// `write` appends the next event's bytes.
    pub fn push(&mut self, max_bytes: u64, write: impl FnOnce(&mut Vec<u8>)) {
        write(&mut self.open.bytes);
        self.open.ends.push(self.open.bytes.len() as u32);
        self.last_seq += 1;
        if self.open.bytes.len() < CHUNK_BYTES {
            return;
        }
        let bytes = Vec::with_capacity(CHUNK_BYTES + 256);
        let next = Chunk {
            after_seq: self.last_seq,
            bytes,
            ends: Vec::with_capacity(self.open.ends.len()),
        };
        self.closed_bytes += self.open.bytes.len() as u64;
        let closed = Arc::make_mut(&mut self.closed);
        closed.push_back(Arc::new(std::mem::replace(&mut self.open, next)));
        while self.closed_bytes > max_bytes
            && let Some(oldest) = closed.pop_front()
        {
            self.closed_bytes -= oldest.bytes.len() as u64;
        }
    }

    /// The sequence number of the newest event that is no longer kept.
    pub fn dropped_through(&self) -> u64 {
        self.closed.front().map_or(self.open.after_seq, |chunk| chunk.after_seq)
    }

    /// The events after `seq` that are still kept.
    pub fn events_after(&self, seq: u64) -> impl Iterator<Item = Event> {
        let decode = |bytes| borsh::from_slice(bytes).expect("the journal holds what `emit` wrote");
        self.encoded_after(seq).map(decode)
    }

    pub fn encoded_after(&self, seq: u64) -> impl Iterator<Item = &[u8]> {
        let first = self.closed.partition_point(|chunk| chunk.after_seq <= seq).saturating_sub(1);
        let chunks = self.closed.range(first..).map(Arc::as_ref).chain([&self.open]);
        chunks.flat_map(move |chunk| chunk.events_after(seq))
    }
}

impl Engine {
    /// Records an event of the current operation. `describe` fills in what it is about.
    pub(super) fn emit(
        &mut self,
        kind: EventKind,
        reason: Reason,
        describe: impl FnOnce(&mut Event),
    ) -> Event {
        let (at, by) = self.cause.clone();
        let seq = self.state.recent_events.last_seq + 1;
        let mut event = Event::builder().seq(seq).at(at).kind(kind).reason(reason).by(by).build();
        describe(&mut event);
        self.state.recent_events.push(self.state.settings.event_bytes, |bytes| {
            event.serialize(bytes).expect("an event holds no floats");
        });
        event
    }

    pub fn last_event_seq(&self) -> u64 {
        self.state.recent_events.last_seq
    }

    pub fn recent_events(&self) -> &RecentEvents {
        &self.state.recent_events
    }
}
