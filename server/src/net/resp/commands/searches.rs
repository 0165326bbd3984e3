//! `GEOSEARCH`, and the older commands that it has replaced.

use hexrank_protocol::{Filter, GetCourier, Id, Nearby, NearbyCourier, Position};

use super::keys::has_members;
use super::positions::{distance_m, write_distance, write_position};
use crate::limits::MAX_PAGE_LEN;
use crate::net::resp::error::{Error, Result, error, require};
use crate::net::resp::geohash;
use crate::net::resp::output::Output;
use crate::net::resp::step::{Call, Step, ask};
use crate::net::resp::words::{Words, id};

enum Centre {
    Position(Position),
    Member(Option<Id>),
}

#[derive(Clone, Copy)]
enum Shape {
    Circle { radius_m: f64 },
    Box { width_m: f64, height_m: f64 },
}

#[derive(Default)]
struct Search {
    centre: Option<Centre>,
    shape: Option<Shape>,
    unit_m: f64,
    count: Option<usize>,
    /// Any `count` members will do, and the nearest are the quickest to find.
    takes_any: bool,
    is_descending: bool,
    with_distance: bool,
    with_hash: bool,
    with_position: bool,
}

pub fn geosearch(mut words: Words<'_>, _: &mut Call<'_>) -> Result<Step> {
    let (fleet, mut search) = (words.fleet()?, Search::default());
    // As in Valkey an option may be repeated, which some releases of go-redis do to all.
    while !words.0.is_empty() {
        match () {
            _ if !matches!(search.centre, Some(Centre::Member(_))) && words.flag("fromlonlat") => {
                search.centre = Some(Centre::Position(words.position()?))
            }
            _ if !matches!(search.centre, Some(Centre::Position(_)))
                && words.flag("frommember") =>
            {
                search.centre = Some(Centre::Member(id(words.word()?)))
            }
            _ if !matches!(search.shape, Some(Shape::Box { .. })) && words.flag("byradius") => {
                search.read_radius(&mut words)?
            }
            _ if !matches!(search.shape, Some(Shape::Circle { .. })) && words.flag("bybox") => {
                search.read_box(&mut words)?
            }
            _ => search.read_option(&mut words)?,
        }
    }
    search.run(fleet)
}

pub fn georadius(mut words: Words<'_>, _: &mut Call<'_>) -> Result<Step> {
    search_around(words.fleet()?, Centre::Position(words.position()?), words)
}

pub fn georadiusbymember(mut words: Words<'_>, _: &mut Call<'_>) -> Result<Step> {
    search_around(words.fleet()?, Centre::Member(id(words.word()?)), words)
}

fn search_around(fleet: Id, centre: Centre, mut words: Words<'_>) -> Result<Step> {
    let mut search = Search { centre: Some(centre), ..Search::default() };
    search.read_radius(&mut words)?;
    while !words.0.is_empty() {
        search.read_option(&mut words)?;
    }
    search.run(fleet)
}

impl Search {
    fn read_radius(&mut self, words: &mut Words<'_>) -> Result<()> {
        let radius = words.float()?;
        require(radius >= 0.0, "radius cannot be negative")?;
        self.unit_m = words.unit()?;
        self.shape = Some(Shape::Circle { radius_m: radius * self.unit_m });
        Ok(())
    }

    fn read_box(&mut self, words: &mut Words<'_>) -> Result<()> {
        let (width, height) = (words.float()?, words.float()?);
        require(width >= 0.0 && height >= 0.0, "height or width cannot be negative")?;
        self.unit_m = words.unit()?;
        self.shape =
            Some(Shape::Box { width_m: width * self.unit_m, height_m: height * self.unit_m });
        Ok(())
    }

    fn read_option(&mut self, words: &mut Words<'_>) -> Result<()> {
        match () {
            _ if words.flag("asc") => self.is_descending = false,
            _ if words.flag("count") => {
                let count = usize::try_from(words.integer()?).ok().filter(|count| *count > 0);
                self.count = Some(count.ok_or_else(|| error("COUNT must be > 0"))?);
            }
            _ if words.flag("withdist") => self.with_distance = true,
            _ if words.flag("withcoord") => self.with_position = true,
            _ if words.flag("withhash") => self.with_hash = true,
            _ if words.flag("desc") => self.is_descending = true,
            _ if words.flag("any") => self.takes_any = true,
            _ if words.flag("store") || words.flag("storedist") => {
                return Err(error(
                    "a result cannot be stored, since there are no keys of your own",
                ));
            }
            _ if words.flag("bypolygon") => {
                return Err(error("use HX couriers_within to search a polygon"));
            }
            _ => return Err(Error::syntax()),
        }
        Ok(())
    }

