//! The chart of a search for placements: latency now against latency after a failure.

use std::path::Path;

use super::chart::{Axis, BLUE, Chart, Plot, Point, Scale, Series, Symbol, VERMILION, Xy};
use crate::exit::Error;

/// One placement on the chart.
pub struct Candidate {
    /// Written beside its point where there is room, the earlier candidates first.
    pub name: String,
    pub write_ms: f64,
    pub after_failure_ms: f64,
}

/// Writes `trade-off.svg` and `trade-off.png` in `dir`. The first candidate is marked as the best.
pub fn write_trade_off(
    dir: &Path,
    title: &str,
    caption: &str,
    candidates: &[Candidate],
) -> Result<(), Error> {
    let point = |it: &Candidate| Point {
        name: it.name.clone(),
        ..Point::at(it.write_ms, it.after_failure_ms)
    };
    let (best, others) = candidates.split_at(candidates.len().min(1));
    let series =
        [("best", best, Symbol::Diamond, VERMILION), ("others", others, Symbol::Ring, BLUE)];
    let series = series.into_iter().filter(|(_, of, ..)| !of.is_empty()).map(
        |(name, of, symbol, colour)| Series {
            name: name.to_owned(),
            colour,
            stroke: None,
            symbol: Some(symbol),
            points: of.iter().map(point).collect(),
        },
    );
    let plot = Plot::Xy(Xy {
        x: Axis::new("write latency (ms)", Scale::Fitted),
        y: Axis::new("write latency after the worst tolerated failure (ms)", Scale::Fitted),
        series: series.collect(),
        legend: Vec::new(),
    });
    Chart { title: title.to_owned(), caption: caption.to_owned(), plot }.save(dir, "trade-off")
}
