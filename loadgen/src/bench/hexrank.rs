//! Hexrank as a benchmark's target: with default settings, its log on, and safe retries.

use std::cell::RefCell;
use std::collections::{HashSet, VecDeque};
use std::io;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use hexrank_client::wire::Version;
use hexrank_client::{
    AcceptOffer, Area, AreasLoaded, BaseStatus, CompleteJob, Condition, Courier, Filter,
    GetCourier, Id, Job, MakeOffer, Nearby, Nearest, Offer, OfferState, PingResult, Policy,
    Position, PutAreas, Queue, ReadQueue, Reply, Request, SetStatus, Timestamp,
};

use super::driver::{Concurrency, Driver, Round, Until};
use super::ensure;
use super::fences::FenceReplacer;
use super::frames::{Frames, RawReply};
use super::process::{Cores, Process};
use super::target::{Form, Target, check_pings, is_wanted};
use super::workloads::{NEAREST, Operation, QUEUE_HEAD, RADIUS_M};
use crate::city::{City, DWELL_MS, QUEUED_EVERY};

pub struct Hexrank {
    pub driver: Driver<Frames>,
    pub city: City,
    pub radius_m: f64,
    pub wanted: Wanted,
    /// Whether couriers' own fences are replaced while pings are measured.
    pub has_fences: bool,
}

/// Whom the searches ask for, among the available couriers.
#[derive(Clone)]
pub enum Wanted {
    Anybody,
    /// A tag that only every nth courier has.
    TagOfEvery(usize),
    Conditions {
        conditions: Vec<Condition>,
        met_by_every: usize,
    },
}

fn tag() -> Id {
    crate::id(format_args!("van"))
}

impl Hexrank {
    pub fn start(program: &Path, version: Version, cores: Cores, city: City) -> io::Result<Self> {
        let program = super::process::locate(program)?;
        let server = Process::start(cores, |port| {
            let mut command = Command::new(program);
            command.args(["serve", "--http", "127.0.0.1:0", "--listen"]);
            command.arg(format!("127.0.0.1:{port}"));
            command
        })?;
        let driver = Driver { server, settings: version };
        let mut target =
            Self { driver, city, radius_m: RADIUS_M, wanted: Wanted::Anybody, has_fences: false };
        // The answer shows that the server has started, so that its memory can be measured.
        target.call::<Nearest>(target.search(Position::new(0.0, 0.0)))?;
        Ok(target)
    }

    pub fn put_areas(&mut self, areas: Vec<Area>) -> io::Result<()> {
        self.call::<AreasLoaded>(PutAreas::builder().areas(areas).build()).map(drop)
    }

    pub fn call<T>(&mut self, request: impl Into<Request>) -> io::Result<T>
    where
        T: TryFrom<Reply, Error = Reply> + Into<Reply>,
    {
        self.exchange(request.into(), |reply| reply.expect(|_| true))
    }

