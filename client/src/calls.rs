//! The calls that await a reply: which to send, which to send again, and which have run out of time.

use std::collections::BTreeMap;
use std::time::Duration;

use hexrank_protocol::wire::FrameWriter;
use hexrank_protocol::{Reply, Request};
use tokio::sync::{OwnedSemaphorePermit, oneshot};
use tokio::time::Instant;

use crate::Error;

const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

/// Doubles with each failure. The jitter keeps clients that failed together from returning together.
pub fn pause_after(failures: u32) -> Duration {
    (FIRST_PAUSE * (1 << failures.min(8))).min(LONGEST_PAUSE).mul_f64(rand::random_range(0.5..1.0))
}

#[derive(Debug)]
pub struct Call(Box<Progress>);

#[derive(Debug)]
struct Progress {
    request: Request,
    deadline: Instant,
    reply: oneshot::Sender<Result<Reply, Error>>,
    _place: OwnedSemaphorePermit,
    stage: Stage,
    /// An earlier attempt went unanswered, and may have been applied.
    is_in_doubt: bool,
    refusals: u32,
}

#[derive(Debug)]
enum Stage {
    Unsent,
    Sent,
    /// The server could not take it just now.
    Paused {
        until: Instant,
        cause: String,
    },
}

impl Call {
    pub fn new(
        request: Request,
        deadline: Instant,
        reply: oneshot::Sender<Result<Reply, Error>>,
        place: OwnedSemaphorePermit,
    ) -> Self {
        let stage = Stage::Unsent;
        Self(Box::new(Progress {
            request,
            deadline,
            reply,
            _place: place,
            stage,
            is_in_doubt: false,
            refusals: 0,
        }))
    }

    fn finish(self, outcome: Result<Reply, Error>) {
        // The caller may have stopped waiting.
        let _ = self.0.reply.send(outcome);
    }

    fn time_out(self, trouble: Option<&str>) {
        let Progress { request, stage, is_in_doubt, .. } = &*self.0;
        let cause = match (stage, trouble) {
            (_, Some(trouble)) => format!("timed out: {trouble}"),
            (Stage::Paused { cause, .. }, None) => format!("timed out: {cause}"),
            _ => "timed out waiting for the server".to_owned(),
        };
        let may_have_applied =
            (*is_in_doubt || matches!(stage, Stage::Sent)) && !matches!(request, Request::Query(_));
        self.finish(Err(if may_have_applied {
            Error::Unknown(cause)
        } else {
            Error::NotApplied(cause)
        }));
    }
}

/// By request id, which is also the sequence number under which the server remembers an outcome.
#[derive(Default)]
pub struct Calls {
    waiting: BTreeMap<u64, Call>,
    last_id: u64,
    sent: usize,
}

impl Calls {
    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    pub fn expects_reply(&self) -> bool {
        self.sent > 0
    }

    /// Takes a new call, and sends it if there is a connection.
    pub fn add(&mut self, call: Call, output: Option<&mut FrameWriter>) {
        self.last_id += 1;
        self.waiting.insert(self.last_id, call);
        if let Some(output) = output {
            self.send(self.last_id, output);
        }
    }

    pub fn answer(&mut self, request_id: u64, reply: Reply) {
        // It is gone if it has timed out.
        let Some(mut call) = self.waiting.remove(&request_id) else { return };
        self.sent -= usize::from(matches!(call.0.stage, Stage::Sent));
        match reply {
            Reply::Refused(refusal) if refusal.code.is_transient() => {
                let until = Instant::now() + pause_after(call.0.refusals);
                call.0.stage = Stage::Paused { until, cause: refusal.message };
                call.0.refusals += 1;
                self.waiting.insert(request_id, call);
            }
            reply => call.finish(Ok(reply)),
        }
    }

    pub fn connection_lost(&mut self) {
        for Call(call) in
            self.waiting.values_mut().filter(|call| matches!(call.0.stage, Stage::Sent))
        {
            (call.stage, call.is_in_doubt) = (Stage::Unsent, true);
        }
        self.sent = 0;
    }

    /// Sends, in their first order, all that are due to be sent or sent again.
    pub fn send_due(&mut self, now: Instant, output: &mut FrameWriter) {
        let due = self.waiting.iter().filter(|(_, call)| match call.0.stage {
            Stage::Unsent => true,
            Stage::Sent => false,
            Stage::Paused { until, .. } => until <= now,
        });
        for request_id in due.map(|(request_id, _)| *request_id).collect::<Vec<_>>() {
            self.send(request_id, output);
        }
    }

    /// `trouble` is why there is no connection, if there is none.
    pub fn expire(&mut self, now: Instant, trouble: Option<&str>) {
        for (_, call) in self.waiting.extract_if(.., |_, call| call.0.deadline <= now) {
            self.sent -= usize::from(matches!(call.0.stage, Stage::Sent));
            call.time_out(trouble);
        }
    }

    fn send(&mut self, request_id: u64, output: &mut FrameWriter) {
        let confirmed = self.waiting.first_key_value().map_or(request_id, |(oldest, _)| *oldest);
        let Some(Call(call)) = self.waiting.get_mut(&request_id) else { return };
        match output.push(confirmed, request_id, &call.request) {
            Ok(()) => (call.stage, self.sent) = (Stage::Sent, self.sent + 1),
            Err(refusal) => self.answer(request_id, refusal.into()),
        }
    }
}
