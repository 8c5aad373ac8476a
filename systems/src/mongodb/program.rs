//! The `mongod` program: finding it, and the flags that it is started with.

use std::net::SocketAddr;
use std::path::PathBuf;

use anyhow::anyhow;
use quorumbox_engine::experiment::Script;
use quorumbox_engine::live::BackendFactory;
use quorumbox_model::exit::Error;

use crate::server::{Program, ServerArgs, find_program, version_from};

const INSTALL: &str = "install MongoDB 5.0 or later (`micromamba install -c conda-forge mongodb`, \
                       or mongodb-org-server from mongodb.com), or name it with --mongod PATH";
/// The first in which every release has `hello`.
const OLDEST_MAJOR_VERSION: u32 = 5;

/// By default each member would take half of the host's memory, 5% of its disk and spare journal
/// files of 100 MB, and would log diagnostic data and every write that takes 100 ms.
const SHARED_HOST_FLAGS: [&str; 7] = [
    "--wiredTigerCacheSizeGB=0.25",
    "--oplogSize=990",
    "--wiredTigerEngineConfigString=log=(prealloc=false)",
    "--setParameter=diagnosticDataCollectionEnabled=false",
    "--slowms=60000",
    "--quiet",
    "--nounixsocket",
];

#[derive(clap::Args)]
pub(crate) struct MongodbArgs {
    /// The mongod to run [default: the one on PATH]
    #[arg(long, value_name = "PATH")]
    mongod: Option<PathBuf>,
}

impl ServerArgs for MongodbArgs {
    fn find(&self, _: Script) -> Result<Box<dyn BackendFactory>, Error> {
        let path = find_program(self.mongod.as_deref(), &["mongod"], &[], INSTALL)?;
        let version = version_from(&Program::new(&path).args(["--version"]))?;
        let major = version.split('.').next().and_then(|major| major.parse().ok());
        if major < Some(OLDEST_MAJOR_VERSION) {
            return Err(anyhow!("{} is version {version}; {INSTALL}", path.display()).into());
        }
        Ok(Box::new(Mongod { path, version }))
    }

    fn unused(&self) -> Option<&'static str> {
        self.mongod.is_some().then_some("--mongod would do nothing here; add --system mongodb")
    }
}

#[derive(Clone)]
pub(super) struct Mongod {
    pub(super) path: PathBuf,
    pub(super) version: String,
}

impl Mongod {
    pub(super) fn member(&self, set_name: &str, address: SocketAddr) -> Program {
        Program::new(&self.path)
            .args([
                format!("--replSet={set_name}"),
                format!("--bind_ip={}", address.ip()),
                format!("--port={}", address.port()),
                "--dbpath=.".to_owned(),
            ])
            .args(SHARED_HOST_FLAGS)
            .without_env(|name| name.starts_with("MONGODB_CONFIG_OVERRIDE"))
    }
}
