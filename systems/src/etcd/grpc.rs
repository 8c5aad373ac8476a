//! Unary gRPC calls to one member, straight over HTTP/2. Nothing here ever sends a call twice, and
//! a call that never left is told from one that may have arrived.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use anyhow::Context as _;
use bytes::{Buf, BufMut, Bytes};
use futures_util::future::LocalBoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use h2::client::{Connection, ResponseFuture, SendRequest};
use http::uri::{Authority, PathAndQuery, Scheme};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Uri};
use quorumbox_engine::live::NO_SOCKET;
use quorumbox_netem::HostId;
use quorumbox_node::live::CLIENT_STUCK_AFTER;
use quorumbox_node::{NodeId, Time};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;

use super::CLIENT_PORT;
use crate::server::Ports;

/// A flag for compression, and the length.
const PREFIX_BYTES: usize = 5;
/// Wide enough that no reply waits a round trip for room.
const STREAM_WINDOW_BYTES: u32 = 4 << 20;
/// h2 also sizes its allowance for small frames by this. With the default, a burst of replies would
/// end the connection.
const CONNECTION_WINDOW_BYTES: u32 = 1 << 30;

pub(super) struct Call {
    method: &'static str,
    body: Bytes,
    needs_leader: bool,
}

impl Call {
    pub(super) fn new(method: &'static str, message: &impl prost::Message) -> Self {
        let length = message.encoded_len();
        let mut body = Vec::with_capacity(PREFIX_BYTES + length);
        body.put_u8(0);
        body.put_u32(length as u32);
        message.encode(&mut body).expect("a vector has room");
        Self { method, body: body.into(), needs_leader: false }
    }

    /// A member that knows no leader then refuses the call, instead of holding it.
    pub(super) fn needing_leader(self, needs_leader: bool) -> Self {
        Self { needs_leader, ..self }
    }
}

#[derive(Debug)]
pub(super) enum Failure {
    /// No connection could be made.
    NotSent,
    /// The connection ended before the reply came.
    Lost,
    /// The server's own message.
    Error(String),
}

pub(super) type Reply = Result<Bytes, Failure>;

/// A connection that is dialled when needed. Each call ends once, with the tag that it was given.
pub(super) struct Channel<T> {
    ports: Ports,
    from: HostId,
    to: NodeId,
    authority: Authority,
    /// For the server, which drops a call that the client has given up on.
    timeout: HeaderValue,
    link: Link,
    unsent: Vec<(T, Call)>,
    sent: FuturesUnordered<LocalBoxFuture<'static, (T, Reply)>>,
    /// A link that owes replies and gives none for this long is dropped, which bounds both queues.
    stuck_after: Duration,
    silent_since: Time,
}

type Ends = (SendRequest<Bytes>, Connection<Socket>);

enum Link {
    Closed,
    Dialling(LocalBoxFuture<'static, io::Result<Ends>>),
    Open(Box<Ends>),
}

impl<T: 'static> Channel<T> {
    pub(super) fn new(ports: &Ports, from: HostId, to: NodeId, timeout: Duration) -> Self {
        let address = ports.dial_address(from, to, CLIENT_PORT);
        Self {
            ports: ports.clone(),
            from,
            to,
            authority: address.to_string().try_into().expect("an address is an authority"),
            timeout: format!("{}m", timeout.as_millis() + 1).try_into().expect("it is ASCII"),
            link: Link::Closed,
            unsent: Vec::new(),
            sent: FuturesUnordered::new(),
            stuck_after: timeout.max(CLIENT_STUCK_AFTER),
            silent_since: Time::NEVER,
        }
    }

    /// It leaves with the next poll.
    pub(super) fn call(&mut self, tag: T, call: Call) {
        self.unsent.push((tag, call));
    }

    /// A stuck link is noticed only when this is called, which the driver does at least every 100 ms.
    /// It fails only for lack of a socket, which must not be measured as a dead member.
    pub(super) fn poll(
        &mut self,
        cx: &mut Context<'_>,
        now: Time,
        ended: &mut Vec<(T, Reply)>,
    ) -> anyhow::Result<()> {
        if matches!(self.link, Link::Closed) && !self.unsent.is_empty() {
            let stream = self.ports.start_connecting(self.from, self.to, CLIENT_PORT);
            self.link = Link::Dialling(handshake(stream.context(NO_SOCKET)?).boxed_local());
        }
        let before = ended.len();
        if now - self.silent_since > self.stuck_after || self.poll_link(cx).is_err() {
            self.link = Link::Closed;
            ended.extend(self.unsent.drain(..).map(|(tag, _)| (tag, Err(Failure::NotSent))));
        }
        while !self.sent.is_empty()
            && let Poll::Ready(Some(end)) = self.sent.poll_next_unpin(cx)
        {
            ended.push(end);
        }
        if self.sent.is_empty() && self.unsent.is_empty() {
            self.silent_since = Time::NEVER;
        } else if ended.len() > before || self.silent_since == Time::NEVER {
            self.silent_since = now;
        }
        Ok(())
    }

