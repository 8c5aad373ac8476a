//! The words for conclusions about latency and failover time.

use indexmap::IndexMap;
use quorumbox_model::results::{DurableCopy, Measure};

use super::Wording;
use crate::conclusion::{AnyOrder, Basis, EvenSize, LeftOut, Order, Ranking, Rated};
use crate::estimate::Relation;
use crate::text::{self, percent, time};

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
            let share = share.is_finite().then(|| format!(" ({}%)", text::whole(share)));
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
    match ms {
        None => "an unknown time (too few samples)".to_owned(),
        Some(ms) => time(ms),
    }
}

/// Such as `2% failed`.
pub(crate) fn failures(share: f64, of: Measure) -> String {
    let verb = if of.is_of_operations() { "failed" } else { "did not recover" };
    format!("{} {verb}", percent(share))
}

/// What follows `takes`.
fn taken(rated: &Rated, of: Measure) -> String {
    let time = maybe_time(rated.time.map(|time| time.ms));
    match rated {
        Rated { carried_share: Some(_), .. } => "ever longer (overloaded)".to_owned(),
        Rated { failed_share: 0.0, .. } => time,
        _ => format!("{time} ({})", failures(rated.failed_share, of)),
    }
}

fn span(cells: &[Rated]) -> String {
    let times = cells.iter().filter_map(|rated| Some(rated.time?.ms));
    text::range(text::extent(times).unwrap_or_default(), time)
}

