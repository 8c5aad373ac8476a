//! A configuration is all that the future needs to know about one way to order the past. A pool
//! keeps the configurations that no other is better than.

use smallvec::SmallVec;

use super::bits::Bits;
use crate::register::ValueId;

/// A kind of optional step. Steps of a kind are interchangeable once invoked, so they are counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Spare(pub(super) u32);

/// A sorted multiset.
#[derive(Debug, Default)]
pub(super) struct Spares(SmallVec<[Spare; 12]>);

impl Clone for Spares {
    fn clone(&self) -> Self {
        Self(SmallVec::from_slice(&self.0))
    }
}

impl Spares {
    pub(super) fn iter(&self) -> impl Iterator<Item = Spare> {
        self.0.iter().copied()
    }

    fn len(&self) -> usize {
        self.0.len()
    }

    pub(super) fn count(&self, spare: Spare) -> usize {
        self.iter().filter(|&other| other == spare).count()
    }

    pub(super) fn insert(&mut self, spare: Spare) {
        self.0.insert(self.0.partition_point(|&other| other < spare), spare);
    }

    /// A test for membership that uses members up. It must be asked in ascending order.
    fn matcher(&self) -> impl FnMut(Spare) -> bool {
        let mut rest = self.iter().peekable();
        move |spare| {
            while rest.next_if(|&other| other < spare).is_some() {}
            rest.next_if_eq(&spare).is_some()
        }
    }

    fn is_subset(&self, other: &Self) -> bool {
        self.len() <= other.len() && self.iter().all(other.matcher())
    }

    pub(super) fn intersect(&mut self, other: &Self) {
        let mut in_other = other.matcher();
        self.0.retain(|spare| in_other(*spare));
    }

    pub(super) fn subtract(&mut self, other: &Self) {
        let mut in_other = other.matcher();
        self.0.retain(|spare| !in_other(*spare));
    }
}

/// Open steps are named by their slots.
#[derive(Clone, Debug)]
pub(super) struct Config {
    pub(super) value: ValueId,
    /// Open steps that still have to happen. A write is no longer owed once another write has
    /// happened, since it may have come just before that one, unseen.
    pub(super) owed: Bits,
    /// Open steps that have put their value, and cannot do so again.
    pub(super) spent: Bits,
    /// Optional steps that have happened here and not in every other configuration.
    pub(super) borrowed: Spares,
}

impl Config {
    /// Whether every future of `other`, which holds the same value, is open to this one too.
    #[inline]
    fn dominates(&self, other: &Self) -> bool {
        self.owed.is_subset(&other.owed)
            && self.spent.is_subset(&other.spent)
            && self.borrowed.is_subset(&other.borrowed)
    }

    /// A guess at which configurations have the best future: the lower, the better.
    fn cost(&self) -> u64 {
        let borrowed = self.borrowed.len() as u64;
        (borrowed << 32) + 2 * u64::from(self.owed.len()) + u64::from(self.spent.len())
    }

    /// In how many open steps the two differ.
    fn distance(&self, other: &Self) -> u32 {
        let apart = |a: &Bits, b: &Bits| a.len() + b.len() - 2 * a.overlap(b);
        apart(&self.owed, &other.owed) + apart(&self.spent, &other.spent)
    }

    /// Becomes a configuration that dominates both.
    fn merge(&mut self, other: &Self) {
        self.owed.intersect(&other.owed);
        self.spent.intersect(&other.spent);
        self.borrowed.intersect(&other.borrowed);
    }

    /// Allows for the slack of the vectors that hold it, and for a copy.
    pub(super) fn bytes(&self) -> usize {
        let borrowed = if self.borrowed.0.spilled() { 4 * self.borrowed.0.capacity() } else { 0 };
        3 * size_of::<Member>() + 2 * (self.owed.heap_bytes() + self.spent.heap_bytes() + borrowed)
    }
}

/// What a pool does with more configurations than it has room for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Overflow {
    /// Loses orders and invents none, so that success can be trusted.
    Drop,
    /// Invents orders and loses none, so that failure can be trusted.
    Merge,
}

/// Which steps are still to be tried from a configuration.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Untried {
    All,
    /// Nothing has seen the value yet, so a write would only waste the step that put it.
    Cas,
    None,
}

struct Member {
    config: Config,
    cost: u64,
    untried: Untried,
}

/// At most `width` configurations for each value, none of which dominates another. When it drops
/// some, it gives most of the room to those that have borrowed least, which are the likeliest to
/// last; the others would otherwise fill any width with variations of each other.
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
        let extravagant =
            group.first().is_some_and(|best| best.config.borrowed.len() < config.borrowed.len());
        let room = match self.overflow {
            Overflow::Drop if extravagant => self.width.isqrt(),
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

    /// The cheapest configuration with steps still to try, which are then taken as tried.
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
