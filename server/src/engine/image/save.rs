use borsh::BorshSerialize;
use hexrank_protocol::{Id, Timestamp};

use super::v1;
use crate::clock::Tick;
use crate::engine::counters::Claim;
use crate::engine::couriers::{CourierState, Details};
use crate::engine::expiring::Expiring;
use crate::engine::history::History;
use crate::engine::queue::Waiting;
use crate::engine::seats::{Seat, Taken};
use crate::engine::{AreaKey, AreaState, ListKind, State};
use crate::positions::{Roster, Slot};

/// No courier of `state` may be forgotten while this runs, since their ids are read from `roster`.
pub fn save(state: &State, roster: &Roster) -> Vec<u8> {
    save_in_order(state, roster, state.couriers.slots())
}

pub(super) fn save_in_order(
    state: &State,
    roster: &Roster,
    slots: impl Iterator<Item = Slot>,
) -> Vec<u8> {
    let (now, mut bytes) = (state.now.tick, wire(&(state.couriers.len as u32)));
    let extras = slots.filter_map(|slot| courier(state, roster, slot, &mut bytes)).collect();
    let image = v1::Image {
        now: wire(&state.now),
        troubled_at: state.troubled_at,
        freeze: (state.freeze.as_ref()).map(|it| v1::Freeze {
            by: wire(&it.by),
            since: it.since,
            frozen_at: it.frozen_at.unix_ms(),
            deadline: it.deadline,
        }),
        settings: wire(&state.settings),
        tag_names: state.tag_names.0.iter().map(|name| name.as_ref().map(text)).collect(),
        extras,
        courier_version_floor: state.couriers.version_floor,
        areas: state.areas.by_key.iter().map(|(key, it)| area(*key, it)).collect(),
        last_area_key: state.areas.last_key,
        queue_version_floor: state.areas.version_floor,
        offers: offers(state),
        last_offer_id: state.offers.last_id,
        jobs: open_and_ended(state.jobs.open.iter(), &state.jobs.ended, now)
            .map(|(id, job, remembered_until)| v1::Job {
                id: text(id),
                state: job.state as u8,
                courier_id: text(&job.courier_id),
                offer_id: job.offer_id,
                remembered_until,
            })
            .collect(),
        counters: (state.counters.by_id.iter())
            .map(|(id, it)| v1::Counter {
                id: text(id),
                generation: it.generation,
                limit: it.limit,
                held: it.held,
                confirmed: it.confirmed,
            })
            .collect(),
        last_counter_generation: state.counters.last_generation,
        holds: open_and_ended(state.holds.open.iter(), &state.holds.ended, now)
            .map(|(id, hold, remembered_until)| v1::Hold {
                id: text(id),
                state: hold.state as u8,
                claims: claims(&hold.claims),
                deadline: hold.deadline,
                remembered_until,
            })
            .collect(),
        leases: (state.leases.held.iter())
            .map(|(name, it)| v1::Lease {
                name: text(name),
                holder: text(&it.holder),
                token: it.token,
                deadline: it.deadline,
            })
            .collect(),
        last_lease_token: state.leases.last_token,
        sessions: (state.retries.sessions.unexpired(now))
            .map(|(id, session, remembered_until)| v1::Session {
                id: *id,
                confirmed: session.confirmed,
                outcomes: session
                    .outcomes
                    .iter()
                    .map(|(sequence, reply)| (*sequence, wire(reply)))
                    .collect(),
                remembered_until,
            })
            .collect(),
        keys: (state.retries.keys.unexpired(now))
            .map(|(key, it, remembered_until)| v1::Key {
                key: key.to_string(),
                fingerprint: it.fingerprint,
                reply: wire(&it.reply),
                remembered_until,
            })
            .collect(),
        events_dropped_through: state.recent_events.dropped_through(),
        events: state.recent_events.encoded_after(0).map(<[u8]>::to_vec).collect(),
    };
    let written = rkyv::api::high::to_bytes_in::<_, rkyv::rancor::Panic>(&image, bytes);
    written.unwrap_or_else(|never| match never {})
}

