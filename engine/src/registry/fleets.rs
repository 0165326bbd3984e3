//! Creating, changing and deleting fleets. The registry only records that; the server then opens or
//! closes the fleet's own engine.

use std::sync::Arc;

use hexrank_protocol::codec::Codec;
use hexrank_protocol::{
    Code, DeleteFleet, EventKind, FieldChange, Fleet, FleetSettings, Id, PutFleet, Reason, Refusal,
    RestoreFleet,
};

use crate::checks::{self, invalid, refuse};
use crate::commands::{Definition, Target};
use crate::events::{Subject, field_changes};
use crate::map::Map;
use crate::{Engine, RecordKind, Result, Role, Scrubber, State, check_policy, epoch_at};

pub(crate) const PUT_FLEET: Definition<PutFleet, Fleet> = Definition {
    role: Role::Admin,
    check: |PutFleet { name, settings, .. }, _| {
        check_fleet_name(name).and(settings.as_deref().map_or(Ok(()), check_settings))
    },
    target: |command| Target::Fleet(&command.name),
    growth: |engine, command| RecordKind::Fleets.one_unless(engine.fleet(&command.name).is_some()),
    effect: Engine::put_fleet,
};

pub(crate) const DELETE_FLEET: Definition<DeleteFleet, Fleet> = Definition {
    role: Role::Admin,
    check: |DeleteFleet { name, confirm, .. }, _| {
        checks::require(name.as_str() != Fleet::DEFAULT, "the default fleet cannot be deleted")?;
        let is_same = confirm.as_ref().is_none_or(|confirm| confirm == name);
        checks::require(is_same, "confirm must be the fleet's name")
    },
    target: |command| Target::Fleet(&command.name),
    growth: |_, _| None,
    effect: Engine::delete_fleet,
};

pub(crate) const RESTORE_FLEET: Definition<Arc<RestoreFleet>, Fleet> = Definition {
    role: Role::Admin,
    check: |command, context| {
        check_fleet_name(&command.name).and(check_settings(&command.settings))?;
        (context.check_saved_fleet)(&command.state)
    },
    target: |command| Target::Fleet(&command.name),
    growth: |engine, command| RecordKind::Fleets.one_unless(engine.fleet(&command.name).is_some()),
    effect: Engine::restore_fleet,
};

/// The number by which the log names an engine. It is never reused, so nothing that was meant for a
/// deleted fleet can reach a new one of the same name.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Codec)]
pub struct FleetKey(pub u32);

impl FleetKey {
    /// The key of the fleet `default`.
    pub const DEFAULT: Self = Self(0);
    /// The key of the registry's engine.
    pub const REGISTRY: Self = Self(1);
}

/// What the registry knows of one fleet.
#[derive(Debug, Clone, Codec)]
pub struct FleetRecord {
    /// The fleet's name.
    pub name: Id,
    /// The key of the fleet's engine.
    pub key: FleetKey,
    /// The fleet's own settings.
    pub settings: Arc<FleetSettings>,
    /// The epoch in which its numbers began. It is 0 unless an earlier fleet may have used them.
    pub epoch: u64,
}

/// What the server must do about a fleet, after a command on it or a scrub in it.
pub enum FleetChange {
    /// Open an engine for this fleet, with the state in the command if it was restored.
    Created(FleetRecord, Option<Arc<RestoreFleet>>),
    /// Give the fleet its new settings.
    Changed(FleetRecord),
    /// Close the fleet's engine.
    Deleted(FleetKey),
    /// Take the couriers whom the fleet of this name has erased out of the server's files.
    Scrubbed(Id, Scrubber),
}

#[derive(Clone, Codec)]
pub(crate) struct Fleets {
    pub by_name: Map<Id, FleetRecord>,
    /// The epoch of the last fleet that had each name which is now free.
    deleted: Map<Id, u64>,
    last_key: FleetKey,
}

impl Default for Fleets {
    fn default() -> Self {
        Self { by_name: Map::default(), deleted: Map::default(), last_key: FleetKey::REGISTRY }
    }
}

impl FleetRecord {
    /// The record of the default fleet, until it is given settings of its own.
    pub fn of_default() -> Self {
        let name = Id::new(Fleet::DEFAULT).expect("it is short");
        Self { name, key: FleetKey::DEFAULT, settings: Arc::default(), epoch: 0 }
    }

    /// A record for the registry's own engine. No fleet can have its name.
    pub fn of_registry() -> Self {
        let name = Id::new("(registry)").expect("it is short");
        Self { name, key: FleetKey::REGISTRY, ..Self::of_default() }
    }

    /// The fleet as a reply shows it, without its size.
    pub fn to_fleet(&self) -> Fleet {
        Fleet::builder().name(&self.name).settings(FleetSettings::clone(&self.settings)).build()
    }
}

/// A name must be safe in a header, a metric's label and a folder's name.
pub fn check_fleet_name(name: &Id) -> Result<()> {
    let is_allowed = |letter: char| letter.is_ascii_alphanumeric() || "-_.:".contains(letter);
    let text = name.as_str();
    checks::require(
        text.chars().all(is_allowed) && text.starts_with(char::is_alphanumeric),
        "a fleet's name has only letters, digits and -_.: and begins with a letter or a digit",
    )
}

