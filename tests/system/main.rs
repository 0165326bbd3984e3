//! The real program, over real sockets and files.

mod cli;
mod client;
mod crash;
mod fairness;
mod http;
#[cfg(feature = "loadgen")]
mod load;
mod public_data;
mod record;
mod sockets;
mod storage;
mod subscriptions;

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use hexrank_client::{Area, Client, Id, Outline, Ping, Policy, PutAreas, Timestamp};
use rustix::process::{Pid, Signal};
use serde_json::Value;

const LOT: (f64, f64) = (37.616, -122.386);

fn id(text: impl AsRef<str>) -> Id {
    Id::new(text).unwrap()
}

fn example(name: &str) -> String {
    format!("{}/examples/{name}", env!("CARGO_MANIFEST_DIR"))
}

fn hexrank() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_hexrank"));
    command.env_remove("HEXRANK_SERVER");
    command
}

/// What a run of the program printed.
struct Ran {
    succeeded: bool,
    out: String,
    err: String,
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
    let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    Ran { succeeded: output.status.success(), out, err }
}

/// A `hexrank serve` with a folder of its own.
struct Served {
    folder: tempfile::TempDir,
    process: Child,
    listen: String,
    http: String,
    /// What it logged up to being ready.
    start_log: String,
}

impl Served {
    fn start() -> Self {
        Self::configured("")
    }

    fn configured(toml: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("hexrank.toml"), toml).unwrap();
        let (process, started) = spawn(folder.path());
        let (listen, http, start_log) = started.unwrap();
        Self { folder, process, listen, http, start_log }
    }

    fn data(&self) -> PathBuf {
        self.folder.path().join("data")
    }

    /// The files of the data folder whose names start so, in order.
    fn files(&self, prefix: &str) -> Vec<PathBuf> {
        let entries = std::fs::read_dir(self.data()).unwrap().map(Result::unwrap);
        let mut paths: Vec<_> = entries
            .filter(|it| it.file_name().to_string_lossy().starts_with(prefix))
            .map(|it| it.path())
            .collect();
        paths.sort();
        paths
    }

    fn signal(&self, signal: Signal) {
        rustix::process::kill_process(Pid::from_child(&self.process), signal).unwrap();
    }

    fn stop(&mut self, signal: Signal) -> ExitStatus {
        self.signal(signal);
        self.process.wait().unwrap()
    }

    /// Starts again, on new ports. The error is what it printed.
    fn resume(&mut self) -> Result<(), String> {
        let started;
        (self.process, started) = spawn(self.folder.path());
        (self.listen, self.http, self.start_log) = started?;
        Ok(())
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

fn spawn(folder: &Path) -> (Child, Result<(String, String, String), String>) {
    let mut command = hexrank();
    command.args(["serve", "--json", "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0"]);
    command.args(["--config", "hexrank.toml", "--data-dir", "data"]).current_dir(folder);
    let mut process = command.stderr(Stdio::piped()).spawn().unwrap();
    let (mut lines, mut log) =
        (BufReader::new(process.stderr.take().unwrap()).lines(), String::new());
    while let Some(Ok(line)) = lines.next() {
        log += &line;
        let entry: Value = serde_json::from_str(&line).unwrap_or_default();
        if let Some((listen, http)) = entry["listen"].as_str().zip(entry["http"].as_str()) {
            std::thread::spawn(|| lines.count());
            return (process, Ok((listen.to_owned(), http.to_owned(), log)));
        }
    }
    assert!(!process.wait().unwrap().success());
    (process, Err(log))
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

/// Waits for something that must come. The limit only keeps a failure from hanging.
async fn eventually(mut has_come: impl AsyncFnMut() -> bool) {
    let started = Instant::now();
    while !has_come().await {
        assert!(started.elapsed() < Duration::from_secs(60), "it never came");
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}
