//! Builds test clusters of Raft, in which [`Safety`] checks every turn of every node.

use std::time::Duration;

pub(super) use quorumbox_node::client::Answer;
pub(super) use quorumbox_node::raft::*;
pub(super) use quorumbox_node::*;

use crate::cluster::Checker;
pub(super) use crate::cluster::{N1, N2, N3, N4, N5, found};

pub(super) type Cluster = crate::cluster::Cluster<Raft>;
pub(super) type Packet = crate::cluster::Packet<Message>;

pub(super) fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

pub(super) fn put(key: &str, value: &str) -> Request {
    Request::new(key.to_owned(), Operation::Put(value.to_owned().into()))
}

pub(super) fn get(key: &str) -> Request {
    Request::new(key.to_owned(), Operation::Get)
}

impl Checker<Raft> for Safety {
    fn restarted(&mut self, node: NodeId) {
        Safety::restarted(self, node);
    }

    fn after_turn(&mut self, raft: &Raft) {
        self.observe(raft).unwrap_or_else(|violation| panic!("{violation}"));
    }
}

impl Packet {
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

impl Cluster {
    pub(super) fn new(size: usize, tweak: impl FnOnce(&mut Config)) -> Self {
        let mut config = Config::new((0..size).map(NodeId::at).collect());
        #[cfg(feature = "planted-bugs")]
        (config.planted_bug = super::planted::PLANTED_BUG.get());
        tweak(&mut config);
        let mut cluster = Self::empty(config);
        cluster.checker = Some(Box::new(Safety::default()));
        (0..size).for_each(|_| _ = cluster.add_node());
        cluster
    }

    /// A cluster that n1 leads in term 1.
    pub(super) fn led(size: usize, tweak: impl FnOnce(&mut Config)) -> Self {
        let mut cluster = Self::new(size, tweak);
        cluster.elect(N1);
        cluster
    }

    /// The leader with the latest term.
    pub(super) fn leader(&self) -> Option<NodeId> {
        let leads = |&id: &NodeId| self.is_up(id) && self.status(id).role == Role::Leader;
        self.ids().into_iter().filter(leads).max_by_key(|&id| self.status(id).term)
    }

    pub(super) fn elect(&mut self, id: NodeId) {
        self.command(id, Command::Campaign);
        assert_eq!(self.status(id).role, Role::Leader);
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
        self.add_client(quorumbox_node::client::Duplicates::Ignored, policy)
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

    /// Waits until the leader's members that are up have all applied its whole log, identically.
    pub(super) fn converge(&mut self) {
        self.run_until(|cluster| {
            let Some(leader) = cluster.leader().map(|id| cluster.status(id)) else { return false };
            let Members { voters, outgoing, learners } = leader.members;
            let mut up =
                [voters, outgoing, learners].into_iter().flatten().filter(|&id| cluster.is_up(id));
            leader.last_applied == leader.last_index
                && up.all(|id| cluster.status(id).digests == leader.digests)
        });
    }
}

/// Raft as in the paper, with neither pre-vote nor check-quorum.
pub(super) fn plain(config: &mut Config) {
    (config.pre_vote, config.check_quorum) = (false, false);
}
