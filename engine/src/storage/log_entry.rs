//! A log entry's payload, which is a [`Now`] and then any number of [`Input`]s.
//!
//! Commands come in runs from one session, and a session's numbers are longer than most commands. So
//! in format 2 a call that just follows the entry's last one is [`NEXT_CALL`] and its command alone.

use std::io;

use hexrank_protocol::codec::{Codec, Decoder};

use super::{Format, format1};
use crate::{CommandCall, Engine, Input, Now, SessionRequest};

/// No kind of [`Input`] has this code.
const NEXT_CALL: u8 = u8::MAX;

/// The request that follows an input in its session, with nothing more confirmed.
#[inline]
fn request_after(input: &Input) -> Option<SessionRequest> {
    let Input::Call(call) = input else { return None };
    let request = call.session_request?;
    Some(SessionRequest { sequence: request.sequence.checked_add(1)?, ..request })
}

/// The payload of a log entry that is being put together.
#[derive(Default)]
pub struct LogEntry {
    format: Format,
    bytes: Vec<u8>,
    /// How many of the bytes are the time.
    time_len: usize,
    next_request: Option<SessionRequest>,
}

/// An input has something that the entry's format cannot hold.
#[derive(Debug, thiserror::Error)]
#[error("this cannot be done until every node of the cluster has been upgraded")]
pub struct NeedsNewerFormat;

impl LogEntry {
    /// Starts the next entry in place of this one.
    pub fn begin(&mut self, format: Format, now: Now) {
        /// One very long entry should not keep its memory for ever.
        const KEPT_CAPACITY: usize = 8 << 20;
        self.bytes.clear();
        self.bytes.shrink_to(KEPT_CAPACITY);
        match format {
            Format::V1 => format1::write_time(now, &mut self.bytes),
            Format::V2 => now.encode(&mut self.bytes),
        }
        (self.format, self.time_len, self.next_request) = (format, self.bytes.len(), None);
    }

    /// Adds an input, or else nothing.
    pub fn push(&mut self, input: &Input) -> Result<(), NeedsNewerFormat> {
        match (self.format, input) {
            (Format::V1, _) => format1::write_input(input, &mut self.bytes)?,
            (Format::V2, Input::Call(call))
                if call.key.is_none()
                    && call.session_request.is_some()
                    && call.session_request == self.next_request =>
            {
                self.bytes.push(NEXT_CALL);
                call.command.encode(&mut self.bytes);
            }
            (Format::V2, _) => input.encode(&mut self.bytes),
        }
        self.next_request = request_after(input);
        Ok(())
    }

    /// Whether the entry holds more than its time.
    #[inline]
    pub fn has_inputs(&self) -> bool {
        self.bytes.len() > self.time_len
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

/// Reads a payload's time and its inputs.
pub fn read_entry(format: Format, payload: &[u8]) -> io::Result<(Now, Vec<Input>)> {
    match format {
        Format::V1 => format1::read_entry(payload),
        Format::V2 => {
            let mut payload = Decoder::strict(payload);
            let (now, mut inputs) = (payload.read()?, Vec::new());
            while !payload.is_empty() {
                let session_request = inputs.last().and_then(request_after);
                inputs.push(match payload.clone().read() {
                    Ok(NEXT_CALL) if session_request.is_some() => {
                        let (_, command) = payload.read::<(u8, _)>()?;
                        Input::Call(Box::new(CommandCall { session_request, key: None, command }))
                    }
                    _ => payload.read()?,
                });
            }
            Ok((now, inputs))
        }
    }
}

impl Engine {
    /// Applies a whole entry for which nobody is waiting, and shows its changes to nobody.
    pub fn replay(&mut self, format: Format, payload: &[u8]) -> io::Result<()> {
        let (now, inputs) = read_entry(format, payload)?;
        self.begin_entry(format, now);
        for input in &inputs {
            self.apply(input);
        }
        self.take_changes(&mut Vec::new());
        Ok(())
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
            }))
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
            (call(Some((2, u64::MAX, 3)), None), false),
            (call(None, None), false),
            (call(None, None), false),
        ];
        let mut entry = LogEntry::default();
        entry.begin(Format::V2, Now::START);
        for (input, is_short) in &inputs_and_is_short {
            let start = entry.bytes().len();
            entry.push(input).unwrap();
            assert_eq!(entry.bytes()[start] == NEXT_CALL, *is_short, "{input:?}");
        }
        let (_, read) = read_entry(Format::V2, entry.bytes()).unwrap();
        assert_eq!(
            format!("{read:?}"),
            format!("{:?}", inputs_and_is_short.map(|(input, _)| input))
        );
    }
}
