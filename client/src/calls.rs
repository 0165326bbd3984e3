//! The calls that await a reply: which to send, which to send again, and which have run out of time.

use std::collections::BTreeMap;
use std::time::Duration;

use hexrank_protocol::{Code, Refusal, Reply, Request};
use tokio::sync::{OwnedSemaphorePermit, oneshot};
use tokio::time::Instant;

use crate::Error;
use crate::link::Output;

const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

/// The pause before the next attempt, which doubles with each failure. Its jitter keeps clients
/// that failed together from returning together.
pub fn pause_after(failures: u32) -> Duration {
    (FIRST_PAUSE * (1 << failures.min(8))).min(LONGEST_PAUSE).mul_f64(rand::random_range(0.5..1.0))
}

#[derive(Debug)]
pub struct Call(Box<CallState>);

#[derive(Debug)]
struct CallState {
    request: Request,
    deadline: Instant,
    reply: oneshot::Sender<Result<Reply, Error>>,
    _permit: OwnedSemaphorePermit,
    is_sent: bool,
    /// An earlier attempt went unanswered, and may have been applied.
    is_in_doubt: bool,
}

/// A wait before sending again, because the server could not take a request just now.
struct Pause {
    until: Instant,
    cause: String,
}

impl Call {
    pub fn new(
        request: Request,
        deadline: Instant,
        reply: oneshot::Sender<Result<Reply, Error>>,
        permit: OwnedSemaphorePermit,
    ) -> Self {
        Self(Box::new(CallState {
            request,
            deadline,
            reply,
            _permit: permit,
            is_sent: false,
            is_in_doubt: false,
        }))
    }

    fn finish(self, outcome: Result<Reply, Error>) {
        // The caller may have stopped waiting.
        let _ = self.0.reply.send(outcome);
    }

    /// Fails the call with a refusal that says nothing about earlier attempts. If one of those may
    /// have been applied, the error is [`Error::Unknown`].
    fn refuse(self, refusal: Refusal) {
        let may_have_applied = self.0.is_in_doubt && !self.0.request.is_read();
        self.finish(Err(match may_have_applied {
            true => Error::Unknown(refusal.message),
            false => Error::Refused(refusal),
        }));
    }

    fn time_out(self, last_error: Option<&str>) {
        let CallState { request, is_sent, is_in_doubt, .. } = &*self.0;
        let cause = format!("timed out: {}", last_error.unwrap_or("the server has not answered"));
        let may_have_applied = (*is_in_doubt || *is_sent) && !request.is_read();
        self.finish(Err(if may_have_applied {
            Error::Unknown(cause)
        } else {
            Error::NotApplied(cause)
        }));
    }
}

fn is_command(request: &Request) -> bool {
    match request {
        Request::Forwarded(forwarded) => is_command(&forwarded.request),
        request => matches!(request, Request::Command(..)),
    }
}

/// The calls that await a reply, by request id. The server remembers a command's outcome under the
/// same number.
#[derive(Default)]
pub struct Calls {
    waiting: BTreeMap<u64, Call>,
    last_id: u64,
    sent: usize,
    /// All calls share one pause. New commands wait for it too, and then all are sent in their
    /// original order.
    pause: Option<Pause>,
    pauses_in_a_row: u32,
    /// The server's reason, once it has said that it is not the leader. The client must then
    /// connect elsewhere.
    pub leader_needed: Option<String>,
}

impl Calls {
    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    pub fn expects_reply(&self) -> bool {
        self.sent > 0
    }

    /// Takes a new call, and sends it if there is a connection.
    pub fn add(&mut self, call: Call, output: Option<&mut Output>) {
        let must_wait = self.pause.is_some() && is_command(&call.0.request);
        self.last_id += 1;
        self.waiting.insert(self.last_id, call);
        if let Some(output) = output.filter(|_| !must_wait) {
            self.send(self.last_id, output);
        }
    }

    pub fn answer(&mut self, request_id: u64, reply: Reply) {
        // The call is no longer here if it has timed out.
        let Some(mut call) = self.waiting.remove(&request_id) else { return };
        self.sent -= usize::from(std::mem::take(&mut call.0.is_sent));
        match reply {
            Reply::Refused(refusal) if refusal.code.wants_leader() => {
                call.0.is_in_doubt |= refusal.code == Code::InDoubt;
                self.waiting.insert(request_id, call);
                self.leader_needed = Some(refusal.message);
            }
            Reply::Refused(refusal) if refusal.code.is_transient() => {
                self.waiting.insert(request_id, call);
                if self.pause.is_none() {
                    let until = Instant::now() + pause_after(self.pauses_in_a_row);
                    self.pause = Some(Pause { until, cause: refusal.message });
                    self.pauses_in_a_row += 1;
                }
            }
            Reply::Refused(refusal) if refusal.code == Code::Forbidden => call.refuse(refusal),
            Reply::Refused(refusal) if refusal.code == Code::TooLarge && call.0.is_in_doubt => {
                call.refuse(refusal)
            }
            reply => {
                if is_command(&call.0.request) {
                    self.pauses_in_a_row = 0;
                }
                call.finish(Ok(reply));
            }
        }
    }

