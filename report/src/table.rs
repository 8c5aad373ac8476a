//! Tables of plain text, which the terminal, Markdown and HTML each escape in their own way.

use quorumbox_model::results::{Latency, Statistic};
use unicode_width::UnicodeWidthStr;

use super::dataset::{Dataset, Facet};
use super::entry::{APPROXIMATE, Entry, FAILED, LOWER_BOUND, SUCCESSES_ONLY};
use super::text;

/// The characters that a table may span, in a terminal and so on a page, and those between columns.
pub(crate) const WIDTH: usize = 100;
pub(crate) const GAP: u16 = 2;
/// What stands where there is no figure.
const BLANK: &str = "–";
pub(crate) const PERCENTILES: &[Statistic] = &[Statistic::P50, Statistic::P99, Statistic::P999];

#[derive(Clone, Debug, Default)]
pub struct Table {
    pub(crate) columns: Vec<Column>,
}

#[derive(Clone, Debug)]
pub(crate) struct Column {
    /// A newline marks where it may be broken.
    pub heading: String,
    pub kind: Kind,
    pub fields: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// Says which row this is.
    Key,
    Words,
    Figure,
}

impl Table {
    pub(crate) fn row_count(&self) -> usize {
        self.columns.first().map_or(0, |column| column.fields.len())
    }

    pub(crate) fn rows(&self) -> impl Iterator<Item = Vec<(&Column, &str)>> {
        (0..self.row_count())
            .map(|row| self.columns.iter().map(|c| (c, c.fields[row].as_str())).collect())
    }

    /// What the marks in it mean.
    pub(crate) fn notes(&self) -> Vec<String> {
        let columns = self.columns.iter().filter(|column| column.kind == Kind::Figure);
        meanings(&columns.map(|column| column.fields.concat()).collect::<String>()).collect()
    }
}

/// What the marks on these figures mean.
pub(crate) fn meanings(figures: &str) -> impl Iterator<Item = String> {
    let meanings = [
        (
            LOWER_BOUND,
            "A lower bound: with no jitter, loss or sync variation there is no real tail.",
        ),
        (APPROXIMATE, "Approximate: only the packet engine meets packet loss with real TCP."),
        (FAILED, "It falls among what failed or never recovered, which counts as the slowest."),
        (SUCCESSES_ONLY, "The mean leaves out the operations that failed."),
    ];
    let used = meanings.into_iter().filter(|(mark, _)| figures.contains(*mark));
    used.map(|(mark, meaning)| format!("{mark} {meaning}"))
}

fn width(columns: &[Column]) -> usize {
    let widest = |column: &Column| {
        let texts = column.heading.lines().chain(column.fields.iter().map(String::as_str));
        texts.map(UnicodeWidthStr::width).max().unwrap_or(0) + usize::from(GAP)
    };
    columns.iter().map(widest).sum::<usize>().saturating_sub(GAP.into())
}

/// Joins parts side by side while they fit, and splits one that is too wide alone.
pub(crate) fn packed(parts: impl IntoIterator<Item = Table>) -> Vec<Table> {
    let mut tables: Vec<Table> = Vec::new();
    for part in parts {
        let (keys, rest): (Vec<_>, Vec<_>) =
            part.columns.into_iter().partition(|column| column.kind == Kind::Key);
        let fits = |table: &Table, more: &[Column]| {
            width(&table.columns).min(WIDTH) + usize::from(GAP) + width(more) <= WIDTH
        };
        if !rest.is_empty() && !tables.last().is_some_and(|last| fits(last, &rest)) {
            tables.push(Table { columns: keys.clone() });
        }
        for column in rest {
            let last = tables.last().expect("a table was started for these columns");
            // Names so long that they leave no room are wrapped instead.
            let roomy = width(&keys) <= WIDTH / 2;
            if roomy
                && !fits(last, std::slice::from_ref(&column))
                && last.columns.len() > keys.len()
            {
                tables.push(Table { columns: keys.clone() });
            }
            tables.last_mut().expect("as above").columns.push(column);
        }
    }
    tables
}

