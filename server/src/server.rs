//! Starting the threads, and stopping them in an order that loses nothing.

use std::io;
use std::net::{SocketAddr, TcpListener, ToSocketAddrs};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Instant;

use crossbeam_channel::Sender;
use hexrank_persistence::OsDisk;

use crate::feed::Feed;
use crate::net::{self, Mail, Mailbox, Worker};
use crate::node::Node;
use crate::storage::{self, Chores, Housekeeper, Recorder, Recovered, TraceLog};
use crate::writer::Writer;
use crate::{Config, access, fatal, http};

/// Why a server could not start or stop, or its data could not be checked or restored.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The configuration is wrong.
    #[error("{0}")]
    Config(String),
    /// A backup or a folder cannot be used as asked.
    #[error("{0}")]
    Refused(String),
    /// An address cannot be listened on.
    #[error("cannot listen on {address}: {cause}")]
    Listen {
        /// The address as it was given.
        address: String,
        /// What the system said.
        cause: io::Error,
    },
    /// The data folder cannot be used.
    #[error(transparent)]
    Storage(#[from] hexrank_persistence::Error),
    /// The system would not provide something.
    #[error(transparent)]
    System(#[from] io::Error),
}

/// A running server. Dropping it shuts it down.
pub struct Server {
    listen_address: SocketAddr,
    http_address: SocketAddr,
    threads: Option<Threads>,
}

struct Threads {
    node: Arc<Node>,
    http: http::Service,
    feed: JoinHandle<()>,
    chores: [JoinHandle<()>; 2],
    workers: Vec<(Mailbox, JoinHandle<()>)>,
    housekeeper: (Sender<()>, JoinHandle<TraceLog>),
    recorder: Option<JoinHandle<()>>,
    writer: JoinHandle<Result<(), hexrank_persistence::Error>>,
}

impl Server {
    /// Recovers what the data folder holds, and returns once both ports are being served.
    pub fn start(config: Config) -> Result<Self, Error> {
        let (began, tls) = (Instant::now(), access::tls::load(&config.tls)?);
        let (listener, http_listener) =
            (bind(&config.listen, &config)?, bind(&config.http, &config)?);
        let disk = Arc::new(OsDisk::lock(&config.data_dir, config.storage.backend())?);
        tracing::info!(data_dir = %config.data_dir.display(), io = ?disk.backend(), "opening the store");
        let (listen_address, http_address) = (listener.local_addr()?, http_listener.local_addr()?);
        let (mailboxes, inboxes): (Vec<_>, Vec<_>) =
            (0..config.io_threads()).map(|_| net::mailbox()).collect::<io::Result<_>>()?;

        let (chores, queues) = Chores::new();
        let Recovered { node, decider, decisions, traces } =
            storage::recover(config, disk, chores)?;
        let census = decider.engine().census();
        let recorder = start_recorder(&node)?;
        let writer = Writer::new(node.clone(), decider, decisions, mailboxes.clone())?;
        // It is bounded all the same: the router refuses work past `limits.backlog`.
        let (to_writer, work) = crossbeam_channel::unbounded();
        let mut workers: Vec<Worker> = (0..)
            .zip(inboxes)
            .map(|(number, inbox)| {
                Worker::new(number, node.clone(), inbox, to_writer.clone(), tls.clone())
            })
            .collect();
        workers[0].accept_from(listener, mailboxes.clone())?;
        let http = http::Service::start(http_listener, node.clone(), to_writer.clone(), tls)?;

        let (stop_housekeeper, stopped) = crossbeam_channel::bounded(0);
        let housekeeper = Housekeeper::new(node.clone(), traces, to_writer);
        let workers = workers.into_iter().map(|worker| fatal::spawn("io", || worker.run()));
        let feed = Feed::new(node.clone(), mailboxes.clone());
        let threads = Threads {
            node,
            feed: fatal::spawn("feed", || feed.run()),
            chores: queues
                .map(|queue| fatal::spawn("chores", || queue.into_iter().for_each(|run| run()))),
            http,
            recorder,
            workers: mailboxes.into_iter().zip(workers).collect(),
            housekeeper: (
                stop_housekeeper,
                fatal::spawn("housekeeper", move || housekeeper.run(&stopped)),
            ),
            writer: fatal::spawn("writer", move || writer.run(&work)),
        };
        tracing::info!(
            listen = %listen_address,
            http = %http_address,
            couriers = census.couriers,
            areas = census.areas,
            recovery_ms = began.elapsed().as_millis() as u64,
            "serving"
        );
        Ok(Self { listen_address, http_address, threads: Some(threads) })
    }

    /// Where the binary protocol is served.
    pub fn listen_address(&self) -> SocketAddr {
        self.listen_address
    }

    /// Where the HTTP API is served.
    pub fn http_address(&self) -> SocketAddr {
        self.http_address
    }

    /// Answers what has been received, saves every position, seals the log and writes a snapshot.
    pub fn shut_down(mut self) -> Result<(), Error> {
        self.threads.take().map_or(Ok(()), Threads::stop)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Some(Err(error)) = self.threads.take().map(Threads::stop) {
            tracing::error!(%error, "did not stop cleanly");
        }
    }
}

impl Threads {
    fn stop(self) -> Result<(), Error> {
        self.node.begin_stopping();
        self.node.feed.stop();
        fatal::join(self.feed);
        self.workers.iter().for_each(|(mailbox, _)| mailbox.send(Mail::Stop));
        self.http.stop();
        self.workers.into_iter().for_each(|(_, thread)| fatal::join(thread));
        self.node.recorder.get().inspect(|recorder| recorder.stop());
        drop(self.housekeeper.0);
        let traces = fatal::join(self.housekeeper.1);
        // Its senders are all gone now, so the writer finishes its work and ends.
        let sealed = fatal::join(self.writer);
        self.chores.into_iter().for_each(fatal::join);
        traces.close().and(sealed)?;
        self.recorder.into_iter().for_each(fatal::join);
        tracing::info!("stopped cleanly");
        Ok(())
    }
}

fn start_recorder(node: &Node) -> io::Result<Option<JoinHandle<()>>> {
    let settings = node.config.record.clone();
    let Some(folder) = settings.folder.clone() else { return Ok(None) };
    let (recorder, thread) =
        Recorder::start(folder, settings, node.metrics.unrecorded_pings.clone())?;
    node.recorder.get_or_init(|| recorder);
    Ok(Some(thread))
}

fn bind(address: &str, config: &Config) -> Result<TcpListener, Error> {
    let mut bound = Err(io::Error::from(io::ErrorKind::AddrNotAvailable));
    let failed = |cause| Error::Listen { address: address.to_owned(), cause };
    for resolved in address.to_socket_addrs().map_err(failed)? {
        check_exposure(resolved, config)?;
        // mio's listener is non-blocking, and has a longer queue than the standard library's.
        bound = bound.or_else(|_| mio::net::TcpListener::bind(resolved));
    }
    bound.map(TcpListener::from).map_err(failed)
}

fn check_exposure(address: SocketAddr, Config { access, tls, .. }: &Config) -> Result<(), Error> {
    if address.ip().to_canonical().is_loopback() {
        return Ok(());
    }
    if access.tokens.is_empty() && !access.allow_no_tokens {
        return Err(Error::Config(format!(
            "{address} is not loopback, and there are no tokens: add one with `hexrank token`, \
             or let anybody in with --allow-no-tokens"
        )));
    }
    if access.tokens.is_empty() {
        tracing::warn!(%address, "anybody who can reach this address may read and change everything");
    } else if tls.certificate.is_none() {
        tracing::warn!(%address, "without TLS, tokens and positions cross the network in the clear");
    }
    Ok(())
}
