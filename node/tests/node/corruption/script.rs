//! Three nodes and a client whose frames, records and files are damaged as a script says. Any bytes
//! are a script, so a coverage-guided fuzzer can drive this too.

use std::collections::BTreeSet;
use std::time::Duration;

use quorumbox_node::client::Duplicates;
use quorumbox_node::leaderless::{self, CoordinatorKind, Leaderless, Member, ReadRepair, Versions};
use quorumbox_node::raft::{self, Raft};
use quorumbox_node::storage::{
    FileName, JournalConfig, MemoryStore, read_records, rewrite_records,
};
use quorumbox_node::wire::{self, Frames};
use quorumbox_node::*;

use crate::cluster::{Cluster, N1, N2, N3, Packet};

const NODES: [NodeId; 3] = [N1, N2, N3];
const CLIENT: ClientId = ClientId(1);
const ROUND: Duration = Duration::from_millis(25);
const JOURNAL: JournalConfig =
    JournalConfig { checkpoint_bytes: 400, checkpoint_multiple: 1, piece_bytes: 100 };
const PREFIX_BYTES: usize = 4;
/// More than this in one round means that messages are multiplying.
const MAX_FRAMES_IN_FLIGHT: usize = 2_000;
const EDGES: [u64; 8] = [0, 1, 0xffff, 0xffff_ffff, (1 << 62) - 1, 1 << 63, u64::MAX - 1, u64::MAX];

/// What a script reached.
#[derive(Debug, Default)]
pub(crate) struct Coverage {
    pub(crate) writes: usize,
    pub(crate) snapshots: usize,
    /// Damaged frames that still decoded.
    pub(crate) damaged_messages: usize,
    pub(crate) refused_stores: usize,
}

pub(crate) fn raft(settings: u8, script: &[u8]) -> Coverage {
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
    Corrupter::<Raft>::new(config, Duplicates::Ignored, settings & 64 == 0).run(script)
}

pub(crate) fn leaderless(settings: u8, script: &[u8]) -> Coverage {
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
    Corrupter::<Leaderless>::new(store, client, true).run(script)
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
    fn new(Packet { from, to, message }: Packet<impl serde::Serialize>) -> Self {
        let mut bytes = Vec::new();
        wire::encode(&message, &mut bytes).unwrap();
        Self { from, to, body: bytes.split_off(PREFIX_BYTES) }
    }

    fn decode<P: Protocol>(&self) -> Option<P::Message> {
        let mut frames = Frames::default();
        frames.input.extend_from_slice(&(self.body.len() as u32).to_be_bytes());
        frames.input.extend_from_slice(&self.body);
        frames.message().ok().map(|message| message.expect("the frame is whole"))
    }
}

/// Acts as the network of a cluster, which it runs in lockstep rounds.
struct Corrupter<P: Protocol> {
    cluster: Cluster<P>,
    in_flight: Vec<Frame>,
    delivered: Vec<Frame>,
    isolated: Option<Address>,
    /// Each variant and rough length of frame so far.
    shapes: BTreeSet<(Option<u8>, usize)>,
    /// Damage for the next frames of a new shape, so that rare messages get damaged too.
    pending_damage: Option<(u8, u8, u8)>,
    coverage: Coverage,
}

impl<P: Protocol> Corrupter<P> {
    fn new(config: P::Config, client: <P::Client as Client>::Config, follow_leader: bool) -> Self {
        let policy = ClientPolicy {
            nodes: NODES.to_vec(),
            follow_leader,
            deadline: 20 * ROUND,
            attempt_timeout: 8 * ROUND,
            retry: true,
            backoff: ROUND,
        };
        let mut cluster = Cluster::empty(config);
        (cluster.journal_config, cluster.reuse_seeds) = (JOURNAL, true);
        NODES.iter().for_each(|_| _ = cluster.add_node());
        cluster.add_client(client, policy);
        cluster.host(N2).command(Time::ZERO, Command::Campaign);
        Self {
            cluster,
            in_flight: Vec::new(),
            delivered: Vec::new(),
            isolated: None,
            shapes: BTreeSet::new(),
            pending_damage: None,
            coverage: Coverage::default(),
        }
    }

