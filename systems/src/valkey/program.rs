//! The server's program, which is also the Sentinel's.

use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result, ensure};

use crate::server::{self, find_program};

const INSTALL: &str = "install Valkey, or Redis 7.0 or later (Debian and Ubuntu: `apt install \
                       valkey-server` or `apt install redis-server`), or name it with --valkey PATH";
/// The first whose scripts are refused before they run, as other writes are.
const OLDEST_MAJOR_VERSION: u32 = 7;

pub(super) struct Program {
    pub(super) path: PathBuf,
    /// Such as `9.1.0`, or `7.0.15 (Redis)`.
    pub(super) version: String,
}

impl Program {
    pub(super) fn find(given: Option<&Path>) -> Result<Self> {
        let path = find_program(given, &["valkey-server", "redis-server"], &[], INSTALL)?;
        let mut command = server::Program::new(&path).args(["--version"]).command();
        let output = command.stdin(Stdio::null()).output();
        let output = output.with_context(|| format!("cannot run {}", path.display()))?;
        let version = version_in(&String::from_utf8_lossy(&output.stdout))
            .with_context(|| format!("{} is not Valkey or Redis; {INSTALL}", path.display()))?;
        let major = version.split('.').next().and_then(|major| major.parse().ok());
        ensure!(major >= Some(OLDEST_MAJOR_VERSION), "version {version} is too old; {INSTALL}");
        Ok(Self { path, version })
    }
}

fn version_in(output: &str) -> Option<String> {
    let (product, rest) = output.split_once(" v=")?;
    let number = rest.split_whitespace().next()?;
    match product {
        // Valkey 7.2 does not give its name.
        "Valkey server" | "Server" => Some(number.to_owned()),
        "Redis server" => Some(format!("{number} (Redis)")),
        _ => None,
    }
}
