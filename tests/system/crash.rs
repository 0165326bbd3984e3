//! SIGKILL under load loses nothing that was acknowledged.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures_util::future::{join, join_all};
use hexrank_client::{
    Area, BaseStatus, Client, Error, GetCounter, GetHold, GetJob, Id, JobState, Keyed, ListHolds,
    MakeOffer, Outline, Ping, PlaceHold, Policy, PutAreas, RaiseCounter, SetCounter, SetStatus,
    Timestamp,
};
use rand::{RngExt, SeedableRng, rngs::StdRng};
use rustix::process::Signal;

use crate::{Served, eventually, id};

/// Each worker has its own area, so that it knows what order its queue must be in.
const WORKERS: u64 = 8;

/// The changes that the server has acknowledged to one worker.
#[derive(Default)]
struct Acknowledged {
    queue: Vec<Id>,
    /// The courier whose joining or leaving was under way at the kill, which may have gone either way.
    in_doubt: Option<Id>,
    versions: BTreeMap<Id, u64>,
    jobs: BTreeMap<Id, Id>,
    holds: Vec<Id>,
    /// The keys of raises of the worker's counter, the last perhaps unanswered.
    raises: Vec<String>,
    steps: u64,
}

fn raise(worker: u64, key: &str) -> Keyed<RaiseCounter> {
    Keyed::new(key, RaiseCounter::builder().counter_id(worker).amount(1).build())
}

async fn work(
    client: &Client,
    worker: u64,
    acknowledged: &RefCell<Acknowledged>,
) -> Result<(), Error> {
    loop {
        let step = acknowledged.borrow().steps;
        acknowledged.borrow_mut().steps += 1;
        let name = id(format!("w{worker}-{step}"));
        acknowledged.borrow_mut().in_doubt = Some(name.clone());
        assert!(
            client
                .ping(Ping::new(&name, Timestamp::now()).at(worker as f64, 1.0))
                .await?
                .is_applied()
        );
        acknowledged.borrow_mut().queue.push(name.clone());

        // Some leave from the middle of the queue, by a job or by a change of status.
        let leaver = acknowledged
            .borrow()
            .queue
            .iter()
            .rev()
            .nth(2)
            .cloned()
            .filter(|_| !step.is_multiple_of(3));
        acknowledged.borrow_mut().in_doubt = leaver.clone();
        if let Some(leaver) = leaver {
            let version = client.courier(&leaver).await?.version;
            if step % 3 == 1 {
                let change = SetStatus::builder()
                    .courier_id(&leaver)
                    .status(BaseStatus::Offline)
                    .expected_version(version);
                let changed = client.call(change.build()).await?;
                acknowledged.borrow_mut().versions.insert(leaver.clone(), changed.version);
            } else {
                let offer = client
                    .call(MakeOffer::builder().courier_id(&leaver).jobs([name.clone()]).build())
                    .await;
                // An offer from before a kill may still be live.
                let offer_id = match offer {
                    Err(Error::Refused(_)) => continue,
                    offer => offer?.offer_id,
                };
                client.accept(offer_id).await?;
                acknowledged.borrow_mut().jobs.insert(name.clone(), leaver.clone());
            }
            acknowledged.borrow_mut().queue.retain(|member| *member != leaver);
        }
        acknowledged.borrow_mut().in_doubt = None;

        client
            .call(PlaceHold::builder().hold_id(&name).amounts([(id("stock"), 1)]).build())
            .await?;
        acknowledged.borrow_mut().holds.push(name.clone());
        acknowledged.borrow_mut().raises.push(name.to_string());
        client.call(raise(worker, name.as_str())).await?;
    }
}

