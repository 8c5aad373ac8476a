//! The regions and zones of a profile, the names that refer to them, and where nodes go.

use quorumbox_model::cell::{Place, Spot};
use quorumbox_model::settings::{
    Checked, Either, Name, Problem, Under, ensure, limits, plain_word, suggest,
};
use quorumbox_node::NodeId;

use crate::profile::document::{same_name, split_place};
use crate::profile::syntax::Profile;

/// The zones of a region that names none.
pub const DEFAULT_ZONES: [&str; 3] = ["a", "b", "c"];
const KEYWORDS: [&str; 6] = ["leader", "follower", "followers", "leader_region", "any", "each"];

#[derive(Debug)]
struct Region {
    name: String,
    zones: Vec<String>,
}

#[derive(Debug)]
pub(crate) struct Regions {
    /// The profile's `regions` in written order, then the regions that only clients name.
    regions: Vec<Region>,
    /// How many the profile lists in `regions`. Nodes are spread over these alone.
    listed: usize,
}

impl Regions {
    pub(crate) fn of(profile: &Profile) -> Checked<Self> {
        let local = Name("local".to_owned());
        let written: Vec<(&Name, Option<&[Name]>)> = match (&profile.regions, &profile.network) {
            (Some(Either::Short(names)), _) => names.iter().map(|name| (name, None)).collect(),
            (Some(Either::Full(map)), _) => {
                map.iter().map(|(name, z)| (name, z.as_deref())).collect()
            }
            (None, Some(Either::Short(_))) => vec![(&local, None)],
            (None, _) => Vec::new(),
        };
        let example = "regions: {east: [a, b], west: [a, b]}";
        ensure!(!written.is_empty(), at "regions", "name at least one, as in `{example}`");
        let most = limits::REGIONS;
        ensure!(written.len() <= most, at "regions", "more than the limit of {most} regions");
        let mut regions = Self { regions: Vec::new(), listed: written.len() };
        for (name, zones) in written {
            regions.add(&name.0, zones).under(name).under("regions")?;
        }
        Ok(regions)
    }

    /// Adds a region that only clients are in.
    pub(super) fn add_for_clients(&mut self, name: &str) -> Checked<()> {
        let most = limits::REGIONS;
        ensure!(self.regions.len() < most, "more than the limit of {most} regions");
        self.add(name, None)
    }

