//! Text, measured with the embedded DejaVu Sans. A browser's own sans-serif is no wider, so what
//! fits in a PNG fits in an SVG.

use std::convert::Infallible;
use std::sync::LazyLock;

use ab_glyph::{Font as _, FontRef, Glyph, PxScale, ScaleFont, point};
use plotters_backend::text_anchor::{HPos, Pos, VPos};
use plotters_backend::{BackendColor, BackendCoord, BackendTextStyle, FontFamily, FontStyle};

use super::style::{BLACK, Colour, MUTED};
use crate::text;

const FAMILIES: &str = "system-ui, Helvetica, Arial, sans-serif";
/// Plotters' SVG backend divides a font's size by this.
const SVG_SIZE_FACTOR: f64 = 1.24;
/// From the middle of a line to its baseline, in ems: half of a digit's height.
const BASELINE: f64 = 0.36;
/// Where plotters' SVG backend puts the baseline of text that it centres: half of an x's height.
const SVG_BASELINE: f64 = 0.27;

static FACES: LazyLock<[FontRef<'static>; 2]> = LazyLock::new(|| {
    [dejavu::sans::regular(), dejavu::sans::bold()]
        .map(|bytes| FontRef::try_from_slice(bytes).expect("the embedded fonts are sound"))
});

#[derive(Clone, Copy, Debug)]
pub(super) struct Font {
    /// Pixels to the em.
    pub size: f64,
    pub bold: bool,
    pub colour: Colour,
}

impl Font {
    pub(super) const TITLE: Self = Self { size: 15.0, bold: true, colour: BLACK };
    pub(super) const HEADING: Self = Self { size: 12.0, bold: true, colour: BLACK };
    pub(super) const LABEL: Self = Self { size: 12.0, bold: false, colour: BLACK };
    pub(super) const NOTE: Self = Self { size: 11.5, bold: false, colour: MUTED };
    pub(super) const SMALL: Self = Self { size: 10.5, bold: false, colour: MUTED };

    pub(super) fn coloured(self, colour: Colour) -> Self {
        Self { colour, ..self }
    }

    pub(super) fn line_height(self) -> f64 {
        (self.size * 1.35).round()
    }

    fn face(self) -> &'static FontRef<'static> {
        &FACES[usize::from(self.bold)]
    }

    /// Calls `each` with every positioned glyph, and returns the total width.
    fn set(self, words: &str, mut each: impl FnMut(Glyph)) -> f64 {
        let face = self.face();
        let em = face.units_per_em().expect("the embedded fonts are sound");
        let scaled = face.as_scaled(PxScale::from(self.size as f32 * face.height_unscaled() / em));
        let mut x = 0.0;
        for letter in words.chars() {
            let id = face.glyph_id(letter);
            each(id.with_scale_and_position(scaled.scale(), point(x, 0.0)));
            x += scaled.h_advance(id);
        }
        f64::from(x)
    }

    pub(super) fn width(self, words: &str) -> f64 {
        self.set(words, drop)
    }

    pub(super) fn wrap(self, words: &str, width: f64) -> Vec<String> {
        text::wrap(words, |line| self.width(line) <= width)
    }

    /// One line, cut short with an ellipsis if need be.
    pub(super) fn shorten(self, words: &str, width: f64) -> String {
        let mut line = text::printable(words);
        if self.width(&line) > width {
            let mut used = self.width("…");
            let fitting = |letter: &char| {
                used += self.width(letter.encode_utf8(&mut [0; 4]));
                used <= width
            };
            line = line.chars().take_while(fitting).chain(['…']).collect();
        }
        line
    }
}

/// A font as plotters' backends want it. Plotters' own rasteriser drops each glyph's side bearing,
/// which spaces letters unevenly.
pub(super) struct TextStyle {
    pub font: Font,
    pub align: HPos,
}

impl TextStyle {
    /// Where to tell a backend to centre the text so that its digits are centred on `y`.
    pub(super) fn anchor_y(&self, y: f64) -> f64 {
        y + (BASELINE - SVG_BASELINE) * self.font.size
    }
}

impl BackendTextStyle for TextStyle {
    type FontError = Infallible;

    fn color(&self) -> BackendColor {
        let Colour(red, green, blue) = self.font.colour;
        BackendColor { alpha: 1.0, rgb: (red, green, blue) }
    }

    fn size(&self) -> f64 {
        self.font.size * SVG_SIZE_FACTOR
    }

    fn style(&self) -> FontStyle {
        if self.font.bold { FontStyle::Bold } else { FontStyle::Normal }
    }

    fn anchor(&self) -> Pos {
        Pos::new(self.align, VPos::Center)
    }

    fn family(&self) -> FontFamily<'_> {
        FontFamily::Name(FAMILIES)
    }

    /// Of no height, so that a bitmap backend leaves the placing of the baseline to `draw`.
    fn layout_box(&self, words: &str) -> Result<(BackendCoord, BackendCoord), Infallible> {
        Ok(((0, 0), (self.font.width(words).round() as i32, 0)))
    }

    fn draw<E, F: FnMut(i32, i32, BackendColor) -> Result<(), E>>(
        &self,
        words: &str,
        (left, middle): BackendCoord,
        mut plot: F,
    ) -> Result<Result<(), E>, Infallible> {
        let baseline = middle + (SVG_BASELINE * self.font.size).round() as i32;
        let mut result = Ok(());
        self.font.set(words, |glyph| {
            let Some(outline) = self.font.face().outline_glyph(glyph) else { return };
            let corner = outline.px_bounds().min;
            outline.draw(|x, y, coverage| {
                let (x, y) = (corner.x as i32 + x as i32, corner.y as i32 + y as i32);
                let colour = BackendColor { alpha: f64::from(coverage.min(1.0)), ..self.color() };
                if coverage > 0.0 && result.is_ok() {
                    result = plot(left + x, baseline + y, colour);
                }
            });
        });
        Ok(result)
    }
}
