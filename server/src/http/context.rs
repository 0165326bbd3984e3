//! What a route's handler is given to reach the rest of the server.

use std::sync::Arc;

use axum::body::{Body, Bytes};
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures_util::StreamExt;
use futures_util::future::join_all;
use hexrank_engine::{LoggedCommand, SessionRequest};
use hexrank_protocol::{Code, Refusal, Reply, Request};
use serde::Serialize;
use tokio::sync::oneshot;

use super::Forwarder;
use super::problem::Problem;
use super::tickets::TicketKey;
use crate::admission::MemoryCharge;
use crate::handoff::{Answer, ReplyTo, WriterQueue};
use crate::node::{Node, Scope};
use crate::router::{Caller, Router};

/// The guard gives each request its own context, with the scope of its token and its fleet.
#[derive(Clone)]
pub struct ApiContext {
    pub node: Arc<Node>,
    pub scope: Arc<Scope>,
    pub shared: Arc<Shared>,
}

/// What all requests share.
pub struct Shared {
    pub node: Arc<Node>,
    pub ticket_key: TicketKey,
    writer: WriterQueue,
    forwarder: Option<Forwarder>,
    /// Parsed GeoJSON takes many times its size, so one body is parsed at a time.
    pub parsing_geojson: tokio::sync::Mutex<()>,
    /// A rebuild takes a core and a copy of a fleet, so one runs at a time.
    pub rebuilding: parking_lot::Mutex<()>,
}

/// An answer that another thread has yet to give.
struct Awaited {
    answer: oneshot::Receiver<Answer>,
    likely_reply_len: usize,
}

/// Bytes that count toward the budget until they are dropped.
struct Charged(Vec<u8>, MemoryCharge);

impl AsRef<[u8]> for Charged {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Shared {
    pub fn new(node: Arc<Node>, writer: WriterQueue, forwarder: Option<Forwarder>) -> Self {
        let ticket_key = TicketKey::new(&node.config.cluster);
        Self {
            node,
            ticket_key,
            writer,
            forwarder,
            parsing_geojson: Default::default(),
            rebuilding: Default::default(),
        }
    }
}

impl ApiContext {
    pub async fn read_body(
        &self,
        parts: &Parts,
        body: Body,
        max_len: usize,
    ) -> Result<Bytes, Problem> {
        let check = |len: usize| match len <= max_len {
            true => self.node.admission.memory.check(len),
            false => Err(Refusal::new(
                Code::TooLarge,
                format!("the body is over the limit of {max_len} bytes"),
            )),
        };
        let declared = parts.headers.get(header::CONTENT_LENGTH);
        check(declared.and_then(|length| length.to_str().ok()?.parse().ok()).unwrap_or(0))?;
        let read = async {
            let (mut chunks, mut all) = (body.into_data_stream(), self.charge(Vec::new()));
            while let Some(chunk) = chunks.next().await {
                let chunk = chunk.map_err(|_| Problem::malformed("the body is cut short"))?;
                check(all.0.len() + chunk.len())?;
                all.0.extend_from_slice(&chunk);
                all.1.set(all.0.len());
            }
            Ok(Bytes::from_owner(all))
        };
        let read = tokio::time::timeout(self.node.config.limits.request.into(), read).await;
        read.unwrap_or_else(|_| {
            let detail = "the body took longer than limits.request_s to arrive";
            Err(Problem::new(StatusCode::REQUEST_TIMEOUT, Code::Invalid, detail))
        })
    }

    pub fn respond(&self, reply: &impl Serialize) -> Response {
        let json = serde_json::to_vec(reply).expect("a reply's keys are text");
        ([(header::CONTENT_TYPE, "application/json")], Bytes::from_owner(self.charge(json)))
            .into_response()
    }

    fn charge(&self, bytes: Vec<u8>) -> Charged {
        let charge = self.node.admission.memory.charge(bytes.len());
        Charged(bytes, charge)
    }

