//! The server without its threads and sockets: the real router, writer, engine and logs.

use std::sync::Arc;

use crossbeam_channel::Receiver;
use hexrank_persistence::Error;
use hexrank_protocol::{Reply, Request};
use hexrank_testkit::SimulatedDisk;
use tokio::sync::oneshot;

use crate::Config;
use crate::access::Rights;
use crate::clock::Tick;
use crate::engine::Attempt;
use crate::node::{Caller, Intake, Node, ReplyTo, Router};
use crate::storage::{Chore, Chores, Housekeeper, Recovered, recover};
use crate::writer::Writer;

/// Files so small that a few rounds fill a segment, and a few segments bring a snapshot.
const CONFIG: &str =
    "[storage]\nsegment_kb = 2\nsnapshot_after_kb = 1\n[remember]\nevents_kb = 1\narea_history = 4";

pub struct Process {
    node: Arc<Node>,
    writer: Writer,
    housekeeper: Housekeeper,
    chores: [Receiver<Chore>; 2],
}

/// A reply, if the process lives to give it.
pub type Awaited = oneshot::Receiver<Reply>;

impl Process {
    pub fn start(disk: &SimulatedDisk) -> Result<Self, Error> {
        let (chores, queues) = Chores::new();
        let Recovered { node, decider, decisions, traces } =
            recover(Config::from_toml(CONFIG).unwrap(), Arc::new(disk.clone()), chores)?;
        let writer = Writer::new(node.clone(), decider, decisions, Vec::new())?;
        // Nobody is absent for long enough to be forgotten, so it has nothing to send.
        let housekeeper = Housekeeper::new(node.clone(), Some(traces), Intake::new(None).0);
        Ok(Self { node, writer, housekeeper, chores: queues })
    }

    pub fn tick(&self) -> Tick {
        self.node.clock.tick()
    }

    pub fn snapshots(&self) -> u64 {
        self.node.metrics.snapshots.get()
    }

    /// Serves the requests in one round of the writer.
    pub fn serve(
        &mut self,
        requests: impl IntoIterator<Item = (Request, Option<Attempt>)>,
        replies: &mut Vec<Awaited>,
    ) {
        let (mut router, mut works) =
            (Router::new(&self.node, self.node.clock.now(), Rights::ALL), Vec::new());
        for (request, attempt) in requests {
            let (sender, awaited) = oneshot::channel();
            let (mut sender, caller) = (Some(sender), Caller { attempt, is_waiting: false });
            let routed = router.route(Ok(request), caller);
            if let Some(reply) =
                routed.or_defer(&mut works, || ReplyTo::Http(sender.take().unwrap()))
            {
                sender.unwrap().send(reply).unwrap();
            }
            replies.push(awaited);
        }
        self.writer.round(&mut works, false);
    }

    pub fn do_chore(&self, queue: usize) {
        self.chores[queue].try_iter().take(1).for_each(|chore| chore());
    }

    pub fn save_positions(&mut self) {
        self.housekeeper.take_turn();
    }

    pub fn stop(self) -> Result<(), Error> {
        let finish_chores =
            || self.chores.iter().flat_map(Receiver::try_iter).for_each(|chore| chore());
        finish_chores();
        let sealed = self.writer.close();
        finish_chores();
        self.housekeeper.into_traces().unwrap().close().and(sealed)
    }
}
