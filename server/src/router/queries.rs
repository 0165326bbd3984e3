//! The table of queries: each one's role, its check, the likely size of its reply, and who answers it.

use hexrank_engine::checks::{self, MAX_LIST_LEN, at_most, invalid, not_found, page_len, require};
use hexrank_engine::{Engine, Now, Role, check_areas};
use hexrank_protocol::{AwaitEvents, Code, EveryQuery, Id, Millis, Query, Refusal, Reply};

use super::dry_run::try_areas;
use super::reads::FleetReader;
use super::searches::{Search, Unanswered};
use super::{Caller, Routed, Router, answer};
use crate::handoff::Task;
use crate::limits::{MAX_PAGE_LEN, MAX_WAIT};
use crate::node::{RunScan, Scan};
use crate::positions::budget::Budget;
use crate::positions::search::pages::IdOrder;
use crate::validation::check_context;

type Check = Result<(), Refusal>;
type Routing<'a> = Result<Routed<'a>, Refusal>;

/// Roughly how many bytes one record takes in a reply.
pub(super) const RECORD_LEN: usize = 256;
/// The same for a reply whose size the query does not bound.
const UNBOUNDED_LEN: usize = 1 << 20;
/// A long search counts as having a reply of at least this length, so that the limits on a
/// connection's bytes also let it have only a few waiting.
const MIN_SCAN_LEN: usize = 256 << 10;
const NOT_STALE: &str = "only searches and reads of a queue may be stale";