    /// Ends a call whose reply cannot be read. Sending it again would only bring the same reply.
    pub fn fail_unreadable(&mut self, request_id: u64, error: &std::io::Error) {
        let Some(call) = self.waiting.remove(&request_id) else { return };
        self.sent -= usize::from(call.0.is_sent);
        call.finish(Err(Error::Unknown(format!("cannot read the server's reply: {error}"))));
    }

    /// Fails every call, after the server has refused the handshake.
    pub fn refuse_all(&mut self, refusal: &Refusal) {
        std::mem::take(&mut self.waiting)
            .into_values()
            .for_each(|call| call.refuse(refusal.clone()));
    }

    pub fn connection_lost(&mut self) {
        for Call(call) in self.waiting.values_mut() {
            call.is_in_doubt |= std::mem::take(&mut call.is_sent);
        }
        (self.sent, self.pause, self.leader_needed) = (0, None, None);
    }

    /// Sends every call that is unsent or must be sent again, in the original order, unless there
    /// is a pause.
    pub fn send_due(&mut self, now: Instant, output: &mut Output) {
        self.pause.take_if(|pause| pause.until <= now);
        if self.pause.is_none() && self.sent < self.waiting.len() {
            let unsent = self.waiting.iter().filter(|(_, call)| !call.0.is_sent);
            for request_id in unsent.map(|(request_id, _)| *request_id).collect::<Vec<_>>() {
                self.send(request_id, output);
            }
        }
    }

    /// Fails the calls whose deadline has passed. If there is no connection, `last_error` says why.
    pub fn expire(&mut self, now: Instant, last_error: Option<&str>) {
        let last_error = last_error.or(self.pause.as_ref().map(|pause| pause.cause.as_str()));
        for (_, call) in self.waiting.extract_if(.., |_, call| call.0.deadline <= now) {
            self.sent -= usize::from(call.0.is_sent);
            call.time_out(last_error);
        }
    }

    fn send(&mut self, request_id: u64, output: &mut Output) {
        let confirmed = self.waiting.first_key_value().map_or(request_id, |(oldest, _)| *oldest);
        let Some(Call(call)) = self.waiting.get_mut(&request_id) else { return };
        match output.push(confirmed, request_id, &call.request) {
            Ok(()) => (call.is_sent, self.sent) = (true, self.sent + 1),
            Err(refusal) => self.answer(request_id, refusal.into()),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use hexrank_protocol::wire::{FrameReader, FrameWriter, Version};
    use hexrank_protocol::{AcceptOffer, GetOffer};
    use tokio::sync::Semaphore;

    use super::*;

    fn call(request: impl Into<Request>) -> Call {
        let permit = Arc::new(Semaphore::new(1)).try_acquire_owned().unwrap();
        Call::new(request.into(), Instant::now() + LONGEST_PAUSE, oneshot::channel().0, permit)
    }

    #[test]
    fn refused_commands_go_again_in_order_and_reads_do_not_wait_for_them() {
        let mut calls = Calls::default();
        let mut output = Output { version: Version::NEWEST, frames: FrameWriter::default() };
        let command = || call(AcceptOffer::builder().offer_id(1).build());
        (0..3).for_each(|_| calls.add(command(), Some(&mut output)));
        for request_id in [3, 1, 2] {
            calls.answer(request_id, Refusal::new(Code::Overloaded, "").into());
        }
        calls.add(command(), Some(&mut output));
        calls.add(call(GetOffer::builder().offer_id(1).build()), Some(&mut output));
        calls.send_due(Instant::now() + LONGEST_PAUSE, &mut output);

        let (mut bytes, mut reader) = (output.frames.unsent(), FrameReader::default());
        let sent = std::iter::from_fn(|| Some(reader.next_item(&mut bytes).unwrap()?.request_id));
        assert_eq!(sent.collect::<Vec<_>>(), [1, 2, 3, 5, 1, 2, 3, 4]);
    }

    #[test]
    fn a_refusal_at_a_limit_does_not_settle_an_earlier_copy_that_went_unanswered() {
        let mut calls = Calls::default();
        let mut output = Output { version: Version::NEWEST, frames: FrameWriter::default() };
        let (mut resent, (reply, mut outcome)) =
            (call(AcceptOffer::builder().offer_id(1).build()), oneshot::channel());
        resent.0.reply = reply;
        calls.add(resent, Some(&mut output));
        calls.connection_lost();
        calls.send_due(Instant::now(), &mut output);
        calls.answer(1, Refusal::new(Code::TooLarge, "full").into());
        assert_eq!(outcome.try_recv().unwrap(), Err(Error::Unknown("full".to_owned())));
    }
}
