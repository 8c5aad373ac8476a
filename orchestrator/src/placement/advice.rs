//! The result of a search, in words, as a table and as a chart.

use std::path::Path;

use quorumbox_model::exit::Error;
use quorumbox_model::results::millis;
use quorumbox_model::settings::Span;
use quorumbox_report::table::Builder;
use quorumbox_report::terminal::{paragraph, table};
use quorumbox_report::text::{self, ms, percent, time};
use quorumbox_report::{Candidate, write_trade_off};
use serde::Serialize;

use super::assess::ClientFigures;
use super::{Criteria, Objective, Placement};

#[derive(Serialize)]
pub struct Advice<'a> {
    #[serde(skip)]
    pub(super) criteria: &'a Criteria,
    /// Best first.
    pub placements: Vec<Placement>,
    /// The nearest miss, if no placement keeps to the limit on writes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nearest: Option<Placement>,
}

impl Advice<'_> {
    /// The search criteria, as a sentence.
    pub(super) fn question(&self) -> String {
        let criteria = self.criteria;
        let clients = criteria
            .clients
            .iter()
            .map(|&(region, share)| format!("{} ({})", criteria.name(region), percent(share)));
        let limit =
            criteria.max_write.map(|limit| format!(" with every write within {}", Span(limit)));
        format!(
            "Placements for clients in {} that survive the loss of a {}{}.",
            text::list(clients),
            criteria.survive.name(),
            limit.unwrap_or_default()
        )
    }

    pub fn terminal(&self) -> String {
        let mut blocks = vec![
            paragraph("", &self.question())
                + &paragraph("", &format!("Round trips: {}", self.criteria.matrix.source)),
        ];
        let shown = self.nearest.as_ref().map_or(&self.placements[..], std::slice::from_ref);
        blocks.push(self.table(shown));
        blocks.push(self.notes().iter().map(|note| paragraph("", note)).collect());
        let findings =
            self.nearest.as_ref().map_or_else(|| self.findings(), |nearest| self.misses(nearest));
        blocks.push(findings.iter().map(|sentence| paragraph("• ", sentence)).collect());
        blocks.join("\n")
    }

    fn table(&self, placements: &[Placement]) -> String {
        let (several, reads) = (self.criteria.clients.len() > 1, self.criteria.reads > 0.0);
        let rows = Builder::new(placements.iter().enumerate())
            .key("#", |(rank, _)| (rank + 1).to_string())
            .figure("N", |(_, it)| Some(it.regions.len().to_string()))
            .words("nodes, the leader first", |(_, it)| Some(layout(it)))
            .figure("mean\nwrite", |(_, it)| Some(ms(it.write_ms)))
            .figure("worst\nclient", |(_, it)| several.then(|| ms(it.worst_write_ms)))
            .figure("mean\nread", |(_, it)| reads.then(|| ms(it.read_ms)))
            .figure("after a\nfailure", |(_, it)| Some(ms(it.after_failure_ms)))
            .figure("available", |(_, it)| Some(percent(it.availability)))
            .figure("election\ntimeout", |(_, it)| Some(text::whole(it.election_timeout_ms[0])));
        table(&rows.build())
    }

    fn after_failure(&self) -> String {
        let whose =
            if self.criteria.objective == Objective::Mean { "mean" } else { "worst client's" };
        format!(
            "the {whose} write once the worst {} is lost and the worst survivor leads",
            self.criteria.survive.name()
        )
    }

    fn notes(&self) -> [String; 2] {
        [
            format!(
                "Times are ideal, in milliseconds, with a sync of {}. After a failure is {}.",
                time(millis(self.criteria.fsync)),
                self.after_failure()
            ),
            text::assumed(self.criteria.availabilities),
        ]
    }

    fn findings(&self) -> Vec<String> {
        let best = &self.placements[0];
        let writes = best
            .clients
            .iter()
            .map(|client| format!("{} from {}", time(client.write_ms), client.region));
        let slowest = best
            .clients
            .iter()
            .max_by(|a, b| a.worst_case.write_ms.total_cmp(&b.worst_case.write_ms));
        let mut findings = vec![
            format!(
                "Best: {}, led from {}. A write takes {}.",
                layout(best),
                best.leader,
                text::list(writes)
            ),
            format!("At worst, {}.", worst_case(slowest.expect("there is a client"))),
            format!(
                "Suggested timeouts: election {}, heartbeat {}.",
                text::range(best.election_timeout_ms, time),
                time(best.heartbeat_ms)
            ),
        ];
        let ranked = self.placements.iter().enumerate();
        let best_after_failure =
            ranked.min_by(|a, b| a.1.after_failure_ms.total_cmp(&b.1.after_failure_ms));
        findings.extend(best_after_failure.filter(|(rank, _)| *rank > 0).map(|(rank, it)| {
            format!(
                "Number {} is {} faster after a failure, with a mean write of {} against {}.",
                rank + 1,
                time(best.after_failure_ms - it.after_failure_ms),
                time(it.write_ms),
                time(best.write_ms)
            )
        }));
        findings
    }

    fn misses(&self, nearest: &Placement) -> Vec<String> {
        let limit = self.criteria.max_write.map_or(0.0, millis);
        let missing = nearest.clients.iter().filter(|client| client.worst_case.write_ms > limit);
        let misses = missing.map(|client| {
            format!(
                "It misses by {}: {}.",
                time(client.worst_case.write_ms - limit),
                worst_case(client)
            )
        });
        let none = format!(
            "No placement keeps every write within {}. The nearest is {}.",
            text::exact_time(limit),
            layout(nearest)
        );
        [none].into_iter().chain(misses).collect()
    }

    /// Writes the chart of the trade-off in `dir`.
    pub fn chart(&self, dir: &Path) -> Result<(), Error> {
        let mean = self.criteria.objective == Objective::Mean;
        let point = |it: &Placement| {
            (if mean { it.write_ms } else { it.worst_write_ms }, it.after_failure_ms)
        };
        let candidate = |it: &Placement| {
            let (write_ms, after_failure_ms) = point(it);
            let name = format!("(N={}) {}", it.regions.len(), layout(it));
            Candidate { name, write_ms, after_failure_ms }
        };
        let candidates: Vec<_> = self.placements.iter().map(candidate).collect();
        let caption = format!(
            "{} Each has its rank, size and regions, the leader's first. The height is {}.",
            self.question(),
            self.after_failure()
        );
        let best = &self.placements[0];
        let title = format!(
            "Best is {}: {} {}, and {} after a failure",
            layout(best),
            time(point(best).0),
            if mean { "a write" } else { "for the worst client" },
            time(best.after_failure_ms)
        );
        write_trade_off(dir, &title, &caption, &candidates)
    }
}

/// `us-east-1×2, eu-west-1`.
pub(super) fn layout(placement: &Placement) -> String {
    let regions = placement.regions.chunk_by(String::eq).map(|nodes| match nodes {
        [region] => region.clone(),
        _ => format!("{}×{}", nodes[0], nodes.len()),
    });
    regions.collect::<Vec<_>>().join(", ")
}

fn worst_case(client: &ClientFigures) -> String {
    let case = &client.worst_case;
    format!(
        "a write from {} takes {}, with {} lost and {} leading",
        client.region,
        time(case.write_ms),
        case.lost,
        case.leader
    )
}
