//! From one variant of a profile to its cells. Topologies come first, since the timeouts that a
//! profile leaves out depend on all of those that are compared.

mod actions;
mod clients;
mod expect;
mod features;
mod network;
mod nodes;
mod places;
mod sources;
mod timeline;
mod workload;

use std::collections::BTreeSet;

use quorumbox_model::cell::{Cell, CellName, NodeRole, Place, Spot, Topology};
use quorumbox_model::ideal::Pace;
use quorumbox_model::plan::PlannedCell;
use quorumbox_model::settings::{Checked, Either, Problem, Under, ensure, limits, plain_word};
use quorumbox_model::system::Feature;
use quorumbox_netem::LinkSpec;
use quorumbox_node::NodeId;
use quorumbox_systems::{Context, Declared, ElectionDefaults, SystemKind};

use self::clients::DefaultSites;
use self::network::{Host, Links};
pub use self::network::{SAME_REGION_RTT, SAME_ZONE_RTT};
pub use self::nodes::DEFAULT_SYNC;
pub use self::places::DEFAULT_ZONES;
use self::places::Regions;
use self::timeline::WrittenFaults;
pub(super) use self::timeline::single as single_fault;
use super::document::check_distinct;
use super::syntax::{self, FailoverTarget, Profile};
use super::tables::NamedMatrix;

pub(super) const DEFAULT_SIZE: u64 = 3;

/// What tells the cells of one variant apart.
#[derive(Clone, Debug)]
pub(super) struct Shape {
    pub(super) system: SystemKind,
    pub(super) placement: Option<String>,
    pub(super) places: Vec<Place>,
    /// `None` is whoever wins. In a system with no leader, it only places the default client.
    pub(super) leader: Option<NodeId>,
    /// Whether there is a cell for each position of the leader.
    pub(super) each_leader: bool,
}

/// What a cell shares with others of its run.
#[derive(Clone, Copy)]
pub(super) struct RunSettings<'a> {
    pub(super) pace: Pace,
    pub(super) election_defaults: Option<ElectionDefaults>,
    pub(super) seed: u64,
    pub(super) declared: &'a Declared,
}

pub(super) struct Resolver<'a> {
    profile: &'a Profile,
    pub(super) regions: Regions,
    /// `None` for `network: none`.
    links: Option<Links>,
    faults: WrittenFaults<'a>,
}

impl<'a> Resolver<'a> {
    /// `profile` is one of the variants of a `run`. Of its `tables`, the first that has a pair of
    /// places gives their round trip.
    pub(super) fn new(
        profile: &'a Profile,
        run: &[Profile],
        tables: Vec<NamedMatrix>,
    ) -> Checked<Self> {
        let mut regions = Regions::of(profile)?;
        clients::add_regions(&mut regions, profile, run, &tables)?;
        let links = match &profile.network {
            Some(Either::Short(syntax::Nothing::None)) => None,
            Some(Either::Full(network)) => Some(Links::new(network, &regions, tables)),
            None => Some(Links::new(&syntax::Network::default(), &regions, tables)),
        };
        let links = links.transpose().under("network")?;
        let faults = WrittenFaults::new(profile.faults.as_deref().unwrap_or_default(), &regions)
            .under("faults")?;
        Ok(Self { profile, regions, links, faults })
    }

    /// By system, then size or placement, then leader.
    pub(super) fn shapes(&self) -> Checked<Vec<Shape>> {
        let default = [quorumbox_systems::default()];
        let systems = self.profile.system.as_deref().unwrap_or(&default);
        check_distinct(systems).under("system")?;
        let layouts = self.layouts()?;
        let mut shapes = Vec::new();
        for &system in systems {
            for (placement, places) in &layouts {
                let full = self.full_nodes(places, system)?;
                let leaders = self.leaders(places, &full, system).under("leader")?;
                let each_leader = leaders.len() > 1;
                shapes.extend(leaders.into_iter().map(|leader| Shape {
                    system,
                    placement: placement.clone(),
                    places: places.clone(),
                    leader,
                    each_leader,
                }));
                ensure!(shapes.len() <= limits::CELLS, "past the limit of {} cells", limits::CELLS);
            }
        }
        Ok(shapes)
    }

