//! The commands that take a fleet's positions and a queue alike, since both are sorted sets in Redis.

use hexrank_engine::Slot;
use hexrank_protocol::{
    Bounds, CountCouriers, CouriersWithin, Filter, Id, Nearby, Position, ReadQueue, Region, Status,
};
use xxhash_rust::xxh3::xxh3_64;

use super::positions::locate;
use super::queues::{read_members, with_place};
use crate::limits::MAX_PAGE_LEN;
use crate::net::resp::error::{Error, Result, error, require};
use crate::net::resp::geohash;
use crate::net::resp::step::{Call, Step, ask};
use crate::net::resp::words::{Key, Words, parse};

/// A scan's `COUNT` is a hint, and smaller pages than this would only take more trips.
const MIN_PAGE_LEN: i64 = 100;

fn of_any_status() -> Filter {
    Filter::builder().status(Status::ALL.to_vec()).build()
}

pub fn has_members(
    fleet: Id,
    then: impl FnOnce(bool, &mut Call<'_>) -> Result<Step> + Send + 'static,
) -> Result<Step> {
    let anybody = Nearby::builder()
        .position(Position::new(0.0, 0.0))
        .radius_m(f64::MAX)
        .limit(1)
        .filter(of_any_status());
    ask(Some(fleet), anybody.build(), |found, call| {
        then(found.is_some_and(|found| !found.couriers.is_empty()), call)
    })
}

fn queue_length(
    fleet: Option<Id>,
    area_id: Id,
    then: impl FnOnce(u32, &mut Call<'_>) -> Result<Step> + Send + 'static,
) -> Result<Step> {
    ask(fleet, ReadQueue::builder().area_id(area_id).limit(0).build(), |queue, call| {
        then(queue.map_or(0, |queue| queue.queue_length), call)
    })
}

/// As in Redis, a sorted set without members does not exist.
fn kind_of(
    key: Key,
    call: &mut Call<'_>,
    then: impl FnOnce(Option<&'static str>, &mut Call<'_>) -> Result<Step> + Send + 'static,
) -> Result<Step> {
    match key {
        Key::Positions { fleet } => {
            has_members(fleet, |has_members, call| then(has_members.then_some("zset"), call))
        }
        Key::Queue { fleet, area_id } => {
            queue_length(fleet, area_id, |length, call| then((length > 0).then_some("zset"), call))
        }
        Key::Events { fleet } => {
            let scope = call.session.scope(call.node, &fleet)?;
            scope.permit(hexrank_engine::Role::Read)?;
            then(scope.denial().is_none().then_some("stream"), call)
        }
    }
}

pub fn type_of(mut words: Words<'_>, call: &mut Call<'_>) -> Result<Step> {
    match words.key() {
        Ok(key) => {
            kind_of(key, call, |kind, call| call.reply(|out| out.simple(kind.unwrap_or("none"))))
        }
        Err(_) => call.reply(|out| out.simple("none")),
    }
}

pub fn exists(words: Words<'_>, call: &mut Call<'_>) -> Result<Step> {
    const MAX_KEYS: usize = 100;
    fn count_on(mut keys: Vec<Key>, count: usize, call: &mut Call<'_>) -> Result<Step> {
        let Some(key) = keys.pop() else { return call.reply(|out| out.integer(count)) };
        kind_of(key, call, move |kind, call| {
            count_on(keys, count + usize::from(kind.is_some()), call)
        })
    }
    require(words.0.len() <= MAX_KEYS, "EXISTS takes at most 100 keys")?;
    count_on(words.0.iter().filter_map(|word| Key::new(word).ok()).collect(), 0, call)
}

pub fn zcard(mut words: Words<'_>, _: &mut Call<'_>) -> Result<Step> {
    match words.key()? {
        Key::Positions { fleet } => {
            ask(Some(fleet), CountCouriers::builder().resolution(0).build(), |cells, call| {
                let counts = cells.iter().flat_map(|cells| &cells.counts);
                call.reply(|out| {
                    out.integer(counts.map(|cell| u64::from(cell.couriers)).sum::<u64>())
                })
            })
        }
        Key::Queue { fleet, area_id } => {
            queue_length(fleet, area_id, |length, call| call.reply(|out| out.integer(length)))
        }
        other => Err(other.wrong_type()),
    }
}

pub fn zscore(mut words: Words<'_>, _: &mut Call<'_>) -> Result<Step> {
    let reply = |score: Option<i64>, call: &mut Call<'_>| {
        call.reply(|out| match score {
            Some(score) => out.double(score),
            None => out.null(),
        })
    };
    match words.key()? {
        Key::Positions { fleet } => locate(fleet, words.0, move |positions, call| {
            reply(positions[0].map(|at| geohash::score(at) as i64), call)
        }),
        Key::Queue { fleet, area_id } => {
            with_place(fleet, area_id, words.word()?, move |place, call| {
                reply(place.map(|(_, score)| score), call)
            })
        }
        other => Err(other.wrong_type()),
    }
}

struct Scan {
    pattern: Option<glob::Pattern>,
    with_scores: bool,
}

pub fn zscan(mut words: Words<'_>, call: &mut Call<'_>) -> Result<Step> {
    let (key, cursor) = (words.key()?, parse::<u64>(words.word()?).ok_or_else(invalid_cursor)?);
    let (mut scan, mut count) = (Scan { pattern: None, with_scores: true }, MIN_PAGE_LEN);
    while !words.0.is_empty() {
        match () {
            _ if words.flag("count") => {
                count =
                    Some(words.integer()?).filter(|count| *count > 0).ok_or_else(Error::syntax)?
            }
            _ if words.flag("match") => scan.pattern = Some(pattern(words.word()?)?),
            _ if words.flag("noscores") => scan.with_scores = false,
            _ => return Err(Error::syntax()),
        }
    }
    let fleet = match key {
        Key::Positions { fleet } => Some(fleet),
        Key::Queue { fleet, area_id } => {
            return read_members(fleet, area_id, None, move |members, call| {
                scan.reply(0, members, call)
            });
        }
        other => return Err(other.wrong_type()),
    };
    // Clients take a cursor for a number, so it is the slot of the page's last courier on this node.
    let scope = call.session.scope(call.node, &fleet)?;
    let roster = scope.fleet.positions.roster().clone();
    let last = || {
        roster
            .slots()
            .nth(cursor as u32 as usize)
            .and_then(|slot| roster.id(slot).filter(|id| cursor_for(slot, id) == cursor))
    };
    let after = (cursor != 0).then(|| last().ok_or_else(invalid_cursor)).transpose()?;
    let globe =
        Region::Box(Bounds::builder().south(-90.0).west(-180.0).north(90.0).east(180.0).build());
    let page = CouriersWithin::builder().region(globe).filter(of_any_status()).maybe_after(after);
    ask(
        fleet,
        page.limit(count.clamp(MIN_PAGE_LEN, MAX_PAGE_LEN.into()) as u32).build(),
        move |page, call| {
            let (items, next) = page.map(|page| (page.items, page.next)).unwrap_or_default();
            let cursor = next.map_or(Some(0), |last| {
                Some(cursor_for(scope.fleet.positions.find(&last)?, &last))
            });
            let cursor = cursor
                .ok_or_else(|| Error::new("TRYAGAIN", "this node has yet to learn of a courier"))?;
            let members = items.into_iter().map(|item| {
                (item.courier_id, geohash::score(Position::new(item.lat, item.lng)) as i64)
            });
            scan.reply(cursor, members.collect(), call)
        },
    )
}

/// It has part of a hash of the id, which shows whether the slot has passed to another courier. It stays below 2^53.
fn cursor_for(Slot(slot): Slot, courier_id: &Id) -> u64 {
    (xxh3_64(courier_id.as_bytes()) >> 44 | 1) << 32 | u64::from(slot)
}

fn invalid_cursor() -> Error {
    error("invalid cursor")
}

fn pattern(word: &[u8]) -> Result<glob::Pattern> {
    const MAX_STARS: usize = 4;
    let text = String::from_utf8_lossy(word).replace("[^", "[!").replace("**", "*");
    // More stars could make matching one id take very long.
    require(
        text.matches('*').count() <= MAX_STARS && !text.contains('\\'),
        "a pattern may have four stars and no backslash; write [*] for a star",
    )?;
    glob::Pattern::new(&text)
        .map_err(|cause| error(format_args!("the pattern cannot be read: {}", cause.msg)))
}

impl Scan {
    fn reply(&self, cursor: u64, mut members: Vec<(Id, i64)>, call: &mut Call<'_>) -> Result<Step> {
        members.retain(|(courier_id, _)| {
            self.pattern.as_ref().is_none_or(|pattern| pattern.matches(courier_id.as_str()))
        });
        call.out.array(2);
        call.out.shown(cursor);
        call.out.array(members.len() * (1 + usize::from(self.with_scores)));
        for (courier_id, score) in members {
            call.out.bulk(courier_id.as_bytes());
            if self.with_scores {
                call.out.shown(score);
            }
        }
        Ok(Step::Done)
    }
}
