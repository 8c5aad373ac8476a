//! Finds a table of round trips in a CSV file, as people and spreadsheets lay one out. Titles,
//! notes, row numbers, totals and the diagonal are skipped.

use std::collections::HashMap;
use std::time::Duration;

use quorumbox_model::settings::{Span, excerpt, limits};

use super::Matrix;
use crate::profile::ProfileError;
use crate::profile::document::same_name;

/// A header lies at most this far down.
const TITLE_ROWS: usize = 50;
/// The most rows, and the most columns: one for each region, and as many others.
const MAX_LINES: usize = 2 * limits::REGIONS;
/// A larger figure on the diagonal means that the columns are misaligned.
const LONGEST_DIAGONAL: Duration = Duration::from_millis(10);
/// Rows and columns that a spreadsheet works out from the others.
const SUMMARIES: [&str; 9] =
    ["total", "grand total", "sum", "average", "avg", "mean", "median", "min", "max"];

/// A row that is not blank.
struct Row {
    line: u64,
    fields: Vec<String>,
}

struct Sheet {
    header: Row,
    body: Vec<Row>,
    /// The column that names each row.
    names: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Column {
    Region(usize),
    /// Its figures are not round trips.
    Other,
    /// It should have no figures.
    Unused,
}

impl Matrix {
    /// Reads milliseconds under a header of places, as a square or either triangle.
    pub fn parse(text: &str, file: &str) -> Result<Self, ProfileError> {
        let sheets = b",;\t|".iter().filter_map(|&separator| Sheet::find(rows(text, separator)));
        let Some(sheet) = sheets.min_by_key(|sheet| sheet.header.line) else {
            let fix = "found no table; write a row of region names, then a row for each region \
                   with its name and its round trips in ms, separated by commas or semicolons";
            return Err(ProfileError::new(file, fix));
        };
        let at = |row: &Row, why| ProfileError::new(format!("{file}:{}", row.line), why);
        let (mut matrix, mut seen) = (Matrix::default(), Vec::new());
        let columns = sheet.columns(&mut matrix).map_err(|why| at(&sheet.header, why))?;
        for row in &sheet.body {
            let name = row.field(sheet.names);
            if matrix.position(name).is_none() && (is_summary(name) || !sheet.has_figure(row)) {
                continue;
            }
            let from =
                matrix.place(name).map_err(|why| at(row, format!("this row's region: {why}")))?;
            if seen.contains(&from) {
                return Err(at(row, format!("duplicate row `{}`; keep one", excerpt(name))));
            }
            seen.push(from);
            add_row(&mut matrix, from, row, &columns).map_err(|why| at(row, why))?;
        }
        Ok(matrix)
    }
}

impl Sheet {
    /// The header is the first row of names of which one also names a row below. A triangle of two
    /// regions has no such name, so a single row of figures below also counts.
    fn find(mut rows: Vec<Row>) -> Option<Self> {
        let heads = |at: usize| Some((at, rows[at].column_of_names(&rows[at + 1..])?));
        let lone_pair = |at: usize| match &rows[at + 1..] {
            [only] if !only.is_words() => Some((at, only.first_used()?)),
            _ => None,
        };
        let mut candidates = (0..rows.len().min(TITLE_ROWS))
            .filter(|&at| rows[at].fields.len() > 1 && rows[at].is_words());
        let (at, names) =
            candidates.clone().find_map(heads).or_else(|| candidates.find_map(lone_pair))?;
        let body = rows.split_off(at + 1);
        Some(Self { header: rows.pop()?, body, names })
    }

    fn has_figure(&self, row: &Row) -> bool {
        row.fields.iter().enumerate().any(|(at, field)| at != self.names && is_figure(field))
    }

    fn columns(&self, matrix: &mut Matrix) -> Result<Vec<Column>, String> {
        if self.header.fields.len().max(self.body.len()) > MAX_LINES {
            return Err(format!("more than the limit of {} regions", limits::REGIONS));
        }
        let names_a_row = |name| self.body.iter().any(|row| same_name(row.field(self.names), name));
        let corner = self.header.field(self.names);
        if !corner.is_empty() && same_name(self.body[0].field(self.names), corner) {
            return Err("the header lacks its corner; start it with a separator".to_owned());
        }
        let mut columns = Vec::new();
        for at in 0..self.header.fields.len().max(self.names + 1) {
            let name = self.header.field(at);
            let holds_figures = self.body.iter().any(|row| is_figure(row.field(at)));
            columns.push(match !name.is_empty() && names_a_row(name) {
                _ if at == self.names => Column::Other,
                _ if matrix.position(name).is_some() => {
                    return Err(format!("duplicate column `{}`; keep one", excerpt(name)));
                }
                _ if is_summary(name) => Column::Other,
                false if at < self.names && self.numbers_the_rows(at) => Column::Other,
                false if name.is_empty() || !holds_figures => Column::Unused,
                _ => Column::Region(matrix.place(name)?),
            });
        }
        Ok(columns)
    }

