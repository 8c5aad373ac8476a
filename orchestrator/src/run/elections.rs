//! Figures about leadership: failover trials, and elections that no fault caused.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use quorumbox_engine::experiment::{InjectedFault, Observations, Trial};
use quorumbox_model::cell::Cell;
use quorumbox_model::results::analysis::{Count, settling};
use quorumbox_model::results::{
    BudgetSpent, FailoverSummary, NeedlessElections, SiteFailover, millis,
};
use quorumbox_node::Time;

/// The distributions over a cell's trials.
#[derive(Default)]
pub(super) struct FailoverTally {
    pub(super) leaderless: Count,
    pub(super) outage: Count,
    pub(super) downtime: Count,
    sites: BTreeMap<usize, Count>,
    trials: u64,
    split_votes: u64,
    over_budget: bool,
}

impl FailoverTally {
    pub(super) fn of<'a>(clusters: impl IntoIterator<Item = &'a Observations>) -> Self {
        let mut tally = Self::default();
        for cluster in clusters {
            tally.over_budget |= cluster.trials_over_budget > 0;
            cluster.trials.iter().for_each(|trial| tally.add(trial));
        }
        tally
    }

    fn add(&mut self, trial: &Trial) {
        self.leaderless.add(trial.leaderless);
        let outages = trial.outages.iter().map(|&(_, outage)| outage);
        if let Some(worst) = outages.max_by_key(|outage| outage.unwrap_or(Duration::MAX)) {
            self.outage.add(worst);
        }
        for &(site, outage) in &trial.outages {
            self.sites.entry(site).or_default().add(outage);
        }
        self.downtime.add(trial.downtime);
        self.trials += 1;
        self.split_votes += u64::from(trial.split_vote);
    }

    pub(super) fn summary(
        &self,
        cell: &Cell,
        clusters: usize,
        has_terms: bool,
    ) -> Option<FailoverSummary> {
        let failover = cell.failover.as_ref()?;
        let name = |site: usize| cell.topology.clients[site].name.clone();
        let timed = |(&site, outage): (_, &Count)| SiteFailover {
            place: name(site),
            outage: outage.latency(),
        };
        let was_cut_off =
            |site: &usize| self.sites.get(site).is_none_or(|it| it.latency().total() < self.trials);
        (self.trials > 0).then(|| FailoverSummary {
            fault: failover.describe(),
            trials: self.trials,
            budget_spent: failover.budget.filter(|_| self.over_budget).map(|budget| BudgetSpent {
                budget_ms: millis(budget),
                trials_asked: failover.trials as u64,
            }),
            clusters,
            leaderless: self.leaderless.latency(),
            outage: self.outage.latency(),
            clients: self.sites.iter().map(timed).collect(),
            cut_off: cell.writing_sites().into_iter().filter(was_cut_off).map(name).collect(),
            downtime: self.downtime.latency(),
            split_votes: has_terms.then(|| self.split_votes as f64 / self.trials as f64),
        })
    }
}

pub(super) fn won_in(observations: &Observations, period: &Range<Time>) -> u64 {
    observations.elections.iter().filter(|won| period.contains(&won.at)).count() as u64
}

/// `None` if no part of any recording was free of faults.
pub(super) fn needless<'a>(
    cell: &Cell,
    election_timeout: Range<Duration>,
    recordings: impl IntoIterator<Item = &'a Observations>,
) -> Option<NeedlessElections> {
    // A fault may cause an election until TCP has recovered, which by its backoff takes as long as
    // the fault lasted, and then for this long.
    let grace_period = settling(election_timeout.end, cell.topology.slowest_rtt());
    let (mut count, mut observed) = (0, Duration::ZERO);
    for observations in recordings {
        let end = observations.recording.end;
        let disturbances = observations.faults.iter().map(|InjectedFault { during, .. }| {
            during.start..during.end + (during.end - during.start) + grace_period
        });
        let mut calm_from = observations.recording.start;
        for disturbed in disturbances.chain(std::iter::once(end..end)) {
            let calm = calm_from..disturbed.start.min(end);
            count += won_in(observations, &calm);
            observed += calm.end - calm.start;
            calm_from = calm_from.max(disturbed.end);
        }
    }
    let hours = observed.as_secs_f64() / 3600.0;
    (observed >= election_timeout.start).then(|| NeedlessElections {
        count,
        observed_ms: millis(observed),
        per_hour: count as f64 / hours,
        per_hour_at_most: poisson_upper_bound(count) / hours,
    })
}

/// The mean under which `count` or fewer events have a chance of 5%.
fn poisson_upper_bound(count: u64) -> f64 {
    let chance_of_so_few = |mean: f64| {
        let log_terms = (1..=count).scan(-mean, |log_term, k| {
            *log_term += (mean / k as f64).ln();
            Some(*log_term)
        });
        log_terms.chain([-mean]).map(f64::exp).sum::<f64>()
    };
    let (mut low, mut high) = (count as f64, 3.0 * count as f64 + 5.0);
    while high - low > 1e-6 {
        let middle = low.midpoint(high);
        *(if chance_of_so_few(middle) > 0.05 { &mut low } else { &mut high }) = middle;
    }
    high
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_poisson_bound_is_half_the_chi_squared_point() {
        for (count, bound) in [(0, 2.996), (1, 4.744), (10, 16.962), (100, 118.079)] {
            assert!((poisson_upper_bound(count) - bound).abs() < 1e-3, "{count}");
        }
    }
}
