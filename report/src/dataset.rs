//! The cells of one or several runs, each named by what distinguishes it, and grouped for
//! comparison.

use indexmap::{IndexMap, IndexSet};
use quorumbox_model::results::{CellFiles, CellSummary, OldMeaning, Run, RunInfo, Summary};
use serde_json::Value;

use super::entry::Entry;
use super::{group_by, text};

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
    /// A key is named by its last word, unless another of the `swept` keys ends in the same word.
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

pub(crate) struct Dataset<'a> {
    /// Only the facets that distinguish some cells which the earlier facets do not.
    pub facets: Vec<Facet>,
    pub entries: Vec<Entry<'a>>,
    /// Empty for a prediction.
    pub runs: Vec<&'a RunInfo>,
}

/// Cells that differ in one facet only.
pub(crate) struct Group<'a> {
    /// What they have in common that other cells do not. Empty if there are no others.
    pub label: String,
    /// Each with its value of the facet.
    pub members: Vec<(&'a str, &'a Entry<'a>)>,
}

impl<'a> Dataset<'a> {
    pub(crate) fn of_summary(summary: &'a Summary) -> Self {
        Self::new(&[("", summary, &[])])
    }

    pub(crate) fn of_runs<'n>(runs: impl IntoIterator<Item = (&'n str, &'a Run)>) -> Self {
        let sources = runs.into_iter().map(|(name, run)| (name, &run.summary, &run.cells[..]));
        Self::new(&sources.collect::<Vec<_>>())
    }

    fn new(sources: &[(&str, &'a Summary, &'a [CellFiles])]) -> Self {
        let (mut entries, mut names) = (Vec::new(), Vec::new());
        for &(name, summary, files) in sources {
            for (index, cell) in summary.cells.iter().enumerate() {
                let (number, run, files) = (entries.len(), summary.run.as_ref(), files.get(index));
                let (label, values, withheld) = Default::default();
                entries.push(Entry { cell, run, files, number, label, values, withheld });
                names.push(name);
            }
        }
        let swept = sources.iter().flat_map(|(_, summary, _)| &summary.swept);
        let swept: IndexSet<_> = swept.map(String::as_str).collect();
        let candidates = [Facet::Run, Facet::Case, Facet::Placement, Facet::System]
            .into_iter()
            .chain(swept.iter().map(|key| Facet::setting(key, &swept)))
            .chain([Facet::Size, Facet::Leader, Facet::Folder]);

        let mut facets = Vec::new();
        for facet in candidates {
            let named = entries.iter().zip(&names);
            let values: Vec<_> = named.map(|(entry, run)| facet.value(run, entry.cell)).collect();
            let mut first_seen = IndexMap::new();
            let mut pairs = entries.iter().zip(&values);
            if pairs.any(|(it, value)| *first_seen.entry(&it.values).or_insert(value) != value) {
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
        let runs = sources.iter().filter_map(|(_, summary, _)| summary.run.as_ref()).collect();
        Self { facets, entries, runs }
    }

    /// The cells that conclusions may rest on.
    pub(crate) fn trusted(&self) -> impl Iterator<Item = &Entry<'a>> + Clone {
        self.entries.iter().filter(|entry| entry.trusted())
    }

    /// Whether the tables have a column for this key.
    pub(crate) fn sweeps(&self, swept: &str) -> bool {
        self.facets.iter().any(|facet| matches!(facet, Facet::Setting { key, .. } if key == swept))
    }

    /// Whether the run studies election timeouts. That they vary is not enough, since their
    /// defaults follow other settings.
    pub(crate) fn about_timeouts(&self) -> bool {
        let varies_own_settings = |cell: &CellSummary| {
            let mut keys = cell.name.settings.keys();
            cell.setup.election_timeout_ms.is_some()
                && keys.any(|key| key.starts_with(&cell.about_system.section))
        };
        self.timeouts_vary() && self.entries.iter().any(|entry| varies_own_settings(entry.cell))
    }

    pub(crate) fn timeouts_vary(&self) -> bool {
        let setups = self.entries.iter().map(|entry| &entry.cell.setup);
        let mut timeouts = setups.filter_map(|it| Some((it.election_timeout_ms?, it.heartbeat_ms)));
        timeouts.next().is_some_and(|first| timeouts.any(|other| other != first))
    }

    pub(crate) fn is_prediction(&self) -> bool {
        self.entries.iter().all(|entry| entry.measured().is_none())
    }

    /// The shortest way to name these cells: by the one value that they alone share, by their
    /// systems if they are all of those systems' cells, or one by one.
    pub(crate) fn name_of(&self, cells: &[&Entry]) -> String {
        let common = self.facets.iter().enumerate().find_map(|(position, facet)| {
            let value = &cells.first()?.values[position];
            let has_it = |entry: &&Entry| entry.values[position] == *value;
            let theirs_alone = self.entries.iter().filter(has_it).count() == cells.len();
            (theirs_alone && !value.is_empty() && cells.iter().all(has_it))
                .then(|| facet.label(value))
        });
        let systems: IndexSet<_> = cells.iter().map(|entry| &entry.cell.system).collect();
        let of_systems = self.entries.iter().filter(|entry| systems.contains(&entry.cell.system));
        let are_whole = systems.len() > 1
            && of_systems.count() == cells.len()
            && cells.len() < self.entries.len();
        let common = common.or_else(|| are_whole.then(|| text::list(systems)));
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
        let mut groups = group_by(self.trusted().map(|entry| {
            (label(&self.facets, entry, Some(facet)), (entry.values[position].as_str(), entry))
        }));
        groups.retain(|_, members| members.len() > 1);
        groups.into_iter().map(|(label, members)| Group { label, members }).collect()
    }
}

fn label(facets: &[Facet], entry: &Entry, without: Option<&Facet>) -> String {
    let parts = facets.iter().zip(&entry.values);
    let parts = parts.filter(|(facet, value)| Some(*facet) != without && !value.is_empty());
    parts.map(|(facet, value)| facet.label(value)).collect::<Vec<_>>().join(", ")
}
