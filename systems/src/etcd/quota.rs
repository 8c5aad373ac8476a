//! Keeps a long load within etcd's quota. By default etcd keeps every revision, and refuses all
//! writes once its database reaches 2 GiB.

use quorumbox_model::cell::Workload;

/// The most that etcd's docs suggest.
const QUOTA_BYTES: u64 = 8 << 30;
/// etcd compacts once in each period of retention, so it holds up to twice this.
const RETAINED_BYTES: f64 = (1 << 30) as f64;
/// A revision's key and bookkeeping.
const OVERHEAD_BYTES: usize = 128;
/// A generous guess at a closed loop's rate.
const CLOSED_LOOP_RATE: f64 = 50_000.0;
/// Nothing is compacted for the first period, so the shortest outlasts a measurement of the usual
/// length. The longest is that of Kubernetes.
const RETENTION_SECONDS: [f64; 2] = [10.0, 300.0];

/// Leaves out what the user's `own` flags set.
pub(super) fn flags(workload: &Workload, own: &[String]) -> Vec<String> {
    let lacks = |name| !own.iter().any(|flag| flag.trim_start_matches('-').starts_with(name));
    let mut flags = Vec::new();
    if lacks("quota-backend-bytes") {
        flags.push(format!("--quota-backend-bytes={QUOTA_BYTES}"));
    }
    if lacks("auto-compaction") {
        let seconds = retention_seconds(workload.rate(), workload.value_size);
        flags.push(format!("--auto-compaction-retention={seconds}s"));
    }
    flags
}

fn retention_seconds(rate: Option<f64>, value_size: usize) -> f64 {
    let bytes_per_second = rate.unwrap_or(CLOSED_LOOP_RATE) * (value_size + OVERHEAD_BYTES) as f64;
    let [shortest, longest] = RETENTION_SECONDS;
    (RETAINED_BYTES / bytes_per_second).clamp(shortest, longest).floor()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_heavier_load_is_compacted_sooner() {
        assert_eq!(retention_seconds(Some(500.0), 256), 300.0);
        assert_eq!(retention_seconds(Some(500.0), 64 << 10), 32.0);
        assert_eq!(retention_seconds(None, 256), 55.0);
        assert_eq!(retention_seconds(None, 1 << 20), 10.0);
    }
}
