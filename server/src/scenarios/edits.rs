//! Edits of areas that could cost places: trying them first, and pausing while a lot is cleared.

use hexrank_protocol::{PauseArea, ResumeArea, TryAreas, UpdateCourier};
use serde_json::{Value, json};

use super::{EDGE, FAR, IN, LOT, World, boxed};
use crate::input::{AreaOptions, read_areas, read_fences};

/// Returns who would lose a place, and then loads the area to show that just those do.
fn try_and_load(area: Value) -> Vec<String> {
    let mut world = World::with_queue(&["middle", "edge", "taxi"]);
    world.ok::<UpdateCourier>(json!({ "courier_id": "taxi", "tags": ["taxi"] }));
    world.at(6.0).fix("edge", EDGE);
    let (before, areas) = (
        world.read_queue("L"),
        read_areas(area.to_string().as_bytes(), &AreaOptions::default()).unwrap().areas,
    );
    let tried = world.call(TryAreas::builder().areas(areas).build()).unwrap();
    assert_eq!(world.read_queue("L"), before);

    world.events();
    assert_eq!(
        world.load(area),
        (tried.loaded.created, tried.loaded.replaced, tried.loaded.unchanged)
    );
    for seconds in [10.0, 15.0, 30.0] {
        [("middle", IN), ("edge", EDGE), ("taxi", IN)]
            .into_iter()
            .for_each(|(courier, spot)| world.at(seconds).fix(courier, spot));
    }
    let departures =
        world.events().into_iter().filter(|event| event.kind == hexrank_protocol::EventKind::Left);
    let happened =
        departures.map(|event| (event.courier_id.unwrap(), event.reason, event.other_area_id));
    assert!(
        happened.eq(tried.losses.iter().map(|loss| (
            loss.courier_id.clone(),
            loss.reason,
            loss.other_area_id.clone()
        ))),
        "{tried:?}"
    );
    tried
        .losses
        .iter()
        .map(|loss| format!("{} {} {}", loss.position, loss.courier_id, loss.reason))
        .collect()
}

#[test]
fn a_dry_run_names_just_those_whom_the_load_then_costs_a_place() {
    assert_eq!(
        try_and_load(boxed("L", LOT, json!({ "required_tags": "taxi" }))),
        ["1 middle ineligible", "2 edge ineligible"]
    );
    assert_eq!(try_and_load(boxed("L", LOT, json!({ "exit_margin_m": 5 }))), ["2 edge left_area"]);
    assert_eq!(
        try_and_load(boxed("new", LOT, json!({ "priority": 1, "required_tags": "taxi" }))),
        ["3 taxi taken_over"]
    );
    for harmless in [json!({}), json!({ "max_length": 1 })] {
        assert!(try_and_load(boxed("L", LOT, harmless)).is_empty());
    }
}

#[test]
fn a_property_that_is_nearly_a_known_one_is_warned_of_once() {
    let warnings = |name: &str| {
        let features =
            ["a", "b"].map(|area_id| boxed(area_id, LOT, json!({ name: 60 })).to_string()).concat();
        read_areas(features.as_bytes(), &AreaOptions::default()).unwrap().warnings
    };
    assert_eq!(
        warnings("dwel_s"),
        [r#"feature 1 ("a"): the property "dwel_s" is ignored; did you mean dwell_s?"#]
    );
    for name in [
        "dwell",
        "dwellSeconds",
        "dwell_ms",
        "hearbeat_s",
        "Max Length",
        "required_tag",
        "exit_margin",
        "prioirty",
    ] {
        assert_eq!(warnings(name).len(), 1, "{name}");
    }
    for name in ["DWELL_S", "Status", "state", "services", "shape_area", "dwellings", "city"] {
        assert!(warnings(name).is_empty(), "{name}");
    }
    let fence = boxed("gate", LOT, json!({ "ttl": 60 })).to_string();
    assert_eq!(read_fences(fence.as_bytes(), &AreaOptions::default()).unwrap().warnings.len(), 1);
}

#[test]
fn a_pause_may_keep_the_places_of_those_who_drive_out() {
    for keep_places in [false, true] {
        let mut world = World::with_queue(&["a", "b", "c"]);
        world.operate::<PauseArea>(json!({ "area_id": "L", "keep_places": keep_places }));
        world.stay(&["a", "b", "c"], FAR, 1000.0);
        world.restart(0.0, "");
        world.operate::<ResumeArea>(json!({ "area_id": "L" }));
        world.stay(&["a", "b", "c"], FAR, 1290.0);
        for seconds in [1295.0, 1300.0] {
            [("c", IN), ("b", FAR), ("a", IN)]
                .into_iter()
                .for_each(|(courier, spot)| world.at(seconds).fix(courier, spot));
        }
        assert_eq!(world.queue("L"), if keep_places { "a c" } else { "c a" });
    }
}
