//! The cells of one or several runs, each named by what tells it from the others, and grouped so
//! that like is compared with like.

use indexmap::{IndexMap, IndexSet};
use quorumbox_model::results::{CellFiles, CellSummary, OldMeaning, Run, Summary};
use serde_json::Value;

use super::entry::Entry;
use super::text;

/// One way in which cells can differ.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Facet {
    Run,
    Case,
    Placement,
    System,
    /// A swept key, and what to call it.
    Setting {
        key: String,
        name: String,
    },
    Size,
    Leader,
    /// The last resort, for cells that nothing else tells apart.
    Folder,
}

impl Facet {
    /// A key goes by its last word, unless another of the `swept` keys ends in the same.
    fn setting(key: &str, swept: &IndexSet<&str>) -> Self {
        fn last_word(key: &str) -> &str {
            key.rsplit('.').find(|part| part.parse::<usize>().is_err()).unwrap_or(key)
        }
        let shared = swept.iter().any(|&other| other != key && last_word(other) == last_word(key));
        let name = if shared { key } else { last_word(key) };
        Self::Setting { key: key.to_owned(), name: name.to_owned() }
    }

    pub(crate) fn heading(&self) -> &str {
        match self {
            Self::Run => "run",
            Self::Case => "case",
            Self::Placement => "placement",
            Self::System => "system",
            Self::Setting { name, .. } => name,
            Self::Size => "N",
            Self::Leader => "leader",
            Self::Folder => "cell",
        }
    }

    fn value(&self, run: &str, cell: &CellSummary) -> String {
        let value = match self {
            Self::Run => Some(run.to_owned()),
            Self::Case => cell.name.case.clone(),
            Self::Placement => cell.name.placement.clone(),
            Self::System => Some(cell.system.clone()),
            Self::Setting { key, .. } => cell.name.settings.get(key).map(plain),
            Self::Size => Some(cell.size.to_string()),
            Self::Leader => cell.leader.as_ref().map(|leader| match place_of(cell, leader) {
                Some(place) => format!("{leader} ({place})"),
                None => leader.clone(),
            }),
            Self::Folder => Some(cell.name.dir.clone()),
        };
        value.unwrap_or_default()
    }

    /// A value as part of a cell's name.
    pub(crate) fn label(&self, value: &str) -> String {
        match self {
            Self::Size | Self::Setting { .. } => format!("{}={value}", self.heading()),
            Self::Leader => format!("leader {value}"),
            _ => value.to_owned(),
        }
    }
}

/// A setting as a profile would give it.
pub(crate) fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string().replace('"', ""), str::to_owned)
}

/// Where a node such as `n3` is.
pub(crate) fn place_of<'a>(cell: &'a CellSummary, node: &str) -> Option<&'a str> {
    let number: usize = node.strip_prefix('n')?.parse().ok()?;
    cell.nodes.get(number.checked_sub(1)?).map(String::as_str)
}

pub(crate) struct Study<'a> {
    /// Only those that tell some cells apart which the earlier ones do not.
    pub facets: Vec<Facet>,
    pub entries: Vec<Entry<'a>>,
}

/// Cells that differ in one facet only.
pub(crate) struct Group<'a> {
    /// What they have in common that other cells do not. Empty if there are no others.
    pub label: String,
    /// Each with its value of the facet.
    pub members: Vec<(&'a str, &'a Entry<'a>)>,
}

struct Source<'a> {
    name: String,
    summary: &'a Summary,
    files: &'a [CellFiles],
}

impl<'a> Study<'a> {
    pub(crate) fn of_summary(summary: &'a Summary) -> Self {
        Self::new(&[Source { name: String::new(), summary, files: &[] }])
    }

