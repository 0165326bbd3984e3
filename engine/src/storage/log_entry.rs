//! A log entry's payload, which is a [`Now`] and then any number of [`Input`]s.

use std::io;

use hexrank_protocol::codec::{Codec, Decoder};

use super::{Format, format1};
use crate::{Engine, Input, Now};

/// The payload of a log entry that is being put together.
#[derive(Default)]
pub struct LogEntry {
    format: Format,
    bytes: Vec<u8>,
    /// How many of the bytes are the time.
    time_len: usize,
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
        (self.format, self.time_len) = (format, self.bytes.len());
    }

    /// Adds an input, or else nothing.
    pub fn push(&mut self, input: &Input) -> Result<(), NeedsNewerFormat> {
        match self.format {
            Format::V1 => format1::write_input(input, &mut self.bytes)?,
            Format::V2 => input.encode(&mut self.bytes),
        }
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
            let now = payload.read()?;
            let inputs = std::iter::from_fn(|| (!payload.is_empty()).then(|| payload.read()));
            Ok((now, inputs.collect::<Result<_, _>>()?))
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