fn check_settings(
    FleetSettings { pings, couriers, areas, limits, .. }: &FleetSettings,
) -> Result<()> {
    check_policy(areas).map_err(|cause| invalid(format!("areas.{cause}")))?;
    let max_ahead = pings.max_ahead.unwrap_or_default();
    checks::duration("pings.max_ahead_s", max_ahead).map_err(invalid)?;
    checks::max_speed(pings.max_speed_mps).map_err(invalid)?;
    for (name, life) in [
        ("pings.position_ttl_s", pings.position_ttl),
        ("couriers.lost_after_s", couriers.lost_after),
        ("couriers.forget_after_s", couriers.forget_after),
    ] {
        life.map_or(Ok(()), |life| checks::lifetime(name, life)).map_err(invalid)?;
    }
    let counts = [
        ("couriers.max_jobs", couriers.max_jobs.map(u32::from)),
        ("limits.couriers", limits.couriers),
        ("limits.areas", limits.areas),
        ("limits.records", limits.records),
        ("limits.requests_per_s", limits.requests_per_s),
    ];
    match counts.into_iter().find(|(_, count)| *count == Some(0)) {
        Some((name, _)) => Err(invalid(format!("{name} must be at least 1, or be left out"))),
        None => Ok(()),
    }
}

/// The refusal of a call in a fleet that does not exist.
#[cold]
pub fn unknown_fleet(name: &Id) -> Refusal {
    Refusal::new(Code::UnknownFleet, format!("there is no fleet {name:?}"))
}

impl State {
    /// Every fleet that this registry lists. The default fleet is always among them.
    pub fn fleets(&self) -> impl Iterator<Item = FleetRecord> {
        let (listed, default) = (&self.fleets.by_name, FleetRecord::of_default());
        let default = Some(default).filter(|default| !listed.contains_key(&default.name));
        listed.values().cloned().chain(default)
    }

    /// Returns a registry that knows only what this one knows of one fleet.
    pub fn registry_of_only(&self, fleet: &FleetRecord) -> Self {
        let mut fleets = Fleets { last_key: self.fleets.last_key, ..Fleets::default() };
        fleets.by_name.insert(fleet.name.clone(), fleet.clone());
        Self { fleets, audit: self.audit.of_only(&fleet.name), ..Self::empty_at(self.now) }
    }
}

impl Engine {
    /// Hands over what has happened to fleets since the last call.
    pub fn take_fleet_changes(&mut self) -> Vec<FleetChange> {
        std::mem::take(&mut self.fleet_changes)
    }

    fn fleet(&self, name: &Id) -> Option<FleetRecord> {
        let default = || (name.as_str() == Fleet::DEFAULT).then(FleetRecord::of_default);
        self.state.fleets.by_name.get(name).cloned().or_else(default)
    }

    fn put_fleet(&mut self, PutFleet { name, settings, .. }: &PutFleet) -> Result<Fleet> {
        let Some(mut record) = self.fleet(name) else {
            return Ok(self.create_fleet(name, settings.as_deref(), None));
        };
        if let Some(settings) = settings.as_deref().filter(|new| **new != *record.settings) {
            let changes = field_changes::of_fleet(Some(&record.settings), Some(settings));
            record.settings = Arc::new(settings.clone());
            self.state.fleets.by_name.insert(name.clone(), record.clone());
            self.fleet_changes.push(FleetChange::Changed(record.clone()));
            self.emit_about_fleet(name, Reason::Changed, changes);
        }
        Ok(record.to_fleet())
    }

    fn restore_fleet(&mut self, command: &Arc<RestoreFleet>) -> Result<Fleet> {
        let RestoreFleet { name, settings, .. } = &**command;
        if self.fleet(name).is_some() {
            let message = format!("the fleet {name:?} exists; restore under another name");
            return refuse(Code::FleetInUse, message);
        }
        Ok(self.create_fleet(name, Some(settings), Some(command.clone())))
    }

    /// The server has refused the command already if it needs a confirmation and lacks it.
    fn delete_fleet(&mut self, DeleteFleet { name, .. }: &DeleteFleet) -> Result<Fleet> {
        let record = self.state.fleets.by_name.remove(name).ok_or_else(|| unknown_fleet(name))?;
        self.state.fleets.deleted.insert(name.clone(), record.epoch);
        self.fleet_changes.push(FleetChange::Deleted(record.key));
        let changes = field_changes::of_fleet(Some(&record.settings), None);
        self.emit_about_fleet(name, Reason::Deleted, changes);
        Ok(record.to_fleet())
    }

    fn create_fleet(
        &mut self,
        name: &Id,
        settings: Option<&FleetSettings>,
        backup: Option<Arc<RestoreFleet>>,
    ) -> Fleet {
        // Callers may still hold offer ids, versions and fencing tokens of an earlier fleet. If this
        // server was restored from a backup, it may not even know that there was one.
        let restored_in = Some(self.epoch()).filter(|epoch| *epoch > 0 || backup.is_some());
        let (fleets, now) = (&mut self.state.fleets, self.state.now.wall);
        let earlier_epoch = fleets.deleted.remove(name).max(restored_in);
        let epoch = earlier_epoch.map_or(0, |earlier| epoch_at(now).max(earlier + 1));
        fleets.last_key.0 += 1;
        let record = FleetRecord {
            name: name.clone(),
            key: fleets.last_key,
            settings: Arc::new(settings.cloned().unwrap_or_default()),
            epoch,
        };
        fleets.by_name.insert(name.clone(), record.clone());
        let reason = if backup.is_some() { Reason::Restored } else { Reason::Created };
        self.emit_about_fleet(name, reason, field_changes::of_fleet(None, settings));
        self.fleet_changes.push(FleetChange::Created(record.clone(), backup));
        record.to_fleet()
    }

    fn emit_about_fleet(&mut self, name: &Id, reason: Reason, changes: Vec<FieldChange>) {
        self.emit_changes(EventKind::Fleet, reason, Subject::Named { name: name.clone() }, changes);
    }
}
