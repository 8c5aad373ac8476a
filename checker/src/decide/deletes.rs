//! Deletes among unique values, in O(n log n). Once chains are contracted, all that matters is
//! whether the key is absent, and a greedy sweep is exact.
//!
//! No step needs the key to be present, so absence is kept as long as possible: each step waits
//! until its completion, unless it can happen earlier without ending an absence. Among steps with
//! the same role, the one that is due first goes first.

use std::collections::BTreeSet;

use crate::register::{Edge, EntryId, Need, Register, Step, ValueId};

#[derive(Clone, Copy)]
enum Role {
    Delete,
    Write,
    ReadAbsent,
    /// Each of these ends an absence, so no two can share one.
    CasAbsent,
}

fn role(step: &Step) -> Option<Role> {
    match (step.need, step.put) {
        (Need::Any, Some(ValueId::ABSENT)) => Some(Role::Delete),
        (Need::Any, Some(ValueId::UNSEEN)) => Some(Role::Write),
        _ if step.is_optional() => None,
        (Need::Is(ValueId::ABSENT), None) => Some(Role::ReadAbsent),
        (Need::Is(ValueId::ABSENT), Some(ValueId::UNSEEN)) => Some(Role::CasAbsent),
        _ => None,
    }
}

pub(super) fn applies(register: &Register) -> bool {
    register.steps.iter().all(|step| role(step).is_some())
}

/// The first step that needs absence when no delete is left. The method must [apply](applies).
pub(super) fn first_failure(register: &Register) -> Option<EntryId> {
    let mut sweep = Sweep::default();
    for event in register.events() {
        let step = &register.steps[event.step as usize];
        let role = role(step).expect("the method applies");
        let due = (step.complete, event.step);
        match event.edge {
            Edge::Invoke => sweep.invoke(role, due),
            Edge::Complete if sweep.complete(role, due).is_none() => return Some(step.source),
            Edge::Complete => {}
        }
    }
    None
}

/// A step's completion time and index, which is the order in which the sweep sees completions.
type Due = (u64, u32);

/// The steps that have begun and have not happened yet.
#[derive(Default)]
struct Sweep {
    absent: bool,
    deletes: BTreeSet<Due>,
    writes: BTreeSet<Due>,
    reads: BTreeSet<Due>,
    cas: BTreeSet<Due>,
}

impl Sweep {
    fn invoke(&mut self, role: Role, due: Due) {
        match role {
            Role::Delete => self.deletes.insert(due),
            Role::CasAbsent => self.cas.insert(due),
            Role::Write => self.absent && self.writes.insert(due),
            Role::ReadAbsent => !self.absent && self.reads.insert(due),
        };
    }

    /// Linearizes the step, unless that is already done. `None` if it is impossible.
    fn complete(&mut self, role: Role, due: Due) -> Option<()> {
        match role {
            Role::Delete if self.deletes.contains(&due) => {
                self.end_absence();
                self.ensure_absent()?;
            }
            Role::Write if self.writes.contains(&due) => self.end_absence(),
            Role::ReadAbsent if self.reads.contains(&due) => self.ensure_absent()?,
            Role::CasAbsent if self.cas.contains(&due) => {
                self.ensure_absent()?;
                self.end_absence();
            }
            _ => {}
        }
        Some(())
    }

    /// Ends an absence with the cas that is due first, followed by every waiting write.
    fn end_absence(&mut self) {
        if std::mem::take(&mut self.absent) {
            self.cas.pop_first();
            self.writes.clear();
        }
    }

    fn ensure_absent(&mut self) -> Option<()> {
        if !self.absent {
            self.deletes.pop_first()?;
            self.reads.clear();
            self.absent = true;
        }
        Some(())
    }
}
