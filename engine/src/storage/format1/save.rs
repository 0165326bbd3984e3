//! From today's state to a snapshot of format 1.

use borsh::BorshSerialize;
use hexrank_protocol::codec::Codec;
use hexrank_protocol::{Id, Reply, Timestamp};

use super::events::save_history;
use super::log::InFormat1;
use super::{to_borsh, types};
use crate::capacity::Allocation;
use crate::couriers::Extras;
use crate::ended::Ended;
use crate::queues::{PlaceRecord, QueueEntry, QueueLocation};
use crate::storage::snapshot::saved_id;
use crate::{AreaKey, AreaState, CourierIds, ListKind, Outcome, Slot, State, Tick};

pub fn save_snapshot(state: &State, courier_ids: &dyn CourierIds) -> Vec<u8> {
    let mut bytes = to_borsh(&(state.couriers.len as u32));
    let slots = state.couriers.slots();
    let extras = slots.filter_map(|slot| write_courier(state, slot, courier_ids, &mut bytes));
    let snapshot = types::Snapshot {
        now: to_borsh(&state.now.to_frozen()),
        troubled_at: state.troubled_at,
        freeze: state.freeze.as_ref().map(|freeze| types::Freeze {
            by: to_borsh(&freeze.by),
            since: freeze.since,
            frozen_at: freeze.frozen_at.unix_ms(),
            deadline: freeze.deadline,
        }),
        settings: to_borsh(&state.settings.to_frozen()),
        tag_names: state
            .couriers
            .profiles
            .tag_names
            .by_bit()
            .iter()
            .map(|name| name.map(text))
            .collect(),
        extras: extras.collect(),
        courier_version_floor: state.couriers.version_floor,
        areas: state.areas.by_key.iter().map(|(key, state)| area(*key, state)).collect(),
        last_area_key: state.areas.last_key,
        queue_version_floor: state.areas.version_floor,
        offers: offers(state),
        last_offer_id: state.offers.last_id,
        jobs: jobs(state),
        counters: counters(state),
        last_counter_generation: state.counters.last_generation,
        holds: holds(state),
        leases: leases(state),
        last_lease_token: state.leases.last_token,
        sessions: sessions(state),
        keys: keys(state),
        events_dropped_through: state.recent_events.dropped_through(),
        events: state.recent_events.events_after(0).map(|event| to_borsh(&event)).collect(),
    };
    let written = rkyv::api::high::to_bytes_in::<_, rkyv::rancor::Panic>(&snapshot, bytes);
    written.unwrap_or_else(|never| match never {})
}

/// Adds the courier to `bytes`, and returns the part of it that goes into the archive.
fn write_courier(
    state: &State,
    slot: Slot,
    courier_ids: &dyn CourierIds,
    bytes: &mut Vec<u8>,
) -> Option<types::Extras> {
    let (record, extras) = (state.couriers.record(slot), state.couriers.extras(slot));
    let packed_status = record.status();
    let courier = types::Courier {
        id: saved_id(slot, courier_ids),
        version: packed_status.version(),
        base: packed_status.base(),
        reported: packed_status.reported(),
        reported_at: record.reported_at(),
        tags: state.couriers.profiles.get(slot).map(|profile| profile.tag_bits),
        has_extras: extras.is_some(),
    };
    courier.serialize(bytes).expect("it holds no floats");
    extras.map(|extras| types::Extras {
        details: extras.has_more_than_history().then(|| Box::new(details(extras))),
        history: save_history(&extras.history.to_history()),
    })
}

fn details(extras: &Extras) -> types::Details {
    let details = extras.details.clone().unwrap_or_default();
    types::Details {
        offer_id: details.offer_id,
        jobs: details.jobs.iter().map(|(job_id, offer_id)| (text(job_id), *offer_id)).collect(),
        trip: details.trip,
        max_jobs: details.max_jobs,
        lost: details.lost,
        block: details.block.as_deref().map(|block| types::Block {
            author: text(&block.author),
            reason: block.reason.clone(),
            deadline: block.deadline,
        }),
        place: extras.place.as_ref().map(place),
        barred_from: details.barred_from.iter().map(|area| area.0).collect(),
        passes: details.passes.iter().map(|pass| (text(&pass.area_id), pass.deadline)).collect(),
    }
}

fn place(place: &PlaceRecord) -> types::Place {
    match place {
        PlaceRecord::Queued(QueueLocation { area, list, order_key, leaving_since }) => {
            types::Place::Queued {
                area: area.0,
                is_waitlisted: *list == ListKind::Waitlist,
                order_key: order_key.to_numbers(),
                leaving_since: leaving_since.map(Timestamp::unix_ms),
            }
        }
        PlaceRecord::Kept { area, member: entry, until, .. } => {
            types::Place::Kept { area: area.0, member: Box::new(member(entry)), until: *until }
        }
    }
}

