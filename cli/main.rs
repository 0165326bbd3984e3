//! The `hexrank` program: argument parsing and printing, one file for each command.

mod commands;
mod files;
mod kafka;
mod output;
mod ping_order;
#[cfg(any(feature = "kafka", feature = "orders"))]
mod relay;
mod remote;
mod runtime;
#[cfg(feature = "orders")]
mod webhook;

use std::io;
use std::process::ExitCode;

use clap::Parser;

/// mimalloc frees across threads without a lock, and asks for huge pages, which a large fleet
/// needs.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A dispatch state server: courier positions and states, pickup queues, offers and capacity.
#[derive(Parser)]
#[command(name = "hexrank", version, max_term_width = 100)]
struct Arguments {
    #[command(subcommand)]
    command: commands::Command,
    #[command(flatten)]
    remote: remote::Remote,
}

fn main() -> ExitCode {
    let Arguments { command, remote } = Arguments::parse();
    match command.run(&remote) {
        Ok(()) => ExitCode::SUCCESS,
        // The reader of the output has closed it early, as `head` does, which is no failure.
        Err(error)
            if error
                .downcast_ref::<io::Error>()
                .is_some_and(|cause| cause.kind() == io::ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) => {
            output::note(format_args!("error: {error:#}"));
            ExitCode::FAILURE
        }
    }
}
