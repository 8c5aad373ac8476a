//! A cluster of any protocol in virtual time, on real hosts and logs. A test decides which messages
//! arrive and when each disk syncs.

use std::collections::BTreeMap;
use std::time::Duration;

use quorumbox_node::host::{Host, Output};
use quorumbox_node::storage::*;
use quorumbox_node::*;
use rand::SeedableRng;

pub(crate) const N1: NodeId = NodeId(1);
pub(crate) const N2: NodeId = NodeId(2);
pub(crate) const N3: NodeId = NodeId(3);
pub(crate) const N4: NodeId = NodeId(4);
pub(crate) const N5: NodeId = NodeId(5);

/// A loop that takes more steps than this is taken to be endless.
const MAX_STEPS: usize = 1_000_000;

pub(crate) fn found(value: &str) -> Outcome {
    Outcome::Read(Some(value.to_owned().into()))
}

#[derive(Clone, Debug)]
pub(crate) struct Packet<M> {
    pub(crate) from: Address,
    pub(crate) to: Address,
    pub(crate) message: M,
}

impl<M> Packet<M> {
    pub(crate) fn is_to(&self, node: NodeId) -> bool {
        self.to == node.into()
    }

    pub(crate) fn is_from(&self, node: NodeId) -> bool {
        self.from == node.into()
    }
}

/// Given a packet and [`Cluster::delay`], returns the delay of each copy that arrives.
type Network<M> = Box<dyn FnMut(&Packet<M>, Duration) -> Vec<Duration>>;

/// Checks a protocol's invariants, and panics if one is broken.
pub(crate) trait Checker<P> {
    fn restarted(&mut self, node: NodeId);

    fn after_turn(&mut self, protocol: &P);
}

pub(crate) struct Node<P: Protocol> {
    pub(crate) store: MemoryStore,
    /// How long each disk job takes.
    pub(crate) sync: Duration,
    /// While set, only [`Cluster::sync`] completes disk jobs. A crash clears it.
    pub(crate) stalled: bool,
    /// Since the last crash.
    pub(crate) events: Vec<Event>,
    host: Option<Host<P>>,
    jobs: Vec<(Time, Job)>,
    /// Replaces this many of the stored records at the next restart.
    checkpoint: Option<(usize, Vec<P::Record>)>,
}

impl<P: Protocol> Node<P> {
    fn next_sync(&self) -> Time {
        let due = self.jobs.iter().map(|&(due, _)| due).filter(|_| !self.stalled);
        due.min().unwrap_or(Time::NEVER)
    }
}

#[derive(Debug)]
pub(crate) struct Op {
    pub(crate) client: ClientId,
    pub(crate) request: Request,
    pub(crate) invoked: Time,
    pub(crate) ended: Option<(Time, Outcome)>,
}

pub(crate) struct Cluster<P: Protocol> {
    pub(crate) now: Time,
    pub(crate) config: P::Config,
    pub(crate) journal_config: JournalConfig,
    /// The one-way delay of a message, unless `network` chooses another.
    pub(crate) delay: Duration,
    pub(crate) network: Network<P::Message>,
    /// Runs after every turn of every node.
    pub(crate) checker: Option<Box<dyn Checker<P>>>,
    /// Whether a crash may leave parts of unsynced writes on disk. If not, it loses them whole.
    pub(crate) torn_writes: bool,
    /// Whether a node gets the same random seed each time it starts.
    pub(crate) reuse_seeds: bool,
    pub(crate) nodes: Vec<Node<P>>,
    /// Indexed by [`OpId`].
    pub(crate) ops: Vec<Op>,
    /// Every message sent, and those of them that were dropped.
    pub(crate) sent: Vec<Packet<P::Message>>,
    pub(crate) dropped: Vec<Packet<P::Message>>,
    /// By time of arrival, and then in the order of sending.
    pub(crate) in_flight: BTreeMap<(Time, u64), Packet<P::Message>>,
    pub(crate) rng: Rng,
    packets: u64,
    clients: Vec<(P::Client, ClientContext<P::Message>)>,
}

/// Nodes and their disks.
impl<P: Protocol> Cluster<P> {
    /// No nodes or clients yet, and a network that neither delays nor loses.
    pub(crate) fn empty(config: P::Config) -> Self {
        Self {
            now: Time::ZERO,
            config,
            journal_config: JournalConfig::default(),
            delay: Duration::ZERO,
            network: Box::new(|_, delay| vec![delay]),
            checker: None,
            torn_writes: false,
            reuse_seeds: false,
            nodes: Vec::new(),
            ops: Vec::new(),
            sent: Vec::new(),
            dropped: Vec::new(),
            in_flight: BTreeMap::new(),
            rng: Rng::seed_from_u64(1),
            packets: 0,
            clients: Vec::new(),
        }
    }

