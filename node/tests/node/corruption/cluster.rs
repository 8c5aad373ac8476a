//! Three nodes and a client whose frames, records and files are damaged as a script says. Any bytes
//! are a script, so a coverage-guided fuzzer can drive this too.

use std::collections::BTreeSet;
use std::time::Duration;

use quorumbox_node::host::{Host, Output};
use quorumbox_node::leaderless::{self, CoordinatorKind, Leaderless, Member, ReadRepair, Versions};
use quorumbox_node::raft::{self, Raft};
use quorumbox_node::storage::JournalConfig;
use quorumbox_node::storage::{Durability, FileName, MemoryStore, read_records, rewrite_records};
use quorumbox_node::wire::{self, Frames};
use quorumbox_node::*;
use rand::SeedableRng;

const NODES: [NodeId; 3] = [NodeId(1), NodeId(2), NodeId(3)];
const CLIENT: ClientId = ClientId(1);
const ROUND: Duration = Duration::from_millis(25);
const HOST: JournalConfig =
    JournalConfig { checkpoint_bytes: 400, checkpoint_multiple: 1, piece_bytes: 100 };
const PREFIX_BYTES: usize = 4;
/// More than this in one round means that messages are multiplying.
const MAX_FRAMES_IN_FLIGHT: usize = 2_000;
const EDGES: [u64; 8] = [0, 1, 0xffff, 0xffff_ffff, (1 << 62) - 1, 1 << 63, u64::MAX - 1, u64::MAX];

/// How far a script got.
#[derive(Debug, Default)]
pub(crate) struct Reached {
    pub(crate) writes: usize,
    pub(crate) snapshots: usize,
    /// Damaged frames that were still messages.
    pub(crate) forgeries: usize,
    pub(crate) refused_stores: usize,
}

pub(crate) fn raft(settings: u8, script: &[u8]) -> Reached {
    let reads = [ReadMode::Log, ReadMode::ReadIndex, ReadMode::Lease, ReadMode::Local];
    let config = raft::Config {
        reads: reads[usize::from(settings % 4)],
        pre_vote: settings & 4 == 0,
        pipelining: settings & 8 == 0,
        snapshot_entries: if settings & 16 == 0 { 2 } else { 100 },
        snapshot_chunk_bytes: if settings & 32 == 0 { 150 } else { 10_000 },
        max_sessions: 4,
        ..raft::Config::new(NODES.to_vec())
    };
    Cluster::<Raft>::new(config, (), settings & 64 == 0).follow(script)
}

pub(crate) fn leaderless(settings: u8, script: &[u8]) -> Reached {
    let store = leaderless::Config {
        replicas: if settings & 1 == 0 { 3 } else { 2 },
        sloppy: settings & 1 != 0,
        abd: settings & 7 == 4,
        versions: if settings & 2 == 0 { Versions::LastWriteWins } else { Versions::Vectors },
        coordinator: if settings & 8 == 0 {
            CoordinatorKind::Node
        } else {
            CoordinatorKind::Client
        },
        read_repair: if settings & 16 == 0 { ReadRepair::Background } else { ReadRepair::Blocking },
        hedge: (settings & 32 != 0).then_some(ROUND),
        anti_entropy: Some(8 * ROUND),
        tombstone_grace: 20 * ROUND,
        replica_timeout: 4 * ROUND,
        virtual_nodes: 2,
        ..leaderless::Config::new(NODES.map(|id| Member { id, region: 0, zone: id.0 }).to_vec())
    };
    let client = leaderless::ClientConfig { store: store.clone(), region: 0 };
    Cluster::<Leaderless>::new(store, client, true).follow(script)
}

/// Changes one number of a postcard value, where every integer, length and variant is a varint.
fn damage(bytes: &mut Vec<u8>, at: u8, how: u8) {
    let at = usize::from(at) % bytes.len().max(1);
    let (old, rest) = postcard::take_from_bytes::<u64>(&bytes[at..]).unwrap_or((0, &[]));
    let end = bytes.len() - rest.len();
    let amount = u64::from(how / 4);
    let new = match how % 4 {
        0 => EDGES[amount as usize % EDGES.len()],
        1 => old.wrapping_add(amount % 4 + 1),
        2 => old.wrapping_sub(amount % 4 + 1),
        _ => amount,
    };
    bytes.splice(at..end, postcard::to_stdvec(&new).unwrap());
}

#[derive(Clone)]
struct Frame {
    from: Address,
    to: Address,
    body: Vec<u8>,
}

