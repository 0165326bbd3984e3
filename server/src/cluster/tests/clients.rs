//! Dispatchers on the simulated network, who check what they are told.
//!
//! They reach every node, so a leader that has been cut off is asked all the time.

use std::cell::{Cell, RefCell};
use std::io;
use std::rc::Rc;
use std::time::Duration;

use futures_util::future::{join_all, select_all};
use hexrank_protocol::codec::{self, Decoder};
use hexrank_protocol::{Fleet, Id, PutFleet, Reply, Request};
use hexrank_testkit::{COURIERS, History, Namespace, Outcome};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use tokio::time::{sleep, timeout};
use turmoil::net::TcpStream;

use super::world::{CLIENTS_PORT, Call, host};
use crate::clock::SIMULATED;
use crate::cluster::link::Channel;

const PATIENCE: Duration = Duration::from_millis(500);
const ASK_AGAIN_AFTER: Duration = Duration::from_millis(20);

/// What the clients and the driver of faults tell each other.
#[derive(Default)]
pub struct Stage {
    pub is_at_work: Cell<bool>,
    pub is_over: Cell<bool>,
    pub commands: Cell<u64>,
    pub operations: Cell<usize>,
    /// The change that the operator is to make. It is taken away once it has been made.
    pub change: RefCell<Option<Request>>,
}

struct Client {
    nodes: u64,
    stage: Rc<Stage>,
    session: u128,
    sequence: Cell<u64>,
    random: RefCell<StdRng>,
    fleet: Id,
    channel: Cell<Option<Channel>>,
}

impl Client {
    fn new(nodes: u64, stage: Rc<Stage>, session: u128, random: StdRng, fleet: Id) -> Self {
        let (sequence, channel) = (Cell::new(1), Cell::default());
        Self { nodes, stage, session, sequence, random: random.into(), fleet, channel }
    }

    /// A client keeps to one node for as long as that answers, but now and then asks all of them.
    async fn ask(&self, request: Request) -> Reply {
        let sequence = self.sequence.replace(self.sequence.get() + 1);
        let call = &(self.session, sequence, self.fleet.clone(), codec::to_vec(&request));
        sleep(Duration::from_millis(self.pick(60))).await;
        let kept = self.channel.take().filter(|_| self.pick(10) > 1);
        let (channel, reply) =
            match exchange(async { kept.ok_or(io::ErrorKind::NotConnected.into()) }, call).await {
                Some(answered) => answered,
                // At once, like the client crate. One by one, the pause would be the time spent on dead nodes.
                None => {
                    select_all((1..=self.nodes).map(|node_id| Box::pin(insist(node_id, call))))
                        .await
                        .0
                }
            };
        self.channel.set(Some(channel));
        self.stage
            .commands
            .update(|count| count + u64::from(matches!(request, Request::Command(..))));
        reply
    }

    fn pick(&self, most: u64) -> u64 {
        self.random.borrow_mut().random_range(1..=most)
    }
}

async fn insist(node_id: u64, call: &Call) -> (Channel, Reply) {
    loop {
        let connect = async {
            Ok(Channel::new(Box::new(TcpStream::connect((host(node_id), CLIENTS_PORT)).await?)))
        };
        match exchange(connect, call).await {
            Some(answered) => return answered,
            None => sleep(ASK_AGAIN_AFTER).await,
        }
    }
}

/// Returns `None` unless the reply is final.
async fn exchange(
    channel: impl Future<Output = io::Result<Channel>>,
    call: &Call,
) -> Option<(Channel, Reply)> {
    let exchange = async {
        let mut channel = channel.await?;
        channel.send(call).await?;
        let reply: Vec<u8> = channel.receive(u64::MAX).await?;
        io::Result::Ok((channel, Decoder::strict(&reply).read_whole::<Reply>()?))
    };
    timeout(PATIENCE, exchange).await.ok()?.ok().filter(|(_, reply)| !reply.is_transient())
}

/// Works in one namespace after another, each for as long as the stage says. Half the seeds work in
/// the default fleet, and half in another.
pub async fn dispatch(
    nodes: u64,
    namespaces: u64,
    mut random: StdRng,
    stage: Rc<Stage>,
) -> turmoil::Result {
    let fleet = Id::new(if random.random_bool(0.5) { "north" } else { Fleet::DEFAULT }).unwrap();
    let clients = Vec::from_iter((1..=COURIERS as u128).map(|session| {
        Client::new(nodes, stage.clone(), session, StdRng::from_rng(&mut random), fleet.clone())
    }));
    let asks =
        Vec::from_iter(clients.iter().map(|client| async |request| client.ask(request).await));
    if fleet != Fleet::DEFAULT {
        let created = asks[0](PutFleet::builder().name(&fleet).build().into()).await;
        assert!(matches!(created, Reply::Fleet(_)), "{created:?}");
    }
    let (mut numbers, mut audits) = ((0, 0), Vec::new());
    for namespace in (0..namespaces).map(Namespace) {
        let history =
            History::set_up(&asks[0], namespace, SIMULATED.get().unwrap().1, numbers).await;
        stage.is_at_work.set(true);
        let work = |(courier, ask)| {
            history.work(ask, courier, StdRng::from_rng(&mut random), || stage.is_at_work.get())
        };
        join_all(asks.iter().enumerate().map(work)).await;
        audits.push((namespace, history.audit(&asks[0]).await));
        stage.operations.update(|count| count + history.count());
        numbers = history.check();
    }
    for (namespace, audit) in audits {
        for (read, outcome) in audit {
            assert_eq!(
                Outcome::from(&asks[0](namespace.request(read)).await),
                outcome,
                "later faults changed {read:?} in {namespace:?}"
            );
        }
    }
    assert!(numbers.0 >= 5 * namespaces, "hardly an offer was made");
    stage.is_over.set(true);
    Ok(())
}

/// Makes each change of the cluster that the stage asks for, and repeats it while it is refused.
pub async fn operate(nodes: u64, random: StdRng, stage: Rc<Stage>) -> turmoil::Result {
    let operator =
        Client::new(nodes, stage.clone(), u128::MAX, random, Id::new(Fleet::DEFAULT).unwrap());
    loop {
        sleep(ASK_AGAIN_AFTER).await;
        let change = stage.change.borrow().clone();
        if let Some(change) = change
            && matches!(operator.ask(change).await, Reply::Cluster(_))
        {
            stage.change.take();
        }
    }
}
