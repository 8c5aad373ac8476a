//! What every form of a report opens with: the table, the conclusions and any problems.

use indexmap::IndexSet;
use quorumbox_model::results::Summary;

use super::dataset::Dataset;
use super::problems::{self, Problem};
use super::servers::{self, ServerSettings};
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
    pub servers: Vec<ServerSettings>,
    pub conclusions: Vec<String>,
    pub problems: Vec<Problem>,
}

impl Answer {
    pub(crate) fn of(summary: &Summary, data: &Dataset) -> Self {
        let sources = summary.sources.iter().map(|source| format!("Round trips: {source}"));
        let origins = [conditions::origin(summary)].into_iter().chain(sources).collect();
        let conclusions = Wording(data).all(&findings::all(data));
        let answer = Self::new(data, summary.profile.clone(), origins, conclusions);
        Self { description: summary.description.clone(), ..answer }
    }

    pub(crate) fn new(
        data: &Dataset,
        title: String,
        origins: Vec<String>,
        conclusions: Vec<String>,
    ) -> Self {
        let (tables, problems) = (overview::tables(data), problems::all(data));
        let (conditions, notes) = (conditions::all(data), conditions::notes(data));
        let servers = servers::all(data);
        Self {
            title,
            description: None,
            origins,
            tables,
            conditions,
            notes,
            servers,
            conclusions,
            problems,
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
