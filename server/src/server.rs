//! Starts the threads, and stops them in an order that loses nothing.

use std::io;
use std::net::{SocketAddr, TcpListener, ToSocketAddrs};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use crossbeam_channel::Sender;
use hexrank_persistence::{Disk, OsDisk};

use crate::config::Config;
use crate::config::tls::Certificates;
use crate::error::Error;
use crate::feed::Feed;
use crate::handoff::{IoMessage, Mailbox, Protocol, WriterQueue};
use crate::maintenance::Maintenance;
use crate::metrics::Latencies;
use crate::net::IoThread;
use crate::node::Node;
use crate::recorder::Recorder;
use crate::scanner::Scanner;
use crate::storage::{BackgroundTasks, PositionLog};
use crate::writer::{Recovered, Writer};
use crate::{cluster, fatal, handoff, http, storage, writer};

/// A running server. Dropping it shuts it down.
pub struct Server {
    listen_address: SocketAddr,
    http_address: SocketAddr,
    resp_address: Option<SocketAddr>,
    certificates: Arc<Certificates>,
    threads: Option<Threads>,
}

struct Threads {
    node: Arc<Node>,
    http: http::Service,
    feed: JoinHandle<()>,
    io_threads: Vec<(Mailbox, JoinHandle<()>)>,
    maintenance: (Sender<()>, JoinHandle<Option<PositionLog>>),
    scanner: (Sender<()>, JoinHandle<()>),
    recorder: Option<JoinHandle<()>>,
    decisions: DecisionThreads,
}

/// The threads that make and log decisions.
enum DecisionThreads {
    Single {
        writer: JoinHandle<Result<(), hexrank_persistence::Error>>,
        background_tasks: [JoinHandle<()>; 2],
    },
    Cluster(cluster::Service),
}

/// A store that has been read, and is taking work.
struct Opened {
    node: Arc<Node>,
    writer_queue: WriterQueue,
    decisions: DecisionThreads,
    position_log: Option<PositionLog>,
    forwarder: Option<http::Forwarder>,
    recorder: Option<JoinHandle<()>>,
}

impl Server {
    /// Recovers what the data folder holds, and returns once the ports are being served. A cluster's
    /// node may not have found the others by then.
    pub fn start(config: Config) -> Result<Self, Error> {
        let (began, certificates) = (Instant::now(), Arc::new(Certificates::load(&config)?));
        let tls = certificates.for_ports();
        let (listener, http_listener) =
            (bind(&config.listen, &config)?, bind(&config.http, &config)?);
        let (listen_address, http_address) = (listener.local_addr()?, http_listener.local_addr()?);
        let resp_listener =
            config.resp.as_ref().map(|address| bind(address, &config)).transpose()?;
        let resp_address = resp_listener.as_ref().map(TcpListener::local_addr).transpose()?;
        cluster::check(&config, listen_address).map_err(Error::Config)?;
        let disk = Arc::new(OsDisk::lock(&config.data_dir, config.storage.backend())?);
        tracing::info!(data_dir = %config.data_dir.display(), io = ?disk.backend(), "opening the store");
        let (mailboxes, inboxes): (Vec<_>, Vec<_>) =
            (0..config.io_threads()).map(|_| handoff::mailbox()).collect::<io::Result<_>>()?;

        // In a cluster the other nodes come to the same port, so the cluster's thread accepts the
        // connections and passes on only the clients'.
        let (Opened { node, writer_queue, decisions, position_log, forwarder, recorder }, listener) =
            match config.cluster.node_id {
                Some(_) => (open_cluster(config, disk, &mailboxes, listener, &certificates)?, None),
                None => (open_single(config, disk, &mailboxes)?, Some(listener)),
            };
        node.metrics.latencies.get_or_init(Latencies::default);
        node.leadership.as_ref().inspect(|leadership| leadership.contacts.set_own(http_address));
        let (scanner, (stop_scanner, scanner_stopped)) =
            (Scanner::new(&node, mailboxes.clone()), crossbeam_channel::bounded(0));
        let (http, relay) = http::Service::start(
            http_listener,
            node.clone(),
            writer_queue.clone(),
            forwarder,
            tls.clone(),
            mailboxes.clone(),
            crate::replay::routes(),
        )?;
        let mut io_threads: Vec<IoThread> = (0..)
            .zip(inboxes)
            .map(|(number, inbox)| {
                IoThread::new(
                    number,
                    node.clone(),
                    inbox,
                    writer_queue.clone(),
                    tls.clone(),
                    relay.clone(),
                )
            })
            .collect();
        for (listener, protocol) in [(listener, Protocol::Binary), (resp_listener, Protocol::Resp)]
        {
            listener
                .map(|listener| io_threads[0].accept_from(listener, protocol, mailboxes.clone()))
                .transpose()?;
        }

        let (stop_maintenance, stopped) = crossbeam_channel::bounded(0);
        let maintenance = Maintenance::new(node.clone(), position_log, writer_queue);
        let io_threads = io_threads.into_iter().map(|worker| fatal::spawn("io", || worker.run()));
        let feed = Feed::new(node.clone(), mailboxes.clone());
        let counts = Vec::from_iter(node.fleets.all().iter().map(|fleet| fleet.metrics.counts()));
        let threads = Threads {
            node,
            feed: fatal::spawn("feed", || feed.run()),
            http,
            scanner: (stop_scanner, fatal::spawn("scanner", move || scanner.run(&scanner_stopped))),
            recorder,
            io_threads: mailboxes.into_iter().zip(io_threads).collect(),
            maintenance: (
                stop_maintenance,
                fatal::spawn("maintenance", move || maintenance.run(&stopped)),
            ),
            decisions,
        };
        tracing::info!(
            listen = %listen_address,
            http = %http_address,
            resp = resp_address.map(tracing::field::display),
            fleets = counts.len(),
            couriers = counts.iter().map(|counts| counts.couriers).sum::<usize>(),
            areas = counts.iter().map(|counts| counts.areas).sum::<usize>(),
            recovery_ms = began.elapsed().as_millis() as u64,
            "serving"
        );
        Ok(Self {
            listen_address,
            http_address,
            resp_address,
            certificates,
            threads: Some(threads),
        })
    }

