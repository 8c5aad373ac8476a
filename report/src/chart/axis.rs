//! Axes: their extent, their ticks, and where a value falls.

use plotters::coord::ranged1d::Ranged;
use plotters::coord::types::RangedCoordf64;
use plotters_backend::text_anchor::HPos;

use super::canvas::Canvas;
use super::font::Font;
use super::style::{GREY, GRID};
use crate::text;

/// Values that span more than this ratio are drawn on a logarithmic scale, where one is allowed.
const LOG_RATIO: f64 = 25.0;
/// No figure of a run comes near this, and plotters cannot find ticks at the ends of `f64`.
const LARGEST: f64 = 1e15;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Scale {
    FromZero,
    /// Wide enough for the values, with a margin that keeps them off the edges.
    Fitted,
    /// Up to 100, from as low as the values go.
    Percent,
    /// From zero, or logarithmic if the values span too much for that.
    FromZeroOrLog,
    FittedOrLog,
    /// From the first to the last of these, which are its ticks.
    CellGroup(Vec<(f64, String)>),
}

#[derive(Clone, Debug)]
pub(crate) struct Axis {
    /// With the unit.
    pub title: String,
    pub scale: Scale,
}

impl Axis {
    pub(crate) fn new(title: impl Into<String>, scale: Scale) -> Self {
        Self { title: title.into(), scale }
    }

    /// Fits the axis to `values`, with at most about `most_ticks` ticks.
    pub(super) fn fit(
        &self,
        values: impl IntoIterator<Item = f64>,
        most_ticks: usize,
    ) -> FittedAxis {
        let [least, greatest] =
            text::extent(values).unwrap_or([0.0, 1.0]).map(|v| v.clamp(0.0, LARGEST));
        let wide = least > 1.0 / LARGEST && greatest / least > LOG_RATIO;
        let (ticks, log) = match &self.scale {
            Scale::CellGroup(ticks) => (thinned(ticks, most_ticks), false),
            Scale::FromZeroOrLog | Scale::FittedOrLog if wide => {
                (decades(least, greatest, most_ticks), true)
            }
            Scale::FromZero | Scale::FromZeroOrLog => (steps(0.0, greatest, most_ticks), false),
            Scale::Percent => (steps(least.min(99.0), 100.0, most_ticks), false),
            Scale::Fitted | Scale::FittedOrLog => {
                // Show a span of at least 10% of the values, so that noise does not look like a
                // trend.
                let span = greatest - least;
                let margin = if self.scale == Scale::Fitted { 0.05 * span } else { 0.0 };
                let slack = ((0.1 * greatest - span) / 2.0).max(margin);
                (steps((least - slack).max(0.0), greatest + slack, most_ticks), false)
            }
        };
        let ends = text::extent(ticks.iter().map(|(value, _)| *value)).unwrap_or([0.0, 1.0]);
        let title = if log { format!("{}, log scale", self.title) } else { self.title.clone() };
        FittedAxis { title, ticks, log, ends, pixels: [0.0, 1.0] }
    }
}

/// Both ends and evenly many between, if there are far more ticks than there is room for.
fn thinned(ticks: &[(f64, String)], most: usize) -> Vec<(f64, String)> {
    let most = most.max(2);
    if ticks.len() <= 3 * most {
        return ticks.to_vec();
    }
    let step = ticks.len().div_ceil(most);
    let (before, last) = (&ticks[..ticks.len() - step / 2], &ticks[ticks.len() - 1]);
    before.iter().step_by(step).chain([last]).cloned().collect()
}

fn number(value: f64) -> String {
    if value >= 1000.0 && value.fract() == 0.0 {
        text::whole(value)
    } else {
        text::trimmed(value, 6)
    }
}

/// Ticks at round steps that cover both ends.
fn steps(least: f64, greatest: f64, most: usize) -> Vec<(f64, String)> {
    let greatest = if greatest - least > 1e-6 { greatest } else { least + 1.0 };
    let step = match RangedCoordf64::from(least..greatest).key_points(most.max(3))[..] {
        [first, second, ..] => second - first,
        _ => RangedCoordf64::from(0.0..greatest - least)
            .key_points(3)
            .get(1)
            .copied()
            .unwrap_or(greatest - least),
    };
    let (first, last) =
        ((least / step + 1e-9).floor() as i64, (greatest / step - 1e-9).ceil() as i64);
    let value = |index: i64| (index as f64 * step * 1e9).round() / 1e9;
    (first..=last).map(|index| (value(index), number(value(index)))).collect()
}

/// Powers of ten, with their doubles and halves if there is room.
fn decades(least: f64, greatest: f64, most: usize) -> Vec<(f64, String)> {
    let powers = least.log10().floor() as i32..=greatest.log10().ceil() as i32;
    let spanning = |multiples: &[f64]| {
        let all: Vec<_> = powers
            .clone()
            .flat_map(|power| multiples.iter().map(move |m| m * 10f64.powi(power)))
            .collect();
        let first = all.iter().rposition(|&tick| tick <= least).unwrap_or(0);
        let last = all.iter().position(|&tick| tick >= greatest).unwrap_or(all.len() - 1);
        all[first..=last].to_vec()
    };
    let choices = [spanning(&[1.0, 2.0, 5.0]), spanning(&[1.0, 3.0])];
    let ticks = choices
        .into_iter()
        .find(|ticks| ticks.len() <= most + 2)
        .unwrap_or_else(|| spanning(&[1.0]));
    ticks.into_iter().map(|tick| (tick, number(tick))).collect()
}

