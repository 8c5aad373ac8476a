//! From a profile's tree to the plan of a run: every variant, crossed with its sizes and systems.

use std::collections::{BTreeMap, BTreeSet};

use indexmap::{IndexMap, IndexSet};
use quorumbox_model::cell::{CellName, Topology};
use quorumbox_model::ideal::{Pace, Quantiles};
use quorumbox_model::plan::{Plan, PlannedCell};
use quorumbox_model::settings::{Checked, Name, Under, ensure, limits, read};
use serde_json::{Map, Value};

use super::document::{self, steps};
use super::rates::{self, Omitted};
use super::resolve::{Resolver, RunSettings, Shape};
use super::resolved;
use super::source::EditedProfile;
use super::syntax::{Outline, Profile};
use super::tables::Tables;
use super::variant::{OUTLINE_KEYS, Variant, check_total_values, values_in};

const DEFAULT_SEED: u64 = 1;

/// A cell whose timeouts are yet to be derived.
struct Draft {
    variant: usize,
    shape: Shape,
    topology: Topology,
    credits: Vec<String>,
}

pub(super) fn plan(edited: &EditedProfile<'_>) -> Checked<Plan> {
    let mut base = edited.tree.clone();
    let taken = OUTLINE_KEYS
        .iter()
        .filter_map(|&key| Some((key.to_owned(), document::take(&mut base, key)?)));
    let written = Value::from(taken.collect::<Map<_, _>>());
    let outline: Outline = read(&written)?;
    let variants = Variant::all(&written)?;
    let changed: usize = variants.iter().map(Variant::weight).sum();
    check_total_values(variants.len() * values_in(&base) + changed)?;
    let mut expansion =
        Expansion { edited, base, tables: Tables::new(&outline)?, outline, variants };

    let profiles = expansion.variants.iter().map(|variant| {
        Profile::read(variant.apply(&expansion.base)?).map_err(|problem| variant.locate(problem))
    });
    let profiles: Vec<Profile> = profiles.collect::<Checked<_>>()?;
    let resolvers = (0..profiles.len())
        .map(|variant| expansion.resolver(variant, &profiles[variant], &profiles));
    let resolvers: Vec<_> = resolvers.collect::<Checked<_>>()?;
    let drafts = expansion.drafts(&resolvers)?;
    let sources = expansion.sources(&drafts, &resolvers)?;
    let of_variant: Vec<_> = drafts.iter().map(|draft| draft.variant).collect();
    let cells = expansion.cells(drafts, &profiles, &resolvers)?;
    for (planned, &variant) in cells.iter().zip(&of_variant) {
        let checked = rates::check_size(&planned.cell).under("workload");
        checked.map_err(|problem| expansion.variants[variant].locate(problem))?;
    }

    let Expansion { base, outline, variants, tables, .. } = expansion;
    let regions: IndexSet<_> =
        resolvers.iter().flat_map(|resolver| resolver.regions.names()).collect();
    let mut plan = Plan {
        name: outline.name.map_or_else(|| edited.source.name.clone(), |name| name.0),
        description: outline.description,
        sources,
        swept: variants[0].swept().iter().map(|change| change.path.join(".")).collect(),
        seed: outline.seed.unwrap_or(DEFAULT_SEED),
        resolved_yaml: String::new(),
        cells,
    };
    plan.resolved_yaml = resolved::yaml(resolved::Parts {
        plan: &plan,
        base,
        outline: &written,
        variants: &variants,
        of_variant: &of_variant,
        tables: tables.to_embed(&Vec::from_iter(regions)),
        resized: edited.resized() || outline.derived.is_some(),
    })?;
    Ok(plan)
}

struct Expansion<'a> {
    edited: &'a EditedProfile<'a>,
    /// The profile without its outline.
    base: Value,
    outline: Outline,
    variants: Vec<Variant>,
    tables: Tables,
}

