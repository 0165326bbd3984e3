//! Tickets, with which a browser's `EventSource` opens a stream. It cannot set a header, and a token
//! in its URL would end up in logs and could do much more than read one stream.
//!
//! A ticket is its claims and their signature. The signature also covers the stream's path and query,
//! and the digest of the token that asked for it, so the ticket ends with that token.

use axum::extract::{Extension, Request};
use axum::http::uri::PathAndQuery;
use axum::http::{Method, Uri};
use axum::response::Response;
use borsh::{BorshDeserialize, BorshSerialize};
use hexrank_engine::Role;
use hexrank_protocol::{Code, Id, Millis, Refusal, Timestamp};
use ring::hmac;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::endpoint::json;
use super::problem::Problem;
use super::{ApiContext, Shared};
use crate::access::Digest;
use crate::config::Cluster;
use crate::limits::MAX_REQUEST_LEN;
use crate::node::Scope;

const DEFAULT_TTL: Millis = Millis::from_secs(3600);
const TTLS: std::ops::RangeInclusive<Millis> = Millis::from_secs(1)..=Millis::from_secs(86_400);

/// Makes a URL with which a browser can open one stream, in the caller's fleet, without a token.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewTicket {
    /// The stream's path and query, such as `/v1/events?area_id=airport`.
    stream: String,
    /// How long the ticket lasts, from 1 s to a day. The default is an hour.
    ttl_s: Option<Millis>,
}

#[derive(Serialize, ToSchema)]
pub struct Ticket {
    /// The stream's path and query, with the ticket added.
    url: String,
    /// When the stream ends, and can no longer be opened.
    expires_at: Timestamp,
}

/// The guard gives this to a stream that was opened with a ticket.
#[derive(Clone, Copy)]
pub struct TicketExpiry(pub Timestamp);

#[derive(BorshSerialize, BorshDeserialize)]
struct Claims {
    token: Option<Id>,
    fleet: Id,
    expires_at: Timestamp,
}

pub struct TicketKey(hmac::Key);

impl TicketKey {
    /// Nodes that share a secret take each other's tickets. Otherwise a restart ends them all.
    pub fn new(cluster: &Cluster) -> Self {
        let secret = match cluster.secret {
            Some(_) => hmac::sign(&cluster.key(), b"tickets").as_ref().to_vec(),
            None => rand::random::<[u8; 32]>().to_vec(),
        };
        Self(hmac::Key::new(hmac::HMAC_SHA256, &secret))
    }
}

fn is_stream(path: &str) -> bool {
    matches!(
        Vec::from_iter(path.split('/'))[..],
        ["", "v1", "events"] | ["", "v1", "couriers", _, "positions"]
    )
}

/// The query is decoded, since a browser may spell it differently.
fn signed_bytes(
    claims: &Claims,
    digest: Option<Digest>,
    path: &str,
    query: Option<&str>,
) -> Vec<u8> {
    let pairs =
        Vec::from_iter(form_urlencoded::parse(query.unwrap_or_default().as_bytes()).into_owned());
    borsh::to_vec(&(claims, digest, path, pairs)).expect("it holds no floats")
}

pub async fn post(
    Extension(context): Extension<ApiContext>,
    request: Request,
) -> Result<Response, Problem> {
    let ApiContext { node, scope, shared } = &context;
    scope.permit(Role::Read)?;
    let (parts, body) = request.into_parts();
    let NewTicket { stream, ttl_s } =
        json(&context.read_body(&parts, body, MAX_REQUEST_LEN).await?)?;
    let stream = stream.parse::<PathAndQuery>().ok().filter(|stream| is_stream(stream.path()));
    let stream = stream.ok_or_else(|| {
        Problem::invalid("stream must be /v1/events or /v1/couriers/{id}/positions, with any query, and encoded as in a URL")
    })?;
    let ttl = Some(ttl_s.unwrap_or(DEFAULT_TTL)).filter(|ttl| TTLS.contains(ttl));
    let ttl = ttl.ok_or_else(|| Problem::invalid("ttl_s must be from 1 to 86400"))?;

    let expires_at = Timestamp::from_unix_ms(node.clock.now().wall.unix_ms() + ttl.get() as i64);
    let claims = Claims { token: scope.grant.name.clone(), fleet: scope.fleet_name(), expires_at };
    let digest = claims.token.as_ref().and(scope.digest());
    let signature = hmac::sign(
        &shared.ticket_key.0,
        &signed_bytes(&claims, digest, stream.path(), stream.query()),
    );
    let ticket =
        hex::encode(borsh::to_vec(&(claims, signature.as_ref())).expect("it holds no floats"));
    let separator = if stream.query().is_some() { '&' } else { '?' };
    Ok(context.respond(&Ticket { url: format!("{stream}{separator}ticket={ticket}"), expires_at }))
}

/// Takes the ticket out of the URL of a request for a stream, if it has one.
pub fn take_ticket(request: &mut Request) -> Option<String> {
    let uri = request.uri();
    let query = uri.query().filter(|_| request.method() == Method::GET && is_stream(uri.path()))?;
    let (tickets, others): (Vec<_>, Vec<_>) =
        query.split('&').partition(|pair| pair.starts_with("ticket="));
    let ticket = tickets.first()?.strip_prefix("ticket=")?.to_owned();
    *request.uri_mut() = format!("{}?{}", uri.path(), others.join("&")).parse::<Uri>().ok()?;
    Some(ticket)
}

/// Returns the scope of the caller that asked for the ticket, if the ticket is for this request.
pub fn redeem(
    Shared { node, ticket_key, .. }: &Shared,
    ticket: &str,
    request: &mut Request,
) -> Result<Scope, Refusal> {
    let refusal = |message| Refusal::new(Code::Unauthenticated, message);
    let unknown =
        || refusal("the ticket is not for this stream, or its token is gone; get a new one");
    let decoded = hex::decode(ticket).ok().and_then(|bytes| borsh::from_slice(&bytes).ok());
    let (claims, signature): (Claims, Vec<u8>) = decoded.ok_or_else(unknown)?;
    let digest = claims.token.as_ref().and_then(|name| node.tokens.digest_of(name));
    let signed = signed_bytes(&claims, digest, request.uri().path(), request.uri().query());
    hmac::verify(&ticket_key.0, &signed, &signature).map_err(|_| unknown())?;
    if claims.expires_at <= node.clock.now().wall {
        return Err(refusal("the ticket has expired; get a new one"));
    }
    request.extensions_mut().insert(TicketExpiry(claims.expires_at));
    Scope::open(node, digest, Some(claims.fleet))
}