impl Wording<'_> {
    /// Such as `the median write`, in words that say what the figure is.
    fn subject(self, basis: Basis, of: Measure, cells: &[Rated]) -> String {
        let several = cells.iter().any(|rated| self.entry(rated.cell).several_sites());
        let aside = match (basis, of) {
            (_, Measure::Outage) => format!(", {},", failover_meaning(several)),
            (Basis::Ideal, _) if several => ", averaged over the client sites,".to_owned(),
            _ => String::new(),
        };
        format!("{}{aside}", statistic_name(basis, of))
    }

    pub(super) fn single(self, basis: Basis, of: Measure, rated: &Rated, waits: bool) -> String {
        let (entry, subject) = (self.entry(rated.cell), self.subject(basis, of, &[*rated]));
        let mut words = format!("The {subject} takes {}.", taken(rated, of));
        if let Some(copy) = entry.awaited().filter(|_| waits) {
            words += &format!(
                " The leader waits for the copy on {}{}: a round trip of {} and a sync of {}.",
                copy.node,
                entry.awaited_place().map_or(String::new(), |_| format!(" in {}", copy.place)),
                time(copy.rtt_ms),
                time(copy.sync_ms)
            );
        }
        self.about(&[rated.cell], &words)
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

    pub(super) fn sizes(self, basis: Basis, writes: &[Rated]) -> String {
        let each = |it: &Rated| format!("{} at {}", taken(it, Measure::Write), self.size(it.cell));
        let subject = self.subject(basis, Measure::Write, writes);
        format!("The {subject} takes {}.", text::whole_list(writes.iter().map(each)))
    }

    pub(super) fn even_size(self, size: &EvenSize) -> String {
        let (even, odd) = (self.size(size.even), self.size(size.odd));
        let mut words = format!(
            "{even} tolerates no more failures than {odd} ({}) and waits for one more copy.",
            self.entry(size.even).cell.survives.nodes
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
        // A share of one placement's time would pass for the cost of the size.
        let here = size.relation.map(|how| match how {
            Relation::Differs { by_ms, .. } => format!("{} {} than", time(by_ms.abs()), way(by_ms)),
            _ => relation(how),
        });
        words.extend(here.map(|how| format!(" As placed here, its writes are {how} {odd}'s.")));
        words
    }

    pub(super) fn tie(self, cells: &[usize], most_tolerant: Option<usize>) -> String {
        let first = self.entry(cells[0]);
        let awaited = || cells.iter().filter_map(|&cell| self.entry(cell).awaited());
        let region = awaited().next().map(DurableCopy::region);
        let at_home = first.cell.copies.first().map(DurableCopy::region) == region;
        let region = region.unwrap_or_default();
        let copy = match first.awaited_place() {
            None if at_home => "a nearby copy".to_owned(),
            _ if at_home => format!("a copy in their own region, {region}"),
            _ => format!("the same region, {region}"),
        };
        let mut words = format!(
            "{} tie because their writes wait for {copy}, with a round trip of {}.",
            text::list(cells.iter().map(|&cell| self.size(cell))),
            text::range(text::extent(awaited().map(|it| it.rtt_ms)).unwrap_or_default(), time),
        );
        words.extend(most_tolerant.map(|cell| {
            let failures = text::count(self.entry(cell).cell.survives.nodes as u64, "failure");
            format!(" {} tolerates {failures} at that same speed.", self.size(cell))
        }));
        words
    }

    pub(super) fn system(
        self,
        basis: Basis,
        own: &Rated,
        base: &Rated,
        how: Option<Relation>,
    ) -> String {
        let name = |rated: &Rated| &self.entry(rated.cell).cell.about_system.title;
        format!(
            "The {} takes {} on {}, {} on {}.",
            self.subject(basis, Measure::Write, &[*own]),
            taken(own, Measure::Write),
            name(own),
            how.map_or_else(|| format!("and {}", taken(base, Measure::Write)), relation),
            name(base)
        )
    }

    pub(super) fn failover(self, outage: &Rated, slowest_site: Option<&str>) -> String {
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
        words.extend(slowest_site.map(|site| format!(" The clients at {site} wait longest.")));
        self.about(&[outage.cell], &words)
    }

    pub(super) fn ranking(self, ranking: &Ranking) -> String {
        let Ranking { of, basis, sound, order, failing, left_out } = ranking;
        let subject = self.subject(*basis, *of, sound);
        let with = |cells: &[usize]| {
            let rated: Vec<_> =
                sound.iter().filter(|it| cells.contains(&it.cell)).copied().collect();
            format!("{} ({})", self.some_of(cells), span(&rated))
        };
        let cells = if left_out.is_empty() { "cells" } else { "those ranked" };
        let standing = match (&sound[..], order) {
            ([], _) => None,
            ([only], _) => Some(format!("takes {} with {}", span(sound), self.label(only.cell))),
            (_, Order::Alike) if !failing.is_empty() => Some(format!("takes {}", span(sound))),
            (_, Order::Alike) => {
                Some(format!("takes {}, with no clear difference between {cells}", span(sound)))
            }
            (_, Order::Unclear) => {
                Some(format!("takes {}, and this run cannot tell which is fastest", span(sound)))
            }
            (_, Order::Apart { fastest, slowest, contenders }) => {
                let doubt = format!(
                    ", though this run cannot tell {} from the fastest",
                    self.some_of(contenders)
                );
                let doubt = if contenders.is_empty() { "" } else { &doubt };
                Some(format!(
                    "is fastest with {}, and slowest with {}{doubt}",
                    with(fastest),
                    with(slowest)
                ))
            }
        };
        let worst_first = text::list(failing.iter().rev().map(|it| self.failing(it, *basis, *of)));
        let what =
            if of.is_of_operations() { format!("{}s", of.name()) } else { "failovers".to_owned() };
        let mut words = match (standing, failing.len()) {
            (Some(standing), 0) => format!("The {subject} {standing}."),
            (None, _) => format!(
                "For {what}, every cell falls short. From the worst to the best: {worst_first}."
            ),
            (Some(standing), 1) => format!(
                "For {what}, the worst is {worst_first}. Otherwise the {subject} {standing}."
            ),
            (Some(standing), _) => {
                format!(
                    "For {what}, the worst are, in order, {worst_first}. Otherwise the {subject} {standing}."
                )
            }
        };
        let mut excused = IndexMap::<_, Vec<_>>::new();
        left_out.iter().for_each(|&(cell, why)| excused.entry(why).or_default().push(cell));
        let excused =
            excused.iter().map(|(why, cells)| format!("{} ({})", self.names(cells), excuse(*why)));
        words.extend(
            (!left_out.is_empty()).then(|| format!(" Not ranked: {}.", text::list(excused))),
        );
        words
    }

    /// A chart's title: the range of the sound cells, and the worst of the failing.
    pub(crate) fn headline(self, ranking: &Ranking) -> String {
        let Ranking { of, basis, sound, order, failing, .. } = ranking;
        let subject = statistic_name(*basis, *of);
        let named = |rated: &Rated| format!("{} ({})", span(&[*rated]), self.label(rated.cell));
        let standing = match (&sound[..], order) {
            ([], _) => None,
            ([fast, .., slow], Order::Apart { .. }) => {
                Some(format!("from {} to {}", named(fast), named(slow)))
            }
            ([_, _, ..], Order::Alike) if failing.is_empty() => {
                Some(format!("{}, with no clear difference", span(sound)))
            }
            _ => Some(span(sound)),
        };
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

    pub(crate) fn failing(self, rated: &Rated, basis: Basis, of: Measure) -> String {
        let figure = match rated.time.map(|time| time.ms) {
            None => String::new(),
            Some(f64::INFINITY) => {
                format!(", so no finite {}", if basis == Basis::Mean { "mean" } else { "median" })
            }
            Some(ms) => format!("; {} {}", statistic_name(basis, of), time(ms)),
        };
        let why = match rated.carried_share {
            Some(share) if share < 1.0 => {
                format!("overloaded: it carries {} of its load", percent(share))
            }
            Some(_) => "overloaded".to_owned(),
            None if rated.still_out => {
                format!("some writes never resumed; {}{figure}", failures(rated.failed_share, of))
            }
            None => failures(rated.failed_share, of) + &figure,
        };
        format!("{} ({why})", self.label(rated.cell))
    }

    fn some_of(self, cells: &[usize]) -> String {
        match cells.len() {
            ..=MAX_NAMED => text::list(cells.iter().map(|&cell| self.label(cell))),
            many => format!("{} and {} others", self.label(cells[0]), many - 1),
        }
    }
}

fn excuse(why: LeftOut) -> &'static str {
    match why {
        LeftOut::Untrusted => "untrusted",
        LeftOut::Faults => "under faults",
        LeftOut::ClosedLoop => "a closed loop",
        LeftOut::TooFewSamples => "too few samples",
    }
}
