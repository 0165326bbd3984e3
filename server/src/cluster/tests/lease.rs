//! The promise that a leader's reads rest on.

use std::time::Duration;

use super::world::{World, host};

/// The nodes themselves fail the test if two lead at once. The lease is long, so that an election
/// fits into it, and there are several runs, since openraft's timers are random.
#[test]
fn followers_that_restart_elect_nobody_while_the_leader_has_its_lease() {
    for seed in 0..6 {
        let mut world = World::new(seed, 3, "election_s = 5");
        world.run_until(|it| it.leader().is_some());
        let leader = world.leader().unwrap();
        for follower in (1..=3).filter(|it| *it != leader) {
            world.sim.partition(host(leader), host(follower));
            world.crash(follower);
            world.sim.bounce(host(follower));
        }
        world.run_until(|it| it.leader().is_some_and(|it| it != leader));
        world.run_for(Duration::from_millis(100));
    }
}
