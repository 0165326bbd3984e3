//! Checks an area and its policy, whether it comes in a request, a file or the settings.

use hexrank_protocol::{Area, Policy, Refusal};

use crate::engine::TagNames;
use crate::error::invalid;
use crate::geofence::compile_outline;
use crate::limits::{MAX_MARGIN_M, MAX_TEXT_LEN, at_most, check_duration, check_life};

pub fn check_area(area: &Area) -> Result<(), Refusal> {
    at_most("the bytes of name", area.name.as_ref().map_or(0, String::len), MAX_TEXT_LEN)?;
    check_policy(&area.policy).map_err(invalid)?;
    let served = area.serves.as_ref().map(compile_outline).transpose();
    served.map_err(|refusal| Refusal::new(refusal.code, format!("serves: {refusal}")))?;
    compile_outline(&area.outline).map(drop)
}

pub fn check_policy(policy: &Policy) -> Result<(), String> {
    let durations = [
        ("dwell_s", policy.dwell),
        ("exit_grace_s", policy.exit_grace),
        ("rejoin_s", policy.rejoin),
        ("cooldown_s", policy.cooldown),
    ];
    for (name, duration) in durations {
        duration.map_or(Ok(()), |duration| check_duration(name, duration))?;
    }
    for (name, life) in [("heartbeat_s", policy.heartbeat), ("reservation_s", policy.reservation)] {
        life.map_or(Ok(()), |life| check_life(name, life))?;
    }
    let counts = [
        ("back_places", policy.back_places),
        ("max_misses", policy.max_misses),
        ("max_length", policy.max_length),
    ];
    if let Some((name, _)) = counts.into_iter().find(|(_, count)| *count == Some(0)) {
        return Err(format!("{name} must be at least 1, or be left out"));
    }
    if policy.required_tags.as_ref().is_some_and(|tags| tags.len() > TagNames::MAX) {
        return Err(format!("required_tags must be at most {} names", TagNames::MAX));
    }
    if policy.exit_margin_m.is_some_and(|metres| !(0.0..=MAX_MARGIN_M).contains(&metres)) {
        return Err(format!("exit_margin_m must be from 0 to {MAX_MARGIN_M}"));
    }
    if policy.max_accuracy_m.is_some_and(|metres| !(0.0..=f64::MAX).contains(&metres)) {
        return Err("max_accuracy_m must be a number from 0 up".to_owned());
    }
    Ok(())
}