impl<'a> Router<'a, '_> {
    /// A query with a `max_staleness` may be answered by a follower.
    #[inline]
    pub(super) fn query(
        &self,
        query: Query,
        caller: Caller,
        max_staleness: Option<Millis>,
    ) -> Routing<'a> {
        let is_of_server =
            matches!(query, Query::GetFleet(_) | Query::ListFleets(_) | Query::ListAudit(_));
        require(!is_of_server || max_staleness.is_none(), NOT_STALE)?;
        let admit =
            |role, check, reply_len| self.admit_query(role, check, reply_len, max_staleness);
        let record = || admit(Role::Read, Ok(()), RECORD_LEN);
        let list = |limit, check| admit(Role::Read, check, RECORD_LEN * page_len(limit));
        let page = |limit| list(limit, check_page(limit));

        match query.into() {
            EveryQuery::Nearby(query) => {
                let check = checks::radius(query.radius_m).and(check_limit(query.limit));
                list(query.limit, check.and(checks::filter(&query.filter)))?.search(query)
            }
            EveryQuery::CouriersWithin(query) => {
                list(query.limit, check_page(query.limit).and(checks::filter(&query.filter)))?
                    .search(query)
            }
            EveryQuery::CountCouriers(query) => {
                let check = query.filter.as_ref().map_or(Ok(()), checks::filter);
                admit(Role::Read, check, UNBOUNDED_LEN)?.search(query)
            }
            EveryQuery::FindQueues(query) => {
                record()?.on_any_node(|fleet| fleet.find_queues(&query))
            }
            EveryQuery::ReadQueue(query) => list(query.limit, check_limit(query.limit))?
                .on_any_node(|fleet| fleet.read_queue(&query)),

            EveryQuery::ExportQueue(query) => {
                page(query.limit)?.on_leader(|| self.reader.export_queue(&query).map(answer))
            }
            EveryQuery::GetCounter(query) => {
                record()?.on_leader(|| self.reader.get_counter(&query.counter_id).map(answer))
            }
            EveryQuery::ReadBackup(query) => admit(Role::Admin, Ok(()), RECORD_LEN)?
                .on_leader(|| self.read_backup(&query).map(answer)),
            EveryQuery::TryAreas(query) => {
                admit(Role::Admin, Ok(()), UNBOUNDED_LEN)?.on_leader(|| {
                    check_areas(&query.areas, &check_context(0))?;
                    let run =
                        move |fleet: &_, now, _: &mut _| try_areas(fleet, query.areas, now).into();
                    self.scan(Box::new(run), UNBOUNDED_LEN)
                })
            }
            EveryQuery::GetFleet(query) => self.get_fleet(&query.name).map(answer),
            EveryQuery::ListFleets(query) => {
                check_page(query.limit).and_then(|()| self.list_fleets(&query)).map(answer)
            }
            EveryQuery::ListAudit(query) => {
                check_page(query.limit).and_then(|()| self.list_audit(query))
            }
            EveryQuery::AwaitEvents(query) => {
                admit(Role::Read, check_subscription(&query), RECORD_LEN)?
                    .on_leader(|| self.subscribe(query))
            }
            EveryQuery::GetCourier(query) => record()?.courier(query.courier_id, caller),

            EveryQuery::GetPlace(query) => record()?
                .after_pings_of(&query.courier_id)
                .in_engine(move |engine, now| engine.get_place(&query.courier_id, now)),
            EveryQuery::CourierHistory(query) => page(query.limit)?
                .after_pings_of(&query.courier_id)
                .in_engine(move |engine, _| engine.courier_history(&query)),
            EveryQuery::GetArea(query) => admit(Role::Read, Ok(()), UNBOUNDED_LEN)?
                .in_engine(move |engine, _| engine.get_area(&query.area_id)),
            EveryQuery::ListAreas(query) => {
                page(query.limit)?.in_engine(move |engine, _| engine.list_areas(&query))
            }
            EveryQuery::AreaHistory(query) => {
                page(query.limit)?.in_engine(move |engine, _| engine.area_history(&query))
            }
            EveryQuery::ListTags(query) => {
                page(query.limit)?.in_engine(move |engine, _| engine.list_tags(&query))
            }
            EveryQuery::GetFence(query) => admit(Role::Read, Ok(()), UNBOUNDED_LEN)?
                .in_engine(move |engine, _| engine.get_fence(&query.fence_id)),
            EveryQuery::ListFences(query) => {
                page(query.limit)?.in_engine(move |engine, _| engine.list_fences(&query))
            }
            EveryQuery::CouriersInFence(query) => {
                page(query.limit)?.in_engine(move |engine, _| engine.couriers_in_fence(&query))
            }
            EveryQuery::GetOffer(query) => {
                record()?.in_engine(move |engine, _| engine.get_offer(query.offer_id))
            }
            EveryQuery::ListOffers(query) => {
                page(query.limit)?.in_engine(move |engine, _| engine.list_offers(&query))
            }
            EveryQuery::GetJob(query) => {
                record()?.in_engine(move |engine, _| engine.get_job(&query.job_id))
            }
            EveryQuery::ListJobs(query) => {
                page(query.limit)?.in_engine(move |engine, _| engine.list_jobs(&query))
            }
            EveryQuery::ListCounters(query) => {
                page(query.limit)?.in_engine(move |engine, _| engine.list_counters(&query))
            }
            EveryQuery::GetHold(query) => {
                record()?.in_engine(move |engine, _| engine.get_hold(&query.hold_id))
            }
            EveryQuery::ListHolds(query) => {
                page(query.limit)?.in_engine(move |engine, _| engine.list_holds(&query))
            }
            EveryQuery::GetLease(query) => {
                record()?.in_engine(move |engine, _| engine.get_lease(&query.name))
            }
            EveryQuery::ListLeases(query) => {
                page(query.limit)?.in_engine(move |engine, _| engine.list_leases(&query))
            }
            EveryQuery::GetExpiry(_) => record()?.in_engine(|engine, _| engine.get_expiry()),
            EveryQuery::ListEvents(query) => {
                let check =
                    check_limit(query.limit).and(at_most("kinds", query.kinds.len(), MAX_LIST_LEN));
                list(query.limit, check)?.in_engine(move |engine, _| engine.list_events(&query))
            }
        }
    }

    #[inline]
    fn admit_query(
        &self,
        role: Role,
        check: Check,
        likely_reply_len: usize,
        max_staleness: Option<Millis>,
    ) -> Result<Admitted<'_, 'a>, Refusal> {
        match max_staleness {
            Some(_) if self.scope.denial().is_none() => self.scope.require(Role::Read)?,
            _ => self.require(role)?,
        }
        check?;
        self.node.admission.memory.check(likely_reply_len)?;
        let staleness_ms = max_staleness.map(|max| self.staleness_within(max)).transpose()?;
        Ok(Admitted { router: self, likely_reply_len, staleness_ms, courier_id: None })
    }

    /// Hands a long read to the scanner, or does it at once on a node that has none.
    pub(super) fn scan(&self, run: RunScan, likely_reply_len: usize) -> Routing<'a> {
        let (scans, fleet) = (&self.node.scans, self.scope.fleet.clone());
        scans.check_room(&fleet)?;
        let likely_reply_len = likely_reply_len.max(MIN_SCAN_LEN);
        Ok(match scans.is_open() {
            true => Routed::Scanned(scans, Scan { fleet, run, likely_reply_len }),
            false => answer(run(&fleet, self.now, &mut IdOrder::default())),
        })
    }

    fn staleness_within(&self, max: Millis) -> Result<u64, Refusal> {
        let staleness = self.node.staleness();
        (staleness.map(|staleness| staleness.as_micros().div_ceil(1000) as u64))
            .filter(|staleness_ms| *staleness_ms <= max.get())
            .ok_or_else(|| Refusal::new(Code::TooStale, "this node is too far behind the leader"))
    }
}

/// A query that the caller may make, that has passed its check, and whose reply there is room for.
struct Admitted<'r, 'a> {
    router: &'r Router<'a, 'r>,
    likely_reply_len: usize,
    /// How far behind the leader this node may be, if the query allows a stale answer.
    staleness_ms: Option<u64>,
    courier_id: Option<Id>,
}