/// Builds a table a column at a time, leaving out empty columns.
pub struct Builder<R> {
    rows: Vec<R>,
    table: Table,
}

impl<R> Builder<R> {
    pub fn new(rows: impl IntoIterator<Item = R>) -> Self {
        Self { rows: rows.into_iter().collect(), table: Table::default() }
    }

    pub fn key(self, heading: &str, field: impl Fn(&R) -> String) -> Self {
        self.column(Kind::Key, heading, |row| Some(field(row)).filter(|text| !text.is_empty()))
    }

    pub fn words(self, heading: &str, field: impl Fn(&R) -> Option<String>) -> Self {
        self.column(Kind::Words, heading, field)
    }

    pub fn figure(self, heading: &str, field: impl Fn(&R) -> Option<String>) -> Self {
        self.column(Kind::Figure, heading, field)
    }

    /// A column that is included only if some row is `wanted`.
    pub fn figure_if(
        self,
        wanted: impl Fn(&R) -> bool,
        heading: &str,
        field: impl Fn(&R) -> Option<String>,
    ) -> Self {
        if self.rows.iter().any(wanted) { self.figure(heading, field) } else { self }
    }

    /// A column for each statistic, headed by `prefix` and its name.
    pub(crate) fn statistics(
        self,
        prefix: &str,
        statistics: &[Statistic],
        field: impl Fn(&R, Statistic) -> Option<String>,
    ) -> Self {
        statistics.iter().fold(self, |table, &it| {
            table.figure(&format!("{prefix}{}", it.name()), |row| field(row, it))
        })
    }

    /// [`Self::statistics`] of writes or reads, and then the share that failed.
    pub(crate) fn latency<'a>(
        self,
        prefix: &str,
        statistics: &[Statistic],
        of: impl Fn(&R) -> Option<(&'a Entry<'a>, &'a Latency)>,
    ) -> Self {
        self.statistics(prefix, statistics, |row, it| of(row).and_then(|(e, l)| e.marked(l, it)))
            .figure(&format!("{prefix}errors"), |row| Some(text::percent(of(row)?.1.error_share())))
    }

    fn column(mut self, kind: Kind, heading: &str, field: impl Fn(&R) -> Option<String>) -> Self {
        let fields: Vec<_> = self.rows.iter().map(field).collect();
        if fields.iter().any(Option::is_some) {
            let fields = fields.into_iter().map(|f| f.unwrap_or_else(|| BLANK.into())).collect();
            self.table.columns.push(Column { heading: heading.to_owned(), kind, fields });
        }
        self
    }

    pub fn build(self) -> Table {
        self.table
    }

    fn named<'a>(mut self, data: &Dataset, entry: impl Fn(&R) -> &'a Entry<'a>) -> Self {
        for (position, facet) in data.facets.iter().enumerate() {
            self = self.key(facet.heading(), |row| entry(row).values[position].clone());
        }
        if data.facets.is_empty() {
            self = self.key(Facet::Size.heading(), |row| entry(row).cell.size.to_string());
        }
        self.key("load", |row| {
            if entry(row).cell.overloaded { "overloaded" } else { "" }.to_owned()
        })
        .key("self-check", |row| if entry(row).trusted() { "" } else { "untrusted" }.to_owned())
    }
}

impl<'a, R> Builder<(&'a Entry<'a>, R)> {
    /// Starts a table with a row for each part of each cell, and the columns that name the cells.
    pub(crate) fn of_parts<I: IntoIterator<Item = R>>(
        data: &Dataset,
        cells: impl IntoIterator<Item = &'a Entry<'a>>,
        parts: impl Fn(&'a Entry<'a>) -> I,
    ) -> Self {
        let rows =
            cells.into_iter().flat_map(|it| parts(it).into_iter().map(move |part| (it, part)));
        Self::new(rows).named(data, |(entry, _)| entry)
    }
}

impl<'a> Builder<&'a Entry<'a>> {
    /// Starts a table with a row for each of these cells, and the columns that name them.
    pub(crate) fn of_cells(data: &Dataset, cells: impl IntoIterator<Item = &'a Entry<'a>>) -> Self {
        Self::new(cells).named(data, |entry| entry)
    }
}
