//! A log entry's payload, which has a section for each engine that it concerns.
//!
//! ```text
//! Now | Input...                                  the default fleet's, which every entry has
//! NEXT_SECTION | FleetKey | Now | Input...        any number of others, in order of key
//! ```
//!
//! Format 1 has only the first section. Commands come in runs from one session, and a session's
//! numbers are longer than most commands. So in format 2 a call that just follows the section's last
//! one, with the same token, is [`NEXT_CALL`] and its command alone.

use std::io;

use hexrank_protocol::Id;
use hexrank_protocol::codec::{Codec, Decoder};

use super::{Format, format1};
use crate::{CommandCall, Engine, FleetKey, Input, Now, SessionRequest};

/// No kind of [`Input`] has these codes.
const NEXT_CALL: u8 = u8::MAX;
const NEXT_SECTION: u8 = u8::MAX - 1;

/// The request that follows an input in its session with nothing more confirmed, and its token.
#[inline]
fn call_after(input: &Input) -> Option<(SessionRequest, Option<Id>)> {
    let Input::Call(call) = input else { return None };
    let request = call.session_request?;
    let next = SessionRequest { sequence: request.sequence.checked_add(1)?, ..request };
    Some((next, call.token.clone()))
}

/// The payload of a log entry that is being put together.
#[derive(Default)]
pub struct LogEntry {
    format: Format,
    bytes: Vec<u8>,
    fleet: FleetKey,
    /// Where the last section begins, and where its inputs do.
    section_start: usize,
    inputs_start: usize,
    has_inputs: bool,
    next_call: Option<(SessionRequest, Option<Id>)>,
}

/// What one engine is to apply of a log entry.
pub struct Section {
    /// The engine's key.
    pub fleet: FleetKey,
    /// The engine's time.
    pub now: Now,
    /// The inputs, in order.
    pub inputs: Vec<Input>,
}

/// An input has something that the entry's format cannot hold.
#[derive(Debug, thiserror::Error)]
#[error("this cannot be done until every node of the cluster has been upgraded")]
pub struct NeedsNewerFormat;

impl LogEntry {
    /// Starts the next entry in place of this one. The default fleet's section must come first.
    pub fn begin(&mut self, format: Format) {
        /// One very long entry should not keep its memory for ever.
        const KEPT_CAPACITY: usize = 8 << 20;
        self.bytes.clear();
        self.bytes.shrink_to(KEPT_CAPACITY);
        (self.format, self.has_inputs) = (format, false);
    }

    /// Starts the section of an engine. In format 1, only that of the default fleet takes inputs.
    pub fn begin_section(&mut self, fleet: FleetKey, now: Now) {
        self.section_start = self.bytes.len();
        match (self.format, fleet) {
            (Format::V1, FleetKey::DEFAULT) => format1::write_time(now, &mut self.bytes),
            (Format::V1, _) => {}
            (Format::V2, FleetKey::DEFAULT) => now.encode(&mut self.bytes),
            (Format::V2, _) => (NEXT_SECTION, (fleet, now)).encode(&mut self.bytes),
        }
        (self.fleet, self.inputs_start, self.next_call) = (fleet, self.bytes.len(), None);
    }

    /// Takes back the last section, which has no inputs and is not the default fleet's.
    pub fn drop_section(&mut self) {
        self.bytes.truncate(self.section_start);
    }

    /// Adds an input to the last section, or else nothing.
    pub fn push(&mut self, input: &Input) -> Result<(), NeedsNewerFormat> {
        match (self.format, input, &self.next_call) {
            (Format::V1, ..) if self.fleet != FleetKey::DEFAULT => return Err(NeedsNewerFormat),
            (Format::V1, ..) => format1::write_input(input, &mut self.bytes)?,
            (Format::V2, Input::Call(call), Some((request, token)))
                if call.key.is_none()
                    && (call.session_request, &call.token) == (Some(*request), token) =>
            {
                self.bytes.push(NEXT_CALL);
                call.command.encode(&mut self.bytes);
            }
            (Format::V2, ..) => input.encode(&mut self.bytes),
        }
        (self.next_call, self.has_inputs) = (call_after(input), true);
        Ok(())
    }