impl Frame {
    fn new(from: impl Into<Address>, to: Address, message: &impl serde::Serialize) -> Self {
        let mut bytes = Vec::new();
        wire::encode(message, &mut bytes).unwrap();
        Self { from: from.into(), to, body: bytes.split_off(PREFIX_BYTES) }
    }

    fn decode<P: Protocol>(&self) -> Option<P::Message> {
        let mut frames = Frames::default();
        frames.input.extend_from_slice(&(self.body.len() as u32).to_be_bytes());
        frames.input.extend_from_slice(&self.body);
        frames.message().ok().map(|message| message.expect("the frame is whole"))
    }
}

struct Cluster<P: Protocol> {
    config: P::Config,
    nodes: Vec<(Host<P>, MemoryStore)>,
    client: P::Client,
    cx: ClientContext<P::Message>,
    submitted: u64,
    in_flight: Vec<Frame>,
    delivered: Vec<Frame>,
    isolated: Option<Address>,
    /// Each variant and rough length of frame so far.
    shapes: BTreeSet<(Option<u8>, usize)>,
    /// Damage for the next frames of a new shape, so that rare messages get their share.
    ambush: Option<(u8, u8, u8)>,
    reached: Reached,
}

impl<P: Protocol> Cluster<P> {
    fn new(config: P::Config, client: <P::Client as Client>::Config, follow_leader: bool) -> Self {
        let policy = ClientPolicy {
            nodes: NODES.to_vec(),
            follow_leader,
            deadline: 20 * ROUND,
            attempt_timeout: 8 * ROUND,
            retry: true,
            backoff: ROUND,
        };
        let start = |id| Self::boot(id, &config, MemoryStore::new(), Time::ZERO).unwrap();
        let mut nodes = Vec::from(NODES.map(start));
        nodes[1].0.command(Time::ZERO, Command::Campaign);
        Self {
            nodes,
            config,
            client: P::Client::new(CLIENT, client, policy, Rng::seed_from_u64(0)),
            cx: ClientContext::new(Time::ZERO),
            submitted: 0,
            in_flight: Vec::new(),
            delivered: Vec::new(),
            isolated: None,
            shapes: BTreeSet::new(),
            ambush: None,
            reached: Reached::default(),
        }
    }

    fn boot(
        id: NodeId,
        config: &P::Config,
        mut store: MemoryStore,
        now: Time,
    ) -> Option<(Host<P>, MemoryStore)> {
        let rng = Rng::seed_from_u64(id.0.into());
        let host = Host::recover(id, config.clone(), rng, &mut store, HOST, now).ok()?;
        Some((host, store))
    }

    /// Each five bytes are some rounds of honest traffic, an act, and its three arguments.
    fn follow(mut self, script: &[u8]) -> Reached {
        for &[rounds, act, which, at, how] in script.as_chunks().0 {
            (0..rounds % 8).for_each(|_| self.round());
            let node = NODES[usize::from(act / 16) % NODES.len()];
            match act % 16 {
                0 | 1 => self.isolated = (self.isolated.is_none()).then_some(node.into()),
                2 => self.command(node, how),
                3 => self.restart(node, |_| {}),
                4 | 5 => self.restart(node, |store| Self::damage_record(store, which, at, how)),
                6 => self.restart(node, |store| damage_file(store, which, at, how)),
                7 | 8 => self.repeat(which, (how & 1 == 0).then_some(node)),
                9..=12 => self.damage_frame(which, at, how),
                _ => self.ambush = Some((which % 4, at, how)),
            }
        }
        (0..16).for_each(|_| self.round());
        self.reached
    }

    fn command(&mut self, node: NodeId, how: u8) {
        let (learners, voters) = NODES.iter().partition(|&&other| other == node);
        let command = match how % 5 {
            0 => return self.nodes[node.position()].0.command(self.cx.now, Command::Campaign),
            1 => Command::Transfer(node),
            2 => Command::Reconfigure { voters, learners },
            3 => Command::Reconfigure { voters: NODES.to_vec(), learners: Vec::new() },
            _ => Command::Repair,
        };
        self.nodes.iter_mut().for_each(|(host, _)| host.command(self.cx.now, command.clone()));
    }

    /// A node that refuses the damaged copy of its store carries on with the original.
    fn restart(&mut self, node: NodeId, damage: impl FnOnce(&mut MemoryStore)) {
        let mut store = self.nodes[node.position()].1.clone();
        damage(&mut store);
        match Self::boot(node, &self.config, store, self.cx.now) {
            Some(restarted) => self.nodes[node.position()] = restarted,
            None => self.reached.refused_stores += 1,
        }
    }

