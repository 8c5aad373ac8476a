//! Round trips between regions as a table: a cloud's published one, or a user's CSV file.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::document::same_name;
use super::error::{ProfileError, excerpt, suggest};
use super::source::read_text;
use super::syntax::Table;
use super::units::{Name, Span};
use super::{limits, sheet};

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
            Self::Aws => include_str!("../../profiles/clouds/aws.csv"),
            Self::Gcp => include_str!("../../profiles/clouds/gcp.csv"),
            Self::Azure => include_str!("../../profiles/clouds/azure.csv"),
        };
        let credit = table.lines().next().and_then(|line| line.strip_prefix("# "));
        let source = credit.expect("a cloud's table opens with its credit").to_owned();
        Matrix { source, ..Matrix::parse(table, self.name()).expect("a cloud's table is valid") }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Matrix {
    pub regions: Vec<String>,
    /// Where the figures come from, as a phrase.
    pub source: String,
    /// By row and column, as written.
    cells: BTreeMap<(usize, usize), Duration>,
}

impl Matrix {
    pub fn read(path: &Path) -> Result<Self, ProfileError> {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let matrix = Self::parse(&read_text(path)?, &path.display().to_string())?;
        Ok(Self { source: format!("The matrix in {name}"), ..matrix })
    }

    /// Reads milliseconds under a header of regions, as a square or either triangle.
    pub fn parse(text: &str, file: &str) -> Result<Self, ProfileError> {
        sheet::read(text, file)
    }

    /// A region's position, whatever the letter case of its name.
    pub fn position(&self, region: &str) -> Option<usize> {
        self.regions.iter().position(|name| same_name(name, region))
    }

    /// As [`position`](Self::position), or a message with the nearest match.
    pub fn find(&self, region: &str) -> Result<usize, String> {
        self.position(region).ok_or_else(|| {
            format!("unknown region `{}`; {}", excerpt(region), suggest(region, &self.regions))
        })
    }

    /// Whether `region` is not in the table, but one slip of the keyboard from a region that is.
    pub fn is_near_miss(&self, region: &str) -> bool {
        let is_near = |known: &String| strsim::damerau_levenshtein(known, region) == 1;
        self.position(region).is_none() && self.regions.iter().any(is_near)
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

    pub(super) fn from_table(table: &Table) -> Result<Self, String> {
        let mut matrix = Self { source: table.source.clone(), ..Self::default() };
        for (from, row) in &table.rtts {
            for (to, Span(rtt)) in row {
                let pair = (matrix.region(&from.0)?, matrix.region(&to.0)?);
                matrix.cells.insert(pair, *rtt);
            }
        }
        Ok(matrix)
    }

    /// The figures among some regions, as a profile's `tables` carry them.
    pub(super) fn to_table(&self, regions: &[&str]) -> Value {
        let mut rtts = Map::new();
        for (index, from) in regions.iter().enumerate() {
            let known = |to: &&str| {
                Some((to.to_string(), Span(self.rtt_between(from, to)?).to_string().into()))
            };
            let row: Map<_, _> = regions[index + 1..].iter().filter_map(known).collect();
            rtts.extend((!row.is_empty()).then(|| (from.to_string(), row.into())));
        }
        json!({"source": self.source, "rtts": rtts})
    }

    pub(super) fn insert(&mut self, from: usize, to: usize, rtt: Duration) {
        self.cells.insert((from, to), rtt);
    }

    /// A region's position, which is a new one if need be.
    pub(super) fn region(&mut self, name: &str) -> Result<usize, String> {
        if let Some(known) = self.position(name) {
            return Ok(known);
        }
        if self.regions.len() == limits::REGIONS {
            return Err(format!("more than the limit of {} regions", limits::REGIONS));
        }
        self.regions.push(name.parse::<Name>()?.0);
        Ok(self.regions.len() - 1)
    }
}
