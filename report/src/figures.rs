//! The figures by which cells are compared, with their confidence intervals.

use quorumbox_model::results::{
    Distribution, LIVE_MEDIAN_NOISE_MS, LIVE_TAIL_NOISE_MS, Latency, Measure, Statistic, can_quote,
};

use super::conclusion::{Basis, Score};
use super::entry::{Entry, is_quoted_as_failed};
use super::estimate::Estimate;

/// A cell in which more than this share fails ranks behind all others: its p99 is a failure.
const MAX_FAILED_SHARE: f64 = 0.01;

impl Basis {
    /// The basis on which all of these cells can be compared.
    pub(crate) fn of<'a>(cells: impl IntoIterator<Item = &'a Entry<'a>>, of: Measure) -> Self {
        let own = |entry: &Entry| match entry.measured() {
            None => Self::Ideal,
            Some(_) if entry.sites_differ(of) => Self::Mean,
            Some(_) => Self::Median,
        };
        let mut bases = cells.into_iter().map(own);
        bases.find(|&basis| basis != Self::Median).unwrap_or(Self::Median)
    }
}

impl Score {
    pub fn is_overloaded(&self) -> bool {
        self.carried_share.is_some()
    }

    /// A sort key that is greater for a cell that fails worse.
    pub(crate) fn severity(&self) -> (bool, f64) {
        (self.is_overloaded(), self.carried_share.map_or(self.failed_share, |share| 1.0 - share))
    }

    /// Its time, if a chart can show it. A mean would not show the failures of a failing cell.
    pub(crate) fn drawn(&self, basis: Basis) -> Option<Estimate> {
        if basis == Basis::Mean { self.healthy() } else { self.time }.filter(|it| it.ms.is_finite())
    }

    pub(crate) fn is_failing(&self) -> bool {
        self.is_overloaded() || self.still_out || self.failed_share > MAX_FAILED_SHARE
    }

    /// Its time, if it has one and is not failing.
    pub fn healthy(&self) -> Option<Estimate> {
        self.time.filter(|_| !self.is_failing())
    }
}

impl<'a> Entry<'a> {
    /// `None` if the cell has nothing of this kind.
    pub(crate) fn score(&self, of: Measure, basis: Basis) -> Option<Score> {
        let (time, failed_share) = match basis {
            Basis::Ideal if of == Measure::Write => {
                (Some(Estimate::exact(self.cell.ideal_ms?)), 0.0)
            }
            Basis::Ideal => return None,
            Basis::Median => (self.median(of), self.latency(of)?.error_share()),
            Basis::Mean => (self.mean(of), self.latency(of)?.error_share()),
        };
        let overloaded = self.is_overloaded_in(of);
        let time = if overloaded { Some(Estimate::INFINITE) } else { time };
        let carried_share = self.carried_share().filter(|_| overloaded);
        let still_out = of == Measure::Write && self.sites_still_out().next().is_some();
        Some(Score { cell: self.number, time, failed_share, carried_share, still_out })
    }

    /// The share of its load that an overloaded cell carries.
    pub(crate) fn carried_share(&self) -> Option<f64> {
        let capacity = self.cell.capacity.as_ref().filter(|_| self.cell.overloaded)?;
        Some(capacity.per_second / self.cell.setup.rate?)
    }

    /// Failover trials have a light load of their own.
    pub(crate) fn is_overloaded_in(&self, of: Measure) -> bool {
        self.cell.overloaded && of.is_of_operations()
    }

    /// Whether the sites that write, or those that read, differ in their medians or ideals.
    pub(crate) fn sites_differ(&self, of: Measure) -> bool {
        let sites = || self.cell.clients.iter().filter(|site| site.share_of(of) > 0.0);
        let ideals: Vec<_> =
            sites().filter_map(|site| site.ideal_ms.map(Estimate::exact)).collect();
        let medians = sites().filter_map(|site| {
            Some(self.with_noise(Estimate::median(site.latency(of)?)?, LIVE_MEDIAN_NOISE_MS))
        });
        let medians: Vec<_> = medians.collect();
        let differ = |all: &[Estimate]| all.iter().any(|a| all.iter().any(|b| a.differs_from(*b)));
        match of {
            Measure::Write => differ(&ideals) || differ(&medians),
            Measure::Read => self.latency(of).is_some() && differ(&ideals) || differ(&medians),
            Measure::Leaderless | Measure::Downtime | Measure::Outage => false,
        }
    }

