//! `hexrank demo` as a newcomer meets it.

use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::process::{Command, Stdio};

use rustix::process::{Pid, Signal};

use crate::{Ran, hexrank, without_settings};

#[test]
fn with_its_ports_taken_the_demo_runs_a_city_and_leaves_nothing_behind() {
    // A port that cannot be bound here is taken already.
    let _taken = [7440, 7441, 7442].map(|port| TcpListener::bind(("127.0.0.1", port)));
    let folder = tempfile::tempdir().unwrap();
    let mut demo = hexrank();
    demo.args(["demo", "--duration-s", "240"]).env("TMPDIR", folder.path()).current_dir(&folder);
    let mut demo = demo.stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(demo.stdout.take().unwrap()).lines().map(Result::unwrap);
    let welcome = Vec::from_iter(lines.by_ref().take_while(|line| !line.starts_with("Ctrl-C")));

    let console = welcome[0].strip_prefix("Open the console at ").unwrap();
    let page = ureq::get(console).call().unwrap().body_mut().read_to_string().unwrap();
    assert!(page.contains("<title>hexrank</title>"), "{page}");
    let mut awaited = vec![
        "accepts ride_",
        "gets its old place back",
        "the first meal is delivered",
        "zone centre is short of couriers, and goes into batch mode",
    ];
    let has_all = lines.any(|line| {
        awaited.retain(|phrase| !line.contains(phrase));
        awaited.is_empty()
    });
    assert!(has_all, "it never said {awaited:?}");

    let suggestions = welcome.iter().filter(|line| line.starts_with("  "));
    let answers = ["cab_", "distance_m", "joined", "queue_length", "newark-snow"];
    assert_eq!(suggestions.clone().count(), answers.len());
    for (line, answer) in suggestions.zip(answers) {
        let mut shell = Command::new("sh");
        without_settings(shell.args(["-c", line]));
        let ran = Ran::from(shell.output().unwrap());
        assert!(ran.succeeded && ran.out.contains(answer), "{line}: {}{}", ran.out, ran.err);
    }

    assert_eq!(folder.path().read_dir().unwrap().count(), 1);
    rustix::process::kill_process(Pid::from_child(&demo), Signal::INT).unwrap();
    assert!(demo.wait().unwrap().success());
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}
