//! The real engine and logs on a simulated disk and clock, against a model. A seed fixes everything.

mod process;
mod run;

use std::collections::BTreeSet;
use std::panic::catch_unwind;

use hexrank_persistence::{Disk, Snapshot};
use hexrank_testkit::effort;
use rand::RngExt;

use run::{DAY_MS, Run};

fn work(run: &mut Run) {
    run.pass_time();
    match run.random.random_range(0..12) {
        0 | 1 => run.run_background_task(0),
        2 => run.run_background_task(1),
        3..6 => run.save_positions(),
        _ => drop(run.round()),
    }
}

fn strike(run: &mut Run) {
    match run.random.random_range(0..12) {
        0..3 => run.disk.halt_in(Some(run.random.random_range(0..12))),
        3 | 4 => run.disk.fail_sync_in(Some(run.random.random_range(0..6))),
        5 => run.disk.set_full(true),
        6 | 7 => run.disk.set_full(false),
        8 => run.skew_ms = [-DAY_MS, -5000, 5000, DAY_MS][run.random.random_range(0..4)],
        9 => run.skew_ms = 0,
        10 => run.crash("a kill"),
        _ => {
            run.pass_time();
            run.stop_cleanly();
        }
    }
}

/// Once the faults end, commands are taken again, and a last power cut loses none.
fn conclude(mut run: Run) -> Run {
    run.disk.halt_in(None);
    run.disk.fail_sync_in(None);
    run.disk.set_full(false);
    let mut rounds = std::iter::repeat_with(|| {
        run.pass_time();
        run.round()
    });
    assert!(rounds.by_ref().take(20).any(|is_taken| is_taken), "it never recovered");
    run.power_cuts = 1.0;
    run.crash("the end");
    run
}

fn simulate(seed: u64) -> Run {
    let mut run = Run::new(seed);
    let danger = run.random.random_range(0.02..0.3);
    for _ in 0..300 {
        if run.random.random_bool(danger) {
            strike(&mut run);
        }
        work(&mut run);
    }
    conclude(run)
}

#[track_caller]
fn assert_all_seen(seen: &BTreeSet<String>, expected: &[&str]) {
    let unseen: Vec<_> = expected.iter().filter(|kind| !seen.contains(**kind)).collect();
    assert!(unseen.is_empty(), "{unseen:?} never happened, only {seen:#?}");
}

#[test]
fn under_any_faults_the_server_does_what_the_model_does() {
    let (first, count) = (effort("HEXRANK_SEED", 0), effort("HEXRANK_SEEDS", 100));
    let threads = std::thread::available_parallelism().unwrap().get();
    let simulate_share = |share| {
        let mut seen = BTreeSet::new();
        for seed in (first..first + count).skip(share).step_by(threads) {
            let Ok(more) = catch_unwind(|| simulate(seed).seen.clone()) else {
                panic!("seed {seed} failed; HEXRANK_SEED={seed} HEXRANK_SEEDS=1 runs it alone");
            };
            seen.extend(more);
        }
        seen
    };
    let seen: BTreeSet<String> = std::thread::scope(|scope| {
        let shares =
            Vec::from_iter((0..threads).map(|share| scope.spawn(move || simulate_share(share))));
        shares.into_iter().flat_map(|share| share.join().unwrap()).collect()
    });
    let faults = [
        "a round in doubt was kept",
        "a round in doubt was lost",
        "a snapshot",
        "a queue was set",
        "a fleet was deleted under its caller",
        "refused for lack of room",
        "ended at a failed sync",
        "ended at a failed start",
        "ended at a start",
        "ended at a stop",
        "version_mismatch",
        "job_taken",
        "courier_has_offer",
        "no_room",
        "no_capacity",
        "lease_lost",
        "offer_ended",
        "hold_ended",
    ];
    if count >= 100 {
        assert_all_seen(&seen, &faults);
    }
}

#[test]
fn a_crash_at_each_step_of_snapshot_and_compaction_loses_nothing() {
    const SCRIPT_LEN: usize = 160;
    let mut seen = BTreeSet::new();
    for power_cuts in [0.0, 1.0] {
        for steps in 0.. {
            println!("halting after {steps} steps, with power cuts at {power_cuts}");
            let mut run = Run::new(1);
            run.power_cuts = power_cuts;
            run.disk.halt_in(Some(steps));
            (0..SCRIPT_LEN).for_each(|_| work(&mut run));
            run.pass_time();
            run.stop_cleanly();
            if run.disk.is_yet_to_halt() {
                break;
            }
            seen.extend(conclude(run).seen.clone());
        }
    }
    let steps = [
        "create snapshot.unfinished",
        "write snapshot.unfinished",
        "sync snapshot.unfinished",
        "rename snapshot.unfinished",
        "remove snapshot-.snap",
        "sync folder",
        "create decisions.spare",
        "rename decisions.spare",
        "remove decisions-.log",
        "rename positions.spare",
        "remove positions-.log",
    ];
    assert_all_seen(
        &seen,
        &steps.map(|step| format!("ended at {step}")).each_ref().map(String::as_str),
    );
}

#[test]
fn a_seed_gives_the_same_history_each_time() {
    let files = |seed| {
        let run = simulate(seed);
        let snapshot = Snapshot::load(&run.disk).unwrap().unwrap();
        (run.disk.list().unwrap(), run.disk.failures(), snapshot.state().to_vec())
    };
    assert!(files(7) == files(7) && files(7) != files(8));
}
