//! Several runs side by side: how their set-ups differ, and how far their figures do.

use std::path::Path;

use indexmap::{IndexMap, IndexSet};
use serde::Serialize;
use serde_json::Value;

use super::answer::Answer;
use super::document::Document;
use super::entry::Entry;
use super::estimate::Estimate;
use super::sections::{self, Block, Section};
use super::study::{Facet, Study, plain};
use super::table::{Builder, Table};
use super::text;
use super::{conditions, findings, overview, problems, terminal};
use crate::exit::{Error, Exit};
use crate::results::{Measure, Run};

/// Up to this many differences, of either kind, are put into words.
const MOST_TOLD: usize = 6;
const UNSET: &str = "not set";
/// The parts of a profile that have no effect on what is measured.
const NOT_SET_UP: [&str; 3] = ["name", "description", "expect"];

/// What `quorumbox report --json` prints for several runs.
#[derive(Serialize)]
pub struct Comparison<'a> {
    #[serde(skip)]
    study: Study<'a>,
    #[serde(skip)]
    sources: &'a [Run],
    /// Each run's folder, by the name that it has here.
    runs: IndexMap<String, String>,
    /// Each setting that differs, with its value in each run.
    setup: IndexMap<String, Vec<Option<String>>>,
    differences: Vec<Difference>,
}

/// A figure of a cell, beside that of the like cell in the earliest run that has one.
#[derive(Serialize)]
struct Difference {
    cell: String,
    figure: &'static str,
    baseline_run: String,
    run: String,
    baseline: Estimate,
    value: Estimate,
    difference: Estimate,
    /// Whether the difference is more than noise.
    clear: bool,
    /// It would be clear, but rests on a single recording under packet loss.
    needs_repeats: bool,
}

type Figure = fn(&Entry) -> Option<Estimate>;

const FIGURES: [(&str, Figure); 5] = [
    ("median write", |entry| entry.typical(Measure::Write)),
    ("write p99", |entry| entry.tail(Measure::Write)),
    ("median read", |entry| entry.typical(Measure::Read)),
    ("read p99", |entry| entry.tail(Measure::Read)),
    ("median failover", |entry| entry.typical(Measure::Outage)),
];

impl<'a> Comparison<'a> {
    pub fn of(runs: &'a [Run]) -> Result<Self, Error> {
        let names = names(runs);
        let study = Study::of_runs(names.iter().map(String::as_str).zip(runs));
        let settings = runs.iter().map(settings).collect::<Result<Vec<_>, _>>()?;
        let keys: IndexSet<_> = settings.iter().flat_map(IndexMap::keys).collect();
        let values = |key: &String| {
            (key.clone(), settings.iter().map(|run| run.get(key).cloned()).collect())
        };
        let mut setup: IndexMap<_, Vec<_>> = keys.into_iter().map(values).collect();
        setup.retain(|_, values| values.iter().any(|value| *value != values[0]));
        Ok(Self {
            differences: differences(&study),
            runs: names
                .into_iter()
                .zip(runs.iter().map(|run| run.path.display().to_string()))
                .collect(),
            study,
            sources: runs,
            setup,
        })
    }

    pub fn terminal(&self) -> String {
        let mut answer = self.answer();
        answer
            .tables
            .extend(Some(self.difference_table()).filter(|table| !table.columns.is_empty()));
        terminal::render(&answer)
    }

    pub fn write(&self, folder: &Path) -> Result<(), Error> {
        let tables = [
            ("Differences in ms, with 95% confidence intervals", self.difference_table()),
            ("How the set-ups differ", self.setup_table()),
        ];
        let tables = tables.into_iter().filter(|(_, table)| !table.columns.is_empty());
        let blocks =
            tables.map(|(caption, table)| Block::Table(caption.to_owned(), table)).collect();
        let mut sections = vec![Section { title: "Differences", blocks }];
        sections.extend(sections::all(&self.study));
        Document { answer: self.answer(), sections }.write(folder)
    }

    /// The gravest of the runs' own statuses.
    pub fn exit(&self) -> Exit {
        self.sources.iter().map(|run| super::exit(&run.summary)).max().unwrap_or(Exit::Done)
    }

    fn answer(&self) -> Answer {
        let origin =
            |(name, run): (&String, &Run)| format!("{name}: {}", conditions::origin(&run.summary));
        Answer {
            title: format!("Comparison of {}", text::list(self.runs.keys())),
            description: None,
            origins: self.runs.keys().zip(self.sources).map(origin).collect(),
            tables: overview::tables(&self.study),
            conditions: conditions::all(&self.study),
            notes: conditions::notes(&self.study),
            conclusions: self.conclusions(),
            problems: problems::all(
                &self.study,
                self.sources.iter().flat_map(|run| &run.summary.run),
            ),
        }
    }

