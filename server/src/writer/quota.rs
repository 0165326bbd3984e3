//! Keeps the state within its limits, by refusing an operation before it is logged.

use hexrank_engine::{CommandCall, Engine, RecordKind};
use hexrank_protocol::{Code, Refusal};

use crate::config::Limits;

#[derive(Default)]
pub struct Quota {
    /// How many records of each kind the operations admitted to this round may add.
    admitted: [usize; RecordKind::COUNT],
    /// Commands come in runs from one client, whose session need be looked up only once.
    session: Option<u128>,
    /// Something was refused in this round, which sweeping might make room for.
    pub has_refused: bool,
}

impl Quota {
    pub fn admit_courier(&mut self, engine: &Engine, limits: &Limits) -> bool {
        self.take(RecordKind::Couriers, 1, engine, limits).is_ok()
    }

    #[inline]
    pub fn admit(
        &mut self,
        call: &CommandCall,
        engine: &Engine,
        limits: &Limits,
    ) -> Result<(), Refusal> {
        self.take_all(call, engine, limits)
            .or_else(|refusal| if engine.is_repeat(call) { Ok(()) } else { Err(refusal) })
    }

    #[inline]
    fn take_all(
        &mut self,
        call: &CommandCall,
        engine: &Engine,
        limits: &Limits,
    ) -> Result<(), Refusal> {
        if let Some(session_request) = call
            .session_request
            .filter(|session_request| Some(session_request.session) != self.session)
        {
            let is_new = !engine.knows_session(session_request.session);
            self.take(RecordKind::Sessions, is_new.into(), engine, limits)?;
            self.session = Some(session_request.session);
        }
        if let Some(key) = &call.key {
            self.take(RecordKind::Keys, (!engine.knows_key(key)).into(), engine, limits)?;
        }
        let growth = engine.growth(&call.command);
        growth.map_or(Ok(()), |(kind, more)| self.take(kind, more, engine, limits))
    }

    fn take(
        &mut self,
        kind: RecordKind,
        more: usize,
        engine: &Engine,
        limits: &Limits,
    ) -> Result<(), Refusal> {
        // Records of retries run out within minutes, so waiting may help.
        let (setting, limit, code) = match kind {
            RecordKind::Couriers => ("couriers", limits.couriers, Code::TooLarge),
            RecordKind::Areas => ("areas", limits.areas, Code::TooLarge),
            RecordKind::Keys | RecordKind::Sessions => {
                ("idempotency_records", limits.idempotency_records, Code::Overloaded)
            }
            RecordKind::Offers | RecordKind::Counters | RecordKind::Holds | RecordKind::Leases => {
                ("records", limits.records, Code::TooLarge)
            }
        };
        let admitted = &mut self.admitted[kind as usize];
        if more == 0 || engine.count(kind) + *admitted + more <= limit.get() as usize {
            *admitted += more;
            return Ok(());
        }
        self.has_refused = true;
        let what = format!("{kind:?}").to_lowercase();
        Err(Refusal::new(code, format!("limits.{setting} allows no more than {limit} {what}")))
    }
}
