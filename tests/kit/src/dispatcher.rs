//! Generates random commands from the replies so far, so that many succeed and many conflict.

use std::ops::Range;

use hexrank_protocol::{BaseStatus, Reply};
use rand::RngExt;
use rand::rngs::StdRng;

use crate::namespace::{JOBS, number};
use crate::{COURIERS, Step};

pub struct Dispatcher {
    ttls_ms: Range<i64>,
    versions: [u64; COURIERS],
    /// Earlier offers belong to other namespaces.
    first_offer: u64,
    pub last_offer: u64,
    pub last_token: u64,
    commands: u64,
}

impl Dispatcher {
    pub fn new(last_offer: u64, last_token: u64, ttls_ms: Range<i64>) -> Self {
        let (versions, first_offer) = ([1; COURIERS], last_offer + 1);
        Self { ttls_ms, versions, first_offer, last_offer, last_token, commands: 0 }
    }

    pub fn command(&mut self, random: &mut StdRng) -> Step {
        self.commands += 1;
        let (courier, job) = (random.random_range(0..COURIERS), random.random_range(0..JOBS));
        let (version, life_ms) =
            (self.versions[courier], random.random_range(self.ttls_ms.clone()));
        let offer = self.last_offer.saturating_sub(random.random_range(0..3)).max(self.first_offer);
        let hold = self.commands / 25 + random.random_range(1..4);
        let status =
            if random.random_bool(0.8) { BaseStatus::Available } else { BaseStatus::Offline };
        match random.random_range(0..100) {
            0..14 => Step::SetStatus { courier, status, version },
            14..28 => {
                let (version, token) = (
                    random.random_bool(0.5).then_some(version),
                    random.random_bool(0.2).then_some(self.last_token),
                );
                Step::Offer { courier, job, life_ms, version, token }
            }
            28..42 => Step::Reserve { job, life_ms },
            42..54 => Step::Accept(offer),
            54..60 => Step::Decline(offer),
            60..74 => Step::Complete(job),
            74..83 => Step::Hold { hold, amount: random.random_range(1..3), life_ms },
            83..86 => Step::Confirm(hold - 1),
            86..92 => Step::Release(hold.saturating_sub(2)),
            92 => Step::Raise,
            93..98 => Step::Acquire { holder: random.random_range(0..2), life_ms },
            _ => Step::Resign { token: self.last_token },
        }
    }

    pub fn learn(&mut self, reply: &Reply) {
        let courier = match reply {
            Reply::Courier(courier) => Some(courier),
            Reply::Refused(refusal) => refusal.current.as_deref(),
            _ => None,
        };
        if let Some(courier) = courier {
            self.versions[number::<usize>(&courier.courier_id)] = courier.version;
        }
        match reply {
            Reply::Offer(offer) => self.last_offer = self.last_offer.max(offer.offer_id),
            Reply::Reservation(reservation) => {
                self.last_offer = self.last_offer.max(reservation.offer_id)
            }
            Reply::Lease(lease) => self.last_token = self.last_token.max(lease.token),
            _ => {}
        }
    }
}
