//! Log entries of format 1, to and from today's inputs.

use std::io;

use borsh::BorshDeserialize;
use hexrank_protocol::Millis;
use hexrank_protocol::codec::Codec;

use super::{to_borsh, types};
use crate::storage::NeedsNewerFormat;
use crate::{
    AreaKey, Candidate, CommandCall, Entering, Exit, Input, LoggedCommand, Now, PingReport, Rules,
    SearchResult, SessionRequest, Settings, Silence, Transitions,
};

pub fn read_entry(mut payload: &[u8]) -> io::Result<(Now, Vec<Input>)> {
    let (now, mut inputs) = (types::Now::deserialize(&mut payload)?, Vec::new());
    while !payload.is_empty() {
        inputs.push(match types::Input::deserialize(&mut payload)? {
            types::Input::Start(settings) => {
                Input::Start(Box::new(InFormat1::from_frozen(settings)))
            }
            types::Input::Report(report) => Input::Report(Box::new(InFormat1::from_frozen(report))),
            types::Input::Silence(silence) => {
                Input::Silence(Box::new(InFormat1::from_frozen(silence)))
            }
            types::Input::Forget(courier_id) => Input::Forget(courier_id),
            types::Input::Call(call) => Input::Call(Box::new(InFormat1::from_frozen(call))),
            types::Input::Outage(is_on) => Input::Outage(is_on),
        });
    }
    Ok((Now::from_frozen(now), inputs))
}

pub fn write_time(now: Now, out: &mut Vec<u8>) {
    out.extend(to_borsh(&now.to_frozen()));
}

pub fn write_input(input: &Input, out: &mut Vec<u8>) -> Result<(), NeedsNewerFormat> {
    let frozen = match input {
        // The server must be able to start, so an added setting waits for the newer format.
        Input::Start(settings) => types::Input::Start(settings.to_frozen()),
        Input::Settings(_) | Input::NodeChange(_) | Input::Scrub(_) => {
            return Err(NeedsNewerFormat);
        }
        _ if input.has_additions() => return Err(NeedsNewerFormat),
        Input::Report(report) => types::Input::Report(report.to_frozen()),
        Input::Silence(silence) => types::Input::Silence(silence.to_frozen()),
        Input::Forget(courier_id) => types::Input::Forget(courier_id.clone()),
        Input::Call(call) => {
            let call = call.to_frozen();
            if call.command.has_additions() {
                return Err(NeedsNewerFormat);
            }
            types::Input::Call(call)
        }
        Input::Outage(is_on) => types::Input::Outage(*is_on),
    };
    out.extend(to_borsh(&frozen));
    Ok(())
}

/// One of today's types, which format 1 holds as a `Frozen`.
pub trait InFormat1 {
    type Frozen;

    fn from_frozen(frozen: Self::Frozen) -> Self;

    fn to_frozen(&self) -> Self::Frozen;
}

/// Converts structs field by field. The fields after `with` need a conversion of their own. A field
/// that format 1 lacks is listed after `added`, with the value that keeps the old behaviour.
macro_rules! by_fields {
    ($(
        $name:ident { $($same:ident)* }
        $(with { $($converted:ident)* })?
        $(added { $($added:ident: $old_value:expr),* })?;
    )*) => {$(
        impl InFormat1 for $name {
            type Frozen = types::$name;

            fn from_frozen(frozen: Self::Frozen) -> Self {
                Self {
                    $($same: frozen.$same,)*
                    $($($converted: InFormat1::from_frozen(frozen.$converted),)*)?
                    $($($added: $old_value,)*)?
                }
            }

            fn to_frozen(&self) -> Self::Frozen {
                types::$name {
                    $($same: Clone::clone(&self.$same),)*
                    $($($converted: self.$converted.to_frozen(),)*)?
                }
            }
        }
    )*};
}

