//! The part of the configuration on which the engine's outcomes depend.

use borsh::{BorshDeserialize, BorshSerialize};
use hexrank_protocol::{AreaStatus, Id, Millis, OnMiss, Policy};

#[derive(Debug, Clone, PartialEq, BorshSerialize, BorshDeserialize)]
pub struct Settings {
    pub max_jobs: u8,
    pub lost_after: Millis,
    pub offer_ttl: Millis,
    pub remember_offers: Millis,
    pub remember_holds: Millis,
    pub remember_keys: Millis,
    pub remember_sessions: Millis,
    pub event_bytes: u64,
    pub courier_history: u32,
    pub area_history: u32,
    pub area_defaults: Rules,
}

impl Default for Settings {
    fn default() -> Self {
        crate::Config::default().engine_settings()
    }
}

/// A [`Policy`] with nothing left open.
#[derive(Debug, Clone, PartialEq, BorshSerialize, BorshDeserialize)]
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

impl Rules {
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

    pub fn status(&self) -> AreaStatus {
        if self.paused { AreaStatus::Paused } else { AreaStatus::Active }
    }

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
