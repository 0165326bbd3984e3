//! A few couriers, one queue, one counter and one lease, and the requests that can be made of them.

use hexrank_protocol::{
    self as protocol, Area, BaseStatus, Code, HoldState, Id, JobState, LeaseGuard, MemberState,
    Millis, OfferState, Outline, Ping, Policy, Reply, Request, Timestamp,
};

pub const COURIERS: usize = 5;
pub const JOBS: u64 = 5;
pub const FIRST_LIMIT: u64 = 4;

/// A set of test objects on a server. Namespaces of different numbers share no id and no area, so one
/// server can hold many.
#[derive(Debug, Clone, Copy)]
pub struct Namespace(pub u64);

/// A request that a test can make. Each offer carries one job and holds one unit of the counter.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Step {
    /// A ping from inside the lot.
    Arrive {
        courier: usize,
        at: Timestamp,
    },
    /// A ping from a tracker that has no fix.
    LoseFix {
        courier: usize,
        at: Timestamp,
    },
    /// Sets the queue to the first `len` of `order`, who have joined a millisecond apart from `since` on.
    SetQueue {
        order: [usize; COURIERS],
        len: usize,
        since: Timestamp,
        version: u64,
    },
    SetStatus {
        courier: usize,
        status: BaseStatus,
        version: u64,
    },
    Offer {
        courier: usize,
        job: u64,
        life_ms: i64,
        version: Option<u64>,
        token: Option<u64>,
    },
    Reserve {
        job: u64,
        life_ms: i64,
    },
    Accept(u64),
    Decline(u64),
    Complete(u64),
    Hold {
        hold: u64,
        amount: u64,
        life_ms: i64,
    },
    Confirm(u64),
    Release(u64),
    Raise,
    Acquire {
        holder: u64,
        life_ms: i64,
    },
    Resign {
        token: u64,
    },
    ReadCourier(usize),
    ReadOffer(u64),
    ReadJob(u64),
    ReadHold(u64),
    ReadCounter,
    ReadLease,
    ReadQueue,
}

/// As much of a reply as the model predicts.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Outcome {
    Pinged,
    Refused(Code),
    Courier {
        version: u64,
        status: BaseStatus,
        offer: Option<u64>,
        jobs: Vec<u64>,
    },
    Offer {
        id: u64,
        courier: usize,
        state: OfferState,
    },
    Job {
        state: JobState,
        courier: usize,
    },
    Hold(HoldState),
    Counter {
        limit: u64,
        held: u64,
        confirmed: u64,
    },
    Token(u64),
    QueueSet {
        length: usize,
    },
    /// Each member, and whether it is reserved.
    Queue(Vec<(usize, bool)>),
}

impl Namespace {
    /// The requests that create the state of [`Model::new`](crate::Model::new). Each must be
    /// answered before the next is sent.
    pub fn setup_requests(self, at: Timestamp) -> Vec<Request> {
        let (lat, lng) = self.lot();
        let policy = Policy::builder()
            .dwell(Millis::new(0))
            .cooldown(Millis::new(0))
            .heartbeat(Millis::from_secs(6 * 3600));
        let lot = Area::builder().area_id(self.id(0)).policy(policy.build());
        let lot = lot.outline(Outline::Circle { lat, lng, radius_m: 100.0 }).build();
        let area = protocol::PutAreas::builder().areas([lot]).build();
        let counter = protocol::SetCounter::builder().counter_id(self.id(0)).limit(FIRST_LIMIT);
        let couriers = (0..COURIERS).map(|courier| Ping::new(self.id(courier), at).into());
        [area.into(), counter.build().into()].into_iter().chain(couriers).collect()
    }

