//! The task that owns the connection, and replaces it when it breaks.

use std::io;
use std::time::Duration;

use futures_util::future::OptionFuture;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::{Instant, Interval, MissedTickBehavior};

use crate::Error;
use crate::calls::{Call, Calls, pause_after};
use crate::link::{Link, Moved};
use crate::target::Target;

/// How often time limits are checked while calls are waiting. One timer serves them all.
const TICK: Duration = Duration::from_millis(10);
/// Calls taken in before the socket is looked at again.
const INTAKE_LEN: usize = 1024;
/// An election is over in about a second, and so pauses in a cluster stop doubling here.
const MAX_FAILURES_IN_CLUSTER: u32 = 3;

pub struct Driver {
    target: Target,
    stall_timeout: Duration,
    /// `None` once every client has been dropped.
    inbox: Option<UnboundedReceiver<Call>>,
    calls: Calls,
    ticks: Interval,
}

impl Driver {
    pub fn new(target: Target, stall_timeout: Duration, inbox: UnboundedReceiver<Call>) -> Self {
        let mut ticks = tokio::time::interval(TICK);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        Self { target, stall_timeout, inbox: Some(inbox), calls: Calls::default(), ticks }
    }

    pub async fn run(mut self, mut link: Link) {
        loop {
            let address = link.address.clone();
            let outcome = self.serve(link).await;
            self.calls.connection_lost();
            let next = match outcome {
                Ok(next) => next,
                Err(error) => {
                    self.reconnect(format!("lost the connection to {address}: {error}")).await
                }
            };
            let Some(next) = next else { return };
            link = next;
        }
    }

    fn is_needed(&self) -> bool {
        self.inbox.is_some() || !self.calls.is_empty()
    }

    /// Returns a connection to a newer leader, or `None` once the client is no longer needed.
    async fn serve(&mut self, mut link: Link) -> io::Result<Option<Link>> {
        let (mut intake, mut alive_at) = (Vec::new(), Instant::now());
        // A leader that is frozen or cut off says nothing, and neither does one with a long task.
        // So the connection is kept while the other nodes are asked.
        let (target, address, suspicion) =
            (self.target.clone(), link.address.clone(), self.stall_timeout / 6);
        let node_id = link.node_id;
        let look_around = async || loop {
            if let Ok(link) = target.open(suspicion, Some((&address, node_id))).await {
                return link;
            }
            tokio::time::sleep(suspicion / 4).await;
        };
        let mut looking = None;
        self.calls.send_due(alive_at, &mut link.output);
        // A call that timed out is owed its reply too, or short time limits would hide a dead peer.
        let mut is_owed = self.calls.expects_reply();
        while self.is_needed() {
            tokio::select! {
                () = receive(&mut self.inbox, &mut intake) => {
                    intake.drain(..).for_each(|call| self.calls.add(call, Some(&mut link.output)));
                }
                moved = link.exchange() => match moved? {
                    Moved::In => {
                        link.take_replies(|request_id, reply| match reply {
                            Ok(reply) => self.calls.answer(request_id, reply),
                            Err(error) => self.calls.fail_unreadable(request_id, &error),
                        })?;
                        if let Some(cause) = self.calls.leader_needed.take() {
                            return Err(io::Error::other(cause));
                        }
                        (is_owed, looking) = (false, None);
                    }
                    Moved::PartOut => alive_at = Instant::now(),
                    Moved::Out => {}
                },
                Some(leader) = OptionFuture::from(looking.as_mut()), if !self.calls.is_empty() => return Ok(Some(leader)),
                _ = self.ticks.tick(), if !self.calls.is_empty() => {
                    let now = Instant::now();
                    self.calls.expire(now, None);
                    self.calls.send_due(now, &mut link.output);
                    if is_owed && now - alive_at > self.stall_timeout {
                        return Err(io::Error::other("the server has gone silent"));
                    }
                    if is_owed && now - alive_at > suspicion && target.is_cluster() {
                        looking.get_or_insert_with(|| Box::pin(look_around()));
                    }
                }
            }
            if !is_owed && self.calls.expects_reply() {
                (is_owed, alive_at) = (true, Instant::now());
            }
        }
        Ok(None)
    }

    /// Tries for as long as calls are waiting. `None` once the client is no longer needed.
    async fn reconnect(&mut self, mut last_error: String) -> Option<Link> {
        let (target, stall_timeout) = (self.target.clone(), self.stall_timeout);
        let attempt = |failures: u32| {
            let target = &target;
            Box::pin(async move {
                let most = if target.is_cluster() { MAX_FAILURES_IN_CLUSTER } else { u32::MAX };
                tokio::time::sleep(pause_after(failures.min(most))).await;
                target.open(stall_timeout, None).await
            })
        };
        let (mut intake, mut failures, mut opening) = (Vec::new(), 0, attempt(0));
        let mut needed_at = Instant::now();
        while self.is_needed() {
            tokio::select! {
                () = receive(&mut self.inbox, &mut intake) => {
                    // An attempt that was left while nobody waited has gone stale.
                    if self.calls.is_empty() && needed_at.elapsed() > stall_timeout {
                        (failures, opening) = (0, attempt(0));
                    }
                    needed_at = Instant::now();
                    intake.drain(..).for_each(|call| self.calls.add(call, None));
                }
                opened = &mut opening, if !self.calls.is_empty() => match opened {
                    Ok(link) => {
                        self.calls.expire(Instant::now(), Some(&last_error));
                        return Some(link);
                    }
                    Err(error) => {
                        if let Error::Refused(refusal) = &error {
                            self.calls.refuse_all(refusal);
                        }
                        failures += 1;
                        (last_error, opening) = (error.to_string(), attempt(failures));
                    }
                },
                _ = self.ticks.tick(), if !self.calls.is_empty() => self.calls.expire(Instant::now(), Some(&last_error)),
            }
        }
        None
    }
}

/// Waits for calls, or for the last client to be dropped; after that, for ever.
async fn receive(inbox: &mut Option<UnboundedReceiver<Call>>, intake: &mut Vec<Call>) {
    let Some(receiver) = inbox else { return std::future::pending().await };
    if receiver.recv_many(intake, INTAKE_LEN).await == 0 {
        *inbox = None;
    }
}