    /// The region in a place's name, if it is a valid region name but not a known one.
    pub(super) fn unknown_region<'a>(&self, Name(name): &'a Name) -> Option<&'a str> {
        let (region, _) = split_place(name);
        (!region.is_empty() && !is_reserved(region) && self.region(region).is_none())
            .then_some(region)
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.regions.iter().map(|region| region.name.as_str())
    }

    fn add(&mut self, name: &str, zones: Option<&[Name]>) -> Checked<()> {
        ensure!(!is_reserved(name), "`{name}` already means a node or a role; rename the region");
        ensure!(self.region(name).is_none(), "duplicate region `{name}`; keep one");
        let zones: Vec<String> = match zones {
            Some(zones) => zones.iter().map(Name::to_string).collect(),
            None => DEFAULT_ZONES.map(String::from).into(),
        };
        ensure!(!zones.is_empty(), "a region needs a zone, as in [a]");
        ensure!(zones.len() <= limits::ZONES, "more than the limit of {} zones", limits::ZONES);
        ensure!(!name.contains('/'), "`/` joins a region to its zone; rename the region");
        for (index, zone) in zones.iter().enumerate() {
            let repeated = zones[..index].iter().any(|other| same_name(other, zone));
            ensure!(!repeated, "duplicate zone `{zone}`; keep one");
        }
        self.regions.push(Region { name: name.to_owned(), zones });
        Ok(())
    }

    /// The places that a cell's nodes and clients are in.
    pub(crate) fn from_places<'a>(places: impl Iterator<Item = &'a Place>) -> Self {
        let mut regions: Vec<Region> = Vec::new();
        for place in places {
            let at = regions.iter().position(|region| region.name == place.region).unwrap_or_else(
                || {
                    regions.push(Region { name: place.region.clone(), zones: Vec::new() });
                    regions.len() - 1
                },
            );
            let zones = &mut regions[at].zones;
            zones.extend(place.zone.clone().filter(|zone| !zones.contains(zone)));
        }
        Self { listed: regions.len(), regions }
    }

    fn region(&self, name: &str) -> Option<&Region> {
        self.regions.iter().find(|region| same_name(&region.name, name))
    }

    /// Resolves a name. `also` lists the keywords that are valid here, for the error message.
    pub(crate) fn spot(&self, name: &Name, also: &[&str]) -> Checked<Spot> {
        match node_number(&name.0) {
            Some(_) => node(name).map(Spot::Node),
            None => self.place(&name.0, also).map(Spot::Place),
        }
    }

    pub(super) fn place(&self, name: &str, also: &[&str]) -> Checked<Place> {
        let (region, zone) = split_place(name);
        let Some(found) = self.region(region) else {
            let known = self.names().chain(also.iter().copied());
            let fix = suggest(region, known);
            return Err(Problem::new(format!("unknown region `{region}`; {fix}")));
        };
        let zone = zone.map(|zone| {
            found.zones.iter().find(|known| same_name(known, zone)).cloned().ok_or_else(|| {
                let known: Vec<_> =
                    found.zones.iter().map(|zone| format!("{}/{zone}", found.name)).collect();
                Problem::new(format!("unknown zone `{name}`; use one of: {}", known.join(", ")))
            })
        });
        Ok(Place { region: found.name.clone(), zone: zone.transpose()? })
    }

    /// Node k, counted from 0, goes to region k mod R, and there to zone (k div R) mod Z.
    pub(crate) fn default_place(&self, position: usize) -> Place {
        self.regions[position % self.listed].place(position / self.listed)
    }

    pub(crate) fn placement(&self, names: &[Name]) -> Checked<Vec<Place>> {
        let mut places = Vec::new();
        for (index, name) in names.iter().enumerate() {
            places.push(self.node_place(name, &places).under(index)?);
        }
        Ok(places)
    }

    /// The place of the node that follows `earlier`. If only a region is named, its zones take
    /// turns.
    pub(super) fn node_place(&self, name: &Name, earlier: &[Place]) -> Checked<Place> {
        let place = self.place(&name.0, &[])?;
        let turn = earlier.iter().filter(|other| other.region == place.region).count();
        let open = self.region(&place.region).filter(|_| place.zone.is_none());
        Ok(open.map_or(place, |region| region.place(turn)))
    }
}

impl Region {
    fn place(&self, turn: usize) -> Place {
        Place { region: self.name.clone(), zone: Some(self.zones[turn % self.zones.len()].clone()) }
    }
}

fn is_reserved(name: &str) -> bool {
    node_number(name).is_some() || KEYWORDS.contains(&plain_word(name).as_str())
}

fn node_number(name: &str) -> Option<&str> {
    let digits = name.strip_prefix(['n', 'N'])?;
    (!digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit())).then_some(digits)
}

pub(crate) fn node(Name(name): &Name) -> Checked<NodeId> {
    let number = node_number(name).and_then(|digits| digits.parse().ok());
    let most = limits::NODES;
    let valid = number.filter(|&number| (1..=most).contains(&usize::from(number)));
    let invalid = || format!("`{name}` is not a node; they run from n1 to at most n{most}");
    valid.map(NodeId).ok_or_else(|| Problem::new(invalid()))
}

/// Refuses a node beyond the first `count`.
pub(crate) fn check_exists(id: NodeId, count: usize) -> Checked<NodeId> {
    ensure!(id.position() < count, "there is no {id} among {count} nodes; name one up to n{count}");
    Ok(id)
}
