//! A whole report, and its files: the page, the Markdown summary and the plots.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, anyhow};
use askama::Template;
use quorumbox_model::exit::Error;
use quorumbox_model::results::{PLOTS, REPORT_HTML, REPORT_MARKDOWN, write_atomically};
use rayon::prelude::*;

use super::answer::Answer;
use super::chart::{Chart, NARROW, WIDE};
use super::markdown;
use super::sections::{Block, Section};
use super::table::{Kind, Table};

/// A table with more rows than this starts folded.
const MAX_OPEN_ROWS: usize = 14;
/// The same limit for the answer's tables, which would otherwise push the charts out of sight.
const MAX_OPEN_CELLS: usize = 60;

/// Words in a table stay on one line if they are no longer than this.
const MAX_UNBROKEN_BYTES: usize = 26;

#[derive(Template)]
#[template(path = "report.html")]
pub(crate) struct Document {
    pub answer: Answer,
    pub sections: Vec<Section>,
}

#[derive(Template)]
#[template(path = "table.html")]
struct HtmlTable<'a> {
    table: &'a Table,
}

impl Document {
    /// Each chart with the name of its files.
    fn charts(&self) -> Vec<(String, &Chart)> {
        let mut seen = BTreeMap::<&str, usize>::new();
        let blocks = self.sections.iter().flat_map(|section| &section.blocks);
        let named = blocks.filter_map(|block| {
            let Block::Chart(name, chart) = block else { return None };
            let number = *seen.entry(name).and_modify(|number| *number += 1).or_insert(1);
            Some((if number == 1 { (*name).to_owned() } else { format!("{name}-{number}") }, chart))
        });
        named.collect()
    }

    pub(crate) fn write(&self, folder: &Path) -> Result<(), Error> {
        let plots = folder.join(PLOTS);
        if plots.is_symlink() {
            let why = "is a link, and a report writes only inside its folder";
            return Err(Error::bad_input(anyhow!("{} {why}", plots.display())));
        }
        fs::create_dir_all(&plots).with_context(|| format!("cannot create {}", plots.display()))?;
        let charts = self.charts();
        let (pictures, page) = rayon::join(
            || charts.par_iter().try_for_each(|(name, chart)| chart.save(&plots, name)),
            || write_atomically(&folder.join(REPORT_HTML), self.render()?.as_bytes()),
        );
        pictures.and(page)?;
        let markdown = markdown::render(&self.answer, &charts);
        write_atomically(&folder.join(REPORT_MARKDOWN), markdown.as_bytes())
    }

    fn svgs(&self, chart: &Chart) -> [(&'static str, String); 2] {
        [("wide", chart.svg(WIDE)), ("narrow", chart.svg(NARROW))]
    }

    fn table<'a>(&self, table: &'a Table) -> HtmlTable<'a> {
        HtmlTable { table }
    }
}
