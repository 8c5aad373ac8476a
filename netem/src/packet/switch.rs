//! The switch: takes every host's packets, asks the link model when each arrives, and delivers it
//! then. One thread serves all networks.

use std::collections::{BTreeMap, HashSet};
use std::io;
use std::time::Duration;

use mio::Registry;

use super::coalesce::CoalescedFrame;
use super::header::{Header, Tcp};
use crate::conditions::SharedConditions;
use crate::sys::{Frame, PacketSocket};
use crate::time::from_wall_clock;
use crate::worker::{Service, WAKE, Worker, watch};
use crate::{HostId, now};

/// Reading is far cheaper than delivering, so a tick reads more and the ring stays short.
const READS_PER_TICK: usize = 256;
const DELIVERIES_PER_TICK: usize = 48;
/// The limit on packets in flight in all networks: 400 MB at full size.
const MAX_IN_FLIGHT: usize = 256 * 1024;

pub(super) struct Switch {
    socket: PacketSocket,
    queue: DelayQueue,
    /// This tick's frames, each with its interface.
    outgoing: Vec<(u32, CoalescedFrame)>,
    /// For each of this tick's packets, its index in `outgoing` and its due time.
    due_times: Vec<(usize, Duration)>,
}

#[derive(Default)]
struct DelayQueue {
    /// Keyed by the interface of their first host. The other hosts' interfaces follow it.
    networks: BTreeMap<u32, SwitchedNetwork>,
    /// By due time, and then in order of arrival.
    in_flight: BTreeMap<(Duration, u64), Packet>,
    arrivals: u64,
}

struct Packet {
    interface: u32,
    bytes: Vec<u8>,
}

/// The switch's view of one network.
pub(super) struct SwitchedNetwork {
    conditions: SharedConditions,
    /// For each host, the TCP ports that last received a SYN rather than sent one. That identifies
    /// the server's end of a connection without per-connection state.
    server_ports: Vec<HashSet<u16>>,
}

impl Switch {
    pub(super) fn start(socket: PacketSocket) -> io::Result<Worker<Self>> {
        Worker::spawn("switch", |registry| {
            watch(registry, &socket, WAKE)?;
            Ok(Self { socket, queue: DelayQueue::default(), outgoing: vec![], due_times: vec![] })
        })
    }

    pub(super) fn attach(&mut self, first_interface: u32, network: SwitchedNetwork) {
        self.queue.networks.insert(first_interface, network);
    }

    /// Returns the network, so that the caller's thread frees it.
    pub(super) fn detach(&mut self, first_interface: u32) -> Option<SwitchedNetwork> {
        self.queue.networks.remove(&first_interface)
    }

    /// Returns whether more may be waiting.
    fn read(&mut self) -> bool {
        let mut admit = |frame: Frame<'_>, at| self.queue.admit(frame, from_wall_clock(at));
        if !(0..READS_PER_TICK).all(|_| self.socket.receive(&mut admit)) {
            return false;
        }
        // A ring that overflowed is full, so it is enough to ask after a full batch.
        let lost = self.socket.take_overflow().expect("a packet socket has statistics");
        if lost > 0 {
            for network in self.queue.networks.values() {
                network.conditions.lock().stats.overflowed += lost;
            }
        }
        true
    }

    /// Moves the packets that are due to `outgoing`.
    fn dequeue_due(&mut self) {
        let now = now();
        while self.due_times.len() < DELIVERIES_PER_TICK
            && let Some(first) = self.queue.in_flight.first_entry()
            && first.key().0 <= now
        {
            let ((due, _), Packet { interface, bytes }) = first.remove_entry();
            let latest = self.outgoing.iter().rposition(|(to, _)| *to == interface);
            let index =
                latest.filter(|at| self.outgoing[*at].1.join(&bytes)).unwrap_or_else(|| {
                    self.outgoing.push((interface, CoalescedFrame::new(bytes)));
                    self.outgoing.len() - 1
                });
            self.due_times.push((index, due));
        }
    }

    fn deliver(&mut self) {
        let mut next = 0;
        while next < self.outgoing.len() {
            let sent = self.socket.send(self.outgoing[next..].iter().map(|(interface, frame)| {
                (Frame { interface: *interface, bytes: frame.bytes() }, frame.segmentation())
            }));
            let (end, tried) = (now(), next..next + sent.max(1));
            for (index, due) in self.due_times.iter().filter(|(index, _)| tried.contains(index)) {
                if let Some((network, _)) = self.queue.find(self.outgoing[*index].0) {
                    let stats = &mut network.conditions.lock().stats;
                    if sent > 0 { stats.record_delivery(*due, end) } else { stats.overflowed += 1 }
                }
            }
            next = tried.end;
        }
        self.outgoing.clear();
        self.due_times.clear();
    }
}

impl Service for Switch {
    fn tick(&mut self, _: &Registry) -> Option<Duration> {
        let more = self.read();
        self.dequeue_due();
        self.deliver();
        if more {
            return Some(Duration::ZERO);
        }
        self.queue.in_flight.first_key_value().map(|((due, _), _)| *due)
    }

    fn networks(&self) -> usize {
        self.queue.networks.len()
    }
}

impl DelayQueue {
    /// The network and host behind an interface, unless the network has been dropped.
    fn find(&mut self, interface: u32) -> Option<(&mut SwitchedNetwork, HostId)> {
        let (first, network) = self.networks.range_mut(..=interface).next_back()?;
        let host = HostId((interface - first) as usize);
        network.has(host).then_some((network, host))
    }

    fn admit(&mut self, frame: Frame<'_>, sent_at: Duration) {
        let full = self.in_flight.len() >= MAX_IN_FLIGHT;
        let Some((network, from)) = self.find(frame.interface) else { return };
        let Some(header) = Header::parse(frame.bytes).filter(|header| network.has(header.to))
        else {
            return;
        };
        if full {
            network.conditions.lock().stats.overflowed += 1;
        } else if let Some(due) = network.transmit(sent_at, from, &header) {
            let interface = frame.interface - from.0 as u32 + header.to.0 as u32;
            self.arrivals += 1;
            let packet = Packet { interface, bytes: frame.bytes.into() };
            self.in_flight.insert((due, self.arrivals), packet);
        }
    }
}

impl SwitchedNetwork {
    pub(super) fn new(conditions: SharedConditions) -> Self {
        Self { server_ports: vec![HashSet::new(); conditions.hosts()], conditions }
    }

    fn has(&self, host: HostId) -> bool {
        host.0 < self.server_ports.len()
    }

    fn transmit(&mut self, now: Duration, from: HostId, header: &Header) -> Option<Duration> {
        let to = header.to;
        let from_server = header.tcp.as_ref().is_some_and(|tcp| self.is_from_server(from, to, tcp));
        let (dialler, server) = if from_server { (to, from) } else { (from, to) };
        let mut conditions = self.conditions.lock();
        let due = match conditions.blocks(dialler, server) {
            true => None,
            false if header.is_probe => Some(conditions.link(from, to).probe(now)),
            false => conditions.link(from, to).transmit(now, header.bytes),
        };
        conditions.stats.dropped += u64::from(due.is_none());
        due
    }

    fn is_from_server(&mut self, from: HostId, to: HostId, tcp: &Tcp) -> bool {
        if tcp.is_syn {
            self.server_ports[from.0].remove(&tcp.from_port);
            self.server_ports[to.0].insert(tcp.to_port);
        }
        self.server_ports[from.0].contains(&tcp.from_port)
    }
}
