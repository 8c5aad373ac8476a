//! The words for conclusions about latency and failover time.

use quorumbox_model::results::{DurableCopy, Measure};

use super::Wording;
use crate::conclusion::{AnyOrder, Basis, EvenSize, LeftOut, Order, Ranking, Score};
use crate::estimate::Relation;
use crate::group_by;
use crate::text::{self, failures, percent, time};

/// More cells than this that rank together are counted and not named.
const MAX_NAMED: usize = 4;

/// Such as `median write`.
pub(crate) fn statistic_name(basis: Basis, of: Measure) -> String {
    let what = match of {
        Measure::Write | Measure::Read => of.name(),
        Measure::Leaderless => "election",
        Measure::Downtime => "downtime",
        Measure::Outage => "failover",
    };
    let statistic = match basis {
        Basis::Ideal => "ideal",
        Basis::Median => "median",
        Basis::Mean => "mean",
    };
    format!("{statistic} {what}")
}

/// `49 ms (63%) slower than`, or `about as fast as`.
pub(crate) fn relation(relation: Relation) -> String {
    match relation {
        Relation::Alike => "about as fast as".to_owned(),
        Relation::Unclear => "too uncertain to tell from".to_owned(),
        Relation::Differs { by_ms, from_ms } => {
            let share = by_ms.abs() / from_ms * 100.0;
            // Only what takes no time at all is 100% faster.
            let share = share.is_finite().then(|| match share {
                99.5..100.0 if by_ms < 0.0 => " (over 99%)".to_owned(),
                _ => format!(" ({}%)", text::whole(share)),
            });
            format!("{}{} {} than", time(by_ms.abs()), share.unwrap_or_default(), way(by_ms))
        }
    }
}

fn failover_meaning(several_sites: bool) -> &'static str {
    match several_sites {
        true => "from the fault until every site that writes has written",
        false => "from the fault until a write succeeds",
    }
}

fn way(by_ms: f64) -> &'static str {
    if by_ms > 0.0 { "slower" } else { "faster" }
}

/// A time that may be unknown or infinite.
fn maybe_time(ms: Option<f64>) -> String {
    ms.map_or("an unknown time (too few samples)".to_owned(), time)
}

/// The time, as it follows `takes` in a sentence.
fn taken(score: &Score, of: Measure) -> String {
    let time = maybe_time(score.time.map(|time| time.ms));
    match score {
        Score { carried_share: Some(_), .. } => "ever longer (overloaded)".to_owned(),
        Score { failed_share: 0.0, .. } => time,
        _ => format!("{time} ({})", failures(score.failed_share, of)),
    }
}

fn span(cells: &[Score]) -> String {
    text::span(cells.iter().filter_map(|score| Some(score.time?.ms)), time)
}

