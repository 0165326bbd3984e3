//! One connection: the handshake, and bytes in and out.

use std::io;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};

use bytes::{Buf, BytesMut};
use hexrank_protocol::wire::{self, FrameReader, FrameWriter, Hello, Version, Welcome};
use hexrank_protocol::{Refusal, Reply, Request};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::Tls;

const READ_LEN: usize = 64 << 10;

trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<S: AsyncRead + AsyncWrite + Send + Unpin> Stream for S {}

pub struct Link {
    pub address: String,
    pub node_id: u64,
    stream: Box<dyn Stream>,
    input: BytesMut,
    reader: FrameReader,
    pub output: Output,
}

/// The requests that wait to be sent, in the version that the handshake has agreed.
pub struct Output {
    pub version: Version,
    pub frames: FrameWriter,
}

impl Output {
    pub fn push(
        &mut self,
        confirmed: u64,
        request_id: u64,
        request: &Request,
    ) -> Result<(), Refusal> {
        self.frames.push_request(self.version, confirmed, request_id, request)
    }
}

impl Link {
    pub async fn open(
        address: &str,
        hello: &Hello,
        tls: Option<&Tls>,
    ) -> io::Result<(Self, Welcome)> {
        let socket = TcpStream::connect(address).await?;
        socket.set_nodelay(true)?;
        let mut stream: Box<dyn Stream> = match tls {
            Some(tls) => Box::new(tls.start(address, socket).await.map_err(explain_tls)?),
            None => Box::new(socket),
        };
        stream.write_all(FrameWriter::after_handshake(hello).unsent()).await?;
        stream.flush().await?;
        let mut input = BytesMut::new();
        let (welcome, len): (Welcome, _) = loop {
            let mut rest = &input[..];
            let welcome = wire::read_handshake(&mut rest);
            if let Some(welcome) = welcome.map_err(|error| explain_stranger(&input, error))? {
                break (welcome, input.len() - rest.len());
            }
            if stream.read_buf(&mut input).await? == 0 {
                return Err(io::Error::other("it closed the connection"));
            }
        };
        input.advance(len);
        // A welcome with another version is a refusal, and nothing is sent after it.
        let version = Version::from_number(welcome.version).unwrap_or(Version::V1);
        let (reader, output) =
            (FrameReader::default(), Output { version, frames: FrameWriter::default() });
        Ok((
            Self {
                address: address.to_owned(),
                node_id: welcome.node_id,
                stream,
                input,
                reader,
                output,
            },
            welcome,
        ))
    }

    /// Waits until some bytes have moved either way. It can be cancelled without losing any.
    pub async fn exchange(&mut self) -> io::Result<Moved> {
        std::future::poll_fn(|context| self.poll_exchange(context)).await
    }

    fn poll_exchange(&mut self, context: &mut Context<'_>) -> Poll<io::Result<Moved>> {
        if self.output.frames.unsent_len() > 0
            && let Poll::Ready(len) =
                Pin::new(&mut self.stream).poll_write(context, self.output.frames.unsent())?
        {
            self.output.frames.mark_sent(len);
            let moved =
                if self.output.frames.unsent_len() > 0 { Moved::PartOut } else { Moved::Out };
            return Poll::Ready(Ok(moved));
        }
        // TLS may hold bytes back that the socket would not take.
        let _ = Pin::new(&mut self.stream).poll_flush(context)?;
        self.input.reserve(READ_LEN);
        Poll::Ready(match ready!(pin!(self.stream.read_buf(&mut self.input)).poll(context))? {
            0 => Err(io::Error::other("the server closed the connection")),
            _ => Ok(Moved::In),
        })
    }

    /// Hands over each reply that has arrived whole, or the reason why it cannot be read.
    pub fn take_replies(&mut self, mut take: impl FnMut(u64, io::Result<Reply>)) -> io::Result<()> {
        let mut rest = &self.input[..];
        while let Some(item) = self.reader.next_item(&mut rest).map_err(io::Error::other)? {
            take(item.request_id, item.read_reply(self.output.version));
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

fn explain_tls(error: io::Error) -> io::Error {
    let is_from_tls = error.get_ref().is_some_and(|inner| inner.is::<rustls::Error>());
    let hint = if is_from_tls { "" } else { "; does the server use TLS?" };
    io::Error::other(format!("TLS failed: {error}{hint}"))
}

fn explain_stranger(input: &[u8], error: wire::WireError) -> io::Error {
    const TLS_ALERT: [u8; 2] = [21, 3];
    match input.starts_with(&TLS_ALERT) {
        true => io::Error::other("it uses TLS, and the client does not"),
        false => io::Error::other(error),
    }
}
