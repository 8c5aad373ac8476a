//! Changes of membership, made as a careful operator would: one at a time, and with a new voter
//! serving as a learner until it has caught up.

use std::collections::{BTreeSet, VecDeque};

use quorumbox_model::cell::Topology;
use quorumbox_node::{Command, NodeId, Time};

use super::context::Context;
use super::view::CatchUp;

#[derive(Clone, Copy)]
pub(super) enum Change {
    Add(NodeId),
    Promote(NodeId),
    Remove(NodeId),
    Replace { old: NodeId, new: NodeId },
}

impl Change {
    pub(super) fn describe(self, topology: &Topology) -> String {
        let placed = |node| format!("{node} in {}", topology.node(node).place);
        match self {
            Self::Add(node) => format!("add {} as a learner", placed(node)),
            Self::Promote(node) => format!("promote {node}"),
            Self::Remove(node) => format!("remove {node}"),
            Self::Replace { old, new } => format!("replace {old} with {}", placed(new)),
        }
    }
}

pub(super) struct Membership {
    /// The membership that the cluster has, or is being moved to.
    voters: BTreeSet<NodeId>,
    learners: BTreeSet<NodeId>,
    under_way: Option<UnderWay>,
    waiting: VecDeque<Change>,
}

#[derive(Default)]
struct UnderWay {
    /// A node that runs on until the cluster no longer needs its vote.
    leaving: Option<NodeId>,
    catch_up: CatchUp,
    admit_again: Time,
    finish_again: Time,
}

impl Membership {
    pub(super) fn new(voters: &[NodeId]) -> Self {
        let voters = voters.iter().copied().collect();
        Self { voters, learners: BTreeSet::new(), under_way: None, waiting: VecDeque::new() }
    }

    pub(super) fn voters(&self) -> impl Iterator<Item = NodeId> + '_ {
        self.voters.iter().copied()
    }

    pub(super) fn all(&self) -> impl Iterator<Item = NodeId> + '_ {
        self.voters().chain(self.learners.iter().copied())
    }

    /// The nodes that should be running, faults apart.
    pub(super) fn hosted(&self) -> impl Iterator<Item = NodeId> + '_ {
        self.all().chain(self.under_way.as_ref().and_then(|change| change.leaving))
    }

    pub(super) fn is_steady(&self) -> bool {
        self.under_way.is_none() && self.waiting.is_empty()
    }

    pub(super) fn request(&mut self, change: Change) {
        self.waiting.push_back(change);
    }

    /// `None` if the change does not fit the members, or would leave them with no quorum for good.
    fn begin(&mut self, change: Change) -> Option<UnderWay> {
        let mut under_way = UnderWay::default();
        match change {
            Change::Add(new) | Change::Replace { new, .. }
                if self.all().any(|node| node == new) =>
            {
                return None;
            }
            Change::Add(node) => _ = self.learners.insert(node),
            Change::Promote(node) => _ = self.voters.insert(self.learners.take(&node)?),
            Change::Remove(node) if self.voters().eq([node]) => return None,
            Change::Remove(node) => {
                under_way.leaving = Some(self.voters.take(&node).or(self.learners.take(&node))?)
            }
            Change::Replace { old, .. } if self.voters.len() < 3 && self.voters.contains(&old) => {
                return None;
            }
            Change::Replace { old, new } => {
                self.voters.take(&old).or(self.learners.take(&old))?;
                self.voters.insert(new);
            }
        }
        Some(under_way)
    }
}

impl Context<'_> {
    pub(super) fn pursue_membership(&mut self) {
        while !self.members.is_steady() {
            if let Some(mut change) = self.members.under_way.take() {
                if !self.pursue(&mut change) {
                    self.members.under_way = Some(change);
                    return;
                }
            } else if let Some(change) = self.members.waiting.pop_front() {
                self.members.under_way = self.members.begin(change);
                if self.members.under_way.is_none() {
                    let change = change.describe(&self.cell.topology);
                    self.findings.remark(format!(
                        "Could not {change}: the membership of the moment did not allow it."
                    ));
                }
                self.view.forget_statuses();
            }
            self.reconcile();
        }
    }

    /// Whether the cluster has the wanted membership.
    fn pursue(&mut self, change: &mut UnderWay) -> bool {
        self.survey();
        let Some((leader, status)) = self.view.leader_status() else { return false };
        let (present, wanted) = (&status.members, &self.members);
        if !present.outgoing.is_empty() {
            return false;
        }
        let same = |present: &[NodeId], wanted: &BTreeSet<NodeId>| {
            present.len() == wanted.len() && present.iter().all(|node| wanted.contains(node))
        };
        if same(&present.voters, &wanted.voters) && same(&present.learners, &wanted.learners) {
            return true;
        }
        let newcomers: Vec<_> =
            wanted.voters().filter(|node| !present.voters.contains(node)).collect();
        let learners = wanted.learners.iter().copied();
        if !newcomers.iter().all(|node| present.learners.contains(node)) {
            let command = Command::Reconfigure {
                voters: present.voters.clone(),
                learners: learners.chain(newcomers).collect(),
            };
            self.nudge(&mut change.admit_again, leader, command);
        } else if change.catch_up.reached(&self.view, newcomers.into_iter()) {
            let command = Command::Reconfigure {
                voters: wanted.voters().collect(),
                learners: learners.collect(),
            };
            self.nudge(&mut change.finish_again, leader, command);
        }
        false
    }
}
