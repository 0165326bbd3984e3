//! Valkey or Redis as a benchmark's target, with the quickest commands that do the same work as
//! durably.

use std::fmt::Display;
use std::io;
use std::path::Path;
use std::process::Command;
use std::thread::sleep;
use std::time::Duration;

use hexrank_client::{BaseStatus, Id, Position, Timestamp};

use super::driver::{Concurrency, Driver, Round, Until};
use super::ensure;
use super::process::{Cores, Process, locate};
use super::resp::{Answer, Resp};
use super::target::{Form, Target, check_pings};
use super::workloads::{Guard, NEAREST, Operation, QUEUE_HEAD, RADIUS_M};
use crate::city::{City, QUEUED_EVERY};

/// Both scripts for pings take an id, a time, a longitude and a latitude for each, and return how
/// many they have applied.
const PINGS_GUARDED_BY_HASH: &str = "
    local ids, times, places, applied = {}, {}, {}, 0
    for n = 1, #ARGV / 4 do ids[n] = ARGV[4 * n - 3] end
    local last = redis.call('HMGET', KEYS[1], unpack(ids))
    for n = 1, #ids do
        local time = ARGV[4 * n - 2]
        if not last[n] or tonumber(time) > tonumber(last[n]) then
            times[2 * applied + 1], times[2 * applied + 2] = ids[n], time
            places[3 * applied + 1], places[3 * applied + 2] = ARGV[4 * n - 1], ARGV[4 * n]
            places[3 * applied + 3] = ids[n]
            applied = applied + 1
        end
    end
    if applied > 0 then
        redis.call('HSET', KEYS[1], unpack(times))
        redis.call('GEOADD', KEYS[2], unpack(places))
    end
    return applied";

const PING_GUARDED_BY_SORTED_SET: &str = "
    if redis.call('ZADD', KEYS[1], 'GT', 'CH', ARGV[2], ARGV[1]) == 0 then return 0 end
    redis.call('GEOADD', KEYS[2], ARGV[3], ARGV[4], ARGV[1])
    return 1";

const COMPARE_AND_SET: &str = "
    if redis.call('HGET', KEYS[1], 'version') ~= ARGV[1] then return 0 end
    redis.call('HSET', KEYS[1], 'status', ARGV[2], 'version', ARGV[3])
    return 1";

const RECORD_LIFE_S: u32 = 3600;
const POLL_INTERVAL: Duration = Duration::from_millis(5);

pub struct Peer {
    driver: Driver<Resp>,
    city: City,
    /// How many compare-and-sets have been made by script, and how many by `SET`. Each kind takes
    /// the fleet's couriers in rotation.
    scripted_changes: usize,
    native_changes: usize,
}

/// The key of the string that holds a courier's version and status, for `SET ... IFEQ`.
struct StateKey<'a>(&'a Id);

impl Display for StateKey<'_> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "s:{}", self.0)
    }
}

/// A courier's version, which decides its status too.
struct State(usize);

impl State {
    fn status(&self) -> &'static str {
        ["on_trip", "available"][self.0 % 2]
    }
}

impl Display for State {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{}:{}", self.0, self.status())
    }
}

/// A coordinate that is printed with as many decimals as hexrank keeps.
struct Degrees(f64);

impl Display for Degrees {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        // The shortest form is much quicker to find than one of a fixed length.
        ((self.0 * 1e7).round() / 1e7).fmt(formatter)
    }
}

fn search(codec: &mut Resp, from: Position, radius_m: f64) {
    let (lng, lat) = (Degrees(from.lng), Degrees(from.lat));
    let around: [&dyn Display; _] = [&"FROMLONLAT", &lng, &lat, &"BYRADIUS", &radius_m, &"m"];
    codec.command(
        &[&[&"GEOSEARCH" as _, &"at" as _], &around[..], &[&"ASC", &"COUNT", &NEAREST]].concat(),
    );
}

