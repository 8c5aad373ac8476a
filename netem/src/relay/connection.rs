//! One relayed connection. Its handshake, bytes, close and reset all cross the modelled link.
//!
//! The dialler's `connect` succeeds at once, since loopback completes it. What it then writes is
//! left unread for the handshake's round trip, and a refusal reaches it as a reset.

use std::io::{self, ErrorKind, Write};
use std::net::{Shutdown, SocketAddr};
use std::time::Duration;

use mio::event::Event;
use mio::net::TcpStream;
use mio::{Interest, Registry};
use socket2::SockRef;

use super::Id;
use super::flow::{Flow, Segment};
use crate::conditions::SharedConditions;
use crate::loopback::{read_stamped, stamp_arrivals};
use crate::{HostId, Stream, now};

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
    ends: [End; 2],
    /// By the end that sends.
    flows: [Flow; 2],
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

/// The relay's socket to one of the two programs.
#[derive(Default)]
struct End {
    /// `None` before it is connected and after it is reset.
    socket: Option<TcpStream>,
    /// Whether a read may find something. Events are edge-triggered.
    readable: bool,
    /// Whether its bytes are being left unread on purpose.
    held: bool,
    /// Bytes count as sent no earlier than this, when the last hold ended.
    released: Duration,
    hung_up: bool,
    broken: bool,
    read_to_end: bool,
    written_to_end: bool,
}

impl End {
    fn new(id: Id, side: usize, mut socket: TcpStream, registry: &Registry) -> io::Result<Self> {
        // These fail only on a socket that is already reset, which the first read reveals.
        let _ = (socket.set_nodelay(true), stamp_arrivals(&socket));
        registry.register(&mut socket, id.token(side), Interest::READABLE | Interest::WRITABLE)?;
        Ok(Self { socket: Some(socket), ..Self::default() })
    }

    /// Writes what fits, and returns the rest. A broken socket swallows everything.
    fn write(&mut self, mut bytes: Vec<u8>) -> Option<Vec<u8>> {
        while !bytes.is_empty() {
            match self.socket.as_mut()?.write(&bytes) {
                Ok(count) => drop(bytes.drain(..count)),
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Some(bytes),
                Err(_) => {
                    (self.broken, self.readable) = (true, true);
                    break;
                }
            }
        }
        None
    }
}

impl Connection {
    pub(super) fn dial(
        id: Id,
        path: Path,
        dialler: TcpStream,
        server: SocketAddr,
        registry: &Registry,
    ) -> io::Result<Self> {
        let ends = [End::new(id, DIALLER, dialler, registry)?, End::default()];
        let mut connection = Self::new(id, path, Phase::Dialling(server), ends, Stream::opening);
        connection.update_streams();
        connection.send(DIALLER, now(), Segment::Syn);
        Ok(connection)
    }

    pub(super) fn established(
        id: Id,
        path: Path,
        [dialler, server]: [TcpStream; 2],
        registry: &Registry,
    ) -> io::Result<Self> {
        let ends =
            [End::new(id, DIALLER, dialler, registry)?, End::new(id, SERVER, server, registry)?];
        Ok(Self::new(id, path, Phase::Established, ends, Stream::new))
    }

    fn new(
        id: Id,
        path: Path,
        phase: Phase,
        ends: [End; 2],
        stream: fn(Duration) -> Stream<Segment>,
    ) -> Self {
        let [a, b] = path.hosts;
        let flows = [(a, b), (b, a)].map(|(from, to)| Flow::new(from, to, stream(Duration::ZERO)));
        Self { id, path, phase, ends, flows }
    }

    pub(super) fn note(&mut self, side: usize, event: &Event) {
        let end = &mut self.ends[side];
        end.broken |= event.is_error();
        end.hung_up |= event.is_read_closed() || event.is_error();
        end.readable |= event.is_readable() || end.hung_up;
    }

    /// Reads once from each end, and delivers what is due.
    pub(super) fn advance(&mut self, buffer: &mut [u8], registry: &Registry) {
        let blocked = self.update_streams();
        if blocked && matches!(self.phase, Phase::Dialling(_)) && self.ends[DIALLER].hung_up {
            // A real dialler that gives up has sent nothing, so nothing may arrive after healing.
            self.phase = Phase::Aborted;
            return;
        }
        for side in [DIALLER, SERVER] {
            self.read(side, buffer);
            self.deliver(side, registry);
            if self.phase == Phase::Connecting {
                self.answer_if_connected();
            }
        }
    }

