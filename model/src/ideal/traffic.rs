//! What a load puts on each connection and line, and how much of it they carry.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use quorumbox_netem::{HostId, LinkSpec, tcp_bytes_per_second};

use super::limit::Limit;
use super::medians::{Medians, Quantiles};
use crate::cell::{Cell, KeyChoice, Load, Topology};
use crate::results::{Bottleneck, millis};

const SEGMENT_BYTES: f64 = quorumbox_netem::SEGMENT_BYTES as f64;
const HEADER_BYTES: f64 = quorumbox_netem::HEADER_BYTES as f64;
/// A window swings widely about its mean, so that at a share u of TCP's mean throughput the queue
/// now and then reaches this many round trips over 1 - u. It is fitted to simulated runs.
const SWING_ROUND_TRIPS: f64 = 4.0;
/// However short the timeouts, TCP's limit lies no lower than between these shares of its mean.
/// Below them, what operations die of is their timeout and not the load.
const LEAST_TCP_SHARES: [f64; 2] = [0.5, 0.75];
/// A full line delays packets and drops some, which only a timeout this long outlasts.
const FULL_LINE_DELAY: Duration = Duration::from_secs(1);
/// Reads return more as keys get written. A load is judged as it would be after this long.
const HORIZON: Duration = Duration::from_secs(600);

/// One site's operations, and the bytes of values in them, for each operation of the cell.
#[derive(Clone, Copy)]
pub struct Mix {
    pub writes: f64,
    pub reads: f64,
    pub bytes_written: f64,
    pub bytes_read: f64,
    /// What the writes replace.
    pub bytes_held: f64,
}

impl Mix {
    pub fn of(cell: &Cell, site: usize) -> Self {
        let (workload, site) = (&cell.workload, &cell.topology.clients[site]);
        let reads = site.share * workload.reads_of(site);
        let writes = site.share - reads;
        let [cas, deletes] = [workload.cas, workload.deletes]
            .map(|share| if share > 0.0 { share / (1.0 - workload.reads).max(share) } else { 0.0 });
        let probes = if workload.read_after_write.is_empty() { 0.0 } else { writes };
        let value = workload.value_size as f64 * (1.0 - deletes);
        let written = share_of_keys_written(cell);
        Self {
            writes,
            reads: reads + probes,
            // A cas also carries the value that it expects.
            bytes_written: writes * value * (1.0 + cas * written),
            bytes_read: (reads * written + probes) * value,
            bytes_held: writes * written * value,
        }
    }

    pub fn times(self, share: f64) -> Self {
        Self {
            writes: self.writes * share,
            reads: self.reads * share,
            bytes_written: self.bytes_written * share,
            bytes_read: self.bytes_read * share,
            bytes_held: self.bytes_held * share,
        }
    }
}

/// The chance that an operation's key has been written before.
fn share_of_keys_written(Cell { workload, topology, .. }: &Cell) -> f64 {
    let Load::Open { per_second, .. } = workload.load else { return 1.0 };
    let sites = topology.clients.iter();
    let writes: f64 = sites.map(|s| s.share * (1.0 - workload.reads_of(s))).sum();
    let writes = writes * per_second * workload.duration.max(HORIZON).as_secs_f64();
    let keys = workload.keys as f64;
    match workload.key_choice {
        KeyChoice::Uniform => 1.0 - (-writes / keys).exp(),
        // A key comes round again only after all the others.
        KeyChoice::Sequential if writes < keys => 0.0,
        KeyChoice::Sequential => 1.0,
        KeyChoice::Zipf { exponent } => {
            // The ranks that expect a write, over all ranks, with integrals for the sums.
            let mass = |ranks: f64| match 1.0 - exponent {
                power if power.abs() < 1e-6 => ranks.ln_1p(),
                power => ((1.0 + ranks).powf(power) - 1.0) / power,
            };
            mass((writes / mass(keys)).powf(exponent.recip()).min(keys)) / mass(keys)
        }
    }
}

/// What one host sends to another, for each operation of the cell.
#[derive(Clone, Copy, Default)]
struct Flow {
    messages: f64,
    bytes: f64,
}

impl Flow {
    /// Its bits on a line, in full packets and so many further `headers` for each message.
    fn bits(&self, headers: f64) -> f64 {
        8.0 * (self.bytes + HEADER_BYTES * (self.bytes / SEGMENT_BYTES + headers * self.messages))
    }
}

/// The queue that a link's packets wait in.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Line {
    Shared(u32),
    Own(HostId, HostId),
}

