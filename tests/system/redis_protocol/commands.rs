//! What has no counterpart in Valkey: operations, events, and the stated differences.

use std::collections::{BTreeSet, HashMap};
use std::io::{Read, Write};
use std::net::TcpStream;

use rustix::process::Signal;

use super::{RESP, Redis, server_with_lot};
use crate::{Served, eventually};

/// A stream's entry: its id and its fields.
type Entry = (String, HashMap<String, String>);

#[test]
fn the_port_is_off_unless_it_is_asked_for() {
    assert_eq!(Served::start().resp, "");
}

#[tokio::test]
async fn hx_performs_operations_and_a_key_gets_the_first_outcome() {
    let (server, mut redis) = server_with_lot("").await;
    redis.check("GEOADD default -122.386 37.616 ana -122.386 37.6161 bo -> 2");
    let reserve = r#"reserve_next {"area_id":"lot","jobs":["ride"]} first-try"#;
    let reserved = redis.hx(reserve);
    assert_eq!((&reserved["courier_id"], &reserved), (&"ana".into(), &redis.hx(reserve)));
    redis.hx(&format!(r#"accept_offer {{"offer_id":{}}}"#, reserved["offer_id"]));
    assert_eq!(server.json("courier show ana")["status"], "assigned");
    redis.check(
        r#"ZRANGE queue:lot 0 -1 -> [bo]
        GEOSEARCH default FROMMEMBER ana BYRADIUS 1 km -> [bo]
        ZCARD default -> 2
        HX set_status {"courier_id":"bo","status":"offline","expected_version":99} -> -VERSION_MISMATCH ...
        HX get_courier {"courier_id":"bo"} a-key -> -ERR only a command takes an idempotency key
        HX get_courier {"courier":"bo"} -> -ERR get_courier...
        HX get_courier { -> -ERR it is not JSON...
        HX fly {} -> -ERR there is no operation "fly"
        HX put_fleet {"name":"oslo"} -> {"name":"oslo"...
        HX get_courier {"courier_id":"bo"} FLEET oslo -> -NOT_FOUND ...
        HX list_areas FLEET oslo -> {"items":[]...
        HX list_areas -> {"items":[{"area_id":"lot"..."#,
    );
}

#[tokio::test]
async fn a_pipeline_takes_effect_in_its_order() {
    let (_server, mut redis) = server_with_lot("").await;
    let round = [
        ("GEOADD default -122.386 37.616 ana", "1"),
        ("ZRANK queue:lot ana", "0"),
        (
            r#"HX set_status {"courier_id":"ana","status":"on_trip","expected_status":"available"}"#,
            "{",
        ),
        ("GEORADIUS default -122.386 37.616 1 km", "[]"),
        (
            r#"HX set_status {"courier_id":"ana","status":"available","expected_status":"on_trip"}"#,
            "{",
        ),
        ("GEOADD default CH -122.386 37.6161 ana", "1"),
        ("ZREM default ana ana", "1"),
        ("ZCARD queue:lot", "0"),
    ];
    redis.send(&round.map(|(command, _)| command).repeat(50));
    for (command, start) in round.repeat(50) {
        let reply = redis.next();
        assert!(reply.starts_with(start), "{command} got {reply}");
    }
}

#[tokio::test]
async fn positions_expire_and_a_removal_outlasts_a_restart() {
    let (mut server, mut redis) = server_with_lot("").await;
    redis.check(
        r#"GEOADD default -122.386 37.616 ana -122.386 37.616 bo -> 2
        ZREM default ana nobody -> 1
        HX get_courier {"courier_id":"nobody"} -> -NOT_FOUND ...
        HX put_fleet {"name":"brief","settings":{"pings":{"position_ttl_s":1}}} -> {...
        GEOADD brief 10 50 cy -> 1"#,
    );
    eventually(async || redis.ask("GEOPOS brief cy") == "[nil]").await;
    redis.check("EXISTS brief default -> 1 \n GEOADD brief 10 50 cy -> 1");
    assert!(server.stop(Signal::TERM).success());
    server.resume().unwrap();
    Redis::connect(&server.resp).check(
        "GEOPOS default ana bo -> [nil [-122.386 37.616]]
        ZRANGE default:queue:lot 0 -1 -> [bo]",
    );
}

#[test]
fn a_removed_courier_leaves_its_fences() {
    let server = Served::configured(RESP);
    server.json(&format!("fences load {}", crate::example("fences.geojson")));
    let mut redis = Redis::connect(&server.resp);
    for (command, inside) in [("GEOADD default -122.4 37.77 ana", 1), ("ZREM default ana", 0)] {
        assert_eq!(redis.ask(command), "1");
        let page = redis.hx(r#"couriers_in_fence {"fence_id":"toll"}"#);
        assert_eq!(page["items"].as_array().unwrap().len(), inside);
    }
}

#[tokio::test]
async fn xread_waits_for_an_event_and_resumes_after_a_restart() {
    let (mut server, mut redis) = server_with_lot("").await;
    let read = |redis: &mut Redis| {
        let reply = redis.0.recv_response().unwrap();
        let mut streams: Vec<(String, Vec<Entry>)> = redis::from_redis_value(reply).unwrap();
        streams.remove(0).1
    };
    redis.check("XREAD BLOCK 20 STREAMS events $ -> nil");
    redis.send(&["XREAD STREAMS events 0"]);
    let mut last_id = read(&mut redis).pop().unwrap().0;

    redis.send(&[format!("XREAD BLOCK 0 COUNT 1 STREAMS events {last_id}")]);
    Redis::connect(&server.resp)
        .check("GEOADD default -122.386 37.616 ana -122.386 37.616 bo -> 2");
    let mut events = read(&mut redis);
    assert_eq!(events.len(), 1);
    last_id.clone_from(&events[0].0);
    server.stop(Signal::KILL);
    server.resume().unwrap();
    let mut redis = Redis::connect(&server.resp);
    redis.send(&[format!("XREAD STREAMS default:events {last_id}")]);
    events.extend(read(&mut redis));
    let joins = events.iter().filter(|(_, event)| event["type"] == "joined");
    assert!(joins.map(|(_, event)| &event["courier_id"]).eq(["ana", "bo"]), "{events:?}");
    assert!(events.iter().all(|(id, event)| *id == format!("{}-0", event["seq"])));
}

#[test]
fn a_scan_in_pages_finds_each_courier_once() {
    let server = Served::configured(RESP);
    let mut redis = Redis::connect(&server.resp);
    redis.pipeline(&Vec::from_iter(
        (0..350).map(|number| format!("GEOADD cph 12.5 55.6 c{number}")),
    ));
    let mut scan = redis::cmd("ZSCAN");
    let members =
        scan.arg("cph").cursor_arg(0).clone().iter::<(String, f64)>(&mut redis.0).unwrap();
    let names = Vec::from_iter(members.map(|member| member.unwrap().0));
    assert_eq!((names.len(), BTreeSet::from_iter(&names).len()), (350, 350));
    redis.check("ZSCAN cph 12345 -> -ERR invalid cursor");
}

#[tokio::test]
async fn what_cannot_be_done_is_refused_with_advice_and_changes_nothing() {
    let (_server, mut redis) = server_with_lot("").await;
    redis.check(
        "SET lock 1 NX -> -ERR unknown command 'SET'. There are no keys of your own...
        EXPIRE default 5 -> -ERR unknown command 'EXPIRE'. Positions expire by themselves...
        SELECT 1 -> -ERR DB index is out of range...
        GEORADIUS default 1 1 1 km STORE near -> -ERR a result cannot be stored...
        GEOADD queue:lot 1 1 ana -> -WRONGTYPE ...
        ZRANGE default 0 -1 -> -WRONGTYPE ...
        GEOADD default 1 1 ana 200 1 bo -> -ERR invalid longitude,latitude pair...
        MULTI -> OK
        GEOADD default 1 1 ana -> -ERR nothing from MULTI to EXEC is applied. There are no transactions...
        DISCARD -> OK",
    );
    redis.send(&["MULTI", "GEOADD default 1 1 ana", "EXEC", "ZCARD default"]);
    let replies = [(); 4].map(|()| redis.next().split(' ').next().unwrap().to_owned());
    assert_eq!(replies, ["OK", "-ERR", "-EXECABORT", "0"]);
}

#[test]
fn bytes_that_are_no_command_end_the_connection_after_the_earlier_replies() {
    let server = Served::configured(RESP);
    let too_long = "*2\r\n$4\r\nECHO\r\n$2000000\r\n";
    for bad in
        ["*1\r\n:5\r\n", too_long, "POST / HTTP/1.1\r\nHost: a\r\n\r\nGEOADD default 1 1 bo\r\n"]
    {
        let (mut socket, mut replies) = (TcpStream::connect(&server.resp).unwrap(), String::new());
        socket
            .write_all(format!("ZREM default ana\r\nGEOADD default 1 1 ana\r\n{bad}").as_bytes())
            .unwrap();
        socket.read_to_string(&mut replies).unwrap();
        assert!(
            replies.contains("\r\n:1\r\n-ERR Protocol error") && replies.lines().count() == 3,
            "{replies}"
        );
    }
}
