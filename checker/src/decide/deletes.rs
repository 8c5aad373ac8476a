//! Deletes among unique values, in O(n log n). Once chains are contracted, all that matters is
//! whether the key is absent, and a greedy sweep is exact.
//!
//! No step needs the key to be present, so absence is kept as long as possible: each step waits for
//! its completion, unless it can happen for free before that. Of steps that are alike, the one that
//! is due first goes first.

use std::collections::BTreeSet;

use crate::register::{Edge, Need, Register, Source, Step, ValueId};

#[derive(Clone, Copy)]
enum Role {
    Delete,
    Fill,
    /// A read that found the key absent.
    Miss,
    /// A cas that found the key absent and filled it. Each needs an absence of its own.
    Claim,
}

fn role(step: &Step) -> Option<Role> {
    match (step.need, step.put) {
        (Need::Any, Some(ValueId::ABSENT)) => Some(Role::Delete),
        (Need::Any, Some(ValueId::UNSEEN)) => Some(Role::Fill),
        _ if step.is_optional() => None,
        (Need::Is(ValueId::ABSENT), None) => Some(Role::Miss),
        (Need::Is(ValueId::ABSENT), Some(ValueId::UNSEEN)) => Some(Role::Claim),
        _ => None,
    }
}

pub(super) fn applies(register: &Register) -> bool {
    register.steps.iter().all(|step| role(step).is_some())
}

/// The first step that finds no absence left for it. The method must [apply](applies).
pub(super) fn first_stuck(register: &Register) -> Option<Source> {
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

/// A step's completion time and index, which is the order in which completions are met.
type Due = (u64, u32);

/// The steps that have begun and have not happened yet.
#[derive(Default)]
struct Sweep {
    absent: bool,
    deletes: BTreeSet<Due>,
    fills: BTreeSet<Due>,
    misses: BTreeSet<Due>,
    claims: BTreeSet<Due>,
}

impl Sweep {
    fn invoke(&mut self, role: Role, due: Due) {
        match role {
            Role::Delete => self.deletes.insert(due),
            Role::Claim => self.claims.insert(due),
            Role::Fill => self.absent && self.fills.insert(due),
            Role::Miss => !self.absent && self.misses.insert(due),
        };
    }

    /// Makes the step happen, unless it has. `None` if it cannot.
    fn complete(&mut self, role: Role, due: Due) -> Option<()> {
        match role {
            Role::Delete if self.deletes.contains(&due) => {
                self.fill();
                self.be_absent()?;
            }
            Role::Fill if self.fills.contains(&due) => self.fill(),
            Role::Miss if self.misses.contains(&due) => self.be_absent()?,
            Role::Claim if self.claims.contains(&due) => {
                self.be_absent()?;
                self.fill();
            }
            _ => {}
        }
        Some(())
    }

    /// Ends an absence: the most urgent claim takes it, and every waiting fill follows.
    fn fill(&mut self) {
        if std::mem::take(&mut self.absent) {
            self.claims.pop_first();
            self.fills.clear();
        }
    }

    fn be_absent(&mut self) -> Option<()> {
        if !self.absent {
            self.deletes.pop_first()?;
            self.misses.clear();
            self.absent = true;
        }
        Some(())
    }
}