fn text(word: &[u8]) -> String {
    String::from_utf8_lossy(word).into_owned()
}

pub fn start(program: &Path, cores: Cores) -> io::Result<Process> {
    let program = locate(program)?;
    Process::start(cores, |port| {
        let mut command = Command::new(program);
        command.args(["--bind", "127.0.0.1", "--port", &port.to_string(), "--save", ""]);
        // The peer does not compact its log meanwhile, though hexrank does.
        command.args(["--appendonly", "yes", "--auto-aof-rewrite-percentage", "0"]);
        command
    })
}

impl Peer {
    pub fn start(program: &Path, cores: Cores, city: City) -> io::Result<Self> {
        let driver = Driver { server: start(program, cores)?, settings: () };
        let mut peer = Self { driver, city, scripted_changes: 0, native_changes: 0 };
        peer.call(&[&"PING"])?;
        Ok(peer)
    }

    fn call(&mut self, words: &[&dyn Display]) -> io::Result<Vec<String>> {
        self.call_with(|codec| codec.command(words))
    }

    /// Sends one command, and repeats it for as long as the peer is loading its data.
    fn call_with(&mut self, ask: impl Fn(&mut Resp)) -> io::Result<Vec<String>> {
        loop {
            let mut words = None;
            let check = |_, answer: Answer<'_>| match answer.0.starts_with(b"-LOADING") {
                true => Ok(()),
                false => {
                    answer.expect(true).map(|()| words = Some(answer.words().map(text).collect()))
                }
            };
            self.driver.run(Concurrency::BULK, Until::Sent(1), |_, codec| ask(codec), check)?;
            match words {
                Some(words) => return Ok(words),
                None => sleep(POLL_INTERVAL),
            }
        }
    }

    fn load_script(&mut self, script: &str) -> io::Result<String> {
        Ok(self.call(&[&"SCRIPT", &"LOAD", &script])?.concat())
    }

    /// Sends `count` commands that each add something.
    fn add_all(&mut self, count: usize, ask: impl Fn(&City, usize, &mut Resp)) -> io::Result<()> {
        let ask = |number, codec: &mut Resp| ask(&self.city, number, codec);
        let check = |_, answer: Answer<'_>| answer.expect(answer.0 != b":0\r\n");
        self.driver.run(Concurrency::BULK, Until::Sent(count), ask, check).map(drop)
    }

    /// Valkey has had `SET ... IFEQ` since 8.1, and Redis since 8.4.
    fn has_native_compare_and_set(&mut self) -> io::Result<bool> {
        let mut is_understood = false;
        let ask = |_, codec: &mut Resp| codec.command(&[&"SET", &"probe", &1, &"IFEQ", &0]);
        self.driver.run(Concurrency::BULK, Until::Sent(1), ask, |_, answer| {
            is_understood = answer.expect(true).is_ok();
            Ok(())
        })?;
        Ok(is_understood)
    }

    fn run_pings(
        &mut self,
        concurrency: Concurrency,
        until: Until,
        guard: Guard,
        per_call: usize,
    ) -> io::Result<Round> {
        let script = match guard {
            Guard::Hash => Some((self.load_script(PINGS_GUARDED_BY_HASH)?, "heard")),
            Guard::SortedSet => Some((self.load_script(PING_GUARDED_BY_SORTED_SET)?, "sorted")),
            Guard::Unguarded => None,
        };
        let ask = |call: usize, codec: &mut Resp| {
            let now = Timestamp::now().unix_ms();
            match &script {
                Some((script, times)) => {
                    codec.begin_command(&[&"EVALSHA", script, &2, times, &"at"], 4 * per_call);
                }
                None => codec.begin_command(&[&"GEOADD", &"at", &"CH"], 3 * per_call),
            }
            for number in call * per_call..(call + 1) * per_call {
                let courier = self.city.step(number % self.city.couriers.len());
                let (id, at) = (&courier.id, courier.point.position());
                let (lng, lat) = (Degrees(at.lng), Degrees(at.lat));
                match script {
                    Some(_) => codec.words(&[id, &now, &lng, &lat]),
                    None => codec.words(&[&lng, &lat, id]),
                }
            }
        };
        let mut applied = 0;
        let calls = Concurrency { in_flight: concurrency.in_flight / per_call, ..concurrency };
        let round = self
            .driver
            .run(calls, until, ask, |_, answer| answer.number().map(|count| applied += count))?;
        check_pings(Round { operations: round.operations * per_call, ..round }, applied)
    }

    fn run_compare_and_sets(
        &mut self,
        concurrency: Concurrency,
        until: Until,
        is_script: bool,
    ) -> io::Result<Round> {
        if !is_script && self.native_changes == 0 {
            self.add_all(self.city.couriers.len(), |city, number, codec| {
                codec.command(&[&"SET", &StateKey(&city.couriers[number].id), &State(1)]);
            })?;
        }
        let (script, couriers) = (self.load_script(COMPARE_AND_SET)?, &self.city.couriers);
        let made = if is_script { &mut self.scripted_changes } else { &mut self.native_changes };
        let ask = |number: usize, codec: &mut Resp| {
            let number = *made + number;
            let id = &couriers[number % couriers.len()].id;
            let [old, new] = [1, 2].map(|first| State(first + number / couriers.len()));
            if is_script {
                codec.command(&[&"EVALSHA", &script, &1, id, &old.0, &new.status(), &new.0]);
            } else {
                codec.command(&[&"SET", &StateKey(id), &new, &"IFEQ", &old]);
            }
        };
        let done: &[u8] = if is_script { b":1\r\n" } else { b"+OK\r\n" };
        let round = self
            .driver
            .run(concurrency, until, ask, |_, answer| answer.expect(answer.0 == done))?;
        *made += round.operations;
        Ok(round)
    }
}

