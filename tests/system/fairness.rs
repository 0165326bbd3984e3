//! Places, histories, exports and operators' actions through each way in, and across a crash.

use std::time::Duration;

use hexrank_client::{BaseStatus, Id, Ping, Timestamp};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::{Served, load_lot, put_in_lot};

const HOUR: Duration = Duration::from_secs(3600);

async fn served_queue(len: u64) -> Served {
    let server = Served::start();
    let client = server.client().await;
    load_lot(&client, HOUR).await;
    put_in_lot(&client, 1..=len).await;
    server
}

fn column(rows: &Value, name: &str) -> String {
    let cells: Vec<_> =
        rows.as_array().unwrap().iter().map(|row| row[name].as_str().unwrap()).collect();
    cells.join(" ")
}

#[tokio::test]
async fn an_operators_commands_survive_a_kill() {
    let mut server = served_queue(3).await;
    for line in [
        "move lot 3 1",
        "pass grant lot 1 --ttl-s 600",
        "pass grant lot 2 --ttl-s 600",
        "pass revoke lot 2",
        "pause lot",
        "resume lot",
        "expiry freeze",
    ] {
        server.json(&format!("{line} --author eve --reason why"));
    }
    server.stop(Signal::KILL);
    server.resume().unwrap();
    assert_eq!(column(&server.json("queue lot --all")["couriers"], "courier_id"), "3 1 2");
    assert_eq!(server.json("queue lot --all --waitlist")["couriers"], json!([]));
    let place = server.json("place 1");
    assert_eq!(
        (&place["position"], column(&place["passes"], "area_id")),
        (&json!(2), "lot".into())
    );
    assert_eq!(
        column(&server.json("history courier 2")["items"], "reason"),
        "dwelled created cancelled"
    );
    assert!(
        column(&server.json("history area lot")["items"], "reason").ends_with("paused resumed")
    );
    assert_eq!(server.json("expiry show")["by"]["author"], "eve");
    assert_eq!(server.json("expiry thaw --author eve --reason over")["frozen"], false);
    server.run("reserve-next lot --tags van").assert_failed_with("nobody_free");
    server.run("queue nowhere --all").assert_failed_with("not_found");
}

#[tokio::test]
async fn http_has_the_same() {
    let server = served_queue(3).await;
    let lot = "pickup-areas/lot";
    for (path, mut body) in [
        (format!("{lot}/move"), json!({ "courier_id": "3", "position": 1 })),
        (format!("{lot}/grant-pass"), json!({ "driver_id": "3", "ttl_s": 600 })),
        (format!("{lot}/revoke-pass"), json!({ "courier_id": "3" })),
        (format!("{lot}/pause"), json!({})),
        (format!("{lot}/resume"), json!({})),
        ("expiry/freeze".to_owned(), json!({ "ttl_s": 60 })),
        ("expiry/thaw".to_owned(), json!({})),
    ] {
        let path = format!("/v1/{path}");
        assert_eq!(server.send("POST", &path, body.clone()).0, 422, "{path} needs an author");
        (body["author"], body["reason"]) = ("eve".into(), "why".into());
        assert_eq!(server.send("POST", &path, body).0, 200, "{path}");
    }
    let get = |path: &str| server.get(&format!("/v1/{path}")).1;
    assert_eq!(
        (&get("couriers/3/place")["position"], &get("expiry")["frozen"]),
        (&json!(1), &json!(false))
    );
    assert_eq!(column(&get("couriers/3/history")["items"], "type"), "joined member pass pass");
    assert_eq!(get(&format!("{lot}/history?limit=2"))["items"][1]["courier_id"], "1");
    let version = &get(&format!("{lot}/queue/export?limit=1"))["queue_version"];
    server.json("move lot 2 1 --author eve --reason why");
    let rest = get(&format!("{lot}/queue/export?offset=1&queue_version={version}"));
    assert_eq!(column(&rest["couriers"], "courier_id"), "1 2");
    assert_eq!(
        server.get(&format!("/v1/{lot}/queue/export?queue_version=1")).1["code"],
        "export_ended"
    );
}

#[tokio::test]
async fn the_client_exports_one_version_of_a_queue_whose_head_keeps_leaving() {
    const LEN: u64 = 12_000;
    let server = served_queue(LEN).await;
    let client = server.client().await;
    let leave = async {
        for courier in 1..=300 {
            client
                .ping(Ping::new(courier, Timestamp::now()).status(BaseStatus::OnTrip))
                .await
                .unwrap();
        }
    };
    let export = async {
        for _ in 0..5 {
            let queue = client.export_queue(crate::id("lot")).await.unwrap();
            let expected = (LEN + 1 - u64::from(queue.queue_length)..=LEN).map(Id::from);
            assert!(queue.couriers.into_iter().map(|member| member.courier_id).eq(expected));
        }
    };
    tokio::join!(leave, export);
    assert_eq!(client.place(LEN).await.unwrap().position, Some(LEN as u32 - 300));
}
