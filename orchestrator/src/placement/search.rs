//! Enumerates every placement, and keeps those that no other with the same size and leader beats
//! both before and after a failure.
//!
//! There are millions, so each must take nanoseconds: the candidates are sorted once by distance
//! from each leader, and a placement is a bit mask in each of those orders.

use std::time::Duration;

use quorumbox_node::Quorum;

use super::{Criteria, FailureDomain, MAX_CANDIDATES, Objective};

pub(super) struct SearchResult {
    /// The region of each node, the leader's first.
    pub(super) contenders: Vec<Vec<usize>>,
    /// The placement whose slowest write after a failure is least. `None` if none survives one.
    pub(super) nearest: Option<Vec<usize>>,
}

/// Times are whole nanoseconds, so that equal ones tie.
type Nanos = u64;

/// The distances from a leader in one candidate region.
struct LeaderView {
    /// Nearest first: each candidate, and when a copy there is durable.
    order: Vec<(usize, Nanos)>,
    /// By candidate, its bit in that order.
    bits: Vec<u64>,
    /// The clients' round trip to here: by the objective, and the worst client's.
    client_rtt: [Nanos; 2],
}

#[derive(Clone)]
struct Best {
    /// The write after the worst failure: by the objective, and the worst client's.
    after: [Nanos; 2],
    /// Candidates, in rising order.
    nodes: Vec<usize>,
}

struct Search<'a> {
    criteria: &'a Criteria,
    views: Vec<LeaderView>,
    required: u64,
    max_write: Nanos,
    size: usize,
    nodes: Vec<usize>,
    /// The candidates in `nodes`, each once.
    used: Vec<usize>,
    /// By candidate: its nodes, and how many of them a failure takes.
    counts: [(usize, usize); MAX_CANDIDATES],
    /// Indexed by leader, then by the position in its order of the replica that a commit waits for.
    best: Vec<Vec<Option<Best>>>,
    /// The least time for the worst client after a failure, then before one, and the placement.
    nearest: Option<([Nanos; 2], Vec<usize>)>,
}

pub(super) fn search(criteria: &Criteria) -> SearchResult {
    let candidates = &criteria.candidates;
    let is_required = |at: &usize| criteria.required.contains(&candidates[*at]);
    let mut search = Search {
        criteria,
        views: candidates.iter().map(|&leader| LeaderView::new(criteria, leader)).collect(),
        required: (0..candidates.len()).filter(is_required).map(|at| 1 << at).sum(),
        max_write: criteria.max_write.map_or(Nanos::MAX, nanos),
        size: 0,
        nodes: Vec::new(),
        used: Vec::new(),
        counts: [(0, 0); MAX_CANDIDATES],
        best: Vec::new(),
        nearest: None,
    };
    let mut contenders = Vec::new();
    for &size in &criteria.sizes {
        search.size = size;
        search.best = vec![vec![None; candidates.len()]; candidates.len()];
        search.place_from(0);
        contenders.extend((0..candidates.len()).flat_map(|leader| search.undominated(leader)));
    }
    SearchResult { contenders, nearest: search.nearest.map(|(_, nodes)| nodes) }
}

fn nanos(time: Duration) -> Nanos {
    time.as_nanos() as Nanos
}

impl LeaderView {
    fn new(criteria: &Criteria, leader: usize) -> Self {
        let copies = criteria
            .candidates
            .iter()
            .map(|&region| nanos(criteria.rtt(leader, region) + criteria.fsync));
        let mut order: Vec<_> = copies.enumerate().collect();
        order.sort_by_key(|&(_, time)| time);
        let mut bits = vec![0; order.len()];
        order.iter().enumerate().for_each(|(place, &(candidate, _))| bits[candidate] = 1 << place);
        let client_rtt =
            |objective| (criteria.client_rtt_ms(leader, objective) * 1e6).round() as Nanos;
        Self { order, bits, client_rtt: [criteria.objective, Objective::Worst].map(client_rtt) }
    }
}

