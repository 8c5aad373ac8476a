//! A square table of values, each shaded by its size.

use plotters_backend::text_anchor::HPos;

use super::canvas::{Canvas, MARGIN};
use super::font::Font;
use super::style::{BLACK, BLUE, GRID, WHITE, tint};
use crate::text;

pub(crate) struct Matrix {
    /// For each row, a short name that also heads its column, and a longer description.
    pub names: Vec<(String, String)>,
    /// Milliseconds, by row and column.
    pub values: Vec<Vec<Option<f64>>>,
}

impl Matrix {
    pub(super) fn draw(&self, canvas: &mut Canvas) {
        let full = |(short, long): &(String, String)| format!("{short} {long}");
        let widest =
            self.names.iter().map(|name| Font::LABEL.width(&full(name))).fold(0.0, f64::max);
        let names = widest.ceil().min(canvas.width * 0.26);
        let left = MARGIN + names + 8.0;
        let width = ((canvas.right() - left) / self.names.len() as f64).min(90.0);
        let height = (width * 0.7).clamp(15.0, 30.0);
        let font = if width < 46.0 { Font::SMALL } else { Font::LABEL };
        let greatest =
            self.values.iter().flatten().flatten().copied().fold(f64::MIN_POSITIVE, f64::max);

        let mut free_from = 0.0;
        for (column, (short, _)) in self.names.iter().enumerate() {
            let (x, half) = (left + (column as f64 + 0.5) * width, font.width(short) / 2.0);
            if x - half >= free_from {
                canvas.text((x, canvas.y + 8.0), short, font.coloured(BLACK), HPos::Center);
                free_from = x + half + 3.0;
            }
        }
        canvas.y += 18.0;
        for (name, values) in self.names.iter().zip(&self.values) {
            let (top, middle) = (canvas.y, canvas.y + height / 2.0);
            let name = font.shorten(&full(name), names);
            canvas.text((MARGIN, middle), &name, font.coloured(BLACK), HPos::Left);
            for (column, value) in values.iter().enumerate() {
                let x = left + column as f64 * width;
                let corners = ((x + 0.5, top + 0.5), (x + width - 0.5, top + height - 0.5));
                let Some(value) = *value else {
                    canvas.block(corners.0, corners.1, tint(GRID, 0.4));
                    continue;
                };
                // Middle tones are skipped, since neither black nor white reads well on them.
                let share = value / greatest;
                let (strength, text_colour) = if share > 0.75 {
                    (0.5 + share / 2.0, WHITE)
                } else {
                    (0.08 + share * 0.75, BLACK)
                };
                canvas.block(corners.0, corners.1, tint(BLUE, strength));
                let figures = [text::ms(value), text::trimmed(value, usize::from(value < 10.0))];
                if let Some(figure) =
                    figures.iter().find(|figure| font.width(figure) <= width - 3.0)
                {
                    canvas.text(
                        (x + width / 2.0, middle),
                        figure,
                        font.coloured(text_colour),
                        HPos::Center,
                    );
                }
            }
            canvas.y += height;
        }
    }
}
