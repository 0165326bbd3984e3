//! From a snapshot of format 1 to today's state.

use std::io::{Error, Result};
use std::sync::Arc;

use borsh::{BorshDeserialize, from_slice};
use hexrank_protocol::{Id, OfferState, Reply, Timestamp};

use super::events::{load_history, read_event};
use super::log::InFormat1;
use super::types;
use crate::capacity::Allocation;
use crate::capacity::counters::CounterRecord;
use crate::capacity::holds::HoldRecord;
use crate::couriers::blocks::BlockRecord;
use crate::couriers::{CourierRecord, Couriers, Details, Extras};
use crate::freeze::Freeze;
use crate::leases::LeaseRecord;
use crate::offers::OfferRecord;
use crate::offers::jobs::JobRecord;
use crate::queues::passes::PassRecord;
use crate::queues::{
    Departure, OrderKey, PlaceRecord, QueueEntry, QueueLocation, RecentDepartures,
};
use crate::retries::{KeyedOutcome, Session};
use crate::storage::Format;
use crate::storage::snapshot::{AddCourier, loaded_slot};
use crate::{
    AreaKey, AreaQueue, AreaState, ListKind, Outcome, PackedStatus, Profile, RecentEvents, Rules,
    Slot, State,
};

pub fn load_snapshot(mut bytes: &[u8], add_courier: &mut AddCourier<'_>) -> Result<State> {
    let (mut couriers, mut with_extras, mut with_tags) =
        (Couriers::default(), Vec::new(), Vec::new());
    for _ in 0..u32::deserialize(&mut bytes)? {
        let saved = types::Courier::deserialize(&mut bytes)?;
        let slot = loaded_slot(&saved.id, add_courier)?;
        let packed_status = PackedStatus::new(saved.version, saved.base, saved.reported);
        let courier = CourierRecord::new(packed_status, saved.reported_at);
        couriers.insert(slot, courier);
        with_tags.extend(saved.tags.map(|bits| (slot, bits)));
        with_extras.extend(saved.has_extras.then_some(slot));
    }
    let saved =
        rkyv::from_bytes::<types::Snapshot, rkyv::rancor::Error>(bytes).map_err(Error::other)?;
    if saved.extras.len() != with_extras.len() {
        return Err(Error::other("its couriers and their details do not match"));
    }
    for (slot, mut extras) in with_extras.into_iter().zip(saved.extras) {
        let place =
            extras.details.as_mut().and_then(|saved| saved.place.take()).map(place).transpose()?;
        let details = extras.details.map(|saved| details(*saved)).transpose()?;
        let details = details.filter(|details| !details.is_empty()).map(Box::new);
        let history = load_history(&extras.history)?.into();
        couriers.edit_extras(slot, |extras| *extras = Extras { place, details, history });
    }

    add_tags(&mut couriers, convert_all(saved.tag_names, optional_id)?, with_tags)?;

    let mut state = State {
        now: InFormat1::from_frozen(from_slice(&saved.now)?),
        troubled_at: saved.troubled_at,
        freeze: saved.freeze.map(freeze).transpose()?,
        settings: InFormat1::from_frozen(from_slice(&saved.settings)?),
        recent_events: recent_events(saved.events_dropped_through, &saved.events)?,
        couriers,
        ..State::default()
    };
    state.couriers.version_floor = saved.courier_version_floor;
    state.areas.last_key = saved.last_area_key;
    state.areas.version_floor = saved.queue_version_floor;
    state.offers.last_id = saved.last_offer_id;
    state.counters.last_generation = saved.last_counter_generation;
    state.leases.last_token = saved.last_lease_token;

    saved.areas.into_iter().try_for_each(|area| add_area(&mut state, area))?;
    saved.offers.into_iter().try_for_each(|offer| add_offer(&mut state, offer))?;
    saved.jobs.into_iter().try_for_each(|job| add_job(&mut state, job))?;
    saved.holds.into_iter().try_for_each(|hold| add_hold(&mut state, hold))?;
    for types::Counter { id: counter_id, generation, limit, held, confirmed } in saved.counters {
        let counter = CounterRecord { generation, limit, held, confirmed };
        state.counters.by_id.insert(id(counter_id)?, counter);
    }
    for types::Lease { name, holder, token, deadline } in saved.leases {
        state.leases.held.insert(id(name)?, LeaseRecord { holder: id(holder)?, token, deadline });
    }
    for types::Session { id, confirmed, outcomes, remembered_until } in saved.sessions {
        let outcomes = convert_all(outcomes, |(sequence, reply)| Ok((sequence, outcome(&reply)?)))?;
        let session = Arc::new(Session { confirmed, outcomes });
        state.retries.sessions.insert(id, session, remembered_until);
    }
    for types::Key { key, fingerprint, reply, remembered_until } in saved.keys {
        let keyed = Arc::new(KeyedOutcome { fingerprint, outcome: outcome(&reply)? });
        state.retries.keys.insert(key.into(), keyed, remembered_until);
    }
    // Format 1 lists what is remembered by key, and it is swept in the order in which it runs out.
    state.sort_remembered();
    Ok(state)
}

