//! Calls the current instance, and reads its answers.

use std::time::Duration;

use reqwest::header::HeaderMap;
use serde_json::Value;

use super::{OPS, Shop, Who};

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    pub json: Value,
}

/// Reads server-sent events.
pub struct Events(reqwest::Response, String);

impl Answer {
    #[track_caller]
    pub fn ok(self) -> Value {
        assert!((200..300).contains(&self.status), "{self:?}");
        self.json
    }

    pub fn refusal(&self) -> (u16, &str) {
        (self.status, self.json["code"].as_str().unwrap_or_default())
    }
}

impl Events {
    /// Returns the next event's id and data, or `None` at the end of the stream.
    pub async fn next(&mut self) -> Option<(Option<String>, Value)> {
        let read = async {
            loop {
                while let Some((block, rest)) = self.1.clone().split_once("\n\n") {
                    self.1 = rest.to_owned();
                    let field = |name| block.lines().find_map(|line| line.strip_prefix(name));
                    if let Some(data) = field("data: ") {
                        return Some((
                            field("id: ").map(str::to_owned),
                            serde_json::from_str(data).unwrap(),
                        ));
                    }
                }
                self.1 += str::from_utf8(&self.0.chunk().await.unwrap()?).unwrap();
            }
        };
        tokio::time::timeout(Duration::from_secs(60), read).await.expect("no event came")
    }
}

impl Shop {
    /// Builds a request from `line`, which is a method and a path.
    pub fn request(&self, line: &str) -> reqwest::RequestBuilder {
        let (method, path) = line.split_once(' ').unwrap();
        self.web.request(
            method.parse().unwrap(),
            format!("http://{}{path}", self.instances[self.current].address),
        )
    }

    /// Sends a request. The answer's status is 0 if no reply came.
    pub async fn send(request: reqwest::RequestBuilder) -> Answer {
        let answer = async {
            let response = request.send().await.ok()?;
            let (status, headers) = (response.status().as_u16(), response.headers().clone());
            Some(Answer {
                status,
                headers,
                json: serde_json::from_slice(&response.bytes().await.ok()?).unwrap_or_default(),
            })
        };
        answer.await.unwrap_or(Answer { status: 0, headers: HeaderMap::new(), json: Value::Null })
    }

    pub async fn call(&self, who: Who<'_>, line: &str, body: Value) -> Answer {
        self.keyed(who, line, "key", body).await
    }

    pub async fn keyed(&self, who: Who<'_>, line: &str, key: &str, body: Value) -> Answer {
        let body = if body.is_null() { String::new() } else { body.to_string() };
        Self::send(
            self.request(line).bearer_auth(who.token()).header("idempotency-key", key).body(body),
        )
        .await
    }

    pub async fn get(&self, who: Who<'_>, path: &str) -> Value {
        self.call(who, &format!("GET {path}"), Value::Null).await.ok()
    }

    pub async fn listen(&self, who: Who<'_>, path: &str, last_event_id: Option<&str>) -> Events {
        let request = self.request(&format!("GET {path}?access_token={}", who.token()));
        let response = last_event_id
            .into_iter()
            .fold(request, |request, id| request.header("last-event-id", id))
            .send()
            .await
            .unwrap();
        assert_eq!(response.headers()["content-type"], "text/event-stream");
        Events(response, String::new())
    }

    pub async fn is_ready(&self) -> bool {
        Self::send(self.request("GET /readyz")).await.status == 200
    }

    /// Reads a metric of the current instance. One that is not listed counts as 0.
    pub async fn metric(&self, name: &str) -> f64 {
        let text = self
            .request("GET /metrics")
            .bearer_auth(OPS.token())
            .send()
            .await
            .unwrap()
            .text()
            .await
            .unwrap();
        let name = format!("hexrank_orders_{name} ");
        text.lines()
            .find_map(|line| line.strip_prefix(&name))
            .map_or(0.0, |value| value.parse().unwrap())
    }
}
