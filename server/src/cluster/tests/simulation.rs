//! A cluster at work, through seeded faults.

use std::rc::Rc;
use std::time::Duration;

use hexrank_protocol::{AddNode, RemoveNode, Request};
use hexrank_testkit::effort;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::clients::{Stage, dispatch, operate};
use super::world::{PEERS_PORT, World, host};
use crate::config::Config;

const FAULT_LASTS: Duration = Duration::from_secs(3);
const RESUMES_WITHIN: Duration = Duration::from_secs(2);

#[derive(Debug, Clone, Copy, PartialEq)]
enum Fault {
    /// This fault and the next four strike the leader and, in a cluster of five, one more node.
    Crash,
    PowerCut,
    Partition,
    /// The node's messages are delayed, and then all arrive.
    Freeze,
    /// The node can send messages, but receives none.
    Deafness,
    /// The leader still reaches one follower, which in a cluster of five is no majority.
    Splinter,
    FollowerDown,
    /// The lead is handed to a node that has just been cut off.
    LostSuccessor,
    Loss,
    Blackout,
    /// A node is removed, emptied and added again, and another fault strikes during each change.
    Replacement,
}

const FAULTS: [Fault; 11] = [
    Fault::Crash,
    Fault::PowerCut,
    Fault::Partition,
    Fault::Freeze,
    Fault::Deafness,
    Fault::Splinter,
    Fault::FollowerDown,
    Fault::LostSuccessor,
    Fault::Loss,
    Fault::Blackout,
    Fault::Replacement,
];

/// Runs while a fault lasts, and returns the longest time in which no command was answered.
fn longest_pause(world: &mut World, stage: &Stage) -> Duration {
    let (end, mut longest) = (world.sim.elapsed() + FAULT_LASTS, Duration::ZERO);
    while world.sim.elapsed() < end {
        let (commands, since) = (stage.commands.get(), world.sim.elapsed());
        world.run_until(|world| stage.commands.get() > commands || world.sim.elapsed() >= end);
        longest = longest.max(world.sim.elapsed() - since);
    }
    longest
}

/// Returns the longest pause in writes, if a majority was left.
fn suffer(world: &mut World, stage: &Stage, fault: Fault, random: &mut StdRng) -> Option<Duration> {
    if fault == Fault::Replacement {
        replace_a_node(world, stage, random);
        return None;
    }
    world.run_until(|world| world.leader().is_some());
    let (leader, all) = (world.leader().unwrap(), Vec::from_iter(world.disks.keys().copied()));
    let followers = Vec::from_iter(all.iter().copied().filter(|node_id| *node_id != leader));
    let followers = Vec::from_iter(followers.sample(random, all.len() / 2).copied());
    let struck = match fault {
        Fault::Blackout | Fault::Loss => all.clone(),
        Fault::FollowerDown | Fault::LostSuccessor => followers.clone(),
        _ => [&[leader], &followers[1..]].concat(),
    };
    let links = Vec::from_iter(
        struck
            .iter()
            .flat_map(|a| all.iter().filter(move |b| a != *b).map(|b| (host(*a), host(*b)))),
    );
    let crashes =
        matches!(fault, Fault::Crash | Fault::PowerCut | Fault::FollowerDown | Fault::Blackout);
    for (a, b) in links.iter().map(|(a, b)| (&**a, &**b)) {
        match fault {
            Fault::Partition | Fault::LostSuccessor => world.sim.partition(a, b),
            Fault::Splinter if (a, b) != (&host(leader), &host(followers[0])) => {
                world.sim.partition(a, b)
            }
            Fault::Freeze => world.sim.hold(a, b),
            Fault::Deafness => world.sim.partition_oneway(b, a),
            Fault::Loss => world.sim.set_link_fail_rate(a, b, 0.02),
            _ => {}
        }
    }
    for node_id in struck.iter().filter(|_| crashes) {
        world.crash(*node_id);
        if fault != Fault::Crash {
            world.disks[node_id].cut_power();
        }
    }
    if fault == Fault::LostSuccessor {
        world.hand_over(leader, followers[0]);
    }

    let pause = longest_pause(world, stage);
    for (a, b) in links.iter().map(|(a, b)| (&**a, &**b)) {
        world.sim.set_link_fail_rate(a, b, 0.0);
        if fault == Fault::Freeze { world.sim.release(a, b) } else { world.sim.repair(a, b) }
    }
    struck.iter().filter(|_| crashes).for_each(|node_id| world.sim.bounce(host(*node_id)));
    (struck.len() < all.len()).then_some(pause)
}

