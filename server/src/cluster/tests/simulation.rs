//! Whole nodes on turmoil's network and clock and on simulated disks, through seeded faults.
//!
//! Clients reach every node and ask any, so a leader that has been cut off is asked all the time.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::join_all;
use hexrank_protocol::{Reply, Request, Timestamp};
use hexrank_testkit::{COURIERS, History, Outcome, SimulatedDisk, Town, effort};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};
use turmoil::Sim;
use turmoil::net::{TcpListener, TcpStream};

use crate::Config;
use crate::access::Rights;
use crate::clock::SIMULATED;
use crate::cluster::Member;
use crate::cluster::link::{Channel, Dial, Socket};
use crate::engine::{Attempt, image};
use crate::node::{Caller, Intake, ReplyTo, Router};

const PEERS_PORT: u16 = 1;
const CLIENTS_PORT: u16 = 2;
const START_MS: i64 = 1_800_000_000_000;
const SETTINGS: &str = "[storage]\nsegment_kb = 4\nsnapshot_after_kb = 8\n[remember]\nevents_kb = 1\narea_history = 4\n\
                        [couriers]\nlost_after_s = 3600\n";
const FAULT_LASTS: Duration = Duration::from_secs(3);
const RESUMES_WITHIN: Duration = Duration::from_secs(2);

type Members = Rc<RefCell<BTreeMap<u64, Arc<Member>>>>;

#[derive(Debug, Clone, Copy, PartialEq)]
enum Fault {
    /// Of the leader and, of five, another; so too the next three.
    Crash,
    PowerCut,
    Partition,
    /// Its messages are delayed, and then all arrive.
    Freeze,
    /// It can be heard, and cannot hear.
    Deafness,
    FollowerDown,
    /// The lead is handed to a node that has just been cut off.
    LostHeir,
    Loss,
    Blackout,
}

const FAULTS: [Fault; 9] = [
    Fault::Crash,
    Fault::PowerCut,
    Fault::Partition,
    Fault::Freeze,
    Fault::Deafness,
    Fault::FollowerDown,
    Fault::LostHeir,
    Fault::Loss,
    Fault::Blackout,
];

/// What the clients and the driver of faults tell each other.
#[derive(Default)]
struct Stage {
    is_at_work: Cell<bool>,
    is_over: Cell<bool>,
    commands: Cell<u64>,
    operations: Cell<usize>,
    heir: Cell<Option<(u64, u64)>>,
}

struct Client {
    nodes: u64,
    stage: Rc<Stage>,
    session: u128,
    sequence: Cell<u64>,
    random: RefCell<StdRng>,
    channel: RefCell<Option<Channel>>,
}

struct World<'a> {
    sim: Sim<'a>,
    members: Members,
    disks: BTreeMap<u64, SimulatedDisk>,
    stage: Rc<Stage>,
}

fn host(node_id: u64) -> String {
    format!("node{node_id}")
}

async fn serve(
    node_id: u64,
    nodes: u64,
    disk: SimulatedDisk,
    members: Members,
    stage: Rc<Stage>,
) -> turmoil::Result {
    let peers =
        Vec::from_iter((1..=nodes).map(|it| format!("{it}={}:{PEERS_PORT}", host(it)))).join(",");
    let config =
        Config::from_toml(&format!("{SETTINGS}[cluster]\nnode_id = {node_id}\npeers = '{peers}'"))?;
    let dial: Dial = Box::new(|address| {
        Box::pin(async { Ok(Box::new(TcpStream::connect(address).await?) as Box<dyn Socket>) })
    });
    let (member, intake) = Member::open(config, Arc::new(disk), Vec::new(), dial)?;
    members.borrow_mut().insert(node_id, member.clone());
    let (for_peers, for_clients) = (
        TcpListener::bind(("0.0.0.0", PEERS_PORT)).await?,
        TcpListener::bind(("0.0.0.0", CLIENTS_PORT)).await?,
    );
    let accept_peers = async {
        while let Ok((socket, _)) = for_peers.accept().await {
            let member = member.clone();
            tokio::spawn(
                async move { member.converse(member.greet(Box::new(socket)).await?).await },
            );
        }
    };
    let accept_clients = async {
        while let Ok((socket, _)) = for_clients.accept().await {
            tokio::spawn(answer(member.clone(), intake.clone(), Channel::new(Box::new(socket))));
        }
    };
    let hand_over = async {
        loop {
            sleep(Duration::from_millis(10)).await;
            if let Some((_, heir)) = stage.heir.get().filter(|(from, _)| *from == node_id) {
                stage.heir.set(None);
                member.hand_over(&member.joined.get().unwrap().raft, heir).await;
            }
        }
    };
    tokio::select! {
        error = member.run() => Err(error.into()),
        _ = async { tokio::join!(accept_peers, accept_clients, hand_over) } => unreachable!(),
    }
}