pub struct Traffic<'a> {
    medians: &'a Medians<'a>,
    /// How long an operation can wait in a queue and still succeed.
    timeout: Duration,
    connections: BTreeMap<(HostId, HostId), Flow>,
    /// The connections that cross each.
    lines: BTreeMap<Line, BTreeSet<(HostId, HostId)>>,
}

impl<'a> Traffic<'a> {
    pub(super) fn new(medians: &'a Medians<'a>, timeout: Duration) -> Self {
        Self { medians, timeout, connections: BTreeMap::new(), lines: BTreeMap::new() }
    }

    /// Adds so many `messages`, each with an `envelope`, that hold so many bytes of `values` in all.
    pub fn send(&mut self, from: HostId, to: HostId, messages: f64, envelope: f64, values: f64) {
        if from == to || messages == 0.0 {
            return;
        }
        self.lines.entry(self.line(from, to)).or_default().insert((from, to));
        let flow = self.connections.entry((from, to)).or_default();
        flow.messages += messages;
        flow.bytes += messages * envelope + values;
    }

    fn link(&self, from: HostId, to: HostId) -> &LinkSpec {
        &self.medians.cell.topology.links[from.0][to.0]
    }

    fn line(&self, from: HostId, to: HostId) -> Line {
        self.link(from, to).line.map_or(Line::Own(from, to), Line::Shared)
    }

    /// The first limit that a request and its reply meet between two hosts.
    pub fn limit(&self, a: HostId, b: HostId) -> Limit {
        let limits = [(a, b), (b, a)].into_iter().flat_map(|(from, to)| {
            [self.tcp_limit(from, to), self.bandwidth_limit(from, to)].into_iter().flatten()
        });
        limits.fold(Limit::NONE, Limit::and)
    }

    fn tcp_limit(&self, from: HostId, to: HostId) -> Option<Limit> {
        let (flow, link) = (self.connections.get(&(from, to))?, self.link(from, to));
        let rtt = self.medians.rtt(from, to);
        // Bursts may miss a sender that sends in bursts itself, so they set only a lower limit.
        let bytes_per_second = Some(tcp_throughput(link, rtt)).filter(|rate| rate.is_finite())?;
        let at_best = if link.loss < 1.0 { tcp_bytes_per_second(rtt, link.loss) } else { 0.0 };
        let usable = 1.0 - SWING_ROUND_TRIPS * rtt.div_duration_f64(self.timeout);
        let [lower, upper] = LEAST_TCP_SHARES.map(|least| usable.max(least) / flow.bytes);
        let [from, to] = [from, to].map(|host| self.medians.cell.topology.host_name(host));
        let (rtt_ms, loss) = (millis(rtt), share_lost(link));
        let bottleneck = Bottleneck::Tcp { from, to, rtt_ms, loss, bytes_per_second };
        Some(Limit::between(lower * bytes_per_second, upper * at_best, bottleneck))
    }

    fn bandwidth_limit(&self, from: HostId, to: HostId) -> Option<Limit> {
        let own = self.connections.get(&(from, to))?;
        let bits_per_second = self.link(from, to).bandwidth? as f64;
        let (line, cell) = (self.line(from, to), self.medians.cell);
        let flows = || self.lines[&line].iter().map(|ends| &self.connections[ends]);
        let sum = |headers| flows().map(|flow| flow.bits(headers)).sum::<f64>();
        // On a full line messages share packets, and a connection gets as much as any other, so a
        // small one outlasts the large. Until then each message has a packet of its own.
        let (bits, needed) = match self.timeout >= FULL_LINE_DELAY {
            true => (flows().map(|flow| flow.bits(0.0).min(own.bits(0.0))).sum(), sum(0.0)),
            false => (sum(1.0), sum(1.0)),
        };
        let [from, to] = match line {
            Line::Own(..) => [from, to].map(|host| cell.topology.host_name(host)),
            Line::Shared(_) => self.ends_of(line, from, to),
        };
        let needed_bits_per_second = needed * cell.workload.rate().unwrap_or_default();
        let bottleneck =
            Bottleneck::Bandwidth { from, to, bits_per_second, needed_bits_per_second };
        // Each reply, and so each message, also brings an acknowledgement this way.
        Some(Limit::between(bits_per_second / sum(2.0), bits_per_second / bits, bottleneck))
    }

