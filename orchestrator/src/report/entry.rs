//! One cell as a report sees it: its name, and its figures with the caveats that go with them.

use super::estimate::Estimate;
use super::text;
use crate::results::{
    CellFiles, CellSummary, Distribution, DurableCopy, Engine, FailoverSummary, FaultSummary,
    Latency, Measure, Measured, MeasuredClient, RunInfo, Statistic,
};

/// The marks on figures, which the notes under a table explain.
pub(crate) const LOWER_BOUND: char = '≥';
pub(crate) const APPROXIMATE: char = '~';
pub(crate) const HIDDEN_BY_ERRORS: char = '!';
pub(crate) const SITE_AVERAGE: char = '†';

pub(crate) struct Entry<'a> {
    pub cell: &'a CellSummary,
    /// `None` for a prediction.
    pub run: Option<&'a RunInfo>,
    pub files: Option<&'a CellFiles>,
    pub label: String,
    /// Its position in the study, which gives it its colour.
    pub number: usize,
    /// One for each of the study's facets.
    pub values: Vec<String>,
}

impl<'a> Entry<'a> {
    pub(crate) fn new(
        number: usize,
        cell: &'a CellSummary,
        run: Option<&'a RunInfo>,
        files: Option<&'a CellFiles>,
    ) -> Self {
        Self { cell, run, files, number, label: String::new(), values: Vec::new() }
    }

