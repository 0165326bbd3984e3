//! The commands that read couriers' positions by id.

use hexrank_protocol::{GetCourier, Id, Position};

use crate::net::resp::error::Result;
use crate::net::resp::geohash;
use crate::net::resp::output::Output;
use crate::net::resp::step::{Call, Step, ask_each};
use crate::net::resp::words::{Words, id};
use crate::sphere::{Origin, Point};

/// Looks up the members' visible positions, in order.
pub fn locate(
    fleet: Id,
    members: &[&[u8]],
    then: impl FnOnce(Vec<Option<Position>>, &mut Call<'_>) -> Result<Step> + Send + 'static,
) -> Result<Step> {
    let ids = Vec::from_iter(members.iter().map(|word| id(word)));
    let reads = Vec::from_iter(
        ids.iter().flatten().map(|courier_id| GetCourier::builder().courier_id(courier_id).build()),
    );
    ask_each(Some(fleet), reads, move |couriers, call| {
        let mut fixes = couriers.into_iter().map(|courier| courier?.position);
        let position = |courier_id: Option<Id>| {
            courier_id.and_then(|_| fixes.next()?).map(|fix| Position::new(fix.lat, fix.lng))
        };
        then(ids.into_iter().map(position).collect(), call)
    })
}

pub fn distance_m(from: Position, to: Position) -> f64 {
    let [from, to] =
        [from, to].map(|position| Point::from_position(position).expect("it has been checked"));
    Origin::new(from).distance_to(to).metres()
}

pub fn write_distance(out: &mut Output, distance: f64) {
    out.shown(format_args!("{distance:.4}"));
}

pub fn write_position(out: &mut Output, position: Position) {
    out.array(2);
    out.double(position.lng);
    out.double(position.lat);
}

fn list_each(mut words: Words<'_>, write: fn(&mut Output, Option<Position>)) -> Result<Step> {
    locate(words.fleet()?, words.0, move |positions, call| {
        call.out.array(positions.len());
        call.reply(|out| positions.into_iter().for_each(|position| write(out, position)))
    })
}

pub fn geopos(words: Words<'_>, _: &mut Call<'_>) -> Result<Step> {
    list_each(words, |out, position| match position {
        Some(position) => write_position(out, position),
        None => out.null_array(),
    })
}

pub fn geohash(words: Words<'_>, _: &mut Call<'_>) -> Result<Step> {
    list_each(words, |out, position| match position {
        Some(position) => out.bulk(geohash::text(position)),
        None => out.null(),
    })
}

pub fn geodist(mut words: Words<'_>, _: &mut Call<'_>) -> Result<Step> {
    let (fleet, members) = (words.fleet()?, [words.word()?, words.word()?]);
    let unit_m = if words.0.is_empty() { 1.0 } else { words.unit()? };
    words.end()?;
    locate(fleet, &members, move |positions, call| {
        call.reply(|out| match positions[..] {
            [Some(from), Some(to)] => write_distance(out, distance_m(from, to) / unit_m),
            _ => out.null(),
        })
    })
}
