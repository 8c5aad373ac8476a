//! Gives each direction between two hosts the most specific link that the profile has for it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use quorumbox_model::cell::{Line, LineNumbers, LinkChange, Place, Spot};
use quorumbox_model::settings::{Checked, Problem, Under, ensure};
use quorumbox_netem::{Delay, LinkSpec};
use quorumbox_node::NodeId;

use super::places::Regions;
use crate::profile::syntax::{self, Network};
use crate::profile::tables::NamedMatrix;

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
        let zone = self.place.zone.as_ref().map(|_| (2, Spot::Place(self.place.clone())));
        let node = self.node.map(|id| (3, Spot::Node(id)));
        let region = Some((1, Spot::Place(self.place.whole_region())));
        [node, zone, region].into_iter().flatten().collect()
    }
}

/// Where a link's settings are given.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Origin {
    /// At this index of `links`.
    Listed(usize),
    /// In `same_zone`, `same_region` or `other`.
    General,
    /// In the table at this index.
    Table(usize),
    Default,
}

/// The narrower end, the wider end, whether it is listed, and whether it names one direction.
type Specificity = (u8, u8, bool, bool);

/// One of the links that cover a direction between two hosts.
struct Layer {
    specificity: Specificity,
    origin: Origin,
    change: LinkChange,
    /// The shared line that its bandwidth applies to.
    line: Option<Line>,
}

pub(crate) struct Links {
    /// By their ends and whether they are one-way, the indexes into `changes`.
    listed: BTreeMap<Spot, BTreeMap<Spot, [Option<usize>; 2]>>,
    changes: Vec<LinkChange>,
    same_zone: LinkChange,
    same_region: LinkChange,
    other: LinkChange,
    /// The first that has a pair of places gives its round trip.
    pub(super) tables: Vec<NamedMatrix>,
}

impl Links {
    pub(crate) fn new(
        network: &Network,
        regions: &Regions,
        tables: Vec<NamedMatrix>,
    ) -> Checked<Self> {
        let mut links = Self {
            listed: BTreeMap::new(),
            changes: Vec::new(),
            same_zone: general(&network.same_zone).under("same_zone")?,
            same_region: general(&network.same_region).under("same_region")?,
            other: general(&network.other).under("other")?,
            tables,
        };
        for (index, link) in network.links().iter().enumerate() {
            links.add(link, regions).under(index).under("links")?;
        }
        Ok(links)
    }