impl Target for Peer {
    fn process(&mut self) -> &mut Process {
        &mut self.driver.server
    }

    fn city(&mut self) -> &mut City {
        &mut self.city
    }

    fn describe(&mut self) -> io::Result<String> {
        let info = self.call(&[&"INFO", &"server"])?.concat();
        let version = |name: &str| {
            let prefix = format!("{}_version:", name.to_lowercase());
            info.lines().find_map(|line| Some(format!("{name} {}", line.strip_prefix(&prefix)?)))
        };
        Ok(version("Valkey").or_else(|| version("Redis")).unwrap_or_default())
    }

    fn register_couriers(&mut self) -> io::Result<()> {
        let now = Timestamp::now().unix_ms();
        self.add_all(3 * self.city.couriers.len(), |city, number, codec| {
            let courier = &city.couriers[number / 3];
            let (id, at, status) = (&courier.id, courier.point.position(), courier.status);
            // The available couriers have a geo set of their own, so that a search needs no filter.
            let set = if status == BaseStatus::Available { "at" } else { "busy_at" };
            match number % 3 {
                0 => codec.command(&[&"GEOADD", &set, &Degrees(at.lng), &Degrees(at.lat), id]),
                1 => codec.command(&[&"HSET", id, &"status", &status, &"version", &1, &"ts", &now]),
                _ => codec.command(&[&"EXPIRE", id, &RECORD_LIFE_S]),
            }
        })
    }

    /// The peer knows nothing of areas.
    fn add_areas(&mut self) -> io::Result<()> {
        Ok(())
    }

    fn fill_queues(&mut self) -> io::Result<()> {
        let now = Timestamp::now().unix_ms();
        self.add_all(self.city.couriers.len().div_ceil(QUEUED_EVERY), |city, number, codec| {
            let courier = &city.couriers[number * QUEUED_EVERY];
            let queue = &city.area_ids[courier.lot.expect("the couriers are still in order")];
            codec.command(&[&"ZADD", queue, &(now + number as i64), &courier.id]);
        })
    }

