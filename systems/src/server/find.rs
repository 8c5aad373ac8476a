//! Finds the programs of real servers.

use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result};

use super::setup::Program;

/// The `given` path, or else the first of `names` that is on PATH or in one of `folders`. `install`
/// tells the user how to get it.
pub fn find_program(
    given: Option<&Path>,
    names: &[&str],
    folders: &[PathBuf],
    install: &str,
) -> Result<PathBuf> {
    if let Some(path) = given {
        anyhow::ensure!(path.is_file(), "{} is not a file; {install}", path.display());
        return Ok(std::path::absolute(path)?);
    }
    let path = std::env::var_os("PATH").unwrap_or_default();
    let folders: Vec<_> = std::env::split_paths(&path).chain(folders.iter().cloned()).collect();
    let mut paths =
        names.iter().flat_map(|name| folders.iter().map(move |folder| folder.join(name)));
    let found = paths.find(|path| path.is_file());
    Ok(std::path::absolute(
        found.with_context(|| format!("{} was not found; {install}", names[0]))?,
    )?)
}

/// The first version number, such as `7.0.15`, that a program prints.
pub fn version_from(program: &Program) -> Result<String> {
    let name = Path::new(&program.words[0]).display();
    let output = program
        .command()
        .stdin(Stdio::null())
        .output()
        .with_context(|| format!("cannot run {name}"))?;
    let text = String::from_utf8_lossy(&output.stdout);
    let mut numbers =
        text.split(|c: char| !c.is_ascii_digit() && c != '.').map(|word| word.trim_matches('.'));
    Ok(numbers
        .find(|word| word.contains('.'))
        .with_context(|| format!("{name} gives no version"))?
        .to_owned())
}