impl Wording<'_> {
    /// Such as `the median write`, in words that say what the figure is.
    fn subject(self, basis: Basis, of: Measure, cells: &[Score]) -> String {
        let several = cells.iter().any(|score| self.entry(score.cell).several_sites());
        let aside = match (basis, of) {
            (_, Measure::Outage) => format!(", {},", failover_meaning(several)),
            (Basis::Ideal, _) if several => ", averaged over the client sites,".to_owned(),
            _ => String::new(),
        };
        format!("{}{aside}", statistic_name(basis, of))
    }

    pub(super) fn single(self, basis: Basis, of: Measure, score: &Score, waits: bool) -> String {
        let (entry, subject) = (self.entry(score.cell), self.subject(basis, of, &[*score]));
        let mut words = format!("The {subject} takes {}.", taken(score, of));
        if waits && entry.awaits_no_replica() {
            words += " The leader waits for no replica.";
        } else if let Some(copy) = entry.awaited().filter(|_| waits) {
            let syncs = match copy.sync_ms {
                ms if entry.cell.plain_majority => format!("a sync of {}", time(ms)),
                0.0 => "no time for syncs".to_owned(),
                ms => format!("{} for syncs", time(ms)),
            };
            words += &format!(
                " The leader waits for the copy on {}{}: a round trip of {} and {syncs}.",
                copy.node,
                entry.awaited_place().map_or(String::new(), |_| format!(" in {}", copy.place)),
                time(copy.rtt_ms),
            );
        }
        self.about(&[score.cell], &words)
    }

    pub(super) fn sites(
        self,
        cell: usize,
        of: Measure,
        basis: Basis,
        sites: &[(usize, Option<f64>)],
    ) -> String {
        let mut sites = sites.to_vec();
        // The slowest come first, since a long list is cut short.
        sites.sort_by(|a, b| b.1.unwrap_or(0.0).total_cmp(&a.1.unwrap_or(0.0)));
        let place = |site: usize| &self.entry(cell).cell.clients[site].place;
        let each =
            sites.iter().map(|&(site, ms)| format!("{} from {}", maybe_time(ms), place(site)));
        let (subject, each) = (statistic_name(basis, of), text::list(each));
        self.about(&[cell], &format!("The sites differ: the {subject} takes {each}."))
    }

    pub(super) fn sizes(self, basis: Basis, writes: &[Score]) -> String {
        let each = |it: &Score| format!("{} at {}", taken(it, Measure::Write), self.size(it.cell));
        let subject = self.subject(basis, Measure::Write, writes);
        format!("The {subject} takes {}.", text::whole_list(writes.iter().map(each)))
    }

    pub(super) fn even_size(self, size: &EvenSize) -> String {
        let (even, odd) = (self.size(size.even), self.size(size.odd));
        let mut words = format!(
            "{even} tolerates no more failures than {odd} ({}) and waits for one more copy.",
            size.tolerated
        );
        if let Some(AnyOrder { places, even_ms, odd_ms }) = size.any_order {
            let share = Some((even_ms / odd_ms - 1.0) * 100.0).filter(|share| share.is_finite());
            words += &format!(
                " Over every choice of nodes and leader among these {places} places, that adds {}{} \
                 to the ideal commit on average.",
                time(even_ms - odd_ms),
                share.map_or(String::new(), |share| format!(" ({}%)", text::whole(share)))
            );
        }
        // No percentage here: it holds for one placement, and would be read as the cost of the
        // size.
        let here = size.relation.map(|how| match how {
            Relation::Differs { by_ms, .. } => format!("{} {} than", time(by_ms.abs()), way(by_ms)),
            _ => relation(how),
        });
        words.extend(here.map(|how| format!(" As placed here, its writes are {how} {odd}'s.")));
        words
    }

    pub(super) fn tie(self, cells: &[usize], most_tolerant: Option<(usize, usize)>) -> String {
        let sizes = text::list(cells.iter().map(|&cell| self.size(cell)));
        let mut words =
            format!("{sizes} tie because their writes wait for {}.", self.awaited(cells));
        words.extend(most_tolerant.map(|(cell, failures)| {
            let failures = text::count(failures as u64, "failure");
            format!(" {} tolerates {failures} at that same speed.", self.size(cell))
        }));
        words
    }

    /// What the writes of cells that tie wait for.
    fn awaited(self, cells: &[usize]) -> String {
        let first = self.entry(cells[0]);
        if first.awaits_no_replica() {
            return "no replica".to_owned();
        }
        let awaited = || cells.iter().filter_map(|&cell| self.entry(cell).awaited());
        let region = awaited().next().map(DurableCopy::region);
        let at_home = first.cell.copies.first().map(DurableCopy::region) == region;
        let region = region.unwrap_or_default();
        let copy = match first.awaited_place() {
            None if at_home => "a nearby copy".to_owned(),
            _ if at_home => format!("a copy in their own region, {region}"),
            _ => format!("the same region, {region}"),
        };
        format!("{copy}, with a round trip of {}", text::span(awaited().map(|it| it.rtt_ms), time))
    }

    pub(super) fn system(
        self,
        basis: Basis,
        own: &Score,
        base: &Score,
        how: Option<Relation>,
    ) -> String {
        let name = |score: &Score| &self.entry(score.cell).cell.about_system.title;
        format!(
            "The {} takes {} on {}, {} on {}.",
            self.subject(basis, Measure::Write, &[*own]),
            taken(own, Measure::Write),
            name(own),
            how.map_or_else(|| format!("and {}", taken(base, Measure::Write)), relation),
            name(base)
        )
    }

    pub(super) fn failover(self, outage: &Score, slowest_site: Option<&str>) -> String {
        let meaning = failover_meaning(self.entry(outage.cell).several_sites());
        let slowest = self.entry(outage.cell).latency(Measure::Outage).and_then(|it| it.max_ms);
        let mut words = match (outage.time, slowest) {
            (None, Some(ms)) => format!(
                "The slowest failover took {}, {meaning}. The trials are too few to give \
                 a median.",
                time(ms)
            ),
            (Some(median), _) if median.ms.is_finite() => format!(
                "The median failover takes {}{}, {meaning}.",
                time(median.ms),
                text::interval(median.interval_ms)
            ),
            _ => format!("The median failover takes {}.", taken(outage, Measure::Outage)),
        };
        let cut_short = self.entry(outage.cell).failover().filter(|it| it.budget_spent.is_some());
        words
            .extend(cut_short.map(|it| {
                format!(" The time budget allowed {}.", text::count(it.trials, "trial"))
            }));
        words.extend(slowest_site.map(|site| format!(" The clients at {site} wait longest.")));
        self.about(&[outage.cell], &words)
    }

    pub(super) fn ranking(self, ranking: &Ranking) -> String {
        let Ranking { of, basis, healthy, order, failing, left_out } = ranking;
        let subject = self.subject(*basis, *of, healthy);
        let with = |cells: &[usize]| {
            let score: Vec<_> =
                healthy.iter().filter(|it| cells.contains(&it.cell)).copied().collect();
            format!("{} ({})", self.some_of(cells), span(&score))
        };
        let cells = if left_out.is_empty() { "cells" } else { "those ranked" };
        let standing = match (&healthy[..], order) {
            ([], _) => None,
            ([only], _) => Some(format!("takes {} with {}", span(healthy), self.label(only.cell))),
            (_, Order::Alike) if !failing.is_empty() => Some(format!("takes {}", span(healthy))),
            (_, Order::Alike) => {
                Some(format!("takes {}, with no clear difference between {cells}", span(healthy)))
            }
            (_, Order::Unclear) => {
                Some(format!("takes {}, and this run cannot tell which is fastest", span(healthy)))
            }
            (_, Order::Apart { fastest, slowest, contenders }) => {
                let unclear = self.some_of(contenders);
                let doubt = format!(", though this run cannot tell {unclear} from the fastest");
                let doubt = if contenders.is_empty() { "" } else { &doubt };
                let [fastest, slowest] = [with(fastest), with(slowest)];
                Some(format!("is fastest with {fastest}, and slowest with {slowest}{doubt}"))
            }
        };
        let worst_first = text::list(failing.iter().rev().map(|it| self.failing(it, *basis, *of)));
        let what =
            if of.is_of_operations() { format!("{}s", of.name()) } else { "failovers".to_owned() };
        let are = if failing.len() == 1 { "is" } else { "are, in order," };
        let mut words = match standing.map(|standing| format!("{subject} {standing}")) {
            Some(rest) if failing.is_empty() => format!("The {rest}."),
            Some(rest) => {
                format!("For {what}, the worst {are} {worst_first}. Otherwise the {rest}.")
            }
            None => format!(
                "For {what}, every cell falls short. From the worst to the best: {worst_first}."
            ),
        };
        let excluded = group_by(left_out.iter().map(|&(cell, why)| (why, cell)));
        let excluded = excluded
            .iter()
            .map(|(why, cells)| format!("{} ({})", self.names(cells), exclusion(*why)));
        if !left_out.is_empty() {
            words += &format!(" Not ranked: {}.", text::list(excluded));
        }
        words
    }

    /// A chart's title: the range of the healthy cells, and the worst of the failing ones.
    pub(crate) fn headline(self, ranking: &Ranking) -> String {
        let Ranking { of, basis, healthy, order, failing, .. } = ranking;
        let subject = statistic_name(*basis, *of);
        let named = |score: &Score| format!("{} ({})", span(&[*score]), self.label(score.cell));
        let standing = match (&healthy[..], order) {
            ([], _) => None,
            ([fast, .., slow], Order::Apart { .. }) => {
                Some(format!("from {} to {}", named(fast), named(slow)))
            }
            ([_, _, ..], Order::Alike) if failing.is_empty() => {
                Some(format!("{}, with no clear difference", span(healthy)))
            }
            _ => Some(span(healthy)),
        };
        // A cell with no figure is still drawn, and may lie far outside the range.
        let some_lack_it =
            ranking.left_out.iter().any(|(_, why)| matches!(why, LeftOut::TooFewSamples));
        let scope = if some_lack_it { " in the cells with enough samples" } else { "" };
        let standing = standing.map(|range| range + scope);
        match (failing.last().map(|worst| self.failing(worst, *basis, *of)), standing) {
            (None, None) => format!("No cell gives a sound figure for the {subject}"),
            (None, Some(standing)) => format!("The {subject} takes {standing}"),
            (Some(only), None) if failing.len() == 1 => only,
            (Some(worst), None) => format!("Worst is {worst}"),
            (Some(worst), Some(standing)) => {
                format!("Worst is {worst}; where few or none fail, the {subject} takes {standing}")
            }
        }
    }

    pub(crate) fn failing(self, score: &Score, basis: Basis, of: Measure) -> String {
        let figure = match score.time.map(|time| time.ms) {
            None => String::new(),
            Some(f64::INFINITY) => {
                format!(", so no finite {}", if basis == Basis::Mean { "mean" } else { "median" })
            }
            Some(ms) => format!("; {} {}", statistic_name(basis, of), time(ms)),
        };
        let why = match score.carried_share {
            Some(share) if share < 1.0 => {
                format!("overloaded: it carries {} of its load", percent(share))
            }
            Some(_) => "overloaded".to_owned(),
            None if score.still_out => {
                format!("some writes never resumed; {}{figure}", failures(score.failed_share, of))
            }
            None => failures(score.failed_share, of) + &figure,
        };
        format!("{} ({why})", self.label(score.cell))
    }

    fn some_of(self, cells: &[usize]) -> String {
        match cells.len() {
            ..=MAX_NAMED => text::list(cells.iter().map(|&cell| self.label(cell))),
            many => format!("{} and {} others", self.label(cells[0]), many - 1),
        }
    }
}

fn exclusion(why: LeftOut) -> &'static str {
    match why {
        LeftOut::Untrusted => "untrusted",
        LeftOut::Faults => "under faults",
        LeftOut::ClosedLoop => "a closed loop",
        LeftOut::TooFewSamples => "too few samples",
        LeftOut::UnknownIdeal => "its ideal is unknown",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_write_that_takes_any_time_is_not_100_percent_faster() {
        let words = relation(Relation::Differs { by_ms: -62.6, from_ms: 62.7 });
        assert_eq!(words, "62.6 ms (over 99%) faster than");
    }
}
