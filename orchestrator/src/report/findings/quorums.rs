//! What each choice of W and R buys in a leaderless store.

use super::{MAX_CELLS, about};
use crate::report::entry::Entry;
use crate::report::overview;
use crate::report::study::Study;
use crate::report::text::{self, percent, time};
use crate::results::{Measure, Statistic};

pub(crate) fn all(study: &Study) -> Vec<String> {
    let cells: Vec<_> = study.trusted().filter(|entry| entry.cell.leaderless.is_some()).collect();
    if cells.len() > MAX_CELLS {
        return Vec::new();
    }
    cells.iter().filter_map(|entry| Some(about(study, entry, &bargain(entry)?))).collect()
}

fn bargain(entry: &Entry) -> Option<String> {
    let quorums = entry.cell.leaderless.as_ref()?;
    let mut parts = Vec::new();
    match entry.measured() {
        None => {
            parts.push(match quorums.overlap {
                0 => "a read can miss an acknowledged write".to_owned(),
                shared => {
                    format!("a read and a write share {}", text::count(shared as u64, "replica"))
                }
            });
            parts.push(format!(
                "writes tolerate {}, reads {}",
                text::count(entry.cell.survives.nodes as u64, "failure"),
                quorums.reads_survive_nodes
            ));
        }
        Some(measured) => {
            // A cell with faults has its latencies and stale reads in the story of those.
            if measured.faults.is_empty() {
                parts.extend(tail(entry));
                parts.extend(overview::stale_share(entry).map(
                    |share| match measured.stale_reads {
                        0 => "no read was stale".to_owned(),
                        _ => format!("{} of reads were stale", percent(share)),
                    },
                ));
            }
            if measured.lost_writes > 0 {
                parts.push(format!(
                    "the store lost {}",
                    text::count(measured.lost_writes, "acknowledged write")
                ));
            }
            parts.extend(measured.converged_after_ms.map(|after| {
                format!("the replicas agreed {} after the last fault healed", time(after))
            }));
        }
    }
    let (w, r, replicas) = (quorums.w, quorums.r, quorums.replicas);
    (!parts.is_empty())
        .then(|| format!("With W={w} and R={r} of {replicas}, {}.", parts.join("; ")))
}

/// The furthest percentile of writes that there are samples for and errors do not hide.
fn tail(entry: &Entry) -> Option<String> {
    let write = entry.latency(Measure::Write)?;
    let failed = match write.errors {
        0 => "none failed".to_owned(),
        _ => format!("{} failed", percent(write.error_share())),
    };
    let furthest = [Statistic::P999, Statistic::P99, Statistic::P50]
        .into_iter()
        .filter(|statistic| !write.errors_hide(statistic.quantile()))
        .find_map(|statistic| Some((statistic, entry.marked(write, statistic)?)));
    let Some((statistic, figure)) = furthest else {
        return Some(format!("of the writes, {failed}"));
    };
    let predicted = entry.predicted(Measure::Write).and_then(|predicted| statistic.of(predicted));
    let predicted = predicted.map_or(String::new(), |ms| format!(" (predicted {})", text::ms(ms)));
    let hidden = if write.errors_hide(0.999) { ", too many for a p99.9" } else { "" };
    let pooled = if entry.several_sites() && !statistic.is_tail() { "the pooled " } else { "" };
    Some(format!(
        "writes took {figure} ms at {pooled}{}{predicted} and {failed}{hidden}",
        statistic.name()
    ))
}