    fn layouts(&self) -> Checked<Vec<(Option<String>, Vec<Place>)>> {
        let fits = |size: usize| {
            let most = limits::NODES;
            ensure!(
                (1..=most).contains(&size),
                "a cluster of {size} cannot run; use from 1 to the limit of {most} nodes"
            );
            Ok(size)
        };
        let Some(placements) = &self.profile.placements else {
            let sizes = self.profile.sizes.as_deref().unwrap_or(&[DEFAULT_SIZE]);
            check_distinct(sizes).under("sizes")?;
            let usual = |&size| {
                Ok((
                    None,
                    (0..fits(size as usize)?).map(|k| self.regions.default_place(k)).collect(),
                ))
            };
            return sizes.iter().map(usual).collect::<Checked<_>>().under("sizes");
        };
        ensure!(self.profile.sizes.is_none(), at "placements", "a placement has its own size; remove `sizes`");
        ensure!(!placements.is_empty(), at "placements", "name at least one");
        let written = placements.iter().map(|(name, places)| {
            let places =
                fits(places.len()).and_then(|_| self.regions.placement(places)).under(name)?;
            Ok((Some(name.to_string()), places))
        });
        written.collect::<Checked<_>>().under("placements")
    }

    /// The nodes that can lead. There is at least one.
    fn full_nodes(&self, places: &[Place], system: SystemKind) -> Checked<Vec<NodeId>> {
        let nodes = nodes::nodes(self.profile, places.to_vec())?;
        features::check_roles(&nodes, system.about)?;
        let is_full = |id: &NodeId| nodes[id.position()].role == NodeRole::Full;
        let full: Vec<_> = (0..nodes.len()).map(NodeId::at).filter(is_full).collect();
        ensure!(!full.is_empty(), at "nodes", "a cluster of {} has no full node to lead it; remove a `role`", nodes.len());
        Ok(full)
    }

    fn leaders(
        &self,
        places: &[Place],
        full: &[NodeId],
        system: SystemKind,
    ) -> Checked<Vec<Option<NodeId>>> {
        let first = vec![Some(full[0])];
        let Some(name) = &self.profile.leader else { return Ok(first) };
        let leader = match plain_word(&name.0).as_str() {
            "any" => return Ok(vec![None]),
            "each" if !system.about.supports(Feature::Leader) => return Ok(first),
            "each" => return Ok(full.iter().copied().map(Some).collect()),
            _ => match self.regions.spot(name, &["any", "each", "n1"])? {
                Spot::Node(id) => places::check_exists(id, places.len())?,
                Spot::Place(place) => {
                    let all = full.iter().copied().chain((0..places.len()).map(NodeId::at));
                    let mut there = all.filter(|id| place.contains(&places[id.position()]));
                    let none = format!(
                        "none of {} nodes is in {place}; name a place that has one",
                        places.len()
                    );
                    there.next().ok_or_else(|| Problem::new(none))?
                }
            },
        };
        ensure!(
            full.contains(&leader),
            "only a full node can lead, and {leader} is not one; name another, such as {}",
            full[0]
        );
        Ok(vec![Some(leader)])
    }

    pub(super) fn value_bytes(&self) -> usize {
        let written = self.profile.workload.as_ref().and_then(|workload| workload.value_size);
        written.map_or(workload::VALUE_BYTES, |size| size.0)
    }

    fn failover(&self) -> Option<&syntax::Failover> {
        match &self.profile.failover {
            Some(Either::Full(failover)) => Some(failover),
            _ => None,
        }
    }

