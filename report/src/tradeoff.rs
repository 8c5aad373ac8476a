//! The chart of a search for placements: latency now against latency after a failure.

use std::path::Path;

use quorumbox_model::exit::Error;

use super::chart::{
    Axis, BLUE, Chart, Colour, Plot, Point, Scale, Series, Swatch, Symbol, VERMILION, Xy,
};

/// Later candidates are drawn, but not named.
const MAX_NAMED: usize = 16;
const BEST: (Symbol, Colour) = (Symbol::Diamond, VERMILION);
const OTHER: (Symbol, Colour) = (Symbol::Ring, BLUE);

/// One placement on the chart.
pub struct Candidate {
    /// What the legend says after its rank.
    pub name: String,
    pub write_ms: f64,
    pub after_failure_ms: f64,
}

/// Writes `trade-off.svg` and `trade-off.png` in `dir`. The candidates are in order, best first.
pub fn write_trade_off(
    dir: &Path,
    title: &str,
    caption: &str,
    candidates: &[Candidate],
) -> Result<(), Error> {
    let (mut legend, mut points) = (Vec::new(), Vec::<Point>::new());
    for (it, rank) in candidates.iter().zip(1..) {
        let twin = |point: &Point| (point.x, point.y) == (it.write_ms, it.after_failure_ms);
        let position = points.iter().position(twin).unwrap_or_else(|| {
            points.push(Point::at(it.write_ms, it.after_failure_ms));
            points.len() - 1
        });
        if rank <= MAX_NAMED {
            let (symbol, colour) = if position == 0 { BEST } else { OTHER };
            legend.push((Swatch::Symbol(symbol, colour), format!("#{rank} {}", it.name)));
            let name = &mut points[position].name;
            *name += &format!("{}#{rank}", if name.is_empty() { "" } else { ", " });
        }
    }
    let others = points.split_off(points.len().min(1));
    let series = [(points, BEST), (others, OTHER)].map(|(points, (symbol, colour))| Series {
        name: String::new(),
        colour,
        stroke: None,
        symbol: Some(symbol),
        points,
    });
    let mut caption = caption.to_owned();
    if candidates.len() > MAX_NAMED {
        caption += &format!(" Only the best {MAX_NAMED} are named.");
    }
    let plot = Plot::Xy(Xy {
        x: Axis::new("write latency (ms)", Scale::Fitted),
        y: Axis::new("write latency after the worst tolerated failure (ms)", Scale::Fitted),
        series: series.into(),
        legend,
    });
    Chart { title: title.to_owned(), caption, plot }.save(dir, "trade-off")
}