    fn forms_among(&mut self, operations: &[Operation]) -> io::Result<Vec<Form>> {
        let has_native_compare_and_set = self.has_native_compare_and_set()?;
        let form = |&operation: &Operation| {
            let description = match operation {
                Operation::Ping { guard: Guard::Hash, per_call } => {
                    format!("script of {per_call}, HMGET")
                }
                Operation::Ping { guard: Guard::SortedSet, .. } => "script of 1, ZADD GT".into(),
                Operation::Ping { guard: Guard::Unguarded, per_call } => {
                    format!("GEOADD of {per_call}")
                }
                Operation::Nearby { radius_m } => format!("GEOSEARCH of {radius_m} m"),
                Operation::CompareAndSet { is_script: true } => "script".into(),
                Operation::CompareAndSet { .. } if has_native_compare_and_set => "SET IFEQ".into(),
                Operation::QueueRead => "ZRANGE".into(),
                Operation::CompareAndSet { .. } | Operation::Offers => return None,
            };
            Some(Form { operation, description: Some(description) })
        };
        Ok(operations.iter().filter_map(form).collect())
    }

    fn run(
        &mut self,
        operation: Operation,
        concurrency: Concurrency,
        time: Duration,
    ) -> io::Result<Round> {
        let sync = if matches!(operation, Operation::CompareAndSet { .. }) {
            "always"
        } else {
            "everysec"
        };
        self.call(&[&"CONFIG", &"SET", &"appendfsync", &sync])?;
        let until = Until::Elapsed(time);
        match operation {
            Operation::Ping { guard, per_call } => {
                self.run_pings(concurrency, until, guard, per_call)
            }
            Operation::CompareAndSet { is_script } => {
                self.run_compare_and_sets(concurrency, until, is_script)
            }
            Operation::Offers => Err(io::Error::other("the peer has no offers")),
            Operation::Nearby { radius_m } => {
                let ask =
                    |_, codec: &mut Resp| search(codec, self.city.anywhere().position(), radius_m);
                let mut short = 0;
                let round = self.driver.run(concurrency, until, ask, |_, answer| {
                    let count = answer.words().count();
                    short += usize::from(count < NEAREST);
                    answer.expect(answer.0[0] == b'*' && count <= NEAREST)
                })?;
                // With a small radius, a few searches find fewer couriers than they ask for.
                let allowed = if radius_m < RADIUS_M { round.operations / 10 } else { 0 };
                ensure(short <= allowed, || format!("{short} of the peer's searches were short"))?;
                Ok(round)
            }
            Operation::QueueRead => {
                let (queue, last) = (&self.city.area_ids[0], QUEUE_HEAD - 1);
                let ask = |_, codec: &mut Resp| {
                    codec.command(&[&"ZRANGE", queue, &0, &last, &"WITHSCORES"])
                };
                let mut checked = Vec::new();
                self.driver.run(concurrency, until, ask, |_, answer| {
                    if answer.0 != checked {
                        let times = answer.words().skip(1).step_by(2);
                        answer.expect(
                            answer.words().count() == 2 * QUEUE_HEAD && times.is_sorted(),
                        )?;
                        answer.0.clone_into(&mut checked);
                    }
                    Ok(())
                })
            }
        }
    }

    fn nearest(&mut self, from: Position) -> io::Result<Vec<String>> {
        self.call_with(|codec| search(codec, from, RADIUS_M))
    }

    fn prepare_to_stop(&mut self) -> io::Result<()> {
        self.call(&[&"BGREWRITEAOF"])?;
        loop {
            let info = self.call(&[&"INFO", &"persistence"])?.concat();
            if info.contains("aof_rewrite_in_progress:0")
                && info.contains("aof_rewrite_scheduled:0")
            {
                return Ok(());
            }
            sleep(10 * POLL_INTERVAL);
        }
    }
}