    /// Whether any section holds more than its time.
    #[inline]
    pub fn has_inputs(&self) -> bool {
        self.has_inputs
    }

    /// How many bytes the inputs of the last section take.
    #[inline]
    pub fn section_len(&self) -> usize {
        self.bytes.len() - self.inputs_start
    }

    /// The format that the entry was begun in.
    #[inline]
    pub fn format(&self) -> Format {
        self.format
    }

    /// The payload.
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }
}

/// Reads a payload's sections. The first is the default fleet's.
pub fn read_entry(format: Format, payload: &[u8]) -> io::Result<Vec<Section>> {
    if format == Format::V1 {
        let (now, inputs) = format1::read_entry(payload)?;
        return Ok(vec![Section { fleet: FleetKey::DEFAULT, now, inputs }]);
    }
    let (mut payload, mut sections) = (Decoder::strict(payload), Vec::new());
    let mut last = Section { fleet: FleetKey::DEFAULT, now: payload.read()?, inputs: Vec::new() };
    while !payload.is_empty() {
        match (payload.clone().read()?, last.inputs.last().and_then(call_after)) {
            (NEXT_SECTION, _) => {
                let (_, (fleet, now)) = payload.read::<(u8, _)>()?;
                let next = Section { fleet, now, inputs: Vec::new() };
                sections.push(std::mem::replace(&mut last, next));
            }
            (NEXT_CALL, Some((request, token))) => {
                let (_, command) = payload.read::<(u8, _)>()?;
                let call =
                    CommandCall { session_request: Some(request), key: None, command, token };
                last.inputs.push(Input::Call(Box::new(call)));
            }
            _ => last.inputs.push(payload.read()?),
        }
    }
    sections.push(last);
    Ok(sections)
}

impl Engine {
    /// Applies a section for which nobody is waiting, and shows its changes to nobody.
    pub fn replay(&mut self, format: Format, section: &Section) {
        self.begin_entry(format, section.now);
        for input in &section.inputs {
            self.apply(input);
        }
        self.take_changes(&mut Vec::new());
    }
}

#[cfg(test)]
mod tests {
    use hexrank_protocol::{AcceptOffer, Command};

    use super::*;

    #[test]
    fn a_run_of_one_session_is_written_short_and_everything_is_read_back() {
        let call = |request: Option<(u128, u64, u64)>, key: Option<&str>| {
            Input::Call(Box::new(CommandCall {
                session_request: request.map(|(session, sequence, confirmed)| SessionRequest {
                    session,
                    sequence,
                    confirmed,
                }),
                key: key.map(str::to_owned),
                command: Command::from(AcceptOffer::builder().offer_id(7).build()).into(),
                token: None,
            }))
        };
        let with_token = |mut input: Input| {
            if let Input::Call(call) = &mut input {
                call.token = Some(Id::from(1));
            }
            input
        };
        let inputs_and_is_short = [
            (call(Some((1, 5, 2)), None), false),
            (call(Some((1, 6, 2)), None), true),
            (call(Some((1, 7, 2)), None), true),
            (call(Some((1, 8, 2)), Some("key")), false),
            (call(Some((1, 9, 2)), None), true),
            (call(Some((1, 10, 3)), None), false),
            (call(Some((2, 11, 3)), None), false),
            (Input::Outage(true), false),
            (call(Some((2, 12, 3)), None), false),
            (with_token(call(Some((2, 13, 3)), None)), false),
            (with_token(call(Some((2, 14, 3)), None)), true),
            (call(Some((2, 15, 3)), None), false),
            (call(Some((2, u64::MAX, 3)), None), false),
            (call(None, None), false),
            (call(None, None), false),
        ];
        let mut entry = LogEntry::default();
        entry.begin(Format::V2);
        entry.begin_section(FleetKey::DEFAULT, Now::START);
        for (input, is_short) in &inputs_and_is_short {
            let start = entry.bytes().len();
            entry.push(input).unwrap();
            assert_eq!(entry.bytes()[start] == NEXT_CALL, *is_short, "{input:?}");
        }
        let read = read_entry(Format::V2, entry.bytes()).unwrap().remove(0).inputs;
        assert_eq!(
            format!("{read:?}"),
            format!("{:?}", inputs_and_is_short.map(|(input, _)| input))
        );
    }
}
