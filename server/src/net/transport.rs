//! A socket that never blocks, with or without TLS.

use std::io::{self, Read, Write};
use std::sync::Arc;

use mio::event::Event;
use mio::net::TcpStream;
use rustls::{ServerConfig, ServerConnection};

pub struct Transport {
    socket: TcpStream,
    tls: Option<Box<ServerConnection>>,
    pub is_readable: bool,
    pub has_hung_up: bool,
}

impl Transport {
    pub fn new(socket: TcpStream, tls: Option<Arc<ServerConfig>>) -> io::Result<Self> {
        let tls = tls.map(ServerConnection::new).transpose().map_err(io::Error::other)?;
        Ok(Self { socket, tls: tls.map(Box::new), is_readable: false, has_hung_up: false })
    }

    pub fn notice(&mut self, event: &Event) {
        self.has_hung_up |= event.is_read_closed() || event.is_error();
        self.is_readable |= event.is_readable() || self.has_hung_up;
    }

    /// Returns the bytes that have arrived, which may be none, or `None` at the end of the stream.
    #[inline]
    pub fn receive<'a>(&mut self, scratch: &'a mut [u8]) -> io::Result<Option<&'a [u8]>> {
        if !self.is_readable {
            return Ok(Some(&[]));
        }
        match self.read(scratch) {
            Ok((0, _)) => return Ok(None),
            Ok((len, may_have_more)) => {
                self.is_readable = may_have_more || self.has_hung_up;
                return Ok(Some(&scratch[..len]));
            }
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => self.is_readable = false,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
        Ok(Some(&[]))
    }

    /// Sends what TLS has made ready, and then some of `bytes`. Returns how many of those it has
    /// taken, or `None` if the socket is full.
    #[inline]
    pub fn send(&mut self, bytes: &[u8]) -> io::Result<Option<usize>> {
        loop {
            let sent = if bytes.is_empty() { self.flush().map(|()| 0) } else { self.write(bytes) };
            match sent {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Ok(None),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                sent => return sent.map(Some),
            }
        }
    }

    /// Returns the length read, which is 0 at the end of the stream, and whether more may be
    /// waiting.
    #[inline]
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<(usize, bool)> {
        match &mut self.tls {
            // A short read has emptied the socket, which saves asking again to be told so.
            None => self.socket.read(buffer).map(|len| (len, len == buffer.len())),
            Some(tls) => decrypt(tls, &mut self.socket, buffer),
        }
    }

    #[inline]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.flush()?;
        match &mut self.tls {
            None => self.socket.write(bytes),
            Some(tls) => tls.writer().write(bytes),
        }
    }

    /// Sends what TLS has made ready.
    #[inline]
    fn flush(&mut self) -> io::Result<()> {
        while let Some(tls) = self.tls.as_mut().filter(|tls| tls.wants_write()) {
            tls.write_tls(&mut self.socket)?;
        }
        Ok(())
    }

    pub fn is_flushed(&self) -> bool {
        self.tls.as_ref().is_none_or(|tls| !tls.wants_write())
    }
}

impl Drop for Transport {
    /// Sends TLS's alert or its notice of closing, if the socket has room.
    fn drop(&mut self) {
        self.tls.iter_mut().for_each(|tls| tls.send_close_notify());
        let _ = self.flush();
    }
}

fn decrypt(
    tls: &mut ServerConnection,
    socket: &mut TcpStream,
    buffer: &mut [u8],
) -> io::Result<(usize, bool)> {
    // TLS records may hold no data, so the number of reads is bounded too.
    const MAX_READS: usize = 32;
    let mut len = 0;
    for _ in 0..MAX_READS {
        match tls.reader().read(&mut buffer[len..]) {
            Ok(0) => return Ok((len, true)),
            Ok(more) => len += more,
            // A request states its length, so a close without TLS's notice cannot truncate one
            // unnoticed.
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return Ok((len, true)),
            Err(_) => match tls.read_tls(socket) {
                Ok(_) => tls.process_new_packets().map(|_| ()).map_err(io::Error::other)?,
                Err(error) if len == 0 => return Err(error),
                Err(error) => return Ok((len, error.kind() != io::ErrorKind::WouldBlock)),
            },
        }
    }
    if len == 0 { Err(io::ErrorKind::Interrupted.into()) } else { Ok((len, true)) }
}