    pub(super) fn deadline(&self) -> Option<Duration> {
        let now = now();
        if [DIALLER, SERVER]
            .into_iter()
            .any(|side| self.has_input(side) && self.room(side, now) > 0)
        {
            return Some(now);
        }
        self.flows.iter().filter_map(|flow| flow.stream.deadline()).min()
    }

    pub(super) fn is_over(&self) -> bool {
        self.phase == Phase::Aborted
            || self.ends.iter().all(|end| end.written_to_end)
            || self.ends.iter().all(|end| end.socket.is_none())
    }

    /// Brings the streams up to date with the network's faults, and says if it is blocked.
    fn update_streams(&mut self) -> bool {
        let (conditions, [dialler, server]) = (self.path.conditions.lock(), self.path.hosts);
        let blocked = conditions.blocks(dialler, server);
        for flow in &mut self.flows {
            flow.stream.set_cut(blocked);
            flow.stream.set_round_trip(conditions.round_trip(dialler, server));
        }
        blocked
    }

    fn send(&mut self, side: usize, at: Duration, segment: Segment) {
        self.flows[side].send(at, segment, &mut self.path.conditions.lock());
    }

    fn has_input(&self, side: usize) -> bool {
        let end = &self.ends[side];
        end.socket.is_some() && if end.read_to_end { end.broken } else { end.readable }
    }

    fn room(&self, side: usize, now: Duration) -> usize {
        match (self.phase, side) {
            (Phase::Established, _) | (Phase::Answering, SERVER) => {
                self.flows[side].room(now, &mut self.path.conditions.lock())
            }
            _ => 0,
        }
    }

    fn read(&mut self, side: usize, buffer: &mut [u8]) {
        if !self.has_input(side) {
            return;
        }
        let now = now();
        let room = self.room(side, now).min(buffer.len());
        let end = &mut self.ends[side];
        if std::mem::replace(&mut end.held, room == 0) {
            end.released = now;
        }
        let Some(socket) = end.socket.as_ref().filter(|_| room > 0) else { return };
        let (at, segment) = match read_stamped(socket, &mut buffer[..room]) {
            Ok((0, _)) if !end.broken => {
                end.read_to_end = true;
                (now, Segment::Fin)
            }
            Ok((count @ 1.., arrived)) => {
                // A short read has emptied the socket, of all but a close.
                end.readable = count == room || end.hung_up || end.broken;
                (arrived.max(end.released), Segment::Data(buffer[..count].to_vec()))
            }
            Err(error) if error.kind() == ErrorKind::WouldBlock => return end.readable = false,
            Ok(_) | Err(_) => {
                end.socket = None;
                (now, Segment::Reset)
            }
        };
        self.send(side, at, segment);
    }

    /// Hands what `side` sent, and has arrived, to the other end.
    fn deliver(&mut self, side: usize, registry: &Registry) {
        self.flows[side].collect(now(), &mut self.path.conditions.lock());
        while let Some(segment) = self.flows[side].next_arrived() {
            let receiver = &mut self.ends[1 - side];
            match segment {
                Segment::Syn => self.connect(registry),
                Segment::SynAck => (self.phase, receiver.released) = (Phase::Established, now()),
                Segment::Data(bytes) => {
                    if let Some(rest) = receiver.write(bytes) {
                        return self.flows[side].put_back(rest);
                    }
                }
                Segment::Fin => {
                    // It fails only if the receiver is gone, and so needs no telling.
                    let _ = receiver.socket.as_ref().map(|it| it.shutdown(Shutdown::Write));
                    receiver.written_to_end = true;
                }
                Segment::Reset => {
                    if let Some(socket) = receiver.socket.take() {
                        let _ = SockRef::from(&socket).set_linger(Some(Duration::ZERO));
                    }
                    self.phase = Phase::Aborted;
                }
            }
        }
    }

    fn connect(&mut self, registry: &Registry) {
        let Phase::Dialling(server) = self.phase else { unreachable!("there is one SYN") };
        match TcpStream::connect(server).and_then(|it| End::new(self.id, SERVER, it, registry)) {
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