fn area(key: AreaKey, area: &AreaState) -> types::Area {
    let departures = area.departures.0.iter().map(|departure| (departure.at, departure.ahead));
    types::Area {
        key: key.0,
        definition: to_borsh(&*area.definition),
        operator_status: area.operator_status.map(|status| status as u8),
        resumed_at: area.resumed_at,
        members: area.queue.members.iter().map(member).collect(),
        waitlist: area.queue.waitlist.iter().map(member).collect(),
        last_number: area.queue.last_number,
        queue_version: area.queue.version,
        departures: departures.collect(),
        history: save_history(&area.history),
    }
}

fn member(entry: &QueueEntry) -> types::Member {
    types::Member {
        order_key: entry.order_key.to_numbers(),
        courier_id: text(&entry.courier_id),
        joined_at: entry.joined_at.unix_ms(),
        tags: entry.tags,
        cooling_until: entry.cooling_until,
        misses: entry.misses,
        with_pass: entry.with_pass,
        is_reserved: entry.is_reserved,
        is_leaving: entry.is_leaving,
        was_moved_on_waitlist: entry.was_moved_on_waitlist,
    }
}

fn offers(State { offers, .. }: &State) -> Vec<types::Offer> {
    open_and_ended(offers.live.iter().chain(offers.underway.iter()), &offers.ended)
        .map(|(id, offer, remembered_until)| types::Offer {
            id: *id,
            courier_id: text(&offer.courier_id),
            jobs: offer.jobs.iter().map(text).collect(),
            state: offer.state as u8,
            area_id: offer.area_id.as_ref().map(text),
            allocations: offer.allocations.iter().map(allocation).collect(),
            made_at: offer.made_at,
            deadline: offer.deadline,
            group: (offer.group.start, offer.group.end),
            remembered_until,
        })
        .collect()
}

fn jobs(State { jobs, .. }: &State) -> Vec<types::Job> {
    open_and_ended(jobs.open.iter(), &jobs.ended)
        .map(|(id, job, remembered_until)| types::Job {
            id: text(id),
            state: job.state as u8,
            courier_id: text(&job.courier_id),
            offer_id: job.offer_id,
            remembered_until,
        })
        .collect()
}

fn counters(State { counters, .. }: &State) -> Vec<types::Counter> {
    (counters.by_id.iter())
        .map(|(id, counter)| types::Counter {
            id: text(id),
            generation: counter.generation,
            limit: counter.limit,
            held: counter.held,
            confirmed: counter.confirmed,
        })
        .collect()
}

fn holds(State { holds, .. }: &State) -> Vec<types::Hold> {
    open_and_ended(holds.open.iter(), &holds.ended)
        .map(|(id, hold, remembered_until)| types::Hold {
            id: text(id),
            state: hold.state as u8,
            allocations: hold.allocations.iter().map(allocation).collect(),
            deadline: hold.deadline,
            remembered_until,
        })
        .collect()
}

fn leases(State { leases, .. }: &State) -> Vec<types::Lease> {
    (leases.held.iter())
        .map(|(name, lease)| types::Lease {
            name: text(name),
            holder: text(&lease.holder),
            token: lease.token,
            deadline: lease.deadline,
        })
        .collect()
}

fn sessions(State { retries, .. }: &State) -> Vec<types::Session> {
    (retries.sessions.iter())
        .map(|(id, session, remembered_until)| types::Session {
            id: *id,
            confirmed: session.confirmed,
            outcomes: (session.outcomes.iter())
                .map(|(sequence, outcome)| (*sequence, reply(outcome)))
                .collect(),
            remembered_until,
        })
        .collect()
}

fn keys(State { retries, .. }: &State) -> Vec<types::Key> {
    (retries.keys.iter())
        .map(|(key, keyed, remembered_until)| types::Key {
            key: key.to_string(),
            fingerprint: keyed.fingerprint,
            reply: reply(&keyed.outcome),
            remembered_until,
        })
        .collect()
}

fn reply(outcome: &Outcome) -> types::Encoded {
    to_borsh(&Reply::from(outcome.clone()))
}

fn allocation(Allocation { counter_id, generation, amount }: &Allocation) -> types::Allocation {
    types::Allocation { counter_id: text(counter_id), generation: *generation, amount: *amount }
}

/// Each record, with the time until which it is remembered if it has ended.
fn open_and_ended<'a, K: Codec + std::hash::Hash + Ord + Clone, V: Codec + Clone>(
    open: impl Iterator<Item = (&'a K, &'a V)>,
    ended: &'a Ended<K, V>,
) -> impl Iterator<Item = (&'a K, V, Option<Tick>)> {
    let ended = ended.iter().map(|(key, value, until)| (key, value, Some(until)));
    open.map(|(key, value)| (key, value.clone(), None)).chain(ended)
}

fn text(id: &Id) -> String {
    id.as_str().to_owned()
}