    /// Each five bytes are a number of undamaged rounds, an action, and its three arguments.
    fn run(mut self, script: &[u8]) -> Coverage {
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
                _ => self.pending_damage = Some((which % 4, at, how)),
            }
        }
        (0..16).for_each(|_| self.round());
        let events = self.cluster.nodes.iter().flat_map(|node| &node.events);
        let snapshots = events.filter(|e| matches!(e, Event::SnapshotInstalled { .. })).count();
        let ended = self.cluster.ops.iter().flat_map(|op| &op.ended);
        let writes = ended.filter(|(_, outcome)| *outcome == Outcome::Written).count();
        Coverage { writes, snapshots, ..self.coverage }
    }

    fn command(&mut self, node: NodeId, how: u8) {
        let (learners, voters) = NODES.iter().partition(|&&other| other == node);
        let now = self.cluster.now;
        let command = match how % 5 {
            0 => return self.cluster.host(node).command(now, Command::Campaign),
            1 => Command::Transfer(node),
            2 => Command::Reconfigure { voters, learners },
            3 => Command::Reconfigure { voters: NODES.to_vec(), learners: Vec::new() },
            _ => Command::Repair,
        };
        NODES.iter().for_each(|&id| self.cluster.host(id).command(now, command.clone()));
    }

    /// A node that refuses the damaged copy of its store carries on with the original.
    fn restart(&mut self, node: NodeId, damage: impl FnOnce(&mut MemoryStore)) {
        let mut store = self.cluster.node(node).store.clone();
        damage(&mut store);
        self.coverage.refused_stores += usize::from(self.cluster.recover(node, store).is_err());
    }

    /// The checksums are recomputed, so the damage reaches the protocol.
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
            self.coverage.damaged_messages += usize::from(frame.decode::<P>().is_some());
        }
    }

    fn round(&mut self) {
        self.cluster.now += ROUND;
        for frame in std::mem::take(&mut self.in_flight) {
            self.deliver(frame);
        }
        self.submit();
        for id in NODES {
            self.cluster.turn(id, |_, _| ());
            self.cluster.complete_jobs(id, Time::NEVER);
            let Status { last_applied, commit_index, last_index, .. } = self.cluster.status(id);
            assert!(last_applied <= commit_index && commit_index <= last_index);
        }
        let sent = std::mem::take(&mut self.cluster.in_flight).into_values();
        self.in_flight.extend(sent.map(Frame::new));
        assert!(self.in_flight.len() < MAX_FRAMES_IN_FLIGHT);
    }

    fn deliver(&mut self, mut frame: Frame) {
        if self.shapes.insert((frame.body.first().copied(), frame.body.len() / 4))
            && let Some((more, at, how)) = self.pending_damage
        {
            damage(&mut frame.body, at, how);
            self.pending_damage = more.checked_sub(1).map(|more| (more, at, how));
        }
        let Some(message) = frame.decode::<P>() else { return };
        let packet = Packet { from: frame.from, to: frame.to, message };
        match (frame.from, frame.to) {
            (from, to) if from == to || [Some(from), Some(to)].contains(&self.isolated) => return,
            (_, Address::Node(to)) if NODES.contains(&to) => {
                let before = self.cluster.status(to).last_applied;
                self.cluster.receive(packet);
                assert!(self.cluster.status(to).last_applied >= before);
            }
            (Address::Node(_), Address::Client(CLIENT)) => self.cluster.receive(packet),
            _ => {}
        }
        self.delivered.push(frame);
    }

    fn submit(&mut self) {
        let number = self.cluster.ops.len() + 1;
        let (key, value) = (vec![number as u8 % 3], vec![number as u8 % 2].into());
        let operation = match number % 7 {
            0 | 3 => Operation::Get,
            1 => Operation::Delete,
            2 => Operation::Cas { expect: None, value },
            _ => Operation::Put(value),
        };
        self.cluster.enqueue(CLIENT, Request::new(key, operation));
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
