//! Whole nodes on turmoil's network and clock, and on simulated disks.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use hexrank_engine::SessionRequest;
use hexrank_engine::storage::canonical_snapshot;
use hexrank_persistence::Disk;
use hexrank_protocol::codec::{self, Decoder};
use hexrank_protocol::{Id, Timestamp};
use hexrank_testkit::SimulatedDisk;
use tokio::sync::oneshot;
use tokio::time::sleep;
use turmoil::Sim;
use turmoil::net::{TcpListener, TcpStream};

use crate::clock::SIMULATED;
use crate::cluster::ClusterMember;
use crate::cluster::link::{Channel, Dial, Socket};
use crate::cluster::member::view;
use crate::cluster::records::Leader;
use crate::config::Config;
use crate::handoff::{ReplyTo, WriterQueue};
use crate::node::Scope;
use crate::router::{Caller, Router};

pub const PEERS_PORT: u16 = 1;
pub const CLIENTS_PORT: u16 = 2;
const START_MS: i64 = 1_800_000_000_000;
const SETTINGS: &str = "[storage]\nsegment_kb = 4\nsnapshot_after_kb = 8\n[remember]\nevents_kb = 1\narea_history = 4\n\
                        [couriers]\nlost_after_s = 3600\n";

pub struct World<'a> {
    pub sim: Sim<'a>,
    pub disks: BTreeMap<u64, SimulatedDisk>,
    nodes: Rc<Nodes>,
}

#[derive(Default)]
struct Nodes {
    running: RefCell<BTreeMap<u64, Arc<ClusterMember>>>,
    /// The leader that is to hand over, and its successor.
    handover: Cell<Option<(u64, u64)>>,
    latest_leader: Cell<Option<Leader>>,
}

/// A session, the request's number in it, the fleet, and the request in protocol 2.
pub type Call = (u128, u64, Id, Vec<u8>);

pub fn host(node_id: u64) -> String {
    format!("node{node_id}")
}

impl World<'_> {
    /// There is a node for each `election_s`, and the first one leads at first.
    pub fn new(seed: u64, elections_s: &[f64]) -> Self {
        let mut sim = turmoil::Builder::new()
            .rng_seed(seed)
            .simulation_duration(Duration::from_secs(3600))
            .tcp_capacity(4096)
            .enable_random_order()
            .max_message_latency(Duration::from_millis(8))
            .repair_rate(0.2)
            .build();
        let disks = BTreeMap::from_iter(
            (1..=elections_s.len() as u64)
                .map(|node_id| (node_id, SimulatedDisk::new(seed + node_id))),
        );
        let peers = Vec::from_iter(
            disks.keys().map(|node_id| format!("{node_id}={}:{PEERS_PORT}", host(*node_id))),
        );
        let (peers, nodes) = (peers.join(","), Rc::<Nodes>::default());
        for ((node_id, disk), election_s) in disks.clone().into_iter().zip(elections_s) {
            let config = format!(
                "{SETTINGS}[cluster]\nnode_id = {node_id}\npeers = '{peers}'\nelection_s = {election_s}"
            );
            let nodes = nodes.clone();
            sim.host(host(node_id), move || {
                serve(Config::from_toml(&config).unwrap(), disk.clone(), nodes.clone())
            });
        }
        Self { sim, disks, nodes }
    }

    fn step(&mut self) {
        let age = self.sim.elapsed().as_millis() as i64;
        SIMULATED.set(Some((age, Timestamp::from_unix_ms(START_MS + age))));
        self.sim.step().unwrap();
    }

    pub fn run_until(&mut self, is_done: impl Fn(&Self) -> bool) {
        let limit = self.sim.elapsed() + Duration::from_secs(120);
        while !is_done(self) {
            assert!(self.sim.elapsed() < limit, "the cluster is stuck");
            self.step();
        }
    }

    pub fn run_for(&mut self, time: Duration) {
        let end = self.sim.elapsed() + time;
        self.run_until(|world| world.sim.elapsed() >= end);
    }

    pub fn leader(&self) -> Option<u64> {
        let running = self.nodes.running.borrow();
        let leader = running.values().find(|member| member.node.metrics.cluster.leading.get() == 1);
        leader.map(|member| member.node_id)
    }

    pub fn crash(&mut self, node_id: u64) {
        self.sim.crash(host(node_id));
        self.nodes.running.borrow_mut().remove(&node_id);
    }

    /// Starts a node again on an empty folder.
    pub fn empty(&mut self, node_id: u64) {
        self.crash(node_id);
        let disk = &self.disks[&node_id];
        disk.list().unwrap().iter().for_each(|name| disk.remove(name).unwrap());
        disk.sync_folder().unwrap();
        self.sim.bounce(host(node_id));
    }

    /// Whether a leader has committed a list of exactly this many nodes, all of them voters.
    pub fn has_voters(&self, count: usize) -> bool {
        let running = self.nodes.running.borrow();
        running.values().filter(|member| member.node.metrics.cluster.leading.get() == 1).any(
            |leader| {
                let now = view(&leader.joined.get().unwrap().raft);
                let members = now.membership_config.membership();
                *now.membership_config.log_id() <= now.last_applied
                    && members.nodes().count() == count
                    && matches!(&members.get_joint_config()[..], [voters] if voters.len() == count)
            },
        )
    }

    pub fn hand_over(&self, leader: u64, successor: u64) {
        self.nodes.handover.set(Some((leader, successor)));
    }

    /// Each node's last entry and its state, unless one is busy.
    pub fn states(&self) -> Option<Vec<(u64, Vec<u8>)>> {
        let state = |member: &Arc<ClusterMember>| {
            let replica = member.machine.lock().now_or_never()?;
            let of_fleets = replica.rounds().fleets().flat_map(|(fleet, engine)| {
                canonical_snapshot(engine.state(), &**fleet.positions.roster())
            });
            Some((replica.applied?.index, of_fleets.collect()))
        };
        self.nodes.running.borrow().values().map(state).collect()
    }
}

