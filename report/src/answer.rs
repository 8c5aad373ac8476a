//! What every form of a report opens with: the table, the conclusions and any problems.

use indexmap::IndexSet;
use quorumbox_model::results::Summary;

use super::dataset::Dataset;
use super::problems::{self, Problem};
use super::table::Table;
use super::wording::Wording;
use super::{conditions, findings, overview};

pub(crate) struct Answer {
    pub title: String,
    pub description: Option<String>,
    /// Where the figures come from.
    pub origins: Vec<String>,
    pub tables: Vec<Table>,
    pub conditions: Vec<String>,
    /// What each case is meant to show.
    pub notes: Vec<String>,
    pub conclusions: Vec<String>,
    pub problems: Vec<Problem>,
}

impl Answer {
    pub(crate) fn of(summary: &Summary, data: &Dataset) -> Self {
        let sources = summary.sources.iter().map(|source| format!("Round trips: {source}"));
        Self {
            title: summary.profile.clone(),
            description: summary.description.clone(),
            origins: [conditions::origin(summary)].into_iter().chain(sources).collect(),
            tables: overview::tables(data),
            conditions: conditions::all(data),
            notes: conditions::notes(data),
            conclusions: Wording(data).all(&findings::all(data)),
            problems: problems::all(data),
        }
    }

    /// The notes that a reader needs to interpret the tables.
    pub(crate) fn footnotes(&self) -> Vec<String> {
        [self.table_notes().as_slice(), &self.conditions, &self.notes].concat()
    }

    pub(crate) fn table_notes(&self) -> Vec<String> {
        let units = "Times are in milliseconds.".to_owned();
        let marks: IndexSet<_> = self.tables.iter().flat_map(Table::notes).collect();
        [units].into_iter().chain(marks).collect()
    }
}
