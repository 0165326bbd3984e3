//! Finds erased couriers in events, offers and outcomes, and puts a placeholder in their place.

use std::collections::BTreeMap;

use aho_corasick::AhoCorasick;
use hexrank_protocol::codec;
use hexrank_protocol::{Actor, Courier, Erasure, Id, Job, Reply, Reservation};

use super::PendingErasure;
use crate::Outcome;
use crate::events::{Subject, decode_record};
use crate::offers::OfferRecord;

/// The erasures of one scrub.
pub struct Scrubber {
    /// Each courier's latest erasure, with the number of its last event.
    erased: BTreeMap<Id, (u64, PendingErasure)>,
    /// Finds an id as it is encoded, or as a message quotes it. That spares decoding nearly everything.
    finder: AhoCorasick,
}

pub(super) fn placeholder() -> Id {
    Id::new(Erasure::PLACEHOLDER).expect("it is short")
}

impl Scrubber {
    /// The erasures must be in the order in which they took place.
    pub(super) fn new(erasures: Vec<(u64, PendingErasure)>) -> Self {
        let by_id =
            |(seq, erasure): (u64, PendingErasure)| (erasure.courier_id.clone(), (seq, erasure));
        let erased = BTreeMap::from_iter(erasures.into_iter().map(by_id));
        let patterns =
            erased.keys().flat_map(|id| [codec::to_vec(id), format!("{id:?}").into_bytes()]);
        let finder = AhoCorasick::new(patterns).expect("the limits keep the ids few enough");
        Self { erased, finder }
    }

    /// Whether this courier is one of the erased.
    pub fn includes(&self, courier_id: &Id) -> bool {
        self.erased.contains_key(courier_id)
    }

    /// Returns false if these encoded records certainly name none of the couriers.
    pub(super) fn may_concern(&self, encoded: &[u8]) -> bool {
        self.finder.is_match(encoded)
    }

    pub(super) fn concerns_offer(&self, courier_id: &Id, offer_id: u64) -> bool {
        self.erased.get(courier_id).is_some_and(|(_, erasure)| offer_id <= erasure.last_offer_id)
    }

    /// Returns the encoded event without the courier's id and the texts about the courier, if it had them.
    pub(crate) fn event(&self, encoded: &[u8]) -> Option<Vec<u8>> {
        let mut event = self.may_concern(encoded).then(|| decode_record(encoded))?;
        let courier_id = event.subject.courier_id_mut()?;
        self.erased.get(courier_id).filter(|(last_seq, _)| event.seq <= *last_seq)?;
        *courier_id = placeholder();
        match &mut event.subject {
            Subject::Offer { payload, decline_reason, .. } => {
                (*payload, *decline_reason) = (None, None)
            }
            Subject::Place { grounds, .. } | Subject::CourierInArea { grounds, .. } => {
                *grounds = None
            }
            _ => {}
        }
        match &mut event.by {
            Actor::Ping { event_id } => *event_id = None,
            Actor::Operator { note, .. } if !note.is_empty() => {
                *note = Erasure::PLACEHOLDER.to_owned()
            }
            _ => {}
        }
        Some(codec::to_vec(&event))
    }

    pub(super) fn offer(&self, offer: &mut OfferRecord) {
        (offer.courier_id, offer.payload, offer.decline_reason) = (placeholder(), None, None);
    }

    /// A retry still learns that its command was performed, but no longer for whom.
    pub(super) fn outcome(&self, outcome: &mut Outcome) {
        let mut reply = Reply::from(outcome.clone());
        match &mut reply {
            Reply::Courier(courier) => self.courier(courier),
            Reply::Refused(refusal) => {
                refusal.current.iter_mut().for_each(|courier| self.courier(courier));
                for id in self.erased.keys() {
                    refusal.message =
                        refusal.message.replace(&format!("{id:?}"), Erasure::PLACEHOLDER);
                }
            }
            Reply::Offer(offer) if self.concerns_offer(&offer.courier_id, offer.offer_id) => {
                (offer.courier_id, offer.payload, offer.decline_reason) =
                    (placeholder(), None, None);
            }
            Reply::NearestOffers(made) => {
                let offers = made.others.iter_mut().chain([&mut made.nearest]);
                for offer in
                    offers.filter(|offer| self.concerns_offer(&offer.courier_id, offer.offer_id))
                {
                    (offer.courier_id, offer.distance_m) = (placeholder(), None);
                }
            }
            Reply::Place(place) if self.includes(&place.courier_id) => {
                (place.courier_id, place.last_departure) = (placeholder(), None);
            }
            Reply::Job(Job { courier_id, offer_id, .. })
            | Reply::Reservation(Reservation { courier_id, offer_id, .. })
                if self.concerns_offer(courier_id, *offer_id) =>
            {
                *courier_id = placeholder()
            }
            Reply::QueueChanges(queue) => {
                queue.changes.iter_mut().for_each(|change| self.id(&mut change.courier_id))
            }
            Reply::Erasure(erasure) => self.id(&mut erasure.courier_id),
            Reply::FenceSummary(fence) => fence.courier_id.iter_mut().for_each(|id| self.id(id)),
            _ => {}
        }
        *outcome = reply.into();
    }

    fn courier(&self, courier: &mut Courier) {
        let erased = self.erased.get(&courier.courier_id);
        if erased.is_some_and(|(_, erasure)| courier.version <= erasure.last_version) {
            (courier.courier_id, courier.block) = (placeholder(), None);
            (courier.tags, courier.attributes) = Default::default();
        }
    }

    fn id(&self, courier_id: &mut Id) {
        if self.includes(courier_id) {
            *courier_id = placeholder();
        }
    }
}
