//! One TCP connection: the handshake, and bytes in and out.

use std::io;
use std::time::Duration;

use bytes::{Buf, BytesMut};
use hexrank_protocol::Reply;
use hexrank_protocol::wire::{self, FrameReader, FrameWriter, Hello, Welcome};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

const READ_LEN: usize = 64 << 10;

pub struct Link {
    stream: TcpStream,
    input: BytesMut,
    reader: FrameReader,
    pub output: FrameWriter,
}

impl Link {
    /// The error is a message for the caller.
    pub async fn open(address: &str, session: u128, patience: Duration) -> Result<Self, String> {
        let opened = tokio::time::timeout(patience, Self::shake_hands(address, session)).await;
        let opened = opened.unwrap_or_else(|_| Err(io::Error::other("it does not answer")));
        opened.map_err(|cause| format!("cannot reach a hexrank server at {address}: {cause}"))
    }

    async fn shake_hands(address: &str, session: u128) -> io::Result<Self> {
        let mut stream = TcpStream::connect(address).await?;
        stream.set_nodelay(true)?;
        let (mut hello, mut input) = (Vec::new(), BytesMut::new());
        wire::write_handshake(&mut hello, &Hello::new(session));
        stream.write_all(&hello).await?;
        let (welcome, len) = loop {
            let mut rest = &input[..];
            if let Some(welcome) =
                wire::read_handshake::<Welcome>(&mut rest).map_err(io::Error::other)?
            {
                break (welcome, input.len() - rest.len());
            }
            if stream.read_buf(&mut input).await? == 0 {
                return Err(io::Error::other("it closed the connection"));
            }
        };
        if welcome.version != wire::VERSION {
            return Err(io::Error::other(format!(
                "it does not speak protocol version {}",
                wire::VERSION
            )));
        }
        input.advance(len);
        Ok(Self { stream, input, reader: FrameReader::default(), output: FrameWriter::default() })
    }

    /// Waits until some bytes have moved either way. It can be cancelled without losing any.
    pub async fn exchange(&mut self) -> io::Result<Moved> {
        let (mut incoming, mut outgoing) = self.stream.split();
        self.input.reserve(READ_LEN);
        let has_output = self.output.unsent_len() > 0;
        tokio::select! {
            biased;
            written = outgoing.write(self.output.unsent()), if has_output => {
                self.output.mark_sent(written?);
                Ok(if self.output.unsent_len() > 0 { Moved::PartOut } else { Moved::Out })
            }
            read = incoming.read_buf(&mut self.input) => match read? {
                0 => Err(io::Error::other("the server closed the connection")),
                _ => Ok(Moved::In),
            },
        }
    }

    /// Hands over each reply that has arrived whole.
    pub fn take_replies(&mut self, mut take: impl FnMut(u64, Reply)) -> io::Result<()> {
        let mut rest = &self.input[..];
        while let Some(item) = self.reader.next_item(&mut rest).map_err(io::Error::other)? {
            take(item.request_id, item.reply()?);
        }
        self.input.advance(self.input.len() - rest.len());
        Ok(())
    }
}

#[derive(PartialEq)]
pub enum Moved {
    In,
    /// All output went to the system, which says nothing of whether the server is there.
    Out,
    /// Part of a long output did, so the server is taking it.
    PartOut,
}
