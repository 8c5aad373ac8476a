//! A stub of a node's namespaces, for systems that have none.

use std::path::Path;

use anyhow::{Result, bail};

pub(super) fn create(_: bool) -> Result<()> {
    bail!("only Linux has namespaces")
}

pub(super) fn set_up(_: &str, _: &str, _: &Path) -> Result<()> {
    unreachable!("no namespaces were created")
}

pub(super) fn keeping_pipes(_: &Path, _: impl FnOnce() -> Result<()>) -> Result<()> {
    unreachable!("no namespaces were created")
}
