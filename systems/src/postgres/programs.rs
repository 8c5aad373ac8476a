//! Finds PostgreSQL, Patroni and etcd.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use quorumbox_engine::experiment::Script;
use quorumbox_engine::live::BackendFactory;
use quorumbox_model::exit::Error;

use crate::server::{Program, ServerArgs, find_program, version_from};

/// Debian keeps the server's programs off PATH, in `VERSION/bin` under this.
const DEBIAN_VERSIONS: &str = "/usr/lib/postgresql";

#[derive(clap::Args)]
pub(crate) struct PostgresArgs {
    /// The postgres to run, with its tools beside it [default: the one on PATH, or Debian's newest]
    #[arg(long, value_name = "PATH")]
    postgres: Option<PathBuf>,
    /// The Patroni to run it under [default: the one on PATH]
    #[arg(long, value_name = "PATH")]
    patroni: Option<PathBuf>,
    /// The etcd that Patroni uses [default: the one on PATH]
    #[arg(long, value_name = "PATH")]
    patroni_etcd: Option<PathBuf>,
    /// Let postgres run with no network namespace, where any local user can be its superuser
    #[arg(long)]
    trust_local_users: bool,
}

pub(super) struct Programs {
    pub(super) postgres: Found,
    pub(super) patroni: Found,
    pub(super) etcd: Found,
    pub(super) trusts_local_users: bool,
}

pub(super) struct Found {
    pub(super) path: PathBuf,
    pub(super) version: String,
}

impl Found {
    fn new(given: Option<&Path>, name: &str, folders: &[PathBuf], flag: &str) -> Result<Self> {
        let install = format!(
            "install it (Debian and Ubuntu: `apt install postgresql patroni python3-etcd \
             etcd-server`), or name it with {flag} PATH"
        );
        let path = find_program(given, &[name], folders, &install)?;
        Ok(Self { version: version_from(&program(&path).args(["--version"]))?, path })
    }
}

impl Programs {
    /// The folder of `postgres`, `initdb` and the rest.
    pub(super) fn bin_dir(&self) -> &Path {
        self.postgres.path.parent().expect("a file is in a folder")
    }

    /// It starts once its configuration `file` exists.
    pub(super) fn patroni(&self, file: &Path) -> Program {
        let script = r#"until [ -e "$1" ]; do sleep 0.1; done; exec "$0" "$1""#;
        program("/bin/sh".as_ref()).args(["-c", script]).args([&self.patroni.path, file])
    }

    pub(super) fn etcd(&self) -> Program {
        program(&self.etcd.path)
    }

    pub(super) fn version(&self) -> String {
        let Self { postgres, patroni, etcd, .. } = self;
        format!("{} (Patroni {}, etcd {})", postgres.version, patroni.version, etcd.version)
    }
}

impl ServerArgs for PostgresArgs {
    fn find(&self, _: Script) -> Result<Box<dyn BackendFactory>, Error> {
        let folders = debian_folders();
        let mut postgres =
            Found::new(self.postgres.as_deref(), "postgres", &folders, "--postgres")?;
        postgres.path = postgres.path.canonicalize().context("cannot resolve postgres's path")?;
        let patroni = Found::new(self.patroni.as_deref(), "patroni", &[], "--patroni")?;
        let etcd = Found::new(self.patroni_etcd.as_deref(), "etcd", &[], "--patroni-etcd")?;
        Ok(Box::new(Programs {
            postgres,
            patroni,
            etcd,
            trusts_local_users: self.trust_local_users,
        }))
    }

    fn unused(&self) -> Option<&'static str> {
        let given =
            self.postgres.is_some() || self.patroni.is_some() || self.patroni_etcd.is_some();
        given.then_some(
            "--postgres, --patroni and --patroni-etcd would do nothing here; add --system postgres",
        )
    }
}

/// Newest first.
fn debian_folders() -> Vec<PathBuf> {
    let entries = std::fs::read_dir(DEBIAN_VERSIONS).into_iter().flatten().flatten();
    let mut versions: Vec<u32> =
        entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    versions.sort_unstable();
    versions.iter().rev().map(|version| format!("{DEBIAN_VERSIONS}/{version}/bin").into()).collect()
}

/// All three take settings from variables, which the result would not show.
fn program(path: &Path) -> Program {
    Program::new(path).without_env(|name| {
        ["PG", "PATRONI_", "ETCD_"].iter().any(|prefix| name.starts_with(prefix))
            && name != "ETCD_UNSUPPORTED_ARCH"
    })
}
