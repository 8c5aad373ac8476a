//! One TCP connection, with non-blocking read and write buffers.

use std::io;
use std::pin::{Pin, pin};
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::BufMut;
use serde::Serialize;
use tokio::io::{AsyncReadExt, AsyncWrite};
use tokio::net::TcpStream;

use super::MAX_UNSENT_BYTES;
use crate::wire::{self, Frames, WireError};

/// The most that one turn reads from one connection.
const MAX_READ_BYTES: usize = 256 << 10;

#[derive(Debug, thiserror::Error)]
pub(super) enum Closed {
    #[error("closed by the other end")]
    Ended,
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Wire(#[from] WireError),
    #[error("the other end is not a member of this cluster")]
    NotAMember,
}

/// Frames that wait for room in the socket.
#[derive(Debug, Default)]
pub(super) struct Outbox {
    bytes: Vec<u8>,
    sent: usize,
}

impl Outbox {
    pub(super) fn with_hello(hello: wire::Hello) -> Self {
        let mut outbox = Self::default();
        hello.encode(&mut outbox.bytes);
        outbox
    }

    pub(super) fn push(&mut self, message: &impl Serialize) {
        if self.bytes.len() - self.sent < MAX_UNSENT_BYTES
            && let Err(error) = wire::encode(message, &mut self.bytes)
        {
            tracing::warn!("dropped a message: {error}");
        }
    }
}

#[derive(Debug)]
pub(super) struct Connection {
    stream: TcpStream,
    pub(super) frames: Frames,
    pub(super) outbox: Outbox,
}

impl Connection {
    #[cfg_attr(not(target_os = "linux"), allow(unused_variables))]
    pub(super) fn new(stream: TcpStream, outbox: Outbox, timeout: Duration) -> io::Result<Self> {
        stream.set_nodelay(true)?;
        // Elsewhere nodes talk only over loopback, where no packet is lost.
        #[cfg(target_os = "linux")]
        socket2::SockRef::from(&stream).set_tcp_user_timeout(Some(timeout))?;
        Ok(Self { stream, frames: Frames::default(), outbox })
    }

    /// Reads once, and returns whether any bytes arrived. If not, the waker is registered.
    pub(super) fn fill(&mut self, cx: &mut Context<'_>) -> Result<bool, Closed> {
        if self.stream.poll_read_ready(cx)?.is_pending() {
            return Ok(false);
        }
        self.frames.input.reserve(MAX_READ_BYTES);
        let mut room = (&mut self.frames.input).limit(MAX_READ_BYTES);
        match pin!(self.stream.read_buf(&mut room)).poll(cx)? {
            Poll::Ready(0) => Err(Closed::Ended),
            read => Ok(read.is_ready()),
        }
    }

    /// Writes once. If bytes are left, the task is woken when more can go.
    pub(super) fn flush(&mut self, cx: &mut Context<'_>) -> Result<(), Closed> {
        let Outbox { bytes, sent } = &mut self.outbox;
        if bytes.is_empty() {
            return Ok(());
        }
        if let Poll::Ready(written) = Pin::new(&mut self.stream).poll_write(cx, &bytes[*sent..])? {
            *sent += written;
            // Moving the rest only once it is the smaller part keeps the cost linear.
            if *sent >= bytes.len() / 2 {
                bytes.drain(..std::mem::take(sent));
            }
            if !bytes.is_empty() && self.stream.poll_write_ready(cx)?.is_ready() {
                cx.waker().wake_by_ref();
            }
        }
        Ok(())
    }
}
