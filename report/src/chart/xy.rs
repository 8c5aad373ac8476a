//! Charts with two axes: curves and scatters.

use super::axis::{Axis, FittedAxis, Scale};
use super::canvas::{Canvas, MARGIN, Position};
use super::font::Font;
use super::labels::name_points;
use super::style::{Colour, Legend, Stroke, Swatch, Symbol, hue};

/// A curve with more points than this has its symbol on only a few.
const MAX_SYMBOLS: usize = 24;
/// Symbols that are nearer than this many pixels hide one another.
const OVERLAP: f64 = 4.0;
/// The pixels between symbols that are set side by side.
const SPACING: f64 = 9.0;

pub(crate) struct Xy {
    pub x: Axis,
    pub y: Axis,
    pub series: Vec<Series>,
    /// Entries for the legend beyond the series' names.
    pub legend: Legend,
}

pub(crate) struct Series {
    /// Empty to stay out of the legend.
    pub name: String,
    pub colour: Colour,
    /// `None` for a scatter.
    pub stroke: Option<Stroke>,
    pub symbol: Option<Symbol>,
    pub points: Vec<Point>,
}

#[derive(Clone, Default)]
pub(crate) struct Point {
    pub x: f64,
    pub y: f64,
    /// A confidence interval for `y`.
    pub interval: Option<[f64; 2]>,
    /// Written beside the point, if there is room. Earlier points are labelled first.
    pub name: String,
}

impl Point {
    pub(crate) fn at(x: f64, y: f64) -> Self {
        Self { x, y, ..Self::default() }
    }
}

impl Series {
    /// A solid curve in the colour and symbol of its number.
    pub(crate) fn curve(number: usize, name: &str, points: Vec<Point>) -> Self {
        let (stroke, symbol) = (Some(Stroke::Solid), Some(Symbol::of(number)));
        Self { name: name.to_owned(), colour: hue(number), stroke, symbol, points }
    }

    fn swatch(&self) -> Swatch {
        match self.stroke {
            Some(stroke) => Swatch::Line(stroke, self.symbol, self.colour),
            None => Swatch::Symbol(self.symbol.unwrap_or(Symbol::Dot), self.colour),
        }
    }

    fn draw(
        &self,
        canvas: &mut Canvas,
        number: usize,
        x: &FittedAxis,
        y: &FittedAxis,
        shifts: &[f64],
    ) {
        let path: Vec<Position> =
            self.points.iter().map(|point| (x.at(point.x), y.at(point.y))).collect();
        if let Some(stroke) = self.stroke {
            canvas.path(&path, stroke, self.colour);
        }
        // Staggered, so that curves that coincide all show.
        let sparse = self.stroke.is_some() && path.len() > MAX_SYMBOLS;
        let every = if sparse { path.len() / 4 } else { 1 };
        let first = every * ((number * 3 + 1) % 8) / 8;
        let places = path.iter().zip(shifts).map(|(at, shift)| (at.0 + shift, at.1));
        for (point, at) in self.points.iter().zip(places.clone()) {
            if let Some([low, high]) = point.interval.map(|ends| ends.map(|end| y.at(end))) {
                canvas.rule((at.0, low), (at.0, high), 1.5, self.colour);
            }
        }
        if let Some(symbol) = self.symbol {
            places.skip(first).step_by(every).for_each(|at| canvas.symbol(at, symbol, self.colour));
        }
    }
}

impl Xy {
    /// The horizontal offset of each symbol that keeps it from hiding those of other series with
    /// the same stroke. Only on an axis of named ticks, where an offset cannot be mistaken for a
    /// value.
    fn shifts(&self, number: usize, y: &FittedAxis) -> Vec<f64> {
        let own = &self.series[number];
        if !matches!(self.x.scale, Scale::CellGroup(_)) || own.points.len() > MAX_SYMBOLS {
            return vec![0.0; own.points.len()];
        }
        let shift = |point: &Point| {
            let meets =
                |it: &Point| it.x == point.x && (y.at(it.y) - y.at(point.y)).abs() < OVERLAP;
            let hides =
                |other: &&Series| other.stroke == own.stroke && other.points.iter().any(meets);
            let [before, after] = [&self.series[..number], &self.series[number + 1..]]
                .map(|others| others.iter().filter(hides).count() as f64);
            (before - after) * SPACING / 2.0
        };
        own.points.iter().map(shift).collect()
    }

    pub(super) fn draw(&self, canvas: &mut Canvas) {
        let named = self.series.iter().filter(|series| !series.name.is_empty());
        let names = named.map(|series| (series.swatch(), series.name.clone()));
        canvas.legend(&names.chain(self.legend.iter().cloned()).collect());

        let points = || self.series.iter().flat_map(|series| &series.points);
        let heights =
            points().flat_map(|point| point.interval.into_iter().flatten().chain([point.y]));
        let y = self.y.fit(heights, 7);
        canvas.paragraph(&y.title, Font::LABEL);
        let (top, left, right) =
            (canvas.y + 12.0, MARGIN + y.widest_tick() + 6.0, canvas.right() - 8.0);
        let bottom = top + if canvas.is_narrow() { 210.0 } else { 270.0 };
        let inset = if matches!(self.x.scale, Scale::CellGroup(_)) { 14.0 } else { 0.0 };
        let x = self.x.fit(points().map(|point| point.x), ((right - left) / 60.0) as usize);
        let (x, y) = (x.between(left + inset, right - inset), y.between(bottom, top));

        x.vertical_grid(canvas, top, bottom);
        y.horizontal_grid(canvas, left, right);
        let shifts: Vec<_> = (0..self.series.len()).map(|number| self.shifts(number, &y)).collect();
        for (number, series) in self.series.iter().enumerate() {
            series.draw(canvas, number, &x, &y, &shifts[number]);
        }
        let places = points().map(|point| ((x.at(point.x), y.at(point.y)), point.name.as_str()));
        let area = [(left, top - 8.0), (canvas.right(), bottom)];
        name_points(canvas, &places.collect::<Vec<_>>(), area);
        canvas.y = bottom + 2.0;
        x.names_below(canvas);
        x.title_below(canvas);
        if shifts.iter().flatten().any(|&shift| shift != 0.0) {
            canvas.y += 4.0;
            canvas.paragraph("Points that coincide are drawn side by side.", Font::NOTE);
        }
    }
}
