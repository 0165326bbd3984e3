//! A state server, databases and instances of the tier, and the people who use them.

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};
use std::time::Duration;

use hexrank_client::{Client, ListCounters, ListJobs};
use hexrank_orders::Role;
use reqwest::header::HeaderMap;
use serde_json::{Value, json};
use sqlx::{AnyConnection, AssertSqlSafe, Connection};

use crate::{Served, eventually, hexrank, id};

pub const SECRET: &str = "a secret that is at least 32 bytes long";
pub const HOME: (f64, f64) = (55.68, 12.57);
const SETTINGS: &str = "saga.first_retry_s = 0.02\ndispatch.round_s = 0.05\ntracking.position_s = 0.2\n\
                        payments.check_pending_s = 0.2\nadmission.count_couriers_s = 0.05\nlimits.requests_per_s = 10000\n\
                        dispatch.max_age_s = 30\ndispatch.lease_s = 1\n";

#[derive(Clone, Copy)]
pub struct Who<'a>(pub Role, pub &'a str);

pub const ANA: Who = Who(Role::Customer, "ana");
pub const DELI: Who = Who(Role::Restaurant, "deli");
pub const KIM: Who = Who(Role::Courier, "kim");
pub const LEE: Who = Who(Role::Courier, "lee");
pub const MAX: Who = Who(Role::Courier, "max");
pub const OPS: Who = Who(Role::Operator, "ops");

pub struct Shop {
    pub server: Served,
    /// Where the tier finds the state server.
    pub server_address: String,
    pub databases: Vec<String>,
    pub instances: Vec<Instance>,
    /// The instance that calls go to.
    pub front: usize,
    pub web: reqwest::Client,
}

pub struct Instance {
    pub process: Child,
    pub address: String,
}

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    pub json: Value,
}

/// Reads server-sent events.
pub struct Events(reqwest::Response, String);

impl Who<'_> {
    pub fn token(self) -> String {
        hexrank_orders::token(SECRET, self.0, id(self.1), Duration::from_secs(3600)).unwrap()
    }
}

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
    /// The next one's id and data, or `None` at the end.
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

pub fn deli() -> Value {
    let menu = json!([
        { "item_id": "soup", "name": "Tomato soup", "price_minor": 4500, "available": true },
        { "item_id": "pie", "name": "Apple pie", "price_minor": 3000, "available": true },
    ]);
    json!({ "name": "Deli", "lat": HOME.0, "lng": HOME.1, "delivery_radius_m": 3000, "currency": "DKK", "menu": menu })
}

pub fn basket(payment_method: &str) -> Value {
    let items = json!([{ "item_id": "soup", "quantity": 2, "price_minor": 4500 }]);
    json!({ "restaurant_id": "deli", "items": items, "dropoff": { "lat": HOME.0 + 0.01, "lng": HOME.1 }, "payment_method": payment_method })
}

pub async fn connect(url: &str) -> AnyConnection {
    sqlx::any::install_default_drivers();
    AnyConnection::connect(url).await.unwrap()
}

async fn new_database(server: &Served, number: usize) -> String {
    let Ok(url) = std::env::var("HEXRANK_TEST_POSTGRES") else {
        return format!("sqlite:{}/orders-{number}.db", server.folder.path().display());
    };
    let name = format!("hexrank_test_{:016x}", rand::random::<u64>());
    sqlx::raw_sql(AssertSqlSafe(format!("CREATE DATABASE {name}")))
        .execute(&mut connect(&url).await)
        .await
        .unwrap();
    let mut url = reqwest::Url::parse(&url).unwrap();
    url.set_path(&name);
    url.into()
}

impl Shop {
    /// With the deli.
    pub async fn open(settings: &str) -> Self {
        Self::prepare(Served::start(), settings, 1).await.with_deli().await
    }

