//! All the links of one network, and the queues that some of them share.

use std::collections::BTreeMap;
use std::ops::{Index, IndexMut};

use serde::{Deserialize, Serialize};

use super::queue::Queue;
use super::{Link, LinkSpec, Rng};

/// A network's hosts must fit in one /24 subnet.
pub(crate) const MAX_HOSTS: usize = 250;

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

    pub(crate) fn hosts(&self) -> usize {
        self.hosts
    }

    /// The links from `a` to `b` and back. The hosts differ.
    #[inline]
    pub fn both_ways(&mut self, a: HostId, b: HostId) -> [&mut Link; 2] {
        let positions = [self.position(a, b), self.position(b, a)];
        self.links.get_disjoint_mut(positions).expect("the hosts differ")
    }

    /// Applies to packets from now on. They do not overtake those already in flight.
    pub fn set_spec(&mut self, from: HostId, to: HostId, spec: LinkSpec) {
        self.replace(from, to, Link::unseeded(spec));
    }

    /// [`set_spec`](Self::set_spec) for a caller that holds a lock, since building a link is slow.
    pub(crate) fn replace(&mut self, from: HostId, to: HostId, new: Link) {
        let new = self.join_line(new);
        self[(from, to)].reconfigure(new);
    }

    fn join_line(&mut self, link: Link) -> Link {
        match link.spec().shared_line() {
            Some(line) => link.with_queue(self.lines.entry(line).or_default()),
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