/// Adds the courier to `bytes`, and returns what is left for the image.
fn courier(state: &State, roster: &Roster, slot: Slot, bytes: &mut Vec<u8>) -> Option<v1::Extras> {
    let CourierState { packed_status, reported_at, extras } = state.couriers.table.get(slot);
    let courier = v1::Courier {
        id: roster.id(slot).expect("nobody is forgotten during a snapshot"),
        version: packed_status.version(),
        base: packed_status.base(),
        reported: packed_status.reported(),
        reported_at: *reported_at,
        tags: Some(*state.couriers.tags.get(slot)).filter(|tags| *tags != 0),
        has_extras: extras.is_some(),
    };
    courier.serialize(bytes).expect("it holds no floats");
    extras.as_ref().map(|extras| v1::Extras {
        details: extras.details.as_deref().map(details).map(Box::new),
        history: history(&extras.history),
    })
}

fn details(details: &Details) -> v1::Details {
    let seat = |seat: &Seat| match seat {
        Seat::Taken(Taken { area, list, turn, leaving_since }) => v1::Seat::Taken {
            area: area.0,
            is_waitlisted: *list == ListKind::Waitlist,
            turn: turn.to_numbers(),
            leaving_since: leaving_since.map(Timestamp::unix_ms),
        },
        Seat::Kept { area, member: kept, until } => {
            v1::Seat::Kept { area: area.0, member: Box::new(member(kept)), until: *until }
        }
    };
    v1::Details {
        offer_id: details.offer_id,
        jobs: details.jobs.iter().map(|(job_id, offer_id)| (text(job_id), *offer_id)).collect(),
        trip: details.trip,
        max_jobs: details.max_jobs,
        lost: details.lost,
        block: details.block.as_deref().map(|it| v1::Block {
            author: text(&it.author),
            reason: it.reason.clone(),
            deadline: it.deadline,
        }),
        seat: details.seat.as_ref().map(seat),
        barred_from: details.barred_from.iter().map(|area| area.0).collect(),
        passes: details.passes.iter().map(|it| (text(&it.area_id), it.deadline)).collect(),
    }
}

fn area(key: AreaKey, area: &AreaState) -> v1::Area {
    v1::Area {
        key: key.0,
        definition: wire(&*area.definition),
        status_by_hand: area.status_by_hand.map(|status| status as u8),
        resumed_at: area.resumed_at,
        members: area.queue.members.iter().map(member).collect(),
        waitlist: area.queue.waitlist.iter().map(member).collect(),
        last_number: area.queue.last_number,
        queue_version: area.queue.version,
        departures: area.pace.0.iter().map(|it| (it.at, it.ahead)).collect(),
        history: history(&area.history),
    }
}

fn member(member: &Waiting) -> v1::Member {
    v1::Member {
        turn: member.turn.to_numbers(),
        courier_id: text(&member.courier_id),
        joined_at: member.joined_at.unix_ms(),
        tags: member.tags,
        cooling_until: member.cooling_until,
        misses: member.misses,
        with_pass: member.with_pass,
        is_reserved: member.is_reserved,
        is_leaving: member.is_leaving,
        has_borrowed_turn: member.has_borrowed_turn,
    }
}

fn history(history: &History) -> v1::History {
    v1::History { events: history.bytes.clone().into(), len: history.len }
}

fn offers(state: &State) -> Vec<v1::Offer> {
    let open = state.offers.live.iter().chain(&state.offers.underway);
    open_and_ended(open, &state.offers.ended, state.now.tick)
        .map(|(id, offer, remembered_until)| v1::Offer {
            id: *id,
            courier_id: text(&offer.courier_id),
            jobs: offer.jobs.iter().map(text).collect(),
            state: offer.state as u8,
            area_id: offer.area_id.as_ref().map(text),
            claims: claims(&offer.claims),
            made_at: offer.made_at,
            deadline: offer.deadline,
            group: (offer.group.start, offer.group.end),
            remembered_until,
        })
        .collect()
}

fn claims(claims: &[Claim]) -> Vec<v1::Claim> {
    let claim = |it: &Claim| v1::Claim {
        counter_id: text(&it.counter_id),
        generation: it.generation,
        amount: it.amount,
    };
    claims.iter().map(claim).collect()
}

fn open_and_ended<'a, K: Ord + Clone, V: Clone>(
    open: impl Iterator<Item = (&'a K, &'a V)>,
    ended: &'a Expiring<K, V>,
    now: Tick,
) -> impl Iterator<Item = (&'a K, &'a V, Option<Tick>)> {
    let ended = ended.unexpired(now).map(|(key, value, until)| (key, value, Some(until)));
    open.map(|(key, value)| (key, value, None)).chain(ended)
}

fn text(id: &Id) -> String {
    id.as_str().to_owned()
}

fn wire(value: &impl BorshSerialize) -> v1::Wire {
    borsh::to_vec(value).expect("the state holds no NaN")
}
