//! Cabs queue at an airport, and a dispatcher sends the head to each passenger.

use std::time::Duration;

use hexrank_client::{
    Area, Client, Code, Error, Geofence, GrantPass, Id, Ping, Policy, Position, PutAreas,
    PutFences, Reservation, ReserveNext, Timestamp, UpdateCourier,
};
use rand::{RngExt, SeedableRng};

use crate::id;
use crate::map::{Point, Random};

const LOT: Point = Point::new(0.0, 0.0);
/// Cabs cruise around this point. It is out of the reach of the order API's dispatcher, whose
/// offers they would not answer.
const DOWNTOWN: Point = Point::new(-1200.0, -1400.0);
const DOWNTOWN_RADIUS_M: f64 = 2000.0;
const CABS: usize = 40;
const STEP_M: f64 = 150.0;
const STEP: Duration = Duration::from_secs(1);
const STEPS_BETWEEN_PASSENGERS: u64 = 4;
const STEPS_TO_ANSWER: u64 = 3;
/// A loss of signal lasts longer than the lot's heartbeat, so that the cab loses its place and then
/// has it restored.
const SIGNAL_LOSS_STEPS: u32 = 9;
/// Now and then the last cab's tracker reports a place this far away, which cannot be true.
const BAD_FIX_M: f64 = 9000.0;
const STEPS_BETWEEN_BAD_FIXES: u64 = 15;

/// A simulated airport with its cabs.
pub struct Airport {
    client: Client,
    random: Random,
    cabs: Vec<Cab>,
    reservation: Option<Reservation>,
    rides: u64,
}

struct Cab {
    id: Id,
    point: Point,
    goal: Point,
    activity: Activity,
    silent_steps: u32,
}

#[derive(PartialEq)]
enum Activity {
    Cruising,
    Queueing,
    Carrying(Id),
}

impl Airport {
    /// The id of the pickup area.
    pub const AREA: &str = "airport";

    /// No cab is faster than this, though a minute of their time takes a few seconds.
    pub const MAX_SPEED_MPS: u32 = 600;

    /// The middle of the pickup area.
    pub fn position() -> Position {
        LOT.position()
    }

    /// Creates the pickup area.
    pub async fn open(client: Client, seed: u64) -> Result<Self, Error> {
        let seconds = Duration::from_secs;
        let policy =
            Policy::builder().dwell(seconds(2)).heartbeat(seconds(5)).cooldown(seconds(10)).build();
        let area = Area::builder().area_id(area_id()).name("Airport taxi rank").policy(policy);
        client
            .call(PutAreas::builder().areas([area.outline(LOT.polygon(6, 100.0)).build()]).build())
            .await?;

        let mut random = Random::seed_from_u64(seed);
        let cab = |number: usize| {
            let (activity, point, goal) = match number {
                ..8 => (
                    Activity::Queueing,
                    LOT.scattered(70.0 * number as f64, &mut random),
                    LOT.scattered(60.0, &mut random),
                ),
                _ => (
                    Activity::Cruising,
                    DOWNTOWN.scattered(DOWNTOWN_RADIUS_M, &mut random),
                    DOWNTOWN.scattered(DOWNTOWN_RADIUS_M, &mut random),
                ),
            };
            Cab {
                id: id(format_args!("cab_{:02}", number + 1)),
                point,
                goal,
                activity,
                silent_steps: 0,
            }
        };
        let cabs: Vec<Cab> = (0..CABS).map(cab).collect();
        furnish(&client, &cabs).await?;
        Ok(Self { client, random, cabs, reservation: None, rides: 0 })
    }

    /// Runs until the future is dropped or the server fails.
    pub async fn run(mut self) -> Result<std::convert::Infallible, Error> {
        let (mut steps, mut step) = (tokio::time::interval(STEP), 0u64);
        steps.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        loop {
            steps.tick().await;
            step += 1;
            self.drive(step).await?;
            match step % STEPS_BETWEEN_PASSENGERS {
                0 => {
                    self.reserve_next().await.or_else(tolerate_refusal)?;
                    self.vary_the_queue(step);
                }
                STEPS_TO_ANSWER => self.answer().await.or_else(tolerate_refusal)?,
                _ => {}
            }
        }
    }

