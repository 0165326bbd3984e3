//! Accepts connections, and limits their number and how long they may stall.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpSocket};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio_io_timeout::TimeoutWriter;

use crate::support::shutdown::Shutdown;

/// A connection may take this long to send its headers or its body or to take a reply, and may be
/// idle for as long.
pub const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_HEAD_LEN: usize = 16 << 10;
/// The queue of new connections is long, since every stream reconnects at once after a restart.
const BACKLOG: u32 = 4096;

pub async fn bind(address: &str) -> io::Result<TcpListener> {
    let address =
        tokio::net::lookup_host(address).await?.next().ok_or(io::ErrorKind::AddrNotAvailable)?;
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

/// Serves until a shutdown is requested. A connection beyond `max_connections` is closed at once.
pub async fn serve(
    listener: TcpListener,
    router: axum::Router,
    max_connections: u32,
    shutdown: Shutdown,
) {
    let (open, mut tasks) = (GracefulShutdown::new(), JoinSet::new());
    let permits = Arc::new(Semaphore::new(max_connections as usize));
    loop {
        let accepted = tokio::select! {
            accepted = listener.accept() => accepted,
            Some(_) = tasks.join_next() => continue,
            () = shutdown.requested() => break,
        };
        let socket =
            match accepted.and_then(|(socket, _)| socket.set_nodelay(true).map(|()| socket)) {
                Ok(socket) => socket,
                Err(error) => {
                    tracing::warn!(%error, "cannot accept a connection");
                    tokio::time::sleep(Duration::from_millis(100)).await;
                    continue;
                }
            };
        let Ok(permit) = permits.clone().try_acquire_owned() else { continue };
        let mut socket = TimeoutWriter::new(socket);
        socket.set_timeout(Some(TIMEOUT));
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(TIMEOUT)
            .max_buf_size(MAX_HEAD_LEN)
            .serve_connection(
                TokioIo::new(Box::pin(socket)),
                TowerToHyperService::new(router.clone()),
            );
        let connection = Box::pin(open.watch(connection));
        tasks.spawn(async move { drop((connection.await, permit)) });
    }
    drop(listener);
    open.shutdown().await;
}
