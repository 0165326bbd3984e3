//! The client's promises: batching, time-outs, reconnection and commands that apply once.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures_util::future::{join_all, try_join_all};
use hexrank_client::{
    Client, Code, Error, GetCounter, MakeOffer, OfferNearest, Options, Ping, PingRefusal,
    PingResult, RaiseCounter, ReserveNext, SetCounter, Timestamp,
};
use rustix::process::Signal;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use crate::{LOT, Served, id, load_lot, ping_in_lot};

fn raise() -> RaiseCounter {
    RaiseCounter::builder().counter_id(id("c")).amount(1).build()
}

async fn with_counter(server: &Served) -> Client {
    let client = server.client().await;
    client.call(SetCounter::builder().counter_id(id("c")).limit(0).build()).await.unwrap();
    client
}

/// Passes connections on to wherever `target` points, and cuts each after `reply_bytes`.
pub async fn proxy(
    target: tokio::sync::watch::Receiver<String>,
    reply_bytes: u64,
) -> (String, Arc<AtomicUsize>) {
    let (listener, connections) =
        (TcpListener::bind("127.0.0.1:0").await.unwrap(), Arc::new(AtomicUsize::new(0)));
    let (address, counted) = (listener.local_addr().unwrap().to_string(), connections.clone());
    tokio::spawn(async move {
        while let Ok((mut client, _)) = listener.accept().await {
            let target = target.borrow().clone();
            let Ok(mut server) = TcpStream::connect(target).await else { continue };
            counted.fetch_add(1, Ordering::Relaxed);
            tokio::spawn(async move {
                let ((mut from_client, mut to_client), (from_server, mut to_server)) =
                    (client.split(), server.split());
                let mut replies = from_server.take(reply_bytes);
                tokio::select! {
                    _ = tokio::io::copy(&mut from_client, &mut to_server) => {}
                    _ = tokio::io::copy(&mut replies, &mut to_client) => drop(to_client.shutdown().await),
                }
            });
        }
    });
    (address, connections)
}

#[tokio::test]
async fn commands_apply_once_though_connections_are_cut_mid_reply() {
    let server = Served::start();
    with_counter(&server).await;
    let (address, connections) =
        proxy(tokio::sync::watch::channel(server.listen.clone()).1, 700).await;
    let client = Client::connect(address).await.unwrap().with_timeout(Duration::from_secs(60));
    let counters = try_join_all((0..300).map(|_| client.call(raise()))).await.unwrap();
    assert!(counters.iter().map(|counter| counter.limit).eq(1..=300));
    assert_eq!(server.json("counter show c")["limit"], 300);
    assert!(connections.load(Ordering::Relaxed) > 10);
}

#[tokio::test]
async fn calls_ride_through_a_kill_and_apply_once() {
    let mut server = Served::start();
    with_counter(&server).await;
    let (retarget, target) = tokio::sync::watch::channel(server.listen.clone());
    let client = Client::connect(proxy(target, u64::MAX).await.0)
        .await
        .unwrap()
        .with_timeout(Duration::from_secs(60));
    let callers = (0..20).map(|_| {
        let client = client.clone();
        tokio::spawn(async move {
            let mut limits = Vec::new();
            for _ in 0..200 {
                limits.push(client.call(raise()).await.unwrap().limit);
            }
            limits
        })
    });
    let callers: Vec<_> = callers.collect();
    let limit = async || {
        client.call(GetCounter::builder().counter_id(id("c")).build()).await.unwrap().limit
    };
    for kill_at in [500, 2000] {
        while limit().await < kill_at {}
        server.stop(Signal::KILL);
        server.resume().unwrap();
        retarget.send(server.listen.clone()).unwrap();
    }
    let limits: BTreeSet<u64> =
        try_join_all(callers).await.unwrap().into_iter().flatten().collect();
    assert!(limits.into_iter().eq(1..=4000) && limit().await == 4000);
}

#[tokio::test]
async fn a_time_out_says_whether_the_call_may_have_applied() {
    let mut server = Served::start();
    let client = with_counter(&server).await.with_timeout(Duration::from_millis(200));
    server.signal(Signal::STOP);
    // The signal takes a moment to reach every thread.
    tokio::time::sleep(Duration::from_millis(200)).await;
    assert!(matches!(client.call(raise()).await, Err(Error::Unknown(_))));
    assert!(matches!(client.courier(id("a")).await, Err(Error::NotApplied(_))));
    server.stop(Signal::KILL);
    client.courier(id("a")).await.unwrap_err();
    assert!(
        matches!(client.call(raise()).await, Err(Error::NotApplied(cause)) if cause.contains(&server.listen))
    );
    assert!(matches!(Client::connect(&server.listen).await, Err(Error::NotApplied(_))));
}

