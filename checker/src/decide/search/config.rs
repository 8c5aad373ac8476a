//! A configuration summarizes one ordering of the steps so far, with only the state that affects
//! later steps. A pool keeps the configurations that no other dominates.

use smallvec::SmallVec;

use super::bits::Bits;
use crate::register::ValueId;

/// A kind of optional step. Steps of a kind are interchangeable once invoked, so they are counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct OptionalKind(pub(super) u32);

/// A sorted multiset.
#[derive(Debug, Default)]
pub(super) struct OptionalSteps(SmallVec<[OptionalKind; 12]>);

/// `from_slice` is one copy, where the derived `clone` goes item by item.
impl Clone for OptionalSteps {
    fn clone(&self) -> Self {
        Self(SmallVec::from_slice(&self.0))
    }
}

impl OptionalSteps {
    pub(super) fn iter(&self) -> impl Iterator<Item = OptionalKind> {
        self.0.iter().copied()
    }

    fn len(&self) -> usize {
        self.0.len()
    }

    pub(super) fn count(&self, kind: OptionalKind) -> usize {
        self.iter().filter(|&other| other == kind).count()
    }

    pub(super) fn insert(&mut self, kind: OptionalKind) {
        self.0.insert(self.0.partition_point(|&other| other < kind), kind);
    }

    /// A membership test that consumes each match. It must be called in ascending order.
    fn matcher(&self) -> impl FnMut(OptionalKind) -> bool {
        let mut rest = self.iter().peekable();
        move |kind| {
            while rest.next_if(|&other| other < kind).is_some() {}
            rest.next_if_eq(&kind).is_some()
        }
    }

    fn is_subset(&self, other: &Self) -> bool {
        self.len() <= other.len() && self.iter().all(other.matcher())
    }

    pub(super) fn intersect(&mut self, other: &Self) {
        let mut in_other = other.matcher();
        self.0.retain(|kind| in_other(*kind));
    }

    pub(super) fn subtract(&mut self, other: &Self) {
        let mut in_other = other.matcher();
        self.0.retain(|kind| !in_other(*kind));
    }
}

/// Open steps are identified by their slots.
#[derive(Clone, Debug)]
pub(super) struct Config {
    pub(super) value: ValueId,
    /// Open steps that still have to happen. A write stops being pending once another write has
    /// happened, since it may have come just before that one, unobserved.
    pub(super) pending: Bits,
    /// Open steps that have put their value, and cannot do so again.
    pub(super) applied: Bits,
    /// Optional steps that have happened here and not in every other configuration.
    pub(super) used: OptionalSteps,
}

impl Config {
    /// Whether every continuation of `other`, which holds the same value, is valid from this one
    /// too.
    #[inline]
    fn dominates(&self, other: &Self) -> bool {
        self.pending.is_subset(&other.pending)
            && self.applied.is_subset(&other.applied)
            && self.used.is_subset(&other.used)
    }

    /// A heuristic rank: configurations with a lower cost are more likely to succeed.
    fn cost(&self) -> u64 {
        let used = self.used.len() as u64;
        (used << 32) + 2 * u64::from(self.pending.len()) + u64::from(self.applied.len())
    }

    /// In how many open steps the two differ.
    fn distance(&self, other: &Self) -> u32 {
        let apart = |a: &Bits, b: &Bits| a.len() + b.len() - 2 * a.overlap(b);
        apart(&self.pending, &other.pending) + apart(&self.applied, &other.applied)
    }

    /// Becomes a configuration that dominates both.
    fn merge(&mut self, other: &Self) {
        self.pending.intersect(&other.pending);
        self.applied.intersect(&other.applied);
        self.used.intersect(&other.used);
    }

    /// An estimate that includes the spare capacity of the vectors that hold it, and one copy.
    pub(super) fn bytes(&self) -> usize {
        let used = if self.used.0.spilled() { 4 * self.used.0.capacity() } else { 0 };
        3 * size_of::<Member>() + 2 * (self.pending.heap_bytes() + self.applied.heap_bytes() + used)
    }
}

