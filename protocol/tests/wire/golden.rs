use hexrank_protocol::codec::{self, Codec, Decoder};
use hexrank_protocol::wire::Version;
use hexrank_protocol::{
    self as protocol, ClusterOperation, Command, Millis, Page, Query, Reply, Request, Stale,
};
use serde_json::{from_str, from_value, json};

use crate::vectors;

/// `None` if the name is that of a reply.
pub fn request(name: &str, json: &str) -> Option<Request> {
    if name == "Stale" {
        let query: protocol::FindQueues = from_str(json).unwrap();
        return Some(Stale::new(Millis::new(1500), query).into());
    }
    let words = name.split_inclusive(|_| true).map(|letter| match letter.to_lowercase() {
        lower if lower == letter => lower,
        lower => format!("_{lower}"),
    });
    let operation =
        json!({ &String::from_iter(words)[1..]: from_str::<serde_json::Value>(json).unwrap() });
    (from_value::<Query>(operation.clone()).map(Request::from))
        .or_else(|_| from_value::<Command>(operation.clone()).map(Request::from))
        .or_else(|_| from_value::<ClusterOperation>(operation).map(Request::from))
        .ok()
}

pub fn reply(name: &str, json: &str) -> Reply {
    macro_rules! parse {
        ($($kind:ident)*; $($page:ident of $item:ident)*) => {
            match name {
                $(stringify!($kind) => from_str::<protocol::$kind>(json).unwrap().into(),)*
                $(stringify!($page) => from_str::<Page<protocol::$item>>(json).unwrap().into(),)*
                "Aged" => reply("QueuesFound", json).aged(40),
                _ => panic!("no such type as {name}"),
            }
        };
    }
    parse! {
        Refusal PingResult Nearest CellCounts Courier Queue Reservation Area AreaSummary
        AreasLoaded Offer Job Counter Reconciled Hold Lease Events NearestOffers EventBatch
        Place Expiry BackupPart QueuesFound Cluster Fleet Erasure FencesLoaded FenceSummary
        QueueChanges AreasTried;
        LocatedPage of Located AreaPage of AreaSummary OfferPage of Offer JobPage of Job
        CounterPage of Counter HoldPage of Hold LeasePage of Lease EventPage of Event
        FleetPage of Fleet AuditPage of AuditEntry TagPage of Tag FencePage of FenceSummary
        CourierInFencePage of CourierInFence
    }
}

#[track_caller]
fn assert_version_1<T>(value: T, bytes: &[u8])
where
    T: borsh::BorshSerialize + borsh::BorshDeserialize + PartialEq + std::fmt::Debug,
{
    assert_eq!(borsh::to_vec(&value).unwrap(), bytes, "{value:?}");
    assert_eq!(borsh::from_slice::<T>(bytes).unwrap(), value);
    assert!((0..bytes.len()).all(|len| borsh::from_slice::<T>(&bytes[..len]).is_err()));
}

#[test]
fn every_value_has_its_golden_bytes_in_version_1() {
    for (name, json, bytes) in vectors(Version::V1) {
        match request(name, json) {
            Some(request) => assert_version_1(request, &bytes),
            None => assert_version_1(reply(name, json), &bytes),
        }
    }
}

#[track_caller]
fn assert_version_2<T: Codec + PartialEq + std::fmt::Debug>(value: T, bytes: &[u8]) {
    let hex = |bytes: &[u8]| String::from_iter(bytes.iter().map(|byte| format!("{byte:02x}")));
    assert_eq!(hex(&codec::to_vec(&value)), hex(bytes), "{value:?}");
    assert_eq!(Decoder::strict(bytes).read_whole::<T>().unwrap(), value);
    assert!((0..bytes.len()).all(|len| Decoder::lenient(&bytes[..len]).read_whole::<T>().is_err()));
}

#[test]
fn every_value_has_its_golden_bytes_in_version_2() {
    for (name, json, bytes) in vectors(Version::V2) {
        match request(name, json) {
            Some(request) => assert_version_2(request, &bytes),
            None => assert_version_2(reply(name, json), &bytes),
        }
    }
}

/// A ping's JSON lacks some of its fields, so it is not among the vectors.
#[test]
fn a_pings_tagged_fields_have_their_golden_bytes() {
    let mut ping = hexrank_protocol::Ping::new(1, hexrank_protocol::Timestamp::from_unix_ms(2));
    (ping.heading_deg, ping.speed_mps, ping.is_latest, ping.drops_position) =
        (Some(2.0), Some(-2.0), true, true);
    let number = |last| [9, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, last];
    let (fixed, flags) =
        ([1, b'1', 2, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0], [3, 1, 0, 0, 0, 1, 4, 1, 0, 0, 0, 1, 0]);
    assert_version_2(
        ping,
        &[&fixed[..], &[1], &number(0x40), &[2], &number(0xc0), &flags].concat(),
    );
}
