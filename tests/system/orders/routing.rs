//! Shipment routing: decisions, holds, stock and capacity, on the example network.

use std::fs;
use std::path::Path;

use futures_util::future::join_all;
use hexrank_client::{SetCounter, Timestamp};
use hexrank_orders::Role;
use rustix::process::Signal;
use serde_json::{Value, json};

use super::shop::{ANA, OPS, SECRET, Shop, Who};
use crate::{Ran, eventually, example, id, run};

pub const DEPOT: Who = Who(Role::Shipper, "depot");
/// A busy test machine must not be taken for a state server that is down.
const USUAL: &str = "routing.refresh_s = 0.1\nrouting.state_s = 20";

/// Returns the date that is `days` from now.
pub fn day(days: i64) -> String {
    Timestamp::from_unix_ms(Timestamp::now().unix_ms() + days * 86_400_000).to_string()[..10]
        .to_owned()
}

/// Waits out the last half minute of a day, for a test whose parcels must all leave on one day.
async fn keep_clear_of_midnight() {
    eventually(async || Timestamp::now().unix_ms() % 86_400_000 < 86_370_000).await;
}

pub fn parcel(order_id: &str, sku: &str, quantity: u32) -> Value {
    json!({ "order_id": order_id, "items": [{ "sku": sku, "quantity": quantity }], "postcode": "10001", "promised_by": day(20) })
}

/// Returns the chosen carrier and warehouse, such as `post@newark`.
pub fn chosen(shipment: &Value) -> String {
    let field = |name| shipment["choice"]["parcels"][0][name].as_str().unwrap_or_default();
    format!("{}@{}", field("carrier_id"), field("warehouse_id"))
}

/// Returns the example network with every cut-off at midnight UTC, so that the hour of the test
/// does not matter.
pub fn network() -> Value {
    let mut network = hexrank_orders::read_network(Path::new(&example("network"))).unwrap();
    for (table, column, value) in
        [("warehouses", "time_zone", "UTC"), ("pickups", "cutoff", "24:00")]
    {
        network[table]
            .as_array_mut()
            .unwrap()
            .iter_mut()
            .for_each(|row| row[column] = value.into());
    }
    network
}

impl Shop {
    pub async fn routing(settings: &str) -> Self {
        let usual =
            USUAL.lines().filter(|line| !settings.contains(line.split(' ').next().unwrap()));
        let shop = Self::open(&Vec::from_iter(usual.chain([settings])).join("\n")).await;
        shop.call(OPS, "PUT /v1/routing/network", network()).await.ok();
        shop
    }

    /// Starts a second instance, if the database allows one, and sends later calls to it.
    pub fn add_instance(&mut self) {
        if self.databases[0].starts_with("postgres") {
            self.instances.push(self.spawn().unwrap());
            self.current = 1;
        }
    }

    pub async fn route(&self, order_id: &str, sku: &str, quantity: u32) -> Value {
        self.call(DEPOT, "POST /v1/shipments", parcel(order_id, sku, quantity)).await.ok()
    }

    pub async fn ship(&self, order_id: &str, verb: &str) -> super::shop::Answer {
        self.call(DEPOT, &format!("POST /v1/shipments/{order_id}/{verb}"), Value::Null).await
    }

    /// Returns how much of a product is on hand and how much is reserved, in the first warehouse
    /// that keeps it.
    async fn stock(&self, sku: &str) -> [u64; 2] {
        let stock = self.get(DEPOT, &format!("/v1/routing/stock/{sku}")).await;
        ["on_hand", "reserved"].map(|field| stock["warehouses"][0][field].as_u64().unwrap())
    }

    async fn until_shipment(&self, order_id: &str, status: &str) {
        let path = format!("/v1/shipments/{order_id}");
        eventually(async || self.get(DEPOT, &path).await["status"] == status).await;
    }