/// What a pool does with more configurations than it has room for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Overflow {
    /// Under-approximates the valid orders, so that success can be trusted.
    Drop,
    /// Over-approximates the valid orders, so that failure can be trusted.
    Merge,
}

/// Which steps are still to be tried from a configuration.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Untried {
    All,
    /// Only cas steps: nothing has observed the value yet, so a write would waste the step that put
    /// it.
    Cas,
    None,
}

struct Member {
    config: Config,
    cost: u64,
    untried: Untried,
}

/// At most `width` configurations for each value, none of which dominates another. When it drops
/// some, it favours those that have used the fewest optional steps, which are the likeliest to
/// succeed; the others would otherwise fill any width with variations of each other.
pub(super) struct Pool {
    width: usize,
    overflow: Overflow,
    /// The members for each of `values`, then empty vectors that are kept for their capacity.
    groups: Vec<Vec<Member>>,
    values: Vec<ValueId>,
    pub(super) overflowed: bool,
    pub(super) bytes: usize,
}

impl Pool {
    pub(super) fn new(width: usize, overflow: Overflow) -> Self {
        Self { width, overflow, groups: vec![], values: vec![], overflowed: false, bytes: 0 }
    }

    /// Returns the work done.
    pub(super) fn insert(&mut self, mut config: Config, mut untried: Untried) -> usize {
        let index = self.values.iter().position(|&value| value == config.value);
        let index = index.unwrap_or_else(|| {
            self.values.push(config.value);
            self.groups.resize_with(self.groups.len().max(self.values.len()), Vec::new);
            self.values.len() - 1
        });
        let group = &mut self.groups[index];
        let work = 8 + index + group.len();
        let mut cost = config.cost();
        if group.iter().any(|member| member.cost <= cost && member.config.dominates(&config)) {
            return work;
        }
        let mut dominated = |group: &mut Vec<Member>, config: &Config, cost| {
            let gone = group.extract_if(.., |it| cost <= it.cost && config.dominates(&it.config));
            self.bytes -= gone.map(|member| member.config.bytes()).sum::<usize>();
        };
        dominated(group, &config, cost);
        let uses_more =
            group.first().is_some_and(|best| best.config.used.len() < config.used.len());
        let room = match self.overflow {
            Overflow::Drop if uses_more => self.width.isqrt(),
            _ => self.width,
        };
        if group.len() >= room {
            self.overflowed = true;
            if self.overflow == Overflow::Merge {
                let nearest = group.iter().min_by_key(|member| member.config.distance(&config));
                config.merge(&nearest.expect("the width is not zero").config);
                (cost, untried) = (config.cost(), Untried::All);
                dominated(group, &config, cost);
            } else if let Some(worst) = group.pop_if(|worst| worst.cost > cost) {
                self.bytes -= worst.config.bytes();
            } else {
                return work;
            }
        }
        self.bytes += config.bytes();
        let place = group.partition_point(|member| member.cost <= cost);
        group.insert(place, Member { config, cost, untried });
        work
    }

    /// The cheapest configuration with untried steps, which are then marked as tried.
    pub(super) fn next_untried(&mut self) -> Option<(Config, Untried)> {
        let groups = self.groups[..self.values.len()].iter_mut();
        let firsts = groups.filter_map(|it| it.iter_mut().find(|it| it.untried != Untried::None));
        let member = firsts.min_by_key(|member| member.cost)?;
        Some((member.config.clone(), std::mem::replace(&mut member.untried, Untried::None)))
    }

    pub(super) fn drain(&mut self) -> impl Iterator<Item = Config> {
        let used = self.values.drain(..).len();
        self.bytes = 0;
        self.groups[..used].iter_mut().flat_map(|group| group.drain(..)).map(|it| it.config)
    }
}
