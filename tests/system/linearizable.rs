//! Concurrent clients, a proxy that cuts replies short, and SIGKILL: what the clients were told must
//! be what one server that never failed could have told them, one command at a time.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use futures_util::future::{join, join_all};
use hexrank_client::{Client, Error, Operation, Reply, Request, Timestamp};
use hexrank_testkit::{COURIERS, Dispatcher, Model, Outcome, Step, Town, effort};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use rustix::process::Signal;

use crate::Served;
use crate::client::proxy;

/// Nothing runs out during the test. The simulation covers deadlines.
const LIFE_MS: i64 = 3_600_000;

/// Any request, with its reply as it is.
struct Raw(Request);

struct RawReply(Reply);

impl From<Raw> for Request {
    fn from(Raw(request): Raw) -> Self {
        request
    }
}

impl TryFrom<Reply> for RawReply {
    type Error = Reply;

    fn try_from(reply: Reply) -> Result<Self, Reply> {
        Ok(Self(reply))
    }
}

impl Operation for Raw {
    type Output = RawReply;
}

pub async fn ask(client: &Client, request: Request) -> Result<Reply, Error> {
    client.call(Raw(request)).await.map(|RawReply(reply)| reply)
}

#[derive(Debug, Clone)]
enum Entry {
    Found(Box<Model>),
    Told(Step, Outcome),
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
            Entry::Found(model) => (true, Model::clone(model)),
            Entry::Told(step, outcome) => {
                let mut state = state.clone();
                (state.apply(*step) == *outcome, state)
            }
        }
    }
}

/// What all clients did in one town, on one count of calls and returns.
struct History {
    town: Town,
    dispatcher: RefCell<Dispatcher>,
    clock: Cell<i64>,
    operations: RefCell<Vec<porcupine_rs::Operation<Specification>>>,
}

impl History {
    fn new(town: Town, (last_offer, last_token): (u64, u64)) -> Self {
        let dispatcher = Dispatcher::new(last_offer, last_token, LIFE_MS..LIFE_MS + 1).into();
        let history =
            Self { town, dispatcher, clock: Cell::new(0), operations: RefCell::default() };
        history.add(history.tick(), Entry::Found(Model::new(last_offer, last_token).into()));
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

    fn len(&self) -> usize {
        self.operations.borrow().len()
    }

    async fn perform(&self, client: &Client, step: Step) -> Outcome {
        let call_time = self.tick();
        let reply = ask(client, self.town.request(step)).await.unwrap();
        self.dispatcher.borrow_mut().learn(&reply);
        self.add(call_time, Entry::Told(step, (&reply).into()));
        (&reply).into()
    }

    /// Each client pings for one courier, so that its times only rise.
    async fn work(&self, client: &Client, courier: usize, mut random: StdRng, until_len: usize) {
        // Reads without a lock are atomic one object at a time, so a town has them for one only.
        let read =
            [Step::ReadCounter, Step::ReadQueue, Step::ReadCourier(0)][self.town.0 as usize % 3];
        let mut last_ms = Timestamp::now().unix_ms();
        while self.len() < until_len {
            last_ms += 1;
            let step = match random.random_range(0..10) {
                0 | 1 => Step::Arrive { courier, at: Timestamp::from_unix_ms(last_ms) },
                2 => read,
                _ => self.dispatcher.borrow_mut().command(&mut random),
            };
            self.perform(client, step).await;
        }
    }

    /// Reads everything that was named, and returns the reads with their outcomes.
    async fn audit(&self, client: &Client) -> Vec<(Step, Outcome)> {
        let named = |operation: &porcupine_rs::Operation<Specification>| match operation.op {
            Entry::Told(_, Outcome::Offer { id, .. }) => Some(Step::ReadOffer(id)),
            Entry::Told(Step::Hold { hold, .. }, _) => Some(Step::ReadHold(hold)),
            _ => None,
        };
        let mut reads = Model::new(u64::from(u32::MAX), 0).audit();
        for read in self.operations.borrow().iter().filter_map(named) {
            reads.extend((!reads.contains(&read)).then_some(read));
        }
        let mut found = Vec::new();
        for read in reads {
            found.push((read, self.perform(client, read).await));
        }
        found
    }
}

#[tokio::test]
async fn histories_are_linearizable_through_kills_and_cut_connections() {
    let mut server = Served::configured(
        "io_threads = 2\n[storage]\nsegment_kb = 16\nsnapshot_after_kb = 16\n[remember]\nevents_kb = 1\n\
         [couriers]\noutage_over = 1000000",
    );
    let (retarget, target) = tokio::sync::watch::channel(server.listen.clone());
    let mut clients = Vec::new();
    for reply_bytes in [400, 700, 1500, u64::MAX, u64::MAX] {
        let client = Client::connect(proxy(target.clone(), reply_bytes).await.0).await.unwrap();
        clients.push(client.with_timeout(Duration::from_secs(120)));
    }
    let (steady, mut random) =
        (&clients[COURIERS - 1], StdRng::seed_from_u64(effort("HEXRANK_SEED", 0)));
    let (mut numbers, mut audits, mut operations) = ((0, 0), Vec::new(), 0);

    for town in (0..effort("HEXRANK_KILLS", 15)).map(Town) {
        for request in town.founding(Timestamp::now()) {
            ask(steady, request).await.unwrap();
        }
        let (history, kill_at) = (History::new(town, numbers), random.random_range(20..200));
        let workers = (0..).zip(&clients).map(|(courier, client)| {
            history.work(client, courier, StdRng::from_rng(&mut random), kill_at + 100)
        });
        let kill = async {
            while history.len() < kill_at {
                tokio::task::yield_now().await;
            }
            server.stop(Signal::KILL);
            server.resume().unwrap();
            retarget.send(server.listen.clone()).unwrap();
        };
        join(join_all(workers), kill).await;

        audits.push((town, history.audit(steady).await));
        let (dispatcher, history) =
            (history.dispatcher.into_inner(), history.operations.into_inner());
        (numbers, operations) =
            ((dispatcher.last_offer, dispatcher.last_token), operations + history.len());
        assert!(
            porcupine_rs::check_operations(&history),
            "{town:?} is not linearizable: {history:?}"
        );
    }

    for (town, audit) in &audits {
        for (read, outcome) in audit {
            let reply = ask(steady, town.request(*read)).await.unwrap();
            assert_eq!(Outcome::from(&reply), *outcome, "later kills changed {read:?} in {town:?}");
        }
    }
    println!("{} kills, {operations} operations, {} offers", audits.len(), numbers.0);
    assert!(numbers.0 >= 5 * audits.len() as u64, "hardly an offer was made");
}
