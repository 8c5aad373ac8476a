//! The model of one key: each operation becomes a step that needs a value, puts one, or both.

use rustc_hash::FxHashMap;

use crate::history::{Entry, KeyLog, Kind, NEVER, Text};

/// A value of one key, numbered densely.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct ValueId(u32);

impl ValueId {
    pub(crate) const ABSENT: Self = Self(0);
    /// Represents every value that no step needs, since those are interchangeable.
    pub(crate) const UNSEEN: Self = Self(1);

    pub(crate) fn index(self) -> usize {
        self.0 as usize
    }
}

/// Numbers the values of one key.
#[derive(Default)]
pub(crate) struct Values<'a>(FxHashMap<&'a [u8], ValueId>);

impl<'a> Values<'a> {
    pub(crate) fn id(&mut self, value: Option<&'a [u8]>) -> ValueId {
        let next = ValueId(self.count() as u32);
        value.map_or(ValueId::ABSENT, |text| *self.0.entry(text).or_insert(next))
    }

    fn count(&self) -> usize {
        self.0.len() + 2
    }
}

/// What the key must hold for a step to happen.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Need {
    Any,
    Is(ValueId),
    /// A bare mismatch: a cas failed without reporting the value that it saw.
    Not(ValueId),
}

impl Need {
    pub(crate) fn admits(self, value: ValueId) -> bool {
        match self {
            Self::Any => true,
            Self::Is(needed) => needed == value,
            Self::Not(refused) => refused != value,
        }
    }
}

/// The index of the entry in a key's log that a step represents.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct EntryId(u32);

impl EntryId {
    /// The write of the initial value, which precedes every history.
    pub(crate) const START: Self = Self(u32::MAX);

    pub(crate) fn all(log: &KeyLog) -> impl Iterator<Item = (Self, &Entry)> {
        (0..).map(Self).zip(&log.entries)
    }

    pub(crate) fn entry(self, log: &KeyLog) -> Option<&Entry> {
        log.entries.get(self.0 as usize)
    }
}

/// An atomic action at some instant of `invoke..=complete`. Times are the history's plus one, which
/// reserves zero for the write of the initial value.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Step {
    pub(crate) invoke: u64,
    pub(crate) complete: u64,
    pub(crate) need: Need,
    pub(crate) put: Option<ValueId>,
    pub(crate) source: EntryId,
}

impl Step {
    /// Whether it may never happen. Such a step always puts a value.
    pub(crate) fn is_optional(&self) -> bool {
        self.complete == NEVER
    }
}

/// The steps of one key.
#[derive(Clone)]
pub(crate) struct Register {
    pub(crate) steps: Vec<Step>,
    /// Every [`ValueId`] is below this.
    pub(crate) values: usize,
}

impl Register {
    /// Fails with an operation whose result is impossible whatever the register holds.
    pub(crate) fn new<'a>(log: &'a KeyLog, initial: Text<'a>) -> Result<Self, EntryId> {
        let mut values = Values::default();
        values.0.reserve(log.entries.len() / 2);
        let mut steps = Vec::with_capacity(log.entries.len() + 1);
        let (need, put) = (Need::Any, Some(values.id(initial)));
        steps.push(Step { invoke: 0, complete: 0, need, put, source: EntryId::START });
        for (source, entry) in EntryId::all(log) {
            let mut ids = log.values(entry).map(|value| values.id(value));
            let (need, put) = match (entry.kind, ids.next(), ids.next(), ids.next()) {
                (Kind::Failed, ..) => continue,
                (Kind::Read, Some(value), ..) => (Need::Is(value), None),
                (Kind::Write, value, ..) => (Need::Any, value),
                (Kind::Cas, value, Some(expect), _) => {
                    (Need::Is(expect), value.filter(|&value| value != expect))
                }
                (Kind::Mismatch, _, Some(expect), None) => (Need::Not(expect), None),
                (Kind::Mismatch, _, Some(expect), Some(saw)) if saw != expect => {
                    (Need::Is(saw), None)
                }
                _ => return Err(source),
            };
            if put.is_some() || entry.complete != NEVER {
                let (invoke, complete) = (entry.invoke + 1, entry.complete.saturating_add(1));
                steps.push(Step { invoke, complete, need, put, source });
            }
        }
        Ok(Self { steps, values: values.count() })
    }

    pub(crate) fn has_bare_mismatch(&self) -> bool {
        self.steps.iter().any(|step| matches!(step.need, Need::Not(_)))
    }

    /// Replaces each value that no step needs with [`ValueId::UNSEEN`]. Optional steps that put one
    /// are dropped, since only a bare mismatch could depend on them.
    pub(crate) fn merge_unseen(&mut self) {
        let keep_optional = self.has_bare_mismatch();
        let mut needed = Vec::new();
        let mut optional_cas = Vec::new();
        for step in &self.steps {
            match (step.need, step.put) {
                (Need::Is(expect), Some(put)) if step.is_optional() && !keep_optional => {
                    optional_cas.push((put, expect));
                }
                (Need::Is(value) | Need::Not(value), _) => needed.push(value),
                (Need::Any, _) => {}
            }
        }
        // An optional cas needs its expected value only if some step needs the value that it puts.
        optional_cas.sort_unstable();
        let mut seen = vec![false; self.values];
        while let Some(value) = needed.pop() {
            if !std::mem::replace(&mut seen[value.index()], true) {
                let from = &optional_cas[optional_cas.partition_point(|&(put, _)| put < value)..];
                needed.extend(from.iter().take_while(|cas| cas.0 == value).map(|cas| cas.1));
            }
        }
        self.steps.retain_mut(|step| {
            if step.put.is_none_or(|put| seen[put.index()]) {
                return true;
            }
            step.put = Some(ValueId::UNSEEN);
            keep_optional || !step.is_optional()
        });
    }

    /// Invocations and completions in order of time. Invocations go first at a tie, which makes
    /// steps that touch concurrent.
    pub(crate) fn events(&self) -> Vec<Event> {
        let mut events = Vec::with_capacity(2 * self.steps.len());
        for (step, times) in (0..).zip(&self.steps) {
            events.push(Event { time: times.invoke, edge: Edge::Invoke, step });
            if !times.is_optional() {
                events.push(Event { time: times.complete, edge: Edge::Complete, step });
            }
        }
        events.sort_unstable();
        events
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Event {
    pub(crate) time: u64,
    pub(crate) edge: Edge,
    pub(crate) step: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Edge {
    Invoke,
    Complete,
}
