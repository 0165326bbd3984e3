//! The order API, as an app calls it.

use std::io::{Error, ErrorKind, Result};
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use http_body_util::{BodyExt, Full};
use hyper::body::{Bytes, Incoming};
use hyper::header::{AUTHORIZATION, HeaderValue};
use hyper::{Method, Request};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use ring::hmac;
use serde_json::{Value, json};
use tokio::sync::Semaphore;

/// The kind of error for an offer that another courier has accepted first.
pub const TAKEN: ErrorKind = ErrorKind::ResourceBusy;
/// Calls past this many wait for a connection, and their wait counts as latency.
pub const CONNECTIONS: usize = 128;
/// This is shorter than the API's own idle timeout, so that no call meets a connection as it is
/// being closed.
pub const IDLE_TIMEOUT: Duration = Duration::from_secs(20);
pub const TIMEOUT: Duration = Duration::from_secs(60);
const TOKEN_LIFE_S: i64 = 7 * 86_400;

pub struct Api {
    address: String,
    key: hmac::Key,
    client: Client<HttpConnector, Full<Bytes>>,
    permits: Semaphore,
}

/// The value of an `Authorization` header.
#[derive(Clone)]
pub struct Token(HeaderValue);

impl Token {
    pub fn as_str(&self) -> &str {
        self.0.to_str().expect("a token is ASCII")
    }
}

/// A stream of server-sent events.
pub struct Events {
    body: Incoming,
    unread: Vec<u8>,
}

/// Reports the innermost cause of an error, which hyper's own message leaves out.
fn root_cause(error: impl std::error::Error) -> Error {
    let causes = std::iter::successors(error.source(), |cause| cause.source());
    Error::other(causes.last().map_or(error.to_string(), ToString::to_string))
}

impl Api {
    pub fn new(address: &str, jwt_secret: &str) -> Result<Self> {
        if jwt_secret.is_empty() {
            return Err(Error::other("set HEXRANK_JWT_SECRET to the order API's"));
        }
        let mut connector = HttpConnector::new();
        connector.set_nodelay(true);
        Ok(Self {
            address: address.to_owned(),
            key: hmac::Key::new(hmac::HMAC_SHA256, jwt_secret.as_bytes()),
            client: Client::builder(TokioExecutor::new())
                .pool_idle_timeout(IDLE_TIMEOUT)
                .build(connector),
            permits: Semaphore::new(CONNECTIONS),
        })
    }

    /// Signs a JSON Web Token, as an identity service would.
    pub fn token(&self, role: &str, subject: &str) -> Token {
        let exp = hexrank_client::Timestamp::now().unix_ms() / 1000 + TOKEN_LIFE_S;
        let claims = json!({ "sub": subject, "role": role, "exp": exp });
        let header = json!({ "typ": "JWT", "alg": "HS256" });
        let message = [header, claims].map(|part| BASE64.encode(part.to_string())).join(".");
        let signature = BASE64.encode(hmac::sign(&self.key, message.as_bytes()));
        Token(format!("Bearer {message}.{signature}").try_into().expect("a token is ASCII"))
    }

    pub async fn read(&self, token: &Token, path: &str) -> Result<Bytes> {
        self.exchange(token, Method::GET, path, Bytes::new()).await
    }

    pub async fn get(&self, token: &Token, path: &str) -> Result<Value> {
        Ok(serde_json::from_slice(&self.read(token, path).await?)?)
    }

    pub async fn post(&self, token: &Token, path: &str, body: Value) -> Result<Value> {
        let answer = self.exchange(token, Method::POST, path, body.to_string().into()).await?;
        Ok(if answer.is_empty() { Value::Null } else { serde_json::from_slice(&answer)? })
    }

    pub async fn put(&self, token: &Token, path: &str, body: Value) -> Result<()> {
        self.exchange(token, Method::PUT, path, body.to_string().into()).await.map(drop)
    }

    pub async fn listen(&self, token: &Token, path: &str) -> Result<Events> {
        let _permit = self.permits.acquire().await;
        let body = self.send(token, Method::GET, path, Bytes::new()).await?;
        Ok(Events { body, unread: Vec::new() })
    }

    async fn exchange(
        &self,
        token: &Token,
        method: Method,
        path: &str,
        body: Bytes,
    ) -> Result<Bytes> {
        let _permit = self.permits.acquire().await;
        read_body(self.send(token, method, path, body).await?).await
    }

    /// Sends a request and returns the reply's body. Any status but a success is an error.
    async fn send(
        &self,
        token: &Token,
        method: Method,
        path: &str,
        body: Bytes,
    ) -> Result<Incoming> {
        let mut request = Request::builder().uri(format!("http://{}{path}", self.address));
        if method == Method::POST {
            request = request.header("idempotency-key", rand::random::<u64>());
        }
        let request = request.method(method).header(AUTHORIZATION, &token.0).body(Full::new(body));
        let response =
            tokio::time::timeout(TIMEOUT, self.client.request(request.map_err(root_cause)?));
        let response = response.await?.map_err(|error| {
            Error::other(format!(
                "no answer from the order API at {}: {}",
                self.address,
                root_cause(error)
            ))
        })?;
        match response.status() {
            status if status.is_success() => Ok(response.into_body()),
            status => {
                let problem = read_body(response.into_body()).await?;
                let problem: Value = serde_json::from_slice(&problem).unwrap_or_default();
                let kind = match problem["code"].as_str() {
                    Some("offer_ended") => TAKEN,
                    Some("no_network" | "not_found") => ErrorKind::NotFound,
                    _ => ErrorKind::Other,
                };
                Err(Error::new(
                    kind,
                    format!("{status}: {}", problem["detail"].as_str().unwrap_or(path)),
                ))
            }
        }
    }
}

async fn read_body(body: Incoming) -> Result<Bytes> {
    Ok(body.collect().await.map_err(root_cause)?.to_bytes())
}

impl Events {
    /// Returns the data of the next event, or `None` at the end of the stream.
    pub async fn next(&mut self) -> Result<Option<Value>> {
        loop {
            while let Some(end) = self.unread.iter().position(|byte| *byte == b'\n') {
                let line = Vec::from_iter(self.unread.drain(..=end));
                if let Some(data) = line.strip_prefix(b"data:") {
                    return Ok(Some(serde_json::from_slice(data)?));
                }
            }
            let Some(frame) = tokio::time::timeout(TIMEOUT, self.body.frame()).await? else {
                return Ok(None);
            };
            self.unread.extend(frame.map_err(root_cause)?.data_ref().into_iter().flatten());
        }
    }
}
