//! Measures a network's actual round-trip times: over UDP between namespaces, and over TCP on
//! loopback.
//!
//! Each leg runs from just before the send to the kernel's arrival timestamp, so, as with ping, the
//! prober's own wake-up time is excluded. So are queueing and retransmission: the engines apply
//! only the link's delay to a probe.

use std::io;
use std::net::UdpSocket;
use std::os::fd::OwnedFd;
use std::time::Duration;

use mio::event::Event;
use mio::{Registry, Token};
use socket2::SockRef;

use crate::conditions::PROBE_TOS;
use crate::error::During;
use crate::loopback::{connected_pair, read_stamped, stamp_arrivals};
use crate::network::Transport;
use crate::worker::{Service, Worker, watch};
use crate::{Emulator, Error, HostId, LinkSpec, Network, NetworkSpec, now};

/// However many pairs there are, a network is probed at most once in this time.
const MIN_GAP: Duration = Duration::from_millis(1);
/// At this many samples, every other one is dropped and the probe rate is halved.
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

    /// Stops at once, without waiting for probes in flight.
    pub fn finish(self) -> Vec<PairRtts> {
        self.samples()
    }
}

impl Network {
    /// Probes each pair once every `interval`, round-robin, and at most 1,000 times a second in
    /// all.
    pub fn probe(&self, pairs: &[(HostId, HostId)], interval: Duration) -> Result<Probe, Error> {
        let gap = (interval / pairs.len().max(1) as u32).max(MIN_GAP);
        let build = |registry: &Registry| {
            let mut prober =
                Prober { pairs: Vec::new(), gap, next_at: Duration::ZERO, next_pair: 0 };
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
        match &self.transport {
            Transport::Packet(subnet) => {
                let bind = |host| subnet.enter(host, || UdpSocket::bind((subnet.address(host), 0)));
                let ends = [bind(from)??, bind(to)??];
                for (end, other) in ends.iter().zip(ends.iter().rev()) {
                    end.connect(other.local_addr()?)?;
                    end.set_nonblocking(true)?;
                    SockRef::from(end).set_tos_v4(PROBE_TOS.into())?;
                }
                Ok(ends.map(OwnedFd::from))
            }
            Transport::Relay(relay) if from != to => {
                Ok(relay.connect_probe(from, to)?.map(OwnedFd::from))
            }
            Transport::Relay(_) | Transport::Direct => Ok(connected_pair()?.map(OwnedFd::from)),
        }
    }
}

/// By how much measured round trips exceeded the configured one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RttError {
    pub p50: Duration,
    pub p99: Duration,
}

impl Emulator {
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
        Ok(RttError { p50: error(50)?, p99: error(99)? })
    }
}

struct Prober {
    pairs: Vec<Pair>,
    gap: Duration,
    next_at: Duration,
    next_pair: usize,
}

struct Pair {
    ends: [OwnedFd; 2],
    measured: PairRtts,
}

/// Sends a probe that holds its start time, backdated by `travelled`. Time spent in the prober
/// between the two legs is therefore excluded.
fn send(end: &OwnedFd, travelled: Duration) {
    let start = (now() - travelled).as_nanos() as u64;
    // A failed send only costs one sample.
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

    fn tick(&mut self, _: &Registry) -> Option<Duration> {
        let pair = self.pairs.get(self.next_pair)?;
        let now = now();
        if self.next_at <= now {
            send(&pair.ends[0], Duration::ZERO);
            self.next_pair = (self.next_pair + 1) % self.pairs.len();
            // Counting from now, and not from the schedule, lets the probes drift through the
            // phases of an evenly spaced load.
            self.next_at = now + self.gap;
        }
        Some(self.next_at)
    }
}