    /// With no instance yet. Each line of `settings` replaces any usual one of that name.
    pub async fn prepare(server: Served, settings: &str, shards: usize) -> Self {
        let usual =
            SETTINGS.lines().filter(|line| !settings.contains(line.split(' ').next().unwrap()));
        std::fs::write(
            server.folder.path().join("orders.toml"),
            Vec::from_iter(usual.chain([settings])).join("\n"),
        )
        .unwrap();
        let mut databases = Vec::new();
        for number in 0..shards {
            databases.push(new_database(&server, number).await);
        }
        let web = reqwest::Client::builder().no_proxy().build().unwrap();
        Self {
            server_address: server.listen.clone(),
            server,
            databases,
            instances: Vec::new(),
            front: 0,
            web,
        }
    }

    pub async fn with_deli(mut self) -> Self {
        self.instances.push(self.spawn().unwrap());
        self.call(OPS, "PUT /v1/restaurants/deli", deli()).await.ok();
        self
    }

    /// The error is what it printed.
    pub fn spawn(&self) -> Result<Instance, String> {
        let mut command = hexrank();
        command.args([
            "orders",
            "serve",
            "--json",
            "--listen",
            "127.0.0.1:0",
            "--config",
            "orders.toml",
            "--server",
            &self.server_address,
        ]);
        command
            .args(self.databases.iter().flat_map(|url| ["--database", url]))
            .current_dir(self.server.folder.path());
        command.envs([
            ("HEXRANK_JWT_SECRET", SECRET),
            ("HEXRANK_WEBHOOK_SECRET", "whsec_ours"),
            ("NO_PROXY", "127.0.0.1"),
        ]);
        command.envs([
            ("STRIPE_SECRET_KEY", "sk_test_key"),
            ("STRIPE_WEBHOOK_SECRET", "whsec_theirs"),
        ]);
        let mut instance = Instance {
            process: command.stderr(Stdio::piped()).spawn().unwrap(),
            address: String::new(),
        };
        let (mut lines, mut log) = (
            BufReader::new(instance.process.stderr.take().unwrap()).lines().map_while(Result::ok),
            String::new(),
        );
        for line in lines.by_ref() {
            log += &line;
            if let Some(address) =
                serde_json::from_str::<Value>(&line).unwrap_or_default()["listen"].as_str()
            {
                instance.address = address.to_owned();
                std::thread::spawn(|| lines.for_each(|line| println!("{line}")));
                return Ok(instance);
            }
        }
        Err(log)
    }

    /// `line` is a method and a path.
    pub fn request(&self, line: &str) -> reqwest::RequestBuilder {
        let (method, path) = line.split_once(' ').unwrap();
        self.web.request(
            method.parse().unwrap(),
            format!("http://{}{path}", self.instances[self.front].address),
        )
    }

