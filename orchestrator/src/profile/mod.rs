//! Profiles: YAML that describes places, links and an experiment, resolved to the cells of a run.
//!
//! The text becomes a tree (`yaml`), which the command line changes (`source`) by dotted key
//! (`document`). Each case and swept value gives a `variant` of the tree, which is read into typed
//! settings (`syntax`) and resolved to cells (`resolve`). `expand` does this for a whole run.

mod builtin;
mod document;
mod expand;
mod matrix;
pub mod random;
mod rates;
mod resolve;
mod resolved;
mod source;
mod syntax;
mod tables;
#[cfg(test)]
mod tests;
mod variant;
mod yaml;

use std::fmt::Display;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use quorumbox_model::cell::{Cell, Fault};
use quorumbox_model::plan::Plan;
use quorumbox_model::settings::{excerpt, limits, read, suggest};
use quorumbox_model::system::System;
use quorumbox_systems::{Declared, SystemKind};
use unicode_normalization::UnicodeNormalization;

pub use self::builtin::{BUILT_INS, BuiltIn};
pub use self::matrix::{Cloud, Matrix};
pub use self::resolve::{DEFAULT_SYNC, DEFAULT_ZONES, SAME_REGION_RTT, SAME_ZONE_RTT};
use self::source::Source;
pub(crate) use self::syntax::divide;
pub use self::syntax::schema;

/// An error in a profile or in the arguments that change it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{origin}: {message}")]
pub struct ProfileError {
    /// A file with its line, or an argument.
    pub origin: String,
    pub message: String,
}

impl ProfileError {
    fn new(origin: impl Display, message: impl Display) -> Self {
        Self { origin: origin.to_string(), message: message.to_string() }
    }
}

/// The command line's changes to a profile. An empty field changes nothing.
#[derive(Clone, Debug, Default)]
pub struct Overrides {
    pub sizes: Vec<usize>,
    pub systems: Vec<SystemKind>,
    /// Each is `KEY=YAML`.
    pub set: Vec<String>,
    pub seed: Option<u64>,
    /// Adds a client site that sends no load at every node, and in every zone and region with one.
    pub clients_everywhere: bool,
    /// What a recipe says of the user's own server.
    pub declared: Declared,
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

/// Loads a profile from a string. `name` is what messages and results call it.
pub fn load_text(name: &str, text: &str, overrides: &Overrides) -> Result<Plan, ProfileError> {
    load_source(&Source::text(name, text), overrides)
}

fn load_source(source: &Source, overrides: &Overrides) -> Result<Plan, ProfileError> {
    let edited = source::EditedProfile::new(source, overrides)?;
    expand::plan(&edited).map_err(|problem| edited.locate(problem))
}

/// Reads one entry of `faults`, such as `{kill: leader, for: 2s}`, to apply to a running cell.
pub fn parse_fault(text: &str, cell: &Cell, system: &dyn System) -> Result<Fault, ProfileError> {
    let error = |message: String| ProfileError::new(excerpt(text), message);
    let tree = yaml::parse(text).map_err(|malformed| error(malformed.message))?;
    let fault = read(&tree).and_then(|fault| resolve::single_fault(&fault, cell, system));
    fault.map_err(|problem| error(problem.to_string()))
}

/// Reads a profile or a CSV file, in the encoding that its BOM names or else UTF-8.
fn read_text(path: &Path) -> Result<String, ProfileError> {
    let error = |message: String| ProfileError::new(path.display(), message);
    let mut bytes = Vec::new();
    let read = File::open(path)
        .and_then(|file| file.take(limits::FILE_BYTES as u64 + 1).read_to_end(&mut bytes));
    if read.map_err(|why| error(format!("cannot be read: {why}")))? > limits::FILE_BYTES {
        return Err(error(format!("larger than the limit of {} bytes", limits::FILE_BYTES)));
    }
    // Text copied from a web page has no-break spaces, and macOS may decompose accented letters.
    Ok(encoding_rs::UTF_8.decode(&bytes).0.replace('\u{a0}', " ").nfc().collect())
}
