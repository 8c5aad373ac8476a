//! Profiles: YAML that describes places, links and an experiment, resolved to the cells of a run.
//!
//! The text becomes a tree (`yaml`), which the command line changes (`source`) by dotted key
//! (`document`). Each case and swept value gives a `variant` of the tree, which is read into typed
//! settings (`syntax`) and resolved to cells (`resolve`). `expand` does this for a whole
//! run.

mod builtin;
mod document;
mod error;
mod expand;
mod matrix;
pub mod random;
mod rates;
mod resolve;
mod resolved;
mod sheet;
mod source;
mod syntax;
mod tables;
#[cfg(test)]
mod tests;
mod variant;
mod yaml;

use std::path::Path;

use quorumbox_model::cell::{Cell, Fault};
use quorumbox_model::plan::Plan;
use quorumbox_model::settings::{excerpt, read, suggest};
use quorumbox_model::system::System;
use quorumbox_systems::SystemKind;

pub use self::builtin::{BUILT_INS, BuiltIn};
pub use self::error::ProfileError;
pub use self::matrix::{Cloud, Matrix};
pub use self::resolve::{DEFAULT_SYNC, DEFAULT_ZONES, SAME_REGION_RTT, SAME_ZONE_RTT};
use self::source::Source;
pub(crate) use self::syntax::divide;
pub use self::syntax::schema;

/// The command line's changes to a profile. Each that is left empty changes nothing.
#[derive(Clone, Debug, Default)]
pub struct Overrides {
    pub sizes: Vec<usize>,
    pub systems: Vec<SystemKind>,
    /// Each is `KEY=YAML`.
    pub set: Vec<String>,
    pub seed: Option<u64>,
    /// Adds a client site that sends no load at every node, and in every zone and region with one.
    pub clients_everywhere: bool,
}

/// Loads a file or, if there is none of that name, a built-in profile.
pub fn load(name_or_path: &str, overrides: &Overrides) -> Result<Plan, ProfileError> {
    let path = Path::new(name_or_path);
    let source = match BuiltIn::find(name_or_path) {
        _ if path.exists() && !path.is_dir() => Source::read(path)?,
        Some(built_in) => Source::text(built_in.name, built_in.text),
        None if path.is_dir() => {
            let fix = "this is a folder; name a profile in it, such as a result's profile.yaml";
            return Err(ProfileError::new(name_or_path, fix));
        }
        None => return Err(not_found(name_or_path, "no such file or built-in profile")),
    };
    load_source(&source, overrides)
}

pub(crate) fn not_found(name: &str, what: &str) -> ProfileError {
    let fix = suggest(name, BUILT_INS.iter().map(|built_in| built_in.name));
    ProfileError::new(excerpt(name), format!("{what}; {fix}"))
}

/// Loads a profile that is in no file. `name` is what messages and results call it.
pub fn load_text(name: &str, text: &str, overrides: &Overrides) -> Result<Plan, ProfileError> {
    load_source(&Source::text(name, text), overrides)
}

fn load_source(source: &Source, overrides: &Overrides) -> Result<Plan, ProfileError> {
    let edited = source::Edited::new(source, overrides)?;
    expand::plan(&edited).map_err(|problem| edited.blame(problem))
}

/// Reads one entry of `faults`, such as `{kill: leader, for: 2s}`, to apply to a running cell.
pub fn parse_fault(text: &str, cell: &Cell, system: &dyn System) -> Result<Fault, ProfileError> {
    let error = |message: String| ProfileError::new(excerpt(text), message);
    let tree = yaml::parse(text).map_err(|malformed| error(malformed.message))?;
    let fault = read(&tree).and_then(|fault| resolve::single_fault(&fault, cell, system));
    fault.map_err(|problem| error(problem.to_string()))
}