async fn answer(member: Arc<Member>, intake: Intake, mut channel: Channel) -> io::Result<()> {
    loop {
        let (attempt, request): (Attempt, Request) = channel.receive(u64::MAX).await?;
        let ((sender, later), mut batch) = (oneshot::channel(), Vec::new());
        let at_once = {
            let mut router = Router::new(&member.node, member.node.clock.now(), Rights::ALL);
            let routed =
                router.route(Ok(request), Caller { attempt: Some(attempt), is_waiting: false });
            routed.or_defer(&mut batch, || ReplyTo::Http(sender))
        };
        intake.send(batch);
        let reply = match at_once {
            Some(reply) => reply,
            None => later.await.expect("all work is answered"),
        };
        channel.send(&reply).await?;
    }
}

impl Client {
    /// It keeps to a node for as long as that answers, and now and then tries another all the same.
    async fn ask(&self, request: Request) -> Reply {
        let sequence = self.sequence.replace(self.sequence.get() + 1);
        let (attempt, pause) =
            (Attempt { session: self.session, sequence, confirmed: sequence }, self.pick(60));
        sleep(Duration::from_millis(pause)).await;
        loop {
            let (kept, node_id) =
                (self.channel.take().filter(|_| self.pick(10) > 1), self.pick(self.nodes));
            let exchange = async {
                let mut channel = match kept {
                    Some(channel) => channel,
                    None => Channel::new(Box::new(
                        TcpStream::connect((host(node_id), CLIENTS_PORT)).await?,
                    )),
                };
                channel.send(&(attempt, &request)).await?;
                channel.receive::<Reply>(u64::MAX).await.map(|reply| (channel, reply))
            };
            if let Ok(Ok((channel, reply))) = timeout(Duration::from_millis(500), exchange).await
                && !reply.is_transient()
            {
                self.channel.replace(Some(channel));
                self.stage
                    .commands
                    .update(|it| it + u64::from(matches!(request, Request::Command(..))));
                return reply;
            }
            sleep(Duration::from_millis(10)).await;
        }
    }

    fn pick(&self, most: u64) -> u64 {
        self.random.borrow_mut().random_range(1..=most)
    }
}

async fn dispatch(nodes: u64, towns: u64, mut random: StdRng, stage: Rc<Stage>) -> turmoil::Result {
    let clients = Vec::from_iter((1..=COURIERS as u128).map(|session| {
        let (random, stage) = (StdRng::from_rng(&mut random).into(), stage.clone());
        Client {
            nodes,
            stage,
            session,
            sequence: Cell::new(1),
            random,
            channel: RefCell::default(),
        }
    }));
    let asks =
        Vec::from_iter(clients.iter().map(|client| async |request| client.ask(request).await));
    let (mut numbers, mut audits) = ((0, 0), Vec::new());
    for town in (0..towns).map(Town) {
        let history = History::found(&asks[0], town, SIMULATED.get().unwrap().1, numbers).await;
        stage.is_at_work.set(true);
        let work = |(courier, ask)| {
            history.work(ask, courier, StdRng::from_rng(&mut random), || stage.is_at_work.get())
        };
        join_all(asks.iter().enumerate().map(work)).await;
        audits.push((town, history.audit(&asks[0]).await));
        stage.operations.update(|it| it + history.count());
        numbers = history.check();
    }
    for (town, audit) in audits {
        for (read, outcome) in audit {
            assert_eq!(
                Outcome::from(&asks[0](town.request(read)).await),
                outcome,
                "later faults changed {read:?} in {town:?}"
            );
        }
    }
    assert!(numbers.0 >= 5 * towns, "hardly an offer was made");
    stage.is_over.set(true);
    Ok(())
}

