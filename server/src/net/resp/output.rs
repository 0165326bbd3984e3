//! A connection's replies, in the version of the protocol that it has chosen.

use std::fmt::Display;
use std::io::Write;

use super::error::Error;

#[derive(Default)]
pub struct Output {
    bytes: Vec<u8>,
    sent_len: usize,
    pub is_resp3: bool,
}

impl Output {
    pub fn unsent(&self) -> &[u8] {
        &self.bytes[self.sent_len..]
    }

    pub fn mark_sent(&mut self, len: usize) {
        self.sent_len += len;
        if 2 * self.sent_len >= self.bytes.len() {
            self.bytes.drain(..std::mem::take(&mut self.sent_len));
        }
    }

    /// Gives back the memory of the last burst.
    pub fn shrink(&mut self) {
        self.bytes.shrink_to_fit();
    }

    #[inline]
    fn line(&mut self, mark: u8, text: &[u8]) {
        self.bytes.push(mark);
        self.bytes.extend_from_slice(text);
        self.bytes.extend_from_slice(b"\r\n");
    }

    #[inline]
    fn number(&mut self, mark: u8, number: impl itoa::Integer) {
        self.line(mark, itoa::Buffer::new().format(number).as_bytes());
    }

    pub fn simple(&mut self, text: &'static str) {
        self.line(b'+', text.as_bytes());
    }

    /// An error may quote a user's text, which must not be able to end the line.
    pub fn error(&mut self, error: &Error) {
        self.line(b'-', error.to_string().replace(char::is_control, " ").as_bytes());
    }

    #[inline]
    pub fn integer(&mut self, number: impl itoa::Integer) {
        self.number(b':', number);
    }

    #[inline]
    pub fn bulk(&mut self, bytes: impl AsRef<[u8]>) {
        self.number(b'$', bytes.as_ref().len());
        self.bytes.extend_from_slice(bytes.as_ref());
        self.bytes.extend_from_slice(b"\r\n");
    }

    /// Adds a short text as a bulk string.
    pub fn shown(&mut self, value: impl Display) {
        let mut text = std::io::Cursor::new([0; 64]);
        write!(text, "{value}").expect("the caller has made sure that it is short");
        self.bulk(&text.get_ref()[..text.position() as usize]);
    }

    pub fn double(&mut self, number: impl Display) {
        match self.is_resp3 {
            true => write!(self.bytes, ",{number}\r\n").expect("a vector takes any bytes"),
            false => self.shown(number),
        }
    }

    /// Begins an array, whose items must follow.
    #[inline]
    pub fn array(&mut self, len: usize) {
        self.number(b'*', len);
    }

    /// Begins a map, whose keys and values must follow in turn.
    pub fn map(&mut self, len: usize) {
        if self.is_resp3 { self.number(b'%', len) } else { self.array(2 * len) }
    }

    /// Adds a null in place of a string or a number.
    pub fn null(&mut self) {
        if self.is_resp3 { self.line(b'_', b"") } else { self.number(b'$', -1) }
    }

    pub fn null_array(&mut self) {
        if self.is_resp3 { self.null() } else { self.number(b'*', -1) }
    }

    /// Adds text that is meant for people.
    pub fn verbatim(&mut self, text: &str) {
        match self.is_resp3 {
            true => write!(self.bytes, "={}\r\ntxt:{text}\r\n", text.len() + 4)
                .expect("a vector takes any bytes"),
            false => self.bulk(text),
        }
    }
}
