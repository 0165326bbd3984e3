//! The HTTP port: its runtime, its connections and their limits.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::{Method, header};
use axum::middleware::map_request_with_state;
use axum::response::IntoResponse;
use futures_util::StreamExt;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::{GracefulShutdown, Watcher};
use hyper_util::service::TowerToHyperService;
use rustls::ServerConfig;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Runtime;
use tokio::sync::oneshot;
use tokio_io_timeout::TimeoutWriter;
use tokio_rustls::TlsAcceptor;

use super::problem::Problem;
use super::{Forwarder, Relay, Shared, routes};
use crate::admission::ConnectionPermit;
use crate::fatal;
use crate::handoff::{Mailbox, WriterQueue};
use crate::node::{Node, STOP_GRACE};

/// The most bytes of a request's line and headers together.
const MAX_HEAD_LEN: usize = 64 << 10;

pub struct Service {
    stop: oneshot::Sender<()>,
    thread: std::thread::JoinHandle<()>,
}

#[derive(Clone)]
struct HttpPort {
    node: Arc<Node>,
    app: axum::Router,
    tls: Option<TlsAcceptor>,
}

impl Service {
    pub fn start(
        listener: std::net::TcpListener,
        node: Arc<Node>,
        writer: WriterQueue,
        forwarder: Option<Forwarder>,
        tls: Option<Arc<ServerConfig>>,
        mailboxes: Vec<Mailbox>,
        more_routes: axum::Router,
    ) -> io::Result<(Self, Relay)> {
        let mut runtime = tokio::runtime::Builder::new_multi_thread();
        runtime.worker_threads(node.config.io_threads().max(2)).thread_name("http").enable_all();
        let shared = Arc::new(Shared::new(node.clone(), writer, forwarder));
        let (relay, relaying) = Relay::new(shared.clone(), mailboxes);
        let app = routes::router(shared, more_routes)
            .layer(map_request_with_state(node.config.limits.request.into(), discard_body_of_get));
        let port = HttpPort { node, app, tls: tls.map(TlsAcceptor::from) };
        let (stop, stopped) = oneshot::channel();
        // The runtime lives on a thread of its own, since the caller may be inside another one.
        let (report, started) = crossbeam_channel::bounded(1);
        let thread = fatal::spawn("http", move || match prepare(&mut runtime, listener) {
            Ok((runtime, listener)) => {
                let _ = report.send(Ok(()));
                runtime.spawn(relaying);
                runtime.block_on(port.serve(listener, stopped));
            }
            Err(error) => drop(report.send(Err(error))),
        });
        started.recv().map_err(io::Error::other)?.map(|()| (Self { stop, thread }, relay))
    }

    pub fn stop(self) {
        drop(self.stop);
        fatal::join(self.thread);
    }
}

/// No route uses the body of a GET, but it must be read. Otherwise the connection is reset after the
/// reply, and a long reply loses its end.
async fn discard_body_of_get(State(timeout): State<Duration>, mut request: Request) -> Request {
    if request.method() == Method::GET {
        let mut chunks = std::mem::replace(request.body_mut(), Body::empty()).into_data_stream();
        let discard = async { while let Some(Ok(_)) = chunks.next().await {} };
        let _ = tokio::time::timeout(timeout, discard).await;
    }
    request
}

fn prepare(
    runtime: &mut tokio::runtime::Builder,
    listener: std::net::TcpListener,
) -> io::Result<(Runtime, TcpListener)> {
    let runtime = runtime.build()?;
    let listener = runtime.block_on(async { TcpListener::from_std(listener) })?;
    Ok((runtime, listener))
}

impl HttpPort {
    async fn serve(self, listener: TcpListener, mut stopped: oneshot::Receiver<()>) {
        let connection_limit = &self.node.admission.http_connections;
        let open = GracefulShutdown::new();
        loop {
            let (socket, permit) = tokio::select! {
                accepted = connection_limit.accept(&listener, &self.node.metrics) => accepted,
                _ = &mut stopped => break,
            };
            tokio::spawn(self.clone().admit(socket, permit, open.watcher()));
        }
        drop(listener);
        let _ = tokio::time::timeout(STOP_GRACE, open.shutdown()).await;
    }

    async fn admit(
        mut self,
        socket: TcpStream,
        permit: ConnectionPermit,
        watcher: Watcher,
    ) -> io::Result<()> {
        if let Err(refusal) = permit.check() {
            self.node.metrics.count_refusal(refusal.code);
            let turn_away =
                async || ([(header::CONNECTION, "close")], Problem::from(refusal)).into_response();
            self.app = axum::Router::new().fallback(turn_away);
        }
        socket.set_nodelay(true)?;
        let mut socket = TimeoutWriter::new(socket);
        socket.set_timeout(Some(self.request_timeout()));
        let socket = Box::pin(socket);
        match &self.tls {
            Some(tls) => {
                let stream =
                    tokio::time::timeout(self.request_timeout(), tls.accept(socket)).await??;
                self.serve_connection(stream, watcher).await
            }
            None => self.serve_connection(socket, watcher).await,
        }
    }

    async fn serve_connection(
        &self,
        stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        watcher: Watcher,
    ) -> io::Result<()> {
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(self.request_timeout())
            .max_buf_size(MAX_HEAD_LEN)
            .serve_connection(TokioIo::new(stream), TowerToHyperService::new(self.app.clone()));
        watcher.watch(connection).await.map_err(io::Error::other)
    }

    fn request_timeout(&self) -> Duration {
        self.node.config.limits.request.into()
    }
}
