//! Several runs side by side: how their set-ups differ, and how far their figures do.

mod difference;
mod disruption;
mod setup;

use std::path::Path;

use indexmap::{IndexMap, IndexSet};
use quorumbox_model::exit::{Error, Exit};
use quorumbox_model::results::{Measure, Run};
use serde::Serialize;

use self::difference::Difference;
use super::answer::Answer;
use super::conclusion::{Conclusion, Ranking};
use super::dataset::Dataset;
use super::document::Document;
use super::sections::{self, Section};
use super::table::{Builder, Table};
use super::wording::Wording;
use super::{conditions, findings, terminal, text};

/// Up to this many differences, of either kind, are put into words.
const MAX_DESCRIBED: usize = 6;
/// With more paired figures than this, a terminal lists only those that may differ.
const MAX_LISTED: usize = 24;
const UNSET: &str = "not set";

/// What `quorumbox report --json` prints for several runs.
#[derive(Serialize)]
pub struct Comparison<'a> {
    #[serde(skip)]
    data: Dataset<'a>,
    #[serde(skip)]
    sources: &'a [Run],
    /// Each run's folder, by the name that it has here.
    runs: IndexMap<String, String>,
    /// Each setting that differs, with its value in each run.
    setup: IndexMap<String, Vec<Option<String>>>,
    differences: Vec<Difference>,
}

impl<'a> Comparison<'a> {
    pub fn of(runs: &'a [Run]) -> Result<Self, Error> {
        let names = names(runs);
        let data = Dataset::of_runs(names.iter().map(String::as_str).zip(runs));
        let setup = setup::differing(runs)?;
        let (differences, sources) = (difference::all(&data), runs);
        let runs = names.into_iter().zip(runs.iter().map(|run| run.path.display().to_string()));
        Ok(Self { data, sources, runs: runs.collect(), setup, differences })
    }

    pub fn terminal(&self) -> String {
        let mut answer = self.answer();
        let few = self.differences.len() <= MAX_LISTED;
        let listed = self.differences.iter().filter(|it| few || it.clear || it.needs_repeats);
        let table = difference::table(listed, self.runs.len());
        answer.tables.extend(Some(table).filter(|table| !table.columns.is_empty()));
        terminal::render(&answer)
    }

    pub fn write(&self, folder: &Path) -> Result<(), Error> {
        let differences = difference::table(&self.differences, self.runs.len());
        let tables = [
            sections::table("Differences in ms, with 95% confidence intervals", differences),
            sections::table("How the set-ups differ", self.setup_table()),
        ];
        let blocks = tables.into_iter().flatten().collect();
        let mut sections = vec![Section { title: "Differences", blocks }];
        sections.extend(sections::all(&self.data));
        Document { answer: self.answer(), sections }.write(folder)
    }

    /// The most severe of the runs' own exit statuses.
    pub fn exit(&self) -> Exit {
        self.sources.iter().map(|run| super::exit(&run.summary)).max().unwrap_or(Exit::Done)
    }

    fn answer(&self) -> Answer {
        let origin =
            |(name, run): (&String, &Run)| format!("{name}: {}", conditions::origin(&run.summary));
        let title = format!("Comparison of {}", text::list(self.runs.keys()));
        let origins = self.runs.keys().zip(self.sources).map(origin).collect();
        Answer::new(&self.data, title, origins, self.conclusions())
    }

    fn conclusions(&self) -> Vec<String> {
        let setting = |(key, values): (&String, &Vec<Option<String>>)| {
            let values: Vec<_> =
                values.iter().map(|value| value.as_deref().unwrap_or(UNSET)).collect();
            if self.setup.len() <= MAX_DESCRIBED {
                format!("{key} ({})", values.join(" → "))
            } else {
                key.clone()
            }
        };
        let wording = Wording(&self.data);
        let mut sentences = wording.all(&findings::overload::all(&self.data));
        sentences.push(match self.setup.len() {
            0 => "The set-ups are the same.".to_owned(),
            _ => format!("The set-ups differ in {}.", text::list(self.setup.iter().map(setting))),
        });
        sentences.extend(disruption::sentences(&self.data).into_iter().take(MAX_DESCRIBED));
        let mut clear: Vec<_> =
            self.differences.iter().filter(|difference| difference.clear).collect();
        clear.sort_by_key(|difference| difference.is_tail());
        sentences.extend(clear.iter().take(MAX_DESCRIBED).map(|difference| difference.sentence()));
        match (self.differences.len(), clear.len()) {
            (0, _) => {
                sentences.push(
                    "No two runs have a trusted cell in common, so none is paired.".to_owned(),
                );
                let ranking = Ranking::of(&self.data.entries, Measure::Write, |_| None);
                let ranking = (ranking.len() > 1).then_some(Conclusion::Ranking(ranking));
                sentences.extend(wording.all(ranking.as_slice()));
            }
            (all, 0) => {
                sentences.push(format!("None of the {all} paired figures differs clearly."))
            }
            (all, clear) => {
                let verb = if clear == 1 { "differs" } else { "differ" };
                sentences.push(format!("Of the {all} paired figures, {clear} {verb} clearly."))
            }
        }
        let failing = self.differences.iter().filter(|it| it.fails_in_both()).count();
        if failing > 0 {
            let figures = text::count(failing as u64, "figure");
            sentences.push(format!(
                "For {figures} neither run has a time: they are overloaded, or too many fail."
            ));
        }
        let unsure = self.differences.iter().filter(|difference| difference.needs_repeats).count();
        if unsure > 0 {
            sentences.push(format!(
                "The change in {} may be real, or the luck of which packets were lost: run both \
                 with --repeat to tell.",
                text::count(unsure as u64, "figure")
            ));
        }
        sentences.extend(wording.all(&findings::choices::throughput(&self.data)));
        sentences
    }

    fn setup_table(&self) -> Table {
        let mut table = Builder::new(&self.setup).key("setting", |(key, _)| (*key).clone());
        for (index, name) in self.runs.keys().enumerate() {
            table = table
                .words(name, |(_, values)| Some(values[index].clone().unwrap_or(UNSET.into())));
        }
        table.build()
    }
}

/// Names the runs by profile if those are distinct, else by folder, else by folder and number.
fn names(runs: &[Run]) -> Vec<String> {
    let folder = |run: &Run| {
        run.path.file_name().unwrap_or(run.path.as_os_str()).to_string_lossy().into_owned()
    };
    let by_profile = runs.iter().map(|run| run.summary.profile.clone()).collect();
    let by_folder = runs.iter().map(folder).collect();
    let distinct = |names: &Vec<String>| names.iter().collect::<IndexSet<_>>().len() == runs.len();
    [by_profile, by_folder].into_iter().find(distinct).unwrap_or_else(|| {
        runs.iter().zip(1..).map(|(run, number)| format!("{} #{number}", folder(run))).collect()
    })
}