    fn poll_link(&mut self, cx: &mut Context<'_>) -> io::Result<()> {
        if let Link::Dialling(dialling) = &mut self.link
            && let Poll::Ready(ends) = dialling.poll_unpin(cx)
        {
            self.link = Link::Open(Box::new(ends?));
        }
        let Link::Open(ends) = &mut self.link else { return Ok(()) };
        let (sender, connection) = &mut **ends;
        for (tag, call) in self.unsent.drain(..) {
            // A fresh handle queues its call even when the server's limit on streams is reached.
            let started =
                sender.clone().send_request(head(&self.authority, &self.timeout, &call), false);
            let response = started.and_then(|(response, mut request)| {
                request.send_data(call.body, true).map(|()| response)
            });
            self.sent.push(Box::pin(async { (tag, receive(response).await) }));
        }
        match connection.poll_unpin(cx) {
            Poll::Pending => Ok(()),
            Poll::Ready(_) => Err(io::ErrorKind::ConnectionAborted.into()),
        }
    }
}

async fn handshake(stream: impl Future<Output = io::Result<TcpStream>>) -> io::Result<Ends> {
    h2::client::Builder::new()
        .initial_window_size(STREAM_WINDOW_BYTES)
        .initial_connection_window_size(CONNECTION_WINDOW_BYTES)
        .enable_push(false)
        .handshake(Socket(stream.await?))
        .await
        .map_err(io::Error::other)
}

fn head(authority: &Authority, timeout: &HeaderValue, call: &Call) -> http::Request<()> {
    let uri = Uri::builder()
        .scheme(Scheme::HTTP)
        .authority(authority.clone())
        .path_and_query(PathAndQuery::from_static(call.method));
    let mut request = http::Request::new(());
    *request.method_mut() = Method::POST;
    *request.uri_mut() = uri.build().expect("it has all its parts");
    let headers = request.headers_mut();
    headers.insert(http::header::CONTENT_TYPE, HeaderValue::from_static("application/grpc"));
    headers.insert(http::header::TE, HeaderValue::from_static("trailers"));
    headers.insert(const { HeaderName::from_static("grpc-timeout") }, timeout.clone());
    if call.needs_leader {
        let name = const { HeaderName::from_static("hasleader") };
        headers.insert(name, HeaderValue::from_static("true"));
    }
    request
}

async fn receive(response: Result<ResponseFuture, h2::Error>) -> Reply {
    let (head, mut stream) = response?.await?.into_parts();
    let mut body = Vec::new();
    while let Some(chunk) = stream.data().await.transpose()? {
        // It fails only on a connection that has ended, which leaves this reply as good as it was.
        let _ = stream.flow_control().release_capacity(chunk.len());
        body.extend_from_slice(&chunk);
    }
    // An error that comes before any data has its status among the headers.
    let trailers = stream.trailers().await?.unwrap_or(head.headers);
    let mut body = Bytes::from(body);
    let whole = body.try_get_u8() == Ok(0)
        && body.try_get_u32().is_ok_and(|length| length as usize == body.len());
    if text(&trailers, "grpc-status") == "0" && whole {
        Ok(body)
    } else {
        Err(Failure::Error(text(&trailers, "grpc-message").to_owned()))
    }
}

fn text<'a>(headers: &'a HeaderMap, name: &str) -> &'a str {
    headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

impl From<h2::Error> for Failure {
    fn from(error: h2::Error) -> Self {
        if error.is_reset() { Self::Error(error.to_string()) } else { Self::Lost }
    }
}

/// A stream without vectored writes. Given those, h2 makes a system call for every value of 256
/// bytes or more; without, it gathers values of up to a kilobyte.
struct Socket(TcpStream);

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_read(cx, buffer)
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write(cx, bytes)
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_shutdown(cx)
    }
}