async fn verify(client: &Client, worker: u64, acknowledged: &mut Acknowledged) {
    let queue: Vec<Id> = client
        .queue(worker, 100_000)
        .await
        .unwrap()
        .couriers
        .into_iter()
        .map(|member| member.courier_id)
        .collect();
    let certain = |members: &[Id]| {
        members
            .iter()
            .filter(|member| Some(*member) != acknowledged.in_doubt.as_ref())
            .cloned()
            .collect::<Vec<_>>()
    };
    assert_eq!(certain(&queue), certain(&acknowledged.queue));
    acknowledged.queue = queue;

    for (courier_id, version) in &acknowledged.versions {
        let courier = client.courier(courier_id).await.unwrap();
        assert_eq!((courier.version, courier.base_status), (*version, BaseStatus::Offline));
    }
    for (job_id, courier_id) in &acknowledged.jobs {
        let job = client.call(GetJob::builder().job_id(job_id).build()).await.unwrap();
        assert_eq!((job.state, &job.courier_id), (JobState::Assigned, courier_id));
    }
    for hold_id in &acknowledged.holds {
        client.call(GetHold::builder().hold_id(hold_id).build()).await.unwrap();
    }
    // Repeating the last raise under its key settles whether it had been applied.
    if let Some(key) = acknowledged.raises.last() {
        assert_eq!(
            client.call(raise(worker, key)).await.unwrap().limit,
            acknowledged.raises.len() as u64
        );
    }
}

async fn kill_under_load(io: &str) {
    // The files are small, so that kills also fall in snapshots, in compaction and between
    // segments.
    let mut server = Served::configured(&format!(
        "io_threads = 2\n[storage]\nio = '{io}'\nsegment_kb = 64\nsnapshot_after_kb = 64\n[remember]\nevents_kb = 16"
    ));
    let client = server.client().await;
    let area = |worker: u64| {
        let policy =
            Policy::builder().dwell(Duration::ZERO).heartbeat(Duration::from_secs(3600)).build();
        Area::builder()
            .area_id(worker)
            .policy(policy)
            .outline(Outline::Circle { lat: worker as f64, lng: 1.0, radius_m: 50.0 })
            .build()
    };
    client
        .call(PutAreas::builder().areas((0..WORKERS).map(area).collect::<Vec<_>>()).build())
        .await
        .unwrap();
    client
        .call(SetCounter::builder().counter_id(id("stock")).limit(1 << 40).build())
        .await
        .unwrap();
    for worker in 0..WORKERS {
        client.call(SetCounter::builder().counter_id(worker).limit(0).build()).await.unwrap();
    }

    let mut acknowledged: Vec<RefCell<Acknowledged>> =
        (0..WORKERS).map(|_| RefCell::default()).collect();
    let (mut random, mut snapshots) = (StdRng::seed_from_u64(1), BTreeSet::new());
    for _ in 0..6 {
        let client = server.client().await;
        let steps = || acknowledged.iter().map(|worker| worker.borrow().steps).sum::<u64>();
        let enough = steps() + random.random_range(300..1500);
        let moves = async {
            loop {
                client
                    .ping_all((0..200).map(|n| {
                        Ping::new(id(format!("mover{n}")), Timestamp::now()).at(50.0, 50.0)
                    }))
                    .await;
                tokio::time::sleep(Duration::from_millis(2)).await;
            }
        };
        let workers = join_all(
            (0..)
                .zip(&acknowledged)
                .map(|(worker, acknowledged)| work(&client, worker, acknowledged)),
        );
        let kill = async {
            eventually(async || steps() >= enough).await;
            server.stop(Signal::KILL);
            // Replies that were already on their way count as acknowledgements too.
            tokio::time::sleep(Duration::from_millis(50)).await;
        };
        tokio::select! {
            () = kill => {}
            (ended, ()) = join(workers, moves) => panic!("{ended:?}"),
        }

        snapshots.extend(server.files("snapshot-"));
        server.resume().unwrap();
        let client = server.client().await;
        for (worker, acknowledged) in (0..).zip(&mut acknowledged) {
            verify(&client, worker, acknowledged.get_mut()).await;
        }
        let holds =
            client.call(ListHolds::builder().limit(100_000).build()).await.unwrap().items.len();
        assert_eq!(
            client.call(GetCounter::builder().counter_id(id("stock")).build()).await.unwrap().used,
            holds as u64
        );
    }
    let jobs: Vec<usize> = acknowledged.iter().map(|worker| worker.borrow().jobs.len()).collect();
    assert!(snapshots.len() >= 2 && jobs.iter().all(|count| *count > 10), "{snapshots:?} {jobs:?}");
}

#[tokio::test]
async fn a_killed_server_comes_back_whole_with_plain_system_calls() {
    kill_under_load("syscalls").await;
}

#[tokio::test]
#[ignore = "it needs io_uring"]
async fn a_killed_server_comes_back_whole_with_io_uring() {
    assert!(Served::start().start_log.contains("IoUring"), "io_uring is not available");
    kill_under_load("io_uring").await;
}
