//! Seeded random commands go to Valkey and to hexrank, and the replies agree within the stated differences.

use std::collections::BTreeMap;
use std::process::{Child, Command, Stdio};

use hexrank_client::ReadQueue;
use hexrank_testkit::effort;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use redis::Value;

use super::{Redis, server_with_lot, shown};
use crate::{eventually, id};

const UNITS: [(&str, f64); 4] = [("m", 1.0), ("KM", 1000.0), ("ft", 0.3048), ("mi", 1609.34)];
/// Valkey's sphere is 0.03% larger.
const SPHERE_ERROR: f64 = 0.0003;
/// Valkey moves a point to the centre of a cell that is 0.6 m wide.
const GRID_ERROR_M: f64 = 0.7;
/// Longitudes and latitudes of cities: an ordinary one, one far north, and one on the antimeridian.
const CITIES: [(f64, f64); 3] = [(-58.4, -34.6), (15.6, 78.2), (179.99, -16.8)];
const MALFORMED: [&str; 14] = [
    "GEOADD KEY 1 2",
    "GEOADD KEY 181 2 m1",
    "GEOADD KEY x 2 m1",
    "GEOADD KEY NX XX 1 2 m1",
    "GEOADD KEY 1 2 m1 3",
    "GEODIST KEY m1 m2 yards",
    "GEORADIUS KEY 1 2 -1 m",
    "GEORADIUS KEY 1 2 1 m COUNT 0",
    "GEOSEARCH KEY FROMLONLAT 1 2 BYRADIUS 1 m ANY",
    "GEOSEARCH KEY FROMLONLAT 1 2 BYRADIUS 1 m BYBOX 1 1 m",
    "GEOSEARCH KEY FROMLONLAT 1 2 ASC WITHDIST",
    "ZRANGE queue:lot a 1",
    "ZSCAN KEY x",
    "ZCARD",
];

struct Valkey(Child);

impl Drop for Valkey {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

/// How two replies may differ, apart from rounding.
#[derive(Clone, Copy, PartialEq)]
enum Freedom {
    None,
    Order,
    /// With `ANY`, each side may choose other members.
    Choice,
    Scan,
}

struct Case {
    command: String,
    freedom: Freedom,
    unit_m: f64,
}

/// Makes commands, and follows the positions so as to ask nothing that the sphere's size would decide.
struct Generator {
    random: StdRng,
    key: String,
    city: (f64, f64),
    positions: BTreeMap<String, (f64, f64)>,
}

fn distance_m((lng, lat): (f64, f64), (to_lng, to_lat): (f64, f64)) -> f64 {
    let haversine = |degrees: f64| (degrees.to_radians() / 2.0).sin().powi(2);
    let across = lat.to_radians().cos() * to_lat.to_radians().cos() * haversine(lng - to_lng);
    2.0 * 6_371_009.0 * (haversine(lat - to_lat) + across).sqrt().asin()
}

fn is_near(one_m: f64, other_m: f64) -> bool {
    (one_m - other_m).abs() <= 2.0 * GRID_ERROR_M + SPHERE_ERROR * one_m
}

impl Generator {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        *choices.choose(&mut self.random).unwrap()
    }

    fn member(&mut self) -> String {
        format!("m{}", self.random.random_range(0..20))
    }

    fn members(&mut self) -> Vec<String> {
        (0..self.pick(&[1, 1, 2, 3])).map(|_| self.member()).collect()
    }

    fn position(&mut self) -> (f64, f64) {
        let mut near = |degrees: f64| degrees + self.random.random_range(-0.05..0.05);
        let (lng, lat) = (near(self.city.0), near(self.city.1));
        let rounded = |degrees: f64| (degrees * 1e6).round() / 1e6;
        (rounded(if lng > 180.0 { lng - 360.0 } else { lng }), rounded(lat))
    }

    fn next(&mut self) -> Option<Case> {
        let (key, (unit, unit_m), mut freedom) =
            (self.key.clone(), self.pick(&UNITS), Freedom::None);
        let command = match self.random.random_range(0..20) {
            0..5 => self.geoadd(),
            5 => {
                let members = self.members();
                self.positions.retain(|member, _| !members.contains(member));
                format!("ZREM {key} {}", members.join(" "))
            }
            6 => {
                format!("{} {key} {}", self.pick(&["GEOPOS", "GEOHASH"]), self.members().join(" "))
            }
            7 => format!("GEODIST {key} {} {} {unit}", self.member(), self.member()),
            8 => self
                .pick(&["ZCARD KEY", "TYPE KEY", "EXISTS KEY none KEY", "ZSCORE KEY m1"])
                .replace("KEY", &key),
            9 => {
                freedom = Freedom::Scan;
                format!(
                    "ZSCAN {key} 0{}",
                    self.pick(&["", " COUNT 500", " MATCH m1*", " MATCH m[2-5]", " MATCH m?"])
                )
            }
            10 => self.pick(&MALFORMED).replace("KEY", &key),
            11..14 => self.queue_read(),
            _ => return self.search(unit, unit_m),
        };
        Some(Case { command, freedom, unit_m })
    }

