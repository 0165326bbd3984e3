//! Commands that have been read ahead of their turn.

use std::ops::Range;

use crate::net::resp::error::{Result, error};
use crate::net::resp::parse::next_command;
use crate::positions::PREFETCH_LEN;

#[derive(Default)]
pub struct Batch<'a> {
    words: Vec<&'a [u8]>,
    /// Each command's words, and its length in bytes.
    commands: Vec<(Range<usize>, usize)>,
}

impl<'a> Batch<'a> {
    pub fn len(&self) -> usize {
        self.commands.len()
    }

    /// Fails only if the very first command is malformed, so that those before it are served.
    pub fn read(&mut self, mut input: &'a [u8]) -> Result<()> {
        self.words.clear();
        self.commands.clear();
        while self.commands.len() < PREFETCH_LEN {
            let first = self.words.len();
            match next_command(input, &mut self.words) {
                Ok(Some(len)) => {
                    self.commands.push((first..self.words.len(), len));
                    input = &input[len..];
                }
                Err(cause) if self.commands.is_empty() => {
                    return Err(error(format_args!("Protocol error: {cause}")));
                }
                _ => break,
            }
        }
        Ok(())
    }

    pub fn from(&self, first: usize) -> impl Iterator<Item = (&[&'a [u8]], usize)> + Clone {
        self.commands[first..].iter().map(|(words, len)| (&self.words[words.clone()], *len))
    }
}
