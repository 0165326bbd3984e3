use hexrank_engine::SessionRequest;
use hexrank_protocol::{Code, Counter, Keyed, RaiseCounter, Refusal, Reply, Request, SetCounter};
use serde_json::json;

use super::{World, op};
use crate::router::Caller;

fn raise(amount: u64) -> RaiseCounter {
    op(json!({ "counter_id": "c", "amount": amount }))
}

impl World {
    /// Raises the counter by 1, and returns its limit.
    fn attempt(&mut self, session: u128, sequence: u64, confirmed: u64) -> Result<u64, Code> {
        let caller = Caller {
            session_request: Some(SessionRequest { session, sequence, confirmed }),
            is_waiting: false,
            ..Caller::default()
        };
        let reply = self.pipeline([(raise(1).into(), caller)]).remove(0);
        Counter::try_from(reply)
            .map(|counter| counter.limit)
            .map_err(|other: Reply| Refusal::try_from(other).unwrap().code)
    }
}

#[test]
fn a_retried_command_gets_its_first_outcome_across_a_restart() {
    let mut world = World::new();
    assert_eq!(world.attempt(7, 1, 1), Err(Code::NotFound));
    world.ok::<SetCounter>(json!({ "counter_id": "c", "limit": 0 }));
    assert_eq!(
        [world.attempt(7, 3, 1), world.attempt(7, 2, 1), world.attempt(8, 2, 1)],
        [Ok(1), Ok(2), Ok(3)]
    );
    world.restart(5.0, "");
    assert_eq!(
        [1, 2, 3, 4].map(|sequence| world.attempt(7, sequence, 1)),
        [Err(Code::NotFound), Ok(2), Ok(1), Ok(4)]
    );
}

#[test]
fn a_stray_copy_of_a_confirmed_command_is_not_applied_again() {
    let mut world = World::new();
    world.ok::<SetCounter>(json!({ "counter_id": "c", "limit": 0 }));
    assert_eq!([world.attempt(7, 1, 1), world.attempt(7, 2, 2)], [Ok(1), Ok(2)]);
    assert_eq!(
        [world.attempt(7, 1, 1), world.attempt(7, 2, 1)],
        [Err(Code::AlreadyConfirmed), Ok(2)]
    );
}

#[test]
fn a_refusal_for_a_full_disk_is_not_remembered() {
    let mut world = World::new();
    world.ok::<SetCounter>(json!({ "counter_id": "c", "limit": 0 }));
    world.disk_is_full = true;
    assert_eq!(world.attempt(7, 1, 1), Err(Code::Unavailable));
    world.disk_is_full = false;
    assert_eq!(world.attempt(7, 1, 1), Ok(1));
}

#[test]
fn a_callers_key_lasts_ten_minutes_and_fits_one_request() {
    let mut world = World::new();
    world.ok::<SetCounter>(json!({ "counter_id": "c", "limit": 0 }));
    let keyed = |world: &mut World, amount| {
        world
            .call(Keyed::new("k", raise(amount)))
            .map(|counter| counter.limit)
            .map_err(|refusal| refusal.code)
    };
    assert_eq!(keyed(&mut world, 1), Ok(1));
    world.restart(0.0, "");
    assert_eq!([keyed(world.at(599.0), 1), keyed(&mut world, 2)], [Ok(1), Err(Code::KeyReused)]);
    assert_eq!(keyed(world.at(600.0), 2), Ok(3));
}

#[test]
fn a_new_session_takes_room_only_once_in_a_round() {
    let mut world = World::configured("limits.idempotency_records = 2");
    world.ok::<SetCounter>(json!({ "counter_id": "c", "limit": 0 }));
    let numbered = |(session, sequence)| {
        let session_request = Some(SessionRequest { session, sequence, confirmed: 1 });
        (raise(1).into(), Caller { session_request, is_waiting: false, ..Caller::default() })
    };
    let replies = world.pipeline([(7, 1), (7, 2), (8, 1), (7, 2)].map(numbered));
    let limits = replies.into_iter().map(|reply| Counter::try_from(reply).unwrap().limit);
    assert_eq!(Vec::from_iter(limits), [1, 2, 3, 2]);
}

#[test]
fn a_copy_in_the_round_of_its_original_gets_the_same_outcome_at_a_full_quota() {
    let create =
        |counter_id: &str| op::<SetCounter>(json!({ "counter_id": counter_id, "limit": 3 }));
    let numbered = |session, sequence, counter_id| {
        let session_request = Some(SessionRequest { session, sequence, confirmed: 1 });
        (
            Request::from(create(counter_id)),
            Caller { session_request, is_waiting: false, ..Caller::default() },
        )
    };
    let keyed =
        |key, counter_id| (Request::from(Keyed::new(key, create(counter_id))), Caller::default());
    let cases = [
        (
            "records",
            [numbered(7, 1, "a"), numbered(7, 2, "b"), numbered(7, 1, "a")],
            Code::TooLarge,
        ),
        ("records", [keyed("k", "a"), keyed("l", "b"), keyed("k", "a")], Code::TooLarge),
        (
            "idempotency_records",
            [keyed("k", "a"), keyed("l", "b"), keyed("k", "a")],
            Code::Overloaded,
        ),
    ];
    for (limit, requests, code) in cases {
        let replies = World::configured(&format!("limits.{limit} = 1")).pipeline(requests);
        assert!(matches!(&replies[0], Reply::Counter(counter) if counter.limit == 3));
        assert!(matches!(&replies[1], Reply::Refused(refusal) if refusal.code == code));
        assert_eq!(replies[2], replies[0], "at limits.{limit}");
    }
}
