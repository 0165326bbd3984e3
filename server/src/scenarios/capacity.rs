use hexrank_protocol::{
    AcquireLease, Code, ConfirmHold, ConsumeHold, DeleteCounter, GetCounter, GetHold, GetLease,
    HoldState, PlaceHold, RaiseCounter, ReconcileCounter, ReleaseHold, ReleaseLease, RenewLease,
    SetCounter,
};
use serde_json::{Value, json};

use super::{World, time};

fn hold(hold_id: &str, amount: u64) -> Value {
    json!({ "hold_id": hold_id, "amounts": { "c": amount } })
}

fn named(hold_id: &str) -> Value {
    json!({ "hold_id": hold_id })
}

impl World {
    fn with_limit(limit: u64) -> Self {
        let mut world = Self::new();
        world.ok::<SetCounter>(json!({ "counter_id": "c", "limit": limit }));
        world
    }

    fn used_of_limit(&mut self) -> (u64, u64) {
        let counter = self.ok::<GetCounter>(json!({ "counter_id": "c" }));
        (counter.used, counter.limit)
    }
}

#[test]
fn releasing_three_times_frees_once() {
    let mut world = World::with_limit(3);
    world.ok::<PlaceHold>(hold("h", 1));
    (0..3).for_each(|_| assert_eq!(world.ok::<ReleaseHold>(named("h")).state, HoldState::Released));
    assert_eq!(world.refused::<PlaceHold>(hold("big", 4)), Code::NoCapacity);
    assert_eq!(world.used_of_limit(), (0, 3));
    world.ok::<PlaceHold>(hold("big", 3));
}

#[test]
fn a_limit_can_be_set_on_top_of_the_confirmed_use() {
    let mut world = World::with_limit(10);
    world.ok::<PlaceHold>(hold("picked", 3));
    world.ok::<ConfirmHold>(named("picked"));
    world.ok::<PlaceHold>(hold("reserved", 2));
    let on_top = |limit: u64| json!({ "counter_id": "c", "limit": limit, "plus_confirmed": true });
    world.ok::<SetCounter>(on_top(4));
    assert_eq!(world.refused::<SetCounter>(on_top((1 << 53) - 1)), Code::Invalid);
    assert_eq!(world.used_of_limit(), (5, 7));
}

#[test]
fn a_hold_takes_from_all_counters_or_none() {
    let mut world = World::with_limit(3);
    world.ok::<SetCounter>(json!({ "counter_id": "d", "limit": 1 }));
    assert_eq!(
        world.refused::<PlaceHold>(json!({ "hold_id": "h", "amounts": { "c": 1, "d": 2 } })),
        Code::NoCapacity
    );
    assert_eq!(world.used_of_limit(), (0, 3));
    let both = json!({ "hold_id": "h", "amounts": { "c": 2, "d": 1 } });
    assert_eq!(world.ok::<PlaceHold>(both.clone()), world.ok::<PlaceHold>(both));
    assert_eq!(world.refused::<PlaceHold>(hold("h", 2)), Code::HoldMismatch);
    assert_eq!(world.used_of_limit(), (2, 3));
}

#[test]
fn a_hold_expires_unless_confirmed() {
    let mut world = World::with_limit(3);
    for hold_id in ["kept", "lapsed"] {
        let placed = world
            .ok::<PlaceHold>(json!({ "hold_id": hold_id, "amounts": { "c": 1 }, "ttl_s": 10 }));
        assert_eq!(placed.expires_at, Some(time(10.0)));
    }
    (0..2)
        .for_each(|_| assert_eq!(world.at(9.0).ok::<ConfirmHold>(named("kept")).expires_at, None));
    assert_eq!(world.at(10.0).refused::<ConfirmHold>(named("lapsed")), Code::HoldEnded);
    assert_eq!(world.refused::<ConsumeHold>(named("lapsed")), Code::HoldEnded);
    assert_eq!(world.ok::<ReleaseHold>(named("lapsed")).state, HoldState::Expired);
    assert_eq!(world.used_of_limit(), (1, 3));

    (0..2).for_each(|_| {
        assert_eq!(world.ok::<ConsumeHold>(named("kept")).state, HoldState::Consumed)
    });
    assert_eq!(world.refused::<ReleaseHold>(named("kept")), Code::HoldEnded);
    assert_eq!(world.used_of_limit(), (0, 2));
}

