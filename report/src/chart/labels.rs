//! Writes names beside points, clear of the points and of each other.

use plotters_backend::text_anchor::HPos;

use super::canvas::{Canvas, Position};
use super::font::Font;
use super::style::GREY;

/// Distances from a point to the nearest edge of its label. All but the first get a leader line.
const DISTANCES: [f64; 6] = [7.0, 18.0, 32.0, 46.0, 60.0, 74.0];
/// Unit vectors (x, y), in order of preference.
const DIRECTIONS: [Position; 8] = [
    (0.0, -1.0),
    (0.0, 1.0),
    (1.0, 0.0),
    (-1.0, 0.0),
    (0.7, -0.7),
    (0.7, 0.7),
    (-0.7, -0.7),
    (-0.7, 0.7),
];
const HALF_HEIGHT: f64 = 7.0;
/// The least room at each end of a name, without which two would read as one.
const PADDING: f64 = 3.0;
const HALF_SYMBOL: f64 = 4.0;

/// The top left and bottom right corners.
type Area = [Position; 2];

fn around((x, y): Position, across: f64, down: f64) -> Area {
    [(x - across, y - down), (x + across, y + down)]
}

/// Labels the points in order. A label with no room near its point is left out.
pub(super) fn name_points(
    canvas: &mut Canvas,
    points: &[(Position, &str)],
    [least, greatest]: Area,
) {
    let mut taken: Vec<_> =
        points.iter().map(|&(at, _)| around(at, HALF_SYMBOL, HALF_SYMBOL)).collect();
    for &((x, y), name) in points.iter().filter(|(_, name)| !name.is_empty()) {
        let half_width = Font::NOTE.width(name) / 2.0 + PADDING;
        let clear = |[from, to]: Area| {
            let inside =
                from.0 >= least.0 && from.1 >= least.1 && to.0 <= greatest.0 && to.1 <= greatest.1;
            let apart = |[a, b]: &Area| to.0 < a.0 || from.0 > b.0 || to.1 < a.1 || from.1 > b.1;
            inside && taken.iter().all(apart)
        };
        let mut choices = DISTANCES.iter().flat_map(|&far| DIRECTIONS.map(|way| (far, way)));
        let found = choices.find_map(|(far, (across, down))| {
            let along = |far: f64| (x + across * far, y + down * far);
            let edge = along(far);
            let centre =
                (edge.0 + across.round() * half_width, edge.1 + down.round() * HALF_HEIGHT);
            let pointer = (far > DISTANCES[0]).then(|| [along(HALF_SYMBOL + 1.0), edge]);
            clear(around(centre, half_width, HALF_HEIGHT)).then_some((centre, pointer))
        });
        let Some((centre, pointer)) = found else { continue };
        if let Some(ends) = pointer {
            canvas.hairline(ends, GREY);
        }
        canvas.text(centre, name, Font::NOTE, HPos::Center);
        taken.push(around(centre, half_width, HALF_HEIGHT));
    }
}
