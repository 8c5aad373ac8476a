//! What real servers share: a launcher, an emulated disk, and the built-in client's routing over
//! the server's own protocol.

mod backend;
mod client;
mod disk;
mod driver;
mod find;
mod host;
mod launch;
#[cfg_attr(not(target_os = "linux"), path = "no_namespaces.rs")]
mod namespaces;
mod ports;
mod roles;
mod setup;
mod supervisor;
mod tree;

pub use backend::{Server, backend};
pub use client::{AttemptTag, ServerEvent, ServerRequest, Transport};
pub use driver::{Driver, Failure, NodeClient, driver_backend};
pub use find::{find_program, version_from};
pub use host::HostSupport;
pub use launch::{Job, Launcher};
pub use ports::Ports;
use quorumbox_engine::experiment::Script;
use quorumbox_engine::live::{BackendFactory, Footprint};
use quorumbox_model::exit::Error;
pub use roles::{POLL_INTERVAL, Report, Roles};
pub use setup::{NodeSetup, Program};

/// A node's files are its further ports, its log, a control connection or an adapter, and its
/// disk, which holds open every file that the server does.
/// In trials an etcd member takes about 3.5% of a core.
pub const FOOTPRINT: Footprint =
    Footprint { files_per_node: 40, files_per_site: 3, weight: 4.0, trial_weight: 9.0 };

/// A server's own command-line arguments.
pub trait ServerArgs: 'static {
    /// Finds and checks the program, for clusters that will follow `script`.
    fn find(&self, script: Script) -> Result<Box<dyn BackendFactory>, Error>;

    /// The error for a run that does not include this server, if any of the arguments is given.
    fn unused(&self) -> Option<&'static str>;

    /// Whether they ask for the system with no need of `--system`.
    fn selects(&self) -> bool {
        false
    }

    /// What the recipe that they name declares, if they name one.
    fn declared(&self) -> Result<Option<crate::Declared>, Error> {
        Ok(None)
    }
}
