//! Adds what the recordings show of overload to what arithmetic says of it.

use quorumbox_node::NodeId;

use super::take::Take;
use crate::experiment::{Overload, QUEUE_DELAY};
use crate::predict::suggested_rate;
use crate::results::{Bottleneck, Capacity, CellSummary, millis};

/// One overloaded recording is enough: a cell that collapses only now and then cannot carry its load.
pub(super) fn settle<'a>(
    summary: &mut CellSummary,
    mut recordings: impl Iterator<Item = &'a Take>,
) {
    let found = recordings.find_map(|take| Some((take, take.findings.overload.clone()?)));
    let Some(((take, overload), rate)) = found.zip(summary.setup.rate) else { return };
    let predicted = summary.capacity.take();
    summary.overloaded = true;
    summary.capacity = Some(match overload {
        Overload::Predicted(capacity) => capacity,
        Overload::Measured { served, near } => {
            let most = predicted.as_ref().map_or(f64::INFINITY, |known| known.suggested_rate);
            let bottleneck = near.or_else(|| match take.readings {
                Some(_) => slow_disk(take),
                // A simulated server takes no time, so the nearest limit is the only suspect.
                None => predicted.map(|known| known.bottleneck),
            });
            let capacity = measured(rate, served, bottleneck.unwrap_or(Bottleneck::Servers));
            Capacity { suggested_rate: capacity.suggested_rate.min(most), ..capacity }
        }
    });
}

fn measured(rate: f64, served: f64, mut bottleneck: Bottleneck) -> Capacity {
    // A queue that drains in fits may serve more for a moment than it can keep up.
    let per_second = served.min(rate);
    if let Bottleneck::Bandwidth { bits_per_second, needed_bits_per_second, .. } = &mut bottleneck {
        // The line was full at the rate served, so operations took more of it than was reckoned.
        *needed_bits_per_second = *bits_per_second * rate / per_second;
    }
    Capacity {
        per_second,
        suggested_rate: suggested_rate(per_second),
        lagging: Vec::new(),
        bottleneck,
    }
}

/// A sync takes in all that waits, so the syncs of a real disk that falls behind grow long.
fn slow_disk(take: &Take) -> Option<Bottleneck> {
    let disks = take.readings.as_ref()?.disks.iter().enumerate();
    let (sync, node) = disks.filter_map(|(node, disk)| Some((disk.real_sync?, node))).max()?;
    let node = NodeId::at(node).to_string();
    (sync >= QUEUE_DELAY).then(|| Bottleneck::Disk { node, sync_ms: millis(sync) })
}
