//! A canvas of shapes that grows downwards, and its rendering on any of plotters' backends.

use plotters::style::Color;
use plotters_backend::text_anchor::HPos;
use plotters_backend::{DrawingBackend, DrawingErrorKind};

use super::font::{Font, TextStyle};
use super::style::{Colour, Legend, Stroke, Swatch, Symbol, WHITE, tint};
use crate::text;

pub(super) const MARGIN: f64 = 12.0;
/// Device pixels to a CSS pixel.
const ZOOM: f64 = 2.0;
const DASH: f64 = 5.0;
const SYMBOL_RADIUS: f64 = 4.0;
/// Text that a profile supplies is cut off after this many lines.
const MAX_LINES: usize = 8;

pub(super) type Position = (f64, f64);

enum Shape {
    Block { corners: [Position; 2], colour: Colour },
    Path { points: Vec<Position>, width: f64, colour: Colour },
    Polygon { points: Vec<Position>, colour: Colour },
    Disc { centre: Position, radius: f64, colour: Colour },
    Text { at: Position, words: String, font: Font, align: HPos },
}

pub(super) struct Canvas {
    pub width: f64,
    /// The bottom of what has been drawn so far.
    pub y: f64,
    shapes: Vec<Shape>,
}

impl Canvas {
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

    pub(super) fn block(&mut self, top_left: Position, bottom_right: Position, colour: Colour) {
        self.shapes.push(Shape::Block { corners: [top_left, bottom_right], colour });
    }

    pub(super) fn hollow(
        &mut self,
        (left, top): Position,
        (right, bottom): Position,
        colour: Colour,
    ) {
        self.block((left, top), (right, bottom), colour);
        if right - left > 3.0 {
            self.block((left + 1.5, top + 1.5), (right - 1.5, bottom - 1.5), tint(colour, 0.18));
        }
    }

    /// A vertical or horizontal line. It is drawn as a rectangle, which every backend renders
    /// sharply.
    pub(super) fn rule(&mut self, from: Position, to: Position, width: f64, colour: Colour) {
        let (across, down) = if from.0 == to.0 { (width / 2.0, 0.0) } else { (0.0, width / 2.0) };
        let top_left = (from.0.min(to.0) - across, from.1.min(to.1) - down);
        self.block(top_left, (from.0.max(to.0) + across, from.1.max(to.1) + down), colour);
    }

    pub(super) fn path(&mut self, points: &[Position], stroke: Stroke, colour: Colour) {
        let pieces = match stroke {
            Stroke::Solid => vec![points.to_vec()],
            Stroke::Dashed => dashes(points),
        };
        let shape = |points| Shape::Path { points, width: 2.0, colour };
        self.shapes.extend(pieces.into_iter().map(shape));
    }

    pub(super) fn hairline(&mut self, ends: [Position; 2], colour: Colour) {
        self.shapes.push(Shape::Path { points: ends.into(), width: 1.0, colour });
    }

    pub(super) fn symbol(&mut self, (x, y): Position, symbol: Symbol, colour: Colour) {
        let r = SYMBOL_RADIUS;
        let disc = |radius, colour| Shape::Disc { centre: (x, y), radius, colour };
        let polygon = |corners: &[Position]| Shape::Polygon {
            points: corners.iter().map(|(across, down)| (x + across * r, y + down * r)).collect(),
            colour,
        };
        match symbol {
            Symbol::Dot => self.shapes.push(disc(r, colour)),
            Symbol::Ring => self.shapes.extend([disc(r, colour), disc(r - 1.5, WHITE)]),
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
    pub(super) fn text(&mut self, at: Position, words: &str, font: Font, align: HPos) {
        if !words.is_empty() {
            self.shapes.push(Shape::Text { at, words: text::printable(words), font, align });
        }
    }

    /// Lines that together are centred on the height of `at`.
    pub(super) fn lines(&mut self, (x, y): Position, lines: &[String], font: Font, align: HPos) {
        let first = y - (lines.len() as f64 - 1.0) * font.line_height() / 2.0;
        for (index, line) in lines.iter().enumerate() {
            self.text((x, first + index as f64 * font.line_height()), line, font, align);
        }
    }

    /// Appends text, wrapped to the canvas's width.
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
        let background =
            Shape::Block { corners: [(0.0, 0.0), (self.width, self.y)], colour: WHITE };
        let drawn = [&background]
            .into_iter()
            .chain(&self.shapes)
            .try_for_each(|s| self.draw(s, &mut backend));
        drawn.and_then(|()| backend.present()).expect("drawing in memory cannot fail");
    }

    fn draw<B: DrawingBackend>(
        &self,
        shape: &Shape,
        backend: &mut B,
    ) -> Result<(), DrawingErrorKind<B::ErrorType>> {
        let pixel = |at: f64, most| (at.clamp(0.0, most) * ZOOM).round() as i32;
        let device = |&(x, y): &Position| (pixel(x, self.width), pixel(y, self.y));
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
                let y = TextStyle { font: *font, align: *align }.anchor_y(*y);
                let style =
                    TextStyle { font: Font { size: font.size * ZOOM, ..*font }, align: *align };
                backend.draw_text(words, &style, device(&(*x, y)))
            }
        }
    }
}

/// Drops points so near the previous one that a thick line would fold over itself.
fn thinned(points: impl Iterator<Item = (i32, i32)>) -> Vec<(i32, i32)> {
    let mut points: Vec<_> = points.collect();
    points.dedup_by(|next, last| (next.0 - last.0).abs().max((next.1 - last.1).abs()) < 4);
    if points.len() < 2 { Vec::new() } else { points }
}

fn dashes(points: &[Position]) -> Vec<Vec<Position>> {
    let mut dashes = Vec::new();
    let (mut dash, mut remaining, mut is_drawn) =
        (Vec::from_iter(points.first().copied()), DASH, true);
    for &[mut from, to] in points.array_windows() {
        let mut length = (to.0 - from.0).hypot(to.1 - from.1);
        while length > remaining {
            let part = remaining / length;
            from = (from.0 + (to.0 - from.0) * part, from.1 + (to.1 - from.1) * part);
            dash.push(from);
            let finished = std::mem::replace(&mut dash, vec![from]);
            dashes.extend(is_drawn.then_some(finished));
            (length, remaining, is_drawn) = (length - remaining, DASH, !is_drawn);
        }
        remaining -= length;
        dash.push(to);
    }
    dashes.extend(is_drawn.then_some(dash));
    dashes
}
