//! The latest queue events of each courier and each area.
//!
//! The journal holds them too, but there a busy hour elsewhere would push them out.

use std::collections::VecDeque;

use borsh::{BorshDeserialize, BorshSerialize};
use hexrank_protocol::Event;

use super::{AreaKey, Engine};
use crate::positions::Slot;

/// Encoded, oldest first.
#[derive(Clone, Default)]
pub struct History {
    pub bytes: VecDeque<u8>,
    pub len: u32,
}

fn take_first(bytes: &mut VecDeque<u8>) -> Event {
    Event::deserialize_reader(bytes).expect("a history holds what was added to it")
}

impl History {
    pub fn events(&self) -> impl Iterator<Item = Event> + use<> {
        let mut bytes = self.bytes.clone();
        (0..self.len).map(move |_| take_first(&mut bytes))
    }

    fn add(&mut self, encoded: &[u8], max_len: u32) {
        while self.len >= max_len {
            take_first(&mut self.bytes);
            self.len -= 1;
        }
        self.bytes.extend(encoded);
        self.len += 1;
    }
}

impl Engine {
    pub(super) fn add_to_history(
        &mut self,
        event: &Event,
        slot: Option<Slot>,
        area: Option<AreaKey>,
    ) {
        let mut encoded = Vec::with_capacity(128);
        event.serialize(&mut encoded).expect("an event holds no floats");
        let settings = &self.state.settings;
        let (for_courier, for_area) = (settings.courier_history, settings.area_history);
        if let Some(slot) = slot {
            self.courier_mut(slot).extras_mut().history.add(&encoded, for_courier);
        }
        if let Some(area) = area {
            self.area_mut(area).history.add(&encoded, for_area);
        }
    }

    pub(super) fn courier_events(&self, slot: Slot) -> impl Iterator<Item = Event> {
        self.courier(slot).extras.iter().flat_map(|extras| extras.history.events())
    }
}
