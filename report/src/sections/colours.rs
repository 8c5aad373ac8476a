//! Which colour a cell has, the same from one chart to the next.

use indexmap::IndexSet;

use crate::chart::{Colour, GREY, Legend, MAX_SERIES, MUTED, Swatch, hue};
use crate::dataset::{Dataset, Facet};
use crate::entry::Entry;

/// A colour for each run, or else for each system.
pub(super) struct Colours<'a> {
    position: Option<usize>,
    values: IndexSet<&'a str>,
}

impl<'a> Colours<'a> {
    pub(super) fn of(data: &'a Dataset) -> Self {
        let position = data.facets.iter().position(|f| matches!(f, Facet::Run | Facet::System));
        let values = data.entries.iter().filter_map(|entry| Some(entry.values[position?].as_str()));
        Self { position, values: values.collect() }
    }

    pub(super) fn of_cell(&self, entry: &Entry) -> Colour {
        let index =
            self.position.and_then(|at| self.values.get_index_of(entry.values[at].as_str()));
        if entry.trusted() { hue(index.unwrap_or(0)) } else { GREY }
    }

    /// For a legend's entry that applies to every colour.
    pub(super) fn neutral(&self) -> Colour {
        if self.position.is_some() { MUTED } else { hue(0) }
    }

    pub(super) fn legend(&self, what: &str) -> Legend {
        if !(1..=MAX_SERIES).contains(&self.values.len()) {
            return vec![(Swatch::Block(self.neutral()), what.to_owned())];
        }
        let entry = |(index, value)| (Swatch::Block(hue(index)), format!("{value}: {what}"));
        self.values.iter().enumerate().map(entry).collect()
    }
}

/// The number of each cell's curve, which sets its colour and symbol: the cell's own in every
/// chart, unless there are more cells than colours and another in this chart has taken it.
pub(super) fn curve_numbers(cells: &[&Entry]) -> Vec<usize> {
    let mut numbers = Vec::new();
    for entry in cells {
        let mut choices = (entry.number..entry.number + MAX_SERIES).map(|n| n % MAX_SERIES);
        numbers.push(choices.find(|n| !numbers.contains(n)).expect("a chart has a colour a curve"));
    }
    numbers
}
