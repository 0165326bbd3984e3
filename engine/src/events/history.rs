//! The latest queue events of each courier and of each area, and each courier's latest offers and jobs.
//!
//! The recent events hold them too, but there a busy hour elsewhere would push them out.

use std::collections::VecDeque;

use hexrank_protocol::codec::{Codec, DecodeError, Decoder, with_length};
use hexrank_protocol::{AreaHistory, CourierHistory, Event, Id, Page};
use prefetch_index::prefetch_index;

use super::{EventRecord, decode_event};
use crate::pages::numeric_cursor;
use crate::storage::Format;
use crate::{AreaKey, Engine, Result, Slot};

#[derive(Clone, Default, PartialEq, Codec)]
pub(crate) struct History {
    /// The encoded events, oldest first, each after its `u32` length.
    bytes: VecDeque<u8>,
    len: u32,
}

impl History {
    pub fn events(&self) -> Vec<Event> {
        let bytes = self.to_bytes();
        let mut input = Decoder::strict(&bytes);
        std::iter::from_fn(|| input.take_with_length().ok()).map(decode_event).collect()
    }

    /// All of its events' bytes together.
    pub fn to_bytes(&self) -> Vec<u8> {
        let (front, back) = self.bytes.as_slices();
        [front, back].concat()
    }

    /// Puts whatever `replace` returns for an encoded event in that event's place.
    pub fn rewrite(&mut self, replace: impl Fn(&[u8]) -> Option<Vec<u8>>) {
        let (old, mut new) = (self.to_bytes(), Vec::new());
        let mut input = Decoder::strict(&old);
        while let Ok(bytes) = input.take_with_length() {
            with_length(&mut new, |out| out.extend(replace(bytes).as_deref().unwrap_or(bytes)));
        }
        self.bytes = new.into();
    }

    /// The bytes that a history holds for the event.
    pub fn encode_event(event: &EventRecord) -> Vec<u8> {
        let mut encoded = Vec::with_capacity(128);
        with_length(&mut encoded, |out| event.encode(out));
        encoded
    }

    /// Starts to fetch the memory that adding an event reads and writes.
    #[inline]
    pub fn prefetch_ends(&self) {
        const CACHE_LINE: usize = 64;
        let (front, back) = self.bytes.as_slices();
        if !front.is_empty() {
            let newest = if back.is_empty() { front } else { back };
            prefetch_index(front, 0);
            (0..3).for_each(|line| prefetch_index(newest, newest.len() + line * CACHE_LINE));
        }
    }

    /// Adds an encoded event, and drops the oldest ones so that at most `max_len` are kept.
    pub fn add(&mut self, encoded: &[u8], max_len: u32) {
        while self.len >= max_len {
            let oldest_len = u32::from_le_bytes(std::array::from_fn(|index| self.bytes[index]));
            self.bytes.drain(..size_of::<u32>() + oldest_len as usize);
            self.len -= 1;
        }
        // Most histories stay short, and there are many, so they grow by little.
        if self.bytes.capacity() - self.bytes.len() < encoded.len() {
            self.bytes.reserve_exact(encoded.len() + self.bytes.len() / 8);
        }
        self.bytes.extend(encoded);
        self.len += 1;
    }
}

/// A courier's history in the form that takes the least memory. Its bytes are those of a [`History`].
#[derive(Clone, Default)]
pub(crate) struct CourierEvents(Box<[u8]>);

impl CourierEvents {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn to_history(&self) -> History {
        let mut input = Decoder::strict(&self.0);
        let len = std::iter::from_fn(|| input.take_with_length().ok()).count() as u32;
        History { bytes: self.0.to_vec().into(), len }
    }
}

impl From<History> for CourierEvents {
    fn from(history: History) -> Self {
        Self(history.to_bytes().into())
    }
}

impl Codec for CourierEvents {
    fn encode(&self, out: &mut Vec<u8>) {
        with_length(out, |out| out.extend_from_slice(&self.0));
    }

    fn decode(input: &mut Decoder<'_>) -> Result<Self, DecodeError> {
        input.take_with_length().map(|bytes| Self(bytes.into()))
    }
}

impl Engine {
    /// Lists a courier's latest queue events, offers and jobs, oldest first.
    pub fn courier_history(&self, query: &CourierHistory) -> Result<Page<Event>> {
        let slot = self.find_courier(&query.courier_id)?;
        let mut events = self.courier_events(slot);
        if !query.queues_only {
            events.extend(self.state.couriers.work_histories.get(slot.0 as usize).events());
            events.sort_by_key(|event| event.seq);
        }
        self.page_of_events(events, query.after.as_ref(), query.limit)
    }

    /// Lists what has lately happened to an area and in its queue, oldest first.
    pub fn area_history(&self, query: &AreaHistory) -> Result<Page<Event>> {
        let (_, area) = self.find_area(&query.area_id)?;
        self.page_of_events(area.history.events(), query.after.as_ref(), query.limit)
    }

    pub(crate) fn courier_events(&self, slot: Slot) -> Vec<Event> {
        self.state
            .couriers
            .extras(slot)
            .map(|extras| extras.history.to_history().events())
            .unwrap_or_default()
    }

    /// Adds the event to the history of the courier, and to that of the area, where they are given.
    pub(crate) fn add_to_histories(
        &mut self,
        event: &EventRecord,
        slot: Option<Slot>,
        area: Option<AreaKey>,
    ) {
        let (encoded, settings) = (History::encode_event(event), &self.state.settings);
        let (max_for_courier, max_for_area) = (settings.courier_history, settings.area_history);
        if let Some(slot) = slot {
            self.state.couriers.edit_extras(slot, |extras| {
                let mut history = extras.history.to_history();
                history.add(&encoded, max_for_courier);
                extras.history = history.into();
            });
        }
        if let Some(area) = area {
            self.area_mut(area).history.add(&encoded, max_for_area);
        }
    }

    /// Format 1 has no room for this history.
    pub(crate) fn add_to_work_history(&mut self, event: &EventRecord, slot: Slot) {
        if self.state.format > Format::V1 {
            let history = self.state.couriers.work_histories.get_mut(slot.0 as usize);
            let (encoded, max_len) =
                (History::encode_event(event), self.state.settings.courier_history);
            // Unlike other histories this one soon fills up, so it grows in few steps.
            if history.len < max_len {
                history.bytes.reserve(encoded.len());
            }
            history.add(&encoded, max_len);
        }
    }

    fn page_of_events(
        &self,
        events: Vec<Event>,
        after: Option<&Id>,
        limit: Option<u32>,
    ) -> Result<Page<Event>> {
        let after = numeric_cursor(after, "an event's seq")?.unwrap_or(0);
        let events = events.into_iter().skip_while(|event| event.seq <= after);
        Ok(self.page(events, limit, |event| event.seq.into()))
    }
}
