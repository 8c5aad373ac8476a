//! Quorum rules. Commits, elections, reads, leases and consistency levels all use this one type.

use smallvec::SmallVec;

use crate::{Consistency, NodeId};

/// A predicate on sets of nodes: some thresholds, all of which must hold. Joint consensus and
/// `EACH_QUORUM` have more than one.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Quorum(SmallVec<[Threshold; 1]>);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Threshold {
    /// Never zero. If it exceeds the number of nodes, the quorum cannot be met.
    needed: usize,
    /// Sorted, with no duplicates.
    nodes: SmallVec<[NodeId; 8]>,
}

impl Quorum {
    pub fn majority_size(nodes: usize) -> usize {
        nodes / 2 + 1
    }

    /// A majority of no nodes cannot be met.
    pub fn majority(nodes: impl IntoIterator<Item = NodeId>) -> Self {
        Self::new(Self::majority_size, nodes)
    }

    pub fn at_least(needed: usize, nodes: impl IntoIterator<Item = NodeId>) -> Self {
        Self::new(|_| needed, nodes)
    }

    fn new(needed: impl Fn(usize) -> usize, nodes: impl IntoIterator<Item = NodeId>) -> Self {
        let mut nodes = SmallVec::<[NodeId; 8]>::from_iter(nodes);
        nodes.sort_unstable();
        nodes.dedup();
        match needed(nodes.len()) {
            0 => Self(SmallVec::new()),
            needed => Self(SmallVec::from_buf([Threshold { needed, nodes }])),
        }
    }

    /// The quorum that is met when both are.
    pub fn and(mut self, other: Self) -> Self {
        self.0.extend(other.0);
        self
    }

    /// For each threshold, how many nodes it needs and which nodes count, sorted by id.
    #[inline]
    pub fn thresholds(&self) -> impl Iterator<Item = (usize, &[NodeId])> {
        self.0.iter().map(|threshold| (threshold.needed, &threshold.nodes[..]))
    }

    #[inline]
    pub fn is_met(&self, has: impl Fn(NodeId) -> bool) -> bool {
        self.thresholds()
            .all(|(needed, nodes)| nodes.iter().filter(|&&node| has(node)).count() >= needed)
    }

    /// The least value such that the nodes at or below it meet the quorum, such as the time of the
    /// deciding acknowledgement. `None` if the quorum cannot be met, or needs no node.
    pub fn earliest<T: Ord + Copy>(&self, at: impl Fn(NodeId) -> T) -> Option<T> {
        let mut earliest = None;
        for (needed, nodes) in self.thresholds() {
            let mut values = SmallVec::<[T; 8]>::new();
            nodes.iter().for_each(|&node| values.push(at(node)));
            values.sort_unstable();
            earliest = earliest.max(Some(*values.get(needed - 1)?));
        }
        earliest
    }

    /// The greatest value that a quorum has reached, such as a commit index. `None` as for
    /// [`earliest`](Self::earliest).
    pub fn highest<T: Ord + Copy>(&self, reached: impl Fn(NodeId) -> T) -> Option<T> {
        self.earliest(|node| std::cmp::Reverse(reached(node))).map(|highest| highest.0)
    }

    /// The nodes needed, summed over the thresholds.
    pub fn size(&self) -> usize {
        self.thresholds().map(|(needed, _)| needed).sum()
    }

    /// How many nodes may fail, whichever they are. Zero if the quorum cannot be met, and
    /// `usize::MAX` if it needs no node.
    pub fn failures_tolerated(&self) -> usize {
        let spare = self.thresholds().map(|(needed, nodes)| nodes.len().saturating_sub(needed));
        spare.min().unwrap_or(usize::MAX)
    }
}

impl Consistency {
    /// The quorum that this level needs among `replicas`, each given with its region, for a
    /// coordinator in `local_region`. `EachQuorum` has its thresholds in order of region.
    pub fn quorum(
        self,
        local_region: u16,
        replicas: impl Iterator<Item = (NodeId, u16)> + Clone,
    ) -> Quorum {
        let all = replicas.clone().map(|(node, _)| node);
        let majority_in = |region| {
            Quorum::majority(replicas.clone().filter(|r| r.1 == region).map(|(node, _)| node))
        };
        match self {
            Self::Count(count) => Quorum::at_least(usize::from(count).max(1), all),
            Self::Quorum => Quorum::majority(all),
            Self::All => Quorum::new(|replicas| replicas, all),
            Self::LocalQuorum => majority_in(local_region),
            Self::EachQuorum => {
                let mut regions: SmallVec<[u16; 8]> = replicas.clone().map(|r| r.1).collect();
                regions.sort_unstable();
                regions.dedup();
                regions.into_iter().map(majority_in).fold(Quorum(SmallVec::new()), Quorum::and)
            }
        }
    }
}
