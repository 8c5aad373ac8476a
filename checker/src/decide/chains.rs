//! Unique values, in O(n log n), after Gibbons and Korach's "Testing Shared Memories" (1997).
//!
//! A value with one writer is held for one unbroken stretch: its write, then its reads, then the
//! cas that replaces it, if any, and so on with that cas's value. In any linearization such a
//! *chain* is contiguous. So it is enough that each chain agrees with real time, and that no two
//! must each precede the other: among intervals, every longer cycle contains such a pair.

use super::{Cause, Violation};
use crate::register::{Need, Register, Step, ValueId};

/// Checks the chains, and returns an equivalent register in which each is a single step. That has
/// no steps if nothing is left to decide. There must be no bare mismatch.
pub(super) fn contract(register: Register) -> Result<Register, Violation> {
    let steps = Steps(&register.steps);
    let mut uses = steps.uses(register.values)?;
    let clusters = steps.clusters(&mut uses)?;
    drop(uses);
    let forward = steps.forward_zones(&clusters)?;
    let undecided = clusters.iter().any(|cluster| steps.at(cluster.head).need != Need::Any);
    let clusters = if undecided { &clusters[..] } else { &[] };
    let steps = clusters.iter().map(|cluster| steps.as_one_step(cluster, &forward)).collect();
    Ok(Register { steps, values: register.values })
}

/// The two steps that bound a set of steps: it starts by the earliest completion, and lasts until
/// the latest invocation.
#[derive(Clone, Copy)]
struct Span {
    first_to_end: u32,
    last_to_begin: u32,
}

impl Span {
    fn of(step: u32) -> Self {
        Self { first_to_end: step, last_to_begin: step }
    }
}

/// What the steps do with one value.
#[derive(Clone, Copy, Default)]
struct Uses {
    writer: Option<u32>,
    /// The value may not be held exactly once, or it is not known which cas replaces it.
    shared: bool,
    reads: Option<Span>,
    replaced_by: Option<u32>,
}

/// A chain, or a single step that belongs to none.
struct Cluster {
    head: u32,
    span: Span,
    leaves: Option<ValueId>,
}

/// The interval of a cluster. It is a forward zone if `start < end`: one step ends before another
/// begins, so the cluster holds the key from `start` to `end` at least.
struct Zone {
    start: u64,
    end: u64,
    span: Span,
}

#[derive(Clone, Copy)]
struct Steps<'a>(&'a [Step]);

