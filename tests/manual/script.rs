//! Turns a page into a script. Every difference from what a reader would run is made here.

use std::net::{Ipv4Addr, TcpListener};

use crate::page::Page;

/// The script prints this, and the block's line number, before each block's output.
pub const MARK: &str = "=== the block at line ";

/// A line with one of these is not run. If it is a `hexrank` command, its arguments are parsed.
const NOT_RUN: &[&str] = &[
    "cargo ",       // builds for minutes; `.ci/run` builds and tests
    "npm ",         // needs the network
    "micromamba ",  // needs the network; `.ci/run` gets its peer in the same way
    "docker ",      // needs an engine, and is untested
    "sudo ",        // changes the machine, as by systemctl
    " --kafka ",    // needs a broker; `tests/kafka/` runs both commands
    "ogr2ogr ",     // needs GDAL
    "gpsbabel ",    // needs GPSBabel
    "hexrank demo", // takes the usual ports; `tests/system/` runs it
];

/// These flags of `hexrank load` get a hundredth of their value.
const SIZES: &str = "--couriers --areas --subscriptions --pings --queue-reads --place-reads \
    --searches --offers --churn --orders --reads";

/// The other long commands, each with the shorter one that replaces it.
const SHORTENED: &[(&str, &str)] = &[
    ("hexrank bench --peer", "hexrank bench --quick --only queue_read --peer"),
    ("hexrank bench --growth", "hexrank bench --quick --only per_km2 --growth"),
    ("hexrank bench --interference", "hexrank bench --quick --interference"),
    ("hexrank bench --overhead", "hexrank bench --quick --only nearby_where --overhead"),
    ("hexrank load orders", "hexrank load orders --restaurants 20 --couriers 100"),
    ("hexrank simulate routing", "hexrank simulate routing --orders 1000 --config ~/orders.toml"),
];

/// The flags that a server gets unless the page gives them.
const DEFAULTS: &[(&str, &str, &str)] = &[
    ("hexrank serve", "--listen", "127.0.0.1:7440"),
    ("hexrank serve", "--http", "127.0.0.1:7441"),
    ("hexrank orders serve", "--listen", "127.0.0.1:7442"),
    ("hexrank orders serve", "--config", "~/orders.toml"),
];

/// Thirty free ports, which stand in for 7440 to 7469.
pub struct Ports {
    first: u16,
    /// A listener on the last port, which tells other tests that the range is taken.
    _reservation: TcpListener,
}

impl Ports {
    pub fn reserve() -> Self {
        let bind = |port| TcpListener::bind((Ipv4Addr::LOCALHOST, port)).ok();
        // These ports are below those that the system hands out, which could be taken at any
        // moment.
        let free = (20_000..30_000).step_by(30).find_map(|first| {
            let reservation = bind(first + 29)?;
            let are_free = (first..first + 29).all(|port| bind(port).is_some());
            are_free.then_some(Self { first, _reservation: reservation })
        });
        free.expect("no ports are free")
    }

    /// Replaces the manual's ports with these. The last digit stays, since it may be a variable, as
    /// in `:745$n`.
    fn replace_in(&self, script: &str) -> String {
        (0..3).fold(script.replace("0.0.0.0", "127.0.0.1"), |script, ten| {
            script.replace(&format!(":{}", 744 + ten), &format!(":{}", self.first / 10 + ten))
        })
    }
}

pub fn write(page: &Page, ports: &Ports) -> Result<String, String> {
    let mut script = include_str!("prelude.sh").to_owned();
    for block in &page.blocks {
        script += &format!("echo '{MARK}{}'\n", block.line);
        for line in &block.commands {
            script +=
                &adapt(line).map_err(|cause| format!("{}:{}: {cause}", page.path, block.line))?;
            script += "\n";
        }
    }
    Ok(ports.replace_in(&script))
}

fn adapt(line: &str) -> Result<String, String> {
    let (command, comment) = line.split_once("# ").unwrap_or((line, ""));
    let command = command.trim();
    if command == "cargo run --example dispatcher" {
        return Ok(crate::rust_example::command());
    }
    if !can_run(command) {
        return Ok(match command.starts_with("hexrank ") {
            true => format!("parse_only {}", command.trim_end_matches('&')),
            false => ":".to_owned(),
        });
    }
    if ["/etc/", "/usr/", "/var/", "/tmp/"].iter().any(|folder| command.contains(folder)) {
        return Err(format!("`{command}` reaches outside its folder"));
    }
    let command = shorten(&with_defaults(command));
    Ok(match value_of("--listen", &command) {
        Some(address) if command.ends_with('&') => format!("{command} await_server {address}"),
        _ if comment == "fails" => format!("must_fail {command}"),
        _ => command,
    })
}

fn can_run(command: &str) -> bool {
    let can_bench = cfg!(target_os = "linux")
        && std::thread::available_parallelism().unwrap().get() > 1
        && (!command.contains("--peer") || std::env::var_os("HEXRANK_TEST_PEER").is_some());
    !NOT_RUN.iter().any(|text| command.contains(text))
        && (can_bench || !command.contains("hexrank bench"))
}

fn value_of<'a>(flag: &str, command: &'a str) -> Option<&'a str> {
    command.split_whitespace().skip_while(|word| *word != flag).nth(1)
}

fn with_defaults(command: &str) -> String {
    let missing = DEFAULTS.iter().filter(|(_, flag, _)| value_of(flag, command).is_none());
    missing.fold(command.to_owned(), |command, (server, flag, value)| {
        command.replace(server, &format!("{server} {flag} {value}"))
    })
}

fn shorten(command: &str) -> String {
    let command = match command.starts_with("hexrank load") {
        true => scale_down(command),
        false => command.to_owned(),
    };
    SHORTENED.iter().fold(command, |command, (long, short)| command.replace(long, short))
}

fn scale_down(command: &str) -> String {
    let words = Vec::from_iter(command.split_whitespace());
    let scaled = words.windows(2).map(|pair| match (pair[0], pair[1].parse::<u32>()) {
        ("--duration-s", _) => "0.3".to_owned(),
        ("--streams", _) => "10".to_owned(),
        (flag, Ok(size)) if SIZES.split(' ').any(|scaled| scaled == flag) => {
            size.div_ceil(100).to_string()
        }
        _ => pair[1].to_owned(),
    });
    scaled.fold(words[0].to_owned(), |command, word| format!("{command} {word}"))
}
