//! quorumbox's core, with a disk that syncs at once.

use anyhow::Result;
use quorumbox_node::client::{Answer, AttemptId, ClientRequest};
use quorumbox_node::kv::{Proposal, RequestId, SessionId};
use quorumbox_node::raft::{Config, Message, Raft};
use quorumbox_node::{
    Address, ClientId, Command, Context, Effect, Index, Lsn, NodeId, Operation, Outcome, Protocol,
    Rng, Time,
};
use rand::SeedableRng;

use crate::workload::{KEY_BYTES, Workload, Write};
use crate::{Cluster, RETAINED_ENTRIES};

const CLIENT: ClientId = ClientId(1);

pub struct Nodes {
    nodes: [Node; 3],
    inboxes: [Vec<(NodeId, Message)>; 3],
    attempts: u64,
}

struct Node {
    raft: Raft,
    cx: Context<Raft>,
    written: Lsn,
}

impl Nodes {
    /// Runs turns until no message is left, and returns how many writes were answered.
    fn settle(&mut self) -> usize {
        let mut answered = self.turn(0);
        while self.inboxes.iter().any(|inbox| !inbox.is_empty()) {
            for at in [1, 2, 0] {
                if !self.inboxes[at].is_empty() {
                    answered += self.turn(at);
                }
            }
        }
        answered
    }

    fn turn(&mut self, at: usize) -> usize {
        let Node { raft, cx, written } = &mut self.nodes[at];
        for (from, message) in self.inboxes[at].drain(..) {
            raft.receive(from.into(), message, cx);
        }
        let mut answered = 0;
        loop {
            raft.advance(cx);
            let synced = *written;
            for effect in cx.effects.drain(..) {
                match effect {
                    Effect::Send(Address::Node(to), message)
                    | Effect::SendWhenDurable(Address::Node(to), message) => {
                        self.inboxes[to.position()].push((NodeId::at(at), message));
                    }
                    Effect::Send(_, Message::Response(response)) => {
                        answered += usize::from(response.answer == Answer::Done(Outcome::Written));
                    }
                    Effect::Persist(_) => written.0 += 1,
                    _ => {}
                }
            }
            if *written == synced {
                return answered;
            }
            raft.durable(*written, cx);
        }
    }
}

impl Cluster for Nodes {
    fn start() -> Result<Self> {
        let ids = [0, 1, 2].map(NodeId::at);
        let config = Config { snapshot_entries: RETAINED_ENTRIES, ..Config::new(ids.to_vec()) };
        let mut nodes = ids.map(|id| {
            let mut raft = Raft::new(id, config.clone(), Rng::seed_from_u64(id.0.into()));
            let mut cx = Context::new(Time::ZERO);
            raft.start(&mut cx);
            Node { raft, cx, written: Lsn::default() }
        });
        nodes[0].raft.command(Command::Campaign, &mut nodes[0].cx);
        let mut cluster = Self { nodes, inboxes: Default::default(), attempts: 0 };
        cluster.settle();
        Ok(cluster)
    }

    fn write(&mut self, workload: &mut Workload, batches: usize) -> Result<usize> {
        let mut answered = 0;
        for _ in 0..batches {
            let Node { raft, cx, .. } = &mut self.nodes[0];
            for Write { session, sequence, mut pair } in workload.next_batch() {
                self.attempts += 1;
                let request_id =
                    RequestId { session: SessionId { client: CLIENT, slot: session }, sequence };
                let (key, operation) = (pair.split_to(KEY_BYTES), Operation::Put(pair));
                let proposal = Proposal { request_id, sent_after: Index(0), key, operation };
                let request =
                    ClientRequest { attempt: AttemptId(self.attempts), forward: false, proposal };
                raft.receive(CLIENT.into(), Message::Request(Box::new(request)), cx);
            }
            answered += self.settle();
        }
        Ok(answered)
    }
}
