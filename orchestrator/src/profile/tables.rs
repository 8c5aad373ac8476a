//! The tables of round trips that a run's variants name, each read once.

use std::path::Path;
use std::rc::Rc;

use indexmap::IndexMap;
use quorumbox_model::settings::{Checked, Either, Problem, Under};
use serde_json::{Map, Value};

use super::Matrix;
use super::syntax::{Nothing, Outline, Profile};

/// A table, as a profile names it.
pub(crate) struct Table {
    /// The dotted key that names it.
    pub(super) key: &'static str,
    pub(super) name: String,
    pub(super) matrix: Rc<Matrix>,
}

#[derive(Default)]
pub(super) struct Tables {
    /// From the profile's own `tables`, which stand in for the cloud or the file of that name.
    carried: IndexMap<String, Rc<Matrix>>,
    used: IndexMap<String, Rc<Matrix>>,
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
    pub(super) fn of(&mut self, profile: &Profile, folder: &Path) -> Checked<Vec<Table>> {
        let mut tables = Vec::new();
        if let Some(Either::Short(Nothing::None)) = profile.network {
            return Ok(tables);
        }
        if let Some(file) = profile.network().and_then(|network| network.matrix.as_ref()) {
            let path = folder.join(file);
            tables.push(self.get("network.matrix", file, || match path.is_file() {
                true => Matrix::read(&path).map_err(|error| error.to_string()),
                false => Err(format!("there is no file {}", path.display())),
            })?);
        }
        if let Some(cloud) = profile.cloud {
            let (key, name) = ("cloud", cloud.name());
            tables.push(self.get(key, name, || Ok(cloud.matrix()))?);
            // Regions that were added since the figures were carried.
            if self.carried.contains_key(name) {
                tables.push(Table { key, name: name.to_owned(), matrix: Rc::new(cloud.matrix()) });
            }
        }
        Ok(tables)
    }

    fn get(
        &mut self,
        key: &'static str,
        name: &str,
        read: impl FnOnce() -> Result<Matrix, String>,
    ) -> Checked<Table> {
        let matrix = match self.used.get(name).or(self.carried.get(name)) {
            Some(matrix) => Rc::clone(matrix),
            None => Rc::new(read().map_err(|why| Problem::at(key, why))?),
        };
        self.used.insert(name.to_owned(), Rc::clone(&matrix));
        Ok(Table { key, name: name.to_owned(), matrix })
    }

    /// The figures among these regions and their zones, for a resolved profile to carry.
    pub(super) fn to_carry(&self, regions: &[&str]) -> Map<String, Value> {
        self.used.iter().map(|(name, table)| (name.clone(), table.to_table(regions))).collect()
    }
}
