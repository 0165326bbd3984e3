//! Splits a client's bytes into commands, without copying them.

use crate::limits::MAX_REQUEST_LEN;

/// A length takes at most this many digits and a line's end.
const MAX_HEADER_LEN: usize = 12;
const MAX_INLINE_LEN: usize = 16 << 10;

/// Why the bytes cannot be read. Nothing after them can be either.
pub type Malformed = &'static str;

/// Adds the words of the command at the front of `input`, and returns its length in bytes. Returns
/// `None`, and adds nothing, if the command is not yet whole.
#[inline]
pub fn next_command<'a>(
    input: &'a [u8],
    words: &mut Vec<&'a [u8]>,
) -> Result<Option<usize>, Malformed> {
    let words_before = words.len();
    let len = match input.first() {
        None => Ok(None),
        Some(b'*') => array(input, words),
        Some(_) => inline(input, words),
    };
    if !matches!(len, Ok(Some(_))) {
        words.truncate(words_before);
    }
    len
}

#[inline]
fn array<'a>(input: &'a [u8], words: &mut Vec<&'a [u8]>) -> Result<Option<usize>, Malformed> {
    const TOO_LONG: Malformed = "a command must be at most 1048576 bytes long";
    let Some((count, mut at)) = length(input, 0, b'*')? else { return Ok(None) };
    for _ in 0..count {
        let Some((len, start)) = length(input, at, b'$')? else { return Ok(None) };
        at = start + len + 2;
        if at > MAX_REQUEST_LEN {
            return Err(TOO_LONG);
        }
        match input.get(start..at) {
            Some([word @ .., b'\r', b'\n']) => words.push(word),
            Some(_) => return Err("a bulk string is longer than its length says"),
            None => return Ok(None),
        }
    }
    Ok(Some(at))
}

/// Reads the line at `at`, which is `mark` and a number. Returns the number and where the next line begins.
#[inline]
fn length(input: &[u8], at: usize, mark: u8) -> Result<Option<(usize, usize)>, Malformed> {
    let mut number = 0;
    for (offset, &byte) in input[at..].iter().enumerate() {
        match (offset, byte) {
            (0, _) if byte == mark => {}
            (0, _) => return Err("a command must be an array of bulk strings"),
            (1..MAX_HEADER_LEN, b'0'..=b'9') => number = 10 * number + usize::from(byte - b'0'),
            (2.., b'\r') => {
                return match input.get(at + offset + 1) {
                    Some(b'\n') => Ok(Some((number, at + offset + 2))),
                    Some(_) => Err("invalid length"),
                    None => Ok(None),
                };
            }
            _ => return Err("invalid length"),
        }
    }
    Ok(None)
}

/// Reads a line of plain words, as a health check or a person sends.
#[cold]
fn inline<'a>(input: &'a [u8], words: &mut Vec<&'a [u8]>) -> Result<Option<usize>, Malformed> {
    let Some(end) = input.iter().take(MAX_INLINE_LEN).position(|byte| *byte == b'\n') else {
        return if input.len() < MAX_INLINE_LEN { Ok(None) } else { Err("too big inline request") };
    };
    let line = input[..end].split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
    for word in line {
        match word {
            // Any web page could otherwise have a browser send commands in the body of a request.
            _ if word.starts_with(b"HTTP/") => {
                return Err("this port speaks the Redis protocol, and not HTTP");
            }
            [b'"' | b'\'', ..] => return Err("an inline command cannot have quotes"),
            _ => words.push(word),
        }
    }
    Ok(Some(end + 1))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(input: &[u8]) -> Result<Option<(usize, String)>, Malformed> {
        let mut words = Vec::new();
        Ok(next_command(input, &mut words)?
            .map(|len| (len, String::from_utf8_lossy(&words.join(&b'|')).into_owned())))
    }

    #[test]
    fn a_command_is_read_once_it_is_whole() {
        for (command, words) in [
            (&b"*2\r\n$4\r\nECHO\r\n$4\r\na\r\nb\r\n"[..], "ECHO|a\r\nb"),
            (b" PING  x\r\n", "PING|x"),
            (b"*0\r\n", ""),
        ] {
            assert_eq!(read(&command.repeat(2)), Ok(Some((command.len(), words.to_owned()))));
            assert!((0..command.len()).all(|len| read(&command[..len]) == Ok(None)));
        }
    }

    #[test]
    fn what_cannot_become_a_command_is_refused_at_once() {
        for input in [
            "*-1",
            "*\r\n",
            "*1\r\n:1",
            "*1\r\n$1\r\nabc",
            "*1\r\n$1048576\r\n",
            "*999999999999999",
            "POST / HTTP/1.1\r\n",
            "ECHO 'a b'\n",
        ] {
            assert!(read(input.as_bytes()).is_err(), "{input:?}");
        }
    }
}