impl<'a> Admitted<'_, 'a> {
    /// Answers from the published state, which a follower has too.
    #[inline]
    fn on_any_node<T: Into<Reply>>(self, read: impl FnOnce(&FleetReader<'_>) -> T) -> Routing<'a> {
        Ok(answer(aged(self.read(read).into(), self.staleness_ms)))
    }

    #[inline]
    fn read<T>(&self, read: impl FnOnce(&FleetReader<'_>) -> T) -> T {
        let Router { reader, now, .. } = self.router;
        // A stale read loads the state afresh, so that it is no older than the staleness says.
        let fresh = self.staleness_ms.map(|_| FleetReader::new(reader.fleet, *now));
        read(fresh.as_ref().unwrap_or(reader))
    }

    /// Answers a search of the positions if that is quick, and otherwise hands it to the scanner.
    #[inline]
    fn search<S: Search>(self, query: S) -> Routing<'a> {
        let staleness_ms = self.staleness_ms;
        match self.read(|reader| query.within_budget(reader, &mut Budget::of(S::QUICK_STEPS))) {
            Ok(found) => return Ok(answer(aged(found.into(), staleness_ms))),
            Err(Unanswered::Refused(refusal)) => return Err(refusal),
            Err(Unanswered::OverBudget) => {}
        }
        let run: RunScan = Box::new(move |fleet, now, order| {
            let found = query.at_length(&FleetReader::new(fleet, now), order);
            aged(found.expect("it was not refused, and has no budget").into(), staleness_ms)
        });
        self.router.scan(run, self.likely_reply_len)
    }

    /// Routes a query that only the leader may answer.
    fn on_leader(&self, route: impl FnOnce() -> Routing<'a>) -> Routing<'a> {
        require(self.staleness_ms.is_none(), NOT_STALE)?;
        route()
    }

    /// Makes the engine answer only once this courier's earlier pings and commands have been applied.
    fn after_pings_of(self, courier_id: &Id) -> Self {
        Self { courier_id: Some(courier_id.clone()), ..self }
    }

    /// Hands the query to the writer, which has the engine.
    fn in_engine<T: Into<Reply>>(
        self,
        read: impl FnOnce(&Engine, Now) -> T + Send + Sync + 'static,
    ) -> Routing<'a> {
        let Self { router, likely_reply_len, .. } = self;
        self.on_leader(|| {
            router.admit(router.reader.fleet)?;
            let pending_slot = router.mark_pending(self.courier_id.as_ref(), None)?;
            let read = Box::new(|engine: &Engine, now| read(engine, now).into());
            Ok(router.defer(
                router.reader.fleet,
                Task::Query { read, likely_reply_len },
                pending_slot,
            ))
        })
    }

    /// Reads a courier's record without a lock, unless only the engine has all of it, or an earlier
    /// request of the same connection may be about to change it.
    fn courier(self, courier_id: Id, caller: Caller) -> Routing<'a> {
        let reader = &self.router.reader;
        let locked = || reader.fleet.positions.lock_known(&courier_id, None);
        let may_change = caller.is_waiting && locked().is_some_and(|courier| courier.is_pending());
        match if may_change { Some(None) } else { reader.plain_courier(&courier_id) } {
            None => self.on_leader(|| Err(not_found("courier", &courier_id))),
            Some(Some(courier)) => self.on_leader(|| Ok(answer(courier))),
            Some(None) => self
                .after_pings_of(&courier_id)
                .in_engine(move |engine, _| engine.get_courier(&courier_id)),
        }
    }
}

#[inline]
fn aged(reply: Reply, staleness_ms: Option<u64>) -> Reply {
    match staleness_ms {
        Some(staleness_ms) => reply.aged(staleness_ms),
        None => reply,
    }
}

#[inline]
fn check_limit(limit: Option<u32>) -> Check {
    match limit {
        Some(limit) if limit > MAX_PAGE_LEN => {
            Err(invalid(format!("limit must be at most {MAX_PAGE_LEN}")))
        }
        _ => Ok(()),
    }
}

/// A page must have room for an item, since its cursor is that of its last one.
fn check_page(limit: Option<u32>) -> Check {
    require(limit != Some(0), "limit must be at least 1").and(check_limit(limit))
}

fn check_subscription(AwaitEvents { wait, limit, filter, .. }: &AwaitEvents) -> Check {
    require(*wait <= MAX_WAIT, "wait_s must be at most 60")?;
    check_page(*limit).and(at_most("limit", page_len(*limit), MAX_LIST_LEN))?;
    let named = filter.kinds.len()
        + filter.area_ids.len()
        + filter.courier_ids.len()
        + filter.fence_ids.len();
    at_most("the items of a filter", named, MAX_LIST_LEN)
}