    /// The status is 0 if no answer came.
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
            .fold(request, |it, id| it.header("last-event-id", id))
            .send()
            .await
            .unwrap();
        assert_eq!(response.headers()["content-type"], "text/event-stream");
        Events(response, String::new())
    }

    pub async fn try_place(&self, who: Who<'_>, basket: Value) -> Answer {
        self.keyed(who, "POST /v1/orders", &rand::random::<u64>().to_string(), basket).await
    }

    pub async fn place(&self, payment_method: &str) -> String {
        self.try_place(ANA, basket(payment_method)).await.ok()["order_id"]
            .as_str()
            .unwrap()
            .to_owned()
    }

    pub async fn act(&self, who: Who<'_>, order: &str, verb: &str) -> Answer {
        self.call(who, &format!("POST /v1/orders/{order}/{verb}"), Value::Null).await
    }

    /// Waits until the field at `pointer` has this value, and returns the order.
    pub async fn until(&self, order: &str, pointer: &str, value: impl Into<Value>) -> Value {
        let (value, mut found) = (value.into(), Value::Null);
        println!("waiting for {pointer} of {order} to be {value}");
        eventually(async || {
            found = self.get(OPS, &format!("/v1/orders/{order}")).await;
            found.pointer(pointer) == Some(&value)
        })
        .await;
        found
    }

    /// So many steps of 111 m north of the deli.
    pub async fn ping(&self, courier: Who<'_>, steps: impl Into<f64>) {
        let report = json!({ "lat": HOME.0 + steps.into() / 1000.0, "lng": HOME.1, "availability_status": "available" });
        eventually(async || {
            self.call(courier, "POST /v1/courier/ping", report.clone()).await.ok()["result"]
                == "applied"
        })
        .await;
    }

    /// Null if the courier has none.
    pub async fn live_offer(&self, courier: Who<'_>) -> Value {
        self.get(courier, "/v1/courier/offers").await["offers"][0].clone()
    }

    /// Waits for one, and until the tier has recorded it.
    pub async fn offer(&self, courier: Who<'_>) -> Value {
        let mut offer = Value::Null;
        eventually(async || {
            offer = self.live_offer(courier).await;
            offer["stops"][0].is_object()
        })
        .await;
        offer
    }

    /// Waits for the courier's offer, and answers it.
    pub async fn answer_offer(&self, courier: Who<'_>, verb: &str) -> Answer {
        let offer_id = &self.offer(courier).await["offer_id"];
        self.call(courier, &format!("POST /v1/courier/offers/{offer_id}/{verb}"), Value::Null).await
    }

    /// Why each of the order's offers was made.
    pub async fn rationales(&self, order: &str) -> Vec<Value> {
        let history = self.get(OPS, &format!("/v1/orders/{order}/events")).await;
        history["events"]
            .as_array()
            .unwrap()
            .iter()
            .filter_map(|it| it.get("rationale").cloned())
            .collect()
    }

    /// Of the instance in front. It is 0 if there is no such line.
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
        text.lines().find_map(|line| line.strip_prefix(&name)).map_or(0.0, |it| it.parse().unwrap())
    }

    /// A new order that the deli has accepted.
    pub async fn accepted(&self, payment_method: &str) -> String {
        self.cooking(basket(payment_method), 0).await
    }

    pub async fn cooking(&self, basket: Value, prep_minutes: u32) -> String {
        let restaurant = Who(Role::Restaurant, basket["restaurant_id"].as_str().unwrap());
        let order =
            self.try_place(ANA, basket.clone()).await.ok()["order_id"].as_str().unwrap().to_owned();
        self.until(&order, "/state", "awaiting_restaurant").await;
        let accept = format!("POST /v1/orders/{order}/accept");
        self.call(restaurant, &accept, json!({ "prep_minutes": prep_minutes })).await.ok();
        order
    }

    /// A new order that Kim has picked up.
    pub async fn on_its_way(&self, payment_method: &str) -> String {
        self.ping(KIM, 0).await;
        let order = self.accepted(payment_method).await;
        self.answer_offer(KIM, "accept").await.ok();
        self.act(KIM, &order, "pickup").await.ok();
        order
    }

    /// Over all shards.
    pub async fn count(&self, rows: &str) -> i64 {
        let mut count = 0;
        for url in &self.databases {
            let select =
                sqlx::query_scalar::<_, i64>(AssertSqlSafe(format!("SELECT COUNT(*) FROM {rows}")));
            count += select.fetch_one(&mut connect(url).await).await.unwrap();
        }
        count
    }

    /// Waits until no order is open, no step is left, and the state server holds nothing for one.
    pub async fn assert_settled(&self) {
        let (client, mut last) = (Client::connect(&self.server_address).await.unwrap(), [0; 4]);
        eventually(async || {
            let used = client
                .call(ListCounters::builder().build())
                .await
                .unwrap()
                .items
                .iter()
                .map(|it| it.used as i64)
                .sum();
            let jobs = client.call(ListJobs::builder().build()).await.unwrap().items.len() as i64;
            let left = [
                self.count("orders WHERE is_open = 1").await,
                self.count("steps").await,
                used,
                jobs,
            ];
            if std::mem::replace(&mut last, left) != left {
                println!("open orders, steps, capacity and jobs: {left:?}");
            }
            left == [0; 4]
        })
        .await;
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