    /// Runs a line of the shell, in which `hexrank` is the program and calls this shop.
    pub fn shell(&self, line: &str) -> Ran {
        let line = line.replace("hexrank ", &format!("{} ", crate::program()));
        let mut command = std::process::Command::new("sh");
        command.args(["-ec", &line]).current_dir(env!("CARGO_MANIFEST_DIR"));
        command.envs([("HEXRANK_JWT_SECRET", SECRET), ("NO_PROXY", "127.0.0.1")]);
        command.env("HEXRANK_API", &self.instances[self.current].address).output().unwrap().into()
    }
}

#[tokio::test]
async fn a_shipment_is_decided_once_and_goes_from_reserved_to_delivered() {
    let mut shop = Shop::routing("").await;
    keep_clear_of_midnight().await;
    shop.add_instance();
    let taps = (0..40).map(|tap| {
        let url =
            format!("http://{}/v1/shipments", shop.instances[tap % shop.instances.len()].address);
        Shop::send(
            shop.web
                .post(url)
                .bearer_auth(DEPOT.token())
                .body(parcel("one", "kettle", 1).to_string()),
        )
    });
    let answers = Vec::from_iter(join_all(taps).await.into_iter().map(|answer| answer.ok()));
    assert!(answers.iter().all(|answer| *answer == answers[0]));
    assert_eq!((&*chosen(&answers[0]), &answers[0]["status"]), ("post@newark", &json!("reserved")));
    let mut changed = shop.route("one", "tent", 9).await;
    let differs_in = changed.as_object_mut().unwrap().remove("differs_in");
    assert_eq!((differs_in, &changed), (Some(json!(["items"])), &answers[0]));
    eventually(async || shop.stock("kettle").await == [500, 1]).await;
    let options = shop.get(DEPOT, "/v1/shipments/one").await["options"].take();
    assert_eq!((options.as_array().unwrap().len(), &options[0]["score"]), (6, &json!(510.0)));

    let deliver = async |days| {
        shop.call(DEPOT, "POST /v1/shipments/one/delivered", json!({ "delivered_on": day(days) }))
            .await
    };
    assert_eq!(deliver(0).await.refusal(), (409, "wrong_state"));
    assert_eq!(shop.ship("one", "confirm").await.ok(), shop.ship("one", "confirm").await.ok());
    assert_eq!(shop.stock("kettle").await, [499, 0]);
    assert_eq!(deliver(1).await.refusal(), (422, "invalid"));
    assert_eq!(deliver(0).await.ok()["status"], "delivered");
    assert_eq!(shop.ship("one", "cancel").await.refusal(), (409, "wrong_state"));

    shop.route("two", "kettle", 7).await;
    shop.ship("two", "cancel").await.ok();
    assert_eq!(shop.stock("kettle").await, [499, 0]);
    let mut split = parcel("three", "tent", 1);
    split["items"].as_array_mut().unwrap().push(json!({ "sku": "knife", "quantity": 1 }));
    shop.call(DEPOT, "POST /v1/shipments", split).await.ok();
    let report = shop.get(OPS, "/v1/routing/report").await;
    let expected = json!({
        "decisions": 3, "shipped": 2, "split_rate": 0.5, "fallback_rate": 0.0, "delivered": 1, "on_time_rate": 1.0,
        "predicted_for_delivered": 1.0, "cost_per_order_minor": (510.0 + 964.0 + 470.0) / 2.0,
    });
    assert!(crate::formats::includes(&report, &expected), "{report}");
    assert_eq!(shop.metric("routing_splits_total").await, 1.0);

    let mut late = parcel("late", "mug", 1);
    late["promised_by"] = day(-1).into();
    shop.call(DEPOT, "POST /v1/shipments", late).await.ok();
    shop.ship("late", "confirm").await.ok();
    let today = json!({ "delivered_on": day(0) });
    shop.call(DEPOT, "POST /v1/shipments/late/delivered", today).await.ok();
    assert_eq!(shop.get(OPS, "/v1/routing/report").await["on_time_rate"], 0.5);
}

