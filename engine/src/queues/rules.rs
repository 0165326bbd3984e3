//! The rules of a queue: an area's policy, with the server's defaults wherever it is silent.

use hexrank_protocol::codec::Codec;
use hexrank_protocol::{AreaStatus, Id, Millis, OnMiss, Policy};

use crate::checks::{self, MAX_TAGS};

/// The margin is measured on a flat map, which is accurate only near the point.
const MAX_MARGIN_M: f64 = 100_000.0;

/// A [`Policy`] with a value for everything. The policy's fields say what each one means.
#[derive(Debug, Clone, PartialEq, Codec)]
#[allow(missing_docs, reason = "the fields are those of `Policy`")]
pub struct Rules {
    pub dwell: Millis,
    pub exit_margin_m: f64,
    pub exit_grace: Millis,
    pub heartbeat: Millis,
    pub rejoin: Millis,
    pub max_accuracy_m: f64,
    pub reservation: Millis,
    pub cooldown: Millis,
    pub priority: i32,
    pub paused: bool,
    pub on_miss: OnMiss,
    pub back_places: u32,
    pub max_misses: Option<u32>,
    pub required_tags: Vec<Id>,
    pub max_length: Option<u32>,
    pub queue_only: bool,
}

impl Default for Rules {
    fn default() -> Self {
        Self::DEFAULT
    }
}

impl Rules {
    /// The rules of a server whose config changes none of them.
    pub const DEFAULT: Self = Self {
        dwell: Millis::from_secs(5),
        exit_margin_m: 25.0,
        exit_grace: Millis::from_secs(20),
        heartbeat: Millis::from_secs(30),
        rejoin: Millis::from_secs(300),
        max_accuracy_m: 100.0,
        reservation: Millis::from_secs(10),
        cooldown: Millis::from_secs(30),
        priority: 0,
        paused: false,
        on_miss: OnMiss::Keep,
        back_places: 1,
        max_misses: None,
        required_tags: Vec::new(),
        max_length: None,
        queue_only: false,
    };

    /// These rules, with whatever the policy sets in their place.
    pub fn overridden_by(&self, policy: &Policy) -> Self {
        Self {
            dwell: policy.dwell.unwrap_or(self.dwell),
            exit_margin_m: policy.exit_margin_m.unwrap_or(self.exit_margin_m),
            exit_grace: policy.exit_grace.unwrap_or(self.exit_grace),
            heartbeat: policy.heartbeat.unwrap_or(self.heartbeat),
            rejoin: policy.rejoin.unwrap_or(self.rejoin),
            max_accuracy_m: policy.max_accuracy_m.unwrap_or(self.max_accuracy_m),
            reservation: policy.reservation.unwrap_or(self.reservation),
            cooldown: policy.cooldown.unwrap_or(self.cooldown),
            priority: policy.priority.unwrap_or(self.priority),
            paused: policy.status.map_or(self.paused, |status| status == AreaStatus::Paused),
            on_miss: policy.on_miss.unwrap_or(self.on_miss),
            back_places: policy.back_places.unwrap_or(self.back_places),
            max_misses: policy.max_misses.or(self.max_misses),
            required_tags: policy.required_tags.as_ref().unwrap_or(&self.required_tags).clone(),
            max_length: policy.max_length.or(self.max_length),
            queue_only: policy.queue_only.unwrap_or(self.queue_only),
        }
    }

    /// Whether the queue runs.
    pub fn status(&self) -> AreaStatus {
        if self.paused { AreaStatus::Paused } else { AreaStatus::Active }
    }

    /// The policy that sets all of these rules.
    pub fn to_policy(&self) -> Policy {
        Policy::builder()
            .dwell(self.dwell)
            .exit_margin_m(self.exit_margin_m)
            .exit_grace(self.exit_grace)
            .heartbeat(self.heartbeat)
            .rejoin(self.rejoin)
            .max_accuracy_m(self.max_accuracy_m)
            .reservation(self.reservation)
            .cooldown(self.cooldown)
            .priority(self.priority)
            .status(self.status())
            .on_miss(self.on_miss)
            .back_places(self.back_places)
            .maybe_max_misses(self.max_misses)
            .required_tags(self.required_tags.clone())
            .maybe_max_length(self.max_length)
            .queue_only(self.queue_only)
            .build()
    }
}

/// Refuses a policy with a value that is out of range, and names its field.
pub fn check_policy(policy: &Policy) -> Result<(), String> {
    let durations = [
        ("dwell_s", policy.dwell),
        ("exit_grace_s", policy.exit_grace),
        ("rejoin_s", policy.rejoin),
        ("cooldown_s", policy.cooldown),
    ];
    for (name, duration) in durations {
        duration.map_or(Ok(()), |duration| checks::duration(name, duration))?;
    }
    for (name, life) in [("heartbeat_s", policy.heartbeat), ("reservation_s", policy.reservation)] {
        life.map_or(Ok(()), |life| checks::lifetime(name, life))?;
    }
    let counts = [
        ("back_places", policy.back_places),
        ("max_misses", policy.max_misses),
        ("max_length", policy.max_length),
    ];
    if let Some((name, _)) = counts.into_iter().find(|(_, count)| *count == Some(0)) {
        return Err(format!("{name} must be at least 1, or be left out"));
    }
    if policy.required_tags.as_ref().is_some_and(|tags| tags.len() > MAX_TAGS) {
        return Err(format!("required_tags must be at most {MAX_TAGS} names"));
    }
    policy.exit_margin_m.map_or(Ok(()), check_margin)?;
    if policy.max_accuracy_m.is_some_and(|metres| !(0.0..=f64::MAX).contains(&metres)) {
        return Err("max_accuracy_m must be a number from 0 up".to_owned());
    }
    Ok(())
}

pub(crate) fn check_margin(metres: f64) -> Result<(), String> {
    match (0.0..=MAX_MARGIN_M).contains(&metres) {
        true => Ok(()),
        false => Err(format!("exit_margin_m must be from 0 to {MAX_MARGIN_M}")),
    }
}
