//! The real Prometheus, with the rules that ship. The tests of Kafka use it too.

use std::net::TcpListener;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::eventually;
use crate::running::Running;

const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/monitoring");

pub struct Prometheus {
    _process: Running,
    address: String,
    _folder: tempfile::TempDir,
}

impl Prometheus {
    pub fn start(scrapes: Value) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
        let config = json!({
            "global": { "scrape_interval": "1s", "evaluation_interval": "1s" },
            "rule_files": [format!("{EXAMPLES}/alerts.yml")],
            "scrape_configs": scrapes,
        });
        std::fs::write(folder.path().join("config.yml"), config.to_string()).unwrap();
        let mut command = Command::new("prometheus");
        command.args([
            "--config.file=config.yml",
            "--storage.tsdb.path=data",
            "--web.listen-address",
            &address,
        ]);
        let _process = Running::start(command.current_dir(folder.path()).stderr(Stdio::null()));
        Self { _process, address, _folder: folder }
    }

    /// Returns the first series of the answer, or null.
    pub fn query(&self, query: &str) -> Value {
        let agent: ureq::Agent = ureq::Agent::config_builder().proxy(None).build().into();
        let answer =
            agent.get(format!("http://{}/api/v1/query", self.address)).query("query", query).call();
        let text =
            answer.and_then(|mut answer| answer.body_mut().read_to_string()).unwrap_or_default();
        serde_json::from_str::<Value>(&text).unwrap_or_default()["data"]["result"][0].clone()
    }

    pub async fn until_it_has(&self, query: &str) -> Value {
        println!("waiting for {query}");
        let mut first = Value::Null;
        eventually(async || {
            first = self.query(query);
            !first.is_null()
        })
        .await;
        first
    }

    /// Waits until the alert's condition holds. promtool's tests cover the time until it then fires.
    pub async fn until_alert(&self, name: &str, labels: &str) {
        self.until_it_has(&format!("ALERTS{{alertname='{name}',{labels}}}")).await;
    }

    /// Waits for an answer to each panel's query and for each metric of the rules, of those that are wanted.
    pub async fn until_the_examples_have_data(&self, is_wanted: fn(&str) -> bool) {
        let read = |name| std::fs::read_to_string(format!("{EXAMPLES}/{name}")).unwrap();
        let (dashboard, rules) =
            (serde_json::from_str::<Value>(&read("dashboard.json")).unwrap(), read("alerts.yml"));
        let panels = dashboard["panels"].as_array().unwrap().iter();
        let words = rules.split(|character: char| !character.is_alphanumeric() && character != '_');
        let queries = panels
            .map(|panel| panel["targets"][0]["expr"].as_str().unwrap())
            .chain(words.filter(|word| word.starts_with("hexrank_")));
        let wanted = Vec::from_iter(queries.filter(|query| is_wanted(query)));
        assert!(wanted.len() > 3);
        for query in wanted {
            self.until_it_has(&query.replace("$__rate_interval", "1m")).await;
        }
    }
}
