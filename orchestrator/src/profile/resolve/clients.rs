//! The sites that send a cell's load.

use indexmap::IndexSet;
use quorumbox_model::cell::{ClientSite, Node, NodeRole, Spot, TalksTo};
use quorumbox_model::settings::{
    Checked, Either, Name, Problem, Under, ensure, limits, plain_word, suggest,
};
use quorumbox_node::NodeId;

use super::network::Host;
use super::places::{self, Regions};
use crate::profile::document::same_name;
use crate::profile::syntax::{Link, Profile, SiteSettings, divide};
use crate::profile::tables::NamedMatrix;

/// Where the clients go if the profile has no `clients`.
pub(super) enum DefaultSites {
    At(NodeId),
    InEachRegion,
}

/// Adds the regions that have clients but are not among `regions`. A link may also name one that
/// has its clients in another of the `run`'s variants.
pub(super) fn add_regions(
    regions: &mut Regions,
    profile: &Profile,
    run: &[Profile],
    tables: &[NamedMatrix],
) -> Checked<()> {
    let network = profile.network();
    let ends = network.iter().flat_map(|network| network.links()).flat_map(Link::names);
    let linked: IndexSet<_> = ends.filter_map(|end| regions.unknown_region(end)).collect();
    let tabled = tables.iter().flat_map(|table| table.matrix.regions());
    let known: IndexSet<_> = linked.iter().copied().chain(tabled).collect();
    let has_other = network.and_then(|network| network.other.as_ref()).is_some_and(Link::has_delay);
    for name in profile.client_names() {
        let Some(region) = regions.unknown_region(name) else { continue };
        let checked = check_region(region, regions, &known, has_other);
        checked.and_then(|()| regions.add_for_clients(region)).under(name).under("clients")?;
    }
    if !linked.is_empty() {
        for name in run.iter().flat_map(Profile::client_names) {
            let is_linked = |region: &&str| linked.iter().any(|end| same_name(end, region));
            if let Some(region) = regions.unknown_region(name).filter(is_linked) {
                regions.add_for_clients(region).under("clients")?;
            }
        }
    }
    Ok(())
}

/// A new region needs links: from a link or table that names it (`known`), or from `other`. Since
/// `other` matches any name, a name that looks like a typo is refused.
fn check_region(
    region: &str,
    regions: &Regions,
    known: &IndexSet<&str>,
    has_other: bool,
) -> Checked<()> {
    if known.iter().any(|known| same_name(known, region)) {
        return Ok(());
    }
    let all: IndexSet<_> = regions.names().chain(known.iter().copied()).collect();
    let near = all.iter().filter(|known| looks_like(region, known));
    let hint = match near.min_by_key(|known| strsim::damerau_levenshtein(region, known)) {
        Some(nearest) => format!("did you mean `{nearest}`?"),
        None if has_other => return Ok(()),
        None => suggest(region, all),
    };
    let fix = "if only clients are there, give its links under `network.links`";
    Err(Problem::new(format!("unknown region `{region}`; {hint} ({fix})")))
}

/// Whether two names differ, punctuation apart, in fewer than a third of their letters, or in one of
/// several.
fn looks_like(a: &str, b: &str) -> bool {
    let [a, b] = [a, b].map(|name| name.to_lowercase().replace(|c: char| !c.is_alphanumeric(), ""));
    let typos = match a.chars().count() {
        0 | 1 => 0,
        letters => ((letters - 1) / 3).max(1),
    };
    strsim::damerau_levenshtein(&a, &b) <= typos
}

