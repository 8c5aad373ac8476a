//! Gives each direction between two hosts the most specific link that the profile has for it.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use quorumbox_netem::{Delay, LinkSpec};
use quorumbox_node::NodeId;

use super::places::{Atlas, Spot};
use crate::cell::{LinkChange, Place};
use crate::profile::Matrix;
use crate::profile::error::{Checked, Problem, Under, ensure};
use crate::profile::syntax::{self, Network};

pub const SAME_ZONE_RTT: Duration = Duration::from_micros(100);
pub const SAME_REGION_RTT: Duration = Duration::from_millis(1);

/// A host as links see it. A client at a node has that node's links.
pub(crate) struct Host {
    pub(crate) node: Option<NodeId>,
    pub(crate) place: Place,
    pub(crate) is_client: bool,
}

impl Host {
    /// The names that cover this host, each with how narrow it is.
    fn spots(&self) -> Vec<(u8, Spot)> {
        let region = Place { region: self.place.region.clone(), zone: None };
        let zone = self.place.zone.as_ref().map(|_| (2, Spot::Place(self.place.clone())));
        let node = self.node.map(|id| (3, Spot::Node(id)));
        [node, zone, Some((1, Spot::Place(region)))].into_iter().flatten().collect()
    }
}

/// The narrower end, the wider end, whether it is listed, and whether it names one direction.
type Specificity = (u8, u8, bool, bool);

struct Layer<'a> {
    specificity: Specificity,
    /// Its index in `links`.
    listed: Option<usize>,
    change: &'a LinkChange,
}

pub(crate) struct Links {
    /// By their ends and whether they are one-way, the indexes into `changes`.
    listed: BTreeMap<Spot, BTreeMap<Spot, [Option<usize>; 2]>>,
    changes: Vec<LinkChange>,
    same_zone: LinkChange,
    same_region: LinkChange,
    other: LinkChange,
    /// The first that has a pair of regions gives its round trip.
    tables: Vec<Rc<Matrix>>,
}

impl Links {
    pub(crate) fn new(network: &Network, atlas: &Atlas, tables: Vec<Rc<Matrix>>) -> Checked<Self> {
        let mut links = Self {
            listed: BTreeMap::new(),
            changes: Vec::new(),
            same_zone: general(&network.same_zone, Some(SAME_ZONE_RTT)).under("same_zone")?,
            same_region: general(&network.same_region, Some(SAME_REGION_RTT))
                .under("same_region")?,
            other: general(&network.other, None).under("other")?,
            tables,
        };
        for (index, link) in network.links.iter().flat_map(|links| links.iter()).enumerate() {
            links.add(link, atlas).under(index).under("links")?;
        }
        Ok(links)
    }

    fn add(&mut self, link: &syntax::Link, atlas: &Atlas) -> Checked<()> {
        let ends = link.ends()?;
        let [from, to] = [ends.from, ends.to].map(|(key, names)| match names {
            [name] => atlas.spot(name, &[]).under(key),
            _ => Err(Problem::at(key, "each end is one region, zone or node")),
        });
        let (from, to) = (from?, to?);
        ensure!(from != to || !matches!(from, Spot::Node(_)), "a node has no link to itself");
        let index = self.changes.len();
        self.changes.push(link.change()?);
        let back = ends.both_ways.then(|| (to.clone(), from.clone()));
        for (from, to) in back.into_iter().chain([(from, to)]) {
            let slot = &mut self.listed.entry(from).or_default().entry(to).or_default();
            if let Some(first) = slot[usize::from(!ends.both_ways)].replace(index) {
                ensure!(
                    first == index,
                    "duplicate of link {first}, which has the same ends; keep one"
                );
            }
        }
        Ok(())
    }

    /// The nodes that links name, each with the index of a link that does.
    pub(crate) fn named_nodes(&self) -> impl Iterator<Item = (NodeId, usize)> {
        let pairs = self
            .listed
            .iter()
            .flat_map(|(from, row)| row.iter().map(move |(to, at)| (from, to, at)));
        pairs.flat_map(|(from, to, indexes)| {
            [from, to].into_iter().filter_map(|end| match end {
                Spot::Node(id) => Some((*id, indexes[0].or(indexes[1])?)),
                Spot::Place(_) => None,
            })
        })
    }

    /// Indexed `[from][to]`. Clients never talk to each other, so their links stay perfect.
    pub(crate) fn among(&self, hosts: &[Host]) -> Checked<Vec<Vec<LinkSpec>>> {
        let hosts: Vec<_> = hosts.iter().map(|host| (host, host.spots())).collect();
        let link = |(from, here): &(&Host, Vec<_>), (to, there): &(&Host, Vec<_>)| {
            if (from.is_client && to.is_client) || (from.node.is_some() && from.node == to.node) {
                return Ok(LinkSpec::default());
            }
            self.link(&from.place, &to.place, self.listed_between(here, there))
        };
        hosts.iter().map(|from| hosts.iter().map(|to| link(from, to)).collect()).collect()
    }

