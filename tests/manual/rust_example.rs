//! The Rust example, compiled into this program so that a page can run it without a build of its own.

#[path = "../../examples/dispatcher.rs"]
mod dispatcher;

/// The command that stands in for `cargo run --example dispatcher`.
pub fn command() -> String {
    let program = std::env::current_exe().unwrap();
    format!("'{}' --quiet --ignored --nocapture --exact rust_example::main", program.display())
}

#[test]
#[ignore = "docs/guides/rides.md runs it, once it has started a server"]
fn main() {
    dispatcher::main().unwrap();
}