    fn geoadd(&mut self) -> String {
        let options = self.pick(&["", "", "", " NX", " XX", " CH", " xx ch", " CH NX"]);
        let mut command = format!("GEOADD {}{options}", self.key);
        for member in self.members() {
            let old = self.positions.get(&member).copied();
            let (lng, lat) =
                old.filter(|_| self.random.random_bool(0.3)).unwrap_or_else(|| self.position());
            command += &format!(" {lng} {lat} {member}");
            if !options.to_uppercase().contains(if old.is_some() { "NX" } else { "XX" }) {
                self.positions.insert(member, (lng, lat));
            }
        }
        command
    }

    fn queue_read(&mut self) -> String {
        let [start, stop] = [(); 2].map(|()| self.random.random_range(-12..12));
        let forms = [
            "ZRANGE KEY RANKS",
            "ZRANGE KEY RANKS WITHSCORES",
            "ZRANGE KEY RANKS REV",
            "ZREVRANGE KEY RANKS WITHSCORES",
            "ZRANK KEY WHO",
            "ZRANK KEY WHO WITHSCORE",
            "ZSCORE KEY WHO",
            "ZCARD KEY",
            "TYPE KEY",
        ];
        (self.pick(&forms).replace("KEY", self.pick(&["queue:lot", "queue:lot", "queue:none"])))
            .replace("RANKS", &format!("{start} {stop}"))
            .replace("WHO", &format!("q{start}"))
    }

    fn search(&mut self, unit: &str, unit_m: f64) -> Option<Case> {
        let (member, is_from_member, is_box) =
            (self.member(), self.pick(&[true, false]), self.pick(&[true, false, false]));
        let centre = self
            .positions
            .get(&member)
            .copied()
            .filter(|_| is_from_member)
            .unwrap_or_else(|| self.position());
        let [reach_m, height_m] = [(); 2].map(|()| self.random.random_range(100.0..7000.0));
        let mut distances =
            Vec::from_iter(self.positions.values().map(|at| distance_m(centre, *at)));
        distances.sort_by(f64::total_cmp);
        let is_on_edge = |at: &(f64, f64)| match is_box {
            true => {
                is_near(distance_m((centre.0, at.1), *at), reach_m)
                    || is_near(distance_m((centre.0, at.1), centre), height_m)
            }
            false => is_near(distance_m(centre, *at), reach_m),
        };
        if distances.windows(2).any(|pair| is_near(pair[0], pair[1]))
            || self.positions.values().any(is_on_edge)
        {
            return None;
        }

        let (key, read_only) = (self.key.clone(), self.pick(&["", "_RO"]));
        let (from, by, point) = match is_from_member {
            true => ("FROMMEMBER", "BYMEMBER", member),
            false => ("FROMLONLAT", "", format!("{} {}", centre.0, centre.1)),
        };
        let [reach, height] = [reach_m / unit_m, height_m / unit_m];
        let mut command = match (is_box, self.pick(&[true, false])) {
            (true, _) => format!(
                "GEOSEARCH {key} {from} {point} BYBOX {} {} {unit}",
                2.0 * reach,
                2.0 * height
            ),
            (false, true) => {
                format!("GEOSEARCH {key} {from} {point} BYRADIUS {reach} {unit} {from} {point}")
            }
            (false, false) => format!("GEORADIUS{by}{read_only} {key} {point} {reach} {unit}"),
        };
        let (order, count) = (
            self.pick(&["", " ASC", " desc"]),
            self.pick(&["", " COUNT 1", " COUNT 4", " COUNT 3 ANY"]),
        );
        for option in [" WITHDIST", " WITHCOORD", " WITHHASH"] {
            command += self.pick(&[option, ""]);
        }
        let freedom = match (order, count) {
            (_, " COUNT 3 ANY") => Freedom::Choice,
            ("", "") => Freedom::Order,
            _ => Freedom::None,
        };
        Some(Case { command: command + order + count, freedom, unit_m })
    }
}