    pub(crate) fn of_runs<'n>(runs: impl IntoIterator<Item = (&'n str, &'a Run)>) -> Self {
        let source = |(name, run): (&str, &'a Run)| Source {
            name: name.to_owned(),
            summary: &run.summary,
            files: &run.cells,
        };
        Self::new(&runs.into_iter().map(source).collect::<Vec<_>>())
    }

    fn new(sources: &[Source<'a>]) -> Self {
        let (mut entries, mut runs) = (Vec::new(), Vec::new());
        for Source { name, summary, files } in sources {
            for (index, cell) in summary.cells.iter().enumerate() {
                entries.push(Entry::new(
                    entries.len(),
                    cell,
                    summary.run.as_ref(),
                    files.get(index),
                ));
                runs.push(name);
            }
        }
        let swept = sources.iter().flat_map(|source| &source.summary.swept);
        let swept: IndexSet<_> = swept.map(String::as_str).collect();
        let candidates = [Facet::Run, Facet::Case, Facet::Placement, Facet::System]
            .into_iter()
            .chain(swept.iter().map(|key| Facet::setting(key, &swept)))
            .chain([Facet::Size, Facet::Leader, Facet::Folder]);

        let mut facets = Vec::new();
        for facet in candidates {
            let values: Vec<_> = entries
                .iter()
                .zip(&runs)
                .map(|(entry, run)| facet.value(run, entry.cell))
                .collect();
            let mut first_seen = IndexMap::new();
            let mut pairs = entries.iter().zip(&values);
            if pairs
                .any(|(entry, value)| *first_seen.entry(&entry.values).or_insert(value) != value)
            {
                entries.iter_mut().zip(values).for_each(|(entry, value)| entry.values.push(value));
                facets.push(facet);
            }
        }
        let meanings: Vec<_> = entries.iter().map(Entry::old_meanings).collect();
        for entry in &mut entries {
            let is_mixed = |old: &OldMeaning| meanings.iter().any(|other| !other.contains(old));
            let old = entry.old_meanings().iter().copied().filter(|_| sources.len() > 1);
            entry.withheld = old.filter(is_mixed).collect();
            entry.label = label(&facets, entry, None);
            if entry.label.is_empty() {
                entry.label = Facet::Size.label(&entry.cell.size.to_string());
            }
        }
        Self { facets, entries }
    }

    /// The cells that conclusions may rest on.
    pub(crate) fn trusted(&self) -> impl Iterator<Item = &Entry<'a>> + Clone {
        self.entries.iter().filter(|entry| entry.trusted())
    }

    /// Whether the tables have a column for this key.
    pub(crate) fn sweeps(&self, swept: &str) -> bool {
        self.facets.iter().any(|facet| matches!(facet, Facet::Setting { key, .. } if key == swept))
    }

    pub(crate) fn is_prediction(&self) -> bool {
        self.entries.iter().all(|entry| entry.measured().is_none())
    }

    /// The shortest way to name these cells: by the one value that they alone share, or one by one.
    pub(crate) fn name_of(&self, cells: &[&Entry]) -> String {
        let common = self.facets.iter().enumerate().find_map(|(position, facet)| {
            let value = &cells.first()?.values[position];
            let has_it = |entry: &&Entry| entry.values[position] == *value;
            let theirs_alone = self.entries.iter().filter(has_it).count() == cells.len();
            (theirs_alone && !value.is_empty() && cells.iter().all(has_it))
                .then(|| facet.label(value))
        });
        common.unwrap_or_else(|| text::list(cells.iter().map(|entry| &entry.label)))
    }

    pub(crate) fn differ_only_in(&self, facet: &Facet, a: &Entry, b: &Entry) -> bool {
        label(&self.facets, a, Some(facet)) == label(&self.facets, b, Some(facet))
    }

    /// The trusted cells, in groups of two or more that differ only in `facet`.
    pub(crate) fn groups(&self, facet: &Facet) -> Vec<Group<'_>> {
        let Some(position) = self.facets.iter().position(|other| other == facet) else {
            return Vec::new();
        };
        let mut groups = IndexMap::<_, Vec<_>>::new();
        for entry in self.trusted() {
            let member = (entry.values[position].as_str(), entry);
            groups.entry(label(&self.facets, entry, Some(facet))).or_default().push(member);
        }
        groups.retain(|_, members| members.len() > 1);
        groups.into_iter().map(|(label, members)| Group { label, members }).collect()
    }
}

fn label(facets: &[Facet], entry: &Entry, without: Option<&Facet>) -> String {
    let parts = facets.iter().zip(&entry.values);
    let parts = parts.filter(|(facet, value)| Some(*facet) != without && !value.is_empty());
    parts.map(|(facet, value)| facet.label(value)).collect::<Vec<_>>().join(", ")
}