/// Format 1 has a courier's tags as bits, and a name for each bit that is in use.
fn add_tags(
    couriers: &mut Couriers,
    names: Vec<Option<Id>>,
    tagged: Vec<(Slot, u64)>,
) -> Result<()> {
    if names.len() > u64::BITS as usize {
        return Err(Error::other("it has more tags than bits"));
    }
    let named = || names.iter().enumerate().filter_map(|(bit, name)| Some((bit, name.clone()?)));
    named().for_each(|(bit, name)| couriers.profiles.tag_names.add(name, bit));
    for (slot, bits) in tagged {
        let tags =
            Vec::from_iter(named().filter(|(bit, _)| bits >> bit & 1 == 1).map(|(_, name)| name));
        couriers.profiles.set(slot, Profile::default().with_tags(&tags), Format::V1);
    }
    Ok(())
}

fn recent_events(dropped_through: u64, saved: &[types::Encoded]) -> Result<RecentEvents> {
    let mut events = RecentEvents::with_room_for(saved.len(), dropped_through)?;
    for bytes in saved {
        events.push(&read_event(&mut &bytes[..])?, u64::MAX);
    }
    Ok(events)
}

fn outcome(reply: &[u8]) -> Result<Outcome> {
    from_slice::<Reply>(reply).map(Outcome::from)
}

fn details(saved: types::Details) -> Result<Details> {
    let block = |types::Block { author, reason, deadline }| {
        id(author).map(|author| Box::new(BlockRecord { author, reason, deadline }))
    };
    Ok(Details {
        placed_at: 0,
        offer_id: saved.offer_id,
        jobs: convert_all(saved.jobs, |(job_id, offer_id)| Ok((id(job_id)?, offer_id)))?,
        trip: saved.trip,
        max_jobs: saved.max_jobs,
        lost: saved.lost,
        block: saved.block.map(block).transpose()?,
        barred_from: saved.barred_from.into_iter().map(AreaKey).collect(),
        passes: convert_all(saved.passes, |(area_id, deadline)| {
            Ok(PassRecord { area_id: id(area_id)?, deadline })
        })?,
    })
}

fn place(saved: types::Place) -> Result<PlaceRecord> {
    Ok(match saved {
        types::Place::Queued { area, is_waitlisted, order_key: (first, added), leaving_since } => {
            PlaceRecord::Queued(QueueLocation {
                area: AreaKey(area),
                list: ListKind::chosen(is_waitlisted),
                order_key: OrderKey::from_numbers(first, added),
                leaving_since: leaving_since.map(Timestamp::from_unix_ms),
            })
        }
        types::Place::Kept { area, member, until } => PlaceRecord::Kept {
            has_run_out: false,
            leaving_since: None,
            area: AreaKey(area),
            member: Box::new(queue_entry(*member)?),
            until,
        },
    })
}

