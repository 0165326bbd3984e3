//! Calling the order API as an operator.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use hexrank_client::{Id, Timestamp};
use hexrank_orders::Role;
use reqwest::{Method, Url};
use serde_json::Value;

use crate::remote::{Remote, jwt_secret, retry_during_start_up};
use crate::runtime;

/// The limit is long because replaying a rule set over many decisions takes minutes.
const TIMEOUT: Duration = Duration::from_secs(300);

#[derive(clap::Args)]
pub struct Api {
    /// The order API, or its URL; an operator's token is signed with HEXRANK_JWT_SECRET
    #[arg(
        long,
        global = true,
        env = "HEXRANK_API",
        default_value = "127.0.0.1:7442",
        value_name = "HOST:PORT"
    )]
    api: String,
}

/// A request to the API, below `/v1`.
pub struct Call {
    method: Method,
    path: Vec<String>,
    body: String,
    query: Vec<(&'static str, String)>,
}

fn call(method: Method, path: &[&str], body: impl ToString) -> Call {
    let path = path.iter().map(ToString::to_string).collect();
    Call { method, path, body: body.to_string(), query: Vec::new() }
}

pub fn get(path: &[&str]) -> Call {
    call(Method::GET, path, "")
}

pub fn post(path: &[&str], body: impl ToString) -> Call {
    call(Method::POST, path, body)
}

pub fn put(path: &[&str], body: impl ToString) -> Call {
    call(Method::PUT, path, body)
}

pub fn delete(path: &[&str]) -> Call {
    call(Method::DELETE, path, "")
}

impl Call {
    /// Adds a parameter, if it has a value.
    pub fn query(mut self, name: &'static str, value: Option<impl ToString>) -> Self {
        self.query.extend(value.map(|value| (name, value.to_string())));
        self
    }

    /// Sends the request and returns the reply's JSON. Any status but a success is an error.
    pub fn send(self, Api { api }: &Api, remote: &Remote) -> Result<Value> {
        let Self { method, path, body, query } = self;
        let base = if api.contains("://") { api.to_owned() } else { format!("http://{api}") };
        let mut url = Url::parse(&base).context("--api")?;
        url.path_segments_mut()
            .map_err(|()| anyhow!("--api is not an http URL"))?
            .pop_if_empty()
            .push("v1")
            .extend(path);
        let user = std::env::var("USER")
            .ok()
            .and_then(|name| Id::new(name).ok())
            .map_or_else(|| Id::new("cli"), Ok)?;
        let token = hexrank_orders::token(&jwt_secret(), Role::Operator, user, TIMEOUT)?;
        let key = remote
            .idempotency_key
            .clone()
            .unwrap_or_else(|| format!("{}-{}", Timestamp::now(), std::process::id()));

        let (status, answer) = runtime::block_on(async {
            let http_client = hexrank_orders::http_client()?.timeout(TIMEOUT).build()?;
            let request =
                http_client.request(method, url).bearer_auth(token).header("idempotency-key", key);
            let request = request.query(&query).body(body);
            let response = retry_during_start_up(
                || request.try_clone().expect("its body is text").send(),
                reqwest::Error::is_connect,
            );
            let response =
                response.await.with_context(|| format!("no answer from the order API at {api}"))?;
            Ok((response.status(), response.bytes().await?))
        })?;
        let answer: Value =
            serde_json::from_slice(&answer).with_context(|| format!("the answer is {status}"))?;
        if !status.is_success() {
            bail!("{}", answer["detail"].as_str().unwrap_or(status.as_str()));
        }
        Ok(answer)
    }
}
