//! One relayed connection. Its handshake, bytes, close and reset all cross the modelled link.
//!
//! The dialler's `connect` succeeds at once, since loopback completes it. What it then writes is
//! left unread for the handshake's round trip. A refusal reaches it as a reset, and so does the
//! expiry of [`TcpTimeouts::user_timeout`].

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::time::Duration;

use mio::Registry;
use mio::event::Event;
use mio::net::TcpStream;
use tokio::sync::oneshot;

use super::Id;
use super::endpoint::Endpoint;
use super::flow::{Flow, Segment};
use crate::conditions::SharedConditions;
use crate::{HostId, Stream, TcpTimeouts, now};

const DIALLER: usize = 0;
const SERVER: usize = 1;

#[derive(Clone)]
pub(super) struct Path {
    pub(super) conditions: SharedConditions,
    /// The dialler, then the server.
    pub(super) hosts: [HostId; 2],
}

pub(super) struct Connection {
    id: Id,
    pub(super) path: Path,
    phase: Phase,
    ends: [Endpoint; 2],
    /// Indexed by the sending side.
    flows: [Flow; 2],
    opened: Duration,
    /// The dialler's timeout. `None` for probes, and once it has expired.
    user_timeout: Option<Duration>,
    /// Told when the handshake succeeds, and dropped if it fails.
    watcher: Option<oneshot::Sender<()>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    /// The SYN is on its way to this server.
    Dialling(SocketAddr),
    /// The relay is connecting to the server.
    Connecting,
    /// The server's answer is on its way back.
    Answering,
    Established,
    Aborted,
}

impl Connection {
    pub(super) fn dial(
        id: Id,
        path: Path,
        dialler: TcpStream,
        server: SocketAddr,
        registry: &Registry,
    ) -> io::Result<Self> {
        let ends = [Endpoint::new(dialler, id.token(DIALLER), registry)?, Endpoint::default()];
        let TcpTimeouts { syn_interval, user_timeout } =
            path.conditions.lock().timeouts[path.hosts[DIALLER].0];
        let stream = || Stream::opening(Duration::ZERO, syn_interval);
        let mut connection = Self::new(id, path, Phase::Dialling(server), ends, stream);
        connection.user_timeout = Some(user_timeout);
        connection.update_streams();
        connection.send(DIALLER, now(), Segment::Syn);
        Ok(connection)
    }

    pub(super) fn for_probes(
        id: Id,
        path: Path,
        [dialler, server]: [TcpStream; 2],
        registry: &Registry,
    ) -> io::Result<Self> {
        let end = |socket, side| Endpoint::new(socket, id.token(side), registry);
        let ends = [end(dialler, DIALLER)?, end(server, SERVER)?];
        let stream = || Stream::new(Duration::ZERO);
        let mut connection = Self::new(id, path, Phase::Established, ends, stream);
        connection.flows.iter_mut().for_each(|flow| flow.carries_probes = true);
        Ok(connection)
    }

    fn new(
        id: Id,
        path: Path,
        phase: Phase,
        ends: [Endpoint; 2],
        stream: impl Fn() -> Stream<Segment>,
    ) -> Self {
        let [a, b] = path.hosts;
        let flows = [(a, b), (b, a)].map(|(from, to)| Flow::new(from, to, stream()));
        Self { id, path, phase, ends, flows, opened: now(), user_timeout: None, watcher: None }
    }

    pub(super) fn with_watcher(self, watcher: Option<oneshot::Sender<()>>) -> Self {
        Self { watcher, ..self }
    }

    pub(super) fn on_event(&mut self, side: usize, event: &Event) {
        self.ends[side].on_event(event);
    }

    /// Reads once from each end, and delivers what is due.
    pub(super) fn advance(&mut self, buffer: &mut [u8], registry: &Registry) {
        if self.phase != Phase::Established && self.ends[DIALLER].hung_up {
            // A real dialler would have sent nothing yet. If a dead process's first message were
            // delivered late, it could displace that of the restarted process.
            self.phase = Phase::Aborted;
            return;
        }
        self.update_streams();
        for side in [DIALLER, SERVER] {
            self.read(side, buffer);
            self.deliver(side, registry);
            if self.phase == Phase::Connecting {
                self.answer_if_connected();
            }
        }
        if self.abort_deadline().is_some_and(|at| at <= now()) {
            self.abort();
        }
    }

