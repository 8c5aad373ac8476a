//! `summary.csv`: a row for each cell, and a column for each single value of `summary.json`, named
//! by its dotted path.

use indexmap::{IndexMap, IndexSet};
use serde_json::Value;

use super::{CellSummary, Summary};

/// Parts of a cell that are too intricate for a row.
const LEFT_OUT: [&str; 3] = ["violation", "published", "self_check"];

pub(super) fn csv(summary: &Summary) -> Vec<u8> {
    let rows: Vec<_> = summary.cells.iter().map(row).collect();
    let columns: IndexSet<&String> = rows.iter().flat_map(IndexMap::keys).collect();
    let mut writer = csv::Writer::from_writer(Vec::new());
    let mut write = |fields: Vec<&str>| writer.write_record(fields).expect("rows are of one length");
    write(columns.iter().map(|column| column.as_str()).collect());
    for row in &rows {
        write(columns.iter().map(|&column| row.get(column).map_or("", String::as_str)).collect());
    }
    writer.into_inner().expect("memory takes every byte")
}

fn row(cell: &CellSummary) -> IndexMap<String, String> {
    let mut row = IndexMap::new();
    let json = serde_json::to_value(cell).expect("a cell has only strings for keys");
    for (key, value) in json.as_object().into_iter().flatten() {
        if !LEFT_OUT.contains(&key.as_str()) {
            flatten(key.clone(), value, &mut row);
        }
    }
    row
}

fn flatten(path: String, value: &Value, row: &mut IndexMap<String, String>) {
    let field = match value {
        Value::Object(fields) => {
            return fields.iter().for_each(|(key, v)| flatten(format!("{path}.{key}"), v, row));
        }
        Value::Array(items) if items.is_empty() || items.iter().any(Value::is_object) => return,
        Value::Array(items) => {
            let plain = |item: &Value| item.as_str().map_or_else(|| item.to_string(), Into::into);
            inert(&items.iter().map(plain).collect::<Vec<_>>().join(" "))
        }
        // An absent distribution has no column of its own, unlike an absent figure.
        Value::Null if !path.ends_with("_ms") => return,
        Value::Null => String::new(),
        Value::String(text) => inert(text),
        Value::Bool(_) | Value::Number(_) => value.to_string(),
    };
    row.insert(path, field);
}

/// Text that a spreadsheet would take for a formula gets a leading apostrophe.
fn inert(text: &str) -> String {
    let formula = text.trim_start().starts_with(['=', '+', '-', '@']);
    format!("{}{text}", if formula { "'" } else { "" })
}
