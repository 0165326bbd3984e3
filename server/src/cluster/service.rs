//! The cluster's thread, and the binary port, which the other nodes share with the clients.

use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::thread::JoinHandle;

use hexrank_protocol::Code;
use rustls::ServerConfig;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

use super::ClusterMember;
use super::link::{Dial, FIRST_BYTE, Socket};
use crate::admission::ConnectionPermit;
use crate::config::tls::Certificates;
use crate::fatal;
use crate::handoff::{IoMessage, Protocol};

pub struct Service {
    member: Arc<ClusterMember>,
    runtime: Handle,
    stop: oneshot::Sender<()>,
    thread: JoinHandle<()>,
}

pub fn dial_by_tcp(certificates: Arc<Certificates>) -> Dial {
    Box::new(move |address| {
        let tls = certificates.for_peers();
        Box::pin(async move {
            let mut socket = TcpStream::connect(&address).await?;
            socket.set_nodelay(true)?;
            socket.write_u8(FIRST_BYTE).await?;
            Ok(match tls {
                Some(tls) => Box::new(tls.start(&address, socket).await?) as Box<dyn Socket>,
                None => Box::new(socket),
            })
        })
    })
}

impl Service {
    pub fn start(
        member: Arc<ClusterMember>,
        listener: std::net::TcpListener,
        tls: Option<Arc<ServerConfig>>,
    ) -> io::Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .thread_name("replica")
            .enable_all()
            .build()?;
        let (handle, running, (stop, stopped)) =
            (runtime.handle().clone(), member.clone(), oneshot::channel());
        let listener = {
            let _context = handle.enter();
            TcpListener::from_std(listener)?
        };
        let run = async move {
            tokio::select! {
                never = accept(&running, listener, tls.map(TlsAcceptor::from)) => match never {},
                error = running.run() => return Err(error),
                _ = stopped => {}
            }
            running.close().await
        };
        let thread = fatal::spawn("cluster", move || {
            runtime.block_on(run).unwrap_or_else(|error| fatal::broken_replica(&error))
        });
        Ok(Self { member, runtime: handle, stop, thread })
    }

    /// Hands over the lead, if it has it, and stands for no more elections.
    pub fn retire(&self) {
        let member = self.member.clone();
        self.wait_for(async move { member.retire().await });
    }

    /// Has the leader scrub every erasure now.
    pub fn hurry_scrubs(&self) {
        let member = self.member.clone();
        self.wait_for(async move { member.hurry_scrubs().await });
    }

    fn wait_for(&self, work: impl Future<Output = ()> + Send + 'static) {
        let (report, done) = crossbeam_channel::bounded(1);
        self.runtime.spawn(async move {
            work.await;
            report.send(())
        });
        let _ = done.recv();
    }

    pub fn stop(self) {
        drop(self.stop);
        fatal::join(self.thread);
    }
}

async fn accept(
    member: &Arc<ClusterMember>,
    listener: TcpListener,
    tls: Option<TlsAcceptor>,
) -> Infallible {
    let node = &member.node;
    let connection_limit = &node.admission.binary_connections;
    for worker in (0..member.mailboxes.len()).cycle() {
        let (socket, permit) = connection_limit.accept(&listener, &node.metrics).await;
        tokio::spawn(hand_to_owner(member.clone(), socket, permit, worker, tls.clone()));
    }
    unreachable!("there is a worker")
}

/// Hands a client's connection to an I/O thread. Another node's is served here, and counts toward
/// no limit once it is authenticated.
async fn hand_to_owner(
    member: Arc<ClusterMember>,
    mut socket: TcpStream,
    permit: ConnectionPermit,
    worker: usize,
    tls: Option<TlsAcceptor>,
) -> io::Result<()> {
    // A connection over the limit gets less time, since few are let in and a node must find room
    // among them.
    let time_limit =
        permit.check().map_or(member.election(), |()| member.node.config.limits.request.into());
    let mut first = [0];
    timeout(time_limit, socket.peek(&mut first)).await??;
    if first != [FIRST_BYTE] {
        member.mailboxes[worker].send(IoMessage::Accepted(
            mio::net::TcpStream::from_std(socket.into_std()?),
            permit,
            Protocol::Binary,
        ));
        return Ok(());
    }
    let greet = async {
        socket.set_nodelay(true)?;
        socket.read_u8().await?;
        match tls {
            Some(tls) => member.greet(Box::new(tls.accept(socket).await?)).await,
            None => member.greet(Box::new(socket)).await,
        }
    };
    let channel = timeout(time_limit, greet)
        .await?
        .inspect_err(|_| member.node.metrics.count_refusal(Code::Unauthenticated))?;
    drop(permit);
    member.serve_peer(channel).await
}