#[tokio::test]
async fn a_wrong_order_is_refused_and_leaves_nothing() {
    let shop = Shop::open(USUAL).await;
    let route = async |who, order| shop.call(who, "POST /v1/shipments", order).await;
    assert_eq!(route(DEPOT, parcel("o", "mug", 1)).await.refusal(), (409, "no_network"));
    shop.call(OPS, "PUT /v1/routing/network", network()).await.ok();
    assert_eq!(route(ANA, parcel("o", "mug", 1)).await.status, 403);
    assert_eq!(shop.call(DEPOT, "PUT /v1/routing/network", network()).await.status, 403);
    for (field, value, cause) in [
        ("items", json!([]), "1 to 50 items"),
        ("items", json!([{ "sku": "mugs", "quantity": 1 }]), "no product \"mugs\""),
        ("items", json!([{ "sku": "mug", "quantity": 0 }]), "quantity must be"),
        ("postcode", json!("SW1"), "no region has the postcode"),
        ("promised_by", json!("03/04/2026"), "like 2026-03-31"),
        ("promised_by", json!("+12026-1-1"), "like 2026-03-31"),
        ("order_id", json!("a\u{0}"), "order_id"),
    ] {
        let mut order = parcel("o", "mug", 1);
        order[field] = value;
        let answer = route(DEPOT, order).await;
        assert!(
            answer.status / 100 == 4 && answer.json["detail"].as_str().unwrap().contains(cause),
            "{answer:?}"
        );
    }
    assert_eq!((shop.count("shipments").await, shop.stock("mug").await), (0, [2000, 0]));
}

#[tokio::test]
async fn an_unconfirmed_pick_runs_out_and_a_confirmed_one_does_not() {
    let shop = Shop::routing("routing.hold_s = 6").await;
    shop.route("picked", "tent", 50).await;
    shop.ship("picked", "confirm").await.ok();
    shop.route("forgotten", "tent", 100).await;
    shop.until_shipment("forgotten", "expired").await;
    assert_eq!(shop.ship("forgotten", "confirm").await.refusal(), (409, "wrong_state"));
    assert_eq!(shop.stock("tent").await, [100, 0]);
    assert_eq!(shop.route("more", "tent", 101).await["status"], "unfilled");
    assert_eq!(shop.route("next", "tent", 100).await["status"], "reserved");
}

#[tokio::test]
async fn without_the_state_server_nothing_is_reserved_and_later_nothing_is_oversold() {
    let shop = Shop::routing("routing.state_s = 0.2").await;
    shop.server.signal(Signal::STOP);
    for (order_id, sku, quantity, choice) in [
        ("a", "tent", 100, "air@reno"),
        ("b", "tent", 100, "air@reno"),
        ("c", "battery", 1, "ground@newark"),
    ] {
        let shipment = shop.route(order_id, sku, quantity).await;
        assert_eq!(
            (&*chosen(&shipment), &shipment["status"], &shipment["fallback"]),
            (choice, &json!("unreserved"), &json!("timeout"))
        );
    }
    assert_eq!(shop.ship("c", "confirm").await.refusal(), (409, "wrong_state"));
    shop.server.signal(Signal::CONT);

    eventually(async || shop.count("shipments WHERE status = 'unreserved'").await == 0).await;
    assert_eq!(shop.count("shipments WHERE status = 'reserved'").await, 2);
    eventually(async || {
        [shop.stock("tent").await, shop.stock("battery").await] == [[150, 100], [200, 1]]
    })
    .await;
    shop.call(OPS, "POST /v1/shipments/a/reviewed", Value::Null).await.ok();
    let reviews = shop.get(OPS, "/v1/routing/reviews").await;
    assert_eq!(
        Vec::from_iter(
            reviews["shipments"].as_array().unwrap().iter().map(|shipment| &shipment["order_id"])
        ),
        ["b", "c"]
    );
}

