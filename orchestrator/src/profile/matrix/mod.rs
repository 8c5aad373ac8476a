//! Round trips between regions or zones as a table: a cloud's published one, or a user's CSV file.

mod sheet;

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use indexmap::IndexSet;
use quorumbox_model::cell::Place;
use quorumbox_model::settings::{Name, Span, excerpt, limits, suggest};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::document::{same_name, same_place, split_place};
use super::{ProfileError, read_text};

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, JsonSchema, clap::ValueEnum,
)]
#[serde(rename_all = "lowercase")]
pub enum Cloud {
    Aws,
    Gcp,
    Azure,
}

impl Cloud {
    pub fn name(self) -> &'static str {
        match self {
            Self::Aws => "aws",
            Self::Gcp => "gcp",
            Self::Azure => "azure",
        }
    }

    /// The cloud's table, whose first line is its credit.
    pub fn matrix(self) -> Matrix {
        let table = match self {
            Self::Aws => include_str!("../../../profiles/clouds/aws.csv"),
            Self::Gcp => include_str!("../../../profiles/clouds/gcp.csv"),
            Self::Azure => include_str!("../../../profiles/clouds/azure.csv"),
        };
        let credit = table.lines().next().and_then(|line| line.strip_prefix("# "));
        let source = credit.expect("a cloud's table opens with its credit").to_owned();
        Matrix { source, ..Matrix::parse(table, self.name()).expect("a cloud's table is valid") }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Matrix {
    /// Regions, and zones such as `east/a`.
    pub places: Vec<String>,
    /// Where the figures come from, as a phrase.
    pub source: String,
    /// By row and column, as written.
    pub(super) cells: BTreeMap<(usize, usize), Duration>,
}

impl Matrix {
    pub fn read(path: &Path) -> Result<Self, ProfileError> {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let matrix = Self::parse(&read_text(path)?, &path.display().to_string())?;
        Ok(Self { source: format!("The matrix in {name}"), ..matrix })
    }

    /// A place's position, whatever the letter case of its name.
    pub fn position(&self, name: &str) -> Option<usize> {
        self.places.iter().position(|place| same_place(place, name))
    }

    /// As [`position`](Self::position), or a message with the nearest match.
    pub fn find(&self, region: &str) -> Result<usize, String> {
        self.position(region).ok_or_else(|| unknown(region, &self.places))
    }

    /// The regions that it names, by themselves or by their zones.
    pub(super) fn regions(&self) -> IndexSet<&str> {
        self.places.iter().map(|place| split_place(place).0).collect()
    }

    /// Fails, suggesting the nearest match, unless the table has this region or one of its zones.
    pub(super) fn find_region(&self, region: &str) -> Result<(), String> {
        self.within(region).next().map(drop).ok_or_else(|| unknown(region, self.regions()))
    }

    /// Whether `region` is not in the table, but is one typo away from a region that is.
    pub(super) fn is_near_miss(&self, region: &str) -> bool {
        let is_near = |known: &&str| strsim::damerau_levenshtein(known, region) == 1;
        self.within(region).next().is_none() && self.regions().iter().any(is_near)
    }

    pub fn is_zone(&self, position: usize) -> bool {
        split_place(&self.places[position]).1.is_some()
    }

    pub(super) fn names_zones(&self) -> bool {
        (0..self.places.len()).any(|position| self.is_zone(position))
    }

    /// Whether it has a round trip between two zones of this region.
    pub(super) fn links_zones_of(&self, region: &str) -> bool {
        let zones: Vec<_> = self.within(region).filter(|&at| self.is_zone(at)).collect();
        self.mean(&[(&zones, &zones)]).is_some()
    }

    /// The positions of a region and its zones.
    fn within(&self, region: &str) -> impl Iterator<Item = usize> {
        (0..self.places.len()).filter(move |&at| same_name(split_place(&self.places[at]).0, region))
    }

    /// Each cell is a whole round trip, so a pair that has two gets their mean.
    pub fn rtt(&self, a: usize, b: usize) -> Option<Duration> {
        match (self.cells.get(&(a, b)), self.cells.get(&(b, a))) {
            (Some(there), Some(back)) => Some((*there + *back) / 2),
            (there, back) => there.or(back).copied(),
        }
    }

    pub fn rtt_between(&self, a: &str, b: &str) -> Option<Duration> {
        self.rtt(self.position(a)?, self.position(b)?)
    }

    /// The round trip between hosts in two places, from the most specific names that have one.
    pub(super) fn rtt_across(&self, a: &Place, b: &Place) -> Option<Duration> {
        if a == b {
            return None;
        }
        let named = |place: &Place| Vec::from_iter(self.position(&place.to_string()));
        let [own_a, own_b] = [a, b].map(named);
        let [region_a, region_b] = [a, b].map(|place| named(&place.whole_region()));
        let by_name = self
            .mean(&[(&own_a, &own_b)])
            .or_else(|| self.mean(&[(&own_a, &region_b), (&region_a, &own_b)]))
            .or_else(|| self.mean(&[(&region_a, &region_b)]));
        if by_name.is_some() || a.region == b.region {
            return by_name;
        }
        // Between regions, a client that is in no zone gets the mean over its region's zones.
        let [a, b] = [(a, own_a, region_a), (b, own_b, region_b)].map(|(place, own, region)| {
            match place.zone {
                Some(_) => [own, region].concat(),
                None => self.within(&place.region).collect(),
            }
        });
        self.mean(&[(&a, &b)])
    }

    /// The mean of the round trips between these rows and columns.
    fn mean(&self, blocks: &[(&[usize], &[usize])]) -> Option<Duration> {
        let pairs = blocks.iter().flat_map(|&(rows, columns)| {
            rows.iter().flat_map(move |&a| columns.iter().map(move |&b| (a, b)))
        });
        let rtts: Vec<_> = pairs.filter_map(|(a, b)| self.rtt(a, b)).collect();
        rtts.iter().sum::<Duration>().checked_div(rtts.len() as u32)
    }

    /// The figures among some regions and their zones, as a profile's `tables` carry them.
    pub(super) fn to_table(&self, regions: &[&str]) -> Value {
        let carried: IndexSet<_> = regions.iter().flat_map(|region| self.within(region)).collect();
        let mut rtts = Map::new();
        for (index, &from) in carried.iter().enumerate() {
            let known = |&to: &usize| {
                Some((self.places[to].clone(), Span(self.rtt(from, to)?).to_string().into()))
            };
            let row: Map<_, _> = carried[index + 1..].iter().filter_map(known).collect();
            rtts.extend((!row.is_empty()).then(|| (self.places[from].clone(), row.into())));
        }
        json!({"source": self.source, "rtts": rtts})
    }

    /// A place's position. An unknown place is added.
    pub(super) fn place(&mut self, name: &str) -> Result<usize, String> {
        if let Some(known) = self.position(name) {
            return Ok(known);
        }
        if self.places.len() == limits::REGIONS {
            return Err(format!("more than the limit of {} regions", limits::REGIONS));
        }
        self.places.push(name.parse::<Name>()?.0);
        Ok(self.places.len() - 1)
    }
}

fn unknown(region: &str, known: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    format!("unknown region `{}`; {}", excerpt(region), suggest(region, known))
}
