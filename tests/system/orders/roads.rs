//! Road times from the real OSRM, on a small map of our own.

use std::fmt::Write;
use std::net::{TcpListener, TcpStream};
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use super::dispatch::{each, to_door};
use super::shop::{HOME, KIM, LEE, MAX, OPS, Shop, Who, deli};
use crate::counterparts::output_of;
use crate::eventually;
use crate::running::Running;

const OSRM: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/target/tools/osrm/osrm");

struct Osrm {
    _process: Running,
    url: String,
    _folder: tempfile::TempDir,
}

/// One street runs north from the deli for 20 steps. Another runs south from a step below it, and
/// is joined to the first only by a way round a lake, of about 4 km.
fn map() -> String {
    let mut xml = "<?xml version='1.0'?><osm version='0.6'>".to_owned();
    let nodes = [(20.0, 0.0), (0.0, 0.0), (0.0, 30.0), (-1.0, 30.0), (-1.0, 0.0), (-20.0, 0.0)];
    for (number, (north, east)) in (1..).zip(nodes) {
        let (lat, lon) = (HOME.0 + north / 1000.0, HOME.1 + east / 1000.0);
        write!(xml, "<node id='{number}' version='1' lat='{lat:.7}' lon='{lon:.7}'/>").unwrap();
    }
    for from in 1..nodes.len() {
        let tag = "<tag k='highway' v='tertiary'/>";
        write!(
            xml,
            "<way id='{from}' version='1'><nd ref='{from}'/><nd ref='{}'/>{tag}</way>",
            from + 1
        )
        .unwrap();
    }
    xml + "</osm>"
}

impl Osrm {
    async fn start(profile: &str, max_table_size: usize) -> Self {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("map.osm"), map()).unwrap();
        let program = |name: &str| {
            let mut command = Command::new(format!("{OSRM}/bin/osrm-{name}"));
            command.current_dir(folder.path()).args(["--threads", "1"]);
            command
        };
        output_of(program("extract").args([
            "--profile",
            &format!("{OSRM}/share/profiles/{profile}.lua"),
            "map.osm",
        ]));
        output_of(program("contract").arg("map.osrm"));
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let flags =
            format!("--ip 127.0.0.1 --port {port} --max-table-size {max_table_size} map.osrm");
        let _process =
            Running::start(program("routed").args(flags.split(' ')).stdout(Stdio::null()));
        let osrm = Self { _process, url: format!("http://127.0.0.1:{port}"), _folder: folder };
        eventually(async || TcpStream::connect(("127.0.0.1", port)).is_ok()).await;
        osrm
    }

    fn settings(&self) -> String {
        format!(
            "dispatch.osrm_url = '{}'\ndispatch.osrm_s = 30\ndispatch.thin_offers = 1\ndispatch.offer_s = 600\n",
            self.url
        )
    }
}

/// Places an order that `first` must be offered, and returns why. The order is then cancelled.
async fn offered_to(shop: &Shop, first: Who<'_>, basket: Value) -> (Value, Vec<f64>) {
    let order = shop.cooking(basket, 0).await;
    shop.offer(first).await;
    let why = shop.rationales(&order).await.pop().unwrap();
    shop.act(OPS, &order, "cancel").await.ok();
    shop.assert_settled().await;
    let minutes = serde_json::from_value(each(&why["candidates"], "travel_minutes")).unwrap();
    (json!([why["by_road"], each(&why["candidates"], "courier_id")]), minutes)
}

#[tokio::test]
#[ignore = "it needs OSRM"]
async fn with_osrm_couriers_go_by_their_own_roads_and_a_place_off_the_map_by_the_straight_line() {
    let (bikes, cars) = (Osrm::start("bicycle", 100).await, Osrm::start("car", 100).await);
    let by_car = format!("dispatch.vehicles = [{{ tag = 'car', osrm_url = '{}' }}]", cars.url);
    let shop = Shop::open(&(bikes.settings() + &by_car)).await;
    shop.ping(KIM, -2).await;
    shop.ping(LEE, 10).await;
    shop.ping_tagged(MAX, 12, &["car"]).await;
    let (why, minutes) = offered_to(&shop, MAX, to_door(5.0)).await;
    assert_eq!(why, json!([true, ["max", "lee", "kim"]]));
    assert!(
        minutes[0] < 3.0 && (4.0..5.0).contains(&minutes[1]) && minutes[2] > 15.0,
        "{minutes:?}"
    );

    // Two steps past the end of the street are 222 m, which add 0.95 minutes to its 8.9.
    for (courier, steps) in [(KIM, 22), (LEE, 20), (MAX, 500)] {
        shop.ping(courier, steps).await;
    }
    let (_, minutes) = offered_to(&shop, LEE, to_door(5.0)).await;
    assert!((0.9..1.0).contains(&(minutes[1] - minutes[0])), "{minutes:?}");
    assert_eq!(shop.metric("osrm_failures_total").await, 0.0);

    // OSRM moves all three to the end of the street, and gives 0 minutes for both couriers.
    let mut off_the_map = deli();
    off_the_map["lat"] = (HOME.0 + 0.2).into();
    shop.call(OPS, "PUT /v1/restaurants/deli", off_the_map).await.ok();
    shop.ping(KIM, 137).await;
    shop.ping(LEE, 202).await;
    let found = offered_to(&shop, LEE, to_door(205.0)).await;
    assert_eq!(found, (json!([false, ["lee", "kim"]]), vec![0.95, 30.02]));
    assert!(
        shop.metric("osrm_failures_total").await >= 1.0
            && shop.metric("osrm_off_map_places_total").await >= 4.0
    );
}

#[tokio::test]
#[ignore = "it needs OSRM"]
async fn with_osrm_a_round_of_full_requests_is_within_the_servers_limit() {
    let osrm = Osrm::start("bicycle", 4).await;
    let shop = Shop::open(&(osrm.settings() + "dispatch.osrm_max_places = 4")).await;
    for number in 1..=5 {
        let (mut restaurant, mut basket) = (deli(), to_door(f64::from(number + 10)));
        restaurant["lat"] = (HOME.0 + f64::from(number) / 1000.0).into();
        shop.call(OPS, &format!("PUT /v1/restaurants/deli_{number}"), restaurant).await.ok();
        basket["restaurant_id"] = format!("deli_{number}").into();
        shop.cooking(basket, 0).await;
    }
    shop.ping(KIM, 0).await;
    let order = shop.offer(KIM).await["orders"][0]["order_id"].take();
    assert_eq!(shop.rationales(order.as_str().unwrap()).await[0]["by_road"], true);
    assert_eq!(shop.metric("osrm_failures_total").await, 0.0);
}
