//! Figures against a swept setting, as one curve for each set of otherwise equal cells.

use indexmap::IndexSet;
use quorumbox_model::results::{Measure, Statistic, millis};

use super::{Block, batches, chart, left_out, marks, simulation_caveat};
use crate::chart::*;
use crate::conclusion::{Basis, Ranking, Score};
use crate::dataset::{Dataset, Facet, Group};
use crate::entry::{Entry, FAILED};
use crate::text::{self, percent};
use crate::wording::Wording;

pub(super) fn blocks(data: &Dataset) -> Vec<Block> {
    let mut blocks = Vec::new();
    for facet in &data.facets {
        let Facet::Setting { key, .. } = facet else { continue };
        let groups = data.groups(facet);
        let values = groups.iter().flat_map(|group| &group.members).map(|(value, _)| *value);
        // Values that are not numbers have no order for a curve. The bar charts show them.
        if !values.clone().all(|value| value.starts_with(|first: char| first.is_ascii_digit())) {
            continue;
        }
        let values = values.collect();
        let sweep = Sweep { key, positions: positions(&values), values };
        for groups in batches(&groups, MAX_SERIES) {
            blocks.extend(sweep.typical(data, groups, Measure::Outage));
            blocks.extend(sweep.needless(groups));
            blocks.extend(sweep.gaps(groups));
            blocks.extend(sweep.throughput(groups));
            blocks.extend(sweep.typical(data, groups, Measure::Write));
            blocks.extend(sweep.typical(data, groups, Measure::Read));
        }
        blocks.extend(left_out(groups.len(), MAX_SERIES));
    }
    if !blocks.is_empty() {
        blocks.push(Block::Text("The figures are in the tables of the sections below.".to_owned()));
    }
    blocks
}

/// The number in a value such as `500`, `1%` or `20ms`.
fn magnitude(value: &str) -> Option<f64> {
    let plain = value.trim_end_matches('%').trim().parse().ok();
    plain
        .or_else(|| humantime::parse_duration(value).ok().map(millis))
        .filter(|n: &f64| n.is_finite() && *n >= 0.0)
}

/// Where values go along the axis: to scale if they are numbers that would not crowd, by their
/// logarithms if that spreads them, and otherwise evenly.
fn positions(values: &IndexSet<&str>) -> Vec<f64> {
    let Some(numbers) = values.iter().map(|value| magnitude(value)).collect::<Option<Vec<_>>>()
    else {
        return (0..values.len()).map(|index| index as f64).collect();
    };
    let spread_out = |places: &Vec<f64>| {
        let mut sorted = places.clone();
        sorted.sort_by(f64::total_cmp);
        let least_gap = (sorted[sorted.len() - 1] - sorted[0]) / (3 * sorted.len()) as f64;
        least_gap.is_finite() && sorted.windows(2).all(|pair| pair[1] - pair[0] > least_gap)
    };
    let ranks =
        numbers.iter().map(|n| numbers.iter().filter(|other| *other < n).count() as f64).collect();
    let logarithms = numbers.iter().map(|number| number.ln()).collect();
    [numbers, logarithms]
        .into_iter()
        .find(|places| places.len() > 1 && spread_out(places))
        .unwrap_or(ranks)
}

struct Sweep<'a> {
    key: &'a str,
    values: IndexSet<&'a str>,
    positions: Vec<f64>,
}

