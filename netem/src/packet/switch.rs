//! The switch: takes every host's packets, asks the link model when each arrives, and delivers it
//! then. One thread serves all networks.

use std::collections::{BTreeMap, HashSet};
use std::io;
use std::time::Duration;

use mio::Registry;

use super::header::{Header, Tcp};
use super::train::Train;
use crate::conditions::SharedConditions;
use crate::sys::{Frame, PacketSocket};
use crate::time::Clocks;
use crate::worker::{Service, WAKE, Worker, watch};
use crate::{HostId, now};

/// Reading is far cheaper than delivering, so a turn reads more and the ring stays short.
const READS_PER_TURN: usize = 256;
const DELIVERIES_PER_TURN: usize = 48;
/// Packets under way in all networks: 400 MB of full ones.
const MAX_UNDER_WAY: usize = 256 * 1024;

pub(super) struct Switch {
    socket: PacketSocket,
    timetable: Timetable,
    /// This turn's frames, each with its interface.
    leaving: Vec<(u32, Train)>,
    /// For each of this turn's packets, its place in `leaving` and when it was due.
    dues: Vec<(usize, Duration)>,
}

#[derive(Default)]
struct Timetable {
    /// By the interface of their first host; the other hosts' follow it.
    segments: BTreeMap<u32, Segment>,
    /// By due time, and then in order of arrival.
    under_way: BTreeMap<(Duration, u64), Packet>,
    arrivals: u64,
}

struct Packet {
    interface: u32,
    bytes: Vec<u8>,
}

/// The switch's view of one network.
pub(super) struct Segment {
    conditions: SharedConditions,
    /// For each host, the TCP ports that were dialled more recently than they were dialled from.
    /// That tells which end began a connection, with no state for each connection.
    server_ports: Vec<HashSet<u16>>,
}

impl Switch {
    pub(super) fn start(socket: PacketSocket) -> io::Result<Worker<Self>> {
        Worker::spawn("switch", |registry| {
            watch(registry, &socket, WAKE)?;
            Ok(Self {
                socket,
                timetable: Timetable::default(),
                leaving: Vec::new(),
                dues: Vec::new(),
            })
        })
    }

    pub(super) fn attach(&mut self, first_interface: u32, segment: Segment) {
        self.timetable.segments.insert(first_interface, segment);
    }

    /// Returns the segment, so that the caller's thread frees it.
    pub(super) fn detach(&mut self, first_interface: u32) -> Option<Segment> {
        self.timetable.segments.remove(&first_interface)
    }

    /// Returns whether more may be waiting.
    fn read(&mut self) -> bool {
        let mut admit = |frame: Frame<'_>, stamp| {
            self.timetable.admit(frame, Clocks::read().translate(stamp));
        };
        if !(0..READS_PER_TURN).all(|_| self.socket.receive(&mut admit)) {
            return false;
        }
        // A ring that overflowed is full, so it is enough to ask after a full batch.
        let lost = self.socket.take_overflow().expect("a packet socket has statistics");
        if lost > 0 {
            for segment in self.timetable.segments.values() {
                segment.conditions.lock().stats.overflowed += lost;
            }
        }
        true
    }

    /// Takes what is due off the timetable.
    fn gather(&mut self) {
        let now = now();
        while self.dues.len() < DELIVERIES_PER_TURN
            && let Some(first) = self.timetable.under_way.first_entry()
            && first.key().0 <= now
        {
            let ((due, _), Packet { interface, bytes }) = first.remove_entry();
            let latest = self.leaving.iter().rposition(|(to, _)| *to == interface);
            let train = latest.filter(|at| self.leaving[*at].1.join(&bytes)).unwrap_or_else(|| {
                self.leaving.push((interface, Train::new(bytes)));
                self.leaving.len() - 1
            });
            self.dues.push((train, due));
        }
    }

    fn deliver(&mut self) {
        let mut next = 0;
        while next < self.leaving.len() {
            let sent = self.socket.send(self.leaving[next..].iter().map(|(interface, train)| {
                (Frame { interface: *interface, bytes: train.frame() }, train.segmentation())
            }));
            let (end, tried) = (now(), next..next + sent.max(1));
            for (train, due) in self.dues.iter().filter(|(train, _)| tried.contains(train)) {
                if let Some((segment, _)) = self.timetable.find(self.leaving[*train].0) {
                    let stats = &mut segment.conditions.lock().stats;
                    if sent > 0 { stats.record_delivery(*due, end) } else { stats.overflowed += 1 }
                }
            }
            next = tried.end;
        }
        self.leaving.clear();
        self.dues.clear();
    }
}

impl Service for Switch {
    fn turn(&mut self, _: &Registry) -> Option<Duration> {
        let more = self.read();
        self.gather();
        self.deliver();
        if more {
            return Some(Duration::ZERO);
        }
        self.timetable.under_way.first_key_value().map(|((due, _), _)| *due)
    }

    fn networks(&self) -> usize {
        self.timetable.segments.len()
    }
}

impl Timetable {
    /// The network and host behind an interface, unless the network has been dropped.
    fn find(&mut self, interface: u32) -> Option<(&mut Segment, HostId)> {
        let (first, segment) = self.segments.range_mut(..=interface).next_back()?;
        let host = HostId((interface - first) as usize);
        segment.has(host).then_some((segment, host))
    }

    fn admit(&mut self, frame: Frame<'_>, sent_at: Duration) {
        let full = self.under_way.len() >= MAX_UNDER_WAY;
        let Some((segment, from)) = self.find(frame.interface) else { return };
        let Some(header) = Header::parse(frame.bytes).filter(|header| segment.has(header.to))
        else {
            return;
        };
        if full {
            segment.conditions.lock().stats.overflowed += 1;
        } else if let Some(due) = segment.transmit(sent_at, from, &header) {
            let interface = frame.interface - from.0 as u32 + header.to.0 as u32;
            self.arrivals += 1;
            let packet = Packet { interface, bytes: frame.bytes.into() };
            self.under_way.insert((due, self.arrivals), packet);
        }
    }
}

impl Segment {
    pub(super) fn new(hosts: usize, conditions: SharedConditions) -> Self {
        Self { conditions, server_ports: vec![HashSet::new(); hosts] }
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
        if tcp.dials {
            self.server_ports[from.0].remove(&tcp.from_port);
            self.server_ports[to.0].insert(tcp.to_port);
        }
        self.server_ports[from.0].contains(&tcp.from_port)
    }
}
