//! Checks what the clients saw against the system's guarantees under its settings.

use std::collections::{BTreeMap, BTreeSet};

use quorumbox_checker::{Budget, History, Verdict};
use quorumbox_engine::experiment::{CompletedOp, KeyId, Kind, OpResult, Tag};
use quorumbox_model::system::Guarantee;

use super::verdict::{Check, Failure};
use crate::run::HistoryWriter;

/// No time limit, so that a verdict depends on the seed alone.
const BUDGET: Budget = Budget { time: None, memory_bytes: 256 << 20 };

/// `operations` are in order of completion, and if `read_back` they end with a read of every key
/// from replicas that agree. Returns whether everything could be decided.
pub(super) fn check(
    promised: impl Fn(Guarantee) -> bool,
    operations: &[CompletedOp],
    read_back: bool,
) -> Result<bool, Failure> {
    if promised(Guarantee::Linearizable) {
        linearizable(&history(operations))
    } else if promised(Guarantee::LinearizableWrites) {
        linearizable(&history(operations.iter().filter(|op| op.kind != Kind::Read)))
    } else {
        weaker_guarantees(promised, operations, read_back).map(|()| true)
    }
}

fn history<'a>(operations: impl IntoIterator<Item = &'a CompletedOp>) -> History {
    let (mut history, mut writer) = (History::new(), HistoryWriter::default());
    for operation in operations {
        let pushed = writer.with_record(operation, |record| history.push(record));
        pushed.expect("an experiment's operations are well formed");
    }
    history
}

fn linearizable(history: &History) -> Result<bool, Failure> {
    let report = quorumbox_checker::check(history, &BUDGET);
    match report.explanation {
        Some(explanation) => Err(Check::Linearizability.failed(explanation.sentence)),
        None => Ok(report.verdict == Verdict::Linearizable),
    }
}

fn weaker_guarantees(
    promised: impl Fn(Guarantee) -> bool,
    operations: &[CompletedOp],
    read_back: bool,
) -> Result<(), Failure> {
    if read_back && promised(Guarantee::KeepsSiblings) {
        no_sibling_is_lost(operations)?;
    }
    let freshness = quorumbox_checker::freshness(&history(operations));
    if let Some(read) = freshness.reads.iter().find(|read| read.stale)
        && promised(Guarantee::FreshReads)
    {
        return Err(Check::Freshness.failed(format!(
            "The read that client {} sent at {:.6} s missed a completed write, though quorums overlap.",
            read.client,
            read.invoke as f64 / 1e9,
        )));
    }
    if read_back && freshness.lost_writes > 0 && promised(Guarantee::DurableWrites) {
        let lost = freshness.lost_writes;
        return Err(Check::Durability.failed(format!(
            "In the end, older values stood in place of {lost} acknowledged writes."
        )));
    }
    Ok(())
}

/// Under version vectors a write replaces only what its client last read of the key. So every
/// acknowledged value was either read by a client that then wrote, or is there at the end.
fn no_sibling_is_lost(operations: &[CompletedOp]) -> Result<(), Failure> {
    let mut reads = BTreeMap::<(KeyId, usize), Vec<&CompletedOp>>::new();
    let mut last_reads = BTreeMap::new();
    for read in operations.iter().filter(|op| op.kind == Kind::Read && op.result.error().is_none())
    {
        reads.entry((read.key, read.site)).or_default().push(read);
        last_reads.insert(read.key, read);
    }
    let mut accounted: BTreeSet<_> = last_reads.into_values().flat_map(returned).collect();
    let writes = operations.iter().filter(|op| op.kind != Kind::Read);
    for write in writes.clone().filter(|write| !matches!(write.result, OpResult::Failed(_))) {
        let reads = reads.get(&(write.key, write.site)).map_or(&[][..], Vec::as_slice);
        // A read that ended at the very moment may have come before the write or after it.
        let first = reads.partition_point(|read| read.complete < write.invoke).saturating_sub(1);
        let contexts = reads[first..].iter().take_while(|read| read.complete <= write.invoke);
        accounted.extend(contexts.flat_map(|read| returned(read)));
    }
    for write in writes.filter(|write| write.result == OpResult::Written) {
        if let Kind::Write(Some(Tag(tag))) = write.kind
            && !accounted.contains(&tag)
        {
            return Err(Check::Durability.failed(format!(
                "On key {}, the acknowledged write of {tag} is gone, though no writer had read it.",
                write.key
            )));
        }
    }
    Ok(())
}

