//! A state server, databases and instances of the order API, and the people who use them.

mod calls;
mod steps;

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use hexrank_client::{Client, ListCounters, ListJobs};
use hexrank_orders::Role;
use serde_json::{Value, json};
use sqlx::{AnyConnection, AssertSqlSafe, Connection};

pub use calls::{Answer, Events};

use crate::{Served, eventually, hexrank, id};

pub const SECRET: &str = "a secret that is at least 32 bytes long";
pub const PREVIOUS_SECRET: &str = "the secret that was in use before that";
pub const HOME: (f64, f64) = (55.68, 12.57);
const SETTINGS: &str = "saga.first_retry_s = 0.02\ndispatch.round_s = 0.05\ntracking.position_s = 0.2\n\
                        payments.check_pending_s = 0.2\nadmission.count_couriers_s = 0.05\nlimits.requests_per_s = 10000\n\
                        dispatch.max_age_s = 30\ndispatch.lease_s = 1\nsaga.far_m = 5000\n\
                        admission.max_open_per_customer = 10000\nadmission.max_unpaid_per_customer = 10000\n\
                        limits.database_s = 20\n";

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
    /// The address at which the order API finds the state server.
    pub server_address: String,
    /// The fleet that it works in there, unless it is empty.
    pub fleet: &'static str,
    pub databases: Vec<String>,
    pub instances: Vec<Instance>,
    /// The instance that calls go to.
    pub current: usize,
    pub web: reqwest::Client,
}

pub struct Instance {
    pub process: Child,
    pub address: String,
    log: Arc<Mutex<String>>,
}

impl Who<'_> {
    pub fn token(self) -> String {
        hexrank_orders::token(SECRET, self.0, id(self.1), Duration::from_secs(3600)).unwrap()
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

pub async fn execute(url: &str, sql: &str) {
    sqlx::raw_sql(AssertSqlSafe(sql)).execute(&mut connect(url).await).await.unwrap();
}

async fn new_database(server: &Served, number: usize) -> String {
    let Ok(url) = std::env::var("HEXRANK_TEST_POSTGRES") else {
        return format!("sqlite:{}/orders-{number}.db", server.folder.path().display());
    };
    let name = format!("hexrank_test_{:016x}", rand::random::<u64>());
    execute(&url, &format!("CREATE DATABASE {name}")).await;
    let mut url = reqwest::Url::parse(&url).unwrap();
    url.set_path(&name);
    url.into()
}

impl Shop {
    /// Starts a shop with one instance and one restaurant, the deli.
    pub async fn open(settings: &str) -> Self {
        Self::prepare(Served::start(), settings, 1).await.with_deli().await
    }

    /// Prepares a shop that has no instance yet. Each line of `settings` replaces any usual setting
    /// of that name.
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
        let web = hexrank_orders::http_client().unwrap().no_proxy().build().unwrap();
        Self {
            server_address: server.listen.clone(),
            server,
            fleet: "",
            databases,
            instances: Vec::new(),
            current: 0,
            web,
        }
    }

    pub async fn with_deli(mut self) -> Self {
        self.start_instance();
        self.call(OPS, "PUT /v1/restaurants/deli", deli()).await.ok();
        self
    }

    pub fn start_instance(&mut self) {
        self.instances.push(self.spawn().unwrap());
    }

    /// Starts an instance. If it fails to start, the error is what it printed.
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
            ("HEXRANK_JWT_SECRET_PREVIOUS", PREVIOUS_SECRET),
            ("HEXRANK_WEBHOOK_SECRET", "whsec_ours"),
            ("HEXRANK_FLEET", self.fleet),
            ("NO_PROXY", "127.0.0.1"),
        ]);
        command.envs([
            ("STRIPE_SECRET_KEY", "sk_test_key"),
            ("STRIPE_WEBHOOK_SECRET", "whsec_theirs"),
        ]);
        let mut instance = Instance {
            process: command.stderr(Stdio::piped()).spawn().unwrap(),
            address: String::new(),
            log: Arc::default(),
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
                instance.log = Arc::new(Mutex::new(log));
                let log = instance.log.clone();
                std::thread::spawn(move || {
                    for line in lines {
                        println!("{line}");
                        *log.lock().unwrap() += &line;
                    }
                });
                return Ok(instance);
            }
        }
        Err(log)
    }

    /// Returns what the current instance has logged so far.
    pub fn log(&self) -> String {
        self.instances[self.current].log.lock().unwrap().clone()
    }

    /// Counts rows over all shards.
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
                .map(|counter| counter.used as i64)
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
