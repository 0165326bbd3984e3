//! Hexrank as a benchmark's target: with default settings, its log on, and safe retries.

use std::collections::HashSet;
use std::io;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use hexrank_client::wire::{
    FrameReader, FrameWriter, Hello, Item, Version, Welcome, read_handshake,
};
use hexrank_client::{
    Area, BaseStatus, Courier, Filter, GetCourier, Id, Nearby, Nearest, PingResult, Position,
    PutAreas, Queue, ReadQueue, Reply, Request, SetStatus, Timestamp,
};

use super::driver::{Codec, Concurrency, Round, Until, drive};
use super::ensure;
use super::process::{Cores, Process};
use super::target::{NEAREST, Operation, QUEUE_HEAD, RADIUS_M, Target, check_pings, is_tagged};
use crate::city::{City, QUEUED_EVERY};

pub struct Hexrank {
    process: Process,
    city: City,
    pub radius_m: f64,
    /// If this is n, searches ask for a tag that only every nth courier has.
    pub tagged_every: Option<usize>,
}

/// The version that the client crate speaks.
const VERSION: Version = Version::NEWEST;

struct Frames {
    writer: FrameWriter,
    reader: FrameReader,
    is_welcome: bool,
    first_id: u64,
    next_id: u64,
    /// When the batch was begun.
    now: Timestamp,
}

impl Default for Frames {
    fn default() -> Self {
        Self {
            writer: FrameWriter::after_handshake(&Hello::offering(
                VERSION..=VERSION,
                rand::random::<u128>() | 1,
            )),
            reader: FrameReader::default(),
            is_welcome: false,
            first_id: 0,
            next_id: 0,
            now: Timestamp::now(),
        }
    }
}

impl Frames {
    fn add(&mut self, request: impl Into<Request>) {
        let pushed =
            self.writer.push_request(VERSION, self.first_id, self.next_id, &request.into());
        pushed.expect("a benchmark's requests are sound");
        self.next_id += 1;
    }
}

impl Codec for Frames {
    type Reply<'a> = Item<'a>;

    fn begin_batch(&mut self, first: usize) {
        let first_id = first as u64 + 1;
        (self.first_id, self.next_id, self.now) = (first_id, first_id, Timestamp::now());
    }

    fn send(&mut self, write: impl FnOnce(&[u8]) -> io::Result<usize>) -> io::Result<()> {
        write(self.writer.unsent()).map(|len| self.writer.mark_sent(len))
    }

    fn receive<'a>(&mut self, input: &mut &'a [u8]) -> io::Result<Option<(usize, Item<'a>)>> {
        if !self.is_welcome {
            let welcome = read_handshake::<Welcome>(input).map_err(io::Error::other)?;
            let Some(_) = welcome else { return Ok(None) };
            self.is_welcome = true;
        }
        let item = self.reader.next_item(input).map_err(io::Error::other)?;
        Ok(item.map(|item| (item.request_id.saturating_sub(1) as usize, item)))
    }
}