    fn listed_between(&self, here: &[(u8, Spot)], there: &[(u8, Spot)]) -> Vec<Layer<'_>> {
        let mut layers = Vec::new();
        for (a, row) in here.iter().filter_map(|(a, from)| Some((*a, self.listed.get(from)?))) {
            for (b, indexes) in there.iter().filter_map(|(b, to)| Some((*b, row.get(to)?))) {
                layers.extend([false, true].into_iter().zip(*indexes).filter_map(
                    |(one_way, listed)| {
                        let specificity = (a.max(b), a.min(b), true, one_way);
                        Some(Layer { specificity, listed, change: &self.changes[listed?] })
                    },
                ));
            }
        }
        layers
    }

    /// The most specific layer with a delay describes the link, and those above it amend it.
    fn link(&self, from: &Place, to: &Place, listed: Vec<Layer<'_>>) -> Checked<LinkSpec> {
        let unlisted = |width, change| Layer {
            specificity: (width, width, false, false),
            listed: None,
            change,
        };
        let table;
        let mut layers = listed;
        if from.region != to.region {
            table = self
                .tables
                .iter()
                .find_map(|table| table.rtt_between(&from.region, &to.region))
                .map(with_rtt);
            layers.extend(table.iter().map(|table| unlisted(0, table)));
            layers.push(unlisted(u8::from(self.other.delay.is_none()), &self.other));
        } else if from.zone.is_some() && from.zone == to.zone {
            layers.push(unlisted(2, &self.same_zone));
        } else {
            layers.push(unlisted(1, &self.same_region));
        }
        layers.sort_by_key(|layer| (Reverse(layer.specificity), layer.listed));
        let Some(base) = layers.iter().position(|layer| layer.change.delay.is_some()) else {
            return Err(self.missing(&from.region, &to.region));
        };
        // `other` must not quietly stand in for the figures of a misspelt region.
        if std::ptr::eq(layers[base].change, &self.other)
            && let Some(table) = self.tables.iter().find(|table| table.is_near_miss(&from.region))
            && let Err(unknown) = table.find(&from.region)
        {
            let fix = "if it is a region of your own, give its links under `links`";
            return Err(Problem::at("other", format!("in the table: {unknown} ({fix})")));
        }
        for [a, b] in layers.array_windows().take(base + 1) {
            if let (Some(first), Some(second)) = (a.listed, b.listed) {
                ensure!(
                    a.specificity != b.specificity || a.change == b.change,
                    at & format!("links.{second}"),
                    "this link and link {first} both cover {from} to {to}, and neither is more \
                     specific; add a link between the nodes or zones that they share"
                );
            }
        }
        let mut spec = LinkSpec::default();
        layers[..=base].iter().rev().for_each(|layer| layer.change.apply(&mut spec));
        // Only jitter can be invalid by now, and the check costs a distribution's median.
        if spec.delay.is_constant() {
            let key = layers[0].listed.map_or("links".to_owned(), |index| format!("links.{index}"));
            spec.validate().map_err(|why| Problem::at(&key, format!("{from} to {to}: {why}")))?;
        }
        Ok(spec)
    }

    fn missing(&self, from: &str, to: &str) -> Problem {
        let fix =
            format!("add `- {{between: [{from}, {to}], rtt: 50ms}}` to `links`, or set `other`");
        let unknown =
            self.tables.first().and_then(|table| table.find(from).and(table.find(to)).err());
        Problem::at(
            "links",
            match unknown {
                Some(unknown) => {
                    format!("no link from {from} to {to}, and in the table: {unknown} (or {fix})")
                }
                None => format!("no link from {from} to {to}; {fix}"),
            },
        )
    }
}

fn with_rtt(rtt: Duration) -> LinkChange {
    LinkChange { delay: Some(Delay::Constant(rtt / 2)), ..LinkChange::default() }
}

/// A link with no ends of its own, and the round trip that it has unless it says otherwise.
fn general(link: &Option<syntax::Link>, rtt: Option<Duration>) -> Checked<LinkChange> {
    let default = rtt.map(with_rtt).unwrap_or_default();
    let Some(link) = link else { return Ok(default) };
    let no_ends = link.between.is_none() && link.from.is_none() && link.to.is_none();
    ensure!(no_ends, "a link with ends belongs under `links`");
    let change = link.change()?;
    Ok(LinkChange { delay: change.delay.or(default.delay), ..change })
}
