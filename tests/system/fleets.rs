//! Fleets on a real server: what a confined token can reach, limits, backups and sizes.

use std::path::Path;

use futures_util::StreamExt;
use hexrank_client::wire::{FrameWriter, Hello, Version};
use hexrank_client::{
    AcquireLease, Area, BlockCourier, Client, Code, DeleteFleet, EventFilter, FleetSettings,
    Forwarded, Id, ListCounters, MakeOffer, Options, Outline, PingResult, PlaceHold, Policy,
    PutAreas, PutFleet, Reply, Request, SetCounter, Timestamp, Token,
};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::access::{every_request, hello_in, with_token};
use crate::sockets::{exchange, replies_in};
use crate::{LOT, Served, eventually, hexrank, id, ping_in_lot, run, text};

/// Everything in the fleet that must stay hidden has this in its name.
const SECRET: &str = "zzz";

pub fn add_confined_token(config: &Path, name: &str, role: &str, fleets: &[&str]) -> String {
    let mut command = hexrank();
    command
        .args(["token", name, "--role", role, "--config", text(config)])
        .env("HEXRANK_FLEET", "ignored");
    let made = command.args(fleets.iter().flat_map(|fleet| ["--fleet", fleet])).output().unwrap();
    assert!(made.status.success(), "{made:?}");
    String::from_utf8(made.stdout).unwrap().trim().to_owned()
}

pub fn in_fleet(token: &str, fleet: &str) -> Options {
    let mut options = with_token(token);
    options.fleet = Some(id(fleet));
    options
}

/// Starts a server with the fleet `north`, and returns an admin's token for all fleets and one for `north`.
pub fn server_with_north(more: &str) -> (Served, [String; 2]) {
    let folder = tempfile::tempdir().unwrap();
    let config = folder.path().join("hexrank.toml");
    std::fs::write(&config, more).unwrap();
    let tokens = [("root", &[][..]), ("of-north", &["north"])]
        .map(|(name, fleets)| add_confined_token(&config, name, "admin", fleets));
    let server = Served::start_in(folder, "");
    server.json(&format!("fleet create north --token {}", tokens[0]));
    (server, tokens)
}

/// Gives the client's fleet one record of each kind, all with this name.
pub async fn fill(client: &Client, name: &str) {
    let (name, minute) = (id(name), std::time::Duration::from_secs(600));
    let outline = Outline::Circle { lat: LOT.0, lng: LOT.1, radius_m: 100.0 };
    let policy = Policy::builder().dwell(std::time::Duration::ZERO).heartbeat(minute).build();
    let area = Area::builder().area_id(&name).policy(policy).outline(outline).build();
    client.call(PutAreas::builder().areas([area]).build()).await.unwrap();
    for courier in [name.clone(), id(format!("{name}-blocked"))] {
        assert!(client.ping(ping_in_lot(courier).tags([name.clone()])).await.unwrap().is_applied());
    }
    let block = BlockCourier::builder().courier_id(id(format!("{name}-blocked"))).author(&name);
    client.call(block.reason(name.as_str()).build()).await.unwrap();
    client
        .call(MakeOffer::builder().courier_id(&name).jobs([name.clone()]).ttl(minute).build())
        .await
        .unwrap();
    client.call(SetCounter::builder().counter_id(&name).limit(5).build()).await.unwrap();
    client
        .call(PlaceHold::builder().hold_id(&name).amounts([(name.clone(), 1)]).ttl(minute).build())
        .await
        .unwrap();
    client
        .call(AcquireLease::builder().name(&name).holder(&name).ttl(minute).build())
        .await
        .unwrap();
}

impl Served {
    /// Makes an HTTP request with a token, in a fleet unless its name is empty.
    pub fn request_as(
        &self,
        token: &str,
        fleet: &str,
        method: &str,
        path: &str,
        body: &Value,
    ) -> (u16, String) {
        let bearer = format!("Bearer {token}");
        let headers = [("authorization", &*bearer), ("hexrank-fleet", fleet)];
        let headers = &headers[..if fleet.is_empty() { 1 } else { 2 }];
        let (status, _, text) = self.request(method, path, headers, &body.to_string());
        (status, text)
    }

    pub fn get_as(&self, token: &str, fleet: &str, path: &str) -> Value {
        let (status, text) = self.request_as(token, fleet, "GET", path, &json!({}));
        assert_eq!(status, 200, "{path}: {text}");
        serde_json::from_str(&text).unwrap()
    }
}