/// Decodes a reply, and fails unless it has the type `T` and passes `is_right`.
fn expect<T>(item: Item<'_>, is_right: impl FnOnce(&T) -> bool) -> io::Result<T>
where
    T: TryFrom<Reply, Error = Reply> + Into<Reply>,
{
    let wrong = match T::try_from(item.read_reply(VERSION)?) {
        Ok(reply) if is_right(&reply) => return Ok(reply),
        Ok(reply) => reply.into(),
        Err(reply) => reply,
    };
    Err(io::Error::other(format!("hexrank has answered {wrong:?}")))
}

fn tag() -> Id {
    crate::id(format_args!("van"))
}

impl Hexrank {
    pub fn start(program: &Path, cores: Cores, city: City, areas: Vec<Area>) -> io::Result<Self> {
        let process = Process::start(cores, |port| {
            let mut command = Command::new(program);
            command.args(["serve", "--http", "127.0.0.1:0", "--listen"]);
            command.arg(format!("127.0.0.1:{port}"));
            command
        })?;
        let mut target = Self { process, city, radius_m: RADIUS_M, tagged_every: None };
        target.call::<hexrank_client::AreasLoaded>(PutAreas::builder().areas(areas).build())?;
        Ok(target)
    }

    fn call<T>(&mut self, request: impl Into<Request>) -> io::Result<T>
    where
        T: TryFrom<Reply, Error = Reply> + Into<Reply>,
    {
        let (request, mut reply) = (request.into(), None);
        let ask = |_, codec: &mut Frames| codec.add(request.clone());
        drive(&mut self.process, Concurrency::BULK, Until::Sent(1), ask, |_, item| {
            expect(item, |_| true).map(|answer| reply = Some(answer))
        })?;
        Ok(reply.expect("it has been answered"))
    }

    fn ping(
        &mut self,
        concurrency: Concurrency,
        until: Until,
        mut ask: impl FnMut(&mut City, usize, &mut Frames),
    ) -> io::Result<Round> {
        let mut applied = 0;
        let ask = |number: usize, codec: &mut Frames| ask(&mut self.city, number, codec);
        let round = drive(&mut self.process, concurrency, until, ask, |_, item| {
            let is_accepted = |result: &PingResult| !matches!(result, PingResult::Refused { .. });
            expect(item, is_accepted).map(|result| applied += usize::from(result.is_applied()))
        })?;
        check_pings(round, applied)
    }

    /// Pings for every courier, since positions and places in queues last for only 30 s.
    fn refresh(&mut self) -> io::Result<()> {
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
        let filter = Filter::builder().tags(Vec::from_iter(self.tagged_every.map(|_| tag())));
        let search = Nearby::builder().position(from).radius_m(self.radius_m);
        search.limit(NEAREST as u32).filter(filter.build()).build()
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
        drive(&mut self.process, concurrency, until, ask, |_, item| {
            expect(item, is_right).map(drop)
        })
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
        drive(
            &mut self.process,
            Concurrency::PIPELINED,
            Until::Sent(ids.len()),
            ask,
            |number, item| {
                expect(item, |_: &Courier| true).map(|courier| couriers[number].1 = courier.version)
            },
        )?;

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
        drive(&mut self.process, concurrency, until, ask, |number, item| {
            let (courier_id, version, status) = change(number);
            let expected = (courier_id, version + 1, status);
            expect(item, |courier: &Courier| {
                (&courier.courier_id, courier.version, courier.base_status) == expected
            })
            .map(drop)
        })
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
        drive(&mut self.process, concurrency, until, ask, |_, item| {
            if item.bytes() != checked {
                expect(item, is_right)?;
                item.bytes().clone_into(&mut checked);
            }
            Ok(())
        })
    }
}

impl Target for Hexrank {
    fn process(&mut self) -> &mut Process {
        &mut self.process
    }

    fn city(&mut self) -> &mut City {
        &mut self.city
    }

    fn tagged_every(&self) -> Option<usize> {
        self.tagged_every
    }

    fn register_couriers(&mut self) -> io::Result<()> {
        let tagged_every = self.tagged_every;
        // A courier in a lot arrives with this ping, and joins the queue with the next.
        self.ping(
            Concurrency::BULK,
            Until::Sent(self.city.couriers.len()),
            |city, number, codec| {
                let courier = &city.couriers[number];
                let mut ping =
                    courier.arrival(codec.now).unwrap_or_else(|| courier.ping(codec.now));
                ping.tags =
                    tagged_every.filter(|every| is_tagged(courier, *every)).map(|_| vec![tag()]);
                codec.add(ping);
            },
        )?;
        self.refresh()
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
            Operation::Ping { .. } => self.ping(concurrency, until, |city, number, codec| {
                codec.add(city.step(number % city.couriers.len()).ping(codec.now));
            }),
            Operation::Nearby { .. } => self.run_searches(concurrency, until),
            Operation::CompareAndSet => self.run_compare_and_sets(concurrency, until),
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