fn returned(read: &CompletedOp) -> impl Iterator<Item = u64> {
    let values = match &read.result {
        OpResult::Read(value) => std::slice::from_ref(value),
        OpResult::Siblings(values) => values,
        _ => &[],
    };
    values.iter().flatten().map(|tag| tag.0)
}

#[cfg(test)]
mod tests {
    use quorumbox_engine::experiment::START;
    use quorumbox_model::system::System;
    use quorumbox_node::leaderless::{self, Member, Versions};
    use quorumbox_node::{Consistency, NodeId, Time};
    use quorumbox_systems::leaderless::Leaderless;

    use super::*;

    /// One after another, on one key.
    fn in_turn(steps: &[(usize, Kind, OpResult)]) -> Vec<CompletedOp> {
        let finished = |(step, (site, kind, result)): (u64, &(usize, Kind, OpResult))| {
            let (invoke, complete) = (Time(START.0 + step * 10), Time(START.0 + step * 10 + 5));
            let (site, kind, result) = (*site, *kind, result.clone());
            CompletedOp { site, key: KeyId(0), kind, intended: invoke, invoke, complete, result }
        };
        (0..).zip(steps).map(finished).collect()
    }

    fn put(site: usize, tag: u64) -> (usize, Kind, OpResult) {
        (site, Kind::Write(Some(Tag(tag))), OpResult::Written)
    }

    fn get(site: usize, tag: u64) -> (usize, Kind, OpResult) {
        (site, Kind::Read, OpResult::Read(Some(Tag(tag))))
    }

    fn broken(
        change: fn(&mut leaderless::Config),
        steps: &[(usize, Kind, OpResult)],
    ) -> Option<Check> {
        let sites = (0..3).map(|at| Member { id: NodeId::at(at), region: 0, zone: 0 });
        let mut config = leaderless::Config::new(sites.collect());
        change(&mut config);
        let (store, mut cell) =
            (Leaderless::from(config), crate::torture::draw(quorumbox_systems::default(), 1).cell);
        cell.faults.clear();
        check(|what| store.guarantees(what, &cell), &in_turn(steps), true)
            .err()
            .map(|failure| failure.check)
    }

    #[test]
    fn only_strict_overlapping_quorums_promise_fresh_reads() {
        let steps = [put(0, 1), put(0, 2), get(1, 1), get(1, 2)];
        assert_eq!(broken(|_| {}, &steps), Some(Check::Freshness));
        assert_eq!(broken(|config| config.sloppy = true, &steps), None);
        assert_eq!(broken(|config| config.r = Consistency::Count(1), &steps), None);
    }

    #[test]
    fn any_quorum_keeps_the_last_write_in_the_end() {
        let steps = [put(0, 1), put(0, 2), get(1, 1)];
        assert_eq!(broken(|config| config.sloppy = true, &steps), Some(Check::Durability));
    }

    #[test]
    fn vectors_let_a_write_replace_only_what_its_own_client_read() {
        let vectors = |config: &mut leaderless::Config| config.versions = Versions::Vectors;
        assert_eq!(broken(vectors, &[put(0, 1), get(1, 1), put(1, 2), get(0, 2)]), None);
        let unread = [put(0, 1), get(0, 1), put(1, 2), get(0, 2)];
        assert_eq!(broken(vectors, &unread), Some(Check::Durability));
    }
}
