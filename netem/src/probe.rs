//! Measures the round trips that a network really gives: over UDP between namespaces, and over TCP
//! on loopback.
//!
//! Each leg runs from just before the send to the kernel's timestamp of its arrival. As with ping,
//! the time that the prober itself takes to wake is no part of a round trip. Nor is a queue or a
//! retransmission: the engines give a probe the link's delay and nothing else.

use std::io;
use std::net::UdpSocket;
use std::os::fd::OwnedFd;
use std::time::Duration;

use mio::event::Event;
use mio::{Registry, Token};
use socket2::SockRef;

use crate::error::During;
use crate::loopback::{connected_pair, read_stamped, stamp_arrivals};
use crate::network::Wiring;
use crate::worker::{Service, Worker, watch};
use crate::{Error, Fabric, HostId, LinkSpec, Network, NetworkSpec, now};

/// How the switch knows a probe: a code point that RFC 2474 keeps for local use.
pub(crate) const PROBE_TOS: u8 = 0b11_1111 << 2;
/// However many pairs there are, a network is probed at most once in this time.
const MIN_GAP: Duration = Duration::from_millis(1);
/// Beyond this, every other sample is dropped and the pace is halved.
const MAX_SAMPLES_PER_PAIR: usize = 4096;

/// The round trips of one pair, oldest first. A probe that a fault blocks leaves no sample.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PairRtts {
    pub from: HostId,
    pub to: HostId,
    pub rtts: Vec<Duration>,
}

/// A measurement that runs in the background until it is finished or dropped.
pub struct Probe(Worker<Prober>);

impl Probe {
    /// The samples so far, in the order of the pairs.
    pub fn samples(&self) -> Vec<PairRtts> {
        self.0.call(|prober, _| prober.pairs.iter().map(|pair| pair.measured.clone()).collect())
    }

    /// Stops at once, without waiting for the probes under way.
    pub fn finish(self) -> Vec<PairRtts> {
        self.samples()
    }
}

impl Network {
    /// Probes each pair once every `interval`, taking turns, and at most 1,000 a second in all.
    pub fn probe(&self, pairs: &[(HostId, HostId)], interval: Duration) -> Result<Probe, Error> {
        let gap = (interval / pairs.len().max(1) as u32).max(MIN_GAP);
        let build = |registry: &Registry| {
            let mut prober = Prober { pairs: Vec::new(), gap, next_at: Duration::ZERO, turn: 0 };
            for (index, &(from, to)) in pairs.iter().enumerate() {
                let ends = self.connect(from, to)?;
                for (side, end) in ends.iter().enumerate() {
                    stamp_arrivals(end)?;
                    watch(registry, end, Token(2 * index + side))?;
                }
                prober.pairs.push(Pair { ends, measured: PairRtts { from, to, rtts: Vec::new() } });
            }
            Ok(prober)
        };
        Worker::spawn("probe", build).map(Probe).during("start the link probes")
    }

    /// Two non-blocking sockets that reach each other through the engine.
    fn connect(&self, from: HostId, to: HostId) -> io::Result<[OwnedFd; 2]> {
        match &self.wiring {
            Wiring::Packet(subnet) => {
                let bind = |host| subnet.enter(host, || UdpSocket::bind((subnet.address(host), 0)));
                let ends = [bind(from)??, bind(to)??];
                for (end, other) in ends.iter().zip(ends.iter().rev()) {
                    end.connect(other.local_addr()?)?;
                    end.set_nonblocking(true)?;
                    SockRef::from(end).set_tos_v4(PROBE_TOS.into())?;
                }
                Ok(ends.map(OwnedFd::from))
            }
            Wiring::Relay(routes) if from != to => {
                Ok(routes.connect_probe(from, to)?.map(OwnedFd::from))
            }
            Wiring::Relay(_) | Wiring::Direct => Ok(connected_pair()?.map(OwnedFd::from)),
        }
    }
}

/// By how much measured round trips exceeded the configured one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RttError {
    pub samples: usize,
    pub p50: Duration,
    pub p99: Duration,
}

impl Fabric {
    /// Probes a link with a constant `rtt` 500 times a second, for `lasting` and one round trip.
    pub fn measure_rtt_error(&self, rtt: Duration, lasting: Duration) -> Result<RttError, Error> {
        let network = self.network(NetworkSpec::uniform(2, LinkSpec::constant(rtt / 2), 0))?;
        let probe = network.probe(&[(HostId(0), HostId(1))], Duration::from_millis(2))?;
        std::thread::sleep(lasting + rtt);
        let mut rtts = probe.finish().remove(0).rtts;
        rtts.sort_unstable();
        let error = |percent: usize| {
            let measured = rtts.get(rtts.len() * percent / 100).ok_or(Error::NoProbeReturned)?;
            Ok::<_, Error>(measured.abs_diff(rtt))
        };
        Ok(RttError { samples: rtts.len(), p50: error(50)?, p99: error(99)? })
    }
}

struct Prober {
    pairs: Vec<Pair>,
    gap: Duration,
    next_at: Duration,
    turn: usize,
}

struct Pair {
    ends: [OwnedFd; 2],
    measured: PairRtts,
}

/// Sends the time at which the probe would have started, had it spent `travelled` on links and
/// none with the prober.
fn send(end: &OwnedFd, travelled: Duration) {
    let start = (now() - travelled).as_nanos() as u64;
    // A probe that cannot be sent is a lost probe.
    let _ = SockRef::from(end).send(&start.to_ne_bytes());
}

impl Service for Prober {
    fn ready(&mut self, event: &Event, _: &Registry) {
        let (pair, side) = (&mut self.pairs[event.token().0 / 2], event.token().0 % 2);
        let mut start = [0; size_of::<u64>()];
        while let Ok((count, arrived)) = read_stamped(&pair.ends[side], &mut start)
            && count == start.len()
        {
            let travelled = arrived.saturating_sub(Duration::from_nanos(u64::from_ne_bytes(start)));
            match side {
                0 => pair.measured.rtts.push(travelled),
                _ => send(&pair.ends[side], travelled),
            }
        }
        if pair.measured.rtts.len() >= MAX_SAMPLES_PER_PAIR {
            for Pair { measured, .. } in &mut self.pairs {
                measured.rtts = measured.rtts.iter().copied().step_by(2).collect();
            }
            self.gap *= 2;
        }
    }

    fn turn(&mut self, _: &Registry) -> Option<Duration> {
        let pair = self.pairs.get(self.turn)?;
        let now = now();
        if self.next_at <= now {
            send(&pair.ends[0], Duration::ZERO);
            self.turn = (self.turn + 1) % self.pairs.len();
            // Counting from now, and not from the schedule, lets the probes drift through the
            // phases of an evenly spaced load.
            self.next_at = now + self.gap;
        }
        Some(self.next_at)
    }
}
