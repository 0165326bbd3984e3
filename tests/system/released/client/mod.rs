//! A client of protocol 1, written from its specification. It uses the standard library alone, so
//! no change to the crates can change what it sends or accepts. It panics on whatever protocol 1
//! does not allow.

mod codec;
mod message;

use std::collections::VecDeque;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

pub use codec::{Codec, now_ms};
pub use message::Message;

pub struct Connection {
    socket: TcpStream,
    /// The replies of the last frame that have not been taken, with their request ids.
    received: VecDeque<(u64, Message)>,
    pub codec: Codec,
    /// The lowest request id that may be sent again.
    pub confirmed: u64,
}

impl Connection {
    /// Connects without a handshake. It is `None` if nobody listens.
    pub fn open(address: &str) -> Option<Self> {
        let socket = TcpStream::connect(address).ok()?;
        socket.set_nodelay(true).ok()?;
        // The limit only keeps a failure from hanging.
        socket.set_read_timeout(Some(Duration::from_secs(120))).ok()?;
        Some(Self { socket, received: VecDeque::new(), codec: Codec::default(), confirmed: 1 })
    }

    /// Connects in a session, or in none if it is 0. The server must agree.
    pub fn in_session(address: &str, session: u128) -> Self {
        let mut connection = Self::open(address).unwrap();
        let welcome = connection.greet(&format!("session={session}")).unwrap();
        assert_eq!(welcome.field("version"), Some("1"), "{welcome}");
        connection
    }

    /// Offers version 1 alone, with these further fields of a `Hello`, and reads the `Welcome`.
    pub fn greet(&mut self, fields: &str) -> Option<Message> {
        let hello = Message::parse(&format!("{{min_version=1 max_version=1 {fields}}}"));
        let hello = self.codec.encode("Hello", &hello);
        let welcome = self.shake_hands(&hello)?;
        Some(self.codec.decode("Welcome", &welcome))
    }

    /// Exchanges the fields of a `Hello` for those of a `Welcome`.
    pub fn shake_hands(&mut self, hello: &[u8]) -> Option<Vec<u8>> {
        self.write(&[b"HXRK", &(hello.len() as u16).to_le_bytes()[..], hello].concat());
        let header = self.read(6)?;
        assert_eq!(&header[..4], b"HXRK");
        self.read(u16::from_le_bytes([header[4], header[5]]).into())
    }

    /// A failure to write shows as the end of the connection at the next read.
    pub fn write(&mut self, bytes: &[u8]) {
        let _ = self.socket.write_all(bytes);
    }

    fn read(&mut self, len: usize) -> Option<Vec<u8>> {
        let mut bytes = vec![0; len];
        match self.socket.read_exact(&mut bytes) {
            Ok(()) => Some(bytes),
            Err(error) if error.kind() == std::io::ErrorKind::WouldBlock => panic!("no answer"),
            Err(_) => None,
        }
    }

    /// Sends requests in one frame. A request is a `Request`, or `Bytes` and any bytes in hexadecimal.
    pub fn send(&mut self, requests: &[(u64, &str)]) {
        let with_length =
            |bytes: Vec<u8>| [(bytes.len() as u32).to_le_bytes().into(), bytes].concat();
        let mut frame = Vec::from(self.confirmed.to_le_bytes());
        for (request_id, request) in requests {
            let bytes = match request.strip_prefix("Bytes") {
                Some(digits) => codec::from_hex(digits),
                None => self.codec.encode("Request", &Message::parse(request)),
            };
            frame.extend(with_length([request_id.to_le_bytes().into(), bytes].concat()));
        }
        self.write(&with_length(frame));
    }

    /// The next reply and its request id, or `None` once the connection has ended.
    pub fn receive(&mut self) -> Option<(u64, Message)> {
        while self.received.is_empty() {
            let len = codec::take_number(&mut &self.read(4)?[..], 4) as usize;
            assert!(len <= 64 << 20, "a frame has {len} bytes");
            let mut frame = &self.read(len)?[..];
            assert_eq!(codec::take_number(&mut frame, 8), 0, "a server confirms nothing");
            while !frame.is_empty() {
                let len = codec::take_number(&mut frame, 4) as usize;
                let mut item = frame.split_off(..len).expect("an item is longer than its frame");
                let request_id = codec::take_number(&mut item, 8) as u64;
                self.received.push_back((request_id, self.codec.decode("Reply", item)));
            }
        }
        self.received.pop_front()
    }

    pub fn try_ask(&mut self, request_id: u64, request: &str) -> Option<Message> {
        self.send(&[(request_id, request)]);
        let (answered_id, reply) = self.receive()?;
        assert_eq!(answered_id, request_id, "{request} got {reply}");
        Some(reply)
    }

    pub fn ask(&mut self, request_id: u64, request: &str) -> Message {
        self.try_ask(request_id, request).unwrap_or_else(|| panic!("{request} got no reply"))
    }
}
