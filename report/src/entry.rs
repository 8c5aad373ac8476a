//! One cell of a report: its name, and its figures with their caveats.

use quorumbox_model::results::analysis::CERTAIN_STOP;
use quorumbox_model::results::{
    CellFiles, CellSummary, Distribution, DurableCopy, Engine, FailoverSummary, FaultSummary,
    Latency, Measure, Measured, NeedlessElections, OldMeaning, Promise, RunInfo, SAMPLES_BEYOND,
    Statistic, Survives, can_quote, millis,
};

use super::estimate::Estimate;
use super::text;

/// The marks on figures, which the notes under a table explain.
pub(crate) const LOWER_BOUND: char = '≥';
pub(crate) const APPROXIMATE: char = '~';
pub(crate) const FAILED: char = '∞';
pub(crate) const SUCCESSES_ONLY: char = '!';

pub(crate) struct Entry<'a> {
    pub cell: &'a CellSummary,
    /// `None` for a prediction.
    pub run: Option<&'a RunInfo>,
    pub files: Option<&'a CellFiles>,
    pub label: String,
    /// Its index in the dataset, which also picks its colour.
    pub number: usize,
    /// One for each of the dataset's facets.
    pub values: Vec<String>,
    /// Its format 1 figures that are hidden, because other runs' cells use the current definition.
    pub withheld: Vec<OldMeaning>,
}

impl<'a> Entry<'a> {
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