    pub(crate) fn measured(&self) -> Option<&'a Measured> {
        self.cell.measured.as_ref()
    }

    pub(crate) fn trusted(&self) -> bool {
        self.measured().is_none_or(|measured| measured.trusted)
    }

    pub(crate) fn closed_loop(&self) -> bool {
        self.cell.setup.rate.is_none()
    }

    pub(crate) fn faults(&self) -> &'a [FaultSummary] {
        self.measured().map_or(&[], |measured| &measured.faults)
    }

    pub(crate) fn failover(&self) -> Option<&'a FailoverSummary> {
        self.measured()?.failover.as_ref()
    }

    pub(crate) fn distribution(&self, tag: &str) -> Option<&'a Distribution> {
        self.files?.distributions.get(tag)
    }

    pub(crate) fn marked_label(&self) -> String {
        format!("{}{}", self.label, if self.trusted() { "" } else { " (untrusted)" })
    }

    /// The least and the greatest median of the repeats.
    pub(crate) fn repeats(&self, of: Measure) -> Option<[f64; 2]> {
        text::extent(self.each_repeat(of).filter_map(|latency| latency.p50_ms))
    }

    fn each_repeat(&self, of: Measure) -> impl Iterator<Item = &'a Latency> + use<'a> {
        let repeats = self.measured().into_iter().flat_map(|measured| &measured.repeats);
        repeats.filter_map(move |repeat| {
            if of == Measure::Write { &repeat.write } else { &repeat.read }.as_ref()
        })
    }

    /// The recording in stretches of time. One lost packet delays many operations in a row, so the
    /// stretches vary more than independent samples would. Faults make them vary by design.
    fn stretches(&self, of: Measure) -> &'a [Distribution] {
        let by_chance = self.cell.setup.lossy || self.faults().is_empty();
        self.distribution(of.name()).filter(|_| by_chance).map_or(&[], |all| &all.stretches[..])
    }

    /// The copy whose arrival completes a write.
    pub(crate) fn awaited(&self) -> Option<&'a DurableCopy> {
        self.cell.copies.get(self.cell.quorum.checked_sub(1)?)
    }

    /// Where that copy is: its region, or its zone if the nodes share a region. `None` if its place
    /// makes no difference.
    pub(crate) fn awaited_place(&self) -> Option<&'a str> {
        let (awaited, copies) = (self.awaited()?, &self.cell.copies);
        if copies.iter().any(|copy| copy.region() != awaited.region()) {
            return Some(awaited.region());
        }
        let apart = copies.iter().any(|copy| copy.place != awaited.place);
        (apart && awaited.rtt_ms > 0.0).then_some(awaited.place.as_str())
    }

    /// The longest gap in writes, which means nothing in a cell that had none to make.
    pub(crate) fn longest_outage_ms(&self) -> Option<f64> {
        let measured = self.measured()?;
        measured.write.as_ref().map(|_| measured.longest_outage_ms)
    }

    /// That copy's node and place.
    pub(crate) fn awaited_name(&self) -> Option<String> {
        self.awaited().map(|copy| format!("{} ({})", copy.node, copy.place))
    }

    /// Whether anything happened that a timeline would show.
    pub(crate) fn eventful(&self) -> bool {
        self.measured().is_some_and(|it| it.new_leaders > 0 || !it.faults.is_empty())
    }

    pub(crate) fn simulated(&self) -> bool {
        self.run.is_some_and(|run| run.engine == Engine::Sim)
    }

    /// Whether its tails come from a model of what TCP does about lost packets.
    pub(crate) fn approximate_tails(&self) -> bool {
        self.cell.setup.lossy && self.run.is_none_or(|run| run.engine != Engine::Packet)
    }

    pub(crate) fn several_sites(&self) -> bool {
        self.cell.clients.len() > 1
    }

    pub(crate) fn latency(&self, of: Measure) -> Option<&'a Latency> {
        match of {
            Measure::Write => self.measured()?.write.as_ref(),
            Measure::Read => self.measured()?.read.as_ref(),
            Measure::Leaderless => Some(&self.failover()?.leaderless),
            Measure::Outage => Some(&self.failover()?.outage),
        }
    }

    pub(crate) fn predicted(&self, of: Measure) -> Option<&'a Latency> {
        let quorums = self.cell.leaderless.as_ref()?;
        match of {
            Measure::Write => Some(&quorums.predicted_write),
            Measure::Read => Some(&quorums.predicted_read),
            Measure::Leaderless | Measure::Outage => None,
        }
    }

    /// Successful operations a second.
    pub(crate) fn throughput(&self) -> Option<f64> {
        let measured = self.measured()?;
        Some(measured.write.iter().chain(&measured.read).map(|of| of.per_second).sum())
    }

    /// The client sites' medians, averaged by their shares as the ideal is, since the median of a
    /// mixture jumps from one site to another. `None` unless there are several and each has one.
    pub(crate) fn site_average(&self, of: Measure) -> Option<Estimate> {
        if !self.several_sites() || matches!(of, Measure::Leaderless | Measure::Outage) {
            return None;
        }
        let mut sites = Vec::new();
        for client in &self.cell.clients {
            if let Some(latency) = client.measured.as_ref().and_then(|site| operations(site, of)) {
                sites.push((Estimate::median(latency)?, client.share_of(of)));
            }
        }
        Estimate::mean(&sites)
    }

    /// The figure by which cells are compared: the median, or with several sites their average. Its
    /// interval takes in the spread between repeats and between stretches of time. For a
    /// prediction's writes, the ideal.
    pub(crate) fn typical(&self, of: Measure) -> Option<Estimate> {
        if self.measured().is_none() {
            return (of == Measure::Write).then(|| Estimate::exact(self.cell.ideal_ms));
        }
        let latency = self.latency(of)?;
        let pooled = Estimate::median(latency)?;
        if matches!(of, Measure::Leaderless | Measure::Outage) {
            return Some(pooled);
        }
        let (repeats, stretches) = (self.each_repeat(of), self.stretches(of).iter());
        if self.several_sites() {
            // Only pooled figures are kept of the parts, and of those the mean does not jump.
            let stretches = stretches.filter(|_| self.cell.setup.lossy).map(|part| part.mean_ms);
            let means = repeats.filter_map(|part| part.mean_ms).chain(stretches);
            return Some(self.site_average(of)?.spread(latency.mean_ms?, means));
        }
        let medians = stretches.map(|part| part.quantile_ms(0.5));
        Some(pooled.spread(pooled.ms, repeats.filter_map(|part| part.p50_ms).chain(medians)))
    }

    /// The p99 of writes or reads, with an interval that takes in the same spreads.
    pub(crate) fn tail(&self, of: Measure) -> Option<Estimate> {
        let ms = self.latency(of).filter(|latency| !latency.errors_hide(0.99))?.p99_ms?;
        let tail = Estimate { ms, interval_ms: self.distribution(of.name())?.interval_ms(0.99) };
        let stretches = self.stretches(of).iter().map(|part| part.quantile_ms(0.99));
        Some(tail.spread(ms, self.each_repeat(of).filter_map(|part| part.p99_ms).chain(stretches)))
    }

    /// The median for a table, which expectations are held against: the sites' average where there
    /// is one, and otherwise that of all operations.
    pub(crate) fn marked_median(&self, of: Measure) -> Option<String> {
        match self.site_average(of) {
            Some(average) => Some(format!("{}{SITE_AVERAGE}", text::ms(average.ms))),
            None => flagged(self.latency(of)?, Statistic::P50),
        }
    }

    /// A statistic of writes or reads in milliseconds, with its marks.
    pub(crate) fn marked(&self, latency: &Latency, statistic: Statistic) -> Option<String> {
        let figure = self.marked_failover(latency, statistic)?;
        let bound = statistic.is_tail() && self.cell.setup.constant_delays;
        Some(if bound { format!("{LOWER_BOUND}{figure}") } else { figure })
    }

    /// As [`Self::marked`], for failovers, to which random timeouts always give a real tail.
    pub(crate) fn marked_failover(&self, times: &Latency, statistic: Statistic) -> Option<String> {
        let figure = flagged(times, statistic)?;
        let approximate = statistic.is_tail() && self.approximate_tails();
        Some(if approximate { format!("{APPROXIMATE}{figure}") } else { figure })
    }
}

/// A client site's writes, or else its reads.
pub(crate) fn operations(site: &MeasuredClient, of: Measure) -> Option<&Latency> {
    if of == Measure::Write { &site.write } else { &site.read }.as_ref()
}

/// A statistic in milliseconds, marked if errors hide it.
pub(crate) fn flagged(latency: &Latency, statistic: Statistic) -> Option<String> {
    let mut figure = text::ms(statistic.of(latency)?);
    if latency.errors_hide(statistic.quantile()) {
        figure.push(HIDDEN_BY_ERRORS);
    }
    Some(figure)
}
