//! `GEOADD` and `ZREM`, which are pings.

use std::collections::HashMap;

use hexrank_engine::{Now, Role, Slot, Tick};
use hexrank_protocol::{
    Code, Courier, GetCourier, GetFleet, Id, Ping, PingResult, PutFleet, Reply, Request,
};

use crate::net::resp::error::{Error, Result, error, require};
use crate::net::resp::step::{Ask, Call, Overlap, Step, Then, ask, ask_each, found};
use crate::net::resp::words::{Words, id};
use crate::node::Fleet;
use crate::sphere::Point;

/// The pings of one command.
struct Moves {
    fleet: Id,
    pings: Vec<Ping>,
    /// With `NX` it is false and with `XX` true: only a courier who has a position, or has none, is pinged.
    only_if_present: Option<bool>,
    /// With `CH`, a position that changes counts as much as one that is added.
    counts_changes: bool,
}

/// Returns the key of a `GEOADD` that has one member and no options.
#[inline]
pub fn key_of<'a>(words: &[&'a [u8]]) -> Option<&'a [u8]> {
    let [name, key, _, _, _] = words else { return None };
    name.eq_ignore_ascii_case(b"geoadd").then_some(key)
}

#[inline]
pub fn read_move(words: &mut Words<'_>, now: Now) -> Result<Ping> {
    let position = words.position()?;
    let courier_id = id(words.word()?)
        .ok_or_else(|| error("a member is a courier's id: 1 to 64 bytes of UTF-8"))?;
    let mut ping = Ping::new(courier_id, now.wall);
    (ping.position, ping.is_latest) = (Some(position), true);
    Ok(ping)
}

#[inline]
fn point_of(ping: &Ping) -> Option<Point> {
    Point::from_position(ping.position?).ok().filter(|point| *point != Point::NO_FIX)
}

#[inline]
pub fn has_position(ping: &Ping) -> bool {
    point_of(ping).is_some()
}

/// Returns the courier's visible position as this node has it. Returns `None` if that cannot be told, because
/// the connection `is_behind` and the writer may be about to change it.
#[inline]
pub fn last_seen(
    fleet: &Fleet,
    courier_id: &Id,
    likely: Option<Slot>,
    visible_after: Tick,
    is_behind: bool,
) -> Option<Option<Point>> {
    let Some(courier) = fleet.positions.lock_known(courier_id, likely) else { return Some(None) };
    let visible = courier.record.fix().filter(|fix| fix.at > visible_after);
    (!is_behind || !courier.is_pending()).then_some(visible.map(|fix| fix.point))
}

pub fn geoadd(mut words: Words<'_>, call: &mut Call<'_>) -> Result<Step> {
    let (fleet, mut options) = (words.fleet()?, [("nx", false), ("xx", false), ("ch", false)]);
    while let Some((_, is_given)) = options.iter_mut().find(|(name, _)| words.flag(name)) {
        *is_given = true;
    }
    let [(_, nx), (_, xx), (_, counts_changes)] = options;
    require(!words.0.is_empty() && words.0.len().is_multiple_of(3) && !(nx && xx), "syntax error")?;
    let pings = words
        .0
        .chunks(3)
        .map(|words| read_move(&mut Words(words), call.now))
        .collect::<Result<_>>()?;
    let moves = Moves { fleet, pings, only_if_present: (nx || xx).then_some(xx), counts_changes };
    let scope = call.session.scope(call.node, &Some(moves.fleet.clone()))?;
    scope.permit(Role::Ingest)?;
    match scope.denial() {
        Some(_) if !xx => moves.in_new_fleet(scope.require_server_admin().is_ok()),
        _ => moves.send(call),
    }
}

pub fn zrem(mut words: Words<'_>, call: &mut Call<'_>) -> Result<Step> {
    let fleet = words.fleet()?;
    let removal = |courier_id| {
        let mut ping = Ping::new(courier_id, call.now.wall);
        (ping.is_latest, ping.drops_position) = (true, true);
        ping
    };
    let pings = words.0.iter().filter_map(|word| id(word)).map(removal).collect();
    call.session.scope(call.node, &Some(fleet.clone()))?.permit(Role::Ingest)?;
    Moves { fleet, pings, only_if_present: None, counts_changes: true }.send(call)
}

