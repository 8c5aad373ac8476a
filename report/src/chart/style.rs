//! Colours and symbols. The hues are Okabe and Ito's, which colour-blind readers can tell apart;
//! shapes and dashes repeat each distinction for print.

pub(crate) use plotters::style::RGBColor as Colour;

pub(crate) const BLUE: Colour = Colour(0, 114, 178);
pub(crate) const ORANGE: Colour = Colour(230, 159, 0);
pub(crate) const GREEN: Colour = Colour(0, 158, 115);
pub(crate) const VERMILION: Colour = Colour(213, 94, 0);
pub(crate) const PURPLE: Colour = Colour(204, 121, 167);
pub(crate) const SKY: Colour = Colour(86, 180, 233);
pub(crate) const BLACK: Colour = Colour(28, 33, 40);
pub(crate) const MUTED: Colour = Colour(88, 96, 106);
pub(crate) const GREY: Colour = Colour(160, 167, 175);
pub(crate) const GRID: Colour = Colour(226, 229, 233);
pub(crate) const WHITE: Colour = Colour(255, 255, 255);

const HUES: [Colour; 8] = [BLUE, ORANGE, GREEN, VERMILION, PURPLE, SKY, BLACK, GREY];
/// The most series that one chart can keep apart.
pub(crate) const MAX_SERIES: usize = HUES.len();

pub(crate) fn hue(series: usize) -> Colour {
    HUES[series % MAX_SERIES]
}

/// Blends from white at 0 to the colour itself at 1.
pub(crate) fn tint(colour: Colour, strength: f64) -> Colour {
    let mix = |channel: u8| (255.0 - (255.0 - f64::from(channel)) * strength).round() as u8;
    Colour(mix(colour.0), mix(colour.1), mix(colour.2))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Symbol {
    Dot,
    Square,
    Triangle,
    Diamond,
    Ring,
    /// A vertical line.
    Tick,
}

impl Symbol {
    pub(crate) fn of(series: usize) -> Self {
        [Self::Dot, Self::Square, Self::Triangle, Self::Diamond][series % 4]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stroke {
    Solid,
    Dashed,
}

/// What a legend shows beside a name.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Swatch {
    Block(Colour),
    /// A pale block with an outline.
    Hollow(Colour),
    Symbol(Symbol, Colour),
    Line(Stroke, Option<Symbol>, Colour),
}

pub(crate) type Legend = Vec<(Swatch, String)>;
