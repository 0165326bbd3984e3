//! The engines of all fleets and of the registry, and what passes between them after each section
//! of a log entry. Recovery and the writer share it, so that both come to the same state.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use hexrank_engine::storage::{Format, read_entry};
use hexrank_engine::{Engine, FleetChange, FleetKey, FleetRecord, Now, Scrubber, State, Tick};
use hexrank_protocol::{Id, RestoreFleet};

use super::snapshot::{FleetCopy, StateCopy};
use crate::node::FleetEngine;
use crate::positions::Roster;

/// It always has the default fleet and the registry.
pub struct Engines<E = FleetEngine>(pub BTreeMap<FleetKey, E>);

/// An engine, with whatever its user keeps beside it.
pub trait HasEngine {
    fn name(&self) -> &Id;
    fn engine(&self) -> &Engine;
    fn engine_mut(&mut self) -> &mut Engine;
    fn roster(&self) -> &Arc<Roster>;
}

impl<E: HasEngine> Engines<E> {
    /// The default fleet's engine. Its time and its format are the server's.
    pub fn default_engine(&self) -> &Engine {
        self.0[&FleetKey::DEFAULT].engine()
    }

    pub fn registry(&self) -> &Engine {
        self.0[&FleetKey::REGISTRY].engine()
    }

    pub fn copy_state(&self) -> StateCopy {
        let copy = |own: &E| FleetCopy {
            state: own.engine().state().clone(),
            roster: own.roster().clone(),
        };
        StateCopy(self.0.iter().map(|(key, own)| (*key, copy(own))).collect())
    }

    /// Puts the events of a section in the audit, and returns what must become of fleets before the
    /// next section. `now` is the server's time of the entry.
    #[inline]
    pub fn finish_section(&mut self, key: FleetKey, now: Now) -> Vec<FleetChange> {
        let Some(own) = self.0.get_mut(&key) else { return Vec::new() };
        let (audited, changes) =
            (own.engine_mut().take_audited(), own.engine_mut().take_fleet_changes());
        if !audited.is_empty() {
            let name = Some(own.name().clone()).filter(|_| key != FleetKey::REGISTRY);
            self.registry_mut().add_to_audit(now, name.as_ref(), audited);
        }
        let mut scrubbed = self.finish_scrubs(key);
        for change in &changes {
            // A deleted fleet's audit and recordings stay, so its erasures must be finished first.
            if let FleetChange::Deleted(deleted) = change {
                self.0
                    .get_mut(deleted)
                    .into_iter()
                    .for_each(|own| own.engine_mut().scrub(Tick::MAX));
                scrubbed.extend(self.finish_scrubs(*deleted));
            }
        }
        scrubbed.extend(changes);
        scrubbed
    }

    #[inline]
    fn finish_scrubs(&mut self, key: FleetKey) -> Vec<FleetChange> {
        let scrubs = self.0.get_mut(&key).map(|own| own.engine_mut().take_scrubs());
        let finish = |scrubber| {
            let name = self.0[&key].name().clone();
            self.registry_mut().scrub_audit(&name, &scrubber);
            FleetChange::Scrubbed(name, scrubber)
        };
        scrubs.into_iter().flatten().map(finish).collect()
    }

    fn registry_mut(&mut self) -> &mut Engine {
        self.0.get_mut(&FleetKey::REGISTRY).expect("it is never deleted").engine_mut()
    }
}

impl Default for Engines {
    fn default() -> Self {
        let empty = |record| new_engine(record, State::default(), Arc::default());
        let engines = [FleetRecord::of_default(), FleetRecord::of_registry()].map(empty);
        Self(engines.into_iter().map(|own| (own.record.key, own)).collect())
    }
}

impl Engines {
    /// Applies a whole entry for which nobody is waiting. Returns its scrubs, each with its fleet's name.
    pub fn replay(&mut self, format: Format, payload: &[u8]) -> io::Result<Vec<(Id, Scrubber)>> {
        let (sections, mut scrubs) = (read_entry(format, payload)?, Vec::new());
        for section in &sections {
            // The registry's section of the same entry may have deleted the fleet.
            if let Some(own) = self.0.get_mut(&section.fleet) {
                own.engine.replay(format, section);
            }
            for change in self.finish_section(section.fleet, sections[0].now) {
                match change {
                    FleetChange::Created(record, backup) => {
                        self.0.insert(
                            record.key,
                            create_engine(record, backup.as_deref(), sections[0].now),
                        );
                    }
                    FleetChange::Changed(record) => {
                        self.0.entry(record.key).and_modify(|own| own.record = record);
                    }
                    FleetChange::Deleted(key) => drop(self.0.remove(&key)),
                    FleetChange::Scrubbed(name, scrubber) => scrubs.push((name, scrubber)),
                }
            }
        }
        Ok(scrubs)
    }
}

pub fn new_engine(record: FleetRecord, state: State, roster: Arc<Roster>) -> FleetEngine {
    FleetEngine { record, engine: Engine::new(state, roster.clone()), roster }
}

/// Makes the engine of a fleet that the registry has created at the server's time `now`.
pub fn create_engine(record: FleetRecord, backup: Option<&RestoreFleet>, now: Now) -> FleetEngine {
    let (roster, epoch) = (Arc::new(Roster::default()), record.epoch);
    let state = backup.map_or(State::empty_at(now), |backup| {
        roster.load_state(Format::V2, &backup.state).expect("it was checked before it was logged")
    });
    let mut created = new_engine(record, state, roster);
    created.engine.begin_fleet(now, epoch);
    created
}

impl HasEngine for FleetEngine {
    fn name(&self) -> &Id {
        &self.record.name
    }

    fn engine(&self) -> &Engine {
        &self.engine
    }

    fn engine_mut(&mut self) -> &mut Engine {
        &mut self.engine
    }

    fn roster(&self) -> &Arc<Roster> {
        &self.roster
    }
}
