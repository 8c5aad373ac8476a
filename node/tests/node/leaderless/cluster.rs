//! A few nodes and two clients on an event queue, with a network that a test can script.

use std::collections::BTreeMap;
use std::time::Duration;

use quorumbox_node::host::{Clock, Host, Output};
use quorumbox_node::leaderless::*;
use quorumbox_node::storage::JournalConfig;
use quorumbox_node::storage::{Durability, Job, MemoryStore};
use quorumbox_node::*;
use rand::SeedableRng;

pub(super) const KEY: &str = "k";
/// A message's way, and a sync.
pub(super) const MS: Duration = Duration::from_millis(1);
pub(super) const TIMEOUT: Duration = Duration::from_millis(100);

/// Gives a delay for each copy of a message that arrives.
pub(super) type Network = Box<dyn FnMut(Address, Address, &Message) -> Vec<Duration>>;

/// Nodes in these regions, with nothing that repairs.
pub(super) fn config(regions: &[u16]) -> Config {
    let member = |(at, &region)| Member { id: NodeId::at(at), region, zone: 0 };
    Config {
        read_repair: ReadRepair::Off,
        hints: None,
        anti_entropy: None,
        replica_timeout: TIMEOUT,
        ..Config::new(regions.iter().enumerate().map(member).collect())
    }
}

pub(super) fn three() -> Config {
    config(&[0; 3])
}

pub(super) fn put(value: &str) -> Operation {
    Operation::Put(value.to_owned().into())
}

pub(super) fn found(value: &str) -> Outcome {
    Outcome::Read(Some(value.to_owned().into()))
}

#[derive(Default)]
pub(super) struct Node {
    pub(super) host: Option<Host<Leaderless>>,
    pub(super) store: MemoryStore,
    pub(super) sync: Duration,
    jobs: Vec<(Time, Job)>,
}

#[derive(Debug)]
pub(super) struct Op {
    pub(super) client: usize,
    pub(super) request: Request,
    pub(super) invoked: Time,
    pub(super) ended: Option<(Time, Outcome)>,
}

pub(super) struct Cluster {
    pub(super) config: Config,
    pub(super) now: Time,
    pub(super) nodes: Vec<Node>,
    pub(super) network: Network,
    pub(super) ops: Vec<Op>,
    /// Every message that left its sender.
    pub(super) sent: Vec<(Address, Message)>,
    pub(super) journal_config: JournalConfig,
    clients: Vec<(LeaderlessClient, ClientContext<Message>)>,
    in_flight: BTreeMap<Time, Vec<(Address, Address, Message)>>,
    rng: Rng,
}

impl Cluster {
    /// Client 0 prefers `n1`, and client 1 the last node. Both are in region 0.
    pub(super) fn new(config: Config) -> Self {
        config.validate().unwrap();
        let now = Time::ZERO + Duration::from_secs(1000);
        let client = |number| {
            let mut nodes: Vec<NodeId> = config.nodes.iter().map(|member| member.id).collect();
            if number == 1 {
                nodes.reverse();
            }
            let policy = ClientPolicy {
                nodes,
                follow_leader: false,
                deadline: 10 * TIMEOUT,
                attempt_timeout: 4 * TIMEOUT,
                retry: true,
                backoff: 10 * MS,
            };
            let config = ClientConfig { store: config.clone(), region: 0 };
            let client =
                LeaderlessClient::new(ClientId(number), config, policy, Rng::seed_from_u64(0));
            (client, ClientContext::new(now))
        };
        let mut cluster = Self {
            clients: (0..2).map(client).collect(),
            nodes: config.nodes.iter().map(|_| Node { sync: MS, ..Node::default() }).collect(),
            config,
            now,
            network: Box::new(|_, _, _| vec![MS]),
            ops: Vec::new(),
            sent: Vec::new(),
            journal_config: JournalConfig::default(),
            in_flight: BTreeMap::new(),
            rng: Rng::seed_from_u64(0),
        };
        (1..=cluster.nodes.len() as u16).for_each(|id| cluster.restart(id));
        cluster.run(2 * MS);
        cluster
    }