    /// Sends one request, and returns what `read` makes of its reply.
    pub fn exchange<T>(
        &mut self,
        request: Request,
        read: impl Fn(RawReply<'_>) -> io::Result<T>,
    ) -> io::Result<T> {
        let (ask, mut result) = (|_, codec: &mut Frames| codec.add(request.clone()), None);
        self.driver.run(Concurrency::BULK, Until::Sent(1), ask, |_, reply| {
            read(reply).map(|value| result = Some(value))
        })?;
        Ok(result.expect("it has been answered"))
    }

    fn ping(
        &mut self,
        concurrency: Concurrency,
        until: Until,
        mut ask: impl FnMut(&mut City, usize, &mut Frames),
    ) -> io::Result<Round> {
        let mut applied = 0;
        let ask = |number: usize, codec: &mut Frames| ask(&mut self.city, number, codec);
        let round = self.driver.run(concurrency, until, ask, |_, reply| {
            let is_accepted = |result: &PingResult| !matches!(result, PingResult::Refused { .. });
            reply.expect(is_accepted).map(|result| applied += usize::from(result.is_applied()))
        })?;
        check_pings(round, applied)
    }

    /// Pings for every courier, since positions and places in queues last for only 30 s.
    pub fn refresh(&mut self) -> io::Result<()> {
        // A ping with the same millisecond as the courier's last one would not be applied.
        let next_millisecond = || std::thread::sleep(Duration::from_millis(2));
        next_millisecond();
        self.ping(
            Concurrency::PIPELINED,
            Until::Sent(self.city.couriers.len()),
            |city, number, codec| {
                codec.add(city.couriers[number].ping(codec.now));
            },
        )?;
        next_millisecond();
        Ok(())
    }

    fn search(&self, from: Position) -> Nearby {
        let filter = match &self.wanted {
            Wanted::Anybody => Filter::default(),
            Wanted::TagOfEvery(_) => Filter::builder().tags([tag()]).build(),
            Wanted::Conditions { conditions, .. } => {
                Filter::builder().conditions(conditions.clone()).build()
            }
        };
        let search = Nearby::builder().position(from).radius_m(self.radius_m);
        search.limit(NEAREST as u32).filter(filter).build()
    }

    fn run_pings(&mut self, concurrency: Concurrency, until: Until) -> io::Result<Round> {
        let connection = self.has_fences.then(|| self.driver.connect()).transpose()?;
        let (mut replacer, mut kept_up) = (connection.map(FenceReplacer::new), Ok(()));
        let round = self.ping(concurrency, until, |city, number, codec| {
            codec.add(city.step(number % city.couriers.len()).ping(codec.now));
            if let Some(replacer) = &mut replacer
                && number.is_multiple_of(256)
                && kept_up.is_ok()
            {
                kept_up = replacer.keep_up(city);
            }
        })?;
        if let Some(replacer) = replacer {
            kept_up.and(replacer.finish()).and(self.check_that_no_fence_was_met())?;
        }
        Ok(round)
    }

    fn run_searches(&mut self, concurrency: Concurrency, until: Until) -> io::Result<Round> {
        let mut search = self.search(Position::new(0.0, 0.0));
        let ask = |_, codec: &mut Frames| {
            search.position = self.city.anywhere().position();
            codec.add(search.clone());
        };
        let is_right = |Nearest { couriers, .. }: &Nearest| {
            couriers.len() == NEAREST && couriers.is_sorted_by_key(|courier| courier.distance_m)
        };
        self.driver.run(concurrency, until, ask, |_, reply| reply.expect(is_right).map(drop))
    }

    /// Puts the couriers who are not queued on and off trips, each time with their expected
    /// version.
    fn run_compare_and_sets(
        &mut self,
        concurrency: Concurrency,
        until: Until,
    ) -> io::Result<Round> {
        let roaming = self.city.couriers.iter().filter(|courier| courier.lot.is_none());
        let mut couriers: Vec<(Id, u64)> = roaming.map(|courier| (courier.id.clone(), 0)).collect();
        let ids: Vec<Id> = couriers.iter().map(|(id, _)| id.clone()).collect();
        let ask = |number: usize, codec: &mut Frames| {
            codec.add(GetCourier::builder().courier_id(&ids[number]).build());
        };
        self.driver.run(Concurrency::PIPELINED, Until::Sent(ids.len()), ask, |number, reply| {
            reply.expect(|_: &Courier| true).map(|courier| couriers[number].1 = courier.version)
        })?;

        let change = |number: usize| {
            let (courier_id, first_version) = &couriers[number % couriers.len()];
            let version = first_version + (number / couriers.len()) as u64;
            (courier_id, version, [BaseStatus::Available, BaseStatus::OnTrip][version as usize % 2])
        };
        let ask = |number: usize, codec: &mut Frames| {
            let (courier_id, version, status) = change(number);
            let command = SetStatus::builder().courier_id(courier_id).status(status);
            codec.add(command.expected_version(version).build());
        };
        self.driver.run(concurrency, until, ask, |number, reply| {
            let (courier_id, version, status) = change(number);
            let expected = (courier_id, version + 1, status);
            reply
                .expect(|courier: &Courier| {
                    (&courier.courier_id, courier.version, courier.base_status) == expected
                })
                .map(drop)
        })
    }

    /// Offers a job to each in turn of the couriers who are not queued. An offer's acceptance, and
    /// then the job's completion, are sent as soon as the step before is answered.
    fn run_offers(&mut self, concurrency: Concurrency, until: Until) -> io::Result<Round> {
        let roaming = self.city.couriers.iter().filter(|courier| courier.lot.is_none());
        let (mut couriers, run) = (roaming.cycle(), Timestamp::now().unix_ms());
        let next_steps = RefCell::new(VecDeque::<Request>::new());
        let ask = |number: usize, codec: &mut Frames| {
            codec.add(next_steps.borrow_mut().pop_front().unwrap_or_else(|| {
                let courier = couriers.next().expect("the cycle is endless");
                let job_id = crate::id(format_args!("job_{run:x}_{number:x}"));
                MakeOffer::builder().courier_id(&courier.id).jobs([job_id]).build().into()
            }));
        };
        let check = |_, reply: RawReply<'_>| {
            let step = step_after(reply.decode()?)?;
            next_steps.borrow_mut().extend(step);
            Ok(())
        };
        let round = self.driver.run(concurrency, until, ask, check)?;
        // The jobs that are under way are finished, so that the next round finds everybody free.
        while let steps @ [_, ..] = Vec::from(next_steps.take()).as_slice() {
            let ask = |number: usize, codec: &mut Frames| codec.add(steps[number].clone());
            self.driver.run(concurrency, Until::Sent(steps.len()), ask, check)?;
        }
        Ok(round)
    }

