//! Sends one command to the new leader under the session and number of its first attempt. The
//! client cannot do this, because it chooses both itself.

use std::io;
use std::time::Duration;

use futures_util::future::select_ok;
use hexrank_client::Options;
use hexrank_engine::SessionRequest;
use hexrank_protocol::wire::{FrameReader, FrameWriter, Hello, Version, Welcome, read_handshake};
use hexrank_protocol::{Code, Refusal, Reply, Request};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;

use crate::error::not_leader;
use crate::node::{Leadership, Node};

/// A node that has not said by then whether it leads may be frozen, so all are asked afresh.
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(1);

trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<S: AsyncRead + AsyncWrite + Send + Unpin> Stream for S {}

/// Makes one attempt. If no leader answers, the reply is a refusal that calls for another.
pub async fn resend(
    node: &Node,
    options: &Options,
    session_request: SessionRequest,
    request: &Request,
) -> Reply {
    let cluster = &node.config.cluster;
    let own_address = cluster.node_id.and_then(|node_id| cluster.peers.0.get(&node_id));
    let mut others = node.leadership.as_ref().map(Leadership::addresses).unwrap_or_default();
    others.retain(|address| Some(address) != own_address);
    if others.is_empty() {
        return not_leader().into();
    }
    let mut hello = Hello::offering(Version::ALL, session_request.session);
    hello.token = options.token.clone();
    let handshakes = others.iter().map(|address| Box::pin(connect(address, &hello, options)));
    let send = async {
        let ((leader, version), _) = timeout(HANDSHAKE_TIMEOUT, select_ok(handshakes)).await??;
        timeout(options.stall_timeout, exchange(leader, version, session_request, request)).await?
    };
    send.await.unwrap_or_else(|error| Refusal::new(Code::InDoubt, error.to_string()).into())
}

/// Returns the connection and the agreed version. Fails unless the node at `address` is the leader.
async fn connect(
    address: &str,
    hello: &Hello,
    options: &Options,
) -> io::Result<(Box<dyn Stream>, Version)> {
    let socket = TcpStream::connect(address).await?;
    socket.set_nodelay(true)?;
    let mut stream: Box<dyn Stream> = match &options.tls {
        Some(tls) => Box::new(tls.start(address, socket).await?),
        None => Box::new(socket),
    };
    write(&mut stream, FrameWriter::after_handshake(hello)).await?;
    let welcome: Welcome =
        read(&mut stream, |mut input| read_handshake(&mut input).map_err(io::Error::other)).await?;
    let refused =
        || io::Error::other(welcome.refusal.map(|refusal| refusal.message).unwrap_or_default());
    Ok((stream, Version::from_number(welcome.version).ok_or_else(refused)?))
}

async fn exchange(
    mut leader: Box<dyn Stream>,
    version: Version,
    session_request: SessionRequest,
    request: &Request,
) -> io::Result<Reply> {
    let mut output = FrameWriter::default();
    output
        .push_request(version, session_request.confirmed, session_request.sequence, request)
        .map_err(|refusal| io::Error::other(refusal.message))?;
    write(&mut leader, output).await?;
    read(&mut leader, |mut input| {
        match FrameReader::default().next_item(&mut input).map_err(io::Error::other)? {
            Some(item) if item.request_id == session_request.sequence => {
                Ok(Some(item.read_reply(version)?))
            }
            Some(_) => Err(io::Error::other("the leader is closing the connection")),
            None => Ok(None),
        }
    })
    .await
}

async fn write(stream: &mut Box<dyn Stream>, mut output: FrameWriter) -> io::Result<()> {
    stream.write_all(output.unsent()).await?;
    stream.flush().await
}

/// Reads until `parse` finds a whole message. The leader sends nothing more before it is asked again.
async fn read<T>(
    stream: &mut Box<dyn Stream>,
    parse: impl Fn(&[u8]) -> io::Result<Option<T>>,
) -> io::Result<T> {
    let mut input = Vec::new();
    loop {
        if stream.read_buf(&mut input).await? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        if let Some(message) = parse(&input)? {
            return Ok(message);
        }
    }
}
