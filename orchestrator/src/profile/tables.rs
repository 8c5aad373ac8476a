//! The tables of round trips that a run's variants name, each read once.

use std::path::Path;
use std::rc::Rc;

use indexmap::IndexMap;
use quorumbox_model::settings::{Checked, Either, Problem, Span, Under};
use serde_json::{Map, Value};

use super::matrix::Matrix;
use super::syntax::{self, Nothing, Outline, Profile};

/// A table, as a profile names it.
pub(crate) struct NamedMatrix {
    /// The dotted key that names it.
    pub(super) key: &'static str,
    pub(super) name: String,
    pub(super) matrix: Rc<Matrix>,
}

#[derive(Default)]
pub(super) struct Tables {
    /// From the profile's own `tables`, which replace the cloud or the file of that name.
    embedded: IndexMap<String, Rc<Matrix>>,
    used: IndexMap<String, Rc<Matrix>>,
}

impl Tables {
    pub(super) fn new(outline: &Outline) -> Checked<Self> {
        let embedded = outline.tables.iter().flatten().map(|(name, table)| {
            let matrix = to_matrix(table).map_err(Problem::new).under(name).under("tables")?;
            Ok((name.clone(), Rc::new(matrix)))
        });
        Ok(Self { embedded: embedded.collect::<Checked<_>>()?, ..Self::default() })
    }

    /// A variant's tables: its own matrix, then its cloud's.
    pub(super) fn of(&mut self, profile: &Profile, folder: &Path) -> Checked<Vec<NamedMatrix>> {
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
            // A fallback for regions that the embedded table lacks.
            if self.embedded.contains_key(name) {
                tables.push(NamedMatrix {
                    key,
                    name: name.to_owned(),
                    matrix: Rc::new(cloud.matrix()),
                });
            }
        }
        Ok(tables)
    }

    fn get(
        &mut self,
        key: &'static str,
        name: &str,
        read: impl FnOnce() -> Result<Matrix, String>,
    ) -> Checked<NamedMatrix> {
        let matrix = match self.used.get(name).or(self.embedded.get(name)) {
            Some(matrix) => Rc::clone(matrix),
            None => Rc::new(read().map_err(|why| Problem::at(key, why))?),
        };
        self.used.insert(name.to_owned(), Rc::clone(&matrix));
        Ok(NamedMatrix { key, name: name.to_owned(), matrix })
    }

    /// The round trips among these regions and their zones, to embed in a resolved profile.
    pub(super) fn to_embed(&self, regions: &[&str]) -> Map<String, Value> {
        self.used.iter().map(|(name, table)| (name.clone(), table.to_table(regions))).collect()
    }
}

fn to_matrix(table: &syntax::Table) -> Result<Matrix, String> {
    let mut matrix = Matrix { source: table.source.clone(), ..Matrix::default() };
    for (from, row) in &table.rtts {
        for (to, Span(rtt)) in row {
            let pair = (matrix.place(&from.0)?, matrix.place(&to.0)?);
            if pair.0 != pair.1 {
                matrix.cells.insert(pair, *rtt);
            }
        }
    }
    Ok(matrix)
}