/// Starts a server on which the default fleet and one more are full of secrets.
async fn server_with_secrets() -> (Served, [String; 2]) {
    let (server, tokens) = server_with_north("");
    server.json(&format!("fleet create {SECRET} --token {}", tokens[0]));
    for fleet in ["default", SECRET] {
        fill(
            &Client::connect_with(&server.listen, in_fleet(&tokens[0], fleet)).await.unwrap(),
            SECRET,
        )
        .await;
    }
    (server, tokens)
}

fn last_events(server: &Served, root: &str) -> [Value; 2] {
    ["default", SECRET]
        .map(|fleet| server.get_as(root, fleet, "/v1/event-log")["event_seq"].clone())
}

fn has_secret(bytes: &[u8]) -> bool {
    bytes.windows(SECRET.len()).any(|window| window == SECRET.as_bytes())
}

#[tokio::test]
async fn no_operation_shows_a_confined_token_another_fleet_or_changes_one() {
    let (server, [root, north]) = server_with_secrets().await;
    let before = last_events(&server, &root);
    for version in [Version::V1, Version::V2] {
        let (mut writer, requests) = (hello_in(version, &north), every_request(version));
        for (number, (_, request)) in (1..).zip(&requests) {
            writer.push_request(version, 0, number, request).unwrap();
        }
        let bytes = exchange(&server, writer.unsent(), 1 << 20);
        assert!(!has_secret(&bytes));
        for (number, reply) in replies_in(version, &bytes) {
            let name = &*requests[number as usize - 1].0;
            let is_of_server =
                "AddNode RemoveNode TransferLeader PutFleet DeleteFleet RestoreFleet GetFleet";
            let is_forbidden =
                matches!(reply, Reply::Refused(refusal) if refusal.code == Code::Forbidden);
            assert_eq!(
                is_forbidden,
                is_of_server.split(' ').any(|operation| operation == name),
                "{name}"
            );
        }
    }
    // The pings of both versions went to the token's only fleet.
    server.get_as(&root, "north", "/v1/couriers/a");

    let refused = Client::connect_with(&server.listen, in_fleet(&north, "default")).await;
    assert_eq!(refused.unwrap_err().code(), Some(Code::Forbidden));
    let (mut hello, request) =
        (Hello::offering(Version::ALL, 0), ListCounters::builder().build().into());
    hello.token = Token::new(&north).ok();
    let as_a_node = Forwarded { request, token: None, token_fleets: Vec::new(), fleet: None };
    let mut writer = FrameWriter::after_handshake(&hello);
    writer.push_request(Version::V2, 0, 1, &Request::Forwarded(Box::new(as_a_node))).unwrap();
    let replies = replies_in(Version::V2, &exchange(&server, writer.unsent(), 1 << 20));
    assert!(
        matches!(&replies[..], [(1, Reply::Refused(refusal))] if refusal.code == Code::Forbidden)
    );

    let backup = async |token| {
        let client = Client::connect_with(&server.listen, with_token(token)).await.unwrap();
        // The requests above have begun a backup that nobody reads, and it is kept for 10 s.
        client.with_timeout(std::time::Duration::from_secs(60)).backup().await.unwrap()
    };
    assert_eq!(
        [backup(&north).await, backup(&root).await].map(|file| has_secret(&file)),
        [false, true]
    );
    assert_eq!(last_events(&server, &root), before);
}

