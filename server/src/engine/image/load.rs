use std::sync::Arc;

use borsh::BorshDeserialize;
use hexrank_protocol::{Area, Id, OfferState, Timestamp};
use rkyv::rancor;

use super::v1;
use crate::engine::blocks::BlockState;
use crate::engine::counters::{Claim, CounterState};
use crate::engine::couriers::{CourierState, Couriers, Details, Extras};
use crate::engine::freeze::Freeze;
use crate::engine::history::History;
use crate::engine::holds::HoldRecord;
use crate::engine::jobs::JobRecord;
use crate::engine::leases::Grant;
use crate::engine::offers::OfferRecord;
use crate::engine::pace::{Departure, Pace};
use crate::engine::passes::PassState;
use crate::engine::queue::{Turn, Waiting};
use crate::engine::recent_events::RecentEvents;
use crate::engine::retries::{KeyedOutcome, Session};
use crate::engine::seats::{Seat, Taken};
use crate::engine::{AreaKey, AreaQueue, AreaState, ListKind, PackedStatus, State, TagNames};
use crate::positions::{Key, Roster, Slot};

type Loaded<T> = Result<T, Box<dyn std::error::Error>>;

/// Validates a snapshot and builds the state, adding its couriers to `roster`, which must be new.
pub fn load(bytes: &[u8], roster: &Roster) -> Loaded<State> {
    read(bytes, |key| roster.load(key)).inspect(|_| roster.finish_loading())
}

/// The same, more slowly, with a roster that is in use.
pub fn reload(bytes: &[u8], roster: &Roster) -> Loaded<State> {
    read(bytes, |key| roster.find_or_add(key))
}

fn read(mut bytes: &[u8], enrol: impl Fn(&Key) -> Option<Slot>) -> Loaded<State> {
    let (mut couriers, mut with_extras) = (Couriers::default(), Vec::new());
    for _ in 0..u32::deserialize(&mut bytes)? {
        let saved = v1::Courier::deserialize(&mut bytes)?;
        let slot = enrol(&Key::of(&saved.id)).ok_or("too many couriers")?;
        with_extras.extend(add_courier(&mut couriers, slot, saved));
    }
    let image = rkyv::from_bytes::<v1::Image, rancor::Error>(bytes)?;
    if image.extras.len() != with_extras.len() {
        return Err("its couriers and their details do not match".into());
    }
    for (slot, saved) in with_extras.into_iter().zip(image.extras) {
        let details = saved.details.map(|it| details(*it)).transpose()?.map(Box::new);
        couriers.table.get_mut(slot).extras =
            Some(Arc::new(Extras { details, history: history(saved.history) }));
    }

    let mut state = State {
        now: wire(&image.now)?,
        troubled_at: image.troubled_at,
        freeze: image.freeze.map(freeze).transpose()?,
        settings: wire(&image.settings)?,
        tag_names: TagNames(all(image.tag_names, optional_id)?),
        recent_events: RecentEvents::starting_after(image.events_dropped_through),
        couriers,
        ..State::default()
    };
    state.couriers.version_floor = image.courier_version_floor;
    state.areas.last_key = image.last_area_key;
    state.areas.version_floor = image.queue_version_floor;
    state.offers.last_id = image.last_offer_id;
    state.counters.last_generation = image.last_counter_generation;
    state.leases.last_token = image.last_lease_token;

    image.areas.into_iter().try_for_each(|it| add_area(&mut state, it))?;
    image.offers.into_iter().try_for_each(|it| add_offer(&mut state, it))?;
    for v1::Job { id: job_id, state: stage, courier_id, offer_id, remembered_until } in image.jobs {
        let job = JobRecord { state: wire(&[stage])?, courier_id: id(courier_id)?, offer_id };
        match remembered_until {
            Some(until) => state.jobs.ended.insert(id(job_id)?, job, until),
            None => drop(state.jobs.open.insert(id(job_id)?, job)),
        }
    }
    for v1::Counter { id: counter_id, generation, limit, held, confirmed } in image.counters {
        state
            .counters
            .by_id
            .insert(id(counter_id)?, CounterState { generation, limit, held, confirmed });
    }
    for v1::Hold { id: hold_id, state: stage, claims, deadline, remembered_until } in image.holds {
        let hold = HoldRecord { state: wire(&[stage])?, claims: all(claims, claim)?, deadline };
        match remembered_until {
            Some(until) => state.holds.ended.insert(id(hold_id)?, hold, until),
            None => drop(state.holds.open.insert(id(hold_id)?, hold)),
        }
    }
    for v1::Lease { name, holder, token, deadline } in image.leases {
        state.leases.held.insert(id(name)?, Grant { holder: id(holder)?, token, deadline });
    }
    for v1::Session { id, confirmed, outcomes, remembered_until } in image.sessions {
        let outcomes = all(outcomes, |(sequence, reply)| Ok((sequence, wire(&reply)?)))?;
        state.retries.sessions.insert(
            id,
            Arc::new(Session { confirmed, outcomes }),
            remembered_until,
        );
    }
    for v1::Key { key, fingerprint, reply, remembered_until } in image.keys {
        let outcome = KeyedOutcome { fingerprint, reply: wire(&reply)? };
        state.retries.keys.insert(key.into(), Arc::new(outcome), remembered_until);
    }
    for event in image.events {
        state.recent_events.push(u64::MAX, |bytes| bytes.extend(event));
    }
    Ok(state)
}