/// An axis fitted to its values.
#[derive(Clone)]
pub(super) struct FittedAxis {
    pub title: String,
    ticks: Vec<(f64, String)>,
    log: bool,
    ends: [f64; 2],
    pixels: [f64; 2],
}

impl FittedAxis {
    pub(super) fn between(self, from: f64, to: f64) -> Self {
        Self { pixels: [from, to], ..self }
    }

    /// Cut off at `end`, which need not be a tick.
    pub(super) fn up_to(mut self, end: f64) -> Self {
        self.ticks.retain(|(value, _)| *value <= end * (1.0 + 1e-9));
        Self { ends: [self.ends[0], end], ..self }
    }

    pub(super) fn ends_only(mut self) -> Self {
        self.ticks.retain(|(value, _)| self.ends.contains(value));
        self
    }

    pub(super) fn greatest(&self) -> f64 {
        self.ends[1]
    }

    pub(super) fn at(&self, value: f64) -> f64 {
        let transform =
            |value: f64| if self.log { value.max(f64::MIN_POSITIVE).ln() } else { value };
        let [least, greatest] = self.ends.map(transform);
        let part =
            if greatest > least { (transform(value) - least) / (greatest - least) } else { 0.5 };
        self.pixels[0] + part.clamp(0.0, 1.0) * (self.pixels[1] - self.pixels[0])
    }

    pub(super) fn widest_tick(&self) -> f64 {
        self.ticks.iter().map(|(_, name)| Font::NOTE.width(name)).fold(0.0, f64::max)
    }

    /// Draws a horizontal axis's grid lines.
    pub(super) fn vertical_grid(&self, canvas: &mut Canvas, top: f64, bottom: f64) {
        for (value, _) in &self.ticks {
            canvas.rule((self.at(*value), top), (self.at(*value), bottom), 1.0, GRID);
        }
    }

    /// Draws a horizontal axis's tick labels, leaving out any that would touch the previous one.
    pub(super) fn names_below(&self, canvas: &mut Canvas) {
        let slot = (self.pixels[1] - self.pixels[0]) / (self.ticks.len().max(2) - 1) as f64;
        let (mut free_from, mut tallest) = (0.0, 1);
        for (value, name) in &self.ticks {
            let room = (slot - 8.0).clamp(60.0, 130.0);
            let fits = Font::NOTE.width(name) <= room;
            let mut lines =
                Font::NOTE.wrap(&if fits { name.clone() } else { name.replace("..", ".. ") }, room);
            lines.truncate(3);
            let half = lines.iter().map(|line| Font::NOTE.width(line)).fold(0.0, f64::max) / 2.0;
            let x = self.at(*value).clamp(half + 2.0, canvas.width - half - 2.0);
            if x - half >= free_from {
                let middle = canvas.y + 4.0 + lines.len() as f64 * Font::NOTE.line_height() / 2.0;
                canvas.lines((x, middle), &lines, Font::NOTE, HPos::Center);
                (free_from, tallest) = (x + half + 6.0, tallest.max(lines.len()));
            }
        }
        canvas.y += 4.0 + tallest as f64 * Font::NOTE.line_height();
    }

    pub(super) fn title_below(&self, canvas: &mut Canvas) {
        let middle = (self.pixels[0] + self.pixels[1]) / 2.0;
        let title = Font::LABEL.shorten(&self.title, 2.0 * middle.min(canvas.width - middle) - 4.0);
        canvas.text((middle, canvas.y + 11.0), &title, Font::LABEL, HPos::Center);
        canvas.y += 19.0;
    }

    /// Draws a vertical axis's grid lines, with tick labels on their left.
    pub(super) fn horizontal_grid(&self, canvas: &mut Canvas, left: f64, right: f64) {
        for (index, (value, name)) in self.ticks.iter().enumerate() {
            let y = self.at(*value);
            canvas.rule((left, y), (right, y), 1.0, if index == 0 { GREY } else { GRID });
            canvas.text((left - 6.0, y), name, Font::NOTE, HPos::Right);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ticks(scale: Scale, values: [f64; 2]) -> String {
        let axis = Axis::new("", scale).fit(values, 6);
        axis.ticks.into_iter().map(|(_, name)| name).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn ticks_are_round_and_take_in_the_values() {
        assert_eq!(ticks(Scale::FromZero, [63.0, 127.5]), "0 50 100 150");
        assert_eq!(ticks(Scale::FromZero, [0.1, 0.3]), "0 0.1 0.2 0.3");
        assert_eq!(ticks(Scale::Fitted, [63.0, 63.1]), "58 60 62 64 66 68");
        assert_eq!(ticks(Scale::FittedOrLog, [30.0, 1200.0]), "20 50 100 200 500 1,000 2,000");
        assert_eq!(ticks(Scale::FromZero, [0.0, 0.0]), "0 0.2 0.4 0.6 0.8 1");
        let many = (100..300).map(|rate| (f64::from(rate), rate.to_string())).collect();
        assert_eq!(ticks(Scale::CellGroup(many), [0.0; 2]), "100 134 168 202 236 270 299");
    }
}
