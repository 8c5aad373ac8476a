//! A cluster in memory, where a script decides what arrives and what reaches a disk. Every turn of
//! every node is checked by [`Safety`].

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use rand::SeedableRng;

pub(super) use crate::client::Answer;
pub(super) use crate::raft::{
    Config, FollowerMessage, LeaderMessage, Message, Raft, Record, Safety, VoteKind,
};
pub(super) use crate::*;

type RaftClient = <Raft as Protocol>::Client;

pub(super) const N1: NodeId = NodeId(1);
pub(super) const N2: NodeId = NodeId(2);
pub(super) const N3: NodeId = NodeId(3);
pub(super) const N4: NodeId = NodeId(4);
pub(super) const N5: NodeId = NodeId(5);

pub(super) fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

pub(super) fn put(key: &str, value: &str) -> Request {
    Request::new(key.to_owned(), Operation::Put(value.to_owned().into()))
}

pub(super) fn get(key: &str) -> Request {
    Request::new(key.to_owned(), Operation::Get)
}

pub(super) fn found(value: &str) -> Outcome {
    Outcome::Read(Some(value.to_owned().into()))
}

#[derive(Clone, Debug)]
pub(super) struct Packet {
    pub(super) from: Address,
    pub(super) to: Address,
    pub(super) message: Message,
}

impl Packet {
    pub(super) fn is_to(&self, node: NodeId) -> bool {
        self.to == node.into()
    }

    pub(super) fn is_from(&self, node: NodeId) -> bool {
        self.from == node.into()
    }

    pub(super) fn leader_message(&self) -> Option<&LeaderMessage> {
        if let Message::FromLeader { body, .. } = &self.message { Some(body) } else { None }
    }

    pub(super) fn is_append(&self) -> bool {
        matches!(self.leader_message(), Some(LeaderMessage::AppendEntries { .. }))
    }

    pub(super) fn is_chunk(&self) -> bool {
        matches!(self.leader_message(), Some(LeaderMessage::InstallSnapshot { .. }))
    }

    pub(super) fn is_heartbeat(&self) -> bool {
        matches!(self.leader_message(), Some(LeaderMessage::Heartbeat { .. }))
    }
}

#[derive(Default)]
pub(super) struct Node {
    running: Option<(Raft, Context<Raft>)>,
    pub(super) disk: Vec<Record>,
    pub(super) stalled: bool,
    pub(super) events: Vec<Event>,
    unsynced: Vec<Record>,
    held: Vec<(Address, Message)>,
    written: Lsn,
}

pub(super) struct Cluster {
    pub(super) now: Time,
    pub(super) config: Config,
    /// The one-way delay of every message.
    pub(super) delay: Duration,
    pub(super) wire: VecDeque<(Time, Packet)>,
    /// Every message sent, and those of them that were dropped.
    pub(super) sent: Vec<Packet>,
    pub(super) dropped: Vec<Packet>,
    pub(super) outcomes: BTreeMap<OpId, (Time, Outcome)>,
    pub(super) rng: Rng,
    nodes: Vec<Node>,
    clients: Vec<RaftClient>,
    drops: Box<dyn FnMut(&Packet) -> bool>,
    safety: Option<Safety>,
    submitted: u64,
}

impl Cluster {
    pub(super) fn new(size: usize, tweak: impl FnOnce(&mut Config)) -> Self {
        let mut config = Config::new((0..size).map(NodeId::at).collect());
        #[cfg(feature = "planted-bugs")]
        (config.planted_bug = super::planted::PLANTED_BUG.get());
        tweak(&mut config);
        let mut cluster = Self {
            now: Time::ZERO,
            config,
            delay: Duration::ZERO,
            wire: VecDeque::new(),
            sent: Vec::new(),
            dropped: Vec::new(),
            outcomes: BTreeMap::new(),
            rng: Rng::seed_from_u64(1),
            nodes: (0..size).map(|_| Node::default()).collect(),
            clients: Vec::new(),
            drops: Box::new(|_| false),
            safety: Some(Safety::default()),
            submitted: 0,
        };
        (0..size).for_each(|at| cluster.restart(NodeId::at(at)));
        cluster
    }