    pub(super) fn deadline(&self) -> Option<Duration> {
        let can_read = |side: usize| self.ends[side].has_input() && self.room(side) > 0;
        if can_read(DIALLER) || can_read(SERVER) {
            return Some(now());
        }
        let streams = self.flows.iter().filter_map(|flow| flow.stream.deadline());
        streams.chain(self.abort_deadline()).min()
    }

    pub(super) fn is_over(&self) -> bool {
        self.phase == Phase::Aborted
            || self.ends.iter().all(|end| end.write_closed)
            || self.ends.iter().all(|end| end.socket.is_none())
    }

    /// When the dialler's timeout expires, unless something gets through first.
    fn abort_deadline(&self) -> Option<Duration> {
        match self.phase {
            Phase::Established => self.flows[DIALLER].stream.abort_deadline(self.user_timeout?),
            _ => self.opened.checked_add(self.user_timeout?),
        }
    }

    /// Acts as `TCP_USER_TIMEOUT` would: the dialler is reset at once, and its queued bytes are
    /// lost. The server learns only when a reset gets through.
    fn abort(&mut self) {
        self.user_timeout = None;
        self.ends[DIALLER].reset();
        if self.phase == Phase::Established {
            self.flows[DIALLER].stream = Stream::new(Duration::ZERO);
            self.update_streams();
            self.send(DIALLER, now(), Segment::Reset);
        } else {
            self.phase = Phase::Aborted;
        }
    }

    /// Brings the streams up to date with the network's faults.
    fn update_streams(&mut self) {
        let (conditions, [dialler, server]) = (self.path.conditions.lock(), self.path.hosts);
        let blocked = dialler != server && conditions.blocks(dialler, server);
        for flow in &mut self.flows {
            flow.stream.set_cut(blocked);
            flow.stream.set_round_trip(conditions.round_trip(dialler, server));
        }
    }

    fn send(&mut self, side: usize, at: Duration, segment: Segment) {
        self.flows[side].send(at, segment, &mut self.path.conditions.lock());
    }

    fn room(&self, side: usize) -> usize {
        match (self.phase, side) {
            (Phase::Established, _) | (Phase::Answering, SERVER) => {
                self.flows[side].room(&mut self.path.conditions.lock())
            }
            _ => 0,
        }
    }

    fn read(&mut self, side: usize, buffer: &mut [u8]) {
        if !self.ends[side].has_input() {
            return;
        }
        let room = self.room(side).min(buffer.len());
        if let Some((at, segment)) = self.ends[side].read(now(), &mut buffer[..room]) {
            self.send(side, at, segment);
        }
    }

    /// Hands what `side` sent, and has arrived, to the other end.
    fn deliver(&mut self, side: usize, registry: &Registry) {
        self.flows[side].collect(now(), &mut self.path.conditions.lock());
        while let Some(segment) = self.flows[side].next_arrived() {
            let receiver = &mut self.ends[1 - side];
            match segment {
                Segment::Syn => self.connect(registry),
                Segment::SynAck => {
                    (self.phase, receiver.resumed_at) = (Phase::Established, now());
                    // This fails only if the dialler has given up.
                    let _ = self.watcher.take().map(|watcher| watcher.send(()));
                }
                Segment::Data(bytes) => {
                    if let Some(rest) = receiver.write(bytes) {
                        return self.flows[side].put_back(rest);
                    }
                }
                Segment::Fin => receiver.finish_writing(),
                Segment::Reset => {
                    receiver.reset();
                    self.phase = Phase::Aborted;
                }
            }
        }
    }

    fn connect(&mut self, registry: &Registry) {
        let Phase::Dialling(server) = self.phase else { unreachable!("there is one SYN") };
        let token = self.id.token(SERVER);
        match TcpStream::connect(server).and_then(|socket| Endpoint::new(socket, token, registry)) {
            Ok(end) => self.ends[SERVER] = end,
            Err(error) if error.kind() == ErrorKind::ConnectionRefused => {}
            Err(_) => self.path.conditions.lock().stats.overflowed += 1,
        }
        self.phase = Phase::Connecting;
    }

    fn answer_if_connected(&mut self) {
        let end = &mut self.ends[SERVER];
        let answer = match &end.socket {
            Some(socket) if socket.peer_addr().is_ok() => Segment::SynAck,
            Some(_) if !end.hung_up => return,
            _ => {
                end.socket = None;
                Segment::Reset
            }
        };
        self.phase = Phase::Answering;
        self.send(SERVER, now(), answer);
    }
}