    pub async fn call(&self, request: Request) -> Reply {
        match self.scope.charge(&self.node, &request) {
            Ok(()) => self.call_uncharged(request).await,
            Err(refusal) => {
                self.node.metrics.count_refusal(Code::Overloaded);
                *refusal
            }
        }
    }

    /// An open stream's further calls count toward no allowance, since a refusal would end it.
    pub async fn call_uncharged(&self, request: Request) -> Reply {
        let Some(forwarder) = &self.shared.forwarder else {
            return self.call_here(request, None).await;
        };
        if let Request::Command(_, command) = &request {
            let call_here =
                |session_request| self.call_here(request.clone(), Some(session_request));
            return match self.scope.permit_command(&LoggedCommand::from(command.clone())) {
                Ok(()) => forwarder.command(&self.node, &self.scope, &request, call_here).await,
                Err(refusal) => {
                    self.node.metrics.count_refusal(refusal.code);
                    refusal.into()
                }
            };
        }
        let reply = self.call_here(request.clone(), None).await;
        if is_for_leader(&reply) {
            forwarder.call(&self.node, &self.scope, request).await
        } else {
            reply
        }
    }

    async fn call_here(&self, request: Request, session_request: Option<SessionRequest>) -> Reply {
        let outcome = self
            .route([Ok(request)], Caller { session_request, ..Caller::default() })
            .pop()
            .expect("each request has an outcome");
        self.await_reply(outcome).await
    }

    /// Routes all the requests before it waits for any reply, so that they share a sync.
    pub async fn call_all(
        &self,
        requests: impl IntoIterator<Item = Result<Request, Box<Reply>>>,
    ) -> Vec<Reply> {
        let charge = |request: Request| self.scope.charge(&self.node, &request).map(|()| request);
        let requests = Vec::from_iter(requests.into_iter().map(|request| request.and_then(charge)));
        let Some(forwarder) = &self.shared.forwarder else {
            return self.call_all_here(requests).await;
        };
        let replies = self.call_all_here(requests.clone()).await;
        let outcomes =
            requests.into_iter().zip(replies).map(async |(request, reply)| match request {
                Ok(request) if is_for_leader(&reply) => {
                    forwarder.call(&self.node, &self.scope, request).await
                }
                _ => reply,
            });
        join_all(Vec::from_iter(outcomes)).await
    }

    async fn call_all_here(
        &self,
        requests: impl IntoIterator<Item = Result<Request, Box<Reply>>>,
    ) -> Vec<Reply> {
        let mut replies = Vec::new();
        for outcome in self.route(requests, Caller::default()) {
            replies.push(self.await_reply(outcome).await);
        }
        replies
    }

    fn route(
        &self,
        requests: impl IntoIterator<Item = Result<Request, Box<Reply>>>,
        caller: Caller,
    ) -> Vec<Result<Reply, Awaited>> {
        let mut router = Router::new(&self.node, self.node.clock.now(), &self.scope);
        let mut batch = Vec::new();
        let route = |request| {
            let (routed, (sender, answer)) = (router.route(request, caller), oneshot::channel());
            let awaited = Awaited { answer, likely_reply_len: routed.likely_reply_len() };
            routed.or_defer(&mut batch, || ReplyTo::Http(sender)).ok_or(awaited)
        };
        let outcomes = requests.into_iter().map(route).collect();
        self.shared.writer.send(batch);
        outcomes
    }

    async fn await_reply(&self, routed: Result<Reply, Awaited>) -> Reply {
        match routed {
            Ok(reply) => reply,
            Err(Awaited { answer, likely_reply_len }) => {
                let _being_built = self.node.admission.memory.charge(likely_reply_len);
                let gone = |_| Refusal::new(Code::Unavailable, "the server is stopping").into();
                answer.await.map_or_else(gone, Reply::from)
            }
        }
    }
}

fn is_for_leader(reply: &Reply) -> bool {
    matches!(reply, Reply::Refused(refusal) if refusal.code.wants_leader() || refusal.code == Code::TooStale)
}
