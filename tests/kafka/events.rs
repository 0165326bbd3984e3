//! Events to a topic.

use std::time::Duration;

use hexrank_client::{Id, Ping, Timestamp};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::{Message, Offset, TopicPartitionList};
use rustix::process::Signal;

use crate::rig::Rig;
use crate::{TIMEOUT, eventually};

#[tokio::test]
async fn events_are_published_by_key_and_none_is_lost_to_a_crash_or_an_outage() {
    let rig = Rig::start().await;
    let send = async |name| {
        rig.client
            .ping(Ping::new(Id::new(name).unwrap(), Timestamp::now()).at(1.0, 1.0))
            .await
            .unwrap()
    };
    send("before").await;
    let first = rig.spawn("watch", "");
    eventually(async || rig.cursor() == "1\n").await;
    send("ana").await;
    eventually(async || rig.cursor() == "2\n").await;

    rig.mock.as_ref().unwrap().broker_down(1).unwrap();
    send("ben").await;
    tokio::time::sleep(Duration::from_secs(1)).await;
    first.stop(Some(Signal::KILL));
    assert_eq!(rig.cursor(), "2\n");
    let lot = hexrank_client::Area::builder().area_id(Id::new("lot").unwrap());
    let lot =
        lot.outline(hexrank_client::Outline::Circle { lat: 5.0, lng: 5.0, radius_m: 9.0 }).build();
    rig.client.call(hexrank_client::PutAreas::builder().areas([lot]).build()).await.unwrap();
    rig.mock.as_ref().unwrap().broker_up(1).unwrap();

    let _second = rig.spawn("watch --after 0", "");
    assert_eq!(
        rig.published(4),
        [("ana", 2), ("ben", 3), ("lot", 4)].map(|(key, seq)| (key.to_owned(), seq))
    );
}

/// Returns the partitions to which `watch` sends the keys, of the topic's seven.
pub async fn partitions_of(rig: &Rig, flags: &str, keys: [&str; 3]) -> [i32; 3] {
    for key in keys {
        rig.client.ping(Ping::new(Id::new(key).unwrap(), Timestamp::now())).await.unwrap();
    }
    let _watch = rig.spawn(&format!("watch --after 0{flags}"), "");
    let reader: BaseConsumer = rig.settings().set("group.id", "reader").create().unwrap();
    let mut all = TopicPartitionList::new();
    all.add_partition_range("topic", 0, 6);
    all.set_all_offsets(Offset::Beginning).and_then(|()| reader.assign(&all)).unwrap();
    let messages = keys.map(|_| reader.poll(TIMEOUT).unwrap().unwrap());
    keys.map(|key| {
        messages.iter().find(|message| message.key() == Some(key.as_bytes())).unwrap().partition()
    })
}

pub const KEYS: [&str; 3] = ["21", "foobar", "abc"];

/// The hashes are those that Kafka's own tests give for its `murmur2`.
pub fn partitions_in_java() -> [i32; 3] {
    [-973_932_308, -790_332_482, 479_470_107].map(|hash: i32| (hash & i32::MAX) % 7)
}

#[tokio::test]
async fn keys_keep_their_partitions_unless_javas_are_asked_for() {
    let by_crc = KEYS.map(|key| (crc32fast::hash(key.as_bytes()) % 7) as i32);
    assert_ne!(by_crc, partitions_in_java());
    for (flags, expected) in [("", by_crc), (" --partitioner java", partitions_in_java())] {
        assert_eq!(partitions_of(&Rig::start_with(7, "").await, flags, KEYS).await, expected);
    }
}
