//! What a namespace's steps should lead to, one at a time.
//!
//! Where the server keeps tallies and indexes, this works each answer out afresh from plain lists.

use std::collections::BTreeMap;

use hexrank_protocol::{BaseStatus, Code, HoldState, JobState, OfferState};

use crate::namespace::{FIRST_LIMIT, JOBS};
use crate::{COURIERS, Outcome, Step};

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Model {
    now: i64,
    /// The version and base status of each courier.
    couriers: [(u64, BaseStatus); COURIERS],
    /// The members, each with the time at which it joined.
    queue: Vec<(usize, i64)>,
    /// The queue has not changed since its version was last read.
    pub is_queue_as_read: bool,
    /// When each courier would have joined, had its pings not come late.
    late_places: [Option<i64>; COURIERS],
    /// When a command last made each courier free, by the server's wall clock, which is `wall_ms` now.
    freed_ms: [i64; COURIERS],
    pub wall_ms: i64,
    offers: BTreeMap<u64, Offer>,
    holds: BTreeMap<u64, Hold>,
    limit: u64,
    lease: Option<Lease>,
    last_offer: u64,
    last_token: u64,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
struct Offer {
    courier: usize,
    job: u64,
    state: OfferState,
    deadline: i64,
    is_reservation: bool,
    is_done: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
struct Hold {
    amount: u64,
    state: HoldState,
    deadline: i64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
struct Lease {
    holder: u64,
    token: u64,
    deadline: i64,
}

fn require(holds: bool, otherwise: Code) -> Result<(), Code> {
    if holds { Ok(()) } else { Err(otherwise) }
}

impl Offer {
    fn is_live(&self) -> bool {
        self.state == OfferState::Live
    }

    fn is_underway(&self) -> bool {
        self.state == OfferState::Accepted && !self.is_done
    }
}

impl Model {
    /// The state of a new namespace, on a server whose last offer id and fencing token are given.
    pub fn new(last_offer: u64, last_token: u64) -> Self {
        let (now, queue, is_queue_as_read, late_places, freed_ms, wall_ms, offers, holds, lease) =
            Default::default();
        let couriers = [(1, BaseStatus::Available); COURIERS];
        Self {
            now,
            couriers,
            queue,
            is_queue_as_read,
            late_places,
            freed_ms,
            wall_ms,
            offers,
            holds,
            limit: FIRST_LIMIT,
            lease,
            last_offer,
            last_token,
        }
    }

    /// Moves on to a later engine time.
    pub fn advance(&mut self, now: i64) {
        self.now = now;
        for offer in
            self.offers.values_mut().filter(|offer| offer.is_live() && offer.deadline <= now)
        {
            offer.state = OfferState::Expired;
            self.is_queue_as_read &= !offer.is_reservation;
            self.couriers[offer.courier].0 += 1;
        }
        for hold in self
            .holds
            .values_mut()
            .filter(|hold| hold.state == HoldState::Held && hold.deadline <= now)
        {
            hold.state = HoldState::Expired;
        }
        self.lease.take_if(|lease| lease.deadline <= now);
    }

    pub fn apply(&mut self, step: Step) -> Outcome {
        let before = self.read(Step::ReadQueue);
        let were_free: [bool; COURIERS] = std::array::from_fn(|courier| self.is_free(courier));
        let outcome = self.try_apply(step).unwrap_or_else(Outcome::Refused);
        for (courier, was_free) in were_free.into_iter().enumerate() {
            if !was_free && self.is_free(courier) {
                self.freed_ms[courier] = self.wall_ms;
            }
        }
        self.is_queue_as_read &= before == self.read(Step::ReadQueue);
        self.late_places = std::array::from_fn(|courier| {
            self.late_places[courier].filter(|_| self.may_join(courier))
        });
        outcome
    }

    /// Takes a ping from inside the lot that is too late to join with.
    pub fn arrive_late(&mut self, courier: usize, at_ms: i64) {
        if self.may_join(courier) && at_ms >= self.freed_ms[courier] {
            self.late_places[courier].get_or_insert(at_ms);
        }
    }

    /// Forgets what the server does not log.
    pub fn restart(&mut self) {
        (self.late_places, self.freed_ms) = Default::default();
    }

    fn is_free(&self, courier: usize) -> bool {
        self.couriers[courier].1 == BaseStatus::Available && self.job_of(courier).is_none()
    }

    fn may_join(&self, courier: usize) -> bool {
        self.is_free(courier) && self.members().all(|member| member != courier)
    }

    fn members(&self) -> impl Iterator<Item = usize> {
        self.queue.iter().map(|(member, _)| *member)
    }

    fn is_reserved(&self, member: usize) -> bool {
        self.offer_to(member).is_some_and(|(_, offer)| offer.is_reservation)
    }

    /// A late place is where the fewest members would be on the wrong side of it.
    fn take_late_place(&mut self, courier: usize) -> bool {
        let Some(joined_ms) = self.late_places[courier] else { return false };
        let misplaced = |at: &usize| {
            self.queue
                .iter()
                .enumerate()
                .filter(|(other, (_, other_ms))| (other < at) == (*other_ms > joined_ms))
                .count()
        };
        let at = (0..=self.queue.len()).rev().min_by_key(misplaced).expect("there is a place");
        self.queue.insert(at, (courier, joined_ms));
        true
    }

    /// Returns a read of every object in the model.
    pub fn audit(&self) -> Vec<Step> {
        (0..COURIERS)
            .map(Step::ReadCourier)
            .chain(self.offers.keys().copied().chain([self.last_offer + 1]).map(Step::ReadOffer))
            .chain((0..JOBS).map(Step::ReadJob))
            .chain(self.holds.keys().copied().map(Step::ReadHold))
            .chain([Step::ReadCounter, Step::ReadLease, Step::ReadQueue])
            .collect()
    }

    fn try_apply(&mut self, step: Step) -> Result<Outcome, Code> {
        match step {
            Step::Arrive { courier, at } => {
                if !self.take_late_place(courier) && self.may_join(courier) {
                    self.queue.push((courier, at.unix_ms()));
                }
                Ok(Outcome::Pinged)
            }
            Step::LoseFix { courier, .. } => {
                self.take_late_place(courier);
                Ok(Outcome::Pinged)
            }
            Step::SetQueue { order, len, since, .. } => {
                require(self.is_queue_as_read, Code::VersionMismatch)?;
                let mut queue = self.queue.clone();
                queue.retain(|(member, _)| {
                    self.is_reserved(*member) && !order[..len].contains(member)
                });
                queue.extend(
                    order[..len]
                        .iter()
                        .copied()
                        .zip(since.unix_ms()..)
                        .filter(|(courier, _)| self.is_free(*courier)),
                );
                self.queue = queue;
                Ok(Outcome::QueueSet { length: self.queue.len() })
            }
            Step::SetStatus { courier, status, version } => {
                require(self.couriers[courier].0 == version, Code::VersionMismatch)?;
                self.couriers[courier] = (version + 1, status);
                if status != BaseStatus::Available {
                    self.queue.retain(|(member, _)| *member != courier);
                    let live = self
                        .offers
                        .values_mut()
                        .filter(|offer| offer.is_live() && offer.courier == courier);
                    live.for_each(|offer| offer.state = OfferState::Withdrawn);
                }
                self.read(Step::ReadCourier(courier))
            }
            Step::Offer { courier, job, life_ms, version, token } => {
                require(
                    token.is_none() || token == self.lease.map(|lease| lease.token),
                    Code::LeaseLost,
                )?;
                self.offer(courier, job, life_ms, version, false)
            }
            Step::Reserve { job, life_ms } => {
                let head = self.members().find(|member| self.offer_to(*member).is_none());
                self.offer(head.ok_or(Code::NobodyFree)?, job, life_ms, None, true)
            }
            Step::Accept(id) => self.answer(id, OfferState::Accepted),
            Step::Decline(id) => self.answer(id, OfferState::Declined),
            Step::Complete(job) => {
                require(
                    !self.offers.values().any(|offer| offer.job == job && offer.is_live()),
                    Code::JobNotAssigned,
                )?;
                if let Some(offer) =
                    self.offers.values_mut().find(|offer| offer.job == job && offer.is_underway())
                {
                    offer.is_done = true;
                    self.couriers[offer.courier].0 += 1;
                }
                self.read(Step::ReadJob(job))
            }
            Step::Hold { hold, amount, life_ms } => {
                if let Some(known) = self.holds.get(&hold) {
                    require(
                        matches!(known.state, HoldState::Held | HoldState::Confirmed),
                        Code::HoldEnded,
                    )?;
                    require(known.amount == amount, Code::HoldMismatch)?;
                } else {
                    self.require_capacity(amount)?;
                    self.holds.insert(
                        hold,
                        Hold { amount, state: HoldState::Held, deadline: self.now + life_ms },
                    );
                }
                self.read(Step::ReadHold(hold))
            }
            Step::Confirm(hold) => {
                let hold = self.holds.get_mut(&hold).ok_or(Code::NotFound)?;
                require(
                    matches!(hold.state, HoldState::Held | HoldState::Confirmed),
                    Code::HoldEnded,
                )?;
                hold.state = HoldState::Confirmed;
                Ok(Outcome::Hold(hold.state))
            }
            Step::Release(hold) => {
                let hold = self.holds.entry(hold).or_insert(Hold {
                    amount: 0,
                    state: HoldState::Held,
                    deadline: 0,
                });
                if hold.state != HoldState::Expired {
                    hold.state = HoldState::Released;
                }
                Ok(Outcome::Hold(hold.state))
            }
            Step::Raise => {
                self.limit += 1;
                self.read(Step::ReadCounter)
            }
            Step::Acquire { holder, life_ms } => {
                require(self.lease.is_none_or(|lease| lease.holder == holder), Code::LeaseHeld)?;
                self.last_token += u64::from(self.lease.is_none());
                self.lease =
                    Some(Lease { holder, token: self.last_token, deadline: self.now + life_ms });
                self.read(Step::ReadLease)
            }
            Step::Resign { token } => {
                self.lease.take_if(|lease| lease.token == token).ok_or(Code::LeaseLost)?;
                Ok(Outcome::Token(token))
            }
            read => self.read(read),
        }
    }

    fn read(&self, step: Step) -> Result<Outcome, Code> {
        let found = match step {
            Step::ReadCourier(courier) => {
                let (version, status) = self.couriers[courier];
                let offer = self.offer_to(courier).map(|(id, _)| *id);
                Some(Outcome::Courier {
                    version,
                    status,
                    offer,
                    jobs: Vec::from_iter(self.job_of(courier)),
                })
            }
            Step::ReadOffer(id) => self.offers.get(&id).map(|offer| Outcome::Offer {
                id,
                courier: offer.courier,
                state: offer.state,
            }),
            Step::ReadJob(job) => {
                self.offers.values().rev().filter(|offer| offer.job == job).find_map(|offer| {
                    let state = match offer.state {
                        OfferState::Live => JobState::Offered,
                        OfferState::Accepted if offer.is_done => JobState::Completed,
                        OfferState::Accepted => JobState::Assigned,
                        _ => return None,
                    };
                    Some(Outcome::Job { state, courier: offer.courier })
                })
            }
            Step::ReadHold(hold) => self.holds.get(&hold).map(|hold| Outcome::Hold(hold.state)),
            Step::ReadCounter => {
                let [held, confirmed] = self.usage();
                Some(Outcome::Counter { limit: self.limit, held, confirmed })
            }
            Step::ReadLease => self.lease.map(|lease| Outcome::Token(lease.token)),
            Step::ReadQueue => Some(Outcome::Queue(
                self.members().map(|member| (member, self.is_reserved(member))).collect(),
            )),
            change => unreachable!("{change:?} is not a read"),
        };
        found.ok_or(Code::NotFound)
    }

    fn offer(
        &mut self,
        courier: usize,
        job: u64,
        life_ms: i64,
        expected_version: Option<u64>,
        is_reservation: bool,
    ) -> Result<Outcome, Code> {
        let (version, status) = self.couriers[courier];
        let is_taken = self
            .offers
            .values()
            .any(|offer| offer.job == job && (offer.is_live() || offer.is_underway()));
        require(!is_taken, Code::JobTaken)?;
        require(
            expected_version.is_none_or(|expected| expected == version),
            Code::VersionMismatch,
        )?;
        require(status == BaseStatus::Available, Code::CourierUnavailable)?;
        require(self.offer_to(courier).is_none(), Code::CourierHasOffer)?;
        require(self.job_of(courier).is_none(), Code::NoRoom)?;
        self.require_capacity(1)?;

        let (state, deadline) = (OfferState::Live, self.now + life_ms);
        self.last_offer += 1;
        self.offers.insert(
            self.last_offer,
            Offer { courier, job, state, deadline, is_reservation, is_done: false },
        );
        self.couriers[courier].0 += 1;
        self.read(Step::ReadOffer(self.last_offer))
    }

    fn answer(&mut self, id: u64, answer: OfferState) -> Result<Outcome, Code> {
        let offer = self.offers.get_mut(&id).ok_or(Code::NotFound)?;
        if offer.is_live() {
            offer.state = answer;
            self.couriers[offer.courier].0 += 1;
            self.queue
                .retain(|(member, _)| *member != offer.courier || answer != OfferState::Accepted);
        }
        require(offer.state == answer, Code::OfferEnded)?;
        self.read(Step::ReadOffer(id))
    }

    fn offer_to(&self, courier: usize) -> Option<(&u64, &Offer)> {
        self.offers.iter().find(|(_, offer)| offer.courier == courier && offer.is_live())
    }

    fn job_of(&self, courier: usize) -> Option<u64> {
        self.offers
            .values()
            .find(|offer| offer.courier == courier && offer.is_underway())
            .map(|offer| offer.job)
    }

    /// The counter's held amount and its confirmed amount.
    fn usage(&self) -> [u64; 2] {
        let sum = |state, counts: fn(&Offer) -> bool| {
            let by_holds: u64 = self
                .holds
                .values()
                .filter(|hold| hold.state == state)
                .map(|hold| hold.amount)
                .sum();
            by_holds + self.offers.values().filter(|offer| counts(offer)).count() as u64
        };
        [sum(HoldState::Held, Offer::is_live), sum(HoldState::Confirmed, Offer::is_underway)]
    }

    fn require_capacity(&self, amount: u64) -> Result<(), Code> {
        require(self.usage().iter().sum::<u64>() + amount <= self.limit, Code::NoCapacity)
    }
}
