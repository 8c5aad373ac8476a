//! Which traffic shares a bandwidth. A bandwidth between two places is one line in each direction.

use std::collections::BTreeMap;

use super::{Place, Spot, Topology};

/// One direction of a line, known by its ends.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Line(Spot, Spot);

impl Line {
    /// The line that traffic from one place to another takes, where its link was written with
    /// these ends. `None` if each pair of hosts has the bandwidth to itself.
    pub fn of(ends: (&Spot, &Spot), from: &Place, to: &Place) -> Option<Self> {
        match ends {
            (Spot::Node(_), Spot::Node(_)) => None,
            (Spot::Place(a), Spot::Place(b)) if a.contains(b) || b.contains(a) => {
                (from != to).then(|| Self::between(from.clone(), to.clone()))
            }
            (a, b) => Some(Self(a.clone(), b.clone())),
        }
    }

    pub fn between(from: Place, to: Place) -> Self {
        Self(Spot::Place(from), Spot::Place(to))
    }
}

/// Gives each line its number for [`quorumbox_netem::LinkSpec::line`].
#[derive(Default)]
pub struct LineNumbers {
    first: u32,
    given: BTreeMap<Line, u32>,
}

impl LineNumbers {
    /// Numbers that none of a topology's own lines has.
    pub fn after(topology: &Topology) -> Self {
        let last = topology.links.iter().flatten().filter_map(|link| link.line).max();
        Self { first: last.map_or(0, |last| last + 1), ..Self::default() }
    }

    pub fn number(&mut self, line: Line) -> u32 {
        let next = self.first + self.given.len() as u32;
        *self.given.entry(line).or_insert(next)
    }
}
