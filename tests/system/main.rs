//! The real program, over real sockets and files.

mod access;
mod backup;
mod cli;
mod client;
mod cluster;
mod console;
mod counterparts;
mod crash;
mod damage;
#[cfg(all(feature = "loadgen", feature = "orders"))]
mod demo;
mod erasure;
mod fairness;
mod fences;
mod fleets;
mod formats;
mod http;
mod later_server;
mod limits;
mod linearizable;
#[cfg(feature = "loadgen")]
mod load;
mod long_searches;
#[cfg(feature = "orders")]
mod orders;
mod overload;
#[cfg(feature = "orders")]
mod prometheus;
mod public_data;
mod rebuild;
mod record;
mod redis_protocol;
mod released;
mod reload;
mod running;
#[cfg(target_os = "linux")]
mod small_disks;
mod sockets;
mod storage;
mod subscriptions;

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Output, Stdio};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use hexrank_client::{Area, Client, Id, Outline, Ping, PingResult, Policy, PutAreas, Timestamp};
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions};
use serde_json::Value;

const LOT: (f64, f64) = (37.616, -122.386);

fn id(text: impl AsRef<str>) -> Id {
    Id::new(text).unwrap()
}

fn example(name: &str) -> String {
    format!("{}/examples/{name}", env!("CARGO_MANIFEST_DIR"))
}

/// The program of this build, unless `HEXRANK_TEST_PROGRAM` has the absolute path of another.
fn program() -> String {
    std::env::var("HEXRANK_TEST_PROGRAM").unwrap_or(env!("CARGO_BIN_EXE_hexrank").to_owned())
}

fn hexrank() -> Command {
    let mut command = Command::new(program());
    without_settings(&mut command);
    command
}

fn without_settings(command: &mut Command) {
    for name in ["SERVER", "TOKEN", "FLEET", "TLS", "TLS_CA", "JWT_SECRET", "API"] {
        command.env_remove(format!("HEXRANK_{name}"));
    }
}

fn text(path: &Path) -> &str {
    path.to_str().unwrap()
}

/// What a run of the program printed.
struct Ran {
    succeeded: bool,
    out: String,
    err: String,
}

impl From<Output> for Ran {
    fn from(Output { status, stdout, stderr }: Output) -> Self {
        let [out, err] = [stdout, stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Self { succeeded: status.success(), out, err }
    }
}

impl Ran {
    #[track_caller]
    fn lines(&self) -> Vec<Value> {
        assert!(self.succeeded, "{}", self.err);
        self.out.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    #[track_caller]
    fn assert_failed_with(&self, cause: &str) {
        assert!(!self.succeeded && self.err.contains(cause), "{}", self.err);
    }
}

fn run(arguments: &[&str], input: &str) -> Ran {
    let piped = Stdio::piped;
    let mut child =
        hexrank().args(arguments).stdin(piped()).stdout(piped()).stderr(piped()).spawn().unwrap();
    let mut stdin = child.stdin.take().unwrap();
    let output = std::thread::scope(|scope| {
        scope.spawn(move || stdin.write_all(input.as_bytes()));
        child.wait_with_output().unwrap()
    });
    output.into()
}

/// A `hexrank serve` with a folder of its own.
struct Served {
    folder: tempfile::TempDir,
    process: Child,
    listen: String,
    http: String,
    /// It is empty unless the settings have `resp`.
    resp: String,
    /// What it logged up to being ready.
    start_log: String,
    /// What it has logged since.
    later_log: Arc<Mutex<String>>,
    /// The thread that fills `later_log`, and ends with the process.
    log_reader: Option<JoinHandle<()>>,
    /// Options for the shell's `ulimit`.
    ulimit: &'static str,
}

impl Served {
    fn start() -> Self {
        Self::configured("")
    }

    fn configured(toml: &str) -> Self {
        Self::constrained(toml, "")
    }

    fn constrained(toml: &str, ulimit: &'static str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("hexrank.toml"), toml).unwrap();
        Self::start_in(folder, ulimit)
    }

    /// The folder has `hexrank.toml`, and perhaps `data`, `flags`, a cluster's `secret`, and in
    /// `program` the path of another program to run.
    fn start_in(folder: tempfile::TempDir, ulimit: &'static str) -> Self {
        let (process, (listen, http, resp, start_log, later_log, log_reader)) =
            (spawn(folder.path(), ulimit), Default::default());
        let mut served =
            Self { folder, process, listen, http, resp, start_log, later_log, log_reader, ulimit };
        served.await_start().unwrap();
        served
    }

    fn await_start(&mut self) -> Result<(), String> {
        let mut lines = BufReader::new(self.process.stderr.take().unwrap()).lines();
        self.start_log.clear();
        while let Some(Ok(line)) = lines.next() {
            self.start_log += &line;
            let entry: Value = serde_json::from_str(&line).unwrap_or_default();
            if let Some((listen, http)) = entry["listen"].as_str().zip(entry["http"].as_str()) {
                (self.listen, self.http) = (listen.to_owned(), http.to_owned());
                self.resp = entry["resp"].as_str().unwrap_or_default().to_owned();
                let lines = lines.map_while(Result::ok).inspect(|line| println!("{line:.300}"));
                self.later_log = Arc::default();
                let log = self.later_log.clone();
                self.log_reader = Some(std::thread::spawn(move || {
                    lines.for_each(|line| log.lock().unwrap().push_str(&line));
                }));
                return Ok(());
            }
        }
        assert!(!self.process.wait().unwrap().success());
        Err(self.start_log.clone())
    }