    pub(crate) fn add_node(&mut self) -> &mut Node<P> {
        let id = NodeId::at(self.nodes.len());
        self.nodes.push(Node {
            store: MemoryStore::new(),
            sync: Duration::ZERO,
            stalled: false,
            events: Vec::new(),
            host: None,
            jobs: Vec::new(),
            checkpoint: None,
        });
        self.restart(id);
        self.node(id)
    }

    pub(crate) fn ids(&self) -> Vec<NodeId> {
        (0..self.nodes.len()).map(NodeId::at).collect()
    }

    pub(crate) fn node(&mut self, id: NodeId) -> &mut Node<P> {
        &mut self.nodes[id.position()]
    }

    pub(crate) fn is_up(&self, id: NodeId) -> bool {
        self.nodes[id.position()].host.is_some()
    }

    pub(crate) fn host(&mut self, id: NodeId) -> &mut Host<P> {
        self.node(id).host.as_mut().expect("the node is up")
    }

    pub(crate) fn protocol(&self, id: NodeId) -> &P {
        self.nodes[id.position()].host.as_ref().expect("the node is up").protocol()
    }

    pub(crate) fn status(&self, id: NodeId) -> Status {
        self.protocol(id).status()
    }

    /// Clients are not told.
    pub(crate) fn crash(&mut self, id: NodeId) {
        let node = &mut self.nodes[id.position()];
        (node.host, node.stalled, node.events) = (None, false, Vec::new());
        for (_, job) in node.jobs.drain(..).filter(|_| self.torn_writes) {
            job.tear(&mut node.store, &mut self.rng);
        }
    }

    pub(crate) fn restart(&mut self, id: NodeId) {
        self.crash(id);
        if let Some((covered, mut records)) = self.node(id).checkpoint.take() {
            records.extend(self.records(id).split_off(covered));
            rewrite_records(&mut self.node(id).store, records).unwrap();
        }
        let store = std::mem::take(&mut self.node(id).store);
        self.recover(id, store).unwrap();
        self.turn(id, |_, _| ());
    }

    /// Restarts a node with these records on its disk.
    pub(crate) fn restart_from(&mut self, id: NodeId, records: Vec<P::Record>) {
        self.crash(id);
        rewrite_records(&mut self.node(id).store, records).unwrap();
        self.restart(id);
    }

    /// Replaces a node with one that has recovered from `store`. An error changes nothing.
    pub(crate) fn recover(
        &mut self,
        id: NodeId,
        mut store: MemoryStore,
    ) -> Result<(), StorageError> {
        let rng = match self.reuse_seeds {
            true => Rng::seed_from_u64(id.0.into()),
            false => Rng::from_rng(&mut self.rng),
        };
        let config = self.config.clone();
        let host = Host::recover(id, config, rng, &mut store, self.journal_config, self.now)?;
        let node = self.node(id);
        (node.host, node.store, node.jobs) = (Some(host), store, Vec::new());
        self.checker.iter_mut().for_each(|checker| checker.restarted(id));
        Ok(())
    }

    /// The records on a node's disk.
    pub(crate) fn records(&self, id: NodeId) -> Vec<P::Record> {
        read_records(&self.nodes[id.position()].store).unwrap()
    }

    /// Takes a checkpoint now, from which the node will next restart. The host must not take one
    /// of its own in between.
    pub(crate) fn checkpoint(&mut self, id: NodeId) {
        self.sync(id);
        let checkpoint = (self.records(id).len(), self.protocol(id).checkpoint().collect());
        self.node(id).checkpoint = Some(checkpoint);
    }

    /// Makes all of a node's records durable, even if its disk is stalled.
    pub(crate) fn sync(&mut self, id: NodeId) {
        while !self.node(id).jobs.is_empty() {
            self.complete_jobs(id, Time::NEVER);
            self.turn(id, |_, _| ());
        }
    }

    /// Completes the disk jobs that are due by `limit`, without ending the node's turn.
    pub(crate) fn complete_jobs(&mut self, id: NodeId, limit: Time) {
        let Node { host: Some(host), store, jobs, .. } = &mut self.nodes[id.position()] else {
            return;
        };
        for (_, job) in jobs.extract_if(.., |(due, _)| *due <= limit) {
            job.apply(store, Durability::Sync).unwrap();
            host.disk_done(self.now, job.lane());
        }
    }

