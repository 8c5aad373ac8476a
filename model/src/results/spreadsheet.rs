//! `summary.csv`: a row for each cell, and a column for each single value of `summary.json`, named
//! by its dotted path.

use indexmap::{IndexMap, IndexSet};
use serde_json::Value;

use super::{CellSummary, Summary};

/// Fields of a cell that are too deeply nested for a row.
const LEFT_OUT: [&str; 10] = [
    "copies",
    "clients",
    "links",
    "expectations",
    "published",
    "freshness",
    "faults",
    "repeats",
    "violation",
    "self_check",
];

pub(super) fn csv(summary: &Summary) -> Vec<u8> {
    let rows: Vec<_> = summary.cells.iter().map(row).collect();
    let columns: IndexSet<&String> = rows.iter().flat_map(IndexMap::keys).collect();
    let mut writer = csv::Writer::from_writer(Vec::new());
    let mut write =
        |fields: Vec<&str>| writer.write_record(fields).expect("rows are of one length");
    write(columns.iter().map(|column| column.as_str()).collect());
    for row in &rows {
        write(columns.iter().map(|&column| row.get(column).map_or("", String::as_str)).collect());
    }
    writer.into_inner().expect("memory takes every byte")
}

fn row(cell: &CellSummary) -> IndexMap<String, String> {
    let mut json = serde_json::to_value(cell).expect("a cell has only strings for keys");
    json.as_object_mut()
        .expect("a cell is an object")
        .retain(|key, _| !LEFT_OUT.contains(&key.as_str()));
    let mut row = IndexMap::new();
    leaves(String::new(), &json, &mut |path, value| {
        let plain = |item: &Value| item.as_str().map_or_else(|| item.to_string(), Into::into);
        let field = match value {
            // An absent distribution has no column of its own, unlike an absent figure.
            Value::Null if !path.ends_with("_ms") => return,
            Value::Null => String::new(),
            Value::Array(items) => {
                escape_formula(&items.iter().map(plain).collect::<Vec<_>>().join(" "))
            }
            Value::String(text) => escape_formula(text),
            _ => value.to_string(),
        };
        row.insert(path, field);
    });
    row
}

/// Visits each single value, and each list of single values, with its dotted path.
pub fn leaves(path: String, value: &Value, visit: &mut impl FnMut(String, &Value)) {
    let below =
        |step: &str| if path.is_empty() { step.to_owned() } else { format!("{path}.{step}") };
    match value {
        Value::Object(fields) => fields.iter().for_each(|(key, v)| leaves(below(key), v, visit)),
        Value::Array(items) if items.iter().any(Value::is_object) => {
            items
                .iter()
                .enumerate()
                .for_each(|(index, v)| leaves(below(&index.to_string()), v, visit));
        }
        _ => visit(path, value),
    }
}

/// Text that a spreadsheet would take for a formula gets a leading apostrophe.
fn escape_formula(text: &str) -> String {
    let formula = text.trim_start().starts_with(['=', '+', '-', '@']);
    format!("{}{text}", if formula { "'" } else { "" })
}
