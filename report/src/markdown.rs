//! The answer as Markdown, to paste into a design document.

use quorumbox_model::results::PLOTS;

use super::answer::Answer;
use super::chart::Chart;
use super::table::{Kind, Table};
use super::text;

const MAX_PICTURES: usize = 3;

pub(crate) fn render(answer: &Answer, charts: &[(String, &Chart)]) -> String {
    let mut blocks = vec![format!("# {}", escape(&answer.title))];
    blocks.extend(answer.description.iter().chain(&answer.origins).map(|line| escape(line)));
    let problems = answer.problems.iter().map(|p| format!("- **{}:** {}", p.kind, escape(&p.text)));
    blocks.push(problems.collect::<Vec<_>>().join("\n"));
    blocks.push(bullets(&answer.conclusions));
    blocks.extend(answer.tables.iter().map(table));
    blocks.push(bullets(&answer.footnotes()));
    for server in &answer.servers {
        blocks.push(escape(&server.caption) + if server.lines.is_empty() { "." } else { ":" });
        // Unlike a fence, indentation cannot be ended by what it holds.
        let lines: Vec<_> = server.lines.iter().map(|line| format!("    {line}")).collect();
        blocks.push(lines.join("\n"));
    }
    for (name, chart) in charts.iter().take(MAX_PICTURES) {
        blocks.push(format!("![{}]({PLOTS}/{name}.png)", escape(&chart.title)));
    }
    blocks.retain(|block| !block.is_empty());
    blocks.join("\n\n") + "\n"
}

fn bullets(lines: &[String]) -> String {
    lines.iter().map(|line| format!("- {}", escape(line))).collect::<Vec<_>>().join("\n")
}

fn table(table: &Table) -> String {
    let line = |fields: Vec<String>| format!("| {} |", fields.join(" | "));
    let headings = table.columns.iter().map(|column| escape(&column.heading));
    let rules =
        table.columns.iter().map(|c| if c.kind == Kind::Figure { "--:" } else { ":--" }.to_owned());
    let rows =
        table.rows().map(|row| line(row.into_iter().map(|(_, field)| escape(field)).collect()));
    let lines = [line(headings.collect()), line(rules.collect())].into_iter().chain(rows);
    lines.collect::<Vec<_>>().join("\n")
}

/// One line in which nothing is markup.
fn escape(words: &str) -> String {
    let words = text::printable(words);
    let mut escaped = String::new();
    for (index, letter) in words.trim().chars().enumerate() {
        let starts_a_block = index == 0
            && "-+=".contains(letter)
            && !words.trim()[1..].starts_with(char::is_numeric);
        if starts_a_block || "\\`*_[]<>|#&~$".contains(letter) {
            escaped.push('\\');
        }
        escaped.push(letter);
    }
    escaped
}
