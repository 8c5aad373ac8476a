//! A sheet of shapes that grows downwards, and its rendering on any of plotters' backends.

use plotters::style::Color;
use plotters_backend::text_anchor::HPos;
use plotters_backend::{DrawingBackend, DrawingErrorKind};

use super::font::{Font, Pen};
use super::style::{Colour, Legend, PAPER, Stroke, Swatch, Symbol, tint};
use crate::text;

pub(super) const MARGIN: f64 = 12.0;
/// Device pixels to a CSS pixel.
const ZOOM: f64 = 2.0;
const DASH: f64 = 5.0;
const SYMBOL_RADIUS: f64 = 4.0;
/// Text that a profile supplies is cut off after this many lines.
const MAX_LINES: usize = 8;

pub(super) type At = (f64, f64);

enum Shape {
    Block { corners: [At; 2], colour: Colour },
    Path { points: Vec<At>, width: f64, colour: Colour },
    Polygon { points: Vec<At>, colour: Colour },
    Disc { centre: At, radius: f64, colour: Colour },
    Text { at: At, words: String, font: Font, align: HPos },
}

pub(super) struct Sheet {
    pub width: f64,
    /// How far down it is used.
    pub y: f64,
    shapes: Vec<Shape>,
}

impl Sheet {
    pub(super) fn new(width: f64) -> Self {
        Self { width, y: MARGIN, shapes: Vec::new() }
    }

    /// The right margin.
    pub(super) fn right(&self) -> f64 {
        self.width - MARGIN
    }

    pub(super) fn is_narrow(&self) -> bool {
        self.width < super::WIDE
    }

    pub(super) fn block(&mut self, top_left: At, bottom_right: At, colour: Colour) {
        self.shapes.push(Shape::Block { corners: [top_left, bottom_right], colour });
    }

    pub(super) fn hollow(&mut self, (left, top): At, (right, bottom): At, colour: Colour) {
        self.block((left, top), (right, bottom), colour);
        if right - left > 3.0 {
            self.block((left + 1.5, top + 1.5), (right - 1.5, bottom - 1.5), tint(colour, 0.18));
        }
    }

    /// An upright or level line, as a block, which every backend draws crisply.
    pub(super) fn rule(&mut self, from: At, to: At, width: f64, colour: Colour) {
        let (across, down) = if from.0 == to.0 { (width / 2.0, 0.0) } else { (0.0, width / 2.0) };
        let top_left = (from.0.min(to.0) - across, from.1.min(to.1) - down);
        self.block(top_left, (from.0.max(to.0) + across, from.1.max(to.1) + down), colour);
    }

    pub(super) fn path(&mut self, points: &[At], stroke: Stroke, colour: Colour) {
        let pieces = match stroke {
            Stroke::Solid => vec![points.to_vec()],
            Stroke::Dashed => dashes(points),
        };
        self.shapes.extend(pieces.into_iter().map(|points| Shape::Path {
            points,
            width: 2.0,
            colour,
        }));
    }

    pub(super) fn hairline(&mut self, ends: [At; 2], colour: Colour) {
        self.shapes.push(Shape::Path { points: ends.into(), width: 1.0, colour });
    }

    pub(super) fn symbol(&mut self, (x, y): At, symbol: Symbol, colour: Colour) {
        let r = SYMBOL_RADIUS;
        let disc = |radius, colour| Shape::Disc { centre: (x, y), radius, colour };
        let polygon = |corners: &[At]| Shape::Polygon {
            points: corners.iter().map(|(across, down)| (x + across * r, y + down * r)).collect(),
            colour,
        };
        match symbol {
            Symbol::Dot => self.shapes.push(disc(r, colour)),
            Symbol::Ring => self.shapes.extend([disc(r, colour), disc(r - 1.5, PAPER)]),
            Symbol::Square => self.block((x - 3.5, y - 3.5), (x + 3.5, y + 3.5), colour),
            Symbol::Tick => self.rule((x, y - 2.5 * r), (x, y + 2.5 * r), 2.0, colour),
            Symbol::Triangle => {
                self.shapes.push(polygon(&[(0.0, -1.25), (1.25, 1.0), (-1.25, 1.0)]))
            }
            Symbol::Diamond => {
                self.shapes.push(polygon(&[(0.0, -1.25), (1.25, 0.0), (0.0, 1.25), (-1.25, 0.0)]));
            }
        }
    }

    /// One line, centred on the height of `at`.
    pub(super) fn text(&mut self, at: At, words: &str, font: Font, align: HPos) {
        if !words.is_empty() {
            self.shapes.push(Shape::Text { at, words: text::printable(words), font, align });
        }
    }

    /// Lines that together are centred on the height of `at`.
    pub(super) fn lines(&mut self, (x, y): At, lines: &[String], font: Font, align: HPos) {
        let first = y - (lines.len() as f64 - 1.0) * font.line_height() / 2.0;
        for (index, line) in lines.iter().enumerate() {
            self.text((x, first + index as f64 * font.line_height()), line, font, align);
        }
    }