#[tokio::test]
async fn stock_is_replenished_once_and_loading_again_does_not_bring_back_what_was_sold() {
    let shop = Shop::routing("").await;
    shop.route("all", "tent", 150).await;
    shop.ship("all", "confirm").await.ok();
    assert_eq!(shop.call(OPS, "PUT /v1/routing/network", network()).await.ok()["stock_opened"], 0);
    assert_eq!(shop.route("none", "tent", 1).await["status"], "unfilled");
    for _ in 0..2 {
        shop.call(
            DEPOT,
            "POST /v1/routing/stock/tent",
            json!({ "warehouse_id": "reno", "add": 5 }),
        )
        .await
        .ok();
    }
    assert_eq!(shop.route("new", "tent", 2).await["status"], "reserved");
    assert_eq!(shop.stock("tent").await, [5, 2]);
    shop.call(
        DEPOT,
        "POST /v1/routing/stock/tent",
        json!({ "warehouse_id": "reno", "on_hand": 3 }),
    )
    .await
    .ok();
    assert_eq!(shop.stock("tent").await, [3, 2]);
}

#[tokio::test]
async fn a_carriers_bookings_fill_its_day_and_past_days_are_deleted() {
    keep_clear_of_midnight().await;
    let shop = Shop::routing("").await;
    let ships_on = shop.route("a", "mug", 1).await["choice"]["parcels"][0]["ships_on"].take();
    let book = async |ships_on: &Value, booked| {
        let booking = json!({ "carrier_id": "post", "warehouse_id": "newark", "ships_on": ships_on, "booked": booked });
        shop.call(DEPOT, "POST /v1/routing/bookings", json!({ "bookings": [booking] })).await
    };
    assert_eq!(book(&day(-1).into(), 1).await.status, 422);
    let drift = book(&ships_on, 399).await.ok()["departures"][0].take();
    assert_eq!([&drift["drift"], &drift["left"]], [399, 0]);
    assert_eq!(chosen(&shop.route("b", "mug", 1).await), "post@dallas");

    // The counters are set as if a parcel had been picked for yesterday.
    let past = format!("carrier:post:reno:{}", day(-1));
    shop.server
        .client()
        .await
        .call(SetCounter::builder().counter_id(id(&past)).limit(9).build())
        .await
        .unwrap();
    eventually(async || !shop.server.json("counter list --limit 1000").to_string().contains(&past))
        .await;
}

#[tokio::test]
async fn the_planner_prices_a_carrier_that_will_fill() {
    keep_clear_of_midnight().await;
    let mut shop = Shop::routing("routing.plan_s = 0.1").await;
    let mut busy = network();
    busy["forecast"] = (0..24).map(|hour| json!({ "hour": hour, "orders": 100_000_000 })).collect();
    shop.call(OPS, "PUT /v1/routing/network", busy).await.ok();
    shop.add_instance();
    shop.route("first", "mug", 1).await;
    eventually(async || shop.get(OPS, "/v1/routing/plan").await["prices"][0].is_object()).await;
    assert!(
        shop.route("second", "mug", 1).await["choice"]["shadow_price_minor"].as_f64().unwrap()
            > 0.0
    );
}

