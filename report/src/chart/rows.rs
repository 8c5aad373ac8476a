//! Charts with a named row for each thing and one axis of values: bars, ranges and dots.

use plotters_backend::text_anchor::HPos;

use super::axis::{Axis, FittedAxis};
use super::canvas::{Canvas, MARGIN};
use super::font::Font;
use super::style::{Colour, Legend, Symbol};

const BAR: f64 = 14.0;
const ROW: f64 = 26.0;
const GUTTER: f64 = 12.0;
const MAX_LINES: usize = 3;

pub(crate) struct Rows {
    pub axis: Axis,
    pub legend: Legend,
    pub rows: Vec<Row>,
}

pub(crate) struct Row {
    /// Starts a new group of rows.
    pub heading: Option<String>,
    pub name: String,
    /// Drawn in order.
    pub marks: Vec<Mark>,
    /// The row's figures, in words.
    pub note: String,
}

#[derive(Clone, Copy)]
pub(crate) enum Mark {
    Bar([f64; 2], Colour),
    HollowBar([f64; 2], Colour),
    Whisker([f64; 2], Colour),
    Symbol(f64, Symbol, Colour),
}

impl Mark {
    fn ends(&self) -> [f64; 2] {
        match *self {
            Self::Bar(ends, _) | Self::HollowBar(ends, _) | Self::Whisker(ends, _) => ends,
            Self::Symbol(value, ..) => [value; 2],
        }
    }

    fn draw(&self, canvas: &mut Canvas, axis: &FittedAxis, y: f64) {
        let [from, to] = self.ends().map(|value| axis.at(value));
        let (top_left, bottom_right) = ((from, y - BAR / 2.0), (to.max(from + 1.0), y + BAR / 2.0));
        match *self {
            Self::Bar(_, colour) => canvas.block(top_left, bottom_right, colour),
            Self::HollowBar(_, colour) => canvas.hollow(top_left, bottom_right, colour),
            Self::Whisker(_, colour) => canvas.block((from, y - 1.0), (to, y + 1.0), colour),
            Self::Symbol(_, symbol, colour) => canvas.symbol((from, y), symbol, colour),
        }
    }
}

impl Rows {
    /// Names and notes go on either side of the marks, or above them on a narrow canvas.
    pub(super) fn draw(&self, canvas: &mut Canvas) {
        canvas.legend(&self.legend);
        let widest = |font: Font, part: fn(&Row) -> &str| {
            let widest = self.rows.iter().map(|row| font.width(part(row))).fold(0.0, f64::max);
            widest.ceil().min(canvas.width * 0.27)
        };
        let (names, notes) =
            (widest(Font::LABEL, |row| &row.name), widest(Font::NOTE, |row| &row.note));
        let (left, right) = if canvas.is_narrow() {
            (MARGIN + 4.0, canvas.right() - 8.0)
        } else {
            (MARGIN + names + GUTTER, canvas.right() - notes - GUTTER)
        };
        let values = self.rows.iter().flat_map(|row| &row.marks).flat_map(Mark::ends);
        let axis = self.axis.fit(values, ((right - left) / 55.0) as usize).between(left, right);

        for row in &self.rows {
            if let Some(heading) = &row.heading {
                canvas.y += 6.0;
                canvas.paragraph(heading, Font::HEADING);
            }
            let height = if canvas.is_narrow() {
                row.above(canvas)
            } else {
                row.beside(canvas, names, notes)
            };
            axis.vertical_grid(canvas, canvas.y, canvas.y + height);
            let middle = canvas.y + height / 2.0;
            row.marks.iter().for_each(|mark| mark.draw(canvas, &axis, middle));
            canvas.y += height;
        }
        axis.names_below(canvas);
        axis.title_below(canvas);
    }
}

impl Row {
    /// Writes the name and note, and returns the height for the marks.
    fn beside(&self, canvas: &mut Canvas, names: f64, notes: f64) -> f64 {
        let (mut name, mut note) =
            (Font::LABEL.wrap(&self.name, names), Font::NOTE.wrap(&self.note, notes));
        name.truncate(MAX_LINES);
        note.truncate(MAX_LINES);
        let height =
            ROW + (name.len().max(note.len()) - 1) as f64 * (Font::LABEL.line_height() - 2.0);
        let middle = canvas.y + height / 2.0;
        canvas.lines((MARGIN + names, middle), &name, Font::LABEL, HPos::Right);
        canvas.lines((canvas.right() - notes, middle), &note, Font::NOTE, HPos::Left);
        height
    }

    fn above(&self, canvas: &mut Canvas) -> f64 {
        canvas.y += 3.0;
        let together = Font::LABEL.width(&self.name) + GUTTER + Font::NOTE.width(&self.note);
        if together <= canvas.right() - MARGIN {
            let middle = canvas.y + Font::LABEL.line_height() / 2.0;
            canvas.text((canvas.right(), middle), &self.note, Font::NOTE, HPos::Right);
            canvas.paragraph(&self.name, Font::LABEL);
        } else {
            canvas.paragraph(&self.name, Font::LABEL);
            canvas.paragraph(&self.note, Font::NOTE);
        }
        ROW - 4.0
    }
}
