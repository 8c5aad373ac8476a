//! The sources of a profile's round trips. One is credited only if a cell has a figure from it, and
//! one that has no figure for any of the profile's places is an error.

use std::collections::BTreeSet;

use indexmap::IndexSet;
use quorumbox_model::settings::{Checked, Problem, ensure, excerpt};

use super::Resolver;
use super::network::{Links, Origin};
use super::places::Regions;
use crate::profile::tables::NamedMatrix;

/// How many of a table's names a message shows.
const EXAMPLES: usize = 3;

impl Resolver<'_> {
    /// The credits for delays of these origins.
    pub(super) fn credits(&self, origins: &BTreeSet<Origin>) -> Vec<String> {
        let has_figure = origins.iter().any(|&origin| origin != Origin::Default);
        let own = self.profile.network().and_then(|network| network.source.clone());
        let tables = self.links.iter().flat_map(|links| links.tables.iter().enumerate());
        let used = tables.filter(|(index, _)| origins.contains(&Origin::Table(*index)));
        let tables = used.map(|(_, table)| table.matrix.source.clone());
        own.filter(|_| has_figure).into_iter().chain(tables).collect()
    }

    /// Each source that the profile names, with an error if it has no round trip to give. A source
    /// that is missing from `credits` may be valid, if only a larger cell would use it.
    pub(in crate::profile) fn sources(
        &self,
        credits: &IndexSet<String>,
    ) -> Vec<(&str, Checked<()>)> {
        let Some(links) = &self.links else { return Vec::new() };
        let own = self.profile.network().and_then(|network| network.source.as_deref());
        let tables = links.tables.iter().enumerate().map(|(index, table)| {
            let gives = match credits.contains(&table.matrix.source) {
                true => Ok(()),
                false => check_table(links, index, &self.regions),
            };
            (table.name.as_str(), gives)
        });
        tables.chain(own.map(|source| (source, check_own(links)))).collect()
    }
}

fn check_own(links: &Links) -> Checked<()> {
    ensure!(
        links.has_own_delays() || !links.tables.is_empty(),
        at "network.source",
        "the profile gives no round trip that could come from this source; add `links`, or remove it"
    );
    Ok(())
}

fn check_table(links: &Links, index: usize, regions: &Regions) -> Checked<()> {
    let NamedMatrix { key, name, matrix } = &links.tables[index];
    let places: Vec<_> = matrix.places.iter().map(|name| regions.place(name, &[]).ok()).collect();
    let pairs =
        matrix.cells.keys().filter_map(|&(a, b)| places[a].as_ref().zip(places[b].as_ref()));
    let mut pairs = pairs.flat_map(|(a, b)| [(a, b), (b, a)]).peekable();
    let cause = if pairs.peek().is_some() {
        if pairs.any(|(from, to)| links.origin(from, to) == Some(Origin::Table(index))) {
            return Ok(());
        }
        "`links` or a matrix come first, and cover every pair that it has; remove those, or it"
            .to_owned()
    } else if matrix.cells.is_empty() {
        "it is empty; fill it in, or remove it".to_owned()
    } else if regions.names().count() == 1 && !matrix.names_zones() {
        "it has round trips between regions, and the profile has one region; remove it, or give \
         those between zones in `same_region`, or in a matrix with names such as `east/a`"
            .to_owned()
    } else {
        let unknown = regions.names().find_map(|region| matrix.find_region(region).err());
        let cause = unknown.unwrap_or_else(|| {
            let names: Vec<_> = matrix.places.iter().take(EXAMPLES).map(String::as_str).collect();
            format!("its names are such as {}; make them the profile's", names.join(", "))
        });
        format!("it has no pair of the profile's places: {cause}")
    };
    Err(Problem::at(key, format!("`{}` gives no round trip, since {cause}", excerpt(name))))
}
