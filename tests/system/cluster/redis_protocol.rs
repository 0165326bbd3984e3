//! A Redis client that knows one node, and nothing of leaders.

use rustix::process::Signal;

use super::Cluster;
use crate::redis_protocol::{RESP, Redis};

#[tokio::test]
async fn a_redis_client_of_a_follower_reaches_the_leader_and_outlasts_it() {
    let mut cluster = Cluster::start(3, RESP).await;
    let (leader, follower) = cluster.settled().await;
    crate::load_lot(&cluster.client().await, std::time::Duration::from_secs(600)).await;
    let [mut redis, mut reader] = [(); 2].map(|()| Redis::connect(&cluster.node(follower).resp));
    redis.check(
        "GEOADD default -122.386 37.616 ana -> 1
        GEOADD default CH -122.386 37.616 ana -122.386 37.616 bo -> 1
        GEOADD oslo 10.7 59.9 cy -> 1
        GEORADIUS oslo 10.7 59.9 1 km -> [cy]
        ZRANGE queue:lot 0 -1 -> [ana bo]",
    );
    let reserve = r#"reserve_next {"area_id":"lot","ttl_s":300} a-key"#;
    let reserved = redis.hx(reserve);
    let events = redis.hx(r#"list_events {"after":0}"#);
    let last = &events["events"].as_array().unwrap().last().unwrap()["seq"];
    reader.send(&[format!("XREAD BLOCK 0 COUNT 1 STREAMS events {last}-0")]);

    cluster.node(leader).stop(Signal::KILL);
    // An election may outlast the time for which a node holds a command.
    crate::eventually(async || !redis.ask("ZCARD queue:lot").starts_with("-TRYAGAIN")).await;
    assert_eq!(redis.hx(reserve), reserved);
    redis.check(
        "GEOADD default -122.386 37.616 dee -> 1
        ZRANGE queue:lot 0 -1 -> [ana bo dee]",
    );
    let next = reader.next();
    assert!(next.starts_with(&format!("[[events [[{}-0 ", last.as_u64().unwrap() + 1)), "{next}");
}