impl Search<'_> {
    /// Completes `nodes` in every way that uses only the candidates from `first` on.
    fn place_from(&mut self, first: usize) {
        let left = self.size - self.nodes.len();
        let still_required = self.required.checked_shr(first as u32).unwrap_or(0);
        if still_required.count_ones() as usize > left {
            return;
        }
        if left == 0 {
            return self.evaluate();
        }
        let spare = self.size - Quorum::majority_size(self.size);
        let last = (first + still_required.trailing_zeros() as usize).min(self.views.len() - 1);
        for candidate in first..=last {
            let before = self.nodes.len();
            self.used.push(candidate);
            for count in 1..=left {
                let taken = self.criteria.survive.nodes_lost(count);
                if taken > spare {
                    break;
                }
                self.nodes.push(candidate);
                self.counts[candidate] = (count, taken);
                self.place_from(candidate + 1);
            }
            self.used.pop();
            self.nodes.truncate(before);
        }
    }

    fn evaluate(&mut self) {
        let mut waits_for = [0u8; MAX_CANDIDATES];
        let mut after = [0; 2];
        let bound =
            self.max_write.max(self.nearest.as_ref().map_or(Nanos::MAX, |(least, _)| least[0]));
        for (&leader, waits_for) in self.used.iter().zip(&mut waits_for) {
            let view = &self.views[leader];
            let [healthy, degraded] = self.commit(leader);
            *waits_for = healthy as u8;
            after = [0, 1].map(|by| after[by].max(view.client_rtt[by] + view.order[degraded].1));
            if after[1] > bound {
                return;
            }
        }
        for (&leader, &waits_for) in self.used.iter().zip(&waits_for) {
            let (view, waits_for) = (&self.views[leader], usize::from(waits_for));
            if after[1] <= self.max_write {
                let best = &mut self.best[leader][waits_for];
                if best.as_ref().is_none_or(|best| after < best.after) {
                    *best = Some(Best { after, nodes: self.nodes.clone() });
                }
            }
            let times = [after[1], view.client_rtt[0] + view.order[waits_for].1];
            if self.nearest.as_ref().is_none_or(|(least, _)| times < *least) {
                self.nearest = Some((times, self.led_by(leader, &self.nodes)));
            }
        }
    }

    /// The position, in a leader's order, of the replica that a commit waits for: with no failure,
    /// and after the worst failure that the leader survives. The worst is the one that takes down
    /// the most replicas of the healthy quorum.
    fn commit(&self, leader: usize) -> [usize; 2] {
        let view = &self.views[leader];
        let mut ahead: u64 = self.used.iter().map(|&candidate| view.bits[candidate]).sum();
        let (mut place, mut copies, mut most_taken) = (0, 1, 0);
        let mut gather = |needed: usize| {
            while copies < needed {
                place = ahead.trailing_zeros() as usize;
                ahead &= ahead - 1;
                let candidate = view.order[place].0;
                let (mut count, mut taken) = self.counts[candidate];
                if candidate == leader {
                    taken = taken.min(FailureDomain::Zone.nodes_lost(count)).min(count - 1);
                    count -= 1;
                }
                copies += count;
                most_taken = most_taken.max(taken);
            }
            (place, most_taken)
        };
        let quorum = Quorum::majority_size(self.size);
        let (healthy, taken) = gather(quorum);
        [healthy, gather(quorum + taken).0]
    }

    /// This leader's placements, each slower than the one before and better after a failure.
    fn undominated(&self, leader: usize) -> Vec<Vec<usize>> {
        let commits = self.views[leader].order.iter().map(|&(_, time)| time);
        let mut all: Vec<_> = commits
            .zip(&self.best[leader])
            .filter_map(|(time, best)| Some((time, best.as_ref()?)))
            .collect();
        all.sort_by_key(|(time, best)| (*time, best.after));
        let mut least = Nanos::MAX;
        all.retain(|(_, best)| {
            let better = best.after[0] < least;
            least = least.min(best.after[0]);
            better
        });
        all.into_iter().map(|(_, best)| self.led_by(leader, &best.nodes)).collect()
    }

    /// Regions, the leader's first and the others by their distance from it.
    fn led_by(&self, leader: usize, nodes: &[usize]) -> Vec<usize> {
        let mut nodes = nodes.to_vec();
        nodes.sort_by_key(|&candidate| (candidate != leader, self.views[leader].bits[candidate]));
        nodes.into_iter().map(|candidate| self.criteria.candidates[candidate]).collect()
    }
}
