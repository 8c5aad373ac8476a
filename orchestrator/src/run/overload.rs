//! Combines the overload that the recordings show with the predicted one.

use quorumbox_engine::experiment::{Overload, QUEUE_DELAY};
use quorumbox_model::ideal::suggested_rate;
use quorumbox_model::results::{Bottleneck, Capacity, CellSummary, millis};
use quorumbox_node::NodeId;

use super::attempt::Attempt;

/// One overloaded recording is enough: a cell that collapses only now and then cannot carry its load.
pub(super) fn update_summary<'a>(
    summary: &mut CellSummary,
    mut recordings: impl Iterator<Item = &'a Attempt>,
) {
    let found =
        recordings.find_map(|attempt| Some((attempt, attempt.observations.overload.clone()?)));
    let Some(((attempt, overload), rate)) = found.zip(summary.setup.rate) else { return };
    let predicted = summary.capacity.take();
    summary.overloaded = true;
    summary.capacity = Some(match overload {
        Overload::Predicted(capacity) => capacity,
        Overload::Measured { served, near } => {
            let most = predicted.as_ref().map_or(f64::INFINITY, |known| known.suggested_rate);
            let bottleneck = near.or_else(|| match attempt.readings {
                Some(_) => slow_disk(attempt),
                // A simulated server takes no time, so the nearest limit is the only suspect.
                None => predicted.map(|known| known.bottleneck),
            });
            let capacity = measured(rate, served, bottleneck.unwrap_or(Bottleneck::Servers));
            Capacity { suggested_rate: capacity.suggested_rate.min(most), ..capacity }
        }
    });
}

fn measured(rate: f64, served: f64, mut bottleneck: Bottleneck) -> Capacity {
    // A queue that drains in bursts may briefly serve more than it can sustain.
    let per_second = served.min(rate);
    if let Bottleneck::Bandwidth { bits_per_second, needed_bits_per_second, .. } = &mut bottleneck {
        // The line was full at the served rate, so each operation used more bandwidth than
        // predicted.
        *needed_bits_per_second = *bits_per_second * rate / per_second;
    }
    Capacity {
        per_second,
        suggested_rate: suggested_rate(per_second),
        lagging: Vec::new(),
        bottleneck,
    }
}

/// A sync covers all pending writes, so a real disk that falls behind has long syncs.
fn slow_disk(attempt: &Attempt) -> Option<Bottleneck> {
    let disks = attempt.readings.as_ref()?.disks.iter().enumerate();
    let (sync, node) = disks.filter_map(|(node, disk)| Some((disk.real_sync?, node))).max()?;
    let node = NodeId::at(node).to_string();
    (sync >= QUEUE_DELAY).then(|| Bottleneck::Disk { node, sync_ms: millis(sync) })
}
