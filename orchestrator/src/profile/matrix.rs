//! Round trips between regions as a table: a cloud's published one, or a user's CSV file.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::error::{ProfileError, excerpt, suggest};
use super::limits;
use super::source::read_text;
use super::syntax::Table;
use super::units::{Name, Span};

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, JsonSchema, clap::ValueEnum,
)]
#[serde(rename_all = "lowercase")]
pub enum Cloud {
    Aws,
    Gcp,
    Azure,
}

impl Cloud {
    pub fn name(self) -> &'static str {
        match self {
            Self::Aws => "aws",
            Self::Gcp => "gcp",
            Self::Azure => "azure",
        }
    }

    /// The cloud's table, whose first line is its credit.
    pub fn matrix(self) -> Matrix {
        let table = match self {
            Self::Aws => include_str!("../../profiles/clouds/aws.csv"),
            Self::Gcp => include_str!("../../profiles/clouds/gcp.csv"),
            Self::Azure => include_str!("../../profiles/clouds/azure.csv"),
        };
        let credit = table.lines().next().and_then(|line| line.strip_prefix("# "));
        let source = credit.expect("a cloud's table opens with its credit").to_owned();
        Matrix { source, ..Matrix::parse(table, self.name()).expect("a cloud's table is valid") }
    }
}

/// No region is this far from itself, so a larger figure there means that the columns have slipped.
const LONGEST_DIAGONAL: Duration = Duration::from_millis(10);

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Matrix {
    pub regions: Vec<String>,
    /// Where the figures come from, as a phrase.
    pub source: String,
    /// By row and column, as written.
    cells: BTreeMap<(usize, usize), Duration>,
}

/// A row of a CSV file that is not blank.
struct Row {
    line: u64,
    fields: Vec<String>,
}

impl Matrix {
    pub fn read(path: &Path) -> Result<Self, ProfileError> {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let matrix = Self::parse(&read_text(path)?, &path.display().to_string())?;
        Ok(Self { source: format!("The matrix in {name}"), ..matrix })
    }

    /// Reads milliseconds under a header of regions, as a square or either triangle. Rows above
    /// the header and notes below the table are passed over, and so is the diagonal.
    pub fn parse(text: &str, file: &str) -> Result<Self, ProfileError> {
        let tables = [b',', b';', b'\t', b'|'].into_iter().filter_map(|separator| {
            let rows = rows(text, separator);
            Some((header(&rows)?, rows))
        });
        let Some((header, rows)) = tables.min_by_key(|(header, rows)| rows[*header].line) else {
            let fix = "found no table; write a row of region names, then a row for each region \
                       with its name and its round trips in ms, separated by commas or semicolons";
            return Err(ProfileError::new(file, fix));
        };
        let mut matrix = Self::default();
        let at = |row: &Row| format!("{file}:{}", row.line);
        let columns = matrix.columns(&rows[header], &rows[header + 1..]);
        let columns = columns.map_err(|why| ProfileError::new(at(&rows[header]), why))?;
        let mut seen = Vec::new();
        for row in &rows[header + 1..] {
            matrix
                .add_row(row, &columns, &mut seen)
                .map_err(|why| ProfileError::new(at(row), why))?;
        }
        Ok(matrix)
    }

    /// A region's position, whatever the letter case of its name.
    pub fn position(&self, region: &str) -> Option<usize> {
        self.regions.iter().position(|name| name.eq_ignore_ascii_case(region))
    }

    /// As [`position`](Self::position), or a message with the nearest match.
    pub fn find(&self, region: &str) -> Result<usize, String> {
        self.position(region).ok_or_else(|| {
            format!("unknown region `{}`; {}", excerpt(region), suggest(region, &self.regions))
        })
    }

    /// Whether `region` is not in the table, but one slip of the keyboard from a region that is.
    pub fn is_near_miss(&self, region: &str) -> bool {
        let is_near = |known: &String| strsim::damerau_levenshtein(known, region) == 1;
        self.position(region).is_none() && self.regions.iter().any(is_near)
    }

    /// Each cell is a whole round trip, so a pair that has two gets their mean.
    pub fn rtt(&self, a: usize, b: usize) -> Option<Duration> {
        match (self.cells.get(&(a, b)), self.cells.get(&(b, a))) {
            (Some(there), Some(back)) => Some((*there + *back) / 2),
            (there, back) => there.or(back).copied(),
        }
    }

    pub fn rtt_between(&self, a: &str, b: &str) -> Option<Duration> {
        self.rtt(self.position(a)?, self.position(b)?)
    }

    pub(super) fn from_table(table: &Table) -> Result<Self, String> {
        let mut matrix = Self { source: table.source.clone(), ..Self::default() };
        for (from, row) in &table.rtts {
            for (to, Span(rtt)) in row {
                let pair = (matrix.region(&from.0)?, matrix.region(&to.0)?);
                matrix.cells.insert(pair, *rtt);
            }
        }
        Ok(matrix)
    }

