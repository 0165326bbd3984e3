//! The server without its threads and sockets: the real router, writer, engine and logs.

use std::sync::Arc;

use crossbeam_channel::Receiver;
use hexrank_engine::{SessionRequest, Tick};
use hexrank_persistence::Error;
use hexrank_protocol::{Id, Request};
use hexrank_testkit::SimulatedDisk;
use tokio::sync::oneshot;

use crate::config::Config;
use crate::handoff::Answer;
use crate::handoff::{ReplyTo, WriterQueue};
use crate::maintenance::Maintenance;
use crate::node::{Node, Scope};
use crate::router::{Caller, Router};
use crate::storage::{BackgroundTask, BackgroundTasks};
use crate::writer::{Recovered, Writer, recover};

/// Files so small that a few rounds fill a segment, and a few segments bring a snapshot.
const CONFIG: &str =
    "[storage]\nsegment_kb = 2\nsnapshot_after_kb = 1\n[remember]\nevents_kb = 1\narea_history = 4";

pub struct Process {
    node: Arc<Node>,
    writer: Writer,
    maintenance: Maintenance,
    background_tasks: [Receiver<BackgroundTask>; 2],
}

/// A reply, if the process lives to give it.
pub type Awaited = oneshot::Receiver<Answer>;

impl Process {
    pub fn start(disk: &SimulatedDisk) -> Result<Self, Error> {
        let (background_tasks, queues) = BackgroundTasks::new();
        let Recovered { node, rounds, decisions, position_log } =
            recover(Config::from_toml(CONFIG).unwrap(), Arc::new(disk.clone()), background_tasks)?;
        let writer = Writer::new(node.clone(), rounds, decisions, Vec::new())?;
        // Nobody is absent for long enough to be forgotten, so it has nothing to send.
        let maintenance =
            Maintenance::new(node.clone(), Some(position_log), WriterQueue::new(None).0);
        Ok(Self { node, writer, maintenance, background_tasks: queues })
    }

    pub fn tick(&self) -> Tick {
        self.node.clock.tick()
    }

    /// The version of the fleet's only queue, read without a round.
    pub fn queue_version(&self, fleet: &str) -> u64 {
        let fleet = self.node.fleets.named(&Id::new(fleet).unwrap()).unwrap();
        fleet.published.queues.pin().values().next().unwrap().version
    }

    pub fn snapshots(&self) -> u64 {
        self.node.metrics.snapshots.get()
    }

    /// Serves the requests, each in the fleet that it names, in one round of the writer.
    pub fn serve(
        &mut self,
        requests: impl IntoIterator<Item = (&'static str, Request, Option<SessionRequest>)>,
        replies: &mut Vec<Awaited>,
    ) {
        let (now, mut works) = (self.node.clock.now(), Vec::new());
        for (fleet, request, session_request) in requests {
            let scope = Scope::unrestricted(&self.node, Some(Id::new(fleet).unwrap()));
            let mut router = Router::new(&self.node, now, &scope);
            let (sender, awaited) = oneshot::channel();
            let (mut sender, caller) =
                (Some(sender), Caller { session_request, is_waiting: false, ..Caller::default() });
            let routed = router.route(Ok(request), caller);
            if let Some(reply) =
                routed.or_defer(&mut works, || ReplyTo::Http(sender.take().unwrap()))
            {
                sender.unwrap().send(reply.into()).unwrap();
            }
            replies.push(awaited);
        }
        self.writer.accept(works);
        self.writer.round(false);
    }

    pub fn run_background_task(&self, queue: usize) {
        self.background_tasks[queue].try_iter().take(1).for_each(|task| task());
    }

    pub fn save_positions(&mut self) {
        self.maintenance.run_once();
    }

    pub fn stop(self) -> Result<(), Error> {
        let finish_tasks =
            || self.background_tasks.iter().flat_map(Receiver::try_iter).for_each(|task| task());
        finish_tasks();
        let sealed = self.writer.close();
        finish_tasks();
        self.maintenance.into_position_log().unwrap().close().and(sealed)
    }
}
