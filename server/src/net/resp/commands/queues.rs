//! A queue as a sorted set. Its order is the queue's, and a member's score is its `joined_at` in Unix milliseconds.

use std::ops::RangeInclusive;

use hexrank_protocol::{GetPlace, Id, PlaceState, ReadQueue};

use crate::limits::MAX_PAGE_LEN;
use crate::net::resp::error::{Error, Result, error, require};
use crate::net::resp::step::{Call, Step, ask, ask_each};
use crate::net::resp::words::{Key, Words, id};

fn queue_key(words: &mut Words<'_>) -> Result<(Option<Id>, Id)> {
    match words.key()? {
        Key::Queue { fleet, area_id } => Ok((fleet, area_id)),
        other => Err(other.wrong_type()),
    }
}

/// Reads the members of these ranks, or all, each with its score.
pub fn read_members(
    fleet: Option<Id>,
    area_id: Id,
    ranks: Option<RangeInclusive<u32>>,
    then: impl FnOnce(Vec<(Id, i64)>, &mut Call<'_>) -> Result<Step> + Send + 'static,
) -> Result<Step> {
    let (first, last) = ranks.unwrap_or(0..=u32::MAX).into_inner();
    let wanted = last.saturating_add(1).saturating_sub(first);
    ask(
        fleet,
        ReadQueue::builder().area_id(area_id).offset(first).limit(wanted.min(MAX_PAGE_LEN)).build(),
        move |queue, call| {
            let (length, members) =
                queue.map(|queue| (queue.queue_length, queue.couriers)).unwrap_or_default();
            require(
                wanted.min(length.saturating_sub(first)) <= MAX_PAGE_LEN,
                "read at most 100000 members at a time, by ranks from 0 up",
            )?;
            then(
                members
                    .into_iter()
                    .map(|member| (member.courier_id, member.joined_at.unix_ms()))
                    .collect(),
                call,
            )
        },
    )
}

/// Looks up a member's rank and score.
pub fn with_place(
    fleet: Option<Id>,
    area_id: Id,
    member: &[u8],
    then: impl FnOnce(Option<(u32, i64)>, &mut Call<'_>) -> Result<Step> + Send + 'static,
) -> Result<Step> {
    let query = id(member).map(|courier_id| GetPlace::builder().courier_id(courier_id).build());
    ask_each(fleet, query, move |mut places, call| {
        let place = places.pop().flatten().filter(|place| {
            place.area_id == Some(area_id) && place.state != PlaceState::Waitlisted
        });
        then(place.and_then(|place| Some((place.position? - 1, place.joined_at?.unix_ms()))), call)
    })
}

pub fn zrange(words: Words<'_>, _: &mut Call<'_>) -> Result<Step> {
    range(words, false)
}

pub fn zrevrange(words: Words<'_>, _: &mut Call<'_>) -> Result<Step> {
    range(words, true)
}

fn range(mut words: Words<'_>, mut is_reversed: bool) -> Result<Step> {
    let ((fleet, area_id), mut bounds) = (queue_key(&mut words)?, Words(&words.0[..2]));
    let (mut options, mut with_scores) = (Words(&words.0[2..]), false);
    while !options.0.is_empty() {
        match () {
            _ if options.flag("withscores") => with_scores = true,
            _ if options.flag("rev") => is_reversed = true,
            _ if ["byscore", "bylex", "limit"].iter().any(|name| options.flag(name)) => {
                return Err(error(
                    "a queue is read by rank only, since its order is not that of its scores",
                ));
            }
            _ => return Err(Error::syntax()),
        }
    }
    let (start, stop) = (bounds.integer()?, bounds.integer()?);
    // Any other range depends on the queue's length, and is cut from one read of all of it.
    let rank = |rank: i64| u32::try_from(rank).unwrap_or(u32::MAX);
    let ranks = (start >= 0 && stop >= -1 && !is_reversed).then(|| rank(start)..=rank(stop));
    let is_whole = ranks.is_none();
    read_members(fleet, area_id, ranks, move |mut members, call| {
        if is_reversed {
            members.reverse();
        }
        let len = members.len() as i64;
        let from_head = |rank: i64| if rank < 0 { len.saturating_add(rank) } else { rank };
        let (first, end) = if is_whole {
            (from_head(start).max(0), from_head(stop).saturating_add(1).min(len))
        } else {
            (0, len)
        };
        let members = if first < end { &members[first as usize..end as usize] } else { &[] };
        let out = &mut *call.out;
        out.array(members.len() * if with_scores && !out.is_resp3 { 2 } else { 1 });
        for (courier_id, score) in members {
            if with_scores && out.is_resp3 {
                out.array(2);
            }
            out.bulk(courier_id.as_bytes());
            if with_scores {
                out.double(score);
            }
        }
        Ok(Step::Done)
    })
}

pub fn zrank(mut words: Words<'_>, _: &mut Call<'_>) -> Result<Step> {
    let ((fleet, area_id), member, with_score) =
        (queue_key(&mut words)?, words.word()?, words.flag("withscore"));
    words.end()?;
    with_place(fleet, area_id, member, move |place, call| {
        call.reply(|out| match (place, with_score) {
            (Some((rank, score)), true) => {
                out.array(2);
                out.integer(rank);
                out.double(score);
            }
            (Some((rank, _)), false) => out.integer(rank),
            (None, true) => out.null_array(),
            (None, false) => out.null(),
        })
    })
}