impl Sweep<'_> {
    fn curves(&self, groups: &[Group], point: impl Fn(&Entry) -> Option<Point>) -> Vec<Series> {
        let curve = |(number, group): (usize, &Group)| {
            let placed = group.members.iter().filter_map(|(value, entry)| {
                Some(Point { x: self.positions[self.values.get_index_of(value)?], ..point(entry)? })
            });
            let mut points: Vec<_> = placed.collect();
            points.sort_by(|a, b| a.x.total_cmp(&b.x));
            Series::curve(number, &group.label, points)
        };
        groups.iter().enumerate().map(curve).filter(|series| !series.points.is_empty()).collect()
    }

    fn plot(&self, y: &str, series: Vec<Series>, legend: Legend) -> Option<Plot> {
        let mut ticks: Vec<_> =
            self.positions.iter().zip(&self.values).map(|(&x, &v)| (x, v.to_owned())).collect();
        ticks.sort_by(|a, b| a.0.total_cmp(&b.0));
        let (x, y) =
            (Axis::new(self.key, Scale::CellGroup(ticks)), Axis::new(y, Scale::FromZeroOrLog));
        (!series.is_empty()).then_some(Plot::Xy(Xy { x, y, series, legend }))
    }

    fn typical(&self, data: &Dataset, groups: &[Group], of: Measure) -> Option<Block> {
        let cells = cells(groups);
        let ranking = Ranking::of(cells.iter().copied(), of, |_| None);
        let mut series = self.curves(groups, |entry| {
            let score = entry.score(of, ranking.basis)?;
            let time = score.drawn(ranking.basis)?;
            let failed = Some(score.failed_share).filter(|&share| share > 0.0);
            let name = failed.map_or(String::new(), |share| format!("{} failed", percent(share)));
            let interval = Some(time.interval_ms).filter(|[_, high]| high.is_finite());
            Some(Point { x: 0.0, y: time.ms, interval, name })
        });
        let tails = self.curves(groups, |entry| {
            Some(Point::at(0.0, entry.latency(of).filter(|_| !entry.is_overloaded_in(of))?.p99_ms?))
        });
        let colour = if groups.len() == 1 { hue(0) } else { MUTED };
        let statistic = if ranking.basis == Basis::Mean { "mean" } else { "median" };
        let mut legend = vec![(Swatch::Line(Stroke::Solid, None, colour), statistic.to_owned())];
        let dashes = Swatch::Line(Stroke::Dashed, Some(Symbol::Ring), colour);
        legend.extend((!tails.is_empty()).then(|| (dashes, "p99".to_owned())));
        let dashed = |tail| Series {
            name: String::new(),
            stroke: Some(Stroke::Dashed),
            symbol: Some(Symbol::Ring),
            ..tail
        };
        series.splice(0..0, tails.into_iter().map(dashed));

        let (name, y) = match of {
            Measure::Write => ("sweep-write", "write latency (ms)"),
            Measure::Read => ("sweep-read", "read latency (ms)"),
            Measure::Leaderless | Measure::Downtime | Measure::Outage => {
                ("sweep-failover", "write outage (ms)")
            }
        };
        let steady = cells.iter().filter(|_| of.is_of_operations());
        let figures = steady.filter_map(|e| e.marked(e.latency(of)?, Statistic::P99));
        let wording = Wording(data);
        let is_off_the_chart = |it: &&Score| it.drawn(ranking.basis).is_none();
        let beyond = ranking.failing.iter().rev().filter(is_off_the_chart);
        let beyond = text::list(beyond.map(|score| wording.failing(score, ranking.basis, of)));
        let caption = format!(
            "Upright lines are 95% confidence intervals.{}{}",
            if beyond.is_empty() { beyond } else { format!(" Worse than any point: {beyond}.") },
            marks(figures.map(|figure| figure.replace(FAILED, "")))
        );
        let title = wording.headline(&ranking);
        Some(chart(name, &cells, title, &caption, self.plot(y, series, legend)?))
    }

    fn needless(&self, groups: &[Group]) -> Option<Block> {
        let cells = cells(groups);

        let rates =
            cells.iter().filter_map(|entry| Some((entry, entry.needless_elections()?.per_hour)));
        let (worst, rate) =
            rates.max_by(|a, b| a.1.total_cmp(&b.1)).filter(|(_, rate)| *rate > 0.0)?;
        let series = self.curves(groups, |entry| {
            let seen = entry.needless_elections()?;
            let interval = Some([seen.per_hour, seen.per_hour_at_most]);
            Some(Point { interval, ..Point::at(0.0, seen.per_hour) })
        });
        let title =
            format!("Needless elections reach {} an hour ({})", text::whole(rate), worst.label);
        let caption =
            "Elections won while no fault was active. Upright lines reach the 95% upper bound.";
        let plot = self.plot("elections an hour", series, Vec::new())?;
        Some(chart("sweep-elections", &cells, title, caption, plot))
    }

    fn gaps(&self, groups: &[Group]) -> Option<Block> {
        let gap = |entry: &Entry| entry.longest_outage_ms().filter(|_| !entry.faults().is_empty());
        let cells = cells(groups);
        let worst = cells.iter().filter_map(|entry| gap(entry).and(entry.worst_outage_ms()));
        let span = text::range(text::extent(worst)?, text::time);
        let series = self.curves(groups, |entry| {
            let name = entry.sites_still_out().next().map_or("", |_| "never ended").to_owned();
            Some(Point { name, ..Point::at(0.0, gap(entry)?) })
        });
        let title = format!("Under the faults, the longest outage is {span}");
        let plot = self.plot("longest outage (ms)", series, Vec::new())?;
        let caption = "Each point is the longest seen at any site, so it has no interval.";
        Some(chart("sweep-outage", &cells, title, caption, plot))
    }

    fn throughput(&self, groups: &[Group]) -> Option<Block> {
        let cells = cells(groups);
        let varied_load =
            cells.iter().any(|e| e.closed_loop() || e.cell.setup.rate != cells[0].cell.setup.rate);
        let rates = cells.iter().filter_map(|entry| entry.throughput());
        let most = rates.reduce(f64::max).filter(|_| varied_load)?;
        let series = self.curves(groups, |entry| Some(Point::at(0.0, entry.throughput()?)));
        let title = format!("The cluster served up to {} operations a second", text::whole(most));
        let is_closed = cells.iter().any(|entry| entry.closed_loop());
        let plot = self.plot("successful operations a second", series, Vec::new())?;
        let caption = format!(
            "{} loop.{}",
            if is_closed { "Closed" } else { "Open" },
            simulation_caveat(&cells)
        );
        Some(chart("sweep-throughput", &cells, title, &caption, plot))
    }
}

fn cells<'a>(groups: &[Group<'a>]) -> Vec<&'a Entry<'a>> {
    groups.iter().flat_map(|group| &group.members).map(|(_, entry)| *entry).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_to_scale_unless_they_would_crowd() {
        let of = |values: &[&str]| positions(&values.iter().copied().collect());
        assert_eq!(of(&["1s", "500ms", "250ms"]), [1000.0, 500.0, 250.0]);
        assert_eq!(of(&["1", "10", "1000"]), [1.0, 10.0, 1000.0].map(f64::ln));
        assert_eq!(of(&["5%", "0%", "0.1%"]), [2.0, 0.0, 1.0]);
        assert_eq!(of(&["50ms..100ms", "12ms..24ms"]), [0.0, 1.0]);
    }
}