impl Case {
    fn normal(&self, reply: Value) -> Value {
        match (self.freedom, reply) {
            (Freedom::Order, Value::Array(mut items)) => {
                items.sort_by_key(|item| shown(item).split(' ').next().unwrap().to_owned());
                Value::Array(items)
            }
            (Freedom::Choice, Value::Array(items)) => Value::Int(items.len() as i64),
            (Freedom::Scan, reply) => {
                let page: (u64, BTreeMap<String, u64>) = redis::from_redis_value(reply).unwrap();
                Value::SimpleString(format!("{page:?}"))
            }
            (_, reply) => reply,
        }
    }

    /// Only distances, which have four decimals, and coordinates may differ at all.
    fn agrees(&self, ours: &Value, theirs: &Value) -> bool {
        match (ours, theirs) {
            (Value::Array(ours), Value::Array(theirs)) => {
                ours.len() == theirs.len()
                    && ours.iter().zip(theirs).all(|(ours, theirs)| self.agrees(ours, theirs))
            }
            (Value::ServerError(ours), Value::ServerError(theirs)) => ours.code() == theirs.code(),
            (Value::BulkString(_), Value::BulkString(_)) | (Value::Double(_), Value::Double(_))
                if ours != theirs =>
            {
                let texts = [ours, theirs].map(shown);
                let is_distance = texts.iter().all(|text| {
                    text.split_once('.').is_some_and(|(_, decimals)| decimals.len() == 4)
                });
                let [Ok(ours), Ok(theirs)] = texts.map(|text| text.parse::<f64>()) else {
                    return false;
                };
                let allowed = if is_distance {
                    GRID_ERROR_M / self.unit_m + SPHERE_ERROR * ours + 1e-4
                } else {
                    3e-6
                };
                (ours - theirs).abs() <= allowed
            }
            _ => ours == theirs,
        }
    }
}

#[tokio::test]
#[ignore = "it needs Valkey's server program in HEXRANK_TEST_PEER"]
async fn random_commands_agree_with_valkey() {
    let (server, mut redis) = server_with_lot("").await;
    let socket = server.folder.path().join("valkey.sock");
    let mut command = Command::new(std::env::var("HEXRANK_TEST_PEER").unwrap());
    command.args(["--port", "0", "--save", "", "--unixsocket"]).arg(&socket).stdout(Stdio::null());
    let _valkey = Valkey(command.spawn().unwrap());
    let urls = [format!("redis://{}", server.resp), format!("redis+unix://{}", socket.display())];
    eventually(async || Redis::open(&urls[1]).is_ok()).await;

    redis.pipeline(&Vec::from_iter(
        (0..9).map(|number| format!("GEOADD default -122.386 37.616 q{number}")),
    ));
    let queue =
        server.client().await.call(ReadQueue::builder().area_id(id("lot")).build()).await.unwrap();
    let members = queue
        .couriers
        .iter()
        .map(|member| format!(" {} {}", member.joined_at.unix_ms(), member.courier_id));
    Redis::open(&urls[1])
        .unwrap()
        .check(&format!("ZADD queue:lot{} -> 9", String::from_iter(members)));

    for seed in 0..effort("HEXRANK_SEEDS", 30) {
        let mut sides = urls
            .each_ref()
            .map(|url| Redis::open(&format!("{url}?protocol={}", 2 + seed % 2)).unwrap());
        let (random, city) = (StdRng::seed_from_u64(seed), CITIES[seed as usize % 3]);
        let mut generator =
            Generator { random, key: format!("city-{seed}"), city, positions: BTreeMap::new() };
        for _ in 0..60 {
            let cases =
                Vec::from_iter((0..generator.pick(&[1, 5, 30])).filter_map(|_| generator.next()));
            let commands = Vec::from_iter(cases.iter().map(|case| &case.command));
            if cases.is_empty() {
                continue;
            }
            let [ours, theirs] = sides.each_mut().map(|side| side.pipeline(&commands));
            for (case, (ours, theirs)) in cases.iter().zip(ours.into_iter().zip(theirs)) {
                let (ours, theirs) = (case.normal(ours), case.normal(theirs));
                assert!(
                    case.agrees(&ours, &theirs),
                    "seed {seed}: {}\nhexrank {ours:?}\nValkey {theirs:?}",
                    case.command
                );
            }
        }
    }
}
