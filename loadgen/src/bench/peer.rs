//! Valkey or Redis as a benchmark's target, with the quickest commands that do the same work as
//! durably.

use std::fmt::Display;
use std::io;
use std::path::Path;
use std::process::Command;
use std::thread::sleep;
use std::time::Duration;

use hexrank_client::{Position, Timestamp};

use super::driver::{Concurrency, Round, Until, drive};
use super::ensure;
use super::process::{Cores, Process};
use super::resp::{Answer, Resp};
use super::target::{NEAREST, Operation, QUEUE_HEAD, RADIUS_M, Target, check_pings};
use crate::city::City;

const GUARDED_PING: &str = "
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
    process: Process,
    city: City,
    /// How many compare-and-sets have been made. They take the fleet's couriers in rotation.
    compare_and_sets: usize,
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

impl Peer {
    pub fn start(program: &Path, cores: Cores, city: City) -> io::Result<Self> {
        // The peer runs in a folder of its own, so its path must be absolute. A bare name is left
        // for PATH to find.
        let is_path = program.components().count() > 1;
        let program = if is_path { std::path::absolute(program)? } else { program.to_owned() };
        let process = Process::start(cores, |port| {
            let mut command = Command::new(program);
            command.args(["--bind", "127.0.0.1", "--port", &port.to_string(), "--save", ""]);
            // The peer does not compact its log meanwhile, though hexrank does.
            command.args(["--appendonly", "yes", "--auto-aof-rewrite-percentage", "0"]);
            command
        })?;
        let mut peer = Self { process, city, compare_and_sets: 0 };
        peer.call(&[&"PING"])?;
        Ok(peer)
    }

    /// Returns the peer's name and version.
    pub fn describe(&mut self) -> io::Result<String> {
        let info = self.call(&[&"INFO", &"server"])?.concat();
        let version = |name: &str| {
            let prefix = format!("{}_version:", name.to_lowercase());
            info.lines().find_map(|line| Some(format!("{name} {}", line.strip_prefix(&prefix)?)))
        };
        Ok(version("Valkey").or_else(|| version("Redis")).unwrap_or_default())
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
            drive(
                &mut self.process,
                Concurrency::BULK,
                Until::Sent(1),
                |_, codec| ask(codec),
                check,
            )?;
            match words {
                Some(words) => return Ok(words),
                None => sleep(POLL_INTERVAL),
            }
        }
    }

    fn load_script(&mut self, script: &str) -> io::Result<String> {
        Ok(self.call(&[&"SCRIPT", &"LOAD", &script])?.concat())
    }

    fn run_pings(
        &mut self,
        concurrency: Concurrency,
        until: Until,
        is_guarded: bool,
    ) -> io::Result<Round> {
        let (script, mut applied) = (self.load_script(GUARDED_PING)?, 0);
        let ask = |number: usize, codec: &mut Resp| {
            let courier = self.city.step(number % self.city.couriers.len());
            let (id, at) = (&courier.id, courier.point.position());
            let (lng, lat) = (Degrees(at.lng), Degrees(at.lat));
            if is_guarded {
                let now = Timestamp::now().unix_ms();
                codec.command(&[&"EVALSHA", &script, &2, &"heard", &"at", id, &now, &lng, &lat]);
            } else {
                codec.command(&[&"GEOADD", &"at", &lng, &lat, id]);
            }
        };
        // GEOADD counts the members that are new, and the script those that it has moved.
        let took_effect = if is_guarded { b":1\r\n" } else { b":0\r\n" };
        let round = drive(&mut self.process, concurrency, until, ask, |_, answer| {
            applied += usize::from(answer.0 == took_effect);
            answer.expect(true)
        })?;
        check_pings(round, applied)
    }

    fn run_compare_and_sets(
        &mut self,
        concurrency: Concurrency,
        until: Until,
    ) -> io::Result<Round> {
        let (script, couriers) = (self.load_script(COMPARE_AND_SET)?, &self.city.couriers);
        let ask = |number: usize, codec: &mut Resp| {
            let number = self.compare_and_sets + number;
            let (id, version) =
                (&couriers[number % couriers.len()].id, 1 + number / couriers.len());
            let status = ["available", "on_trip"][version % 2];
            codec.command(&[&"EVALSHA", &script, &1, id, &version, &status, &(version + 1)]);
        };
        let check = |_, answer: Answer<'_>| answer.expect(answer.0 == b":1\r\n");
        let round = drive(&mut self.process, concurrency, until, ask, check)?;
        self.compare_and_sets += round.operations;
        Ok(round)
    }
}

impl Target for Peer {
    fn process(&mut self) -> &mut Process {
        &mut self.process
    }

    fn city(&mut self) -> &mut City {
        &mut self.city
    }

    fn register_couriers(&mut self) -> io::Result<()> {
        let (City { couriers, layout, .. }, now) = (&self.city, Timestamp::now().unix_ms());
        let ask = |number: usize, codec: &mut Resp| {
            let Some(courier) = couriers.get(number / 3) else {
                let place = number - 3 * couriers.len();
                return codec.command(&[
                    &"ZADD",
                    &"queue",
                    &(now + place as i64),
                    &couriers[place].id,
                ]);
            };
            let (id, at) = (&courier.id, courier.point.position());
            match number % 3 {
                0 => codec.command(&[&"GEOADD", &"at", &Degrees(at.lng), &Degrees(at.lat), id]),
                1 => codec.command(&[
                    &"HSET",
                    id,
                    &"status",
                    &"available",
                    &"version",
                    &1,
                    &"ts",
                    &now,
                ]),
                _ => codec.command(&[&"EXPIRE", id, &RECORD_LIFE_S]),
            }
        };
        let until = Until::Sent(3 * couriers.len() + layout.first_queue);
        let check = |_, answer: Answer<'_>| answer.expect(answer.0 != b":0\r\n");
        drive(
            &mut self.process,
            Concurrency { connections: 3, in_flight: 3 * 512 },
            until,
            ask,
            check,
        )
        .map(drop)
    }

    fn run(
        &mut self,
        operation: Operation,
        concurrency: Concurrency,
        time: Duration,
    ) -> io::Result<Round> {
        let sync =
            if matches!(operation, Operation::CompareAndSet) { "always" } else { "everysec" };
        self.call(&[&"CONFIG", &"SET", &"appendfsync", &sync])?;
        let until = Until::Elapsed(time);
        match operation {
            Operation::Ping { is_guarded } => self.run_pings(concurrency, until, is_guarded),
            Operation::CompareAndSet => self.run_compare_and_sets(concurrency, until),
            Operation::Nearby { radius_m } => {
                let ask =
                    |_, codec: &mut Resp| search(codec, self.city.anywhere().position(), radius_m);
                let mut short = 0;
                let round = drive(&mut self.process, concurrency, until, ask, |_, answer| {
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
                let last = QUEUE_HEAD - 1;
                let ask = |_, codec: &mut Resp| {
                    codec.command(&[&"ZRANGE", &"queue", &0, &last, &"WITHSCORES"])
                };
                let mut checked = Vec::new();
                drive(&mut self.process, concurrency, until, ask, |_, answer| {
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
