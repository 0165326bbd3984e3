//! The table of routes.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Bytes;
use axum::extract::Extension;
use axum::http::{Method, StatusCode, header};
use axum::middleware::from_fn_with_state;
use axum::response::IntoResponse;
use axum::routing::{MethodFilter, get, on, post};
use heck::ToSnakeCase;
use hexrank_engine::Role;
use hexrank_protocol::{self as protocol, Code, Operation, Refusal};
use serde::Serialize;
use serde::de::DeserializeOwned;
use utoipa::ToSchema;

use super::endpoint::{Endpoint, Parser, parse_body, parse_query, render};
use super::guard::guard;
use super::openapi::{Description, Document};
use super::problem::Problem;
use super::{ApiContext, Shared, console, geojson, nearby, pings, streams, tickets};
use crate::node::Node;

/// A node that is staler than this is not ready. It is longer than an election, during which calls
/// wait and do not fail.
const OUT_OF_TOUCH: Duration = Duration::from_secs(3);

/// `more_routes` are those of higher layers. They are guarded as the others are.
pub fn router(shared: Arc<Shared>, more_routes: axum::Router) -> axum::Router {
    let mut api = Api::default();
    api.at("/v1/couriers/{id}", "courier_id")
        .get::<protocol::GetCourier>("")
        .add::<protocol::UpdateCourier>(Method::PATCH, "")
        .add_with_query::<protocol::EraseCourier>(Method::DELETE, "")
        .get::<protocol::GetPlace>("/place")
        .get::<protocol::CourierHistory>("/history")
        .post::<protocol::SetStatus>("/status")
        .post::<protocol::SetMaxJobs>("/max-jobs")
        .post::<protocol::BlockCourier>("/block")
        .post::<protocol::UnblockCourier>("/unblock");
    api.at("/v1/pickup-areas/{id}", "area_id")
        .get::<protocol::GetArea>("")
        .add::<protocol::DeleteArea>(Method::DELETE, "")
        .get::<protocol::ReadQueue>("/queue")
        .add::<protocol::SetQueue>(Method::PUT, "/queue")
        .get::<protocol::ExportQueue>("/queue/export")
        .get::<protocol::AreaHistory>("/history")
        .post::<protocol::ReserveNext>("/reserve-next")
        .post::<protocol::RemoveMember>("/remove")
        .post::<protocol::MoveMember>("/move")
        .post::<protocol::Reinstate>("/reinstate")
        .post::<protocol::PauseArea>("/pause")
        .post::<protocol::ResumeArea>("/resume")
        .post::<protocol::GrantPass>("/grant-pass")
        .post::<protocol::RevokePass>("/revoke-pass");
    api.at("/v1/fences/{id}", "fence_id")
        .get::<protocol::GetFence>("")
        .add::<protocol::DeleteFence>(Method::DELETE, "")
        .get::<protocol::CouriersInFence>("/couriers");
    api.at("/v1/offers/{id}", "offer_id")
        .get::<protocol::GetOffer>("")
        .post::<protocol::AcceptOffer>("/accept")
        .post::<protocol::DeclineOffer>("/decline")
        .post::<protocol::CancelOffer>("/cancel");
    api.at("/v1/jobs/{id}", "job_id")
        .get::<protocol::GetJob>("")
        .post::<protocol::CompleteJob>("/complete")
        .post::<protocol::ReleaseJob>("/release");
    api.at("/v1/counters/{id}", "counter_id")
        .get::<protocol::GetCounter>("")
        .add::<protocol::SetCounter>(Method::PUT, "")
        .add::<protocol::DeleteCounter>(Method::DELETE, "")
        .post::<protocol::RaiseCounter>("/raise")
        .post::<protocol::ReconcileCounter>("/reconcile");
    api.at("/v1/holds/{id}", "hold_id")
        .get::<protocol::GetHold>("")
        .add::<protocol::PlaceHold>(Method::PUT, "")
        .post::<protocol::ConfirmHold>("/confirm")
        .post::<protocol::ReleaseHold>("/release")
        .post::<protocol::ConsumeHold>("/consume");
    api.at("/v1/leases/{name}", "name")
        .get::<protocol::GetLease>("")
        .post::<protocol::AcquireLease>("/acquire")
        .post::<protocol::RenewLease>("/renew")
        .post::<protocol::ReleaseLease>("/release");
    api.at("/v1/fleets/{name}", "name")
        .get::<protocol::GetFleet>("")
        .add::<protocol::PutFleet>(Method::PUT, "")
        .add_with_query::<protocol::DeleteFleet>(Method::DELETE, "");
    api.at_root()
        .get::<protocol::ListFleets>("/fleets")
        .get::<protocol::ListAudit>("/audit")
        .post::<protocol::CouriersWithin>("/within")
        .post::<protocol::CountCouriers>("/counts")
        .get::<protocol::ListAreas>("/pickup-areas")
        .get::<protocol::ListFences>("/fences")
        .get::<protocol::ListTags>("/tags")
        .get::<protocol::FindQueues>("/queues")
        .get::<protocol::ListOffers>("/offers")
        .post::<protocol::MakeOffer>("/offers")
        .post::<protocol::OfferNearest>("/offers/nearest")
        .get::<protocol::ListJobs>("/jobs")
        .get::<protocol::ListCounters>("/counters")
        .get::<protocol::ListHolds>("/holds")
        .get::<protocol::ListLeases>("/leases")
        .get::<protocol::GetExpiry>("/expiry")
        .post::<protocol::FreezeExpiry>("/expiry/freeze")
        .post::<protocol::ThawExpiry>("/expiry/thaw")
        .get::<protocol::GetCluster>("/cluster")
        .post::<protocol::AddNode>("/cluster/add")
        .post::<protocol::RemoveNode>("/cluster/remove")
        .post::<protocol::TransferLeader>("/cluster/transfer")
        .get::<protocol::ListEvents>("/event-log");
    let nearby = Endpoint {
        path_field: None,
        parser: Parser::Query(nearby::request),
        render: render::<protocol::Nearest>,
    };
    api.serve::<nearby::NearbyQuery, protocol::Nearest>(
        "nearby",
        Method::GET,
        "/v1/nearby",
        nearby,
    );

    api.describe::<pings::Pings, pings::PingResults>(
        "send_pings",
        &Method::POST,
        "/v1/pings",
        None,
        None,
    );
    let options = api.document.schema::<geojson::LoadOptions>();
    api.describe::<geojson::GeoJson, geojson::LoadReport>(
        "load_areas",
        &Method::POST,
        "/v1/pickup-areas",
        None,
        Some(options.clone()),
    );
    api.describe::<geojson::GeoJson, geojson::FenceLoadReport>(
        "load_fences",
        &Method::POST,
        "/v1/fences",
        None,
        Some(options),
    );
    api.describe::<tickets::NewTicket, tickets::Ticket>(
        "make_stream_ticket",
        &Method::POST,
        "/v1/stream-tickets",
        None,
        None,
    );
    api.document.add_stream::<streams::EventsQuery>("follow_events", "/v1/events");
    api.document
        .add_stream::<streams::PositionsQuery>("follow_positions", "/v1/couriers/{id}/positions");
    api.document.add_plain("health", "/healthz", "The process is serving");
    api.document.add_plain("readiness", "/readyz", "The server can take decisions");
    api.document.add_plain("metrics", "/metrics", "Metrics for Prometheus");
    api.document.add_plain("openapi", "/openapi.json", "This document");
    let document = Bytes::from(api.document.finish());

    (api.router)
        .route("/v1/pings", post(pings::post))
        .route("/v1/pickup-areas", post(geojson::post_areas))
        .route("/v1/fences", post(geojson::post_fences))
        .route("/v1/stream-tickets", post(tickets::post))
        .route("/v1/events", get(streams::events))
        .route("/v1/couriers/{id}/positions", get(streams::positions))
        .route("/healthz", get("ok\n"))
        .route("/readyz", get(readiness))
        .route("/metrics", get(metrics))
        .route("/openapi.json", get(([(header::CONTENT_TYPE, "application/json")], document)))
        .merge(console::data())
        .merge(more_routes)
        .fallback(async || {
            Problem::from(Refusal::new(Code::NotFound, "there is no such route; see /openapi.json"))
        })
        .method_not_allowed_fallback(async || {
            Problem::new(
                StatusCode::METHOD_NOT_ALLOWED,
                Code::Invalid,
                "the route does not take this method",
            )
        })
        .layer(from_fn_with_state(shared, guard))
        .merge(console::files())
}