    fn run_queue_reads(&mut self, concurrency: Concurrency, until: Until) -> io::Result<Round> {
        let read = ReadQueue::builder().area_id(&self.city.area_ids[0]).limit(QUEUE_HEAD as u32);
        let (read, length) = (read.build(), self.city.layout.first_queue);
        let in_lots = self.city.couriers.iter().filter(|courier| courier.lot.is_some());
        let first_queue = in_lots.filter(|courier| courier.number < length * QUEUED_EVERY);
        let members: HashSet<&Id> = first_queue.map(|courier| &courier.id).collect();
        let is_right = |queue: &Queue| {
            queue.couriers.iter().map(|member| member.position as usize).eq(1..=QUEUE_HEAD)
                && queue.couriers.iter().all(|member| members.contains(&member.courier_id))
                && queue.queue_length as usize >= length
        };
        // Decoding costs more than serving, so only a reply unlike the last one is decoded.
        let mut checked = Vec::new();
        let ask = |_, codec: &mut Frames| codec.add(read.clone());
        self.driver.run(concurrency, until, ask, |_, reply| {
            if reply.item.bytes() != checked {
                reply.expect(is_right)?;
                reply.item.bytes().clone_into(&mut checked);
            }
            Ok(())
        })
    }
}

/// Returns the request that takes a job on from the state that `reply` shows.
fn step_after(reply: Reply) -> io::Result<Option<Request>> {
    Ok(match reply {
        Reply::Offer(Offer { state: OfferState::Live, offer_id, .. }) => {
            Some(AcceptOffer::builder().offer_id(offer_id).build().into())
        }
        Reply::Offer(Offer { state: OfferState::Accepted, jobs, .. }) => {
            Some(CompleteJob::builder().job_id(&jobs[0]).build().into())
        }
        Reply::Job(Job { .. }) => None,
        wrong => return Err(io::Error::other(format!("hexrank has answered {wrong:?}"))),
    })
}

impl Target for Hexrank {
    fn process(&mut self) -> &mut Process {
        &mut self.driver.server
    }

    fn city(&mut self) -> &mut City {
        &mut self.city
    }

    fn wanted_every(&self) -> usize {
        match self.wanted {
            Wanted::Anybody => 1,
            Wanted::TagOfEvery(every) | Wanted::Conditions { met_by_every: every, .. } => every,
        }
    }

    fn describe(&mut self) -> io::Result<String> {
        Ok(self.driver.server.program().display().to_string())
    }

    fn register_couriers(&mut self) -> io::Result<()> {
        let (wanted, everybody) = (self.wanted.clone(), Until::Sent(self.city.couriers.len()));
        // These pings are dated before the ones with which couriers will arrive in their lots.
        let event_ts = |now: Timestamp| Timestamp::from_unix_ms(now.unix_ms() - DWELL_MS - 1);
        let ask = |city: &mut City, number: usize, codec: &mut Frames| {
            let courier = &city.couriers[number];
            let mut ping = courier.ping(event_ts(codec.now));
            ping.tags = matches!(wanted, Wanted::TagOfEvery(every) if is_wanted(courier, every))
                .then(|| vec![tag()]);
            codec.add(ping);
        };
        self.ping(Concurrency::BULK, everybody, ask).map(drop)
    }

    fn add_areas(&mut self) -> io::Result<()> {
        self.put_areas(self.city.areas(&Policy::default()))
    }

    fn fill_queues(&mut self) -> io::Result<()> {
        let in_lots = self.city.couriers.iter().filter(|courier| courier.lot.is_some()).count();
        // A courier arrives with this ping, and joins the queue with the next.
        self.ping(Concurrency::BULK, Until::Sent(in_lots), |city, number, codec| {
            let arrival = city.couriers[number * QUEUED_EVERY].arrival(codec.now);
            codec.add(arrival.expect("the couriers are still in order"));
        })?;
        self.refresh()
    }

    fn forms_among(&mut self, operations: &[Operation]) -> io::Result<Vec<Form>> {
        Ok(vec![Form { operation: operations[0], description: None }])
    }

    fn run(
        &mut self,
        operation: Operation,
        concurrency: Concurrency,
        time: Duration,
    ) -> io::Result<Round> {
        self.refresh()?;
        let until = Until::Elapsed(time);
        match operation {
            Operation::Ping { .. } => self.run_pings(concurrency, until),
            Operation::Nearby { .. } => self.run_searches(concurrency, until),
            Operation::Offers => self.run_offers(concurrency, until),
            Operation::CompareAndSet { .. } => self.run_compare_and_sets(concurrency, until),
            Operation::QueueRead => self.run_queue_reads(concurrency, until),
        }
    }

    fn nearest(&mut self, from: Position) -> io::Result<Vec<String>> {
        let Nearest { couriers, .. } = self.call(self.search(from))?;
        ensure(!couriers.is_empty(), || {
            "every position has expired; is this a debug build?".into()
        })?;
        Ok(couriers.iter().map(|courier| courier.courier_id.to_string()).collect())
    }

    fn prepare_to_stop(&mut self) -> io::Result<()> {
        self.refresh()
    }
}
