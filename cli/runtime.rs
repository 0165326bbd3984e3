//! The async runtime, signals and logging of the program.

use std::io::{self, IsTerminal};

use anyhow::Result;
use futures_util::future::{FutureExt, LocalBoxFuture};
use hexrank_server::{LogFormat, Logging};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::runtime::Builder;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt;
use tracing_subscriber::layer::{Layer, SubscriberExt};
use tracing_subscriber::util::SubscriberInitExt;

/// Runs `work` to its end, with every task on this thread.
pub fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    block_on_with(Builder::new_current_thread, work)
}

/// Runs `work` to its end, with the tasks that it spawns on a thread for each core.
#[cfg(feature = "orders")]
pub fn block_on_all_cores<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    block_on_with(Builder::new_multi_thread, work)
}

fn block_on_with<T>(builder: fn() -> Builder, work: impl Future<Output = Result<T>>) -> Result<T> {
    // With the future's type erased, tokio's scheduler is compiled once and not for each command.
    fn run(builder: fn() -> Builder, work: LocalBoxFuture<'_, ()>) -> io::Result<()> {
        builder().enable_all().build().map(|runtime| runtime.block_on(work))
    }
    let mut outcome = None;
    run(builder, Box::pin(work.map(|result| outcome = Some(result))))?;
    outcome.expect("the work has ended")
}

/// Runs a command as a service: with logging, and until Ctrl-C or SIGTERM.
#[cfg(any(feature = "kafka", feature = "orders"))]
pub fn until_stopped(work: impl Future<Output = Result<()>>) -> Result<()> {
    start_logging(&Logging::default());
    block_on(async {
        tokio::select! {
            () = stop_signal()? => Ok(()),
            outcome = work => outcome,
        }
    })
}

/// Catches Ctrl-C and SIGTERM from this call on; the future ends at the first of them.
pub fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    let (mut interrupt, mut terminate) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

/// The signals that a server acts on. They are caught from its start, since SIGHUP would end it.
pub struct ServerSignals {
    stop: LocalBoxFuture<'static, ()>,
    hangup: Signal,
}

impl ServerSignals {
    pub fn catch() -> io::Result<Self> {
        Ok(Self { stop: Box::pin(stop_signal()?), hangup: signal(SignalKind::hangup())? })
    }

    /// Calls `reload` at each SIGHUP, until Ctrl-C or SIGTERM.
    pub async fn until_stopped(mut self, reload: impl Fn() -> Result<()>) {
        loop {
            tokio::select! {
                () = &mut self.stop => return,
                _ = self.hangup.recv() => if let Err(error) = reload() {
                    tracing::error!(error = format!("{error:#}"), "cannot reload; the old settings stay");
                },
            }
        }
    }
}

/// Raises the limit on open files as far as allowed, since the usual 1,024 is far below
/// `limits.connections`.
pub fn raise_descriptor_limit() {
    let limit = getrlimit(Resource::Nofile);
    // Where the system refuses, the limit stays as it was.
    let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
}

/// Turns huge pages off. Each connection has 16 KiB of buffers, of which an event stream touches
/// little, and huge pages would make all of it resident.
#[cfg(feature = "orders")]
pub fn use_small_pages() {
    #[cfg(target_os = "linux")]
    let _ = rustix::thread::disable_transparent_huge_pages(true);
}

pub fn start_logging(logging: &Logging) {
    // Libraries report their own routine work at the level `info`, and openraft each lost heartbeat as an error.
    let openraft = Some(Level::INFO).filter(|_| logging.level >= Level::DEBUG);
    let filter = Targets::new()
        .with_target("hexrank", logging.level)
        .with_target("openraft", openraft)
        .with_default(logging.level.min(Level::WARN));
    // A closed standard error must not bring the server down.
    let logger = fmt::layer().with_target(false).with_writer(io::stderr).log_internal_errors(false);
    let logger = match logging.format {
        LogFormat::Json => logger.json().flatten_event(true).boxed(),
        _ => logger.with_ansi(io::stderr().is_terminal()).boxed(),
    };
    tracing_subscriber::registry().with(logger).with(filter).init();
}