impl Expansion<'_> {
    fn resolver<'p>(
        &mut self,
        variant: usize,
        profile: &'p Profile,
        all: &[Profile],
    ) -> Checked<Resolver<'p>> {
        let tables = self.tables.of(profile, &self.edited.source.folder);
        tables
            .and_then(|tables| Resolver::new(profile, all, tables))
            .map_err(|p| self.variants[variant].locate(p))
    }

    fn drafts(&self, resolvers: &[Resolver<'_>]) -> Checked<Vec<Draft>> {
        let mut shapes = Vec::new();
        for (index, (variant, resolver)) in self.variants.iter().zip(resolvers).enumerate() {
            let own = resolver.shapes().map_err(|problem| variant.locate(problem))?;
            shapes.extend(own.into_iter().map(|shape| (index, shape)));
            let most = limits::CELLS;
            ensure!(
                shapes.len() <= most,
                "past the limit of {most} cells; use fewer cases, swept values or sizes"
            );
        }
        let mut links = 0;
        let drafts = shapes.into_iter().map(|(variant, shape)| {
            let (topology, credits) = resolvers[variant]
                .topology(&shape, self.edited.clients_everywhere)
                .map_err(|p| self.variants[variant].locate(p))?;
            links += topology.links.len().pow(2);
            let most = limits::LINKS;
            ensure!(links <= most, "past the limit of {most} links in all cells; split the run");
            Ok(Draft { variant, shape, topology, credits })
        });
        let drafts: Vec<_> = drafts.collect::<Checked<_>>()?;
        // A run of only some of a profile's sizes, or a rerun of one, may lack nodes that the
        // profile names.
        if !self.edited.resized() && self.outline.derived.is_none() {
            let largest = drafts.iter().map(|draft| draft.topology.nodes.len()).max().unwrap_or(0);
            for (variant, resolver) in self.variants.iter().zip(resolvers) {
                resolver.check_named_nodes(largest).map_err(|problem| variant.locate(problem))?;
            }
        }
        Ok(drafts)
    }

    /// The sources that the cells' round trips came from. A source that no variant can use is an
    /// error.
    fn sources(&self, drafts: &[Draft], resolvers: &[Resolver<'_>]) -> Checked<Vec<String>> {
        let credits: IndexSet<_> = drafts.iter().flat_map(|draft| draft.credits.clone()).collect();
        let mut named = IndexMap::<&str, Checked<()>>::new();
        for (variant, resolver) in self.variants.iter().zip(resolvers) {
            for (name, gives) in resolver.sources(&credits) {
                if gives.is_ok() || !named.contains_key(name) {
                    named.insert(name, gives.map_err(|problem| variant.locate(problem)));
                }
            }
        }
        named.into_values().collect::<Checked<()>>()?;
        Ok(credits.into_iter().collect())
    }

    fn cells(
        &mut self,
        drafts: Vec<Draft>,
        profiles: &[Profile],
        resolvers: &[Resolver<'_>],
    ) -> Checked<Vec<PlannedCell>> {
        let families: Vec<_> = self.variants.iter().map(Variant::family).collect();
        let mut paces = BTreeMap::<&str, Pace>::new();
        let mut quantiles = Quantiles::default();
        for draft in &drafts {
            let pace = paces.entry(&families[draft.variant]).or_default();
            let value_bytes = resolvers[draft.variant].value_bytes();
            *pace = pace.max(Pace::of(&draft.topology, value_bytes, &mut quantiles));
        }
        let election_defaults =
            drafts.iter().find_map(|draft| draft.shape.system.election_defaults);
        let (seed, declared) = (self.outline.seed.unwrap_or(DEFAULT_SEED), &self.edited.declared);
        let (mut dirs, mut faults) = (BTreeSet::new(), 0);
        let cells = drafts.into_iter().map(|Draft { variant, shape, topology, .. }| {
            let name = cell_name(&self.variants[variant], &shape, &profiles[variant], &mut dirs);
            let shared = RunSettings { pace: paces[families[variant].as_str()], election_defaults, seed, declared };
            let pinned = self.pinned(variant, &name.dir)?;
            let cell = match &pinned {
                Some(profile) => self.resolver(variant, profile, profiles)?.cell(&shape, name, topology, shared),
                None => resolvers[variant].cell(&shape, name, topology, shared),
            };
            let cell = cell.map_err(|problem| self.variants[variant].locate(problem))?;
            faults += cell.cell.faults.len();
            let most = limits::FAULTS_IN_ALL;
            ensure!(faults <= most, at "faults", "past the limit of {most} faults in all cells; split the run");
            Ok((cell, Omitted::in_profile(&profiles[variant], pinned.as_ref())))
        });
        let mut cells: Vec<_> = cells.collect::<Checked<_>>()?;
        rates::fit(&mut cells, &mut quantiles);
        Ok(cells.into_iter().map(|(cell, _)| cell).collect())
    }

    /// The variant with the values that an earlier run derived for this cell, if there are any.
    fn pinned(&self, variant: usize, dir: &str) -> Checked<Option<Profile>> {
        let Some(values) = self.outline.derived.as_ref().and_then(|derived| derived.get(dir))
        else {
            return Ok(None);
        };
        let pin = |values: &IndexMap<String, Name>| {
            let mut tree = self.variants[variant].apply(&self.base)?;
            for (key, value) in values {
                if document::get(&tree, &steps(key)).is_none() {
                    document::set(&mut tree, &steps(key), value.0.clone().into())?;
                }
            }
            Profile::read(tree).map(Some)
        };
        pin(values).under(dir).under("derived")
    }
}

fn cell_name(
    variant: &Variant,
    shape: &Shape,
    profile: &Profile,
    taken: &mut BTreeSet<String>,
) -> CellName {
    let mut parts = vec![shape.system.name().to_owned()];
    parts.push(shape.placement.clone().unwrap_or_else(|| format!("n{}", shape.places.len())));
    parts.extend(variant.case.clone());
    parts.extend(variant.swept().iter().map(|change| change.value.to_string()));
    parts.extend(
        shape.leader.filter(|_| shape.each_leader).map(|leader| format!("leader-{leader}")),
    );
    CellName {
        dir: unique_folder(&parts.join("-"), taken),
        placement: shape.placement.clone(),
        case: variant.case.clone(),
        note: profile.note.clone(),
        settings: variant.settings().collect(),
    }
}

/// Lower-case ASCII, so that names stay apart on a file system that folds case or accents.
fn unique_folder(name: &str, taken: &mut BTreeSet<String>) -> String {
    const LONGEST: usize = 60;
    let name = name.to_lowercase().replace("..", "-").replace('.', "_");
    let words = name
        .split(|c: char| !c.is_ascii_alphanumeric() && c != '_')
        .filter(|word| !word.is_empty());
    let mut plain = words.collect::<Vec<_>>().join("-");
    plain.truncate(LONGEST);
    let numbered = (2..).map(|number| format!("{plain}-{number}"));
    let mut candidates = [plain.clone()].into_iter().chain(numbered);
    candidates.find(|name| taken.insert(name.clone())).expect("numbers do not run out")
}