    /// Wrapped to the sheet's width, below what is there.
    pub(super) fn paragraph(&mut self, words: &str, font: Font) {
        let lines = font.wrap(words, self.right() - MARGIN);
        for line in lines.iter().filter(|line| !line.is_empty()).take(MAX_LINES) {
            self.text((MARGIN, self.y + font.line_height() / 2.0), line, font, HPos::Left);
            self.y += font.line_height();
        }
    }

    pub(super) fn legend(&mut self, legend: &Legend) {
        const SWATCH: f64 = 22.0;
        const ROW: f64 = 21.0;
        let mut x = MARGIN;
        for (swatch, name) in legend {
            let lead = if matches!(swatch, Swatch::Line(..)) { SWATCH } else { SWATCH / 2.0 + 1.0 };
            let name = Font::LABEL.shorten(name, self.right() - MARGIN - lead - 6.0);
            let width = lead + 6.0 + Font::LABEL.width(&name);
            if x > MARGIN && x + width > self.right() {
                (x, self.y) = (MARGIN, self.y + ROW);
            }
            let y = self.y + ROW / 2.0;
            match *swatch {
                Swatch::Block(colour) => self.block((x, y - 6.0), (x + lead, y + 6.0), colour),
                Swatch::Hollow(colour) => self.hollow((x, y - 6.0), (x + lead, y + 6.0), colour),
                Swatch::Symbol(symbol, colour) => self.symbol((x + lead / 2.0, y), symbol, colour),
                Swatch::Line(stroke, symbol, colour) => {
                    self.path(&[(x, y), (x + lead, y)], stroke, colour);
                    symbol.into_iter().for_each(|s| self.symbol((x + lead / 2.0, y), s, colour));
                }
            }
            self.text((x + lead + 6.0, y), &name, Font::LABEL, HPos::Left);
            x += width + 16.0;
        }
        self.y += if legend.is_empty() { 0.0 } else { ROW + 6.0 };
    }

    pub(super) fn pixels(&self) -> (u32, u32) {
        ((self.width * ZOOM) as u32, (self.y * ZOOM) as u32)
    }

    pub(super) fn render<B: DrawingBackend>(&self, mut backend: B) {
        let paper = Shape::Block { corners: [(0.0, 0.0), (self.width, self.y)], colour: PAPER };
        let drawn =
            [&paper].into_iter().chain(&self.shapes).try_for_each(|s| self.draw(s, &mut backend));
        drawn.and_then(|()| backend.present()).expect("drawing in memory cannot fail");
    }

    fn draw<B: DrawingBackend>(
        &self,
        shape: &Shape,
        backend: &mut B,
    ) -> Result<(), DrawingErrorKind<B::ErrorType>> {
        let device = |&(x, y): &At| {
            (
                (x.clamp(0.0, self.width) * ZOOM).round() as i32,
                (y.clamp(0.0, self.y) * ZOOM).round() as i32,
            )
        };
        match shape {
            Shape::Block { corners, colour } => {
                let [from, to] = corners.each_ref().map(device);
                if to.0 <= from.0 || to.1 <= from.1 {
                    return Ok(());
                }
                backend.draw_rect(from, to, &colour.filled(), true)
            }
            Shape::Path { points, width, colour } => {
                let points = thinned(points.iter().map(device));
                backend.draw_path(points, &colour.stroke_width((width * ZOOM) as u32))
            }
            Shape::Polygon { points, colour } => {
                backend.fill_polygon(points.iter().map(device), &colour.filled())
            }
            Shape::Disc { centre, radius, colour } => {
                backend.draw_circle(device(centre), (radius * ZOOM) as u32, &colour.filled(), true)
            }
            Shape::Text { at: (x, y), words, font, align } => {
                let y = Pen { font: *font, align: *align }.anchor_y(*y);
                let pen = Pen { font: Font { size: font.size * ZOOM, ..*font }, align: *align };
                backend.draw_text(words, &pen, device(&(*x, y)))
            }
        }
    }
}

/// Without the points that lie so near the one before that a thick line would fold over itself.
fn thinned(points: impl Iterator<Item = (i32, i32)>) -> Vec<(i32, i32)> {
    let mut points: Vec<_> = points.collect();
    points.dedup_by(|next, last| (next.0 - last.0).abs().max((next.1 - last.1).abs()) < 4);
    if points.len() < 2 { Vec::new() } else { points }
}

fn dashes(points: &[At]) -> Vec<Vec<At>> {
    let mut dashes = Vec::new();
    let (mut dash, mut remaining, mut inked) =
        (Vec::from_iter(points.first().copied()), DASH, true);
    for pair in points.windows(2) {
        let (mut from, to) = (pair[0], pair[1]);
        let mut length = (to.0 - from.0).hypot(to.1 - from.1);
        while length > remaining {
            let part = remaining / length;
            from = (from.0 + (to.0 - from.0) * part, from.1 + (to.1 - from.1) * part);
            dash.push(from);
            let finished = std::mem::replace(&mut dash, vec![from]);
            dashes.extend(inked.then_some(finished));
            (length, remaining, inked) = (length - remaining, DASH, !inked);
        }
        remaining -= length;
        dash.push(to);
    }
    dashes.extend(inked.then_some(dash));
    dashes
}