    pub fn request(self, step: Step) -> Request {
        let (own, life) = (self.id(0), |life_ms: i64| Millis::new(life_ms as u64));
        let capacity = |amount| [(self.id(0), amount)];
        macro_rules! make {
            ($kind:ident $(, $setter:ident = $value:expr)*) => {
                protocol::$kind::builder()$(.$setter($value))*.build().into()
            };
        }
        match step {
            Step::Arrive { courier, at } => {
                Ping::new(self.id(courier), at).at(self.lot().0, self.lot().1).into()
            }
            Step::LoseFix { courier, at } => Ping::new(self.id(courier), at).at(0.0, 0.0).into(),
            Step::SetQueue { order, len, since, version } => {
                let listed =
                    order[..len].iter().zip(since.unix_ms()..).map(|(courier, joined_ms)| {
                        let listed =
                            protocol::ListedCourier::builder().courier_id(self.id(courier));
                        listed.joined_at(Timestamp::from_unix_ms(joined_ms)).build()
                    });
                make!(
                    SetQueue,
                    area_id = &own,
                    queue_version = version,
                    couriers = Vec::from_iter(listed),
                    author = own,
                    reason = "a test"
                )
            }
            Step::SetStatus { courier, status, version } => {
                make!(
                    SetStatus,
                    courier_id = self.id(courier),
                    status = status,
                    expected_version = version
                )
            }
            Step::Offer { courier, job, life_ms, version, token } => make!(
                MakeOffer,
                courier_id = self.id(courier),
                jobs = [self.id(job)],
                ttl = life(life_ms),
                capacity = capacity(1),
                maybe_expected_version = version,
                maybe_lease =
                    token.map(|token| LeaseGuard::builder().name(own).token(token).build())
            ),
            Step::Reserve { job, life_ms } => {
                make!(
                    ReserveNext,
                    area_id = own,
                    jobs = [self.id(job)],
                    ttl = life(life_ms),
                    capacity = capacity(1)
                )
            }
            Step::Accept(offer) => make!(AcceptOffer, offer_id = offer),
            Step::Decline(offer) => make!(DeclineOffer, offer_id = offer),
            Step::Complete(job) => make!(CompleteJob, job_id = self.id(job)),
            Step::Hold { hold, amount, life_ms } => {
                make!(
                    PlaceHold,
                    hold_id = self.id(hold),
                    amounts = capacity(amount),
                    ttl = life(life_ms)
                )
            }
            Step::Confirm(hold) => make!(ConfirmHold, hold_id = self.id(hold)),
            Step::Release(hold) => make!(ReleaseHold, hold_id = self.id(hold)),
            Step::Raise => make!(RaiseCounter, counter_id = own, amount = 1),
            Step::Acquire { holder, life_ms } => {
                make!(AcquireLease, name = own, holder = holder, ttl = life(life_ms))
            }
            Step::Resign { token } => make!(ReleaseLease, name = own, token = token),
            Step::ReadCourier(courier) => make!(GetCourier, courier_id = self.id(courier)),
            Step::ReadOffer(offer) => make!(GetOffer, offer_id = offer),
            Step::ReadJob(job) => make!(GetJob, job_id = self.id(job)),
            Step::ReadHold(hold) => make!(GetHold, hold_id = self.id(hold)),
            Step::ReadCounter => make!(GetCounter, counter_id = own),
            Step::ReadLease => make!(GetLease, name = own),
            Step::ReadQueue => make!(ReadQueue, area_id = own),
        }
    }

    fn id(self, number: impl std::fmt::Display) -> Id {
        Id::new(format!("{}/{number}", self.0)).expect("it is short")
    }

    fn lot(self) -> (f64, f64) {
        (1.0 + (self.0 / 1000) as f64 / 10.0, (self.0 % 1000) as f64 / 10.0)
    }
}

pub(crate) fn number<T: std::str::FromStr>(id: &Id) -> T {
    let parsed = id.as_str().split_once('/').and_then(|(_, number)| number.parse().ok());
    parsed.expect("the server returns the ids that it was given")
}

impl From<&Reply> for Outcome {
    fn from(reply: &Reply) -> Self {
        match reply {
            Reply::Ping(_) => Self::Pinged,
            Reply::Refused(refusal) => Self::Refused(refusal.code),
            Reply::Courier(courier) => Self::Courier {
                version: courier.version,
                status: courier.base_status,
                offer: courier.offer_id,
                jobs: courier.jobs.iter().map(number).collect(),
            },
            Reply::Offer(offer) => Self::Offer {
                id: offer.offer_id,
                courier: number(&offer.courier_id),
                state: offer.state,
            },
            Reply::Reservation(reservation) => Self::Offer {
                id: reservation.offer_id,
                courier: number(&reservation.courier_id),
                state: OfferState::Live,
            },
            Reply::Job(job) => Self::Job { state: job.state, courier: number(&job.courier_id) },
            Reply::Hold(hold) => Self::Hold(hold.state),
            Reply::Counter(counter) => Self::Counter {
                limit: counter.limit,
                held: counter.held,
                confirmed: counter.confirmed,
            },
            Reply::Lease(lease) => Self::Token(lease.token),
            Reply::QueueChanges(queue) => Self::QueueSet { length: queue.length as usize },
            Reply::Queue(queue) => Self::Queue(
                (queue.couriers.iter())
                    .map(|member| {
                        (number(&member.courier_id), member.state == MemberState::Reserved)
                    })
                    .collect(),
            ),
            other => panic!("no step is answered with {other:?}"),
        }
    }
}