pub(super) fn clients(
    profile: &Profile,
    regions: &Regions,
    nodes: &[Node],
    default_sites: DefaultSites,
) -> Checked<Vec<(ClientSite, Host)>> {
    let usual = profile.client.as_ref().and_then(|client| client.talks_to.as_ref());
    let usual = usual.map(|name| talks_to(name, nodes)).transpose();
    let usual = usual.under("talks_to").under("client")?;
    let written = written(profile, nodes, default_sites);
    let most = limits::CLIENT_SITES;
    ensure!((1..=most).contains(&written.len()), at "clients", "name from 1 to the limit of {most} sites");
    let shares = divide(written.iter().map(|(_, site)| site.share)).under("clients")?;
    let mut sites: Vec<(ClientSite, Host)> = Vec::new();
    for ((written, site), share) in written.iter().zip(shares) {
        let resolve = || {
            let (name, node, place) = match regions.spot(written, &[])? {
                Spot::Node(id) => {
                    let place = &nodes[places::check_exists(id, nodes.len())?.position()].place;
                    (id.to_string(), Some(id), place.clone())
                }
                Spot::Place(place) => (place.to_string(), None, place),
            };
            ensure!(sites.iter().all(|(other, _)| other.name != name), "duplicate site; keep one");
            ensure!(share > 0.0, "a site with no share sends nothing; remove it");
            let own = site.talks_to.as_ref().map(|name| talks_to(name, nodes));
            let talks_to = own.transpose().under("talks_to")?.or(usual).unwrap_or(TalksTo::Leader);
            let reads = site.reads.map(|share| share.0);
            let host = Host { node, place: place.clone(), is_client: true };
            Ok((ClientSite { name, place, share, talks_to, reads }, host))
        };
        sites.push(resolve().under(written).under("clients")?);
    }
    Ok(sites)
}

/// Gives each node, and its zone and region, a site that sends no load, unless it has one.
pub(super) fn add_idle(sites: &mut Vec<(ClientSite, Host)>, nodes: &[Node]) {
    for (position, Node { place, .. }) in nodes.iter().enumerate() {
        let (own, region) = (Some(NodeId::at(position)), place.whole_region());
        for (node, place) in [(own, place.clone()), (None, place.clone()), (None, region)] {
            let name = node.map_or_else(|| place.to_string(), |node| node.to_string());
            if sites.iter().all(|(site, _)| site.name != name) {
                let host = Host { node, place: place.clone(), is_client: true };
                let talks_to = TalksTo::Leader;
                sites.push((ClientSite { name, place, share: 0.0, talks_to, reads: None }, host));
            }
        }
    }
}

fn written(
    profile: &Profile,
    nodes: &[Node],
    default_sites: DefaultSites,
) -> Vec<(Name, SiteSettings)> {
    let plain = |name: &str| (Name(name.to_owned()), SiteSettings::default());
    let site = |site: &Option<Either<_, SiteSettings>>| match site {
        Some(Either::Full(site)) => site.clone(),
        Some(Either::Short(share)) => {
            SiteSettings { share: Some(*share), ..SiteSettings::default() }
        }
        None => SiteSettings::default(),
    };
    match (&profile.clients, default_sites) {
        (Some(Either::Short(names)), _) => names.iter().map(|name| plain(&name.0)).collect(),
        (Some(Either::Full(sites)), _) => {
            sites.iter().map(|(name, s)| (name.clone(), site(s))).collect()
        }
        (None, DefaultSites::At(node)) => vec![plain(&node.to_string())],
        (None, DefaultSites::InEachRegion) => {
            Regions::from_places(nodes.iter().map(|node| &node.place)).names().map(plain).collect()
        }
    }
}

fn talks_to(name: &Name, nodes: &[Node]) -> Checked<TalksTo> {
    match (plain_word(&name.0).as_str(), places::node(name)) {
        ("leader", _) => Ok(TalksTo::Leader),
        ("nearest", _) => Ok(TalksTo::Nearest),
        (_, Ok(id)) => {
            let role = nodes[places::check_exists(id, nodes.len())?.position()].role;
            ensure!(
                role != NodeRole::Witness,
                "{id} is a witness, which serves no client; name another node"
            );
            Ok(TalksTo::Member(id))
        }
        _ => {
            let fix = suggest(&name.0, ["leader", "nearest", "a node such as n2"]);
            Err(Problem::new(format!("unknown value `{name}`; {fix}")))
        }
    }
}
