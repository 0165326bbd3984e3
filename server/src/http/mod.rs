//! The HTTP API. It turns JSON into the operations of the binary protocol, and takes the same path
//! through the server from there.

mod areas;
mod endpoint;
mod nearby;
mod openapi;
mod pings;
mod problem;
mod routes;
mod streams;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use crossbeam_channel::Sender;
use hexrank_protocol::{Code, Refusal, Reply, Request};
use tokio::runtime::Runtime;
use tokio::sync::oneshot;

use crate::fatal;
use crate::node::{Caller, Node, ReplyTo, Router, Work};

/// How long a stop waits for requests that are under way.
const STOP_GRACE: Duration = Duration::from_secs(2);

pub struct Service {
    stop: oneshot::Sender<()>,
    thread: std::thread::JoinHandle<()>,
}

#[derive(Clone)]
struct Backend {
    node: Arc<Node>,
    writer: Sender<Vec<Work>>,
    /// Parsed GeoJSON takes many times its size, so one body is parsed at a time.
    parsing_areas: Arc<tokio::sync::Mutex<()>>,
}

impl Service {
    pub fn start(
        listener: std::net::TcpListener,
        node: Arc<Node>,
        writer: Sender<Vec<Work>>,
    ) -> io::Result<Self> {
        let mut runtime = tokio::runtime::Builder::new_multi_thread();
        runtime.worker_threads(node.config.io_threads().max(2)).thread_name("http").enable_all();
        let app = routes::router(Backend { node, writer, parsing_areas: Arc::default() });
        let (stop, stopped) = oneshot::channel();
        // The runtime lives on a thread of its own, since the caller may be inside another one.
        let (report, started) = crossbeam_channel::bounded(1);
        let thread = fatal::spawn("http", move || match prepare(&mut runtime, listener) {
            Ok((runtime, listener)) => {
                let _ = report.send(Ok(()));
                runtime.block_on(serve(listener, app, stopped));
            }
            Err(error) => drop(report.send(Err(error))),
        });
        started.recv().map_err(io::Error::other)?.map(|()| Self { stop, thread })
    }

    pub fn stop(self) {
        drop(self.stop);
        fatal::join(self.thread);
    }
}

fn prepare(
    runtime: &mut tokio::runtime::Builder,
    listener: std::net::TcpListener,
) -> io::Result<(Runtime, tokio::net::TcpListener)> {
    let runtime = runtime.build()?;
    let listener = runtime.block_on(async { tokio::net::TcpListener::from_std(listener) })?;
    Ok((runtime, listener))
}

async fn serve(
    listener: tokio::net::TcpListener,
    app: axum::Router,
    stopped: oneshot::Receiver<()>,
) {
    use axum::serve::ListenerExt;

    let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
    let (drain, draining) = oneshot::channel::<()>();
    let server = axum::serve(listener, app).with_graceful_shutdown(async { drop(draining.await) });
    let server = tokio::spawn(server.into_future());
    let _ = stopped.await;
    drop(drain);
    let _ = tokio::time::timeout(STOP_GRACE, server).await;
}

impl Backend {
    async fn call(&self, request: Request) -> Reply {
        self.call_all([Ok(request)]).await.pop().expect("each request has a reply")
    }

    /// Routes all before it waits for any, so that they share a sync.
    async fn call_all(
        &self,
        requests: impl IntoIterator<Item = Result<Request, Box<Reply>>>,
    ) -> Vec<Reply> {
        let mut replies = Vec::new();
        for outcome in self.route(requests) {
            let gone = |_| Refusal::new(Code::Unavailable, "the server is stopping").into();
            replies.push(match outcome {
                Ok(reply) => reply,
                Err(later) => later.await.unwrap_or_else(gone),
            });
        }
        replies
    }

    fn route(
        &self,
        requests: impl IntoIterator<Item = Result<Request, Box<Reply>>>,
    ) -> Vec<Result<Reply, oneshot::Receiver<Reply>>> {
        let (mut router, mut batch) = (Router::new(&self.node, self.node.clock.now()), Vec::new());
        let route = |request| {
            let (sender, later) = oneshot::channel();
            router
                .route(request, Caller::default())
                .or_defer(&mut batch, || ReplyTo::Http(sender))
                .ok_or(later)
        };
        let outcomes = requests.into_iter().map(route).collect();
        if !batch.is_empty() {
            self.writer.send(batch).expect("the writer outlives its senders");
        }
        outcomes
    }
}