    /// Takes the tokens and the certificates of `config` in place of the present ones, and nothing else
    /// of it. A connection or a stream ends only if its token is gone or allows less. After an error,
    /// nothing has changed.
    pub fn reload(&self, config: &Config) -> Result<(), Error> {
        let node = &self.threads.as_ref().expect("it has not been shut down").node;
        let running = Config {
            access: config.access.clone(),
            tls: config.tls.clone(),
            ..node.config.clone()
        };
        cluster::check(&running, self.listen_address).map_err(Error::Config)?;
        let certificates = Certificates::load(&running)?;
        if certificates.is_on() != self.certificates.is_on() {
            return Err(Error::Config("turning TLS on or off takes a restart".to_owned()));
        }
        if node.tokens.are_required() && !running.access.has_tokens() {
            return Err(Error::Config(
                "there are no tokens; letting anybody in takes a restart".to_owned(),
            ));
        }
        self.certificates.replace(certificates);
        node.tokens.replace(&running.access.tokens);
        node.note_access_changed();
        tracing::info!(tokens = running.access.tokens.len(), "reloaded tokens and certificates");
        Ok(())
    }

    /// Where the binary protocol is served.
    pub fn listen_address(&self) -> SocketAddr {
        self.listen_address
    }

    /// Where the HTTP API is served.
    pub fn http_address(&self) -> SocketAddr {
        self.http_address
    }

    /// Where the Redis protocol is served, if it is.
    pub fn resp_address(&self) -> Option<SocketAddr> {
        self.resp_address
    }

    /// Answers what has been received, finishes the erasures, saves every position, seals the log and writes a snapshot.
    /// A cluster's leader hands over first.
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
        if let DecisionThreads::Cluster(service) = &self.decisions {
            // A scrub needs the leader, so this comes while the node is still a full member.
            finish_erasures(&self.node, || service.hurry_scrubs());
            service.retire();
        }
        self.node.begin_stopping();
        self.node.feed.stop();
        fatal::join(self.feed);
        self.io_threads.iter().for_each(|(mailbox, _)| mailbox.send(IoMessage::Stop));
        self.http.stop();
        self.io_threads.into_iter().for_each(|(_, thread)| fatal::join(thread));
        if let DecisionThreads::Single { .. } = &self.decisions {
            finish_erasures(&self.node, || self.node.scrubs.hurry(self.node.clock.tick()));
        }
        self.node.recorder.get().inspect(|recorder| recorder.stop());
        drop((self.scanner.0, self.maintenance.0));
        fatal::join(self.scanner.1);
        let position_log = fatal::join(self.maintenance.1);
        let sealed = match self.decisions {
            // The writer's senders are all gone now, so it finishes its work and ends.
            DecisionThreads::Single { writer, background_tasks } => {
                let sealed = fatal::join(writer);
                background_tasks.into_iter().for_each(fatal::join);
                sealed
            }
            DecisionThreads::Cluster(service) => {
                service.stop();
                Ok(())
            }
        };
        position_log.map_or(Ok(()), PositionLog::close).and(sealed)?;
        self.recorder.into_iter().for_each(fatal::join);
        tracing::info!("stopped cleanly");
        Ok(())
    }
}

