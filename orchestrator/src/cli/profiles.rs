//! `quorumbox profiles`: lists the built-in profiles, or prints one.

use quorumbox_model::exit::{Error, Exit};
use serde_json::{Value, json};

use super::finish;
use crate::profile::{self, BUILT_INS, BuiltIn};

#[derive(clap::Args)]
pub(super) struct Args {
    /// The profile to print, to copy and edit
    name: Option<String>,
    /// Print names and descriptions as JSON
    #[arg(long)]
    json: bool,
}

pub(super) fn run(args: Args) -> Result<Exit, Error> {
    let find = |name: String| {
        BuiltIn::find(&name)
            .ok_or_else(|| Error::bad_input(profile::not_found(&name, "no such built-in profile")))
    };
    let entry = |one: &BuiltIn| json!({"name": one.name, "description": one.description(), "yaml": one.text});
    finish(match (args.name.map(find).transpose()?, args.json) {
        (Some(one), false) => one.text.to_owned(),
        (Some(one), true) => format!("{:#}\n", entry(&one)),
        (None, true) => format!("{:#}\n", BUILT_INS.iter().map(entry).collect::<Value>()),
        (None, false) => {
            let width = BUILT_INS.iter().map(|one| one.name.len()).max().unwrap_or(0);
            BUILT_INS
                .iter()
                .map(|one| format!("{:width$}  {}\n", one.name, one.description()))
                .collect()
        }
    })
}
