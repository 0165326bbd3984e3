//! Tests of the lease that a leader's reads rest on. The nodes themselves fail a test if two lead
//! at once.

use std::time::Duration;

use super::world::{World, host};

/// Cuts the leader off, does something to each follower, and waits for the next leader.
fn depose(seed: u64, elections_s: [f64; 3], meanwhile: fn(&mut World, u64)) {
    let mut world = World::new(seed, &elections_s);
    world.run_until(|world| world.leader() == Some(1));
    for follower in [2, 3] {
        world.sim.partition(host(1), host(follower));
        meanwhile(&mut world, follower);
    }
    world.run_until(|world| world.leader().is_some_and(|leader| leader != 1));
    world.run_for(Duration::from_millis(100));
}

/// The lease is long, so that an election fits into it, and there are several runs, since openraft's
/// timers are random.
#[test]
fn followers_that_restart_elect_nobody_while_the_leader_has_its_lease() {
    for seed in 0..6 {
        depose(seed, [5.0; 3], |world, follower| {
            world.crash(follower);
            world.sim.bounce(host(follower));
        });
    }
}

#[test]
fn a_leader_relies_on_no_more_than_its_followers_have_promised() {
    depose(0, [5.0, 0.5, 0.5], |_, _| {});
}
