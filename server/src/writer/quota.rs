//! Keeps the state within its limits, by refusing an operation before it is logged.

use foldhash::HashSet;
use hexrank_engine::{CommandCall, Counts, Engine, LoggedCommand, RecordKind};
use hexrank_protocol::{Code, DeleteFleet, Refusal};

use crate::config::Limits;
use crate::node::{Fleet, Node};

#[derive(Default)]
pub struct Quota {
    /// How many records of each kind the operations admitted to this round may add.
    admitted: [usize; RecordKind::COUNT],
    /// Commands come in runs from one client, whose session need be looked up only once.
    last_session: Option<u128>,
    /// The sessions, the numbered requests and the keys that have taken room in this round. The
    /// engine does not know of them until the round is applied.
    sessions: HashSet<u128>,
    requests: HashSet<(u128, u64)>,
    keys: HashSet<String>,
    /// Something was refused in this round, which sweeping might make room for.
    pub has_refused: bool,
}

impl Quota {
    pub fn admit_courier(&mut self, engine: &Engine, limits: &Limits) -> bool {
        self.take(RecordKind::Couriers, 1, engine, limits).is_ok()
    }

    /// A copy of an earlier call is admitted even at a limit. It adds nothing, and a refusal would
    /// tell its caller that nothing had changed.
    #[inline]
    pub fn admit(
        &mut self,
        call: &CommandCall,
        engine: &Engine,
        limits: &Limits,
    ) -> Result<(), Refusal> {
        let request = call.session_request.map(|request| (request.session, request.sequence));
        let admitted_before = self.admitted;
        if let Err(refusal) = self.take_all(call, engine, limits) {
            let is_copy = engine.is_repeat(call)
                || request.is_some_and(|request| self.requests.contains(&request))
                || call.key.as_ref().is_some_and(|key| self.keys.contains(key));
            return if is_copy { Ok(()) } else { Err(refusal) };
        }
        if self.admitted != admitted_before {
            self.requests.extend(request);
            self.keys.extend(call.key.clone());
        }
        Ok(())
    }

    #[inline]
    fn take_all(
        &mut self,
        call: &CommandCall,
        engine: &Engine,
        limits: &Limits,
    ) -> Result<(), Refusal> {
        let session = call.session_request.map(|request| request.session);
        if let Some(session) = session.filter(|_| session != self.last_session) {
            if !engine.knows_session(session) && !self.sessions.contains(&session) {
                self.take(RecordKind::Sessions, 1, engine, limits)?;
                self.sessions.insert(session);
            }
            self.last_session = Some(session);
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
            RecordKind::Fleets => ("fleets", limits.fleets, Code::TooLarge),
            RecordKind::Keys | RecordKind::Sessions => {
                ("idempotency_records", limits.idempotency_records, Code::Overloaded)
            }
            RecordKind::Offers
            | RecordKind::Counters
            | RecordKind::Holds
            | RecordKind::Leases
            | RecordKind::Fences
            | RecordKind::Erasures => ("records", limits.records, Code::TooLarge),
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

/// Refuses an admin's command because of something that its own engine does not know.
pub fn admit_admin(node: &Node, fleet: &Fleet, command: &LoggedCommand) -> Result<(), Refusal> {
    if let LoggedCommand::DeleteFleet(DeleteFleet { name, confirm: None, .. }) = command {
        let Counts { couriers, areas, open_holds, counters_and_leases, fences, .. } =
            node.fleets.named(name).map(|fleet| fleet.metrics.counts()).unwrap_or_default();
        let others = open_holds + counters_and_leases + fences;
        if couriers + areas + others > 0 {
            let message = format!(
                "the fleet {name:?} has {couriers} couriers, {areas} areas and {others} other records; \
                 to delete them all, give its name again as confirm"
            );
            return Err(Refusal::new(Code::FleetInUse, message));
        }
    }
    // No entry is dropped to make room, or a flood of changes could erase the trace of one.
    let limit_mb = node.config.limits.audit_mb;
    if node.fleets.audit.load().len_of(&fleet.name) >= u64::from(limit_mb.get()) << 20 {
        let message = format!(
            "the fleet's audit has reached limits.audit_mb, which is {limit_mb}; raise that, or lower remember.audit_s"
        );
        return Err(Refusal::new(Code::TooLarge, message));
    }
    Ok(())
}