impl Moves {
    /// This node does not know the fleet, though a leader may.
    fn in_new_fleet(self, may_create: bool) -> Result<Step> {
        let (fleet, name) = (Some(self.fleet.clone()), self.fleet.clone());
        if !may_create {
            let requests = self.pings.iter().cloned().map(Request::from).collect();
            let then: Then = Box::new(move |replies, call| match replies.first() {
                Some(Reply::Refused(refusal)) if refusal.code == Code::UnknownFleet => {
                    Err(Error::new(
                        "NOPERM",
                        format_args!(
                            "there is no fleet {name:?}, and only an admin who is not confined to fleets may create it"
                        ),
                    ))
                }
                _ => count_applied(replies, self.pings.len(), call),
            });
            return Ok(Step::Ask(Ask { fleet, requests, overlap: None, then }));
        }
        // Putting a fleet that is there would reset its settings.
        ask(None, GetFleet::builder().name(&name).build(), move |known, call| match known {
            Some(_) => self.send(call),
            None => ask(None, PutFleet::builder().name(name).build(), |_, call| self.send(call)),
        })
    }

    fn send(self, call: &mut Call<'_>) -> Result<Step> {
        let fleet = Some(self.fleet.clone());
        let reads = Vec::from_iter(
            self.pings
                .iter()
                .map(|ping| GetCourier::builder().courier_id(&ping.courier_id).build()),
        );
        if self.only_if_present.is_some() {
            return ask_each(fleet, reads, move |couriers, _| {
                self.send_after(couriers.iter().map(visible).collect(), None)
            });
        }
        let scope = call.session.scope(call.node, &fleet)?;
        if call.node.is_leading() || !scope.grant.rights.has(Role::Read) {
            let visible_after = scope.fleet.clock.at(call.now).tick - scope.fleet.position_ttl();
            let seen = |ping: &Ping| {
                last_seen(&scope.fleet, &ping.courier_id, None, visible_after, call.is_behind)
            };
            let before: Option<Vec<_>> = self.pings.iter().map(seen).collect();
            let overlap = before.as_ref().map(|_| Overlap::Pings);
            return self.send_after(before.unwrap_or_default(), overlap);
        }
        // A follower's positions lag, so the leader is asked for them on the same trip.
        let requests = reads
            .into_iter()
            .map(Request::from)
            .chain(self.pings.iter().cloned().map(Request::from))
            .collect();
        let then: Then = Box::new(move |mut replies, call| {
            let results = replies.split_off(self.pings.len());
            let before = replies
                .into_iter()
                .map(|reply| Ok(visible(&found(reply)?)))
                .collect::<Result<_>>()?;
            count_applied(results, self.choose(before).1, call)
        });
        Ok(Step::Ask(Ask { fleet, requests, overlap: Some(Overlap::Pings), then }))
    }

    /// `before` has the position of each ping's courier before the command.
    fn send_after(self, before: Vec<Option<Point>>, overlap: Option<Overlap>) -> Result<Step> {
        let fleet = Some(self.fleet.clone());
        let (requests, count) = self.choose(before);
        Ok(Step::Ask(Ask {
            fleet,
            requests,
            overlap,
            then: Box::new(move |replies, call| count_applied(replies, count, call)),
        }))
    }

    /// Returns the pings that the options let through, and the number that the command answers.
    fn choose(self, before: Vec<Option<Point>>) -> (Vec<Request>, usize) {
        let (mut latest, mut requests, mut count) = (HashMap::new(), Vec::new(), 0);
        for (ping, before) in self.pings.into_iter().zip(before) {
            let position = latest.entry(ping.courier_id.clone()).or_insert(before);
            if self.only_if_present.is_none_or(|is_present| is_present == position.is_some()) {
                let new = point_of(&ping).or(*position).filter(|_| !ping.drops_position);
                count +=
                    usize::from(new != *position && (self.counts_changes || position.is_none()));
                *position = new;
                requests.push(ping.into());
            }
        }
        (requests, count)
    }
}

fn visible(courier: &Option<Courier>) -> Option<Point> {
    let fix = courier.as_ref()?.position.as_ref()?;
    Point::new(fix.lat, fix.lng).ok()
}

/// Answers with `count`, unless one of the pings has failed.
pub fn count_applied(replies: Vec<Reply>, count: usize, call: &mut Call<'_>) -> Result<Step> {
    for reply in replies {
        match found(reply)? {
            Some(PingResult::Busy) => {
                return Err(Error::new(
                    "TRYAGAIN",
                    "the server is too busy, or the caller is over its limit",
                ));
            }
            Some(PingResult::Refused { cause }) => {
                return Err(error(format_args!("the ping is refused as {cause}")));
            }
            None if count > 0 => {
                return Err(Error::new("TRYAGAIN", "the fleet has just been deleted"));
            }
            _ => {}
        }
    }
    call.reply(|out| out.integer(count))
}
