//! The checks on a run: verdicts, expectations, published figures, and the self-check of the
//! host's timing.

use indexmap::IndexSet;

use super::{Block, table};
use crate::dataset::Dataset;
use crate::expectations::{Outcome, describe, judge};
use crate::findings::validity;
use crate::table::{Builder, Table};
use crate::text::{self, percent};

const MAX_VIOLATIONS: usize = 12;

pub(super) fn published(data: &Dataset) -> Vec<Block> {
    let sources: IndexSet<_> =
        data.entries.iter().filter_map(|e| Some(&e.cell.published.as_ref()?.source)).collect();

    let figure = |field: &str, value| {
        if field.ends_with("_ms") { text::ms(value) } else { text::trimmed(value, 4) }
    };
    let figures = Builder::of_parts(data, &data.entries, validity::published)
        .key("figure", |(_, pair)| pair.field.to_owned())
        .figure("published", |(_, pair)| Some(figure(pair.field, pair.published)))
        .figure("this run", |(_, pair)| Some(figure(pair.field, pair.measured?)))
        .figure("difference", |(_, pair)| Some(text::signed(percent(pair.deviation()?))));
    let sources = sources.into_iter().map(|source| Block::Text(format!("Source: {source}")));
    sources.chain(table("This run beside the published figures", figures.build())).collect()
}

pub(super) fn blocks(data: &Dataset) -> Vec<Block> {
    let mut blocks = Vec::new();
    let violations =
        data.entries.iter().filter_map(|e| Some((e, e.measured()?.violation.as_ref()?)));
    for (entry, violation) in violations.take(MAX_VIOLATIONS) {
        let promise = if entry.cell.setup.guarantees_linearizability {
            "which breaks a guarantee"
        } else {
            "which this set-up allows"
        };
        blocks.push(Block::Heading(format!("{}: not linearizable, {promise}", entry.label)));
        blocks.push(Block::Violation(violation.clone()));
    }
    blocks.extend(table("The profile's expectations", expectations(data)));
    let caption = "How well the host kept time: each check against its limit";
    blocks.extend(table(caption, self_checks(data)));
    blocks
}

fn expectations(data: &Dataset) -> Table {
    Builder::of_parts(data, &data.entries, |entry| {
        entry.cell.expectations.iter().map(|wanted| (wanted, judge(entry, wanted)))
    })
    .words("expected", |(_, (wanted, _))| Some(describe(wanted)))
    .words("outcome", |(_, (_, outcome))| {
        Some(match outcome {
            Outcome::Met(found) => format!("met: found {found}"),
            Outcome::Missed(found) => format!("MISSED: found {found}"),
            Outcome::Undecided(why) => format!("undecided: {why}"),
            Outcome::NotJudged => "not judged: the cell is untrusted".to_owned(),
        })
    })
    .build()
}

fn self_checks(data: &Dataset) -> Table {
    let amount = |value, unit: &str| format!("{} {unit}", text::trimmed(value, 3));
    Builder::of_parts(data, &data.entries, |entry| {
        entry.measured().map(|measured| &measured.self_check).into_iter().flat_map(|all| {
            let checks = all.checks.iter().map(Ok).chain(all.not_made.iter().map(Err));
            checks.map(|check| (all.attempts, check))
        })
    })
    .words("check", |(_, (_, check))| Some(check.map_or_else(|it| &it.what, |it| &it.what).clone()))
    .figure("found", |(_, (_, check))| check.ok().map(|it| amount(it.value, &it.unit)))
    .figure("limit", |(_, (_, check))| check.ok().map(|it| amount(it.limit, &it.unit)))
    .words("outcome", |(_, (_, check))| {
        Some(match check {
            Ok(check) if check.passed() => "passed".to_owned(),
            Ok(_) => "FAILED".to_owned(),
            Err(check) => format!("not made: {}", check.why),
        })
    })
    .figure_if(
        |(_, (attempts, _))| *attempts > 1,
        "attempt",
        |(_, (attempts, _))| Some(attempts.to_string()),
    )
    .build()
}
