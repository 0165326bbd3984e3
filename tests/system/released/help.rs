//! Every command, argument and flag of the release is still there, and none has become required.

use std::collections::{BTreeMap, BTreeSet};

use super::{assert_none, recorded};
use crate::run;

/// Starts each page in the text of the whole tree, followed by the command's words.
const HEADING: &str = "$ hexrank";

/// What a page of help says that a caller can rely on.
#[derive(Default)]
struct Page {
    commands: Vec<String>,
    /// Such as `--seed takes a value` or `--seed [default: 1]`.
    promises: BTreeSet<String>,
    /// A caller must give one flag or argument of each set.
    requirements: Vec<BTreeSet<String>>,
}

impl Page {
    fn parse(text: &str) -> Self {
        let (mut page, mut section, mut arguments) = (Self::default(), "", Vec::new());
        let indent = |line: &str| line.len() - line.trim_start().len();
        let lines = Vec::from_iter(text.lines().filter(|line| !line.trim().is_empty()));
        // A description goes on in lines that are indented further than any flag.
        for entry in lines.chunk_by(|_, next| indent(next) > 6) {
            let name = entry[0].trim_start().split("  ").next().unwrap();
            let description =
                Vec::from_iter(entry.iter().flat_map(|line| line.split_whitespace())).join(" ");
            if indent(entry[0]) == 0 {
                section = entry[0];
            } else if section == "Commands:" {
                page.commands.extend((name != "help").then(|| name.to_owned()));
            } else if name.starts_with(['<', '[']) {
                arguments.push(name.trim_matches(['<', '>', '[', ']', '.']));
                page.add(&format!("argument {}", arguments.len()), name, &description);
            } else if let Some(start) = name.find("--") {
                let (flag, value) = name[start..].split_once(' ').unwrap_or((&name[start..], ""));
                let kind = if value.is_empty() { "is a switch" } else { "takes a value" };
                page.promises.insert(format!("{flag} {kind}"));
                page.promises
                    .extend(name.split_once(", ").map(|(short, _)| format!("{flag} is {short}")));
                page.add(flag, name, &description);
            }
        }

        let usage = text.split_once("Usage: ").unwrap().1.lines().next().unwrap();
        // Leaves out the values of flags, so that `<--a <A>|--b <B>>` becomes `--a|--b`.
        let (mut required, mut is_value) = (String::new(), false);
        for word in usage.split(' ').filter(|word| word.starts_with(['<', '-'])) {
            if is_value {
                required.extend(word.find('|').map(|at| &word[at..]));
            } else {
                required += &format!(" {}", word.trim_start_matches('<'));
            }
            let last = word.rsplit('|').next().unwrap().trim_start_matches('<');
            is_value = page.promises.contains(&format!("{last} takes a value"));
        }
        let by_position = |name: &str| {
            let name = name.trim_matches(['<', '>', '.']);
            let position = arguments.iter().position(|argument| *argument == name);
            position.map_or(name.to_owned(), |at| format!("argument {}", at + 1))
        };
        let choices =
            required.split_whitespace().map(|choice| choice.split('|').map(by_position).collect());
        page.requirements = choices.collect();
        page
    }

    fn add(&mut self, subject: &str, name: &str, description: &str) {
        let note =
            |label: &str| description.split_once(&format!("[{label}: "))?.1.split(']').next();
        let values = note("possible values").into_iter().flat_map(|values| values.split(", "));
        let promises = [
            Some("exists".to_owned()),
            name.ends_with("...").then(|| "may be repeated".to_owned()),
            note("env").map(|variable| format!("[env: {}]", variable.split('=').next().unwrap())),
            // A default of several words is an explanation, which may be reworded.
            note("default")
                .filter(|value| !value.contains(' '))
                .map(|value| format!("[default: {value}]")),
        ];
        let promises =
            promises.into_iter().flatten().chain(values.map(|value| format!("may be {value}")));
        self.promises.extend(promises.map(|promise| format!("{subject} {promise}")));
    }
}

/// The help of a command, and of all below it.
fn tree(command: &str) -> String {
    let ran = run(&Vec::from_iter(command.split_whitespace().chain(["--help"])), "");
    let commands = Page::parse(&ran.out).commands;
    let below = commands.iter().map(|name| tree(&format!("{command} {name}")));
    format!("{HEADING}{command}\n{}\n{}", ran.out, String::from_iter(below))
}

fn pages(tree: &str) -> BTreeMap<&str, Page> {
    let pages = tree.split(HEADING).filter_map(|page| page.split_once('\n'));
    pages.map(|(command, text)| (command, Page::parse(text))).collect()
}

fn breaks(released: &str, current: &str) -> Vec<String> {
    let (current, mut breaks) = (pages(current), Vec::new());
    for (command, old) in pages(released) {
        let Some(new) = current.get(command) else {
            breaks.push(format!("hexrank{command} is gone"));
            continue;
        };
        for promise in old.promises.difference(&new.promises) {
            breaks.push(format!("hexrank{command}: no longer true: {promise}"));
        }
        for choice in &new.requirements {
            if !old.requirements.iter().any(|given| given.is_subset(choice)) {
                breaks.push(format!("hexrank{command} now requires one of {choice:?}"));
            }
        }
    }
    breaks
}

#[test]
fn the_command_line_keeps_all_that_it_had() {
    let current = tree("");
    assert_none(breaks(&recorded("release-0.1/help.txt", &current), &current));
}

#[test]
fn a_planted_change_of_the_command_line_is_found() {
    let released = std::fs::read_to_string(super::fixture("release-0.1/help.txt")).unwrap();
    let status_choice = "<--expected-version <VERSION>|--expected-status <STATUS>>";
    for (before, after, expected) in [
        ("$ hexrank offer nearest\n", "$ hexrank offer closest\n", "hexrank offer nearest is gone"),
        ("--with-room ", "--has-room ", "--with-room exists"),
        ("--with-room  ", "--with-room <N>  ", "--with-room is a switch"),
        ("-V, --version", "    --version", "--version is -V"),
        ("HEXRANK_TLS_CA=", "HEXRANK_CA=", "--tls-ca [env: HEXRANK_TLS_CA]"),
        ("[default: 5000]", "[default: 500]", "--radius-m [default: 5000]"),
        ("[possible values: true, false]", "[possible values: true]", "--queued may be false"),
        ("  <LNG>  Longitude in degrees\n", "", "argument 2 exists"),
        ("nearest [OPTIONS]", "nearest [OPTIONS] --count <COUNT>", "requires one of {\"--count\"}"),
        ("serve [OPTIONS]", "serve [OPTIONS] <FOLDER>", "requires one of {\"FOLDER\"}"),
        (status_choice, "--expected-status <STATUS>", "requires one of {\"--expected-status\"}"),
        // These only add to what a caller may do.
        (status_choice, "<--expected-version <VERSION>|--expected-status <STATUS>|--force>", ""),
        (status_choice, "", ""),
        ("Output:\n", "Output:\n      --colour  Use colours\n", ""),
        ("<LNG>", "<LONGITUDE>", ""),
    ] {
        assert!(released.contains(before), "{before}");
        let found = breaks(&released, &released.replace(before, after)).join("\n");
        assert!(
            found.contains(expected) && found.is_empty() == expected.is_empty(),
            "{after}: {found}"
        );
    }
}