#[tokio::test]
async fn no_route_shows_a_confined_token_another_fleet_or_changes_one() {
    let (server, [root, north]) = server_with_secrets().await;
    fill(&Client::connect_with(&server.listen, with_token(&north)).await.unwrap(), "own").await;
    let (before, document) = (last_events(&server, &root), server.get("/openapi.json").1);
    let around = format!("lat={}&lng={}", LOT.0, LOT.1);
    let region = json!({ "box": { "south": 37, "west": -123, "north": 38, "east": -122 } });
    let mut calls = vec![
        ("GET".to_owned(), format!("/v1/nearby?{around}&radius_m=9000&status=any"), json!({})),
        ("GET".to_owned(), format!("/v1/queues?{around}"), json!({})),
        (
            "GET".to_owned(),
            "/console/areas?south=37&west=-123&north=38&east=-122".to_owned(),
            json!({}),
        ),
        (
            "POST".to_owned(),
            "/v1/within".to_owned(),
            json!({ "region": region, "filter": { "status": ["offered"] } }),
        ),
    ];
    for (path, methods) in document["paths"].as_object().unwrap() {
        let name = if path.starts_with("/v1/offers/") { "1" } else { "own" };
        let filled = path.replace("{id}", name).replace("{name}", name);
        let methods = methods.as_object().unwrap().keys();
        calls.extend(methods.map(|method| (method.to_uppercase(), filled.clone(), json!({}))));
    }
    calls.sort_by_key(|(method, ..)| method != "GET");

    let metrics = |token| server.request_as(token, "", "GET", "/metrics", &json!({})).1;
    let (confined, whole) = (metrics(&north), metrics(&root));
    assert!(confined.contains("\nhexrank_couriers 2\n") && !confined.contains("hexrank_log_bytes"));
    assert!(
        whole.contains("\nhexrank_couriers 6\n")
            && whole.contains("\nhexrank_fleet_couriers{fleet=\"north\"} 2\n")
    );

    let mut shown_to_root = 0;
    for (method, path, body) in &calls {
        let is_stream = path == "/v1/events" || path.ends_with("/positions");
        if !is_stream {
            let (_, text) = server.request_as(&north, "", method, path, body);
            assert!(!text.contains(SECRET), "{method} {path}: {text}");
        }
        if method == "GET" && !is_stream {
            shown_to_root += usize::from(
                server.request_as(&root, "default", method, path, body).1.contains(SECRET),
            );
        }
        // Naming another fleet gets a refusal that is the same whether or not the fleet exists.
        let is_of_server =
            ["/healthz", "/readyz", "/openapi.json", "/v1/fleets"].contains(&path.as_str());
        let [existing, absent] = ["default", "nowhere"]
            .map(|fleet| server.request_as(&north, fleet, method, path, body));
        assert_eq!(existing, (absent.0, absent.1.replace("nowhere", "default")), "{method} {path}");
        assert!(is_of_server || existing.0 >= 400, "{method} {path}");
    }
    assert!(shown_to_root >= 12, "only {shown_to_root} routes would have shown a secret");
    assert_eq!(last_events(&server, &root), before);

    assert_eq!(server.request("GET", "/v1/counters", &[("hexrank-fleet", "")], "").0, 422);
}

#[tokio::test]
async fn fleets_come_back_after_a_kill_and_a_deleted_one_ends_its_subscriptions() {
    let mut server = Served::configured("[record]\nfolder = 'pings'");
    assert_eq!(server.send("PUT", "/v1/fleets/north", json!({})).0, 200);
    server.json("fleet set north --set limits.couriers=9 --set areas.required_tags=own");
    server.json("fleet set north --set pings.position_ttl_s=600 --set areas.required_tags=");
    server
        .run("fleet set north --set limits.curiers=9")
        .assert_failed_with("unknown field `curiers`");
    fill(&Client::connect_with(&server.listen, in_fleet("", "north")).await.unwrap(), "own").await;
    let recording = server.folder.path().join("pings/fleets/north/pings-0000000001.jsonl");
    eventually(async || {
        std::fs::read_to_string(&recording)
            .is_ok_and(|lines| lines.matches("event_ts").count() == 2)
    })
    .await;
    assert_eq!(std::fs::read_dir(server.folder.path().join("pings")).unwrap().count(), 1);

    for signal in [Signal::TERM, Signal::KILL] {
        server.stop(signal);
        server.resume().unwrap();
        assert_eq!(server.json("courier show own --fleet north")["position"]["lat"], LOT.0);
    }
    let listed = server.run("fleet list").out;
    assert!(listed.contains("pings.position_ttl_s=600, limits.couriers=9\n"), "{listed}");
    let from_variable = hexrank()
        .args(["counter", "list", "--server", &server.listen])
        .env("HEXRANK_FLEET", "north")
        .output();
    assert!(String::from_utf8(from_variable.unwrap().stdout).unwrap().contains("own"));

    let client = Client::connect_with(&server.listen, in_fleet("", "north")).await.unwrap();
    let mut notices = client.subscribe(EventFilter::default(), None).await.unwrap();
    let (status, problem) = server.send("DELETE", "/v1/fleets/north", json!({}));
    assert_eq!((status, &problem["code"]), (409, &json!("fleet_in_use")));
    assert_eq!(server.send("DELETE", "/v1/fleets/north?confirm=north", json!({})).0, 200);
    assert_eq!(notices.next().await.unwrap().unwrap_err().code(), Some(Code::UnknownFleet));
    assert_eq!(client.courier(id("own")).await.unwrap_err().code(), Some(Code::UnknownFleet));
    assert_eq!(server.request("GET", "/v1/counters", &[("hexrank-fleet", "north")], "").0, 404);
    let audit = server.run("audit --fleet north").out;
    assert!(audit.contains("limits.couriers: none -> 9") && audit.contains("blocked"), "{audit}");
}