    fn run(mut self, fleet: Id) -> Result<Step> {
        let centre = self.centre.take().ok_or_else(|| {
            error("exactly one of FROMMEMBER or FROMLONLAT can be specified for GEOSEARCH")
        })?;
        let shape = self.shape.ok_or_else(|| {
            error("exactly one of BYRADIUS and BYBOX can be specified for GEOSEARCH")
        })?;
        require(
            self.count.is_some() || !self.takes_any,
            "the ANY argument requires COUNT argument",
        )?;
        match centre {
            Centre::Position(centre) => self.run_from(fleet, centre, shape),
            Centre::Member(None) => without_centre(fleet),
            Centre::Member(Some(courier_id)) => ask(
                Some(fleet.clone()),
                GetCourier::builder().courier_id(courier_id).build(),
                move |courier, _| match courier.and_then(|courier| courier.position) {
                    Some(fix) => self.run_from(fleet, Position::new(fix.lat, fix.lng), shape),
                    None => without_centre(fleet),
                },
            ),
        }
    }

    fn run_from(self, fleet: Id, centre: Position, shape: Shape) -> Result<Step> {
        const MOST: usize = MAX_PAGE_LEN as usize;
        let nearest =
            self.count.filter(|_| self.takes_any || !self.is_descending).unwrap_or(usize::MAX);
        let (radius_m, limit) = match shape {
            Shape::Circle { radius_m } => (radius_m, nearest.min(MOST)),
            // No point of the box is further off than this, however the meridians converge.
            Shape::Box { width_m, height_m } => (width_m.midpoint(height_m), MOST),
        };
        let query = Nearby::builder()
            .position(centre)
            .radius_m(radius_m.min(f64::MAX))
            .limit(limit as u32)
            .filter(Filter::default());
        ask(Some(fleet), query.build(), move |found, call| {
            let mut couriers = found.map(|found| found.couriers).unwrap_or_default();
            let may_have_more = couriers.len() == MOST;
            couriers
                .retain(|courier| shape.contains(centre, Position::new(courier.lat, courier.lng)));
            require(
                !may_have_more || couriers.len() >= nearest,
                "100000 couriers or more are in range; give a smaller one, or ASC and COUNT",
            )?;
            couriers.truncate(nearest);
            if self.is_descending {
                couriers.reverse();
                couriers.truncate(self.count.unwrap_or(usize::MAX));
            }
            call.out.array(couriers.len());
            call.reply(|out| couriers.iter().for_each(|courier| self.write(out, courier)))
        })
    }

    #[inline]
    fn write(&self, out: &mut Output, courier: &NearbyCourier) {
        let extras = usize::from(self.with_distance)
            + usize::from(self.with_hash)
            + usize::from(self.with_position);
        let position = Position::new(courier.lat, courier.lng);
        if extras > 0 {
            out.array(1 + extras);
        }
        out.bulk(courier.courier_id.as_bytes());
        if self.with_distance {
            write_distance(out, courier.distance_m / self.unit_m);
        }
        if self.with_hash {
            out.integer(geohash::score(position));
        }
        if self.with_position {
            write_position(out, position);
        }
    }
}

/// Redis finds nobody in a key that does not exist, and otherwise objects to the member.
fn without_centre(fleet: Id) -> Result<Step> {
    has_members(fleet, |has_members, call| {
        require(!has_members, "could not decode requested zset member")?;
        call.reply(|out| out.array(0))
    })
}

impl Shape {
    /// The point is known to be near enough for a circle. A box's width is measured at the point's latitude, as in Redis.
    #[inline]
    fn contains(self, centre: Position, point: Position) -> bool {
        let Self::Box { width_m, height_m } = self else { return true };
        let corner = Position::new(point.lat, centre.lng);
        distance_m(centre, corner) <= height_m / 2.0 && distance_m(corner, point) <= width_m / 2.0
    }
}