/// Returns the slot if the image has more for it.
#[inline]
fn add_courier(couriers: &mut Couriers, slot: Slot, saved: v1::Courier) -> Option<Slot> {
    let packed_status = PackedStatus::new(saved.version, saved.base, saved.reported);
    *couriers.table.get_mut(slot) =
        CourierState { packed_status, reported_at: saved.reported_at, extras: None };
    if let Some(tags) = saved.tags {
        *couriers.tags.get_mut(slot) = tags;
    }
    couriers.len += 1;
    saved.has_extras.then_some(slot)
}

fn details(details: v1::Details) -> Loaded<Details> {
    let block = |v1::Block { author, reason, deadline }| {
        id(author).map(|author| Box::new(BlockState { author, reason, deadline }))
    };
    Ok(Details {
        offer_id: details.offer_id,
        jobs: all(details.jobs, |(job_id, offer_id)| Ok((id(job_id)?, offer_id)))?,
        trip: details.trip,
        max_jobs: details.max_jobs,
        lost: details.lost,
        block: details.block.map(block).transpose()?,
        seat: details.seat.map(seat).transpose()?,
        barred_from: details.barred_from.into_iter().map(AreaKey).collect(),
        passes: all(details.passes, |(area_id, deadline)| {
            Ok(PassState { area_id: id(area_id)?, deadline })
        })?,
    })
}

fn seat(seat: v1::Seat) -> Loaded<Seat> {
    Ok(match seat {
        v1::Seat::Taken { area, is_waitlisted, turn, leaving_since } => Seat::Taken(Taken {
            area: AreaKey(area),
            list: ListKind::chosen(is_waitlisted),
            turn: Turn::from_numbers(turn.0, turn.1),
            leaving_since: leaving_since.map(Timestamp::from_unix_ms),
        }),
        v1::Seat::Kept { area, member: kept, until } => {
            Seat::Kept { area: AreaKey(area), member: Box::new(member(*kept)?), until }
        }
    })
}

fn add_area(state: &mut State, saved: v1::Area) -> Loaded<()> {
    let queue = AreaQueue {
        members: all(saved.members, member)?,
        waitlist: all(saved.waitlist, member)?,
        last_number: saved.last_number,
        version: saved.queue_version,
    };
    let (definition, defaults): (Area, _) =
        (wire(&saved.definition)?, &state.settings.area_defaults);
    let mut area = AreaState {
        status_by_hand: saved.status_by_hand.map(|status| wire(&[status])).transpose()?,
        resumed_at: saved.resumed_at,
        pace: Pace(
            saved.departures.into_iter().map(|(at, ahead)| Departure { at, ahead }).collect(),
        ),
        history: history(saved.history),
        ..AreaState::new(Arc::new(definition), defaults, queue)
    };
    area.rules = area.rules_under(defaults);
    state.areas.queued += area.queue.members.len();
    state.areas.keys.insert(area.definition.area_id.clone(), AreaKey(saved.key));
    state.areas.by_key.insert(AreaKey(saved.key), Arc::new(area));
    Ok(())
}

fn member(member: v1::Member) -> Loaded<Waiting> {
    Ok(Waiting {
        turn: Turn::from_numbers(member.turn.0, member.turn.1),
        courier_id: id(member.courier_id)?,
        joined_at: Timestamp::from_unix_ms(member.joined_at),
        tags: member.tags,
        cooling_until: member.cooling_until,
        misses: member.misses,
        with_pass: member.with_pass,
        is_reserved: member.is_reserved,
        is_leaving: member.is_leaving,
        has_borrowed_turn: member.has_borrowed_turn,
    })
}

fn history(v1::History { events, len }: v1::History) -> History {
    History { bytes: events.into(), len }
}

fn freeze(v1::Freeze { by, since, frozen_at, deadline }: v1::Freeze) -> Loaded<Freeze> {
    Ok(Freeze { by: wire(&by)?, since, frozen_at: Timestamp::from_unix_ms(frozen_at), deadline })
}

fn add_offer(state: &mut State, offer: v1::Offer) -> Loaded<()> {
    let record = Arc::new(OfferRecord {
        courier_id: id(offer.courier_id)?,
        jobs: all(offer.jobs, id)?,
        state: wire(&[offer.state])?,
        area_id: optional_id(offer.area_id)?,
        claims: all(offer.claims, claim)?,
        made_at: offer.made_at,
        deadline: offer.deadline,
        group: offer.group.0..offer.group.1,
    });
    match (offer.remembered_until, record.state) {
        (Some(until), _) => state.offers.ended.insert(offer.id, record, until),
        (None, OfferState::Live) => drop(state.offers.live.insert(offer.id, record)),
        (None, _) => drop(state.offers.underway.insert(offer.id, record)),
    }
    Ok(())
}

fn claim(v1::Claim { counter_id, generation, amount }: v1::Claim) -> Loaded<Claim> {
    Ok(Claim { counter_id: id(counter_id)?, generation, amount })
}

fn all<T, U, C: FromIterator<U>>(items: Vec<T>, convert: impl FnMut(T) -> Loaded<U>) -> Loaded<C> {
    items.into_iter().map(convert).collect()
}

fn id(text: String) -> Loaded<Id> {
    Ok(Id::new(text)?)
}

fn optional_id(text: Option<String>) -> Loaded<Option<Id>> {
    text.map(id).transpose()
}

fn wire<T: BorshDeserialize>(bytes: &[u8]) -> Loaded<T> {
    Ok(borsh::from_slice(bytes)?)
}
