//! What one node of a real server runs. Built-in servers and recipes both come down to this.

use std::ffi::OsString;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// Every program runs in the node's folder, which relative paths are taken from.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct NodeSetup {
    /// Each is written before a start, unless it exists: some servers rewrite their own.
    pub files: Vec<(PathBuf, String)>,
    /// These run in turn before the first start on an empty disk, and must succeed. If a kill
    /// interrupts them, the folder is emptied and they all run again.
    pub before: Vec<Program>,
    /// These run side by side. They are paused and killed together, and the node is dead once any
    /// has ended. A graceful stop ends them in this order.
    pub programs: Vec<Program>,
    /// These run in turn after the first start on an empty disk, each again until it succeeds.
    /// A later start takes up those that a kill has left undone.
    pub after: Vec<Program>,
    /// Whether the server refuses to run as root.
    pub refuses_root: bool,
    /// Runs the programs where the user ran quorumbox, for a command that the user typed.
    pub in_callers_folder: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Program {
    /// The program and its arguments. No shell sees them.
    pub words: Vec<OsString>,
    /// `None` removes a variable.
    pub env: Vec<(OsString, Option<OsString>)>,
}

impl Program {
    pub fn new(path: impl Into<OsString>) -> Self {
        Self { words: vec![path.into()], env: Vec::new() }
    }

    pub fn args(mut self, words: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        self.words.extend(words.into_iter().map(Into::into));
        self
    }

    pub fn env(mut self, name: &str, value: impl Into<OsString>) -> Self {
        self.env.push((name.into(), Some(value.into())));
        self
    }

    /// Hides the variables from which a server would take settings that no result shows.
    pub fn without_env(mut self, is_hidden: impl Fn(&str) -> bool) -> Self {
        let names = std::env::vars_os().map(|(name, _)| name);
        let hidden = names.filter(|name| is_hidden(&name.to_string_lossy()));
        self.env.splice(..0, hidden.map(|name| (name, None)));
        self
    }

    pub(super) fn name(&self) -> String {
        self.words[0].display().to_string()
    }

    pub fn command(&self) -> std::process::Command {
        let mut command = std::process::Command::new(&self.words[0]);
        command.args(&self.words[1..]);
        for (name, value) in &self.env {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        command
    }
}