by_fields! {
    Now { tick wall excused };
    Settings {
        max_jobs lost_after offer_ttl remember_offers remember_holds remember_keys remember_sessions
        event_bytes courier_history area_history
    } with { area_defaults } added {
        remember_audit: Millis::default(), exit_after: Millis::default(),
        ended_bytes: 0, ended_at_least: Millis::default()
    };
    Rules {
        dwell exit_margin_m exit_grace heartbeat rejoin max_accuracy_m reservation cooldown priority
        paused on_miss back_places max_misses required_tags max_length queue_only
    };
    PingReport { courier_id event_ts event_id status tags } with { transitions }
        added { token: None, fence_steps: Vec::new(), point: None, evidence: None, joined_at: None };
    Transitions {} with { unbarred exit entering };
    Silence { courier_id expired_at lost_at } added { exited_at: None, heard_at: None };
    SessionRequest { session sequence confirmed };
    SearchResult {} with { serving candidates };
    Candidate { courier_id version distance_m is_from_queue };
}

impl InFormat1 for CommandCall {
    type Frozen = types::CommandCall;

    fn from_frozen(frozen: Self::Frozen) -> Self {
        let mut command = LoggedCommand::from(frozen.command);
        if let (LoggedCommand::OfferNearest(offer), Some(found)) = (&mut command, frozen.found) {
            offer.found = InFormat1::from_frozen(found);
        }
        Self {
            session_request: InFormat1::from_frozen(frozen.session_request),
            key: frozen.key,
            command,
            token: None,
        }
    }

    fn to_frozen(&self) -> Self::Frozen {
        let Self { session_request, key, command, token: _ } = self;
        let offer =
            if let LoggedCommand::OfferNearest(offer) = command { Some(offer) } else { None };
        types::CommandCall {
            session_request: session_request.to_frozen(),
            key: key.clone(),
            command: command.to_request(),
            found: offer.map(|offer| offer.found.to_frozen()),
        }
    }
}

impl InFormat1 for AreaKey {
    type Frozen = types::AreaKey;

    fn from_frozen(frozen: Self::Frozen) -> Self {
        Self(frozen.0)
    }

    fn to_frozen(&self) -> Self::Frozen {
        types::AreaKey(self.0)
    }
}

impl InFormat1 for Exit {
    type Frozen = types::Exit;

    fn from_frozen(frozen: Self::Frozen) -> Self {
        match frozen {
            types::Exit::Begin => Self::Begin,
            types::Exit::Return => Self::Return,
            types::Exit::Leave => Self::Leave,
        }
    }

    fn to_frozen(&self) -> Self::Frozen {
        match self {
            Self::Begin => types::Exit::Begin,
            Self::Return => types::Exit::Return,
            Self::Leave => types::Exit::Leave,
        }
    }
}

impl InFormat1 for Entering {
    type Frozen = types::Entering;

    fn from_frozen(frozen: Self::Frozen) -> Self {
        match frozen {
            types::Entering::Join(area) => Self::Join(InFormat1::from_frozen(area)),
            types::Entering::Restore(area) => Self::Restore(InFormat1::from_frozen(area)),
        }
    }

    fn to_frozen(&self) -> Self::Frozen {
        match self {
            Self::Join(area) => types::Entering::Join(area.to_frozen()),
            Self::Restore(area) => types::Entering::Restore(area.to_frozen()),
        }
    }
}

impl<T: InFormat1> InFormat1 for Option<T> {
    type Frozen = Option<T::Frozen>;

    fn from_frozen(frozen: Self::Frozen) -> Self {
        frozen.map(T::from_frozen)
    }

    fn to_frozen(&self) -> Self::Frozen {
        self.as_ref().map(T::to_frozen)
    }
}

impl<T: InFormat1> InFormat1 for Vec<T> {
    type Frozen = Vec<T::Frozen>;

    fn from_frozen(frozen: Self::Frozen) -> Self {
        frozen.into_iter().map(T::from_frozen).collect()
    }

    fn to_frozen(&self) -> Self::Frozen {
        self.iter().map(T::to_frozen).collect()
    }
}