    fn numbers_the_rows(&self, column: usize) -> bool {
        let numbered = self.body.iter().filter(|row| is_figure(row.field(column)));
        let counts_from = |first: usize| {
            (first..).zip(numbered.clone()).all(|(n, row)| row.field(column).parse() == Ok(n))
        };
        counts_from(0) || counts_from(1)
    }
}

fn add_row(matrix: &mut Matrix, from: usize, row: &Row, columns: &[Column]) -> Result<(), String> {
    for (at, field) in row.fields.iter().enumerate().filter(|(_, field)| !is_blank(field)) {
        match columns.get(at).copied().unwrap_or(Column::Unused) {
            Column::Unused if is_figure(field) => {
                let fix = "quote decimal commas, or separate with semicolons";
                return Err(format!("`{}` is under no region's column; {fix}", excerpt(field)));
            }
            Column::Unused | Column::Other => {}
            Column::Region(to) if to == from => {
                if figure(field).is_ok_and(|rtt| rtt > LONGEST_DIAGONAL) {
                    let fix = "if the header lacks its corner, start it with a separator; if not, \
                               blank this";
                    return Err(format!("`{}` is on the diagonal; {fix}", excerpt(field)));
                }
            }
            Column::Region(to) => {
                let [a, b] = [from, to].map(|end| &matrix.places[end]);
                let rtt = figure(field).map_err(|why| format!("{a} to {b}: {why}"))?;
                // Spreadsheets fill the unused triangle with zeros, and no two regions are 0 apart.
                if !rtt.is_zero() {
                    matrix.cells.insert((from, to), rtt);
                }
            }
        }
    }
    Ok(())
}

impl Row {
    fn field(&self, column: usize) -> &str {
        self.fields.get(column).map_or("", String::as_str)
    }

    fn first_used(&self) -> Option<usize> {
        self.fields.iter().position(|field| !field.is_empty())
    }

    /// Whether it has no figure, but perhaps a year or the like in its corner.
    fn is_words(&self) -> bool {
        let mut rest = self.fields.iter().skip_while(|field| field.is_empty()).skip(1);
        !rest.any(|field| is_figure(field))
    }

    /// The leftmost column in which a row of figures repeats a name from elsewhere in this header.
    fn column_of_names(&self, below: &[Self]) -> Option<usize> {
        fn words(row: &Row) -> impl Iterator<Item = (String, usize)> {
            let fields = row.fields.iter().take(MAX_LINES).zip(0..);
            let words = fields.filter(|(field, _)| !field.is_empty() && !is_figure(field));
            words.map(|(field, at)| (field.to_lowercase(), at))
        }
        let own: HashMap<_, _> = words(self).collect();
        let repeats = |(word, at): &(String, usize)| own.get(word).is_some_and(|here| here != at);
        let below = below.iter().take(limits::REGIONS);
        let figures = below.filter(|row| row.fields.iter().take(MAX_LINES).any(|f| is_figure(f)));
        figures.filter_map(|row| words(row).find(repeats)).map(|(_, at)| at).min()
    }
}

fn rows(text: &str, separator: u8) -> Vec<Row> {
    let mut reader = csv::ReaderBuilder::new();
    reader.delimiter(separator).has_headers(false).flexible(true).comment(Some(b'#'));
    let records = reader.from_reader(text.as_bytes()).into_records().flatten();
    let rows = records.map(|record| Row {
        line: record.position().map_or(0, csv::Position::line),
        fields: record.iter().map(|field| field.trim().to_owned()).collect(),
    });
    rows.filter(|row| row.first_used().is_some()).collect()
}

fn is_summary(name: &str) -> bool {
    SUMMARIES.iter().any(|word| same_name(word, name.trim_end_matches(':')))
}

fn is_blank(field: &str) -> bool {
    ["", "-", "–", "—", "x", "n/a", "na", "#n/a", "null"].contains(&field.to_lowercase().as_str())
}

/// Whether a field is meant as a figure, valid or not: `2.5 ms` is, and the name `2-east` is not.
fn is_figure(field: &str) -> bool {
    let number = field.trim_end_matches(['m', 'M', 'u', 'µ', 's', 'S']).trim_end();
    number.replace(',', ".").parse::<f64>().is_ok_and(f64::is_finite)
}

/// Milliseconds unless it has a unit, with a decimal point or comma.
fn figure(field: &str) -> Result<Duration, String> {
    let grouped = field.split_once(',').is_some_and(|(before, after)| {
        before.len() == 1
            && before != "0"
            && after.bytes().take_while(u8::is_ascii_digit).count() == 3
    });
    if grouped {
        return Err(format!(
            "`{}` could be thousands or decimals; write a point, or no comma",
            excerpt(field)
        ));
    }
    let text = field.replace(',', ".");
    text.parse::<f64>().map_or(text, |number| format!("{number}ms")).parse().map(|Span(rtt)| rtt)
}