#[tokio::test]
async fn a_malformed_network_is_refused_whole_by_file_line_and_cause() {
    let (shop, folder) = (Shop::routing("").await, tempfile::tempdir().unwrap());
    let load = format!("hexrank routing load {} --json", folder.path().display());
    for (table, row, cause) in [
        ("warehouses", "rome,41.9,12.5,Rome", "time_zone must be"),
        ("warehouses", "reno,41.9,12.5,UTC", "it repeats an earlier row"),
        ("warehouses", "rome,141.9,12.5,UTC", "lat"),
        ("carriers", "ship,maybe,0.9", "neither yes nor no"),
        ("carriers", "ship,no,90", "from 0 to 1"),
        ("regions", "south,30,-90,7", "the postcode 7 is also that of \"central\""),
        ("stock", "reno,kettle,-4", "quantity"),
        ("stock", "reno,kettles,4", "there is no product \"kettles\""),
        ("pickups", "post,reno,noon,1", "cutoff \"noon\" must be"),
        ("stock", "reno,kettle,\"1,200\"", "quantity \"1,200\" is ambiguous"),
        ("products", "1.23457E+12,kitchen,1,no", "has been rounded by a spreadsheet"),
        ("lanes", "post,reno,north,1,,,2=1", "there is no region \"north\""),
        ("lanes", "post,reno,east,6.10,,,2=1", "base_minor"),
    ] {
        crate::copy_folder(Path::new(&example("network")), folder.path());
        let file = folder.path().join(format!("{table}.csv"));
        let text = fs::read_to_string(&file).unwrap() + row;
        fs::write(file, &text).unwrap();
        let ran = shop.shell(&load);
        ran.assert_failed_with(&format!("{table}.csv: line {}: ", text.lines().count()));
        ran.assert_failed_with(cause);
    }
    let mut wrong = network();
    wrong["lanes"][4]["transit_days"] = "2=0.5 3=0.3".into();
    let answer = shop.call(OPS, "PUT /v1/routing/network", wrong).await;
    assert_eq!(
        answer.json["detail"],
        "lanes[4]: the chances in transit_days add up to 0.80, and not to 1"
    );
    assert_eq!(shop.get(OPS, "/v1/routing/network").await, network());
}

#[test]
fn a_network_that_a_spreadsheet_has_saved_reads_as_the_clean_one() {
    let (clean, folder) = (example("network"), tempfile::tempdir().unwrap());
    for file in fs::read_dir(&clean).unwrap().map(Result::unwrap) {
        let text = fs::read_to_string(file.path()).unwrap();
        let (header, rows) = text.split_once('\n').unwrap();
        let header =
            header.replace('_', " ").replace("warehouse id", "Warehouse ID").replace(',', ";");
        let rows = (rows.replace(',', ";").replace('.', ",").replace(";500\n", ";500,0\n"))
            .replace("0,96\n", "96%\n")
            .replace("15:00", "3:00 PM")
            .replace("0 1 2 3", "\"0, 1, 2, 3\"")
            .replace(";no", ";FALSE");
        let saved = format!("\u{feff}sep=;\nThe network in March;;\n\n{header}\n{rows};;\n")
            .replace('\n', "\r\n");
        fs::write(folder.path().join(file.file_name()), saved).unwrap();
    }
    let read = |folder: &Path| hexrank_orders::read_network(folder).unwrap();
    assert_eq!(read(folder.path()), read(Path::new(&clean)));
}

#[cfg(feature = "loadgen")]
#[tokio::test]
async fn a_flash_sale_sells_exactly_the_stock() {
    let sale = "hexrank load sale --orders 700 --duration-s 1 --stock 333 --json";
    let shop = Shop::open(USUAL).await;
    let report = shop.shell(sale).lines().remove(0);
    assert_eq!([&report["sold"], &report["reserved"]], [333, 333]);
    assert_eq!(shop.count("shipments WHERE status = 'unfilled'").await, 367);
    shop.call(OPS, "PUT /v1/routing/network", network()).await.ok();
    shop.shell(sale).assert_failed_with("the API has a network");
}

#[test]
fn a_simulated_day_is_on_time_and_near_the_bound() {
    let day = run(&["simulate", "routing", "--seed", "1", "--json"], "").lines().remove(0);
    let [on_time, cost, unpriced, bound] =
        ["on_time_rate", "cost_per_order", "cost_without_prices", "cost_lower_bound"]
            .map(|field| day[field].as_f64().unwrap());
    assert!(on_time >= 0.95 && day["oversold"] == 0, "{day}");
    assert!(bound <= cost && cost < unpriced && cost <= 1.02 * bound, "{day}");
}
