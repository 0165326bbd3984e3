//! Making a retried command take effect once. Outcomes are part of the state, so they survive a
//! restart like everything else.

use std::collections::VecDeque;
use std::sync::Arc;

use hexrank_protocol::{Code, Command, Refusal, Reply};

use super::expiring::Expiring;
use super::{CommandCall, Engine, SessionRequest};
use crate::clock::{Tick, ticks};

/// A client that never confirms gets `overloaded` after this many commands. Ours confirms in every
/// frame, and has far fewer in flight.
const MAX_UNCONFIRMED: usize = 1 << 16;

#[derive(Clone, Default)]
pub struct Retries {
    pub sessions: Expiring<u128, Arc<Session>>,
    pub keys: Expiring<Arc<str>, Arc<KeyedOutcome>>,
}

#[derive(Clone, Default)]
pub struct Session {
    pub confirmed: u64,
    /// In order of sequence number.
    pub outcomes: VecDeque<(u64, Reply)>,
}

pub struct KeyedOutcome {
    pub fingerprint: u128,
    pub reply: Reply,
}

impl Retries {
    pub fn sweep(&mut self, now: Tick, extra: usize) {
        self.sessions.sweep(now, extra);
        self.keys.sweep(now, extra);
    }
}

impl Session {
    /// The reply for an attempt that must not be executed.
    pub(super) fn recall(&self, session_request: &SessionRequest) -> Option<Reply> {
        if session_request.sequence < self.confirmed {
            return Some(
                Refusal::new(Code::AlreadyConfirmed, "this session has confirmed that request")
                    .into(),
            );
        }
        if let Some((_, reply)) = self
            .outcomes
            .get(self.position(session_request.sequence))
            .filter(|it| it.0 == session_request.sequence)
        {
            return Some(reply.clone());
        }
        let unconfirmed = self.outcomes.len() - self.position(session_request.confirmed);
        (unconfirmed >= MAX_UNCONFIRMED).then(|| {
            Refusal::new(Code::Overloaded, "this session has too many unconfirmed commands").into()
        })
    }

    fn remember(&mut self, session_request: &SessionRequest, reply: Reply) {
        self.confirmed = self.confirmed.max(session_request.confirmed);
        while self.outcomes.pop_front_if(|(sequence, _)| *sequence < self.confirmed).is_some() {}
        self.outcomes
            .insert(self.position(session_request.sequence), (session_request.sequence, reply));
    }

    /// Nearly every look-up is at one of the ends.
    fn position(&self, sequence: u64) -> usize {
        match (self.outcomes.front(), self.outcomes.back()) {
            (Some((first, _)), _) if sequence <= *first => 0,
            (_, Some((last, _))) if sequence > *last => self.outcomes.len(),
            _ => self.outcomes.partition_point(|(earlier, _)| *earlier < sequence),
        }
    }
}

impl Engine {
    pub(super) fn call_once(&mut self, call: &CommandCall) -> Reply {
        let Some(session_request) = &call.session_request else { return self.call_under_key(call) };
        let now = self.state.now.tick;
        let session = self.state.retries.sessions.get(&session_request.session, now);
        if let Some(reply) = session.and_then(|session| session.recall(session_request)) {
            return reply;
        }
        let reply = self.call_under_key(call);
        if reply.is_transient() {
            return reply;
        }
        let until = now + ticks(self.state.settings.remember_sessions);
        self.state.retries.sessions.renew(session_request.session, now, until, |session| {
            Arc::make_mut(session).remember(session_request, reply.clone());
        });
        reply
    }

    fn call_under_key(&mut self, call: &CommandCall) -> Reply {
        let Some(key) = call.key.as_deref().map(Arc::<str>::from) else {
            return self.execute(call);
        };
        let (now, fingerprint) = (self.state.now.tick, fingerprint(&call.command));
        match self.state.retries.keys.get(&key, now) {
            Some(first) if first.fingerprint == fingerprint => first.reply.clone(),
            Some(_) => {
                let message = format!("the idempotency key {key:?} was used for another request");
                Refusal::new(Code::KeyReused, message).into()
            }
            None => {
                let reply = self.execute(call);
                if reply.is_transient() {
                    return reply;
                }
                let outcome = Arc::new(KeyedOutcome { fingerprint, reply: reply.clone() });
                let until = now + ticks(self.state.settings.remember_keys);
                self.state.retries.keys.insert(key, outcome, until);
                reply
            }
        }
    }
}

fn fingerprint(command: &Command) -> u128 {
    xxhash_rust::xxh3::xxh3_128(&borsh::to_vec(command).expect("it has been encoded for the log"))
}