    /// The figures among some regions, as a profile's `tables` carry them.
    pub(super) fn to_table(&self, regions: &[&str]) -> Value {
        let mut rtts = Map::new();
        for (index, from) in regions.iter().enumerate() {
            let known = |to: &&str| {
                Some((to.to_string(), Span(self.rtt_between(from, to)?).to_string().into()))
            };
            let row: Map<_, _> = regions[index + 1..].iter().filter_map(known).collect();
            rtts.extend((!row.is_empty()).then(|| (from.to_string(), row.into())));
        }
        json!({"source": self.source, "rtts": rtts})
    }

    fn region(&mut self, name: &str) -> Result<usize, String> {
        if let Some(known) = self.position(name) {
            return Ok(known);
        }
        if self.regions.len() == limits::REGIONS {
            return Err(format!("more than the limit of {} regions", limits::REGIONS));
        }
        self.regions.push(name.parse::<Name>()?.0);
        Ok(self.regions.len() - 1)
    }

    /// The region of each column. The first that the rows use holds their names, and has none;
    /// nor has a column of remarks.
    fn columns(&mut self, header: &Row, rows: &[Row]) -> Result<Columns, String> {
        let names =
            rows.iter().find(|row| row.has_figure()).and_then(Row::name_column).unwrap_or(0);
        if header.fields.get(names).is_some_and(|corner| rows[0].fields.get(names) == Some(corner))
        {
            return Err("the header lacks its corner; start it with a separator".to_owned());
        }
        if header.fields.len().max(rows.len()) > 2 * limits::REGIONS {
            return Err(format!("more than the limit of {} regions", limits::REGIONS));
        }
        let mut regions = vec![None; header.fields.len()];
        for (column, name) in header.fields.iter().enumerate().skip(names + 1) {
            if self.position(name).is_some() {
                return Err(format!("duplicate column `{}`; keep one", excerpt(name)));
            }
            let holds = |row: &Row| row.fields.get(column).is_some_and(|field| is_figure(field));
            let named =
                |row: &Row| row.fields.get(names).is_some_and(|own| own.eq_ignore_ascii_case(name));
            if !name.is_empty() && rows.iter().any(|row| holds(row) || named(row)) {
                regions[column] = Some(self.region(name)?);
            }
        }
        Ok(Columns { names, regions })
    }

    fn add_row(
        &mut self,
        row: &Row,
        columns: &Columns,
        seen: &mut Vec<usize>,
    ) -> Result<(), String> {
        let name = row.fields.get(columns.names).map_or("", String::as_str);
        if !row.has_figure() && self.position(name).is_none() {
            return Ok(());
        }
        let from = self.region(name).map_err(|why| format!("this row's region: {why}"))?;
        if seen.contains(&from) {
            return Err(format!("duplicate row `{}`; keep one", excerpt(name)));
        }
        seen.push(from);
        for (column, field) in row.fields.iter().enumerate().skip(columns.names + 1) {
            let to = columns.regions.get(column).copied().flatten();
            if to == Some(from) && figure(field).is_ok_and(|rtt| rtt > LONGEST_DIAGONAL) {
                let fix =
                    "if the header lacks its corner, start it with a separator; if not, blank this";
                return Err(format!("`{}` is on the diagonal; {fix}", excerpt(field)));
            }
            if is_blank(field) || to == Some(from) || (to.is_none() && !is_figure(field)) {
                continue;
            }
            let Some(to) = to else {
                let fix = "quote decimal commas, or separate with semicolons";
                return Err(format!("`{}` is under no region's column; {fix}", excerpt(field)));
            };
            let pair = format!("{name} to {}", self.regions[to]);
            let rtt = figure(field).map_err(|why| format!("{pair}: {why}"))?;
            if rtt.is_zero() {
                // Spreadsheets fill the unused triangle with zeros, and no two regions are 0 apart.
                continue;
            }
            self.cells.insert((from, to), rtt);
        }
        Ok(())
    }
}

struct Columns {
    names: usize,
    regions: Vec<Option<usize>>,
}

impl Row {
    fn name_column(&self) -> Option<usize> {
        self.fields.iter().position(|field| !field.is_empty())
    }

    fn has_figure(&self) -> bool {
        let mut after_name = self.fields.iter().skip_while(|field| field.is_empty()).skip(1);
        after_name.any(|field| is_figure(field))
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
    rows.filter(|row| row.name_column().is_some()).collect()
}

/// The first row of names that heads a table: one of its columns names a row below, or figures
/// follow at once where a triangle of two regions has no name in common.
fn header(rows: &[Row]) -> Option<usize> {
    /// A header lies at most this far down.
    const TITLE_ROWS: usize = 50;
    let names = |row: &&Row| row.fields.len() > 1 && !row.has_figure();
    let heads = |at: &usize| {
        let below = rows[at + 1..].iter().take(limits::REGIONS).filter(|row| row.has_figure());
        let mut labels = below.filter_map(|row| row.fields.get(row.name_column()?));
        let columns = &rows[*at].fields[1..];
        labels.any(|label| {
            columns.iter().take(limits::REGIONS).any(|c| c.eq_ignore_ascii_case(label))
        })
    };
    let mut candidates = (0..rows.len().min(TITLE_ROWS)).filter(|&at| names(&&rows[at]));
    let lone_pair = |at: &usize| rows.len() == at + 2 && rows[at + 1].has_figure();
    candidates.clone().find(heads).or_else(|| candidates.find(lone_pair))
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