fn replace_a_node(world: &mut World, stage: &Stage, random: &mut StdRng) {
    let count = world.disks.len();
    let node_id = random.random_range(1..=count as u64);
    change(world, stage, RemoveNode::builder().node_id(node_id).build().into(), count - 1, random);
    world.empty(node_id);
    let addition =
        AddNode::builder().node_id(node_id).address(format!("{}:{PEERS_PORT}", host(node_id)));
    change(world, stage, addition.build().into(), count, random);
}

/// Makes a change through a fault, and waits until the cluster has this many voters.
fn change(world: &mut World, stage: &Stage, request: Request, voters: usize, random: &mut StdRng) {
    const MEANWHILE: [Fault; 6] = [
        Fault::Crash,
        Fault::PowerCut,
        Fault::Partition,
        Fault::Freeze,
        Fault::Deafness,
        Fault::Blackout,
    ];
    stage.change.replace(Some(request));
    world.run_for(Duration::from_millis(random.random_range(20..250)));
    suffer(world, stage, *MEANWHILE.choose(random).unwrap(), random);
    world.run_until(|world| stage.change.borrow().is_none() && world.has_voters(voters));
}

/// Returns the operations, and each pause in writes.
fn simulate(seed: u64) -> (usize, Vec<(Duration, Fault)>) {
    let (mut random, nodes) = (StdRng::seed_from_u64(seed), if seed % 3 == 2 { 5 } else { 3 });
    let election_s = Duration::from(Config::default().cluster.election).as_secs_f64();
    let (mut world, stage) =
        (World::new(seed, &vec![election_s; nodes as usize]), Rc::<Stage>::default());
    let faults = Vec::from_iter(FAULTS.sample(&mut random, FAULTS.len()).copied());
    world.sim.client(
        "clients",
        dispatch(nodes, faults.len() as u64, StdRng::from_rng(&mut random), stage.clone()),
    );
    world.sim.client("operator", operate(nodes, StdRng::from_rng(&mut random), stage.clone()));

    let mut pauses = Vec::new();
    for fault in faults {
        world.run_until(|_| stage.is_at_work.get());
        world.run_for(Duration::from_millis(random.random_range(300..1200)));
        pauses.extend(suffer(&mut world, &stage, fault, &mut random).map(|pause| (pause, fault)));
        world.run_for(Duration::from_secs(1));
        stage.is_at_work.set(false);
    }
    world.run_until(|_| stage.is_over.get());
    let states = loop {
        world.run_for(Duration::from_millis(70));
        if let Some(states) =
            world.states().filter(|all| all.iter().all(|state| state.0 == all[0].0))
        {
            break states;
        }
    };
    assert!(
        states.len() == nodes as usize && states.iter().all(|state| *state == states[0]),
        "the nodes differ"
    );
    (stage.operations.get(), pauses)
}

#[test]
fn through_any_faults_histories_are_linearizable_and_writes_resume() {
    let (first, count) = (effort("HEXRANK_SEED", 0), effort("HEXRANK_CLUSTER_SEEDS", 6));
    let run_seeds = |offset| {
        let run = |seed| {
            println!("HEXRANK_SEED={seed}");
            let (operations, pauses) = simulate(seed);
            assert!(
                pauses.iter().all(|(pause, _)| *pause < RESUMES_WITHIN),
                "seed {seed}: {pauses:?}"
            );
            (operations, pauses)
        };
        Vec::from_iter((first + offset..first + count).step_by(2).map(run))
    };
    // A simulation keeps to its own thread, so two run side by side.
    let runs = std::thread::scope(|scope| {
        let odd = scope.spawn(|| run_seeds(1));
        [run_seeds(0), odd.join().unwrap()].concat()
    });
    let operations: usize = runs.iter().map(|(operations, _)| operations).sum();
    let pauses = Vec::from_iter(runs.iter().flat_map(|(_, pauses)| pauses));
    let longest = pauses.iter().max_by_key(|(pause, _)| *pause).unwrap();
    println!("{operations} operations, {} pauses, the longest {longest:?}", pauses.len());
}
