//! A profile's text with the command line's changes, and the line or argument that set each key.

use std::path::{Path, PathBuf};

use quorumbox_model::settings::{Problem, excerpt, same_word};
use quorumbox_systems::Declared;
use serde_json::Value;

use super::document::{self, starts_with, steps};
use super::variant::{Change, conflicting_key};
use super::{Overrides, ProfileError, read_text, yaml};

/// Where a profile's text came from.
#[derive(Clone, Debug)]
pub(super) struct Source {
    /// What results call the profile, unless it names itself.
    pub(super) name: String,
    /// What messages call it.
    pub(super) file: String,
    /// Where the files that it names are.
    pub(super) folder: PathBuf,
    pub(super) text: String,
}

impl Source {
    /// A profile that does not come from a file.
    pub(super) fn text(name: &str, text: &str) -> Self {
        Self { name: name.into(), file: name.into(), folder: PathBuf::new(), text: text.into() }
    }

    pub(super) fn read(path: &Path) -> Result<Self, ProfileError> {
        Ok(Self {
            name: excerpt(&path.file_stem().unwrap_or_default().to_string_lossy()),
            file: path.display().to_string(),
            folder: path.parent().unwrap_or(path).to_owned(),
            text: read_text(path)?,
        })
    }

    fn error(&self, line: Option<usize>, message: impl std::fmt::Display) -> ProfileError {
        let line = line.map_or(String::new(), |line| format!(":{line}"));
        ProfileError::new(format!("{}{line}", self.file), message)
    }
}

/// A profile's tree, with what the command line changed in it.
pub(super) struct EditedProfile<'a> {
    pub(super) source: &'a Source,
    pub(super) tree: Value,
    pub(super) clients_everywhere: bool,
    pub(super) declared: Declared,
    /// Each changed key, with the argument that changed it.
    edits: Vec<(Vec<String>, String)>,
}

impl<'a> EditedProfile<'a> {
    pub(super) fn new(source: &'a Source, overrides: &Overrides) -> Result<Self, ProfileError> {
        let tree = yaml::parse(&source.text).map_err(|bad| source.error(bad.line, bad.message))?;
        if !tree.is_object() {
            let fix = "not a profile, which has keys such as `regions` and `sizes`; \
                       `quorumbox profiles 3-regions` prints one to start from";
            return Err(source.error(None, fix));
        }
        let (clients_everywhere, declared) =
            (overrides.clients_everywhere, overrides.declared.clone());
        let mut edited = Self { source, tree, clients_everywhere, declared, edits: Vec::new() };
        for setting in &overrides.set {
            let argument = format!("--set {}", excerpt(setting));
            let bad = |message: &str| ProfileError::new(&argument, message);
            let (key, text) = setting
                .split_once('=')
                .ok_or_else(|| bad("write KEY=YAML, as in workload.rate=200"))?;
            let value = yaml::parse(text).map_err(|malformed| bad(&malformed.message))?;
            edited.set(key, value, argument)?;
        }
        if !overrides.sizes.is_empty() {
            edited.keep_sizes(&overrides.sizes)?;
        }
        if !overrides.systems.is_empty() {
            let names: Vec<_> = overrides.systems.iter().map(|system| system.name()).collect();
            edited.remove_from_cases("system");
            edited.set("system", names.into(), "--system".to_owned())?;
        }
        if let Some(seed) = overrides.seed {
            edited.set("seed", seed.into(), "--seed".to_owned())?;
        }
        Ok(edited)
    }

    /// Whether the command line chose the cluster's nodes.
    pub(super) fn resized(&self) -> bool {
        self.edits.iter().any(|(path, _)| conflicting_key(&path[0]).is_some())
    }