async fn readiness(Extension(node): Extension<Arc<Node>>) -> Result<&'static str, Problem> {
    let not_ready = |cause| Err(Refusal::new(Code::Unavailable, cause).into());
    if node.is_stopping() {
        not_ready("the server is stopping")
    } else if !node.is_log_writable() {
        not_ready("the log cannot be written")
    } else if node.is_writer_stalled() {
        not_ready("no decision has been made for 5 s; the disk may hang")
    } else if node.staleness().is_none_or(|staleness| staleness > OUT_OF_TOUCH) {
        not_ready("this node is not in touch with a leader")
    } else {
        Ok("ready\n")
    }
}

async fn metrics(Extension(context): Extension<ApiContext>) -> Result<impl IntoResponse, Problem> {
    const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
    let ApiContext { node, scope, .. } = &context;
    match scope.named_fleet() {
        Some(_) => scope.require(Role::Metrics)?,
        None => scope.grant.rights.require(Role::Metrics)?,
    }
    Ok(([(header::CONTENT_TYPE, OPEN_METRICS)], node.render_metrics(scope)))
}

#[derive(Default)]
struct Api {
    router: axum::Router,
    document: Document,
}

/// Routes that share the start of their path.
struct Group<'a> {
    api: &'a mut Api,
    prefix: &'static str,
    path_field: Option<&'static str>,
}