    /// A cluster that n1 leads in term 1.
    pub(super) fn led(size: usize, tweak: impl FnOnce(&mut Config)) -> Self {
        let mut cluster = Self::new(size, tweak);
        cluster.elect(N1);
        cluster
    }

    pub(super) fn add_node(&mut self) {
        self.nodes.push(Node::default());
        self.restart(NodeId::at(self.nodes.len() - 1));
    }

    pub(super) fn ids(&self) -> Vec<NodeId> {
        (0..self.nodes.len()).map(NodeId::at).collect()
    }

    pub(super) fn node(&mut self, id: NodeId) -> &mut Node {
        &mut self.nodes[id.position()]
    }

    pub(super) fn is_up(&self, id: NodeId) -> bool {
        self.nodes[id.position()].running.is_some()
    }

    pub(super) fn raft(&self, id: NodeId) -> &Raft {
        &self.nodes[id.position()].running.as_ref().expect("the node is up").0
    }

    pub(super) fn status(&self, id: NodeId) -> Status {
        self.raft(id).status()
    }

    /// The leader with the latest term.
    pub(super) fn leader(&self) -> Option<NodeId> {
        let leads = |&id: &NodeId| self.is_up(id) && self.status(id).role == Role::Leader;
        self.ids().into_iter().filter(leads).max_by_key(|&id| self.status(id).term)
    }

    pub(super) fn count(&self, matches: impl Fn(&Packet) -> bool) -> usize {
        self.sent.iter().filter(|packet| matches(packet)).count()
    }

    pub(super) fn drop_if(&mut self, drops: impl FnMut(&Packet) -> bool + 'static) {
        self.drops = Box::new(drops);
    }

    /// Cuts these nodes off from the other nodes. Clients still reach all.
    pub(super) fn partition(&mut self, side: &[NodeId]) {
        let side = side.to_vec();
        self.drop_if(move |packet| match (packet.from, packet.to) {
            (Address::Node(from), Address::Node(to)) => side.contains(&from) != side.contains(&to),
            _ => false,
        });
    }

    pub(super) fn heal(&mut self) {
        self.drop_if(|_| false);
    }

    pub(super) fn crash(&mut self, id: NodeId) {
        let node = self.node(id);
        *node = Node { disk: std::mem::take(&mut node.disk), ..Node::default() };
    }

    pub(super) fn restart(&mut self, id: NodeId) {
        self.crash(id);
        let mut raft = Raft::new(id, self.config.clone(), Rng::from_rng(&mut self.rng));
        for record in &self.node(id).disk {
            let bytes = postcard::to_stdvec(record).unwrap();
            raft.replay(postcard::from_bytes(&bytes).unwrap()).unwrap();
        }
        self.node(id).running = Some((raft, Context::new(Time::ZERO)));
        if let Some(safety) = &mut self.safety {
            safety.restarted(id);
        }
        self.turn(id, Raft::start);
    }

    /// Restarts a node from the first `records` of its disk. That is outside Raft's model, so the
    /// checker stops.
    pub(super) fn restart_with_less(&mut self, id: NodeId, records: usize) {
        self.node(id).disk.truncate(records);
        self.safety = None;
        self.restart(id);
    }

    pub(super) fn checkpoint(&mut self, id: NodeId) {
        self.sync(id);
        self.node(id).disk = self.raft(id).checkpoint().collect();
    }

    pub(super) fn command(&mut self, id: NodeId, command: Command) {
        self.turn(id, |raft, cx| raft.command(command, cx));
        self.settle();
    }

    pub(super) fn elect(&mut self, id: NodeId) {
        self.command(id, Command::Campaign);
        assert_eq!(self.status(id).role, Role::Leader);
    }

