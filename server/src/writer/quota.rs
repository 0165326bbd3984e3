//! Keeps the state within its limits, by refusing an operation before it is logged.

use hexrank_protocol::{Code, Refusal};

use crate::config::Limits;
use crate::engine::{Call, Engine, Kind};

#[derive(Default)]
pub struct Quota {
    /// How many records of each kind the operations admitted to this round may add.
    admitted: [usize; Kind::COUNT],
    /// Commands come in runs from one client, whose session need be looked up only once.
    session: Option<u128>,
    /// Something was refused in this round, which sweeping might make room for.
    pub has_refused: bool,
}

impl Quota {
    pub fn admit_courier(&mut self, engine: &Engine, limits: &Limits) -> bool {
        self.take(Kind::Couriers, 1, engine, limits).is_ok()
    }

    #[inline]
    pub fn admit(&mut self, call: &Call, engine: &Engine, limits: &Limits) -> Result<(), Refusal> {
        self.take_all(call, engine, limits)
            .or_else(|refusal| if engine.is_repeat(call) { Ok(()) } else { Err(refusal) })
    }

    #[inline]
    fn take_all(&mut self, call: &Call, engine: &Engine, limits: &Limits) -> Result<(), Refusal> {
        if let Some(attempt) = call.attempt.filter(|attempt| Some(attempt.session) != self.session)
        {
            let is_new = !engine.knows_session(attempt.session);
            self.take(Kind::Sessions, is_new.into(), engine, limits)?;
            self.session = Some(attempt.session);
        }
        if let Some(key) = &call.key {
            self.take(Kind::Keys, (!engine.knows_key(key)).into(), engine, limits)?;
        }
        let growth = engine.growth(&call.command);
        growth.map_or(Ok(()), |(kind, more)| self.take(kind, more, engine, limits))
    }

    fn take(
        &mut self,
        kind: Kind,
        more: usize,
        engine: &Engine,
        limits: &Limits,
    ) -> Result<(), Refusal> {
        // Records of retries run out within minutes, so waiting may help.
        let (setting, limit, code) = match kind {
            Kind::Couriers => ("couriers", limits.couriers, Code::TooLarge),
            Kind::Areas => ("areas", limits.areas, Code::TooLarge),
            Kind::Keys | Kind::Sessions => {
                ("idempotency_records", limits.idempotency_records, Code::Overloaded)
            }
            Kind::Offers | Kind::Counters | Kind::Holds | Kind::Leases => {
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
