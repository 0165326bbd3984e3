//! Other people's clients and services, which the scripts in `tests/counterparts/` run.
#![cfg_attr(not(feature = "orders"), allow(dead_code, reason = "most are the order API's"))]

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use serde_json::{Value, json};

pub const SCRIPTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/counterparts");
pub const PYTHON_TOOLS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/target/tools/python/bin");

/// Runs a program that must succeed, and returns all that it printed.
#[track_caller]
pub fn output_of(command: &mut Command) -> String {
    let ran = crate::Ran::from(command.output().expect("`.ci/install` installs it"));
    assert!(ran.succeeded, "{command:?}\n{}\n{}", ran.out, ran.err);
    ran.out + ran.err.as_str()
}

/// A server of somebody else's. It is killed when this is dropped.
pub struct Running(Child);

impl Running {
    pub fn start(command: &mut Command) -> Self {
        Self(command.spawn().expect("`.ci/install` installs it"))
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// A script that prints lines of JSON. It is killed when this is dropped.
pub struct Counterpart {
    pub process: Child,
    lines: Receiver<String>,
}

impl Counterpart {
    pub fn node(arguments: &[&str]) -> Self {
        Self::start("node", arguments)
    }

    pub fn python(script: &str) -> Self {
        Self::start(&format!("{PYTHON_TOOLS}/python"), &[script])
    }

    fn start(program: &str, arguments: &[&str]) -> Self {
        let mut command = Command::new(program);
        command.current_dir(SCRIPTS);
        command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = command.spawn().expect("`.ci/install` installs it");
        let (output, (sender, lines)) = (BufReader::new(process.stdout.take().unwrap()), channel());
        std::thread::spawn(move || {
            output.lines().map_while(Result::ok).try_for_each(|line| sender.send(line))
        });
        Self { process, lines }
    }

    #[track_caller]
    pub fn next(&self) -> Value {
        let line = self.lines.recv_timeout(Duration::from_secs(60)).expect("it printed nothing");
        serde_json::from_str(&line).unwrap()
    }

    #[track_caller]
    pub fn ask(&self, action: &str, argument: Value) -> Value {
        writeln!(self.process.stdin.as_ref().unwrap(), "{}", json!([action, argument])).unwrap();
        self.next()
    }
}

impl Drop for Counterpart {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