    fn median(&self, of: Measure) -> Option<Estimate> {
        let median = Estimate::median(self.latency(of)?)?;
        Some(match of {
            Measure::Write | Measure::Read if median.ms.is_finite() => {
                self.with_noise(self.spread(median, of, Statistic::P50), LIVE_MEDIAN_NOISE_MS)
            }
            _ => median,
        })
    }

    /// The p99 of writes or reads.
    pub(crate) fn tail(&self, of: Measure) -> Option<Estimate> {
        let latency = self.latency(of)?;
        if self.cell.overloaded || is_quoted_as_failed(latency, Statistic::P99) {
            return Some(Estimate::INFINITE);
        }
        let interval_ms = self.distribution(of)?.interval_ms(0.99, latency.errors);
        let tail = self.spread(Estimate { ms: latency.p99_ms?, interval_ms }, of, Statistic::P99);
        Some(self.with_noise(tail, LIVE_TAIL_NOISE_MS))
    }

    /// The mean of the successes. The sites' shares are fixed, so differences between sites add
    /// uncertainty only as far as this run's mix of sites departed from those shares.
    fn mean(&self, of: Measure) -> Option<Estimate> {
        let latency = self.latency(of)?;
        if latency.count == 0 {
            return Some(Estimate::INFINITE);
        }
        let ms = latency.mean_ms.filter(|_| can_quote(latency.total(), 0.5))?;
        let (mut squares, mut by_share, mut shares) = (0.0, 0.0, 0.0);
        for site in &self.cell.clients {
            let own = site.latency(of);
            if let Some(&Latency { count, mean_ms: Some(mean_ms), deviation_ms, .. }) = own {
                squares += count as f64 * deviation_ms.unwrap_or(mean_ms).powi(2);
                by_share += site.share_of(of) * mean_ms;
                shares += site.share_of(of);
            }
        }
        let margin = 1.96 * squares.sqrt() / latency.count as f64;
        let stretches = self.stretches(of).iter().filter(|_| self.cell.setup.lossy);
        let parts = self.each_repeat(of).filter_map(|repeat| repeat.mean_ms);
        let parts =
            parts.chain(stretches.map(|stretch| stretch.mean_ms)).chain([by_share / shares]);
        let mean = Estimate::exact(ms).widened(margin, margin).covering(parts);
        Some(self.with_noise(mean, LIVE_MEDIAN_NOISE_MS))
    }

    /// Widened to a percentile's range over the repeats and over the stretches of the recording.
    fn spread(&self, estimate: Estimate, of: Measure, statistic: Statistic) -> Estimate {
        let failed_share = self.latency(of).map_or(0.0, Latency::error_share);
        let among_successes = (statistic.quantile() / (1.0 - failed_share)).min(1.0);
        let stretches = self.stretches(of).iter().map(|it| it.quantile_ms(among_successes, 0));
        estimate.covering(self.each_repeat(of).filter_map(|it| statistic.of(it)).chain(stretches))
    }

    /// The recording in consecutive periods. One lost packet delays many operations in a row, so
    /// they vary more than independent samples would. Empty if they differ only because of faults.
    fn stretches(&self, of: Measure) -> &'a [Distribution] {
        let by_chance = self.cell.setup.lossy || self.faults().is_empty();
        self.distribution(of).filter(|_| by_chance).map_or(&[], |all| &all.stretches[..])
    }

    /// Widens a live figure's interval to at least the host's timing noise.
    fn with_noise(&self, estimate: Estimate, noise_ms: f64) -> Estimate {
        if self.simulated() { estimate } else { estimate.widened(noise_ms, noise_ms) }
    }
}