    fn add(&mut self, link: &syntax::Link, regions: &Regions) -> Checked<()> {
        let ends = link.ends()?;
        let [from, to] = [ends.from, ends.to].map(|(key, names)| match names {
            [name] => regions.spot(name, &[]).under(key),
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

    /// Whether the profile itself gives some link a delay.
    pub(super) fn has_own_delays(&self) -> bool {
        let general = [&self.same_zone, &self.same_region, &self.other];
        self.changes.iter().chain(general).any(|change| change.delay.is_some())
    }

    /// The links, indexed `[from][to]`, and where their delays come from. Clients never talk to
    /// each other, so their links stay perfect.
    pub(super) fn among(&self, hosts: &[Host]) -> Checked<(Vec<Vec<LinkSpec>>, BTreeSet<Origin>)> {
        let (mut lines, mut origins) = (LineNumbers::default(), BTreeSet::new());
        let mut link = |from: &Host, to: &Host| {
            if (from.is_client && to.is_client) || (from.node.is_some() && from.node == to.node) {
                return Ok(LinkSpec::default());
            }
            let (spec, origin) = self.link(from, to, &mut lines)?;
            origins.insert(origin);
            Ok(spec)
        };
        let rows = hosts.iter().map(|from| hosts.iter().map(|to| link(from, to)).collect());
        Ok((rows.collect::<Checked<_>>()?, origins))
    }

    /// Where the delay from one place to another would come from.
    pub(super) fn origin(&self, from: &Place, to: &Place) -> Option<Origin> {
        let [from, to] =
            [from, to].map(|place| Host { node: None, place: place.clone(), is_client: false });
        self.layers(&from, &to).iter().find(|layer| layer.has_delay()).map(|base| base.origin)
    }

    /// The most specific layer with a delay describes the link, and those above it amend it.
    fn link(&self, from: &Host, to: &Host, lines: &mut LineNumbers) -> Checked<(LinkSpec, Origin)> {
        let layers = self.layers(from, to);
        let (from, to) = (&from.place, &to.place);
        let Some(base) = layers.iter().position(Layer::has_delay) else {
            return Err(self.missing(from, to));
        };
        let origin = layers[base].origin;
        self.check_fallback(origin, from, to)?;
        for [a, b] in layers.array_windows().take(base + 1) {
            if let (Origin::Listed(first), Origin::Listed(second)) = (a.origin, b.origin) {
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
        if let Some(layer) = bandwidth_layer(&layers, base) {
            spec.bandwidth = layer.change.bandwidth;
            spec.line = layer.line.clone().map(|line| lines.number(line));
        }
        // Only jitter can be invalid by now, and the check costs a distribution's median.
        if spec.delay.is_constant() {
            let key = match layers[0].origin {
                Origin::Listed(index) => format!("links.{index}"),
                _ => "links".to_owned(),
            };
            spec.validate().map_err(|why| Problem::at(&key, format!("{from} to {to}: {why}")))?;
        }
        // A resolved profile writes the defaults out, and they must still count as defaults.
        let is_default = origin == Origin::General
            && layers.last().is_some_and(|last| {
                last.origin == Origin::Default && last.change.delay == layers[base].change.delay
            });
        Ok((spec, if is_default { Origin::Default } else { origin }))
    }

    /// Most specific first.
    fn layers(&self, from: &Host, to: &Host) -> Vec<Layer> {
        let mut layers = self.listed_layers(from, to);
        layers.extend(self.unlisted_layers(&from.place, &to.place));
        layers.sort_by_key(|layer| Reverse(layer.specificity));
        layers
    }

    /// In written order.
    fn listed_layers(&self, from: &Host, to: &Host) -> Vec<Layer> {
        let (mut layers, there) = (Vec::new(), to.spots());
        for (a, near) in from.spots() {
            for (b, far) in &there {
                let Some(indexes) = self.listed.get(&near).and_then(|row| row.get(far)) else {
                    continue;
                };
                layers.extend([false, true].into_iter().zip(*indexes).filter_map(
                    |(one_way, index)| {
                        Some(Layer {
                            specificity: (a.max(*b), a.min(*b), true, one_way),
                            origin: Origin::Listed(index?),
                            change: self.changes[index?].clone(),
                            line: Line::of((&near, far), &from.place, &to.place),
                        })
                    },
                ));
            }
        }
        layers.sort_by_key(|layer| layer.origin);
        layers
    }

    /// A table, the general link and the default. Of those that are equally specific, the first wins.
    fn unlisted_layers(&self, from: &Place, to: &Place) -> Vec<Layer> {
        let (general, default, line) = if from.region != to.region {
            (&self.other, None, Some(Line::between(from.whole_region(), to.whole_region())))
        } else if from != to {
            let line = Line::between(from.clone(), to.clone());
            (&self.same_region, Some(SAME_REGION_RTT), Some(line))
        } else {
            (&self.same_zone, Some(SAME_ZONE_RTT), None)
        };
        let layer = |origin, change: LinkChange| {
            // With no delay of its own, a general link amends a table's figure too.
            let width = if from == to { 2 } else { u8::from(change.delay.is_none()) };
            Layer { specificity: (width, width, false, false), origin, change, line: line.clone() }
        };
        let table = self.tables.iter().enumerate().find_map(|(index, table)| {
            Some(layer(Origin::Table(index), with_rtt(table.matrix.rtt_across(from, to)?)))
        });
        let general = layer(Origin::General, general.clone());
        let default = default.map(|rtt| layer(Origin::Default, with_rtt(rtt)));
        [table, Some(general), default].into_iter().flatten().collect()
    }

    /// Refuses to fall back on `other` or a default for a pair that a table was meant to cover.
    fn check_fallback(&self, origin: Origin, from: &Place, to: &Place) -> Checked<()> {
        let mut tables = self.tables.iter().map(|table| &table.matrix);
        match origin {
            Origin::General if from.region != to.region => {
                if let Some(table) = tables.find(|table| table.is_near_miss(&from.region))
                    && let Err(unknown) = table.find_region(&from.region)
                {
                    let fix = "if it is a region of your own, give its links under `links`";
                    return Err(Problem::at("other", format!("in the table: {unknown} ({fix})")));
                }
            }
            Origin::Default if from != to && from.zone.is_some() && to.zone.is_some() => ensure!(
                !tables.any(|table| table.links_zones_of(&from.region)),
                at "matrix",
                "it has round trips between zones of {}, but none between {from} and {to}; add \
                 that one, or give `same_region` an `rtt` for the pairs that it lacks", from.region
            ),
            _ => {}
        }
        Ok(())
    }

    fn missing(&self, from: &Place, to: &Place) -> Problem {
        let table = self.tables.first().map(|table| &table.matrix);
        let unknown = table.and_then(|table| {
            table.find_region(&from.region).and(table.find_region(&to.region)).err()
        });
        let by_zone = unknown.is_none() && table.is_some_and(|table| table.names_zones());
        let [from, to] =
            [from, to].map(|end| if by_zone { end.clone() } else { end.whole_region() });
        let fix =
            format!("add `- {{between: [{from}, {to}], rtt: 50ms}}` to `links`, or set `other`");
        let fix = match unknown {
            Some(unknown) => format!(", and in the table: {unknown} (or {fix})"),
            None => format!("; {fix}"),
        };
        Problem::at("links", format!("no link from {from} to {to}{fix}"))
    }
}

impl Layer {
    fn has_delay(&self) -> bool {
        self.change.delay.is_some()
    }
}

/// The layer that sets the bandwidth. All traffic across a line shares it, so this layer may be
/// less specific than the `base` that gives the delay. A general link applies only to places that
/// have no other.
fn bandwidth_layer(layers: &[Layer], base: usize) -> Option<&Layer> {
    let holds = |&(depth, layer): &(usize, &Layer)| {
        let replaced = layer.origin == Origin::General
            && layers[..depth].iter().any(|above| above.has_delay() && above.line == layer.line);
        layer.change.bandwidth.is_some() && (depth <= base || (layer.line.is_some() && !replaced))
    };
    layers.iter().enumerate().find(holds).map(|(_, layer)| layer)
}

fn with_rtt(rtt: Duration) -> LinkChange {
    LinkChange { delay: Some(Delay::Constant(rtt / 2)), ..LinkChange::default() }
}

/// A link with no ends of its own.
fn general(link: &Option<syntax::Link>) -> Checked<LinkChange> {
    let Some(link) = link else { return Ok(LinkChange::default()) };
    ensure!(link.names().next().is_none(), "a link with ends belongs under `links`");
    link.change()
}