    /// The regions that a shared line joins, if it is all that lies between them, or else the zones.
    fn ends_of(&self, line: Line, from: HostId, to: HostId) -> [String; 2] {
        let topology = &self.medians.cell.topology;
        let regions = |(from, to)| [from, to].map(|host| &topology.place(host).region);
        let links = topology.pairs().flat_map(|(a, b)| [(a, b), (b, a)]);
        let mut between = links.filter(|&ends| regions(ends) == regions((from, to)));
        let joins_regions = between.all(|(from, to)| self.line(from, to) == line);
        let places = [from, to].map(|host| topology.place(host));
        places.map(|place| if joins_regions { place.region.clone() } else { place.to_string() })
    }

    /// How long the slowest connection takes to sink from its first window to its steady one.
    pub fn settling_time(&self, per_second: f64) -> Duration {
        /// Each loss takes 30% off a window, so losses come ever more slowly as it sinks, and the
        /// time in all is about that of 1/0.3 losses at the steady window.
        const LOSSES: f64 = 4.0;
        let time = |(&(from, to), flow): (&(HostId, HostId), &Flow)| {
            let loss = self.link(from, to).loss;
            let steady = tcp_bytes_per_second(self.medians.rtt(from, to), loss) / SEGMENT_BYTES;
            // A connection that sends fewer packets than its steady window allows is seldom held up.
            let packets = per_second * flow.messages.max(flow.bytes / SEGMENT_BYTES);
            (loss < 1.0 && packets > steady)
                .then(|| Duration::from_secs_f64(LOSSES / (loss * steady)))
        };
        self.connections.iter().filter_map(time).max().unwrap_or_default()
    }
}

/// In bytes a second. It is infinite on a link that loses nothing, and 0 on one that loses all.
fn tcp_throughput(link: &LinkSpec, rtt: Duration) -> f64 {
    const ITERATIONS: usize = 40;
    if link.loss >= 1.0 {
        return 0.0;
    }
    let Some(burst) = link.burst else { return tcp_bytes_per_second(rtt, link.loss) };
    // A burst shrinks the window once, as one loss among the packets since the last burst would.
    // A window that seldom outlasts a burst is as small as it gets.
    let refine = |rate: f64, _| {
        let packets = rate * burst.every.as_secs_f64() / SEGMENT_BYTES;
        tcp_bytes_per_second(rtt, (link.loss + packets.max(10.0).recip()).min(1.0))
    };
    (0..ITERATIONS).fold(1e12, refine) * share_between_bursts(link)
}

/// The mean time to send so many bytes and get a short reply, beyond the links' delays.
pub fn exchange_overhead(bytes: f64, [out, back]: [&LinkSpec; 2], rtt: Duration) -> Duration {
    // A lost packet costs a round trip, and two if no later one exposes the loss.
    let stalls = out.loss * (bytes / SEGMENT_BYTES + 2.0) + back.loss * 2.0;
    let rtt_seconds = rtt.as_secs_f64();
    let windowed = if out.loss < 1.0 {
        bytes / tcp_bytes_per_second(rtt, out.loss) - rtt_seconds
    } else {
        0.0
    };
    let sending = out.bandwidth.map_or(0.0, |bandwidth| 8.0 * bytes / bandwidth as f64);
    Duration::from_secs_f64(sending + windowed.max(stalls * rtt_seconds))
}

/// Of a link's packets, at random or in bursts.
pub fn share_lost(link: &LinkSpec) -> f64 {
    link.loss + (1.0 - link.loss) * (1.0 - share_between_bursts(link))
}

fn share_between_bursts(link: &LinkSpec) -> f64 {
    link.burst.map_or(1.0, |burst| burst.every.div_duration_f64(burst.every + burst.lasting))
}

/// The bytes a second of the slowest connection that works, while its host sends to everybody.
pub fn least_throughput(topology: &Topology, quantiles: &mut Quantiles) -> f64 {
    let mut least = f64::INFINITY;
    for (from, to) in topology.pairs().flat_map(|(a, b)| [(a, b), (b, a)]) {
        let (link, to_nodes) =
            (&topology.links[from.0][to.0], &topology.links[from.0][..topology.nodes.len()]);
        if let Some(bandwidth) = link.bandwidth {
            let sharing =
                to_nodes.iter().filter(|other| link.line.is_some() && other.line == link.line);
            least = least.min(bandwidth as f64 / 8.0 / sharing.count().max(1) as f64);
        }
        if link.loss < 1.0 && share_lost(link) > 0.0 {
            least = least.min(tcp_throughput(link, quantiles.rtt(topology, from, to)));
        }
    }
    least
}