#[tokio::test]
async fn a_fleet_or_a_token_over_its_requests_a_second_is_refused_and_no_other_is() {
    let (server, [root, north]) = server_with_north("");
    let set_limit = |limit: &str| {
        server.json(&format!(
            "fleet set north --set limits.requests_per_s={limit} --fleet north --token {root}"
        ))
    };
    let busy = async |options| {
        let client = Client::connect_with(&server.listen, options).await.unwrap();
        let results = client.ping_all((0..500).map(ping_in_lot)).await;
        results.iter().filter(|result| **result == Ok(PingResult::Busy)).count()
    };
    let refusal = |token| {
        let replies =
            (0..200).map(|_| server.request_as(token, "north", "GET", "/v1/counters", &json!({})));
        replies.into_iter().find(|(status, _)| *status != 200).unwrap_or_default()
    };
    set_limit("1");
    assert!(busy(with_token(&north)).await > 400);
    let (status, problem) = refusal(&north);
    assert!(
        status == 503 && problem.contains("the fleet is over its limit of 1 requests a second"),
        "{problem}"
    );
    assert_eq!(busy(with_token(&root)).await, 0);
    let lists = (0..200).map(|_| server.request_as(&north, "", "GET", "/v1/fleets", &json!({})).0);
    assert!(lists.into_iter().any(|status| status == 503), "only the server's admin is exempt");

    // A token that may not ping gets its refusal, and cannot stop couriers' silence from counting.
    let config = server.folder.path().join("hexrank.toml");
    let earlier = std::fs::read_to_string(&config).unwrap();
    let reader = add_confined_token(&config, "reader", "read", &["north"]);
    server.reload("reloaded tokens").await;
    let client = Client::connect_with(&server.listen, with_token(&reader)).await.unwrap();
    for result in client.ping_all((0..50).map(ping_in_lot)).await {
        assert_eq!(result.unwrap_err().code(), Some(Code::Forbidden));
    }
    set_limit("");
    assert_eq!(busy(with_token(&north)).await, 0);

    // The last table of the config is that of the confined token.
    std::fs::write(&config, earlier + "requests_per_s = 1\n").unwrap();
    server.reload("reloaded tokens").await;
    assert!(refusal(&north).1.contains("the token is over its limit"));
    assert_eq!(refusal(&root).0, 0);
}

