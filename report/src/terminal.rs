//! The answer as plain text, for a terminal of 100 columns.

use comfy_table::{CellAlignment, ContentArrangement, presets};
use indexmap::IndexSet;
use unicode_width::UnicodeWidthStr;

use super::answer::Answer;
use super::servers::ServerSettings;
use super::table::{GAP, Kind, Table, WIDTH};
use super::text;

/// A longer list is cut short here; the report has all of it.
const MAX_LINES: usize = 12;

pub(crate) fn render(answer: &Answer) -> String {
    let description =
        answer.description.as_ref().map_or(String::new(), |words| format!(": {words}"));
    let mut blocks = vec![paragraph("", &format!("{}{description}", answer.title))];
    blocks[0].extend(answer.origins.iter().map(|origin| paragraph("", origin)));
    blocks.extend(answer.tables.iter().map(table));
    let notes = answer.table_notes();
    blocks.push(notes.iter().map(|note| paragraph("", note)).collect());
    blocks.extend(servers(&answer.servers));
    blocks.push(abridged(&answer.conditions));
    blocks.push(abridged(&answer.notes));
    blocks.push(answer.conclusions.iter().map(|sentence| paragraph("• ", sentence)).collect());
    let problems = answer.problems.iter();
    blocks.push(
        problems.map(|p| paragraph(&format!("{}: ", p.kind.to_uppercase()), &p.text)).collect(),
    );
    blocks.retain(|block| !block.is_empty());
    blocks.join("\n")
}

/// Each system's first settings. They are not wrapped, so that they can be pasted.
fn servers(all: &[ServerSettings]) -> Vec<String> {
    let mut systems = IndexSet::new();
    let block = |server: &ServerSettings| {
        let end = if server.lines.is_empty() { '.' } else { ':' };
        let lines = server.lines.iter().map(|line| format!("    {line}\n"));
        paragraph("", &format!("{}{end}", server.caption)) + &lines.collect::<String>()
    };
    let mut blocks: Vec<_> =
        all.iter().filter(|it| systems.insert(&it.system)).map(block).collect();
    if blocks.len() < all.len() {
        blocks.push("(The report has the settings of the other cells.)\n".to_owned());
    }
    blocks
}

fn abridged(lines: &[String]) -> String {
    let mut text: String = lines.iter().take(MAX_LINES).map(|line| paragraph("", line)).collect();
    if lines.len() > MAX_LINES {
        text += &format!("({} more like these.)\n", lines.len() - MAX_LINES);
    }
    text
}

/// Wrapped, with later lines indented.
pub fn paragraph(lead: &str, words: &str) -> String {
    let lines = text::wrap(&format!("{lead}{words}"), |line| line.width() <= WIDTH - 2);
    lines.join("\n  ") + "\n"
}

pub fn table(table: &Table) -> String {
    let mut drawn = comfy_table::Table::new();
    drawn.load_style(presets::NOTHING).set_content_arrangement(ContentArrangement::Dynamic);
    drawn.set_width(WIDTH as u16 + GAP);
    let tall = table.columns.iter().any(|column| column.heading.contains('\n'));
    drawn.set_header(table.columns.iter().map(|column| {
        let lines: Vec<_> = column.heading.lines().map(text::printable).collect();
        format!("{}{}", if tall && lines.len() == 1 { "\n" } else { "" }, lines.join("\n"))
    }));
    for row in table.rows() {
        drawn.add_row(row.into_iter().map(|(_, field)| text::printable(field)));
    }
    for (drawn, column) in drawn.column_iter_mut().zip(&table.columns) {
        drawn.set_padding((0, GAP));
        if column.kind == Kind::Figure {
            drawn.set_cell_alignment(CellAlignment::Right);
            drawn.set_constraint(comfy_table::ColumnConstraint::ContentWidth);
        }
    }
    drawn.trim_fmt() + "\n"
}
