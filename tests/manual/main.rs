//! The manual is true: its commands run, what it names exists, and its links lead somewhere.
//!
//! The pages are `README.md` and `docs/*/*.md`. Running them needs bash, curl, openssl and python3.
#![cfg(all(feature = "orders", feature = "loadgen"))]

mod configs;
mod names;
mod page;
mod rust_example;
mod script;
mod shell;

use std::thread;

use page::Page;

const PROGRAM: &str = env!("CARGO_BIN_EXE_hexrank");
const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn assert_none(faults: impl IntoIterator<Item = String>) {
    let faults = Vec::from_iter(faults);
    assert!(faults.is_empty(), "\n{}", faults.join("\n"));
}

#[test]
fn every_pages_commands_run() {
    let pages = Page::all();
    thread::scope(|scope| {
        let runs = Vec::from_iter(pages.iter().map(|page| scope.spawn(|| shell::run(page))));
        assert_none(runs.into_iter().filter_map(|run| run.join().unwrap().err()));
    });
}

#[test]
fn a_page_that_is_wrong_is_caught() {
    for (block, cause) in [
        ("false\ntrue", "wrong.md:1"),
        ("false | true", "wrong.md:1"),
        ("true # fails", "should have failed"),
        ("hexrank serve --no-such-flag &", "--no-such-flag"),
        ("hexrank serve &\ncurl localhost:7441/v1/couriers/nobody", "404"),
        ("hexrank watch --kafka localhost:9092 --no-such-flag &", "--no-such-flag"),
        ("ls /var/lib", "outside"),
        ("echo one two\n```\n```output\none three", "one three"),
    ] {
        let page = Page::parse("wrong.md", &format!("```sh\n{block}\n```"));
        let fault = shell::run(&page).expect_err(block);
        assert!(fault.contains(cause), "{fault}");
    }
}