    pub(crate) fn command(&mut self, id: NodeId, command: Command) {
        self.turn(id, |host, now| host.command(now, command));
        self.settle();
    }

    /// Gives a node an input, if it is up, and ends its turn.
    pub(crate) fn turn(&mut self, id: NodeId, input: impl FnOnce(&mut Host<P>, Time)) {
        let Some(host) = &mut self.nodes[id.position()].host else { return };
        input(host, self.now);
        host.advance(self.now);
        self.checker.iter_mut().for_each(|checker| checker.after_turn(host.protocol()));
        for output in host.outputs().collect::<Vec<_>>() {
            let node = &mut self.nodes[id.position()];
            match output {
                Output::Send(to, message) => self.send(Packet { from: id.into(), to, message }),
                Output::Disk(job) => node.jobs.push((self.now + node.sync, job)),
                Output::Event(event) => node.events.push(event),
            }
        }
    }
}

/// The network.
impl<P: Protocol> Cluster<P> {
    pub(crate) fn count(&self, matches: impl Fn(&Packet<P::Message>) -> bool) -> usize {
        self.sent.iter().filter(|packet| matches(packet)).count()
    }

    /// From now on, drops exactly these messages.
    pub(crate) fn drop_if(&mut self, mut drops: impl FnMut(&Packet<P::Message>) -> bool + 'static) {
        self.network = Box::new(move |p, delay| if drops(p) { vec![] } else { vec![delay] });
    }

    /// Cuts these nodes off from the other nodes. Clients still reach all.
    pub(crate) fn partition(&mut self, side: &[NodeId]) {
        let side = side.to_vec();
        self.drop_if(move |packet| match (packet.from, packet.to) {
            (Address::Node(from), Address::Node(to)) => side.contains(&from) != side.contains(&to),
            _ => false,
        });
    }

    /// Drops every message to or from these nodes, including those of clients.
    pub(crate) fn isolate(&mut self, ids: &[NodeId]) {
        let ids = ids.to_vec();
        self.drop_if(move |packet| ids.iter().any(|&id| packet.is_from(id) || packet.is_to(id)));
    }

    pub(crate) fn heal(&mut self) {
        self.drop_if(|_| false);
    }

    fn send(&mut self, packet: Packet<P::Message>) {
        let delays = (self.network)(&packet, self.delay);
        if delays.is_empty() {
            self.dropped.push(packet.clone());
        }
        for delay in delays {
            self.packets += 1;
            self.in_flight.insert((self.now + delay, self.packets), packet.clone());
        }
        self.sent.push(packet);
    }

    /// Hands a packet to its receiver, without ending the receiver's turn.
    pub(crate) fn receive(&mut self, Packet { from, to, message }: Packet<P::Message>) {
        match (from, to) {
            (_, Address::Node(id)) => {
                if let Some(host) = &mut self.nodes[id.position()].host {
                    host.receive(self.now, from, message);
                }
            }
            (Address::Node(from), Address::Client(id)) => {
                let (client, cx) = self.client_mut(id);
                client.receive(from, message, cx);
            }
            (Address::Client(_), Address::Client(_)) => unreachable!("clients talk only to nodes"),
        }
    }

    /// Hands packets for one receiver to it, in one turn.
    pub(crate) fn deliver(&mut self, packets: Vec<Packet<P::Message>>) {
        let to = packets[0].to;
        packets.into_iter().for_each(|packet| self.receive(packet));
        match to {
            Address::Node(id) => self.turn(id, |_, _| ()),
            Address::Client(id) => self.client_turn(id, |_, _| ()),
        }
    }
}

/// Clients and their operations.
impl<P: Protocol> Cluster<P> {
    /// Clients are numbered from 1.
    pub(crate) fn add_client(
        &mut self,
        config: <P::Client as Client>::Config,
        policy: ClientPolicy,
    ) -> ClientId {
        let id = ClientId(self.clients.len() as u32 + 1);
        let client = P::Client::new(id, config, policy, Rng::seed_from_u64(0));
        self.clients.push((client, ClientContext::new(self.now)));
        id
    }

    fn client_mut(&mut self, id: ClientId) -> (&mut P::Client, &mut ClientContext<P::Message>) {
        let (client, cx) = &mut self.clients[id.0 as usize - 1];
        cx.now = self.now;
        (client, cx)
    }

