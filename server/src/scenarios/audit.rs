//! Whom events name, what they say of a change, and what the audit keeps.

use hexrank_engine::Role;
use hexrank_protocol::{
    AuditEntry, BlockCourier, DeleteArea, DeleteFleet, ListAudit, ListEvents, PauseArea, SetCounter,
};

use super::*;
use crate::access::new_confined_token;

const DAY_S: f64 = 86_400.0;

/// Starts a world with the fleets `north` and `south`, and returns an admin's token for each and for all.
fn world_with_tokens(more: &str) -> (World, [String; 3]) {
    let made = [("of-north", &["north"][..]), ("of-south", &["south"]), ("root", &[])].map(
        |(name, fleets)| {
            new_confined_token(
                id(name),
                vec![Role::Admin],
                fleets.iter().copied().map(id).collect(),
            )
        },
    );
    let mut world = World::configured(&String::from_iter(
        [more].into_iter().chain(made.iter().map(|(_, toml)| &**toml)),
    ));
    world.with_fleet("north", json!({})).with_fleet("south", json!({}));
    (world, made.map(|(token, _)| token.expose().to_owned()))
}

impl World {
    /// The audit, as in `north area deleted by of-north`.
    fn audit(&mut self, query: Value) -> Vec<String> {
        let tell = |AuditEntry { fleet, event, .. }| {
            let token = event.token.map(|token| format!(" by {token}")).unwrap_or_default();
            format!("{} {} {}{token}", fleet.unwrap(), event.kind, event.reason)
        };
        self.ok::<ListAudit>(query).items.into_iter().map(tell).collect()
    }
}

#[test]
fn an_event_names_the_token_of_the_ping_or_command_and_a_deadline_names_none() {
    let (mut world, [north, ..]) = world_with_tokens("");
    world.sign_in(&north, None).load(boxed("L", LOT, json!({ "dwell_s": 0 })));
    world.fix("a", IN);
    world.fix("b", FAR);
    world.ok::<BlockCourier>(
        json!({ "courier_id": "b", "author": "somebody else", "reason": "why" }),
    );
    let by = Vec::from_iter(world.at(40.0).events().iter().map(|event| json!(event)["by"].clone()));
    let by_ping = json!({ "actor": "ping", "token": "of-north" });
    assert_eq!(
        by,
        [
            json!({ "actor": "caller", "token": "of-north" }),
            by_ping.clone(),
            by_ping.clone(),
            by_ping,
            json!({ "actor": "operator", "author": "somebody else", "note": "why", "token": "of-north" }),
            json!({ "actor": "server" }),
        ]
    );
    let event = world.ok::<ListEvents>(json!({})).events.remove(4);
    assert_eq!(serde_json::from_value::<Event>(json!(event)).unwrap(), event);
}

#[test]
fn a_change_to_an_area_says_which_fields_changed_from_what_to_what() {
    let mut world = World::with_lot(json!({ "dwell_s": 1, "max_length": 5, "name": "Lot" }));
    world.load(boxed(
        "L",
        LOT,
        json!({ "dwell_s": 2.5, "required_tags": ["taxi"], "name": "Lot" }),
    ));
    assert_eq!(
        json!(world.events()[1].changes),
        json!([
            { "field": "policy.dwell_s", "from": 1, "to": 2.5 },
            { "field": "policy.max_length", "from": 5, "to": null },
            { "field": "policy.required_tags", "from": null, "to": ["taxi"] },
        ])
    );

    let circle = (0..=200).map(|step| f64::from(step % 200) / 200.0 * std::f64::consts::TAU);
    let ring =
        Vec::from_iter(circle.map(|angle| [IN.1 + angle.cos() / 1e3, IN.0 + angle.sin() / 1e3]));
    world.load(json!({ "type": "Feature", "id": "L", "properties": { "name": "Lot" }, "geometry": { "type": "Polygon", "coordinates": [ring] } }));
    let outline = json!(world.events()[0].changes[0]);
    assert_eq!(
        (&outline["from"], &outline["to"]["points"]),
        (&boxed("L", LOT, json!({}))["geometry"], &json!(201))
    );

    world.ok::<DeleteArea>(json!({ "area_id": "L" }));
    assert_eq!(
        json!(world.events()[0].changes[0]),
        json!({ "field": "name", "from": "Lot", "to": null })
    );
}

#[test]
fn the_audit_outlasts_other_events_the_area_and_the_fleet_and_ends_after_90_days() {
    let (mut world, [north, _, root]) =
        world_with_tokens("[remember]\nevents_kb = 1\narea_history = 1");
    world.at(DAY_S).sign_in(&north, None).load(boxed("L", LOT, json!({})));
    world.operate::<PauseArea>(json!({ "area_id": "L" }));
    world.ok::<DeleteArea>(json!({ "area_id": "L" }));
    (0..2000)
        .for_each(|limit| _ = world.ok::<SetCounter>(json!({ "counter_id": "c", "limit": limit })));
    assert!(world.ok::<ListEvents>(json!({})).missed > 3);
    world.sign_in(&root, None).ok::<DeleteFleet>(json!({ "name": "north", "confirm": "north" }));
    world.restart(0.0, "");

    let of_north = [
        "north area created by of-north",
        "north area paused by of-north",
        "north area deleted by of-north",
        "north fleet deleted by root",
    ];
    assert_eq!(
        world.at(89.9 * DAY_S).audit(json!({})),
        [&["north fleet created", "south fleet created"][..], &of_north].concat()
    );
    assert_eq!(
        world.audit(json!({ "area_id": "L", "token": "of-north", "since": time(DAY_S) })),
        of_north[..3]
    );
    let first = world.ok::<ListAudit>(json!({ "limit": 5 }));
    assert_eq!(world.audit(json!({ "after": first.next })), of_north[3..]);
    assert_eq!(world.at(90.1 * DAY_S).audit(json!({})), of_north);
    assert_eq!(world.at(91.1 * DAY_S).audit(json!({})), NOTHING);
}

#[test]
fn a_confined_token_reads_only_the_audit_of_its_fleet() {
    let (mut world, [north, south, root]) = world_with_tokens("");
    world.sign_in(&north, None).load(boxed("L", LOT, json!({})));
    assert_eq!(world.sign_in(&south, None).audit(json!({})), ["south fleet created"]);
    assert_eq!(
        world.sign_in(&south, Some("north")).refused::<ListAudit>(json!({})),
        Code::Forbidden
    );
    assert_eq!(
        world.sign_in(&root, Some("north")).audit(json!({})),
        ["north fleet created", "north area created by of-north"]
    );
}

#[test]
fn a_full_audit_refuses_that_fleets_admins_and_drops_nothing() {
    let (mut world, [north, south, _]) = world_with_tokens("[limits]\naudit_mb = 1");
    let block = json!({ "courier_id": "a", "author": "ops", "reason": "x".repeat(1000) });
    world.sign_in(&north, None).fix("a", FAR);
    let taken =
        (0..2000).take_while(|_| world.call(op::<BlockCourier>(block.clone())).is_ok()).count();
    assert!((800..1000).contains(&taken), "{taken}");
    assert!(
        world
            .call(op::<BlockCourier>(block.clone()))
            .unwrap_err()
            .message
            .contains("limits.audit_mb")
    );
    assert_eq!(world.audit(json!({ "limit": 5000 })).len(), taken + 1);
    world.ok::<SetCounter>(json!({ "counter_id": "c", "limit": 1 }));
    world.sign_in(&south, None).fix("a", FAR);
    world.ok::<BlockCourier>(block);
}
