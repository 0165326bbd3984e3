//! The peer's own benchmark program, sending the same commands to the peer and to hexrank's Redis protocol.

use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use super::driver::Round;
use super::process::{Cores, Process, locate};
use super::results::Workload;
use super::{Bench, ensure, peer};

pub const STOCK_WORKLOADS: [&str; 2] = ["geoadd", "geosearch"];

const COURIERS: usize = 100_000;
/// The program puts a number below `COURIERS` for each `__rand_int__`. So the city is 11 km wide, and
/// every courier jumps across it. The radius holds as many couriers as that of `nearby_tuned` does.
const COMMANDS: [&str; 2] = [
    "GEOADD default __rand_int__e-6 __rand_int__e-6 drv___rand_int__",
    "GEOSEARCH default FROMLONLAT __rand_int__e-6 __rand_int__e-6 BYRADIUS 93 m ASC COUNT 10",
];

impl Bench {
    pub(super) fn measure_stock(
        &self,
        peer: &Path,
        cores: Cores,
        mut progress: impl FnMut(&str),
    ) -> io::Result<Vec<Workload>> {
        let wanted = Vec::from_iter(
            STOCK_WORKLOADS.into_iter().zip(COMMANDS).filter(|(name, _)| self.wants(name)),
        );
        if wanted.is_empty() {
            return Ok(Vec::new());
        }
        let (program, driver) = (locate(&self.program)?, driver_beside(&locate(peer)?));
        let hexrank = Process::start(cores, |port| {
            let mut command = Command::new(program);
            command.args([
                "serve",
                "--http",
                "127.0.0.1:0",
                "--listen",
                "127.0.0.1:0",
                "--resp",
                &format!("127.0.0.1:{port}"),
            ]);
            command
        })?;
        let (mut servers, (rounds, time)) = ([hexrank, peer::start(peer, cores)?], self.rounds());
        let mut run = |side: usize, command, count| {
            servers[1 - side].suspend()?;
            servers[side].resume()?;
            drive(&driver, &mut servers[side], command, count)
        };
        let mut measure = |(name, command)| {
            progress(name);
            let mut results = [Vec::new(), Vec::new()];
            let mut counts = [0; 2];
            for side in [1, 0] {
                run(side, COMMANDS[0], 6 * COURIERS)?;
                counts[side] =
                    (run(side, command, COURIERS / 10)?.rate() * time.as_secs_f64()) as usize;
            }
            for side in [1, 0].repeat(rounds) {
                results[side].push(run(side, command, counts[side])?);
            }
            Ok(Workload::of_rate(name, COURIERS, [&results[0], &results[1]]))
        };
        wanted.into_iter().map(&mut measure).collect()
    }
}

/// Returns the path of `valkey-benchmark` for that of `valkey-server`, and likewise for Redis.
fn driver_beside(server: &Path) -> PathBuf {
    server.with_file_name(
        server.file_name().unwrap_or_default().to_string_lossy().replace("-server", "-benchmark"),
    )
}

/// The program fails at the first error that it gets. That nearly all couriers are there is checked here.
fn drive(driver: &Path, server: &mut Process, command: &str, count: usize) -> io::Result<Round> {
    let mut socket = server.connect()?;
    let options = format!(
        "-h 127.0.0.1 -p {} -c 16 -P 64 -r {COURIERS} -n {count} --csv {command}",
        socket.peer_addr()?.port()
    );
    let cpu_before = server.cpu_time()?;
    let output = Command::new(driver).args(options.split(' ')).output();
    let output = output
        .map_err(|error| io::Error::other(format!("cannot run {}: {error}", driver.display())))?;
    let (server_cpu, report) =
        (server.cpu_time()? - cpu_before, String::from_utf8_lossy(&output.stdout));
    let rate = report
        .lines()
        .last()
        .and_then(|line| line.split(',').nth(1)?.trim_matches('"').parse::<f64>().ok());
    let rate = rate.filter(|rate| rate.is_finite() && output.status.success());
    let rate = rate.ok_or_else(|| {
        io::Error::other(format!(
            "{} has failed: {}",
            driver.display(),
            String::from_utf8_lossy(&output.stderr)
        ))
    })?;

    let mut reply = String::new();
    socket
        .write_all(b"ZCARD default\r\n")
        .and_then(|()| BufReader::new(socket).read_line(&mut reply))?;
    let is_whole = reply
        .trim_matches([':', '\r', '\n'])
        .parse()
        .is_ok_and(|couriers: usize| couriers > COURIERS / 100 * 99);
    ensure(is_whole, || format!("{} has {reply:?} couriers", server.program().display()))?;
    Ok(Round {
        operations: count,
        elapsed: Duration::from_secs_f64(count as f64 / rate),
        server_cpu,
    })
}