    fn conclusions(&self) -> Vec<String> {
        let setting = |(key, values): (&String, &Vec<Option<String>>)| {
            let values: Vec<_> =
                values.iter().map(|value| value.as_deref().unwrap_or(UNSET)).collect();
            if self.setup.len() <= MOST_TOLD {
                format!("{key} ({})", values.join(" → "))
            } else {
                key.clone()
            }
        };
        let mut sentences = vec![match self.setup.len() {
            0 => "The set-ups are the same.".to_owned(),
            _ => format!("The set-ups differ in {}.", text::list(self.setup.iter().map(setting))),
        }];
        let mut clear: Vec<_> =
            self.differences.iter().filter(|difference| difference.clear).collect();
        clear.sort_by_key(|difference| !difference.figure.starts_with("median"));
        sentences.extend(clear.iter().take(MOST_TOLD).map(|difference| difference.sentence()));
        match (self.differences.len(), clear.len()) {
            (0, _) => {
                sentences.push(
                    "No two runs have a trusted cell in common, so none is paired.".to_owned(),
                );
                let cells: Vec<_> = self.study.trusted().collect();
                sentences.extend(findings::choices::ranking(&cells, Measure::Write));
            }
            (all, 0) => {
                sentences.push(format!("None of the {all} paired figures differs clearly."))
            }
            (all, clear) => {
                let verb = if clear == 1 { "differs" } else { "differ" };
                sentences.push(format!("Of the {all} paired figures, {clear} {verb} clearly."))
            }
        }
        let unsure = self.differences.iter().filter(|difference| difference.needs_repeats).count();
        if unsure > 0 {
            sentences.push(format!(
                "The change in {} may be real, or the luck of which packets were lost: run both \
                 with --repeat to tell.",
                text::count(unsure as u64, "figure")
            ));
        }
        sentences.extend(findings::choices::throughput(&self.study));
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

    fn difference_table(&self) -> Table {
        let signed = |ms| text::signed(text::ms(ms));
        let several = self.runs.len() > 2;
        Builder::new(&self.differences)
            .key("cell", |row| row.cell.clone())
            .key("figure", |row| row.figure.to_owned())
            .key("runs", |row| {
                if several {
                    format!("{} → {}", row.baseline_run, row.run)
                } else {
                    String::new()
                }
            })
            .figure("from", |row| Some(text::ms(row.baseline.ms)))
            .figure("to", |row| Some(text::ms(row.value.ms)))
            .figure("difference", |row| Some(signed(row.difference.ms)))
            .figure("95% interval", |row| Some(text::range(row.difference.interval_ms, signed)))
            .words("clear", |row| Some(if row.clear { "yes" } else { "no" }.to_owned()))
            .build()
    }
}

impl Difference {
    fn sentence(&self) -> String {
        let Self { cell, figure, run, baseline_run, .. } = self;
        let mut ends = self.difference.interval_ms.map(f64::abs);
        ends.sort_by(f64::total_cmp);
        format!(
            "{cell}{} {figure} of {run} is {} that of {baseline_run}{}.",
            if cell.is_empty() { "The" } else { ": the" },
            self.value.against(self.baseline),
            text::interval(ends),
        )
    }
}

/// The effect of a few lost packets can last a whole recording, where only repeats reveal it.
fn left_to_luck(entry: &Entry) -> bool {
    entry.cell.setup.lossy && entry.measured().is_some_and(|measured| measured.repeats.is_empty())
}

fn differences(study: &Study) -> Vec<Difference> {
    let mut differences = Vec::new();
    for group in study.groups(&Facet::Run) {
        let (baseline_run, first) = group.members[0];
        for (run, entry) in &group.members[1..] {
            differences.extend(FIGURES.into_iter().filter_map(|(figure, of)| {
                let (baseline, value) = (of(first)?, of(entry)?);
                let differs = value.differs_from(baseline);
                let needs_repeats = differs && (left_to_luck(first) || left_to_luck(entry));
                Some(Difference {
                    cell: group.label.clone(),
                    figure,
                    baseline_run: baseline_run.to_owned(),
                    run: (*run).to_owned(),
                    baseline,
                    value,
                    difference: value.minus(baseline),
                    clear: differs && !needs_repeats,
                    needs_repeats,
                })
            }));
        }
    }
    differences
}

/// The profiles' names if those tell the runs apart, or else the folders', or else numbers too.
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

/// Every value of a run's profile by its dotted key, and how it was run.
fn settings(run: &Run) -> Result<IndexMap<String, String>, Error> {
    let profile: Value = serde_yaml::from_str(&run.profile).map_err(|cause| {
        Error::bad_input(anyhow::anyhow!(
            "the profile in {} is damaged: {cause}",
            run.path.display()
        ))
    })?;
    let mut settings = IndexMap::new();
    if let Some(info) = &run.summary.run {
        let facts = [
            ("engine", Some(info.engine.to_string())),
            ("seed", Some(info.seed.to_string())),
            ("quorumbox version", Some(info.version.clone())),
            ("host", info.host.clone()),
            ("congestion control", info.congestion_control.clone()),
        ];
        settings
            .extend(facts.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))));
    }
    let servers =
        run.summary.cells.iter().filter_map(|cell| cell.measured.as_ref()?.server.as_ref());
    settings.extend(
        servers.filter_map(|server| Some(("server version".to_owned(), server.version.clone()?))),
    );
    crate::results::leaves(String::new(), &profile, &mut |key, value| {
        let section = key.split('.').next().unwrap_or_default();
        if !NOT_SET_UP.contains(&section) && !value.is_null() {
            settings.entry(key).or_insert_with(|| plain(value));
        }
    });
    Ok(settings)
}
