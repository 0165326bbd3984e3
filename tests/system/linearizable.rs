//! Concurrent clients, a proxy that cuts replies short, and SIGKILL.

use std::time::Duration;

use futures_util::future::{join, join_all};
use hexrank_client::{Client, Error, Reply, Request, Timestamp};
use hexrank_testkit::{COURIERS, History, Namespace, Outcome, effort};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use rustix::process::Signal;

use crate::Served;
use crate::client::proxy;

/// With these settings a short test has snapshots, and expiry is never frozen.
pub const SMALL_FILES: &str = "io_threads = 2\n[storage]\nsegment_kb = 16\nsnapshot_after_kb = 16\n[remember]\nevents_kb = 1\n\
                               [couriers]\noutage_over = 1000000\nlost_after_s = 3600\n";

pub async fn ask(client: &Client, request: Request) -> Result<Reply, Error> {
    client.call_raw(request).await
}

/// Checks one history for each of `namespaces`. Each has one fault at a random moment, and goes on well
/// after it.
pub async fn check_through(
    clients: Vec<Client>,
    namespaces: u64,
    mut fault: impl AsyncFnMut(&mut StdRng),
) {
    let clients =
        Vec::from_iter(clients.iter().map(|client| client.with_timeout(Duration::from_secs(120))));
    let asks = Vec::from_iter(
        clients.iter().map(|client| async |request| ask(client, request).await.unwrap()),
    );
    let (uncut, mut random) =
        (&asks[COURIERS - 1], StdRng::seed_from_u64(effort("HEXRANK_SEED", 0)));
    let (mut numbers, mut audits, mut operations) = ((0, 0), Vec::new(), 0);

    for namespace in (0..namespaces).map(Namespace) {
        let (history, fault_at) = (
            History::set_up(uncut, namespace, Timestamp::now(), numbers).await,
            random.random_range(20..200),
        );
        let workers = (0..).zip(&asks).map(|(courier, ask)| {
            history.work(ask, courier, StdRng::from_rng(&mut random), || {
                history.count() < fault_at + 100
            })
        });
        join(join_all(workers), async {
            while history.count() < fault_at {
                tokio::task::yield_now().await;
            }
            fault(&mut random).await;
        })
        .await;
        audits.push((namespace, history.audit(uncut).await));
        operations += history.count();
        numbers = history.check();
    }

    for (namespace, audit) in &audits {
        for (read, outcome) in audit {
            let reply = uncut(namespace.request(*read)).await;
            assert_eq!(
                Outcome::from(&reply),
                *outcome,
                "later faults changed {read:?} in {namespace:?}"
            );
        }
    }
    println!("{namespaces} faults, {operations} operations, {} offers", numbers.0);
    assert!(numbers.0 >= 5 * namespaces, "hardly an offer was made");
}

#[tokio::test]
async fn histories_are_linearizable_through_kills_and_cut_connections() {
    let mut server = Served::configured(SMALL_FILES);
    let (retarget, target) = tokio::sync::watch::channel(server.listen.clone());
    let mut clients = Vec::new();
    for reply_bytes in [400, 700, 1500, u64::MAX, u64::MAX] {
        clients.push(Client::connect(proxy(target.clone(), reply_bytes).await.0).await.unwrap());
    }
    let kill = async |_: &mut StdRng| {
        server.stop(Signal::KILL);
        server.resume().unwrap();
        retarget.send(server.listen.clone()).unwrap();
    };
    check_through(clients, effort("HEXRANK_KILLS", 15), kill).await;
}