    fn client_turn(
        &mut self,
        id: ClientId,
        input: impl FnOnce(&mut P::Client, &mut ClientContext<P::Message>),
    ) {
        let (client, cx) = self.client_mut(id);
        input(client, cx);
        client.advance(cx);
        let ClientContext { now, sends, outcomes } =
            std::mem::replace(cx, ClientContext::new(cx.now));
        for (op, outcome) in outcomes {
            let earlier = self.ops[op.0 as usize].ended.replace((now, outcome));
            assert_eq!(earlier, None, "an operation has one outcome");
        }
        for (to, message) in sends {
            self.send(Packet { from: id.into(), to: to.into(), message });
        }
    }

    /// Resets a client's connection to a node.
    pub(crate) fn disconnect(&mut self, client: ClientId, node: NodeId) {
        self.client_turn(client, |client, cx| client.disconnected(node, cx));
    }

    /// Submits an operation, and delivers nothing yet.
    pub(crate) fn enqueue(&mut self, client: ClientId, request: Request) -> OpId {
        let id = OpId(self.ops.len() as u64);
        self.ops.push(Op { client, request: request.clone(), invoked: self.now, ended: None });
        self.client_turn(client, |client, cx| client.submit(id, request, cx));
        id
    }

    pub(crate) fn submit(&mut self, client: ClientId, request: Request) -> OpId {
        let id = self.enqueue(client, request);
        self.settle();
        id
    }

    pub(crate) fn outcome(&self, op: OpId) -> Option<Outcome> {
        self.result(op).map(|(_, outcome)| outcome)
    }

    /// An operation's latency and outcome, once it has ended.
    pub(crate) fn result(&self, op: OpId) -> Option<(Duration, Outcome)> {
        let Op { invoked, ended, .. } = &self.ops[op.0 as usize];
        ended.clone().map(|(end, outcome)| (end - *invoked, outcome))
    }

    /// Runs until an operation ends.
    pub(crate) fn finish(&mut self, op: OpId) -> (Duration, Outcome) {
        self.run_until(|cluster| cluster.outcome(op).is_some());
        self.result(op).unwrap()
    }

    pub(crate) fn timed(&mut self, client: ClientId, request: Request) -> (Duration, Outcome) {
        let op = self.submit(client, request);
        self.finish(op)
    }
}

/// Time.
impl<P: Protocol> Cluster<P> {
    /// Delivers the messages and completes the disk jobs that are due, until none is left.
    pub(crate) fn settle(&mut self) {
        let now = self.now;
        for _ in 0..MAX_STEPS {
            let mut packets: Vec<Packet<P::Message>> = Vec::new();
            while let Some(next) = self.in_flight.first_entry()
                && next.key().0 <= now
                && packets.first().is_none_or(|first| first.to == next.get().to)
            {
                packets.push(next.remove());
            }
            if !packets.is_empty() {
                self.deliver(packets);
            } else if let Some(at) = self.nodes.iter().position(|node| node.next_sync() <= now) {
                self.complete_jobs(NodeId::at(at), now);
                self.turn(NodeId::at(at), |_, _| ());
            } else {
                return;
            }
        }
        panic!("messages circulate without end");
    }

    /// Moves to the next event, but no further than `limit`.
    fn step(&mut self, limit: Time) {
        let deadline = |node: &Node<P>| node.host.as_ref().map_or(Time::NEVER, Host::deadline);
        let nodes: Vec<_> = self.nodes.iter().map(deadline).collect();
        let clients: Vec<_> = self.clients.iter().map(|(client, _)| client.deadline()).collect();
        let arrival = self.in_flight.keys().next().map(|&(at, _)| at);
        let io = self.nodes.iter().map(Node::next_sync).chain(arrival);
        let now =
            self.now.max(nodes.iter().chain(&clients).copied().chain(io).fold(limit, Time::min));
        self.now = now;
        for at in (0..nodes.len()).filter(|&at| nodes[at] <= now) {
            self.turn(NodeId::at(at), |_, _| ());
        }
        for at in (0..clients.len()).filter(|&at| clients[at] <= now) {
            self.client_turn(ClientId(at as u32 + 1), |_, _| ());
        }
        self.settle();
    }

    fn run(&mut self, limit: Time, done: impl Fn(&Self) -> bool) {
        for _ in 0..MAX_STEPS {
            if done(self) {
                return;
            }
            assert!(self.now < limit, "the condition never held");
            self.step(limit);
        }
        panic!("timers fire without end");
    }

    pub(crate) fn run_for(&mut self, span: Duration) {
        let end = self.now + span;
        self.run(end, |cluster| cluster.now == end);
    }

    pub(crate) fn run_until(&mut self, done: impl Fn(&Self) -> bool) {
        self.run(self.now + Duration::from_secs(30), done);
    }
}
