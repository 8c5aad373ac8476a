//! The steps that are open at one instant of the sweep, and how each changes a configuration.

use rustc_hash::FxHashMap;

use super::bits::Bits;
use super::config::{Config, OptionalKind, Untried};
use crate::register::{Need, Register, Step, ValueId};

/// Open steps with the same `need` and `put`. Only the one that is due first is worth trying: any
/// order that uses another still works with the two swapped.
struct Class {
    put: ValueId,
    /// Completion time, step and slot, in ascending order.
    due: Vec<(u64, u32, usize)>,
    /// How many optional steps some configuration has not used, and their kind.
    optional: usize,
    kind: OptionalKind,
}

pub(super) struct Open<'a> {
    steps: &'a [Step],
    /// For a value with one writer, when the last step that needs it is invoked; else `None`.
    needed_until: Vec<Option<u64>>,
    slots: FxHashMap<u32, usize>,
    taken: Bits,
    classes: FxHashMap<Need, Vec<Class>>,
    /// Slots of the steps that only read, by what they need.
    readers: Vec<(Need, Bits)>,
    writes: Bits,
}

impl<'a> Open<'a> {
    pub(super) fn new(register: &'a Register) -> Self {
        let mut writers = vec![0_u32; register.values];
        let mut until = vec![0; register.values];
        for step in &register.steps {
            if let Some(put) = step.put {
                writers[put.index()] += 1;
            }
            if let (Need::Is(value), false) = (step.need, step.is_optional()) {
                until[value.index()] = step.invoke.max(until[value.index()]);
            }
        }
        Self {
            steps: &register.steps,
            needed_until: until.iter().zip(writers).map(|(&t, n)| (n == 1).then_some(t)).collect(),
            slots: FxHashMap::default(),
            taken: Bits::default(),
            classes: FxHashMap::default(),
            readers: Vec::new(),
            writes: Bits::default(),
        }
    }

    /// Opens a step. It gets a slot unless it is optional.
    pub(super) fn open(&mut self, index: u32) -> Option<usize> {
        let step = &self.steps[index as usize];
        let Some(put) = step.put else {
            let slot = self.take_slot(index);
            find_or_push(&mut self.readers, |it| it.0 == step.need, (step.need, Bits::default()))
                .1
                .insert(slot);
            return Some(slot);
        };
        let slot = (!step.is_optional()).then(|| self.take_slot(index));
        let new = Class { put, due: Vec::new(), optional: 0, kind: OptionalKind(index) };
        let class =
            find_or_push(self.classes.entry(step.need).or_default(), |it| it.put == put, new);
        let Some(slot) = slot else {
            class.optional += 1;
            return None;
        };
        let due = (step.complete, index, slot);
        class.due.insert(class.due.partition_point(|other| *other < due), due);
        if step.need == Need::Any {
            self.writes.insert(slot);
        }
        Some(slot)
    }

    fn take_slot(&mut self, index: u32) -> usize {
        let slot = self.taken.first_gap();
        self.taken.insert(slot);
        self.slots.insert(index, slot);
        slot
    }

    pub(super) fn slot(&self, index: u32) -> usize {
        self.slots[&index]
    }

    /// Closes the open step that is due first.
    pub(super) fn close(&mut self, index: u32) {
        let slot = self.slots.remove(&index).expect("the step is open");
        self.taken.remove(slot);
        self.writes.remove(slot);
        if self.steps[index as usize].put.is_some() {
            self.shrink_class(index, |class| _ = class.due.remove(0));
        } else {
            self.readers.retain_mut(|(_, slots)| {
                slots.remove(slot);
                slots.len() > 0
            });
        }
    }

    /// Forgets an optional step that every configuration has used.
    pub(super) fn retire(&mut self, kind: OptionalKind) {
        self.shrink_class(kind.0, |class| class.optional -= 1);
    }

    fn shrink_class(&mut self, member: u32, shrink: impl FnOnce(&mut Class)) {
        let step = &self.steps[member as usize];
        let classes = self.classes.get_mut(&step.need).expect("the class is open");
        let index = classes.iter().position(|class| Some(class.put) == step.put);
        let index = index.expect("the class is open");
        shrink(&mut classes[index]);
        if classes[index].due.is_empty() && classes[index].optional == 0 {
            classes.swap_remove(index);
        }
        if classes.is_empty() && step.need != Need::Any {
            self.classes.remove(&step.need);
        }
    }

    /// Visits each configuration that one more step at time `now` leads to.
    pub(super) fn successors(
        &self,
        from: &Config,
        untried: Untried,
        now: u64,
        mut visit: impl FnMut(Config, Untried),
    ) {
        // A value with one writer must stay until every step that needs it has been invoked.
        let needed_until = self.needed_until[from.value.index()];
        if needed_until.is_some_and(|until| now < until) {
            return;
        }
        let classes = |need| self.classes.get(&need).map_or(&[][..], Vec::as_slice);
        let cas = classes(Need::Is(from.value));
        let mut cas_slots = cas.iter().flat_map(|class| &class.due);
        let awaited = needed_until.is_some() && cas_slots.any(|due| from.pending.contains(due.2));
        let writes = if untried == Untried::All && !awaited { classes(Need::Any) } else { &[] };
        for (index, class) in cas.iter().chain(writes).enumerate() {
            let slot = class.due.iter().map(|due| due.2).find(|&slot| !from.applied.contains(slot));
            if slot.is_none() && from.used.count(class.kind) >= class.optional {
                continue;
            }
            let mut next = Config { value: class.put, ..from.clone() };
            if index >= cas.len() {
                next.pending.subtract(&self.writes);
            }
            let pending_before = next.pending.len();
            match slot {
                Some(slot) => next.applied.insert(slot),
                None => next.used.insert(class.kind),
            }
            // This is the step just applied, except in a merged configuration. That must dominate
            // all those merged into it, some of which had already applied the step.
            if let Some(due) = class.due.iter().find(|due| next.pending.contains(due.2)) {
                next.pending.remove(due.2);
            }
            // A read changes nothing, so it happens as soon as it can.
            for (_, slots) in self.readers.iter().filter(|(need, _)| need.admits(class.put)) {
                next.pending.subtract(slots);
            }
            let untried =
                if next.pending.len() < pending_before { Untried::All } else { Untried::Cas };
            visit(next, untried);
        }
    }
}

fn find_or_push<T>(items: &mut Vec<T>, is_it: impl Fn(&T) -> bool, new: T) -> &mut T {
    let index = items.iter().position(is_it).unwrap_or_else(|| {
        items.push(new);
        items.len() - 1
    });
    &mut items[index]
}