impl World<'_> {
    fn step(&mut self) {
        let age = self.sim.elapsed().as_millis() as i64;
        SIMULATED.set(Some((age, Timestamp::from_unix_ms(START_MS + age))));
        self.sim.step().unwrap();
    }

    fn run_until(&mut self, is_done: impl Fn(&Self) -> bool) {
        let limit = self.sim.elapsed() + Duration::from_secs(120);
        while !is_done(self) {
            assert!(self.sim.elapsed() < limit, "the cluster is stuck");
            self.step();
        }
    }

    /// Returns the longest time in which no command was answered.
    fn run_for(&mut self, time: Duration) -> Duration {
        let (end, mut last, mut longest) = (
            self.sim.elapsed() + time,
            (self.stage.commands.get(), self.sim.elapsed()),
            Duration::ZERO,
        );
        while self.sim.elapsed() < end {
            self.step();
            longest = longest.max(self.sim.elapsed() - last.1);
            if self.stage.commands.get() > last.0 {
                last = (self.stage.commands.get(), self.sim.elapsed());
            }
        }
        longest
    }

    fn leader(&self) -> Option<u64> {
        let members = self.members.borrow();
        members
            .iter()
            .find(|(_, it)| it.node.metrics.cluster.leading.get() == 1)
            .map(|(node_id, _)| *node_id)
    }

    /// Returns the longest pause in writes, if a majority was left.
    fn suffer(&mut self, fault: Fault, random: &mut StdRng) -> Option<Duration> {
        self.run_until(|it| it.leader().is_some());
        let (leader, all) = (self.leader().unwrap(), Vec::from_iter(self.disks.keys().copied()));
        let followers = Vec::from_iter(all.iter().copied().filter(|it| *it != leader));
        let followers = Vec::from_iter(followers.sample(random, all.len() / 2).copied());
        let struck = match fault {
            Fault::Blackout | Fault::Loss => all.clone(),
            Fault::FollowerDown | Fault::LostHeir => followers.clone(),
            _ => [&[leader], &followers[1..]].concat(),
        };
        let links = Vec::from_iter(
            struck
                .iter()
                .flat_map(|a| all.iter().filter(move |b| a != *b).map(|b| (host(*a), host(*b)))),
        );
        let crashes =
            matches!(fault, Fault::Crash | Fault::PowerCut | Fault::FollowerDown | Fault::Blackout);
        for (a, b) in links.iter().map(|(a, b)| (&**a, &**b)) {
            match fault {
                Fault::Partition | Fault::LostHeir => self.sim.partition(a, b),
                Fault::Freeze => self.sim.hold(a, b),
                Fault::Deafness => self.sim.partition_oneway(b, a),
                Fault::Loss => self.sim.set_link_fail_rate(a, b, 0.02),
                _ => {}
            }
        }
        for node_id in struck.iter().filter(|_| crashes) {
            self.sim.crash(host(*node_id));
            self.members.borrow_mut().remove(node_id);
            if fault != Fault::Crash {
                self.disks[node_id].cut_power();
            }
        }
        self.stage.heir.set((fault == Fault::LostHeir).then_some((leader, followers[0])));

        let pause = self.run_for(FAULT_LASTS);
        for (a, b) in links.iter().map(|(a, b)| (&**a, &**b)) {
            self.sim.set_link_fail_rate(a, b, 0.0);
            if fault == Fault::Freeze { self.sim.release(a, b) } else { self.sim.repair(a, b) }
        }
        struck.iter().filter(|_| crashes).for_each(|it| self.sim.bounce(host(*it)));
        (struck.len() < all.len()).then_some(pause)
    }

    /// Each node's last entry and its state, unless one is busy.
    fn states(&self) -> Option<Vec<(u64, Vec<u8>)>> {
        let state = |member: &Arc<Member>| {
            let replica = member.machine.lock().now_or_never()?;
            let frozen = replica.freeze();
            Some((replica.applied?.index, image::canonical(&frozen.state, &frozen.roster)))
        };
        self.members.borrow().values().map(state).collect()
    }
}