fn add_area(state: &mut State, saved: types::Area) -> Result<()> {
    let list = |members| Result::Ok(convert_all::<_, _, Vec<_>>(members, queue_entry)?.try_into()?);
    let departures = saved.departures.into_iter().map(|(at, ahead)| Departure { at, ahead });
    let area = AreaState {
        keeps_places_until: 0,
        definition: Arc::new(from_slice(&saved.definition)?),
        rules: Rules::default(),
        operator_status: saved.operator_status.map(|code| from_slice(&[code])).transpose()?,
        resumed_at: saved.resumed_at,
        queue: AreaQueue {
            members: list(saved.members)?,
            waitlist: list(saved.waitlist)?,
            last_number: saved.last_number,
            version: saved.queue_version,
        },
        departures: RecentDepartures(departures.collect()),
        history: load_history(&saved.history)?,
    };
    state.areas.by_key.insert(AreaKey(saved.key), Arc::new(area));
    Ok(())
}

fn queue_entry(saved: types::Member) -> Result<QueueEntry> {
    Ok(QueueEntry {
        order_key: OrderKey::from_numbers(saved.order_key.0, saved.order_key.1),
        courier_id: id(saved.courier_id)?,
        joined_at: Timestamp::from_unix_ms(saved.joined_at),
        tags: saved.tags,
        cooling_until: saved.cooling_until,
        misses: saved.misses,
        with_pass: saved.with_pass,
        is_reserved: saved.is_reserved,
        is_leaving: saved.is_leaving,
        was_moved_on_waitlist: saved.was_moved_on_waitlist,
    })
}

fn freeze(types::Freeze { by, since, frozen_at, deadline }: types::Freeze) -> Result<Freeze> {
    Ok(Freeze {
        by: from_slice(&by)?,
        since,
        frozen_at: Timestamp::from_unix_ms(frozen_at),
        deadline,
    })
}

fn add_offer(state: &mut State, saved: types::Offer) -> Result<()> {
    let offer = Arc::new(OfferRecord {
        courier_id: id(saved.courier_id)?,
        slot: Slot::default(),
        jobs: convert_all(saved.jobs, id)?,
        state: from_slice(&[saved.state])?,
        area_id: optional_id(saved.area_id)?,
        allocations: convert_all(saved.allocations, allocation)?,
        made_at: saved.made_at,
        deadline: saved.deadline,
        group: saved.group.0..saved.group.1,
        payload: None,
        decline_reason: None,
    });
    match (saved.remembered_until, offer.state) {
        (Some(until), _) => state.offers.ended.insert_without_budget(saved.id, &offer, until),
        (None, OfferState::Live) => drop(state.offers.live.insert(saved.id, offer)),
        (None, _) => drop(state.offers.underway.insert(saved.id, offer)),
    }
    Ok(())
}

fn add_job(state: &mut State, saved: types::Job) -> Result<()> {
    let job = JobRecord {
        state: from_slice(&[saved.state])?,
        courier_id: id(saved.courier_id)?,
        slot: Slot::default(),
        offer_id: saved.offer_id,
        times: Default::default(),
    };
    match saved.remembered_until {
        Some(until) => state.jobs.ended.insert_without_budget(id(saved.id)?, &job, until),
        None => drop(state.jobs.open.insert(id(saved.id)?, job)),
    }
    Ok(())
}

fn add_hold(state: &mut State, saved: types::Hold) -> Result<()> {
    let hold = HoldRecord {
        state: from_slice(&[saved.state])?,
        allocations: convert_all(saved.allocations, allocation)?,
        deadline: saved.deadline,
    };
    match saved.remembered_until {
        Some(until) => state.holds.ended.insert_without_budget(id(saved.id)?, &hold, until),
        None => drop(state.holds.open.insert(id(saved.id)?, hold)),
    }
    Ok(())
}

fn allocation(
    types::Allocation { counter_id, generation, amount }: types::Allocation,
) -> Result<Allocation> {
    Ok(Allocation { counter_id: id(counter_id)?, generation, amount })
}

fn convert_all<T, U, C: FromIterator<U>>(
    items: Vec<T>,
    convert: impl FnMut(T) -> Result<U>,
) -> Result<C> {
    items.into_iter().map(convert).collect()
}

fn id(text: String) -> Result<Id> {
    Id::new(text).map_err(Error::other)
}

fn optional_id(text: Option<String>) -> Result<Option<Id>> {
    text.map(id).transpose()
}