impl Steps<'_> {
    fn at(&self, step: u32) -> &Step {
        &self.0[step as usize]
    }

    fn start(self, span: Span) -> u64 {
        self.at(span.first_to_end).complete
    }

    fn end(self, span: Span) -> u64 {
        self.at(span.last_to_begin).invoke
    }

    fn join(self, a: Span, b: Span) -> Span {
        Span {
            first_to_end: if self.start(b) < self.start(a) { b } else { a }.first_to_end,
            last_to_begin: if self.end(b) > self.end(a) { b } else { a }.last_to_begin,
        }
    }

    fn violation(self, step: u32, cause: Cause) -> Violation {
        Violation { culprit: self.at(step).source, cause }
    }

    fn uses(self, values: usize) -> Result<Vec<Uses>, Violation> {
        let mut uses = vec![Uses::default(); values];
        uses[ValueId::UNSEEN.index()].shared = true;
        for (index, step) in (0..).zip(self.0) {
            if let Some(put) = step.put {
                let uses = &mut uses[put.index()];
                uses.shared |= uses.writer.replace(index).is_some();
            }
        }
        let certain = self.certain(&uses)?;
        for (step, _) in self.0.iter().zip(certain).filter(|(_, certain)| !certain) {
            let expected = if let Need::Is(value) = step.need { Some(value) } else { None };
            for value in expected.into_iter().chain(step.put) {
                uses[value.index()].shared = true;
            }
        }
        for (index, step) in (0..).zip(self.0) {
            let Need::Is(value) = step.need else { continue };
            let uses = &mut uses[value.index()];
            if uses.shared {
                continue;
            }
            if step.put.is_none() {
                let read = Span::of(index);
                uses.reads = Some(uses.reads.map_or(read, |reads| self.join(reads, read)));
            } else if let Some(other) = uses.replaced_by.replace(index) {
                return Err(self.violation(index, Cause::Fork(self.at(other).source)));
            }
        }
        Ok(uses)
    }

    /// Which steps certainly happened: those that completed, and the only writer of a value that
    /// one of them observed.
    fn certain(self, uses: &[Uses]) -> Result<Vec<bool>, Violation> {
        let mut certain: Vec<_> = self.0.iter().map(|step| !step.is_optional()).collect();
        for (mut index, _) in (0..).zip(self.0).filter(|(_, step)| !step.is_optional()) {
            while let Need::Is(value) = self.at(index).need {
                let Uses { writer, shared, .. } = uses[value.index()];
                index = writer.ok_or_else(|| self.violation(index, Cause::NeverWritten))?;
                if shared || std::mem::replace(&mut certain[index as usize], true) {
                    break;
                }
            }
        }
        Ok(certain)
    }

    /// Follows each chain from its head, clearing `replaced_by` on the way.
    fn clusters(self, uses: &mut [Uses]) -> Result<Vec<Cluster>, Violation> {
        let mut clusters = Vec::new();
        for (head, step) in (0..).zip(self.0) {
            if matches!(step.need, Need::Is(value) if !uses[value.index()].shared) {
                continue;
            }
            let mut cluster = Cluster { head, span: Span::of(head), leaves: step.put };
            while let Some(value) = cluster.leaves.filter(|value| !uses[value.index()].shared) {
                let uses = &mut uses[value.index()];
                let cas = uses.replaced_by.take();
                for next in uses.reads.into_iter().chain(cas.map(Span::of)) {
                    if self.start(next) < self.end(cluster.span) {
                        let late = self.at(cluster.span.last_to_begin).source;
                        return Err(self.violation(next.first_to_end, Cause::TooEarly(late)));
                    }
                    cluster.span = self.join(cluster.span, next);
                }
                cluster.leaves = cas.map_or(Some(ValueId::UNSEEN), |cas| self.at(cas).put);
            }
            clusters.push(cluster);
        }
        match uses.iter().find_map(|uses| uses.replaced_by) {
            Some(unreached) => Err(self.violation(unreached, Cause::Cycle)),
            None => Ok(clusters),
        }
    }

    /// The forward zones in order of time. Fails if one cluster has to happen inside another.
    fn forward_zones(self, clusters: &[Cluster]) -> Result<Vec<Zone>, Violation> {
        let zones = clusters.iter().map(|&Cluster { span, .. }| Zone {
            start: self.start(span),
            end: self.end(span),
            span,
        });
        let mut forward: Vec<_> = zones.clone().filter(|zone| zone.start < zone.end).collect();
        forward.sort_unstable_by_key(|zone| (zone.start, zone.span.first_to_end));
        let overlap = forward.array_windows().find(|[outer, next]| next.start < outer.end);
        let overlap = overlap.map(|[outer, next]| (outer, next.span));
        let clash = overlap.or_else(|| {
            let inside = zones.filter(|zone| zone.start >= zone.end).filter_map(|zone| {
                let outer = forward[..forward.partition_point(|it| it.start < zone.end)].last()?;
                (zone.start < outer.end).then_some((outer, zone.span))
            });
            inside.min_by_key(|(outer, _)| outer.start)
        });
        let Some((outer, other)) = clash else { return Ok(forward) };
        let cause = Cause::Overwritten {
            since: self.at(outer.span.first_to_end).source,
            after: self.at(other.last_to_begin).source,
            before: self.at(other.first_to_end).source,
        };
        Err(self.violation(outer.span.last_to_begin, cause))
    }

    /// Each forward zone shrinks to its own instant, made by shifting all later times by two. A
    /// step that ends inside a zone now ends before it, and one that begins inside begins after it.
    fn as_one_step(self, cluster: &Cluster, forward: &[Zone]) -> Step {
        let (start, end) = (self.start(cluster.span), self.end(cluster.span));
        let shift = |time: u64, zones: usize| time.saturating_add(2 * zones as u64);
        let passed = forward.partition_point(|zone| zone.end <= start);
        let (invoke, complete) = if start < end {
            (shift(start, passed) + 1, shift(start, passed) + 1)
        } else {
            let complete = forward.get(passed).map_or(start, |zone| zone.start.min(start));
            (shift(end, forward.partition_point(|zone| zone.start < end)), shift(complete, passed))
        };
        Step { invoke, complete, put: cluster.leaves, ..*self.at(cluster.head) }
    }
}