/// Returns the operations, and each pause in writes.
fn simulate(seed: u64) -> (usize, Vec<(Duration, Fault)>) {
    let (mut random, nodes) = (StdRng::seed_from_u64(seed), if seed % 3 == 2 { 5 } else { 3 });
    let mut builder = turmoil::Builder::new();
    builder
        .rng_seed(seed)
        .simulation_duration(Duration::from_secs(3600))
        .tcp_capacity(4096)
        .enable_random_order();
    let sim = builder.max_message_latency(Duration::from_millis(8)).repair_rate(0.2).build();
    let disks = (1..=nodes).map(|it| (it, SimulatedDisk::new(seed + it))).collect();
    let mut world = World { sim, members: Members::default(), disks, stage: Rc::default() };
    for (node_id, disk) in world.disks.clone() {
        let (members, stage) = (world.members.clone(), world.stage.clone());
        world.sim.host(host(node_id), move || {
            serve(node_id, nodes, disk.clone(), members.clone(), stage.clone())
        });
    }
    let faults = Vec::from_iter(FAULTS.sample(&mut random, FAULTS.len()).copied());
    world.sim.client(
        "clients",
        dispatch(nodes, faults.len() as u64, StdRng::from_rng(&mut random), world.stage.clone()),
    );

    let mut pauses = Vec::new();
    for fault in faults {
        world.run_until(|it| it.stage.is_at_work.get());
        world.run_for(Duration::from_millis(random.random_range(300..1200)));
        pauses.extend(world.suffer(fault, &mut random).map(|pause| (pause, fault)));
        world.run_for(Duration::from_secs(1));
        world.stage.is_at_work.set(false);
    }
    world.run_until(|it| it.stage.is_over.get());
    let states = loop {
        world.run_for(Duration::from_millis(70));
        if let Some(states) = world.states().filter(|all| all.iter().all(|it| it.0 == all[0].0)) {
            break states;
        }
    };
    assert!(
        states.len() == nodes as usize && states.iter().all(|it| *it == states[0]),
        "the nodes differ"
    );
    (world.stage.operations.get(), pauses)
}

#[test]
fn through_any_faults_histories_are_linearizable_and_writes_resume() {
    let (first, mut operations, mut pauses) = (effort("HEXRANK_SEED", 0), 0, Vec::new());
    for seed in first..first + effort("HEXRANK_CLUSTER_SEEDS", 6) {
        println!("HEXRANK_SEED={seed}");
        let (more, own) = simulate(seed);
        assert!(own.iter().all(|(pause, _)| *pause < RESUMES_WITHIN), "{own:?}");
        operations += more;
        pauses.extend(own.into_iter().filter(|(_, fault)| *fault != Fault::FollowerDown));
    }
    pauses.sort_by_key(|(pause, _)| *pause);
    println!(
        "{operations} operations, {} lost leaders, median pause {:?}, longest {:?}",
        pauses.len(),
        pauses[pauses.len() / 2].0,
        pauses.last()
    );
}
