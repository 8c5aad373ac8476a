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
    let blocks = steps.blocks(&mut uses)?;
    drop(uses);
    let walls = steps.walls(&blocks)?;
    let undecided = blocks.iter().any(|block| steps.at(block.head).need != Need::Any);
    let blocks = if undecided { &blocks[..] } else { &[] };
    let steps = blocks.iter().map(|block| steps.as_one_step(block, &walls)).collect();
    Ok(Register { steps, values: register.values })
}

/// Two steps of a set that bound it: it starts by the earliest completion, and lasts until the
/// latest invocation.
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
    /// It is not certain to be held exactly once, or it is not known which cas replaces it.
    shared: bool,
    reads: Option<Span>,
    replaced_by: Option<u32>,
}

/// A chain, or a step that belongs to none.
struct Block {
    head: u32,
    span: Span,
    leaves: Option<ValueId>,
}

/// A block of which one step ends before another begins, so that it holds the key from `start` to
/// `end` at least: a forward zone.
struct Wall {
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

    fn blame(self, step: u32, cause: Cause) -> Violation {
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
            } else if let Some(rival) = uses.replaced_by.replace(index) {
                return Err(self.blame(index, Cause::Fork(self.at(rival).source)));
            }
        }
        Ok(uses)
    }

    /// Which steps happened for sure: those that completed, and the only writer of a value that
    /// one of them found.
    fn certain(self, uses: &[Uses]) -> Result<Vec<bool>, Violation> {
        let mut certain: Vec<_> = self.0.iter().map(|step| !step.is_optional()).collect();
        for (mut index, _) in (0..).zip(self.0).filter(|(_, step)| !step.is_optional()) {
            while let Need::Is(value) = self.at(index).need {
                let Uses { writer, shared, .. } = uses[value.index()];
                index = writer.ok_or_else(|| self.blame(index, Cause::NeverWritten))?;
                if shared || std::mem::replace(&mut certain[index as usize], true) {
                    break;
                }
            }
        }
        Ok(certain)
    }

    /// Follows each chain from its head, using up `replaced_by`.
    fn blocks(self, uses: &mut [Uses]) -> Result<Vec<Block>, Violation> {
        let mut blocks = Vec::new();
        for (head, step) in (0..).zip(self.0) {
            if matches!(step.need, Need::Is(value) if !uses[value.index()].shared) {
                continue;
            }
            let mut block = Block { head, span: Span::of(head), leaves: step.put };
            while let Some(value) = block.leaves.filter(|value| !uses[value.index()].shared) {
                let uses = &mut uses[value.index()];
                let cas = uses.replaced_by.take();
                for next in uses.reads.into_iter().chain(cas.map(Span::of)) {
                    if self.start(next) < self.end(block.span) {
                        let late = self.at(block.span.last_to_begin).source;
                        return Err(self.blame(next.first_to_end, Cause::TooEarly(late)));
                    }
                    block.span = self.join(block.span, next);
                }
                block.leaves = cas.map_or(Some(ValueId::UNSEEN), |cas| self.at(cas).put);
            }
            blocks.push(block);
        }
        match uses.iter().find_map(|uses| uses.replaced_by) {
            Some(unreached) => Err(self.blame(unreached, Cause::Ring)),
            None => Ok(blocks),
        }
    }

    /// The walls in order of time, provided that no block has to happen inside another.
    fn walls(self, blocks: &[Block]) -> Result<Vec<Wall>, Violation> {
        let zones = blocks.iter().map(|&Block { span, .. }| Wall {
            start: self.start(span),
            end: self.end(span),
            span,
        });
        let mut walls: Vec<_> = zones.clone().filter(|zone| zone.start < zone.end).collect();
        walls.sort_unstable_by_key(|wall| (wall.start, wall.span.first_to_end));
        let overlap = walls.array_windows().find(|[wall, next]| next.start < wall.end);
        let overlap = overlap.map(|[wall, next]| (wall, next.span));
        let clash = overlap.or_else(|| {
            let inside = zones.filter(|zone| zone.start >= zone.end).filter_map(|zone| {
                let wall = walls[..walls.partition_point(|wall| wall.start < zone.end)].last()?;
                (zone.start < wall.end).then_some((wall, zone.span))
            });
            inside.min_by_key(|(wall, _)| wall.start)
        });
        let Some((wall, intruder)) = clash else { return Ok(walls) };
        let cause = Cause::Overwritten {
            since: self.at(wall.span.first_to_end).source,
            after: self.at(intruder.last_to_begin).source,
            before: self.at(intruder.first_to_end).source,
        };
        Err(self.blame(wall.span.last_to_begin, cause))
    }

    /// Each wall shrinks to an instant of its own, made by moving all later times on by two. What
    /// ends inside a wall now ends before it, and what begins inside begins after it.
    fn as_one_step(self, block: &Block, walls: &[Wall]) -> Step {
        let (start, end) = (self.start(block.span), self.end(block.span));
        let shift = |time: u64, walls: usize| time.saturating_add(2 * walls as u64);
        let passed = walls.partition_point(|wall| wall.end <= start);
        let (invoke, complete) = if start < end {
            (shift(start, passed) + 1, shift(start, passed) + 1)
        } else {
            let complete = walls.get(passed).map_or(start, |wall| wall.start.min(start));
            (shift(end, walls.partition_point(|wall| wall.start < end)), shift(complete, passed))
        };
        Step { invoke, complete, put: block.leaves, ..*self.at(block.head) }
    }
}