trait Routable: Operation<Output: Serialize + ToSchema> + DeserializeOwned + ToSchema {}

impl<O: Operation<Output: Serialize + ToSchema> + DeserializeOwned + ToSchema> Routable for O {}

impl Api {
    /// The parameter in `prefix` fills the operation's `path_field`.
    fn at(&mut self, prefix: &'static str, path_field: &'static str) -> Group<'_> {
        Group { api: self, prefix, path_field: Some(path_field) }
    }

    fn at_root(&mut self) -> Group<'_> {
        Group { api: self, prefix: "/v1", path_field: None }
    }

    fn serve<In: ToSchema, Out: ToSchema>(
        &mut self,
        operation_id: &str,
        method: Method,
        path: &str,
        endpoint: Endpoint,
    ) {
        self.describe::<In, Out>(operation_id, &method, path, endpoint.path_field, None);
        self.mount(method, path, endpoint);
    }

    fn mount(&mut self, method: Method, path: &str, endpoint: Endpoint) {
        let filter = MethodFilter::try_from(method).expect("only common methods are routed");
        let handler = move |Extension(context), request| endpoint.serve(context, request);
        self.router = std::mem::take(&mut self.router).route(path, on(filter, handler));
    }

    fn describe<In: ToSchema, Out: ToSchema>(
        &mut self,
        operation_id: &str,
        method: &Method,
        path: &str,
        path_field: Option<&str>,
        options: Option<serde_json::Value>,
    ) {
        let (input, reply) = (Some(self.document.schema::<In>()), self.document.reply::<Out>());
        let (query, body) = if method == Method::GET { (input, None) } else { (options, input) };
        self.document.add(Description {
            operation_id,
            method,
            path,
            path_field,
            query,
            body,
            reply,
        });
    }
}

impl Group<'_> {
    fn get<O: Routable>(self, suffix: &str) -> Self {
        self.add_with_query::<O>(Method::GET, suffix)
    }

    /// Adds a route that takes its fields in the query.
    fn add_with_query<O: Routable>(self, method: Method, suffix: &str) -> Self {
        let parser = Parser::Query(|query| parse_query::<O>(query).map(Into::into));
        self.add_with::<O>(method, suffix, parser)
    }

    fn post<O: Routable>(self, suffix: &str) -> Self {
        self.add::<O>(Method::POST, suffix)
    }

    /// Adds a route that takes its fields in the body.
    fn add<O: Routable>(self, method: Method, suffix: &str) -> Self {
        let parser = Parser::Body(|fields| parse_body::<O>(fields).map(Into::into));
        self.add_with::<O>(method, suffix, parser)
    }

    fn add_with<O: Routable>(self, method: Method, suffix: &str, parser: Parser) -> Self {
        let endpoint =
            Endpoint { path_field: self.path_field, parser, render: render::<O::Output> };
        self.api.serve::<O, O::Output>(
            &O::name().to_snake_case(),
            method,
            &format!("{}{suffix}", self.prefix),
            endpoint,
        );
        self
    }
}