    /// A cell's topology, and the credits for its round trips.
    pub(super) fn topology(
        &self,
        shape: &Shape,
        clients_everywhere: bool,
    ) -> Checked<(Topology, Vec<String>)> {
        let size = shape.places.len();
        let places =
            self.faults.with_spares(shape.places.clone(), &self.regions).under("faults")?;
        let nodes = nodes::nodes(self.profile, places)?;
        let region_trials =
            self.failover().is_some_and(|f| f.target == Some(FailoverTarget::LeaderRegion));
        let default_sites = match region_trials || self.faults.targets_a_place() {
            true => DefaultSites::InEachRegion,
            false => {
                let full = nodes.iter().position(|node| node.role == NodeRole::Full);
                DefaultSites::At(
                    shape.leader.unwrap_or(NodeId::at(full.expect("a shape has a full node"))),
                )
            }
        };
        let mut sites =
            clients::clients(self.profile, &self.regions, &nodes[..size], default_sites)?;
        if clients_everywhere {
            clients::add_idle(&mut sites, &nodes);
        }
        let (clients, client_hosts): (_, Vec<_>) = sites.into_iter().unzip();
        let node_hosts = nodes.iter().enumerate().map(|(position, node)| Host {
            node: Some(NodeId::at(position)),
            place: node.place.clone(),
            is_client: false,
        });
        let hosts: Vec<_> = node_hosts.chain(client_hosts).collect();
        let (links, origins) = match &self.links {
            Some(links) => links.among(&hosts).under("network")?,
            None => (vec![vec![LinkSpec::default(); hosts.len()]; hosts.len()], BTreeSet::new()),
        };
        let direct = self.links.is_none();
        Ok((Topology { nodes, clients, links, direct }, self.credits(&origins)))
    }

    /// Refuses entries of `nodes` and `links` that name a node beyond the largest cell.
    pub(super) fn check_named_nodes(&self, largest: usize) -> Checked<()> {
        for name in self.profile.nodes.iter().flat_map(|nodes| nodes.keys()) {
            let id = places::node(name).and_then(|id| places::check_exists(id, largest));
            id.under(name).under("nodes")?;
        }
        for (id, index) in self.links.iter().flat_map(Links::named_nodes) {
            places::check_exists(id, largest).under(index).under("links").under("network")?;
        }
        Ok(())
    }

    pub(super) fn cell(
        &self,
        shape: &Shape,
        name: CellName,
        topology: Topology,
        shared: RunSettings<'_>,
    ) -> Checked<PlannedCell> {
        let (RunSettings { pace, election_defaults, seed, declared }, profile) =
            (shared, self.profile);
        let voters: Vec<_> = (0..shape.places.len()).map(NodeId::at).collect();
        let context =
            Context { topology: &topology, voters: &voters, pace, election_defaults, declared };
        let section = shape.system.about.section;
        let system = (shape.system.resolve)(&profile.sections[section], &context).under(section)?;
        let stall = system.timeouts().stall;
        let failover = self
            .failover()
            .map(|failover| workload::failover(failover, stall, shape.system.trial_budget));
        let workload =
            workload::workload(profile.workload.as_ref().unwrap_or(&Default::default()), pace)
                .under("workload")?;
        let client = profile.client.as_ref();
        let client = workload::retry_policy(
            client.unwrap_or(&Default::default()),
            stall,
            workload.load,
            pace,
        )
        .under("client")?;
        let failover = failover.transpose().under("failover")?.flatten();
        let mut cell = Cell {
            name,
            leader: shape.leader.filter(|_| system.has_leader()),
            client,
            workload,
            faults: Vec::new(),
            failover: failover.filter(|_| system.has_leader()),
            voters,
            topology,
        };
        cell.faults = self.faults.schedule(&cell, &*system, seed).under("faults")?;
        features::check(&cell, &*system)?;
        system.check(&cell)?;
        let expectations =
            profile.expect.as_ref().map(|written| expect::expectations(written, &cell, &*system));
        let availabilities = profile.availability.as_ref().map(expect::availabilities);
        Ok(PlannedCell {
            expectations: expectations.transpose().under("expect")?.unwrap_or_default(),
            published: profile.published.as_ref().and_then(expect::published),
            availabilities: availabilities.unwrap_or_default(),
            cell,
            system,
        })
    }
}
