//! Sound inputs for each target, from which the fuzzers start.

use std::fs;
use std::path::Path;

use hexrank_protocol::codec::Decoder;
use hexrank_protocol::wire::{FrameWriter, Hello};
use hexrank_protocol::{Request, Timestamp};
use hexrank_server::Config;
use hexrank_server::replay::Replay;
use hexrank_server::replay::rig::Rig;
use hexrank_testkit::{Dispatcher, Namespace, Step};
use rand::SeedableRng;
use rand::rngs::StdRng;

fn file(path: &str) -> Vec<u8> {
    fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join(path)).unwrap()
}

fn vectors(name: &str) -> Vec<(String, Vec<u8>)> {
    let text = String::from_utf8(file(&format!("protocol/tests/{name}.txt"))).unwrap();
    let pairs = text.split("\n\n").skip(1).map(|vector| vector.split_once('\n').unwrap());
    pairs.map(|(value, digits)| (value.to_owned(), hex::decode(digits.trim()).unwrap())).collect()
}

fn busy_namespace() -> Vec<Request> {
    let (at, mut random) =
        (|ms: i64| Timestamp::from_unix_ms(1_700_000_000_000 + ms), StdRng::seed_from_u64(0));
    let mut dispatcher = Dispatcher::new(0, 0, 1000..9000);
    let arrivals = (0..3).map(|courier| Step::Arrive { courier, at: at(1) });
    let steps = arrivals.chain((0..12).map(|_| dispatcher.command(&mut random)));
    Namespace(0)
        .setup_requests(at(0))
        .into_iter()
        .chain(steps.map(|step| Namespace(0).request(step)))
        .collect()
}

fn snapshot_in_format_2() -> Vec<u8> {
    let mut replay = Replay::new(Config::default(), Vec::new()).unwrap();
    for request in busy_namespace() {
        replay.perform(Timestamp::from_unix_ms(1_700_000_000_001), request);
    }
    Rig(replay).snapshot()
}

fn with_lengths(requests: impl Iterator<Item = Vec<u8>>) -> Vec<u8> {
    requests
        .flat_map(|bytes| Some([vec![bytes.len().try_into().ok()?, 0], bytes].concat()))
        .flatten()
        .collect()
}

fn frame(body: &[u8]) -> Vec<u8> {
    let header = |len: usize| [&(len as u32 + 8).to_le_bytes()[..], &[1; 8]].concat();
    [&header(body.len() + 12), &header(body.len()), body].concat()
}

pub fn samples(target: &str) -> Vec<Vec<u8>> {
    let [in_version_1, in_version_2] = ["vectors", "vectors-2"]
        .map(|name| move || vectors(name).into_iter().map(|(_, bytes)| bytes));
    let encoded = || in_version_1().chain(in_version_2());
    match target {
        "frames" => {
            let hello = FrameWriter::after_handshake(&Hello::new(7)).unsent().to_vec();
            encoded().map(|bytes| frame(&bytes).repeat(2)).chain([hello]).collect()
        }
        "requests" => {
            let namespace = with_lengths(busy_namespace().iter().map(|request| borsh::to_vec(request).unwrap()));
            let is_request = |bytes: &Vec<u8>| borsh::from_slice::<Request>(bytes).is_ok() || Decoder::strict(bytes).read_whole::<Request>().is_ok();
            let requests = || encoded().filter(is_request);
            let alone = requests().map(|bytes| with_lengths([bytes].into_iter()));
            alone.chain([with_lengths(requests().chain(requests())), namespace]).collect()
        }
        "log" => {
            let call = |bytes: Vec<u8>| [&[0; 24][..], &[4, 0], &bytes[1..], &[0]].concat();
            let call_in_format_2 = |bytes: Vec<u8>| [&[0; 25][..], &[4, 0], &bytes[1..], &[0]].concat();
            let is_command = |bytes: &Vec<u8>| bytes[0] == 2;
            let entries = in_version_1().filter(is_command).map(call).chain(in_version_2().filter(is_command).map(call_in_format_2));
            entries.chain([file("tests/fixtures/format-1/killed/decisions-0000000001.log"), vec![3, 50, 1]]).collect()
        }
        "snapshot" => {
            let backup = file("tests/fixtures/format-1/backup");
            vec![backup[42..].to_vec(), backup[..100].to_vec(), snapshot_in_format_2()]
        }
        "pings" => vec![
            file("examples/pings.csv"),
            b"driver_id;event_ts;lat;lng;tags\r\n\"a\";2024-03-10 02:30:00;1,5;2;van\r\n".to_vec(),
            br#"{"courier_id":7,"event_ts":"2024-01-01T00:00:00.5+02:00","lat":1,"lng":2e1,"tags":["a"],"accuracy_m":3}"#.to_vec(),
        ],
        "areas" => vec![file("examples/areas.geojson"), file("tests/fixtures/format-1/areas.geojson")],
        "script" => {
            let line = |(value, _): (String, _)| {
                let (name, json) = value.split_once(' ').unwrap();
                let snake = name.chars().flat_map(|letter| letter.is_uppercase().then_some('_').into_iter().chain(letter.to_lowercase()));
                format!(r#"{{"at":1700000000,"{}":{json}}}"#, String::from_iter(snake.skip(1))).into_bytes()
            };
            vectors("vectors-2").into_iter().map(line).chain([file("examples/script.jsonl")]).collect()
        }
        "resp" => {
            let lines = [
                "GEOADD sf NX CH 1 2 a 1.01 2 b",
                "GEOADD sf 1 2.01 a",
                "GEOSEARCH sf FROMMEMBER a BYBOX 9 9 km DESC COUNT 2 ANY WITHCOORD WITHDIST WITHHASH",
                "GEORADIUS sf 1 2 5 mi",
                "HELLO 3 AUTH default x SETNAME y",
                "GEODIST sf a b ft",
                "GEOHASH sf a c",
                "ZSCAN sf 0 MATCH [^b]* COUNT 5",
                "ZRANGE sf:queue:lot -3 9 REV WITHSCORES",
                "ZREM sf a",
                r#"HX set_status {"courier_id":"b","status":"offline","expected_version":1} key FLEET sf"#,
                "EXISTS sf events queue:lot",
                "XREAD COUNT 2 BLOCK 5 STREAMS sf:events 1-0",
            ];
            let array = |line: &&str| redis::pack_command(&Vec::from_iter(line.split(' ').map(|word| word.as_bytes().to_vec())));
            vec![lines.iter().flat_map(array).collect(), (lines.join("\r\n") + "\r\n").into_bytes()]
        }
        _ => vec![file("examples/hexrank.toml")],
    }
}
