//! Whether a cell's history must be linearizable.

use quorumbox_node::raft::ReadMode;

use crate::cell::{Action, Cell, System};

/// Raft, etcd and ABD promise it, except with local reads or faults outside their model.
pub fn guarantees_linearizability(cell: &Cell) -> bool {
    let wiped = cell.faults.iter().any(|fault| matches!(fault.action, Action::Wipe(_)));
    !wiped
        && match &cell.system {
            System::Raft | System::Etcd => match cell.raft.reads {
                ReadMode::Log | ReadMode::ReadIndex => true,
                ReadMode::Lease => clock_ratio(cell) <= 1.0 + cell.raft.max_clock_drift + 1e-9,
                ReadMode::Local => false,
            },
            // A delete that is forgotten within the run may be undone, even under ABD.
            System::Leaderless(store) => {
                let run = cell.workload.warmup + cell.workload.duration;
                store.abd && (cell.workload.deletes == 0.0 || store.tombstone_grace > run * 2)
            }
            System::External => false,
        }
}

/// How much faster the fastest clock may be than the slowest.
fn clock_ratio(cell: &Cell) -> f64 {
    let rates = cell.faults.iter().filter_map(|fault| match fault.action {
        Action::Clock { rate, .. } => Some(rate),
        _ => None,
    });
    rates.clone().fold(1.0, f64::max) / rates.fold(1.0, f64::min)
}
