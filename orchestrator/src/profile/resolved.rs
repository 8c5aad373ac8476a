//! Writes a profile back with every default and derived value spelled out, so that running it
//! repeats a run.

use std::time::Duration;

use indexmap::IndexMap;
use serde_json::{Map, Value, json};

use super::document::{self, starts_with, steps};
use super::error::{Checked, Problem};
use super::resolve::{DEFAULT_SIZE, DEFAULT_SYNC, SAME_REGION_RTT, SAME_ZONE_RTT};
use super::syntax::Level;
use super::units::{Share, Span};
use super::variant::Variant;
use super::{Plan, PlannedCell};
use crate::cell::{Arrivals, Cell, KeyChoice, Load, System};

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
    let unsaid = |base: &Value, settings: fn(&PlannedCell) -> Settings| -> Checked<Vec<Settings>> {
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
    agreed.extend([("system", Some(json!("raft"))), ("leader", Some(json!("n1")))]);
    for (key, value) in
        unsaid(&base, |cell| [derived(cell), defaults(cell)].concat())?.into_iter().flatten()
    {
        agreed.entry(key).or_insert_with(|| Some(value.clone())).take_if(|first| *first != value);
    }
    // Among the derived values, a lowered rate is still known for one when the run is repeated.
    if plan.cells.iter().any(|planned| planned.cell.workload.rate_lowered) {
        agreed.shift_remove("workload.rate");
    }
    for (key, value) in agreed {
        if let Some(value) = value.filter(|_| can_hold(&base, variants, &steps(key))) {
            document::set(&mut base, &steps(key), value)?;
        }
    }
    let by_cell = plan.cells.iter().zip(unsaid(&base, derived)?).filter(|(_, own)| !own.is_empty());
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

fn span(time: Duration) -> Value {
    Span(time).to_string().into()
}

fn share(share: f64) -> Value {
    Share(share).to_string().into()
}

/// The settings whose defaults depend on the set-up.
fn derived(PlannedCell { cell, .. }: &PlannedCell) -> Settings {
    let timeout = &cell.raft.election_timeout;
    let mut settings = vec![
        ("raft.election_timeout", format!("{}..{}", Span(timeout.start), Span(timeout.end)).into()),
        ("raft.heartbeat", span(cell.raft.heartbeat)),
        ("client.deadline", span(cell.patience.deadline)),
        ("client.attempt_timeout", span(cell.patience.attempt_timeout)),
        ("client.backoff", span(cell.patience.backoff)),
        ("workload.warmup", span(cell.workload.warmup)),
    ];
    if cell.workload.rate_lowered {
        settings.push(("workload.rate", json!(cell.workload.rate())));
    }
    if let System::Leaderless(store) = &cell.system {
        settings.push(("leaderless.replica_timeout", span(store.replica_timeout)));
    }
    if let Some(failover) = &cell.failover {
        settings.push(("failover.rate", json!(failover.per_second)));
        settings.push(("failover.give_up_after", span(failover.give_up_after)));
    }
    settings
}

/// The other settings that have a default. A value matters only where the profile gives none.
fn defaults(PlannedCell { cell, availabilities: up, .. }: &PlannedCell) -> Settings {
    let sites: Vec<_> = cell.topology.clients.iter().map(|site| &site.name).collect();
    let mut settings = vec![
        ("disk.fsync", span(DEFAULT_SYNC)),
        ("clients", json!(sites)),
        ("client.retry", json!(cell.patience.retry)),
        ("client.talks_to", json!("leader")),
        (
            "availability",
            json!({"node": share(up.node), "zone": share(up.zone), "region": share(up.region)}),
        ),
    ];
    if !cell.topology.direct {
        settings.push(("network.same_zone", json!({"rtt": span(SAME_ZONE_RTT)})));
        settings.push(("network.same_region", json!({"rtt": span(SAME_REGION_RTT)})));
    }
    if let Some(failover) = &cell.failover {
        settings.push(("failover.trials", json!(failover.trials)));
        settings.push(("failover.fault", json!(failover.fault)));
        settings.push(("failover.target", json!("leader")));
    }
    [settings, system(cell), workload(cell)].concat()
}

fn system(cell: &Cell) -> Settings {
    let off_or = |time: Option<Duration>| time.map_or(json!("off"), span);
    let raft = &cell.raft;
    match &cell.system {
        System::Leaderless(store) => vec![
            ("leaderless.replicas", json!(store.replicas)),
            ("leaderless.w", Level(store.w).written()),
            ("leaderless.r", Level(store.r).written()),
            ("leaderless.coordinator", json!(store.coordinator)),
            ("leaderless.versions", json!(store.versions)),
            ("leaderless.read_repair", json!(store.read_repair)),
            ("leaderless.abd", json!(store.abd)),
            ("leaderless.sloppy", json!(store.sloppy)),
            ("leaderless.hints", off_or(store.hints)),
            ("leaderless.anti_entropy", off_or(store.anti_entropy)),
            ("leaderless.tombstone_grace", span(store.tombstone_grace)),
            ("leaderless.hedge", off_or(store.hedge)),
            ("leaderless.virtual_nodes", json!(store.virtual_nodes)),
        ],
        _ => vec![
            ("raft.pre_vote", json!(raft.pre_vote)),
            ("raft.check_quorum", json!(raft.check_quorum)),
            ("raft.reads", json!(raft.reads)),
            ("raft.max_clock_drift", share(raft.max_clock_drift)),
            ("raft.batching", json!(raft.batching)),
            ("raft.pipelining", json!(raft.pipelining)),
            ("raft.max_batch_entries", json!(raft.max_batch_entries)),
            ("raft.snapshot_entries", json!(raft.snapshot_entries)),
            ("raft.snapshot_chunk_bytes", json!(raft.snapshot_chunk_bytes)),
            ("raft.max_sessions", json!(raft.max_sessions)),
            ("raft.max_backlog", json!(raft.max_backlog)),
        ],
    }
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
        ("workload.duration", span(workload.duration)),
        ("workload.reads", share(workload.reads)),
        ("workload.cas", share(workload.cas)),
        ("workload.deletes", share(workload.deletes)),
        ("workload.keys", json!(workload.keys)),
        ("workload.key_choice", json!(key_choice)),
        ("workload.value_size", json!(workload.value_size)),
    ];
    [load, mix].concat()
}