async fn serve(config: Config, disk: SimulatedDisk, nodes: Rc<Nodes>) -> turmoil::Result {
    let dial: Dial = Box::new(|address| {
        Box::pin(async { Ok(Box::new(TcpStream::connect(address).await?) as Box<dyn Socket>) })
    });
    let (member, writer_queue) = ClusterMember::open(config, Arc::new(disk), Vec::new(), dial)?;
    nodes.running.borrow_mut().insert(member.node_id, member.clone());
    let (for_peers, for_clients) = (
        TcpListener::bind(("0.0.0.0", PEERS_PORT)).await?,
        TcpListener::bind(("0.0.0.0", CLIENTS_PORT)).await?,
    );
    let accept_peers = async {
        while let Ok((socket, _)) = for_peers.accept().await {
            let member = member.clone();
            tokio::spawn(
                async move { member.serve_peer(member.greet(Box::new(socket)).await?).await },
            );
        }
    };
    let accept_clients = async {
        while let Ok((socket, _)) = for_clients.accept().await {
            tokio::spawn(answer(
                member.clone(),
                writer_queue.clone(),
                Channel::new(Box::new(socket)),
            ));
        }
    };
    let raft = || &member.joined.get().unwrap().raft;
    let hand_over = async {
        loop {
            sleep(Duration::from_millis(10)).await;
            if let Some((_, successor)) =
                nodes.handover.get().filter(|handover| handover.0 == member.node_id)
            {
                nodes.handover.set(None);
                member.hand_over(raft(), successor).await;
            }
        }
    };
    // Two leaders at once would show in a history only if a read happened to fall at that moment.
    let check_lease = async {
        loop {
            sleep(Duration::from_millis(10)).await;
            if member.node.is_leading() {
                let own = view(raft()).vote.leader_id;
                let latest = nodes.latest_leader.replace(Some(own));
                assert_eq!(
                    own.node_id, member.node_id,
                    "it serves reads, and has voted for another"
                );
                assert!(latest <= Some(own), "{own:?} serves reads, and {latest:?} has taken over");
            }
        }
    };
    tokio::select! {
        error = member.run() => Err(error.into()),
        _ = async { tokio::join!(accept_peers, accept_clients, hand_over, check_lease) } => unreachable!(),
    }
}

async fn answer(
    member: Arc<ClusterMember>,
    writer_queue: WriterQueue,
    mut channel: Channel,
) -> io::Result<()> {
    loop {
        let (session, sequence, fleet, request): Call = channel.receive(u64::MAX).await?;
        let session_request = SessionRequest { session, sequence, confirmed: sequence };
        let ((sender, later), mut batch) = (oneshot::channel(), Vec::new());
        let at_once = {
            let scope = Scope::unrestricted(&member.node, Some(fleet));
            let mut router = Router::new(&member.node, member.node.clock.now(), &scope);
            let routed = router.route(
                Ok(Decoder::strict(&request).read_whole()?),
                Caller {
                    session_request: Some(session_request),
                    is_waiting: false,
                    ..Caller::default()
                },
            );
            routed.or_defer(&mut batch, || ReplyTo::Http(sender))
        };
        writer_queue.send(batch);
        let reply = match at_once {
            Some(reply) => reply,
            None => later.await.expect("all work is answered").into(),
        };
        channel.send(&codec::to_vec(&reply)).await?;
    }
}
