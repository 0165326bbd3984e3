//! The memory of offers, jobs and holds that have ended.

use hexrank_protocol::{
    AcceptOffer, Code, CompleteJob, ConfirmHold, GetHold, GetJob, GetOffer, Id, MakeOffer,
    PlaceHold, ReleaseHold, Reply, Request, SetCounter,
};

use super::{Caller, FAR, World, id};

/// An id as long as a UUID, which does not fit inline.
fn long_id(number: u64) -> Id {
    id(&format!("{number:036}"))
}

impl World {
    fn with_fleet_at_work(toml: &str, couriers: u64) -> Self {
        let mut world = Self::configured(toml);
        (0..couriers).for_each(|courier| world.fix(long_id(courier).as_str(), FAR));
        for counter in ["restaurant", "zone"] {
            world.call(SetCounter::builder().counter_id(id(counter)).limit(1000).build()).unwrap();
        }
        world
    }

    fn all_succeed<O: Into<Request>>(&mut self, operations: impl Iterator<Item = O>) {
        let replies =
            self.pipeline(operations.map(|operation| (operation.into(), Caller::default())));
        assert_eq!(replies.iter().find(|reply| matches!(reply, Reply::Refused(_))), None);
        self.rounds.sweep(self.now.tick, false);
    }

    /// Takes `count` offers, with one job each, to their end. Each has the number of its job.
    fn finish_offers(&mut self, batch: u64, count: u64) {
        let numbers = || (1..=count).map(|number| batch * count + number);
        let offer = |number| {
            MakeOffer::builder().courier_id(long_id(number % count)).jobs([long_id(number)]).build()
        };
        self.all_succeed(numbers().map(offer));
        self.all_succeed(numbers().map(|number| AcceptOffer::builder().offer_id(number).build()));
        self.all_succeed(
            numbers().map(|number| CompleteJob::builder().job_id(long_id(number)).build()),
        );
    }

    fn finish_holds(&mut self, batch: u64, count: u64) {
        let ids = || (1..=count).map(|number| long_id(batch * count + number));
        self.all_succeed(ids().map(hold));
        self.all_succeed(ids().map(|hold_id| ConfirmHold::builder().hold_id(hold_id).build()));
        self.all_succeed(ids().map(|hold_id| ReleaseHold::builder().hold_id(hold_id).build()));
    }

    /// Whether the offer, the job and the hold of this number can be read.
    fn remembers(&mut self, number: u64) -> [bool; 3] {
        [
            self.call(GetOffer::builder().offer_id(number).build()).is_ok(),
            self.call(GetJob::builder().job_id(long_id(number)).build()).is_ok(),
            self.call(GetHold::builder().hold_id(long_id(number)).build()).is_ok(),
        ]
    }
}

fn hold(hold_id: Id) -> PlaceHold {
    PlaceHold::builder().hold_id(hold_id).amounts([(id("restaurant"), 1), (id("zone"), 1)]).build()
}

#[test]
fn what_has_ended_refuses_no_work_and_past_its_budget_the_oldest_goes_after_its_minimum_time() {
    const SETTINGS: &str =
        "limits.records = 100\nremember.ended_mb = 1\nremember.ended_at_least_s = 20";
    let mut world = World::with_fleet_at_work(SETTINGS, 100);
    for batch in 0..80 {
        world.finish_offers(batch, 100);
        world.finish_holds(batch, 100);
    }
    assert_eq!(world.at(19.0).remembers(1), [true; 3]);
    assert_eq!(world.call(hold(long_id(1))).unwrap_err().code, Code::HoldEnded);
    world.at(21.0).finish_holds(80, 100);
    assert_eq!([1, 7000].map(|number| world.remembers(number)), [[false; 3], [true; 3]]);
    // A log of format 1 has no budget, so the usual comparison with one does not apply.
    world.assert_rebuilt_by_snapshot_and_log();
    std::mem::forget(world);
}

/// Runs 5,000 commands a second on offers, and 230 holds a second, with the default settings.
#[cfg(target_os = "linux")]
#[test]
#[ignore = "it is long; `tests/long soak` runs it"]
fn a_day_at_the_documented_load_stays_within_the_documented_memory() {
    const OFFERS_PER_S: u64 = 1667;
    let resident_mb = || {
        let status = std::fs::read_to_string("/proc/self/status").unwrap();
        status
            .split("VmRSS:")
            .nth(1)
            .unwrap()
            .split_whitespace()
            .next()
            .unwrap()
            .parse::<u64>()
            .unwrap()
            >> 10
    };
    let hours: u64 = std::env::var("HEXRANK_SOAK_HOURS").map_or(24, |hours| hours.parse().unwrap());
    let mut world = std::mem::ManuallyDrop::new(World::with_fleet_at_work("", OFFERS_PER_S));
    for second in 0..hours * 3600 {
        world.at(second as f64).log.clear();
        if second % 10 == 0 {
            let pings = Vec::from_iter(
                (0..OFFERS_PER_S).map(|courier| world.ping(long_id(courier).as_str())),
            );
            world.all_succeed(pings.into_iter());
        }
        world.finish_offers(second, OFFERS_PER_S);
        world.finish_holds(second, 230);
        if second % 3600 == 3599 {
            let snapshot_mb = world.rounds.copy_state().save().bytes.len() >> 20;
            println!(
                "hour {}: {} MiB resident, a snapshot of {snapshot_mb} MiB",
                second / 3600 + 1,
                resident_mb()
            );
            assert!(resident_mb() < 1024);
            assert_eq!(world.remembers((second - 590) * OFFERS_PER_S)[..2], [true; 2]);
        }
    }
}
