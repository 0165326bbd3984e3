//! Making a retried command take effect once. The outcomes are part of the state, so they survive a
//! restart or a failover like everything else.

use std::collections::VecDeque;
use std::sync::Arc;

use hexrank_protocol::codec::{self, Codec};
use hexrank_protocol::{Code, Refusal};

use crate::expiring::Expiring;
use crate::offers::SearchOutdated;
use crate::{CommandCall, Engine, LoggedCommand, Outcome, SessionRequest, ticks};

/// A client that never confirms gets `overloaded` after this many commands. The client crate
/// confirms in every frame, and has far fewer in flight.
const MAX_UNCONFIRMED: usize = 1 << 16;

#[derive(Clone, Default, Codec)]
pub(crate) struct Retries {
    pub sessions: Expiring<u128, Arc<Session>>,
    pub keys: Expiring<Arc<str>, Arc<KeyedOutcome>>,
}

#[derive(Clone, Default, Codec)]
pub(crate) struct Session {
    /// The client needs no outcome below this sequence number any more.
    pub confirmed: u64,
    /// Each outcome with its sequence number, in order of that number.
    pub outcomes: VecDeque<(u64, Outcome)>,
}

#[derive(Clone, Codec)]
pub(crate) struct KeyedOutcome {
    /// A hash of the command that the key was first used for.
    pub fingerprint: u128,
    pub outcome: Outcome,
}

impl Retries {
    /// Changes the remembered outcomes whose bytes `is_chosen` accepts.
    pub fn change_outcomes(
        &mut self,
        is_chosen: impl Fn(&[u8]) -> bool,
        change: impl Fn(&mut Outcome),
    ) {
        let is_chosen = |outcome: &Outcome| is_chosen(&codec::to_vec(outcome));
        self.sessions.change_where(
            |_, session| session.outcomes.iter().any(|(_, outcome)| is_chosen(outcome)),
            |session| {
                let outcomes =
                    Arc::make_mut(session).outcomes.iter_mut().map(|(_, outcome)| outcome);
                outcomes.filter(|outcome| is_chosen(outcome)).for_each(&change);
            },
        );
        self.keys.change_where(
            |_, keyed| is_chosen(&keyed.outcome),
            |keyed| change(&mut Arc::make_mut(keyed).outcome),
        );
    }
}

impl Session {
    /// The outcome of a request that must not be executed. `None` if the request is new.
    fn recall(&self, request: &SessionRequest) -> Option<Outcome> {
        if request.sequence < self.confirmed {
            let message = "this session has confirmed that request";
            return Some(Refusal::new(Code::AlreadyConfirmed, message).into());
        }
        if let Some((sequence, outcome)) = self.outcomes.get(self.index_for(request.sequence))
            && *sequence == request.sequence
        {
            return Some(outcome.clone());
        }
        let unconfirmed = self.outcomes.len() - self.index_for(request.confirmed);
        (unconfirmed >= MAX_UNCONFIRMED).then(|| {
            Refusal::new(Code::Overloaded, "this session has too many unconfirmed commands").into()
        })
    }

    fn remember(&mut self, request: &SessionRequest, outcome: Outcome) {
        self.confirmed = self.confirmed.max(request.confirmed);
        while self.outcomes.pop_front_if(|(sequence, _)| *sequence < self.confirmed).is_some() {}
        self.outcomes.insert(self.index_for(request.sequence), (request.sequence, outcome));
    }

    /// Where the outcome with this number is or belongs. That is nearly always at one of the ends.
    fn index_for(&self, sequence: u64) -> usize {
        match (self.outcomes.front(), self.outcomes.back()) {
            (Some((first, _)), _) if sequence <= *first => 0,
            (_, Some((last, _))) if sequence > *last => self.outcomes.len(),
            _ => self.outcomes.partition_point(|(earlier, _)| *earlier < sequence),
        }
    }
}

impl Engine {
    /// Whether the engine remembers this session.
    pub fn knows_session(&self, session: u128) -> bool {
        self.state.retries.sessions.get(&session, self.state.now.tick).is_some()
    }

    /// Whether the engine remembers an outcome under this idempotency key.
    pub fn knows_key(&self, key: &str) -> bool {
        self.state.retries.keys.get(&key.into(), self.state.now.tick).is_some()
    }

    /// Whether the call would be answered from what is remembered, and so add nothing.
    pub fn is_repeat(&self, call: &CommandCall) -> bool {
        call.session_request.is_some_and(|request| self.recall(&request).is_some())
            || call.key.as_deref().is_some_and(|key| self.knows_key(key))
    }

    pub(crate) fn execute_once(&mut self, call: &CommandCall) -> Result<Outcome, SearchOutdated> {
        let Some(request) = &call.session_request else { return self.execute_under_key(call) };
        if let Some(outcome) = self.recall(request) {
            return Ok(outcome);
        }
        let outcome = self.execute_under_key(call)?;
        let now = self.state.now.tick;
        let until = now + ticks(self.state.settings.remember_sessions);
        let session = self.state.retries.sessions.renew(request.session, now, until);
        Arc::make_mut(session).remember(request, outcome.clone());
        Ok(outcome)
    }

    fn recall(&self, request: &SessionRequest) -> Option<Outcome> {
        self.state.retries.sessions.get(&request.session, self.state.now.tick)?.recall(request)
    }

    fn execute_under_key(&mut self, call: &CommandCall) -> Result<Outcome, SearchOutdated> {
        let Some(key) = call.key.as_deref().map(Arc::<str>::from) else {
            return self.execute(&call.command);
        };
        let (now, fingerprint) = (self.state.now.tick, fingerprint(&call.command));
        match self.state.retries.keys.get(&key, now) {
            Some(first) if first.fingerprint == fingerprint => Ok(first.outcome.clone()),
            Some(_) => {
                let message = format!("the idempotency key {key:?} was used for another request");
                Ok(Refusal::new(Code::KeyReused, message).into())
            }
            None => {
                let outcome = self.execute(&call.command)?;
                let remembered = Arc::new(KeyedOutcome { fingerprint, outcome: outcome.clone() });
                let until = now + ticks(self.state.settings.remember_keys);
                self.state.retries.keys.insert(key, remembered, until);
                Ok(outcome)
            }
        }
    }
}

/// A key must still fit its command after an upgrade, so a command that protocol 1 can express is
/// hashed in that encoding. Any other is hashed after a byte with which none of those starts.
fn fingerprint(command: &LoggedCommand) -> u128 {
    let request = command.to_request();
    let bytes = match request.has_additions() {
        false => borsh::to_vec(&request).expect("a checked command holds no NaN"),
        true => codec::to_vec(&(u8::MAX, request)),
    };
    xxhash_rust::xxh3::xxh3_128(&bytes)
}
