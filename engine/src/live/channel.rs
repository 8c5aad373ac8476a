//! The control channel between the orchestrator and a node process: a socket pair, which the node
//! has as its standard input. Faults do not affect it, and a node exits when it closes.

use std::io;
use std::marker::PhantomData;
use std::net::SocketAddr;
use std::os::unix::net::UnixStream;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use futures_util::{SinkExt, StreamExt};
use quorumbox_node::{Command, Event, NodeId, Status, Time};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio_util::codec::{Framed, LengthDelimitedCodec};

use super::clock::Clock;
use super::readings::DiskTimes;
use crate::builtin::NodeConfig;
use crate::experiment::Conditions;

/// The first message to a node.
#[derive(Serialize, Deserialize)]
pub(super) struct Launch {
    pub(super) config: NodeConfig,
    /// The protocol's `Config`, in postcard.
    pub(super) protocol_config: Vec<u8>,
    pub(super) conditions: Conditions,
    pub(super) clock: Clock,
    pub(super) spin: Duration,
    pub(super) handover_limit: Duration,
    pub(super) listen: SocketAddr,
    pub(super) peers: Vec<(NodeId, SocketAddr)>,
}

#[derive(Serialize, Deserialize)]
pub(super) enum ToNode {
    Launch(Box<Launch>),
    Command(Command),
    SetConditions(Box<Conditions>),
    AskStatus,
    /// Forget the disk's times so far.
    StartTimingDisk,
    AskDiskTimes,
}

#[derive(Serialize, Deserialize)]
pub(super) enum FromNode {
    Event(Time, Event),
    Status(Box<Status>),
    DiskTimes(DiskTimes),
}

/// One end of the channel.
pub(super) struct Channel<Out, In> {
    frames: Framed<tokio::net::UnixStream, LengthDelimitedCodec>,
    messages: PhantomData<(Out, In)>,
}

impl<Out: Serialize, In: DeserializeOwned> Channel<Out, In> {
    pub(super) fn new(socket: UnixStream) -> io::Result<Self> {
        socket.set_nonblocking(true)?;
        let frames =
            Framed::new(tokio::net::UnixStream::from_std(socket)?, LengthDelimitedCodec::new());
        Ok(Self { frames, messages: PhantomData })
    }

    /// Queues the message until the next poll.
    pub(super) fn send(&mut self, message: &Out) {
        let frame =
            Bytes::from(postcard::to_stdvec(message).expect("a control message can be encoded"));
        self.frames.start_send_unpin(frame).expect("a control message fits a frame");
    }

    /// Sends what is waiting, and returns the next message, or `None` once the other end is gone.
    pub(super) fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<Option<In>> {
        if !self.frames.write_buffer().is_empty() {
            // A write error shows up as end of file in the read below.
            let _ = SinkExt::<Bytes>::poll_flush_unpin(&mut self.frames, cx);
        }
        let frame = ready!(self.frames.poll_next_unpin(cx)).and_then(Result::ok);
        let message = frame.map(|frame| postcard::from_bytes(&frame));
        Poll::Ready(message.transpose().expect("both ends are the same program"))
    }
}
