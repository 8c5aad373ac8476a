//! Charts. Each kind lays itself out as shapes on a sheet of a given width, and plotters draws that
//! sheet as SVG or PNG.

mod axis;
mod font;
mod labels;
mod matrix;
mod rows;
mod sheet;
mod style;
mod timeline;
mod xy;

use std::path::Path;

pub(crate) use axis::{Axis, Scale};
use font::Font;
pub(crate) use matrix::Matrix;
use plotters::prelude::{BitMapBackend, SVGBackend};
use quorumbox_model::exit::Error;
use quorumbox_model::results::write_atomically;
pub(crate) use rows::{Mark, Row, Rows};
use sheet::{MARGIN, Sheet};
pub(crate) use style::*;
pub(crate) use timeline::{FaultSpan, TimelinePlot};
pub(crate) use xy::{Point, Series, Xy};

/// Widths in CSS pixels: of a file or a desktop page, and of a phone's page.
pub(crate) const WIDE: f64 = 860.0;
pub(crate) const NARROW: f64 = 370.0;

pub(crate) struct Chart {
    /// The finding.
    pub title: String,
    /// What is drawn, and any caveat that must travel with the picture.
    pub caption: String,
    pub plot: Plot,
}

pub(crate) enum Plot {
    Rows(Rows),
    Xy(Xy),
    Matrix(Matrix),
    Timeline(TimelinePlot),
}

impl Chart {
    fn sheet(&self, width: f64) -> Sheet {
        let mut sheet = Sheet::new(width);
        sheet.paragraph(&self.title, Font::TITLE);
        sheet.y += 2.0;
        sheet.paragraph(&self.caption, Font::NOTE);
        sheet.y += 8.0;
        match &self.plot {
            Plot::Rows(plot) => plot.draw(&mut sheet),
            Plot::Xy(plot) => plot.draw(&mut sheet),
            Plot::Matrix(plot) => plot.draw(&mut sheet),
            Plot::Timeline(plot) => plot.draw(&mut sheet),
        }
        sheet.y = (sheet.y + MARGIN).ceil();
        sheet
    }

    /// An `svg` element, fit to be a file or to stand in a page.
    pub(crate) fn svg(&self, width: f64) -> String {
        svg(&self.sheet(width))
    }

    /// Writes `name.svg`, and `name.png` at twice the size.
    pub(crate) fn save(&self, dir: &Path, name: &str) -> Result<(), Error> {
        let sheet = self.sheet(WIDE);
        write_atomically(&dir.join(format!("{name}.svg")), svg(&sheet).as_bytes())?;
        write_atomically(&dir.join(format!("{name}.png")), &png(&sheet)?)
    }
}

fn svg(sheet: &Sheet) -> String {
    let (mut svg, (width, height)) = (String::new(), sheet.pixels());
    sheet.render(SVGBackend::with_string(&mut svg, (width, height)));
    // Plotters has only whole coordinates, so the view box stays at twice the size.
    let shown = format!(r#"width="{}" height="{}""#, sheet.width, sheet.y);
    svg.replacen(&format!(r#"width="{width}" height="{height}""#), &shown, 1)
}

fn png(sheet: &Sheet) -> Result<Vec<u8>, png::EncodingError> {
    let (width, height) = sheet.pixels();
    let mut pixels = vec![0; width as usize * height as usize * 3];
    sheet.render(BitMapBackend::with_buffer(&mut pixels, (width, height)));
    let mut file = Vec::new();
    let mut encoder = png::Encoder::new(&mut file, width, height);
    encoder.set_color(png::ColorType::Rgb);
    encoder.set_compression(png::Compression::Fast);
    encoder.set_filter(png::Filter::Up);
    let mut writer = encoder.write_header()?;
    writer.write_image_data(&pixels)?;
    writer.finish()?;
    Ok(file)
}