/// Waits until no erased courier is left in memory or in a file. `hurry` makes the scrubs due at once.
fn finish_erasures(node: &Node, hurry: impl Fn()) {
    // A scrub is quick unless there is no leader or no room. Cleaning large recordings is not.
    const SCRUB_TIMEOUT: Duration = Duration::from_secs(5);
    const FILES_TIMEOUT: Duration = Duration::from_secs(60);
    const CHECK_AGAIN_AFTER: Duration = Duration::from_millis(20);
    let began = Instant::now();
    // On a single server, an erasure may still be among the requests that wait for the writer.
    let has_waiting = || node.leadership.is_none() && node.admission.backlog.used.get() > 0;
    while (has_waiting() || node.has_pending_erasures()) && began.elapsed() < SCRUB_TIMEOUT {
        hurry();
        std::thread::sleep(CHECK_AGAIN_AFTER);
    }
    while node.scrubs.unfinished() > 0 && began.elapsed() < FILES_TIMEOUT {
        std::thread::sleep(CHECK_AGAIN_AFTER);
    }
    if node.has_pending_erasures() || node.scrubs.unfinished() > 0 {
        tracing::warn!("erased couriers are still in this server's files, until it runs again");
    }
}

fn open_single(
    config: Config,
    disk: Arc<dyn Disk>,
    mailboxes: &[Mailbox],
) -> Result<Opened, Error> {
    if !storage::files_of(&*disk, storage::HARD_STATE_LOG)?.is_empty() {
        return Err(Error::Refused(format!(
            "{} belongs to a cluster; give --node-id and --peers, or `hexrank restore` it into a single server's folder",
            config.data_dir.display()
        )));
    }
    let (background_tasks, queues) = BackgroundTasks::new();
    let Recovered { node, rounds, decisions, position_log } =
        writer::recover(config, disk, background_tasks)?;
    let recorder = start_recorder(&node)?;
    let (writer, (writer_queue, work)) =
        (Writer::new(node.clone(), rounds, decisions, mailboxes.to_vec())?, WriterQueue::new(None));
    let decisions = DecisionThreads::Single {
        writer: fatal::spawn("writer", move || writer.run(&work)),
        background_tasks: queues
            .map(|queue| fatal::spawn("background", || queue.into_iter().for_each(|run| run()))),
    };
    Ok(Opened {
        node,
        writer_queue,
        decisions,
        position_log: Some(position_log),
        forwarder: None,
        recorder,
    })
}

fn open_cluster(
    config: Config,
    disk: Arc<dyn Disk>,
    mailboxes: &[Mailbox],
    listener: TcpListener,
    certificates: &Arc<Certificates>,
) -> Result<Opened, Error> {
    let mut options = hexrank_client::Options::default();
    options.token = Some(config.cluster.forwarding_token());
    let dial = cluster::dial_by_tcp(certificates.clone());
    let addresses = config.cluster.peers.addresses().join(",");
    let forwarder = http::Forwarder::new(addresses, options, certificates.clone());
    let (member, writer_queue) =
        cluster::ClusterMember::open(config, disk, mailboxes.to_vec(), dial)?;
    let node = member.node.clone();
    let recorder = start_recorder(&node)?;
    let decisions = DecisionThreads::Cluster(cluster::Service::start(
        member,
        listener,
        certificates.for_ports(),
    )?);
    Ok(Opened {
        node,
        writer_queue,
        decisions,
        position_log: None,
        forwarder: Some(forwarder),
        recorder,
    })
}

/// It must come before the first round, which records that the server was down.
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