    pub(crate) fn old_meanings(&self) -> &'a [OldMeaning] {
        self.measured().map_or(&[], |measured| &measured.old_meanings)
    }

    fn shows(&self, figure: OldMeaning) -> bool {
        !self.withheld.contains(&figure)
    }

    pub(crate) fn survives(&self) -> Option<&'a Survives> {
        self.cell.survives.as_ref().filter(|_| self.shows(OldMeaning::Survives))
    }

    /// How many nodes it can lose, if that is known.
    pub(crate) fn failures_tolerated(&self) -> Option<usize> {
        Some(self.cell.survives.as_ref()?.nodes)
    }

    /// What it survives, for a table.
    pub(crate) fn survival(&self) -> Option<String> {
        self.shows(OldMeaning::Survives).then(|| text::or_unknown(self.survives(), text::survives))
    }

    pub(crate) fn availability(&self) -> String {
        text::or_unknown(self.cell.availability, text::availability)
    }

    /// The election timeout, for a table. `None` for a system with no elections.
    pub(crate) fn election_timeout(&self, show: fn(f64) -> String) -> Option<String> {
        let setup = &self.cell.setup;
        let unknown = setup.election_timeout_unknown.then(|| text::UNKNOWN.to_owned());
        unknown.or(setup.election_timeout_ms.map(|ends| text::range(ends, show)))
    }

    /// Older folders say only whether a cell is linearizable.
    pub(crate) fn guarantee(&self) -> Option<Promise> {
        let setup = &self.cell.setup;
        setup.guarantees_linearizability.then_some(Promise::Linearizable).or(setup.guarantee)
    }

    pub(crate) fn failover(&self) -> Option<&'a FailoverSummary> {
        self.measured()?.failover.as_ref()
    }

    pub(crate) fn distribution(&self, of: Measure) -> Option<&'a Distribution> {
        self.latency(of).and(self.files?.distributions.get(of.name()))
    }

    pub(crate) fn marked_label(&self) -> String {
        let marks = [(self.cell.overloaded, " (overloaded)"), (!self.trusted(), " (untrusted)")];
        let marks = marks.into_iter().filter(|(applies, _)| *applies).map(|(_, mark)| mark);
        [self.label.as_str()].into_iter().chain(marks).collect()
    }

    /// The least and the greatest median of the repeats.
    pub(crate) fn repeats(&self, of: Measure) -> Option<[f64; 2]> {
        text::extent(self.each_repeat(of).filter_map(|latency| Some(Estimate::median(latency)?.ms)))
    }

    pub(super) fn each_repeat(&self, of: Measure) -> impl Iterator<Item = &'a Latency> + use<'a> {
        let repeats = self.measured().into_iter().flat_map(|measured| &measured.repeats);
        repeats.filter_map(move |repeat| {
            if of == Measure::Write { &repeat.write } else { &repeat.read }.as_ref()
        })
    }

    /// The copy whose arrival completes a write.
    pub(crate) fn awaited(&self) -> Option<&'a DurableCopy> {
        self.cell.copies.get(self.copies_awaited().checked_sub(1)?)
    }

    /// How many of the cell's `copies` a write waits for.
    pub(crate) fn copies_awaited(&self) -> usize {
        self.cell.quorum.unwrap_or(0)
    }

    /// Whether its leader has replicas, and acknowledges a write before any of them has it.
    pub(crate) fn awaits_no_replica(&self) -> bool {
        let CellSummary { size, quorum, quorums, .. } = self.cell;
        *size > 1 && quorums.is_none() && quorum.is_some_and(|copies| copies <= 1)
    }

    /// Where the awaited copy is: its region, or its zone if the nodes share a region. `None` if
    /// its place makes no difference.
    pub(crate) fn awaited_place(&self) -> Option<&'a str> {
        let (awaited, copies) = (self.awaited()?, &self.cell.copies);
        if copies.iter().any(|copy| copy.region() != awaited.region()) {
            return Some(awaited.region());
        }
        let apart = copies.iter().any(|copy| copy.place != awaited.place);
        (apart && awaited.rtt_ms > 0.0).then_some(awaited.place.as_str())
    }

    /// The worst site's longest outage as recorded. A cell that made no writes has none.
    pub(crate) fn longest_outage_ms(&self) -> Option<f64> {
        let measured = self.measured().filter(|_| self.shows(OldMeaning::LongestOutage))?;
        measured.write.as_ref().map(|_| measured.longest_outage_ms)
    }

    /// As [`Self::longest_outage_ms`], but infinite if some site's writes never resumed.
    pub(crate) fn worst_outage_ms(&self) -> Option<f64> {
        let never = self.sites_still_out().next().map(|_| f64::INFINITY);
        self.longest_outage_ms().map(|ms| never.unwrap_or(ms))
    }

    pub(crate) fn sites_still_out(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        let sites = self.cell.clients.iter();
        let out = sites.filter(|site| site.measured.as_ref().is_some_and(|site| site.still_out));
        out.map(|site| site.place.as_str())
    }

    /// The awaited copy's node and place.
    pub(crate) fn awaited_name(&self) -> Option<String> {
        match self.awaited() {
            _ if self.awaits_no_replica() => Some("no replica".to_owned()),
            None => self.cell.ideal_ms.is_none().then(|| text::UNKNOWN.to_owned()),
            Some(copy) => Some(format!("{} ({})", copy.node, copy.place)),
        }
    }

    /// Whether anything happened that a timeline would show.
    pub(crate) fn eventful(&self) -> bool {
        self.measured().is_some_and(|it| it.new_leaders > 0 || !it.faults.is_empty())
            || self.worst_outage_ms().is_some_and(|ms| ms >= millis(CERTAIN_STOP))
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
        let is_shown = of != Measure::Outage || self.shows(OldMeaning::FailoverOutage);
        self.stored_latency(of).filter(|_| is_shown)
    }

    /// As [`Self::latency`], even if the figure is withheld.
    pub(crate) fn stored_latency(&self, of: Measure) -> Option<&'a Latency> {
        match of {
            Measure::Write => self.measured()?.write.as_ref(),
            Measure::Read => self.measured()?.read.as_ref(),
            Measure::Leaderless => Some(&self.failover()?.leaderless),
            Measure::Downtime => Some(&self.failover()?.downtime),
            Measure::Outage => Some(&self.failover()?.outage),
        }
    }

    pub(crate) fn predicted(&self, of: Measure) -> Option<&'a Latency> {
        let quorums = self.cell.quorums.as_ref()?;
        match of {
            Measure::Write => Some(&quorums.predicted_write),
            Measure::Read => Some(&quorums.predicted_read),
            Measure::Leaderless | Measure::Downtime | Measure::Outage => None,
        }
    }

    /// `None` unless elections were watched for some time.
    pub(crate) fn needless_elections(&self) -> Option<&'a NeedlessElections> {
        self.measured()?.needless_elections.as_ref().filter(|seen| seen.observed_ms > 0.0)
    }

    /// `None` unless some failed.
    pub(crate) fn failed_share(&self, of: Measure) -> Option<f64> {
        self.latency(of).filter(|latency| latency.errors > 0).map(Latency::error_share)
    }

    /// Successful operations a second.
    pub(crate) fn throughput(&self) -> Option<f64> {
        Some(self.measured()?.operations().map(|of| of.per_second).sum())
    }

    /// Of the reads that succeeded, if any did.
    pub(crate) fn stale_share(&self) -> Option<f64> {
        let reads = Some(self.latency(Measure::Read)?.count).filter(|&reads| reads > 0)?;
        Some(self.measured()?.stale_reads as f64 / reads as f64)
    }

    /// A statistic of writes or reads in milliseconds, with its marks.
    pub(crate) fn marked(&self, latency: &Latency, statistic: Statistic) -> Option<String> {
        let figure = self.marked_failover(latency, statistic)?;
        let bound = is_a_tail_time(latency, statistic) && self.cell.setup.constant_delays;
        Some(if bound { format!("{LOWER_BOUND}{figure}") } else { figure })
    }

    /// As [`Self::marked`], for failovers, to which random timeouts always give a real tail.
    pub(crate) fn marked_failover(&self, times: &Latency, statistic: Statistic) -> Option<String> {
        let figure = flagged(times, statistic)?;
        let approximate = is_a_tail_time(times, statistic) && self.approximate_tails();
        Some(if approximate { format!("{APPROXIMATE}{figure}") } else { figure })
    }
}

fn is_a_tail_time(latency: &Latency, statistic: Statistic) -> bool {
    statistic.is_tail() && statistic.of(latency).is_some()
}

/// Whether a statistic falls among the failures, with enough samples or failures to say so.
pub(crate) fn is_quoted_as_failed(latency: &Latency, statistic: Statistic) -> bool {
    let quantile = statistic.quantile();
    let is_known = !matches!(statistic, Statistic::P99 | Statistic::P999)
        || can_quote(latency.total(), quantile)
        || latency.errors as f64 >= SAMPLES_BEYOND;
    latency.fails_at(quantile) && is_known
}

/// A statistic in milliseconds, marked if failures affect it.
pub(crate) fn flagged(latency: &Latency, statistic: Statistic) -> Option<String> {
    if is_quoted_as_failed(latency, statistic) {
        return Some(FAILED.to_string());
    }
    let partial = (statistic == Statistic::Mean && latency.errors > 0).then_some(SUCCESSES_ONLY);
    Some(text::ms(statistic.of(latency)?).chars().chain(partial).collect())
}
