//! Charts. Each kind is laid out as shapes on a canvas of a given width, which plotters renders as
//! SVG or PNG.

mod axis;
mod canvas;
mod font;
mod labels;
mod matrix;
mod rows;
mod style;
mod timeline;
mod xy;

use std::path::Path;

pub(crate) use axis::{Axis, Scale};
use canvas::{Canvas, MARGIN};
use font::Font;
pub(crate) use matrix::Matrix;
use plotters::prelude::{BitMapBackend, SVGBackend};
use quorumbox_model::exit::Error;
use quorumbox_model::results::write_atomically;
pub(crate) use rows::{Mark, Row, Rows};
pub(crate) use style::*;
pub(crate) use timeline::TimelinePlot;
pub(crate) use xy::{Point, Series, Xy};

/// Widths in CSS pixels: of a file or a desktop page, and of a phone's page.
pub(crate) const WIDE: f64 = 860.0;
pub(crate) const NARROW: f64 = 370.0;

pub(crate) struct Chart {
    /// The finding.
    pub title: String,
    /// What is drawn, and any caveats. They are part of the image, so that copies keep them.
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
    fn canvas(&self, width: f64) -> Canvas {
        let mut canvas = Canvas::new(width);
        canvas.paragraph(&self.title, Font::TITLE);
        canvas.y += 2.0;
        canvas.paragraph(&self.caption, Font::NOTE);
        canvas.y += 8.0;
        match &self.plot {
            Plot::Rows(plot) => plot.draw(&mut canvas),
            Plot::Xy(plot) => plot.draw(&mut canvas),
            Plot::Matrix(plot) => plot.draw(&mut canvas),
            Plot::Timeline(plot) => plot.draw(&mut canvas),
        }
        canvas.y = (canvas.y + MARGIN).ceil();
        canvas
    }

    /// An `svg` element, valid both as a file and inline in HTML.
    pub(crate) fn svg(&self, width: f64) -> String {
        svg(&self.canvas(width))
    }

    /// Writes `name.svg`, and `name.png` at twice the size.
    pub(crate) fn save(&self, dir: &Path, name: &str) -> Result<(), Error> {
        let canvas = self.canvas(WIDE);
        write_atomically(&dir.join(format!("{name}.svg")), svg(&canvas).as_bytes())?;
        write_atomically(&dir.join(format!("{name}.png")), &png(&canvas)?)
    }
}

fn svg(canvas: &Canvas) -> String {
    let (mut svg, (width, height)) = (String::new(), canvas.pixels());
    canvas.render(SVGBackend::with_string(&mut svg, (width, height)));
    // Plotters has only whole coordinates, so the view box stays at twice the size.
    let shown = format!(r#"width="{}" height="{}""#, canvas.width, canvas.y);
    svg.replacen(&format!(r#"width="{width}" height="{height}""#), &shown, 1)
}

fn png(canvas: &Canvas) -> Result<Vec<u8>, png::EncodingError> {
    let (width, height) = canvas.pixels();
    let mut pixels = vec![0; width as usize * height as usize * 3];
    canvas.render(BitMapBackend::with_buffer(&mut pixels, (width, height)));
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
