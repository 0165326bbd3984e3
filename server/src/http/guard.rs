//! Checks every request's token or ticket or, on a server without tokens, its origin.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use hexrank_engine::checks::invalid;
use hexrank_protocol::{Code, Id, Refusal};

use super::problem::{Problem, Uncounted};
use super::tickets::{redeem, take_ticket};
use super::{ApiContext, Shared};
use crate::access::digest;
use crate::node::{Node, Scope};

/// These routes need no token. They tell nothing of the state, and a load balancer has none.
pub const OPEN_ROUTES: [&str; 3] = ["/healthz", "/readyz", "/openapi.json"];

pub async fn guard(
    State(shared): State<Arc<Shared>>,
    mut request: Request,
    next: Next,
) -> Response {
    let (node, ticket) = (shared.node.clone(), take_ticket(&mut request));
    let admitted = match &ticket {
        _ if OPEN_ROUTES.contains(&request.uri().path()) => Ok(None),
        Some(ticket) => redeem(&shared, ticket, &mut request).map(Some),
        None => admit(&node, request.headers()).map(Some),
    };
    let mut response = match admitted {
        Ok(scope) => {
            request.extensions_mut().insert(node.clone());
            scope.map(|scope| {
                request.extensions_mut().insert(ApiContext {
                    node: node.clone(),
                    scope: Arc::new(scope),
                    shared,
                })
            });
            next.run(request).await
        }
        Err(refusal) => Problem::from(refusal).into_response(),
    };
    if let Some(Uncounted(code)) = response.extensions().get() {
        node.metrics.count_refusal(*code);
    }
    // These headers keep another origin's page from loading a reply as a script or an image.
    let headers = response.headers_mut();
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    headers.insert("cross-origin-resource-policy", HeaderValue::from_static("same-origin"));
    if ticket.is_some() {
        // The ticket is the only credential, so a page of any origin that has it may read the stream.
        headers.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, HeaderValue::from_static("*"));
    }
    response
}

fn admit(node: &Node, headers: &HeaderMap) -> Result<Scope, Refusal> {
    if !node.tokens.are_required() {
        check_origin(headers, node.config.access.allow_no_tokens)?;
    }
    let credentials = text(headers, "authorization").and_then(|header| header.split_once(' '));
    let bearer = credentials.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
    // An empty or repeated header must not put the call in some other fleet than was meant.
    let fleet = match Vec::from_iter(headers.get_all("hexrank-fleet"))[..] {
        [] => Ok(None),
        [name] => Id::new(name.to_str().unwrap_or_default()).map(Some).map_err(drop),
        _ => Err(()),
    };
    let fleet = fleet.map_err(|()| invalid("Hexrank-Fleet must be the name of one fleet"))?;
    Scope::open(node, bearer.map(|(_, token)| digest(token.trim())), fleet)
}

/// Refuses requests that a foreign web page sends to loopback through a browser on this machine.
/// The browser marks them as cross-origin, unless the page's own name has been pointed at loopback,
/// and then the `Host` header shows that name.
fn check_origin(headers: &HeaderMap, takes_any_host: bool) -> Result<(), Refusal> {
    let forbid = |message| Err(Refusal::new(Code::Forbidden, message));
    let host = text(headers, "host");
    if !takes_any_host && host.is_some_and(|host| !is_fixed(host)) {
        return forbid("without tokens the server answers only to localhost or an IP address");
    }
    let is_own =
        |origin: &str| origin.split_once("://").is_some_and(|(_, rest)| Some(rest) == host);
    let is_foreign = text(headers, "origin").is_some_and(|origin| !is_own(origin))
        || text(headers, "sec-fetch-site")
            .is_some_and(|site| !["same-origin", "none"].contains(&site));
    if is_foreign { forbid("a page of another origin may not use this server") } else { Ok(()) }
}

/// Whether `host` is `localhost` or an IP address, which no foreign name server can redirect.
fn is_fixed(host: &str) -> bool {
    host.parse::<Authority>().is_ok_and(|authority| {
        let name = authority.host().trim_matches(['[', ']']);
        name.eq_ignore_ascii_case("localhost") || name.parse::<IpAddr>().is_ok()
    })
}

/// A value that is not text counts as an empty one, which passes no check.
fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name).map(|value| value.to_str().unwrap_or_default())
}