    async fn drive(&mut self, step: u64) -> Result<(), Error> {
        let mut pings = Vec::new();
        for (number, cab) in (1..).zip(&mut self.cabs) {
            let before = cab.point;
            cab.point = cab.point.toward(cab.goal, STEP_M);
            if cab.point == cab.goal && cab.activity != Activity::Queueing {
                if let Activity::Carrying(ride) =
                    std::mem::replace(&mut cab.activity, Activity::Cruising)
                {
                    self.client.complete(ride).await.map(drop).or_else(tolerate_refusal)?;
                }
                cab.goal = DOWNTOWN.scattered(DOWNTOWN_RADIUS_M, &mut self.random);
            }
            cab.silent_steps = cab.silent_steps.saturating_sub(1);
            let is_bad = number == CABS && step % STEPS_BETWEEN_BAD_FIXES == 3;
            let fix = cab
                .point
                .scattered(8.0, &mut self.random)
                .shifted(if is_bad { BAD_FIX_M } else { 0.0 }, 0.0)
                .position();
            let mut ping = Ping::new(&cab.id, Timestamp::now()).at(fix.lat, fix.lng);
            let (east, north) = (cab.point.east - before.east, cab.point.north - before.north);
            if cab.point != before {
                ping = ping
                    .heading_deg(east.atan2(north).to_degrees().rem_euclid(360.0))
                    .speed_mps(east.hypot(north));
            }
            pings.extend((cab.silent_steps == 0).then_some(ping));
        }
        self.client.ping_all(pings).await.into_iter().try_for_each(|result| result.map(drop))
    }

    fn next_ride(&self) -> Id {
        id(format_args!("ride_{}", self.rides + 1))
    }

    async fn reserve_next(&mut self) -> Result<(), Error> {
        let reserve = ReserveNext::builder().area_id(area_id()).jobs([self.next_ride()]);
        self.reservation = Some(self.client.call(reserve.build()).await?);
        Ok(())
    }

    /// The reserved cab accepts or declines. A declined ride is offered to the next in the queue.
    async fn answer(&mut self) -> Result<(), Error> {
        let Some(Reservation { courier_id, offer_id, .. }) = self.reservation.take() else {
            return Ok(());
        };
        let ride = self.next_ride();
        let cab = self.cabs.iter_mut().find(|cab| cab.id == courier_id && cab.silent_steps == 0);
        let Some(cab) = cab.filter(|_| self.random.random_bool(0.85)) else {
            return self.client.decline(offer_id).await.map(drop);
        };
        self.client.accept(offer_id).await?;
        (cab.activity, cab.goal) =
            (Activity::Carrying(ride), DOWNTOWN.scattered(DOWNTOWN_RADIUS_M, &mut self.random));
        self.rides += 1;
        Ok(())
    }

    /// Keeps cabs coming, and now and then takes a waiting cab's signal away.
    fn vary_the_queue(&mut self, step: u64) {
        let is_waiting =
            |cab: &&mut Cab| cab.activity == Activity::Queueing && cab.point == cab.goal;
        if step % (8 * STEPS_BETWEEN_PASSENGERS) == 2 * STEPS_BETWEEN_PASSENGERS
            && let Some(cab) = self.cabs.iter_mut().rfind(is_waiting)
        {
            cab.silent_steps = SIGNAL_LOSS_STEPS;
        }
        let is_short =
            self.cabs.iter().filter(|cab| cab.activity == Activity::Queueing).count() < 12;
        let first = self.random.random_range(0..CABS);
        if let Some(cab) =
            self.cabs[first..].iter_mut().find(|cab| is_short && cab.activity == Activity::Cruising)
        {
            (cab.activity, cab.goal) = (Activity::Queueing, LOT.scattered(60.0, &mut self.random));
        }
    }
}

/// Makes the fences, describes the cabs, and leaves an operator's action in the audit.
async fn furnish(client: &Client, cabs: &[Cab]) -> Result<(), Error> {
    let fence = |name: &str, outline| {
        Geofence::builder().fence_id(id(format_args!("{name}"))).outline(outline).build()
    };
    let fences =
        [fence("downtown", DOWNTOWN.polygon(8, 900.0)), fence("approach", LOT.polygon(12, 400.0))];
    client.call(PutFences::builder().fences(fences).build()).await?;
    for (cab, seats) in cabs.iter().zip([4, 4, 7].into_iter().cycle()) {
        let attributes = [(id(format_args!("seats")), Some(f64::from(seats).into()))];
        client
            .call(UpdateCourier::builder().courier_id(&cab.id).attributes(attributes).build())
            .await?;
    }
    let pass = GrantPass::builder()
        .area_id(area_id())
        .courier_id(&cabs[CABS / 2].id)
        .ttl(Duration::from_secs(3600));
    client
        .call(pass.author(id(format_args!("demo"))).reason("a short trip").build())
        .await
        .map(drop)
}

fn area_id() -> Id {
    id(format_args!("{}", Airport::AREA))
}

/// Ignores a refusal. The queue may be empty, or the user may have changed it, and neither should
/// end the demo.
fn tolerate_refusal(error: Error) -> Result<(), Error> {
    match error.code() {
        None | Some(Code::Invalid) => Err(error),
        Some(_) => Ok(()),
    }
}
