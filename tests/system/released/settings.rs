//! Every setting of the release is still taken, and none has become required.

use std::fs;

use super::{assert_none, fixture};

/// Each setting of an example alone, as a file of its own, those that are commented out too. The
/// entry of an array of tables stays whole. A whole number of seconds is also given a fraction.
fn single_settings(example: &str) -> Vec<String> {
    let digest = "ab".repeat(32);
    let example = example.replace("the token's digest, in hexadecimal", &digest);
    let lines = example
        .lines()
        .map(|line| line.trim_start_matches("# ").split(" #").next().unwrap().trim());
    let is_setting = |line: &str| line.split_once(" = ").is_some_and(|(key, _)| !key.contains(' '));
    let lines = Vec::from_iter(lines.filter(|line| line.starts_with('[') || is_setting(line)));
    let mut files = vec![String::new()];
    for section in lines.chunk_by(|_, next| !next.starts_with('[')) {
        let (heading, settings) = section.split_at(section[0].starts_with('[').into());
        let heading = heading.concat();
        if heading.starts_with("[[") {
            files.push(section.join("\n"));
            continue;
        }
        for setting in settings {
            files.push(format!("{heading}\n{setting}"));
            if setting.contains("_s = ") && !setting.contains("per_s") && !setting.contains('.') {
                files.push(format!("{heading}\n{setting}.5"));
            }
        }
    }
    files
}

/// The released example and its single settings, and each of the `choices`, as far as `load` refuses them.
fn refused(
    example: &str,
    choices: &[(&str, &str)],
    load: impl Fn(&str) -> Result<(), String>,
) -> Vec<String> {
    let example = fs::read_to_string(fixture(example)).unwrap();
    let chosen = choices
        .iter()
        .flat_map(|(file, values)| values.split(' ').map(|value| file.replace('?', value)));
    let files = single_settings(&example).into_iter().chain(chosen).chain([example]);
    files.filter_map(|file| Some(format!("{file:.200}: {}", load(&file).err()?))).collect()
}

fn load_server(file: &str) -> Result<(), String> {
    hexrank_server::Config::from_toml(file).map(drop).map_err(|error| error.to_string())
}

#[test]
fn the_state_server_takes_every_released_setting() {
    let token = format!(
        "access.tokens = [{{ name = 'a', roles = ['?'], sha256 = '{}' }}]",
        "ab".repeat(32)
    );
    let choices = [
        ("log.level = '?'", "error warn info debug trace"),
        ("log.format = '?'", "text json"),
        ("storage.io = '?'", "auto io_uring syscalls"),
        ("areas.status = '?'", "active paused"),
        ("areas.on_miss = '?'", "keep back tail"),
        (&token, "read ingest dispatch admin"),
    ];
    assert_none(refused("release-0.1/hexrank.toml", &choices, load_server));
}

#[cfg(feature = "orders")]
#[test]
fn the_order_api_takes_every_released_setting() {
    let choices = [
        ("payments.provider = '?'", "sandbox stripe"),
        ("dispatch.mode = '?'", "adaptive single batch"),
    ];
    let load = |file: &str| {
        hexrank_orders::Config::from_toml(file).map(drop).map_err(|error| error.to_string())
    };
    assert_none(refused("release-0.1/orders.toml", &choices, load));
}

/// To the server, a file with a changed key or value looks as the released file would after such a change.
#[test]
fn a_planted_change_of_a_setting_is_found() {
    for (before, after) in [
        ("idle_s =", "idle_seconds ="),
        ("max_misses =", "misses ="),
        ("io_threads =", "threads ="),
        ("sha256 =", "digest ="),
        ("[remember]", "[retain]"),
        ("files = 16", "files = true"),
        ("request_s = 30.5", "request_s = 'whole seconds only'"),
    ] {
        let found = refused("release-0.1/hexrank.toml", &[], |file| {
            load_server(&file.replace(before, after))
        });
        assert!(!found.is_empty(), "{after}");
    }
}
