//! Fences that the pings pass close by and never cross, some of which are replaced all the time.

use std::io;
use std::time::Instant;

use hexrank_client::{EventKind, Events, FencesLoaded, Geofence, ListEvents, Outline, PutFences};
use rand::RngExt;

use super::driver::{Connection, READ_LEN};
use super::ensure;
use super::frames::{Frames, RawReply};
use super::hexrank::Hexrank;
use crate::city::{BLOCK_M, City};
use crate::id;
use crate::map::Point;

const SHARED_FENCES: usize = 100_000;
/// This keeps a fence clear of the streets, and of the couriers who wait at their corners.
const SHARED_RADIUS_M: f64 = 20.0;
const OWN_RADIUS_M: f64 = 100.0;
const REPLACED_PER_S: f64 = 1000.0;
const FENCES_PER_LOAD: usize = 2000;

impl Hexrank {
    /// Puts a fence in five blocks of every eight, and gives each courier one of its own.
    pub fn add_fences(&mut self) -> io::Result<()> {
        let per_row = (self.city.layout.side_m / BLOCK_M) as usize;
        let shared =
            (0..per_row * per_row).filter(|block| block % 8 < 5).take(SHARED_FENCES).map(|block| {
                let [east, north] =
                    [block % per_row, block / per_row].map(|index| (index as f64 + 0.5) * BLOCK_M);
                let outline =
                    Point::new(east, north).polygon(4 + block as u32 % 5, SHARED_RADIUS_M);
                Geofence::builder()
                    .fence_id(id(format_args!("block_{block}")))
                    .outline(outline)
                    .build()
            });
        let own = (0..self.city.couriers.len()).map(|index| own_fence(&mut self.city, index));
        for fences in Vec::from_iter(shared.chain(own)).chunks(FENCES_PER_LOAD) {
            self.call::<FencesLoaded>(PutFences::builder().fences(fences).build())?;
        }
        self.has_fences = true;
        Ok(())
    }

    pub fn check_that_no_fence_was_met(&mut self) -> io::Result<()> {
        let Events { events, .. } =
            self.call(ListEvents::builder().kinds([EventKind::Fence]).build())?;
        ensure(events.is_empty(), || format!("a ping has met a fence: {:?}", events[0]))
    }
}

/// A circle around a new destination, which is some way off the courier's street.
fn own_fence(city: &mut City, index: usize) -> Geofence {
    let courier = &city.couriers[index];
    let (east, north) =
        (city.random.random_range(-2000.0..2000.0), city.random.random_range(200.0..2000.0));
    let centre = courier.point.shifted(east, north).position();
    Geofence::builder()
        .fence_id(id(format_args!("arriving_{}", courier.id)))
        .outline(Outline::Circle { lat: centre.lat, lng: centre.lng, radius_m: OWN_RADIUS_M })
        .courier_id(&courier.id)
        .once(true)
        .build()
}

/// Replaces couriers' own fences at a steady rate, on a connection of its own as a dispatcher would.
pub struct FenceReplacer {
    connection: Connection<Frames>,
    scratch: Vec<u8>,
    began: Instant,
    sent: usize,
}

impl FenceReplacer {
    pub fn new(connection: Connection<Frames>) -> Self {
        Self { connection, scratch: vec![0; READ_LEN], began: Instant::now(), sent: 0 }
    }

    /// Reads the replies that have come, and sends the replacements that are due.
    pub fn keep_up(&mut self, city: &mut City) -> io::Result<()> {
        self.receive()?;
        let due = (self.began.elapsed().as_secs_f64() * REPLACED_PER_S) as usize;
        self.connection.codec.confirm_before(self.sent - self.connection.unanswered);
        for _ in self.sent..due {
            let index = city.random.random_range(0..city.couriers.len());
            self.connection
                .codec
                .add(PutFences::builder().fences([own_fence(city, index)]).build());
            self.connection.unanswered += 1;
        }
        self.sent = due;
        self.connection.send()
    }

    /// Waits for the last replies.
    pub fn finish(mut self) -> io::Result<()> {
        while self.connection.unanswered > 0 {
            self.connection.send().and(self.receive())?;
        }
        ensure(self.sent > 0, || "no fence has been replaced".to_owned())
    }

    fn receive(&mut self) -> io::Result<()> {
        let mut check = |_, reply: RawReply<'_>| {
            reply.expect(|loaded: &FencesLoaded| loaded.replaced == 1).map(drop)
        };
        self.connection.receive(&mut self.scratch, &mut check).map(drop)
    }
}
