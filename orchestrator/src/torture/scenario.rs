//! The inputs of one torture run, and their file format.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use quorumbox_model::cell::Cell;
use quorumbox_model::results::create_new;
use quorumbox_model::system::System;
use quorumbox_node::storage::JournalConfig;
use serde::{Deserialize, Serialize};

use super::validate::validate;
use super::verdict::Check;

/// Holds every setting, so that a saved file replays the same even if `draw` changes.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Scenario {
    /// For the choices made while it runs, such as timeouts and arrivals.
    pub seed: u64,
    /// The one check that counts, to show what it can catch alone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub only: Option<Check>,
    pub journal: JournalConfig,
    #[serde(with = "quorumbox_systems::stored")]
    pub system: Arc<dyn System>,
    pub cell: Cell,
}

impl Scenario {
    pub(super) fn applies(&self, check: Check) -> bool {
        self.only.is_none_or(|only| only == check)
    }

    /// Writes a new file in `folder`, and returns its path.
    pub fn save(&self, folder: &Path) -> io::Result<PathBuf> {
        let stem = format!("torture-{}-{}", self.system.name(), self.seed);
        let (path, mut file) = create_new(folder, &stem, ".json", |path| File::create_new(path))?;
        writeln!(file, "{}", serde_json::to_string_pretty(self)?)?;
        Ok(path)
    }

    pub fn load(path: &Path) -> Result<Self> {
        let scenario: Self = serde_json::from_str(&encoding_rs::UTF_8.decode(&fs::read(path)?).0)
            .context("it is not a schedule that torture saved")?;
        validate(&scenario.cell, &*scenario.system)?;
        Ok(scenario)
    }
}