#[tokio::test]
async fn a_fleet_moves_to_a_new_server_or_into_a_running_one() {
    let (source, [root, north]) = server_with_secrets().await;
    source.json(&format!("fleet set north --set limits.areas=7 --token {root}"));
    let client = Client::connect_with(&source.listen, with_token(&north)).await.unwrap();
    fill(&client, "own").await;
    let (version, folder) =
        (client.courier(id("own")).await.unwrap().version, tempfile::tempdir().unwrap());
    let [only, whole, data] =
        ["north.snap", "all.snap", "data"].map(|name| folder.path().join(name));
    let contents = source.json(&format!("backup {} --fleet north --token {root}", text(&only)));
    assert_eq!((&contents["fleets"], &contents["couriers"]), (&json!(["north"]), &json!(2)));
    assert_eq!(source.json(&format!("backup {} --token {root}", text(&whole)))["couriers"], 6);

    let running = Served::start();
    fill(&running.client().await, "local").await;
    running.json(&format!("fleet restore north {}", text(&only)));
    running.run(&format!("fleet restore north {}", text(&only))).assert_failed_with("exists");
    running
        .run(&format!("fleet restore south {}", text(&only)))
        .assert_failed_with("no fleet \"south\" to restore");
    running.json(&format!("fleet restore copy {} --from default", text(&whole)));
    assert_eq!(running.json("counter list --fleet copy")["items"][0]["counter_id"], SECRET);
    assert_eq!(running.json("counter list")["items"][0]["counter_id"], "local");

    assert!(
        run(&["restore", text(&whole), "--fleet", "north", "--data-dir", text(&data)], "")
            .succeeded
    );
    std::fs::write(folder.path().join("hexrank.toml"), "").unwrap();
    let new = Served::start_in(folder, "");
    assert_eq!(
        Vec::from_iter(
            new.json("fleet list")["items"]
                .as_array()
                .unwrap()
                .iter()
                .map(|fleet| &fleet["couriers"])
        ),
        [0, 2]
    );
    assert_eq!(new.json("audit --courier own-blocked")["items"][0]["by"]["token"], "of-north");
    // The source may have had a fleet of this name, whose numbers callers still hold.
    new.json("fleet create later");
    let lease = new.json("lease acquire zone --holder a --ttl-s 9 --fleet later");
    assert!(lease["token"].as_u64().unwrap() > 1 << 21, "{lease}");

    for mut server in [running, new] {
        server.stop(Signal::KILL);
        server.resume().unwrap();
        assert_eq!(server.json("queue own --fleet north")["couriers"][0]["courier_id"], "own");
        assert_eq!(server.json("fleet show north")["settings"]["limits"]["areas"], 7);
        assert!(
            server.json("courier show own --fleet north")["version"].as_u64().unwrap()
                > version + 1000
        );
    }
}

#[tokio::test]
async fn a_restored_fleets_deadlines_count_from_the_backup_though_it_was_idle_before() {
    let server = Served::start();
    server.json("fleet create north");
    fill(&Client::connect_with(&server.listen, in_fleet("", "north")).await.unwrap(), "own").await;
    let hold = |fleet| {
        let hold = server.get_as("", fleet, "/v1/holds/own");
        serde_json::from_value::<Timestamp>(hold["expires_at"].clone()).unwrap().unix_ms()
    };
    tokio::time::sleep(std::time::Duration::from_secs(2)).await;
    let (file, began) = (server.folder.path().join("north.snap"), Timestamp::now().unix_ms());
    server.json("counter set elsewhere 1");
    server.json(&format!("backup {} --fleet north", text(&file)));
    server.json(&format!("fleet restore copy {} --from north", text(&file)));
    assert!(hold("copy") - hold("north") <= Timestamp::now().unix_ms() - began + 100);

    // The variable is for calls to a server, and must not make a restore leave fleets out.
    server.json(&format!("backup {}", text(&file)));
    let mut restore = hexrank();
    restore.args(["restore", text(&file), "--json", "--data-dir"]).env("HEXRANK_FLEET", "north");
    let restored = restore.arg(server.folder.path().join("restored")).output().unwrap();
    assert!(String::from_utf8(restored.stdout).unwrap().contains("copy"));
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_thousand_fleets_work_and_an_empty_one_takes_under_100_kb() {
    let mut server = Served::start();
    let (client, before) = (server.client().await, server.memory_kb("VmRSS"));
    let create = |name: u64| {
        client.call(PutFleet::builder().name(name).settings(FleetSettings::default()).build())
    };
    futures_util::future::try_join_all((0..1000).map(create)).await.unwrap();
    let each_kb = (server.memory_kb("VmRSS") - before) / 1000;
    assert!(each_kb < 100, "an empty fleet takes {each_kb} KB");

    let in_each = async |server: &Served, name: u64| {
        Client::connect_with(&server.listen, in_fleet("", Id::from(name).as_str())).await.unwrap()
    };
    for name in 0..1000 {
        assert!(in_each(&server, name).await.ping(ping_in_lot(name)).await.unwrap().is_applied());
    }
    client.call(DeleteFleet::builder().name(7).confirm(7).build()).await.unwrap();
    server.stop(Signal::TERM);
    server.resume().unwrap();
    assert_eq!(server.metric("hexrank_couriers"), 999.0);
    for name in [0, 500, 999] {
        let here = hexrank_client::Position::new(LOT.0, LOT.1);
        let client = in_each(&server, name).await;
        client.ping(ping_in_lot(name)).await.unwrap();
        let found = client.nearby(here, 100.0, 10).await.unwrap();
        assert_eq!(
            Vec::from_iter(found.into_iter().map(|courier| courier.courier_id)),
            [Id::from(name)]
        );
    }
}
