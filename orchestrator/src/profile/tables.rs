//! The tables of round trips that a run's variants name, each read once.

use std::path::Path;
use std::rc::Rc;

use indexmap::{IndexMap, IndexSet};
use serde_json::{Map, Value};

use super::Matrix;
use super::error::{Checked, Problem, Under};
use super::reader::Either;
use super::syntax::{Outline, Profile};

#[derive(Default)]
pub(super) struct Tables {
    /// From the profile's own `tables`, which stand in for the cloud or the file of that name.
    carried: IndexMap<String, Rc<Matrix>>,
    used: IndexMap<String, Rc<Matrix>>,
    pub(super) sources: IndexSet<String>,
}

impl Tables {
    pub(super) fn new(outline: &Outline) -> Checked<Self> {
        let carried = outline.tables.iter().flatten().map(|(name, table)| {
            let matrix =
                Matrix::from_table(table).map_err(Problem::new).under(name).under("tables")?;
            Ok((name.clone(), Rc::new(matrix)))
        });
        Ok(Self { carried: carried.collect::<Checked<_>>()?, ..Self::default() })
    }

    /// A variant's tables: its own matrix, then its cloud's.
    pub(super) fn of(&mut self, profile: &Profile, folder: &Path) -> Checked<Vec<Rc<Matrix>>> {
        let network = match &profile.network {
            Some(Either::Short(_)) => return Ok(Vec::new()),
            Some(Either::Full(network)) => Some(network),
            None => None,
        };
        self.sources.extend(network.and_then(|network| network.source.clone()));
        let mut tables = Vec::new();
        if let Some(file) = network.and_then(|network| network.matrix.as_ref()) {
            let path = folder.join(file);
            tables.push(self.get(file, || match path.is_file() {
                true => Matrix::read(&path).map_err(|error| Problem::at("network.matrix", error)),
                false => Err(Problem::at(
                    "network.matrix",
                    format!("there is no file {}", path.display()),
                )),
            })?);
        }
        if let Some(cloud) = profile.cloud {
            tables.push(self.get(cloud.name(), || Ok(cloud.matrix()))?);
            // Regions that were added since the figures were carried.
            tables.extend(self.carried.contains_key(cloud.name()).then(|| Rc::new(cloud.matrix())));
        }
        Ok(tables)
    }

    fn get(&mut self, name: &str, read: impl FnOnce() -> Checked<Matrix>) -> Checked<Rc<Matrix>> {
        let table = match self.used.get(name).or(self.carried.get(name)) {
            Some(table) => Rc::clone(table),
            None => Rc::new(read()?),
        };
        self.sources.insert(table.source.clone());
        self.used.insert(name.to_owned(), Rc::clone(&table));
        Ok(table)
    }

    /// The figures that were used among these regions, for a resolved profile to carry.
    pub(super) fn to_carry(&self, regions: &[&str]) -> Map<String, Value> {
        self.used.iter().map(|(name, table)| (name.clone(), table.to_table(regions))).collect()
    }
}