#[test]
fn an_ended_or_overtaken_id_cannot_be_held_for_a_day() {
    let mut world = World::with_limit(3);
    world.ok::<PlaceHold>(hold("ended", 1));
    for hold_id in ["ended", "overtaken"] {
        world.ok::<ReleaseHold>(named(hold_id));
    }
    for hold_id in ["ended", "overtaken"] {
        assert_eq!(world.at(86_399.0).refused::<PlaceHold>(hold(hold_id, 1)), Code::HoldEnded);
    }
    world.at(86_400.0).ok::<PlaceHold>(hold("overtaken", 1));
    assert_eq!(world.refused::<GetHold>(named("ended")), Code::NotFound);
}

#[test]
fn a_lowered_limit_revokes_nothing() {
    let mut world = World::with_limit(3);
    world.ok::<PlaceHold>(hold("h", 3));
    world.ok::<SetCounter>(json!({ "counter_id": "c", "limit": 1 }));
    assert_eq!(
        (world.used_of_limit(), world.refused::<PlaceHold>(hold("i", 1))),
        ((3, 1), Code::NoCapacity)
    );
    assert_eq!(world.ok::<RaiseCounter>(json!({ "counter_id": "c", "amount": 3 })).limit, 4);
    assert_eq!(
        world.refused::<RaiseCounter>(json!({ "counter_id": "c", "amount": (1u64 << 53) - 1 })),
        Code::Invalid
    );
    world.ok::<PlaceHold>(hold("i", 1));
}

#[test]
fn reconciling_reports_the_drift_and_use_is_never_negative() {
    let mut world = World::with_limit(10);
    world.ok::<PlaceHold>(hold("confirmed", 5));
    world.ok::<ConfirmHold>(named("confirmed"));
    world.ok::<PlaceHold>(hold("held", 1));
    for (figure, drift, used) in [(7, 2, 8), (7, 0, 8), (2, -5, 3)] {
        let reconciled =
            world.ok::<ReconcileCounter>(json!({ "counter_id": "c", "confirmed": figure }));
        assert_eq!((reconciled.drift, reconciled.counter.used), (drift, used));
    }
    world.ok::<ReleaseHold>(named("confirmed"));
    world.ok::<ConfirmHold>(named("held"));
    assert_eq!(world.used_of_limit(), (1, 10));
}

#[test]
fn a_hold_on_a_deleted_counter_leaves_its_successor_alone() {
    let mut world = World::with_limit(3);
    world.ok::<PlaceHold>(hold("old", 2));
    world.ok::<DeleteCounter>(json!({ "counter_id": "c" }));
    assert_eq!(world.refused::<GetCounter>(json!({ "counter_id": "c" })), Code::NotFound);
    world.ok::<SetCounter>(json!({ "counter_id": "c", "limit": 5 }));
    world.ok::<PlaceHold>(hold("new", 1));
    world.ok::<ConsumeHold>(named("old"));
    assert_eq!(world.used_of_limit(), (1, 5));
}

#[test]
fn each_grant_of_a_lease_has_a_higher_token() {
    let mut world = World::new();
    let acquire = |holder| json!({ "name": "zone", "holder": holder, "ttl_s": 10 });
    let first = world.ok::<AcquireLease>(acquire("a")).token;
    assert_eq!(world.refused::<AcquireLease>(acquire("b")), Code::LeaseHeld);
    assert_eq!(world.at(5.0).ok::<AcquireLease>(acquire("a")).token, first);
    let renewal = json!({ "name": "zone", "token": first, "ttl_s": 10 });
    assert_eq!(world.at(14.0).ok::<RenewLease>(renewal.clone()).expires_at, time(24.0));
    assert_eq!(world.at(23.0).ok::<GetLease>(json!({ "name": "zone" })).holder, "a");
    assert_eq!(world.at(24.0).refused::<RenewLease>(renewal), Code::LeaseLost);

    let second = world.ok::<AcquireLease>(acquire("b")).token;
    assert_eq!(
        world.refused::<ReleaseLease>(json!({ "name": "zone", "token": first })),
        Code::LeaseLost
    );
    world.ok::<ReleaseLease>(json!({ "name": "zone", "token": second }));
    world.restart(0.0, "");
    assert!(first < second && second < world.ok::<AcquireLease>(acquire("b")).token);
}
