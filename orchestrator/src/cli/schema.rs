//! `quorumbox schema`: the JSON Schema that gives editors completion in profiles.

use quorumbox_model::exit::{Error, Exit};

use super::print;
use crate::profile;

pub(super) fn run() -> Result<Exit, Error> {
    print(format!("{:#}\n", profile::schema()))?;
    Ok(Exit::Done)
}
