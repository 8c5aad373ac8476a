//! Writes a profile back with every default and derived value spelled out, so that running it
//! repeats a run.

use indexmap::IndexMap;
use quorumbox_model::cell::{Arrivals, Cell, KeyChoice, Load, NodeRole};
use quorumbox_model::plan::{Plan, PlannedCell};
use quorumbox_model::settings::{Checked, Problem, Share, Span};
use serde_json::{Map, Value, json};

use super::document::{self, starts_with, steps};
use super::resolve::{DEFAULT_SIZE, DEFAULT_SYNC, SAME_REGION_RTT, SAME_ZONE_RTT};
use super::variant::Variant;

pub(super) struct Parts<'a> {
    pub(super) plan: &'a Plan,
    pub(super) base: Value,
    pub(super) outline: &'a Value,
    pub(super) variants: &'a [Variant],
    /// For each cell, the position of its variant.
    pub(super) of_variant: &'a [usize],
    pub(super) tables: Map<String, Value>,
    /// Whether the run has other sizes than its profile was written for.
    pub(super) resized: bool,
}

type Settings = Vec<(&'static str, Value)>;

pub(super) fn yaml(parts: Parts<'_>) -> Checked<String> {
    let Parts { plan, mut base, outline, variants, of_variant, tables, resized } = parts;
    // For each cell, those of its settings that its variant of `base` leaves out.
    let omitted = |base: &Value,
                   settings: fn(&PlannedCell) -> Settings|
     -> Checked<Vec<Settings>> {
        let trees: Vec<_> =
            variants.iter().map(|variant| variant.apply(base)).collect::<Checked<_>>()?;
        let cells = plan.cells.iter().zip(of_variant).map(|(cell, &variant)| {
            let absent =
                |(key, _): &(&str, Value)| document::get(&trees[variant], &steps(key)).is_none();
            settings(cell).into_iter().filter(absent).collect()
        });
        Ok(cells.collect())
    };
    let mut agreed = IndexMap::<&str, Option<Value>>::new();
    if document::get(&base, &["placements"]).is_none() {
        agreed.insert("sizes", Some(json!([DEFAULT_SIZE])));
    }
    let first_full = |planned: &PlannedCell| planned.cell.members(&[NodeRole::Full])[0];
    let leader = Some(first_full(&plan.cells[0]))
        .filter(|&leader| plan.cells.iter().all(|planned| first_full(planned) == leader));
    agreed.extend([
        ("system", Some(json!(quorumbox_systems::default().name()))),
        ("leader", leader.map(|leader| json!(leader.to_string()))),
    ]);
    for (key, value) in
        omitted(&base, |cell| [derived(cell), defaults(cell)].concat())?.into_iter().flatten()
    {
        agreed.entry(key).or_insert_with(|| Some(value.clone())).take_if(|first| *first != value);
    }
    // A lowered rate goes under `derived`, so that a rerun still knows that it was lowered.
    if plan.cells.iter().any(|planned| planned.cell.workload.rate_lowered) {
        agreed.shift_remove("workload.rate");
    }
    // One system's default budget must not become another's.
    let mut trials = plan.cells.iter().filter_map(|planned| planned.cell.failover.as_ref());
    if trials.any(|failover| failover.budget.is_none()) {
        agreed.shift_remove("failover.budget");
    }
    for (key, value) in agreed {
        if let Some(value) = value.filter(|_| can_hold(&base, variants, &steps(key))) {
            document::set(&mut base, &steps(key), value)?;
        }
    }
    let by_cell =
        plan.cells.iter().zip(omitted(&base, derived)?).filter(|(_, own)| !own.is_empty());
    let by_cell: Map<_, _> = by_cell
        .map(|(planned, own)| (planned.cell.name.dir.clone(), Value::from_iter(own)))
        .collect();

    let mut all = Map::new();
    all.insert("name".into(), json!(plan.name));
    all.extend(plan.description.iter().map(|text| ("description".into(), json!(text))));
    all.insert("seed".into(), json!(plan.seed));
    all.extend(
        base.as_object().into_iter().flatten().map(|(key, value)| (key.clone(), value.clone())),
    );
    all.extend(
        ["cases", "sweep"]
            .into_iter()
            .filter_map(|key| Some((key.into(), outline.get(key)?.clone()))),
    );
    all.extend((!tables.is_empty()).then(|| ("tables".into(), tables.into())));
    all.extend((resized || !by_cell.is_empty()).then(|| ("derived".into(), by_cell.into())));
    let text = serde_yaml::to_string(&all).map_err(Problem::new)?;
    Ok(format!(
        "# Every value of one run. `quorumbox run` on this file repeats it,\n# given the same --engine and --repeat.\n{text}"
    ))
}

/// Whether a value can go into the base without changing what any variant means.
fn can_hold(base: &Value, variants: &[Variant], path: &[String]) -> bool {
    // A `failover` section is itself the request for trials.
    let section = document::get(base, &path[..1]).map_or(path[0] != "failover", Value::is_object);
    let mut changes = variants.iter().flat_map(|variant| &variant.changes);
    let changed_inside =
        changes.any(|change| change.path.len() > path.len() && starts_with(&change.path, path));
    section && !changed_inside && document::get(base, path).is_none()
}

/// The settings whose defaults depend on the set-up.
fn derived(PlannedCell { cell, system, .. }: &PlannedCell) -> Settings {
    let mut settings = system.settings().derived;
    settings.extend([
        ("client.deadline", Span(cell.client.deadline).into()),
        ("client.attempt_timeout", Span(cell.client.attempt_timeout).into()),
        ("client.backoff", Span(cell.client.backoff).into()),
        ("workload.warmup", Span(cell.workload.warmup).into()),
    ]);
    if cell.workload.rate_lowered {
        settings.push(("workload.rate", json!(cell.workload.rate())));
    }
    if let Some(failover) = &cell.failover {
        settings.push(("failover.rate", json!(failover.per_second)));
        settings.push(("failover.give_up_after", Span(failover.give_up_after).into()));
        settings.extend(failover.budget.map(|budget| ("failover.budget", Span(budget).into())));
    }
    settings
}

/// The other settings that have a default. A value matters only where the profile gives none.
fn defaults(PlannedCell { cell, system, availabilities: up, .. }: &PlannedCell) -> Settings {
    let sites: Vec<_> = cell.topology.clients.iter().map(|site| &site.name).collect();
    let mut settings = vec![
        ("disk.fsync", Span(DEFAULT_SYNC).into()),
        ("clients", json!(sites)),
        ("client.retry", json!(cell.client.retry)),
        ("client.talks_to", json!("leader")),
        (
            "availability",
            json!({"node": Share(up.node).to_string(), "zone": Share(up.zone).to_string(), "region": Share(up.region).to_string()}),
        ),
    ];
    if !cell.topology.direct {
        settings.push(("network.same_zone", json!({"rtt": Span(SAME_ZONE_RTT).to_string()})));
        settings.push(("network.same_region", json!({"rtt": Span(SAME_REGION_RTT).to_string()})));
    }
    if let Some(failover) = &cell.failover {
        settings.push(("failover.trials", json!(failover.trials)));
        settings.push(("failover.fault", json!(failover.fault)));
        settings.push(("failover.target", json!("leader")));
    }
    [settings, system.settings().others, workload(cell)].concat()
}

fn workload(Cell { workload, .. }: &Cell) -> Settings {
    let load = match workload.load {
        Load::Open { per_second, arrivals } => vec![
            ("workload.rate", json!(per_second)),
            (
                "workload.arrivals",
                json!(if arrivals == Arrivals::Even { "even" } else { "poisson" }),
            ),
        ],
        Load::Closed { in_flight } => vec![("workload.in_flight", json!(in_flight))],
    };
    let key_choice =
        if workload.key_choice == KeyChoice::Sequential { "sequential" } else { "uniform" };
    let mix = vec![
        ("workload.duration", Span(workload.duration).into()),
        ("workload.reads", Share(workload.reads).into()),
        ("workload.cas", Share(workload.cas).into()),
        ("workload.deletes", Share(workload.deletes).into()),
        ("workload.keys", json!(workload.keys)),
        ("workload.key_choice", json!(key_choice)),
        ("workload.value_size", json!(workload.value_size)),
    ];
    [load, mix].concat()
}