    /// Stops it, and returns all that it logged.
    fn whole_log(mut self) -> String {
        assert!(self.stop(Signal::TERM).success());
        self.log_reader.take().unwrap().join().unwrap();
        self.log_so_far()
    }

    fn log_so_far(&self) -> String {
        self.start_log.clone() + self.later_log.lock().unwrap().as_str()
    }

    /// A figure such as `VmRSS`.
    #[cfg(target_os = "linux")]
    fn memory_kb(&self, name: &str) -> u64 {
        let status =
            std::fs::read_to_string(format!("/proc/{}/status", self.process.id())).unwrap();
        status.split(name).nth(1).unwrap().split_whitespace().nth(1).unwrap().parse().unwrap()
    }

    fn data(&self) -> PathBuf {
        self.folder.path().join("data")
    }

    /// The files of the data folder whose names start so, in order.
    fn files(&self, prefix: &str) -> Vec<PathBuf> {
        let entries = std::fs::read_dir(self.data()).unwrap().map(Result::unwrap);
        let mut paths: Vec<_> = entries
            .filter(|entry| entry.file_name().to_string_lossy().starts_with(prefix))
            .map(|entry| entry.path())
            .collect();
        paths.sort();
        paths
    }

    fn signal(&self, signal: Signal) {
        let pid = Pid::from_child(&self.process);
        rustix::process::kill_process(pid, signal).unwrap();
        // Its other threads go on answering until the one that takes the signal gets a core.
        if signal == Signal::STOP {
            let halted = WaitIdOptions::STOPPED | WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
            rustix::process::waitid(WaitId::Pid(pid), halted).unwrap();
        }
    }

    fn stop(&mut self, signal: Signal) -> ExitStatus {
        self.signal(signal);
        self.process.wait().unwrap()
    }

    /// Starts again, on new ports. The error is what it printed.
    fn resume(&mut self) -> Result<(), String> {
        self.process = spawn(self.folder.path(), self.ulimit);
        self.await_start()
    }

    async fn client(&self) -> Client {
        Client::connect(&self.listen).await.unwrap()
    }

    /// Runs a command line against it.
    fn run(&self, line: &str) -> Ran {
        run(&line.split(' ').chain(["--server", &self.listen]).collect::<Vec<_>>(), "")
    }

    #[track_caller]
    fn json(&self, line: &str) -> Value {
        self.run(&format!("{line} --json")).lines().remove(0)
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

fn spawn(folder: &Path, ulimit: &str) -> Child {
    let mut command = Command::new("sh");
    let script = if ulimit.is_empty() { String::new() } else { format!("ulimit {ulimit} && ") }
        + r#"exec "$@""#;
    let read = |name| std::fs::read_to_string(folder.join(name));
    without_settings(command.args(["-c", &script, "sh", &read("program").unwrap_or(program())]));
    let flags = read("flags").unwrap_or("--listen 127.0.0.1:0 --http 127.0.0.1:0".to_owned());
    command.args(["serve", "--json"]).args(flags.split(' '));
    command.env("HEXRANK_CLUSTER_SECRET", read("secret").unwrap_or_default());
    command.args(["--config", "hexrank.toml", "--data-dir", "data"]).current_dir(folder);
    command.stderr(Stdio::piped()).spawn().unwrap()
}

fn copy_folder(from: &Path, to: &Path) {
    std::fs::create_dir_all(to).unwrap();
    for entry in std::fs::read_dir(from).unwrap().map(Result::unwrap) {
        std::fs::copy(entry.path(), to.join(entry.file_name())).unwrap();
    }
}

/// A circle of 100 m around `LOT`, which is joined without dwelling.
async fn load_lot(client: &Client, heartbeat: Duration) {
    let policy = Policy::builder().dwell(Duration::ZERO).heartbeat(heartbeat).build();
    let outline = Outline::Circle { lat: LOT.0, lng: LOT.1, radius_m: 100.0 };
    let lot = Area::builder().area_id(id("lot")).policy(policy).outline(outline).build();
    client.call(PutAreas::builder().areas([lot]).build()).await.unwrap();
}

fn ping_in_lot(courier: impl Into<Id>) -> Ping {
    Ping::new(courier, Timestamp::now()).at(LOT.0, LOT.1)
}

/// Brings these couriers into the lot. A busy machine can make the server shed pings, which are sent again.
async fn put_in_lot(client: &Client, couriers: impl IntoIterator<Item = u64>) {
    let mut pings = Vec::from_iter(couriers.into_iter().map(ping_in_lot));
    while !pings.is_empty() {
        let mut results = client.ping_all(pings.clone()).await.into_iter();
        pings.retain(|_| match results.next().unwrap().unwrap() {
            PingResult::Applied { .. } => false,
            PingResult::Busy => true,
            other => panic!("{other:?}"),
        });
    }
}

/// Waits for something that must come. The limit only keeps a failure from hanging.
async fn eventually(mut has_come: impl AsyncFnMut() -> bool) {
    let started = Instant::now();
    while !has_come().await {
        assert!(started.elapsed() < Duration::from_secs(120), "it never came");
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}
