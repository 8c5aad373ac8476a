//! All the links of one network, and the queues that some of them share.

use std::collections::BTreeMap;
use std::ops::{Index, IndexMut};

use serde::{Deserialize, Serialize};

use super::queue::Queue;
use super::{Link, LinkSpec, Rng};

/// A node or a client site: an index into a table of links.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct HostId(pub usize);

/// Indexed by sender and receiver.
#[derive(Debug)]
pub struct Links {
    hosts: usize,
    links: Vec<Link>,
    lines: BTreeMap<u32, Queue>,
}

impl Links {
    /// `specs` is a square table, by sender and then receiver. `rng` gives each link's generator.
    pub fn new(specs: &[Vec<LinkSpec>], rng: impl Fn(HostId, HostId) -> Rng) -> Self {
        let mut table = Self { hosts: specs.len(), links: Vec::new(), lines: BTreeMap::new() };
        for (from, row) in specs.iter().enumerate() {
            assert_eq!(row.len(), table.hosts, "the table of links is square");
            for (to, spec) in row.iter().enumerate() {
                let link = table.join_line(Link::new(spec.clone(), rng(HostId(from), HostId(to))));
                table.links.push(link);
            }
        }
        table
    }

    pub fn hosts(&self) -> usize {
        self.hosts
    }

    /// The links from `a` to `b` and back. The hosts differ.
    #[inline]
    pub fn both_ways(&mut self, a: HostId, b: HostId) -> [&mut Link; 2] {
        let positions = [self.position(a, b), self.position(b, a)];
        self.links.get_disjoint_mut(positions).expect("the hosts differ")
    }

    /// Applies to packets from now on. They do not overtake those already under way.
    pub fn set_spec(&mut self, from: HostId, to: HostId, spec: LinkSpec) {
        self.replace(from, to, Link::successor(spec));
    }

    /// [`set_spec`](Self::set_spec) without the slow part, for a caller that holds a lock.
    pub(crate) fn replace(&mut self, from: HostId, to: HostId, successor: Link) {
        let successor = self.join_line(successor);
        self[(from, to)].continue_as(successor);
    }

    fn join_line(&mut self, link: Link) -> Link {
        match link.spec().shared_line() {
            Some(line) => link.behind(self.lines.entry(line).or_default()),
            None => link,
        }
    }

    #[inline]
    fn position(&self, from: HostId, to: HostId) -> usize {
        from.0 * self.hosts + to.0
    }
}

impl Index<(HostId, HostId)> for Links {
    type Output = Link;

    fn index(&self, (from, to): (HostId, HostId)) -> &Link {
        &self.links[self.position(from, to)]
    }
}

impl IndexMut<(HostId, HostId)> for Links {
    fn index_mut(&mut self, (from, to): (HostId, HostId)) -> &mut Link {
        let position = self.position(from, to);
        &mut self.links[position]
    }
}
