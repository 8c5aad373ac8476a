//! `quorumbox schema`: the JSON Schema that gives editors completion in profiles.

use super::print;
use crate::exit::{Error, Exit};
use crate::profile;

pub(super) fn run() -> Result<Exit, Error> {
    print(format!("{:#}\n", profile::schema()))?;
    Ok(Exit::Done)
}
