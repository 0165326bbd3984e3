//! Checks linearizability: the replies to concurrent clients must be ones that a single server,
//! which never failed, could have given one command at a time. The model covers every place in the
//! queue and every fencing token.

use std::cell::{Cell, RefCell};

use hexrank_protocol::{Reply, Request, Timestamp};
use rand::RngExt;
use rand::rngs::StdRng;

use crate::{Dispatcher, Model, Namespace, Outcome, Step};

/// Offers, holds and leases last so long that none expires. The simulation of one server covers
/// deadlines.
const LIFE_MS: i64 = 3_600_000;

#[derive(Debug, Clone)]
enum Entry {
    SetUp(Box<Model>),
    Answered(Step, Outcome),
}

#[derive(Debug, Clone)]
struct Specification;

impl porcupine_rs::Model for Specification {
    type State = Model;
    type Op = Entry;
    type Metadata = ();

    fn init() -> Model {
        Model::new(0, 0)
    }

    fn step(state: &Model, entry: &Entry) -> (bool, Model) {
        match entry {
            Entry::SetUp(model) => (true, Model::clone(model)),
            Entry::Answered(step, outcome) => {
                let mut state = state.clone();
                (state.apply(*step) == *outcome, state)
            }
        }
    }
}

/// The calls that all clients made in one namespace, with their starts and ends on one logical clock.
pub struct History {
    namespace: Namespace,
    started_at: Timestamp,
    dispatcher: RefCell<Dispatcher>,
    clock: Cell<i64>,
    operations: RefCell<Vec<porcupine_rs::Operation<Specification>>>,
}

impl History {
    /// Sets up the namespace on a server whose last offer id and fencing token are given.
    pub async fn set_up(
        ask: &impl AsyncFn(Request) -> Reply,
        namespace: Namespace,
        started_at: Timestamp,
        (last_offer, last_token): (u64, u64),
    ) -> Self {
        for request in namespace.setup_requests(started_at) {
            ask(request).await;
        }
        let dispatcher = Dispatcher::new(last_offer, last_token, LIFE_MS..LIFE_MS + 1).into();
        let history = Self {
            namespace,
            started_at,
            dispatcher,
            clock: Cell::new(0),
            operations: RefCell::default(),
        };
        history.add(history.tick(), Entry::SetUp(Model::new(last_offer, last_token).into()));
        history
    }

    fn tick(&self) -> i64 {
        self.clock.replace(self.clock.get() + 1)
    }

    fn add(&self, call_time: i64, op: Entry) {
        let (return_time, client_id, metadata) = (self.tick(), None, None);
        self.operations.borrow_mut().push(porcupine_rs::Operation {
            client_id,
            call_time,
            return_time,
            op,
            metadata,
        });
    }

    pub fn count(&self) -> usize {
        self.operations.borrow().len()
    }

    async fn perform(&self, ask: &impl AsyncFn(Request) -> Reply, step: Step) -> Outcome {
        let call_time = self.tick();
        let reply = ask(self.namespace.request(step)).await;
        self.dispatcher.borrow_mut().learn(&reply);
        self.add(call_time, Entry::Answered(step, (&reply).into()));
        (&reply).into()
    }

    /// Makes random calls as one client. Each client pings for a courier of its own, so that the
    /// courier's times only rise.
    pub async fn work(
        &self,
        ask: &impl AsyncFn(Request) -> Reply,
        courier: usize,
        mut random: StdRng,
        should_continue: impl Fn() -> bool,
    ) {
        // Lock-free reads are atomic for one object at a time, so each namespace reads only one object
        // while commands run.
        let read = [Step::ReadCounter, Step::ReadQueue, Step::ReadCourier(0)]
            [self.namespace.0 as usize % 3];
        let mut last_ms = self.started_at.unix_ms();
        while should_continue() {
            last_ms += 1;
            let step = match random.random_range(0..10) {
                0 | 1 => Step::Arrive { courier, at: Timestamp::from_unix_ms(last_ms) },
                2 => read,
                _ => self.dispatcher.borrow_mut().command(&mut random),
            };
            self.perform(ask, step).await;
        }
    }

    /// Reads every object that any call has named, and returns the reads with their outcomes.
    pub async fn audit(&self, ask: &impl AsyncFn(Request) -> Reply) -> Vec<(Step, Outcome)> {
        let named = |operation: &porcupine_rs::Operation<Specification>| match operation.op {
            Entry::Answered(_, Outcome::Offer { id, .. }) => Some(Step::ReadOffer(id)),
            Entry::Answered(Step::Hold { hold, .. }, _) => Some(Step::ReadHold(hold)),
            _ => None,
        };
        let mut reads = Model::new(u64::from(u32::MAX), 0).audit();
        for read in self.operations.borrow().iter().filter_map(named) {
            reads.extend((!reads.contains(&read)).then_some(read));
        }
        let mut found = Vec::new();
        for read in reads {
            found.push((read, self.perform(ask, read).await));
        }
        found
    }

    /// Panics unless the history is linearizable. Returns the last offer id and fencing token, for
    /// the next namespace.
    pub fn check(self) -> (u64, u64) {
        let (dispatcher, operations) = (self.dispatcher.into_inner(), self.operations.into_inner());
        assert!(
            porcupine_rs::check_operations(&operations),
            "{:?} is not linearizable: {operations:?}",
            self.namespace
        );
        (dispatcher.last_offer, dispatcher.last_token)
    }
}
