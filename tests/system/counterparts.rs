//! Other people's clients and services, which the scripts in `tests/counterparts/` run.
#![cfg_attr(not(feature = "orders"), allow(dead_code, reason = "most are the order API's"))]

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use serde_json::{Value, json};

use crate::running::Running;

pub const SCRIPTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/counterparts");
pub const PYTHON_TOOLS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/target/tools/python/bin");

/// Runs a program that must succeed, and returns all that it printed.
#[track_caller]
pub fn output_of(command: &mut Command) -> String {
    let ran = crate::Ran::from(command.output().expect("`.ci/install` installs it"));
    assert!(ran.succeeded, "{command:?}\n{}\n{}", ran.out, ran.err);
    ran.out + ran.err.as_str()
}

/// A script that prints lines of JSON. It is killed when this is dropped.
pub struct Counterpart {
    pub process: Running,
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
        let mut process = Running::start(&mut command);
        let (output, (sender, lines)) =
            (BufReader::new(process.0.stdout.take().unwrap()), channel());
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
        writeln!(self.process.0.stdin.as_ref().unwrap(), "{}", json!([action, argument])).unwrap();
        self.next()
    }
}
