//! As much of RESP 2 as the peer needs. A general parser allocates for each element, and would make
//! the driver slower than the peer.

use std::fmt::Display;
use std::io::{self, Write};

use super::driver::Codec;

const IN_MEMORY: &str = "writing to memory cannot fail";

#[derive(Default)]
pub struct Resp {
    output: Vec<u8>,
    word: Vec<u8>,
    next_reply: usize,
}

impl Resp {
    pub fn command(&mut self, words: &[&dyn Display]) {
        self.begin_command(words, 0);
    }

    /// Begins a command that `more` words will follow.
    pub fn begin_command(&mut self, words: &[&dyn Display], more: usize) {
        write!(self.output, "*{}\r\n", words.len() + more).expect(IN_MEMORY);
        self.words(words);
    }

    pub fn words(&mut self, words: &[&dyn Display]) {
        for word in words {
            self.word.clear();
            write!(self.word, "{word}\r\n").expect(IN_MEMORY);
            write!(self.output, "${}\r\n", self.word.len() - 2).expect(IN_MEMORY);
            self.output.extend_from_slice(&self.word);
        }
    }
}

/// The bytes of one whole reply.
#[derive(Clone, Copy)]
pub struct Answer<'a>(pub &'a [u8]);

impl<'a> Answer<'a> {
    /// The text of each string and number in the reply.
    pub fn words(self) -> impl Iterator<Item = &'a [u8]> {
        let mut rest = self.0;
        std::iter::from_fn(move || token(&mut rest)).filter_map(Result::ok)
    }

    /// The value of a reply that must be a number.
    pub fn number(self) -> io::Result<usize> {
        self.expect(self.0[0] == b':')?;
        Ok(parse_digits(&self.0[1..self.0.len() - 2]))
    }

    pub fn expect(self, holds: bool) -> io::Result<()> {
        super::ensure(holds && self.0[0] != b'-', || {
            format!("the peer has answered {:?}", String::from_utf8_lossy(self.0))
        })
    }
}

fn parse_digits(text: &[u8]) -> usize {
    text.iter().fold(0, |number, digit| number * 10 + usize::from(digit & 0xf))
}

/// Takes the next token off `input`: `Ok` with a string or a number, or `Err` with the length of an
/// array whose elements follow. Returns `None` if the token has not all arrived.
fn token<'a>(input: &mut &'a [u8]) -> Option<Result<&'a [u8], usize>> {
    let line = input.split_off(..input.iter().position(|byte| *byte == b'\r')? + 2)?;
    let (kind, text) = line[..line.len() - 2].split_first()?;
    let len = || parse_digits(text);
    Some(match kind {
        _ if text == b"-1" => Ok(text),
        b'*' => Err(len()),
        b'$' => Ok(&input.split_off(..len() + 2)?[..len()]),
        _ => Ok(text),
    })
}

impl Codec for Resp {
    type Reply<'a> = Answer<'a>;
    type Settings = ();

    fn new((): ()) -> Self {
        Self::default()
    }

    fn begin_batch(&mut self, first: usize) {
        self.next_reply = first;
    }

    fn send(&mut self, write: impl FnOnce(&[u8]) -> io::Result<usize>) -> io::Result<()> {
        write(&self.output).map(|len| drop(self.output.drain(..len)))
    }

    fn receive<'a>(&mut self, input: &mut &'a [u8]) -> io::Result<Option<(usize, Answer<'a>)>> {
        let (mut rest, mut missing) = (*input, 1);
        while missing > 0 {
            let Some(token) = token(&mut rest) else { return Ok(None) };
            missing = missing - 1 + token.err().unwrap_or(0);
        }
        let answer = Answer(&input[..input.len() - rest.len()]);
        (*input, self.next_reply) = (rest, self.next_reply + 1);
        Ok(Some((self.next_reply - 1, answer)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reply_is_taken_only_when_it_is_whole() {
        let (mut codec, reply) = (Resp::default(), b"*3\r\n$3\r\na\r\n\r\n*1\r\n:12\r\n$-1\r\n");
        for len in 0..reply.len() {
            assert!(codec.receive(&mut &reply[..len]).unwrap().is_none());
        }
        let (_, answer) = codec.receive(&mut &reply[..]).unwrap().unwrap();
        assert_eq!(answer.words().collect::<Vec<_>>(), [&b"a\r\n"[..], b"12", b"-1"]);
        assert!(answer.expect(true).is_ok() && Answer(b"-ERR no\r\n").expect(true).is_err());
    }
}
