//! Sends the searches and the reads of menus. There are so many that a general HTTP client would
//! take a third of the cores which the generator shares with the API.

use std::io::{Error, ErrorKind, Result, Write};
use std::time::Instant;

use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::Semaphore;

use super::api::{CONNECTIONS, IDLE_TIMEOUT, TIMEOUT, Token};

pub struct Browser {
    address: String,
    /// The connections that are free, the last used on top.
    idle: Mutex<Vec<Connection>>,
    permits: Semaphore,
}

struct Connection {
    stream: TcpStream,
    buffer: Vec<u8>,
    used_at: Instant,
}

impl Browser {
    pub fn new(address: &str) -> Self {
        Self {
            address: address.to_owned(),
            idle: Mutex::default(),
            permits: Semaphore::new(CONNECTIONS),
        }
    }

    /// Reads the whole reply to a GET, and fails unless its status is 200.
    pub async fn get(&self, token: &Token, path: &str) -> Result<()> {
        let _permit = self.permits.acquire().await;
        let idle = self.idle.lock().pop().filter(|idle| idle.used_at.elapsed() < IDLE_TIMEOUT);
        let mut connection = match idle {
            Some(connection) => connection,
            None => Connection::open(&self.address).await?,
        };
        let (host, token) = (&self.address, token.as_str());
        connection.buffer.clear();
        write!(
            connection.buffer,
            "GET {path} HTTP/1.1\r\nhost: {host}\r\nauthorization: {token}\r\n\r\n"
        )?;
        tokio::time::timeout(TIMEOUT, connection.exchange()).await??;
        self.idle.lock().push(Connection { used_at: Instant::now(), ..connection });
        Ok(())
    }
}

impl Connection {
    async fn open(address: &str) -> Result<Self> {
        let stream = TcpStream::connect(address).await?;
        stream.set_nodelay(true)?;
        Ok(Self { stream, buffer: Vec::with_capacity(16 << 10), used_at: Instant::now() })
    }

    /// Sends the request that is in the buffer, and reads the reply into it.
    async fn exchange(&mut self) -> Result<()> {
        self.stream.write_all(&self.buffer).await?;
        self.buffer.clear();
        loop {
            if self.stream.read_buf(&mut self.buffer).await? == 0 {
                return Err(ErrorKind::UnexpectedEof.into());
            }
            match whole_reply(&self.buffer)? {
                Some((200, _)) => return Ok(()),
                Some((status, body)) => {
                    return Err(Error::other(format!(
                        "{status}: {}",
                        String::from_utf8_lossy(body)
                    )));
                }
                None => {}
            }
        }
    }
}

/// Returns the status and the body, once all of the reply is there.
fn whole_reply(bytes: &[u8]) -> Result<Option<(u16, &[u8])>> {
    let mut headers = [httparse::EMPTY_HEADER; 32];
    let mut reply = httparse::Response::new(&mut headers);
    let httparse::Status::Complete(head_len) = reply.parse(bytes).map_err(Error::other)? else {
        return Ok(None);
    };
    let header =
        reply.headers.iter().find(|header| header.name.eq_ignore_ascii_case("content-length"));
    let len = header.and_then(|header| str::from_utf8(header.value).ok()?.parse::<usize>().ok());
    let len = len.ok_or_else(|| Error::other("the order API's reply states no length"))?;
    Ok(reply.code.zip(bytes[head_len..].get(..len)))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_reply_is_taken_only_when_it_is_whole() {
        let reply = b"HTTP/1.1 404 Not Found\r\nContent-Length: 2\r\n\r\n{}";
        assert!((0..reply.len()).all(|len| super::whole_reply(&reply[..len]).unwrap().is_none()));
        assert_eq!(super::whole_reply(reply).unwrap(), Some((404, &b"{}"[..])));
    }
}