    pub(super) fn node(&mut self, id: u16) -> &mut Node {
        &mut self.nodes[NodeId(id).position()]
    }

    /// A power cut, which no client hears of.
    pub(super) fn kill(&mut self, id: u16) {
        let node = &mut self.nodes[NodeId(id).position()];
        node.host = None;
        node.jobs.drain(..).for_each(|(_, job)| job.tear(&mut node.store, &mut self.rng));
    }

    /// Resets the clients' connections to the node.
    pub(super) fn reset(&mut self, id: u16) {
        for (client, cx) in &mut self.clients {
            cx.now = self.now;
            client.disconnected(NodeId(id), cx);
        }
    }

    /// Every life gets the same seed, which must not make two lives alike.
    pub(super) fn restart(&mut self, id: u16) {
        self.kill(id);
        let (config, journal_config, now) = (self.config.clone(), self.journal_config, self.now);
        let (node, rng) = (self.node(id), Rng::seed_from_u64(id.into()));
        let host = Host::recover(NodeId(id), config, rng, &mut node.store, journal_config, now);
        node.host = Some(host.unwrap());
    }

    /// Sets the node's wall clock ahead, if it is running.
    pub(super) fn skew(&mut self, id: u16, ahead: Duration) {
        let (now, clock) = (self.now, Clock { offset_nanos: ahead.as_nanos() as i64, rate: 1.0 });
        self.node(id).host.iter_mut().for_each(|host| host.set_clock(now, clock));
    }

    /// From now on, loses exactly the messages for which `lost` holds.
    pub(super) fn lose(&mut self, lost: impl Fn(Address, Address, &Message) -> bool + 'static) {
        self.network =
            Box::new(move |from, to, m| if lost(from, to, m) { vec![] } else { vec![MS] });
    }

    /// From now on, loses exactly the messages to and from these nodes.
    pub(super) fn isolate(&mut self, ids: &[u16]) {
        let ends: Vec<Address> = ids.iter().map(|&id| NodeId(id).into()).collect();
        self.lose(move |from, to, _| ends.contains(&from) || ends.contains(&to));
    }

    pub(super) fn heal(&mut self) {
        self.isolate(&[]);
    }

    pub(super) fn submit(&mut self, client: usize, request: Request) -> usize {
        let (state, cx) = &mut self.clients[client];
        cx.now = self.now;
        state.submit(OpId(self.ops.len() as u64), request.clone(), cx);
        self.ops.push(Op { client, request, invoked: self.now, ended: None });
        self.ops.len() - 1
    }

    /// Returns a millisecond after the operation has ended.
    pub(super) fn wait(&mut self, op: usize) -> Outcome {
        loop {
            let ended = self.ops[op].ended.clone();
            self.run(MS);
            if let Some((_, outcome)) = ended {
                return outcome;
            }
        }
    }

    pub(super) fn ask(&mut self, client: usize, operation: Operation) -> Outcome {
        let op = self.submit(client, Request::new(KEY, operation));
        self.wait(op)
    }

    pub(super) fn ask_at(&mut self, level: Consistency, operation: Operation) -> Outcome {
        let op =
            self.submit(0, Request { consistency: Some(level), ..Request::new(KEY, operation) });
        self.wait(op)
    }

    /// How long the latest operation took.
    pub(super) fn latency(&self) -> Duration {
        let op = self.ops.last().unwrap();
        op.ended.as_ref().unwrap().0 - op.invoked
    }

    pub(super) fn repair(&mut self) {
        for host in self.nodes.iter_mut().flat_map(|node| &mut node.host) {
            host.command(self.now, Command::Repair);
        }
        self.run(TIMEOUT);
    }

    fn statuses(&self) -> impl Iterator<Item = Status> {
        self.nodes.iter().flat_map(|node| &node.host).map(|host| host.protocol().status())
    }

    pub(super) fn pending_hints(&self) -> u64 {
        self.statuses().map(|status| status.pending_hints).sum()
    }

    pub(super) fn has_converged(&self) -> bool {
        let mut hashes = BTreeMap::new();
        let mut digests = self.statuses().flat_map(|status| status.digests);
        digests.all(|Digest { part, hash }| *hashes.entry(part).or_insert(hash) == hash)
    }