    /// Sets a key for the whole run. A swept key stops being swept, and a case's own value stays.
    fn set(&mut self, key: &str, value: Value, argument: String) -> Result<(), ProfileError> {
        let path = self.path(key);
        let shadows = |keys: &Value| {
            let mut keys = keys.as_object().into_iter().flatten();
            keys.any(|(key, _)| starts_with(&path, &steps(key)))
        };
        if let Some(Value::Object(sweep)) = self.tree.get_mut("sweep") {
            sweep
                .retain(|key, _| !starts_with(&steps(key), &path) || steps(key).len() > path.len());
        }
        let cases =
            self.tree.get("cases").and_then(Value::as_object).filter(|cases| !cases.is_empty());
        if cases.is_some_and(|cases| cases.values().all(shadows))
            || self.tree.get("sweep").is_some_and(shadows)
        {
            let fix = format!(
                "the cases or the sweep replace this in every cell; change it there, as in \
                 --set cases.NAME.{key}=..., or drop them with --set cases= or --set sweep="
            );
            return Err(ProfileError::new(argument, fix));
        }
        let change = Change { path: path.clone(), value, written_at: Vec::new() };
        change.apply(&mut self.tree).map_err(|problem| ProfileError::new(&argument, problem))?;
        self.edits.push((path, argument));
        Ok(())
    }

    /// The path of a dotted key. The keys inside a case or the sweep are themselves dotted.
    fn path(&self, key: &str) -> Vec<String> {
        let mut path = steps(key);
        let outer = match path[0].as_str() {
            "sweep" => 1,
            "cases" => 2,
            _ => return path,
        };
        if path.len() > outer {
            let inner = path.split_off(outer);
            let written = document::get(&self.tree, &path).and_then(Value::as_object);
            let mut keys = written.into_iter().flatten().map(|(key, _)| key);
            match keys.rfind(|key| starts_with(&inner, &steps(key))) {
                Some(key) => {
                    path.extend([key.clone()].into_iter().chain(inner[steps(key).len()..].to_vec()))
                }
                None => path.push(inner.join(".")),
            }
        }
        path
    }

    /// Runs these sizes or, where the profile names placements, those of these sizes.
    fn keep_sizes(&mut self, sizes: &[usize]) -> Result<(), ProfileError> {
        let keep = |placements: &mut Value| {
            let Some(placements) = placements.as_object_mut() else { return Ok(()) };
            let size = |places: &Value| places.as_array().map_or(1, Vec::len);
            if let Some(absent) =
                sizes.iter().find(|&&wanted| placements.values().all(|p| size(p) != wanted))
            {
                let fix = format!(
                    "the profile names its placements, and none has {absent} nodes; to place \
                     nodes by the usual rule, use --set 'sizes=[{absent}]'"
                );
                return Err(ProfileError::new("--sizes", fix));
            }
            placements.retain(|_, places| sizes.contains(&size(places)));
            Ok(())
        };
        self.remove_from_cases("sizes");
        let placing = self.cases().filter_map(|case| case.get_mut("placements"));
        let placed = placing.map(keep).collect::<Result<Vec<()>, _>>()?.len();
        let all_placed = placed > 0 && placed == self.cases().count();
        match self.tree.get_mut("placements").filter(|placements| !placements.is_null()) {
            Some(placements) => keep(placements)?,
            None if all_placed => {}
            None => return self.set("sizes", sizes.into(), "--sizes".to_owned()),
        }
        self.edits.push((steps("sizes"), "--sizes".to_owned()));
        Ok(())
    }

    fn cases(&mut self) -> impl Iterator<Item = &mut Value> {
        let cases = self.tree.get_mut("cases").and_then(Value::as_object_mut);
        cases.into_iter().flat_map(|cases| cases.values_mut())
    }

    fn remove_from_cases(&mut self, key: &str) {
        self.cases()
            .filter_map(Value::as_object_mut)
            .for_each(|case| case.retain(|k, _| !same_word(k, key)));
    }

    /// Attributes a problem to the argument that last changed its key, or else to its line.
    pub(super) fn locate(&self, problem: Problem) -> ProfileError {
        match document::last_to_touch(&problem.path, &self.edits, |(path, _)| path) {
            Some((_, argument)) => ProfileError::new(argument, problem),
            None => self.source.error(yaml::line_of(&self.source.text, &problem.path), problem),
        }
    }
}
