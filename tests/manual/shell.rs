//! Runs a page in one shell, in a folder of its own, and checks what it prints.

use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, thread};

use rustix::process::{Pid, Signal, kill_process_group};

use crate::page::Page;
use crate::script::{self, MARK, Ports};
use crate::{PROGRAM, ROOT};

/// A page fails after this long, which only a command that hangs takes.
const TIMEOUT: Duration = Duration::from_secs(180);

pub fn run(page: &Page) -> Result<(), String> {
    if page.blocks.is_empty() {
        return Ok(());
    }
    let (home, ports) = (tempfile::tempdir().unwrap(), Ports::reserve());
    set_up_home(home.path());
    let (outcome, transcript) = bash(&script::write(page, &ports)?, home.path());

    let outputs = Vec::from_iter(transcript.split(MARK).skip(1));
    if let Err(cause) = outcome {
        let Some(output) = outputs.last() else { return Err(transcript) };
        let (line, output) = output.split_once('\n').unwrap();
        return Err(format!("{}:{line}: {cause}, after\n{output}", page.path));
    }
    for (block, output) in page.blocks.iter().zip(outputs) {
        let mut printed = output.lines();
        let mut shown = block.output.iter().filter(|line| !line.is_empty());
        if let Some(line) = shown.find(|shown| !printed.any(|printed| line_matches(shown, printed)))
        {
            return Err(format!("{}:{}: `{line}` is not in\n{output}", page.path, block.line));
        }
    }
    Ok(())
}

/// Compares two lines word for word, where `...` in `shown` stands for any one word.
fn line_matches(shown: &str, printed: &str) -> bool {
    let [shown, printed] = [shown, printed].map(|line| Vec::from_iter(line.split_whitespace()));
    shown.len() == printed.len() && shown.iter().zip(printed).all(|(a, b)| *a == "..." || *a == b)
}

/// Gives the folder what a reader has: the examples, the program, and the benchmark's peer.
fn set_up_home(home: &Path) {
    let examples = Path::new(ROOT).join("examples");
    assert!(Command::new("cp").arg("-R").args([&examples, home]).status().unwrap().success());
    let peer = env::var("HEXRANK_TEST_PEER").ok();
    for (link, program) in
        [("bin/hexrank", Some(PROGRAM)), ("peer/bin/valkey-server", peer.as_deref())]
    {
        let (link, Some(program)) = (home.join(link), program) else { continue };
        fs::create_dir_all(link.parent().unwrap()).unwrap();
        symlink(find(program), link).unwrap();
    }
}

/// The whole path of a program that may be given by its name alone.
fn find(program: &str) -> PathBuf {
    let path = env::var_os("PATH").unwrap();
    let places = env::split_paths(&path).chain([ROOT.into()]);
    places.map(|folder| folder.join(program)).find(|path| path.is_file()).expect(program)
}

/// Runs a script, and returns how it ended and all that it printed. None of its processes is left
/// running.
fn bash(script: &str, home: &Path) -> (Result<(), String>, String) {
    let transcript = home.join("transcript");
    let file = File::options().create(true).append(true).open(&transcript).unwrap();
    let mut shell = Command::new("bash")
        .args(["-euo", "pipefail", "-c", script])
        .current_dir(home)
        .env_clear()
        .env("PATH", format!("{}/bin:{}", home.display(), env::var("PATH").unwrap()))
        .envs([("HOME", home), ("TMPDIR", home)])
        .stdin(Stdio::null())
        .stdout(file.try_clone().unwrap())
        .stderr(file)
        .process_group(0)
        .spawn()
        .unwrap();

    let started = Instant::now();
    while shell.try_wait().unwrap().is_none() && started.elapsed() < TIMEOUT {
        thread::sleep(Duration::from_millis(20));
    }
    // The kill fails only if no process is left.
    let _ = kill_process_group(Pid::from_child(&shell), Signal::KILL);
    let outcome = match shell.wait().unwrap() {
        status if status.success() => Ok(()),
        _ if started.elapsed() >= TIMEOUT => Err("it hung".to_owned()),
        status => Err(status.to_string()),
    };
    (outcome, String::from_utf8_lossy(&fs::read(transcript).unwrap()).into_owned())
}