#[tokio::test]
async fn a_connection_that_goes_silent_is_replaced() {
    let [frozen, healthy] = [Served::start(), Served::start()];
    let (retarget, target) = tokio::sync::watch::channel(frozen.listen.clone());
    let mut options = Options::default();
    options.stall_timeout = Duration::from_millis(300);
    let client = Client::connect_with(proxy(target, u64::MAX).await.0, options).await.unwrap();
    frozen.signal(Signal::STOP);
    retarget.send(healthy.listen.clone()).unwrap();
    client.ping(ping_in_lot(id("a"))).await.unwrap();
    assert_eq!(healthy.json("courier show a")["status"], "available");
}

#[tokio::test]
async fn overload_is_retried_by_the_client() {
    let server = Served::configured("[limits]\nbacklog = 32");
    let client = with_counter(&server).await.with_timeout(Duration::from_secs(60));
    try_join_all((0..200).map(|_| client.call(raise()))).await.unwrap();
    assert_eq!(server.json("counter show c")["limit"], 200);
    assert!(server.metric("hexrank_refusals_total{code=\"overloaded\"}") > 0.0);
}

#[tokio::test]
async fn concurrent_calls_share_syncs() {
    let server = Served::start();
    let client = with_counter(&server).await.with_timeout(Duration::from_secs(60));
    // The server is stopped meanwhile, so that it finds the calls waiting together however slowly
    // they are made.
    server.signal(Signal::STOP);
    let go_on = async {
        tokio::time::sleep(Duration::from_millis(500)).await;
        server.signal(Signal::CONT);
    };
    let calls = try_join_all((0..1000).map(|_| client.call(raise())));
    tokio::join!(biased; calls, go_on).0.unwrap();
    assert!(server.metric("hexrank_log_sync_seconds_count") < 100.0);
}

#[tokio::test]
async fn a_ping_that_is_not_a_number_is_refused_and_its_batch_goes_on() {
    let server = Served::start();
    let pings = [Ping::new(id("a"), Timestamp::now()).at(f64::NAN, 0.0), ping_in_lot(id("b"))];
    let results = server.client().await.ping_all(pings).await;
    assert_eq!(
        results,
        [
            Ok(PingResult::Refused { cause: PingRefusal::NotFinite }),
            Ok(PingResult::Applied { late: false })
        ]
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn racing_dispatchers_win_each_courier_and_each_job_once() {
    let server = Served::configured("io_threads = 3");
    let clients = join_all((0..6).map(|_| server.client())).await;
    load_lot(&clients[0], Duration::from_secs(600)).await;
    clients[0].ping_all((0..50).map(ping_in_lot)).await;

    let offers = (0..50).map(|n| {
        clients[n % 6].call(MakeOffer::builder().courier_id(n as u64).jobs([id("prize")]).build())
    });
    let (won, lost): (Vec<_>, Vec<_>) = join_all(offers).await.into_iter().partition(Result::is_ok);
    assert!(
        won.len() == 1
            && lost.into_iter().all(|outcome| outcome.unwrap_err().code() == Some(Code::JobTaken))
    );

    let reservations =
        (0..200).map(|n| clients[n % 6].call(ReserveNext::builder().area_id(id("lot")).build()));
    let reserved: Vec<_> = join_all(reservations)
        .await
        .into_iter()
        .flatten()
        .map(|reservation| reservation.courier_id)
        .collect();
    assert_eq!((reserved.len(), BTreeSet::from_iter(&reserved).len()), (49, 49));
}

#[tokio::test(flavor = "multi_thread")]
async fn two_hundred_callers_racing_for_the_nearest_of_fifty_end_with_fifty_winners() {
    let server = Served::configured("io_threads = 3");
    let clients = join_all((0..8).map(|_| server.client())).await;
    clients[0].ping_all((0..50).map(ping_in_lot)).await;
    let offer = |job: u64| {
        OfferNearest::builder().lat(LOT.0).lng(LOT.1).radius_m(100.0).jobs([job.into()]).build()
    };
    let outcomes = join_all((0..200).map(|job| clients[job as usize % 8].call(offer(job)))).await;
    let winners: BTreeSet<_> =
        outcomes.iter().flatten().map(|offered| &offered.nearest.courier_id).collect();
    let refused = outcomes.iter().filter(|outcome| {
        outcome.as_ref().is_err_and(|error| error.code() == Some(Code::NobodyFree))
    });
    assert_eq!((winners.len(), refused.count()), (50, 150));
}