    /// Whether the operations on `KEY`, whose puts all differ, fit one order (Gibbons and Korach):
    /// they do unless the operations on each of two values must come before some on the other.
    pub(super) fn is_linearizable(&self) -> bool {
        let mut spans = BTreeMap::from([(None, (Time::ZERO, Time::ZERO))]);
        for op in self.ops.iter().filter(|op| op.request.key == KEY) {
            let (value, end) = match (&op.request.operation, &op.ended) {
                (Operation::Put(value), Some((end, Outcome::Written))) => (Some(value), *end),
                (Operation::Put(value), _) => (Some(value), Time::NEVER),
                (_, Some((end, Outcome::Read(value)))) => (value.as_ref(), *end),
                _ => continue,
            };
            let (first_end, last_start) = spans.entry(value).or_insert((end, op.invoked));
            (*first_end, *last_start) = (end.min(*first_end), op.invoked.max(*last_start));
        }
        spans.iter().all(|(x, a)| spans.iter().all(|(y, b)| x == y || a.0 >= b.1 || b.0 >= a.1))
    }

    pub(super) fn run(&mut self, span: Duration) {
        let end = self.now + span;
        for _ in 0..1_000_000 {
            self.turn();
            let next = self.next_event().max(self.now);
            self.now = next.min(end);
            if next > end {
                return;
            }
        }
        panic!("the cluster spins");
    }

    fn next_event(&self) -> Time {
        let hosts = self.nodes.iter().flat_map(|node| &node.host).map(Host::deadline);
        let jobs = self.nodes.iter().flat_map(|node| &node.jobs).map(|(due, _)| *due);
        let clients = self.clients.iter().map(|(client, _)| client.deadline());
        let message = self.in_flight.first_key_value().map(|(due, _)| *due);
        hosts.chain(jobs).chain(clients).chain(message).min().unwrap()
    }

    fn turn(&mut self) {
        let (now, mut outgoing) = (self.now, Vec::new());
        while let Some(first) = self.in_flight.first_entry().filter(|e| *e.key() <= now) {
            first.remove().into_iter().for_each(|(from, to, m)| self.deliver(from, to, m));
        }
        for Node { host, store, sync, jobs } in &mut self.nodes {
            let Some(host) = host else { continue };
            for (_, job) in jobs.extract_if(.., |(due, _)| *due <= now) {
                job.apply(store, Durability::Sync).unwrap();
                host.disk_done(now, job.lane());
            }
            host.advance(now);
            let from = Address::from(host.id());
            for output in host.outputs() {
                match output {
                    Output::Send(to, message) => outgoing.push((from, to, message)),
                    Output::Disk(job) => jobs.push((now + *sync, job)),
                    Output::Event(_) => {}
                }
            }
        }
        for (number, (client, cx)) in (0..).zip(&mut self.clients) {
            cx.now = now;
            client.advance(cx);
            outgoing
                .extend(cx.sends.drain(..).map(|(to, m)| (ClientId(number).into(), to.into(), m)));
            for (id, outcome) in cx.outcomes.drain(..) {
                let earlier = self.ops[id.0 as usize].ended.replace((now, outcome));
                assert_eq!(earlier, None, "an operation has one outcome");
            }
        }
        for (from, to, message) in outgoing {
            for delay in (self.network)(from, to, &message) {
                let due = self.in_flight.entry(now + delay).or_default();
                due.push((from, to, message.clone()));
            }
            self.sent.push((to, message));
        }
    }

    fn deliver(&mut self, from: Address, to: Address, message: Message) {
        match (from, to) {
            (_, Address::Node(id)) => {
                if let Some(host) = &mut self.nodes[id.position()].host {
                    host.receive(self.now, from, message);
                }
            }
            (Address::Node(id), Address::Client(ClientId(number))) => {
                let (client, cx) = &mut self.clients[number as usize];
                cx.now = self.now;
                client.receive(id, message, cx);
            }
            (Address::Client(_), Address::Client(_)) => unreachable!("clients talk only to nodes"),
        }
    }
}
