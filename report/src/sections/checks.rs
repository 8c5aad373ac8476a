//! Why the figures can be believed: verdicts, expectations, published figures, the instrument's
//! check on itself, and how real servers were started.

use indexmap::{IndexMap, IndexSet};

use super::{Block, table};
use crate::entry::Entry;
use crate::expectations::{Outcome, describe, judge};
use crate::findings::soundness;
use crate::study::Study;
use crate::table::{Builder, Table};
use crate::text::{self, percent};

const MAX_VIOLATIONS: usize = 12;

pub(super) fn published(study: &Study) -> Vec<Block> {
    let sources: IndexSet<_> =
        study.entries.iter().filter_map(|e| Some(&e.cell.published.as_ref()?.source)).collect();
    let rows = study
        .entries
        .iter()
        .flat_map(|e| soundness::published(e).into_iter().map(move |pair| (e, pair)));
    let figure = |field: &str, value| {
        if field.ends_with("_ms") { text::ms(value) } else { text::trimmed(value, 4) }
    };
    let figures = Builder::of_parts(study, rows)
        .key("figure", |(_, pair)| pair.field.to_owned())
        .figure("published", |(_, pair)| Some(figure(pair.field, pair.published)))
        .figure("this run", |(_, pair)| Some(figure(pair.field, pair.measured?)))
        .figure("difference", |(_, pair)| Some(text::signed(percent(pair.deviation()?))));
    let sources = sources.into_iter().map(|source| Block::Text(format!("Source: {source}")));
    sources.chain(table("This run beside the published figures", figures.build())).collect()
}

pub(super) fn blocks(study: &Study) -> Vec<Block> {
    let mut blocks = Vec::new();
    let violations =
        study.entries.iter().filter_map(|e| Some((e, e.measured()?.violation.as_ref()?)));
    for (entry, violation) in violations.take(MAX_VIOLATIONS) {
        let promise = if entry.cell.setup.guarantees_linearizability {
            "which breaks a guarantee"
        } else {
            "which this set-up allows"
        };
        blocks.push(Block::Heading(format!("{}: not linearizable, {promise}", entry.label)));
        blocks.push(Block::Violation(violation.clone()));
    }
    blocks.extend(table("The profile's expectations", expectations(study)));
    blocks.extend(table(
        "How well the host kept time: each check against its limit",
        self_checks(study),
    ));
    blocks.extend(servers(study));
    blocks
}

fn expectations(study: &Study) -> Table {
    let rows = study.entries.iter().flat_map(|entry| {
        entry.cell.expectations.iter().map(move |wanted| (entry, (wanted, judge(entry, wanted))))
    });
    Builder::of_parts(study, rows)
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

fn self_checks(study: &Study) -> Table {
    let rows = study.entries.iter().flat_map(|entry| {
        let all = entry.measured().into_iter().map(|measured| &measured.self_check);
        all.flat_map(move |all| {
            let checks = all.checks.iter().map(Ok).chain(all.not_made.iter().map(Err));
            checks.map(move |check| (entry, (all.attempts, check)))
        })
    });
    let amount = |value, unit: &str| format!("{} {unit}", text::trimmed(value, 3));
    Builder::of_parts(study, rows)
        .words("check", |(_, (_, check))| {
            Some(check.map_or_else(|it| &it.what, |it| &it.what).clone())
        })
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

fn servers(study: &Study) -> Vec<Block> {
    let mut users = IndexMap::<_, Vec<&Entry>>::new();
    for entry in &study.entries {
        if let Some(server) = entry.measured().and_then(|measured| measured.server.as_ref()) {
            users
                .entry((&entry.cell.system, &server.version, &server.flags))
                .or_default()
                .push(entry);
        }
    }
    users.retain(|(.., flags), _| !flags.is_empty());
    let blocks = users.into_iter().map(|((system, version, flags), cells)| {
        let version = version.as_ref().map_or(String::new(), |version| format!(" {version}"));
        let intro = format!(
            "The flags that gave {system}{version} the settings of {}",
            study.name_of(&cells)
        );
        Block::Code(intro, flags.join(" "))
    });
    blocks.collect()
}
