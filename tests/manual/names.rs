//! What the prose names: links, and commands that are mentioned and not run.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::page::Page;
use crate::{PROGRAM, ROOT, assert_none};

fn pages() -> Vec<Page> {
    Page::all().into_iter().chain([Page::read("ARCHITECTURE.md")]).collect()
}

fn link_resolves(page: &Page, link: &str) -> bool {
    let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
    let own = Path::new(&page.path);
    let path = if file.is_empty() { own.to_owned() } else { own.with_file_name(file) };
    Path::new(ROOT).join(&path).exists()
        && (anchor.is_empty()
            || Page::read(path.to_str().unwrap()).anchors().any(|heading| heading == anchor))
}

fn help(subcommands: &[&str]) -> Option<String> {
    let output = Command::new(PROGRAM).args(subcommands).arg("--help").output().unwrap();
    output.status.success().then(|| String::from_utf8(output.stdout).unwrap())
}

/// Whether `--help` knows the subcommands and the flags. Values may be placeholders.
fn is_known(arguments: &str) -> bool {
    let words = Vec::from_iter(arguments.split_whitespace());
    let mut text = help(&[]).unwrap();
    for (at, word) in words.iter().enumerate() {
        if !text.contains("\nCommands:") || !word.starts_with(char::is_lowercase) {
            break;
        }
        let Some(deeper) = help(&words[..=at]) else { return false };
        text = deeper;
    }
    let mut flags = words.iter().filter(|word| word.starts_with("--"));
    flags.all(|flag| text.split_whitespace().any(|word| word == *flag))
}

#[test]
fn every_relative_link_and_anchor_resolves() {
    assert_none(pages().iter().flat_map(|page| {
        page.links()
            .filter(|link| !link.contains("://") && !link_resolves(page, link))
            .map(|link| format!("{}: {link} leads nowhere", page.path))
    }));
}

#[test]
fn every_command_in_the_prose_exists() {
    assert!(!is_known("offer retract 1") && !is_known("queue airport --everything"));
    assert_none(pages().iter().flat_map(|page| {
        page.code_spans()
            .filter(|span| span.strip_prefix("hexrank ").is_some_and(|rest| !is_known(rest)))
            .map(|span| format!("{}: --help does not know `{span}`", page.path))
    }));
}

#[test]
fn every_command_is_in_the_table_of_them() {
    let (page, help) = (Page::read("docs/reference/cli.md"), help(&[]).unwrap());
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    let names = listed
        .take_while(|line| !line.is_empty())
        .filter_map(|line| line.strip_prefix("  ")?.split(' ').next())
        .filter(|name| !["", "help"].contains(name));
    assert_none(
        names
            .filter(|name| !page.code_spans().any(|span| span.split(' ').next() == Some(name)))
            .map(|name| format!("{}: `{name}` is missing", page.path)),
    );
}

#[test]
fn the_units_and_the_image_start_commands_that_exist() {
    for (file, start) in [
        ("hexrank.service", "ExecStart=/usr/local/bin/hexrank "),
        ("hexrank-orders.service", "ExecStart=/usr/local/bin/hexrank "),
        ("Dockerfile", "CMD "),
    ] {
        let text = fs::read_to_string(Path::new(ROOT).join("deploy").join(file)).unwrap();
        let arguments = text.lines().find_map(|line| line.strip_prefix(start)).expect(file);
        assert!(is_known(&arguments.replace(['[', ']', '"', ','], "")), "{file}");
    }
}