    fn turn(&mut self, id: NodeId, input: impl FnOnce(&mut Raft, &mut Context<Raft>)) {
        let node = &mut self.nodes[id.position()];
        let Some((raft, cx)) = &mut node.running else { return };
        cx.now = self.now;
        input(raft, cx);
        raft.advance(cx);
        if let Some(Err(violation)) = self.safety.as_mut().map(|safety| safety.observe(raft)) {
            panic!("{violation}");
        }
        let mut sends = Vec::new();
        for effect in cx.effects.drain(..) {
            match effect {
                Effect::SendWhenDurable(to, message) if !node.unsynced.is_empty() => {
                    node.held.push((to, message));
                }
                Effect::Send(to, message) | Effect::SendWhenDurable(to, message) => {
                    sends.push((to, message));
                }
                Effect::Persist(record) => node.unsynced.push(record),
                Effect::Emit(event) => node.events.push(event),
            }
        }
        sends.into_iter().for_each(|(to, message)| self.send(id.into(), to, message));
    }

    pub(super) fn sync(&mut self, id: NodeId) {
        let node = self.node(id);
        node.written.0 += node.unsynced.len() as u64;
        node.disk.append(&mut node.unsynced);
        let (lsn, held) = (node.written, std::mem::take(&mut node.held));
        held.into_iter().for_each(|(to, message)| self.send(id.into(), to, message));
        self.turn(id, |raft, cx| raft.durable(lsn, cx));
    }

    fn send(&mut self, from: Address, to: Address, message: Message) {
        let packet = Packet { from, to, message };
        self.sent.push(packet.clone());
        if (self.drops)(&packet) {
            self.dropped.push(packet);
        } else {
            self.wire.push_back((self.now + self.delay, packet));
        }
    }

    /// Hands packets for one receiver to it, in one turn.
    pub(super) fn deliver(&mut self, packets: Vec<Packet>) {
        match packets[0].to {
            Address::Node(id) => self.turn(id, |raft, cx| {
                packets
                    .into_iter()
                    .for_each(|packet| raft.receive(packet.from, packet.message, cx));
            }),
            Address::Client(id) => self.client_turn(id, |client, cx| {
                for Packet { from, message, .. } in packets {
                    let Address::Node(from) = from else { unreachable!() };
                    client.receive(from, message, cx);
                }
            }),
        }
    }

    pub(super) fn client(
        &mut self,
        nodes: &[NodeId],
        tweak: impl FnOnce(&mut ClientPolicy),
    ) -> ClientId {
        let mut policy = ClientPolicy {
            nodes: nodes.to_vec(),
            follow_leader: true,
            deadline: ms(5000),
            attempt_timeout: ms(500),
            retry: true,
            backoff: ms(10),
        };
        tweak(&mut policy);
        let id = ClientId(self.clients.len() as u32);
        self.clients.push(RaftClient::new(id, (), policy, Rng::seed_from_u64(0)));
        id
    }

    pub(super) fn client_turn(
        &mut self,
        id: ClientId,
        input: impl FnOnce(&mut RaftClient, &mut ClientContext<Message>),
    ) {
        let (client, mut cx) = (&mut self.clients[id.0 as usize], ClientContext::new(self.now));
        input(client, &mut cx);
        client.advance(&mut cx);
        for (op, outcome) in cx.outcomes {
            assert!(self.outcomes.insert(op, (self.now, outcome)).is_none(), "two outcomes");
        }
        cx.sends.into_iter().for_each(|(to, message)| self.send(id.into(), to.into(), message));
    }

    pub(super) fn enqueue(&mut self, client: ClientId, request: Request) -> OpId {
        self.submitted += 1;
        let id = OpId(self.submitted);
        self.client_turn(client, |client, cx| client.submit(id, request, cx));
        id
    }

    pub(super) fn submit(&mut self, client: ClientId, request: Request) -> OpId {
        let id = self.enqueue(client, request);
        self.settle();
        id
    }

    pub(super) fn outcome(&self, op: OpId) -> Option<Outcome> {
        self.outcomes.get(&op).map(|(_, outcome)| outcome.clone())
    }

