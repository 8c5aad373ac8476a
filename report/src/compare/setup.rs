//! The settings in which runs differ.

use indexmap::{IndexMap, IndexSet};
use quorumbox_model::exit::Error;
use quorumbox_model::results::{Run, leaves};
use serde_json::Value;

use crate::dataset::plain;

/// The parts of a profile that have no effect on what is measured.
const NOT_SET_UP: [&str; 3] = ["name", "description", "expect"];

/// Each setting that differs, with its value in each run.
pub(super) fn differing(runs: &[Run]) -> Result<IndexMap<String, Vec<Option<String>>>, Error> {
    let settings = runs.iter().map(settings).collect::<Result<Vec<_>, _>>()?;
    let keys: IndexSet<_> = settings.iter().flat_map(IndexMap::keys).collect();
    let values =
        |key: &String| (key.clone(), settings.iter().map(|run| run.get(key).cloned()).collect());
    let mut setup: IndexMap<_, Vec<_>> = keys.into_iter().map(values).collect();
    setup.retain(|_, values| values.iter().any(|value| *value != values[0]));
    Ok(setup)
}

/// Every value of a run's profile by its dotted key, and how it was run.
fn settings(run: &Run) -> Result<IndexMap<String, String>, Error> {
    let profile: Value = serde_yaml::from_str(&run.profile).map_err(|cause| {
        let path = run.path.display();
        Error::bad_input(anyhow::anyhow!("the profile in {path} is damaged: {cause}"))
    })?;
    let mut settings = IndexMap::new();
    if let Some(info) = &run.summary.run {
        let facts = [
            ("engine", Some(info.engine.to_string())),
            ("seed", Some(info.seed.to_string())),
            ("quorumbox version", Some(info.version.clone())),
            ("result format", Some(run.stored_format.to_string())),
            ("host", info.host.clone()),
            ("congestion control", info.congestion_control.clone()),
        ];
        settings
            .extend(facts.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))));
    }
    settings.extend(run.summary.cells.iter().filter_map(|cell| {
        let version = cell.measured.as_ref()?.server.as_ref()?.version.clone()?;
        Some((format!("{} version", cell.system), version))
    }));
    leaves(String::new(), &profile, &mut |key, value| {
        if key.ends_with(".bandwidth") {
            let whom =
                if run.stored_format == 1 { "one pair of hosts" } else { "all who cross the line" };
            settings.insert("who shares a bandwidth".to_owned(), whom.to_owned());
        }
        let section = key.split('.').next().unwrap_or_default();
        if !NOT_SET_UP.contains(&section) && !value.is_null() {
            settings.entry(key).or_insert_with(|| plain(value));
        }
    });
    Ok(settings)
}
