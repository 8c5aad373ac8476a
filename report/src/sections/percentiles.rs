//! Curves of latency against percentile.

use quorumbox_model::results::{Distribution, Measure, SAMPLES_BEYOND, Statistic};

use super::colours::curve_numbers;
use super::{Block, MAX_CHARTS, approximate, batches, chart};
use crate::chart::{Axis, MAX_SERIES, Plot, Point, Scale, Series, Xy};
use crate::entry::{Entry, is_quoted_as_failed};
use crate::text::{self, percent, time};

const POINTS_ON_A_CURVE: usize = 160;

/// A curve for every trusted cell or, if there are too many, one chart of evenly spaced cells.
pub(super) fn blocks(cells: &[&Entry], of: Measure) -> Vec<Block> {
    let trusted = cells.iter().filter(|entry| entry.trusted() && !entry.cell.overloaded);
    let curves: Vec<_> = trusted.filter_map(|e| Some((*e, e.distribution(of)?))).collect();
    let has_no_curve =
        |it: &&&Entry| it.cell.overloaded || it.trusted() && it.distribution(of).is_none();
    let worse = text::list(cells.iter().filter(has_no_curve).map(|entry| &entry.label));
    if curves.len() <= MAX_SERIES * MAX_CHARTS {
        return batches(&curves, MAX_SERIES)
            .filter_map(|batch| percentiles(batch, of, &worse, ""))
            .collect();
    }
    let pick = |index| curves[index * (curves.len() - 1) / (MAX_SERIES - 1)];
    let picked: Vec<_> = (0..MAX_SERIES).map(pick).collect();
    let which = format!(" These are {MAX_SERIES} of {} cells, evenly spaced.", curves.len());
    Vec::from_iter(percentiles(&picked, of, &worse, &which))
}

/// HdrHistogram's plot: each further nine of the percentile takes the same width. The cells that
/// are `worse` are overloaded, or had no success.
fn percentiles(
    curves: &[(&Entry, &Distribution)],
    of: Measure,
    worse: &str,
    which: &str,
) -> Option<Block> {
    let reach = |samples: &Distribution| (samples.count() as f64 / SAMPLES_BEYOND).log10();
    let furthest = curves.iter().map(|(_, samples)| reach(samples)).fold(0.0, f64::max);
    if furthest < 1.0 {
        return None;
    }
    let cells: Vec<_> = curves.iter().map(|(entry, _)| *entry).collect();
    let series = curve_numbers(&cells).into_iter().zip(curves).map(|(number, (entry, samples))| {
        let errors = entry.latency(of).map_or(0, |latency| latency.errors);
        let nines = (0..=POINTS_ON_A_CURVE)
            .map(|i| reach(samples).max(0.0) * i as f64 / POINTS_ON_A_CURVE as f64);
        let points =
            nines.map(|it| Point::at(it, samples.quantile_ms(1.0 - 10f64.powf(-it), errors)));
        let points = points.filter(|point| point.y.is_finite());
        let name = match entry.failed_share(of) {
            Some(share) => format!("{} ({} failed)", entry.label, percent(share)),
            None => entry.label.clone(),
        };
        Series::curve(number, &name, points.collect())
    });
    let tick = |nines: f64| (nines, text::trimmed(100.0 - 10f64.powf(2.0 - nines), 6));
    let whole = (1..=furthest.floor() as u32).map(f64::from);
    let mut ticks: Vec<_> = [0.0, 2f64.log10()].into_iter().chain(whole).map(tick).collect();
    ticks.push((furthest, String::new()));

    let tails = |statistic: Statistic| {
        let healthy = |entry: &&Entry| {
            let latency = entry.latency(of)?;
            statistic
                .of(latency)
                .or(is_quoted_as_failed(latency, statistic).then_some(f64::INFINITY))
        };
        cells.iter().filter_map(healthy).find(|ms| ms.is_finite())?;
        let span = text::range(text::extent(cells.iter().filter_map(healthy))?, time);
        let known = cells.iter().filter_map(healthy).count();
        let proviso = if known < cells.len() {
            format!(", in the {known} of {} cells that can tell", cells.len())
        } else {
            String::new()
        };
        Some(format!("At {}, a {} takes {span}{proviso}", statistic.name(), of.name()))
    };
    let title = [Statistic::P999, Statistic::P99, Statistic::P50].into_iter().find_map(tails);
    let constant = cells.iter().any(|entry| entry.cell.setup.constant_delays);
    let caption = [
        "A curve ends where ten samples are left beyond it, or where failures begin. Overloaded cells have none.",
        if constant { " With constant delays, tails are lower bounds." } else { "" },
        approximate(&cells),
        which,
    ];
    let plot = Xy {
        x: Axis::new("percentile", Scale::CellGroup(ticks)),
        y: Axis::new(format!("{} latency (ms)", of.name()), Scale::FittedOrLog),
        series: series.collect(),
        legend: Vec::new(),
    };
    let name = if of == Measure::Write { "write-percentiles" } else { "read-percentiles" };
    let title = title.unwrap_or_else(|| format!("Percentiles of {}s", of.name()));
    let title = if worse.is_empty() { title } else { format!("{title}, and ∞ with {worse}") };
    Some(chart(name, &cells, title, &caption.concat(), Plot::Xy(plot)))
}
