//! raft-rs with its own `MemStorage`. A batch is one proposal message, and commits are not
//! broadcast on their own.

use anyhow::Result;
use bytes::{Buf, BufMut, Bytes};
use raft::eraftpb::{Entry, Message, MessageType};
use raft::storage::MemStorage;
use raft::{Config, RawNode, Storage};

use crate::workload::{Store, Workload, Write};
use crate::{Cluster, RETAINED_ENTRIES};

const TICKET_BYTES: usize = 12;

pub struct Nodes {
    nodes: Vec<(RawNode<MemStorage>, Store)>,
    inboxes: [Vec<Message>; 3],
}

impl Nodes {
    /// Runs turns until no message is left, and returns how many writes the leader applied.
    fn settle(&mut self) -> Result<usize> {
        let mut answered = self.turn(0)?;
        while self.inboxes.iter().any(|inbox| !inbox.is_empty()) {
            self.turn(1)?;
            self.turn(2)?;
            answered += self.turn(0)?;
        }
        Ok(answered)
    }

    fn turn(&mut self, at: usize) -> Result<usize> {
        let (node, store) = &mut self.nodes[at];
        for message in self.inboxes[at].drain(..) {
            node.step(message)?;
        }
        if !node.has_ready() {
            return Ok(0);
        }
        let mut ready = node.ready();
        let mut applied = apply(store, ready.take_committed_entries());
        node.store().wl().append(ready.entries())?;
        if let Some(state) = ready.hs() {
            node.store().wl().set_hardstate(state.clone());
        }
        let sends = [ready.take_messages(), ready.take_persisted_messages()];
        let mut light = node.advance(ready);
        applied += apply(store, light.take_committed_entries());
        node.advance_apply();
        for message in sends.into_iter().flatten().chain(light.take_messages()) {
            self.inboxes[message.to as usize - 1].push(message);
        }
        let keep_from = node.raft.raft_log.applied.saturating_sub(RETAINED_ENTRIES);
        if keep_from > node.store().first_index()? + RETAINED_ENTRIES {
            node.store().wl().compact(keep_from)?;
        }
        Ok(applied)
    }
}

fn apply(store: &mut Store, entries: Vec<Entry>) -> usize {
    let writes = entries.into_iter().filter(|entry| !entry.data.is_empty());
    writes.fold(0, |count, Entry { mut context, data, .. }| {
        store.apply(Write { session: context.get_u32(), sequence: context.get_u64(), pair: data });
        count + 1
    })
}

impl Cluster for Nodes {
    fn start() -> Result<Self> {
        let logger = slog::Logger::root(slog::Discard, slog::o!());
        let node = |id| {
            let config = Config {
                max_size_per_msg: raft::NO_LIMIT,
                skip_bcast_commit: true,
                ..Config::new(id)
            };
            let storage = MemStorage::new_with_conf_state((vec![1, 2, 3], vec![]));
            Ok((RawNode::new(&config, storage, &logger)?, Store::default()))
        };
        let nodes = (1..=3).map(node).collect::<Result<_>>()?;
        let mut cluster = Self { nodes, inboxes: Default::default() };
        cluster.nodes[0].0.campaign()?;
        cluster.settle()?;
        Ok(cluster)
    }

    fn write(&mut self, workload: &mut Workload, batches: usize) -> Result<usize> {
        let mut answered = 0;
        for _ in 0..batches {
            let writes = workload.next_batch();
            let mut tickets = Vec::with_capacity(writes.size_hint().0 * TICKET_BYTES);
            let entry = |write: Write| {
                tickets.put_u32(write.session);
                tickets.put_u64(write.sequence);
                Entry { data: write.pair, ..Entry::default() }
            };
            let mut entries: Vec<_> = writes.map(entry).collect();
            let mut tickets = Bytes::from(tickets);
            entries.iter_mut().for_each(|entry| entry.context = tickets.split_to(TICKET_BYTES));
            self.nodes[0].0.step(Message {
                msg_type: MessageType::MsgPropose,
                from: 1,
                entries: entries.into(),
                ..Message::default()
            })?;
            answered += self.settle()?;
        }
        Ok(answered)
    }
}
