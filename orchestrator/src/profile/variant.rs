//! Cases and sweeps: each combination of them is a variant of the profile.

use quorumbox_model::settings::{Checked, Problem, Under, ensure, excerpt, limits, plain_word};
use serde_json::{Map, Value};

use super::document::{self, steps};

/// The keys of [`Outline`](super::syntax::Outline).
pub(super) const OUTLINE_KEYS: [&str; 7] =
    ["name", "description", "seed", "cases", "sweep", "tables", "derived"];

/// A new value for a key.
#[derive(Clone, Debug)]
pub(super) struct Change {
    pub(super) path: Vec<String>,
    pub(super) value: Value,
    /// The path at which the profile writes this change.
    pub(super) written_at: Vec<String>,
}

/// The key that cannot be set together with this one.
pub(super) fn conflicting_key(key: &str) -> Option<&'static str> {
    match plain_word(key).as_str() {
        "sizes" => Some("placements"),
        "placements" => Some("sizes"),
        _ => None,
    }
}

impl Change {
    pub(super) fn apply(&self, tree: &mut Value) -> Checked<()> {
        if let Some(conflicting_key) =
            conflicting_key(&self.path[0]).filter(|_| !self.value.is_null())
        {
            document::take(tree, conflicting_key);
        }
        document::set(tree, &self.path, self.value.clone())
    }

    fn is_under(&self, keys: &[&str]) -> bool {
        keys.contains(&plain_word(&self.path[0]).as_str())
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Variant {
    pub(super) case: Option<String>,
    /// The case's, then the sweep's.
    pub(super) changes: Vec<Change>,
    /// How many of the changes are the sweep's.
    swept: usize,
}

impl Variant {
    /// By case, then by swept value, the last key changing fastest.
    pub(super) fn all(outline: &Value) -> Checked<Vec<Self>> {
        let section =
            |key| document::get(outline, &[key]).and_then(Value::as_object).into_iter().flatten();
        let (mut variants, most) = (Vec::new(), limits::CHANGES);
        ensure!(section("sweep").count() <= most, at "sweep", "past the limit of {most} keys");
        for (name, keys) in section("cases") {
            let keys = keys.as_object().into_iter().flatten();
            let fits = keys.clone().count() <= most;
            ensure!(fits, at "cases", "`{}` is past the limit of {most} keys", excerpt(name));
            let changes = keys.map(|(key, value)| change(key, value, &["cases", name, key]));
            variants.push(Self {
                case: Some(name.trim().to_owned()),
                changes: changes.collect::<Checked<_>>()?,
                swept: 0,
            });
        }
        let most = limits::CELLS;
        ensure!(variants.len() <= most, at "cases", "past the limit of {most} cells");
        variants.resize_with(variants.len().max(1), Self::default);
        for (key, values) in section("sweep") {
            let values = swept_values(values).under(key).under("sweep")?;
            let fits = variants.len() * values.len() <= most;
            ensure!(fits, at "sweep", "past the limit of {most} cells; sweep fewer values");
            let heaviest = values.iter().map(values_in).max().unwrap_or(0);
            check_total_values(
                variants.iter().map(|variant| (variant.weight() + heaviest) * values.len()).sum(),
            )?;
            let swept = values
                .iter()
                .enumerate()
                .map(|(i, value)| change(key, value, &["sweep", key, &i.to_string()]));
            let swept: Vec<_> = swept.collect::<Checked<_>>()?;
            variants = variants
                .iter()
                .flat_map(|variant| swept.iter().map(|change| variant.with(change)))
                .collect();
        }
        Ok(variants)
    }

    /// How many values its changes hold, counted as in [`values_in`].
    pub(super) fn weight(&self) -> usize {
        self.changes.iter().map(|change| change.path.len() + values_in(&change.value)).sum()
    }

    fn with(&self, swept: &Change) -> Self {
        let changes = self.changes.iter().chain([swept]).cloned().collect();
        Self { case: self.case.clone(), changes, swept: self.swept + 1 }
    }

    pub(super) fn apply(&self, base: &Value) -> Checked<Value> {
        let mut tree = base.clone();
        for change in &self.changes {
            let applied = change.apply(&mut tree);
            applied.map_err(|problem| Problem { path: change.written_at.clone(), ..problem })?;
        }
        Ok(tree)
    }

    /// The overridden values that change the set-up, by dotted key.
    pub(super) fn settings(&self) -> impl Iterator<Item = (String, Value)> {
        let set_up =
            self.changes.iter().filter(|change| !change.is_under(&["note", "published", "expect"]));
        set_up.map(|change| (change.path.join("."), change.value.clone()))
    }

    pub(super) fn swept(&self) -> &[Change] {
        &self.changes[self.changes.len() - self.swept..]
    }

    /// Equal for variants that differ only in size, placement, leader or system.
    pub(super) fn family(&self) -> String {
        const APART: [&str; 7] =
            ["sizes", "placements", "leader", "system", "note", "published", "expect"];
        let shared = self.changes.iter().filter(|change| !change.is_under(&APART));
        let mut shared: Map<_, _> =
            shared.map(|change| (change.path.join("."), change.value.clone())).collect();
        shared.sort_keys();
        Value::from(shared).to_string()
    }

    /// Points a problem at the case or the sweep that set its key.
    pub(super) fn locate(&self, problem: Problem) -> Problem {
        let change = document::last_to_touch(&problem.path, &self.changes, |change| &change.path);
        match (change, &self.case) {
            (Some(change), _) => {
                let rest = problem.path.iter().skip(change.path.len());
                Problem { path: change.written_at.iter().chain(rest).cloned().collect(), ..problem }
            }
            (None, Some(case)) => Problem {
                message: format!("{} (in case {})", problem.message, excerpt(case)),
                ..problem
            },
            (None, None) => problem,
        }
    }
}

fn change(key: &str, value: &Value, written_at: &[&str]) -> Checked<Change> {
    let written_at: Vec<_> = written_at.iter().map(|step| step.to_string()).collect();
    let change = Change { path: steps(key), value: value.clone(), written_at };
    if change.is_under(&OUTLINE_KEYS) {
        let fix =
            "this holds for the whole run; move it to the top (a case's own words go in `note`)";
        return Err(Problem { path: change.written_at, message: fix.to_owned() });
    }
    Ok(change)
}

fn swept_values(values: &Value) -> Checked<&[Value]> {
    let values = values.as_array().map_or(&[][..], Vec::as_slice);
    ensure!(!values.is_empty(), "list the values to try, as in [0%, 1%]");
    document::check_distinct(values).map(|()| values)
}

/// Refuses a profile whose copies, one for each variant, would be too large together.
pub(super) fn check_total_values(values: usize) -> Checked<()> {
    let most = limits::VALUES_IN_ALL;
    ensure!(
        values <= most,
        "with its cases and sweep, past the limit of {most} values; split the run"
    );
    Ok(())
}

/// The size of a tree, in values. Every 32 bytes of text count as one more.
pub(super) fn values_in(tree: &Value) -> usize {
    1 + match tree {
        Value::Array(items) => items.iter().map(values_in).sum(),
        Value::Object(map) => {
            map.iter().map(|(key, value)| key.len() / 32 + values_in(value)).sum()
        }
        Value::String(text) => text.len() / 32,
        _ => 0,
    }
}
