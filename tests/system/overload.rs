//! More pings than the server can take.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use hexrank_client::wire::{FrameWriter, Hello};
use hexrank_client::{BaseStatus, Nearby, Ping, Position, Request, Timestamp};

use crate::storage::count_to;
use crate::{LOT, Served, eventually, id, load_lot, ping_in_lot};

/// Sends, on each of many connections and without waiting for replies, until pings have been shed
/// and then ten commands have been decided.
async fn flood(server: &Served, connections: u64, request: impl Fn(u64, u64) -> Request + Sync) {
    let client = server.client().await.with_timeout(Duration::from_secs(120));
    load_lot(&client, Duration::from_secs(600)).await;
    let (is_over, request) = (&AtomicBool::new(false), &request);
    let streams =
        Vec::from_iter((0..connections).map(|_| TcpStream::connect(&server.listen).unwrap()));
    let runtime = tokio::runtime::Handle::current();
    tokio::task::block_in_place(|| {
        std::thread::scope(|scope| {
            for (connection, mut stream) in (0..).zip(&streams) {
                scope.spawn(
                    move || while stream.read(&mut [0; 1 << 16]).is_ok_and(|len| len > 0) {},
                );
                scope.spawn(move || {
                    let mut writer = FrameWriter::after_handshake(&Hello::new(0));
                    for batch in (0..).take_while(|_| !is_over.load(Ordering::Relaxed)) {
                        (batch * 2000..(batch + 1) * 2000)
                            .for_each(|n| writer.push(0, n, &request(connection, n)).unwrap());
                        let _ = stream.write_all(std::mem::take(&mut writer).unsent());
                    }
                });
            }
            let checks = scope.spawn(|| {
                runtime.block_on(async {
                    eventually(async || {
                        server.metric("hexrank_pings_total{result=\"busy\"}") > 0.0
                    })
                    .await;
                    count_to(&client, 0, 10).await;
                })
            });
            let checked = checks.join();
            is_over.store(true, Ordering::Relaxed);
            streams.iter().for_each(|stream| drop(stream.shutdown(Shutdown::Both)));
            checked.unwrap();
        })
    });
    count_to(&client, 10, 10).await;
    assert!(
        !server.request("GET", "/metrics", &[], "").2.contains("overloaded"),
        "a command was refused"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn pings_that_the_writer_cannot_keep_up_with_are_shed_and_commands_go_on() {
    let (server, start) =
        (Served::configured("[limits]\nbacklog = 8192"), Timestamp::now().unix_ms() - 1_000_000);
    let change_of_status = |connection: u64, n: u64| {
        let status = [BaseStatus::Available, BaseStatus::OnTrip][(n / 1000 % 2) as usize];
        Ping::new(
            id(format!("{connection}-{}", n % 1000)),
            Timestamp::from_unix_ms(start + n as i64 / 1000),
        )
        .status(status)
        .into()
    };
    flood(&server, 4, change_of_status).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn pings_that_a_thread_cannot_keep_up_with_are_shed_and_commands_go_on() {
    let server = Served::configured("io_threads = 1");
    server.client().await.ping_all((0..20_000).map(ping_in_lot)).await;
    // The searches make each turn use up its time, however fast the machine is.
    let search = Nearby::builder().position(Position::new(LOT.0, LOT.1)).radius_m(1.0).build();
    flood(&server, 100, |_, n| {
        if n % 2 == 0 { ping_in_lot(n % 20_000).into() } else { search.clone().into() }
    })
    .await;
}