    /// The checksums are made anew, so the damage reaches the protocol.
    fn damage_record(store: &mut MemoryStore, which: u8, at: u8, how: u8) {
        let Ok(mut records) = read_records::<P::Record>(store) else { return };
        let Some(which) = usize::from(which).checked_rem(records.len()) else { return };
        let mut bytes = postcard::to_stdvec(&records[which]).unwrap();
        damage(&mut bytes, at, how);
        records.splice(which..=which, postcard::from_bytes(&bytes).ok());
        rewrite_records(store, records).unwrap();
    }

    /// Sends an old frame again, perhaps to another node.
    fn repeat(&mut self, which: u8, to: Option<NodeId>) {
        if let Some(old) = self.delivered.iter().rev().nth(which.into()) {
            self.in_flight.insert(0, Frame { to: to.map_or(old.to, Address::Node), ..old.clone() });
        }
    }

    fn damage_frame(&mut self, which: u8, at: u8, how: u8) {
        if let Some(which) = usize::from(which).checked_rem(self.in_flight.len()) {
            let frame = &mut self.in_flight[which];
            damage(&mut frame.body, at, how);
            self.reached.forgeries += usize::from(frame.decode::<P>().is_some());
        }
    }

    fn round(&mut self) {
        self.cx.now += ROUND;
        for frame in std::mem::take(&mut self.in_flight) {
            self.deliver(frame);
        }
        self.client_turn();
        let now = self.cx.now;
        for (host, store) in &mut self.nodes {
            host.advance(now);
            for output in host.outputs().collect::<Vec<_>>() {
                match output {
                    Output::Send(to, message) => {
                        self.in_flight.push(Frame::new(host.id(), to, &message));
                    }
                    Output::Disk(job) => {
                        job.apply(store, Durability::Sync).unwrap();
                        host.disk_done(now, job.lane());
                    }
                    Output::Event(Event::SnapshotInstalled { .. }) => self.reached.snapshots += 1,
                    Output::Event(_) => {}
                }
            }
            let status = host.protocol().status();
            assert!(
                status.last_applied <= status.commit_index
                    && status.commit_index <= status.last_index
            );
        }
        assert!(self.in_flight.len() < MAX_FRAMES_IN_FLIGHT);
    }

    fn deliver(&mut self, mut frame: Frame) {
        if self.shapes.insert((frame.body.first().copied(), frame.body.len() / 4))
            && let Some((more, at, how)) = self.ambush
        {
            damage(&mut frame.body, at, how);
            self.ambush = more.checked_sub(1).map(|more| (more, at, how));
        }
        let Some(message) = frame.decode::<P>() else { return };
        match (frame.from, frame.to) {
            (from, to) if from == to || [Some(from), Some(to)].contains(&self.isolated) => return,
            (from, Address::Node(to)) if NODES.contains(&to) => {
                let (host, _) = &mut self.nodes[to.position()];
                let applied = host.protocol().status().last_applied;
                host.receive(self.cx.now, from, message);
                assert!(host.protocol().status().last_applied >= applied);
            }
            (Address::Node(from), Address::Client(CLIENT)) => {
                self.client.receive(from, message, &mut self.cx);
            }
            _ => {}
        }
        self.delivered.push(frame);
    }

    fn client_turn(&mut self) {
        self.submitted += 1;
        let (key, value) = (vec![self.submitted as u8 % 3], vec![self.submitted as u8 % 2].into());
        let operation = match self.submitted % 7 {
            0 | 3 => Operation::Get,
            1 => Operation::Delete,
            2 => Operation::Cas { expect: None, value },
            _ => Operation::Put(value),
        };
        self.client.submit(OpId(self.submitted), Request::new(key, operation), &mut self.cx);
        self.client.advance(&mut self.cx);
        let sends = self.cx.sends.drain(..);
        self.in_flight.extend(sends.map(|(to, message)| Frame::new(CLIENT, to.into(), &message)));
        let outcomes = self.cx.outcomes.drain(..);
        self.reached.writes += outcomes.filter(|(_, outcome)| *outcome == Outcome::Written).count();
    }
}

fn damage_file(store: &mut MemoryStore, which: u8, at: u8, how: u8) {
    let name = *store.files.keys().nth(usize::from(which) % store.files.len()).unwrap();
    let mut bytes = store.files.remove(&name).unwrap();
    let number = EDGES[usize::from(at) % EDGES.len()];
    match which / 64 {
        0 => bytes.truncate(usize::from(at) * usize::from(how % 4)),
        1 => damage(&mut bytes, at, how),
        2 => {
            let names = [FileName::Log(number), FileName::Checkpoint(number), FileName::Draft];
            store.files.insert(names[usize::from(how % 3)], bytes.clone());
        }
        _ => return,
    }
    store.files.insert(name, bytes);
}