    /// Runs an operation to its end, and returns how long that took too.
    pub(super) fn timed(&mut self, client: ClientId, request: Request) -> (Duration, Outcome) {
        let (start, op) = (self.now, self.submit(client, request));
        self.run_until(|cluster| cluster.outcomes.contains_key(&op));
        (self.outcomes[&op].0 - start, self.outcomes[&op].1.clone())
    }

    /// Runs an operation from a new client that knows only `node`.
    pub(super) fn ask(&mut self, node: NodeId, request: Request) -> Outcome {
        let client = self.client(&[node], |_| ());
        self.timed(client, request).1
    }

    /// Sends an operation to `node` just once, and does not wait for it.
    pub(super) fn offer(&mut self, node: NodeId, request: Request) -> OpId {
        let client = self.client(&[node], |policy| policy.retry = false);
        self.submit(client, request)
    }

    /// Writes `count` keys, one at a time.
    pub(super) fn fill(&mut self, leader: NodeId, count: usize) {
        let client = self.client(&[leader], |_| ());
        for key in 0..count {
            assert_eq!(self.timed(client, put(&format!("k{key}"), "v")).1, Outcome::Written);
        }
    }

    /// Does all that can be done without time passing.
    pub(super) fn settle(&mut self) {
        for _ in 0..100_000 {
            let now = self.now;
            let syncing = self.nodes.iter().position(|n| !n.stalled && !n.unsynced.is_empty());
            if let Some((_, first)) = self.wire.pop_front_if(|(at, _)| *at <= now) {
                let to = first.to;
                let rest = || self.wire.pop_front_if(|(at, p)| *at <= now && p.to == to);
                let rest = std::iter::from_fn(rest).map(|(_, packet)| packet);
                let packets = std::iter::once(first).chain(rest).collect();
                self.deliver(packets);
            } else if let Some(at) = syncing {
                self.sync(NodeId::at(at));
            } else {
                return;
            }
        }
        panic!("messages go round for ever");
    }

    /// Moves to the next event, but no further than `limit`.
    fn step(&mut self, limit: Time) {
        let nodes = self.nodes.iter().map(|n| n.running.as_ref().map(|(raft, _)| raft.deadline()));
        let nodes: Vec<_> = nodes.map(|deadline| deadline.unwrap_or(Time::NEVER)).collect();
        let clients: Vec<_> = self.clients.iter().map(Client::deadline).collect();
        let arrival = self.wire.front().map_or(limit, |&(at, _)| at.min(limit));
        self.now = self.now.max(nodes.iter().chain(&clients).copied().fold(arrival, Time::min));
        let now = self.now;
        for at in (0..nodes.len()).filter(|&at| nodes[at] <= now) {
            self.turn(NodeId::at(at), |_, _| ());
        }
        for at in (0..clients.len()).filter(|&at| clients[at] <= now) {
            self.client_turn(ClientId(at as u32), |_, _| ());
        }
        self.settle();
    }

    pub(super) fn run_for(&mut self, span: Duration) {
        let end = self.now + span;
        while self.now < end {
            self.step(end);
        }
    }

    pub(super) fn run_until(&mut self, done: impl Fn(&Self) -> bool) {
        let end = self.now + ms(30_000);
        while !done(self) {
            assert!(self.now < end, "it never happened");
            self.step(end);
        }
    }

    /// Waits until the leader's members that are up have all applied its whole log, identically.
    pub(super) fn converge(&mut self) {
        self.run_until(|cluster| {
            let Some(leader) = cluster.leader().map(|id| cluster.status(id)) else { return false };
            let mut up = leader.members.all_nodes().filter(|&id| cluster.is_up(id));
            leader.last_applied == leader.last_index
                && up.all(|id| cluster.status(id).digests == leader.digests)
        });
    }
}

/// Raft as in the paper, with neither pre-vote nor check-quorum.
pub(super) fn plain(config: &mut Config) {
    (config.pre_vote, config.check_quorum) = (false, false);
}
